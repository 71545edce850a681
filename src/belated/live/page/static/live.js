"use strict";

// Asks the service for the chosen key's stats, again and again, and sets them on the page.
(() => {
  const { counted, element, name } = Format;
  const REFRESH_MS = 3000;
  const PATIENCE_MS = 20000;
  const LISTED_KEYS = 200;
  const find = (selector) => document.querySelector(selector);

  let keys = [];
  let timer;
  let latestRequest = 0; // a reply to any earlier request is dropped
  let shownAt = null;

  // Storage can be switched off, and the token then lasts as long as the page.
  let token = null;
  try {
    token = sessionStorage.getItem("belated-token");
  } catch {}
  function keepToken(value) {
    token = value;
    try {
      if (value === null) sessionStorage.removeItem("belated-token");
      else sessionStorage.setItem("belated-token", value);
    } catch {}
  }

  async function get(path, query) {
    const response = await fetch(`${path}?${new URLSearchParams(query)}`, {
      headers: token === null ? {} : { Authorization: `Bearer ${token}` },
      cache: "no-store",
      signal: AbortSignal.timeout(PATIENCE_MS),
    }).catch(() => {
      throw new Error("The service cannot be reached.");
    });
    if (response.ok) return response.json();
    const body = await response.json().catch(() => ({}));
    const { status } = response;
    throw Object.assign(new Error(body.error ?? `The service answered ${status}.`), { status });
  }

  // The key is kept in the address's fragment, so that a view can be bookmarked.
  const chosenKey = () => new URLSearchParams(location.hash.slice(1)).get("key");
  const choose = (key) => (location.hash = new URLSearchParams({ key }).toString());
  const keyName = (key) => (key === "" ? "(default)" : name(key));

  async function refresh() {
    clearTimeout(timer);
    const request = ++latestRequest;
    try {
      const listed = (await get("v1/keys", { limit: LISTED_KEYS })).keys.map((its) => its.key);
      const key = chosenKey() ?? listed[0] ?? "";
      if (request === latestRequest) showKeys(listed, key);
      const stats = await get("v1/stats", { key });
      if (request === latestRequest) showStats(stats);
    } catch (error) {
      if (request !== latestRequest) return;
      if (error.status === 401) return askForToken();
      showProblem(error);
    }
    if (request === latestRequest && !document.hidden) timer = setTimeout(refresh, REFRESH_MS);
  }

  function setStatus(className, text, problem = "") {
    Object.assign(find("#status"), { className, textContent: text });
    if (find("#problem").textContent !== problem) find("#problem").textContent = problem;
    find("#problem").hidden = !problem;
  }

  function showOnly(selector) {
    for (const part of ["main", "#login", "#empty"]) find(part).hidden = part !== selector;
  }

  function askForToken() {
    if (token !== null || find("#login").hidden) {
      setStatus("waiting", "Locked", token === null ? "" : "The service refused that token.");
    }
    keepToken(null);
    showOnly("#login");
    find("#choice").hidden = true;
    find("#token").focus();
  }

  function showProblem(error) {
    if (error.status === 404) {
      showOnly(null);
      return setStatus("live", "Live", error.message);
    }
    const age = shownAt ? ` These figures are from ${shownAt.toLocaleTimeString()}.` : "";
    find("main").classList.add("stale");
    setStatus("lost", "Trying again", error.message + age);
  }

  function showKeys(listed, key) {
    const wanted = listed.includes(key) ? listed : [key, ...listed];
    if (JSON.stringify(wanted) !== JSON.stringify(keys)) {
      keys = wanted;
      find("#keys").replaceChildren(...keys.map((one) => element("option", {}, keyName(one))));
    }
    find("#keys").selectedIndex = keys.indexOf(key);
    find("#other-key").hidden = listed.length < LISTED_KEYS;
    find("#choice").hidden = keys.length < 2;
    find("h1").textContent = key === "" ? "Default model" : name(key);
    document.title = `${find("h1").textContent} · belated`;
  }

  function showStats(stats) {
    shownAt = new Date();
    setStatus("live", `Live, as of ${shownAt.toLocaleTimeString()}`);
    const facts = [
      name(stats.learner),
      counted(stats.rows, "row"),
      stats.task === "duration" ? stats.task : counted(stats.classes.length, "class", "classes"),
    ];
    find("#facts").textContent = facts.join(" · ");
    find("main").classList.remove("stale");
    View.showHealth(find("#health"), stats.health);
    showOnly(stats.rows ? "main" : "#empty");
    if (!stats.rows) {
      find("#empty .answer").textContent = stats.service.writable
        ? "No event has come yet."
        : "No event has come yet, and the journal cannot be written. Is the disk full?";
      return;
    }
    View.showTiles(find(".tiles"), Panels.tiles(stats));
    const panels = { ...Quality.panels, ...Panels.panels, ...When.panels(stats.task) };
    for (const [id, panel] of Object.entries(panels)) {
      const content = panel(stats);
      find(`#${id}`).hidden = !content;
      if (content) View.showPanel(find(`#${id}`), content);
    }
  }

  find("#keys").addEventListener("change", ({ target }) => choose(keys[target.selectedIndex]));
  find("#choice").addEventListener("submit", (event) => {
    event.preventDefault();
    choose(find("#other-key").value);
  });
  find("#login form").addEventListener("submit", (event) => {
    event.preventDefault();
    keepToken(find("#token").value.trim());
    find("#token").value = "";
    refresh();
  });
  addEventListener("hashchange", () => {
    shownAt = null;
    showOnly(null); // never one key's figures under another's name
    find("#facts").textContent = "";
    refresh();
  });
  document.addEventListener("visibilitychange", () => document.hidden || refresh());
  refresh();
})();

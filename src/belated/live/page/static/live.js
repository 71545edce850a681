"use strict";

// Asks the service for the chosen key's stats, again and again, and sets them on the page.
(() => {
  const { counted, element, name } = Format;
  const REFRESH_MS = 3000;
  const PATIENCE_MS = 20000;
  const LISTED_KEYS = 200;
  const find = (selector) => document.querySelector(selector);

  let keys = [];
  let models = [];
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

  // The key and the model are kept in the address's fragment, so that a view can be bookmarked.
  const chosen = (part) => new URLSearchParams(location.hash.slice(1)).get(part);
  function fragment(choice) {
    const parts = Object.entries({ key: chosen("key"), model: chosen("model"), ...choice });
    return `#${new URLSearchParams(parts.filter(([, value]) => value !== null))}`;
  }
  const choose = (choice) => (location.hash = fragment(choice));
  const keyName = (key) => (key === "" ? "(default)" : name(key));

  // The two replies must be of the same models, and a promotion may come between them.
  async function read(key) {
    const [stats, listing] = await Promise.all([get("v1/stats", { key }), get("v1/models", { key })]);
    const names = [stats.service.champion, ...Object.keys(stats.challengers)];
    const isAlike = listing.models.every((model) => names.includes(model.name));
    return isAlike && listing.champion === names[0] ? [stats, listing] : read(key);
  }

  async function refresh() {
    clearTimeout(timer);
    const request = ++latestRequest;
    try {
      const listed = (await get("v1/keys", { limit: LISTED_KEYS })).keys.map((its) => its.key);
      // The first key is chosen once, or else a new one could take its place.
      if (chosen("key") === null) history.replaceState(null, "", fragment({ key: listed[0] ?? "" }));
      const key = chosen("key");
      if (request === latestRequest) showKeys(listed, key);
      const replies = await read(key);
      if (request === latestRequest) showStats(...replies);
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
    find("#choice").hidden = find("#picker").hidden = true;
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

  function showModels(listed, picked) {
    const wanted = listed.map((model) => model.name);
    if (JSON.stringify(wanted) !== JSON.stringify(models)) {
      models = wanted;
      const option = (model) => element("option", {}, `${name(model.name, 40)} (${model.role})`);
      find("#models").replaceChildren(...listed.map(option));
    }
    find("#models").selectedIndex = listed.indexOf(picked);
    find("#picker").hidden = models.length < 2;
  }

  function showStats(all, listing) {
    const picked = listing.models.find((it) => it.name === chosen("model")) ?? listing.models[0];
    const isGone = ![null, picked.name].includes(chosen("model"));
    // `models` are the one on show, and the challengers that are drawn beside it.
    const stats = picked.comparison
      ? { ...all.challengers[picked.name], service: all.service, challengers: {}, models: [picked] }
      : { ...all, models: listing.models };
    showModels(listing.models, picked);
    shownAt = new Date();
    const gone = isGone ? `There is no model ${name(chosen("model"))}, so this is the champion.` : "";
    setStatus("live", `Live, as of ${shownAt.toLocaleTimeString()}`, gone);
    const facts = [
      name(picked.name) + (picked.name === picked.learner ? "" : ` (${name(picked.learner)})`),
      ...(picked.comparison ? ["a challenger"] : []),
      counted(stats.rows, "row"),
      stats.task === "classification" ? counted(stats.classes.length, "class", "classes") : stats.task,
    ];
    find("#facts").textContent = facts.join(" · ");
    find("main").classList.remove("stale");
    View.showHealth(find("#health"), stats.health);
    showOnly(stats.rows ? "main" : "#empty");
    if (!stats.rows) {
      let none = "No event has come yet";
      if (all.rows) none = "No event has come since this model was added";
      else if (all.service.keys) none = "No event has come for this key yet";
      find("#empty .answer").textContent = stats.service.writable
        ? `${none}.`
        : `${none}, and the journal cannot be written. Is the disk full?`;
      return;
    }
    View.showTiles(find(".tiles"), Panels.tiles(stats));
    const panels = {
      ...Quality.panels,
      ...Panels.panels,
      ...When.panels(stats.task),
      ...Amounts.panels(stats.task),
    };
    panels.challengers = () => Comparison.panel(listing, all.service.keys);
    for (const [id, panel] of Object.entries(panels)) {
      const content = panel(stats);
      find(`#${id}`).hidden = !content;
      if (content) View.showPanel(find(`#${id}`), content);
    }
  }

  find("#keys").addEventListener("change", ({ target }) => choose({ key: keys[target.selectedIndex] }));
  find("#models").addEventListener("change", ({ target: { selectedIndex } }) =>
    choose({ model: selectedIndex ? models[selectedIndex] : null }),
  );
  find("#choice").addEventListener("submit", (event) => {
    event.preventDefault();
    choose({ key: find("#other-key").value });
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

"use strict";

// Figures and names as text, and elements that hold them. Nothing here parses HTML.
const Format = (() => {
  const SECONDS = [
    ["days", 86400, 2],
    ["h", 3600, 2],
    ["min", 60, 2],
    ["s", 1, 1],
    ["ms", 1e-3, 0],
  ];
  const BYTES = [
    ["TB", 1e12],
    ["GB", 1e9],
    ["MB", 1e6],
    ["KB", 1e3],
    ["B", 1],
  ];
  const orDash =
    (write) =>
    (value, ...rest) =>
      Number.isFinite(value) ? write(value, ...rest) : "-";
  const count = orDash((value) => Math.round(value).toLocaleString("en-US"));
  const rounded = (value) =>
    value.toLocaleString(
      "en-US",
      value >= 10 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 2 },
    );

  // A unit's name and size. `clock` is a kind of time as a model's stats name it.
  function durationUnit(value, clock) {
    if (clock === "rows") return ["rows", 1];
    if (clock === "number") return ["time units", 1];
    return SECONDS.find(([, size, least]) => value > 0 && value >= least * size) ?? ["s", 1];
  }

  // Long names often differ last, so the middle goes. So does whatever steers a display.
  function name(text, longest = 60) {
    const letters = [...String(text).replace(/[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu, "\ufffd")];
    const tail = Math.floor(longest / 3);
    if (letters.length > longest)
      letters.splice(longest - tail - 1, letters.length - longest + 1, "…");
    return letters.join("");
  }

  // Names that stand together. Any that would be cut alike lose their shared start instead.
  function names(texts, longest = 60) {
    const cut = texts.map((text) => name(text, longest));
    return texts.map((text, at) => {
      const alike = [...new Set(texts.filter((_, other) => cut[other] === cut[at]))];
      const letters = alike.map((one) => [...String(one)]);
      const shared = letters[0].findIndex((it, i) => letters.some((one) => one[i] !== it));
      const start = (shared < 0 ? letters[0].length : shared) - Math.floor(longest / 3);
      if (alike.length < 2 || start < 2) return cut[at];
      const ends = letters.map((one) => `…${one.slice(start).join("")}`);
      return names(ends, longest)[alike.indexOf(text)];
    });
  }

  return {
    count,
    counted: (number, one, many = `${one}s`) => `${count(number)} ${number === 1 ? one : many}`,
    score: orDash((value) => value.toFixed(4).replace("-", "\u2212")),
    amount: orDash((value) => {
      const size = Math.abs(value);
      if (size >= 1e12 || (size && size < 1e-4)) return Number(value.toPrecision(4)).toExponential();
      return size >= 1000 ? count(value) : String(Number(value.toPrecision(4)));
    }),
    share: orDash((value) => `${(100 * value).toFixed(value > 0 && value < 0.01 ? 2 : 1)}%`),
    date: (value) => value.slice(0, 16),

    bytes: orDash((value) => {
      const [unit, size] = BYTES.find(([, least]) => value >= least) ?? BYTES.at(-1);
      return `${rounded(value / size)} ${unit}`;
    }),

    number: orDash(rounded),
    durationUnit,
    duration: orDash((value, clock) => {
      const [unit, size] = durationUnit(value, clock);
      return `${rounded(value / size)} ${unit.replace(/^rows$/, value === 1 ? "row" : "rows")}`;
    }),

    name,
    names,

    // Children that are strings become text.
    element(tag, properties, ...children) {
      const made = Object.assign(document.createElement(tag), properties);
      made.append(...children);
      return made;
    },
  };
})();

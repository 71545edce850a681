"use strict";

// A slider over the first series' thresholds, with a table and a chart that follow it.
//   figures  {key: [title, unit]}, for the keys of each series beside `threshold` and `share`
//   share    where the slider starts
function exploreThreshold(figure, { series, figures, share }) {
  const { element } = Format;
  const [first] = series;
  const shown = { threshold: ["At or above"], share: ["Share flagged", "share"], ...figures };
  const exact = (value) => String(Number(value.toPrecision(6)));
  const nearest = (one, wanted) => {
    const gaps = one.share.map((its) => Math.abs(Math.log(its / (wanted || 1e-9))));
    return gaps.indexOf(Math.min(...gaps));
  };
  // The points run from the highest threshold down, and the slider from the lowest up.
  const last = first.share.length - 1;
  const slider = element("input", { type: "range", min: 0, max: last });
  slider.value = last - nearest(first, share);
  const lines = element("tbody", {});
  const names = ["", ...Format.names(series.map((one) => one.name), 24)];
  const heading = (name) => element("th", { scope: "col" }, element("bdi", {}, name));
  const head = element("tr", {}, ...names.map(heading));
  const table = element("table", {}, element("thead", {}, head), lines);
  figure.before(
    element("label", { className: "slider" }, "Move the threshold", slider),
    element("div", { className: "table explored", tabIndex: 0 }, table),
  );

  function show() {
    const at = last - slider.value;
    const places = series.map((one) => (one === first ? at : nearest(one, first.share[at])));
    const line = ([key, [title, unit]]) => {
      const cells = series.map((one, i) => (Format[unit] ?? exact)(one[key][places[i]]));
      return element("tr", {}, ...[title, ...cells].map((cell) => element("td", {}, cell)));
    };
    lines.replaceChildren(...Object.entries(shown).map(line));
    slider.ariaValueText = exact(first.threshold[at]);
    const views = Object.entries(figures).map(([key, [name, unit]]) => ({
      kind: "lines",
      name,
      title: `${name}, by the share of rows flagged`,
      x: { title: "Share flagged (log scale)", unit: "share", isLog: true },
      y: { unit },
      series: [
        ...series.map((one) => ({ ...one, x: one.share, y: one[key], isDense: last > 0 })),
        {
          name: "This threshold",
          colour: first.colour,
          x: [first.share[at]],
          y: [first[key][at]],
          isEstimate: true,
          size: 12,
        },
      ],
    }));
    Charts.draw(figure, { kind: "views", views });
  }

  slider.oninput = show;
  show();
}

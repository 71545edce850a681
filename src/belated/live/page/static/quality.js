"use strict";

// The panel of quality over time, from a key's stats.
const Quality = (() => {
  const { count, counted, score, name } = Format;
  const BASELINES = { majority: "(majority class)", last_label: "(last label)" };

  const mature = (windows) => windows.filter((window) => window.log_loss !== null);

  // The model on show first. A challenger with another history numbers its rows in its own way, so
  // it is drawn from its comparison, on the champion's rows.
  function modelsOf(stats) {
    const [own, ...others] = stats.models;
    const windowsOf = ({ metrics }) =>
      metrics.over_time.map((one) => ({ ...one, x: (one.first_row + one.last_row) / 2 }));
    const challengers = others.map(({ name: its, since, comparison }, at) => {
      const model = stats.challengers[its];
      const isAlike = since === own.since && model.rows === stats.rows;
      // Its first rows would only dwarf the other lines.
      const shared = comparison.verdict === "too_early" ? [] : Comparison.windows(comparison, "challenger");
      const windows = isAlike ? windowsOf(model) : shared;
      return { name: name(its), colour: at + 1, stats: model, windows };
    });
    return [{ name: name(own.name), colour: 0, stats, windows: windowsOf(stats) }, ...challengers];
  }

  const total = (windows, read) => windows.reduce((sum, window) => sum + read(window), 0);
  const meanLoss = (windows) =>
    total(windows, (one) => one.weight * one.log_loss) / total(windows, (one) => one.weight);

  function whyNoFigures({ scored, unanswered, only_class }) {
    if (!scored && unanswered)
      return `No row is scored yet: ${counted(unanswered, "labelled row")} came before any class was known.`;
    if (!scored) return "No row has been both answered and labelled yet.";
    return only_class === null
      ? "No row is mature yet: none is old enough to have had its label whatever its class."
      : `Every label so far is ${name(only_class, 40)}. With one class any answer would look perfect, so none is scored.`;
  }

  function reach({ clock, time_kind, metrics }, last) {
    const age = Format.duration(clock - metrics.mature_until, time_kind);
    return `row ${count(last.last_row)}, which came ${age} ago`;
  }

  function quality(stats) {
    const models = modelsOf(stats);
    const windows = mature(models[0].windows);
    const { metrics } = stats;
    const newer = metrics.scored - metrics.mature;
    const estimate = metrics.estimate
      ? ` As an estimate only, ${counted(metrics.estimate.rows, "newer row")} will end near ${score(metrics.estimate.log_loss)}.`
      : "";
    if (!windows.length) return { answer: whyNoFigures(metrics) + estimate };
    const baselines = Object.entries(BASELINES).map(([key, title]) => ({
      name: title,
      colour: key,
      windows: models[0].windows.map((window) => ({
        ...window,
        auc: null,
        estimate: null,
        ...window.baselines[key],
      })),
    }));
    const lately = windows.slice(-Math.ceil(windows.length / 8));
    const rows = total(lately, (window) => window.mature);
    return {
      answer:
        `The log loss is ${score(meanLoss(lately))} on the latest ` +
        `${counted(rows, newer ? "mature row" : "scored row")}, and ${score(metrics.log_loss)} on all ${count(metrics.mature)}.` +
        (newer ? ` Rows are mature up to ${reach(stats, windows.at(-1))}.${estimate}` : ""),
      chart: {
        kind: "quality",
        x: { title: "Row", unit: "count" },
        series: [...models, ...baselines],
      },
      method:
        "Each row is scored by the answer it got at the time." +
        (newer
          ? ` The figures leave out ${counted(newer, "newer labelled row")}, since the labels of a slower class are still to come.`
          : "") +
        (estimate && " Hollow points are only estimates, which allow for the labels still to come."),
    };
  }

  return { modelsOf, reach, panels: { quality } };
})();

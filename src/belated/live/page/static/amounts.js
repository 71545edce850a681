"use strict";

// A regression's headline figures, its quality over time, and the panel of its intervals.
const Amounts = (() => {
  const { amount, count, counted, share } = Format;
  const BASELINES = { running_mean: "(running mean)", last_value: "(last value)" };
  const ROWS = { title: "Row", unit: "count" };

  const nominal = (metrics) => `${amount(100 * metrics.nominal_coverage)}% interval`;

  // A figure on the latest windows that have it, and their rows.
  function lately(windows, key) {
    const known = windows.filter((window) => window[key] !== null);
    const last = known.slice(-Math.max(Math.ceil(known.length / 8), 2));
    const total = (read) => last.reduce((sum, window) => sum + read(window), 0);
    const figure = total((one) => one.weight * one[key]) / total((one) => one.weight);
    return [figure, counted(total((one) => one.mature), "mature row")];
  }

  function tiles({ metrics }) {
    const why = metrics.scored ? "no mature row yet" : "nothing scored yet";
    const error = (title, key) => [
      title,
      amount(metrics[key]),
      metrics[key] === null ? why : `running mean: ${amount(metrics.baselines.running_mean[key])}`,
    ];
    return [
      error("MAE", "mae"),
      metrics.nominal_coverage === null
        ? error("RMSE", "rmse")
        : ["Coverage", share(metrics.coverage), `of the ${nominal(metrics)}`],
    ];
  }

  function quality(stats) {
    const models = Quality.modelsOf(stats);
    const [{ metrics }, { windows }] = [stats, models[0]];
    if (metrics.mae === null) {
      return {
        answer: metrics.scored
          ? "No row is mature yet: none is old enough to have had its amount whatever its size."
          : "No row has been both answered and labelled yet. Answers begin with the first amount.",
      };
    }
    const baselines = Object.entries(BASELINES).map(([key, name]) => ({
      name,
      colour: key,
      windows: windows.map((window) => ({ ...window, pinball: null, ...window.baselines[key] })),
    }));
    const [[mae, rows], newer] = [lately(windows, "mae"), metrics.scored - metrics.mature];
    const reach = Quality.reach(stats, windows.findLast((window) => window.mature));
    const [said, was] = ["predicted", "observed"].map((key) => amount(lately(windows, key)[0]));
    return {
      answer:
        `The MAE is ${amount(mae)} on the latest ${rows}, and ${amount(metrics.mae)} on all ${count(metrics.mature)}.` +
        (newer ? ` Rows are mature up to ${reach}.` : ""),
      chart: { kind: "quality", x: ROWS, series: [...models, ...baselines] },
      counts: [
        ["Mean predicted", amount(metrics.predicted), `lately ${said}`],
        ["True mean", amount(metrics.observed), `lately ${was}`],
      ],
      method:
        "Each row is scored by the answer it got at the time." +
        (newer ? ` The figures leave out ${counted(newer, "newer labelled row")}, since the amounts that come late are still missing.` : ""),
    };
  }

  function intervals(stats) {
    const { metrics } = stats;
    const levels = Object.entries(metrics.levels);
    if (!levels.length) return { answer: "This learner gives a value and no quantiles. The auto learner gives both." };
    if (metrics.pinball === null) return { answer: "No mature row has had its quantiles yet." };
    const panel = {
      answer: `${share(levels[0][1].coverage)} of the amounts were at or below the ${levels[0][0]} quantile.`,
      table: [
        ["Quantile", "Below it", "At or below it", "Pinball"],
        ...levels.map(([level, its]) => [level, share(its.below), share(its.coverage), amount(its.pinball)]),
      ],
      method:
        "A quantile is right if its level lies between the two shares. They differ where many amounts are equal, as at 0, and an interval then covers more than its nominal share.",
    };
    if (metrics.coverage === null) return panel;
    const models = Quality.modelsOf(stats).filter((it) => it.windows.some((window) => Number.isFinite(window.coverage)));
    const line = ({ name, colour, windows }, key) => {
      const known = windows.filter((window) => window.coverage !== null);
      return { name, colour, x: known.map(({ x }) => x), y: known.map((window) => window[key]) };
    };
    const [covered, rows] = lately(metrics.over_time, "coverage");
    return {
      ...panel,
      answer: `The ${nominal(metrics)} held ${share(covered)} of the amounts on the latest ${rows}, and ${share(metrics.coverage)} on all. Its mean width is ${amount(metrics.width)}.`,
      chart: {
        kind: "lines",
        title: `Coverage of the ${nominal(metrics)}`,
        x: ROWS,
        y: { unit: "share" },
        series: [
          ...models.map((model) => line(model, "coverage")),
          line({ ...models[0], name: "Nominal", colour: "ideal" }, "nominal_coverage"),
        ],
      },
    };
  }

  return { tiles, panels: (task) => (task === "regression" ? { quality, intervals } : {}) };
})();

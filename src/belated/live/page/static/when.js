"use strict";

// The panel of a model's horizons and quantiles, and a duration's own headline figures and quality.
const When = (() => {
  const { count, counted, score, share, name } = Format;
  const BASELINE = "(Kaplan-Meier)";

  // With classes, a row has ended once it is reported as any of them.
  const total = (figure) =>
    figure && typeof figure === "object" ? Object.values(figure).reduce((a, b) => a + b) : figure;

  function when({ metrics, task }) {
    const [horizons, levels] = [metrics.within, metrics.quantiles].map((its) =>
      Object.entries(its ?? {}),
    );
    if (!horizons.length && !levels.length) return null;
    const [longest, its] =
      horizons
        .filter(([, one]) => one.brier !== null)
        .sort(([, a], [, b]) => b.horizon - a.horizon)[0] ?? [];
    const did = task === "duration" ? "ended" : "were reported";
    let answer = "No row has been watched for as long as a horizon yet.";
    if (its) {
      answer = `${share(total(its.observed))} of rows ${did} within ${name(longest)}, and the model had said ${share(total(its.predicted))}.`;
    } else if (!horizons.length) {
      answer = "For Brier scores and calibration, start a model with --within.";
    }
    return {
      answer,
      table: horizons.length && [
        ["Horizon", "Mature rows", "Predicted", "Observed", "Brier", "Baseline's Brier"],
        ...horizons.map(([horizon, one]) => [
          name(horizon),
          count(one.mature),
          ...[one.predicted, one.observed].map((figure) => share(total(figure))),
          ...[one.brier, one.baseline_brier].map((figure) => score(figure)),
        ]),
      ],
      counts: levels.map(([level, one]) => [
        `Ended by the ${level} quantile`,
        share(one.coverage),
        `unknown for ${share(one.unknown)} of rows`,
      ]),
      method:
        "Each figure is of the rows that are old enough for it, and allows for those that were censored.",
    };
  }

  function tiles({ metrics }) {
    const baseline = metrics.baselines.kaplan_meier.brier;
    const why = Object.keys(metrics.within).length ? "no mature row yet" : "it has no horizons";
    return [
      ["Brier score", score(metrics.brier), baseline === null ? why : `Kaplan-Meier: ${score(baseline)}`],
      ["Concordance", score(metrics.concordance), "chance: 0.5"],
    ];
  }

  function quality(stats) {
    const models = Quality.modelsOf(stats);
    const { metrics } = stats;
    const [key, title] = metrics.brier === null ? ["concordance", "concordance"] : ["brier", "Brier score"];
    const latest = models[0].windows.findLast((window) => window[key] !== null);
    if (!latest) return { answer: "No row has been watched for long enough yet." };
    const windows = models[0].windows.map((one) => ({ ...one, ...one.baselines.kaplan_meier }));
    return {
      answer: `The ${title} is ${score(latest[key])} on the latest ${counted(latest.mature, "mature row")}, and ${score(metrics[key])} on all.`,
      chart: {
        kind: "quality",
        x: { title: "Row", unit: "count" },
        series: [...models, { name: BASELINE, colour: "kaplan_meier", windows }],
      },
      method:
        "Each row is scored by the answer it got at the time. It is mature once it is as old as the longest horizon.",
    };
  }

  // In place of the panels about classes.
  const ofDurations = { quality, delays: () => null };

  return { tiles, panels: (task) => ({ when, ...(task === "duration" && ofDurations) }) };
})();

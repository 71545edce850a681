"use strict";

// The panel that compares each challenger with the champion. The service gives the verdicts.
const Comparison = (() => {
  const { count, name } = Format;
  const LOSSES = { log_loss: "Log loss", mae: "MAE", brier: "Brier score", pinball: "Pinball loss" };
  // The most promising first.
  const VERDICTS = {
    better: "Better",
    as_good: "As good",
    unclear: "Not clear yet",
    worse: "Worse",
    too_early: "Too early to tell",
  };
  const unit = ({ loss }) => (loss === "mae" ? "amount" : "score");
  const rank = ({ comparison }) => Object.keys(VERDICTS).indexOf(comparison.verdict);

  // One model's loss on each stretch of the rows that both answered, as a window of its metrics.
  const windows = ({ loss, over_time }, whose) =>
    over_time.map(({ first_row, last_row, [whose]: value }) => ({
      first_row,
      last_row,
      x: (first_row + last_row) / 2,
      [loss]: value,
    }));

  function view(champion, { name: challenger, colour, comparison }) {
    const line = (whose, its, paint) => ({
      name: name(its),
      colour: paint,
      x: windows(comparison, whose).map(({ x }) => x),
      y: comparison.over_time.map((stretch) => stretch[whose]),
      spans: comparison.over_time.map(
        ({ first_row, last_row }) => `rows ${count(first_row)} to ${count(last_row)}`,
      ),
    });
    return {
      kind: "lines",
      name: challenger,
      title: `${LOSSES[comparison.loss]} on the same rows, lower is better`,
      x: { title: "Row", unit: "count" },
      y: { unit: unit(comparison), skips_warm_up: true },
      series: [line("champion", champion, 0), line("challenger", challenger, colour)],
    };
  }

  // From the reply of /v1/models for one key.
  function panel({ champion, models }, keys) {
    const [, ...others] = models.map((model, colour) => ({ ...model, colour }));
    if (!others.length) return { answer: `${name(champion)} answers, and has no challenger.` };
    others.sort((one, other) => rank(one) - rank(other));
    const judged = others.filter(({ comparison }) => comparison.verdict !== "too_early");
    return {
      answer: others[0].comparison.message,
      chart: judged.length && { kind: "views", views: judged.map((it) => view(champion, it)) },
      table: [
        ["Challenger", "Verdict", "Mature rows", "Its loss", "Champion's", "Difference, 95% interval"],
        ...others.map(({ name: challenger, comparison: its }) => [
          name(challenger, 40),
          VERDICTS[its.verdict],
          count(its.rows - its.warm_up_rows),
          ...[its.challenger, its.champion].map((loss) => Format[unit(its)](loss)),
          its.low === null ? "-" : [its.low, its.high].map((end) => Format[unit(its)](end)).join(" to "),
        ]),
      ],
      method:
        `${name(champion)} answers. Only the mature rows that both models answered count, and the interval allows for good and bad spells.` +
        (keys > 1 ? " This is for this key alone: a promotion is for all keys, and weighs them together." : ""),
    };
  }

  return { windows, panel };
})();

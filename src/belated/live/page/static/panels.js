"use strict";

// The headline figures and the other panels, from a key's stats.
const Panels = (() => {
  const { count, counted, score, share, bytes, duration, name } = Format;
  const SHARES = JSON.parse(document.body.dataset.shares);
  const SHARE_NAMES = { pending: "pending rows", finished: "finished rows", fingerprints: "ids" };
  const MOST_BARS = 8;
  const MOST_CHANGES = 6;
  const [FEWEST_LABELS, ENOUGH_LABELS] = [20, 500]; // to tell the wait, and how many never come

  const listed = (names) =>
    names
      .slice(0, 3)
      .map((one) => name(one, 40))
      .join(", ") + (names.length > 3 ? ` and ${count(names.length - 3)} more` : "");
  const range = ({ low, high }) => `${share(low)} to ${share(high)}`;

  // For a figure that only some learners keep. Another model's is never shown in its place.
  function elsewhere(stats, read, otherwise) {
    const [its] = Object.entries(stats.challengers).find(([, one]) => read(one)) ?? [];
    return its === undefined ? otherwise : `Pick the model ${name(its)} above for its own.`;
  }

  function tiles(stats) {
    const isDuration = stats.task === "duration";
    const gone =
      stats.kept_share < 1
        ? `a sample of about ${count(Math.round(stats.pending / stats.kept_share))}`
        : `${count(stats.expired + (isDuration ? 0 : stats.evicted))} ${isDuration ? "let go" : "lost"} so far`;
    return [
      ...({ duration: When.tiles, regression: Amounts.tiles }[stats.task] ?? classTiles)(stats),
      ["Pending rows", count(stats.pending), gone],
      ["Memory", bytes(stats.bytes), `of ${bytes(stats.memory)}`],
    ];
  }

  function classTiles({ metrics }) {
    const floor = (figure) => metrics.baselines.majority[figure];
    const why = metrics.only_class === null ? "no mature row yet" : "one class only";
    const whose = metrics.mature < metrics.scored ? "mature rows; " : "";
    const beside = (text) => {
      if (!metrics.scored) return "nothing scored yet";
      return metrics.log_loss === null ? why : `${whose}majority class: ${text}`;
    };
    return [
      ["Log loss", score(metrics.log_loss), beside(score(floor("log_loss")))],
      ["Accuracy", share(metrics.accuracy), beside(share(floor("accuracy")))],
    ];
  }

  function pending(stats) {
    const read = (its) => its.learner_stats.pending;
    const outlook = read(stats);
    const all = Math.round(stats.pending_labels / stats.kept_share);
    const waiting = `${stats.kept_share < 1 ? "About " : ""}${counted(all, "row waits", "rows wait")} for a label`;
    const counts = [
      ["Label only", stats.pending_features],
      ["On disk", stats.spill?.pending],
      ["Defaulted", stats.defaulted],
      ["Expired", stats.expired],
      ["Evicted", stats.evicted],
      ["Too late", stats.too_late],
      ["Ended before they began", stats.backdated],
    ]
      .filter(([, number]) => number)
      .map(([title, number]) => [title, count(number)]);
    if (stats.task !== "classification") return { answer: `${waiting}.`, counts };
    const rates = Object.entries(outlook?.class_rates ?? {}).sort(
      ([, a], [, b]) => b.estimate - a.estimate,
    );
    if (!rates.length) {
      return {
        answer: `${waiting}.`,
        counts,
        method:
          !outlook &&
          `This learner does not estimate how they will turn out. ${elsewhere(stats, read, "The auto learner does.")}`,
      };
    }
    const right =
      outlook.accuracy &&
      `, and ${share(outlook.accuracy.estimate)} of their answers should prove right (${range(outlook.accuracy)})`;
    const bars = rates
      .slice(0, MOST_BARS)
      .map(([label, its]) => ({ ...its, name: label, colour: 0, value: its.estimate }));
    return {
      answer: `${waiting}${right || ""}.`,
      chart: {
        kind: "bars",
        title: "Expected share of each class among them",
        unit: "share",
        bars,
      },
      counts,
      method: `Estimated from each row's answer and its wait so far, with ${Math.round(100 * outlook.level)}% intervals.`,
    };
  }

  function delays(stats) {
    const read = (its) => its.learner_stats.delays;
    const learned = read(stats);
    if (!learned)
      return {
        answer: "This learner does not track delays.",
        method: elsewhere(stats, read, "The auto learner does, also as a challenger."),
      };
    const classes = Object.entries(learned.by_class)
      .filter(([, its]) => its.labels && its.median !== null)
      .sort(([, a], [, b]) => b.labels - a.labels)
      .slice(0, MOST_BARS);
    const timed = Object.values(learned.by_class).reduce((sum, its) => sum + its.labels, 0);
    if (!classes.length || Math.max(stats.completed, timed) < FEWEST_LABELS) {
      const labels = Math.max(stats.completed + stats.pending_features, timed);
      if (!labels) return { answer: "No label has come yet." };
      const why = labels < FEWEST_LABELS ? "which is too few" : "but too few after their rows";
      return { answer: `${counted(labels, "label has", "labels have")} come, ${why} to tell the wait.` };
    }
    const medians = classes.map(([, its]) => its.median);
    const [quick, slow] = [Math.min, Math.max].map((end) =>
      duration(end(...medians), stats.time_kind),
    );
    const [unit, size] = Format.durationUnit(Math.max(...medians), stats.time_kind);
    // The estimate starts from a guess, and cannot be more than the rows that have had no label.
    const silent = stats.pending_labels + stats.expired + stats.evicted + stats.defaulted;
    const lost = Math.min(learned.never_reported, silent / stats.rows);
    const never =
      stats.completed >= ENOUGH_LABELS && lost >= 0.005 ? ` About ${share(lost)} of labels never come.` : "";
    const hasAmounts = stats.task === "regression";
    const bars = classes.map(([label, its]) => ({
      name: hasAmounts ? `other than ${Format.amount(stats.default_label ?? 0)}` : label,
      colour: 0,
      value: its.median / size,
      low: its.p10 / size,
      high: its.p90 / size,
    }));
    return {
      answer: `The median wait is ${quick === slow ? quick : `${quick} to ${slow}, by class`}.${never}`,
      chart: {
        kind: "bars",
        title: `Median wait of ${hasAmounts ? "the amounts" : "each class"} (${unit})`,
        unit: "number",
        bars,
      },
      method: `Lines span the middle eight in ten. The estimate allows for rows that are still waiting.`,
    };
  }

  function memory(stats) {
    const fullness = (part) => stats.bytes_by_share[part] / (SHARES[part] * stats.memory);
    const bars = Object.keys(SHARES).map((part) => ({
      name: SHARE_NAMES[part] ?? part,
      colour: 0,
      value: Math.min(fullness(part), 1), // pending rows borrow from the others
    }));
    const { spill, kept_share: kept } = stats;
    const onDisk = spill
      ? ` ${counted(spill.pending, "more waits", "more wait")} on disk, which holds ${bytes(spill.bytes)} of its ${bytes(spill.limit)}.`
      : "";
    const remedy = spill
      ? `a --spill-limit of about ${bytes(Math.max(spill.limit, spill.bytes) / kept)}`
      : `a --memory of about ${bytes(stats.memory_for_all)}, or a --spill-limit`;
    return {
      answer: `The model holds ${bytes(stats.bytes)} of its ${bytes(stats.memory)}, and pending rows fill ${share(Math.min(fullness("pending"), 1))} of their share.${onDisk}`,
      chart: { kind: "bars", title: "How full each share is", unit: "share", most: 1, bars },
      caution:
        kept < 1 &&
        `Only ${share(kept)} of the pending rows are kept, and ${count(stats.evicted)} have been evicted. To keep all, give ${remedy}.`,
      method:
        "Pending rows that do not fit wait on disk. Without a disk, or beyond its limit, a weighted sample of them is kept. Finished rows and ids are meant to fill theirs.",
    };
  }

  function features(stats) {
    const changes = stats.feature_changes;
    const known = `The model knows ${counted(stats.features, "feature or category", "features and categories")}`;
    const caution =
      stats.features_recycled &&
      `${counted(stats.features_recycled, "rare one was", "rare ones were")} forgotten for lack of memory.`;
    if (!changes)
      return {
        answer: `${known}.`,
        caution,
        method: `This learner does not watch for changes. ${elsewhere(stats, (its) => its.feature_changes, "The auto learner does, also as a challenger.")}`,
      };
    if (!changes.length)
      return { answer: `${known}, and no feature has come or gone.`, caution };
    const events = changes
      .flatMap((change) => {
        const shares = Object.values(change.recovered);
        const recovered = shares.length
          ? `, ${share(shares.reduce((a, b) => a + b) / shares.length)} recovered`
          : "";
        return [
          [change.came_at, "came", change.came],
          [change.went_at, `went${recovered}`, change.went],
        ];
      })
      .filter(([row]) => row !== null)
      .sort(([a], [b]) => b - a);
    const total = (verb) => changes.reduce((sum, change) => sum + change[verb].length, 0);
    return {
      answer: `${counted(total("came"), "feature")} came and ${count(total("went"))} went.`,
      table: [
        ["Row", "What", "Features"],
        ...events
          .slice(0, MOST_CHANGES)
          .map(([row, what, names]) => [count(row), what, listed(names)]),
      ],
      isProse: true,
      caution,
      method: `The latest come first. Recovered is the share of their variance that the other features still give.`,
    };
  }

  function service({ service: its }) {
    const events = Object.entries(its.events).filter(([, number]) => number);
    return {
      answer: `Up for ${duration(its.uptime_seconds, "aware")}, and ${its.writable ? "taking events" : "refusing events"}.`,
      caution: !its.writable && "The journal or the spill folder cannot be written. Is the disk full?",
      counts: [
        ...events.map(([outcome, number]) => [
          `Events ${outcome}`,
          count(number),
          "since the start",
        ]),
        ["Keys", count(its.keys), `${count(its.keys_in_memory)} in memory`],
        ["All models", bytes(its.used_bytes), `of ${bytes(its.budget_bytes)}`],
        ["Journal", bytes(its.journal_bytes), "on disk"],
        ...(its.spill_bytes ? [["Spilled rows", bytes(its.spill_bytes), "in the snapshots"]] : []),
        ["Snapshots", count(its.snapshots), `${count(its.failed_snapshots)} failed`],
      ],
    };
  }

  return { tiles, panels: { pending, delays, memory, features, service } };
})();

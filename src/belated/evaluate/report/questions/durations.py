"""For a duration: which learner, how it did over time, and whether it is calibrated."""

from collections.abc import Mapping
from typing import Any

from belated.evaluate.report.section import Chart, Metrics, Part, Section, Table, Tile
from belated.evaluate.report.timeline import Timeline
from belated.evaluate.report.wording import (
    DURATION_SCORES,
    KAPLAN_MEIER,
    SAMPLED,
    legible,
    named,
    percent,
    score,
)

_TOLERANCE = 0.02
_NOTHING = "It cannot be told: no row has been watched for long enough."


def best_of(metrics: Metrics) -> str:
    """By the Brier score, or without horizons by concordance."""
    return min(
        metrics, key=lambda it: (metrics[it]["brier"] or 0, -(metrics[it]["concordance"] or 0))
    )


def ranking_section(metrics: Metrics, best: str) -> Section:
    its = metrics[best]
    baseline, stats = its["baselines"]["kaplan_meier"], its["stats"]
    figures = {named(name): one for name, one in metrics.items()} | {KAPLAN_MEIER: baseline}
    lines = [
        [name, *(score(one.get(it)) for it in DURATION_SCORES)] for name, one in figures.items()
    ]
    table = Table(["Learner", *DURATION_SCORES.values()], lines, [*metrics].index(best))
    if baseline["brier"]:
        gain = 1 - its["brier"] / baseline["brier"]
        side = "below" if gain > 0 else "above"
        gap = f"{percent(abs(gain))} {side} that of the Kaplan-Meier curve"
        answer = f"{named(best)}: its Brier score is {gap}, which gives every row the same answer."
        if gain <= 0:
            answer = f"None: the Brier score of {named(best)} is {gap}, which ignores the features."
    elif its["concordance"] is not None:
        answer = f"{named(best)} has a concordance of {score(its['concordance'])}; chance has 0.5."
    else:
        answer = _NOTHING if stats["completed"] else "It cannot be told: no row has ended."
    cautions = [
        f"No figures for {named(horizon)}: at the latest end, no row had been watched that long."
        for horizon, one in its["within"].items()
        if one["brier"] is None
    ]
    if not its["within"]:
        cautions.append("For Brier scores and calibration, name horizons with --within.")
    if any(one["stats"]["evicted"] for one in metrics.values()):
        cautions.append(SAMPLED)
    method = (
        "The Brier score is the mean over the horizons, each on the rows that are that old, and "
        "lower is better. Concordance is how often, of two rows, the one that ended first had the "
        "higher risk. Both allow for censoring. The baseline is fitted to the very rows that it is "
        "scored on."
    )
    if its["sampled"] < its["scored"]:
        method += f" The figures are those of a sample of {its['sampled']:,} rows."
    lost, among = stats["censored"] + stats["expired"], ", in the sample" * bool(stats["evicted"])
    tiles = [
        Tile("Brier score", score(its["brier"]), f"Kaplan-Meier: {score(baseline['brier'])}"),
        Tile("Concordance", score(its["concordance"]), "chance: 0.5"),
        Tile("Rows ended", f"{stats['completed']:,}", f"{lost:,} censored{among}"),
        Tile("Still open", f"{stats['pending_labels']:,}", f"at the end of the stream{among}"),
    ]
    return Section(answer, [table], method, cautions, tiles)


def history_section(metrics: Metrics, best: str, timeline: Timeline) -> Section:
    its = metrics[best]
    key = "concordance" if its["brier"] is None else "brier"
    known = [window[key] for window in its["over_time"] if window[key] is not None]
    if len(known) < 2:
        return Section("Too few rows were scored to show a change over time.")
    # A model also counts labels that have no row.
    pace = timeline.count / its["stats"]["rows"] if timeline.has_dates else 1.0

    def point(window: Mapping[str, Any], figures: Mapping[str, Any]) -> dict[str, Any]:
        rows = {name: window[name] for name in ("first_row", "last_row")}
        scores = {name: figures[name] for name in ("brier", "concordance")}
        return {"x": timeline.place(pace * sum(rows.values()) / 2), **rows, **scores}

    series: list[Chart] = [
        {"name": legible(name), "colour": at, "windows": [point(w, w) for w in one["over_time"]]}
        for at, (name, one) in enumerate(metrics.items())
    ]
    windows = [point(w, w["baselines"]["kaplan_meier"]) for w in its["over_time"]]
    series.append({"name": KAPLAN_MEIER, "colour": "kaplan_meier", "windows": windows})
    quarter = max(len(known) // 4, 1)
    first, last = (score(sum(part) / quarter) for part in (known[:quarter], known[-quarter:]))
    figure = "Brier score" if key == "brier" else key
    method = (
        f"Each point is a stretch of {windows[0]['last_row'] + 1:,} rows; early on and lately are "
        "the first and last quarter of them. The lines end with the last row that is as old as "
        "the longest horizon."
    )
    return Section(
        f"The {figure} of {named(best)} went from {first} early on to {last} lately.",
        [{"kind": "quality", "x": timeline.axis(), "series": series}],
        method,
    )


def calibration_section(metrics: Metrics, best: str) -> Section:
    its = metrics[best]
    judged = {name: one for name, one in its["within"].items() if one["calibration"]}
    covered = {level: one for level, one in its["quantiles"].items() if one["coverage"] is not None}
    if not (judged or covered):
        return Section(_NOTHING)
    views = [_calibration_chart(metrics, horizon) for horizon in judged]
    body: list[Part] = [{"kind": "views", "views": views}] if views else []
    lines = [
        [level, f"{one['mature']:,}", percent(one["coverage"]), percent(one["unknown"])]
        for level, one in covered.items()
    ]
    body += [Table(["Quantile", "Mature rows", "Ended by it", "Unknown"], lines)] if lines else []
    if judged:
        worst = max(judged, key=lambda horizon: judged[horizon]["calibration_error"])
        gap, what = judged[worst]["calibration_error"], f"its chances within {named(worst)} are"
    else:
        gap, level = max((abs(one["coverage"] - float(at)), at) for at, one in covered.items())
        what = f"the share of rows that end by its {level} quantile is"
    answer = (
        f"{'Yes' if gap <= _TOLERANCE else 'Not to within 2 points'}: where {named(best)} does "
        f"worst, {what} off by {percent(gap).rstrip('%')} percentage points."
    )
    method = (
        "For each horizon, the rows that are that old are sorted by the chance that they were "
        "given, and cut into ten groups. With few rows, chance alone leaves a gap of some points. "
        "A quantile is right if that share of rows ends by it. It is unknown when it lies beyond "
        "what the stream had shown by then."
    )
    return Section(answer, body, method)


def _calibration_chart(metrics: Metrics, horizon: str) -> Chart:
    return {
        "kind": "calibration",
        "name": legible(horizon),
        "title": f"How often a row ended within {legible(horizon)}",
        "x": {"title": "Chance given", "unit": "share"},
        "series": [
            {
                "name": legible(name),
                "colour": at,
                "x": [group["predicted"] for group in groups],
                "y": [group["observed"] for group in groups],
            }
            for at, (name, its) in enumerate(metrics.items())
            if (groups := its["within"][horizon]["calibration"])
        ],
    }

"""Does it know when? Predicted against observed curves, for groups of rows with like risks."""

from typing import Any

import numpy as np

from belated.core.learner import Timing
from belated.engine.metrics import survival
from belated.engine.metrics.durations import Durations
from belated.engine.metrics.sample import Outcomes
from belated.evaluate.report.section import Chart, Part, Section, Table
from belated.evaluate.report.wording import counted, legible, named, percent, score

_GROUPS = {
    1: ["All rows"],
    2: ["Lower risk", "Higher risk"],
    3: ["Low risk", "Middle", "High risk"],
    4: ["Lowest risk", "Low", "High", "Highest risk"],
}
_SMALLEST_GROUP, _POINTS, _CLASSES_DRAWN = 50, 120, 24
_FEWEST_AT_RISK = 10  # rows, below which a curve is not drawn on


def curves_section(sample: Durations, learner: str, clock: str) -> Section:
    rows, within = sample.rows, sample.within()
    ended = np.bincount(rows.output[rows.output >= 0], minlength=1)
    if not ended.any():
        return Section("It cannot be told: no row that was answered has ended.")
    outputs = [at for at in np.argsort(-ended, kind="stable").tolist() if ended[at]]
    groups = {output: _risk_groups(rows, output) for output in outputs[:_CLASSES_DRAWN]}
    views = [_chart(sample, output, its, clock) for output, its in groups.items()]
    body: list[Part] = [{"kind": "views", "views": views}]
    body += [_table(within)] if within else []
    dots = "A dot is the mean chance that the group's rows were given, at one of the horizons."
    if not within:
        dots = (
            "A dot is a quantile of the group's typical row, so it is only a rough guide. Name "
            "horizons with --within for dots that should lie on the lines."
        )
    method = (
        f"The {counted(rows.age.size, 'row')} are sorted by their first answer, and cut into equal "
        "groups: the higher the risk, the sooner a row was expected to end. A line is what "
        f"happened, allowing for the rows that were censored or are still open. {dots}"
    )
    if sample.classes:
        method += " The table is of all the classes together."
    if len(outputs) > _CLASSES_DRAWN:
        method += f" The chart has the {_CLASSES_DRAWN} commonest of the {len(outputs):,} classes."
    answer = _answer(sample, outputs[0], groups[outputs[0]], named(learner))
    return Section(answer, body, method)


def _risk_groups(rows: Outcomes, output: int) -> list[Outcomes]:
    count = min(max(rows.age.size // _SMALLEST_GROUP, 1), len(_GROUPS))
    groups = survival.groups(survival.risk(rows, output), count)
    return [rows.take(groups == group) for group in range(groups.max() + 1)]


def _chart(sample: Durations, output: int, groups: list[Outcomes], clock: str) -> Chart:
    label = legible(sample.classes[output]) if sample.classes else ""
    series = [
        {
            "name": name,
            "colour": at,
            "predicted": _predicted(rows, output, sample.questions.timing),
            **_observed(rows, output),
        }
        for at, (name, rows) in enumerate(zip(_GROUPS[len(groups)], groups, strict=True))
    ]
    title = f"Share of rows {f'reported as {label}' if sample.classes else 'that have ended'}"
    return {"kind": "curves", "name": label, "title": title, "clock": clock, "series": series}


def _predicted(rows: Outcomes, output: int, timing: Timing) -> list[tuple[float, float]]:
    """Ages, and the share that should have ended by each."""
    if timing.horizons:
        chances = np.average(rows.within[:, :, output], 0, rows.weight)
        return sorted(zip(timing.horizons, chances.tolist(), strict=True))
    typical = np.median(np.where(np.isnan(rows.quantiles), np.inf, rows.quantiles), 0)
    return [it for it in zip(typical.tolist(), timing.levels, strict=True) if it[0] < np.inf]


def _observed(rows: Outcomes, output: int) -> dict[str, list[float]]:
    """At most so many points, spread evenly over the rows."""
    ages, shares = survival.incidence(rows, output)
    in_order = np.sort(rows.age)
    if (rows.output[rows.age.argmax()] < 0) and in_order.size > 2 * _FEWEST_AT_RISK:
        in_order = in_order[:-_FEWEST_AT_RISK]
    wanted = in_order[np.linspace(0, in_order.size - 1, _POINTS).astype(int)]
    kept = np.unique(ages.searchsorted(wanted))
    return {"x": ages[kept].tolist(), "y": shares[kept].round(5).tolist()}


def _answer(sample: Durations, output: int, groups: list[Outcomes], learner: str) -> str:
    if len(groups) < 2:
        return f"It cannot be told: {learner} gave too few different answers to form groups."
    timing, ends = sample.questions.timing, (groups[-1], groups[0])
    seen = sorted(it for it in timing.horizons if it <= sample.rows.age.max())
    if not seen:
        concordance = survival.concordance(sample.rows)
        if sample.classes or concordance is None:
            return "It cannot be told: no row has been watched for as long as a horizon."
        return (
            f"Of two rows, {learner} gave the higher risk to the one that ended first "
            f"{percent(concordance)} of the time. Guessing would give 50%."
        )
    horizon = seen[len(seen) // 2]
    curves = (survival.incidence(rows, output) for rows in ends)
    was = [
        percent(np.r_[0, shares][ages.searchsorted(horizon, "right")]) for ages, shares in curves
    ]
    said = [percent(dict(_predicted(rows, output, timing))[horizon]) for rows in ends]
    did = f"were reported as {named(sample.classes[output])}" if sample.classes else "ended"
    return (
        f"Within {named(sample.questions.within[timing.horizons.index(horizon)])}, {was[0]} of the "
        f"rows with the highest risk {did}, and {was[1]} of those with the lowest. {learner} had "
        f"said {said[0]} and {said[1]}."
    )


def _table(within: dict[str, dict[str, Any]]) -> Table:
    def share(figure: float | dict[str, float] | None) -> str:
        total = sum(figure.values()) if isinstance(figure, dict) else figure
        return "-" if total is None else percent(total)

    lines = [
        [
            named(horizon),
            f"{its['mature']:,}",
            *map(share, (its["predicted"], its["observed"])),
            *map(score, (its["brier"], its["baseline_brier"])),
        ]
        for horizon, its in within.items()
    ]
    header = ["Horizon", "Mature rows", "Predicted", "Observed", "Brier", "Baseline's Brier"]
    return Table(header, lines)

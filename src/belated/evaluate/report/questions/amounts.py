"""For a regression: are its amounts right, and do its intervals hold?"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from belated.core.arrays import F64, I64
from belated.engine.inputs.events import Answers
from belated.evaluate.report.rows import Rows
from belated.evaluate.report.section import Chart, Metrics, Part, Section, Table
from belated.evaluate.report.timeline import Timeline
from belated.evaluate.report.wording import NOTHING_SCORED, amount, legible, named, percent

_SAMPLED = 50_000
_GROUPS, _STRETCHES, _FEWEST = 20, 100, 20  # at most; and the rows in one
_BIAS, _TOLERANCE = 0.05, 0.03


class _Lines(NamedTuple):
    """Some rows. `low` and `high` are their outermost quantiles, or NaN."""

    block: F64
    position: F64
    weight: F64
    truth: F64
    value: F64
    low: F64
    high: F64


class AmountSample:
    """One learner's first answers to a random sample of the scored rows."""

    def __init__(self, rows: int) -> None:
        self._rate, self._random = _SAMPLED / max(rows, 1), np.random.default_rng(0)
        self._lines = np.zeros((len(_Lines._fields), 0))

    def add(self, rows: Rows, answers: Answers, blocks: I64) -> None:
        assert rows.amounts is not None
        assert answers.quantiles is not None
        value, ends = answers.proba[:, 0], np.full((2, blocks.size), np.nan)
        if answers.quantiles.shape[1] > 1:
            ends = answers.quantiles.T[[0, -1]]
        is_drawn = self._random.random(blocks.size) < self._rate
        kept = np.flatnonzero(rows.is_scored & np.isfinite(value) & is_drawn)
        columns = (blocks, rows.positions, rows.weights, rows.amounts, value, *ends)
        self._lines = np.hstack([self._lines, [column[kept] for column in columns]])

    def keep_blocks(self, count: int) -> None:
        self._lines = self._lines[:, _Lines(*self._lines).block < count]

    def groups(self, by: str, most: int) -> list[_Lines]:
        """Equal groups in the order of that field. None if there are too few rows for two."""
        order = getattr(_Lines(*self._lines), by).argsort(stable=True)
        count = min(order.size // _FEWEST, most)
        parts = np.array_split(order, count) if count > 1 else []
        return [_Lines(*self._lines[:, part]) for part in parts]


def fit_section(samples: Mapping[str, AmountSample], metrics: Metrics, best: str) -> Section:
    its = metrics[best]
    if its["mae"] is None:
        return Section(f"It cannot be told: {NOTHING_SCORED}.")
    said, was = its["predicted"], its["observed"]
    # Amounts of both signs can have a mean near 0, beside which any gap would look large.
    verdict = f"They are too {'high' if said > was else 'low'}"
    if abs(said - was) <= _BIAS * max(abs(was), its["mae"]):
        verdict = "On average, yes"
    elif abs(said - was) <= 2 * its["rmse"] / its["mature"] ** 0.5:
        verdict = "A few large errors could explain the gap"
    answer = (
        f"{verdict}: {named(best)} predicted a mean of {amount(said)}, and the true mean is "
        f"{amount(was)}."
    )
    views = [
        _fit_chart(name, [*metrics].index(name), groups)
        for name in dict.fromkeys([best, *samples])
        if (groups := samples[name].groups("value", _GROUPS))
    ]
    method = (
        f"Rows, or a sample of about {_SAMPLED:,}, are cut into equal groups by their predicted "
        "amount. Each group's true mean should lie on the diagonal. Where a few amounts are far "
        "larger than the rest, the axes are logarithmic away from 0."
    )
    return Section(answer, [{"kind": "views", "views": views}] if views else [], method)


def interval_section(
    samples: Mapping[str, AmountSample], metrics: Metrics, timeline: Timeline
) -> Section:
    judged = {name: its for name, its in metrics.items() if its["pinball"] is not None}
    best = min(
        judged or metrics, key=lambda name: metrics[name]["pinball"] or metrics[name]["mae"] or 0
    )
    its, body = metrics[best], list[Part]()
    if stretches := samples[best].groups("position", _STRETCHES):
        body.append(_stream_chart(best, [*metrics].index(best), its, stretches, timeline))
    if not any(one["levels"] for one in metrics.values()):
        answer = (
            f"There are none: {named(best)} gives a value and no quantiles. Use auto for those."
        )
        return Section(answer, body)
    if not judged:
        return Section("It cannot be told: no scored row had its quantiles.", body)
    levels = its["levels"]
    misses = [
        max(one["below"] - float(level), float(level) - one["coverage"], 0.0)
        for level, one in levels.items()
    ]
    worst, shortfall = max(misses), (its["nominal_coverage"] or 0) - (its["coverage"] or 0)
    answer = "Yes: " if max(worst, shortfall) <= _TOLERANCE else "Not to within 3 points: "
    if its["coverage"] is not None:
        nominal, covered = _nominal(its), percent(its["coverage"])
        answer += (
            f"the {nominal} interval of {named(best)} held {covered} of the amounts, with a mean "
            f"width of {amount(its['width'])}, and "
        )
    answer += f"the worst quantile is off by {percent(worst).rstrip('%')} points."
    if worst <= _TOLERANCE and shortfall < -2 * _TOLERANCE:
        answer += " It covers more because many amounts equal one of its ends."
    lines = [
        [level, percent(one["below"]), percent(one["coverage"]), amount(one["pinball"])]
        for level, one in levels.items()
    ]
    body += [
        {"kind": "views", "views": [*_coverage_charts(metrics, best, timeline)]},
        Table(["Quantile", "Below it", "At or below it", "Pinball"], lines),
    ]
    method = (
        "A quantile is right if its level lies between the shares of amounts below it and at or "
        "below it. Those differ where many amounts are equal, as at 0, and an interval then covers "
        "more than its nominal share. With few rows, chance alone leaves a gap of some points."
    )
    return Section(answer, body, method)


def _nominal(metrics: Mapping[str, Any]) -> str:
    return f"{100 * metrics['nominal_coverage']:.6g}%"


def _means(groups: list[_Lines], field: str) -> list[float | None]:
    def mean(values: F64, weights: F64) -> float | None:
        known = np.isfinite(values)
        return float(np.average(values[known], weights=weights[known])) if known.any() else None

    return [mean(getattr(group, field), group.weight) for group in groups]


def _fit_chart(name: str, colour: int, groups: list[_Lines]) -> Chart:
    x, shares = _means(groups, "value"), [0.1, 0.5, 0.9]
    spreads = [
        np.quantile(it.truth, shares, method="inverted_cdf", weights=it.weight) for it in groups
    ]
    low, median, high = np.transpose(spreads).tolist()
    return {
        "kind": "band",
        "name": legible(name),
        "title": f"True amount, by what {legible(name)} predicted",
        "x": {"title": "Predicted amount", "unit": "amount"},
        "band": {"name": "Middle eight in ten", "colour": colour, "x": x, "low": low, "high": high},
        "series": [
            {"name": "True mean", "colour": colour, "x": x, "y": _means(groups, "truth")},
            {"name": "True median", "colour": colour, "x": x, "y": median, "isEstimate": True},
            {"name": "Perfect mean", "colour": "ideal", "x": x, "y": x},
        ],
    }


def _stream_chart(
    name: str, colour: int, metrics: Mapping[str, Any], stretches: list[_Lines], timeline: Timeline
) -> Chart:
    x = [timeline.place(float(it.position.mean())) for it in stretches]
    said, was, low, high = (_means(stretches, it) for it in ("value", "truth", "low", "high"))
    chart: Chart = {
        "kind": "band",
        "title": f"The answers of {legible(name)}, averaged over each stretch",
        "x": timeline.axis(),
        "series": [
            {"name": "Predicted mean", "colour": colour, "x": x, "y": said},
            {"name": "True mean", "colour": "truth", "x": x, "y": was, "isEstimate": True},
        ],
    }
    if metrics["coverage"] is not None:
        title = f"{_nominal(metrics)} interval"
        chart["band"] = {"name": title, "colour": colour, "x": x, "low": low, "high": high}
    return chart


def _coverage_charts(metrics: Metrics, best: str, timeline: Timeline) -> list[Chart]:
    its = metrics[best]
    judged = [(at, *it) for at, it in enumerate(metrics.items()) if it[1]["pinball"] is not None]
    levels = [*map(float, its["levels"])]
    by_level: list[Chart] = []
    for colour, name, one in judged:
        line = {"name": legible(name), "colour": colour, "x": levels}
        covered, below = (
            [it[key] for it in one["levels"].values()] for key in ("coverage", "below")
        )
        by_level.append(line | {"y": covered})
        if below != covered:
            by_level.append(line | {"name": "strictly below", "y": below, "isEstimate": True})
    chart = {
        "kind": "calibration",
        "name": "By level",
        "title": "Share of amounts at or below each quantile",
        "x": {"title": "Level", "unit": "share"},
        "series": by_level,
    }
    if its["coverage"] is None:
        return [chart]
    if its["stats"]["rows"] != timeline.count:  # as when it was resumed: all go by number
        timeline = Timeline(0)

    def over_time(one: Mapping[str, Any], key: str) -> Chart:
        windows = [it for it in one["over_time"] if it["coverage"] is not None]
        x = [timeline.place((it["first_row"] + it["last_row"]) / 2) for it in windows]
        return {"x": x, "y": [it[key] for it in windows]}

    series = [
        {"name": legible(name), "colour": colour, **over_time(one, "coverage")}
        for colour, name, one in judged
    ]
    series.append({"name": "Nominal", "colour": "ideal", **over_time(its, "nominal_coverage")})
    title = f"Coverage of the {_nominal(its)} interval"
    axes = {"x": timeline.axis(), "y": {"unit": "share"}}
    return [{"kind": "lines", "name": "Over time", "title": title, **axes, "series": series}, chart]

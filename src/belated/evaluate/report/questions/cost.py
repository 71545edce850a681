"""What does the delay cost me? Each learner runs a second time, with every label at once."""

import copy
import warnings
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from belated.core.arrays import I64
from belated.core.errors import BudgetWarning, HealthWarning
from belated.engine.engine import Engine
from belated.engine.inputs.events import Answers, Events
from belated.engine.inputs.labels import CENSORED
from belated.engine.model import Model, engine_of
from belated.evaluate.report.intervals import Interval, Runs
from belated.evaluate.report.maturity import BLOCKS
from belated.evaluate.report.rows import Rows
from belated.evaluate.report.scoring import Scoring
from belated.evaluate.report.section import Cell, Chart, Section, Table, Tile
from belated.evaluate.report.timeline import Timeline
from belated.evaluate.report.wording import (
    NOTHING_SCORED,
    counted,
    legible,
    named,
    percent,
    percent_range,
)

_WINDOWS = 24
_SHORTEST_WINDOW = 32  # rows, as in the engine's metrics
_NOTABLE = 0.2  # of the cost, for a cold start to be told apart


class DelayCost:
    """Runs a second model with instant labels, and tallies the losses of both by window."""

    def __init__(self, model: Model, rows: int, scoring: Scoring) -> None:
        real, self.scoring = engine_of(model), scoring
        self._engine = engine_of(copy.deepcopy(model)) if real.rows else Engine(real.settings)
        self._windows = min(max(rows // _SHORTEST_WINDOW, 1), _WINDOWS)
        # Rows, their weights, and their real and instant losses.
        self._sums = np.zeros((4, BLOCKS, self._windows))

    def keep_blocks(self, count: int) -> None:
        self._sums[:, count:] = 0

    def add(self, rows: Rows, answers: Answers, blocks: I64, timeline: Timeline) -> None:
        with warnings.catch_warnings(action="ignore", category=BudgetWarning):
            warnings.simplefilter("ignore", HealthWarning)  # this stream is not the user's
            own = self._engine.apply(_instant_labels(rows))
        real, instant = rows.losses(answers), rows.losses(own)
        both = rows.is_scored & ~np.isnan(real + instant)
        windows = timeline.window_of(rows.positions[both], self._windows)
        weights = rows.weights[both]
        terms = (np.ones(weights.size), weights, weights * real[both], weights * instant[both])
        for line, term in zip(self._sums, terms, strict=True):
            np.add.at(line.reshape(-1), blocks[both] * self._windows + windows, term)

    @property
    def scored(self) -> int:
        return int(self._sums[0].sum())

    @property
    def runs(self) -> tuple[Runs, Runs]:
        """The loss with the real delays, and with none."""
        weights, real, instant = self._sums[1:].sum(1)
        divisor = np.where(weights > 0, weights, 1.0)
        return Runs(real / divisor, weights), Runs(instant / divisor, weights)

    @property
    def cost(self) -> Interval:
        return Runs.minus(*self.runs)

    def after_cold_start(self, rows: float, timeline: Timeline) -> "_Later | None":
        """Without the windows that begin in those first rows, nor any more that lie far out.

        None if that changes little.
        """
        starts = np.array([timeline.first_row(at, self._windows) for at in range(self._windows)])
        real, instant = self.runs
        weights = real.weights * (starts >= rows)
        if weights.any():
            warm = Runs(real.means, weights).minus(Runs(instant.means, weights)).warm
            weights[np.flatnonzero(weights)[: warm.skipped if warm else 0]] = 0
        if not weights.any():
            return _Later(timeline.count, None)
        later = Runs(real.means, weights), Runs(instant.means, weights)
        whole = _saving(real, instant)
        if abs(_saving(*later) - whole) <= abs(whole) * _NOTABLE:
            return None
        return _Later(int(starts[weights > 0][0]), later)


class _Later(NamedTuple):
    cold_rows: int
    runs: tuple[Runs, Runs] | None  # None if no scored row came after them


def _saving(real: Runs, instant: Runs) -> float:
    return 1 - instant.mean / real.mean if real.mean > 0 else 0.0


def _instant_labels(rows: Rows) -> Events:
    """Each row, and then its label. Labels with no row stay, for a resumed model's pending rows."""
    events, is_row = rows.events, ~rows.events.is_label
    targets = np.full(is_row.size, -1)
    targets[is_row] = np.where(rows.is_censored, len(rows.classes), rows.targets)
    origins = np.repeat(
        np.arange(is_row.size), (is_row | rows.is_stray).astype(int) + (targets >= 0)
    )
    is_added = np.diff(origins, prepend=-1) == 0
    copied = events.take(origins)
    if rows.amounts is not None:  # each label event has a place of its own
        amounts, is_label = np.full(is_row.size, np.nan), copied.is_label | is_added
        amounts[is_row] = rows.amounts
        amounts[~is_row] = np.asarray(events.labels)[events.sources[~is_row]]
        sources = np.where(is_label, origins, copied.sources)
        return replace(copied, is_label=is_label, sources=sources, labels=amounts)
    return replace(
        copied,
        is_label=copied.is_label | is_added,
        sources=np.where(is_added, len(events.labels) + targets[origins], copied.sources),
        labels=[*events.labels, *rows.classes, CENSORED],
    )


def cost_section(
    tallies: dict[str, DelayCost],
    best: str,
    scored: int,
    any_wait: bool,
    timeline: Timeline,
    cold_rows: float,
) -> Section:
    """`scored` counts the rows behind the best learner's metrics, and `cold_rows` those that came
    while it had few labels."""
    tally, scoring = tallies[best], tallies[best].scoring
    if not tally.scored:
        return Section(f"It cannot be measured: {NOTHING_SCORED}.")
    if not any_wait and tally.cost.estimate == 0:
        return Section("Nothing, because no label is late.")
    if tally.cost.margin is None:
        rows = counted(tally.scored, "scored row is", "scored rows are")
        return Section(f"It cannot be told: {rows} too few.")
    later = {
        name: its.after_cold_start(cold_rows, timeline)
        for name, its in tallies.items()
        if its.scored
    }
    answer, tiles = _verdict(named(best), tally, later[best])
    method = (
        "Each learner ran a second time, with the same labels, but each given right after its row "
        f"was answered. Both runs are scored on the same {tally.scored:,} rows."
    )
    if tally.scored != scored:
        method += (
            f" The metrics above cover {scored:,}. The two can differ in rows that did not fit in "
            "memory or still wait for a default label, and in any that a resumed model had before."
        )
    if any(later.values()):
        method += (
            " A new model has few labels until twice the usual wait has passed. That cold start "
            "happens once, so it is shown apart from what the delay goes on costing."
        )
    if not any_wait:
        method += " No label is late here, but rows that share a time all come before their labels."
    lines: list[list[str | Cell]] = []
    for name, warm in later.items():
        lines.append([named(name), *_cells(scoring, *tallies[name].runs)])
        if warm and warm.runs:
            title = Cell("after the cold start", f"from row {warm.cold_rows:,}")
            lines.append([title, *_cells(scoring, *warm.runs)])
    table = Table(["Learner", scoring.title, "With instant labels", "Cost of the delay"], lines)
    names = [best, *(name for name in tallies if name != best and tallies[name].scored)]
    views = [_view(name, [*tallies].index(name), tallies[name], timeline) for name in names]
    return Section(answer, [{"kind": "views", "views": views}, table], method, tiles=tiles)


def _cells(scoring: Scoring, real: Runs, instant: Runs) -> list[str | Cell]:
    cost = real.minus(instant)
    signed = ("\u2212" if cost.estimate < 0 else "+") + scoring.write(abs(cost.estimate))
    return [
        scoring.write(real.mean),
        scoring.write(instant.mean),
        Cell(signed, scoring.range(cost)),
    ]


def _verdict(name: str, tally: DelayCost, later: _Later | None) -> tuple[str, list[Tile]]:
    scoring, whole = tally.scoring, _saving(*tally.runs)
    if later and not later.runs:
        answer = "It cannot be told: the stream ends before the cold start does."
        return answer, [Tile("Cost of the delay", "Unknown", "the stream is too short")]
    answer, tile = _lasting_cost(name, scoring, *((later and later.runs) or tally.runs))
    if later is None or whole <= 0:
        return answer, [tile]
    first = f"the first {counted(later.cold_rows, 'row')}"
    answer = (
        f"After a cold start in {first}, {answer[0].lower()}{answer[1:-1]}; with those rows, the "
        f"cut would be {percent(whole)}."
    )
    return answer, [tile, Tile("With the cold start", percent(whole), f"which is {first}")]


def _lasting_cost(name: str, scoring: Scoring, *runs: Runs) -> tuple[str, Tile]:
    real, cost, saving = runs[0].mean, Runs.minus(*runs), _saving(*runs)
    change = f"from {scoring.write(real)} to {scoring.write(runs[1].mean)}"
    if not cost.is_clear and cost.high >= 0:
        why = "too few rows" if cost.margin is None else "within the noise"
        answer = (
            f"No cost can be shown ({why}): instant labels take the {scoring.name} of {name} "
            f"{change}."
        )
        return answer, Tile("Cost of the delay", "None shown", why)
    if saving <= 0:
        answer = f"Nothing: with instant labels the {scoring.name} of {name} even rises, {change}."
        return answer, Tile("Cost of the delay", "None", "instant labels do no better")
    answer = (
        f"Instant labels would cut the {scoring.name} of {name} by {percent(saving)}, {change} "
        f"({percent_range(cost, real)})."
    )
    return answer, Tile("Cost of the delay", percent(saving), f"of the {scoring.name}")


def _view(name: str, colour: int, tally: DelayCost, timeline: Timeline) -> Chart:
    real, instant = tally.runs
    used = np.flatnonzero(real.weights)
    starts = [
        timeline.first_row(window, real.weights.size) for window in range(real.weights.size + 1)
    ]
    x = [timeline.place((starts[window] + starts[window + 1]) / 2) for window in used]
    return {
        "kind": "lines",
        "name": legible(name),
        "title": f"{tally.scoring.title} of {legible(name)}",
        "x": timeline.axis(),
        "y": {"unit": tally.scoring.unit, "skips_warm_up": True},
        "series": [
            {"name": "Real delays", "colour": colour, "x": x, "y": real.means[used].tolist()},
            {
                "name": "Instant labels",
                "colour": "ideal",
                "x": x,
                "y": instant.means[used].tolist(),
            },
        ],
    }

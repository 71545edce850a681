"""A segment's rows, as every part of the report sees them, and what answers gave to them."""

from collections import deque
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from belated.core.arrays import BOOL, F64, I64, U64
from belated.core.label import Label
from belated.engine.engine import Engine
from belated.engine.inputs.events import Answers, Events, TimeKind
from belated.engine.inputs.labels import MAX_AMOUNT
from belated.engine.metrics.scores import FLOOR
from belated.evaluate.arrival.segment import Segment
from belated.evaluate.report.wording import amount

_REMEMBERED_IDS, _RUNS = 1 << 20, 16
_DECADES = 24  # on each side of 1, beyond which amounts are not told apart


def _size_names() -> list[Label]:
    edges = [amount(10.0**power) for power in range(-_DECADES, _DECADES + 1)]
    edges[0], edges[-1] = "0", amount(MAX_AMOUNT)
    negative = [
        f"-{high} to -{low}".replace("to -0", "to 0", low == "0") for low, high in pairwise(edges)
    ]
    return [*negative[::-1], "0", *map(" to ".join, pairwise(edges))]


def _sizes(amounts: F64) -> I64:
    """Each amount's place among `_size_names`, or -1 for NaN."""
    powers = np.floor(np.log10(np.fmax(abs(amounts), 10.0**-_DECADES))) + _DECADES
    places = 2 * _DECADES + np.sign(amounts) * (1 + powers.clip(0, 2 * _DECADES - 1))
    return np.asarray(np.nan_to_num(places, nan=-1), np.int64)


@dataclass(frozen=True)
class Rows:
    """Each array has an entry for each feature event. Classes are places in `classes`.

    A regression's classes are the sizes of its amounts, by powers of ten.
    """

    events: Events
    classes: list[Label]
    positions: I64  # in the order of arrival
    sources: I64  # in `events.table`
    times: F64
    weights: F64
    is_first: BOOL  # whether it is the first of the parts that share an id
    outcomes: I64  # -1 if the input names no class
    waits: F64  # the wait for the label; negative if it came first, NaN if it never comes
    targets: I64  # the class that a model trains on in the end, or the default; -1 for none
    is_censored: BOOL  # such a row has no outcome and no target
    is_scored: BOOL
    is_stray: BOOL  # for each event: whether it is a label of no row so far
    amounts: F64 | None  # a regression's targets; NaN for none

    def losses(self, answers: Answers) -> F64:
        """NaN for an answer that was given before any label was known."""
        if self.amounts is not None:
            return abs(answers.proba[:, 0] - self.amounts)
        loss = -np.log(np.maximum(class_probabilities(answers, self.classes, self.targets), FLOOR))
        return np.where(answers.proba.any(1), loss, np.nan)


class RowReader:
    """Reads segments in order, and follows the engine's rules on which rows are scored."""

    def __init__(self, engine: Engine, rows: int) -> None:
        timeout, has_amounts = engine.settings.timeout, engine.questions.timing.has_amounts
        default_label: Any = engine.settings.default_label
        self.classes: list[Label] = _size_names() if has_amounts else []
        self._numbers: dict[Label, int] = {}
        self._rows, self._count = rows, 0
        self._ids = _RecentIds()
        self._has_amounts, self._default_label, self._default = has_amounts, default_label, -1
        if default_label is not None:
            self._default = (
                int(_sizes(np.array(default_label))) if has_amounts else self._number(default_label)
            )
        self._timeout = np.inf if timeout is None or default_label is not None else timeout.amount

    def read(self, segment: Segment) -> Rows:
        events, is_row = segment.events, ~segment.events.is_label
        sources, times = events.sources[is_row], events.times[is_row]
        amounts = segment.amounts() if self._has_amounts else None
        outcomes = self._classes_of(segment) if amounts is None else _sizes(amounts)
        outcomes[segment.is_censored] = -1
        waits = np.where(outcomes < 0, np.nan, segment.label_times - times)
        is_first = self._ids.add(events.id_hashes[is_row])
        targets = np.where(is_first, np.where(np.isnan(waits), self._default, outcomes), -1)
        targets[segment.is_censored] = -1
        if amounts is not None:
            amounts[np.isnan(waits)] = self._default_label or 0.0
            amounts[targets < 0] = np.nan
        weights = np.ones(sources.size) if events.weights is None else events.weights[sources]
        weights = np.nan_to_num(weights, nan=1.0)
        is_stray = events.is_label & self._ids.is_complete
        is_stray[is_stray] = ~self._ids.holds(events.id_hashes[is_stray])
        positions = self._count + np.arange(sources.size)
        self._count += sources.size
        ages = waits
        if events.time_kind is TimeKind.ROWS:  # that clock moves only when a row comes
            ages = np.minimum(np.floor(waits), self._rows - 1 - positions)
        return Rows(
            events=events,
            classes=self.classes,
            positions=positions,
            sources=sources,
            times=times,
            weights=weights,
            is_first=is_first,
            outcomes=outcomes,
            waits=waits,
            targets=targets,
            is_censored=segment.is_censored,
            is_scored=(targets >= 0) & (weights > 0) & ~(waits < 0) & ~(ages > self._timeout),
            is_stray=is_stray,
            amounts=amounts,
        )

    def _classes_of(self, segment: Segment) -> I64:
        labels: Any = segment.events.labels
        numbers = np.full(len(labels) + 1, -1)
        for place in np.unique(segment.outcomes[segment.outcomes >= 0]):
            numbers[place] = self._number(labels[place])
        return numbers[segment.outcomes]

    def _number(self, label: Label) -> int:
        if label not in self._numbers:
            self._numbers[label] = len(self.classes)
            self.classes.append(label)
        return self._numbers[label]


def class_probabilities(answers: Answers, classes: list[Label], wanted: I64) -> F64:
    """The probability that each answer gave to its wanted class; 0 for one it did not know."""
    places = {label: place for place, label in enumerate(answers.classes)}
    columns = np.array([*(places.get(label, -1) for label in classes), -1])[wanted]
    known = np.flatnonzero(columns >= 0)
    result = np.zeros(wanted.size)
    result[known] = answers.proba[known, columns[known]]
    return result


class _RecentIds:
    """The latest million id hashes or so, in sorted runs."""

    def __init__(self) -> None:
        self.is_complete = True
        self._runs: deque[U64] = deque()

    def add(self, hashes: U64) -> BOOL:
        """Add the hashes, and say which of them are new."""
        distinct, firsts = np.unique(hashes, return_index=True)
        is_new = ~self.holds(distinct)
        run = distinct[is_new]
        if self._runs and self._runs[-1].size < _REMEMBERED_IDS // _RUNS:
            run = np.sort(np.append(self._runs.pop(), run), stable=True)
        if run.size:
            self._runs.append(run)
        while sum(run.size for run in self._runs) > _REMEMBERED_IDS + hashes.size:
            self._runs.popleft()
            self.is_complete = False
        is_first = np.zeros(hashes.size, bool)
        is_first[firsts[is_new]] = True
        return is_first

    def holds(self, hashes: U64) -> BOOL:
        found = np.zeros(hashes.size, bool)
        for run in self._runs if hashes.size else ():
            if hashes.min() <= run[-1] and run[0] <= hashes.max():
                found |= run.take(np.searchsorted(run, hashes), mode="clip") == hashes
        return found

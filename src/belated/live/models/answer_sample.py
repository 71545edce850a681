"""A model's first answers and their rows' outcomes, kept so that it can be compared with another.

A model's own tallies will not do: one that joined later numbers its rows differently, and has
answered only some of the others'. Here a row is known by the event that opened it, counted back
from the latest. All of a key's models get the same events, so that count is the same in each.

Every recent row is kept. An older one stays with a chance that falls as 1 / age, by a hash of its
id, so that models keep the same rows, and there are enough of them since any point in the past.
"""

import math
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from xxhash import xxh3_64_intdigest

from belated.core import steps
from belated.core.arrays import BOOL, F32, F64, I64
from belated.core.jit.compiled import bind, helper, kernel
from belated.core.learner import Timing
from belated.core.state import State, stored
from belated.core.steps import StepBatch
from belated.engine.snapshot import container, states

RECENT = 2**15  # events whose rows are all kept; fewer if an answer has over `_NARROW` numbers
_NARROW = 4
_OUTPUTS, _HORIZONS, _LEVELS = range(3)  # the part of an answer that is kept


class SampledRows(NamedTuple):
    """In the order of their opening."""

    events_ago: I64
    ordinal: I64
    weight: F32
    answer: F64  # (rows, numbers); 0 for a class that was not known yet
    target: F64  # NaN if it has none
    age: F64  # at which it stopped waiting; NaN while it waits
    watched: F64  # its age at the latest label

    def take(self, chosen: BOOL | I64) -> Self:
        columns: list[Any] = [column[chosen] for column in self]
        return type(self)(*columns)


class AnswerSample(State):
    part: int
    events: int = stored("events")  # those with features, since it began
    rows: int = stored("rows", most="sampled_row")
    drawn: int = stored("drawn", most="sampled_row")  # the rows after these await `count`
    watermark: float = stored("watermark")  # the time up to which labels have been delivered

    event: I64 = stored("event", "sampled_row")
    draw: F32 = stored("draw", "sampled_row")
    ordinal: I64 = stored("ordinal", "sampled_row")
    weight: F32 = stored("weight", "sampled_row")
    answer: F64 = stored("answer", "sampled_row", "number")
    target: F64 = stored("target", "sampled_row")
    began: F64 = stored("began", "sampled_row")
    age: F64 = stored("age", "sampled_row")

    @property
    def recent(self) -> int:
        return RECENT * _NARROW // max(self.sizes["number"], _NARROW)

    def follower(self, batch: StepBatch, timing: Timing) -> Callable[[], None]:
        """A call that takes the batch's steps, once the learner has answered them."""
        take, numbers = bind(_take, self, batch), 0
        if timing.is_duration:
            self.part = _HORIZONS if timing.horizons else _LEVELS
            numbers = len(timing.horizons or timing.levels)

        def follow() -> None:
            width = numbers or batch.classes
            if self.rows + batch.count > self.event.size or width > self.sizes["number"]:
                self._thin()
                self.resize({"sampled_row": (self.rows + batch.count) * 5 // 4, "number": width})
            take()

        return follow

    def count(self, draws: list[float]) -> None:
        """After events with features that have these `draws_of`, even if the model skipped them."""
        for at in range(self.drawn, self.rows):
            self.draw[at] = draws[min(self.event.item(at) - self.events, len(draws) - 1)]
        self.drawn, self.events = self.rows, self.events + len(draws)

    def read(self, recent: int) -> SampledRows:
        """The rows that a sample with that `recent` holds, however long ago this was thinned."""
        kept = self._kept(recent)
        ago, watched = self.events - self.event[kept], self.watermark - self.began[kept]
        columns = (self.ordinal, self.weight, self.answer, self.target, self.age)
        return SampledRows._make([ago, *(column[kept] for column in columns), watched])

    def freeze(self) -> Callable[[], bytes]:
        self._thin()
        arrays = {path: it.copy() for path, it in states.export({"sample": self}).items()}
        return partial(container.pack, {}, arrays)

    @classmethod
    def from_bytes(cls, content: bytes, source: str) -> Self:
        sample = cls()
        states.restore({"sample": sample}, container.unpack(content, source)[1])
        return sample

    def _kept(self, recent: int) -> I64:
        used = slice(self.rows)
        return np.flatnonzero(self.draw[used] * (self.events - self.event[used]) < recent)

    def _thin(self) -> None:
        kept = self._kept(self.recent)
        self.keep("sampled_row", kept, self.event.size)
        self.drawn, self.rows = self.drawn - (self.rows - kept.size), kept.size


def draws_of(ids: Iterable[int | str]) -> list[float]:
    """A number from 0 to 1 for each."""
    return [xxh3_64_intdigest(str(id).encode()) / 2.0**64 for id in ids]


@kernel
def _take(sample: AnswerSample, batch: StepBatch) -> None:
    for i in range(batch.count):
        kind = batch.kind[i]
        if kind == steps.COMPLETE or kind == steps.HOLD or kind == steps.TICK:
            sample.watermark = batch.time[i]
        if kind == steps.OPEN:
            _enter(sample, batch, i)
        elif batch.row[i] >= 0 and kind != steps.WAIT and kind != steps.QUERY:
            _update(sample, batch, i)


@helper
def _enter(sample: AnswerSample, batch: StepBatch, i: int) -> None:
    at = sample.rows
    sample.rows += 1
    sample.event[at], sample.ordinal[at] = sample.events + batch.answer[i], batch.ordinal[i]
    sample.weight[at], sample.began[at] = batch.weight[i], batch.time[i] - batch.age[i]
    sample.target[at] = sample.age[at] = math.nan
    for number in range(sample.answer.shape[1]):
        if sample.part == _OUTPUTS:
            sample.answer[at, number] = batch.proba[i, number]
        elif sample.part == _HORIZONS:
            sample.answer[at, number] = batch.within[i, number, 0]
        else:
            sample.answer[at, number] = batch.quantiles[i, number]


@helper
def _update(sample: AnswerSample, batch: StepBatch, i: int) -> None:
    at, stop = 0, sample.rows
    while at < stop:
        middle = (at + stop) // 2
        if sample.ordinal[middle] < batch.ordinal[i]:
            at = middle + 1
        else:
            stop = middle
    if at < sample.rows and sample.ordinal[at] == batch.ordinal[i]:
        # Every step has the row's present target, so corrections and censorings need no case.
        sample.target[at], sample.weight[at] = batch.target[i], batch.weight[i]
        has_stopped = batch.kind[i] == steps.DROP or not math.isnan(batch.target[i])
        if has_stopped and math.isnan(sample.age[at]):
            sample.age[at] = batch.age[i]

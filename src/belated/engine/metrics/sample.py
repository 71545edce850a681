"""An even sample of the rows, each with its first answer and with how its wait ended.

A censored row is scored through the others, so the figures cannot be added up row by row. The
sample holds every row until it is full. From then on it holds one of each run of 2, 4, 8, ... rows,
picked by a hash so that no rhythm of the stream is in step with it.
"""

from typing import Any, NamedTuple, Self

import numpy as np

from belated.core import steps
from belated.core.arrays import BOOL, F32, F64, I16, I64
from belated.core.errors import require
from belated.core.jit.compiled import helper, inline_helper, kernel, rare_helper
from belated.core.random import scramble
from belated.core.state import State, stored
from belated.core.steps import StepBatch

EMPTY, OPEN, CENSORED, ENDED = range(4)  # ENDED + c, as output c
CAPACITIES = [1 << bits for bits in range(16, 1, -1)]


class Outcomes(NamedTuple):
    """Rows in the order of their opening. Times are in clock units."""

    ordinal: I64
    stands_for: F64  # so many of the stream's rows
    weight: F64  # of those rows together
    output: I64  # as which it ended; -1 if it has not
    is_open: BOOL
    age: F64  # at which it ended or was censored, or which it has reached
    watched: F64  # the age that it would have reached by now
    mature_for: F64  # the longest horizon that it has outlived, or that every open row has
    within: F64  # (rows, horizons, outputs)
    quantiles: F64  # (rows, levels)

    def take(self, chosen: BOOL | I64 | slice) -> Self:
        columns: list[Any] = [column[chosen] for column in self]
        return type(self)(*columns)


class RowSample(State):
    shift: int = stored("shift", below=62)  # log2 of the rows that an entry stands for
    rows: int = stored("rows")  # up to the last one that was answered before its label came
    watermark: float = stored("watermark")  # the time up to which labels have been delivered

    status: I16 = stored("status", "sampled_row")
    began: F64 = stored("began", "sampled_row")
    age: F64 = stored("age", "sampled_row")
    weight: F32 = stored("weight", "sampled_row")
    within: F32 = stored("within", "sampled_row", "horizon", "output")
    quantiles: F64 = stored("quantiles", "sampled_row", "level")

    def fit(self, capacity: int) -> None:
        while self.rows > capacity << self.shift:
            _thin_now(self)
        self.resize({"sampled_row": capacity})

    def verify(self) -> None:
        size = self.status.size
        require(size in CAPACITIES and self.rows <= size << self.shift, "sample of rows")

    def outcomes(self, outputs: int) -> Outcomes:
        used = np.flatnonzero((self.status != EMPTY) & (self.weight > 0))
        status, stride = self.status[used].astype(np.int64), float(1 << self.shift)
        is_open, watched = status == OPEN, np.maximum(self.watermark - self.began[used], 0.0)
        return Outcomes(
            used << self.shift,
            np.full(used.size, stride),
            self.weight[used].astype(np.float64) * stride,
            np.maximum(status - ENDED, -1),
            is_open,
            np.where(is_open, watched, self.age[used]),
            watched,
            np.maximum(watched, watched[is_open].min(initial=np.inf)),
            self.within[used, :, :outputs].astype(np.float64),
            self.quantiles[used],
        )


class DurationSample(RowSample):
    within: F32 = stored("within", "sampled_row", "horizon", 1)


@inline_helper
def take_step(sample: RowSample, batch: StepBatch, i: int) -> None:
    kind, ordinal = batch.kind[i], batch.ordinal[i]
    ends = kind == steps.HOLD or (kind == steps.COMPLETE and steps.previous_label(batch, i) < 0)
    if ends or kind == steps.TICK or (kind == steps.OPEN and sample.rows == 0):
        sample.watermark = batch.time[i]
    if kind == steps.OPEN:
        sample.rows = ordinal + 1
        while ordinal >> sample.shift >= sample.status.size:
            _thin(sample)
    at = ordinal >> sample.shift
    if batch.row[i] < 0 or at >= sample.status.size or not _is_picked(ordinal, sample.shift):
        return
    if kind == steps.OPEN:
        _enter(sample, batch, i, at)
    elif sample.status[at] == OPEN and kind != steps.QUERY:
        sample.weight[at] = batch.weight[i]
        if ends or kind == steps.DROP or kind == steps.DEFAULT:
            sample.status[at] = ENDED + steps.label(batch, i) if ends else CENSORED
            sample.age[at] = batch.age[i]
    elif sample.status[at] >= ENDED and kind == steps.CORRECT:
        sample.status[at] = ENDED + steps.label(batch, i)


@helper
def _enter(sample: RowSample, batch: StepBatch, i: int, at: int) -> None:
    sample.status[at], sample.weight[at] = OPEN, batch.weight[i]
    sample.began[at], sample.age[at] = batch.time[i] - batch.age[i], 0.0
    for h in range(sample.within.shape[1]):
        for c in range(sample.within.shape[2]):
            sample.within[at, h, c] = batch.within[i, h, c] if c < batch.classes else 0.0
    for level in range(sample.quantiles.shape[1]):
        sample.quantiles[at, level] = batch.quantiles[i, level]


@inline_helper
def _pick(pair: int, shift: int) -> int:
    """Which of two neighbouring entries stays, when entries of `shift` are thinned."""
    return 2 * pair + int(np.int64(scramble(np.uint64(64 * pair + shift + 1)) >> np.uint64(63)))


@helper
def _is_picked(ordinal: int, shift: int) -> bool:
    passed = 0
    while passed < shift and _pick(ordinal >> (passed + 1), passed) == ordinal >> passed:
        passed += 1
    return passed == shift


@rare_helper
def _thin(sample: RowSample) -> None:
    size = sample.status.size
    for at in range(size // 2):
        kept = _pick(at, sample.shift)
        sample.status[at], sample.weight[at] = sample.status[kept], sample.weight[kept]
        sample.began[at], sample.age[at] = sample.began[kept], sample.age[kept]
        for h in range(sample.within.shape[1]):
            for c in range(sample.within.shape[2]):
                sample.within[at, h, c] = sample.within[kept, h, c]
        for level in range(sample.quantiles.shape[1]):
            sample.quantiles[at, level] = sample.quantiles[kept, level]
    for at in range(size // 2, size):
        sample.status[at] = EMPTY
    sample.shift += 1


@kernel
def _thin_now(sample: RowSample) -> None:
    _thin(sample)

"""Chooses the numbers whose usual size is kept for each entity.

An amount is seldom negative and widely spread, by the gap between the log of its mean and its mean
log. That is about 0 for flags, dates and coordinates. Fractions count for more than whole numbers.
"""

import math

from belated.core.arrays import F32, F64, U64
from belated.core.jit.compiled import helper, rare_helper
from belated.core.state import State, scratch, stored
from belated.core.steps import StepBatch
from belated.engine.features.vocabulary import Vocabulary
from belated.engine.history.record import AMOUNTS

_ROWS, _EVERY = 128, 4096  # that a choice rests on; between two tries to fill a place
_POSITIVE, _NEGATIVE, _FRACTIONS, _TOTAL, _LOGS = range(5)
_LEAST_SPREAD = 0.08
_SMALLEST, _LARGEST = 1 / 256, 1024.0  # of an amount, over the typical one


class Amounts(State):
    rows: int = stored("rows")
    name: U64 = stored("name", AMOUNTS)  # its hash; 0 while there is none
    typical: F64 = stored("typical", AMOUNTS, fill=1)
    absent: F64 = stored("absent", AMOUNTS)  # rows since it last came
    tally: F32 = stored("tally", "slot", "is_kept", 5)
    value: F64 = scratch(AMOUNTS)  # in the row at hand, over the typical one; NaN if it has none


@helper
def read(amounts: Amounts, vocabulary: Vocabulary, batch: StepBatch, start: int) -> None:
    for which in range(AMOUNTS):
        amounts.value[which] = math.nan
        for cell in range(start, batch.cells):
            if vocabulary.hash[batch.slot[cell]] == amounts.name[which]:
                size = abs(batch.raw[cell]) / amounts.typical[which]
                amounts.value[which] = min(size, _LARGEST) + _SMALLEST


@helper
def watch(amounts: Amounts, vocabulary: Vocabulary, batch: StepBatch, start: int) -> int:
    """Count a row that has been `read`. Returns a bit for each place that has a new amount."""
    turn, vacant = amounts.rows % _EVERY, 0
    amounts.rows += 1
    for which in range(AMOUNTS):
        amounts.absent[which] = amounts.absent[which] + 1 if math.isnan(amounts.value[which]) else 0
        vacant += (amounts.name[which] == 0 or amounts.absent[which] > _EVERY) << which
    if turn >= _ROWS or not vacant:
        return 0
    _tally(amounts, batch, start)
    return _choose(amounts, vocabulary, vacant) if turn == _ROWS - 1 else 0


@rare_helper
def _tally(amounts: Amounts, batch: StepBatch, start: int) -> None:
    for cell in range(start, batch.cells):
        raw, tally = batch.raw[cell], amounts.tally[batch.slot[cell], 0]
        tally[_NEGATIVE] += raw < 0.0
        if batch.slot[cell] == batch.column[cell] and 0.0 < raw < 1e30:
            tally[_POSITIVE] += 1.0
            tally[_FRACTIONS] += raw % 1.0 != 0.0
            tally[_TOTAL] += raw
            tally[_LOGS] += math.log(raw)


@rare_helper
def _choose(amounts: Amounts, vocabulary: Vocabulary, vacant: int) -> int:
    filled = 0
    for which in range(AMOUNTS):
        best = _LEAST_SPREAD
        for slot in range(vocabulary.count if vacant >> which & 1 else 0):
            tally, name = amounts.tally[slot, 0], vocabulary.hash[slot]
            count = float(tally[_POSITIVE])
            if count > max(_ROWS / 4, 4 * tally[_NEGATIVE]) and name != amounts.name[1 - which]:
                spread = math.log(tally[_TOTAL] / count) - tally[_LOGS] / count
                spread *= 1.0 if tally[_FRACTIONS] > 0.0 else 0.25
                if spread > best:
                    best, filled = spread, filled | 1 << which
                    amounts.name[which], amounts.absent[which] = name, 0.0
                    amounts.typical[which] = math.exp(tally[_LOGS] / count)
    for slot in range(vocabulary.count):
        for k in range(5):
            amounts.tally[slot, 0, k] = 0.0
    return filled

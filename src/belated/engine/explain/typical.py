"""The typical row, and hints of which features matter, from a sample of the rows that are held.

The typical row is made of values that came in rows with middling answers. A mean would not do: a
tree reads a flag of 0.03 as set. Nor would a missing value, which it reads as the lowest of all.
"""

import math

import numpy as np

from belated.core.arrays import F32, F64, I32, I64, U8
from belated.core.jit.compiled import helper, inline_helper, kernel
from belated.core.random import scramble
from belated.core.state import State, scratch
from belated.core.steps import StepBatch
from belated.engine.explain import held
from belated.engine.explain.sorting import sort_by
from belated.engine.features.vocabulary import Vocabulary
from belated.engine.join.state import Join

SAMPLE, MIDDLE = 256, 32  # rows, at most
_EXTREME = 24  # rows at each end of the sample
_GONE = 256  # rows without a feature, after which it is not typical
_FEWEST = 8  # rows that must have come since a feature first did, for it to be typical


class Typical(State):
    surveys: int
    sampled: int
    earliest: float  # when the oldest row of the sample came
    rows: I32 = scratch(SAMPLE)  # by ascending `answer`
    answer: F64 = scratch(SAMPLE)

    width: int
    column: I32 = scratch("column")  # of the typical row, by ascending `place`
    place: F64 = scratch("column")

    survey: I64 = scratch("slot")  # the one that the entries below are from
    uses: U8 = scratch("slot")  # in the middle rows, as are the next three
    present: U8 = scratch("slot")  # of a column, whatever its value
    commonest: I32 = scratch("slot")  # a column's slot
    nearest: F64 = scratch("slot")  # a number's value that is nearest to its running mean
    shift: F32 = scratch("slot")  # the mean value in the highest rows, less that in the lowest
    excess: F32 = scratch("slot")  # the mean square at both ends, less that in the middle


@kernel
def survey(typical: Typical, join: Join, spare: StepBatch, answers: F64, outputs: int) -> None:
    """`answers` are by row. Rows are ranked by the first `outputs` of them."""
    _sample(typical, join, answers, outputs)
    typical.surveys, typical.width, count = typical.surveys + 1, 0, typical.sampled
    middle, extreme = min(MIDDLE, (count + 1) // 2), min(_EXTREME, count // 4)
    first = (count - middle) // 2
    for at in range(count):
        side = int(at >= count - extreme) - int(at < extreme)
        if side or first <= at < first + middle:
            held.load(join, spare, typical.rows[at], True)
            _tally(typical, join.vocabulary, spare, side, 1.0 / (extreme if side else middle))
    found, typical.width = typical.width, 0
    for column in typical.column[:found]:
        if _is_usual(typical, join, column, first, middle):
            typical.column[typical.width] = column
            typical.place[typical.width] = place_of(join.vocabulary, column)
            typical.width += 1
    sort_by(typical.place, typical.column, typical.width)


@inline_helper
def place_of(vocabulary: Vocabulary, column: int) -> float:
    """A row's cells are in the order of their names' hashes, and its history comes last."""
    is_history = column < vocabulary.pinned
    return 2.0**65 * (1.0 + column) if is_history else float(vocabulary.hash[column])


@inline_helper
def sway(typical: Typical, slot: int) -> float:
    """How much the slot's value has gone with extreme answers."""
    if typical.survey[slot] != typical.surveys:
        return 0.0
    return float(typical.shift[slot] ** 2 + max(typical.excess[slot], 0.0) ** 2)


@helper
def _sample(typical: Typical, join: Join, answers: F64, outputs: int) -> None:
    """One row from each run of row numbers. The runs seldom change, so the sample is steady."""
    store, run, count = join.rows, 1, 0
    while run * SAMPLE < store.high:
        run *= 2
    typical.earliest = math.inf
    for first in range(0, store.high, run):
        row = first + np.int64(scramble(np.uint64(first)) & np.uint64(run - 1))
        if row < store.high and store.cells.count[row] > 0:
            answer = 0.0
            for output in range(outputs):
                answer += (output + 1) * answers[row, output]
            typical.rows[count] = row
            typical.answer[count] = math.inf if math.isnan(answer) else answer
            typical.earliest = min(typical.earliest, store.time[row])
            count += 1
    typical.sampled = count
    sort_by(typical.answer, typical.rows, count)


@helper
def _tally(
    typical: Typical, vocabulary: Vocabulary, row: StepBatch, side: int, share: float
) -> None:
    """`side` is -1 for a row with a low answer, 0 for a middling one and 1 for a high one."""
    for cell in range(row.cells):
        slot, column, value = row.slot[cell], row.column[cell], row.value[cell]
        _meet(typical, slot)
        typical.shift[slot] += side * share * value
        typical.excess[slot] += (0.5 if side else -1.0) * share * value * value
        if side:
            continue
        _meet(typical, column)
        if typical.present[column] == 0:
            typical.column[typical.width], typical.commonest[column] = column, slot
            typical.width += 1
        typical.present[column] += cell == 0 or column != row.column[cell - 1]
        typical.uses[slot] += 1
        if typical.uses[slot] > typical.uses[typical.commonest[column]]:
            typical.commonest[column] = slot
        centre = vocabulary.scales.centre[slot]
        if abs(row.raw[cell] - centre) < abs(typical.nearest[slot] - centre):
            typical.nearest[slot] = row.raw[cell]


@inline_helper
def _meet(typical: Typical, slot: int) -> None:
    if typical.survey[slot] != typical.surveys:
        typical.survey[slot], typical.nearest[slot] = typical.surveys, math.inf
        typical.uses[slot] = typical.present[slot] = 0
        typical.shift[slot] = typical.excess[slot] = 0.0


@inline_helper
def _is_usual(typical: Typical, join: Join, column: int, first: int, middle: int) -> bool:
    """Whether it still comes, and is in most of the middle rows since it first did."""
    vocabulary, since = join.vocabulary, 0
    for row in typical.rows[first : first + middle]:
        since += int(join.rows.cells.stamp[row] >= vocabulary.born[column])
    still_comes = vocabulary.stamp - vocabulary.last_used[column] <= _GONE
    is_common = 2 * int(typical.present[column]) > max(since, min(middle, _FEWEST))
    return bool(is_common and (still_comes or column < vocabulary.pinned))

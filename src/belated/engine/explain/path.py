"""Shares out the difference between a row's score and the typical row's, in 20 answers.

The reasons are switched from typical to the row's own one after another, the most suspect last,
and each gets the change that it makes. The last few, the *leaders*, are switched in the opposite
order too, and get the mean: their Shapley values, if they interact at most in pairs. If answers are
too few to stop after each reason, the stretch with the largest change is cut in two, again and
again. The stretches that still hold several reasons make up the rest.
"""

import math

from belated.core.arrays import F64, I32
from belated.core.jit.compiled import helper, inline_helper, kernel
from belated.core.state import State, scratch
from belated.core.steps import StepBatch
from belated.engine.explain.contrast import Contrast, compare, write_mixture
from belated.engine.explain.sorting import sort_by
from belated.engine.explain.typical import Typical
from belated.engine.join.state import Join

MOST_ANSWERS = 20
CLASS, MEAN, MEDIAN, WITHIN = range(4)  # what a score is: the log odds, for the first and the last
LIKELIEST = -1  # in place of a class
REST = -1  # in place of a reason's slot
_FEWEST_LEADERS = 5
_FLOOR = 1e-12  # on a chance


class Path(State):
    measure: int
    index: int  # of the class, the level or the horizon
    longest: float  # stands for a median that the stream cannot tell

    contrast: Contrast = scratch()
    length: int  # the reasons in which the rows differ
    leaders: int
    order: I32 = scratch("cell")  # the reasons by rank; those before rank 0 do not differ
    suspicion: F64 = scratch("cell")

    # Each question is a mixture: see `write_mixture`.
    asked: int
    written: int
    low: I32 = scratch(MOST_ANSWERS)
    high: I32 = scratch(MOST_ANSWERS)
    score: F64 = scratch(MOST_ANSWERS)

    # The result, largest first. It is empty if the learner cannot tell.
    count: int
    slot: I32 = scratch("cell")
    contribution: F64 = scratch("cell")
    found: I32 = scratch("cell")
    size: F64 = scratch("cell")
    signed: F64 = scratch("cell")  # by reason, with the rest last


@kernel
def begin(path: Path, typical: Typical, join: Join, batch: StepBatch) -> bool:
    """From the batch's first step, which is answered. Returns as `advance` does."""
    if path.measure == CLASS and path.index == LIKELIEST:
        path.index = 0
        for c in range(batch.classes):
            path.index = c if batch.proba[0, c] > batch.proba[0, path.index] else path.index
    compare(path.contrast, typical, join.vocabulary, batch)
    _rank(path)
    length, path.asked, path.longest = path.length, 0, max(join.clock.now - typical.earliest, 0.0)
    path.leaders = min(max(MOST_ANSWERS - length, _FEWEST_LEADERS), length)
    _ask(path, length, length)
    for cut in range(length):
        if cut == 0 or cut >= length - path.leaders or length + path.leaders <= MOST_ANSWERS:
            _ask(path, cut, length)
        if cut > length - path.leaders:
            _ask(path, length - path.leaders, cut)
    path.written = batch.count = 1
    return _advance(path, batch)


@kernel
def advance(path: Path, batch: StepBatch) -> bool:
    """Take the batch's answers. Returns whether it has put new questions there."""
    return _advance(path, batch)


@helper
def _advance(path: Path, batch: StepBatch) -> bool:
    for i in range(batch.count):
        path.score[path.written - batch.count + i] = _score(path, batch, i)
    batch.count = batch.read = batch.cells = 0
    if path.written == path.asked < MOST_ANSWERS:
        _cut_largest(path)
    while path.written < path.asked and batch.count < batch.kind.size:
        if batch.cells + path.contrast.cells > batch.slot.size:
            break
        write_mixture(path.contrast, batch, path.low[path.written], path.high[path.written])
        path.written += 1
    if batch.count == 0:
        _share_out(path)
    return bool(batch.count > 0)


@helper
def _rank(path: Path) -> None:
    contrast, same = path.contrast, 0
    for reason in range(contrast.reasons):
        path.order[reason], path.suspicion[reason] = reason, contrast.suspicion[reason]
        same += int(contrast.suspicion[reason] == 0.0)
    sort_by(path.suspicion, path.order, contrast.reasons)
    path.length = contrast.reasons - same
    for at in range(contrast.reasons):
        contrast.rank[path.order[at]] = at - same


@inline_helper
def _ask(path: Path, low: int, high: int) -> None:
    path.low[path.asked], path.high[path.asked] = low, high
    path.asked += 1


@inline_helper
def _score(path: Path, batch: StepBatch, i: int) -> float:
    if path.measure == MEAN:
        return float(batch.proba[i, 0])
    if path.measure == MEDIAN:
        median = float(batch.quantiles[i, path.index])
        path.longest = median if median > path.longest else path.longest
        return math.inf if math.isnan(median) else median
    if path.measure == WITHIN:
        chance = float(batch.within[i, path.index, 0])
        others = 1.0 - chance
    else:
        chance, others = float(batch.proba[i, path.index]), 0.0
        for c in range(batch.classes):
            others += batch.proba[i, c] if c != path.index else 0.0
    return math.log(max(chance, _FLOOR) / max(others, _FLOOR))


@helper
def _score_of(path: Path, low: int, high: int) -> float:
    """Of a mixture that has been answered."""
    at = 0
    while low < high and (path.low[at] != low or path.high[at] != high):
        at += 1
    return float(path.longest if path.score[at] == math.inf else path.score[at])


@helper
def _next_cut(path: Path, after: int) -> int:
    cut = path.length
    for at in range(path.asked):
        if path.high[at] == path.length and after < path.low[at] < cut:
            cut = int(path.low[at])
    return cut


@helper
def _cut_largest(path: Path) -> None:
    """Where half of the stretch's suspicion lies on each side."""
    length, largest, first, stop, start = path.length, -1.0, 0, 0, 0
    while start < length:
        end = _next_cut(path, start)
        change = abs(_score_of(path, end, length) - _score_of(path, start, length))
        if end - start > 1 and change >= largest:
            largest, first, stop = change, start, end
        start = end
    if stop > first:
        suspicion, balance = path.suspicion[path.contrast.reasons - length :], 0.0
        while stop > first:  # from both ends, and the lighter side takes the next
            if balance > 0.0:
                balance, first = balance - suspicion[first], first + 1
            else:
                balance, stop = balance + suspicion[stop - 1], stop - 1
        _ask(path, first, length)


@helper
def _share_out(path: Path) -> None:
    reasons, length, start, has_rest = path.contrast.reasons, path.length, 0, False
    same, first_leader = reasons - length, length - path.leaders
    path.count, path.signed[reasons] = 0, 0.0
    for score in path.score[: path.asked]:
        if math.isnan(score):
            return
    if path.score[0] == path.score[min(length, 1)] == math.inf:  # neither end's median is known
        return
    for at in range(same):
        _note(path, path.order[at], 0.0)
    while start < length:
        end = _next_cut(path, start)
        change = _score_of(path, end, length) - _score_of(path, start, length)
        if start >= first_leader:
            backward = _score_of(path, first_leader, start) - _score_of(path, first_leader, end)
            change = (change + backward) / 2
        if end - start == 1:
            _note(path, path.order[same + start], change)
        else:
            path.signed[reasons], has_rest = path.signed[reasons] + change, True
        start = end
    if has_rest:
        _note(path, reasons, path.signed[reasons])
    sort_by(path.size, path.found, path.count)
    for at in range(path.count):
        reason = path.found[at]
        path.slot[at] = path.contrast.first_slot[reason] if reason < reasons else REST
        path.contribution[at] = path.signed[reason]


@inline_helper
def _note(path: Path, reason: int, change: float) -> None:
    path.found[path.count], path.size[path.count] = reason, -abs(change)
    path.signed[reason] = change
    path.count += 1

"""Finds the pairs of columns whose cross explains what the additive model still gets wrong.

Pairs take turns on trial. There, each row's residual is foretold by the earlier ones that had the
same two values. A pair that does so beyond chance gets a place, until a better one needs it.
"""

import math

import numpy as np

from belated.core import steps
from belated.core.arrays import F32, I32, U32
from belated.core.jit.compiled import helper, inline_helper, rare_helper
from belated.core.random import scramble
from belated.core.state import State, stored
from belated.core.steps import StepBatch
from belated.learners.auto.workspace import LOCATION, Workspace

PLACES, _ON_TRIAL = 8, 128
_SHORTEST, _LONGEST = 1024, 4096  # labels in a turn
_REST = 15  # turns without a trial, after one of the longest
_SURE, _LEAST_GAIN = 4.0, 0.01  # standard errors; a share of the residuals' variance
_APART = 256  # rows; nearer ones may be lines of one order, which agree in everything
_GAIN, _SQUARES = range(2)


class Crosses(State):
    count: int = stored("count", most=PLACES)
    pairs: I32 = stored("pairs", PLACES, 2)  # dense columns
    earnings: F32 = stored("earnings", PLACES)  # the log loss that each saves, in the mean

    labels: int = stored("labels")
    began: int = stored("began")  # the count of labels at which this turn does
    cursor: I32 = stored("cursor", 2)  # the last pair that was called up
    tried: int = stored("tried", most=_ON_TRIAL)
    candidates: I32 = stored("candidates", _ON_TRIAL, 2)
    scores: F32 = stored("scores", _ON_TRIAL, 2)
    variance: float = stored("variance")  # the sum of this turn's squared residuals
    # A lossy table of the pairs of values in this turn.
    key: U32 = stored("key", "trial_cell")
    sums: F32 = stored("sums", "trial_cell", 2)  # of residuals, and their count
    ordinal: U32 = stored("ordinal", "trial_cell")  # of the latest row that counted, in part


@inline_helper
def cross_of(pair: I32, work: Workspace, i: int) -> np.uint64:
    """A hash of the row's two values; 0 if it lacks one."""
    if max(pair[0], pair[1]) >= work.width[i]:
        return np.uint64(0)
    one, other = np.uint64(work.level[i, pair[0]]), np.uint64(work.level[i, pair[1]])
    salt = scramble(np.uint64(np.int64(pair[0]) * 4096 + pair[1] + 1))
    return scramble((one << np.uint64(32)) + other + salt) if one and other else np.uint64(0)


@inline_helper
def haste(crosses: Crosses, place: int) -> np.float32:
    """The factor on a cross's step size. One that earns much is a rule, with little noise."""
    return np.float32(min(max(1.0 + 100.0 * crosses.earnings[place], 1.0), 6.0))


@helper
def try_pairs(crosses: Crosses, batch: StepBatch, work: Workspace, i: int, gradient: F32) -> None:
    """Take a target's gradient. A row's residual is the sum of those of its waits and its label."""
    ordinal, is_label = batch.ordinal[i] & 0xFFFF_FFFF, np.float32(batch.kind[i] != steps.WAIT)
    crosses.labels += int(is_label)
    if crosses.labels <= crosses.began or crosses.key.size == 0:
        return
    residual, size = np.float32(0.0), np.uint64(crosses.key.size)
    if work.has_amounts:  # the atom is most often the least amount, so its logit counts against
        residual = gradient[LOCATION] - gradient[1]
    for c in range(1, 0 if work.has_amounts else work.classes):
        # A random half of the classes against the others.
        if c == 1 or scramble(np.uint64(crosses.began + c)) & np.uint64(1):
            residual += gradient[c]
    crosses.variance += float(residual * residual)
    for k in range(crosses.tried):
        cross = cross_of(crosses.candidates[k], work, i)
        if cross:
            at = (cross >> np.uint64(32)) * size >> np.uint64(32)
            key = np.uint32((cross + np.uint64(crosses.began)) & np.uint64(0xFFFF_FFFF))
            sums = crosses.sums[at]
            if crosses.key[at] != key:
                crosses.key[at], sums[0], sums[1] = key, 0.0, 0.0
            elif 0 < abs(np.int64(crosses.ordinal[at]) - ordinal) < _APART:
                continue
            crosses.ordinal[at] = ordinal
            guess = sums[0] / (sums[1] + np.float32(2.0))
            gain = guess * (residual + residual - guess * is_label)
            crosses.scores[k, _GAIN] += gain
            crosses.scores[k, _SQUARES] += gain * gain
            sums[0], sums[1] = sums[0] + residual, sums[1] + is_label
    length = min(max(crosses.began, _SHORTEST), _LONGEST)
    if is_label and (crosses.labels >= crosses.began + length or crosses.labels == 64):
        _judge(crosses)
        crosses.began = crosses.labels + _REST * length * (crosses.labels > 4 * _LONGEST)
        _call_up(crosses, work, i)


@rare_helper
def _judge(crosses: Crosses) -> None:
    """At most one pair gets a place, since the others may tell the same."""
    best, most = -1, _LEAST_GAIN
    for k in range(crosses.tried):
        gain = crosses.scores[k, _GAIN]
        if gain > max(_SURE * math.sqrt(crosses.scores[k, _SQUARES]), most * crosses.variance):
            best, most = k, gain / crosses.variance
    place = crosses.count
    if place == PLACES:
        place = 0
        for k in range(PLACES):
            place = k if crosses.earnings[k] < crosses.earnings[place] else place
    if best >= 0 and (place == crosses.count or most / 2 > crosses.earnings[place]):
        crosses.count, crosses.earnings[place] = max(crosses.count, place + 1), most / 2
        for side in range(2):
            crosses.pairs[place, side] = crosses.candidates[best, side]


@rare_helper
def _call_up(crosses: Crosses, work: Workspace, i: int) -> None:
    """Go on through the pairs of columns that this row has levels in."""
    one, other, width = int(crosses.cursor[0]), int(crosses.cursor[1]), work.own_width[i]
    crosses.tried, crosses.variance, laps = 0, 0.0, 0
    while crosses.tried < _ON_TRIAL and laps < 2:
        other += 1
        if one >= width or other >= one or work.level[i, one] == 0:
            one, other, laps = (one + 1) * (one < width), -1, laps + (one >= width)
            continue
        is_new = work.level[i, other] != 0
        for k in range(crosses.count):
            is_new &= crosses.pairs[k, 0] != one or crosses.pairs[k, 1] != other
        first = crosses.candidates[0]
        if crosses.tried and first[0] == one and first[1] == other:
            break
        if is_new:
            crosses.candidates[crosses.tried, 0], crosses.candidates[crosses.tried, 1] = one, other
            crosses.scores[crosses.tried, _GAIN] = crosses.scores[crosses.tried, _SQUARES] = 0.0
            crosses.tried += 1
    crosses.cursor[0], crosses.cursor[1] = one, max(other, 0)

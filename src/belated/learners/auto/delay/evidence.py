"""What a row's silence says about its class: the likelihood (1 - l) S(a_y | y) + l of each class y.

a_y is the row's scaled age at the watermark of class y. l is the share of its cohort whose labels
seem lost: a census finds it wherever far more rows are silent than the delays account for.
"""

import math

import numpy as np

from belated.core.arrays import F32, I32
from belated.core.jit.compiled import helper, inline_helper, kernel
from belated.core.steps import StepBatch
from belated.learners.auto.delay import feed
from belated.learners.auto.delay.curves import age_bin, overall_survival
from belated.learners.auto.delay.estimator import (
    SAMPLED,
    DelayEstimator,
    cohort_of,
    lost_share,
    refit,
    waited,
)
from belated.learners.auto.delay.forecast import interval_likelihood

_CENSUS_EVERY = 128  # rows, or a sixteenth of the waiting ones
_TOLERATED = 1.5  # times the expected number of silent rows
_OVERDUE = 0.25  # the share of rows that are still silent, from which a stall explains a wait
# The census's sums. The last two are of weight times S(a), with the pace and without.
_ROWS, _WEIGHT, _SQUARES, _PACED, _PLAIN = range(5)


@inline_helper
def update(delays: DelayEstimator, batch: StepBatch, i: int, classes: int) -> None:
    """Bring the estimates up to date, if it is time to. Call it before using them."""
    if delays.is_stale or delays.rows >= min(delays.refit_at, delays.check_at):
        _update(delays, batch, i, classes)


@helper
def _update(delays: DelayEstimator, batch: StepBatch, i: int, classes: int) -> None:
    marginal, now, is_thinned = delays.marginal, batch.time[i], batch.thinning[i] > 1.0
    feed.find_stalls(delays.feed, marginal.incidence[marginal.ended.size - 1], classes)
    is_due = delays.is_stale or delays.rows >= delays.refit_at
    if is_due or delays.rows % max(_CENSUS_EVERY, delays.waiting.count >> 8 << 4) < 16:
        _take_census(delays, now, classes, is_thinned)  # first, or lost labels pass for slow ones
    if is_due:
        delays.refit_at = delays.rows + min(4 + delays.rows // 64, 1024)
        if not delays.feed.has_stall:  # or the class would look slow, and the others common
            delays.refits += 1
            refit(delays, now, classes, batch.default_class)
    delays.is_stale, delays.check_at = False, delays.rows + 16


@inline_helper
def may_tell(delays: DelayEstimator) -> bool:
    """Whether any row's silence can favour a class."""
    return delays.baseline.dependence > 0.0 or delays.feed.has_stall or delays.forecast.is_duration


@inline_helper
def is_down(delays: DelayEstimator, now: float) -> bool:
    return delays.is_mostly_lost or feed.is_down(delays.feed, now)


@inline_helper
def tells(delays: DelayEstimator, row: int, age: float) -> bool:
    """Whether the silence of a row of this age can favour a class."""
    if delays.baseline.dependence > 0.0 or delays.forecast.is_duration:
        return True
    return bool(delays.baseline.survival_scale[_bin_of(delays, row, age)] < _OVERDUE)


@inline_helper
def silent_for(delays: DelayEstimator, row: int, now: float) -> float:
    """The row's age at the watermark."""
    return waited(delays, row, feed.watermark(delays.feed, now))


@inline_helper
def _bin_of(delays: DelayEstimator, row: int, age: float) -> int:
    return age_bin(delays.baseline, age * delays.age_scale[row])


@inline_helper
def likelihood(
    delays: DelayEstimator, row: int, now: float, age: float, classes: int, out: F32
) -> None:
    """Write it for a row of this age, with 1 for the likeliest class."""
    lost = lost_share(delays, row)
    if delays.forecast.is_duration:
        interval_likelihood(delays.forecast, age, float(delays.age_scale[row]), out)
    elif lost > 0.0 or delays.feed.has_stall or 0.0 < delays.timeout <= age:
        _unusual_likelihood(delays, row, now, age, classes, lost, out)
    else:
        at = _bin_of(delays, row, age)
        for c in range(classes):
            out[c] = delays.baseline.survival[at, c]


@helper
def _unusual_likelihood(
    delays: DelayEstimator, row: int, now: float, age: float, classes: int, lost: float, out: F32
) -> None:
    top = 0.0
    for c in range(classes):
        out[c] = (1.0 - lost) * _survival(delays, row, now, age, c) + lost
        top = max(top, out[c])
    for c in range(classes):
        out[c] /= top


def likelihoods(delays: DelayEstimator, rows: I32, now: float, classes: int) -> F32:
    """A line for each of these waiting rows."""
    out = np.empty((rows.size, classes), np.float32)
    _write_likelihoods(delays, rows, now, out)
    return out


@kernel
def _write_likelihoods(delays: DelayEstimator, rows: I32, now: float, out: F32) -> None:
    for k in range(rows.size):
        likelihood(delays, rows[k], now, silent_for(delays, rows[k], now), out.shape[1], out[k])


@inline_helper
def _survival(delays: DelayEstimator, row: int, now: float, age: float, c: int) -> float:
    if delays.feed.is_stalled[c]:
        age = waited(delays, row, feed.class_watermark(delays.feed, c, now))
    if 0.0 < delays.timeout <= age:  # the time-out ends all rows' waits, whatever their pace
        at = age_bin(delays.marginal, age)
        return float(delays.marginal.survival[at, c] * delays.marginal.survival_scale[at])
    at = _bin_of(delays, row, age)
    return float(delays.baseline.survival[at, c] * delays.baseline.survival_scale[at])


@helper
def _take_census(delays: DelayEstimator, now: float, classes: int, is_thinned: bool) -> None:
    stride = 1 + delays.waiting.count // SAMPLED
    _sum_silent_rows(delays, now, classes, stride)
    delays.has_lost = delays.is_mostly_lost = has_latest = False
    for cohort in range(delays.lost.size):
        sums, opened = delays.census[cohort], min(2 << cohort, delays.rows + 1) - (1 << cohort)
        delays.lost[cohort], delays.live[cohort] = 0.0, 1.0
        weight = sums[_WEIGHT]
        found = weight * weight / sums[_SQUARES] if sums[_SQUARES] else 0.0  # the effective count
        if found > 4.0 and opened > 0:
            # Where the quick rows are also the likelier to report, the pace expects too few.
            expected = max(sums[_PACED], sums[_PLAIN]) / weight
            # A rise in the user's weights is no loss, so if all rows are here their count caps it.
            rows = weight if is_thinned else min(weight, sums[_ROWS])
            silent = min(rows * stride / opened, 1.0)
            if silent * (1.0 - 2.0 / math.sqrt(found)) > _TOLERATED * expected:
                lost = (silent - expected) / (1.0 - expected)
                delays.lost[cohort], delays.live[cohort] = lost, 1.0 - lost / silent
                delays.has_lost = True
            if expected < 0.5 and not has_latest:
                delays.is_mostly_lost, has_latest = delays.lost[cohort] > 0.5, True


@inline_helper
def _sum_silent_rows(delays: DelayEstimator, now: float, classes: int, stride: int) -> None:
    waiting, marginal = delays.waiting, delays.marginal
    for cohort in range(delays.lost.size):
        for k in range(delays.census.shape[1]):
            delays.census[cohort, k] = 0.0
    # Of a duration, more silence than usual is the very news, and not a loss.
    is_needed = may_tell(delays) and not delays.forecast.is_duration
    for position in range(delays.rows % stride, waiting.count if is_needed else 0, stride):
        row = waiting.members[position]
        sums, weight = delays.census[cohort_of(delays, row)], delays.importance[row]
        age = silent_for(delays, row, now)
        sums[_ROWS] += weight > 0.0
        sums[_WEIGHT] += weight
        sums[_SQUARES] += weight * weight
        sums[_PLAIN] += weight * overall_survival(marginal, age_bin(marginal, age), classes)
        for c in range(classes):
            sums[_PACED] += weight * delays.baseline.prior[c] * _survival(delays, row, now, age, c)

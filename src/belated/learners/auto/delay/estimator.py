"""Follows each row from its opening to its label, and keeps the delay curves up to date.

The hazard of class y at age a is r h_y(r a): one baseline for each class, on an age that each row
runs through at its own pace r (see pace.py). Waiting rows are censored at the feed's watermark.
"""

import math

import numpy as np

from belated.core.arrays import F32, F64
from belated.core.jit.compiled import helper, inline_helper, rare_helper
from belated.core.random import uniform_of
from belated.core.state import State, scratch, stored
from belated.learners.auto.delay import curves, feed, row_set, trials
from belated.learners.auto.delay.curves import Curves, age_at, age_bin
from belated.learners.auto.delay.feed import Feed
from belated.learners.auto.delay.forecast import Forecast
from belated.learners.auto.delay.row_set import RowSet
from belated.learners.auto.delay.trials import Trials

_COHORTS = 26  # doublings of the rows that have opened since
_OVERSTATED = 1.1  # times the share of rows that report by the plain ages
SAMPLED = 512  # waiting rows that one refit looks at


class DelayEstimator(State):
    rows: int = stored("rows")
    refit_at: int = stored("refit_at")  # a count of rows
    refits: int = stored("refits")

    # See evidence.py.
    is_stale: bool = stored("is_stale")  # the watermark has jumped since the last refit
    check_at: int = stored("check_at")  # the count of rows at which to look for stalls again
    is_mostly_lost: bool = stored("is_mostly_lost")  # of the latest labels that are due
    has_lost: bool = stored("has_lost")
    lost: F32 = stored("lost", _COHORTS)  # the share of each cohort whose labels seem lost
    live: F32 = stored("live", _COHORTS, fill=1)  # of its silent rows, those that may yet report
    census: F32 = scratch(_COHORTS, 5)  # sums over each cohort's silent rows

    feed: Feed = stored("feed")
    waiting: RowSet = stored("waiting")
    opened: F64 = stored("opened", "row")  # once it has stopped waiting, its delay
    age_scale: F32 = stored("age_scale", "row")  # r
    importance: F32 = stored("importance", "row")
    weight: F32 = stored("weight", "row")  # greater for later rows, so the estimate follows drift

    labels: F64 = stored("labels", "output")  # a count, with no preference for later rows
    baseline: Curves = stored("baseline")  # on scaled ages
    # On plain ages, for the class rates. Slow rows are censored at younger scaled ages than others.
    marginal: Curves = stored("marginal")
    timeout: float = stored("timeout")  # about the age at which rows take the default; 0 before any
    trials: Trials = stored("trials")
    forecast: Forecast = stored("forecast")
    prior: F64 = stored("prior", "output", fill=0.5)  # of the experts' classes
    log_prior: F32 = stored("log_prior", "output")

    def set_bins(self, bins: int) -> None:
        if bins != self.baseline.sizes["age"]:
            self.refit_at = 0
        self.baseline.set_bins(bins)
        self.marginal.set_bins(bins)

    def publish(self) -> None:
        """Bring the forecast up to date. Only between runs of steps: the last pass reads it too."""
        forecast = self.forecast
        forecast.is_due = False
        forecast.publish(self.baseline, self.marginal)
        if forecast.is_duration:
            rates = forecast.interval_rates(self.rows)
            self.prior[: rates.size], self.log_prior[: rates.size] = rates, np.log(rates)


@inline_helper
def waited(delays: DelayEstimator, row: int, time: float) -> float:
    return float(max(time - delays.opened[row], 0.0))


@inline_helper
def cohort_of(delays: DelayEstimator, row: int) -> int:
    """log2 of the rows that have opened since this one, which its weight tells."""
    later = delays.rows + 257.0 - delays.weight[row] / max(delays.importance[row], 1e-30)
    return min(int(np.float64(max(later, 1.0)).view(np.int64) >> 52) - 1023, _COHORTS - 1)


@inline_helper
def lost_share(delays: DelayEstimator, row: int) -> float:
    return float(delays.lost[cohort_of(delays, row)]) if delays.has_lost else 0.0


@inline_helper
def is_waiting(delays: DelayEstimator, row: int) -> bool:
    return bool(delays.waiting.position[row] > 0)


@helper
def begin(delays: DelayEstimator, row: int, now: float, importance: float) -> None:
    if delays.rows == 0:
        delays.feed.last = now
    delays.rows += 1
    row_set.add(delays.waiting, row)
    delays.opened[row], delays.age_scale[row] = now, 1.0
    delays.importance[row], delays.weight[row] = importance, importance * (delays.rows + 256.0)


@helper
def recall(delays: DelayEstimator, row: int, opened: float, is_at_risk: bool) -> None:
    """A row from disk. The sample in memory has stood for it, so it has no weight."""
    if is_at_risk:
        row_set.add(delays.waiting, row)
    delays.opened[row], delays.age_scale[row] = opened * is_at_risk, 1.0
    delays.importance[row] = delays.weight[row] = 0.0


@inline_helper
def reweigh(delays: DelayEstimator, row: int, importance: float) -> None:
    """Of a row that still waits. One that has ended has been counted with its old weight."""
    if is_waiting(delays, row) and delays.importance[row] > 0.0:
        delays.weight[row] *= importance / delays.importance[row]
        delays.importance[row] = importance


@helper
def end(
    delays: DelayEstimator, row: int, now: float, label: int, is_held: bool, duration: float
) -> None:
    """A row stops waiting: with a label, or with -1 because it can no longer get one.

    `duration` is NaN unless the row's own events tell how long it lasted.
    """
    if not row_set.discard(delays.waiting, row) or (label < 0 and delays.weight[row] == 0.0):
        return
    if label >= 0:
        was_down = feed.is_down(delays.feed, now) or delays.feed.is_stalled[label]
        delays.is_stale |= was_down or (is_held and delays.feed.resumed_from[label] < now)
        delays.is_stale |= delays.labels[label] == 0.0 and delays.baseline.dependence > 0.0
        feed.note_label(delays.feed, label, now, delays.rows, delays.waiting.count, is_held)
        delays.labels[label] += min(delays.importance[row], 1.0)  # one row is one observation
    age = waited(delays, row, feed.watermark(delays.feed, now))
    if duration >= 0.0:
        age = duration if label >= 0 else min(duration, age)
    elif label >= 0 and is_held and lost_share(delays, row) > 0.5:  # a few kept the feed alive
        age = _draw_age(delays, row, label, 0.0, age)
    elif label >= 0 and delays.feed.resumed_from[label] < now:
        earliest = waited(delays, row, delays.feed.resumed_from[label])
        age = _draw_age(delays, row, label, earliest, age)
    delays.opened[row], weight = age, float(delays.weight[row])
    curves.add_end(delays.marginal, age, label, weight)
    curves.add_end(delays.baseline, age * delays.age_scale[row], label, weight)


@helper
def correct(delays: DelayEstimator, row: int, wrong: int, label: int) -> None:
    """Move a row that has stopped waiting to another class."""
    age, weight = delays.opened[row], float(delays.weight[row])
    if curves.correct(delays.marginal, age, wrong, label, weight):
        curves.correct(delays.baseline, age * delays.age_scale[row], wrong, label, weight)
        observed = min(delays.importance[row], 1.0)
        delays.labels[wrong] = max(delays.labels[wrong] - observed, 0.0)
        delays.labels[label] += observed
        delays.refit_at = max(delays.refit_at - 4, 0)


@inline_helper
def overstates(delays: DelayEstimator, default_class: int, is_strict: bool) -> bool:
    """Whether scaled ages expect more rows to report than those that have timed out bear out.

    The greatest scaled ages are reached only by quick rows. If those are also the likeliest to
    report, the baseline takes every silent row for one that is merely slow. `is_strict` judges by
    the plain ages even before any row has timed out.
    """
    if default_class < 0 or (delays.timeout == 0.0 and not is_strict) or delays.trials.rejects_pace:
        return False
    paced, plain = delays.baseline.prior[default_class], delays.marginal.prior[default_class]
    return bool(1.0 - paced > _OVERSTATED * (1.0 - plain))


@rare_helper
def drop_pace(delays: DelayEstimator) -> None:
    """Go back to plain ages, as if no row had ever had a pace."""
    curves.copy_counts(delays.marginal, delays.baseline)
    for position in range(delays.waiting.count):
        delays.age_scale[delays.waiting.members[position]] = 1.0
    delays.is_stale = True


@helper
def _draw_age(
    delays: DelayEstimator, row: int, label: int, earliest: float, latest: float
) -> float:
    """The age at which a label was due, if the feed held it back. It is drawn from the class's
    delays between the two watermarks, as in Turnbull's estimator for interval-censored data."""
    bits = np.float64(delays.opened[row]).view(np.uint64) + np.uint64(delays.feed.labels)
    share, baseline = uniform_of(bits), delays.baseline
    incidence, scale = baseline.incidence, delays.age_scale[row]
    curves.cover(baseline, latest * scale)
    low, high = age_bin(baseline, earliest * scale), age_bin(baseline, latest * scale)
    before = incidence[low - 1, label] if low > 0 else 0.0
    mass = incidence[high, label] - before
    if low == high or mass * delays.rows < 1.0:  # no label has been known to come at these ages
        return earliest + share * (latest - earliest)
    while low < high:
        middle = (low + high) // 2
        if incidence[middle, label] > before + share * mass:
            high = middle
        else:
            low = middle + 1
    return float(min(max(age_at(baseline, low + 0.5) / scale, earliest), latest))


@helper
def refit(delays: DelayEstimator, now: float, classes: int, default_class: int) -> None:
    """Fit both sets of curves to their counts and to a sample of the waiting rows."""
    baseline, marginal, waiting = delays.baseline, delays.marginal, delays.waiting
    watermark, stride = feed.watermark(delays.feed, now), 1 + waiting.count // SAMPLED
    for at in range(baseline.at_risk.size):
        baseline.at_risk[at] = marginal.at_risk[at] = 0.0
    for position in range(delays.refits % stride, waiting.count, stride):
        row = waiting.members[position]
        curves.cover(marginal, waited(delays, row, watermark))
        curves.cover(baseline, waited(delays, row, watermark) * delays.age_scale[row])
    for position in range(delays.refits % stride, waiting.count, stride):
        row = waiting.members[position]
        weight = stride * (delays.weight[row] * delays.live[cohort_of(delays, row)])
        age = waited(delays, row, watermark)
        marginal.at_risk[age_bin(marginal, age)] += weight
        baseline.at_risk[age_bin(baseline, age * delays.age_scale[row])] += weight
    trust = trials.trust_in_waits(delays.trials)
    curves.fit(baseline, delays.labels, delays.rows, classes, default_class, trust)
    curves.fit(marginal, delays.labels, delays.rows, classes, default_class, 1.0)
    forecast = delays.forecast
    forecast.is_due = forecast.reached.size > 0
    forecast.oldest_age = _oldest_age(marginal)
    forecast.oldest_scaled_age = _oldest_age(baseline)
    for c in range(0 if forecast.is_duration else marginal.prior.size):
        delays.prior[c], delays.log_prior[c] = marginal.prior[c], math.log(marginal.prior[c])


@helper
def _oldest_age(fitted: Curves) -> float:
    """The age that about three rows have reached: one or two say too little about the tail."""
    at = fitted.at_risk.size
    while at > 0 and fitted.at_risk[at - 1] < 3 * 256.0:
        at -= 1
    return age_at(fitted, at) if at > 0 else 0.0

"""Corrects for the amounts that are still to come, where large ones report later or sooner.

A label's *score* u is its delay's place among those of all amounts, waiting rows included, as a
standard normal. So over all rows u has mean 0 and variance 1, while the labels of a young stream
have too low a u. They are selected by u alone, so the regressions on u of the location m and the
residual r hold for the missing rows too. Pearson's selection formulas then give the moments of m
and r over all rows, and their regression of r on m corrects the answer.
"""

import math

import numpy as np

from belated.core.arrays import F64
from belated.core.jit.compiled import helper, inline_helper, rare_helper
from belated.core.random import uniform_of
from belated.core.state import State, stored
from belated.core.steps import AMOUNT, ATOM, StepBatch
from belated.learners.auto.delay.curves import age_bin
from belated.learners.auto.delay.estimator import DelayEstimator

_M, _R, _U = range(3)
_YOUNG = 16.0  # delays, at which half of the answer is still corrected
_CHANCE, _SURE = 48.0, 0.04  # a squared partial correlation: times the labels; and beyond that


class Selection(State):
    count: float = stored("count")
    mean: F64 = stored("mean", 3)  # over the latest labels
    covariance: F64 = stored("covariance", 3, 3)
    # Sums of 1, u, u², r and r u, for the errors r of the answers as they were given.
    answered: F64 = stored("answered", 5)
    sample_slope: float = stored("sample_slope")
    # Over all rows, r has the mean intercept + slope m, and 1 + widening times the labels' scale.
    intercept: float = stored("intercept")
    slope: float = stored("slope")
    widening: float = stored("widening")
    surety: float = stored("surety")  # 0 to 1: that the delay tells of the amount, given m
    share: float = stored("share")  # of the answer that is corrected


@helper
def unseen(delays: DelayEstimator, batch: StepBatch) -> float:
    """The amounts that take longer than the stream has run, for each that takes less.

    They are taken to be as many as came at its oldest ages, as far as there are silent rows. With a
    default label most of those will stay silent, so the guess is a careful one.
    """
    curves, oldest = delays.marginal, delays.forecast.oldest_age
    reported = curves.incidence[curves.ended.size - 1]
    if reported[AMOUNT] <= 0.0 or delays.timeout > 0.0:
        return 0.0
    since, times = (0.8 * oldest, 1.0) if batch.default_class >= 0 else (0.5 * oldest, 4.0)
    latest = reported[AMOUNT] - curves.incidence[age_bin(curves, since), AMOUNT]
    silent = max(1.0 - reported[AMOUNT] - reported[ATOM], 0.0)
    return float(min(times * latest, silent) / reported[AMOUNT])


@helper
def score(delays: DelayEstimator, batch: StepBatch, age: float, within: float) -> float:
    """Of a delay that lies so far `within` its bin. NaN before the curves know of any amount."""
    incidence, at = delays.marginal.incidence[:, AMOUNT], age_bin(delays.marginal, age)
    eventual = incidence[incidence.size - 1] * (1.0 + unseen(delays, batch))
    if eventual <= 0.0:
        return math.nan
    lower = incidence[at - 1] if at > 0 else 0.0
    share = min(max((lower + within * (incidence[at] - lower)) / eventual, 1e-3), 1.0 - 1e-3)
    return float(4.91 * (share**0.14 - (1.0 - share) ** 0.14))  # Tukey's normal quantile


@inline_helper
def score_of_label(delays: DelayEstimator, batch: StepBatch, i: int) -> float:
    """Equal delays are put in a random order."""
    within = uniform_of(np.uint64(batch.ordinal[i] + (1 << 41)))
    return score(delays, batch, delays.opened[batch.row[i]], within)


@helper
def add(selection: Selection, m: float, r: float, u: float, weight: float) -> None:
    selection.count += weight
    rate = min(weight / min(1.0 + selection.count / 8, 4096.0), 1.0)
    errors = (m - selection.mean[_M], r - selection.mean[_R], u - selection.mean[_U])
    for j in range(3):
        selection.mean[j] += rate * errors[j]
        for k in range(3):
            product = rate * errors[j] * errors[k]
            selection.covariance[j, k] = (1.0 - rate) * (selection.covariance[j, k] + product)


@inline_helper
def add_answered(selection: Selection, r: float, u: float, weight: float) -> None:
    sums, terms = selection.answered, (1.0, u + 0.0, u * u + 0.0, r + 0.0, r * u + 0.0)
    kept = 1.0 - min(weight / 16_384.0, 1.0)
    for k in range(5):
        sums[k] = kept * sums[k] + weight * terms[k]


@inline_helper
def _confirmation(selection: Selection, on_r: float) -> float:
    """0 to 1. Under drift a fresh r goes with the delay too, since a slow label is an old row's.
    The errors of the answers as they were given then do not."""
    sums = selection.answered
    count, u, squares, r, products = sums[0] + 1e-9, sums[1], sums[2], sums[3], sums[4]
    slope = (products - r * u / count) / (squares - u * u / count + 1.0)
    ratio = (count * slope * on_r / (on_r * on_r + 1e-6) + 100.0) / (count + 100.0)
    return float(min(max(4.0 * ratio - 1.0, 0.0), 1.0))


@rare_helper
def refresh(selection: Selection, age: float) -> None:
    """`age` is the stream's, in delays."""
    mean, cov = selection.mean, selection.covariance
    on_m, on_r = _slopes(selection)
    missing = max(1.0 - cov[_U, _U], 0.0)
    slope = selection.sample_slope = cov[_M, _R] / (cov[_M, _M] + 1e-2)
    joint, variance = cov[_M, _R] + on_m * on_r * missing, cov[_M, _M] + on_m * on_m * missing
    selection.slope = joint / (variance + 1e-2)
    whole_m, whole_r = mean[_M] - on_m * mean[_U], mean[_R] - on_r * mean[_U]
    selection.intercept = whole_r - selection.slope * whole_m
    left = max(cov[_R, _R] - slope * cov[_M, _R], 0.0)
    whole_left = max(cov[_R, _R] + on_r * on_r * missing - selection.slope * joint, 0.0)
    selection.widening = min(math.sqrt((whole_left + 0.01) / (left + 0.01)), 2.0) - 1.0
    # The partial correlation of r and u, given m.
    share = cov[_M, _U] / (cov[_M, _M] + 1e-2)
    u_left = cov[_U, _U] - share * cov[_M, _U]
    partial = (cov[_R, _U] - slope * cov[_M, _U]) ** 2 / (left * u_left + 1e-9)
    chance = _CHANCE / min(selection.count + 4.0, 32_768.0)
    selection.surety = min(max((partial - chance) / _SURE, 0.0), 1.0)
    selection.surety *= _confirmation(selection, on_r)
    selection.share = selection.surety / (1.0 + (age / _YOUNG) ** 4)


@inline_helper
def centred(selection: Selection, m: float, r: float) -> float:
    """A label's residual, less the bias that the latest labels share."""
    return float(r - selection.mean[_R] - selection.sample_slope * (m - selection.mean[_M]))


@inline_helper
def _slopes(selection: Selection) -> tuple[float, float]:
    """Of m and of r on u."""
    cov = selection.covariance
    return cov[_M, _U] / (cov[_U, _U] + 0.01), cov[_R, _U] / (cov[_U, _U] + 0.01)


@rare_helper
def shift_by_wait(selection: Selection, m: float, u: float) -> float:
    """The mean of r for a row at m, given that its score is above u."""
    mean, cov = selection.mean, selection.covariance
    on_m, on_r = _slopes(selection)
    variance = cov[_M, _M] + on_m * on_m * (1.0 - cov[_U, _U]) + 1e-3
    deviation = math.sqrt(max(1.0 - on_m * on_m / variance, 0.01))  # of u, given m
    joint = cov[_M, _R] + on_m * on_r * (1.0 - cov[_U, _U])
    beyond = min((u - on_m / variance * (m - mean[_M] + on_m * mean[_U])) / deviation, 4.0)
    mills = math.sqrt(2.0 / math.pi) * math.exp(-0.5 * beyond**2) / math.erfc(beyond / 2.0**0.5)
    return float(selection.surety * (on_r - joint * on_m / variance) / deviation * mills)

"""The chance that a row is reported as each class by each horizon.

It is p(y | x) times 1 less the product of 1 - q, with a hazard q for each class and each stretch
between two horizons. The delay curves give a first q. An additive term on its logit learns what
they leave out: features that act on one class alone, the hour and the day, a feed's timetable.
It is trained as the experts are, on the likelihood of what is known of a row, less what was known.
"""

import math

import numpy as np

from belated.core import steps
from belated.core.arrays import F32, F64
from belated.core.jit.compiled import helper, rare_helper
from belated.core.state import State, scratch, stored
from belated.core.steps import StepBatch
from belated.learners.auto.delay.forecast import Forecast, reached
from belated.learners.auto.experts.linear import adagrad
from belated.learners.auto.features.dense_columns import DAY, WEEK, is_epoch_time
from belated.learners.auto.features.quantiles import KNOTS
from belated.learners.auto.workspace import CATEGORIES, Workspace

PHASES = 24 + 168  # the hours of a day, then those of a week
_BIAS_RATE, _PHASE_RATE, _FEATURE_RATE = 0.2, 0.4, 0.4  # the last, over the root of the row's width
_BALANCED = 1.25  # horizons, from which on the stream has waits to set against its labels


class Reporting(State):
    # Each weight has its sum of squared gradients beside it.
    bias: F32 = stored("bias", "stretch", "output", 2)
    by_phase: F32 = stored("by_phase", "phase", "stretch", "output", 2)
    curves: F32 = stored("curves", "timed_column", KNOTS, "stretch", "output", 2)
    weights: F32 = stored("weights", "slot", "stretch", "output", 2)
    hazard: F64 = scratch("stretch", "output")
    posterior: F64 = scratch(2, "output")  # before and after


@rare_helper
def answer(
    model: Reporting, forecast: Forecast, batch: StepBatch, work: Workspace, i: int, waited: float
) -> None:
    """Of a row that has `waited` so long; a negative wait is that of a new row."""
    for c in range(work.classes):
        silent = 1.0
        for s in range(forecast.horizons.size):
            if forecast.horizons[s] > waited:
                silent *= 1.0 - _hazard(model, forecast, batch, work, i, s, c, waited)
            batch.within[i, forecast.order[s], c] = batch.proba[i, c] * (1.0 - silent)


@rare_helper
def train(
    model: Reporting,
    forecast: Forecast,
    batch: StepBatch,
    work: Workspace,
    i: int,
    proba: F32,
    elapsed: float,
) -> None:
    """`proba` is the row's answer, and the stream is `elapsed` old. Rows on disk do not train."""
    weight = steps.sample_importance(batch, i)
    before, after, label = work.passed[i, 0], work.passed[i, 1], -1
    if work.ends_wait[i] and batch.kind[i] != steps.DEFAULT:
        label = work.label[i]
    stretches, posterior = min(after + (label >= 0), forecast.horizons.size), model.posterior
    total_before = total_after = 1e-300
    for c in range(proba.size):
        posterior[0, c] = posterior[1, c] = proba[c]
        for s in range(stretches):
            model.hazard[s, c] = _hazard(model, forecast, batch, work, i, s, c, -1.0)
            posterior[0, c] *= 1.0 - model.hazard[s, c] * (s < before)
            posterior[1, c] *= 1.0 - model.hazard[s, c]
        total_before, total_after = total_before + posterior[0, c], total_after + posterior[1, c]
    for c in range(proba.size):
        old = posterior[0, c] / total_before
        new = 1.0 * (c == label) if label >= 0 else posterior[1, c] / total_after
        for s in range(stretches):
            gradient = new * (model.hazard[s, c] - (s == after))
            gradient -= old * model.hazard[s, c] * (s < before)
            if elapsed > _BALANCED * forecast.horizons[s] and abs(gradient) > 1e-4:
                _shift(model, batch, work, i, s, c, weight * gradient)


@rare_helper
def forget_column(model: Reporting, j: int) -> None:
    for knot in range(KNOTS if j < model.curves.shape[0] else 0):
        clear(model.curves[j, knot])


@rare_helper
def clear(weights: F32) -> None:
    for s in range(weights.shape[0]):
        for c in range(weights.shape[1]):
            weights[s, c, 0] = weights[s, c, 1] = 0.0


@helper
def _hazard(
    model: Reporting,
    forecast: Forecast,
    batch: StepBatch,
    work: Workspace,
    i: int,
    s: int,
    c: int,
    waited: float,
) -> float:
    scale, start = work.age_scale[i], max(forecast.horizons[s - 1] if s > 0 else -1.0, waited)
    first = reached(forecast, start * scale, c) if start >= 0.0 else 0.0
    last = reached(forecast, forecast.horizons[s] * scale, c)
    odds = (max(last - first, 0.0) + 1e-4) / (max(1.0 - last, 0.0) + 1e-3)
    odds *= math.exp(min(max(_shift(model, batch, work, i, s, c, 0.0), -20.0), 20.0))
    return odds / (1.0 + odds)


@helper
def _shift(
    model: Reporting, batch: StepBatch, work: Workspace, i: int, s: int, c: int, gradient: float
) -> float:
    """Returns the additive term, and takes a step against its `gradient`."""
    total = _term(model.bias[s, c], 1.0, gradient, _BIAS_RATE)
    if model.by_phase.size > 0 and is_epoch_time(batch.opened[i]):
        hour, week_hour = int(batch.opened[i] % DAY // 3600), int(batch.opened[i] % WEEK // 3600)
        total += _term(model.by_phase[hour, s, c], 1.0, gradient, _PHASE_RATE)
        total += _term(model.by_phase[24 + week_hour, s, c], 1.0, gradient, _PHASE_RATE)
    rate = _FEATURE_RATE / math.sqrt(4.0 + work.width[i])
    for j in range(min(work.width[i], model.curves.shape[0])):
        if work.rank[i, j] >= 0:
            knot = min(int(work.rank[i, j]), KNOTS - 2)
            fraction = float(work.rank[i, j] - knot)
            total += _term(model.curves[j, knot, s, c], 1.0 - fraction, gradient, rate)
            total += _term(model.curves[j, knot + 1, s, c], fraction, gradient, rate)
    for number in range(CATEGORIES):
        if work.category[i, number] >= 0:
            total += _term(model.weights[work.category[i, number], s, c], 1.0, gradient, rate)
    return total


@helper
def _term(pair: F32, x: float, gradient: float, rate: float) -> float:
    if gradient != 0.0:
        adagrad(pair, np.float32(gradient * x), np.float32(rate))
    return float(x * pair[0])

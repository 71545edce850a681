"""DOGD in its usual form, a linear model updated on each label, as one sparse loop.

`descent` gives the same results, and every other form.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from belated.core import steps
from belated.core.arrays import F32, F64, I64
from belated.core.jit.compiled import bind, inline_helper, kernel, vector_helper
from belated.core.learner import Learner
from belated.core.state import scratch, stored
from belated.core.steps import StepBatch, take_unread
from belated.learners.bases import amounts
from belated.learners.bases.amounts import AmountScale, standardised
from belated.learners.bases.losses import LOSSES, SQUARE, slope, to_probabilities
from belated.learners.bases.spec import GradientSpec, round_option
from belated.learners.bases.step_size import StepSizeRule, next_step_size, staleness


@dataclass(frozen=True, kw_only=True)
class DOGD(GradientSpec):
    """Delayed online gradient descent: one model, stepped when each label comes."""

    name, tasks = "dogd", ("classification", "regression")
    linear_reach = 1.0

    round: int = round_option(1)

    def build(self, seed: int) -> Learner:
        return self.build_for("classification", seed)

    def build_for(self, task: str, seed: int) -> Learner:
        if has_amounts := task == "regression":
            amounts.check_loss(self)
        form = self.base, self.round, self.iterations, self.radius, self.scaled
        if form == ("linear", 1, 1, "none", True):
            return SparseRegression(self) if has_amounts else SparseDescent(self)
        from belated.learners.delayed import descent  # only if it is needed

        kind = descent.DescentRegression if has_amounts else descent.Descent
        return kind(self, seed, descent.run_dogd)


class SparseDescent(Learner):
    loss: int
    intercept: float  # 1, or 0 if the classes have no bias
    updates: int = stored("updates")
    rate: StepSizeRule = stored("rate")
    weights: F64 = stored("weights", "output", "slot")
    bias: F64 = stored("bias", "output")
    slopes: F64 = scratch("output")
    played: F64 = stored("played", "row", "output")  # the scores that each row was answered with
    played_at: I64 = stored("played_at", "row")  # `updates` at that time

    def __init__(self, spec: DOGD) -> None:
        super().__init__()
        self.loss, self.intercept = LOSSES.index(spec.loss), float(spec.intercept)
        self.rate.configure(spec)

    def runner(self, batch: StepBatch) -> Callable[[], None]:
        return bind(_run, self, batch)

    def stats(self, labels: list[str], now: float) -> dict[str, Any]:
        return {"step": self.rate.step_size, "updates": self.updates}


class SparseRegression(SparseDescent):
    scale: AmountScale = stored("scale")

    def runner(self, batch: StepBatch) -> Callable[[], None]:
        return bind(_run_regression, self, batch)

    def stats(self, labels: list[str], now: float) -> dict[str, Any]:
        return super().stats(labels, now) | self.scale.stats()


@kernel
def _run(model: SparseDescent, batch: StepBatch) -> None:
    for i in range(take_unread(batch), batch.count):
        kind = batch.kind[i]
        if steps.needs_answer(kind):
            _score(model, batch, i)
            to_probabilities(model.loss, batch.proba[i], batch.proba[i], batch.classes)
        elif steps.should_train(batch, i):
            _set_slopes(model, batch, i)
            _descend(model, batch, i)
        elif kind == steps.RECYCLE:
            _recycle(model, batch, i)


@kernel
def _run_regression(model: SparseRegression, batch: StepBatch) -> None:
    scale, slopes = model.scale, model.slopes
    for i in range(take_unread(batch), batch.count):
        if steps.needs_answer(batch.kind[i]):
            _score(model, batch, i)
            batch.proba[i, 0] = amounts.amount_of(scale, batch.proba[i, 0])
        elif amounts.takes_label(scale, batch, i):
            played = model.played[batch.row[i], 0]
            slopes[0] = slope(SQUARE, played, played, standardised(scale, batch.target[i]))
            if amounts.undoes_label(scale, batch, i):
                slopes[0] -= slope(SQUARE, played, played, standardised(scale, batch.previous[i]))
            _descend(model, batch, i)
        elif batch.kind[i] == steps.RECYCLE:
            _recycle(model, batch, i)


@inline_helper
def _recycle(model: SparseDescent, batch: StepBatch, i: int) -> None:
    for k in range(batch.start[i], batch.stop[i]):
        for c in range(batch.classes):
            model.weights[c, batch.recycled[k]] = 0.0


@inline_helper
def _score(model: SparseDescent, batch: StepBatch, i: int) -> None:
    scores, slot, value, row = batch.proba[i], batch.slot, batch.value, batch.row[i]
    for c in range(0, batch.classes, 2):  # two at a time, so that their sums overlap
        d = min(c + 1, batch.classes - 1)
        one, other, first, second = model.weights[c], model.weights[d], model.bias[c], model.bias[d]
        for k in range(batch.start[i], batch.stop[i]):
            first += one[slot[k]] * value[k]
            second += other[slot[k]] * value[k]
        scores[c], scores[d] = first, second
    if row >= 0:
        model.rate.rows_seen = max(model.rate.rows_seen, batch.ordinal[i] + 1)
        model.played_at[row] = model.updates
        for c in range(batch.classes):
            model.played[row, c] = scores[c]


@inline_helper
def _set_slopes(model: SparseDescent, batch: StepBatch, i: int) -> None:
    played, slopes = model.played[batch.row[i]], model.slopes
    label, previous = steps.label(batch, i), steps.previous_label(batch, i)
    to_probabilities(model.loss, played, slopes, batch.classes)
    for c in range(batch.classes):
        proba = slopes[c]
        slopes[c] = slope(model.loss, played[c], proba, 1.0 * (c == label))
        if batch.kind[i] == steps.CORRECT:
            slopes[c] -= slope(model.loss, played[c], proba, 1.0 * (c == previous))


@inline_helper
def _descend(model: SparseDescent, batch: StepBatch, i: int) -> None:
    slopes, slot, value = model.slopes, batch.slot, batch.value
    steepness, length = 0.0, model.intercept + _squares(value, batch.start[i], batch.stop[i])
    for c in range(batch.classes):
        slopes[c] *= batch.importance[i]
        steepness += slopes[c] * slopes[c]
    played_at = model.played_at[batch.row[i]]
    stale = staleness(model.rate, model.updates, played_at, batch.ordinal[i], 1)
    step_size = next_step_size(model.rate, steepness * length * stale, 1, 1)
    model.updates += 1
    for c in range(0, batch.classes, 2):
        d = min(c + 1, batch.classes - 1)
        one, other = model.weights[c], model.weights[d]
        first, second = step_size * slopes[c], step_size * slopes[d] * (d > c)
        model.bias[c] -= model.intercept * first
        model.bias[d] -= model.intercept * second
        for k in range(batch.start[i], batch.stop[i]):
            at, x = slot[k], value[k]
            one[at] -= first * x
            other[at] -= second * x


@vector_helper
def _squares(values: F32, start: int, stop: int) -> float:
    total = 0.0
    for k in range(start, stop):
        total += np.float64(values[k]) * values[k]
    return total

"""A generalised additive model with hashed feature crosses, trained as linear.py is.

logit = bias + sum of f_j(rank of column j) + weights of the categories + weights of the crosses,
where f_j is piecewise linear. The crosses are pairs of categories, codes (recurring values of a
number), and each code with each of the first two categories. Those serve from the first label on.
Any other pair of columns can earn a place: see crosses.py.
"""

import math

import numpy as np

from belated.core import steps
from belated.core.arrays import F32, I32, U32
from belated.core.jit.compiled import helper, inline_helper
from belated.core.jit.vectors import prefetch
from belated.core.random import scramble
from belated.core.state import State, scratch, stored
from belated.core.steps import StepBatch
from belated.learners.auto.experts import linear
from belated.learners.auto.experts.crosses import PLACES, Crosses, cross_of, haste, try_pairs
from belated.learners.auto.experts.linear import BIAS_RATE, adagrad
from belated.learners.auto.features.quantiles import KNOTS
from belated.learners.auto.loss import loss_gradient, step_unit
from belated.learners.auto.workspace import ADDITIVE, CODES, SKIP, Workspace, claim, trains

_LEARNING_RATE = 0.6  # divided by the root of the row's width
_AMOUNT_STEP = 0.25
_CROSSED = 4  # categorical columns that are crossed with each other


class Additive(State):
    curves: F32 = stored("curves", "dense", KNOTS + 1, "output", 2)  # the last knot is "missing"
    weights: F32 = stored("weights", "slot", "output", 2)
    crosses: F32 = stored("crosses", "cross", "output", 2)
    bias: F32 = stored("bias", "output", 2)
    earned: Crosses = stored("earned")
    # The terms of the current row, which all outputs share.
    knot: I32 = scratch("dense")
    fraction: F32 = scratch("dense")  # of the way to the next knot
    bucket: U32 = scratch(_CROSSED * (_CROSSED - 1) // 2 + 3 * CODES + PLACES)  # of each cross
    fixed: int = scratch()  # crosses before the earned ones
    place: I32 = scratch(PLACES)  # of each of those

    def set_buckets(self, buckets: int) -> None:
        """Where a cross is hashed to depends on the table's size, so only a multiple keeps them."""
        old = self.sizes["cross"]
        if old and buckets > old and buckets % old == 0:
            self.crosses, self.sizes["cross"] = self.crosses.repeat(buckets // old, 0), buckets
        elif buckets != old:
            self.resize({"cross": 0})


@helper
def run_additive(model: Additive, batch: StepBatch, work: Workspace, until: int) -> None:
    outputs, gradient = work.outputs, work.gradient[ADDITIVE]
    for i in range(claim(work, ADDITIVE, until), until):
        if batch.kind[i] == steps.RECYCLE:
            linear.clear_recycled(model.weights, batch, i)
        if work.reassigned[i] >= 0:
            for knot in range(KNOTS + 1):
                linear.clear(model.curves[work.reassigned[i], knot], outputs)
        if work.action[i] == SKIP:
            continue
        logits, importance = work.logits[ADDITIVE, i], batch.importance[i]
        crosses, logits[0] = _find_terms(model, work, i), 0.0
        for c in range(work.first, outputs):
            logits[c] = _logit(model, batch, i, work.width[i], crosses, c)
        if trains(work, i) and outputs > 1:
            loss_gradient(work, logits, work.before[i], work.after[i], importance, gradient)
            _credit(model, work, crosses, gradient, batch.kind[i] != steps.WAIT)
            try_pairs(model.earned, batch, work, i, gradient)
            for c in range(work.first, outputs):
                _fit(model, batch, work, i, crosses, c)


@helper
def _find_terms(model: Additive, work: Workspace, i: int) -> int:
    """Find the row's knots and crosses. Returns how many crosses it has."""
    category, count = work.category[i], 0
    for one in range(_CROSSED):
        for other in range(one if category[one] >= 0 else 0):
            if category[other] >= 0:
                pair = np.uint64(~((np.int64(category[one]) << 32) + category[other]))
                count = _add_cross(model, pair, count)
    for k in range(work.codes[i]):
        count = _add_cross(model, work.code[i, k], count)
    for one in range(2):
        salt = scramble(np.uint64(category[one]))
        for k in range(work.codes[i] if category[one] >= 0 else 0):
            count = _add_cross(model, work.code[i, k] + salt, count)
    model.fixed = count
    for place in range(model.earned.count):
        cross = cross_of(model.earned.pairs[place], work, i)
        if cross:
            model.place[count - model.fixed] = place
            count = _add_cross(model, cross, count)
    knots, fractions = model.knot, model.fraction  # read outside the loop, so that it vectorises
    for j in range(work.width[i]):
        rank = work.rank[i, j]
        knot = np.int32(min(rank, np.float32(KNOTS - 2))) if rank >= 0 else np.int32(KNOTS - 1)
        knots[j] = knot
        fractions[j] = rank - np.float32(np.int32(knot)) if rank >= 0 else np.float32(1.0)
    return count


@inline_helper
def _add_cross(model: Additive, cross: np.uint64, count: int) -> int:
    at = (scramble(cross) >> np.uint64(32)) * np.uint64(model.crosses.shape[0]) >> np.uint64(32)
    model.bucket[count] = at
    prefetch(model.crosses, model.bucket[count])
    return count + 1


@inline_helper
def _has_weight(batch: StepBatch, cell: int) -> bool:
    """A category does, and so does a number that is a tag."""
    return bool(batch.value[cell] == 1.0 and batch.raw[cell] == 1.0)


@inline_helper
def _credit(model: Additive, work: Workspace, crosses: int, gradient: F32, is_label: bool) -> None:
    """By how much the loss would be higher without each earned cross, to the second order."""
    for k in range(model.fixed, crosses):
        saved, place = 0.0, model.place[k - model.fixed]
        for c in range(work.first, work.outputs):
            weight, g = model.crosses[model.bucket[k], c, 0], gradient[c]
            saved += weight * (0.5 * weight * g * g - g)
        model.earned.earnings[place] += (saved - is_label * model.earned.earnings[place]) / 8192


@inline_helper
def _logit(
    model: Additive, batch: StepBatch, i: int, width: int, crosses: int, c: int
) -> np.float32:
    total = model.bias[c, 0]
    for j in range(width):
        knot, curve = model.knot[j], model.curves[j]
        lower = curve[knot, c, 0]
        total += lower + model.fraction[j] * (curve[knot + 1, c, 0] - lower)
    for cell in range(batch.start[i], batch.stop[i]):
        if _has_weight(batch, cell):
            total += model.weights[batch.slot[cell], c, 0]
    for k in range(crosses):
        total += model.crosses[model.bucket[k], c, 0]
    return np.float32(total)


@inline_helper
def _fit(model: Additive, batch: StepBatch, work: Workspace, i: int, crosses: int, c: int) -> None:
    gradient, factor = work.gradient[ADDITIVE, c], linear.rate_factor(work, i)
    factor *= step_unit(work, c, work.logits[ADDITIVE, i], _AMOUNT_STEP)
    rate = factor * np.float32(_LEARNING_RATE / math.sqrt(4.0 + work.width[i]))
    adagrad(model.bias[c], gradient, factor * BIAS_RATE)
    for j in range(work.width[i]):
        knot, fraction = model.knot[j], model.fraction[j]
        adagrad(model.curves[j, knot, c], gradient * (np.float32(1.0) - fraction), rate)
        adagrad(model.curves[j, knot + 1, c], gradient * fraction, rate)
    for cell in range(batch.start[i], batch.stop[i]):
        if _has_weight(batch, cell):
            adagrad(model.weights[batch.slot[cell], c], gradient, rate)
    for k in range(model.fixed):
        adagrad(model.crosses[model.bucket[k], c], gradient, rate)
    for k in range(model.fixed, crosses):
        faster = haste(model.earned, model.place[k - model.fixed])
        adagrad(model.crosses[model.bucket[k], c], gradient, rate * faster)

"""Bridges a replacement of most columns that had too little overlap for them to be recovered.

With m and P the mean and the precision of the present columns, which all rows teach,

    logit = log prior + f(standardised log of (x - m)' P (x - m)) + (x - m)' P w

The Mahalanobis distance in f is the same in any linear mixture of the columns, so f, a piecewise
linear curve, carries over. w starts again from 0, and P lets a few labels go as far as they can.
"""

import math

import numpy as np

from belated.core import steps
from belated.core.arrays import F32, F64
from belated.core.jit.compiled import helper, inline_helper, rare_helper
from belated.core.state import State, scratch, stored
from belated.core.steps import StepBatch
from belated.learners.algebra import dot
from belated.learners.auto.experts.linear import adagrad
from belated.learners.auto.loss import class_gradient, first_output
from belated.learners.auto.workspace import WHITENED, Workspace, trains
from belated.learners.recovery import mapping, moments
from belated.learners.recovery.presence import GONE, PATIENCE, STEADY
from belated.learners.recovery.recovery import Recovery

_KNOTS, _FIRST_KNOT, _KNOT_GAP = 4, -1.5, 1.5  # of f, in deviations
_CURVE_RATE = np.float32(0.3)
_ALL_TARGETS, _THEN_ONE_IN = 2048, 32  # that f learns from, until it is needed
_CHECK_EVERY = 16  # rows
_FEWEST_ROWS = 8.0  # for a distance to mean anything


class Whitened(State):
    is_allowed: bool
    is_needed: bool = stored("is_needed")  # it answers only after such a replacement
    replaced_at: int = stored("replaced_at")  # the row, as `Presence` counts, that showed the last
    lost_then: int = stored("lost_then")  # lost columns at that row
    distances: int = stored("distances")  # that `mean` and `variance` rest on
    mean: float = stored("mean")
    variance: float = stored("variance")
    curve: F32 = stored("curve", _KNOTS, "output", 2)
    weights: F32 = stored("weights", "output", "member")  # w
    information: F64 = stored("information", "output")  # the sum of p (1 - p) behind w
    offset: F64 = scratch("member")  # x - m
    direction: F64 = scratch("member")  # P (x - m)
    logits: F32 = scratch("output")
    gradient: F32 = scratch("output")


@inline_helper
def finds_replacement(
    model: Whitened, recovery: Recovery, batch: StepBatch, work: Workspace, i: int
) -> bool:
    """Whether this step shows such a replacement. Call it after the recovery's `watch`."""
    is_due = recovery.presence.rows % _CHECK_EVERY == 0 and batch.kind[i] == steps.OPEN
    is_possible = model.is_allowed and recovery.arrival > model.replaced_at
    return is_due and (is_possible or model.is_needed) and _check(model, recovery, work.classes)


@rare_helper
def _check(model: Whitened, recovery: Recovery, classes: int) -> bool:
    seen, mapped, unrecovered, old = recovery.presence, recovery.mapping, 0.0, 0
    model.is_needed &= 2 * mapped.lost_count > model.lost_then  # or the old columns are back
    if mapped.lost_count == 0 or recovery.arrival <= model.replaced_at:
        return False
    for column in seen.columns[: seen.listed]:
        if column >= 0 and seen.born[column] + PATIENCE < recovery.arrival:
            has_gone = seen.status[column] == GONE and seen.went[column] > model.replaced_at
            old += has_gone or seen.status[column] == STEADY
            unrecovered += has_gone * (1.0 - mapped.quality[column])
    if 2.0 * unrecovered <= old:
        return False
    model.is_needed, model.replaced_at, model.lost_then = True, seen.rows, mapped.lost_count
    model.distances = 0
    for c in range(classes):
        model.information[c] = 0.0
        for member in range(model.offset.size):
            model.weights[c, member] = 0.0
    return True


@inline_helper
def run_whitened(
    model: Whitened, recovery: Recovery, batch: StepBatch, work: Workspace, i: int, targets: int
) -> None:
    """Vote on step i, and learn from it. There have been so many training `targets`."""
    is_sampled = trains(work, i) and (targets < _ALL_TARGETS or targets % _THEN_ONE_IN == 0)
    if model.is_allowed and work.classes > 1 and (model.is_needed or is_sampled):
        _run(model, recovery, batch, work, i)


@rare_helper
def _run(model: Whitened, recovery: Recovery, batch: StepBatch, work: Workspace, i: int) -> None:
    distance, columns = _measure(model, recovery, batch, i)
    if columns == 0:
        return
    spread = math.log(0.2 + distance / columns)
    if batch.kind[i] == steps.OPEN or not model.is_needed:
        model.distances += 1
        rate, change = 1.0 / min(1.0 + (model.distances - 1) / 4, 256.0), spread - model.mean
        model.mean += rate * change
        model.variance += min(rate, 0.1) * ((spread - model.mean) * change - model.variance)
    place = ((spread - model.mean) / math.sqrt(model.variance + 0.01) - _FIRST_KNOT) / _KNOT_GAP
    knot = min(max(int(place), 0), _KNOTS - 2)
    upper = np.float32(min(max(place - knot, 0.0), 1.0))
    logits, proba, total = model.logits, work.vote[WHITENED, i], 0.0
    members = recovery.mapping.moments.high if model.is_needed else 0
    for c in range(work.classes):
        logit = (1 - upper) * model.curve[knot, c, 0] + upper * model.curve[knot + 1, c, 0]
        logit += dot(model.weights[c], model.direction, 0, members)
        logits[c] = work.log_prior[i, c] + min(max(logit, -8.0), 8.0)
        proba[c] = math.exp(logits[c])
        total += proba[c]
    for c in range(work.classes):
        proba[c] /= total
    work.votes[WHITENED, i] = model.is_needed
    if trains(work, i):
        gradient, importance = model.gradient, batch.importance[i]
        class_gradient(logits, work.before[i], work.after[i], importance, work.classes, gradient)
        for c in range(first_output(work.classes), work.classes):
            adagrad(model.curve[knot, c], (np.float32(1.0) - upper) * gradient[c], _CURVE_RATE)
            adagrad(model.curve[knot + 1, c], upper * gradient[c], _CURVE_RATE)
            # A Newton step, in which the rows' covariance stands in for that of the labelled ones.
            own = importance * proba[c] * (1.0 - proba[c])
            change = gradient[c] / (columns / 4 + 2.0 + model.information[c] + own * distance)
            model.information[c] += own
            for member in range(members):
                model.weights[c, member] -= change * model.offset[member]


@helper
def _measure(model: Whitened, recovery: Recovery, batch: StepBatch, i: int) -> tuple[float, int]:
    """The row's squared distance, and the columns that it rests on: 0 if most are absent."""
    joint = recovery.mapping.moments
    mapping.gather(recovery.mapping, batch, i)
    moments.clip_row(joint)
    absent, present = moments.choose_absent(joint)
    if present <= absent or joint.rows < _FEWEST_ROWS:
        return 0.0, 0
    moments.fill_absent(joint, absent)
    for a in range(joint.high):
        model.offset[a] = joint.row[a] - joint.mean[a] if joint.active[a] else 0.0
    for a in range(joint.high):
        end = joint.high if joint.active[a] else 0
        model.direction[a] = dot(joint.precision[a], model.offset, 0, end)
    return max(dot(model.direction, model.offset, 0, joint.high), 0.0), present

"""Binary methods on any number of classes: a head for each, against the rest. Two share one."""

import math

from belated.core import steps
from belated.core.arrays import F64
from belated.core.jit.compiled import helper, inline_helper
from belated.core.steps import StepBatch

_SUREST = 30.0  # a score; keeps every probability above 0
WORST_LOSS = 4.0  # nats; the weights of an ensemble need a bounded loss


@inline_helper
def count_for(classes: int) -> int:
    return classes if classes > 2 else 1


def split_head(classes: int, *by_class: F64) -> None:
    """At the third class, the second gets its own head: so far it was the first one's opposite."""
    if classes == 3:
        for weights in by_class:
            weights[1] = -weights[0]


@inline_helper
def sigmoid(score: float) -> float:
    return 1.0 / (1.0 + math.exp(-min(max(score, -_SUREST), _SUREST)))


@helper
def answer(batch: StepBatch, i: int, scores: F64) -> None:
    proba, total = batch.proba[i], 0.0
    for c in range(batch.classes):
        proba[c] = sigmoid(-scores[0] if c == 1 and batch.classes == 2 else scores[c])
        total += proba[c]
    for c in range(batch.classes):
        proba[c] /= total


@inline_helper
def logistic_slope(batch: StepBatch, i: int, head: int, score: float) -> float:
    """The weighted loss's derivative in the score; for a correction, the change in it."""
    before = (
        int(steps.previous_label(batch, i) == head)
        if batch.kind[i] == steps.CORRECT
        else sigmoid(score)
    )
    return float(batch.importance[i] * (before - (steps.label(batch, i) == head)))


@helper
def logistic_loss(batch: StepBatch, i: int, scores: F64) -> float:
    """The mean over the heads, each clipped, times the row's importance."""
    heads, total = count_for(batch.classes), 0.0
    for head in range(heads):
        margin = scores[head] if steps.label(batch, i) == head else -scores[head]
        total += min(-math.log(sigmoid(margin)), WORST_LOSS)
    return float(batch.importance[i]) * total / heads


@inline_helper
def hinge_slope(batch: StepBatch, i: int, head: int, score: float) -> float:
    """As `logistic_slope`."""
    slope = _hinge_slope(steps.label(batch, i) == head, score)
    if batch.kind[i] == steps.CORRECT:
        slope -= _hinge_slope(steps.previous_label(batch, i) == head, score)
    return float(batch.importance[i] * slope)


@inline_helper
def _hinge_slope(is_positive: bool, score: float) -> float:
    return -1.0 * (score < 1.0) if is_positive else 1.0 * (score > -1.0)


@helper
def hinge_loss(batch: StepBatch, i: int, scores: F64) -> float:
    """As `logistic_loss`."""
    heads, total = count_for(batch.classes), 0.0
    for head in range(heads):
        margin = scores[head] if steps.label(batch, i) == head else -scores[head]
        total += min(max(1.0 - margin, 0.0), WORST_LOSS)
    return float(batch.importance[i]) * total / heads


@inline_helper
def square_loss(score: float, amount: float) -> float:
    """Of a regression's one head, clipped."""
    return min((score - amount) ** 2, WORST_LOSS)

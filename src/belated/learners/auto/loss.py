"""The log loss of a censored label, which every expert and mixer minimises.

A *training target* is two likelihoods over the classes: of all that was known about a row `before`
(when it last trained), and `after`. With probabilities p, its loss is

    log(p . before) - log(p . after)

A plain label has all ones before and is one-hot after. A wait to age a has after[y] = S(a | y).
The losses of a row's targets telescope to the log loss of its final label.

In a regression the classes are "an amount" and "the atom", and two outputs follow theirs: the
location m and the log of the scale s of the warped amount z. With r = (m - z) / s, their loss is
Huber's in r, plus log s. Its gradient in m is multiplied by s, so that it has no unit.
`after[LOCATION]` is z, and `after[SCALE]` is 1 if there is one. A correction also takes back
`1 - before[SCALE]` of the gradient at the wrong `before[LOCATION]`.
"""

import math

import numpy as np

from belated.core.arrays import F32
from belated.core.jit.compiled import helper, inline_helper
from belated.learners.auto.workspace import LOCATION, SCALE, Workspace

LOCATION_CURVATURE, SCALE_CURVATURE = 0.8, 1.5  # the mean slopes of `huber`'s two gradients
LEAST_LOG_SCALE = -7.0
_FOR_LOCATION, _FOR_SCALE = 0.5, 0.2  # weights; the first makes its gradient as large as a class's


@inline_helper
def first_output(classes: int) -> int:
    """Of two classes, the first keeps a logit of 0, which halves the work."""
    return 1 if classes <= 2 else 0


@inline_helper
def scale_of(log_scale: float) -> float:
    return math.exp(min(max(log_scale, LEAST_LOG_SCALE), 3.0))


@inline_helper
def huber(r: float) -> tuple[float, float]:
    """The gradients in the location, times the scale, and in the log of the scale. Both are
    bounded, and the second is 0 on average for a Gaussian r."""
    pull = min(max(r, -1.5), 1.5)
    return pull, 0.87 - min(r * pull, 6.0)


@inline_helper
def curvature(work: Workspace, c: int, g: np.float32, log_scale: float, after: F32) -> np.float32:
    """The Hessian that goes with an output's gradient g."""
    if work.has_amounts and c == LOCATION:
        return np.float32(after[SCALE] * _FOR_LOCATION * LOCATION_CURVATURE / scale_of(log_scale))
    if work.has_amounts and c == SCALE:
        return np.float32(after[SCALE] * _FOR_SCALE * SCALE_CURVATURE)
    return np.float32(abs(g) * max(np.float32(1.0) - abs(g), np.float32(0.0)))  # p (1 - p)


@inline_helper
def step_unit(work: Workspace, c: int, logits: F32, scales: float) -> np.float32:
    """What stands for one logit in an output's step: for a location, so many `scales`."""
    if work.has_amounts and c >= LOCATION:
        return np.float32(scales * scale_of(logits[SCALE]) if c == LOCATION else 0.25)
    return np.float32(1.0)


@inline_helper
def loss_gradient(
    work: Workspace, logits: F32, before: F32, after: F32, importance: np.float32, gradient: F32
) -> None:
    if work.has_amounts:
        _amount_gradient(work, logits, before, after, importance, gradient)
    else:
        class_gradient(logits, before, after, importance, work.classes, gradient)


@helper
def _amount_gradient(
    work: Workspace, logits: F32, before: F32, after: F32, importance: np.float32, gradient: F32
) -> None:
    gradient[0] = gradient[1] = 0.0
    if work.classes > 1:
        class_gradient(logits, before, after, importance, 2, gradient)
    scale, undone = scale_of(logits[SCALE]), 1.0 - before[SCALE]
    right = huber((logits[LOCATION] - after[LOCATION]) / scale)
    wrong = huber((logits[LOCATION] - before[LOCATION]) / scale)
    gradient[LOCATION] = importance * _FOR_LOCATION * (after[SCALE] * right[0] - undone * wrong[0])
    gradient[SCALE] = importance * _FOR_SCALE * (after[SCALE] * right[1] - undone * wrong[1])
    if logits[SCALE] < LEAST_LOG_SCALE:  # or equal amounts would push it down for ever
        gradient[SCALE] = min(gradient[SCALE], 0.0)


@inline_helper
def class_gradient(
    logits: F32, before: F32, after: F32, importance: np.float32, classes: int, gradient: F32
) -> None:
    """Write the gradient in the logits: the posterior before, less the posterior after."""
    if classes == 2:
        odds = math.exp(min(max(logits[1] - logits[0], -30.0), 30.0))
        old, new = odds * before[1], odds * after[1]
        gradient[1] = importance * (old / (old + before[0]) - new / (new + after[0]))
        gradient[0] = -gradient[1]
        return
    top, total_before, total_after = -math.inf, 0.0, 0.0
    for c in range(classes):
        top = max(top, logits[c])
    for c in range(classes):
        gradient[c] = math.exp(max(logits[c] - top, -30.0))
        total_before += gradient[c] * before[c]
        total_after += gradient[c] * after[c]
    for c in range(classes):
        gradient[c] *= importance * (before[c] / total_before - after[c] / total_after)

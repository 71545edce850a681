"""Softmax regression on every feature and category, by AdaGrad with forgetting.

For a weight w with the gradient g: G <- 0.9999 G + g^2, and w <- w - rate g / sqrt(G + 1).
"""

import math

import numpy as np

from belated.core import steps
from belated.core.arrays import F32
from belated.core.jit.compiled import helper, inline_helper
from belated.core.state import State, stored
from belated.core.steps import StepBatch
from belated.learners.auto.loss import loss_gradient, step_unit
from belated.learners.auto.workspace import LINEAR, SKIP, Workspace, claim, trains

BIAS_RATE = np.float32(0.3)
_LEARNING_RATE = 0.7  # divided by the root of the row's width
_AMOUNT_STEP = 1.2  # long, so that one expert keeps up with drift


class Linear(State):
    weights: F32 = stored("weights", "slot", "output", 2)  # the last axis is (w, G)
    bias: F32 = stored("bias", "output", 2)


@helper
def run_linear(model: Linear, batch: StepBatch, work: Workspace, until: int) -> None:
    outputs, gradient = work.outputs, work.gradient[LINEAR]
    weights, slot, value = model.weights, batch.slot, batch.value
    for i in range(claim(work, LINEAR, until), until):
        start, stop = batch.start[i], batch.stop[i]
        if batch.kind[i] == steps.RECYCLE:
            clear_recycled(weights, batch, i)
        if work.action[i] == SKIP:
            continue
        logits, importance = work.logits[LINEAR, i], batch.importance[i]
        logits[0] = 0.0
        for c in range(work.first, outputs):
            total = model.bias[c, 0]
            for cell in range(start, stop):
                total += weights[slot[cell], c, 0] * value[cell]
            for k in range(work.recovered[i]):
                total += weights[work.recovered_slot[i, k], c, 0] * work.recovered_value[i, k]
            logits[c] = total
        if trains(work, i) and outputs > 1:
            loss_gradient(work, logits, work.before[i], work.after[i], importance, gradient)
            factor = rate_factor(work, i)
            rate = factor * np.float32(_LEARNING_RATE / math.sqrt(4.0 + stop - start))
            for c in range(work.first, outputs):
                unit = step_unit(work, c, logits, _AMOUNT_STEP)
                adagrad(model.bias[c], gradient[c], unit * factor * BIAS_RATE)
                for cell in range(start, stop):
                    adagrad(weights[slot[cell], c], gradient[c] * value[cell], unit * rate)


@inline_helper
def rate_factor(work: Workspace, i: int) -> np.float32:
    """Slows learning while waits are common: they and labels pull opposite ways, in bursts."""
    return np.float32(0.4 + 0.6 * work.stability[i])


@helper
def clear_recycled(weights: F32, batch: StepBatch, i: int) -> None:
    for k in range(batch.start[i], batch.stop[i]):
        clear(weights[batch.recycled[k]], weights.shape[1])


@helper
def clear(by_class: F32, outputs: int) -> None:
    for c in range(outputs):
        by_class[c, 0] = by_class[c, 1] = 0.0


@inline_helper
def adagrad(pair: F32, gradient: np.float32, rate: np.float32) -> None:
    """Update (w, G) in place. G decays, so that learning never stops."""
    squares = pair[1] = np.float32(0.9999) * pair[1] + gradient * gradient
    pair[0] -= rate * gradient / np.sqrt(squares + np.float32(1.0))

"""Which rows the trees keep, and which of those each tree is fitted to.

Where nearly all rows are easy, as with a rare class, an even sample holds too few of the others.
So both choices favour the rows with large gradients, and weight each by the inverse of its chance.
"""

import numpy as np

from belated.core.arrays import F32
from belated.core.jit.compiled import helper, inline_helper
from belated.core.random import Random, uniform, uniform_of
from belated.core.steps import StepBatch
from belated.learners.auto.experts.replay_buffer import ReplayBuffer, is_correction
from belated.learners.auto.experts.tree_fitting import SAMPLE, TreeScratch
from belated.learners.auto.loss import curvature, loss_gradient
from belated.learners.auto.workspace import SCALE, TREES, Workspace, uncommon_share

MOST_DRAWN = 8 * SAMPLE
_SUBSAMPLE = 0.6  # of the buffer, at most, for one tree
_ALL_KEPT = 16_384  # entries, before any row is left out
_LEAST_CHANCE, _CHANCE_PER_ERROR = 0.08, 16.0


@helper
def weight_if_kept(
    replay: ReplayBuffer, batch: StepBatch, work: Workspace, i: int, error: float
) -> float:
    """Of a new entry; 0 to leave it out. A row's waits share one draw, so they stay together."""
    weight, is_label = float(batch.importance[i]), work.ends_wait[i]
    if replay.count < min(replay.ordinal.size, _ALL_KEPT) or is_correction(batch, work, i):
        return weight
    chance = _LEAST_CHANCE + _CHANCE_PER_ERROR * (error if is_label else uncommon_share(work, i))
    drawn = uniform_of(np.uint64(2 * batch.ordinal[i] + is_label + (1 << 40)))
    return weight / min(chance, 1.0) if drawn < chance else 0.0


@inline_helper
def error_of(work: Workspace, logits: F32, before: F32, after: F32, gradient: F32) -> float:
    """The size of a target's gradient, which it writes."""
    loss_gradient(work, logits, before, after, np.float32(1.0), gradient)
    error = 0.0
    for c in range(work.first, work.outputs):
        error = max(error, abs(gradient[c]))
    return error


@helper
def draw(
    temp: TreeScratch,
    replay: ReplayBuffer,
    margin: F32,
    bias: F32,
    random: Random,
    work: Workspace,
    surplus: float,
) -> None:
    """Draw `surplus` times a sample evenly, thin that, and write its gradients and Hessians."""
    outputs, gradient, size = work.outputs, work.gradient[TREES], temp.entry.size
    drawn = min(int(size * surplus), temp.drawn.size, max(int(replay.count * _SUBSAMPLE), 8))
    stride = replay.count / drawn
    for k in range(drawn):
        entry = temp.drawn[k] = min(int((k + uniform(random)) * stride), replay.count - 1)
        for c in range(outputs):
            temp.logits[c] = margin[c, entry] + bias[c]
            temp.before[c] = 1.0 - replay.ruled_out[entry, c]
        error = error_of(work, temp.logits, temp.before, replay.after[entry], gradient)
        temp.worth[k] = replay.importance[entry] * (error + 1e-6)
        for c in range(work.first, outputs):
            temp.errors[c, k] = gradient[c]
    gain, due = (_gain(temp, drawn), uniform(random)) if drawn > size else (1e30, 0.0)
    temp.size = 0
    for k in range(drawn):  # systematic sampling
        chance = min(gain * temp.worth[k], 1.0)
        due += chance
        if due >= 1.0 and temp.size < size:
            at, weight = temp.size, np.float32(replay.importance[temp.drawn[k]] / chance)
            temp.entry[at], temp.size, due = temp.drawn[k], at + 1, due - 1.0
            log_scale = margin[SCALE, temp.drawn[k]] + bias[SCALE] if work.has_amounts else 0.0
            for c in range(work.first, outputs):
                g, after = temp.errors[c, k], replay.after[temp.drawn[k]]
                temp.gradient[c, at] = weight * g
                temp.hessian[c, at] = weight * curvature(work, c, g, log_scale, after)


@helper
def _gain(temp: TreeScratch, drawn: int) -> float:
    """Such that the chances min(gain worth, 1) add up to nearly a sample."""
    gain = 1e-12
    for _ in range(4):
        expected = 1e-300
        for k in range(drawn):
            expected += min(gain * temp.worth[k], 1.0)
        gain *= temp.entry.size / expected
    return gain

"""Estimates the accuracy and class rates of the rows that await a label, for `stats()` alone.

The estimate is the mean of those rows' posteriors. Its variance is theirs, plus the squared bias
that the answers have lately shown, measured on blocks of labelled rows.
"""

from statistics import NormalDist
from typing import Any

import numpy as np

from belated.core import steps
from belated.core.arrays import F32, F64, I32
from belated.core.jit.compiled import helper, inline_helper
from belated.core.state import State, stored
from belated.core.steps import StepBatch
from belated.learners.auto.delay import row_set
from belated.learners.auto.delay.estimator import DelayEstimator
from belated.learners.auto.delay.evidence import likelihoods
from belated.learners.auto.delay.row_set import RowSet
from belated.learners.auto.mixing.pending_hints import Hints, relevance
from belated.learners.auto.workspace import Workspace

LEVEL = 0.9
_BLOCKS = 16  # that the squared bias is averaged over
_SHORTEST_BLOCK = 32  # labels
_CLASS, _CORRECT = range(2)  # sums about being each class, and (in entry 0) being predicted right


class PendingAccuracy(State):
    pending: RowSet = stored("pending")
    proba: F32 = stored("proba", "row", "output")  # the answer that was given
    # -1 if no class was known.
    predicted: I32 = stored("predicted", "row", least=-1, below="output")

    blocks: int = stored("blocks")
    block_rows: int = stored("block_rows")  # rows answered during the current block
    block_labels: float = stored("block_labels")  # a wait counts as part of a label
    residual: F64 = stored("residual", 2, "output")
    variance: F64 = stored("variance", 2, "output")
    # A block's squared mean error, beyond chance.
    square_bias: F64 = stored("square_bias", 2, "output")


@inline_helper
def note_answer(state: PendingAccuracy, batch: StepBatch, work: Workspace, i: int) -> None:
    row, best = batch.row[i], min(work.classes - 1, 0)
    for c in range(work.classes):
        state.proba[row, c] = batch.proba[i, c]
        best = c if batch.proba[i, c] > batch.proba[i, best] else best
    state.predicted[row] = best
    row_set.add(state.pending, row)
    state.block_rows += 1


@helper
def note_target(
    state: PendingAccuracy, batch: StepBatch, work: Workspace, i: int, hints: Hints
) -> None:
    row, proba = batch.row[i], state.proba[batch.row[i]]
    classes, weight = hints.classes[row], relevance(hints, row)
    if batch.kind[i] != steps.WAIT:
        row_set.discard(state.pending, row)
    if classes <= max(work.label[i], steps.previous_label(batch, i), 1):
        return  # the answer did not know of this class, or of any second one
    before = after = removed = impurity = 0.0
    for c in range(classes):
        before, after = before + proba[c] * work.before[i, c], after + proba[c] * work.after[i, c]
    for c in range(classes):
        old, new = proba[c] * work.before[i, c] / before, proba[c] * work.after[i, c] / after
        removed, impurity = removed + new * new - old * old, impurity + proba[c] * (1.0 - proba[c])
        state.residual[_CLASS, c] += weight * (new - old)
        state.variance[_CLASS, c] += (weight * (new - old)) ** 2
        if c == state.predicted[row]:
            state.residual[_CORRECT, 0] += weight * (new - old)
            state.variance[_CORRECT, 0] += (weight * (new - old)) ** 2
    state.block_labels += weight * min(max(removed / (impurity + 1e-30), -1.0), 1.0)
    length = min(state.pending.count, (batch.ordinal[i] + state.pending.count) // 4)
    if state.block_rows >= length and state.block_labels >= _SHORTEST_BLOCK:
        _close_block(state, work.classes)


@helper
def _close_block(state: PendingAccuracy, classes: int) -> None:
    state.blocks += 1
    window = min(1 + (state.blocks - 1) / 4, _BLOCKS)  # the first blocks were a worse model's
    for kind in range(2):
        for c in range(classes):
            residual, variance = state.residual[kind, c], state.variance[kind, c]
            excess = (residual * residual - variance) / state.block_labels**2
            state.square_bias[kind, c] += (excess - state.square_bias[kind, c]) / window
            state.residual[kind, c] = state.variance[kind, c] = 0.0
    state.block_rows, state.block_labels = 0, 0.0


def describe_pending(
    state: PendingAccuracy, hints: Hints, delays: DelayEstimator, labels: list[str], now: float
) -> dict[str, Any]:
    rows = state.pending.members[: state.pending.count]
    found: dict[str, Any] = {"rows": rows.size, "level": LEVEL, "accuracy": None, "class_rates": {}}
    if rows.size == 0 or len(labels) < 2:
        return found
    classes, known = np.arange(len(labels)), hints.classes[rows, None]
    # A row answered before there were two classes has only today's class rates to go by.
    answers = state.proba[rows][:, classes] * (classes < known)
    posterior = np.where(known > 1, answers, delays.prior[classes])
    impurity = (posterior * (1 - posterior)).sum()
    posterior *= likelihoods(delays, rows, now, len(labels))
    posterior /= posterior.sum(1, keepdims=True)
    # A bias in the answers matters only as far as the wait has left the rows in doubt.
    bias = state.square_bias * ((posterior * (1 - posterior)).sum() / (impurity + 1e-30)) ** 2
    evidence = 1.0 + float(np.median(hints.labels_then[rows]))
    weights = delays.importance[rows] + 1e-30
    for c, label in enumerate(labels):
        found["class_rates"][label] = _interval(posterior[:, c], weights, bias[_CLASS, c], evidence)
    if (correct := posterior[classes == state.predicted[rows, None]]).size:
        weights = weights[state.predicted[rows] >= 0]
        found["accuracy"] = _interval(correct, weights, bias[_CORRECT, 0], evidence)
    return found


def _interval(chances: F64, weights: F32, square_bias: float, evidence: float) -> dict[str, float]:
    """For the share of events that happen. The model's level rests on `evidence` labels."""
    mean = float(np.average(chances, weights=weights))
    each = float(np.average(chances * (1 - chances), weights=weights))
    variance = each / chances.size + max(float(square_bias), each / evidence)
    margin = NormalDist().inv_cdf((1 + LEVEL) / 2) * variance**0.5
    return {"estimate": mean, "low": max(mean - margin, 0.0), "high": min(mean + margin, 1.0)}

"""The weights of rows when only a sample of the pending ones is kept. engine/thinning.py draws it.

A row's *depth* follows from its id, and is over n with the chance 2**(-n / 8). A row stays in
memory while its *rarity* is below its depth, and on disk while its disk rarity is. It then stands
for 2**(rarity / 8) rows, which keeps every sum unbiased (Horvitz and Thompson).
"""

import math

import numpy as np

from belated.core import steps
from belated.core.arrays import F64, I32, U8
from belated.core.jit.compiled import helper, inline_helper
from belated.core.random import uniform_of
from belated.core.state import State, scratch, stored
from belated.core.steps import StepBatch
from belated.engine.join.rows import AWAITS_LABEL, GONE, RAREST, STANDS_FOR, Rows, stands_for
from belated.engine.join.weights import MOST_IMPORTANT

AGE_BINS, SALT = 64, np.uint64(0x5EED)
_LABELS, _SAMPLE = range(2)


class Sampling(State):
    # A label whose row is unknown, and whose depth is at most this, is of a row that was left out.
    gate: int = stored("gate", most=RAREST)
    # For how many rows a label stands of late, less 1: among all labels, and among those in memory.
    usual: F64 = stored("usual", 2)
    counted: F64 = stored("counted", 2)
    completed: F64 = stored("completed", AGE_BINS)  # rows, by the half-octave of their age in rows

    # The changes that are still to be made, from the oldest row.
    next: int = scratch()
    rows: I32 = scratch("change")
    rarity: U8 = scratch("change")
    disk_rarity: U8 = scratch("change")


@inline_helper
def depth_of(id_hash: np.uint64) -> int:
    return int(min(max(math.ceil(-8.0 * math.log2(uniform_of(id_hash ^ SALT) + 1e-99)), 1), RAREST))


@inline_helper
def age_bin(age: int) -> int:
    return min(int((np.float64(age + 1).view(np.int64) >> 51) - 2 * 1023), AGE_BINS - 1)


@inline_helper
def gate(sampling: Sampling, rows: Rows) -> int:
    """It is open again once no pending row stands for another."""
    return sampling.gate if rows.absent > 0.01 else 0


@inline_helper
def note_completion(sampling: Sampling, rows: Rows, row: int) -> None:
    at = age_bin(rows.opened - rows.ordinal[row])
    sampling.completed[at] += stands_for(rows, row) if rows.is_thinned else 1.0
    if rows.is_thinned:
        note_weight(sampling, rows, row, 1.0)


@helper
def note_weight(sampling: Sampling, rows: Rows, row: int, share: float) -> None:
    """Learners see weights over the usual one, so that sampling changes no step size."""
    for which in range(2):
        weight = stands_for(rows, row) if which == _LABELS else STANDS_FOR[rows.rarity[row]]
        if weight > 0.0:
            usual, counted = sampling.usual[which], sampling.counted[which] + share
            most = 8.0 * (1.0 + usual) if counted > 8.0 else math.inf
            sampling.usual[which] += share * (min(weight, most) - 1.0 - usual) / counted
            sampling.counted[which] = min(counted, 256.0)


@helper
def weigh(sampling: Sampling, rows: Rows, row: int, batch: StepBatch, step: int) -> None:
    """Only the rows in memory are revisited, so a wait stands for those on disk too."""
    weight, in_memory = stands_for(rows, row), STANDS_FOR[rows.rarity[row]]
    batch.stands_for[step], batch.weight[step] = weight, rows.weight[row] * weight
    batch.sample_weight[step] = rows.importance[row] * in_memory
    batch.thinning[step] = 1.0 + sampling.usual[_SAMPLE]
    if batch.kind[step] == steps.WAIT and rows.queue[row] == AWAITS_LABEL:
        weight = in_memory
    importance = rows.importance[row] * weight / (1.0 + sampling.usual[_LABELS])
    batch.importance[step] = min(importance, MOST_IMPORTANT)


@inline_helper
def has_waited_for_others(rows: Rows, row: int) -> bool:
    """Whether its waits have stood for rows on disk, whose labels will speak for themselves."""
    return bool(rows.is_thinned and rows.disk_rarity[row] < rows.rarity[row] < GONE)

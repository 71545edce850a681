"""Finds a column that tells when a row's label is due: a wait in any unit, or a time on the clock.

A curve on a column's ranks would learn that only as far as the delays that have ended, and a young
stream's longest waits have not. Each column is scored, in both readings, by how much it shrinks the
geometric mean of the error in log delay, which rewards a class that it fits exactly.
"""

import math

from belated.core.arrays import F32, I32
from belated.core.jit.compiled import helper, inline_helper, rare_helper
from belated.core.state import State, stored
from belated.core.steps import StepBatch

_WAIT, _DEADLINE = range(2)
_EXACT = 0.02  # an error in log delay that counts as none
_MARGIN = 0.3  # in the score, by which a column must beat the present choice


class DueColumn(State):
    slot: I32 = stored("slot", 1, fill=-1, refers="slot")  # the chosen column's, or -1
    is_deadline: bool = stored("is_deadline")
    typical: float = stored("typical")  # the mean log of its waits, when it was chosen
    delays: int = stored("delays")
    samples: int = stored("samples")
    class_samples: F32 = stored("class_samples", "output")
    mean: F32 = stored("mean", "output")  # of log delay
    centre: F32 = stored("centre", "dense", 2, "output")  # of log (delay / wait); 0 before any
    score: F32 = stored("score", "dense", 2)


@inline_helper
def value(due: DueColumn, batch: StepBatch, i: int) -> float:
    """The wait that the row's due column tells, in its own unit; -1 without one."""
    slot = due.slot[0]
    for cell in range(batch.start[i], batch.stop[i] if slot >= 0 else 0):
        if batch.slot[cell] == slot:
            return float(max(batch.raw[cell] - due.is_deadline * batch.opened[i], 0.0))
    return -1.0


@inline_helper
def is_sampled(due: DueColumn) -> bool:
    """Count a delay, and say whether to score the columns on it."""
    due.delays += 1
    return due.delays % (1 if due.delays < 1024 else 8 if due.delays < 16_384 else 32) == 0


@helper
def score(due: DueColumn, index: I32, batch: StepBatch, i: int, delay: float, label: int) -> None:
    """`index` gives each slot's dense column."""
    due.samples += 1
    due.class_samples[label] = min(due.class_samples[label] + 1.0, 32.0)
    actual, rate, kept = math.log(delay), 1.0 / due.class_samples[label], 1.0 - _averaging(due)
    plain = abs(actual - due.mean[label]) + _EXACT
    due.mean[label] += rate * (actual - due.mean[label])
    for j in range(due.score.shape[0]):
        due.score[j, _WAIT] *= kept
        due.score[j, _DEADLINE] *= kept
    for cell in range(batch.start[i], batch.stop[i] if rate < 1.0 else 0):
        j = index[batch.slot[cell]] if batch.slot[cell] == batch.column[cell] else -1
        for reading in range(2 if j >= 0 else 0):
            wait, centre = batch.raw[cell] - reading * batch.opened[i], due.centre[j, reading]
            if wait > 0.0:
                error = actual - math.log(wait) - centre[label]
                if centre[label] == 0.0:
                    centre[label] = error if error != 0.0 else 1e-9
                else:
                    due.score[j, reading] += (1.0 - kept) * math.log(plain / (abs(error) + _EXACT))
                    centre[label] += rate * error


@helper
def choose(due: DueColumn, index: I32, slots: I32, label: int) -> bool:
    """Returns whether the choice has changed. `slots` is the inverse of `index`."""
    chosen = index[due.slot[0]] if due.slot[0] >= 0 else -1
    present = due.score[chosen, int(due.is_deadline)] if chosen >= 0 else 0.0
    is_dropped = due.slot[0] >= 0 and present <= 0.0
    best, best_j, best_reading = present + _MARGIN + 2.0 * math.sqrt(_averaging(due)), -1, 0
    for j in range(slots.size):
        for reading in range(2 if slots[j] >= 0 else 0):
            if due.score[j, reading] > best and due.centre[j, reading, label] != 0.0:
                best, best_j, best_reading = due.score[j, reading], j, reading
    if best_j >= 0:
        due.slot[0], due.is_deadline = slots[best_j], best_reading == _DEADLINE
        due.typical = due.mean[label] - due.centre[best_j, best_reading, label]
    elif is_dropped:
        due.slot[0] = -1
    return bool(best_j >= 0 or is_dropped)


@rare_helper
def forget_column(due: DueColumn, j: int) -> None:
    for reading in range(2):
        due.score[j, reading] = 0.0
        for c in range(due.mean.size):
            due.centre[j, reading, c] = 0.0


@inline_helper
def _averaging(due: DueColumn) -> float:
    return 1.0 / min(due.samples, 256)

"""A row that the model holds, put to the learner again as a question."""

import math

from belated.core import steps
from belated.core.arrays import U64
from belated.core.jit.compiled import helper, kernel
from belated.core.random import scramble
from belated.core.steps import StepBatch
from belated.engine.features.scaling import scaled
from belated.engine.history.history import _append
from belated.engine.join import cells, rows
from belated.engine.join.rows import AWAITS_LABEL
from belated.engine.join.state import Join, find_offset


@kernel
def find_pending(join: Join, id_hash: U64) -> int:
    """The row with this id if it awaits its label, or else -1."""
    row = rows.find(join.rows, scramble(id_hash[0])) if join.rows.opened > 0 else -1
    return row if row >= 0 and join.rows.queue[row] == AWAITS_LABEL else -1


@kernel
def ask_again(join: Join, batch: StepBatch, row: int, hides_own: bool) -> None:
    load(join, batch, row, hides_own)


@kernel
def keep_query(batch: StepBatch) -> None:
    """Of a recalled row's steps, which the scorer has taken, make the question the only one."""
    i = 0
    while batch.kind[i] != steps.QUERY:
        i += 1
    batch.start[0], batch.stop[0], batch.opened[0] = batch.start[i], batch.stop[i], batch.opened[i]
    batch.count, batch.cells, batch.offset_slot[0] = 1, batch.stop[0], batch.offset_slot[i]
    set_query(batch, 0)


@helper
def load(join: Join, batch: StepBatch, row: int, hides_own: bool) -> None:
    """Make it the batch's only step, on today's scales and with the history that it had.

    `hides_own` leaves out the categories that first came with it, such as a serial number. What
    has been learned of those is the row's own label.
    """
    vocabulary, store = join.vocabulary, join.rows
    batch.cells = kept = 0
    cells.load(store.cells, row, vocabulary, batch)
    for cell in range(batch.cells):
        slot, column, raw = batch.slot[cell], batch.column[cell], batch.raw[cell]
        if slot == column or not (hides_own and vocabulary.born[slot] == store.cells.stamp[row]):
            batch.slot[kept], batch.column[kept], batch.raw[kept] = slot, column, raw
            batch.value[kept] = scaled(vocabulary.scales, slot, raw) if slot == column else 1.0
            kept += 1
    batch.count, batch.start[0] = 1, 0
    batch.cells = batch.stop[0] = kept
    batch.ordinal[0], batch.time[0], batch.opened[0] = store.opened, join.clock.now, store.time[row]
    find_offset(join, batch, 0)
    set_query(batch, 0)
    for kind in range(join.history.gap.size):
        _append(join.history.frozen[row, kind], kind, vocabulary, batch, 0)


@helper
def set_query(batch: StepBatch, i: int) -> None:
    """Of a row that has not waited, at the time of the batch's first step."""
    batch.kind[i], batch.row[i], batch.age[i] = steps.QUERY, -1, 0.0
    batch.target[i] = batch.previous[i] = math.nan
    batch.ordinal[i], batch.time[i] = batch.ordinal[0], batch.time[0]
    batch.opened[i], batch.offset_slot[i] = batch.opened[0], batch.offset_slot[0]

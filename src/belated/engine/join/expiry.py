"""What the join does between events: time-outs, evictions, revisits and held labels."""

import math

from belated.core import steps
from belated.core.jit.compiled import helper, inline_helper
from belated.core.steps import StepBatch
from belated.engine.inputs.inbox import Inbox
from belated.engine.join import bursts, cells, dates, notices, rows
from belated.engine.join.rows import (
    AWAITS_FEATURES,
    AWAITS_LABEL,
    COMPLETED,
    DEFAULTED,
    Rows,
    queue_bytes,
)
from belated.engine.join.state import Join, batch_has_room, emit


@inline_helper
def run_due(join: Join, events: Inbox, batch: StepBatch) -> bool:
    """Do all that is due. Returns False if the batch filled up first."""
    store = join.rows
    while True:
        kind, row = _next_due(join)
        if row < 0:
            return True
        if not batch_has_room(join, events, batch):
            return False
        if join.bursts.held > 0 and bursts.is_held(store, row):
            if kind == steps.WAIT:
                rows.note_revisit(store, row)
            else:  # also in place of a time-out or an eviction
                release_row(join, batch, row)
            continue
        start = batch.cells
        has_default = store.queue[row] == AWAITS_LABEL and not math.isnan(join.default_target)
        if kind == steps.DEFAULT and not has_default:
            kind = steps.DROP
            join.counts.expired += 1
            if store.queue[row] == AWAITS_LABEL:
                notices.notify(join, batch, notices.EXPIRED, join.clock.now - store.time[row])
            if dates.are_kept(join.dates):  # the clock may have leapt far past the time-out
                watched_until = store.time[row] + join.clock.timeout - join.clock.offset
                dates.note(join.dates, row, dates.ENDED, watched_until, False)
        elif kind == steps.DROP:
            join.counts.evicted += 1
            notices.notify(join, batch, notices.EVICTED, join.clock.now - store.time[row])
        if steps.frees_row(kind):
            load_if_censored(join, batch, row)
            rows.discard(store, row)
            if rows.is_censored(store, row):
                continue  # the learner let go of it then
        else:
            cells.load(store.cells, row, join.vocabulary, batch)
            if kind == steps.RELEASE:  # only passed on the way
                kind, store.cursor[0] = steps.WAIT, store.newer[row]
            elif kind == steps.WAIT:
                rows.note_revisit(store, row)
            else:
                join.counts.defaulted += 1
                store.target[row] = join.default_target
                rows.dequeue(store, row)
                rows.enqueue(store, row, DEFAULTED)
        emit(join, batch, kind, row, start)


@inline_helper
def load_if_censored(join: Join, batch: StepBatch, row: int) -> None:
    """How long a duration's row was watched is something to learn from, given its features."""
    if dates.are_kept(join.dates) and join.rows.queue[row] == AWAITS_LABEL:
        cells.load(join.rows.cells, row, join.vocabulary, batch)


@inline_helper
def _next_due(join: Join) -> tuple[int, int]:
    """A step that is due (DEFAULT for any time-out) and its row, which is -1 if none is."""
    store = join.rows
    completed, defaulted = queue_bytes(store, COMPLETED), queue_bytes(store, DEFAULTED)
    if completed + defaulted > join.finished_limit:
        # A default label is the likelier to be corrected, so those rows get two thirds.
        return steps.FORGET, store.oldest[DEFAULTED if defaulted > 2 * completed else COMPLETED]
    row = overdue(join)
    if row >= 0:
        return steps.DEFAULT, row
    pending = queue_bytes(store, AWAITS_LABEL) + queue_bytes(store, AWAITS_FEATURES)
    if pending > join.pending_limit:
        return steps.DROP, _oldest_pending(store)
    row = _next_to_release(join) if join.bursts.is_releasing else -1
    if row >= 0:
        return steps.RELEASE, row
    if join.revisits and store.revisited_at < store.opened:
        return steps.WAIT, rows.due_for_revisit(store)
    return steps.TICK, -1


@helper
def _next_to_release(join: Join) -> int:
    store, burst = join.rows, join.bursts
    while store.cursor[0] >= 0 and (burst.revisits_all or burst.held > 0):
        row = store.cursor[0]
        if burst.revisits_all or bursts.is_held(store, row):
            return int(row)
        store.cursor[0] = store.newer[row]
    burst.is_releasing = False
    return -1


@helper
def release_row(join: Join, batch: StepBatch, row: int) -> None:
    start = batch.cells
    join.bursts.held -= 1
    cells.load(join.rows.cells, row, join.vocabulary, batch)
    rows.dequeue(join.rows, row)
    rows.enqueue(join.rows, row, COMPLETED)
    emit(join, batch, steps.RELEASE, row, start)


@inline_helper
def overdue(join: Join) -> int:
    if math.isinf(join.clock.timeout):
        return -1
    row = _oldest_pending(join.rows)
    return row if row >= 0 and join.clock.now - join.rows.time[row] > join.clock.timeout else -1


@helper
def _oldest_pending(store: Rows) -> int:
    one, other = store.oldest[AWAITS_LABEL], store.oldest[AWAITS_FEATURES]
    is_other = one < 0 or (other >= 0 and store.ordinal[other] < store.ordinal[one])
    return int(other if is_other else one)

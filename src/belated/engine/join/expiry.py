"""What the join does between events: time-outs, thinning, revisits and held labels."""

import math

from belated.core import steps
from belated.core.jit.compiled import helper, inline_helper, rare_helper
from belated.core.steps import StepBatch
from belated.engine.inputs.inbox import Inbox
from belated.engine.join import bursts, cells, dates, dock, notices, parking, rows, sampling
from belated.engine.join.dock import NOT_FETCHED, NOT_THERE
from belated.engine.join.rows import (
    AWAITS_FEATURES,
    AWAITS_LABEL,
    COMPLETED,
    DEFAULTED,
    GONE,
    Rows,
    queue_bytes,
)
from belated.engine.join.state import (
    BATCH_FULL,
    DONE,
    NEEDS_FETCH,
    NEEDS_PURGE,
    NEEDS_ROOM,
    NEEDS_THINNING,
    Join,
    batch_has_room,
    dock_has_room,
    emit,
    emit_change,
    excess_pending,
    store_has_room,
)

_OVERFULL = -1  # in place of a step
_DEFAULT_SHARE = 1 / 16  # what a default label counts for in the usual weight: it tells less


@inline_helper
def run_due(join: Join, events: Inbox, batch: StepBatch) -> int:
    """Do all that is due. Returns DONE, or why it stopped."""
    store, has_disk = join.rows, dock.is_active(join.parked)
    while True:
        if has_disk and join.parked.dock.guest:
            parking.send_back(join, batch)
        kind, row = _next_due(join)
        if kind == _OVERFULL:
            return NEEDS_THINNING
        entry = NOT_THERE
        if has_disk:
            kind, entry = _next_on_disk(join, kind, row)
            if entry == NOT_FETCHED or (
                (row >= 0 or entry >= 0) and not dock_has_room(join, events)
            ):
                return NEEDS_FETCH
        if row < 0 and entry < 0:
            return NEEDS_PURGE if has_disk and parking.is_purge_due(join) else DONE
        if not batch_has_room(join, events, batch):
            return BATCH_FULL
        if entry >= 0:
            if not store_has_room(join, events):
                return NEEDS_ROOM
            row = parking.recall(join, batch, entry)
        if kind == steps.REWEIGHT:
            _thin(join, batch, row)
        elif join.bursts.held > 0 and bursts.is_held(store, row):
            if kind == steps.WAIT:
                rows.note_revisit(store, row)
            else:  # also in place of a time-out or an eviction
                release_row(join, batch, row)
        elif kind == steps.FORGET:
            _forget(join, batch, row)
        elif kind == steps.DEFAULT:
            _time_out(join, batch, row)
        else:
            start = batch.cells
            cells.load(store.cells, row, join.vocabulary, batch)
            if kind == steps.RELEASE:  # only passed on the way
                store.cursor[0] = store.newer[row]
            else:
                rows.note_revisit(store, row)
            emit(join, batch, steps.WAIT, row, start)


@inline_helper
def _forget(join: Join, batch: StepBatch, row: int) -> None:
    parked = join.parked
    if dock.is_active(parked) and parked.waiting_bytes + parked.finished_bytes < parked.limit:
        parking.park(join, batch, row)
        return
    rows.discard(join.rows, row)
    if not rows.is_censored(join.rows, row):  # or the learner let go of it then
        emit(join, batch, steps.FORGET, row, batch.cells)


@helper
def _time_out(join: Join, batch: StepBatch, row: int) -> None:
    store = join.rows
    if store.queue[row] == AWAITS_LABEL and not math.isnan(join.default_target):
        withdraw_waits(join, batch, row)
        start = batch.cells
        cells.load(store.cells, row, join.vocabulary, batch)
        join.counts.defaulted += 1
        store.target[row] = join.default_target
        if store.is_thinned:
            sampling.note_weight(join.sampling, store, row, _DEFAULT_SHARE)
        rows.dequeue(store, row)
        rows.enqueue(store, row, DEFAULTED)
        emit(join, batch, steps.DEFAULT, row, start)
        return
    join.counts.expired += 1
    if store.queue[row] == AWAITS_LABEL:
        notices.notify(join, batch, notices.EXPIRED, join.clock.now - store.time[row])
    if dates.are_kept(join.dates):  # the clock may have leapt far past the time-out
        watched_until = store.time[row] + join.clock.timeout - join.clock.offset
        dates.note(join.dates, row, dates.ENDED, watched_until, False)
    start = load_if_censored(join, batch, row)
    if join.parked.dock.guest:
        parking.delete_guest(join)
    else:
        rows.discard(store, row)
    emit(join, batch, steps.DROP, row, start)


@rare_helper
def _thin(join: Join, batch: StepBatch, row: int) -> None:
    """Make the next of the changes that engine/thinning.py has planned."""
    store, plan, before = join.rows, join.sampling, rows.stands_for(join.rows, row)
    store.rarity[row], store.disk_rarity[row] = plan.rarity[plan.next], plan.disk_rarity[plan.next]
    plan.next += 1
    store.absent += rows.stands_for(store, row) - before
    emit_change(join, batch, steps.REWEIGHT, row, batch.cells, before)
    if store.rarity[row] == GONE and store.disk_rarity[row] < GONE:
        parking.park(join, batch, row)
    elif store.rarity[row] == GONE:
        join.counts.evicted += 1
        rows.discard(store, row)
        notices.notify(join, batch, notices.EVICTED, kept_share(join))
        emit(join, batch, steps.DROP, row, batch.cells)


@helper
def kept_share(join: Join) -> float:
    """Of the rows that would be pending if there were room for all."""
    in_memory, on_disk = join.rows.length, join.parked.waiting
    kept = in_memory[AWAITS_LABEL] + in_memory[AWAITS_FEATURES] + on_disk[0] + on_disk[1]
    return (
        float((kept + 1e-9) / (kept + 1e-9 + join.rows.absent)) if join.rows.absent > 0.01 else 1.0
    )


@inline_helper
def withdraw_waits(join: Join, batch: StepBatch, row: int) -> None:
    """Call before the step that ends a row's wait and trains on it."""
    if join.revisits and sampling.has_waited_for_others(join.rows, row):
        start = batch.cells
        cells.load(join.rows.cells, row, join.vocabulary, batch)
        emit_change(join, batch, steps.WAIT, row, start, 0.0)


@inline_helper
def load_if_censored(join: Join, batch: StepBatch, row: int) -> int:
    """How long a duration's row was watched is something to learn from, given its features.

    Returns where its cells start.
    """
    if not (dates.are_kept(join.dates) and join.rows.queue[row] == AWAITS_LABEL):
        return batch.cells
    withdraw_waits(join, batch, row)
    start = batch.cells
    cells.load(join.rows.cells, row, join.vocabulary, batch)
    return start


@inline_helper
def _next_due(join: Join) -> tuple[int, int]:
    """A step that is due (DEFAULT for any time-out) and its row, which is -1 if none is."""
    store = join.rows
    if join.sampling.next < join.sampling.rows.size:
        return steps.REWEIGHT, join.sampling.rows[join.sampling.next]
    completed, defaulted = queue_bytes(store, COMPLETED), queue_bytes(store, DEFAULTED)
    excess = excess_pending(join)
    if completed + defaulted > join.finished_limit - min(excess, join.finished_limit // 2):
        # A default label is the likelier to be corrected, so those rows get two thirds.
        return steps.FORGET, store.oldest[DEFAULTED if defaulted > 2 * completed else COMPLETED]
    row = overdue(join)
    if row >= 0:
        return steps.DEFAULT, row
    if excess > join.finished_limit // 2:
        if join.bursts.held == join.parked.held:
            return _OVERFULL, -1
        if not join.bursts.is_releasing:  # held labels cannot be sampled, so they are learned first
            bursts.release(join.bursts, store)
    if join.bursts.is_releasing:
        row = _next_to_release(join)
        if join.bursts.is_releasing:
            return steps.RELEASE, row
    if join.revisits and store.revisited_at < store.opened:
        waiting = store.length[AWAITS_LABEL] + join.parked.waiting[AWAITS_LABEL] + store.absent
        return steps.WAIT, rows.due_for_revisit(store, waiting)
    return steps.TICK, -1


@helper
def _next_on_disk(join: Join, kind: int, row: int) -> tuple[int, int]:
    """The step and the entry that go before those of the rows in memory, if any do."""
    if kind == steps.REWEIGHT or kind == steps.FORGET:
        return kind, NOT_THERE
    its_kind, entry = steps.DEFAULT, parking.next_overdue(join)
    if entry == NOT_THERE and kind == steps.RELEASE and join.bursts.is_releasing:
        its_kind, entry = steps.RELEASE, parking.next_held(join)
    if entry >= 0 and its_kind == kind and row >= 0:
        ordinals = join.rows.ordinal
        entry = NOT_THERE if ordinals[row] < ordinals[join.parked.dock.row[entry]] else entry
    return (its_kind if entry >= 0 else kind), entry


@helper
def _next_to_release(join: Join) -> int:
    store, burst = join.rows, join.bursts
    while store.cursor[0] >= 0 and (burst.revisits_all or burst.held > 0):
        row = store.cursor[0]
        if burst.revisits_all or bursts.is_held(store, row):
            return int(row)
        store.cursor[0] = store.newer[row]
    burst.is_releasing = join.parked.held > 0
    return -1


@helper
def release_row(join: Join, batch: StepBatch, row: int) -> None:
    withdraw_waits(join, batch, row)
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

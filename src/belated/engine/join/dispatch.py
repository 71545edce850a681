"""The join by id: events in, steps out.

`run` stops early whenever the batch or an array is full, and carries on where it stopped once
Python has made room. Nothing it decides depends on where that happens.
"""

import math

import numpy as np

from belated.core import steps
from belated.core.jit.compiled import helper, inline_helper, kernel, rare_helper
from belated.core.random import scramble
from belated.core.steps import StepBatch
from belated.engine import hash_table
from belated.engine.features.vocabulary import encode
from belated.engine.hash_table import ABSENT
from belated.engine.history import history
from belated.engine.inputs import inbox
from belated.engine.inputs.inbox import Inbox
from belated.engine.join import bursts, cells, clock, dates, dock, notices, parking, rows, sampling
from belated.engine.join.expiry import (
    load_if_censored,
    overdue,
    release_row,
    run_due,
    withdraw_waits,
)
from belated.engine.join.rows import (
    AWAITS_FEATURES,
    AWAITS_LABEL,
    COMPLETED,
    DEFAULTED,
    FINGERPRINT,
    Rows,
)
from belated.engine.join.state import (
    BATCH_FULL,
    DONE,
    FEATURES_DROPPED,
    NAMES_ARE_DUE,
    NEEDS_COMPACTION,
    NEEDS_FETCH,
    NEEDS_ROOM,
    NEW_OVERFLOW,
    NO_FEATURES,
    ROWS_BEFORE_NAMES,
    ROWS_EVICTED,
    SLOTS_RECYCLED,
    Join,
    batch_has_room,
    dock_has_room,
    emit,
    emit_change,
    is_crowded,
    is_fragmented,
    store_has_room,
)
from belated.engine.join.weights import importance


@kernel
def run(join: Join, events: Inbox, batch: StepBatch) -> int:
    """Apply events from the cursor on. Returns DONE, or why it stopped."""
    if batch.count > 0:
        return BATCH_FULL  # left over by an interrupt
    if events.restarts[0]:
        events.cursor = events.answered = 0
        events.stop, events.clock_moved, events.restarts[0] = 1, False, False
    while True:
        outcome = run_due(join, events, batch)
        if outcome != DONE:
            return outcome
        if is_fragmented(join):
            return NEEDS_COMPACTION
        at = events.cursor
        if at == events.stop:
            overflows = join.overflows
            join.overflows = (
                ROWS_EVICTED * (join.counts.evicted > 0)
                + SLOTS_RECYCLED * (join.vocabulary.recycled > 0)
                + FEATURES_DROPPED * (join.vocabulary.dropped > 0)
                + NAMES_ARE_DUE * (join.checks_names and join.vocabulary.stamp >= ROWS_BEFORE_NAMES)
            )
            return NEW_OVERFLOW if join.overflows != overflows else DONE
        if not batch_has_room(join, events, batch):
            return BATCH_FULL
        kind = events.kind[at]
        has_disk = dock.is_active(join.parked) and kind != inbox.QUERY and kind != inbox.ADVANCE
        if has_disk and not (at < join.parked.dock.until and dock_has_room(join, events)):
            return NEEDS_FETCH
        if kind == inbox.QUERY:
            _query(join, events, batch)
        elif kind == inbox.QUERY_ROW:
            if has_disk and not store_has_room(join, events):
                return NEEDS_ROOM
            _query_row(join, events, batch)
        elif kind == inbox.ADVANCE:
            if not events.clock_moved:
                _move_clock(join, events, batch)
                join.parked.purge_at = -1
                if join.bursts.held > 0:
                    bursts.release(join.bursts, join.rows)
                continue
            emit(join, batch, steps.TICK, -1, batch.cells)
        else:
            if not store_has_room(join, events):
                return NEEDS_ROOM
            hash_table.prefetch_bucket(
                join.rows.ids, scramble(events.id_hash[min(at + 8, events.stop - 1)])
            )
            row = rows.find(join.rows, _id(events))
            if row < 0 and has_disk and parking.find(join, _id(events)) >= 0:
                row = parking.recall(join, batch, parking.find(join, _id(events)))
            if not events.clock_moved:
                if row >= 0 and _answer_repeat(join, events, batch, row):
                    events.cursor += 1
                    continue
                _tick(join, events, batch, row)
                if overdue(join) >= 0 or (has_disk and parking.may_be_overdue(join)):
                    continue  # time-outs go first, and may take this very row
            if join.bursts.held > 0:
                if row >= 0 and bursts.is_held(join.rows, row):
                    release_row(join, batch, row)
                    continue
                if kind == inbox.FEATURES and not bursts.goes_on(join.bursts, join.clock.now):
                    bursts.release(join.bursts, join.rows)
                    continue
            if kind == inbox.FEATURES:
                if join.bursts.run > 0:
                    bursts.note_row(join.bursts, join.clock.now)
                _observe(join, events, batch, row)
            elif math.isnan(events.targets[events.source[at]]):
                _censor(join, events, batch, row)
            else:
                _label(join, events, batch, row)
        events.cursor += 1
        events.clock_moved = False


@helper
def _answer_repeat(join: Join, events: Inbox, batch: StepBatch, row: int) -> bool:
    store, source = join.rows, events.source[events.cursor]
    if events.kind[events.cursor] == inbox.LABEL:
        target = events.targets[source]
        if math.isnan(target):  # censoring changes nothing once a real label is here
            is_waiting = store.queue[row] == AWAITS_LABEL and math.isnan(store.target[row])
            if is_waiting or store.queue[row] == DEFAULTED:
                return False
        elif store.queue[row] == DEFAULTED or store.target[row] != target:
            return False
    elif _changes_weight(store, row, events) or _was_censored_first(store, row):
        return False
    elif store.queue[row] != AWAITS_FEATURES and cells.adds_nothing(
        store.cells, row, join.vocabulary, events, source, batch
    ):
        _report(events, batch, emit(join, batch, steps.REPEAT, row, batch.cells))
    else:
        return False
    join.counts.repeats += 1
    return True


@inline_helper
def _tick(join: Join, events: Inbox, batch: StepBatch, row: int) -> None:
    if join.clock.counts_rows:
        is_new = row == ABSENT or (row >= 0 and join.rows.queue[row] == AWAITS_FEATURES)
        is_observed = is_new and events.kind[events.cursor] == inbox.FEATURES
        clock.tick(join.clock, join.clock.now + is_observed)
    elif clock.is_usual(join.clock, events.time[events.cursor]):
        clock.tick(join.clock, events.time[events.cursor] + join.clock.offset)
    else:
        _move_clock(join, events, batch)
    events.clock_moved = True


@rare_helper
def _move_clock(join: Join, events: Inbox, batch: StepBatch) -> None:
    """For `advance`, and for times that may be wrong."""
    store, time = join.rows, events.time[events.cursor]
    witnesses, ignored, offset = join.clock.witnesses, join.clock.jumps_ignored, join.clock.offset
    if events.kind[events.cursor] == inbox.ADVANCE:
        misdated = clock.vouch(join.clock, time, store.opened)
        notices.notify(join, batch, notices.ADVANCED, float(store.length[AWAITS_LABEL]))
    else:
        is_row = events.kind[events.cursor] == inbox.FEATURES
        misdated = clock.follow(join.clock, time, store.opened, is_row)
    if join.clock.jumps_ignored > ignored:
        notices.notify(join, batch, notices.IGNORED, join.clock.offset)
    elif join.clock.witnesses < witnesses or join.clock.offset != offset:
        notices.notify(join, batch, notices.BELIEVED, join.clock.offset)
    elif join.clock.witnesses > witnesses:
        notices.notify(join, batch, notices.DOUBTED, time)
    if misdated < store.opened:
        for queue in range(AWAITS_FEATURES + 1):
            row = store.newest[queue]
            if row >= 0 and store.is_thinned and store.rarity[row] == rows.GONE:  # a guest
                row = store.older[row]
            while row >= 0 and store.ordinal[row] >= misdated:
                store.time[row] = min(join.clock.now, join.clock.jumped_to)
                row = store.older[row]
    events.clock_moved = True


@helper
def _observe(join: Join, events: Inbox, batch: StepBatch, row: int) -> None:
    store, vocabulary, source = join.rows, join.vocabulary, events.source[events.cursor]
    if history.is_on(join.history):
        time = clock.own_time(join.clock, events.time[events.cursor])
        history.read_ids(join.history, vocabulary, events, source, time)
    if row == FINGERPRINT or (row >= 0 and store.queue[row] >= COMPLETED):
        join.counts.features_too_late += row < 0 or not _was_censored_first(store, row)
        start = batch.cells
        encode(vocabulary, events, source, batch, False)
        if row >= 0:
            start = cells.merge(store.cells, row, vocabulary, batch, start)
        _report(events, batch, emit(join, batch, steps.QUERY, -1, start))
        return
    start, recycles = batch.cells, batch.recycles
    digest = encode(vocabulary, events, source, batch, True)
    if batch.recycles > recycles:
        step = emit(join, batch, steps.RECYCLE, -1, start)
        batch.start[step], batch.stop[step] = recycles, batch.recycles
    if row == ABSENT:
        row = rows.create(store, _id(events), join.clock.now)
        kind, queue = steps.OPEN, AWAITS_LABEL
    elif store.queue[row] == AWAITS_FEATURES:
        sampling.note_completion(join.sampling, store, row)
        rows.dequeue(store, row)
        kind, queue = steps.MERGE, COMPLETED
    else:
        join.counts.merged += 1
        start = cells.merge(store.cells, row, vocabulary, batch, start)
        store.blocks[AWAITS_LABEL] -= cells.blocks_for(store.cells.count[row])
        store.blocks[AWAITS_LABEL] += cells.blocks_for(batch.cells - start)
        cells.release(store.cells, row)
        kind, queue = steps.MERGE, -1  # it keeps its place
    if queue >= 0 or _changes_weight(store, row, events):
        weight = _given_weight(events)
        weight = 1.0 if math.isnan(weight) else np.float64(np.float32(weight))
        join.weights.vary |= weight != 1.0
        store.weight[row] = weight
        store.importance[row] = importance(join.weights, weight)
    if dates.are_kept(join.dates):
        _note_date(join, events, row, dates.BEGAN, kind == steps.OPEN)
    cells.store(store.cells, row, batch, start, vocabulary.stamp)
    store.cells.digest[row] = digest
    join.widest = max(join.widest, batch.cells - start)
    if queue >= 0:
        rows.enqueue(store, row, queue)
    stop, batch.is_crowded[batch.count] = batch.cells, is_crowded(join)
    _report(events, batch, emit(join, batch, kind, row, start))
    if queue == COMPLETED:
        batch.cells = stop  # each step adds the row's history
        join.counts.completed += 1
        emit_change(join, batch, steps.COMPLETE, row, start, store.target[row])


@inline_helper
def _given_weight(events: Inbox) -> float:
    return events.weight[events.source[events.cursor]] if events.weight.size else math.nan


@inline_helper
def _changes_weight(store: Rows, row: int, events: Inbox) -> bool:
    weight = _given_weight(events)
    return not math.isnan(weight) and np.float32(weight) != store.weight[row]


@helper
def _label(join: Join, events: Inbox, batch: StepBatch, row: int) -> None:
    store, counts, gate = join.rows, join.counts, sampling.gate(join.sampling, join.rows)
    if row < 0 and gate > 0 and sampling.depth_of(_id(events)) <= gate:
        _pass_over(join, events, batch, row)
        return
    if row == FINGERPRINT or (row >= 0 and rows.is_censored(store, row)):
        counts.too_late += 1
        if row == FINGERPRINT:
            target = events.targets[events.source[events.cursor]]
            notices.notify(join, batch, notices.TOO_LATE, target)
        return
    is_new = row == ABSENT
    if is_new:
        counts.label_first += 1
        row = rows.create(store, _id(events), join.clock.now)
        if gate > 0:
            store.rarity[row] = gate
        rows.enqueue(store, row, AWAITS_FEATURES)
    if dates.are_kept(join.dates):
        _note_date(join, events, row, dates.ENDED, is_new)
    target, previous = events.targets[events.source[events.cursor]], store.target[row]
    queue, start = store.queue[row], batch.cells
    store.target[row] = target
    counts.corrected += not math.isnan(previous) and previous != target
    counts.confirmed += previous == target
    kind = steps.LABEL_FIRST
    if queue != AWAITS_FEATURES:
        kind = steps.COMPLETE if queue == AWAITS_LABEL else steps.CORRECT
        if queue == AWAITS_LABEL:
            counts.completed += 1
            sampling.note_completion(join.sampling, store, row)
            if join.bursts.is_on and _should_hold(join, row):
                join.bursts.held += 1
                emit(join, batch, steps.HOLD, row, start)
                return
            withdraw_waits(join, batch, row)
            start = batch.cells
        cells.load(store.cells, row, join.vocabulary, batch)
        rows.dequeue(store, row)
        rows.enqueue(store, row, COMPLETED)
    emit_change(join, batch, kind, row, start, previous)


@inline_helper
def _should_hold(join: Join, row: int) -> bool:
    parked, ordinal = join.parked, join.rows.ordinal[row]
    follows = dock.is_active(parked) and ordinal == parked.last_labelled + 1
    parked.last_labelled = ordinal if dock.is_active(parked) else 0
    return bursts.should_hold(join.bursts, join.rows, row, join.clock.now, follows)


@helper
def _pass_over(join: Join, events: Inbox, batch: StepBatch, row: int) -> None:
    """If the label has come first, its row must not wait for it."""
    join.counts.unsampled += 1
    if row == ABSENT:
        rows.remember(join.rows, _id(events))
    notices.notify(join, batch, notices.UNSAMPLED, events.targets[events.source[events.cursor]])


@rare_helper
def _censor(join: Join, events: Inbox, batch: StepBatch, row: int) -> None:
    """The row is kept among the finished ones, so that repeats are still known."""
    store = join.rows
    if row == FINGERPRINT:
        join.counts.too_late += 1
        return
    join.counts.censored += 1
    if row == ABSENT:
        row = rows.create(store, _id(events), join.clock.now)
        store.cells.stamp[row] = NO_FEATURES
    else:
        if dates.are_kept(join.dates):
            time = clock.own_time(join.clock, events.time[events.cursor])
            dates.note(join.dates, row, dates.ENDED, time, False)
        default, store.target[row] = store.target[row], math.nan
        kind = steps.FORGET if store.queue[row] == DEFAULTED else steps.DROP
        start = load_if_censored(join, batch, row)
        emit_change(join, batch, kind, row, start, default)
        rows.dequeue(store, row)
    rows.enqueue(store, row, COMPLETED)


@rare_helper
def _note_date(join: Join, events: Inbox, row: int, which: int, is_new: bool) -> None:
    """A row that ended before it began has no duration to learn or to score: it weighs nothing."""
    time = clock.own_time(join.clock, events.time[events.cursor])
    if dates.note(join.dates, row, which, time, is_new):
        join.dates.backdated += 1
        join.rows.weight[row] = join.rows.importance[row] = 0.0
        join.weights.vary = True


@inline_helper
def _was_censored_first(store: Rows, row: int) -> bool:
    """Before its features came, so that it has no stored answer."""
    return bool(store.cells.stamp[row] == NO_FEATURES and rows.is_censored(store, row))


@helper
def _query(join: Join, events: Inbox, batch: StepBatch) -> None:
    start, source = batch.cells, events.source[events.cursor]
    if history.is_on(join.history):
        now = join.clock.now - join.clock.offset
        history.read_ids(join.history, join.vocabulary, events, source, now)
    encode(join.vocabulary, events, source, batch, False)
    _report(events, batch, emit(join, batch, steps.QUERY, -1, start))


@rare_helper
def _query_row(join: Join, events: Inbox, batch: StepBatch) -> None:
    """Only a row that awaits its label is answered: as of the event's time, if that is later."""
    store, start = join.rows, batch.cells
    row = rows.find(store, _id(events)) if store.opened > 0 else ABSENT
    entry = parking.find(join, _id(events)) if row < 0 and dock.is_active(join.parked) else -1
    if entry >= 0 and join.parked.dock.queue[entry] == AWAITS_LABEL:
        is_held = not math.isnan(store.target[join.parked.dock.row[entry]])
        row = row if is_held else parking.recall(join, batch, entry)
    if row >= 0 and store.queue[row] == AWAITS_LABEL and math.isnan(store.target[row]):
        cells.load(store.cells, row, join.vocabulary, batch)
        step = emit(join, batch, steps.QUERY, row, start)
        later = events.time[events.cursor] + join.clock.offset - join.clock.now
        batch.age[step] += max(later, 0.0)
        _report(events, batch, step)


@inline_helper
def _id(events: Inbox) -> np.uint64:
    return scramble(events.id_hash[events.cursor])  # one to one, and spreads consecutive ids


@inline_helper
def _report(events: Inbox, batch: StepBatch, step: int) -> None:
    batch.answer[step] = events.answered
    events.answered += 1

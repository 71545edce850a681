"""The join by id: events in, steps out.

`run` stops early whenever the tape or an array is full, and carries on where it stopped once
Python has made room. Nothing it decides depends on where that happens.
"""

import math

import numpy as np

from belated.core import steps
from belated.core.compiled import helper, inline_helper, kernel
from belated.core.random import scramble
from belated.core.state import State
from belated.core.steps import Tape
from belated.engine import cells, clock, inbox, index, rows
from belated.engine.clock import Clock
from belated.engine.inbox import Inbox
from belated.engine.index import ABSENT
from belated.engine.rows import (
    AWAITS_FEATURES,
    AWAITS_LABEL,
    COMPLETED,
    DEFAULTED,
    FINGERPRINT,
    Rows,
    queue_bytes,
)
from belated.engine.vocabulary import Vocabulary, encode
from belated.engine.weights import Weights, importance

DONE, TAPE_FULL, NEEDS_ROOM, NEEDS_COMPACTION, NEW_LOSS = range(5)
ROWS_EVICTED, SLOTS_RECYCLED, FEATURES_DROPPED = 1, 2, 4
STEPS_PER_EVENT = 3


class Counts(State):
    """What happened, case by case. docs/engine.md defines each."""

    completed: int
    label_first: int
    merged: int
    repeats: int
    corrected: int
    defaulted: int
    confirmed: int
    expired: int
    evicted: int
    too_late: int
    features_too_late: int


class Join(State):
    pending_limit: int  # bytes
    finished_limit: int
    revisits: bool
    losses: int  # the kinds of loss so far, as bits
    widest: int  # the most cells a stored row has had

    clock: Clock
    vocabulary: Vocabulary
    rows: Rows
    weights: Weights
    counts: Counts


@kernel
def run(join: Join, events: Inbox, tape: Tape) -> int:
    """Apply events from the cursor on. Returns DONE, or why it stopped."""
    if tape.count > 0:
        return TAPE_FULL  # left over by an interrupt
    if events.restarts[0]:
        events.cursor = events.answered = 0
        events.stop, events.clock_moved, events.restarts[0] = 1, False, False
    while True:
        if not _settle(join, events, tape):
            return TAPE_FULL
        if _is_fragmented(join):
            return NEEDS_COMPACTION
        at = events.cursor
        if at == events.stop:
            losses = join.losses
            join.losses = (
                ROWS_EVICTED * (join.counts.evicted > 0)
                + SLOTS_RECYCLED * (join.vocabulary.recycled > 0)
                + FEATURES_DROPPED * (join.vocabulary.dropped > 0)
            )
            return NEW_LOSS if join.losses != losses else DONE
        if not _tape_has_room(join, events, tape):
            return TAPE_FULL
        kind = events.kind[at]
        if kind == inbox.QUERY:
            _query(join, events, tape)
        elif kind == inbox.ADVANCE:
            if not events.clock_moved:
                _move_clock(join, events)
                continue
            _emit(join, tape, steps.TICK, -1, tape.cells)
        else:
            if not _store_has_room(join, events):
                return NEEDS_ROOM
            index.expect(join.rows.ids, scramble(events.key[min(at + 8, events.stop - 1)]))
            row = rows.find(join.rows, _id(events))
            if not events.clock_moved:
                if row >= 0 and _answer_repeat(join, events, tape, row):
                    events.cursor += 1
                    continue
                _tick(join, events, row)
                if _overdue(join) >= 0:
                    continue  # time-outs go first, and may take this very row
            if kind == inbox.FEATURES:
                _observe(join, events, tape, row)
            else:
                _label(join, events, tape, row)
        events.cursor += 1
        events.clock_moved = False


@helper
def _answer_repeat(join: Join, events: Inbox, tape: Tape, row: int) -> bool:
    stored, source = join.rows, events.source[events.cursor]
    if events.kind[events.cursor] == inbox.LABEL:
        if stored.queue[row] == DEFAULTED or stored.label[row] != events.class_of[source]:
            return False
    elif _changes_weight(stored, row, events):
        return False
    elif stored.queue[row] != AWAITS_FEATURES and cells.adds_nothing(
        stored.cells, row, join.vocabulary, events, source, tape
    ):
        _report(events, tape, _emit(join, tape, steps.REPEAT, row, tape.cells))
    else:
        return False
    join.counts.repeats += 1
    return True


@inline_helper
def _tick(join: Join, events: Inbox, row: int) -> None:
    if not join.clock.counts_rows:
        _move_clock(join, events)
        return
    is_new = row == ABSENT or (row >= 0 and join.rows.queue[row] == AWAITS_FEATURES)
    is_observed = is_new and events.kind[events.cursor] == inbox.FEATURES
    clock.set_time(join.clock, join.clock.now + is_observed)
    events.clock_moved = True


@helper
def _move_clock(join: Join, events: Inbox) -> None:
    stored, time = join.rows, events.time[events.cursor]
    if events.kind[events.cursor] == inbox.ADVANCE:
        misdated = clock.vouch(join.clock, time, stored.opened)
    else:
        misdated = clock.follow(join.clock, time, stored.opened)
    if misdated < stored.opened:
        for queue in range(AWAITS_FEATURES + 1):
            row = stored.newest[queue]
            while row >= 0 and stored.ordinal[row] >= misdated:
                stored.time[row] = min(join.clock.now, join.clock.jumped_to)
                row = stored.older[row]
    events.clock_moved = True


@helper
def _observe(join: Join, events: Inbox, tape: Tape, row: int) -> None:
    stored, vocabulary, source = join.rows, join.vocabulary, events.source[events.cursor]
    if row == FINGERPRINT or (row >= 0 and stored.queue[row] >= COMPLETED):
        join.counts.features_too_late += 1
        start = tape.cells
        encode(vocabulary, events, source, tape, False)
        if row >= 0:
            start = cells.merge(stored.cells, row, vocabulary, tape, start)
        _report(events, tape, _emit(join, tape, steps.QUERY, -1, start))
        return
    start, recycles = tape.cells, tape.recycles
    digest = encode(vocabulary, events, source, tape, True)
    if tape.recycles > recycles:
        step = _emit(join, tape, steps.RECYCLE, -1, start)
        tape.start[step], tape.stop[step] = recycles, tape.recycles
    if row == ABSENT:
        row = rows.create(stored, _id(events), join.clock.now)
        kind, queue = steps.OPEN, AWAITS_LABEL
    elif stored.queue[row] == AWAITS_FEATURES:
        rows.dequeue(stored, row)
        kind, queue = steps.MERGE, COMPLETED
    else:
        join.counts.merged += 1
        start = cells.merge(stored.cells, row, vocabulary, tape, start)
        stored.blocks[AWAITS_LABEL] -= cells.blocks_for(stored.cells.count[row])
        stored.blocks[AWAITS_LABEL] += cells.blocks_for(tape.cells - start)
        cells.release(stored.cells, row)
        kind, queue = steps.MERGE, -1  # it keeps its place
    if queue >= 0 or _changes_weight(stored, row, events):
        weight = _given_weight(events)
        weight = 1.0 if math.isnan(weight) else np.float64(np.float32(weight))
        join.weights.vary |= weight != 1.0
        stored.weight[row] = weight
        stored.importance[row] = importance(join.weights, weight)
    cells.store(stored.cells, row, tape, start, vocabulary.stamp)
    stored.cells.digest[row] = digest
    join.widest = max(join.widest, tape.cells - start)
    if queue >= 0:
        rows.enqueue(stored, row, queue)
    _report(events, tape, _emit(join, tape, kind, row, start))
    if queue == COMPLETED:
        join.counts.completed += 1
        tape.previous[_emit(join, tape, steps.COMPLETE, row, start)] = stored.label[row]


@inline_helper
def _given_weight(events: Inbox) -> float:
    return events.weight[events.source[events.cursor]] if events.weight.size else math.nan


@inline_helper
def _changes_weight(stored: Rows, row: int, events: Inbox) -> bool:
    weight = _given_weight(events)
    return not math.isnan(weight) and np.float32(weight) != stored.weight[row]


@helper
def _label(join: Join, events: Inbox, tape: Tape, row: int) -> None:
    stored, counts = join.rows, join.counts
    if row == FINGERPRINT:
        counts.too_late += 1
        return
    if row == ABSENT:
        counts.label_first += 1
        row = rows.create(stored, _id(events), join.clock.now)
        rows.enqueue(stored, row, AWAITS_FEATURES)
    label, previous = events.class_of[events.source[events.cursor]], stored.label[row]
    queue, start = stored.queue[row], tape.cells
    stored.label[row] = label
    counts.corrected += previous >= 0 and previous != label
    counts.confirmed += previous == label
    kind = steps.LABEL_FIRST
    if queue != AWAITS_FEATURES:
        kind = steps.COMPLETE if queue == AWAITS_LABEL else steps.CORRECT
        counts.completed += queue == AWAITS_LABEL
        cells.load(stored.cells, row, join.vocabulary, tape)
        rows.dequeue(stored, row)
        rows.enqueue(stored, row, COMPLETED)
    tape.previous[_emit(join, tape, kind, row, start)] = previous


@helper
def _query(join: Join, events: Inbox, tape: Tape) -> None:
    start = tape.cells
    encode(join.vocabulary, events, events.source[events.cursor], tape, False)
    _report(events, tape, _emit(join, tape, steps.QUERY, -1, start))


@helper
def _settle(join: Join, events: Inbox, tape: Tape) -> bool:
    """Fire time-outs, evict, and revisit. Returns False if the tape filled up first."""
    stored = join.rows
    while True:
        kind, row = _next_chore(join)
        if row < 0:
            return True
        if not _tape_has_room(join, events, tape):
            return False
        start = tape.cells
        if kind == steps.DEFAULT and (tape.default_class < 0 or stored.queue[row] != AWAITS_LABEL):
            kind = steps.DROP
            join.counts.expired += 1
        elif kind == steps.DROP:
            join.counts.evicted += 1
        if kind == steps.DROP or kind == steps.FORGET:
            rows.discard(stored, row)
        else:
            cells.load(stored.cells, row, join.vocabulary, tape)
            if kind == steps.WAIT:
                rows.note_revisit(stored, row)
            else:
                join.counts.defaulted += 1
                stored.label[row] = tape.default_class
                rows.dequeue(stored, row)
                rows.enqueue(stored, row, DEFAULTED)
        _emit(join, tape, kind, row, start)


@inline_helper
def _next_chore(join: Join) -> tuple[int, int]:
    """A step that is due (DEFAULT for any time-out) and its row, which is -1 if none is."""
    stored = join.rows
    completed, defaulted = queue_bytes(stored, COMPLETED), queue_bytes(stored, DEFAULTED)
    if completed + defaulted > join.finished_limit:
        # A default label is the likelier to be corrected, so those rows get two thirds.
        return steps.FORGET, stored.oldest[DEFAULTED if defaulted > 2 * completed else COMPLETED]
    row = _overdue(join)
    if row >= 0:
        return steps.DEFAULT, row
    pending = queue_bytes(stored, AWAITS_LABEL) + queue_bytes(stored, AWAITS_FEATURES)
    if pending > join.pending_limit:
        return steps.DROP, _oldest_pending(stored)
    if join.revisits and stored.revisited_at < stored.opened:
        return steps.WAIT, rows.due_for_revisit(stored)
    return steps.TICK, -1


@inline_helper
def _overdue(join: Join) -> int:
    if math.isinf(join.clock.timeout):
        return -1
    row = _oldest_pending(join.rows)
    return row if row >= 0 and join.clock.now - join.rows.time[row] > join.clock.timeout else -1


@helper
def _oldest_pending(stored: Rows) -> int:
    one, other = stored.oldest[AWAITS_LABEL], stored.oldest[AWAITS_FEATURES]
    is_other = one < 0 or (other >= 0 and stored.ordinal[other] < stored.ordinal[one])
    return int(other if is_other else one)


@inline_helper
def _emit(join: Join, tape: Tape, kind: int, row: int, start: int) -> int:
    step, stored = tape.count, join.rows
    tape.count += 1
    tape.kind[step], tape.row[step], tape.time[step] = kind, row, join.clock.now
    tape.start[step], tape.stop[step], tape.previous[step] = start, tape.cells, -1
    if row >= 0:
        tape.label[step], tape.ordinal[step] = stored.label[row], stored.ordinal[row]
        tape.opened[step] = stored.time[row]
        tape.weight[step] = tape.importance[step] = 1.0
        if join.weights.vary:  # or two cache misses would tell nothing
            tape.weight[step], tape.importance[step] = stored.weight[row], stored.importance[row]
    else:
        tape.label[step], tape.ordinal[step], tape.opened[step] = -1, stored.opened, join.clock.now
    return step


@inline_helper
def _id(events: Inbox) -> np.uint64:
    return scramble(events.key[events.cursor])  # one to one, and spreads consecutive ids


@inline_helper
def _report(events: Inbox, tape: Tape, step: int) -> None:
    tape.answer[step] = events.answered
    events.answered += 1


@inline_helper
def cells_per_event(join: Join, events: Inbox) -> int:
    """At worst a merge: the new part, the stored part and their union."""
    return 2 * (events.width + join.widest) + cells.BLOCK


@inline_helper
def _tape_has_room(join: Join, events: Inbox, tape: Tape) -> bool:
    return (
        tape.count + STEPS_PER_EVENT <= tape.kind.size
        and max(tape.cells, tape.recycles) + cells_per_event(join, events) <= tape.slot.size
    )


@inline_helper
def _store_has_room(join: Join, events: Inbox) -> bool:
    stored, vocabulary = join.rows, join.vocabulary
    spare_blocks = stored.cells.free.size - stored.cells.high + stored.cells.free_count
    return (
        (stored.free_count > 0 or stored.high < stored.key.size)
        and spare_blocks >= cells.blocks_for(events.width + join.widest)
        and index.has_room(stored.ids, 1)
        # Every stored row may become a fingerprint before the next event is checked.
        and stored.fingerprints.keys.size >= min(stored.ids.count + 1, stored.fingerprints.limit)
        and vocabulary.key.size >= min(vocabulary.count + 2 * events.width, vocabulary.limit)
    )


@inline_helper
def _is_fragmented(join: Join) -> bool:
    """Whether rows changed so much in width that spare rows or blocks outgrow the budget."""
    stored = join.rows
    spare = stored.free_count * stored.row_bytes + stored.cells.free_count * stored.block_bytes
    held = stored.high * stored.row_bytes + stored.cells.high * stored.block_bytes
    return spare > 0 and 8 * held > 9 * (join.pending_limit + join.finished_limit)

"""Moves rows between the queues and the dock.

A row that is recalled is a *guest* in its queue for one event or one time-out, which then goes as
it would for any row. It is sent back before anything else happens.
"""

import math

import numpy as np

from belated.core import steps
from belated.core.jit.compiled import helper, inline_helper
from belated.core.steps import REVISIT_AGES, StepBatch
from belated.engine import hash_table
from belated.engine.features import scaling
from belated.engine.join import bursts, cells, dock, rows
from belated.engine.join.dock import DELETED, NOT_FETCHED, NOT_THERE, Line
from belated.engine.join.rows import AWAITS_FEATURES, AWAITS_LABEL, COMPLETED, DOCKED, GONE
from belated.engine.join.state import NO_FEATURES, Join, emit, emit_change

_FEWEST_ROWS = 100_000  # between two marks, unless the clock is advanced
_CROWDED = 0.7  # of the disk's limit, beyond which finished rows go early


@inline_helper
def find(join: Join, id_hash: np.uint64) -> int:
    entry = hash_table.get(join.parked.dock.entries, id_hash)
    return NOT_THERE if entry < 0 or join.parked.dock.queue[entry] == DELETED else entry


@helper
def park(join: Join, batch: StepBatch, row: int) -> None:
    """A row that has been in memory."""
    store, parked, berths = join.rows, join.parked, join.parked.dock
    entry, berths.count = berths.count, berths.count + 1
    hash_table.remove(store.ids, store.id_hash[row])
    hash_table.put(berths.entries, store.id_hash[row], entry)
    berths.row[entry], berths.queue[entry] = row, AWAITS_LABEL
    _write_words(join, batch, entry)
    if store.queue[row] <= AWAITS_FEATURES and math.isfinite(join.clock.timeout):
        dock.push(parked.by_age, store.ordinal[row], store.id_hash[row])
        parked.earliest = min(parked.earliest, store.time[row])
    _leave(join, batch, entry)


@helper
def recall(join: Join, batch: StepBatch, entry: int) -> int:
    """Returns its row. A feature that has lost its slot is left out, and scales are today's."""
    store, berths, vocabulary = join.rows, join.parked.dock, join.vocabulary
    row, start = berths.row[entry], batch.cells
    first, count = berths.start[entry], berths.cells[entry]
    for word in range(first, first + count):
        slot = hash_table.get(vocabulary.lookup, berths.words[word])
        column = vocabulary.column[slot] if slot >= 0 else -1
        if column >= 0 and (
            column == slot or vocabulary.born[column] <= vocabulary.last_used[slot]
        ):
            raw = np.uint64(berths.words[word + count]).view(np.float64)
            value = scaling.scaled(vocabulary.scales, slot, raw) if column == slot else 1.0
            cell, batch.cells = batch.cells, batch.cells + 1
            batch.slot[cell], batch.value[cell], batch.raw[cell] = slot, value, raw
    cells.store(store.cells, row, batch, start, vocabulary.stamp if count else NO_FEATURES)
    batch.cells, berths.guest = start, entry + 1
    store.cells.digest[row], store.revisits[row] = 0, REVISIT_AGES.size
    rows.enqueue(store, row, berths.queue[entry])
    _count(join, entry, -1)
    is_at_risk = store.queue[row] == rows.DEFAULTED or math.isnan(store.target[row])
    emit_change(
        join, batch, steps.RECALL, row, start, math.nan if is_at_risk else store.target[row]
    )
    return int(row)


@helper
def send_back(join: Join, batch: StepBatch) -> None:
    berths = join.parked.dock
    entry, berths.guest = berths.guest - 1, 0
    if join.rows.cells.digest[berths.row[entry]] != 0:  # features have come
        _write_words(join, batch, entry)
    _leave(join, batch, entry)


@helper
def delete_guest(join: Join) -> None:
    store, berths = join.rows, join.parked.dock
    entry, berths.guest = berths.guest - 1, 0
    row, berths.queue[entry], berths.is_changed[entry] = berths.row[entry], DELETED, True
    rows.dequeue(store, row)
    cells.release(store.cells, row)
    rows.remember(store, store.id_hash[row])
    store.queue[row] = DOCKED


@helper
def _write_words(join: Join, batch: StepBatch, entry: int) -> None:
    berths, start = join.parked.dock, batch.cells
    cells.load(join.rows.cells, berths.row[entry], join.vocabulary, batch)
    first, count, batch.cells = berths.used, batch.cells - start, start  # it is only borrowed
    for k in range(count):
        berths.words[first + k] = join.vocabulary.hash[batch.slot[start + k]]
        berths.words[first + count + k] = np.float64(batch.raw[start + k]).view(np.uint64)
    berths.start[entry], berths.cells[entry], berths.used = first, count, first + 2 * count


@helper
def _leave(join: Join, batch: StepBatch, entry: int) -> None:
    store, parked, berths = join.rows, join.parked, join.parked.dock
    row = berths.row[entry]
    emit(join, batch, steps.PARK, row, batch.cells)
    if store.queue[row] >= COMPLETED and berths.queue[entry] < COMPLETED:
        dock.push(parked.to_purge, parked.serial, store.id_hash[row])
        parked.serial += 1
    elif bursts.is_held(store, row):
        dock.push(parked.to_release, store.ordinal[row], store.id_hash[row])
    berths.queue[entry], berths.is_changed[entry] = store.queue[row], True
    _count(join, entry, 1)
    rows.dequeue(store, row)
    cells.release(store.cells, row)
    store.disk_rarity[row] = min(store.disk_rarity[row], store.rarity[row])
    store.queue[row], store.rarity[row] = DOCKED, GONE


@inline_helper
def _count(join: Join, entry: int, change: int) -> None:
    """While the row is in its queue."""
    store, parked, row = join.rows, join.parked, join.parked.dock.row[entry]
    size = parked.record_bytes + 8 * parked.dock.cells[entry]
    if store.queue[row] >= COMPLETED:
        parked.finished += change
        parked.finished_bytes = max(parked.finished_bytes + change * size, 0)
        return
    parked.waiting[store.queue[row]] += change
    parked.waiting_bytes += change * size
    parked.held += change * bursts.is_held(store, row)
    parked.peak = max(parked.peak, parked.waiting[AWAITS_LABEL] + parked.waiting[AWAITS_FEATURES])
    store.absent += change * (rows.stands_for(store, row) - 1.0)


@inline_helper
def may_be_overdue(join: Join) -> bool:
    return join.clock.now - join.parked.earliest > join.clock.timeout


@helper
def next_overdue(join: Join) -> int:
    """An entry, NOT_THERE or NOT_FETCHED."""
    entry = _head(join, join.parked.by_age, False) if may_be_overdue(join) else NOT_THERE
    if entry >= 0:
        join.parked.earliest = join.rows.time[join.parked.dock.row[entry]]
    elif entry == NOT_THERE and may_be_overdue(join):
        join.parked.earliest = math.inf
    return entry if may_be_overdue(join) else NOT_THERE


@inline_helper
def next_held(join: Join) -> int:
    return _head(join, join.parked.to_release, True) if join.parked.held > 0 else NOT_THERE


@helper
def _head(join: Join, line: Line, must_be_held: bool) -> int:
    """Passes over the rows that have stopped waiting."""
    berths, store = join.parked.dock, join.rows
    while line.at < line.loaded:
        entry = find(join, line.head_hashes[line.at])
        if entry >= 0 and berths.queue[entry] <= AWAITS_FEATURES:
            row = berths.row[entry]
            is_wanted = not (must_be_held and math.isnan(store.target[row]))
            if is_wanted and store.ordinal[row] == line.head_positions[line.at]:
                return entry
        dock.pop(line)
    return NOT_THERE if line.is_whole else NOT_FETCHED


@helper
def is_purge_due(join: Join) -> bool:
    """A finished row stays for one to two time-outs, or else while as many rows open as wait."""
    parked, now, opened = join.parked, join.clock.now, join.rows.opened
    is_mark_due = now - parked.mark_time > join.clock.timeout
    if math.isinf(join.clock.timeout):
        is_mark_due = opened - parked.mark_ordinal > parked.peak
    is_mark_due &= opened - parked.mark_ordinal > _FEWEST_ROWS or parked.purge_at < 0
    if is_mark_due:
        parked.stale, parked.mark_serial = parked.mark_serial, parked.serial
        parked.mark_time, parked.mark_ordinal = now, opened
        parked.peak = max(parked.peak // 2, parked.waiting[0] + parked.waiting[1])
    is_due = opened >= parked.purge_at and (
        is_crowded(join) or parked.to_purge.first < parked.stale
    )
    parked.purge_at = parked.purge_at if is_due else max(parked.purge_at, 0)
    return is_due


@inline_helper
def is_crowded(join: Join) -> bool:
    """Whether finished rows take room on the disk that waiting ones need."""
    parked = join.parked
    is_full = parked.waiting_bytes + parked.finished_bytes > _CROWDED * parked.limit
    return is_full and parked.finished > 0

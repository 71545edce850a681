"""The rows a model remembers: four queues by age, then fingerprints of their ids."""

import math

import numpy as np

from belated.core.arrays import F32, F64, I32, I64, U8, U64
from belated.core.jit.compiled import helper, inline_helper
from belated.core.state import State, stored
from belated.core.steps import LONG_WAIT, REVISIT_AGES
from belated.engine import hash_table
from belated.engine.hash_table import HashTable
from belated.engine.join import cells
from belated.engine.join.cells import Cells

AWAITS_LABEL, AWAITS_FEATURES, COMPLETED, DEFAULTED, DOCKED = range(5)  # the last is no queue
RAREST, GONE = 200, 255  # see sampling.py
STANDS_FOR = np.where(np.arange(256) < GONE, 2 ** (np.arange(256) / 8), 0.0)  # by rarity
_SHORT_WAIT = 64  # where so many times as many rows wait, a wait is too short for a revisit
FINGERPRINT = -2  # in place of a row that is gone
FINGERPRINT_BYTES = 8 + hash_table.ENTRY_BYTES


class Fingerprints(State):
    """A ring of the hashes that `Rows.ids` holds for rows that are gone."""

    oldest: int = stored("oldest", below="fingerprint")
    count: int = stored("count", most="fingerprint")
    limit: int = stored("limit")
    hashes: U64 = stored("hashes", "fingerprint")

    def reserve(self, capacity: int) -> None:
        self.hashes, self.oldest = np.roll(self.hashes, -self.oldest), 0
        self.resize({"fingerprint": capacity})


class Rows(State):
    opened: int = stored("opened")  # rows ever
    high: int = stored("high", most="row")  # row numbers ever used
    free_count: int = stored("free_count", most=lambda rows: rows.high)
    row_bytes: int = stored("row_bytes")  # of one row, in the engine and the learner together
    block_bytes: int = stored("block_bytes")

    is_thinned: bool = stored("is_thinned")  # ever. Until then no rarity is read or written
    absent: float = stored("absent")  # rows that the pending ones stand for, besides themselves

    ids: HashTable = stored("ids")
    fingerprints: Fingerprints = stored("fingerprints")
    cells: Cells = stored("cells")
    free: I32 = stored("free", "row")
    id_hash: U64 = stored("id_hash", "row")
    queue: U8 = stored("queue", "row", most=DOCKED)
    target: F64 = stored("target", "row")  # NaN until it is known, or if the row is censored
    ordinal: I64 = stored("ordinal", "row")
    time: F64 = stored("time", "row")  # when its first half came
    weight: F32 = stored("weight", "row")
    importance: F32 = stored("importance", "row")
    rarity: U8 = stored("rarity", "row")
    disk_rarity: U8 = stored("disk_rarity", "row", fill=GONE)
    older: I32 = stored("older", "row", refers="row")
    newer: I32 = stored("newer", "row", refers="row")
    revisits: U8 = stored("revisits", "row", most=REVISIT_AGES.size)

    oldest: I32 = stored("oldest", 4, fill=-1, refers="row")
    newest: I32 = stored("newest", 4, fill=-1, refers="row")
    length: I64 = stored("length", 4)
    blocks: I64 = stored("blocks", 4)
    # For each queue of rows with no real label, and each n, its oldest with n revisits.
    next_revisit: I32 = stored("next_revisit", 2, REVISIT_AGES.size + 1, fill=-1, refers="row")
    cursor: I32 = stored("cursor", 1, fill=-1, refers="row")  # the next pending row; see `bursts`
    most_revisits: int = stored("most_revisits")
    first_level: int  # that gets revisits; only a place to start the search from
    revisited_at: int = stored("revisited_at")  # `opened`, when last no revisit was due

    def mark_fingerprints(self) -> None:
        """Unlink the ids of rows that are gone from their old numbers, before those change."""
        linked = np.flatnonzero(self.ids.values >= 0)
        is_gone = self.id_hash[self.ids.values[linked]] != self.ids.hashes[linked]
        self.ids.values[linked[is_gone]] = FINGERPRINT

    def trim_fingerprints(self) -> None:
        """Forget the oldest fingerprints over the limit, and shrink the table of ids to fit."""
        self.mark_fingerprints()
        ring = self.fingerprints
        newest = np.roll(ring.hashes, -ring.oldest)[max(ring.count - ring.limit, 0) : ring.count]
        is_row = self.ids.values >= 0
        hashes = np.concatenate([self.ids.hashes[is_row], newest])
        marks = np.full(newest.size, FINGERPRINT, np.int32)
        self.ids.refill(hashes, np.concatenate([self.ids.values[is_row], marks]), hashes.size)
        ring.hashes, ring.oldest, ring.count = newest, 0, newest.size
        ring.sizes["fingerprint"] = newest.size
        ring.reserve(min(hashes.size + 1, ring.limit))


@inline_helper
def queue_bytes(rows: Rows, queue: int) -> int:
    return int(rows.length[queue] * rows.row_bytes + rows.blocks[queue] * rows.block_bytes)


@inline_helper
def stands_for(rows: Rows, row: int) -> float:
    return float(STANDS_FOR[min(rows.rarity[row], rows.disk_rarity[row])])


@inline_helper
def is_censored(rows: Rows, row: int) -> bool:
    return bool(rows.queue[row] == COMPLETED and math.isnan(rows.target[row]))


@inline_helper
def find(rows: Rows, id_hash: np.uint64) -> int:
    """A row, FINGERPRINT or ABSENT. A gone row's id keeps its number, which saves a cache miss."""
    row = hash_table.get(rows.ids, id_hash)
    return FINGERPRINT if row >= 0 and rows.id_hash[row] != id_hash else row


@inline_helper
def take_number(rows: Rows) -> int:
    if rows.free_count > 0:
        rows.free_count -= 1
        return int(rows.free[rows.free_count])
    rows.high += 1
    return rows.high - 1


@helper
def create(rows: Rows, id_hash: np.uint64, now: float) -> int:
    """A row with no features, no label and no queue yet."""
    row = take_number(rows)
    if rows.is_thinned:
        rows.rarity[row], rows.disk_rarity[row] = 0, GONE
    hash_table.put(rows.ids, id_hash, row)
    rows.id_hash[row], rows.target[row], rows.time[row] = id_hash, math.nan, now
    rows.ordinal[row], rows.revisits[row], rows.cells.count[row] = rows.opened, 0, 0
    rows.weight[row] = rows.importance[row] = 1.0
    rows.opened += 1
    return int(row)


@helper
def enqueue(rows: Rows, row: int, queue: int) -> None:
    last = rows.newest[queue]
    rows.queue[row], rows.older[row], rows.newer[row] = queue, last, -1
    if last >= 0:
        rows.newer[last] = row
    else:
        rows.oldest[queue] = row
    rows.newest[queue] = row
    rows.length[queue] += 1
    if rows.is_thinned and queue <= AWAITS_FEATURES:
        rows.absent += stands_for(rows, row) - 1.0
    rows.blocks[queue] += cells.blocks_for(rows.cells.count[row])
    if queue == AWAITS_LABEL or queue == DEFAULTED:  # noqa: SIM109
        _join_level(rows, row)


@helper
def dequeue(rows: Rows, row: int) -> None:
    queue, older, newer = rows.queue[row], rows.older[row], rows.newer[row]
    _leave_level(rows, row)
    if rows.cursor[0] == row:
        rows.cursor[0] = newer
    if older >= 0:
        rows.newer[older] = newer
    else:
        rows.oldest[queue] = newer
    if newer >= 0:
        rows.older[newer] = older
    else:
        rows.newest[queue] = older
    rows.length[queue] -= 1
    if rows.is_thinned and queue <= AWAITS_FEATURES:
        rows.absent -= stands_for(rows, row) - 1.0
    rows.blocks[queue] -= cells.blocks_for(rows.cells.count[row])


@helper
def due_for_revisit(rows: Rows, waiting: float) -> int:
    """A row that has waited long enough for a WAIT step, or -1. Short waits are passed over."""
    least, first = max(min(rows.opened // 16, LONG_WAIT), waiting / _SHORT_WAIT), rows.first_level
    while first < REVISIT_AGES.size and REVISIT_AGES[first] < least:
        first += 1
    while first > 0 and REVISIT_AGES[first - 1] >= least:
        first -= 1
    rows.first_level, is_thorough = first, rows.opened % 16 == 0  # long waits need not be exact
    for queue in range(2 if rows.length[DEFAULTED] else 1):
        for level in range(first - 1 if is_thorough else -1, -1, -1):
            while rows.next_revisit[queue, level] >= 0:
                _move_to_level(rows, rows.next_revisit[queue, level], first)
        for level in range(
            first, min(rows.most_revisits + 1, REVISIT_AGES.size if is_thorough else 5)
        ):
            row = rows.next_revisit[queue, level]
            if row >= 0 and rows.opened - rows.ordinal[row] > REVISIT_AGES[level]:
                return int(row)
    rows.revisited_at = rows.opened
    return -1


@inline_helper
def note_revisit(rows: Rows, row: int) -> None:
    _move_to_level(rows, row, rows.revisits[row] + 1)


@helper
def _move_to_level(rows: Rows, row: int, level: int) -> None:
    _leave_level(rows, row)
    rows.revisits[row], rows.most_revisits = level, max(rows.most_revisits, level)
    _join_level(rows, row)


@inline_helper
def _join_level(rows: Rows, row: int) -> None:
    due = rows.next_revisit[1 if rows.queue[row] == DEFAULTED else 0]
    if due[rows.revisits[row]] < 0:
        due[rows.revisits[row]] = row


@inline_helper
def _leave_level(rows: Rows, row: int) -> None:
    level, newer = rows.revisits[row], rows.newer[row]
    due = rows.next_revisit[1 if rows.queue[row] == DEFAULTED else 0]
    if due[level] == row:
        due[level] = newer if newer >= 0 and rows.revisits[newer] == level else -1


@helper
def discard(rows: Rows, row: int) -> None:
    """Give up a row, keeping only a fingerprint of its id."""
    dequeue(rows, row)
    cells.release(rows.cells, row)
    following = rows.newer[row]  # most likely the next to go
    if following >= 0:
        cells.prefetch_row(rows.cells, following)
    rows.free[rows.free_count] = row
    rows.free_count += 1
    id_hash = rows.id_hash[row]
    rows.id_hash[row] = ~id_hash  # see `find`
    _add_to_ring(rows, id_hash)


@helper
def remember(rows: Rows, id_hash: np.uint64) -> None:
    """Keep a fingerprint of an id that `ids` lacks."""
    hash_table.put(rows.ids, id_hash, FINGERPRINT)
    _add_to_ring(rows, id_hash)


@inline_helper
def _add_to_ring(rows: Rows, id_hash: np.uint64) -> None:
    ring = rows.fingerprints
    while ring.count >= ring.limit:
        hash_table.remove(rows.ids, ring.hashes[ring.oldest])
        ring.oldest = ring.oldest + 1 if ring.oldest + 1 < ring.hashes.size else 0
        ring.count -= 1
    at = ring.oldest + ring.count
    ring.hashes[at if at < ring.hashes.size else at - ring.hashes.size] = id_hash
    ring.count += 1
    if ring.count == ring.limit:
        hash_table.prefetch_bucket(rows.ids, ring.hashes[ring.oldest])

"""Whether a restored join's counts and links fit together, beyond the bounds that it declares.

Each rule here must be true of every state that can be saved, or a good snapshot would be refused.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from belated.core.arrays import I32, I64, U64
from belated.core.errors import require
from belated.engine.features.vocabulary import Vocabulary
from belated.engine.hash_table import ABSENT, HashTable
from belated.engine.join.cells import BLOCK
from belated.engine.join.rows import AWAITS_LABEL, COMPLETED, DEFAULTED, FINGERPRINT, Rows
from belated.engine.join.state import Join


def verify(join: Join) -> I64:
    """Raises ValueError, or returns the rows in use."""
    _check_vocabulary(join.vocabulary)
    rows = _in_use(join.rows.high, join.rows.free[: join.rows.free_count], "rows")
    _check_rows(join.rows, rows, join.bursts.held - join.parked.held)
    _check_queues(join.rows, rows)
    _check_cells(join, rows)
    return rows


def _check_vocabulary(vocabulary: Vocabulary) -> None:
    count, stamp = vocabulary.count, vocabulary.stamp
    require(vocabulary.hash.size < vocabulary.lookup.hashes.size, "feature count")
    require(vocabulary.last_used[:count].max(initial=vocabulary.last_recycled) <= stamp, "stamps")
    require(_within(vocabulary.column[:count], -1, count), "feature columns")
    _check_table(vocabulary.lookup, np.arange(count), vocabulary.hash, np.empty(0, np.uint64))


def _check_rows(store: Rows, rows: I64, held: int) -> None:
    ring = store.fingerprints
    _check_table(store.ids, rows, store.id_hash, np.roll(ring.hashes, -ring.oldest)[: ring.count])
    require(_within(store.ordinal[rows], 0, store.opened), "ages")
    require(_within(store.queue[rows], 0, DEFAULTED + 1), "queues")
    is_known, queue = ~np.isnan(store.target[rows]), store.queue[rows]
    require((is_known | (queue == AWAITS_LABEL) | (queue == COMPLETED)).all(), "targets")
    require(np.count_nonzero(is_known & (queue == AWAITS_LABEL)) == held, "held targets")
    require(store.cursor[0] < 0 or store.cursor[0] in rows[queue == AWAITS_LABEL], "cursor")


def _check_queues(store: Rows, rows: I64) -> None:
    queue, older, newer = store.queue[rows], store.older[rows], store.newer[rows]
    for counted, weights in ((store.length, None), (store.blocks, _blocks(store, rows))):
        require((np.bincount(queue, weights, counted.size) == counted).all(), "queue lengths")
    queue_of = np.full(store.id_hash.size, -1, np.int8)
    queue_of[rows] = queue
    for ends, links, back in (
        (store.oldest, older, store.newer),
        (store.newest, newer, store.older),
    ):
        is_end = links < 0
        expected = np.full(ends.size, -1)
        expected[queue[is_end]] = rows[is_end]
        require((ends == expected).all() and is_end.sum() == (ends >= 0).sum(), "queue ends")
        require((back[links[~is_end]] == rows[~is_end]).all(), "queue links")
        require((queue_of[links[~is_end]] == queue[~is_end]).all(), "queue links")
    for its_queue, due in zip((AWAITS_LABEL, DEFAULTED), store.next_revisit, strict=True):
        levels = np.flatnonzero(due >= 0)
        is_in_place = (queue_of[due[levels]] == its_queue) & (store.revisits[due[levels]] == levels)
        require(is_in_place.all(), "revisits")


def _check_cells(join: Join, rows: I64) -> None:
    """Each block in use is in the chain of just one row."""
    cells, vocabulary = join.rows.cells, join.vocabulary
    require(join.widest <= vocabulary.count + vocabulary.recycled, "widest row")
    require(_within(cells.count[rows], 0, join.widest + 1), "row widths")
    blocks = _in_use(cells.high, cells.free[: cells.free_count], "blocks")
    left, block = _blocks(join.rows, rows), cells.first[rows]
    require(left.sum() == blocks.size, "number of blocks")
    owner, walking = np.full(cells.free.size, -1, np.int32), np.arange(rows.size, dtype=np.int32)
    for step in range(left.max(initial=0)):
        if not (goes_on := left > step).all():
            left, block, walking = left[goes_on], block[goes_on], walking[goes_on]
        require(block.min() >= 0, "block chains")
        owner[block] = walking
        block = cells.following.take(block)
    require(_within(owner := owner.take(blocks), 0, rows.size), "block chains")
    require(cells.slot[: cells.high].max(initial=0) < max(vocabulary.count, 1), "slots of cells")
    has_column = vocabulary.column[: vocabulary.count] >= 0
    if cells.slot[: cells.high].min(initial=0) < 0 or not has_column.all():
        # Rows that are no older than the last recycling are loaded with no look at their slots.
        slots = cells.slot[blocks[cells.stamp[rows[owner]] >= vocabulary.last_recycled]]
        require(_within(slots, 0, vocabulary.count), "slots of cells")
        require(has_column[slots[slots > 0]].all(), "slots of cells")  # 0 pads a row's last block


def _check_table(table: HashTable, positions: I64, hashes: U64, fingerprints: U64) -> None:
    """It holds just these, each where a search would find it, and a bucket to end a search."""
    buckets, size = np.flatnonzero(table.values != ABSENT), table.hashes.size
    held, values = table.hashes.take(buckets), table.values.take(buckets)
    require(table.count == buckets.size < size, "hash table count")
    require(_within(values, FINGERPRINT, hashes.size), "hash table entries")
    is_here = values >= 0
    if is_here.any():
        is_here &= hashes.take(values, mode="clip") == held  # see `rows.find`
    require(np.array_equal(np.sort(values.compress(is_here)), positions), "hash table entries")
    require(np.array_equal(np.sort(held.compress(~is_here)), np.sort(fingerprints)), "fingerprints")
    steps = buckets - table.homes(held)  # that a search takes; negative if it wraps round the end
    moved = np.flatnonzero(steps)
    steps = steps.take(moved)
    # So many used buckets back, one is as many buckets back only if none between is empty.
    earlier = moved - np.minimum(np.where(steps < 0, steps + size, steps), buckets.size)
    require((buckets.take(moved) - buckets.take(earlier) == steps).all(), "hash table order")


def _blocks(store: Rows, rows: I64) -> I32:
    return -(-store.cells.count[rows] // BLOCK)


def _in_use(high: int, free: I32, what: str) -> I64:
    require(_within(free, 0, high), what)
    is_used = np.ones(high, bool)
    is_used[free] = False
    require(is_used.sum() == high - free.size, what)
    return np.flatnonzero(is_used)


def _within(values: NDArray[Any], start: int, stop: int) -> bool:
    return not values.size or start <= int(values.min()) <= int(values.max()) < stop

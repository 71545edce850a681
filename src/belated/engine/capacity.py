"""The lengths of the arrays along rows, blocks and slots, on which no result depends.

`parts` are all the states that have those axes, the join among them.
"""

from collections.abc import Collection

import numpy as np
from numpy.typing import NDArray

from belated.core.state import State
from belated.engine import hash_table
from belated.engine.budget import Budget
from belated.engine.join import cells
from belated.engine.join.state import Join, loan

_MOST_SPARE, _LONG_BATCH = 512, 4096


def grow(
    join: Join, parts: Collection[State], budget: Budget, width: int, coming: int, fetched: int = 0
) -> None:
    """Make room for one more event and the rows `fetched` for it, and some for the `coming` rows
    of its batch."""
    factor = min(max(1 + coming // (join.rows.ids.count + 1), 2), 64)
    rows, vocabulary = join.rows, join.vocabulary
    room, widest = (
        budget.pending + budget.finished + loan(join),
        cells.blocks_for(width + join.widest),
    )
    # Rows and blocks share their bytes, so each may expect its present part of them.
    held = rows.high * budget.row_bytes + rows.cells.high * budget.block_bytes
    fullness = max(held, 1) / room
    wanted = {
        "row": (rows.high - rows.free_count + 1 + fetched, rows.high / fullness),
        "block": (rows.cells.high - rows.cells.free_count + widest, rows.cells.high / fullness),
        "slot": (min(vocabulary.count + 2 * width, budget.slots), budget.slots),
    }
    sizes = rows.sizes | rows.cells.sizes | vocabulary.sizes
    for axis, (needed, most) in wanted.items():
        if needed > sizes[axis]:
            size = needed * 5 // 4 if axis == "slot" else min(factor * needed, int(most) + 1)
            size = max(size, needed + needed // 16)
            size = min(size, budget.slots) if axis == "slot" else size
            # A long batch can afford a copy, and gains by the huge pages of a plain array.
            spare = min(1.25 * most / size, _MOST_SPARE) if coming < _LONG_BATCH else 1
            for state in parts:
                state.resize({axis: size}, spare)
    if vocabulary.sizes["slot"] != sizes["slot"]:
        vocabulary.reindex()
    entities = join.history.entities
    if (
        needed := min(entities.count + join.history.gap.size, budget.entities)
    ) > entities.hash.size:
        entities.reserve(min(2 * needed, budget.entities))
    ids, ring = rows.ids.count + 1, rows.fingerprints
    if not hash_table.has_room(rows.ids, 1):
        rows.ids.rebuild(max(min(factor * ids, budget.fingerprints + sizes["row"]), ids))
    if ring.hashes.size < min(ids, ring.limit):
        ring.reserve(min(factor * ids, ring.limit))


def compact(join: Join, parts: Collection[State]) -> None:
    """Renumber rows, blocks and slots so that the arrays are no longer than their contents."""
    rows, vocabulary = join.rows, join.vocabulary
    slots = vocabulary.most_used()
    rows.mark_fingerprints()
    join.sampling.resize({"change": 0})  # only an interrupt leaves any
    kept = {
        "row": _in_use(rows.high, rows.free[: rows.free_count]),
        "block": _in_use(rows.cells.high, rows.cells.free[: rows.cells.free_count]),
        "slot": slots,
    }
    lengths = rows.sizes | rows.cells.sizes | vocabulary.sizes
    for axis, positions in kept.items():
        for state in parts:
            state.keep(axis, positions, lengths[axis])
    rows.high, rows.cells.high = kept["row"].size, kept["block"].size
    rows.free_count = rows.cells.free_count = 0
    if slots.size < vocabulary.count:
        vocabulary.recycled += vocabulary.count - slots.size
        vocabulary.stamp += 1
        vocabulary.count, vocabulary.last_recycled = slots.size, vocabulary.stamp
    vocabulary.reindex()
    join.history.entities.trim()


def _in_use(high: int, free: NDArray[np.int32]) -> NDArray[np.int64]:
    return np.setdiff1d(np.arange(high), free, assume_unique=True)

"""All that the join holds, and whether it and the batch have room for another event."""

import math

from belated.core.arrays import U64
from belated.core.jit.compiled import helper, inline_helper
from belated.core.state import State, scratch, stored
from belated.core.steps import StepBatch, prepare_to_write
from belated.engine import hash_table
from belated.engine.features.vocabulary import Vocabulary, is_same_name, most_cells
from belated.engine.history import history
from belated.engine.history.history import History, NoHistory
from belated.engine.inputs.inbox import Inbox
from belated.engine.join import cells, dates, dock, sampling
from belated.engine.join.bursts import Bursts
from belated.engine.join.clock import Clock
from belated.engine.join.dates import Dates
from belated.engine.join.dock import Parked
from belated.engine.join.rows import AWAITS_FEATURES, AWAITS_LABEL, Rows, queue_bytes
from belated.engine.join.sampling import Sampling
from belated.engine.join.weights import Weights

ROWS_EVICTED, SLOTS_RECYCLED, FEATURES_DROPPED = 1, 2, 4
NAMES_ARE_DUE = 8
ROWS_BEFORE_NAMES = 200  # by then each column that the settings name should have come
STEPS_PER_EVENT = 8
NO_FEATURES = 0  # as a row's stamp; the vocabulary's is at least 1 once it has seen a row
# Why the join has stopped.
DONE, BATCH_FULL, NEEDS_ROOM, NEEDS_COMPACTION, NEW_OVERFLOW = range(5)
NEEDS_THINNING, NEEDS_FETCH, NEEDS_PURGE = range(5, 8)
_HEADROOM = 16  # slots or entities that are never lent, besides as many again as are in use


class Counts(State):
    """What happened, case by case. docs/engine.md defines each."""

    completed: int = stored("completed")
    label_first: int = stored("label_first")
    merged: int = stored("merged")
    repeats: int = stored("repeats")
    corrected: int = stored("corrected")
    defaulted: int = stored("defaulted")
    confirmed: int = stored("confirmed")
    censored: int = stored("censored")
    expired: int = stored("expired")
    evicted: int = stored("evicted")
    unsampled: int = stored("unsampled")
    too_late: int = stored("too_late")
    features_too_late: int = stored("features_too_late")


class Join(State):
    pending_limit: int = stored("pending_limit")  # bytes
    finished_limit: int = stored("finished_limit")
    spare: int  # bytes that other shares have no use for
    slot_bytes: int
    entity_bytes: int
    revisits: bool  # whether the learner wants WAIT steps
    checks_names: bool
    has_offset: bool
    offset_name: U64 = scratch(1)  # its hash
    default_target: float  # for a row that times out; NaN to drop it
    overflows: int = stored("overflows")  # what the budget has cost so far, as bits
    widest: int = stored("widest")  # the most cells a stored row has had

    clock: Clock = stored("clock")
    vocabulary: Vocabulary = stored("vocabulary")
    rows: Rows = stored("rows")
    weights: Weights = stored("weights")
    bursts: Bursts = stored("bursts")
    sampling: Sampling = stored("sampling")
    counts: Counts = stored("counts")
    # A snapshot holds these apart, and only if they are kept.
    dates: Dates = scratch()
    history: History = scratch()
    parked: Parked = scratch()


class _JoinWithoutHistory(Join):
    history: NoHistory = scratch()


def new_join(has_entities: bool) -> Join:
    return Join() if has_entities else _JoinWithoutHistory()


@inline_helper
def emit(join: Join, batch: StepBatch, kind: int, row: int, start: int) -> int:
    return emit_change(join, batch, kind, row, start, math.nan)


@inline_helper
def emit_change(
    join: Join, batch: StepBatch, kind: int, row: int, start: int, previous: float
) -> int:
    step, store = batch.count, join.rows
    batch.count += 1
    batch.kind[step], batch.row[step], batch.time[step] = kind, row, join.clock.now
    batch.start[step], batch.stop[step], batch.previous[step] = start, batch.cells, previous
    if row >= 0:
        batch.target[step], batch.ordinal[step] = store.target[row], store.ordinal[row]
        batch.opened[step], batch.age[step] = store.time[row], join.clock.now - store.time[row]
        if dates.are_kept(join.dates):
            batch.age[step] = dates.age(join.dates, row, join.clock.now - join.clock.offset)
        batch.weight[step] = batch.importance[step] = batch.stands_for[step] = 1.0
        batch.sample_weight[step] = batch.thinning[step] = 1.0
        if join.weights.vary:  # or some cache misses would tell nothing
            sampling.weigh(join.sampling, store, row, batch, step)
    else:
        batch.target[step], batch.ordinal[step] = math.nan, store.opened
        batch.opened[step], batch.age[step] = join.clock.now, 0.0
    if join.has_offset:
        find_offset(join, batch, step)
    if history.is_on(join.history):
        history.follow(join.history, join.vocabulary, batch, step)
    prepare_to_write(batch, step)
    return step


@helper
def find_offset(join: Join, batch: StepBatch, step: int) -> None:
    batch.offset_slot[step] = -1
    for cell in range(batch.start[step], batch.stop[step]):
        if is_same_name(join.vocabulary.hash[batch.slot[cell]], join.offset_name[0]):
            batch.offset_slot[step] = batch.slot[cell]


@inline_helper
def cells_per_event(join: Join, events: Inbox) -> int:
    """At worst a merge: the new part, the stored part and their union."""
    return 2 * (most_cells(events) + join.widest) + join.vocabulary.pinned + cells.BLOCK


@inline_helper
def batch_has_room(join: Join, events: Inbox, batch: StepBatch) -> bool:
    return (
        batch.count + STEPS_PER_EVENT <= batch.kind.size
        and max(batch.cells, batch.recycles) + cells_per_event(join, events) <= batch.slot.size
    )


@inline_helper
def store_has_room(join: Join, events: Inbox) -> bool:
    store, vocabulary = join.rows, join.vocabulary
    spare_blocks = store.cells.free.size - store.cells.high + store.cells.free_count
    return (
        (store.free_count > 0 or store.high < store.id_hash.size)
        and spare_blocks >= cells.blocks_for(most_cells(events) + join.widest)
        and hash_table.has_room(store.ids, 1)
        # Every stored row may become a fingerprint before the next event is checked.
        and store.fingerprints.hashes.size >= min(store.ids.count + 1, store.fingerprints.limit)
        and vocabulary.hash.size >= min(vocabulary.count + 2 * most_cells(events), vocabulary.limit)
        and history.has_room(join.history)
    )


@inline_helper
def dock_has_room(join: Join, events: Inbox) -> bool:
    return dock.has_room(join.parked, join.widest + most_cells(events))


@inline_helper
def loan(join: Join) -> int:
    """What the pending rows may take of other shares, but for that of the finished rows."""
    slots, entities = join.vocabulary, join.history.entities
    unused = max(slots.limit - 2 * slots.count - _HEADROOM, 0) * join.slot_bytes
    unused += max(entities.limit - 2 * entities.count - _HEADROOM, 0) * join.entity_bytes
    return join.spare + unused


@inline_helper
def excess_pending(join: Join) -> int:
    """The bytes that they take beyond that. The finished rows lend up to half of their share."""
    pending = queue_bytes(join.rows, AWAITS_LABEL) + queue_bytes(join.rows, AWAITS_FEATURES)
    if pending <= join.pending_limit + min(join.spare, 0):
        return 0
    return max(pending - join.pending_limit - loan(join), 0)


@inline_helper
def is_crowded(join: Join) -> bool:
    """Whether rows are sampled, and their share is still over half full."""
    store = join.rows
    pending = queue_bytes(store, AWAITS_LABEL) + queue_bytes(store, AWAITS_FEATURES)
    return store.absent > 0.01 and 2 * pending > join.pending_limit


@inline_helper
def is_fragmented(join: Join) -> bool:
    """Whether rows changed so much in width that spare rows or blocks outgrow the budget."""
    store = join.rows
    spare = store.free_count * store.row_bytes + store.cells.free_count * store.block_bytes
    held = store.high * store.row_bytes + store.cells.high * store.block_bytes
    held -= join.parked.dock.row.size * store.row_bytes
    limit = join.pending_limit + join.finished_limit
    return spare > 0 and 8 * held > 9 * limit and 8 * held > 9 * (limit + loan(join))

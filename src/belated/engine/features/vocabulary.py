"""Feature names and categories to slots, and a row of the inbox to cells in the batch."""

import math
from collections.abc import Callable

import numpy as np

from belated.core.arrays import F64, I32, I64, U8, U64
from belated.core.jit.compiled import helper, inline_helper, rare_helper
from belated.core.jit.vectors import prefetch
from belated.core.random import scramble
from belated.core.state import State, scratch, stored
from belated.core.steps import StepBatch
from belated.engine import hash_table
from belated.engine.features import scaling
from belated.engine.features.scaling import Scales
from belated.engine.hash_table import ABSENT, HashTable
from belated.engine.inputs.hashes import name_hash
from belated.engine.inputs.inbox import NAME_BYTES, Inbox

POOLED = 0.0  # the code that stands for all of a column's rare ids
_LARGEST = 1e300  # leaves room to subtract


class Vocabulary(State):
    """When full, it reuses the slot of a feature that is rare and has not come lately.

    Each use earns a slot a credit, up to 255. A hand goes round halving credits, and takes the
    first slot that has none.
    """

    count: int = stored("count", most="slot")
    limit: int = stored("limit")
    hand: int = stored("hand")
    stamp: int = stored("stamp")  # rows encoded
    last_recycled: int = stored("last_recycled")  # the stamp when a slot was last lost
    recycled: int = stored("recycled")
    dropped: int = stored("dropped")  # cells left out of rows with more features than slots
    cut: int = stored("cut")  # sets of tags that were over the limit
    pinned: int  # the first slots, which are never reused
    pooled: U64 = scratch(
        "id_column"
    )  # names whose category in the row at hand is too rare to keep

    lookup: HashTable = stored("lookup")
    scales: Scales = stored("scales")
    hash: U64 = stored("hash", "slot")
    column: I32 = stored("column", "slot", refers="slot")  # itself; for a category, its name's
    name: U8 = stored("name", "slot", NAME_BYTES)
    code: F64 = stored("code", "slot")  # a category's `text_code`
    born: I64 = stored("born", "slot")
    last_used: I64 = stored("last_used", "slot")
    credit: U8 = stored("credit", "slot")

    pinned_name: Callable[[int], str]

    def pin(self, count: int) -> None:
        """Set the first slots of a new vocabulary aside, for numbers that no event carries."""
        self.count = self.pinned = count
        self.hash[:count] = [name_hash(f"\0{slot}") for slot in range(count)]
        self.column[:count] = np.arange(count)
        self.reindex()

    def reindex(self) -> None:
        slots = np.arange(self.count, dtype=np.int32)
        # A sparse table has few collisions, each of which costs a mispredicted branch.
        room = max(min(4 * self.sizes["slot"], self.limit), self.sizes["slot"])
        self.lookup.refill(self.hash[: self.count], slots, room)

    def name_of(self, column: int) -> str:
        if column < self.pinned:
            return self.pinned_name(column)
        return bytes(self.name[column]).rstrip(b"\0").decode(errors="ignore")

    def names(self) -> list[str]:
        is_name = self.column[: self.count] == np.arange(self.count)  # the others are categories
        return [*map(self.name_of, np.flatnonzero(is_name)[self.pinned :].tolist())]

    def names_by_kind(self) -> tuple[list[str], list[str]]:
        """The features that have held numbers, and those that have held only categories."""
        slots = np.arange(self.pinned, self.count)
        columns = slots[self.column[slots] == slots]
        is_number = (self.scales.seen[columns] > 0) | (self.scales.gain[columns] > 0)
        numbers, others = (columns[it].tolist() for it in (is_number, ~is_number))
        return [*map(self.name_of, numbers)], [*map(self.name_of, others)]

    def most_used(self) -> I64:
        """The slots to keep when the limit has fallen, in their present order."""
        is_pinned = np.arange(self.count) < self.pinned
        worth = np.lexsort((self.last_used[: self.count], self.credit[: self.count], is_pinned))
        return np.sort(worth[::-1][: self.limit])


@inline_helper
def category_hash(name: np.uint64, code: float) -> np.uint64:
    return scramble(name + np.uint64(code))


@inline_helper
def is_same_name(one: np.uint64, other: np.uint64) -> bool:
    """But for case and spacing, as a file's columns are named: see `name_hash`."""
    return bool(one >> np.uint64(32) == other >> np.uint64(32))


@inline_helper
def read_number(values: F64, source: int, table_row: int) -> float:
    """NaN if missing. Adding 0 turns -0 into 0."""
    raw = values[source, table_row]
    if abs(raw) <= _LARGEST:
        return float(raw + 0.0)
    return math.copysign(_LARGEST, raw) if math.isfinite(raw) else math.nan


@inline_helper
def add_to_digest(digest: np.uint64, name: np.uint64, raw: float) -> np.uint64:
    digest = ((digest + name) ^ np.float64(raw).view(np.uint64)) * np.uint64(0x9E3779B97F4A7C15)
    return digest ^ (digest >> np.uint64(29))


@helper
def encode(
    vocabulary: Vocabulary, inbox: Inbox, table_row: int, batch: StepBatch, learn: bool
) -> np.uint64:
    """Append the row's cells to the batch, in order of their names' hashes; return its digest.

    With `learn`, new features get slots and the scales follow. Without it nothing changes, and
    unknown features are left out.
    """
    scales, values, digest = vocabulary.scales, inbox.values, np.uint64(0)
    start = cell = batch.cells
    categories = j = 0  # each category takes a second slot
    vocabulary.stamp += learn
    # Well-known numbers skip their bookkeeping in most rows, while no slot can be lost.
    is_sampled = scramble(np.uint64(vocabulary.stamp)) % np.uint64(scaling.SAMPLING) == 0
    is_crowded = learn and vocabulary.count + 2 * most_cells(inbox) > vocabulary.limit
    room = vocabulary.limit - vocabulary.pinned
    for k in range(table_row % 8, inbox.width, 8):
        prefetch(values[k], table_row + 32)  # too many columns for the processor to follow
    while True:
        if not (is_sampled or is_crowded):
            j, cell, digest = _encode_warm(vocabulary, inbox, table_row, batch, j, cell, digest)
        if j == inbox.width:
            break
        name, source, column = inbox.column_hash[j], inbox.column_source[j], inbox.last_slot[j]
        j += 1
        raw = read_number(values, source, table_row)
        if math.isnan(raw):
            continue
        digest = add_to_digest(digest, name, raw)
        if is_crowded and cell - start + categories + 2 > room:
            vocabulary.dropped += 1
            continue
        if column >= vocabulary.count or vocabulary.hash[column] != name:
            column = _find_column(vocabulary, inbox, j - 1, batch, learn)
            if column == ABSENT:
                continue
        if inbox.is_text[source]:
            tags = find_set(inbox, raw) if inbox.set_code.size else -1
            if tags >= 0:
                batch.cells, left = cell, room - (cell - start + categories)
                _encode_tags(vocabulary, inbox, tags, column, batch, learn, left)
                cell, categories = batch.cells, categories + (batch.cells > cell)
                continue
            for p in range(vocabulary.pooled.size):
                if is_same_name(vocabulary.pooled[p], name):
                    is_new = hash_table.get(vocabulary.lookup, category_hash(name, raw)) == ABSENT
                    raw = POOLED if is_new else raw
            slot = _find_category(vocabulary, column, name, raw, batch, learn)
            if slot == ABSENT:
                continue
            value = raw = 1.0
            categories += 1
        else:
            if learn and scales.seen[column] < scaling.WARM:
                idle = vocabulary.stamp - vocabulary.last_used[column] - 1
                age = vocabulary.stamp - vocabulary.born[column]
                is_sparse = 2 * int(vocabulary.credit[column]) <= age + 16
                scaling.watch_for_tag(scales, column, raw, idle > 0, is_sparse)
            slot, value = column, scaling.scaled(scales, column, raw)
            if learn and (is_sampled or scales.seen[slot] < scaling.WARM):
                _touch(vocabulary, slot)
                scaling.learn(scales, slot, raw, value)
            elif is_crowded:
                _touch(vocabulary, slot)
        batch.slot[cell], batch.column[cell] = slot, column
        batch.value[cell], batch.raw[cell] = value, raw
        cell += 1
    batch.cells = cell
    return digest


@inline_helper
def _encode_warm(
    vocabulary: Vocabulary,
    inbox: Inbox,
    table_row: int,
    batch: StepBatch,
    j: int,
    cell: int,
    digest: np.uint64,
) -> tuple[int, int, np.uint64]:
    """Go on from column j while there are only well-known numbers. No branch tests for a gap."""
    scales, width, slots = vocabulary.scales, inbox.width, vocabulary.count
    while j < width:
        name, source, slot = inbox.column_hash[j], inbox.column_source[j], inbox.last_slot[j]
        raw = inbox.values[source, table_row] + 0.0
        if inbox.is_text[source] or slot >= slots or vocabulary.hash[slot] != name:
            break
        if scales.seen[slot] < scaling.WARM or abs(raw) > _LARGEST:
            break
        batch.slot[cell] = batch.column[cell] = slot
        batch.value[cell], batch.raw[cell] = scaling.scaled(scales, slot, raw), raw
        is_present = raw == raw
        digest ^= (digest ^ add_to_digest(digest, name, raw)) & np.uint64(-np.int64(is_present))
        j, cell = j + 1, cell + is_present
    return j, cell, digest


@inline_helper
def most_cells(inbox: Inbox) -> int:
    return inbox.width + inbox.most_tags


@helper
def find_set(inbox: Inbox, code: float) -> int:
    """The set of tags that a category stands for, or -1."""
    low, high = 0, inbox.set_code.size
    while low < high:
        middle = (low + high) // 2
        if inbox.set_code[middle] < code:
            low = middle + 1
        else:
            high = middle
    return low if low < inbox.set_code.size and inbox.set_code[low] == code else -1


@rare_helper
def _encode_tags(
    vocabulary: Vocabulary,
    inbox: Inbox,
    tags: int,
    column: int,
    batch: StepBatch,
    learn: bool,
    room: int,
) -> None:
    """`room` is the slots that the row may still take."""
    first, stop, name = inbox.set_span[tags, 0], inbox.set_span[tags, 1], vocabulary.hash[column]
    if learn:
        vocabulary.cut += inbox.set_is_cut[tags]
        vocabulary.dropped += max(stop - first - (room - 1), 0)
        stop = min(stop, first + room - 1)
    for tag in range(first, stop):
        slot = _find_category(vocabulary, column, name, inbox.tag_code[tag], batch, learn)
        if slot != ABSENT:
            batch.slot[batch.cells], batch.column[batch.cells] = slot, column
            batch.value[batch.cells] = batch.raw[batch.cells] = 1.0
            batch.cells += 1


@helper
def _find_column(
    vocabulary: Vocabulary, inbox: Inbox, j: int, batch: StepBatch, learn: bool
) -> int:
    column = hash_table.get(vocabulary.lookup, inbox.column_hash[j])
    if column == ABSENT and learn:
        column = _admit(vocabulary, inbox.column_hash[j], batch)
        for k in range(NAME_BYTES):
            vocabulary.name[column, k] = inbox.names[inbox.column_source[j], k]
    inbox.last_slot[j] = max(column, 0)
    return column


@inline_helper
def _find_category(
    vocabulary: Vocabulary, column: int, name: np.uint64, code: float, batch: StepBatch, learn: bool
) -> int:
    hash = category_hash(name, code)
    slot = hash_table.get(vocabulary.lookup, hash)
    if learn:
        _touch(vocabulary, column)
        if slot == ABSENT:
            slot = _admit(vocabulary, hash, batch)
            vocabulary.code[slot] = code
        vocabulary.column[slot] = column
        _touch(vocabulary, slot)
    return slot


@inline_helper
def _touch(vocabulary: Vocabulary, slot: int) -> None:
    vocabulary.last_used[slot] = vocabulary.stamp
    vocabulary.credit[slot] += vocabulary.credit[slot] < 255


@rare_helper
def _admit(vocabulary: Vocabulary, hash: np.uint64, batch: StepBatch) -> int:
    slot = vocabulary.count
    if slot < vocabulary.limit:
        vocabulary.count += 1
    else:
        while True:
            slot = vocabulary.hand = (vocabulary.hand + 1) % vocabulary.count
            is_in_row = vocabulary.last_used[slot] == vocabulary.stamp
            if slot >= vocabulary.pinned and not is_in_row:
                vocabulary.credit[slot] >>= 1
                if vocabulary.credit[slot] == 0:
                    break
        hash_table.remove(vocabulary.lookup, vocabulary.hash[slot])
        batch.recycled[batch.recycles] = slot
        batch.recycles += 1
        vocabulary.recycled += 1
        vocabulary.last_recycled = vocabulary.stamp
    hash_table.put(vocabulary.lookup, hash, slot)
    vocabulary.hash[slot], vocabulary.column[slot] = hash, slot
    vocabulary.born[slot], vocabulary.credit[slot] = vocabulary.stamp, 0
    vocabulary.last_used[slot] = 0
    scaling.restart(vocabulary.scales, slot)
    return slot

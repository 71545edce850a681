"""The stored features of rows, in chains of small blocks so that no space is lost to holes."""

import math

import numpy as np

from belated.core.arrays import F32, F64, I32, I64, U64
from belated.core.jit.compiled import helper, inline_helper, rare_helper
from belated.core.jit.vectors import RUN, copy_run, prefetch
from belated.core.state import State, stored
from belated.core.steps import StepBatch
from belated.engine.features.vocabulary import (
    POOLED,
    Vocabulary,
    add_to_digest,
    category_hash,
    find_set,
    read_number,
)
from belated.engine.inputs.inbox import Inbox

BLOCK = RUN


class Cells(State):
    high: int = stored("high", most="block")  # blocks ever used
    free_count: int = stored("free_count", most=lambda cells: cells.high)
    free: I32 = stored("free", "block")
    following: I32 = stored("following", "block", refers="block")
    slot: I32 = stored("slot", "block", BLOCK, refers="slot")
    value: F32 = stored("value", "block", BLOCK)
    raw: F64 = stored("raw", "block", BLOCK)

    first: I32 = stored("first", "row", refers="block")
    count: I32 = stored("count", "row")
    stamp: I64 = stored("stamp", "row")  # the vocabulary's, when the cells were stored
    digest: U64 = stored("digest", "row")  # of its latest features, to know a retry by


@inline_helper
def blocks_for(count: int) -> int:
    return (count + BLOCK - 1) // BLOCK


@helper
def store(cells: Cells, row: int, batch: StepBatch, start: int, stamp: int) -> None:
    """Keep the batch's cells from `start` on as those of a row that has none."""
    slot, value, raw = cells.slot, cells.value, cells.raw
    batch_slot, batch_value, batch_raw, stop = batch.slot, batch.value, batch.raw, batch.cells
    cells.count[row], cells.stamp[row], cells.first[row] = stop - start, stamp, -1
    last = -1
    for cell in range(stop, stop + BLOCK - 1):  # whole blocks copy fastest; the batch has room
        batch_slot[cell], batch_value[cell], batch_raw[cell] = 0, 0.0, 0.0
    for at in range(start, stop, BLOCK):
        if cells.free_count > 0:
            cells.free_count -= 1
            block = cells.free[cells.free_count]
        else:
            block = cells.high
            cells.high += 1
        if last < 0:
            cells.first[row] = block
        else:
            cells.following[last] = block
        copy_run(slot, BLOCK * block, batch_slot, at)
        copy_run(value, BLOCK * block, batch_value, at)
        copy_run(raw, BLOCK * block, batch_raw, at)
        last = block


@helper
def release(cells: Cells, row: int) -> None:
    block = cells.first[row]
    for _ in range(blocks_for(cells.count[row])):
        cells.free[cells.free_count] = block
        cells.free_count += 1
        block = cells.following[block]
    cells.count[row] = 0


@inline_helper
def prefetch_row(cells: Cells, row: int) -> None:
    """Start loading the blocks of a row that is about to make way for a new one."""
    block = cells.first[row]
    for _ in range(min(blocks_for(cells.count[row]), 8)):
        prefetch(cells.slot, block)
        prefetch(cells.value, block)
        prefetch(cells.raw, block)
        block = cells.following[block]


@helper
def load(cells: Cells, row: int, vocabulary: Vocabulary, batch: StepBatch) -> None:
    """Append a row's cells to the batch, but for those whose slots have since been recycled."""
    slots, value, raw, columns = cells.slot, cells.value, cells.raw, vocabulary.column
    batch_slot, batch_column, batch_value, batch_raw = (
        batch.slot,
        batch.column,
        batch.value,
        batch.raw,
    )
    stamp, count, born = cells.stamp[row], cells.count[row], vocabulary.born
    block, cell = cells.first[row], batch.cells
    if vocabulary.last_recycled <= stamp:  # whole blocks copy fastest; the batch has room
        for at in range(cell, cell + count, BLOCK):
            copy_run(batch_slot, at, slots, BLOCK * block)
            copy_run(batch_value, at, value, BLOCK * block)
            copy_run(batch_raw, at, raw, BLOCK * block)
            for k in range(BLOCK):
                batch_column[at + k] = columns[slots[block, k]]
            block = cells.following[block]
        batch.cells = cell + count
        return
    for at in range(0, count, BLOCK):
        for k in range(min(BLOCK, count - at)):
            slot = slots[block, k]
            if slot < 0 or columns[slot] < 0 or max(born[slot], born[columns[slot]]) > stamp:
                continue
            batch_slot[cell], batch_column[cell] = slot, columns[slot]
            batch_value[cell], batch_raw[cell] = value[block, k], raw[block, k]
            cell += 1
        block = cells.following[block]
    batch.cells = cell


@helper
def _digest(inbox: Inbox, table_row: int) -> np.uint64:
    total, values = np.uint64(0), inbox.values
    for j in range(inbox.width):
        raw = read_number(values, inbox.column_source[j], table_row)
        if not math.isnan(raw):
            total = add_to_digest(total, inbox.column_hash[j], raw)
    return total


@helper
def adds_nothing(
    cells: Cells, row: int, vocabulary: Vocabulary, inbox: Inbox, table_row: int, batch: StepBatch
) -> bool:
    """Whether each feature in the inbox's row is stored already, with the same value."""
    if _digest(inbox, table_row) == cells.digest[row]:
        return True
    cell = batch.cells
    load(cells, row, vocabulary, batch)
    stop, batch.cells = batch.cells, cell  # the batch is only borrowed
    for j in range(inbox.width):
        name, source = inbox.column_hash[j], inbox.column_source[j]
        raw = read_number(inbox.values, source, table_row)
        if math.isnan(raw):
            continue
        while cell < stop and vocabulary.hash[batch.column[cell]] < name:
            cell += 1
        tags = find_set(inbox, raw) if inbox.is_text[source] else -1
        if tags >= 0:
            for tag in range(inbox.set_span[tags, 0], inbox.set_span[tags, 1]):
                hash = category_hash(name, inbox.tag_code[tag])
                if cell == stop or vocabulary.hash[batch.slot[cell]] != hash:
                    return False
                cell += 1
            if cell < stop and batch.column[cell] == batch.column[cell - 1]:
                return False
            continue
        if cell < stop and vocabulary.hash[batch.slot[cell]] == category_hash(name, POOLED):
            continue  # a row keeps its first ids
        hash = category_hash(name, raw) if inbox.is_text[source] else name
        if cell == stop or vocabulary.hash[batch.slot[cell]] != hash:
            return False
        if not inbox.is_text[source] and batch.raw[cell] != raw:
            return False
    return True


@rare_helper
def merge(cells: Cells, row: int, vocabulary: Vocabulary, batch: StepBatch, start: int) -> int:
    """Append the union of a row's stored cells and the batch's from `start` on, which win.

    Returns where the union starts.
    """
    hashes, columns = vocabulary.hash, batch.column
    new, new_stop = start, batch.cells
    load(cells, row, vocabulary, batch)
    old, old_stop = new_stop, batch.cells
    while new < new_stop or old < old_stop:
        if old == old_stop or (new < new_stop and hashes[columns[new]] <= hashes[columns[old]]):
            taken = new
            while old < old_stop and columns[old] == columns[new]:
                old += 1
            new += 1
        else:
            taken = old
            old += 1
        cell = batch.cells
        batch.slot[cell], columns[cell] = batch.slot[taken], columns[taken]
        batch.value[cell], batch.raw[cell] = batch.value[taken], batch.raw[taken]
        batch.cells += 1
    return old_stop

"""What the join knows of the rows on disk. Kernels cannot reach the disk, so those that the next
events need are brought to a *dock* first, and rows on their way out wait there too.

A docked row has a row number, and so a place in every array by row, but is in no queue. What is in
the dock depends on how events are batched. No result does.
"""

import math

import numpy as np

from belated.core.arrays import BOOL, I32, I64, U8, U64
from belated.core.jit.compiled import helper, inline_helper
from belated.core.state import State, scratch, stored
from belated.engine import hash_table
from belated.engine.hash_table import HashTable

NOT_THERE, NOT_FETCHED = hash_table.ABSENT, -2  # in place of an entry
DELETED = 255  # in place of a queue


class Line(State):
    """Ids on disk in the order of a position: those that go in, and the few at its head."""

    private_axes = ("pushed", "head")

    first: int = stored("first")  # the least position that may still be in it

    pushed: int
    positions: I64 = scratch("pushed")
    hashes: U64 = scratch("pushed")
    at: int
    loaded: int
    is_whole: bool  # nothing follows what is loaded
    head_positions: I64 = scratch("head")
    head_hashes: U64 = scratch("head")


class Dock(State):
    until: int  # the events before this one have had their rows fetched
    guest: int  # 1 more than the entry whose row is in a queue for the present event; else 0
    count: int
    used: int  # words
    entries: HashTable = scratch()
    row: I32 = scratch("berth")
    queue: U8 = scratch("berth")
    is_changed: BOOL = scratch("berth")
    # A row's words are the hashes of its features, which outlast their slots, and then the values.
    start: I64 = scratch("berth")
    cells: I64 = scratch("berth")
    words: U64 = scratch("word")


class Parked(State):
    limit: int  # bytes
    record_bytes: int = stored("record_bytes")  # without its cells; 0 until a row has been parked
    waiting: I64 = stored("waiting", 2)  # for their labels, and for their features
    held: int = stored("held")  # of the first, those whose labels came in the present burst
    finished: int = stored("finished")
    waiting_bytes: int = stored("waiting_bytes")
    finished_bytes: int = stored("finished_bytes")
    earliest: float = stored("earliest")  # no waiting row is older
    last_labelled: int = stored("last_labelled")  # an ordinal

    # Rows have a serial number as they finish. All before a mark go once the next mark is due.
    serial: int = stored("serial")
    stale: int = stored("stale")
    mark_serial: int = stored("mark_serial")
    mark_time: float = stored("mark_time")
    mark_ordinal: int = stored("mark_ordinal")
    peak: int = stored("peak")  # of the waiting rows, lately
    purge_at: int = stored("purge_at", least=-1)  # an ordinal; -1 after `advance`, to hurry

    by_age: Line = stored("by_age")  # the waiting rows, if there is a time-out
    to_release: Line = stored("to_release")
    to_purge: Line = stored("to_purge")
    dock: Dock = scratch()

    def __init__(self) -> None:
        super().__init__()
        self.earliest = math.inf


@inline_helper
def is_active(parked: Parked) -> bool:
    return parked.record_bytes > 0


@inline_helper
def has_room(parked: Parked, cells: int) -> bool:
    """For one more row of so many cells."""
    dock, pushed = parked.dock, max(parked.by_age.pushed, parked.to_purge.pushed)
    busiest = max(dock.count, pushed, parked.to_release.pushed)
    return busiest + 2 <= dock.row.size and dock.used + 2 * cells <= dock.words.size


@helper
def push(line: Line, position: int, id_hash: np.uint64) -> None:
    line.positions[line.pushed], line.hashes[line.pushed] = position, id_hash
    line.pushed += 1
    line.first, line.at, line.loaded, line.is_whole = min(line.first, position), 0, 0, False


@inline_helper
def pop(line: Line) -> None:
    line.first = line.head_positions[line.at] + 1
    line.at += 1

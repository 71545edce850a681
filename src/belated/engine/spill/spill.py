"""Serves the join's dock from the disk: see join/dock.py.

Every method needs the learner and the scorer to have taken all steps so far.
"""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any
from weakref import finalize

import numpy as np

from belated.core.arrays import I32, U64
from belated.core.jit.compiled import bind, kernel
from belated.core.random import scramble
from belated.engine import hash_table
from belated.engine.features.vocabulary import most_cells
from belated.engine.inputs import inbox
from belated.engine.inputs.inbox import Inbox
from belated.engine.join import parking, rows
from belated.engine.join.dock import DELETED
from belated.engine.join.rows import DOCKED, GONE
from belated.engine.join.state import Join, new_join
from belated.engine.spill.folder import Folder
from belated.engine.spill.lines import Pages
from belated.engine.spill.records import Members, Records, keys_of

if TYPE_CHECKING:
    from belated.engine.spill.store import Store

_KEY_BYTES = 40  # that a row takes on disk besides its record
_WINDOW_SHARE, _SHORTEST, _LONGEST = 64, 16, 8192  # of the budget, and in events
_BUFFER_SHARE, _SMALLEST, _LARGEST = 24, 500_000, 64_000_000  # the same, and in bytes
_IN_A_HURRY = 1 << 20  # finished rows that one `advance` deletes


def buffer_bytes(memory: int) -> int:
    """Each of the store's two write buffers."""
    return min(max(memory // _BUFFER_SHARE, _SMALLEST), _LARGEST)


def compile_kernels(has_entities: bool) -> None:
    """Ahead of the first overflow, for a caller that must not keep an event waiting."""
    join, id_hashes = new_join(has_entities), np.empty(0, np.uint64)
    bind(_list_unknown, join, Inbox(), 0, id_hashes)
    bind(_keep_undocked, join, id_hashes)
    bind(_admit, join, id_hashes)


class Spill:
    def __init__(
        self, folder: Folder, join: Join, members: Members, make_room: Callable[[int], None]
    ) -> None:
        """`make_room` sees to it that so many row numbers are free."""
        self.folder, self.records = folder, Records(members)
        self._join, self._make_room = join, make_room
        self.memory = self.outputs = 0  # the pipeline keeps them up to date
        self._store: Store | None = None
        self._is_borrowed = False
        self._start_lines()

    def activate(self) -> None:
        """Before each thinning. After a new class, every row counts at the new length."""
        parked = self._join.parked
        if not parked.record_bytes:
            parked.mark_time, parked.mark_ordinal = self._join.clock.now, self._join.rows.opened
        more = self.records.fixed_part(self.outputs).itemsize + _KEY_BYTES - parked.record_bytes
        parked.record_bytes += more
        parked.waiting_bytes += more * parked.waiting.sum()
        parked.finished_bytes += more * parked.finished

    def fetch(self, events: Inbox) -> None:
        """Make room in the dock, and bring the rows that the next events and time-outs need."""
        join, dock, window = self._join, self._join.parked.dock, self._window()
        words = 2 * (join.widest + most_cells(events))
        pushed = max(it.line.pushed for it in self._lines)
        asked = [it for it in self._lines[:2] if self._is_asked(it)]
        taken = [it.line.at for it in asked]
        is_thinning = join.sampling.next < join.sampling.rows.size
        is_crowded = max(dock.count, pushed) > window or 2 * dock.used > dock.words.size
        if is_crowded or is_thinning or any(it.line.pushed for it in asked):
            # A query only finishes what a full disk cut short, and must still be answered.
            self.write_back(checks_room=inbox.QUERY not in events.kind[:1])
        self._size_dock(window, words)
        if is_thinning:
            return
        wanted = [np.empty(0, np.uint64)]
        for pages, last_time in zip(asked, taken, strict=True):
            count = min(2 * last_time + 16 + (events.stop - events.cursor) // 4, window // 2)
            wanted.append(self._load_head(pages, count))
        if events.cursor >= dock.until:
            stop = min(events.stop, events.cursor + window)
            wanted.append(np.empty(stop - events.cursor, np.uint64))
            wanted[-1] = wanted[-1][: _list_unknown(join, events, stop, wanted[-1])]
        else:
            stop = dock.until
        try:
            self._bring(np.unique(np.concatenate(wanted)), words)
        except BaseException:
            for pages in asked:
                pages.line.loaded, pages.line.is_whole = 0, False
            raise
        dock.until = stop

    def write_back(self, checks_room: bool = True) -> None:
        """Empty the dock. If the disk refuses, nothing has changed."""
        dock, parked, memory = self._join.parked.dock, self._join.parked, self._join.rows
        if not (dock.count or any(it.line.pushed for it in self._lines)):
            return
        numbers, has_deleted = dock.row[: dock.count].copy(), False
        if not self._is_borrowed:
            if checks_room:
                self.require_room()
            has_deleted = self._write_changes()
        for pages in self._lines:
            pages.note_written()
        self.records.clear(numbers)
        memory.free[memory.free_count : memory.free_count + numbers.size] = numbers
        memory.free_count += numbers.size
        memory.id_hash[numbers] = ~memory.id_hash[numbers]
        dock.entries.values[:] = hash_table.ABSENT
        dock.count = dock.used = dock.until = dock.entries.count = 0
        if has_deleted and parked.waiting_bytes + parked.finished_bytes < self.store.size() // 4:
            self.store.compact()

    def purge(self) -> None:
        """Delete some of the rows that finished longest ago, faster than others finish."""
        join, parked, pages = self._join, self._join.parked, self._lines[2]
        self.write_back(checks_room=False)  # it makes room
        pace = max(parked.peak // 64, 256)
        due = (parked.serial if parking.is_crowded(join) else parked.stale) - pages.line.first
        count = min(due, _IN_A_HURRY if parked.purge_at < 0 else 4 * pace)
        if not self._is_borrowed:
            self.store.write((), keys_of(pages.head(self.store, count)[1]))
        parked.finished_bytes -= parked.finished_bytes * count // parked.finished
        parked.finished, pages.line.first = parked.finished - count, pages.line.first + count
        parked.purge_at, parked.dock.until = join.rows.opened + pace, 0
        for it in self._lines:
            it.note_written()
        if self._is_borrowed:
            return
        if not (parked.finished or parked.waiting.any()):
            self.close()
        elif parked.waiting_bytes + parked.finished_bytes < self.store.size() // 4:
            self.store.compact()

    def require_room(self) -> None:
        parked = self._join.parked
        self.folder.warn_if_unfit(parked.waiting_bytes + parked.finished_bytes)
        self.store.require_room()

    @property
    def store(self) -> "Store":
        return self._store or self.open()

    @property
    def has_rows(self) -> bool:
        return bool(self._join.parked.finished or self._join.parked.waiting.any())

    def open(self, checkpoint: Path | None = None) -> "Store":
        from belated.engine.spill.store import Store  # most models never need RocksDB

        self._store = Store(self.folder.new_subfolder(), buffer_bytes(self.memory), checkpoint)
        self._close = finalize(self, _close, self._store, self.folder)
        return self._store

    def close(self) -> None:
        """Delete what it has on disk."""
        if self._store and not self._is_borrowed:
            self._close()
        self._store = None
        self._start_lines()

    def borrow(self, other: "Spill") -> None:
        """Read another's store, and write nothing: for a copy that only learns the held labels."""
        self._store, self._is_borrowed = other.store, True

    def size(self) -> int:
        return self._store.size() if self._store else 0

    def room_needed(self) -> int:
        """The free bytes without which it refuses events."""
        return self._store.room_needed() if self._store else 0

    def items(self) -> Iterator[tuple[bytes, bytes]]:
        return self.store.items()

    def header(self) -> dict[str, Any]:
        return {"layout": self.records.describe(), "pages": [it.written for it in self._lines]}

    def restore(self, header: dict[str, Any]) -> None:
        if header["layout"] != self.records.describe():
            raise ValueError("wrong layout of spilled rows")
        for pages, written in zip(self._lines, header["pages"], strict=True):
            pages.written = int(written)

    def _start_lines(self) -> None:
        parked = self._join.parked
        lines = parked.by_age, parked.to_release, parked.to_purge
        self._lines = [Pages(tag, line) for tag, line in enumerate(lines, 1)]

    def _window(self) -> int:
        each = self._join.rows.row_bytes + 16 * self._join.widest
        return min(max(self.memory // _WINDOW_SHARE // each, _SHORTEST), _LONGEST)

    def _is_asked(self, pages: Pages) -> bool:
        join, line = self._join, pages.line
        is_due = join.bursts.is_releasing and join.parked.held > 0
        if line is join.parked.by_age:
            is_due = parking.may_be_overdue(join)
        return is_due and line.at == line.loaded and not line.is_whole

    def _size_dock(self, window: int, words: int) -> None:
        dock = self._join.parked.dock
        if dock.row.size < 4 * window:
            dock.resize({"berth": 4 * window})
            dock.entries.rebuild(4 * window)
            for pages in self._lines:
                pages.line.resize({"pushed": 4 * window, "head": window})
        if dock.words.size < 2 * (dock.used + words):
            dock.resize({"word": 2 * (dock.used + words) + 4 * window * min(words // 2, 64)})

    def _load_head(self, pages: Pages, count: int) -> U64:
        line = pages.line
        positions, hashes, line.is_whole = pages.head(self.store, count)
        line.at, line.loaded = 0, positions.size
        line.head_positions[: line.loaded], line.head_hashes[: line.loaded] = positions, hashes
        return hashes

    def _bring(self, id_hashes: U64, spare_words: int) -> None:
        join, dock = self._join, self._join.parked.dock
        id_hashes = id_hashes[: _keep_undocked(join, id_hashes)] if self._store else id_hashes[:0]
        found = self.store.read(keys_of(id_hashes)) if id_hashes.size else []
        if not (records := [it for it in found if it is not None]):
            return
        self._make_room(len(records))
        numbers = self._free_rows(len(records))
        queues, counts, words = self.records.unpack(records, numbers, self.outputs)
        if (needed := dock.used + words.size + spare_words) > dock.words.size:
            dock.resize({"word": 2 * needed})
        entries = slice(dock.count, dock.count + numbers.size)
        dock.row[entries], dock.queue[entries], dock.is_changed[entries] = numbers, queues, False
        dock.start[entries], dock.cells[entries] = dock.used + counts.cumsum() - counts, counts // 2
        dock.words[dock.used : dock.used + words.size] = words
        dock.used += words.size
        _admit(join, id_hashes[[it is not None for it in found]])

    def _free_rows(self, count: int) -> I32:
        """The numbers that `_admit` will take."""
        memory = self._join.rows
        reused = memory.free[: memory.free_count][::-1][:count]
        return np.concatenate(
            [reused, memory.high + np.arange(count - reused.size, dtype=np.int32)]
        )

    def _write_changes(self) -> bool:
        """Returns whether any row was deleted."""
        dock, id_hashes = self._join.parked.dock, self._join.rows.id_hash
        changed = np.flatnonzero(dock.is_changed[: dock.count])
        is_deleted = dock.queue[changed] == DELETED
        deleted, kept = keys_of(id_hashes[dock.row[changed[is_deleted]]]), changed[~is_deleted]
        kept = kept[id_hashes[dock.row[kept]].argsort()]  # sorted keys go in sooner
        content, starts = dock.words[: dock.used].tobytes(), 8 * dock.start[kept]
        spans = zip(starts.tolist(), (starts + 16 * dock.cells[kept]).tolist(), strict=True)
        words = [content[start:stop] for start, stop in spans]
        values = self.records.pack(dock.row[kept], dock.queue[kept], self.outputs, words)
        written = [*zip(keys_of(id_hashes[dock.row[kept]]), values, strict=True)]
        for pages in self._lines:
            new, spent = pages.changes(self.store)
            written, deleted = written + new, deleted + spent
        self.store.write(written, deleted)
        return bool(is_deleted.any())


def _close(store: "Store", folder: Folder) -> None:
    """Being given the folder, it holds that one's lock until now."""
    store.close()


@kernel
def _list_unknown(join: Join, events: Inbox, stop: int, out: U64) -> int:
    """The ids of the events before `stop` that are not in memory."""
    count = 0
    for at in range(events.cursor, stop):
        if events.kind[at] != inbox.QUERY and events.kind[at] != inbox.ADVANCE:
            out[count] = scramble(events.id_hash[at])
            count += rows.find(join.rows, out[count]) < 0
    return count


@kernel
def _keep_undocked(join: Join, id_hashes: U64) -> int:
    count = 0
    for id_hash in id_hashes:
        id_hashes[count] = id_hash
        count += hash_table.get(join.parked.dock.entries, id_hash) < 0
    return count


@kernel
def _admit(join: Join, id_hashes: U64) -> None:
    memory, dock = join.rows, join.parked.dock
    for id_hash in id_hashes:
        row = rows.take_number(memory)
        memory.id_hash[row], memory.queue[row], memory.rarity[row] = id_hash, DOCKED, GONE
        memory.cells.count[row] = 0
        hash_table.put(dock.entries, id_hash, dock.count)
        dock.count += 1

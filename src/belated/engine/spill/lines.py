"""A `Line` of ids on disk. They come in any order, so each run of positions has several pages."""

import struct
from itertools import takewhile
from typing import TYPE_CHECKING

import numpy as np

from belated.core.arrays import I64, U64
from belated.engine.join.dock import Line

if TYPE_CHECKING:
    from belated.engine.spill.store import Store

_RUN_BITS = 14
_KEY = struct.Struct(">BQQ")  # the line's tag, the run, and the page's serial number


class Pages:
    def __init__(self, tag: int, line: Line) -> None:
        self.line, self._tag = line, tag
        self.written = 0
        self._lowest = 0  # no earlier run has a page
        # The sorted entries of the first runs, and the run at which the others begin, if any do.
        self._positions, self._hashes = np.empty(0, np.int64), np.empty(0, np.uint64)
        self._next: int | None = 0

    def changes(self, store: "Store") -> tuple[list[tuple[bytes, bytes]], list[bytes]]:
        """The pages to write, and those to delete. Call `note_written` once that is done."""
        line, pages = self.line, []
        positions, hashes = line.positions[: line.pushed], line.hashes[: line.pushed]
        order = positions.argsort()[np.count_nonzero(positions < line.first) :]
        runs = positions[order] >> _RUN_BITS
        for part in np.split(order, np.flatnonzero(np.diff(runs)) + 1) if order.size else ():
            run, offsets = np.divmod(positions[part], 1 << _RUN_BITS)
            page = offsets.astype("<u2").tobytes() + hashes[part].tobytes()
            pages.append((_KEY.pack(self._tag, run[0], self.written), page))
        if line.first >> _RUN_BITS <= self._lowest:
            return pages, []
        stop = self._key(line.first >> _RUN_BITS)
        keys = (key for key, _ in store.items(self._key(self._lowest)))
        return pages, [*takewhile(lambda key: key < stop, keys)]

    def note_written(self) -> None:
        line = self.line
        self._lowest = line.first >> _RUN_BITS
        if line.pushed:
            self.written += 1
            if self._next is None or line.positions[: line.pushed].min() >> _RUN_BITS < self._next:
                self._positions, self._hashes = self._positions[:0], self._hashes[:0]
                self._next = self._lowest
        line.pushed = line.at = line.loaded = 0
        line.is_whole = False

    def head(self, store: "Store", count: int) -> tuple[I64, U64, bool]:
        """Up to so many entries from `line.first` on, and whether those are all."""
        self._drop_before(self.line.first)
        while self._positions.size < count and self._next is not None:
            self._read_run(store, max(self._next, self.line.first >> _RUN_BITS))
            self._drop_before(self.line.first)
        is_whole = self._next is None and self._positions.size <= count
        return self._positions[:count], self._hashes[:count], is_whole

    def _drop_before(self, position: int) -> None:
        at = self._positions.searchsorted(position)
        self._positions, self._hashes = self._positions[at:], self._hashes[at:]

    def _read_run(self, store: "Store", least: int) -> None:
        """The first from that one on."""
        run, positions, hashes = None, [self._positions], [self._hashes]
        for key, page in store.items(self._key(least)):
            if key[0] != self._tag or run not in (None, its := _KEY.unpack(key)[1]):
                break
            run, count = its, len(page) // 10
            positions.append(
                np.frombuffer(page, "<u2", count).astype(np.int64) + (its << _RUN_BITS)
            )
            hashes.append(np.frombuffer(page, np.uint64, offset=2 * count))
        self._next = None if run is None else run + 1
        self._positions, order = np.unique(np.concatenate(positions), return_index=True)
        self._hashes = np.concatenate(hashes)[order]

    def _key(self, run: int) -> bytes:
        return _KEY.pack(self._tag, run, 0)

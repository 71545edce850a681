"""Frames kept for later, as they came or sorted: in memory while they fit, and then on disk."""

import io
import tempfile
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import IO, Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from belated.core.arrays import I64
from belated.core.errors import BelatedError

IN_MEMORY_BYTES = 96 << 20  # all that a small input may take
RUN_BYTES = 24 << 20  # what each spool gathers once the input has turned out large
_PAGES_IN_A_RUN = 64
_PAGES_AT_ONCE = 24
_FEWEST_ROWS = 16  # in a page, however wide
_MOST_RUNS = 192  # merged at once, each with up to a page in memory
_VIEW_BYTES = 16  # for each string, which polars leaves out of its estimate


class TempSpaceError(BelatedError):
    """Temporary files cannot be written or read."""


class TempSpace(ExitStack):
    """The memory and the temporary files that the spools of one run share."""

    def __init__(self, may_use_disk: bool = True) -> None:
        super().__init__()
        self.may_use_disk = may_use_disk
        self.held = 0
        self._is_large = False

    def is_over(self, share: int) -> bool:
        """Whether a spool that holds `share` bytes should now write them out."""
        self._is_large |= self.held > IN_MEMORY_BYTES
        return self._is_large and share >= RUN_BYTES

    def new_file(self) -> IO[bytes]:
        # It has no name, so it goes with the process, however that ends.
        file = tempfile.TemporaryFile(prefix="belated-")  # noqa: SIM115
        self.callback(_discard, file)
        return file


class _Page(NamedTuple):
    offset: int
    length: int
    first_value: Any


class Spool:
    """Gives frames back once, in the order they were added."""

    def __init__(self, space: TempSpace) -> None:
        self._space = space
        self._held: deque[tuple[pl.DataFrame, int]] = deque()
        self._bytes = 0
        self._file: IO[bytes] | None = None
        self._runs: list[list[_Page]] = []

    def add(self, frame: pl.DataFrame) -> None:
        if frame.height:
            size = _size(frame) if self._space.may_use_disk else 0
            self._held.append((frame, size))
            self._bytes += size
            self._space.held += size
            if self._space.is_over(self._bytes):
                self._write_out()

    def drain(self) -> Iterator[pl.DataFrame]:
        for run in self._runs:
            yield from map(self._load, run)
        yield from self._release()
        self.clear()

    def clear(self) -> None:
        deque(self._release(), 0)
        if self._file is not None:
            _discard(self._file)
        self._file, self._runs = None, []

    def _write_out(self) -> None:
        self._runs.append([self._store(frame, None) for frame in self._release()])

    def _release(self) -> Iterator[pl.DataFrame]:
        while self._held:
            frame, size = self._held.popleft()
            self._bytes -= size
            self._space.held -= size
            yield frame

    def _store(self, frame: pl.DataFrame, first_value: Any) -> _Page:
        data = io.BytesIO()
        # The oldest layout copies out a slice's own strings, and no others.
        frame.write_ipc_stream(data, compat_level=pl.CompatLevel.oldest())
        with _on_disk():
            self._file = self._file or self._space.new_file()
            offset = self._file.seek(0, io.SEEK_END)
            return _Page(offset, self._file.write(data.getvalue()), first_value)

    def _load(self, page: _Page) -> pl.DataFrame:
        assert self._file is not None
        with _on_disk():
            self._file.seek(page.offset)
            data = self._file.read(page.length)
        return pl.read_ipc_stream(data)


class Sorter(Spool):
    """Gives rows back once, sorted by a column of numbers; equal ones in the order added."""

    def __init__(self, space: TempSpace, by: str) -> None:
        super().__init__(space)
        self._by = by

    def drain(self) -> Iterator[pl.DataFrame]:
        if self._runs:
            self._write_out()
            while len(runs := self._runs) > _MOST_RUNS:
                groups = (runs[at : at + _MOST_RUNS] for at in range(0, len(runs), _MOST_RUNS))
                self._runs = [self._write_run(self._merge(group)) for group in groups]
            yield from self._merge(self._runs)
        else:
            yield from self._sorted(list(self._release()))
        self.clear()

    def _write_out(self) -> None:
        self._runs.append(self._write_run(self._sorted(list(self._release()))))

    def _write_run(self, frames: Iterable[pl.DataFrame]) -> list[_Page]:
        return [
            self._store(page, page[self._by][0])
            for frame in frames
            for page in frame.iter_slices(
                max(frame.height * RUN_BYTES // (_PAGES_IN_A_RUN * _size(frame)), _FEWEST_ROWS)
            )
        ]

    def _sorted(self, frames: list[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        """Sort `frames`, emptying the list. Rows that are in order already are not copied."""
        if not frames:
            return
        values = pl.concat([frame[self._by] for frame in frames]).to_numpy()
        if (values[1:] < values[:-1]).any():
            frames[:] = [joined(frames)]
            frames[:] = [frames[0][pl.Series(_stable_order(values).astype(np.uint32))]]
        frames.reverse()
        while frames:
            yield frames.pop()

    def _merge(self, runs: list[list[_Page]]) -> Iterator[pl.DataFrame]:
        """Pages load in order of first value, so all rows before the next page's are at hand."""
        queue = sorted(
            (page.first_value, (number, at), page)
            for number, run in enumerate(runs)
            for at, page in enumerate(run)
        )
        open_pages: dict[tuple[int, int], tuple[pl.DataFrame, NDArray[Any]]] = {}
        for start in range(0, len(queue), _PAGES_AT_ONCE):
            stop = start + _PAGES_AT_ONCE
            for _, place, page in queue[start:stop]:
                frame = self._load(page)
                open_pages[place] = frame, frame[self._by].to_numpy()
            due = []
            for place in sorted(open_pages):
                frame, values = open_pages.pop(place)
                count = values.size
                if stop < len(queue):
                    bound, next_place, _ = queue[stop]
                    side: Any = "right" if place < next_place else "left"
                    count = int(values.searchsorted(values.dtype.type(bound), side))
                if count:
                    due.append(frame.slice(0, count))
                if count < values.size:
                    open_pages[place] = frame.slice(count), values[count:]
            if due:
                yield joined(list(self._sorted(due)))


class Cursor:
    """Takes the rows of a series of frames in lengths of the caller's choosing."""

    def __init__(self, frames: Iterator[pl.DataFrame]) -> None:
        self._frames = frames
        self._rest = pl.DataFrame()

    def take(self, rows: int) -> pl.DataFrame:
        parts = [self._rest] if self._rest.height else []
        while sum(part.height for part in parts) < rows:
            parts.append(next(self._frames))
        frame = pl.concat(parts)
        self._rest = frame.slice(rows)
        return frame.slice(0, rows)


def joined(frames: list[pl.DataFrame]) -> pl.DataFrame:
    """One frame, with null where one of `frames` lacks a column."""
    return frames[0] if len(frames) == 1 else pl.concat(frames, how="diagonal_relaxed").rechunk()


def _stable_order(values: NDArray[Any]) -> I64:
    """A stable argsort. Whole numbers take a vectorised sort, with positions in their low bits."""
    bits = values.size.bit_length()
    if max(-float(values.min()), float(values.max())) >= 2.0 ** (62 - bits):
        return np.argsort(values, stable=True)
    packed = values.astype(np.int64)
    if not np.array_equal(packed, values):
        return np.argsort(values, stable=True)
    packed <<= bits
    packed |= np.arange(values.size)
    packed.sort()
    packed &= (1 << bits) - 1
    return packed


def _size(frame: pl.DataFrame) -> int:
    strings = frame.height * frame.dtypes.count(pl.String())
    return int(frame.estimated_size()) + _VIEW_BYTES * strings


def _discard(file: IO[bytes]) -> None:
    with suppress(OSError):  # closing tries again to write what a full disk refused
        file.close()


@contextmanager
def _on_disk() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise TempSpaceError(
            f"The input is too large for memory, and the temporary folder {tempfile.tempdir} "
            f"cannot take it: {error.strerror or error}. Make room, or set TMPDIR to another."
        ) from error

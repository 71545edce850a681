"""One way in for every path, stream and frame."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any, Protocol, Self, TypeAlias

import polars as pl

from belated.core.errors import InputError
from belated.io.formats.detect import read_file
from belated.io.formats.file import InputFile
from belated.io.frames import categorical, frame_reader
from belated.io.layout import CHUNK_BYTES, Layout
from belated.io.names import Names, folded
from belated.io.paths import find_files
from belated.io.table import Table


class ArrowStream(Protocol):
    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


Source: TypeAlias = str | os.PathLike[str] | IO[Any] | pl.DataFrame | pl.LazyFrame | ArrowStream
_Reader: TypeAlias = Callable[[], Iterator[Table]]


@dataclass(frozen=True)
class TableSource:
    """A table that is read a chunk at a time, as often as needed."""

    name: str
    _files: list[InputFile]
    read: _Reader  # the chunks, with their names as written
    _known: list[str]  # column names whose spelling is kept
    _cleanup: ExitStack
    categorical: list[str]  # the columns that a frame's types declare so, whatever their values

    def chunks(self) -> Iterator[Table]:
        """The rows in order, in at least one table of bounded size. Each call starts again.

        Chunks may differ in their columns, and in a column's type: in JSON Lines, LIBSVM and
        several files, a column can first appear anywhere.
        """
        names = Names(self._known)
        for table in self.read():
            respelled = names.respell(list(table.columns))
            yield replace(table, columns=dict(zip(respelled, table.columns.values(), strict=True)))

    def warned(self) -> list[str]:
        """The warnings that reading it has given so far."""
        return [note for file in self._files for note in file.warned.values()]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()


def open_table(
    source: Source,
    layout: Layout,
    name: str = "The table",
    known: Iterable[str] = (),
    chunk_bytes: int = CHUNK_BYTES,
) -> TableSource:
    """Open a path, glob, folder, "-" or file object, or a frame, which errors call `name`.

    Columns take the spelling of the `known` names, such as those of a saved model's features.
    """
    with ExitStack() as cleanup:

        def scratch() -> Path:
            return Path(cleanup.enter_context(TemporaryDirectory(prefix="belated-"))) / "table"

        try:
            if isinstance(source, str | os.PathLike) or _is_file_object(source):
                name, files = find_files(source, name, scratch)
                read: _Reader = partial(_read_files, files, layout, chunk_bytes)
            else:
                files, read = [], frame_reader(source, name, chunk_bytes, scratch)
        except OSError as error:
            raise InputError(
                f"{name} cannot be copied to a temporary file: {error.strerror or error}. "
                "Set TMPDIR to a folder with room for it."
            ) from error
        return TableSource(name, files, read, list(known), cleanup.pop_all(), categorical(source))


def _read_files(files: list[InputFile], layout: Layout, chunk_bytes: int) -> Iterator[Table]:
    earlier: set[str] = set()
    has_content = any(file.head for file in files)
    for file in files:
        if has_content and not file.head:
            file.warn("it is empty, so it is passed over.")
            continue
        for number, table in enumerate(read_file(file, layout, chunk_bytes)):
            if number == 0 and len(files) > 1:
                names = set(map(folded, table.columns))
                if earlier and names and earlier.isdisjoint(names):
                    raise InputError(
                        f"{file.name} shares no column with {files[0].name}. Give every file "
                        "a header, or narrow the pattern."
                    )
                earlier |= names
            for key, cell in file.partition.items():
                table.columns.setdefault(key, cell.new_from_index(0, table.height))
            yield table


def _is_file_object(source: object) -> bool:
    return callable(getattr(source, "read", None)) and not hasattr(source, "__arrow_c_stream__")

"""One file on disk, whose bytes can be read again and again."""

import re
import shutil
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, cached_property
from io import FileIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any
from zipfile import ZipExtFile

from belated.core.errors import InputError, InputWarning
from belated.io.formats.compression import DAMAGE, unpacked

_HEAD_BYTES = 512


class InputFile:
    def __init__(self, name: str, path: Path) -> None:
        self.name, self.path = name, path.absolute()
        self.partition: dict[str, Any] = {}  # each column that its folders spell, as one cell
        self._stamp = self._current_stamp()
        self.warned: dict[str, str] = {}
        # What a function makes of this file and a layout, worked out on the first reading only.
        self.remembered = cache(lambda find, layout: find(self, layout))

    @cached_property
    def suffix(self) -> str:
        """The table's own suffix: .csv for both a.csv and a.csv.gz."""
        with self.open() as content:
            name = content.name if isinstance(content, ZipExtFile) else self.name
        return Path(re.sub(r"\.(gz|gzip|zstd?|bz2|xz|zip)$", "", name.lower())).suffix

    @cached_property
    def head(self) -> bytes:
        with self.open() as content:
            return content.read(_HEAD_BYTES)

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """The unpacked content."""
        try:
            self._check_unchanged()
            with self.path.open("rb") as file, unpacked(self.name, file) as content:
                yield content
            self._check_unchanged()
        except InputError:
            raise
        except DAMAGE as error:
            if getattr(error, "errno", None):  # the system's, which a decompressor's lacks
                raise unreadable(self.name, error) from error
            problem = "is damaged or cut short. Copy or write it again."
            raise InputError(f"{self.name} {problem}") from error

    @contextmanager
    def seekable(self) -> Iterator[Path]:
        """A path to the unpacked content, for formats that are not read from front to back."""
        with self.open() as content, ExitStack() as cleanup:
            path = self.path
            if not isinstance(getattr(content, "raw", None), FileIO):
                path = Path(cleanup.enter_context(TemporaryDirectory(prefix="belated-"))) / "table"
                with path.open("wb") as copy:
                    shutil.copyfileobj(content, copy)
            yield path

    def warn(self, message: str, kind: str | None = None) -> None:
        """Warn once, however often the file is read, and only of the first of each `kind`."""
        if (kind or message) not in self.warned:
            self.warned[kind or message] = note = f"{self.name}: {message}"
            warnings.warn(note, InputWarning, stacklevel=2)

    def _check_unchanged(self) -> None:
        if self._current_stamp() != self._stamp:
            raise InputError(f"{self.name} changed while it was being read. Read a copy of it.")

    def _current_stamp(self) -> tuple[int, int]:
        status = self.path.stat()
        return status.st_size, status.st_mtime_ns


def unreadable(name: str, error: Exception) -> InputError:
    cause = getattr(error, "strerror", None) or error
    return InputError(f"{name} cannot be read: {cause}. Check the path.")

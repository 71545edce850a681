"""A spill folder belongs to one process. Each of its models works in a subfolder of its own."""

import os
import shutil
import sqlite3
import tempfile
import warnings
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from threading import Lock
from typing import Self
from uuid import uuid4
from weakref import WeakValueDictionary, finalize

from belated.core.errors import BudgetWarning, SpillError
from belated.core.units import format_size

_WORKING = "rows-" + "[0-9a-f]" * 32 + "*"  # a checkpoint that is half made ends in .tmp
_MUCH_FOR_TEMPORARY = 100_000_000  # bytes of rows
_held: "WeakValueDictionary[tuple[int, Path], Folder]" = WeakValueDictionary()
_lock = Lock()


class Folder:
    def __init__(self, path: Path) -> None:
        """Use `claim`. What a killed process left is cleared away."""
        self.path = path
        self._ends: list[Callable[[], object]] = []
        self._stands_in_for: str | None = None  # a saved model's folder, until that has been told
        try:
            path.mkdir(0o700, parents=True, exist_ok=True)
            # SQLite's lock works on every system, and ends with the process.
            lock = sqlite3.connect(path / "lock", timeout=0, check_same_thread=False)
            self._ends.append(finalize(self, lock.close))
            lock.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
        except (OSError, sqlite3.Error) as error:
            if getattr(error, "sqlite_errorname", "") == "SQLITE_BUSY":
                raise SpillError(
                    f"The spill folder {path} is in use by another process. Stop that one, or "
                    "give this one a folder of its own."
                ) from None
            raise SpillError(
                f"The spill folder {path} cannot be used ({error}). Give a folder that can be "
                "made and written."
            ) from error
        for left in path.glob(_WORKING):
            shutil.rmtree(left, ignore_errors=True)

    @classmethod
    def claim(cls, path: str | os.PathLike[str]) -> Self:
        key = os.getpid(), Path(path).resolve()
        with _lock:
            folder = _held.get(key)
            if folder is None or not (folder._ends and (folder.path / "lock").exists()):
                folder = _held[key] = cls(key[1])
        return folder  # type: ignore[return-value]

    @classmethod
    def claim_again(cls, path: str) -> Self:
        """The folder that a model was saved with. On another machine, or beside the process that
        has it, the model gets a temporary one."""
        if (Path(path) / "lock").exists():
            with suppress(SpillError):
                return cls.claim(path)
        folder = cls.temporary()
        folder._stands_in_for = path
        return folder

    @classmethod
    def temporary(cls, inside: Path | None = None) -> Self:
        try:
            folder = cls.claim(tempfile.mkdtemp(prefix="belated-spill-", dir=inside))
        except OSError as error:
            raise SpillError(
                f"No temporary spill folder can be made ({error}). Set TMPDIR to a folder that can "
                "be written."
            ) from error
        folder._ends.append(finalize(folder, _delete, folder.path, os.getpid()))
        return folder

    def warn_if_unfit(self, size: int) -> None:
        """Once, if so many bytes of rows go to a temporary folder that nobody chose."""
        if size > _MUCH_FOR_TEMPORARY and self._stands_in_for:
            saved_with, self._stands_in_for = self._stands_in_for, None
            warnings.warn(
                f"This model's spill folder {saved_with} is gone or in use, so its "
                f"{format_size(size)} of spilled rows go to {self.path}. A temporary folder may be "
                "small, in memory or cleared by the system. Load the model with spill (--spill).",
                BudgetWarning,
                stacklevel=7,
            )

    def release(self) -> None:
        """Now, and not when the last of its models is collected."""
        while self._ends:
            self._ends.pop(0)()

    def new_subfolder(self) -> Path:
        return self.path / f"rows-{uuid4().hex}"


def is_table(name: str) -> bool:
    """Of a store's files, these never change."""
    return name.endswith(".sst")


def link_or_copy(source: str | Path, target: str | Path) -> None:
    """Even on one device a link may be refused, as between two mounts."""
    try:
        os.link(source, target, follow_symlinks=False)
    except OSError:
        shutil.copy2(source, target, follow_symlinks=False)


def _delete(path: Path, owner: int) -> None:
    if os.getpid() == owner:  # a forked process leaves its parent's alone
        shutil.rmtree(path, ignore_errors=True)

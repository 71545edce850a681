"""A spill folder belongs to one process. Each of its models works in a subfolder of its own."""

import os
import shutil
import sqlite3
import tempfile
from contextlib import suppress
from pathlib import Path
from threading import Lock
from typing import Self
from uuid import uuid4
from weakref import WeakValueDictionary, finalize

from belated.core.errors import SpillError

_WORKING = "rows-" + "[0-9a-f]" * 32
_held: "WeakValueDictionary[tuple[int, Path], Folder]" = WeakValueDictionary()
_lock = Lock()


class Folder:
    temporary: object = None  # deletes it in the end

    def __init__(self, path: Path) -> None:
        """Use `claim`. What a killed process left is cleared away."""
        self.path = path
        try:
            path.mkdir(parents=True, exist_ok=True)
            # SQLite's lock works on every system, and ends with the process.
            lock = sqlite3.connect(path / "lock", timeout=0, check_same_thread=False)
            finalize(self, lock.close)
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
            if folder is None or not (folder.path / "lock").exists():
                folder = _held[key] = cls(key[1])
        return folder  # type: ignore[return-value]

    @classmethod
    def claim_again(cls, path: str) -> Self:
        """The folder that a model was saved with. On another machine, or beside the process that
        has it, the model gets a temporary one."""
        if (Path(path) / "lock").exists():
            with suppress(SpillError):
                return cls.claim(path)
        temporary = tempfile.TemporaryDirectory(prefix="belated-spill-", ignore_cleanup_errors=True)
        folder = cls.claim(temporary.name)
        folder.temporary = temporary
        return folder

    def new_subfolder(self) -> Path:
        return self.path / f"rows-{uuid4().hex}"

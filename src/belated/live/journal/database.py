"""The journal's SQLite file, in which a commit has reached the disk when it returns."""

import logging
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import zstandard

from belated.live.errors import StateError, Unreadable, Unwritable

FILE_NAME = "journal.sqlite"
FORMAT_VERSION = 2
_APPLICATION_ID = 0x424C5444  # "BLTD"
_PROBE_BYTES = 2**18
_log = logging.getLogger("belated")


class Database:
    """Not for two threads at once."""

    def __init__(self, folder: Path, read_only: bool, is_frozen: bool) -> None:
        """`is_frozen` says that no file can be made in the folder, and that nothing changes it."""
        self.path, self._wal = folder / FILE_NAME, folder / f"{FILE_NAME}-wal"
        self.failure: str | None = None  # why the last write failed, until one succeeds
        address = f"{self.path.absolute().as_uri()}?mode={'ro' if read_only else 'rwc'}"
        if is_frozen:
            # Even a reader makes the log and its index. `immutable` needs neither, but would pass
            # over the commits in a log that a kill has left.
            address += "&vfs=unix-none" if self._wal.exists() else "&immutable=1"
        with self._reading():
            self._db = sqlite3.connect(
                address, uri=True, isolation_level=None, check_same_thread=False
            )
        try:
            if is_frozen:
                self._rows("PRAGMA locking_mode = EXCLUSIVE")  # keeps the log's index in memory
            self._prepare(read_only)
        except BaseException:
            self._db.close()
            raise

    def _prepare(self, read_only: bool) -> None:
        if read_only:
            self._rows("BEGIN")  # one view of the file, whatever is committed meanwhile
        self.is_new = not self._rows("SELECT 1 FROM sqlite_master")
        ((application,),) = self._rows("PRAGMA application_id")
        ((version,),) = self._rows("PRAGMA user_version")
        if application != _APPLICATION_ID and (read_only or not self.is_new):
            raise StateError(f"{self.path} is not a belated journal. Give another folder.")
        if version > FORMAT_VERSION:
            raise StateError(
                f"{self.path} was written by a newer belated, in format {version}; this one reads "
                f"up to format {FORMAT_VERSION}. Upgrade belated, or restore an earlier backup."
            )
        self.version = version
        if not read_only:
            self._rows("PRAGMA journal_mode = WAL")
            for setting in ("synchronous = FULL", "fullfsync = ON", "secure_delete = OFF"):
                self._rows(f"PRAGMA {setting}")
            self._rows(f"PRAGMA journal_size_limit = {2**24}")

    def _create(self, schema: Iterable[str]) -> None:
        marks = (f"application_id = {_APPLICATION_ID}", f"user_version = {FORMAT_VERSION}")
        for statement in (*schema, *(f"PRAGMA {mark}" for mark in marks)):
            self._db.execute(statement)
        self.is_new, self.version = False, FORMAT_VERSION

    def close(self) -> None:
        self._db.close()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        try:
            self._db.execute("BEGIN IMMEDIATE")
            yield
            self._db.execute("COMMIT")
        except sqlite3.OperationalError as error:
            if self.failure is None:
                _log.error("Cannot write %s (%s), so events are refused.", self.path, error)
            self.failure = str(error)
            raise self._unwritable() from error
        except sqlite3.DatabaseError as error:
            self.failure = str(error)
            raise self._damaged(error) from error
        finally:
            if self._db.in_transaction:
                with suppress(sqlite3.Error):
                    self._db.execute("ROLLBACK")

    def check_writable(self, size: int) -> None:
        """After a failure, try a throwaway write: if a real one failed, models would be rebuilt."""
        if self.failure is None:
            return
        with suppress(sqlite3.Error):
            self._db.execute("PRAGMA wal_checkpoint")  # lets the log's space be used again
        with self.transaction():
            room = (_PROBE_BYTES + size,)
            self._db.execute("REPLACE INTO facts VALUES ('probe', zeroblob(?))", room)
        with self.transaction():
            self._db.execute("DELETE FROM facts WHERE name = 'probe'")
        try:
            self._db.execute("PRAGMA wal_checkpoint")
        except sqlite3.Error as error:
            raise self._unwritable() from error
        self.failure = None
        _log.warning("%s can be written again.", self.path)

    def size(self) -> int:
        """Bytes on disk, with the write-ahead log."""
        return sum(file.stat().st_size for file in (self.path, self._wal) if file.exists())

    def copy_to(self, folder: Path) -> None:
        copy = sqlite3.connect(folder / FILE_NAME)
        try:
            self._db.backup(copy)
        finally:
            copy.close()

    def _rows(self, query: str, *arguments: object) -> list[Any]:
        with self._reading():
            return self._db.execute(query, arguments).fetchall()

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.OperationalError as error:
            raise Unreadable(
                f"Cannot use {self.path}: {error}. Check that it can be read and written, and "
                "that its disk has space."
            ) from error
        except (sqlite3.DatabaseError, zstandard.ZstdError, ValueError, TypeError) as error:
            raise self._damaged(error) from error

    def _damaged(self, error: Exception) -> StateError:
        return StateError(f"{self.path} is damaged ({error}). Restore the folder from a backup.")

    def _unwritable(self) -> Unwritable:
        return Unwritable(
            f"The journal cannot be written ({self.failure}), so nothing was applied. Free some "
            "disk space, then send the same again."
        )

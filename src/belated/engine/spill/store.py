"""Keys and values in RocksDB, which `benchmarks.stores` chose.

It has no write-ahead log, since it never outlives its model: what lasts is a snapshot or a
checkpoint.
"""

import ctypes
import os
import shutil
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import rocksdict

from belated.core.errors import SpillError
from belated.engine.spill.folder import is_table, link_or_copy

_SPARE = 64_000_000  # bytes to leave free, besides those that compaction needs
_LARGE, _READERS, _READ_TOGETHER = 1_000_000_000, 32, 256  # bytes, threads and keys


class Store:
    def __init__(self, path: Path, buffer: int, checkpoint: Path | None = None) -> None:
        """It starts empty, or from a checkpoint. It takes twice `buffer` bytes of memory."""
        _refuse_if_forked()
        self.path, self._buffer, self._unchecked = path, buffer, buffer
        self._writing = rocksdict.WriteOptions()
        self._writing.disable_wal = True  # type: ignore[assignment,method-assign]
        with self._errors():
            if checkpoint:
                copy_checkpoint(checkpoint, path)
            options = _options(buffer, is_new=not checkpoint)
            # Otherwise a checkpoint's own options would hold, which come back with no Bloom filter.
            self._db = rocksdict.Rdict(str(path), options, {"default": options})

    def read(self, keys: list[bytes]) -> list[bytes | None]:
        """Past `_LARGE` bytes, reads may miss the system's cache, so many are made at once."""
        get: Any = self._db.get
        with self._errors():
            if len(keys) <= _READ_TOGETHER or self.size() < _LARGE:
                return get(keys)  # type: ignore[no-any-return]
            parts = [keys[at : at + _READ_TOGETHER] for at in range(0, len(keys), _READ_TOGETHER)]
            with ThreadPoolExecutor(_READERS) as readers:
                return [value for part in readers.map(get, parts) for value in part]

    def write(self, records: Iterable[tuple[bytes, bytes]], deleted: Iterable[bytes] = ()) -> None:
        """All or nothing. The deletions come first."""
        _refuse_if_forked()
        changes = rocksdict.WriteBatch(raw_mode=True)
        for key in deleted:
            changes.delete(key)
        for key, value in records:
            changes.put(key, value)
        self._unchecked += changes.size_in_bytes()
        with self._errors():
            self._db.write(changes, self._writing)

    def items(self, start: bytes = b"") -> Iterator[tuple[bytes, bytes]]:
        with self._errors():
            cursor = self._db.iter()
            cursor.seek(start)
            while cursor.valid():
                yield cursor.key(), cursor.value()
                cursor.next()
            cursor.status()

    def size(self) -> int:
        return self._db.property_int_value("rocksdb.total-sst-files-size") or 0

    def room_needed(self) -> int:
        return _SPARE + 2 * self._buffer + self.size() // 8

    def require_room(self) -> None:
        """Refuse while it is still sound: after a write has failed, RocksDB takes no more."""
        if self._unchecked < min(self._buffer, _SPARE) // 4:
            return
        with self._errors():
            free = shutil.disk_usage(self.path).free
        if free < self.room_needed():
            raise SpillError(
                f"The disk of the spill folder {self.path.parent} is nearly full, with "
                f"{free / 1e6:,.0f}MB free. Free some space and make the same call again. Any "
                "of its events that were taken already then count as repeats, and none is lost."
            )
        self._unchecked = 0

    def compact(self) -> None:
        with self._errors():
            self._db.compact_range(None, None)

    def checkpoint(self, path: Path) -> None:
        """A durable copy, of hard links where the file system has them."""
        with self._errors():
            rocksdict.Checkpoint(self._db).create_checkpoint(str(path))

    def close(self) -> None:
        """And delete it. A forked process leaves its parent's rows alone."""
        if os.getpid() != _first_process():
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._db))  # collecting it would close it
            return
        try:
            self._db.cancel_all_background(True)
            self._db.close()
        except Exception:
            pass
        shutil.rmtree(self.path, ignore_errors=True)

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # rocksdict raises nothing narrower
            raise SpillError(
                f"The spilled rows in {self.path.parent} cannot be used ({error}). Check that the "
                "disk is sound and has space, and that nothing else deletes or changes that "
                "folder. Then go on from the latest snapshot."
            ) from error


@cache
def _first_process() -> int:
    return os.getpid()


def _refuse_if_forked() -> None:
    """RocksDB starts its threads once. A fork lacks them, and would wait for them for ever."""
    if os.getpid() != _first_process():
        raise SpillError(
            "This process cannot spill rows, since it was forked from one that had. Start it with "
            'multiprocessing\'s "spawn" or "forkserver", or load the model only after the fork.'
        )


def copy_checkpoint(source: Path, target: Path) -> None:
    """Tables never change, so they are linked if they can be."""

    def copy(file: str, to: str) -> None:
        if is_table(file):
            link_or_copy(file, to)
        else:
            shutil.copyfile(file, to)

    shutil.copytree(source, target, copy_function=copy)


def _options(buffer: int, is_new: bool) -> rocksdict.Options:
    tables = rocksdict.BlockBasedOptions()
    tables.set_bloom_filter(10, False)  # most ids that are looked for are new
    tables.set_block_size(8192)
    tables.disable_cache()  # a row is read once
    options = rocksdict.Options(raw_mode=True)
    options.create_if_missing(is_new)
    options.set_block_based_table_factory(tables)
    options.set_compression_type(rocksdict.DBCompressionType.lz4())
    options.set_write_buffer_size(buffer)
    options.set_target_file_size_base(max(buffer, 8_000_000))
    options.set_target_file_size_multiplier(2)  # each file stays open, and a process has few
    options.set_max_bytes_for_level_base(4 * buffer)
    options.set_memtable_prefix_bloom_ratio(0.02)
    options.set_memtable_whole_key_filtering(True)
    options.set_manifest_preallocation_size(0)
    options.set_avoid_unnecessary_blocking_io(True)
    options.set_max_log_file_size(100_000)
    options.set_keep_log_file_num(1)
    return options

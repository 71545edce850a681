"""Snapshots of a key's models: writing new generations, and giving up old ones."""

import logging
import time
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

from msgspec.structs import replace

from belated.core.errors import SnapshotError, SpillError
from belated.live.errors import StateError
from belated.live.journal.folder import MODEL, SAMPLE, StateFolder
from belated.live.journal.records import (
    ClockAnchor,
    Generation,
    KeyRecord,
    RowsFile,
    SnapshotFile,
    spilled_bytes,
)
from belated.live.journal.retries import RetryWindow
from belated.live.journal.settings import FolderSettings
from belated.live.journal.tables import Journal
from belated.live.models.keys import KeyState
from belated.live.models.member_model import Frozen
from belated.live.models.model_set import ModelSet

_log = logging.getLogger("belated")
_PAUSE_AFTER_FAILURE = 2.0  # seconds
_EXPIRE_EVERY = 60.0  # seconds
_DROPPED_AT_ONCE = 5000  # runs. Days of history expire together, and requests wait for a deletion


class _Job(NamedTuple):
    key: KeyState
    backlog: int  # the part of the key's backlog that it covers
    written: Future[list[Generation]]


def write_generations(
    folder: StateFolder,
    key: int,
    upto: int,
    anchor: ClockAnchor | None,
    frozen: Frozen,
    copies: int = 1,
    latest: Generation | None = None,
) -> list[Generation]:
    """It empties `frozen` as it goes, to free the memory. It shares tables with `latest`."""
    rows: dict[int, tuple[RowsFile, ...]] = {}
    known = latest.rows if latest else {}
    files: list[dict[str, dict[int, SnapshotFile]]]
    files = [{MODEL: {}, SAMPLE: {}} for _ in range(copies)]
    try:
        for member, checkpoint in frozen.checkpoints.items():
            rows[member] = folder.write_rows(key, upto, member, checkpoint, known.get(member, ()))
        while frozen.files:
            (member, kind), to_bytes = frozen.files.popitem()
            content = to_bytes()
            for copy in files:
                copy[kind][member] = folder.write(key, upto, member, content, kind)
    except SnapshotError:
        written = {file for copy in files for its in copy.values() for file in its.values()}
        for file in written.union(*rows.values()).difference(*known.values()):
            (folder.snapshots / file.name).unlink(missing_ok=True)
        raise
    finally:
        frozen.discard()
    return [Generation(upto, anchor, it[MODEL], time.time(), it[SAMPLE], rows) for it in files]


class SnapshotWriter:
    """One at a time is packed and written on another thread. It counts once `finish` records it."""

    def __init__(
        self,
        folder: StateFolder,
        journal: Journal,
        retries: RetryWindow,
        settings: FolderSettings,
        trims: bool,
    ) -> None:
        self._folder, self._journal, self._retries, self._trims = folder, journal, retries, trims
        self._thread = ThreadPoolExecutor(1, "belated-snapshots")
        self._job: _Job | None = None
        self._settings, records = settings, journal.records()
        self.spilled_bytes = sum(spilled_bytes(it.generations) for it in records)
        # By key, the entry up to which runs are still to be deleted.
        self._to_drop = {it.number: it.trimmed for it in records if it.trimmed}
        self._paused_until = self._expire_at = 0.0
        self.written = self.failed = 0
        self.backlog = self.retained = 0  # sums over all keys

    @property
    def is_busy(self) -> bool:
        return self._job is not None

    @property
    def is_failing(self) -> bool:
        return self._journal.failure is not None or time.monotonic() < self._paused_until

    def set_settings(self, settings: FolderSettings) -> None:
        """The files of dropped members go at the next `expire`."""
        self.finish()
        self._settings, self._expire_at = settings, 0.0

    def start(self, key: KeyState, models: ModelSet) -> None:
        assert self._job is None
        assert not key.is_dirty
        copies = 2 if key.needs_repair else 1  # so that no damaged file is the fallback
        place = (self._folder, key.record.number, key.last, models.anchor)
        latest = None if key.needs_repair else next(reversed(key.record.generations), None)
        try:
            frozen = models.freeze()
        except SpillError as error:
            self._fail(error)
            return
        written = self._thread.submit(write_generations, *place, frozen, copies, latest)
        self._job = _Job(key, key.backlog, written)

    def finish(self, wait: bool = True) -> None:
        if self._job is None or not (wait or self._job.written.done()):
            return
        (key, backlog, written), self._job = self._job, None
        try:
            self._record(key, backlog, written.result())
        except (SnapshotError, StateError) as error:
            self._fail(error)

    def expire(self, keys: Iterable[KeyState]) -> None:
        """Give up some old history: an idle key gets no snapshot that would do it."""
        changed = {}
        if time.monotonic() >= self._expire_at:
            self._expire_at = time.monotonic() + _EXPIRE_EVERY
            members = {it.number for it in self._settings.members}
            for key in keys:
                generations = tuple(it.only_of(members) for it in key.record.generations)
                record = self._thinned(replace(key.record, generations=generations))
                if record != key.record and not (key.damage or key.needs_repair):
                    changed[key] = record
        if changed or (self._to_drop and self._trims):
            self._commit(changed, _DROPPED_AT_ONCE)

    def close(self) -> None:
        self._thread.shutdown()

    def _fail(self, error: Exception) -> None:
        self.failed += 1
        self._paused_until = time.monotonic() + _PAUSE_AFTER_FAILURE
        _log.warning("A snapshot failed, so the journal is kept longer. %s", error)

    def _thinned(self, record: KeyRecord) -> KeyRecord:
        retention, limit = self._settings.retention, self._settings.spill_limit or 0
        return retention.thin(record, time.time(), self._retries.last, limit)

    def _record(self, key: KeyState, backlog: int, new: list[Generation]) -> None:
        record = replace(key.record, generations=(*key.record.generations, *new))
        is_repair = len(new) > 1
        if is_repair:
            record = record.without(key.damaged_files)
        record = self._thinned(record)
        try:
            self._commit({key: record}, _DROPPED_AT_ONCE + 2 * backlog)  # faster than runs come
        except StateError:
            # The commit may have reached the disk all the same, so the record's fallback must stay.
            needed = key.record.files.union(*(it.all_files for it in new[:-1]))
            self._folder.discard(file.name for file in new[-1].all_files - needed)
            raise
        retained = 0 if is_repair else backlog
        self.backlog -= backlog
        self.retained += retained - key.retained
        key.backlog, key.retained = key.backlog - backlog, retained
        if is_repair:
            key.damaged_files.clear()
        self.written += 1

    def _commit(self, records: dict[KeyState, KeyRecord], most_runs: int) -> None:
        """Store the keys' new records, and delete what is no longer needed."""
        to_drop = self._to_drop | {it.number: it.trimmed for it in records.values() if it.trimmed}
        with self._journal.transaction():
            for record in records.values():
                self._journal.put_key(record)
            if self._trims:
                self._journal.drop_receipts(self._retries.last - self._retries.window)
                for number, upto in [*to_drop.items()]:
                    most_runs -= self._journal.drop_runs(number, upto, most_runs)
                    if not most_runs:
                        break
                    del to_drop[number]
        self._to_drop = to_drop
        for key, record in records.items():
            before, key.record = key.record, record
            self.spilled_bytes += spilled_bytes(record.generations)
            self.spilled_bytes -= spilled_bytes(before.generations)
            self._folder.discard(file.name for file in before.files - record.files)

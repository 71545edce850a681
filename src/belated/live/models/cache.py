"""Which keys are in memory, and when each gets a snapshot."""

import logging
import time
from collections import Counter, OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from operator import attrgetter

from belated.core.errors import SpillError
from belated.live.errors import StateError, TransientError, Unreadable
from belated.live.journal.folder import StateFolder
from belated.live.journal.records import KeyRecord, Run
from belated.live.journal.settings import FolderSettings
from belated.live.journal.tables import Journal
from belated.live.models.keys import KeyState
from belated.live.models.member_model import MemberModel
from belated.live.models.model_set import ModelSet
from belated.live.models.recovery import recover
from belated.live.models.snapshots import SnapshotWriter

_log = logging.getLogger("belated")
_WORTH_A_SNAPSHOT = 200  # fewer entries are quicker to replay
_WORTH_MEASURING = 256  # entries
_MEASURED_AT_ONCE = 32  # keys with fewer, in one call of `measure_changed`
_KEYS_PER_LIMIT = 250  # more keys get a longer journal, or snapshots would come ever more often
_DAMAGE_REMEMBERED = 10.0  # seconds
_REST = 4  # after spilled rows have failed a load: so many times as long as it took


class ModelCache:
    """Beyond `total_memory`, the keys that were used least recently are paged out."""

    def __init__(
        self,
        settings: FolderSettings,
        folder: StateFolder,
        journal: Journal,
        snapshots: SnapshotWriter,
        total_memory: int,
        snapshot_every: int,
    ) -> None:
        self.settings, self.total_memory = settings, total_memory
        self._folder, self._journal, self.spill = folder, journal, folder.spill
        self._snapshots, self._snapshot_every = snapshots, snapshot_every
        self.keys = {record.name: KeyState.stored(record, journal) for record in journal.records()}
        self.resident: OrderedDict[KeyState, ModelSet] = OrderedDict()  # the idlest first
        self.used_bytes = self.loads = self.fallbacks = 0
        self._unmeasured: Counter[KeyState] = Counter()  # the cost of its unmeasured runs
        self._blank: ModelSet | None = None
        self._urgent: dict[KeyState, None] = {}  # may need a snapshot whatever the journal's length
        snapshots.backlog = sum(key.backlog for key in self.keys.values())
        snapshots.retained = sum(key.retained for key in self.keys.values())

    def blank(self) -> ModelSet:
        """The models of the next new key. They serve for reads of a key that does not exist."""
        if self._blank is None:
            settings, record = self.settings, self.new_record(0, "")
            try:
                models = [
                    MemberModel.new(settings, it, record, self.spill) for it in settings.members
                ]
            except SpillError as error:
                raise self.spill.refusal(error, 0) from error
            self._blank = ModelSet(models, self.spill)
        return self._blank

    def new_record(self, number: int, name: str) -> KeyRecord:
        return KeyRecord(number, name, self.settings.memory, spill_limit=self.settings.spill_limit)

    @contextmanager
    def using(self, key: KeyState | None, models: ModelSet) -> Iterator[None]:
        """Models whose spilled rows fail are given up, and the caller gets a TransientError."""
        try:
            yield
        except SpillError as error:
            refusal = self.spill.refusal(error, models.room_needed())
            if key:
                key.doubts_rows = self.spill.failure is None
                self._drop(key)
            if self.spill.failure is None:
                _log.error("%s", refusal)
            raise refusal from error

    def set_members(self, settings: FolderSettings) -> None:
        """Once the settings are committed. A paged-out key takes them up when it is loaded."""
        self.settings, self._blank = settings, None
        try:
            self._snapshots.set_settings(settings)
            for key in [*self.resident]:
                if models := self.resident.get(key):  # unless it has just made room for another
                    models.set_members(settings, key.record)
                    self._measure(key)
        except BaseException:
            for key in [*self.resident]:  # none may go on with the old champion
                self._drop(key)
            raise

    def admit(self, key: KeyState) -> None:
        """Give the blank models to a new key."""
        self.resident[key], self._blank = self.blank(), None
        self._measure(key)

    def get(self, key: KeyState) -> ModelSet:
        """Raises StateError if the key cannot be loaded."""
        if key in self.resident:
            self.resident.move_to_end(key)
            return self.resident[key]
        if key.damage and time.monotonic() < key.damage[0]:
            raise key.damage[1](key.damage[2])
        began = time.monotonic()
        try:
            models = recover(
                key.record, self.settings, self._folder, self._journal, key.doubts_rows
            )
        except StateError as error:
            now = time.monotonic()
            rest = 0 if isinstance(error, Unreadable) else _REST * (now - began)
            pause = rest if isinstance(error, TransientError) else _DAMAGE_REMEMBERED
            key.damage = (now + pause, type(error), str(error))
            raise
        key.doubts_rows = False
        self.resident[key], key.damage, key.is_dirty = models, None, False
        self.loads += 1
        if models.damaged and not key.needs_repair:
            self.fallbacks += 1
        key.damaged_files |= models.damaged
        if key.needs_repair:
            self._urgent[key] = None
        if key.owes_snapshot:  # or else each load would replay more than the one before
            key.owes_snapshot = False
            self._save(key)
        self._measure(key)
        return models

    def committed(self, runs: list[tuple[KeyState, Run]]) -> None:
        for key, run in runs:
            self.keys[key.record.name] = key
            key.last, key.is_dirty, key.written_at = run.last, False, time.monotonic()
            key.backlog += run.cost
            self._unmeasured[key] += run.cost
            self._snapshots.backlog += run.cost
            if key.backlog >= self._snapshot_every:
                self._urgent[key] = None
        for key, _ in runs:  # only now, since paging can fail
            if self._unmeasured[key] >= _WORTH_MEASURING and key in self.resident:
                self._measure(key)

    def _drop(self, key: KeyState) -> None:
        """Forget its models. The journal can bring back all that was committed."""
        if models := self.resident.pop(key, None):
            key.health_codes = models.health_codes()
            self.used_bytes -= key.used_bytes
            models.close()
        key.used_bytes = 0

    def close(self) -> None:
        for models in self.resident.values():
            models.close()

    def drop_uncommitted(self) -> None:
        if self._blank:
            self._blank.close()
        self._blank = None
        for key in [key for key in self.resident if key.is_dirty]:
            self._drop(key)

    def measure_changed(self) -> None:
        """Measure a few of the keys that have changed: those that have waited longest."""
        for key in [*islice(self._unmeasured, _MEASURED_AT_ONCE)]:
            del self._unmeasured[key]
            if key in self.resident:
                self._measure(key)

    def count_findings(self) -> Counter[str]:
        """How many keys' champions have each health code. A paged-out key keeps its last."""
        counts: Counter[str] = Counter()
        for key in self.keys.values():
            models = self.resident.get(key)
            if codes := models.health_codes() if models else key.health_codes:
                counts.update(codes)
        return counts

    def keep_journal_short(self) -> None:
        """Start the snapshot that is due, and wait for snapshots if they fall far behind."""
        snapshots = self._snapshots
        limit = self._snapshot_every * max(len(self.keys), _KEYS_PER_LIMIT) // _KEYS_PER_LIMIT
        snapshots.finish(wait=False)
        while not snapshots.is_failing:
            is_far_behind = snapshots.backlog > 2 * limit or snapshots.retained > 3 * limit
            if snapshots.is_busy:
                if not is_far_behind:
                    return
                snapshots.finish()
            elif key := self._next_to_snapshot(limit):
                try:
                    self._start_snapshot(key)
                except StateError:
                    continue  # now marked as damaged
            else:
                return

    def save_all(self) -> None:
        self._snapshots.finish()
        for key in [key for key in self.resident if key.backlog or key.needs_repair]:
            self._save(key)

    def _next_to_snapshot(self, limit: int) -> KeyState | None:
        for key in [*self._urgent]:
            if not key.damage and (key.needs_repair or key.backlog >= self._snapshot_every):
                return key
            del self._urgent[key]
        for part, most in (("backlog", limit - 1), ("retained", 2 * limit)):
            if getattr(self._snapshots, part) > most:
                sound, cost = [k for k in self.keys.values() if not k.damage], attrgetter(part)
                if sum(map(cost, sound)) > most:
                    return max(sound, key=cost)
        return None

    def _start_snapshot(self, key: KeyState) -> None:
        models = self.resident.get(key) or self.get(key)  # a snapshot does not count as use
        self._snapshots.start(key, models)

    def _save(self, key: KeyState) -> None:
        self._snapshots.finish()
        if not self._snapshots.is_failing:
            self._start_snapshot(key)
            self._snapshots.finish()

    def _measure(self, key: KeyState) -> None:
        """Count its bytes anew, and page out other keys until all fit."""
        used_bytes = self.resident[key].bytes_held()
        self.used_bytes += used_bytes - key.used_bytes
        key.used_bytes = used_bytes
        del self._unmeasured[key]
        while self.used_bytes > self.total_memory and len(self.resident) > 1:
            idlest = next(other for other in self.resident if other is not key)
            if idlest.backlog >= _WORTH_A_SNAPSHOT:
                if idlest.is_dirty:
                    idlest.owes_snapshot = True
                else:
                    self._save(idlest)
            self._drop(idlest)

"""Which keys are in memory, and when each gets a snapshot."""

import time
from collections import Counter, OrderedDict
from itertools import islice
from operator import attrgetter

from belated.live.errors import PassingError, StateError
from belated.live.folder import Folder
from belated.live.journal import Journal
from belated.live.keys import Key
from belated.live.lineup import Lineup
from belated.live.records import Run
from belated.live.recovery import recover
from belated.live.settings import Settings
from belated.live.snapshots import Snapshots

_WORTH_A_SNAPSHOT = 200  # fewer entries are quicker to replay
_WORTH_WEIGHING = 256  # entries
_WEIGHED_AT_ONCE = 32  # keys with fewer, in one turn of upkeep
_KEYS_A_LIMIT = 250  # more get a longer journal, or snapshots would come ever more often
_DAMAGE_REMEMBERED = 10.0  # seconds


class Shelf:
    def __init__(
        self,
        settings: Settings,
        folder: Folder,
        journal: Journal,
        snapshots: Snapshots,
        total_memory: int,
        snapshot_every: int,
    ) -> None:
        self.settings, self.total_memory = settings, total_memory
        self._folder, self._journal = folder, journal
        self._snapshots, self._snapshot_every = snapshots, snapshot_every
        self.keys = {record.name: Key.stored(record, journal) for record in journal.records()}
        self.resident: OrderedDict[Key, Lineup] = OrderedDict()  # the idlest first
        self.held = self.loads = self.fallbacks = 0
        self._unweighed: Counter[Key] = Counter()  # the weight of runs since `held` was counted
        self._blank: Lineup | None = None
        self._urgent: dict[Key, None] = {}  # may need a snapshot whatever the journal's length
        snapshots.backlog = sum(key.backlog for key in self.keys.values())
        snapshots.reserve = sum(key.reserve for key in self.keys.values())

    def blank(self) -> Lineup:
        """The models of the next new key. They serve for reads of a key that does not exist."""
        if self._blank is None:
            self._blank = Lineup.blank(self.settings)
        return self._blank

    def admit(self, key: Key) -> None:
        """Give the blank models to a new key."""
        self.resident[key], self._blank = self.blank(), None
        self._weigh(key)

    def lineup(self, key: Key) -> Lineup:
        """Raises StateError if the key cannot be loaded."""
        if key in self.resident:
            self.resident.move_to_end(key)
            return self.resident[key]
        if key.damage and time.monotonic() < key.damage[0]:
            raise StateError(key.damage[1])
        try:
            lineup = recover(key.record, self.settings, self._folder, self._journal)
        except StateError as error:
            pause = 0 if isinstance(error, PassingError) else _DAMAGE_REMEMBERED
            key.damage = (time.monotonic() + pause, str(error))
            raise
        self.resident[key], key.damage, key.is_ahead = lineup, None, False
        self.loads += 1
        if lineup.fell_back and not key.needs_repair:
            self.fallbacks += 1
            key.needs_repair = True
        if key.needs_repair:
            self._urgent[key] = None
        if key.owes_snapshot:  # or else each load would replay more than the one before
            key.owes_snapshot = False
            self._save(key)
        self._weigh(key)
        return lineup

    def committed(self, runs: list[tuple[Key, Run]]) -> None:
        for key, run in runs:
            self.keys[key.record.name] = key
            key.last, key.is_ahead, key.heard_at = run.last, False, time.monotonic()
            key.backlog += run.weight
            self._unweighed[key] += run.weight
            self._snapshots.backlog += run.weight
            if key.backlog >= self._snapshot_every:
                self._urgent[key] = None
        for key, _ in runs:  # only now, since paging can fail
            if self._unweighed[key] >= _WORTH_WEIGHING and key in self.resident:
                self._weigh(key)

    def drop(self, key: Key) -> None:
        """Forget its models. The journal can bring back all that was committed."""
        if self.resident.pop(key, None):
            self.held -= key.held
        key.held = 0

    def drop_uncommitted(self) -> None:
        self._blank = None
        for key in [key for key in self.resident if key.is_ahead]:
            self.drop(key)

    def weigh_changed(self) -> None:
        """A few, those that have waited longest."""
        for key in [*islice(self._unweighed, _WEIGHED_AT_ONCE)]:
            del self._unweighed[key]
            if key in self.resident:
                self._weigh(key)

    def keep_journal_short(self) -> None:
        """Start the snapshot that is due, and wait for snapshots if they fall far behind."""
        snapshots = self._snapshots
        limit = self._snapshot_every * max(len(self.keys), _KEYS_A_LIMIT) // _KEYS_A_LIMIT
        snapshots.finish(wait=False)
        while not snapshots.is_failing:
            is_far_behind = snapshots.backlog > 2 * limit or snapshots.reserve > 3 * limit
            if snapshots.is_busy:
                if not is_far_behind:
                    return
                snapshots.finish()
            elif key := self._most_in_need(limit):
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

    def _most_in_need(self, limit: int) -> Key | None:
        for key in [*self._urgent]:
            if not key.damage and (key.needs_repair or key.backlog >= self._snapshot_every):
                return key
            del self._urgent[key]
        for part, most in (("backlog", limit - 1), ("reserve", 2 * limit)):
            if getattr(self._snapshots, part) > most:
                sound, weight = [k for k in self.keys.values() if not k.damage], attrgetter(part)
                if sum(map(weight, sound)) > most:
                    return max(sound, key=weight)
        return None

    def _start_snapshot(self, key: Key) -> None:
        lineup = self.resident.get(key) or self.lineup(key)  # a snapshot does not count as use
        self._snapshots.start(key, lineup)

    def _save(self, key: Key) -> None:
        self._snapshots.finish()
        if not self._snapshots.is_failing:
            self._start_snapshot(key)
            self._snapshots.finish()

    def _weigh(self, key: Key) -> None:
        held = self.resident[key].bytes_held()
        self.held += held - key.held
        key.held = held
        del self._unweighed[key]
        while self.held > self.total_memory and len(self.resident) > 1:
            idlest = next(other for other in self.resident if other is not key)
            if idlest.backlog >= _WORTH_A_SNAPSHOT:
                if idlest.is_ahead:
                    idlest.owes_snapshot = True
                else:
                    self._save(idlest)
            self.drop(idlest)

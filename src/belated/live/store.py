"""The durable core of `serve` and `run`: events in, and outcomes out once they are on disk."""

import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from heapq import nsmallest
from threading import RLock
from typing import Any, Self

from belated.core.errors import BelatedError
from belated.core.units import parse_size
from belated.engine.engine import Engine
from belated.engine.explain import api
from belated.engine.inputs.events import TimeKind
from belated.live.errors import StateError, TransientError, Unwritable
from belated.live.group import Group
from belated.live.ingest import times
from belated.live.ingest.events import Advance, Envelope, read_query, read_row_query, read_why
from belated.live.ingest.outcomes import Outcome, Status, answer, failed, not_pending, reasons
from belated.live.journal.folder import StateFolder
from belated.live.journal.outbox import outputs_of
from belated.live.journal.records import Output
from belated.live.journal.retries import RetryWindow
from belated.live.journal.settings import FolderSettings, Member
from belated.live.journal.spilling import SpillFolder
from belated.live.journal.tables import Journal
from belated.live.models.cache import ModelCache
from belated.live.models.comparison import Comparison, compare_keys, judge, tallies_of
from belated.live.models.keys import KeyState
from belated.live.models.model_set import ModelSet
from belated.live.models.quiet_clock import QuietClock
from belated.live.models.snapshots import SnapshotWriter
from belated.live.models.startup import apply_options
from belated.live.options import Options

_LEAST_TOTAL_MEMORY = 10**9


class Store:
    """Models by key, behind a journal. Opening it locks the folder, recovers and compiles.

    Any thread may call any method. Call `maintain` a few times a second.
    """

    def __init__(self, options: Options) -> None:
        self.options = options
        self.lock = RLock()  # whoever holds it makes several calls as one
        total = options.total_memory
        self._total_memory = None if total is None else parse_size(total, "--total-memory")
        with ExitStack() as opened:
            spill = SpillFolder(options.spill) if options.spill else None
            self._folder = folder = StateFolder(options.state, spill)
            opened.callback(folder.unlock)
            folder.lock()
            self._journal = journal = Journal(options.state)
            opened.callback(journal.close)
            self.settings = settings = apply_options(options, folder, journal)
            self._retries = retries = RetryWindow(journal, options.retry_window)
            self._snapshots = SnapshotWriter(
                folder, journal, retries, settings, not options.keep_journal
            )
            opened.callback(self._snapshots.close)
            self._cache = ModelCache(
                settings, folder, journal, self._snapshots, self._budget(), options.snapshot_every
            )
            opened.callback(self._cache.close)
            if default := self._cache.keys.get(""):
                self._cache.get(default)
            self._opened: ExitStack | None = opened.pop_all()
        # Batches of the outbox. Those that are confirmed are dropped with the next commit.
        self._confirmed = self._dropped = 0
        self._clock = QuietClock(settings.timeout if options.quiet_clock else None)
        self._counts: Counter[str] = Counter()
        self._started_at = time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def write(
        self,
        events: Sequence[bytes],
        positions: Mapping[str, str] | None = None,
        envelopes: Sequence[Envelope] = (),
    ) -> list[Outcome]:
        """Apply JSON events, and commit them with the source's `positions`, in one transaction.

        With `envelopes`, one for each event, predictions and dead letters go to the outbox too.
        Raises a TransientError, having applied nothing, if the disk refuses.
        """
        with self.lock:
            self._check_open()
            self._cache.keep_journal_short()
            with self._group() as group:
                outcomes = group.apply(events, envelopes)
                outputs = outputs_of(events, envelopes, outcomes) if envelopes else ()
                if group.runs or positions or outputs:
                    self._commit(group, positions, outputs)
            self._counts.update(["retried" if it.is_retry else it.status for it in outcomes])
            return outcomes

    def advance(self, asked: Advance) -> Outcome:
        """Move a key's clock, and commit that."""
        with self.lock:
            self._check_open()
            with self._group() as group:
                outcome = group.advance_to(asked)
                if group.runs:
                    self._commit(group)
            return outcome

    def set_members(self, settings: FolderSettings) -> None:
        """Commit settings that differ in their members, and then bring every key into line."""
        with self.lock:
            self._check_open()
            self._journal.check_writable(0)
            with self._journal.transaction():
                self._journal.put_settings(settings)
            self.settings = settings
            self._cache.total_memory = self._budget()
            self._cache.set_members(settings)

    def compare(self, key: str | None, only: Member | None = None) -> dict[str, Comparison] | None:
        """Each challenger with the champion, on one key or on all. None for no such key."""
        with self.lock:
            cache, (champion, *challengers) = self._cache, self.settings.members
            challengers = [only] if only else challengers
            if key is None:
                return compare_keys(cache.keys.values(), cache.get, [champion, *challengers])
            if key and key not in cache.keys:
                return None
            tallies = tallies_of(self._models(key), challengers)
            return {it.name: judge([tallies[it.name]], champion, it) for it in challengers}

    def predict(self, raw: bytes) -> Outcome:
        """Answer a JSON object with features. It leaves no trace, and makes no key."""
        try:
            query = read_query(raw)
            with self._champion(query.key or "") as champion:
                prediction = champion.predict(query.features or {})
        except BelatedError as error:
            return failed(error)
        return Outcome(Status.ANSWERED, answer(query, prediction), query.id)

    def predict_pending(self, raw: bytes) -> Outcome:
        """Answer a JSON object with a row's id. It too leaves no trace."""
        try:
            query = read_row_query(raw)
            with self._champion(query.key or "") as champion:
                key, moment = self._cache.keys.get(query.key or ""), times.parse(query.time)
                if key and key.record.began_stamped and not isinstance(query.time, str):
                    now = time.time() if query.time is None else query.time
                    moment = times.stamp(TimeKind.AWARE, None, now)
                prediction = champion.predict_pending(query.id, moment)
        except BelatedError as error:
            return failed(error)
        body = not_pending(query) if prediction is None else answer(query, prediction)
        return Outcome(Status.ANSWERED, body, query.id)

    def explain(self, raw: bytes) -> Outcome:
        """The reasons for a JSON object with features, or else with a pending row's id."""
        try:
            why = read_why(raw)
            with self._champion(why.key or "") as champion:
                asked = why.top, why.of
                found = (
                    api.explain_pending(champion, why.id, *asked)
                    if why.features is None
                    else api.explain(champion, why.features, *asked)
                )
        except BelatedError as error:
            return failed(error)
        body = not_pending(why) if found is None else reasons(why, found)
        return Outcome(Status.ANSWERED, body, why.id)

    def positions(self) -> dict[str, str]:
        with self.lock:
            return self._journal.positions()

    def unsent(self) -> tuple[int, list[Output]] | None:
        """The oldest batch of the outbox that is not confirmed, and its number."""
        with self.lock:
            return self._journal.outputs(self._confirmed)

    def confirm(self, batch: int) -> None:
        """The outputs up to this batch have been published."""
        with self.lock:
            self._confirmed = max(self._confirmed, batch)

    def maintain(self, quiet: bool = True) -> None:
        """Fire time-outs and start snapshots. `quiet` is false while the source may be behind."""
        with self.lock:
            self._clock.listen(quiet and self.failure is None)
            with suppress(TransientError):
                self._journal.check_writable(0)
                self._drop_sent()
                self._snapshots.expire(self._cache.keys.values())  # first, since it may make room
                self._folder.spill.require_room()
                self._advance_clocks(self._cache.resident)
            self._cache.measure_changed()
            self._cache.keep_journal_short()
            self._folder.discard()

    def stats(self, key: str = "", review_budget: str | None = None) -> dict[str, Any] | None:
        """None if there is no such key. Raises StateError if it is damaged."""
        with self.lock:
            if key and key not in self._cache.keys:
                return None
            return self._models(key).stats(review_budget) | {"key": key, "service": self.summary()}

    def resident_stats(self, limit: int) -> dict[str, dict[str, Any]]:
        """The stats of those of the first `limit` keys that are in memory."""
        with self.lock:
            resident = self._cache.resident.items()
            return {k.record.name: its.stats() for k, its in resident if k.record.number <= limit}

    def count_findings(self) -> Counter[str]:
        """How many keys have each health code."""
        with self.lock:
            return self._cache.count_findings()

    def list_keys(self, after: str | None = None, limit: int = 100) -> list[dict[str, Any]]:
        """In the order of their names."""
        with self.lock:
            keys, resident = self._cache.keys, self._cache.resident
            names = nsmallest(limit, (name for name in keys if after is None or name > after))
            return [{"key": name, "in_memory": keys[name] in resident} for name in names]

    @property
    def last_entry(self) -> int:
        return self._retries.last

    @property
    def failure(self) -> str | None:
        """Why writes are being refused, if they are."""
        return self._journal.failure or self._folder.spill.failure

    def summary(self) -> dict[str, Any]:
        with self.lock:
            cache, snapshots = self._cache, self._snapshots
            outcomes = (*(status.value for status in Status), "retried")
            return {
                "uptime_seconds": time.monotonic() - self._started_at,
                "writable": self.failure is None,
                "events": {outcome: self._counts[outcome] for outcome in outcomes},
                "commits": self._counts["commits"],
                "failed_commits": self._counts["failed_commits"],
                "journal_entries": self._retries.last,
                "journal_backlog": snapshots.backlog,
                "journal_bytes": self._journal.size(),
                "spill_limit_bytes": self.settings.spill_limit or 0,
                "spill_bytes": snapshots.spilled_bytes,
                "retry_window": self._retries.window,
                "snapshots": snapshots.written,
                "failed_snapshots": snapshots.failed,
                "snapshot_fallbacks": cache.fallbacks,
                "keys": len(cache.keys),
                "max_keys": self.options.max_keys,
                "keys_in_memory": len(cache.resident),
                "key_loads": cache.loads,
                "used_bytes": cache.used_bytes,
                "budget_bytes": cache.total_memory,
                "champion": self.settings.members[0].name,
                "learners_since": {m.name: m.since for m in self.settings.members},
            }

    def close(self) -> None:
        """Snapshot what has changed, so that the next start has nothing to replay, and unlock."""
        with self.lock:
            opened, self._opened = self._opened, None
            if opened is None:
                return
            with opened:
                with suppress(Unwritable):
                    self._journal.check_writable(0)
                    self._drop_sent()
                self._cache.save_all()
                self._folder.discard()

    def _check_open(self) -> None:
        if self._opened is None:
            raise StateError(f"{self.options.state} has been closed.")

    def _budget(self) -> int:
        for_one_key = self.settings.memory * len(self.settings.members)
        return self._total_memory or max(_LEAST_TOTAL_MEMORY, 2 * for_one_key)

    def _models(self, name: str) -> ModelSet:
        cache = self._cache
        if (key := cache.keys.get(name)) is None:
            return cache.blank()
        if key not in cache.resident and self.failure is None:
            with suppress(Unwritable):
                self._advance_clocks({key: cache.get(key)})
        return cache.get(key)

    @contextmanager
    def _champion(self, name: str) -> Iterator[Engine]:
        with self.lock:
            models = self._models(name)
            with self._cache.using(self._cache.keys.get(name), models):
                yield models.champion

    @contextmanager
    def _group(self) -> Iterator[Group]:
        try:
            yield Group(
                self._cache, self._journal, self._retries, self._clock, self.options.max_keys
            )
        except BaseException:
            self._cache.drop_uncommitted()
            raise

    def _commit(
        self,
        group: Group,
        positions: Mapping[str, str] | None = None,
        outputs: Sequence[Output] = (),
    ) -> None:
        try:
            with self._journal.transaction():
                group.put()
                if positions:
                    self._journal.put_positions(positions)
                if outputs:
                    self._journal.put_outputs(outputs)
                if self._confirmed > self._dropped:
                    self._journal.drop_outputs(self._confirmed)
        except StateError:
            self._counts["failed_commits"] += 1
            raise
        self._counts["commits"] += 1
        self._dropped = self._confirmed
        group.committed()

    def _drop_sent(self) -> None:
        if self._confirmed > self._dropped:
            with self._group() as group:
                self._commit(group)

    def _advance_clocks(self, resident: Mapping[KeyState, ModelSet]) -> None:
        if not self._clock.is_running:
            return
        with self._group() as group:
            for key, models in resident.items():
                group.advance(key, models)
            if group.runs:
                self._commit(group)

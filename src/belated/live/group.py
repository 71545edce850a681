"""Group commit: events are applied to their models, and then stored in one transaction."""

import logging
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import Any

from msgspec import Raw
from msgspec.structs import replace

from belated.core.errors import BelatedError, InputError, SpillError, shown
from belated.engine.inputs.events import TimeKind
from belated.live.errors import TransientError
from belated.live.ingest import times
from belated.live.ingest.events import Advance, Envelope, Event, canonical, digests, read_event
from belated.live.ingest.outcomes import ADVANCED, Outcome, Status, answer, failed, repeated
from belated.live.ingest.times import Moment
from belated.live.journal.records import Entry, Receipt, Run
from belated.live.journal.retries import RetryWindow
from belated.live.journal.tables import Journal
from belated.live.models.cache import ModelCache
from belated.live.models.keys import KeyState, key_named
from belated.live.models.model_set import ModelSet
from belated.live.models.quiet_clock import QuietClock, anchor_after

_log = logging.getLogger("belated")
# An enum's members are slow to get.
_ACCEPTED, _ANSWERED, _NUMBER = Status.ACCEPTED, Status.ANSWERED, TimeKind.NUMBER


class Group:
    """Events are applied first, because their replies are committed with them."""

    def __init__(
        self,
        cache: ModelCache,
        journal: Journal,
        retries: RetryWindow,
        clock: QuietClock,
        max_keys: int,
    ) -> None:
        self._cache, self._journal, self._retries = cache, journal, retries
        self._clock, self._max_keys, self._now = clock, max_keys, time.time()
        # By an event's place in the group.
        self._envelopes: Sequence[Envelope] = ()
        self._events: dict[int, Event] = {}
        self._texts: dict[int, bytes] = {}  # canonical, as the journal holds them
        self._identities: dict[int, int] = {}
        self._contents: dict[int, int] = {}  # digests of the texts
        self._outcomes: dict[int, Outcome] = {}
        # By identity: the entries, of this group or an earlier one, that an event may repeat.
        self._known: dict[int, Receipt] = {}
        # What the transaction adds.
        self.runs: list[tuple[KeyState, Run]] = []
        self._new_keys: list[KeyState] = []
        self._new_identities: list[int] = []
        self._new_receipts: list[Receipt] = []
        self._findings: list[tuple[str, str]] = []  # those that began, each after its key's name

    def apply(self, messages: Sequence[bytes], envelopes: Sequence[Envelope]) -> list[Outcome]:
        """Key by key, so that each is brought into memory once."""
        self._envelopes = envelopes
        by_key: defaultdict[str, list[int]] = defaultdict(list)
        has_amounts = self._cache.settings.has_amounts
        for at, message in enumerate(messages):
            try:
                if envelopes and envelopes[at].refusal:
                    raise InputError(envelopes[at].refusal)
                self._events[at] = event = read_event(message, has_amounts)
                self._texts[at] = text = canonical(event)
                self._identities[at], self._contents[at] = digests(event, text)
                by_key[event.key or ""].append(at)
            except InputError as error:
                self._outcomes[at] = failed(error)
        self._known = self._retries.find([*self._identities.values()])
        for name, places in by_key.items():
            # A retry is answered even if its key cannot be loaded, or the disk is full.
            if new := self._answer_retries(places):
                self._apply_to_key(name, new)
        return [self._outcomes[at] for at in range(len(messages))]

    def advance(self, key: KeyState, models: ModelSet) -> None:
        """Move a quiet key's clock, if a move is due."""
        if move := self._clock.due(key, models):
            with self._changing(key, models):
                self._add_run(key, models, [self._apply_own(models, move)], 0)

    def advance_to(self, advance: Advance) -> Outcome:
        """Move a key's clock as a sender asks."""
        asked = advance.as_event()
        identity, content = digests(asked, canonical(asked))
        known = self._retries.find([identity]).get(identity)
        if known and (outcome := repeated(asked, content, *known)):
            return outcome
        self._journal.check_writable(0)
        key, models = self._open(asked.key or "")
        self._events[0] = asked
        if not (moments := self._moments(key, *models.clock, [0])):
            return self._outcomes[0]
        moment = moments[0]
        entry = Entry(None, moment.isoformat() if isinstance(moment, datetime) else moment)
        with self._changing(key, models):
            try:
                models.advance(entry)
            except SpillError:
                raise
            except BelatedError as error:
                key.is_dirty = False
                return failed(error)
        self._new_identities.append(identity)
        self._new_receipts.append((content, ADVANCED))
        self._add_run(key, models, [entry], 0)
        return Outcome(_ACCEPTED, ADVANCED)

    def put(self) -> None:
        """Inside the transaction."""
        for key in self._new_keys:
            self._journal.put_key(key.record)
        for _, run in self.runs:
            self._journal.put_run(run, self._now)
        if self.runs:
            self._journal.put_receipts(run.last, self._new_identities, self._new_receipts)

    def committed(self) -> None:
        self._retries.add(self._new_identities)
        for name, finding in self._findings:
            _log.warning("For %s, %s", key_named(name), finding)
        self._cache.committed(self.runs)

    @contextmanager
    def _changing(self, key: KeyState, models: ModelSet) -> Iterator[None]:
        """A full disk is met here if it can be, since models that have changed must be rebuilt."""
        self._cache.spill.require_room(models.room_needed())
        key.is_dirty = True
        with self._cache.using(key, models):
            yield

    def _answer_retries(self, places: Iterable[int]) -> list[int]:
        """Answer the events whose identity is known, and give the others."""
        new = []
        for at in places:
            receipt = self._known.get(self._identities[at])
            if receipt and (outcome := repeated(self._events[at], self._contents[at], *receipt)):
                self._outcomes[at] = outcome
            else:
                new.append(at)
        return new

    def _apply_to_key(self, name: str, places: list[int]) -> None:
        if self._journal.failure:
            self._journal.check_writable(sum(len(self._texts[at]) for at in places))
        self._cache.spill.require_room()
        was_paged_out = self._cache.keys.get(name) not in self._cache.resident
        try:
            key, models = self._open(name)
        except BelatedError as error:
            if isinstance(error, TransientError) and self._envelopes:
                raise  # a client sends a refused event again, but a source would move on
            self._outcomes |= dict.fromkeys(places, failed(error))
            return
        with self._changing(key, models):
            self._apply_to_models(key, models, places, was_paged_out)

    def _apply_to_models(
        self, key: KeyState, models: ModelSet, places: list[int], was_paged_out: bool
    ) -> None:
        own, applied, memory = [], [], self._cache.settings.memory
        # First, so that the rows which a smaller budget pushes out have somewhere to go.
        if (limit := self._cache.settings.spill_limit) and not models.has_spill_limit(limit):
            own.append(self._apply_own(models, Entry(None, spill_limit=limit)))
        if not (key.cannot_resize or models.has_memory(memory)):  # a restart changed the budget
            own.append(self._apply_own(models, Entry(None, None, memory)))
            key.cannot_resize = not models.has_memory(memory)
        if was_paged_out and (missed := self._clock.due(key, models)):
            own.append(self._apply_own(models, missed))
        for stretch in self._stretches(models, places):
            applied += self._apply_stretch(key, models, self._answer_retries(stretch))
        if own or applied:
            self._add_run(key, models, own + applied, sum([len(it[0]) for it in applied]))
        else:
            key.is_dirty = False

    def _open(self, name: str) -> tuple[KeyState, ModelSet]:
        cache = self._cache
        if key := cache.keys.get(name):
            return key, cache.get(key)
        number = len(cache.keys) + len(self._new_keys) + 1
        if number > self._max_keys:
            raise InputError(
                f"The key {shown(name)} would be one more than the limit of {self._max_keys:,} "
                "keys. Use an existing key, or raise --max-keys."
            )
        return KeyState(cache.new_record(number, name)), cache.blank()

    def _stretches(self, models: ModelSet, places: list[int]) -> Iterator[Iterable[int]]:
        """Cut before each event that depends on what became of those before it.

        That is a possible retry, or an event whose time depends on the model's clock.
        """
        stretch: dict[int, int] = {}  # places by identity
        kind = models.clock[0]
        for at in places:
            identity = self._identities[at]
            needs_clock = kind is None or (kind is _NUMBER and self._events[at].time is None)
            if stretch and (needs_clock or identity in stretch):
                yield stretch.values()
                stretch, kind = {}, models.clock[0]
            stretch[identity] = at
        yield stretch.values()

    def _apply_stretch(self, key: KeyState, models: ModelSet, places: list[int]) -> list[Any]:
        """Give the entries of the events that were accepted, as tuples that encode like them."""
        kind, clock = models.clock
        moments = self._moments(key, kind, clock, places)
        events = [self._events[at] for at in moments]
        results = models.apply(events, [*moments.values()])
        entries: list[Any] = []
        for (at, moment), event, result in zip(moments.items(), events, results, strict=True):
            if isinstance(result, BelatedError):
                self._outcomes[at] = failed(result)
                continue
            body, text, identity = answer(event, result), Raw(self._texts[at]), self._identities[at]
            self._outcomes[at] = Outcome(_ACCEPTED if result is None else _ANSWERED, body, event.id)
            self._known[identity] = receipt = (self._contents[at], body)
            self._new_identities.append(identity)
            self._new_receipts.append(receipt)
            has_own_time = moment is event.time or type(event.time) is str
            entries.append((text,) if has_own_time else (text, moment))
            last = at
        if entries:
            is_stamped = self._events[last].time is None and moments[last] is not None
            if kind is None and not (key.last or key.record.given):
                was_stamped = key.record.name in self._cache.settings.rewound_stamped
                key.record = replace(key.record, began_stamped=is_stamped or was_stamped)
            if self._cache.settings.timeout:
                on_receipt = is_stamped and not (self._envelopes and self._envelopes[last].stamp)
                models.anchor = anchor_after(moments[last], models.clock[1], on_receipt, self._now)
        return entries

    def _moments(
        self, key: KeyState, kind: TimeKind | None, clock: float | None, places: list[int]
    ) -> dict[int, Moment]:
        """Each event's time for the models. One whose time is not usable is refused."""
        kind = kind or (TimeKind.ROWS if self._cache.settings.count_rows else TimeKind.AWARE)
        moments, now = {}, times.stamp(kind, clock, self._now)
        for at in places:
            given = self._events[at].time
            try:
                if given is None:
                    stamp = self._envelopes and self._envelopes[at].stamp
                    moments[at] = times.stamp(kind, clock, stamp) if stamp else now
                elif key.record.began_stamped and not isinstance(given, str):
                    # The sender never chose datetimes, so numbers are as good.
                    moments[at] = times.stamp(TimeKind.AWARE, None, given)
                else:
                    moments[at] = times.parse(given)
            except InputError as error:
                self._outcomes[at] = failed(error)
        return moments

    def _apply_own(self, models: ModelSet, entry: Entry) -> Entry:
        """An entry that no sender made, and so none can repeat."""
        models.replay([entry], models.models)
        self._new_identities.append(0)
        self._new_receipts.append((0, b""))
        return entry

    def _add_run(self, key: KeyState, models: ModelSet, entries: list[Any], size: int) -> None:
        first = self._retries.last + len(self._new_receipts) - len(entries) + 1
        cost = max(len(entries), size // 1000)
        self.runs.append(
            (key, Run(key.record.number, first, key.last, cost, entries, models.anchor))
        )
        self._findings += [(key.record.name, finding) for finding in models.health_news()]
        if key.record.name not in self._cache.keys:
            self._new_keys.append(key)
            self._cache.admit(key)

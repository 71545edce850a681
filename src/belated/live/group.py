"""A group of events on its way into the models, and then into one transaction."""

import time
from collections import defaultdict
from collections.abc import Sequence

from belated.core.errors import BelatedError, InputError, shown
from belated.live.arrivals import Arrival, Envelope, read_arrivals
from belated.live.entries import Entries
from belated.live.errors import PassingError
from belated.live.journal import Journal
from belated.live.keys import Key
from belated.live.lineup import Lineup
from belated.live.outcomes import Outcome, failed
from belated.live.quiet_clock import QuietClock
from belated.live.records import KeyRecord, Run
from belated.live.retries import Retries
from belated.live.shelf import Shelf
from belated.live.turn import Turn


class Group:
    """Entries are applied first, because their answers are committed with them."""

    def __init__(
        self, shelf: Shelf, journal: Journal, retries: Retries, clock: QuietClock, max_keys: int
    ) -> None:
        self._shelf, self._journal, self._clock, self._max_keys = shelf, journal, clock, max_keys
        self._entries, self._now = Entries(retries), time.time()
        self._runs: list[tuple[Key, Run]] = []
        self._new_keys: list[Key] = []

    def __len__(self) -> int:
        return len(self._entries)

    def apply(self, events: Sequence[bytes], envelopes: Sequence[Envelope] | None) -> list[Outcome]:
        """Key by key, so that each is brought into memory once."""
        read = read_arrivals(events, envelopes)
        arrivals = [it for it in read if isinstance(it, Arrival)]
        self._entries.look_up(arrivals)
        by_key: defaultdict[str, list[Arrival]] = defaultdict(list)
        for arrival in arrivals:
            by_key[arrival.event.key or ""].append(arrival)
        for name, its_own in by_key.items():
            # A retry is answered even if its key cannot be loaded, or the disk is full.
            if new := self._entries.answer_repeats(its_own):
                self._apply_to_key(name, new, is_from_source=bool(envelopes))
        return [it.outcome if isinstance(it, Arrival) else it for it in read]

    def advance(self, key: Key, lineup: Lineup) -> None:
        if step := self._clock.due(key, lineup):
            turn = self._begin(key, lineup)
            turn.take(step)
            self._end(key, turn)

    def put(self) -> None:
        """Inside the transaction."""
        for key in self._new_keys:
            self._journal.put_key(key.record)
        for _, run in self._runs:
            self._journal.put_run(run)
        self._entries.put(self._journal)

    def committed(self) -> None:
        self._entries.committed()
        self._shelf.committed(self._runs)

    def _apply_to_key(self, name: str, arrivals: list[Arrival], is_from_source: bool) -> None:
        if self._journal.failure:
            self._journal.check_writable(sum(len(arrival.text) for arrival in arrivals))
        was_paged_out = self._shelf.keys.get(name) not in self._shelf.resident
        try:
            key, lineup = self._open(name)
        except BelatedError as error:
            if isinstance(error, PassingError) and is_from_source:
                raise  # a client sends a refused event again, but a source would move on
            for arrival in arrivals:
                arrival.outcome = failed(error)
            return
        turn = self._begin(key, lineup)
        turn.resize()
        if was_paged_out and (missed := self._clock.due(key, lineup)):
            turn.take(missed)
        turn.apply(arrivals)
        self._end(key, turn)

    def _open(self, name: str) -> tuple[Key, Lineup]:
        shelf = self._shelf
        if key := shelf.keys.get(name):
            return key, shelf.lineup(key)
        number = len(shelf.keys) + len(self._new_keys) + 1
        if number > self._max_keys:
            raise InputError(
                f"The key {shown(name)} would be one more than the limit of {self._max_keys:,} "
                "keys. Use an existing key, or raise --max-keys."
            )
        return Key(KeyRecord(number, name, shelf.settings.memory)), shelf.blank()

    def _begin(self, key: Key, lineup: Lineup) -> Turn:
        return Turn(key, lineup, self._entries, self._shelf.settings, self._now)

    def _end(self, key: Key, turn: Turn) -> None:
        if run := turn.end():
            self._runs.append((key, run))
            if key.record.name not in self._shelf.keys:
                self._new_keys.append(key)
                self._shelf.admit(key)

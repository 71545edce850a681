"""The journal entries that a group adds, and the answers to events that repeat an entry."""

from collections.abc import Collection
from itertools import count

from belated.core.errors import shown
from belated.live.arrivals import Arrival
from belated.live.journal import Journal
from belated.live.outcomes import Outcome, Status, refused
from belated.live.retries import Retries


class Entries:
    def __init__(self, retries: Retries) -> None:
        self._retries, self._first = retries, retries.last + 1
        self._identities: list[int] = []
        self._receipts: list[tuple[int, bytes]] = []  # tuples encode like `Receipt`s
        self._numbers: dict[int, int] = {}  # by identity, of entries in this group or before

    def __len__(self) -> int:
        return len(self._receipts)

    @property
    def next_number(self) -> int:
        return self._first + len(self._receipts)

    def look_up(self, arrivals: list[Arrival]) -> None:
        """Find the committed entries that any of these repeat, for `answer_repeats`."""
        self._numbers = self._retries.find([arrival.identity for arrival in arrivals])

    def answer_repeats(self, arrivals: Collection[Arrival]) -> list[Arrival]:
        """Settle those whose identity is taken, and give the others."""
        numbers = self._numbers
        return [a for a in arrivals if not (a.identity in numbers and self._answer_repeat(a))]

    def add(self, answered: list[Arrival]) -> None:
        identities = [arrival.identity for arrival in answered]
        self._numbers.update(zip(identities, count(self.next_number)))
        self._identities += identities
        self._receipts += [(arrival.content, arrival.outcome.body) for arrival in answered]

    def add_own(self) -> None:
        """An entry that no sender made, so that none can repeat it."""
        self._identities.append(0)
        self._receipts.append((0, b""))

    def put(self, journal: Journal) -> None:
        if self._receipts:
            journal.put_receipts(self.next_number - 1, self._identities, self._receipts)

    def committed(self) -> None:
        self._retries.add(self._identities)

    def _answer_repeat(self, arrival: Arrival) -> bool:
        """False if only the digests collide."""
        event, number = arrival.event, self._numbers[arrival.identity]
        if number >= self._first:
            content, body = self._receipts[number - self._first]
        else:
            content, body = self._retries.receipt(number)
        if content == arrival.content:
            status = Status.ACCEPTED if event.features is None else Status.ANSWERED
            arrival.outcome = Outcome(status, body, event.id, is_retry=True)
        elif event.event_id is not None:
            arrival.outcome = refused(
                f"The event_id {shown(event.event_id)} was used for an event with other content. "
                "Give each event its own, and send a retry unchanged.",
                Status.CONFLICT,
            )
        else:
            return False
        return True

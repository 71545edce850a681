"""What the journal holds. These shapes are the folder's format: see docs/service.md."""

from typing import Any, NamedTuple

from msgspec import Struct

from belated.live.events import Event
from belated.live.timing import Moment, Pace, parse


class Step(Struct, array_like=True, gc=False):
    """One entry: an event; or a move of the clock; or a new memory budget."""

    event: Event | None
    time: int | float | str | None = None  # for an event, only if it is not the event's own
    memory: int | None = None

    @property
    def moment(self) -> Moment:
        """Its time as the models get it."""
        return parse(self.event.time if self.event and self.time is None else self.time)


class Run(NamedTuple):
    """Consecutive entries of one key, which are one row of the journal."""

    key: int
    first: int
    previous: int  # the key's entry before `first`, so that a missing row shows
    weight: int  # its entries, or its kilobytes if those are more
    steps: list[Any]  # `Step`s, or tuples that encode like them
    pace: Pace | None

    @property
    def last(self) -> int:
        return self.first + len(self.steps) - 1


class Receipt(NamedTuple):
    """What a retry needs of an entry."""

    content: int  # a digest
    answer: bytes


class Output(Struct, frozen=True, array_like=True, gc=False):
    """A prediction or a dead letter, as it is to be published."""

    origin: str  # of the message that caused it
    body: bytes  # JSON
    is_dead_letter: bool
    row: str | None = None  # a prediction's id


class SnapshotFile(Struct, frozen=True):
    name: str
    digest: str


class Generation(Struct, frozen=True):
    """A key's models as they were after one entry."""

    upto: int
    pace: Pace | None
    files: dict[int, SnapshotFile]  # by member


class KeyRecord(Struct, frozen=True):
    number: int
    name: str
    memory: int  # the budget that its models began with
    began_stamped: bool = False
    given: tuple[int, ...] = ()  # the members that began as saved models
    trimmed: int = 0  # its entries up to this one may be gone
    generations: tuple[Generation, ...] = ()  # at most two, the older first

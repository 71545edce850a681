"""What the journal holds. These shapes are the folder's format: see docs/service.md."""

from collections.abc import Iterable
from typing import Any, NamedTuple, Self

from msgspec import Struct, field
from msgspec.structs import replace

from belated.live.ingest.events import Event
from belated.live.ingest.times import Moment, parse

# What a retry needs of an entry: the digest of its content, and its reply.
Receipt = tuple[int, bytes]


class ClockAnchor(Struct, frozen=True, array_like=True):
    """The point from which the clock of a live stream goes on in silence."""

    latest: float  # the stream's time at its last event
    is_stamped: bool  # on receipt, so that the clock follows the wall's


class Entry(Struct, array_like=True, gc=False):
    """An event, a move of the clock, or a new budget. Entries are numbered from 1."""

    event: Event | None
    time: int | float | str | None = None  # for an event, only if it is not the event's own
    memory: int | None = None
    spill_limit: int | None = None

    @property
    def moment(self) -> Moment:
        """Its time as the models get it."""
        return parse(self.event.time if self.event and self.time is None else self.time)


class Run(NamedTuple):
    """Consecutive entries of one key, which are one row of the journal."""

    key: int
    first: int
    previous: int  # the key's entry before `first`, so that a missing row shows
    cost: int  # of replaying it: its entries, or its kilobytes if those are more
    entries: list[Any]  # each is an `Entry`, or a tuple that encodes like one
    anchor: ClockAnchor | None

    @property
    def last(self) -> int:
        return self.first + len(self.entries) - 1


class Output(Struct, frozen=True, array_like=True, gc=False):
    """A prediction or a dead letter, as it is to be published."""

    origin: str  # of the message that caused it
    body: bytes  # JSON
    is_dead_letter: bool
    row: str | None = None  # a prediction's id


class SnapshotFile(Struct, frozen=True):
    name: str
    digest: str


class RowsFile(SnapshotFile, frozen=True, array_like=True):
    """A file of a checkpoint of spilled rows."""

    role: str  # its name in the store
    size: int
    modified: int  # in nanoseconds. A later checkpoint's file is this one if all three agree


class Generation(Struct, frozen=True):
    """A key's models as they were after one entry."""

    upto: int  # the entry
    anchor: ClockAnchor | None = field(name="pace")
    files: dict[int, SnapshotFile]  # by member
    taken: float = 0.0  # when, in seconds since 1970; 0 if it is from format 1
    samples: dict[int, SnapshotFile] = field(default_factory=dict)  # of their answers, by member
    rows: dict[int, tuple[RowsFile, ...]] = field(default_factory=dict)  # if any are spilled

    @property
    def rows_files(self) -> set[RowsFile]:
        """Other generations may have some of them too."""
        return {file for files in self.rows.values() for file in files}

    @property
    def all_files(self) -> set[SnapshotFile]:
        return {*self.files.values(), *self.samples.values(), *self.rows_files}

    def only_of(self, members: set[int]) -> Self:
        parts: dict[str, Any] = {
            part: {number: it for number, it in getattr(self, part).items() if number in members}
            for part in ("files", "samples", "rows")
        }
        return replace(self, **parts)


def spilled_bytes(generations: Iterable[Generation]) -> int:
    return sum(file.size for file in {file for it in generations for file in it.rows_files})


class KeyRecord(Struct, frozen=True):
    number: int
    name: str
    memory: int  # the budget that its models began with
    began_stamped: bool = False  # its first event had no time of its own
    given: tuple[int, ...] = ()  # the members that began as saved models
    trimmed: int = 0  # its entries up to this one may be gone
    generations: tuple[Generation, ...] = ()  # the oldest first
    spill_limit: int | None = None  # that its models began with

    @property
    def files(self) -> set[SnapshotFile]:
        return {file for generation in self.generations for file in generation.all_files}

    def without(self, damaged: set[SnapshotFile]) -> Self:
        """Without the generations that have those files. Another must be left."""
        sound = tuple(it for it in self.generations if damaged.isdisjoint(it.all_files))
        can_start_blank = not (self.trimmed or self.given)
        return replace(self, generations=sound, trimmed=0 if can_start_blank else sound[0].upto)

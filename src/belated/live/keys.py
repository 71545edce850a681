"""What is known of a key whether or not its models are in memory."""

import time
from dataclasses import dataclass, field
from typing import Self

from belated.core.errors import shown
from belated.live.journal import Journal
from belated.live.records import KeyRecord


@dataclass(eq=False, slots=True)
class Key:
    record: KeyRecord
    last: int = 0  # its latest committed entry
    backlog: int = 0  # the weight of its runs since its newest snapshot
    reserve: int = 0  # and of those before, which are kept for a fallback
    held: int = 0  # bytes, when they were last counted
    is_ahead: bool = False  # its models have had entries that are not committed yet
    owes_snapshot: bool = False  # it was paged out while ahead, when it could not have one
    needs_repair: bool = False  # one of its snapshots is damaged
    cannot_resize: bool = False  # its classes do not fit a lowered budget
    heard_at: float = field(default_factory=time.monotonic)
    damage: tuple[float, str] | None = None  # until when no load is tried, and why

    @classmethod
    def stored(cls, record: KeyRecord, journal: Journal) -> Self:
        newest = record.generations[-1].upto if record.generations else 0
        last, backlog = journal.extent(record.number, newest)
        _, whole = journal.extent(record.number, record.trimmed)
        return cls(record, last=last, backlog=backlog, reserve=whole - backlog)


def key_named(name: str) -> str:
    return f"the key {shown(name)}" if name else "the default key"

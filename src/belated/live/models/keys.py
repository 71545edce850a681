"""What is known of a key whether or not its models are in memory."""

import time
from dataclasses import dataclass, field
from typing import Self

from belated.core.errors import shown
from belated.live.errors import StateError
from belated.live.journal.records import KeyRecord, SnapshotFile
from belated.live.journal.tables import Journal


@dataclass(eq=False, slots=True)
class KeyState:
    record: KeyRecord
    last: int = 0  # its latest committed entry
    backlog: int = 0  # the cost of its runs since its newest snapshot
    retained: int = 0  # the cost of those before, which are kept in case that snapshot is damaged
    used_bytes: int = 0  # when its models were last measured
    is_dirty: bool = False  # its models have had entries that are not committed yet
    owes_snapshot: bool = False  # it was paged out while dirty, when it could not have one
    damaged_files: set[SnapshotFile] = field(default_factory=set)  # until they are replaced
    health_codes: tuple[str, ...] = ()  # its champion's, when it was last paged out
    cannot_resize: bool = False  # its classes do not fit a lowered budget
    written_at: float = field(default_factory=time.monotonic)  # its latest commit
    doubts_rows: bool = False  # its spilled rows have failed, so the next load reads them all
    damage: tuple[float, type[StateError], str] | None = None  # until when no load is tried; why

    @classmethod
    def stored(cls, record: KeyRecord, journal: Journal) -> Self:
        newest = record.generations[-1].upto if record.generations else 0
        last, backlog = journal.extent(record.number, newest)
        fallback = record.generations[-2].upto if record.generations[1:] else record.trimmed
        _, whole = journal.extent(record.number, fallback)
        return cls(record, last=last, backlog=backlog, retained=whole - backlog)

    @property
    def needs_repair(self) -> bool:
        return bool(self.damaged_files)


def key_named(name: str) -> str:
    return f"the key {shown(name)}" if name else "the default key"

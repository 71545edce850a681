"""How much of a key's history is kept, so that the folder can be rewound."""

from msgspec import Struct
from msgspec.structs import replace

from belated.live.journal.records import Generation, KeyRecord, spilled_bytes
from belated.live.options import REWIND_DAYS, REWIND_EVENTS

_PARTS = 2  # of the window, between the generations that are kept in it


class Retention(Struct, frozen=True):
    """The window is the shorter of these."""

    seconds: float = REWIND_DAYS * 86_400.0
    entries: int = REWIND_EVENTS  # of all keys together

    def thin(self, record: KeyRecord, now: float, last: int, most_held: int = 0) -> KeyRecord:
        """The record with the generations that are still needed. `last` is the latest entry.

        Recovery needs the newest two. A rewind needs the newest from before the window, and the
        journal from there. A few in between are kept to take that one's place in their turn.
        The oldest go early if they hold back over `most_held` bytes of spilled rows.
        """
        generations, trimmed = record.generations, record.trimmed
        for at, generation in enumerate(record.generations[:-1]):
            if self._windows_since(generation, now, last) >= 1:
                generations, trimmed = record.generations[at:], generation.upto
        kept = [*generations[:-2][:1]]
        for generation in generations[1:-2]:
            if self._windows_since(kept[-1], generation.taken, generation.upto) >= 1 / _PARTS:
                kept.append(generation)
        kept += generations[-2:]
        while spilled_bytes(kept) - spilled_bytes(kept[-2:]) > most_held:
            kept, trimmed = kept[1:], kept[1].upto
        return replace(record, generations=tuple(kept), trimmed=trimmed)

    def _windows_since(self, generation: Generation, time: float, entry: int) -> float:
        by_time = (time - generation.taken) / self.seconds if self.seconds else 1.0
        return max(by_time, (entry - generation.upto) / self.entries)

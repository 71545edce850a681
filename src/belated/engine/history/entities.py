"""The entities that a model remembers. When there is no room, the idlest gives way."""

import numpy as np

from belated.core.arrays import F32, F64, U64
from belated.core.errors import require
from belated.core.jit.compiled import helper
from belated.core.state import State, scratch, stored
from belated.engine import hash_table
from belated.engine.hash_table import HashTable
from belated.engine.history.record import FIELDS

_LOOKED_AT = 8  # entities, of which the idlest gives way


class Entities(State):
    count: int = stored("count", most="entity")
    limit: int = stored("limit", least=1)
    hand: int = stored("hand")
    evicted: int = stored("evicted")
    hash: U64 = stored("hash", "entity")
    updated: F64 = stored("updated", "entity")  # the clock as of which its outcomes stand
    seen: F64 = stored("seen", "entity")  # the time that its latest row carried
    records: F32 = stored("records", "entity", FIELDS)
    lookup: HashTable = scratch()

    def reserve(self, capacity: int) -> None:
        self.resize({"entity": capacity})
        self.lookup.refill(self.hash[: self.count], np.arange(self.count, dtype=np.int32), capacity)

    def trim(self) -> None:
        """Keep the most recent ones, in arrays that are no longer than they need."""
        kept = np.sort(np.argsort(-self.updated[: self.count], kind="stable")[: self.limit])
        self.evicted += self.count - kept.size
        self.keep("entity", kept, self.sizes["entity"])
        self.count = kept.size
        self.reserve(kept.size)

    def verify(self) -> None:
        require(np.unique(self.hash[: self.count]).size == self.count, "entities")
        self.reserve(self.sizes["entity"])


@helper
def admit(entities: Entities, hash: np.uint64) -> int:
    at = entities.count
    if at < entities.limit:
        entities.count += 1
    else:
        for k in range(_LOOKED_AT):
            entities.hand = (entities.hand + 1) % entities.count
            if k == 0 or entities.updated[entities.hand] < entities.updated[at]:
                at = entities.hand
        hash_table.remove(entities.lookup, entities.hash[at])
        entities.evicted += 1
    hash_table.put(entities.lookup, hash, at)
    entities.hash[at] = hash
    return at

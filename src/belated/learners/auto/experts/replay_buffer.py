"""A ring of the latest rows' training targets, for the experts that train on a row many times."""

import numpy as np

from belated.core import steps
from belated.core.arrays import F32, I32, I64
from belated.core.jit.compiled import helper, inline_helper
from belated.core.state import State, stored
from belated.core.steps import StepBatch
from belated.learners.auto.workspace import RETRAIN, Workspace


class ReplayBuffer(State):
    """Its owner keeps each entry's features along the same "entry" axis."""

    count: int = stored("count", most="entry")
    head: int = stored("head", below="entry")  # the next entry to be written
    added: int = stored("added")  # rows ever, as its owner counts them
    row_entry: I32 = stored("row_entry", "row", below="entry")  # stale unless `ordinal` agrees
    ordinal: I64 = stored("ordinal", "entry")
    # 1 less the target's `before`, so that a class that appears later, at 0, was possible then.
    ruled_out: F32 = stored("ruled_out", "entry", "output")
    after: F32 = stored("after", "entry", "output")
    importance: F32 = stored("importance", "entry")

    def set_capacity(self, owner: State, capacity: int) -> None:
        """Resize the "entry" axis of the owner, keeping the newest entries."""
        old = self.sizes["entry"]
        if old != capacity:
            kept = np.roll(np.arange(self.count), -self.head)[max(self.count - capacity, 0) :]
            moved = np.zeros(old + 1, np.int32)
            moved[kept] = np.arange(kept.size)
            self.row_entry[:] = moved[np.minimum(self.row_entry, old)]
            owner.keep("entry", kept, old)
            owner.resize({"entry": capacity})
            self.count, self.head = kept.size, kept.size % max(capacity, 1)


@inline_helper
def find(replay: ReplayBuffer, batch: StepBatch, i: int) -> int:
    """The entry of step i's row, or -1."""
    entry = int(replay.row_entry[batch.row[i]])
    return entry if entry < replay.count and replay.ordinal[entry] == batch.ordinal[i] else -1


@inline_helper
def is_correction(batch: StepBatch, work: Workspace, i: int) -> bool:
    is_ruled_out = batch.kind[i] == steps.CORRECT and work.before[i, work.label[i]] == 0.0
    return bool(work.action[i] == RETRAIN or is_ruled_out)


@helper
def store(
    replay: ReplayBuffer, batch: StepBatch, work: Workspace, i: int, entry: int, weight: float
) -> int:
    """Store step i's target in an entry, or with -1 in a new one, which it returns.

    An old entry's features must stay as they were, or the time at which they were last written
    would give its label away.
    """
    if entry < 0:
        entry = replay.row_entry[batch.row[i]] = replay.head
        replay.ordinal[entry] = batch.ordinal[i]
        replay.head = entry + 1 if entry + 1 < replay.ordinal.size else 0
        replay.count = min(replay.count + 1, replay.ordinal.size)
        starts_afresh = is_correction(batch, work, i)
        for c in range(work.outputs):
            replay.ruled_out[entry, c] = 0.0 if starts_afresh else 1.0 - work.before[i, c]
    for c in range(work.outputs):
        replay.after[entry, c] = work.after[i, c]
    replay.importance[entry] = weight
    return entry

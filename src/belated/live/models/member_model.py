"""One member's model for one key: how it is made, loaded and frozen for a snapshot."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

from belated.core.errors import ConfigError
from belated.engine.engine import Engine
from belated.engine.saving import freeze
from belated.live.journal.folder import MODEL, SAMPLE, StateFolder
from belated.live.journal.records import Generation, KeyRecord
from belated.live.journal.settings import FolderSettings, Member
from belated.live.journal.spilling import SpillFolder
from belated.live.models.answer_sample import AnswerSample

_PYTHON_BYTES = 100_000  # about what a model takes besides its arrays
_ROOM_AHEAD = 32_000_000  # more than its store insists on, so that events are refused beforehand


class Frozen(NamedTuple):
    """A key's models, for a snapshot."""

    files: dict[tuple[int, str], Callable[[], bytes]]  # by member, and kind of file
    checkpoints: dict[int, Path]  # of their spilled rows, by member

    def discard(self) -> None:
        for path in self.checkpoints.values():
            shutil.rmtree(path, ignore_errors=True)


@dataclass(eq=False)
class MemberModel:
    member: Member
    engine: Engine
    sample: AnswerSample | None = None  # while there is another model to compare it with

    @classmethod
    def new(
        cls, settings: FolderSettings, member: Member, key: KeyRecord, spill: SpillFolder
    ) -> Self:
        """With its key's first budgets, of which the memory may be too little for a later one."""
        on_disk = spill.settings(key.spill_limit) if key.spill_limit else None
        try:
            return cls(member, settings.new_engine(member, key.memory, on_disk))
        except ConfigError:
            return cls(member, settings.new_engine(member, member.memory or key.memory, on_disk))

    @classmethod
    def load(
        cls, member: Member, folder: StateFolder, generation: Generation, checks_rows: bool
    ) -> Self:
        """Raises SnapshotError."""
        file, rows = generation.samples.get(member.number), generation.rows.get(member.number, ())
        sample = AnswerSample.from_bytes(folder.read(file), file.name) if file else None
        return cls(member, folder.load(generation.files[member.number], rows, checks_rows), sample)

    def freeze(self, into: Frozen) -> None:
        number, spill = self.member.number, self.engine.pipeline.spill
        if spill and spill.has_rows:
            into.checkpoints[number] = spill.folder.new_subfolder()
        into.files[number, MODEL] = freeze(self.engine, into.checkpoints.get(number))
        if self.sample:
            into.files[number, SAMPLE] = self.sample.freeze()

    def room_needed(self) -> int:
        """On the spill folder's disk. It needs none until it has overflowed."""
        spill = self.engine.pipeline.spill
        needed = spill.room_needed() if spill else 0
        return needed and needed + _ROOM_AHEAD

    def set_compared(self, is_compared: bool) -> None:
        pipeline, timing = self.engine.pipeline, self.engine.questions.timing
        self.sample = (self.sample or AnswerSample()) if is_compared else None
        pipeline.on_steps = self.sample.follower(pipeline.batch, timing) if self.sample else None

    def count(self, draws: list[float]) -> None:
        if self.sample and draws:
            self.sample.count(draws)

    def bytes_held(self) -> int:
        sampled = self.sample.nbytes({}) if self.sample else 0
        buffers = self.engine.pipeline.spill_bytes if self.engine.has_spilled else 0
        return self.engine.bytes_held() + sampled + buffers + _PYTHON_BYTES

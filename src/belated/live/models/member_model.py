"""One member's model for one key: how it is made, loaded and frozen for a snapshot."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

from belated.core.errors import ConfigError
from belated.engine.engine import Engine
from belated.live.journal.folder import MODEL, SAMPLE, StateFolder
from belated.live.journal.records import Generation
from belated.live.journal.settings import FolderSettings, Member
from belated.live.models.answer_sample import AnswerSample

_PYTHON_BYTES = 100_000  # about what a model takes besides its arrays

Frozen = dict[tuple[int, str], Callable[[], bytes]]  # by member, and kind of file


@dataclass(eq=False)
class MemberModel:
    member: Member
    engine: Engine
    sample: AnswerSample | None = None  # while there is another model to compare it with

    @classmethod
    def new(cls, settings: FolderSettings, member: Member, memory: int) -> Self:
        """`memory` is what its key began with, which may be too little for a later member."""
        try:
            return cls(member, settings.new_engine(member, memory))
        except ConfigError:
            return cls(member, settings.new_engine(member, member.memory or memory))

    @classmethod
    def load(cls, member: Member, folder: StateFolder, generation: Generation) -> Self:
        """Raises SnapshotError."""
        model = cls(member, folder.load(generation.files[member.number]))
        if file := generation.samples.get(member.number):
            model.sample = AnswerSample.from_bytes(folder.read(file), file.name)
        return model

    def freeze(self) -> Frozen:
        frozen = {(self.member.number, MODEL): self.engine.freeze()}
        if self.sample:
            frozen[self.member.number, SAMPLE] = self.sample.freeze()
        return frozen

    def set_compared(self, is_compared: bool) -> None:
        pipeline, timing = self.engine.pipeline, self.engine.questions.timing
        self.sample = (self.sample or AnswerSample()) if is_compared else None
        pipeline.on_steps = self.sample.follower(pipeline.batch, timing) if self.sample else None

    def count(self, draws: list[float]) -> None:
        if self.sample and draws:
            self.sample.count(draws)

    def bytes_held(self) -> int:
        sampled = self.sample.nbytes({}) if self.sample else 0
        return self.engine.bytes_held() + sampled + _PYTHON_BYTES

"""What the engine asks of a task."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar, Protocol, Self

from belated.core.label import Label
from belated.engine.inputs.questions import Questions
from belated.engine.inputs.schema import Schema
from belated.engine.join.state import Join
from belated.engine.metrics.durations import Durations
from belated.engine.scorer import Scorer


class Pool(Protocol):
    """What lies behind a model's metrics, in a form that adds up over models."""

    def plus(self, other: Self) -> Self: ...

    def report(self) -> dict[str, Any]: ...

    def to_bytes(self) -> bytes: ...


class Task(ABC):
    """A label becomes a target in three stages, so that a refusal changes nothing.

    `read_labels` checks its form. `new_outputs` says which labels need an output of their own, and
    `add_output` gives them one. Then `target_of` knows it.
    """

    name: ClassVar[str]
    ability: ClassVar[str]  # completes "this learner cannot"
    figures: ClassVar[tuple[str, ...]]  # the main ones among its metrics
    outcomes: ClassVar[tuple[str, ...]] = ()  # what an entity's history holds, if not classes
    scores: Scorer

    def __init__(self, questions: Questions, declared: Sequence[Label] | None) -> None:
        self.questions, self.declared = questions, declared
        self.outputs: list[Label] = []  # their names

    @property
    def classes(self) -> list[Label]:
        return self.outputs if self.questions.has_classes else []

    @abstractmethod
    def first_outputs(self, default: Any) -> Sequence[Label]:
        """Those that a new model has."""

    @abstractmethod
    def target_of(self, label: object) -> float | None:
        """None unless the label is plain and has its output."""

    @abstractmethod
    def read_labels(self, labels: Sequence[object], schema: Schema | None) -> list[Any]:
        """Each in its plain form, as `schema` reads it. Raises InputError."""

    def new_outputs(self, labels: Iterable[Any]) -> list[Label]:
        """Those of the plain `labels` that need an output. Raises InputError."""
        return []

    def add_output(self, name: Label) -> None:
        self.outputs.append(name)

    def keep_outputs(self, count: int) -> None:
        """Take back any after the first `count`."""
        del self.outputs[count:]

    @abstractmethod
    def metrics(self, join: Join) -> dict[str, Any]: ...

    def sample(self) -> Durations | None:
        """The rows behind its figures of when, if it answers that."""
        return None

    @abstractmethod
    def pool(self, join: Join) -> Pool: ...

    @classmethod
    @abstractmethod
    def read_pool(cls, content: bytes) -> Pool: ...

    def header(self) -> dict[str, Any]:
        """What a snapshot holds of it, besides the scores."""
        return {"task": self.name, "classes": self.classes}

    def restore(self, header: Mapping[str, Any]) -> None:
        if header["task"] != self.name or header["classes"] != self.classes:
            raise ValueError("wrong task or classes")

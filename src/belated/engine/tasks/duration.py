"""The time to an event. A label only says that its row has ended, and its time is the outcome."""

from collections.abc import Sequence
from typing import Any

from belated.core.errors import InputError, shown
from belated.core.label import Label
from belated.engine.inputs.questions import Questions
from belated.engine.inputs.schema import Schema
from belated.engine.join.state import Join
from belated.engine.metrics.durations import Durations
from belated.engine.metrics.timed_scores import DurationScores
from belated.engine.tasks.task import Task


class Duration(Task):
    name, ability = "duration", "predict a duration"
    figures = ("brier", "concordance", "calibration_error")
    outcomes = ("duration", "share ended", "share ended soon")
    scores: DurationScores

    def __init__(self, questions: Questions, declared: Sequence[Label] | None) -> None:
        super().__init__(questions, declared)
        self.scores = DurationScores(questions.timing)

    def first_outputs(self, default: Label | None) -> Sequence[Label]:
        return ["ended"]

    def target_of(self, label: object) -> float | None:
        return 0.0 if label is None else None

    def read_labels(self, labels: Sequence[object], schema: Schema | None) -> list[Any]:
        for label in labels:
            if label is not None:
                raise InputError(
                    f"The label is {shown(label)}, but the outcome of a duration is the time of "
                    "its label. Give None (null) and the time at which the row ended, or censor "
                    "a row that is no longer watched."
                )
        return [*labels]

    def metrics(self, join: Join) -> dict[str, Any]:
        return self.sample().report(over_time=True)

    def sample(self) -> Durations:
        return Durations(self.questions, self.scores.when.sample.outcomes(1))

    def pool(self, join: Join) -> Durations:
        return self.sample()

    @classmethod
    def read_pool(cls, content: bytes) -> Durations:
        return Durations.from_bytes(content)

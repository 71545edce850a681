"""Each class is one output, and a label's target is the number of its class."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from belated.core.label import Label
from belated.engine.inputs.labels import check_declared, check_new_class, plain_label
from belated.engine.inputs.questions import Questions
from belated.engine.inputs.schema import Schema
from belated.engine.join.state import Join
from belated.engine.metrics.durations import Durations
from belated.engine.metrics.mature_rows import MatureRows
from belated.engine.metrics.pooling import Tallies
from belated.engine.metrics.scores import Scores
from belated.engine.metrics.timed_scores import TimedScores
from belated.engine.tasks.task import Task


class Classification(Task):
    """Its classes are as declared, or else in order of appearance."""

    name, ability = "classification", "predict classes"
    figures = ("log_loss", "accuracy", "balanced_accuracy", "brier", "auc", "average_precision")
    scores: Scores

    def __init__(self, questions: Questions, declared: Sequence[Label] | None) -> None:
        super().__init__(questions, declared)
        self.scores = TimedScores(questions.timing) if questions.within else Scores()
        self._targets: dict[Any, float] = {}

    def first_outputs(self, default: Label | None) -> Sequence[Label]:
        return self.new_outputs(self.declared or ([] if default is None else [default]))

    def target_of(self, label: object) -> float | None:
        is_plain = self.outputs and type(label) is type(self.outputs[0])
        return self._targets.get(label) if is_plain else None

    def read_labels(self, labels: Sequence[object], schema: Schema | None) -> list[Any]:
        """One after another: a new class sets the spelling of the labels after it."""
        if schema is None or schema.labels is None:
            return [*map(plain_label, labels)]
        known: dict[Any, None] = dict.fromkeys(self.outputs)
        read = []
        for label in labels:
            if self.target_of(label) is None:
                label = plain_label(schema.label(label, [*known]))
                self.new_outputs([*known, label])  # refuses too many before they cost much
            known[label] = None
            read.append(label)
        return read

    def new_outputs(self, labels: Iterable[Label]) -> list[Label]:
        known = dict.fromkeys(self.outputs)
        for label in labels:
            if label not in known or type(label) is not type(next(iter(known))):
                if self.declared:
                    check_declared(label, self.declared)
                check_new_class(label, list(known))
                known[label] = None
        return list(known)[len(self.outputs) :]

    def add_output(self, name: Label) -> None:
        self._targets[name] = float(len(self.outputs))
        self.outputs.append(name)

    def keep_outputs(self, count: int) -> None:
        while len(self.outputs) > count:
            del self._targets[self.outputs.pop()]

    def mature_rows(self, join: Join) -> MatureRows:
        return MatureRows(self.scores, self.outputs, join, self.declared is not None)

    def metrics(self, join: Join) -> dict[str, Any]:
        delays = self.sample()
        return self.mature_rows(join).report() | ({"within": delays.within()} if delays else {})

    def pool(self, join: Join) -> Tallies:
        return Tallies.of(self.mature_rows(join), self.sample())

    @classmethod
    def read_pool(cls, content: bytes) -> Tallies:
        return Tallies.from_bytes(content)

    def restore(self, header: Mapping[str, Any]) -> None:
        classes = [*map(plain_label, header["classes"])]
        for label in self.new_outputs(classes):  # those of the settings come first
            self.add_output(label)
        super().restore(header)

    def sample(self) -> Durations | None:
        if not isinstance(self.scores, TimedScores):
            return None
        outcomes = self.scores.when.sample.outcomes(len(self.outputs))
        return Durations(self.questions, outcomes, [*self.outputs])

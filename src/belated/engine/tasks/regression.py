"""A number that comes late. There is one output, and a label is its own target."""

from collections.abc import Sequence
from typing import Any

from belated.core.label import Label
from belated.engine.inputs.labels import MAX_AMOUNT, plain_amount
from belated.engine.inputs.questions import Questions
from belated.engine.inputs.schema import Schema
from belated.engine.join.state import Join
from belated.engine.metrics.amount_figures import AmountTallies, MatureAmounts
from belated.engine.metrics.amount_scores import AmountScores
from belated.engine.tasks.task import Task


class Regression(Task):
    name, ability = "regression", "do regression"
    figures = ("mae", "rmse", "pinball", "coverage", "width")
    outcomes = ("share with an outcome", "typical outcome", "mean outcome")
    scores: AmountScores

    def __init__(self, questions: Questions, declared: Sequence[Label] | None) -> None:
        super().__init__(questions, declared)
        self.scores = AmountScores(questions.timing)

    def first_outputs(self, default: Any) -> Sequence[Label]:
        return ["value"]

    def target_of(self, label: object) -> float | None:
        return label + 0.0 if type(label) is float and abs(label) <= MAX_AMOUNT else None

    def read_labels(self, labels: Sequence[object], schema: Schema | None) -> list[Any]:
        return [*map(plain_amount, map(schema.amount, labels) if schema else labels)]

    def metrics(self, join: Join) -> dict[str, Any]:
        return MatureAmounts(self.scores, join).report()

    def pool(self, join: Join) -> AmountTallies:
        return MatureAmounts(self.scores, join).tallies()

    @classmethod
    def read_pool(cls, content: bytes) -> AmountTallies:
        return AmountTallies.from_bytes(content)

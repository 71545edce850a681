"""Delayed online gradient descent (Quanrud and Khashabi) on a linear softmax model."""

import math
from collections.abc import Callable

from belated.core import steps
from belated.core.arrays import F64
from belated.core.compiled import bind, inline_helper, kernel
from belated.core.learner import Learner
from belated.core.state import array
from belated.core.steps import Tape, take_unread


class DelayedDescent(Learner):
    step: float
    weights: F64 = array("class", "slot")
    bias: F64 = array("class")
    played: F64 = array("row", "class")  # each row's probabilities, at the weights played for it

    def __init__(self, step: float) -> None:
        super().__init__()
        self.step = step

    def runner(self, tape: Tape) -> Callable[[], None]:
        return bind(_run, self, tape)


@kernel
def _run(model: DelayedDescent, tape: Tape) -> None:
    for i in range(take_unread(tape), tape.count):
        kind, row = tape.kind[i], tape.row[i]
        if kind <= steps.QUERY:
            _predict(model, tape, i)
            if kind != steps.QUERY:
                for c in range(tape.classes):
                    model.played[row, c] = tape.proba[i, c]
        elif kind == steps.CORRECT:
            _descend(model, tape, i, tape.previous[i], 1.0)
            _descend(model, tape, i, tape.label[i], -1.0)
        elif kind <= steps.DEFAULT:
            for c in range(tape.classes):
                _descend(model, tape, i, c, model.played[row, c] - (c == tape.label[i]))
        elif kind == steps.RECYCLE:
            for k in range(tape.start[i], tape.stop[i]):
                for c in range(tape.classes):
                    model.weights[c, tape.recycled[k]] = 0.0


@inline_helper
def _predict(model: DelayedDescent, tape: Tape, i: int) -> None:
    proba, weights, top, total = tape.proba[i], model.weights, -math.inf, 0.0
    for c in range(tape.classes):
        score = model.bias[c]
        for k in range(tape.start[i], tape.stop[i]):
            score += weights[c, tape.slot[k]] * tape.value[k]
        proba[c], top = score, max(top, score)
    for c in range(tape.classes):
        proba[c] = math.exp(proba[c] - top)
        total += proba[c]
    for c in range(tape.classes):
        proba[c] /= total


@inline_helper
def _descend(model: DelayedDescent, tape: Tape, i: int, c: int, error: float) -> None:
    weights, slot, value, change = model.weights, tape.slot, tape.value, model.step * error
    model.bias[c] -= change
    for k in range(tape.start[i], tape.stop[i]):
        weights[c, slot[k]] -= change * value[k]

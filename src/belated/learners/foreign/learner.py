"""The steps of a batch as calls to a user's estimator."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from itertools import starmap
from operator import itemgetter
from typing import Any

from belated.core import steps
from belated.core.arrays import I32
from belated.core.errors import BelatedError, ConfigError
from belated.core.learner import Learner
from belated.core.state import stored
from belated.core.steps import StepBatch
from belated.core.tags import MARK
from belated.learners.foreign.base import Classes, EstimatorAdapter, Features, Guess, MismatchError

_ROUNDING = 1e-9
_RECENT = 64  # labels
_LARGEST = 1e100  # of an amount, as for labels: the metrics square it


class EstimatorError(BelatedError):
    """A wrapped estimator failed on a row. Its model has kept the row, and can go on."""


class WrappedLearner(Learner):
    reads_names = True

    # For an estimator with no probabilities: how its first answers fared, and each row's.
    guesses: float = stored("guesses")
    hits: float = stored("hits")
    guess: I32 = stored("guess", "row", fill=-1, below="output")

    def __init__(self, name: str, adapter: EstimatorAdapter) -> None:
        super().__init__()
        self._name, self._adapter, self._failures = name, adapter, 0
        self._labels, self._stands_for = 0, 1.0  # the rows that a label stands for, of late

    def runner(self, batch: StepBatch) -> Callable[[], object]:
        return partial(self._run, batch)

    def plan(self, share: int, classes: int) -> dict[str, int]:
        if self._adapter.is_binary and len(self.labels) <= 2 < classes:
            raise ConfigError(
                f"{self._name} takes two classes, and a third has come. Wrap it in River's "
                "multiclass.OneVsRestClassifier."
            )
        return {"kept_byte": share}

    def adopt(self, plan: Mapping[str, int]) -> None:
        self._adapter.limit_bytes(plan["kept_byte"])

    def stats(self, labels: list[str], now: float) -> dict[str, Any]:
        return {"failures": self._failures, **self._adapter.stats()}

    def _run(self, batch: StepBatch) -> None:
        """Take every step even if one fails: the join has taken them all, and cannot go back."""
        failure: Exception | None = None
        while batch.read < batch.count:
            i = batch.read
            batch.read += 1
            try:
                self._take(batch, i)
            except Exception as error:
                self._failures += 1
                failure = failure or error
        if isinstance(failure, MismatchError):
            raise EstimatorError(f"{self._name} {failure}") from None
        if failure is not None:
            raise EstimatorError(
                f"{self._name} raised {type(failure).__name__}: {str(failure).rstrip('.')}. Check "
                "that it can take these rows: numbers come unscaled, as floats, and categories "
                "and missing values may need an encoder or an imputer."
            ) from failure

    def _take(self, batch: StepBatch, i: int) -> None:
        kind, row, label = int(batch.kind[i]), batch.row[i], steps.label(batch, i)
        if steps.opens_row(batch, i):
            self.guess[row] = -1
        if not batch.classes:
            return
        if steps.needs_answer(kind):
            batch.proba[i] = 1 / batch.classes  # stands if the estimator fails, or has no answer
            self._answer(batch, i)
        elif steps.should_train(batch, i):
            if kind != steps.CORRECT and self.guess[row] >= 0:
                self.guesses += 1
                self.hits += int(self.guess[row] == label)
            features, weight = _features(batch, i), self._weight(batch, i)
            self._adapter.learn(features, self.labels[label], weight, self._classes(batch))

    def _weight(self, batch: StepBatch, i: int) -> float:
        """In the user's unit even where rows are sampled, or sampling would lengthen its steps."""
        self._labels = min(self._labels + 1, _RECENT)
        self._stands_for += (float(batch.stands_for[i]) - self._stands_for) / self._labels
        return float(batch.weight[i]) / self._stands_for

    def _answer(self, batch: StepBatch, i: int) -> None:
        count = batch.classes
        answer = self._adapter.answer(_features(batch, i), self._classes(batch))
        if not isinstance(answer, Guess):
            proba = [float(answer.get(label, 0.0)) for label in self.labels]
            if 0 < (total := sum(proba)) < math.inf:
                batch.proba[i, :count] = proba
                if abs(total - 1) > _ROUNDING:  # it knows a class that the stream has not shown
                    batch.proba[i, :count] /= total
        elif answer.label in self.labels:
            guess = self.labels.index(answer.label)
            if batch.kind[i] == steps.OPEN:
                self.guess[batch.row[i]] = guess
            if count > 1:
                # As sure as its guesses have proved, but always the likeliest class.
                sure = max((self.hits + 1) / (self.guesses + 2), 1.01 / count)
                batch.proba[i, :count] = (1 - sure) / (count - 1)
                batch.proba[i, guess] = sure

    def _classes(self, batch: StepBatch) -> Classes:
        default = batch.default_class
        return Classes(self.labels, self.labels[default] if default >= 0 else None)


class WrappedRegression(WrappedLearner):
    def _take(self, batch: StepBatch, i: int) -> None:
        if steps.needs_answer(int(batch.kind[i])):
            batch.proba[i] = math.nan  # stands if the estimator fails, or has no answer
            self._answer(batch, i)
        elif steps.should_train(batch, i):
            amount, weight = float(batch.target[i]), self._weight(batch, i)
            self._adapter.learn(_features(batch, i), amount, weight, Classes((), None))

    def _answer(self, batch: StepBatch, i: int) -> None:
        answer = self._adapter.answer(_features(batch, i), Classes((), None))
        if not isinstance(answer, Guess) or answer.label is None:
            return
        if not abs(value := float(answer.label)) <= _LARGEST:
            raise MismatchError(
                f"answered {value:g}, which is not a usable amount. If it has diverged, scale its "
                "features and its target, or lower its learning rate."
            )
        batch.proba[i, 0] = value


def _features(batch: StepBatch, i: int) -> Features:
    """In order of name, since the batch does not keep the user's order."""
    cells = slice(batch.start[i], batch.stop[i])
    slots, columns = batch.slot[cells].tolist(), batch.column[cells].tolist()
    named = [
        (batch.name_of(column), number if slot == column else batch.category_of(slot))
        for slot, column, number in zip(slots, columns, batch.raw[cells].tolist(), strict=True)
    ]
    return dict(sorted(starmap(_spread_tag, named), key=itemgetter(0)))


def _spread_tag(name: str, value: float | str) -> tuple[str, float | str]:
    is_tag = isinstance(value, str) and value.startswith(MARK)
    return (name + str(value).replace(MARK, "="), 1.0) if is_tag else (name, value)

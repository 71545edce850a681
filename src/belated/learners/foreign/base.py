"""What the learner asks of an estimator, whichever library it is from."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from belated.core.label import Label

Features = dict[str, float | str]
Target = Label | float


class Classes(NamedTuple):
    known: Sequence[Label]  # in order of appearance; empty only in a regression
    default: Label | None


class Guess(NamedTuple):
    """The answer of an estimator that gives no probabilities, as a regressor does."""

    label: Any  # None if it has none


class MismatchError(Exception):
    """The estimator does not fit the stream. The message follows its name."""


class EstimatorAdapter(ABC):
    ignored_weights = 0  # rows that were learned without their weight

    @abstractmethod
    def answer(self, features: Features, classes: Classes) -> Mapping[Any, float] | Guess:
        """Probabilities by label, of which any may be left out."""

    @abstractmethod
    def learn(self, features: Features, label: Target, weight: float, classes: Classes) -> None:
        """`weight` is above 0."""

    @property
    def is_binary(self) -> bool:
        """Whether it is known by now to take two classes at most."""
        return False

    def limit_bytes(self, share: int) -> None:  # noqa: B027 (most keep nothing)
        """Keep at most `share` bytes beside the estimator."""

    def stats(self) -> dict[str, Any]:
        return {"ignored_weights": self.ignored_weights}

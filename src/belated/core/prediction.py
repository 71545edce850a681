"""One answer. It is apart from the engine so that a client can make one without numba."""

from dataclasses import dataclass, field
from typing import Any, TypeAlias

from belated.core.label import Label

Horizon: TypeAlias = str | int | float  # as it was typed


@dataclass(slots=True)
class Prediction:
    """The likeliest class and each class's probability; None and {} before any class is known."""

    label: Label | None
    proba: dict[Label, float]

    @property
    def value(self) -> float | None:
        """An amount's mean, or a duration's median; None if the stream cannot tell it yet."""
        return None

    @property
    def quantiles(self) -> dict[float, float | None]:
        """Of an amount or a duration, by level. One that the stream cannot tell yet is None."""
        return {}

    @property
    def within(self) -> dict[Horizon, Any]:
        """By horizon: the chance of having ended, or for each class, of having been reported."""
        return {}


@dataclass(slots=True, repr=False)
class FullPrediction(Prediction):
    """Only the models that are asked for more than classes pay for these fields."""

    value: float | None = field()
    quantiles: dict[float, float | None] = field()
    within: dict[Horizon, Any] = field()

    def __repr__(self) -> str:
        has_number = bool(self.quantiles) or not self.within
        names = ["value", "quantiles", "within"] if has_number else ["label", "proba", "within"]
        return f"Prediction({', '.join(f'{it}={getattr(self, it)!r}' for it in names)})"

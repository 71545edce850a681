"""What a model is asked of each row, and the form of one answer."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from itertools import islice
from numbers import Integral, Real
from typing import Any

from belated.core.errors import ConfigError, shown
from belated.core.label import Label
from belated.core.learner import Timing
from belated.core.prediction import FullPrediction as FullPrediction
from belated.core.prediction import Horizon as Horizon
from belated.core.prediction import Prediction as Prediction
from belated.core.units import Duration, parse_duration

TASK_NAMES = ("classification", "regression", "duration")
DEFAULT_LEVELS = (0.1, 0.5, 0.9)
MOST_QUESTIONS = 32  # horizons, and quantiles

_UNITS = (("d", 86_400), ("h", 3600), ("m", 60), ("s", 1))


def prediction_of(classes: list[Label], proba: list[float]) -> Prediction:
    label = classes[proba.index(max(proba))] if proba else None
    return Prediction(label, dict(zip(classes, proba)))  # noqa: B905 (a stored one is shorter)


@dataclass(frozen=True)
class Questions:
    task: str = "classification"
    within: tuple[Horizon, ...] = ()
    quantiles: tuple[float, ...] = ()  # ascending
    offset: str | None = None
    has_quantiles: bool = True  # unless the learner gives only a value; their columns are then null

    @cached_property
    def has_classes(self) -> bool:
        return self.task == "classification"

    @cached_property
    def is_plain(self) -> bool:
        """Whether an answer is the chances of the classes, and nothing more."""
        return self.has_classes and not self.within

    @cached_property
    def horizons(self) -> list[Duration]:
        return [parse_duration(horizon, "within") for horizon in self.within]

    @cached_property
    def timing(self) -> Timing:
        """A duration's `value` is its median, which the learner is asked for in any case."""
        is_duration = self.task == "duration"
        levels = sorted({*self.quantiles, 0.5}) if is_duration else self.quantiles
        horizons, has_amounts = tuple(it.amount for it in self.horizons), self.task == "regression"
        return Timing(
            horizons, (*levels,) * self.has_quantiles, is_duration, has_amounts, bool(self.offset)
        )

    def columns(self, classes: Sequence[Label]) -> list[str]:
        """The names of an answer's numbers in a table, but for the chances of the classes."""
        if self.has_classes:
            return [f"within_{horizon}_{label}" for horizon in self.within for label in classes]
        quantiles = (f"q_{level}" for level in self.quantiles)
        return ["value", *quantiles, *(f"within_{horizon}" for horizon in self.within)]

    def prediction(
        self,
        classes: list[Label],
        proba: list[float],
        within: Sequence[Sequence[float]],
        quantiles: Sequence[float],
    ) -> FullPrediction:
        """From a learner's answer. `proba` is as long as the outputs that were known to it."""
        if self.has_classes:
            plain = prediction_of(classes, proba)
            by_class = (dict(zip(plain.proba, its, strict=False)) for its in within)
            by_horizon = dict(zip(self.within, by_class, strict=True))
            return FullPrediction(plain.label, plain.proba, None, {}, by_horizon)
        known = (it if it == it else None for it in quantiles)
        by_level = dict(zip(self.timing.levels, known, strict=True))
        if self.timing.has_amounts:
            return FullPrediction(
                None, {}, proba[0] if proba[0] == proba[0] else None, by_level, {}
            )
        asked = {level: by_level[level] for level in self.quantiles}
        ended = {horizon: its[0] for horizon, its in zip(self.within, within, strict=True)}
        return FullPrediction(None, {}, by_level[0.5], asked, ended)


def parse_task(task: object, setting: str) -> str:
    if task not in TASK_NAMES:
        raise ConfigError(f"{setting} is {shown(task)}. Give one of {[*TASK_NAMES]}.")
    return str(task)


def parse_horizons(horizons: object, setting: str) -> tuple[Horizon, ...]:
    """Each as it was typed, since that is its name in answers; a timedelta as text."""
    read: list[Horizon] = []
    for given in _listed(horizons, setting):
        try:
            amount = parse_duration(given, setting).amount
        except ConfigError:
            amount = 0.0
        if amount == 0.0:
            raise ConfigError(
                f"{setting} has {shown(given)}, which is not a horizon. Give a number above 0, "
                'alone or with one of the units ms, s, m, h, d and w, such as "7d".'
            )
        horizon = _as_typed(given, amount)
        if horizon in read or str(horizon) in map(str, read):
            raise ConfigError(f"{setting} has {shown(given)} twice. Name each horizon once.")
        read.append(horizon)
    return (*read,)


def parse_levels(levels: object, setting: str) -> tuple[float, ...]:
    read = set()
    for given in _listed(levels, setting):
        try:
            level = float(given)
        except (OverflowError, TypeError, ValueError):
            level = 0.0
        if not 0.0 < level < 1.0:
            raise ConfigError(
                f"{setting} has {shown(given)}. Give levels above 0 and below 1, such as 0.9 for "
                "the 90th percentile."
            )
        read.add(level)
    return (*sorted(read),)


def _listed(values: object, setting: str) -> list[Any]:
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        return [values]
    if len(listed := [*islice(values, MOST_QUESTIONS + 1)]) > MOST_QUESTIONS:
        raise ConfigError(f"{setting} is over the limit of {MOST_QUESTIONS} values. Give fewer.")
    # A set's order differs from one process to the next.
    return sorted(listed, key=str) if isinstance(values, set | frozenset) else listed


def _as_typed(given: object, amount: float) -> Horizon:
    if isinstance(given, timedelta):
        whole = (f"{amount // size:.0f}{unit}" for unit, size in _UNITS if amount % size == 0)
        return next(whole, f"{amount}s")
    if isinstance(given, Real):
        return int(given) if isinstance(given, Integral) else amount
    return str(given).strip()

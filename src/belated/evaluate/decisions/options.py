"""What the user asks about decisions, checked before anything is read."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import NamedTuple, Self, TypeAlias

from belated.core.errors import ConfigError, shown
from belated.core.units import Duration
from belated.engine.inputs.questions import Questions
from belated.engine.metrics.thresholds import ReviewBudget
from belated.evaluate.reading.columns import Columns
from belated.io.names import folded

CostSpec: TypeAlias = str | Mapping[str, str | float]
_MOST_SLICED = 16  # columns


class Cost(NamedTuple):
    """Each is an amount, or the column that has each row's."""

    missed: str | float
    false_alarm: str | float

    @classmethod
    def parse(cls, given: CostSpec) -> Self:
        pairs: list[tuple[object, object]] = []
        if isinstance(given, str):
            pairs = [part.partition("=")[::2] for part in given.split(",")]
        elif isinstance(given, Mapping):
            pairs = [*given.items()]
        parts = {str(key).strip().replace("-", "_"): _amount(value) for key, value in pairs}
        if len(pairs) != 2 or {*parts} != {*cls._fields} or not all(map(_is_cost, parts.values())):
            raise ConfigError(
                f"--cost is {shown(given)}. Give what a miss and a false alarm cost, each as a "
                "column or as a number from 0 up: missed=amount,false-alarm=5."
            )
        return cls(**parts)


@dataclass(frozen=True)
class Decisions:
    baseline: str | None = None
    slices: Sequence[str] = ()
    kept: Sequence[str] = ()
    budget: ReviewBudget | None = None
    cost: Cost | None = None

    @classmethod
    def parse(
        cls,
        baseline: str | None,
        slices: str | Sequence[str],
        kept: str | Sequence[str],
        budget: str | float | None,
        cost: CostSpec | None,
    ) -> Self:
        if not isinstance(baseline, str | None):
            raise ConfigError(f"--baseline is {shown(baseline)}. Name one column.")
        if len(slices := _names(slices, "--slice")) > _MOST_SLICED:
            raise ConfigError(f"--slice names {len(slices)} columns. Name {_MOST_SLICED} at most.")
        return cls(
            baseline,
            slices,
            _names(kept, "--keep"),
            None if budget is None else ReviewBudget.parse(budget, "--review-budget"),
            None if cost is None else Cost.parse(cost),
        )

    @property
    def flags_rows(self) -> bool:
        return bool(self.budget or self.cost)

    @property
    def has_figures(self) -> bool:
        return self.baseline is not None or bool(self.slices) or self.flags_rows

    @property
    def durations(self) -> list[Duration]:
        return [self.budget.period] if self.budget and self.budget.period else []

    def check(self, questions: Questions) -> None:
        if self.cost and questions.timing.has_amounts:
            raise ConfigError(
                "--cost prices misses and false alarms, which a regression does not have. Leave "
                "it out: --review-budget tells how much of the total amount is flagged."
            )
        if self.flags_rows and questions.timing.is_duration and not questions.within:
            raise ConfigError(
                "With a duration, --review-budget and --cost flag the rows that will end soon. "
                "Say how soon with --within."
            )

    def with_roles(self, columns: Columns, offset: str | None) -> Columns:
        """The baseline is no feature, unless it is also the model's `offset`."""
        given = {"--keep": self.kept, "--slice": self.slices, "--cost": self.cost or ()}
        given["--baseline"] = [] if self.baseline is None else [self.baseline]
        carried = [(it, flag) for flag, names in given.items() for it in names if type(it) is str]
        for name, flag in carried:
            if flag in ("--baseline", "--cost") and folded(name) == folded(columns.label):
                raise ConfigError(
                    f"{flag} names the label, {shown(name)}. Name a column that was known when "
                    "the row came."
                )
        ignore = [*columns.ignore]
        if self.baseline is not None and folded(self.baseline) != folded(offset or ""):
            ignore.append(self.baseline)
        if offset and folded(offset) in map(folded, [columns.label, *ignore]):
            raise ConfigError(
                f"--offset names {shown(offset)}, which is the label or is ignored. Name the "
                "feature that holds the other model's answer."
            )
        return replace(columns, ignore=ignore, carried=carried)


def _names(given: str | Sequence[str], flag: str) -> list[str]:
    names = [given] if isinstance(given, str) or not isinstance(given, Sequence) else given
    if not all(isinstance(name, str) for name in names):
        raise ConfigError(f"{flag} is {shown(given)}. Give a column's name, or a list of them.")
    return [*{folded(name): name for name in names}.values()]


def _amount(given: object) -> str | float:
    given = given.strip() if isinstance(given, str) else given  # `float` strips fewer characters
    try:
        return float(given) if isinstance(given, str | Real) else math.nan
    except (OverflowError, ValueError):
        return given if isinstance(given, str) else math.nan


def _is_cost(cost: str | float) -> bool:
    return bool(cost) if isinstance(cost, str) else 0 <= cost < 1e100

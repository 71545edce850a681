"""Simulated delays, for streams that do not record when their labels came."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from enum import IntEnum
from typing import Any, Literal, TypeAlias

import numpy as np

from belated.core.arrays import BOOL, F64, I16
from belated.core.errors import ConfigError, shown
from belated.core.label import Label
from belated.core.units import Duration, parse_duration
from belated.io.values.labels import as_label

OneDelay: TypeAlias = str | float | timedelta
DelaySpec: TypeAlias = OneDelay | Mapping[Any, OneDelay] | Sequence[str]

_OTHER_CLASSES = "*"
_FORMS = "Give 20, 2h, uniform:10,30, exp:2h or never; per class, 'fraud=exp:30d;ok=never'."


class _Purpose(IntEnum):
    """Each purpose has its own random stream, so one option never shifts another's draws."""

    DELAY = 0
    LABEL_RATE = 1
    LATE_FEATURES = 2


@dataclass(frozen=True)
class _Distribution:
    shape: Literal["uniform", "exp"]  # a fixed delay is uniform from itself to itself
    low: float
    high: float  # for "exp", the mean
    has_unit: bool = False

    def quantiles(self, shares: F64, counts_rows: bool) -> F64:
        if self.shape == "exp":
            return -self.high * np.log1p(-shares)
        if self.low == self.high:
            return np.full(shares.size, self.low)
        if counts_rows:  # whole rows, both ends included
            return np.minimum(np.floor(self.low + shares * (self.high - self.low + 1)), self.high)
        return self.low + shares * (self.high - self.low)


class Simulation:
    """The options that simulate arrival times."""

    def __init__(
        self,
        delay: DelaySpec | None = None,
        label_rate: float = 1.0,
        late_features: float = 0.0,
        seed: int = 0,
    ) -> None:
        self._delays = {} if delay is None else _parse_delays(delay)
        self._label_rate = _share(label_rate, "--label-rate")
        self._late_features = _share(late_features, "--late-features")
        if self._late_features and not self._delays:
            raise ConfigError("--late-features needs --delay, which says how late they are.")
        if not isinstance(seed, int | np.integer) or seed < 0:
            raise ConfigError(f"--seed is {shown(seed)}. Give a whole number from 0 up.")
        self._seed = int(seed)

    @property
    def has_delays(self) -> bool:
        return bool(self._delays)

    @property
    def is_active(self) -> bool:
        return self.has_delays or self._label_rate < 1

    @property
    def durations(self) -> list[Duration]:
        delays = [delay for delay in self._delays.values() if math.isfinite(delay.high)]
        return [Duration(delay.high, delay.has_unit) for delay in delays]

    def draws(self, classes: Sequence[Label], start: int, counts_rows: bool) -> "Draws":
        """The draws for these classes. `start` counts the rows that the model has seen."""
        if counts_rows and any(delay.has_unit for delay in self._delays.values()):
            raise ConfigError(
                "--delay has a unit of time, but with no time column the clock counts rows. "
                "Give a number of rows, or name a column with --event-time."
            )
        named = {
            as_label(name, classes, "--delay"): delay
            for name, delay in self._delays.items()
            if name != _OTHER_CLASSES
        }
        other = self._delays.get(_OTHER_CLASSES)
        by_code = {code: named.pop(label) for code, label in enumerate(classes) if label in named}
        if self._delays and other is None and len(by_code) < len(classes):
            label = next(label for code, label in enumerate(classes) if code not in by_code)
            raise ConfigError(
                f"--delay has nothing for the class {shown(label)}. Add it, or give a delay "
                "with no class, which covers the rest."
            )
        if named:
            raise ConfigError(
                f"--delay names the class {shown(next(iter(named)))}, which no row has. "
                f"Choose from {shown(classes, 200)}."
            )
        shares = self._label_rate, self._late_features
        return Draws(by_code, other, *shares, self._seed, start, counts_rows)


@dataclass(frozen=True)
class Draws:
    """The random delays of a stream. A label's draws depend on its position alone."""

    by_code: Mapping[int, _Distribution]
    other: _Distribution | None
    label_rate: float
    late_features: float
    seed: int
    start: int
    counts_rows: bool

    def of(self, codes: I16, at: int) -> tuple[F64, BOOL]:
        """For labels from the position `at` on: each one's delay, infinite if it never comes, and
        whether that falls on the features instead."""
        delays, is_first = np.zeros(codes.size), np.zeros(codes.size, bool)
        if self.by_code or self.other:
            shares = self._draw(_Purpose.DELAY, at, codes.size)
            if self.other:
                delays = self.other.quantiles(shares, self.counts_rows)
            for code, delay in self.by_code.items():
                rows = codes == code
                delays[rows] = delay.quantiles(shares[rows], self.counts_rows)
        if self.label_rate < 1:
            delays[self._draw(_Purpose.LABEL_RATE, at, codes.size) >= self.label_rate] = np.inf
        if self.late_features:
            is_first = self._draw(_Purpose.LATE_FEATURES, at, codes.size) < self.late_features
        return delays, is_first

    def _draw(self, purpose: _Purpose, at: int, count: int) -> F64:
        bits = np.random.PCG64([self.seed, int(purpose)]).advance(self.start + at)
        return np.random.Generator(bits).random(count)


def arrivals(recorded: F64, codes: I16, delays: F64, is_first: BOOL) -> tuple[F64, F64]:
    """When each label comes, NaN for never; and how long its row's features are held back."""
    times, shifts = recorded + delays, np.zeros(codes.size)
    never = (codes < 0) | ~np.isfinite(times)
    times[never] = np.nan
    turned = np.flatnonzero(is_first & ~never)  # with no label, none can come first
    times[turned], shifts[turned] = recorded[turned], delays[turned]
    return times, shifts


def _share(value: object, option: str) -> float:
    if isinstance(value, int | float | np.floating) and 0 <= value <= 1:
        return float(value)
    raise ConfigError(f"{option} is {shown(value)}. Give a share from 0 to 1, such as 0.25.")


def _parse_delays(spec: DelaySpec) -> dict[object, _Distribution]:
    pairs: list[tuple[object, object]]
    if isinstance(spec, Mapping):
        pairs = list(spec.items())
    elif isinstance(spec, Sequence):
        texts = [spec] if isinstance(spec, str) else map(str, spec)
        parts = [part.rpartition("=") for text in texts for part in text.strip(";").split(";")]
        pairs = [(name.strip() if sign else _OTHER_CLASSES, delay) for name, sign, delay in parts]
    else:
        pairs = [(_OTHER_CLASSES, spec)]
    delays = {name: _parse_distribution(delay) for name, delay in pairs}
    if len(delays) < len(pairs):
        raise ConfigError("--delay gives two delays for the same rows. Keep one.")
    return delays


def _parse_distribution(spec: object) -> _Distribution:
    shape, arguments = "fixed", [spec]
    if isinstance(spec, str):
        if spec.strip().lower() == "never":
            return _Distribution("uniform", math.inf, math.inf)
        if ":" in spec:
            name, _, rest = spec.partition(":")
            shape, arguments = name.strip().lower(), list(rest.split(","))
    if (shape, len(arguments)) not in (("fixed", 1), ("exp", 1), ("uniform", 2)):
        raise ConfigError(f"--delay is {shown(spec)}, which is not a delay. {_FORMS}")
    try:
        low, high = (parse_duration(arguments[at], "--delay") for at in (0, -1))
    except ConfigError as error:
        raise ConfigError(f"--delay is {shown(spec)}, which is not a delay. {_FORMS}") from error
    if low.amount and low.has_unit != high.has_unit:
        raise ConfigError(f"--delay is {shown(spec)}. Give both ends a unit, or neither.")
    if low.amount > high.amount:
        raise ConfigError(f"--delay is {shown(spec)}. Put the shorter delay first.")
    if shape == "exp":
        return _Distribution("exp", 0, high.amount, high.has_unit)
    return _Distribution("uniform", low.amount, high.amount, high.has_unit)

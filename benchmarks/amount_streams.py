"""Seeded streams of amounts whose truth is known. One row comes in each unit of time."""

from dataclasses import dataclass, field
from statistics import NormalDist
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

import belated

Floats = NDArray[np.float64]
LEVELS = (0.1, 0.25, 0.5, 0.75, 0.9)
_SCORES = np.array([*map(NormalDist().inv_cdf, LEVELS)])
DRIFTS = ("random walk", "waves", "trend", "growing noise", "turning slope")
LATE = ("in proportion", "exponential", "as its root", "small ones later", "most never buy")


@dataclass
class Amounts:
    x: Floats
    amount: Floats
    delay: Floats  # infinite if the amount never comes
    mean: Floats  # the truth, given x and the time
    quantiles: Floats | None = None
    settings: dict[str, Any] = field(default_factory=dict)

    def mean_so_far(self, time: float) -> float:
        """Of the amounts that have come."""
        return float(self.amount[np.arange(len(self.x)) + self.delay < time].mean())

    def replay(self, **settings: Any) -> tuple[Floats, Floats]:
        """Each row's mean and quantiles."""
        time, comes = np.arange(len(self.x), dtype=float), np.isfinite(self.delay)
        frame = pl.DataFrame(self.x).with_columns(
            time=time,
            due=pl.Series(np.where(comes, time + self.delay, np.nan), nan_to_null=True),
            label=pl.Series(np.where(comes, self.amount, np.nan), nan_to_null=True),
        )
        asked = {"task": "regression", "quantiles": LEVELS} | self.settings | settings
        lines = belated.replay(frame, event_time="time", label_time="due", **asked).predictions
        lines = lines.sort("row").select("value", pl.selectors.starts_with("q_")).cast(pl.Float64)
        return lines.to_numpy()[:, 0], lines.to_numpy()[:, 1:]


def pinball(quantiles: Floats, amount: Floats) -> float:
    error = amount[:, None] - quantiles
    return float(np.maximum(error * LEVELS, error * np.subtract(LEVELS, 1)).mean())


def coverage(quantiles: Floats, amount: Floats) -> float:
    return float(((quantiles[:, 0] <= amount) & (amount <= quantiles[:, -1])).mean())


def gaussian(x: Floats, mean: Floats, deviation: Floats | float, delay: Floats) -> Amounts:
    """The last column of `x` is taken as the noise."""
    deviation = np.broadcast_to(deviation, mean.shape)
    quantiles = mean[:, None] + deviation[:, None] * _SCORES
    return Amounts(x[:, :-1], mean + deviation * x[:, -1], delay, mean, quantiles)


def drifting(kind: str, seed: int, rows: int = 30_000, delay: float = 1000) -> Amounts:
    """Even seeds have a fixed delay, and odd ones an exponential one."""
    rng, time = np.random.default_rng(seed), np.arange(rows)
    x = rng.normal(size=(rows, 5))
    drifts = {
        "random walk": 0.02 * rng.normal(size=rows).cumsum(),
        "waves": 2 * np.sin(time / 2000 + seed),
        "trend": time / 2000,
        "turning slope": 2 * x[:, 2] * np.cos(time / 2500 + seed),
    }
    noise = 1 + 2 * time / rows if kind == "growing noise" else 1.0
    delays = rng.exponential(delay, rows) if seed % 2 else np.full(rows, delay)
    return gaussian(x, 2 * x[:, 0] - x[:, 1] + drifts.get(kind, 0.0), noise, delays)


def late(kind: str, seed: int, delay: int = 4000) -> Amounts:
    """Log-normal amounts over four mean delays. The delay depends on the amount."""
    rng, rows = np.random.default_rng(seed), 4 * delay
    x = rng.normal(size=(rows, 4))
    amount, mean = (
        np.exp(3 + 0.5 * x[:, 0] + 0.6 * rng.normal(size=rows)),
        np.exp(3.18 + x[:, 0] / 2),
    )
    delays = {
        "in proportion": amount,
        "exponential": amount * rng.exponential(size=rows),
        "as its root": np.sqrt(amount) * rng.gamma(4, size=rows),
        "small ones later": rng.gamma(4, size=rows) / amount,
        "most never buy": amount * rng.gamma(3, size=rows),
    }[kind]
    delays = delays * delay / delays.mean()
    if kind != "most never buy":
        return Amounts(x, amount, delays, mean)
    buys, silence = rng.random(rows) < 0.4, {"timeout": 10 * delay, "default_label": 0}
    return Amounts(x, amount * buys, np.where(buys, delays, np.inf), 0.4 * mean, None, silence)

"""Seeded streams whose truth is known, for what real streams cannot show."""

from collections.abc import Callable

import numpy as np
import polars as pl
from numpy.typing import NDArray

import belated
from benchmarks.streams import TIMES

Floats = NDArray[np.float64]

MEAN_DELAY, TIMEOUT = 2500, 12_000
# Each has a mean of 1.
DELAY_SHAPES: dict[str, Callable[[np.random.Generator, int], Floats]] = {
    "exponential": lambda rng, n: rng.exponential(1, n),
    "uniform": lambda rng, n: rng.uniform(0, 2, n),
    "fixed": lambda rng, n: np.ones(n),
    "gamma": lambda rng, n: rng.gamma(3, 1 / 3, n),
    "lognormal": lambda rng, n: rng.lognormal(-0.5, 1, n),
    "weibull": lambda rng, n: rng.weibull(0.7, n) / 1.266,
    "two peaks": lambda rng, n: rng.gamma(8, np.where(rng.random(n) < 0.6, 0.1, 2.35) / 8),
}


def customers(rng: np.random.Generator, rows: int) -> tuple[dict[str, object], Floats]:
    """Features, and a score with deviation near 1 that they explain."""
    x, channel = rng.normal(size=(6, rows)), rng.integers(12, size=rows)
    score = 0.7 * x[0] - 0.5 * x[1] + 0.3 * x[2] * x[3] + np.linspace(-0.6, 0.6, 12)[channel]
    features = {f"x{j}": column for j, column in enumerate(x)}
    return features | {"channel": [f"channel {c}" for c in channel]}, score


def conversions(shape: str, seed: int, rows: int = 40_000) -> tuple[pl.DataFrame, Floats]:
    """One row in ten converts, after a delay; the rest never report. Also the true chances."""
    rng = np.random.default_rng(seed)
    features, score = customers(rng, rows)
    chance = 1 / (1 + np.exp(2.55 - score))
    converts, at = rng.random(rows) < chance, np.arange(rows, dtype=float)
    told = np.where(converts, at + MEAN_DELAY * DELAY_SHAPES[shape](rng, rows), np.nan)
    times = {"event_time": at, "label_time": pl.Series(told).fill_nan(None)}
    return pl.DataFrame(features | times | {"label": converts.astype(int)}), chance


# The mean delay of each class, the model's settings, and the swing of a drifting class rate.
OUTLOOKS: dict[str, tuple[tuple[float, float], dict[str, object], float]] = {
    "equal delays": ((300, 300), {}, 0),
    "one class 8× slower": ((100, 800), {}, 0),
    "positives only, with a time-out": ((np.inf, 300), {"timeout": 1500, "default_label": 0}, 0),
    "class rate drifting": ((300, 300), {}, 1),
}


def pending_outcomes(name: str, seed: int) -> tuple[bool, bool, float]:
    """Stop a stream and check the intervals for its pending rows against their true labels.

    Gives whether the accuracy's held, whether the class rate's did, and the former's width.
    """
    (means, settings, swing), rng = OUTLOOKS[name], np.random.default_rng(seed)
    at = np.arange(rng.integers(3000, 7000), dtype=float)
    features, score = customers(rng, at.size)
    score = 1.5 * score - 1 + swing * np.sin(at / 400 + rng.uniform(0, 7))
    labels = (rng.logistic(size=at.size) < score).astype(int)
    told = at + np.array(means)[labels] * rng.exponential(size=at.size)
    is_told = told < at[-1]
    times = {
        "event_time": at,
        "label_time": pl.Series(np.where(is_told, told, np.nan)).fill_nan(None),
    }
    result = belated.replay(pl.DataFrame(features | times | {"label": labels}), **TIMES, **settings)
    is_pending = ~is_told & (at[-1] - at <= settings.get("timeout", np.inf))
    guesses = result.predictions["prediction"].to_numpy()
    outlook = result.models["auto"].stats()["learner_stats"]["pending"]
    accuracy, rate = outlook["accuracy"], outlook["class_rates"]["1"]
    return (
        accuracy["low"] <= (guesses == labels)[is_pending].mean() <= accuracy["high"],
        rate["low"] <= labels[is_pending].mean() <= rate["high"],
        accuracy["high"] - accuracy["low"],
    )


def curves(seed: int, rows: int = 12_000) -> pl.DataFrame:
    """Four waves, one above the other, of alternating classes."""
    rng = np.random.default_rng(seed)
    along, wave = rng.uniform(0, 10, rows), rng.integers(4, size=rows)
    height = 1.5 * wave + 2 * np.sin(along) + rng.normal(0, 0.08, rows)
    return pl.DataFrame({"along": along, "height": height, "label": wave % 2})


def rings(seed: int, rows: int = 12_000) -> pl.DataFrame:
    """Two classes with one centre, of which the second is spread twice as wide."""
    rng = np.random.default_rng(seed)
    label = rng.integers(2, size=rows)
    return pl.DataFrame(rng.normal(size=(rows, 6)) * (1 + label[:, None])).with_columns(label=label)

"""What the hints are worth on seeded logs in which the wait for a label depends on the row.

python -m benchmarks.waits
"""

import warnings
from collections.abc import Callable

import numpy as np
import polars as pl

import belated
from benchmarks.simulated import Floats, customers
from benchmarks.streams import TIMES

DAY, START = 86_400.0, 1_735_689_600.0
NO_HINTS = "auto:censoring=false,overdue=false"
SEEDS = range(300, 305)
Generator = np.random.Generator
# From a generator and the rows' times in days: more features, a shift of the logit, and the days
# that each of the two classes would wait.
Recipe = Callable[[Generator, Floats], tuple[dict[str, object], Floats, tuple[Floats, Floats]]]


def _appointments(rng: Generator, days: Floats):
    """Booked whole days ahead, a third for the same day. Both outcomes are known at the visit."""
    ahead = np.floor(rng.exponential(14, days.size)) * (rng.random(days.size) < 0.65)
    wait = np.maximum(ahead + rng.uniform(0.35, 0.75, days.size) - days % 1, 0.02)
    return {"days_ahead": ahead}, np.where(ahead > 0, 0.5, -1.5), (wait, wait)


def _stays(rng: Generator, days: Floats):
    """Only the date of arrival is given. A cancellation comes at any time before it."""
    ahead = rng.gamma(1.2, 20, days.size)
    arrival = START + DAY * (days + ahead)
    cancelled = ahead * rng.random(days.size)
    return {"arrival": arrival}, np.log1p(ahead) / 2 - 1, (ahead, cancelled)


def _lanes(rng: Generator, days: Floats):
    """A category sets the usual wait, and slow lanes are riskier."""
    lane = rng.integers(6, size=days.size)
    wait = 2.0**lane * rng.lognormal(0, 0.2, days.size)
    return {"lane": lane.astype(str)}, (lane - 2.5) / 2, (wait, wait)


def _journeys(rng: Generator, days: Floats):
    """The wait is a distance over a speed."""
    distance, speed = rng.uniform(1, 30, days.size), rng.uniform(0.7, 4, days.size)
    wait = distance / speed
    return {"distance": distance, "speed": speed}, np.log(wait) - 1.5, (wait, wait)


def _loans(rng: Generator, days: Floats):
    """A loan is repaid at its term, and defaults early on."""
    term = rng.choice([7.0, 14.0, 30.0], days.size)
    return {"term": term}, term / 20 - 1, (term, term * rng.beta(2, 3, days.size))


RECIPES: dict[str, Recipe] = {
    "appointments": _appointments,
    "stays": _stays,
    "lanes": _lanes,
    "journeys": _journeys,
    "loans": _loans,
}


def waiting_log(name: str, seed: int, rows: int = 40_000) -> tuple[pl.DataFrame, Floats]:
    """80 days of rows, and each one's chance of class 1."""
    rng = np.random.default_rng(seed)
    days, (features, score) = np.sort(rng.uniform(0, 80, rows)), customers(rng, rows)
    more, shift, waits = RECIPES[name](rng, days)
    chance = 1 / (1 + np.exp(1.5 - score - shift))
    label = (rng.random(rows) < chance).astype(int)
    return _log(features | more, days, np.choose(label, waits), label), chance


def drifting_conversions(seed: int, rows: int = 60_000) -> tuple[pl.DataFrame, Floats]:
    """120 days in which only conversions report, after a wait of 4 days or so that depends on two
    features and is cut at 20. The rate, each channel's worth and each feature's weight wander."""
    rng = np.random.default_rng(seed)
    days, x = np.sort(rng.uniform(0, 120, rows)), rng.normal(size=(6, rows))
    channel = rng.integers(12, size=rows)
    walks = np.cumsum(rng.normal(0, 0.05, (121, 19)), axis=0)[days.astype(int)]
    weights = np.array([0.7, -0.5, 0.3, 0, 0, 0]) + walks[:, :6]
    worth = np.linspace(-0.6, 0.6, 12)[channel] + 1.5 * walks[np.arange(rows), 6 + channel]
    chance = 1 / (1 + np.exp(2 - (weights * x.T).sum(1) - worth - walks[:, 18]))
    label = (rng.random(rows) < chance).astype(int)
    wait = rng.exponential(3 * np.exp(0.6 * x[0] + 0.8 * (channel % 3 - 1))).clip(max=19.9)
    features = {f"x{j}": column for j, column in enumerate(x)} | {"channel": channel.astype(str)}
    return _log(features, days, np.where(label, wait, np.nan), label), chance


def _log(features: dict[str, object], days: Floats, wait: Floats, label: Floats) -> pl.DataFrame:
    told = pl.Series(START + DAY * (days + wait)).fill_nan(None)
    return pl.DataFrame(
        features | {"event_time": START + DAY * days, "label_time": told, "label": label}
    )


def expected_loss(answers: pl.DataFrame, chance: Floats, rows: slice) -> float:
    p, given = chance[rows], answers.sort("row")["p_1"].fill_null(0).to_numpy()
    q = given[rows].clip(1e-4, 1 - 1e-4)
    return float(-(p * np.log(q) + (1 - p) * np.log(1 - q)).mean())


def over_no_hints(name: str, seed: int) -> list[float]:
    """In days 10 to 20, 20 to 40 and 40 to 80."""
    frame, chance = waiting_log(name, seed)
    hinted, plain = (belated.replay(frame, **TIMES, learner=it) for it in ("auto", NO_HINTS))
    spans = [slice(frame.height // (2 * part), frame.height // part) for part in (4, 2, 1)]
    return [
        expected_loss(hinted.predictions, chance, rows)
        / expected_loss(plain.predictions, chance, rows)
        for rows in spans
    ]


def conversion_losses(seed: int) -> list[float]:
    """From day 30 on: with mature rows only, as the labels really come, and with instant ones."""
    frame, chance = drifting_conversions(seed)
    mature, instant = (
        frame.with_columns(label_time=pl.col("event_time") + wait) for wait in (20 * DAY, 1e-3)
    )
    runs = (mature, {}), (frame, {"timeout": 20 * DAY, "default_label": 0}), (instant, {})
    results = (belated.replay(log, **TIMES, **options) for log, options in runs)
    return [expected_loss(it.predictions, chance, slice(frame.height // 4, None)) for it in results]


def main() -> None:
    warnings.simplefilter("ignore")
    print("| Log | Days 10 to 20 | 20 to 40 | 40 to 80 | Worst of all |\n|---|--:|--:|--:|--:|")
    for name in RECIPES:
        ratios = np.array([over_no_hints(name, seed) for seed in SEEDS])
        cells = (f"{ratio:.3f}" for ratio in (*np.median(ratios, axis=0), ratios.max()))
        print(f"| {name} |", " | ".join(cells), "|", flush=True)
    losses = np.array([conversion_losses(seed) for seed in SEEDS])
    mature, real, instant = losses.T
    closed = (mature - real) / (mature - instant)
    print("\nConversions; mature, real and instant:", np.median(losses, axis=0).round(4))
    print(f"Gap closed: {np.median(closed):.0%}, from {closed.min():.0%} to {closed.max():.0%}")


if __name__ == "__main__":
    main()

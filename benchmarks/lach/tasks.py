"""The streams of Tables 2 to 4, cut into the paper's rounds, and how each is trained."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from numpy.random import Generator
from scipy.ndimage import rotate
from sklearn.datasets import load_digits

_ROUNDS, _ROWS, _DELAYS = 10, 100, (2, 3)  # of section 7.2
_INTERVALS = 100  # of section 7.3
_MONTHS = 139  # that those intervals cover, for the loans
_MOST_LOANS = 10_000  # in a run, which makes a round about the paper's batch
_NETWORK = "iterations=30"
_UNTUNED = range(0)
_LATE_FEATURES = 0.5  # the share of rows whose label comes first, where any does

# The round of a row's first half, the round after which its second half comes, and their order.
SCHEDULE = ("round", "due", "label_first")


@dataclass(frozen=True)
class Task:
    """`stream` gives features, `label` and the columns of SCHEDULE."""

    name: str
    stream: Callable[[Generator], pl.DataFrame]
    options: str  # of every learner but auto
    seeds: range = range(5)  # that are scored
    tuning_seeds: range = range(100, 101)  # with none, it runs only at the paper's step
    tuned_as: "Task | None" = None  # another task, whose steps it takes


@dataclass(frozen=True)
class Groups:
    benchmarks: list[Task]
    iot: list[Task]  # the last has rows whose label comes first
    loans: list[Task]  # the last is timed


def from_folder(folder: Path) -> Groups:
    def read(name: str) -> pl.DataFrame:
        return pl.read_parquet(folder / f"{name}.parquet")

    sets = {
        "uci_har": (read("uci_har").drop("subject"), "base=conv1d,channels=9"),
        "wisdm": (read("wisdm").drop("subject"), "base=conv1d,channels=3"),
        "hhar": (read("hhar").drop("subject"), "base=conv1d,channels=3"),
        # The embedding was fitted with the labels of period 0.
        "portraits_umap": (
            read("portraits_umap").filter(pl.col("period") > 0).drop("period"),
            "base=mlp",
        ),
    }

    def sampled(name: str, delay: int) -> Task:
        frame, base = sets[name]
        stream = partial(_sampled, frame, delay)
        return Task(f"{name}, {delay * _ROWS}", stream, f"{base},{_NETWORK}")

    # A convolution's run takes seconds, so one search serves all three activity sets.
    series, portraits = (sampled(name, _DELAYS[0]) for name in ("hhar", "portraits_umap"))
    benchmarks = []
    for name in ("uci_har", "wisdm", "hhar"):
        shorter, longer = (sampled(name, delay) for delay in _DELAYS)
        benchmarks += [replace(shorter, tuned_as=series), replace(longer, tuning_seeds=_UNTUNED)]
    benchmarks += [
        portraits,
        replace(sampled("portraits_umap", _DELAYS[1]), tuned_as=portraits),
        Task("digits, 200", _turning_digits, _digit_options(30), tuning_seeds=_UNTUNED),
    ]
    iot = Task("nbaiot", partial(_with_latency, read("nbaiot")), "iterations=200")
    few, many = (
        Task(name, partial(_loans, read(name)), f"base=mlp,{_NETWORK}")
        for name in ("lendingclub", "lendingclub_2007_2011")
    )
    many = replace(many, seeds=range(3), tuning_seeds=range(100, 103))  # its draws differ widely
    loans = [few, many, replace(_both_late(many), tuned_as=many)]
    return Groups(benchmarks, [iot, _both_late(iot)], loans)


def made_up() -> Groups:
    """Short streams of the same forms, for the quick mode."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(400, 16))
    frame = pl.DataFrame(x, schema=[f"x{j}" for j in range(16)]).with_columns(
        label=(x[:, :8].sum(axis=1) > 0).astype(int), term_months=rng.choice([36, 60], 400)
    )
    series, untuned = partial(_sampled, frame, 2, rows=10), (range(2), _UNTUNED)
    iot = Task("made up", partial(_with_latency, frame), "iterations=2", range(2), range(100, 101))
    loans = Task("made up", partial(_loans, frame), "base=mlp", *untuned)
    benchmarks = [
        Task("made up", series, "base=conv1d,length=16", *untuned),
        Task("digits", partial(_turning_digits, rows=20), _digit_options(1), *untuned),
    ]
    return Groups(benchmarks, [_both_late(iot)], [loans])


def _both_late(task: Task) -> Task:
    """With late features for some rows, in place of late labels."""

    def stream(rng: Generator) -> pl.DataFrame:
        frame = task.stream(rng)
        return frame.with_columns(label_first=rng.random(frame.height) < _LATE_FEATURES)

    return replace(task, name=f"{task.name}, both late", stream=stream)


def _digit_options(iterations: int) -> str:
    return f"base=conv2d,length=8,scaled=off,iterations={iterations}"


def _in_rounds(frame: pl.DataFrame, rounds: int, delay: object) -> pl.DataFrame:
    rows = frame.height // rounds
    frame = frame.with_columns(delay=delay).head(rounds * rows)
    frame = frame.with_columns(round=np.arange(frame.height) // rows, label_first=False)
    return frame.with_columns(due=pl.col("round") + pl.col("delay")).drop("delay")


def _sampled(frame: pl.DataFrame, delay: int, rng: Generator, rows: int = _ROWS) -> pl.DataFrame:
    """Rows drawn from the whole set and kept in its order, so that its drift remains."""
    drawn = np.sort(rng.choice(frame.height, _ROUNDS * rows, replace=False))
    return _in_rounds(frame[drawn], _ROUNDS, delay)


def _turning_digits(rng: Generator, rows: int = _ROWS) -> pl.DataFrame:
    """scikit-learn's digits, shuffled, and turned by an angle that grows from 0 to 45 degrees."""
    digits = load_digits()
    drawn = rng.permutation(digits.target.size)[: _ROUNDS * rows]
    images = [
        rotate(image / 8 - 0.5, angle, reshape=False, order=1, cval=-0.5).ravel()
        for image, angle in zip(digits.images[drawn], np.linspace(0, 45, drawn.size), strict=True)
    ]
    frame = pl.DataFrame(np.array(images), schema=digits.feature_names, orient="row")
    return _in_rounds(frame.with_columns(label=digits.target[drawn]), _ROUNDS, _DELAYS[0])


def _with_latency(frame: pl.DataFrame, rng: Generator) -> pl.DataFrame:
    shuffled = frame[rng.permutation(frame.height)]
    delays = rng.integers(11, size=frame.height)[
        np.arange(frame.height) // (frame.height // _INTERVALS)
    ]
    return _in_rounds(shuffled, _INTERVALS, delays)


def _loans(frame: pl.DataFrame, rng: Generator) -> pl.DataFrame:
    """Finished loans, whose label comes at the end of their term. Runs shuffle each interval."""
    frame = frame.drop("event_time", "label_time", strict=False).drop_nulls("label")
    frame = frame[np.sort(rng.permutation(frame.height)[:_MOST_LOANS])]
    term = (pl.col("term_months").cast(pl.Float64) * _INTERVALS / _MONTHS).round().cast(pl.Int64)
    frame = _in_rounds(frame, _INTERVALS, term)
    return frame[rng.permutation(frame.height)].sort("round", maintain_order=True)

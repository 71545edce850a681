"""The data sets and the stream that both papers build from each."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

import numpy as np
import polars as pl

import belated
from belated.engine.inputs.events import Events, FeatureTable, TimeKind
from belated.engine.inputs.hashes import id_hashes
from belated.engine.model import engine_of
from belated.evaluate.simulation.swap import Swapper, parse_swaps

OVERLAP = 10
_LONG = 5000  # rows; runs on such a table are slow and steady, so they get fewer seeds
# The new space's size: FESL's for the first three, and about two thirds of the old for the rest.
NEW_WIDTHS = {"credit_a": 10, "diabetes": 5, "svmguide3": 15, "swiss": 2, "htru2": 5, "magic04": 7}


def swiss(rows: int = 2000, turns: float = 1.5) -> pl.DataFrame:
    """Two interleaved spirals."""
    rng = np.random.default_rng(0)
    label, angle = np.arange(rows) % 2, rng.uniform(0.5 * np.pi, (0.5 + 2 * turns) * np.pi, rows)
    points = angle * np.exp(1j * (angle + np.pi * label))
    noise = rng.normal(scale=0.3, size=(2, rows))
    return pl.DataFrame({"x": points.real + noise[0], "y": points.imag + noise[1], "label": label})


def read(folder: Path, name: str) -> pl.DataFrame:
    """Complete rows, with categories as numbers, as in the papers' copies."""
    if name == "swiss":
        return swiss()
    frame = pl.read_parquet(folder / f"{name}.parquet").drop_nulls()
    return frame.with_columns(pl.col(pl.String).rank("dense"))


def shuffled(frame: pl.DataFrame, seed: int) -> pl.DataFrame:
    return frame[np.random.default_rng(seed).permutation(frame.height)]


def majority_rate(labels: pl.Series) -> float:
    return labels.drop_nulls().value_counts(normalize=True)["proportion"].max()


def spec(name: str, **options: object) -> str:
    return f"{name}:{','.join(f'{key}={value}' for key, value in options.items())}"


@dataclass(frozen=True)
class Run:
    """A shuffled table whose second half has new features: the old times a random matrix.

    Its events are made once and given straight to the engine: a replay of a small table would
    spend most of its time on reading and metrics.
    """

    events: Events  # each row, and then its label unless that is withheld
    truth: np.ndarray
    seed: int
    _accuracies: dict[tuple[str, str], float] = field(default_factory=dict)

    @classmethod
    def of(cls, table: pl.DataFrame, width: int | None, label_rate: float, seed: int) -> "Run":
        """With no `width` for the new features, the old ones stay."""
        table, rows = shuffled(table, seed), table.height
        frame = table.drop("label").cast(pl.Float64)
        features = FeatureTable(frame.columns, np.zeros(frame.width, bool), frame.to_numpy().T)
        if width:
            swaps = parse_swaps(f"50%:overlap={OVERLAP},noise=0,width={width}")
            columns = [(name, False) for name in features.names]
            features = Swapper(swaps, columns, rows, seed).apply(features)
        truth = table["label"].to_numpy()
        labels, numbers = np.unique(truth, return_inverse=True)
        is_given = np.random.default_rng([seed, 1]).random(rows) < label_rate
        row = np.repeat(np.arange(rows), 1 + is_given)
        is_label = np.diff(row, prepend=-1) == 0
        sources, times = np.where(is_label, numbers[row], row), np.zeros(row.size)
        ids = id_hashes(range(rows))[row]
        events = Events(is_label, ids, times, sources, TimeKind.ROWS, features, labels.tolist())
        return cls(events, truth, seed)

    @property
    def switch(self) -> int:
        return self.truth.size // 2

    def accuracy(self, learner: str, memory: str = "256MB") -> float:
        """Over every row after the switch, labelled or not. An answer with no class is wrong."""
        if (learner, memory) not in self._accuracies:
            model = belated.Model(learner, memory=memory, seed=self.seed)
            answers = engine_of(model).apply(self.events)
            guesses = (
                np.array(answers.classes)[answers.proba.argmax(1)] if answers.classes else None
            )
            hits = (guesses == self.truth) & answers.proba.any(1)
            self._accuracies[learner, memory] = hits[self.switch :].mean()
        return self._accuracies[learner, memory]

    def risk_curve(self, learner: str, rounds: Sequence[int]) -> list[float]:
        """The mean risk of the first so many rounds after the switch."""
        engine, totals = engine_of(belated.Model(learner, seed=self.seed)), []
        starts = np.r_[np.flatnonzero(~self.events.is_label), self.events.is_label.size]
        for start, stop in pairwise([0, *starts[self.switch + np.r_[0, rounds]]]):
            engine.apply(self.events.take(slice(start, stop)))
            totals.append(engine.pipeline.learner.risk)
        return list((np.array(totals[1:]) - totals[0]) / rounds)


def scored_and_tuning_runs(
    name: str, table: pl.DataFrame, label_rate: float, seeds: range
) -> tuple[list[Run], list[Run]]:
    """Tuning has half as many seeds, its own. A long table is scored on five and tuned on one."""
    tuning_seeds = range(100, 100 + len(seeds) // 2)
    if table.height >= _LONG:
        seeds, tuning_seeds = seeds[:5], tuning_seeds[:1]
    scored, tuning = (
        [Run.of(table, NEW_WIDTHS.get(name), label_rate, seed) for seed in its]
        for its in (seeds, tuning_seeds)
    )
    return scored, tuning


def mean_accuracy(learner: str, runs: Sequence[Run]) -> float:
    return float(np.mean([run.accuracy(learner) for run in runs]))


def best(learners: Sequence[str], runs: Sequence[Run]) -> str:
    return max(learners, key=lambda learner: mean_accuracy(learner, runs))

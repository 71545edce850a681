"""Real streams with arrival times, and the one rule by which every contestant is scored."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

import belated

TIMES = {"event_time": "event_time", "label_time": "label_time"}
_DOMAIN_COLUMNS = ["subject", "period"]
_STORED_BY_CLASS = {"credit_a", "magic04", "nbaiot", "svmguide3"}
_FLOOR = 1e-4


@dataclass
class Stream:
    """`frame` is in event order, with classes 0, 1, ... in `label`, and the two `TIMES`."""

    name: str
    frame: pl.DataFrame

    @cached_property
    def features(self) -> pl.DataFrame:
        return self.frame.drop("label", *TIMES)

    @cached_property
    def labels(self) -> NDArray[np.int64]:
        """-1 where there is none."""
        return self.frame["label"].fill_null(-1).cast(pl.Int64).to_numpy()

    @cached_property
    def classes(self) -> int:
        return int(self.labels.max()) + 1

    @cached_property
    def usable_from(self) -> NDArray[np.int64]:
        """For each row, the first row that comes after its label; past the end if none does."""
        seen, told = (self.frame[column].to_physical() for column in TIMES)
        first = seen.search_sorted(told, side="right").to_numpy().astype(np.int64)
        first = np.maximum(first, np.arange(1, self.frame.height + 1))
        return np.where(told.is_null().to_numpy() | (self.labels < 0), self.frame.height, first)

    def arrivals(self) -> Iterator[tuple[int, list[int]]]:
        """Each row, with the rows whose labels came since the row before it."""
        order = np.argsort(self.usable_from, kind="stable")
        cuts = np.searchsorted(self.usable_from[order], np.arange(self.frame.height + 1))
        rows, edges = order.tolist(), cuts.tolist()
        return ((row, rows[edges[row] : edges[row + 1]]) for row in range(self.frame.height))

    def replay(self, learner: str, **options: object) -> NDArray[np.float64]:
        """belated's probabilities, a row for each row."""
        lines = belated.replay(self.frame, **TIMES, learner=learner, **options).predictions
        return np.column_stack([lines[f"p_{c}"] for c in range(self.classes)])

    def log_loss(self, proba: NDArray[np.float64]) -> float:
        """Over the labelled rows after the first tenth, with probabilities floored."""
        rows = np.flatnonzero(self.labels >= 0)
        rows = rows[rows >= self.frame.height // 10]
        floored = np.maximum(np.nan_to_num(proba[rows]), _FLOOR)
        truth = floored[np.arange(rows.size), self.labels[rows]]
        return float(np.mean(np.log(floored.sum(1) / truth)))


def read_stream(folder: Path, name: str) -> Stream:
    """A data set as a stream. One with no times of its own gets a seeded delay."""
    frame = pl.read_parquet(folder / f"{name}.parquet").drop(_DOMAIN_COLUMNS, strict=False)
    if name in _STORED_BY_CLASS:
        frame = frame[np.random.default_rng(0).permutation(frame.height)]
    if "label_time" in frame.columns:
        return Stream(name, frame.sort("event_time", maintain_order=True))
    return with_uniform_delay(name, frame, int(np.clip(frame.height // 100, 20, 300)))


def with_uniform_delay(name: str, frame: pl.DataFrame, mean: int) -> Stream:
    delays = np.random.default_rng(0).integers(mean // 2, mean + mean // 2 + 1, frame.height)
    rows = np.arange(frame.height)
    return Stream(name, frame.with_columns(event_time=rows, label_time=rows + delays))

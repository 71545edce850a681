"""Further streams: other data, more classes, delays that depend on the class, ties in time."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray
from sklearn.datasets import load_digits

from benchmarks.simulated import customers
from benchmarks.streams import TIMES, Stream, read_stream, with_uniform_delay


def delayed(name: str, frame: pl.DataFrame, means: NDArray[np.float64], tie: int = 1) -> Stream:
    """Each class has its own mean delay in rows, and `tie` rows at a time share a time stamp."""
    rows, labels = np.arange(frame.height), frame["label"].fill_null(0).to_numpy()
    told = rows + np.random.default_rng(1).gamma(2, means[labels] / 2)
    return Stream(
        name, frame.with_columns(event_time=rows // tie, label_time=told.astype(int) // tie)
    )


def other_streams(folder: Path) -> Iterator[Stream]:
    for name in ("credit_a", "diabetes", "svmguide3", "nbaiot", "portraits_umap"):
        yield read_stream(folder, name)

    pixels, digit = load_digits(return_X_y=True)
    digits = pl.DataFrame(pixels).with_columns(label=digit)
    yield delayed("digits, slower for higher", digits, np.linspace(10, 200, 10))

    magic, rain = (read_stream(folder, n).frame.drop(*TIMES) for n in ("magic04", "noaa_weather"))
    yield delayed("magic04, one class 30× slower", magic, np.array([3000.0, 100]))
    yield delayed("noaa_weather, ties of 500", rain, np.array([300.0, 1500]), tie=500)

    flights = read_stream(folder, "flights").features[100_000:120_000]
    carriers = flights.with_columns(label=pl.col("carrier").rank("dense") - 1).drop("carrier")
    yield delayed("flights' 15 carriers", carriers, np.geomspace(50, 2000, 16), tie=100)

    rng = np.random.default_rng(0)
    features, score = customers(rng, 30_000)
    score *= 2 * np.cos(np.arange(score.size) / 2500)
    drifting = pl.DataFrame(features | {"label": (rng.logistic(size=score.size) < score) * 1})
    yield with_uniform_delay("simulated, reversing", drifting, 300)

"""Synthetic streams whose features change."""

import numpy as np
import polars as pl

import belated

TIMES = {"event_time": "seen", "label_time": "told"}


def as_frame(values, names, labels, told=None):
    rows = np.arange(len(labels), dtype=float)
    columns = dict(zip(names, values.T, strict=True))
    times = {"seen": rows, "told": rows if told is None else told}
    return pl.DataFrame(columns | times | {"label": labels}, nan_to_null=True)


def rings(rows, seed=0, classes=2):
    """Classes by distance from the centre in two of three columns, which no line separates."""
    x = np.random.default_rng(seed).normal(size=(rows, 3))
    ranks = (1 - np.exp(-0.5 * (x[:, :2] ** 2).sum(1))) * classes
    return pl.DataFrame({"a": x[:, 0], "b": x[:, 1], "c": x[:, 2], "label": ranks.astype(int)})


def spirals(rows, seed=0):
    """Two interleaved arms of two turns."""
    rng = np.random.default_rng(seed)
    label, angle = rng.integers(2, size=rows), np.sqrt(rng.uniform(2, 200, rows))
    points = angle * np.exp(1j * (angle + np.pi * label))
    a, b = rng.normal([points.real, points.imag], 0.3)
    return pl.DataFrame({"a": a, "b": b, "label": label})


def accuracy(frame, learner, rows, **options):
    lines = belated.replay(frame, learner=learner, **options).predictions[rows]
    return (lines["prediction"] == lines["label"]).mean()

"""A model's answers as a frame with one line for each input row."""

from collections.abc import Iterable, Sequence

import numpy as np
import polars as pl

from belated.core.arrays import F64, I16, I64
from belated.engine.events import Answers, Label


def class_column(classes: Sequence[Label], codes: I16 | I64) -> pl.Series:
    """`classes[code]` for each code; null for -1."""
    # Gathering is several times as slow with nulls about, so they go in afterwards.
    column = pl.Series(classes or [""]).gather(pl.Series(np.maximum(codes, 0).astype(np.uint32)))
    return column.scatter(np.flatnonzero(codes < 0), None)


def answer_columns(
    answers: Answers, other_classes: Iterable[Label] = ()
) -> tuple[pl.Series, dict[str, pl.Series]]:
    """The predicted class, null while none is known, and `p_<class>` for all classes, sorted."""
    classes = list(dict.fromkeys([*answers.classes, *other_classes]))
    by_class = dict(zip(answers.classes, np.ascontiguousarray(answers.proba.T), strict=True))
    height = len(answers.proba)
    never_known = np.zeros(height)
    probabilities = {
        f"p_{label}": pl.Series(by_class.get(label, never_known), nan_to_null=True)
        for label in sorted(classes)
    }
    return class_column(classes, _likeliest(by_class.values(), height)), probabilities


def _likeliest(columns: Iterable[F64], height: int) -> I16:
    """Column by column, which is several times as fast as argmax over short rows."""
    best, highest = np.zeros(height, np.int16), np.zeros(height)
    for code, column in enumerate(columns, 1):
        np.maximum(best, (column > highest) * np.int16(code), out=best)
        np.fmax(highest, column, out=highest)
    return best - 1

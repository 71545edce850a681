"""Polars columns in the engine's terms, and answers as columns. Importing this loads polars."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from belated.core.arrays import F64, I16, I64, U64
from belated.core.label import Label
from belated.engine.inputs.events import Answers, FeatureTable
from belated.engine.inputs.hashes import MAX_ID_LENGTH, integer_hashes, text_code, text_hashes
from belated.engine.inputs.weights import HEAVIEST, LIGHTEST
from belated.io.table import Table, first_true
from belated.io.values.cells import blank_out, floats
from belated.io.values.features import Categories, Feature
from belated.io.values.ids import Ids

WEIGHT_REMEDY = f"Give 0, or a number from {LIGHTEST:g} to {HEAVIEST:g}."


def feature_table(features: Mapping[str, Feature], height: int) -> FeatureTable:
    parts = [(name, its) for name, both in features.items() for its in both if its is not None]
    values = np.empty((len(parts), height))  # NumPy asks for huge pages, and polars does not
    texts: list[str] = []
    for line, (_, part) in zip(values, parts, strict=True):
        if isinstance(part, Categories):
            codes = [np.nan if name is None else text_code(name) for name in part.names]
            np.array(codes, np.float64).take(part.places, out=line, mode="clip")
            texts += (name for name in part.names if name is not None)
        else:
            line[:] = floats(part) if part.has_nulls() else part.to_numpy()
    is_text = np.array([isinstance(part, Categories) for _, part in parts], bool)
    return FeatureTable([name for name, _ in parts], is_text, values, texts)


def row_hashes(table: Table, name: str, ids: Ids) -> U64:
    hashes = integer_hashes(ids.integers.fill_null(0).to_numpy())
    if ids.strings.count():
        if (row := first_true(ids.strings.str.len_chars() > MAX_ID_LENGTH)) is not None:
            problem = f"the id is longer than the limit of {MAX_ID_LENGTH:,} characters."
            raise table.error(name, f"{problem} Use a shorter one, such as its hash.", row)
        encoded = ids.strings.drop_nulls().cast(pl.Binary)
        hashes[ids.strings.is_not_null().to_numpy()] = text_hashes(encoded.to_list())
    return hashes


def row_weights(table: Table, name: str, numbers: pl.Series) -> F64:
    """The floats read from a column, as `read_weight` gives them."""
    is_usable = (numbers == 0) | numbers.is_between(LIGHTEST, HEAVIEST)
    if (row := first_true(~is_usable)) is not None:
        raise table.error(name, f"{numbers[row]:g} is not a weight. {WEIGHT_REMEDY}", row)
    return numbers.to_numpy(writable=True)


def class_column(classes: Sequence[Label], codes: I16 | I64) -> pl.Series:
    """`classes[code]` for each code; null for -1."""
    values = pl.Series(classes or [""])
    if values.dtype != pl.String:
        column = pl.Series(values.to_numpy().take(codes, mode="clip"), dtype=values.dtype)
    else:  # gathering is several times as slow with nulls about, so they go in afterwards
        column = values.gather(pl.Series(np.maximum(codes, 0).astype(np.uint32)))
    return blank_out(column, pl.Series(codes < 0)) if codes.min(initial=0) < 0 else column


def answer_columns(answers: Answers) -> dict[str, pl.Series]:
    """With classes: `prediction`, null while none is known, and `p_<class>` for each, sorted."""
    numbers = number_columns(answers, sorted(answers.classes))
    if not answers.questions.has_classes:
        return numbers
    by_class = np.ascontiguousarray(answers.proba.T)
    codes = likeliest(by_class)
    if answers.known is not None:
        codes[(codes < 0) & (answers.known > 0)] = 0  # the first of equals, as for a single row
    return {
        "prediction": class_column(answers.classes, codes),
        **{
            f"p_{label}": pl.Series(by_class[answers.classes.index(label)])
            for label in sorted(answers.classes)
        },
        **numbers,
    }


def number_columns(answers: Answers, classes: Sequence[Label]) -> dict[str, pl.Series]:
    """`value`, `q_<level>` and `within_<horizon>`, with null for what is unknown."""
    return {
        name: pl.Series(its, nan_to_null=True) for name, its in answers.numbers(classes).items()
    }


def likeliest(by_class: F64) -> I16:
    """Each row's class, or -1. Class by class is several times as fast as argmax."""
    best, highest = np.zeros(by_class.shape[1], np.int16), np.zeros(by_class.shape[1])
    for code, column in enumerate(by_class, 1):
        np.maximum(best, (column > highest) * np.int16(code), out=best)
        np.fmax(highest, column, out=highest)
    return best - 1

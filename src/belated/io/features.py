"""Feature columns as numbers and categories."""

from typing import NamedTuple

import polars as pl

from belated.core.arrays import I64
from belated.core.errors import InputError, shown
from belated.io.cells import blank_out, distinct, is_categorical, tidy
from belated.io.table import Table, first_true
from belated.io.times import iso_datetimes, seconds

_TRUTH = {"true": 1.0, "false": 0.0}
# 1,5 and 1,234.5 and 12% and $3 and (4): as categories they would silently lose their size.
_DRESSED_NUMBER = r"^['(+\-\x{2212}\p{Sc}\s]*\d[\d,.'\x{2019}\s]*([eE][+-]?\d+)?[%)\-\p{Sc}\s]*$"
_DOTTED_CODE = r"^\d+(\.\d+){2,}$"  # versions and addresses
_DOTTED_THOUSANDS = r"^\d{1,3}(\.\d{3}){2}$"


class UnusableColumnError(InputError):
    """A column that cannot be a feature, though the rest of its table can be used."""

    def __init__(self, problem: str, remedy: str) -> None:
        super().__init__(problem, remedy)
        self.problem, self.remedy = problem, remedy

    def __str__(self) -> str:
        return f"{self.problem} {self.remedy}, or leave the column out with --ignore."


class Categories(NamedTuple):
    names: list[str | None]
    places: I64  # each row's place in `names`


class Feature(NamedTuple):
    """A column's numbers and its categories; no row has both."""

    numbers: pl.Series | None
    categories: Categories | None


def read_feature(table: Table, name: str) -> Feature:
    column = table.columns[name]
    if table.is_text and column.dtype == pl.String:
        return _read_cells(table, name, column)
    if is_categorical(column):
        values, places = distinct(column)
        return Feature(None, Categories(values.to_list(), places))
    if column.dtype.is_temporal():
        return Feature(pl.Series(seconds(column)), None)
    if column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Null):
        return Feature(column.cast(pl.Float64), None)
    problem = "lists, objects, bytes and values of mixed types cannot be features."
    raise UnusableColumnError(f"{table.place(name)}: {problem}", "Spread them over plain columns")


def _read_cells(table: Table, name: str, cells: pl.Series) -> Feature:
    """Each cell by its own spelling, so that a stray word changes no other row."""
    numbers = cells.cast(pl.Float64, strict=False)
    if numbers.null_count() == cells.null_count():
        return Feature(numbers, None)
    words, places = distinct(blank_out(cells, numbers.is_not_null()))
    words = tidy(words)
    spelled = _spelled_numbers(words)
    words = blank_out(words, spelled.is_not_null())
    _refuse_dressed_numbers(table, name, words, places)
    numbers = numbers.fill_null(spelled.gather(places))
    return Feature(
        numbers if numbers.count() else None,
        Categories(words.to_list(), places) if words.count() else None,
    )


def _spelled_numbers(words: pl.Series) -> pl.Series:
    """What a typed table would hold: numbers, booleans as 1 and 0, dates as seconds."""
    words = words.str.normalize("NFKC")  # full-width digits
    truths = words.str.to_lowercase().replace_strict(_TRUTH, default=None, return_dtype=pl.Float64)
    numbers = words.cast(pl.Float64, strict=False).fill_null(truths)
    is_date = words.str.contains(r"^\d{4}-\d\d-\d\d")
    if is_date.any():
        dates = seconds(iso_datetimes(blank_out(words, ~is_date)))
        numbers = numbers.fill_null(pl.Series(dates, nan_to_null=True))
    return numbers


def _refuse_dressed_numbers(table: Table, name: str, words: pl.Series, places: I64) -> None:
    is_code = words.str.contains(_DOTTED_CODE) & ~words.str.contains(_DOTTED_THOUSANDS)
    dressed = words.str.contains(_DRESSED_NUMBER) & ~is_code
    if 2 * dressed.sum() > words.count():
        row = first_true(dressed.gather(places))
        assert row is not None
        problem = f"{shown(words[int(places[row])])} looks like a formatted number."
        raise UnusableColumnError(f"{table.place(name, row)}: {problem}", "Write it like -1234.5")

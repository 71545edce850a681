"""The label column of a regression."""

import re
from dataclasses import replace

import numpy as np
import polars as pl

from belated.core.arrays import F64, I16
from belated.core.errors import ConfigError, InputError, shown
from belated.core.label import Label
from belated.io.table import Table
from belated.io.values.cells import MISSING, Cell, Words, blank_out, is_categorical, is_number
from belated.io.values.dialect import ColumnDialect
from belated.io.values.features import TRUTH, numbers_and_strings
from belated.io.values.labels import Labels, blanked_note

# Zeros often report otherwise than the rest, or never. So delays, notes and the check for leaks
# take amounts as two classes, named as `--delay` names them.
NOT_ZERO, ZERO = "*", "0"
_INFINITY = re.compile(r"[+-]?inf(inity)?")
_REMEDY = "Correct it or leave it empty. If it stands for no label, name it with --missing."


class AmountReader:
    """A refusal waits for `labels`, since a later chunk may show another decimal mark."""

    def __init__(self, dialect: ColumnDialect, limit: float) -> None:
        self.dialect, self._limit = dialect, limit
        self._counts = np.zeros(3, np.int64)  # of NOT_ZERO, ZERO and the rows with no label
        self._refusal: InputError | None = None
        self._where, self._blanked = "", 0

    def read(self, table: Table, name: str) -> tuple[F64, I16]:
        """Each row's amount, or NaN; and its place in `Labels.codes`."""
        self._where, written = table.place(name), self._numbers(table, name)
        missing = self.dialect.missing
        numbers = missing.blank_numbers(written)
        # Features take any infinity as missing, so `--missing` has it only as a word.
        if infinities := [float(it) for it in missing.words if _INFINITY.fullmatch(it)]:
            numbers = blank_out(numbers, numbers.is_in(infinities))
        self._blanked += written.count() - numbers.count()
        amounts = numbers.to_numpy() + 0.0  # -0.0 is 0.0
        if (is_beyond := np.abs(amounts) > self._limit).any():
            cell = Cell.first(table, name, pl.Series(is_beyond))
            self._refuse(cell, f"is not a finite number within ±{self._limit:g}.")
        places = (amounts == 0) + np.isnan(amounts) * np.int16(2)
        self._counts += np.bincount(places, minlength=3)
        return amounts, places

    def labels(self) -> Labels:
        if self._refusal is not None:
            raise self._refusal
        found = np.flatnonzero(self._counts[:2])
        codes = np.full(3, -1, np.int16)
        codes[found] = range(found.size)
        classes: list[Label] = [(NOT_ZERO, ZERO)[at] for at in found]
        notes = [blanked_note(self._where, self._blanked)] if self._blanked else []
        return Labels(classes, codes, self._counts[[*found, 2]], notes, has_amounts=True)

    def _numbers(self, table: Table, name: str) -> pl.Series:
        column, typed = table.columns[name], None
        if column.dtype == pl.Object:
            typed, column = numbers_and_strings(column) or (None, column)
        if is_number(column):
            return as_floats(column)
        if not is_categorical(column):
            raise table.error(name, "these values cannot be amounts. Use numbers.")
        numbers = self._spelled(replace(table, columns={name: column.cast(pl.String)}), name)
        return numbers if typed is None else numbers.fill_null(typed)

    def _spelled(self, table: Table, name: str) -> pl.Series:
        cells, numbers = table.columns[name], self.dialect.numbers.plain(table, name)
        if numbers.null_count() == cells.null_count():
            return numbers
        words = Words.of(table, name, blank_out(cells, numbers.is_not_null()))
        self._blanked += words.count(is_own := words.spelled(self.dialect.missing.words))
        words = words.without(is_own | words.spelled(MISSING))
        truth = words.values.str.to_lowercase().replace_strict(TRUTH, default=None)
        spelled = self.dialect.numbers.formatted(words).fill_null(truth.cast(pl.Float64))
        self._refuse(words.first(words.values.is_not_null() & spelled.is_null()), "is no number.")
        return numbers.fill_null(words.by_row(spelled))

    def _refuse(self, cell: Cell | None, problem: str) -> None:
        if cell is not None and self._refusal is None:
            self._refusal = cell.error(f"{problem} {_REMEDY}")


def as_floats(column: pl.Series) -> pl.Series:
    """Typed numbers as Python rounds them, which for a decimal polars may not."""
    return (column.cast(pl.String) if column.dtype.is_decimal() else column).cast(pl.Float64)


def as_amount(value: object, option: str) -> float:
    """An amount named in an option."""
    try:
        return float(value)  # type: ignore[arg-type]
    except (OverflowError, TypeError, ValueError):
        raise ConfigError(
            f"{option} is {shown(value)}. A regression needs a plain number, such as 0 or 12.5."
        ) from None

"""The columns that go beside the rows to the predictions and the decisions, and to no model."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from belated.core.arrays import F64
from belated.core.errors import shown
from belated.evaluate.reading.columns import ColumnFinder, Columns
from belated.io.names import folded
from belated.io.table import Table
from belated.io.values.cells import Cell, blank_out, floats, is_categorical, nulls, tidy
from belated.io.values.dialect import Dialect
from belated.io.values.features import FeatureReader, as_categories
from belated.io.values.times import seconds

PREFIX = "carried."  # of their columns in a log's frames
MOST_SLICES = 100  # values of one column
_MOST_SPELLINGS = 4096  # that are remembered of a baseline, in case they are classes
# Text that a number can stand for with nothing lost: not 007, nor an id of twenty digits.
_NUMERALS = {
    pl.Int64: r"^(0|-?[1-9][0-9]{0,17})$",
    pl.Float64: r"^-?((0|[1-9][0-9]{0,14})(\.[0-9]+)?)([eE][+-][0-9]{1,2})?$",
}


class Kept:
    """A column as it is written. A text file's becomes numbers if all of its cells are."""

    def __init__(self, name: str, key: str) -> None:
        self.name, self._key = name, key
        self.distinct: dict[Any, Cell] = {}  # the first few values, each with its first cell
        self._parts: dict[pl.DataType, str] = {}  # chunks may differ in their type
        self._numerals = [*_NUMERALS]
        self.is_slice = False  # a text file's cells are then tidied, as a feature's are

    def keep_apart(self) -> None:
        """Its values name things, as the versions 1.1 and 1.10 do, so none becomes a float."""
        self._numerals = [pl.Int64]

    def read(self, table: Table, most_distinct: int) -> dict[str, pl.Series]:
        ((name, given),) = table.columns.items()
        column, has_cells = _plain(given), table.is_text and given.dtype == pl.String
        if self.is_slice and has_cells:
            column = blank_out(cells := tidy(column), cells == "")
        if not column.count():
            return {}
        if column.dtype == pl.String:
            fitting = (it for it in self._numerals if column.str.contains(_NUMERALS[it]).all())
            self._numerals = [*fitting] if has_cells else []
        if most_distinct and len(self.distinct) <= most_distinct:
            for row in column.arg_unique().head(most_distinct + 2):
                if (value := column[row]) is not None and value not in self.distinct:
                    self.distinct[value] = Cell(table.place(name, row), str(value))
        return {self._parts.setdefault(column.dtype, f"{self._key}.{len(self._parts)}"): column}

    def of(self, frame: pl.DataFrame) -> pl.Series:
        """Its values in some rows, in one type for the whole input."""
        kinds = [*self._parts]
        kind: Any = kinds[0] if len(kinds) == 1 else pl.String
        if kinds == [pl.String] and self._numerals:
            kind = self._numerals[0]
        elif len(kinds) > 1 and all(it.is_numeric() for it in kinds):
            kind = pl.Int64 if all(it.is_integer() for it in kinds) else pl.Float64
        values = nulls(frame.height, kind)
        for part in (frame[it] for it in self._parts.values() if it in frame):
            is_mixed = kind == pl.String and part.dtype != kind
            part = as_categories(part) if is_mixed else part.cast(kind)
            values = part.fill_null(values) if values.count() else part
        return values


class Numbers:
    """A column read as a feature's numbers are."""

    def __init__(self, dialect: Dialect, key: str) -> None:
        self._reader, self._key = FeatureReader(dialect), key
        self.word: Cell | None = None  # the first cell that is no number
        self.low, self.high, self.are_whole = math.inf, -math.inf, True

    def read(self, table: Table) -> dict[str, pl.Series]:
        (name,) = table.columns
        parts = self._reader.read(table, name)
        tally = self._reader.tallies[name]
        if (words := parts.get(tally.text_column)) is not None:
            self.word = self.word or Cell.first(table, name, words != "NA")
        if tally.number_column not in parts:
            return {}
        numbers = floats(parts[tally.number_column])
        is_known = np.isfinite(numbers)
        self.low = min(self.low, numbers.min(initial=math.inf, where=is_known))
        self.high = max(self.high, numbers.max(initial=-math.inf, where=is_known))
        self.are_whole &= not (numbers[is_known] % 1).any()
        return {self._key: pl.Series(np.where(is_known, numbers, np.nan))}

    def of(self, frame: pl.DataFrame) -> F64:
        """NaN for none."""
        return frame.get_column(self._key, default=nulls(frame.height)).to_numpy()


class Carried:
    def __init__(self, columns: Columns, finder: ColumnFinder, dialect: Dialect) -> None:
        self._wanted: Sequence[tuple[str, str]] = columns.carried
        self._finder = finder
        if columns.keeps_id and columns.id is not None:
            self._wanted = [(columns.id, "--id"), *self._wanted]
        self.kept: dict[str, Kept] = {}  # by its folded name, as is `numbers`
        self.numbers: dict[str, Numbers] = {}
        for at, (name, flag) in enumerate(self._wanted):
            kept = self.kept.setdefault(
                folded(name), Kept(name.removeprefix("$."), f"{PREFIX}{at}")
            )
            kept.is_slice |= flag == "--slice"
            if flag in ("--id", "--slice"):
                kept.keep_apart()
            if flag in ("--baseline", "--cost"):
                self.numbers.setdefault(folded(name), Numbers(dialect, f"{PREFIX}{at}"))

    @property
    def copied(self) -> list[Kept]:
        """Those that the predictions have."""
        names = dict.fromkeys(folded(name) for name, flag in self._wanted if flag != "--baseline")
        return [self.kept[name] for name in names]

    def read(self, table: Table) -> dict[str, pl.Series]:
        read: dict[str, pl.Series] = {}
        for name, flag in self._wanted:
            is_field = f"$.{name}" in table.columns and table.resolve(name) is None
            chunk = self._finder.find(table, f"$.{name}" if is_field else name, f"for {flag}")
            kept, most = self.kept[folded(name)], {"--slice": MOST_SLICES}.get(flag, 0)
            read |= kept.read(chunk, _MOST_SPELLINGS if flag == "--baseline" else most)
            if most and len(kept.distinct) > most:
                raise table.error(
                    name,
                    f"--slice takes a column of up to {most} values, and this has more. Slice by a "
                    f"coarser one, or give --keep {shown(name)} and group the predictions by it.",
                )
            if flag in ("--baseline", "--cost"):
                numbers = self.numbers[folded(name)]
                read |= numbers.read(chunk)
                if flag == "--cost" and numbers.word:
                    raise numbers.word.error("is no number. Give --cost a column of amounts.")
        return read


def _plain(column: pl.Series) -> pl.Series:
    """In a type that temporary files and CSV can hold."""
    if is_categorical(column):
        return column.cast(pl.String)
    if column.dtype == pl.Binary:
        return column.bin.encode("hex")
    if column.dtype == pl.Duration:
        return pl.Series(seconds(column), nan_to_null=True)
    if column.dtype == pl.Object or column.dtype.is_nested():
        cells = (it.hex() if isinstance(it, bytes) else it for it in column.to_list())
        return pl.Series([None if it is None else str(it) for it in cells], dtype=pl.String)
    return column.fill_nan(None) if column.dtype.is_float() else column

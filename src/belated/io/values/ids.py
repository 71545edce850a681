"""Id columns as integers and strings."""

from typing import NamedTuple

import polars as pl

from belated.core.errors import shown
from belated.core.values import EXACT_FLOATS, IdRule, plain_id
from belated.io.table import Table, first_true
from belated.io.values.cells import MISSING, blank_out, nulls, tidy

INTEGER = r"^(0|-?[1-9][0-9]*)(?:[.,]0{1,2})?$"  # not 007, which stays text
# As a spreadsheet writes a long number, and as programs write a float of 17 digits or more.
ROUNDED = r"^-?(\d[.,]\d+E\+\d+|\d(\.\d+e\+?|e\+)(1[6-9]|[2-9]\d)|\d{17,}\.0+)$"
UUID = r"^[0-9a-fA-F]{8}(?:-?[0-9a-fA-F]{4}){4}[0-9a-fA-F]{8}$"


class Ids(NamedTuple):
    """Each row's id, in exactly one of two columns."""

    integers: pl.Series
    strings: pl.Series


class IdReader:
    """One log's ids. For a model that has no rule for them, UUIDs stay as they are."""

    def __init__(self, rule: IdRule | None) -> None:
        self.rule = rule
        self.padded: str | None = None  # an id with a leading zero
        self.digits: set[int] = set()  # the lengths of each chunk's shortest and longest numeral
        self.pads_to = rule.width if rule else 0  # if the ids have lost their leading zeros

    def read(self, table: Table, name: str) -> Ids:
        integers, strings = _read(
            table, name, is_text=table.is_text or bool(self.rule and self.rule.is_text)
        )
        if strings.count() and len(padded := strings.filter(strings.str.contains(r"^0[0-9]+$"))):
            self.padded = self.padded or padded[0]
            self.digits.update(padded.str.len_bytes().unique())
        if integers.count():
            self.digits |= {len(str(end)) for end in (integers.min(), integers.max())}
        if self.rule and (is_uuid := strings.str.contains(UUID)).any():
            digits = strings.str.replace_all("-", "", literal=True).str.to_lowercase()
            strings = digits.zip_with(is_uuid.fill_null(False), strings)
        if self.pads_to:
            numerals = integers.cast(pl.String)
            is_short = (numerals.str.len_bytes() < self.pads_to) & (integers >= 0)
            padded = blank_out(numerals.str.zfill(self.pads_to), ~is_short)
            return Ids(blank_out(integers, is_short), strings.fill_null(padded))
        return Ids(integers, strings)

    def pad_like(self, other: "IdReader") -> bool:
        """Whether it must be read again. With one width, 007 and 7 cannot be two ids."""
        width = max(other.digits) if other.padded and len(other.digits) == 1 else 0
        if is_short := not self.padded and min(self.digits, default=width) < width:
            self.pads_to = width
        return is_short


def _read(table: Table, name: str, is_text: bool) -> Ids:
    column = table.columns[name]
    if column.dtype.is_float() and _are_whole(column := column.fill_nan(None)):
        column = column.cast(pl.Int64)
    elif column.dtype.is_float() or column.dtype == pl.Object or column.dtype.is_nested():
        column = pl.Series(table.each(name, _as_text), dtype=pl.String)
    elif column.dtype.is_decimal():
        column = column.cast(pl.String).str.replace(r"\.0+$", "")
    elif column.dtype == pl.Binary:
        column = column.bin.encode("hex")
    elif column.dtype == pl.Duration:
        raise table.error(name, "these values cannot be ids. Use strings or integers.")
    elif is_text and column.dtype == pl.String:
        column = _spelled(table, name, column)
    if (row := first_true(column.is_null())) is not None:
        raise table.error(name, "the id is missing. Give every row one, or remove the row.", row)
    if column.dtype.is_integer():
        integers = column.cast(pl.Int64, strict=False)
        if not integers.has_nulls():
            return Ids(integers, nulls(table.height, pl.String))
    strings = column.cast(pl.String)
    integers = strings.str.extract(INTEGER).cast(pl.Int64, strict=False)
    return Ids(integers, blank_out(strings, integers.is_not_null()))


def _spelled(table: Table, name: str, cells: pl.Series) -> pl.Series:
    integers = cells.cast(pl.Int64, strict=False)
    if not integers.has_nulls() and (integers.cast(pl.String) == cells).all():
        return integers
    cells = tidy(cells)
    if (row := first_true(cells.str.contains(ROUNDED))) is not None:
        problem = f"the id has been rounded to {shown(cells[row])}, as floats and spreadsheets do."
        raise table.error(name, f"{problem} Export the column as text.", row)
    return blank_out(cells, cells.str.to_lowercase().is_in(MISSING))


def _are_whole(column: pl.Series) -> bool:
    """Pandas turns an integer column into floats at the first gap."""
    return bool(((column == column.floor()) & (column.abs() <= EXACT_FLOATS)).all())


def _as_text(id: object) -> str | None:
    return None if id is None else str(plain_id(id))

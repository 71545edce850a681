"""Id columns as integers and strings."""

from typing import NamedTuple

import polars as pl

from belated.core.errors import shown
from belated.io.cells import blank_out, is_categorical, tidy
from belated.io.table import Table, first_true

ID_ROLE = "for the id"
_INTEGER = r"^(0|-?[1-9][0-9]*)(?:\.0)?$"  # not 007, which stays text
_ROUNDED_BY_SPREADSHEET = r"^\d\.\d+E\+\d+$"
_EXACT_FLOATS = 2.0**53


class Ids(NamedTuple):
    """Each row's id, in exactly one of two columns."""

    integers: pl.Series
    strings: pl.Series


def read_ids(tables: list[Table], name: str) -> list[Ids]:
    """The ids of logs that are joined to each other, spelled alike in all of them."""
    all_strings = all(
        is_categorical(table.column(name, ID_ROLE)) and not table.is_text for table in tables
    )
    return [_read(table, name, all_strings) for table in tables]


def _read(table: Table, name: str, keep_strings: bool) -> Ids:
    column = table.column(name, ID_ROLE)
    if column.dtype.is_float():
        column = _whole(table, name, column.fill_nan(None))
    elif table.is_text and column.dtype == pl.String:
        column = tidy(column)
        if (row := first_true(column.str.contains(_ROUNDED_BY_SPREADSHEET))) is not None:
            problem = f"a spreadsheet has rounded the id to {shown(column[row])}."
            raise table.error(name, f"{problem} Export the column as text.", row)
    elif column.dtype == pl.Binary:
        column = column.bin.encode("hex")
    if (row := first_true(column.is_null())) is not None:
        raise table.error(name, "the id is missing. Give every row one, or remove the row.", row)
    if column.dtype.is_integer():
        integers = column.cast(pl.Int64, strict=False)
        if not integers.has_nulls():
            return Ids(integers, pl.Series(dtype=pl.String).extend_constant(None, table.height))
    if column.dtype.is_nested() or column.dtype == pl.Object or column.dtype == pl.Duration:
        raise table.error(name, "these values cannot be ids. Use strings or integers.")
    strings = column.cast(pl.String)
    if keep_strings:
        return Ids(pl.Series(dtype=pl.Int64).extend_constant(None, table.height), strings)
    integers = strings.str.extract(_INTEGER).cast(pl.Int64, strict=False)
    return Ids(integers, blank_out(strings, integers.is_not_null()))


def _whole(table: Table, name: str, column: pl.Series) -> pl.Series:
    """Pandas turns an integer column into floats at the first gap."""
    row = first_true((column != column.floor()) | (column.abs() > _EXACT_FLOATS))
    if row is not None:
        problem = f"{column[row]} is not an exact whole number."
        raise table.error(name, f"{problem} Store ids as strings or integers.", row)
    return column.cast(pl.Int64)

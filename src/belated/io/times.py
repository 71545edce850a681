"""Time columns: numbers, dates or datetimes."""

from itertools import product

import numpy as np
import polars as pl

from belated.core.arrays import F64
from belated.core.errors import shown
from belated.io.cells import is_categorical, tidy
from belated.io.table import Table, first_true

_CLOCKS = (" %H:%M:%S%.f", " %H:%M", " %I:%M:%S %p", " %I:%M %p", "")
_ISO_DATE = "%Y-%m-%d"
_PLAIN_DATES = (_ISO_DATE, "%Y/%m/%d", "%d.%m.%Y", "%d %B %Y", "%d-%B-%Y", "%B %d, %Y")
_DAY_FIRST, _MONTH_FIRST = ("%d/%m/%Y", "%d-%m-%Y"), ("%m/%d/%Y", "%m-%d-%Y")
_FULL_YEAR = r"^(\w+\W+){0,2}\d{4}"
_ZONE = r":\d\d(\.\d+)? ?[+-]\d\d(:?\d\d)?$"
_REMEDY = "Write all times as numbers, or all like 2024-01-31 14:05:00."


def read_times(table: Table, name: str, role: str) -> pl.Series:
    """The column as Float64 or Datetime; null where there is no time."""
    column = table.column(name, role)
    if is_categorical(column):
        column = _parse(table, name, tidy(column.cast(pl.String)))
    if isinstance(column.dtype, pl.Datetime):
        return column
    if column.dtype == pl.Date:
        return column.cast(pl.Datetime("ms"))
    if isinstance(column.dtype, pl.Duration):
        return pl.Series(seconds(column), nan_to_null=True)
    if not (column.dtype.is_numeric() or column.dtype == pl.Null):
        raise table.error(name, f"{column.dtype} values are not times. {_REMEDY}")
    numbers = column.cast(pl.Float64)
    if (row := first_true(numbers.is_infinite())) is not None:
        raise table.error(name, "the time is infinite. Leave the cell empty for never.", row)
    return numbers.fill_nan(None)


def seconds(column: pl.Series) -> F64:
    """Dates and datetimes since 1970, times of day since midnight, durations as they are."""
    ticks = column.to_physical()
    if column.dtype == pl.Date:
        return np.asarray(ticks, np.float64) * 86400
    unit = getattr(column.dtype, "time_unit", "ns")
    if unit == "ns":
        ticks = ticks // 1000  # a float cannot hold the nanoseconds since 1970
    # NumPy divides exactly, as datetime.timestamp does; polars multiplies by the reciprocal.
    return np.asarray(ticks, np.float64) / (1e3 if unit == "ms" else 1e6)


def iso_datetimes(cells: pl.Series) -> pl.Series:
    """The cells written like 2024-01-31 14:05:00, in UTC if they have a zone; others null."""
    return _datetimes(_plain_spelling(cells), (_ISO_DATE,))


def _parse(table: Table, name: str, cells: pl.Series) -> pl.Series:
    times = cells.cast(pl.Float64, strict=False)
    first = first_true(cells.is_not_null())
    if first is not None and times[first] is None:
        times = _parse_datetimes(table, name, cells, first)
    if (row := first_true(times.is_null() & cells.is_not_null())) is not None:
        raise table.error(name, f"{shown(cells[row])} cannot be read as a time. {_REMEDY}", row)
    return times


def _parse_datetimes(table: Table, name: str, cells: pl.Series, first: int) -> pl.Series:
    plain = _plain_spelling(cells)
    times = _datetimes(plain, _PLAIN_DATES)
    if times.null_count() > cells.null_count():
        day_first = times.fill_null(_datetimes(plain, _DAY_FIRST))
        month_first = times.fill_null(_datetimes(plain, _MONTH_FIRST))
        row = first_true(day_first != month_first)
        if row is not None and day_first.null_count() == month_first.null_count():
            problem = f"{shown(cells[row])} could have the day or the month first."
            raise table.error(name, f"{problem} Write dates like 2024-01-31.", row)
        times = min(day_first, month_first, key=pl.Series.null_count)
    zoned = plain.str.contains(_ZONE)
    if (row := first_true((zoned != zoned[first]) & times.is_not_null())) is not None:
        problem = f"of {shown(cells[first])} and {shown(cells[row])}, only one has a time zone."
        raise table.error(name, f"{problem} Give every time a zone, or none.", row)
    return times.dt.replace_time_zone("UTC") if zoned[first] else times


def _plain_spelling(cells: pl.Series) -> pl.Series:
    cells = cells.str.replace(r"(\d)T(\d)", "$1 $2").str.replace(r" ?(Z|UTC|GMT)$", "+00:00")
    # With the year in two digits, 03/04/05 would parse as a date in the year 3.
    return cells.zip_with(cells.str.contains(_FULL_YEAR).fill_null(True), pl.Series([""]))


def _datetimes(cells: pl.Series, dates: tuple[str, ...]) -> pl.Series:
    """Each cell by the first format that fits it."""
    times = pl.Series(dtype=pl.Datetime("us")).extend_constant(None, len(cells))
    zoned_first = ("%#z", "") if cells.str.contains(_ZONE).any() else ("",)
    for date, zone, clock in product(dates, zoned_first, _CLOCKS):
        left = (times.is_null() & cells.is_not_null()).arg_true()
        if left.is_empty():
            break
        if clock or not zone:
            parsed = cells.gather(left).str.to_datetime(
                date + clock + zone, time_unit="us", strict=False
            )
            times = times.scatter(left, parsed.dt.replace_time_zone(None))
    return times

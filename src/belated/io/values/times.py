"""Time columns: numbers, dates or datetimes."""

import math
from dataclasses import replace
from typing import Literal, TypeAlias

import polars as pl

from belated.core.arrays import F64
from belated.core.errors import shown
from belated.io.table import Table
from belated.io.values.cells import (
    MISSING,
    Cell,
    Words,
    blank_out,
    floats,
    is_categorical,
    is_number,
)
from belated.io.values.conventions import UNITS
from belated.io.values.dialect import Dialect
from belated.io.values.time_units import LAST_SERIAL, are_compact_dates, day_fractions, unit_by_size
from belated.io.values.timestamps import Timestamps, from_zone, in_seconds, times_of_day

Form: TypeAlias = Literal["number", "naive", "aware"]

_UNREADABLE = (
    "cannot be read as a time. Write it like 2024-01-31 14:05:00, give its pattern with "
    "--time-format, or name it with --missing."
)
_MIDNIGHT = r"[T ]00:00(:00(\.0*)?)?$"
_SPREADSHEET_DAY_ZERO = r"^(1899-12-3[01]|1900-01-01|1970-01-01)[T ]"


class TimeReader:
    """One time column, chunk by chunk: dates as seconds since 1970, and numbers as they are."""

    def __init__(self, dialect: Dialect, name: str) -> None:
        self._dialect, self._zone = dialect.of(name), dialect.conventions.time_zone
        self._dialect.dates.are_expected = True
        self.given_unit = next((its for its in self._dialect.time_formats if its in UNITS), None)
        self._firsts: dict[Form, Cell] = {}
        self.low, self.high = math.inf, -math.inf  # the range of the numbers
        self._is_compact = self._on_seconds = True
        self._has_long_fraction = False

    @property
    def form(self) -> Form | None:
        """What the column holds. None while it is empty."""
        return next(iter(self._firsts), None)

    @property
    def first(self) -> Cell:
        return next(iter(self._firsts.values()))

    @property
    def unit(self) -> str:
        """The unit of a column of numbers: as given, or as their size suggests."""
        return self.given_unit or (
            "compact" if self._is_compact else unit_by_size(self.low, self.high)
        )

    @property
    def has_times_of_day(self) -> bool:
        """Whether the fractions are times of day, which marks a spreadsheet's serial numbers."""
        return self._on_seconds and self._has_long_fraction

    def read(self, table: Table, name: str) -> F64:
        """The chunk's times, with NaN where there is none."""
        column = table.columns[name]
        if is_categorical(column) or (column.dtype.is_integer() and self._dialect.dates.pattern):
            times = self._read_cells(replace(table, columns={name: column.cast(pl.String)}), name)
        elif isinstance(column.dtype, pl.Datetime | pl.Date):
            is_zoned = getattr(column.dtype, "time_zone", None) is not None
            if self._zone is None and not self._dialect.missing.numbers:  # the quick way
                self._note("aware" if is_zoned else "naive", table, name, column.is_not_null())
                self._check_one_form()
                return seconds(column)
            timestamps = Timestamps(column.dt.epoch("us"), column.is_not_null() & is_zoned)
            times = self._take_dates(table, name, timestamps)
        elif column.dtype.is_temporal():
            self.given_unit = "plain"  # seconds, whatever their size suggests
            times = self._take_numbers(table, name, pl.Series(seconds(column)))
        elif is_number(column) and column.dtype != pl.Boolean:
            times = self._take_numbers(table, name, column.cast(pl.Float64))
        else:
            remedy = "Use numbers, dates or datetimes."
            raise table.error(name, f"{column.dtype} values are not times. {remedy}")
        self._check_one_form()
        return times.to_numpy()

    def _read_cells(self, table: Table, name: str) -> pl.Series:
        cells, dialect = table.columns[name], self._dialect
        timestamps = dialect.dates.quickly(dialect.missing.blank_words(cells))
        dialect.dates.found += timestamps.micros.count()
        if timestamps.micros.null_count() == cells.null_count():
            return self._take_dates(table, name, timestamps)
        cells = blank_out(cells, timestamps.micros.is_not_null())
        numbers = dialect.numbers.plain(replace(table, columns={name: cells}), name)
        if numbers.null_count() > cells.null_count():
            words = Words.of(table, name, blank_out(cells, numbers.is_not_null()))
            words = words.without(words.spelled((*MISSING, *dialect.missing.words)))
            formatted = dialect.numbers.formatted(words)
            if (clocks := times_of_day(words.values)).count():
                self.given_unit, formatted = "plain", formatted.fill_null(clocks)
            words = words.without(formatted.is_not_null())
            dates, is_date = dialect.dates.read(words)
            if unreadable := words.first(words.values.is_not_null() & ~is_date):
                raise unreadable.error(_UNREADABLE)
            numbers = numbers.fill_null(words.by_row(formatted))
            # A date that the order guessed so far rules out is read again, or refused, later.
            micros = blank_out(dates.micros.fill_null(0), ~is_date)
            timestamps = Timestamps(
                timestamps.micros.fill_null(words.by_row(micros)),
                timestamps.has_zone | words.by_row(dates.has_zone & is_date),
            )
        dates_read = self._take_dates(table, name, timestamps)
        return self._take_numbers(table, name, numbers).fill_null(dates_read)

    def _take_dates(self, table: Table, name: str, timestamps: Timestamps) -> pl.Series:
        micros, has_zone = timestamps
        if self._dialect.missing.numbers:
            micros = blank_out(micros, in_seconds(micros).is_in(self._dialect.missing.numbers))
        is_date = micros.is_not_null()
        if self._zone is not None:
            micros = micros.zip_with(has_zone, from_zone(micros, self._zone))
            if skipped := Cell.first(table, name, is_date & micros.is_null()):
                raise skipped.error(f"never came in {self._zone}. Check the cell and --time-zone.")
            has_zone = is_date
        self._note("naive", table, name, is_date & ~has_zone)
        self._note("aware", table, name, is_date & has_zone)
        return in_seconds(micros)

    def _take_numbers(self, table: Table, name: str, numbers: pl.Series) -> pl.Series:
        numbers = self._dialect.missing.blank_numbers(numbers.fill_nan(None))
        if endless := Cell.first(table, name, numbers.is_infinite()):
            raise endless.error("is infinite. Leave the cell empty for never.")
        if self.given_unit == "serial" and (
            far := Cell.first(table, name, numbers.abs() > LAST_SERIAL)
        ):
            raise far.error("is too large for a serial number. Check the cell and --time-format.")
        if numbers.count():
            self._note("number", table, name, numbers.is_not_null())
            known = numbers.drop_nulls().to_numpy()
            self.low, self.high = min(self.low, known.min()), max(self.high, known.max())
            self._is_compact = self._is_compact and are_compact_dates(known, self.low, self.high)
            if self.unit == "serial":
                on_seconds, has_long_fraction = day_fractions(known)
                self._on_seconds &= on_seconds
                self._has_long_fraction |= has_long_fraction
        return numbers

    def _note(self, form: Form, table: Table, name: str, mask: pl.Series) -> None:
        if form not in self._firsts and (first := Cell.first(table, name, mask)):
            self._firsts[form] = first

    def _check_one_form(self) -> None:
        if len(self._firsts) < 2:
            return
        if number := self._firsts.get("number"):
            date = self._firsts.get("naive") or self._firsts["aware"]
            raise number.error(
                f"is a number, but {shown(date.text)} is a date. Write all times the same way, "
                "or name one that stands for never with --missing."
            )
        raise self._firsts["naive"].error(
            f"has no time zone, but {shown(self._firsts['aware'].text)} has one. "
            "Name the zone of times that have none with --time-zone."
        )


def seconds(column: pl.Series) -> F64:
    """Dates and datetimes since 1970, times of day since midnight, durations as they are."""
    ticks = column.to_physical()
    if column.dtype == pl.Date:
        return floats(ticks) * 86400
    unit = getattr(column.dtype, "time_unit", "ns")
    if unit == "ns":
        ticks = ticks // 1000  # a float cannot hold the nanoseconds since 1970
    # NumPy divides exactly, as datetime.timestamp does; polars multiplies by the reciprocal.
    return floats(ticks) / (1e3 if unit == "ms" else 1e6)


def date_and_time(dates: pl.Series, clocks: pl.Series) -> pl.Series:
    """Two columns as the text of one. Where the time of day is missing, so is the whole."""
    date, clock = (
        blank_out(cells, cells.str.to_lowercase().is_in(MISSING))
        for cells in (column.cast(pl.String).str.strip_chars() for column in (dates, clocks))
    )
    date = date.str.replace(_MIDNIGHT, "").str.replace(r"^(\d{4})(\d\d)(\d\d)$", "$1-$2-$3")
    return date + " " + clock.str.replace(_SPREADSHEET_DAY_ZERO, "")

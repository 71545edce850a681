"""Dates that databases write where there is none yet, such as 9999-12-31 and 1900-01-01."""

from dataclasses import replace

import numpy as np
import polars as pl

from belated.core.arrays import F64
from belated.core.errors import shown
from belated.io.table import Table, first_true
from belated.io.values.cells import blank_out, is_categorical
from belated.io.values.conventions import OwnMissing
from belated.io.values.times import TimeReader

_DAY = 86_400
_DECADE = 3653 * _DAY
_YEAR_2038 = 24_855 * _DAY  # 19 January, when 32-bit seconds end
YEAR_9999 = 253_370_764_800 - _DAY  # in any zone
_LAST_SECONDS = (253_402_214_400, 253_402_300_799)  # the start and the end of 9999-12-31
_LAST_NUMBERS = [
    *(9999_12_31, 9999_12_31_00_00_00, 9999_12_31_23_59_59),
    *(second * scale for second in _LAST_SECONDS for scale in (1, 1000, 10**6)),
    *((_LAST_SECONDS[1] + 1) * scale - 1 for scale in (1000, 10**6)),
    2**63 - 1,  # the last time that 64 bits hold, in any unit
]
_SPELLED_9999 = (
    r"^\s*(?:9999[-/.]\d\d?[-/.]\d|\d\d?[-/. ]\w{1,3}[-/. ]9999"
    rf"|(?:{'|'.join(map(str, _LAST_NUMBERS))})(?:\.0*)?\s*$)"
)


class Placeholders:
    """Those of one time column. They are read as missing, and counted."""

    def __init__(self, place: str, missing: OwnMissing) -> None:
        self._place, self._count, self._example = place, 0, ""
        self._is_named = any("9999" in word for word in missing.words)

    def read(self, reader: TimeReader, table: Table, name: str) -> F64:
        """The chunk's times, less the year 9999, which need not be spelled like the others."""
        column = table.columns[name]
        is_last = pl.Series([False])
        if is_categorical(column):
            is_last = column.cast(pl.String).str.contains(_SPELLED_9999)
        elif column.dtype.is_numeric():
            is_last = column.cast(pl.Float64).is_in(np.array(_LAST_NUMBERS, float).tolist())
        if (row := first_true(is_last)) is not None:
            if not self._is_named:
                self._add(int(is_last.sum()), str(column[row]))
            table = replace(table, columns={name: blank_out(column, is_last)})
        times = reader.read(table, name)
        return times if reader.form == "number" else self.outside(times, -np.inf, YEAR_9999)

    def outside(self, times: F64, low: float, high: float, are_as_written: bool = False) -> F64:
        """Seconds since 1970 or the column's own numbers, less those beyond the bounds."""
        is_far = (times < low) | (times > high)
        if not is_far.any():
            return times
        first = times[is_far.argmax()]
        day = np.datetime64(int(np.clip(first // _DAY, -1e9, 1e9)), "D")
        self._add(int(is_far.sum()), f"{first:.16g}" if are_as_written else str(day))
        return np.where(is_far, np.nan, times)

    def notes(self) -> list[str]:
        if not self._count:
            return []
        return [
            f"{self._place}: {shown(self._example)} is taken for a placeholder, which means "
            f'"not yet". Cells with such a date: {self._count:,}. Name it with --missing to say so.'
        ]

    def _add(self, count: int, example: str) -> None:
        self._count, self._example = self._count + count, self._example or example


def real_times(first: float, last: float) -> tuple[float, float]:
    """Bounds on the other times of a log whose events run from `first` to `last`.

    A placeholder is a decade from every event, and also up to 1970-01-01 or from 2038 on, since
    a real label may take decades.
    """
    return min(first - _DECADE, _DAY), max(last + _DECADE, _YEAR_2038 - _DAY)

"""Times written as numbers: since 1970, as spreadsheet serial numbers, or like 20240131."""

import numpy as np
import polars as pl

from belated.core.arrays import F64
from belated.io.values.timestamps import from_zone, in_seconds, midnight

EPOCH_UNITS = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}  # ticks in a second
_EPOCH_SECONDS = (1e8, 4.2e9)  # from 1973 to 2103
_SERIAL_1970, _SERIAL_2100 = 25_569, 73_051
LAST_SERIAL = 2_958_466  # the end of the year 9999
_COMPACT_DAYS = (1900_00_00, 2100_00_00)
_CLOCK_DIGITS = 1_00_00_00
_ROUNDING = 0.05  # seconds, in a day written to six decimals


def unit_by_size(low: float, high: float) -> str:
    """The unit in which numbers from `low` to `high` are all times of our age; else "plain"."""
    for unit, count in EPOCH_UNITS.items():
        if _EPOCH_SECONDS[0] <= low / count and high / count < _EPOCH_SECONDS[1]:
            return unit
    return "serial" if low >= _SERIAL_1970 and high < _SERIAL_2100 else "plain"


def are_compact_dates(numbers: F64, low: float, high: float) -> bool:
    """Whether all are like 20240131, or all like 20240131140500."""
    first, last = _COMPACT_DAYS
    return (
        any(first < low // scale and high // scale < last for scale in (1, _CLOCK_DIGITS))
        and bool((numbers % 1 == 0).all())
        and not _from_compact(numbers).has_nulls()
    )


def day_fractions(numbers: F64) -> tuple[bool, bool]:
    """Whether, as days, all are whole seconds; and whether any has over three decimals.

    Together these tell serial numbers from a counter, and from seconds with a fraction.
    """
    seconds, thousandths = (np.abs(its - its.round()) for its in (numbers * 86_400, numbers * 1000))
    return bool(seconds.max() < _ROUNDING), bool(thousandths.max() >= _ROUNDING)


def as_seconds(numbers: F64, unit: str, zone: str | None) -> F64:
    """Seconds since 1970. `zone` is that of the units that tell local time."""
    if unit in ("plain", "s"):
        return numbers
    if unit == "ns":
        return np.round(numbers / 1e3) / 1e6
    if unit in EPOCH_UNITS:
        return numbers / EPOCH_UNITS[unit]
    if unit == "serial":  # which spreadsheets keep to the millisecond
        millis = np.round((numbers - _SERIAL_1970) * 86_400_000)
        micros = pl.Series(millis * 1000, nan_to_null=True).cast(pl.Int64, strict=False)
    else:
        micros = _from_compact(numbers)
    if zone is not None:  # a time that the clocks skipped goes by the hour before it
        hour = 3_600_000_000
        micros = from_zone(micros, zone).fill_null(from_zone(micros - hour, zone) + hour)
    return in_seconds(micros).to_numpy()


def _from_compact(numbers: F64) -> pl.Series:
    whole = pl.lit(pl.Series(numbers, nan_to_null=True)).cast(pl.Int64)
    whole = pl.when(whole < _COMPACT_DAYS[1]).then(whole * _CLOCK_DIGITS).otherwise(whole)
    month, day, hour, minute, second = (whole // 100**place % 100 for place in range(4, -1, -1))
    clock = (hour * 3600 + minute * 60 + second) * 1_000_000
    exists = (hour < 24) & (minute < 60) & (second < 60)
    micros = midnight(whole // 100**5, month, day) + clock
    return pl.select(pl.when(exists).then(micros)).to_series()

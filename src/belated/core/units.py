"""Durations and sizes as people write them."""

import math
import re
from datetime import timedelta
from numbers import Real
from typing import NamedTuple

from belated.core.errors import ConfigError, shown

_QUANTITY = re.compile(r"((?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?)\s*([a-z]*)", re.ASCII)
_SECONDS = {
    spelling: seconds
    for seconds, spellings in {
        0.001: "ms",
        1.0: "s sec secs second seconds",
        60.0: "m min mins minute minutes",
        3600.0: "h hr hrs hour hours",
        86400.0: "d day days",
        604800.0: "w week weeks",
    }.items()
    for spelling in spellings.split()
}
_BYTES = {"": 1, "b": 1, "kb": 10**3, "mb": 10**6, "gb": 10**9, "tb": 10**12}
_BYTES |= {"kib": 2**10, "mib": 2**20, "gib": 2**30, "tib": 2**40}


class Duration(NamedTuple):
    """`amount` is in seconds if `has_unit`, else in whatever the clock counts."""

    amount: float
    has_unit: bool


def parse_duration(value: object, name: str) -> Duration:
    """Read a number, a timedelta or text such as "30d". `name` is the option, for errors."""
    if isinstance(value, timedelta):
        amount, unit = value.total_seconds(), "s"
    else:
        amount, unit = _quantity(value)
    amount *= _SECONDS.get(unit, math.nan) if unit else 1.0
    if not 0 <= amount < math.inf:
        raise ConfigError(
            f"{name} is {shown(value)}, which is not a duration. Give a number from 0 up, "
            'alone or with one of the units ms, s, m, h, d and w, such as "30d".'
        )
    return Duration(amount, bool(unit))


def parse_size(value: object, name: str) -> int:
    """Read a number of bytes, or text such as "256MB". `name` is the option, for errors."""
    amount, unit = _quantity(value)
    amount *= _BYTES.get(unit, math.nan)
    if not 1 <= amount < 2**62:
        raise ConfigError(
            f"{name} is {shown(value)}, which is not a size. Give a positive number of bytes, "
            'alone or with one of the units KB, MB, GB, KiB, MiB and GiB, such as "256MB".'
        )
    return int(amount)


def format_size(size: float) -> str:
    for unit in ("TB", "GB", "MB", "KB"):
        if size >= _BYTES[unit.lower()]:
            return f"{size / _BYTES[unit.lower()]:.4g}{unit}"
    return f"{size:.0f}B"


def _quantity(value: object) -> tuple[float, str]:
    """The number and its unit; NaN if `value` is no such thing."""
    if isinstance(value, str):
        is_plain = len(value) < 100 and not value.strip().endswith("M")  # months, or minutes?
        match = _QUANTITY.fullmatch(value.strip().lower()) if is_plain else None
        return (float(match[1]), match[2]) if match else (math.nan, "")
    if isinstance(value, Real) and not isinstance(value, bool):
        try:
            return float(value), ""
        except (OverflowError, TypeError):
            pass
    return math.nan, ""

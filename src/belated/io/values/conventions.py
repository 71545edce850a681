"""What the user says of the spelling of values: --decimal, --missing and the time flags."""

import math
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import polars as pl

from belated.core.errors import ConfigError, shown
from belated.core.values import ColumnRule
from belated.io.names import folded
from belated.io.values.cells import blank_out

MissingSpec: TypeAlias = str | float | Collection[str | float] | Mapping[str, Any]
TimeFormatSpec: TypeAlias = str | Collection[str] | Mapping[str, str]

ORDERS = ("dmy", "mdy", "ymd")
UNITS = ("s", "ms", "us", "ns", "serial", "plain")
_TIME_FORMATS = (
    f"Give the order of a date ({', '.join(ORDERS)}), the unit of numbers ({', '.join(UNITS)}), "
    "or a pattern such as '%d/%m/%Y %H:%M'."
)
_MARKS = {".": ".", "dot": ".", "point": ".", ",": ",", "comma": ","}
_ALL_COLUMNS, _NO_RULE = "", ColumnRule()
_COMMA_IN_DOUBT = re.compile(r"[+-]?[1-9][0-9]{0,2},[0-9]{3}")  # matched by its spelling alone


class OwnMissing(NamedTuple):
    """The user's spellings of a missing value in one column."""

    words: tuple[str, ...]  # in lower case
    numbers: tuple[float, ...]  # those that are numbers, or dates as seconds since 1970

    def holds(self, written: object, read: object) -> bool:
        is_number = not isinstance(read, bool) and read in self.numbers
        return is_number or str(written).strip().lower() in self.words

    def blank_numbers(self, numbers: pl.Series) -> pl.Series:
        return blank_out(numbers, numbers.is_in(self.numbers)) if self.numbers else numbers

    def blank_words(self, words: pl.Series) -> pl.Series:
        if not self.words:
            return words
        return blank_out(words, words.str.strip_chars().str.to_lowercase().is_in(self.words))


class Conventions:
    def __init__(
        self,
        decimal: str | None = None,
        missing: MissingSpec = (),
        time_format: TimeFormatSpec = (),
        time_zone: str | None = None,
    ) -> None:
        if decimal is not None and str(decimal) not in _MARKS:
            raise ConfigError(f"--decimal is {shown(decimal)}. Give dot or comma.")
        self.decimal = None if decimal is None else _MARKS[decimal]
        self.time_zone = None if time_zone is None else _checked_zone(time_zone)
        self._missing, self._time_formats = _by_column(missing), _by_column(time_format)
        for _, text in self._time_formats:
            if not (text in ORDERS or text in UNITS or _is_pattern(text)):
                raise ConfigError(f"--time-format is {shown(text)}. {_TIME_FORMATS}")

    @property
    def columns(self) -> dict[str, str]:
        """The columns that are named, and the flag that names each."""
        flags = {"--missing": self._missing, "--time-format": self._time_formats}
        return {column: flag for flag, pairs in flags.items() for column, _ in pairs if column}

    def missing_in(self, column: str, saved: ColumnRule = _NO_RULE) -> OwnMissing:
        given = _for_column(self._missing, column)
        words = {*saved.missing_words, *map(str.lower, given)}
        numbers = {number for word in given for number in _as_numbers(word, self.decimal)}
        return OwnMissing((*sorted(words),), (*sorted({*saved.missing_numbers, *numbers}),))

    def time_formats_of(self, column: str) -> list[str]:
        """The formats given for this column, and then those given for all."""
        return _for_column(self._time_formats, column)

    def has_own_time_format(self, column: str) -> bool:
        return any(name and folded(name) == folded(column) for name, _ in self._time_formats)


def _by_column(spec: object) -> list[tuple[str, str]]:
    """(column, value) pairs from "VALUE" or "COLUMN=VALUE", a list of them, or a dict."""
    if isinstance(spec, Mapping):
        return [(str(column), text) for column, its in spec.items() for text in _texts(its)]
    parts = (text.rpartition("=") for text in _texts(spec))
    return [(column.strip(), value.strip()) for column, _, value in parts]


def _texts(spec: object) -> list[str]:
    if isinstance(spec, str) or not isinstance(spec, Collection):
        spec = [] if spec is None else [spec]
    return [str(one).strip() for one in spec]


def _for_column(pairs: list[tuple[str, str]], column: str) -> list[str]:
    wanted = dict.fromkeys((folded(column), _ALL_COLUMNS))
    return [value for one in wanted for name, value in pairs if folded(name) == one]


def _as_numbers(word: str, decimal: str | None) -> tuple[float, ...]:
    if _COMMA_IN_DOUBT.fullmatch(word) and decimal != ",":
        return (float(word.replace(",", "")),) if decimal else ()
    with suppress(ValueError):
        number = float(word.replace(",", "."))
        if abs(number) > np.finfo(np.float32).max.item():
            return (number,) if math.isfinite(number) else ()
        return (number, float(np.float32(number)))  # as a column of 32-bit floats holds it
    with suppress(ValueError):
        moment = datetime.fromisoformat(word)
        return (moment.replace(tzinfo=moment.tzinfo or UTC).timestamp(),)
    return ()


def _is_pattern(text: str) -> bool:
    try:
        pl.Series(["0"]).str.to_datetime(text, strict=False)
    except pl.exceptions.PolarsError:
        return False
    return "%" in text


def _checked_zone(zone: str) -> str:
    try:
        pl.Series([0], dtype=pl.Datetime).dt.replace_time_zone(zone or "?")
    except (pl.exceptions.PolarsError, TypeError) as error:
        raise ConfigError(
            f"--time-zone is {shown(zone)}. Give a name such as UTC or Europe/Berlin."
        ) from error
    return zone

"""What readers and models agree on: how a column is read, and typed values as ids or categories."""

import math
from decimal import Decimal
from typing import NamedTuple
from uuid import UUID

import numpy as np

from belated.core.errors import InputError, shown

EXACT_FLOATS = 2**53
_LONGEST_NUMERAL = 1024  # digits
_UUID_BYTES = 16  # which is how pandas, Arrow and Parquet hand over a UUID


class ColumnRule(NamedTuple):
    """What was decided for one column. With it, each value can be read by itself."""

    kind: str = "number"  # of most values: "number", "date", "category", "tags" or "text"
    is_categorical: bool = False  # numbers and dates are categories too
    is_text: bool = True  # strings are read as a text file's cells, and not taken as they are
    decimal: str | None = None  # the mark, if anything showed it
    has_both_marks: bool = False  # so that a cell with the other one is a word
    date_order: str | None = None  # "none" for codes that are dates only by chance
    date_pattern: str | None = None
    na_is_code: bool = False
    missing_words: tuple[str, ...] = ()  # the user's, in lower case
    missing_numbers: tuple[float, ...] = ()


class IdRule(NamedTuple):
    """Under it, "7" is 7, and a UUID is one id however it is written."""

    is_text: bool = False
    width: int = 0  # to which integers get leading zeros


AS_CATEGORIES = ColumnRule("category", is_categorical=True, is_text=False)
AS_TEXT = ColumnRule("text", is_categorical=True, is_text=False)


def is_gap(value: object) -> bool:
    """Whether it is None, or one of pandas' missing values."""
    return value is None or type(value).__name__ in ("NAType", "NaTType")


def category_text(value: object) -> str | None:
    """3, 3.0 and "3" are one category: a missing value turns pandas' integers into floats."""
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, Decimal):
        value = int(value) if _is_whole(value) else math.nan if value.is_nan() else float(value)
    if isinstance(value, float | np.floating):
        if not math.isfinite(value):
            return None
        return str(int(value) if value.is_integer() else value)
    if isinstance(value, int) and abs(value) >= 10**_LONGEST_NUMERAL:
        return hex(value)  # str refuses thousands of digits
    return None if is_gap(value) else value.hex() if isinstance(value, bytes) else str(value)


def plain_id(id: object) -> int | str:
    if isinstance(id, str):
        return id
    if isinstance(id, int | np.integer) and not isinstance(id, bool):
        return int(id)
    if isinstance(id, UUID):
        return str(id)
    if isinstance(id, bytes | bytearray):
        return str(UUID(bytes=bytes(id))) if len(id) == _UUID_BYTES else id.hex()
    if isinstance(id, Decimal) and id.is_finite():
        return int(id) if _is_whole(id) else str(id)
    if isinstance(id, float | np.floating | Decimal):
        if isinstance(id, Decimal) or not (id.is_integer() and abs(float(id)) <= EXACT_FLOATS):
            raise InputError(f"The id {id} is not an exact whole number. Use a string or integer.")
        return int(id)
    raise InputError(f"The id {shown(id)} is a {type(id).__name__}. Use a string or an integer.")


def _is_whole(number: Decimal) -> bool:
    is_short = number.is_finite() and number.adjusted() < _LONGEST_NUMERAL
    return is_short and number == number.to_integral_value()

"""One row of features, from a mapping into an inbox."""

import math
from collections.abc import Mapping
from decimal import Decimal
from functools import lru_cache
from numbers import Real
from struct import Struct
from struct import error as struct_error
from typing import Any, NamedTuple

import numpy as np

from belated.core.errors import InputError, shown
from belated.engine.inbox import Columns, Inbox, sort_columns
from belated.engine.keys import text_code

_PLAIN_NUMBERS = frozenset((float, int, bool, np.float64, np.float32, np.int64, np.int32))
_CACHED_WIDTH = 128


class _Layout(NamedTuple):
    columns: Columns
    numbers: Struct


def _new_layout(names: tuple[object, ...]) -> _Layout:
    return _Layout(sort_columns(names), Struct(f"{len(names)}d"))


# Two caches, so that rows with ever-new names cannot pin much memory however wide they are.
_narrow_layout = lru_cache(64)(_new_layout)
_wide_layout = lru_cache(2)(_new_layout)


class RowWriter:
    """Writes rows into an inbox that holds one event at a time."""

    def __init__(self) -> None:
        self.inbox = Inbox()
        self.inbox.resize({"event": 1, "label": 1, "table_row": 1, "answer": 1})
        self._layout: _Layout | None = None
        self._texts: list[int] = []

    def write(self, features: Mapping[str, Any]) -> None:
        if not isinstance(features, dict | Mapping):
            raise InputError(
                f"The features are a {type(features).__name__}. Give a dict from names to values."
            )
        features = dict(features)  # another thread may be changing the caller's
        names, values = tuple(features), list(features.values())
        layout = (_narrow_layout if len(names) <= _CACHED_WIDTH else _wide_layout)(names)
        texts = []
        for at, value in enumerate(values):
            if type(value) in _PLAIN_NUMBERS:
                continue
            if isinstance(value, str):
                values[at] = text_code(value)
                texts.append(at)
            else:
                values[at] = math.nan if value is None else _number(names[at], value)
        inbox = self.inbox
        if layout is not self._layout:
            self._layout = None  # in case of an interrupt half-way
            inbox.set_columns(layout.columns)
            self._layout = layout
        if texts != self._texts:
            inbox.is_text[:] = False
            inbox.is_text[texts] = True
            self._texts = texts
        try:
            layout.numbers.pack_into(inbox.values.data, 0, *values)
        except (OverflowError, struct_error):  # an integer too large for a float
            inbox.values[: len(values), 0] = list(map(_number, names, values))


def _number(name: str, value: object) -> float:
    if isinstance(value, Real | Decimal | np.bool_) and not isinstance(value, np.timedelta64):
        try:
            return float(value)
        except OverflowError:
            return -1e308 if value < 0 else 1e308
        except ValueError:  # a signalling NaN
            return math.nan
    if type(value).__name__ in ("NAType", "NaTType"):  # pandas' missing values
        return math.nan
    raise InputError(
        f"The feature {shown(name)} is a {type(value).__name__}. Features are numbers, booleans, "
        "strings or None: flatten a list or dict into several, and turn a time into numbers."
    )

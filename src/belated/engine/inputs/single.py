"""One event at a time, from Python values into an inbox. This is the per-event hot path."""

import math
import struct
from collections.abc import Mapping
from decimal import Decimal
from functools import lru_cache
from numbers import Real
from types import NoneType
from typing import Any

import numpy as np

from belated.core.errors import InputError, shown
from belated.core.label import Label
from belated.core.prediction import Prediction
from belated.core.tags import LISTS, MARK, Tags, tags_of_list
from belated.engine.inputs.hashes import text_code
from belated.engine.inputs.inbox import NARROW, Inbox, sort_columns
from belated.engine.inputs.questions import Questions, prediction_of

_PLAIN_NUMBERS = frozenset((float, int, bool, np.float64, np.float32, np.int64, np.int32))
_BUILT_IN = frozenset((float, int, bool, str, NoneType))
_MOST_CODES, _LONGEST_CODED = 4096, 64


class _Codes(dict[str, float]):
    """`text_code` of recent categories. It raises TypeError for all else, and for a set of tags."""

    def __missing__(self, category: str) -> float:
        if type(category) is not str or category.startswith(MARK):
            raise TypeError
        if len(self) >= _MOST_CODES:
            self.clear()
        code = float(text_code(category))
        if len(category) <= _LONGEST_CODED:
            self[category] = code
        return code


_CODES = _Codes()


class SingleEvent:
    """An inbox of one event. Work that depends only on a row's names or types is done once."""

    def __init__(self, questions: Questions) -> None:
        self.inbox = inbox = Inbox()
        inbox.resize({"event": 1, "label": 1, "table_row": 1, "weighted_row": 1, "answer": 1})
        inbox.resize(questions.timing.sizes)
        # Memoryviews take a single value several times faster than arrays do.
        self.kind: Any = inbox.kind.data
        self.id_hash: Any = inbox.id_hash.data
        self.time: Any = inbox.time.data
        self.weight: Any = inbox.weight.data
        self.restarts: Any = inbox.restarts.data
        self._known: Any = inbox.known.data
        self.target: Any = inbox.targets.data
        self._names: list[str] | None = None
        self._types: list[type] | None = None
        self.make_room(outputs=0)

    def make_room(self, outputs: int) -> None:
        self.inbox.resize({"output": outputs})
        self._answer: Any = self.inbox.answers[0].data

    def answer(self) -> list[float]:
        return self._answer[: self._known[0]].tolist()  # type: ignore[no-any-return]

    def when(self) -> tuple[list[list[float]], list[float]]:
        """The rest of the answer: by horizon and output, and by level."""
        return self.inbox.within[0].tolist(), self.inbox.quantiles[0].tolist()

    def prediction(self, classes: list[Label]) -> Prediction:
        if self._known[0] != 2:
            return prediction_of(classes, self.answer())
        one, other, first, second = classes[0], classes[1], self._answer[0], self._answer[1]
        return Prediction(other if second > first else one, {one: first, other: second})

    def set_features(self, features: Mapping[str, Any]) -> None:
        if type(features) is not dict and not isinstance(features, Mapping):
            raise InputError(
                f"The features are a {type(features).__name__}. Give a dict from names to values."
            )
        features = {**features}  # another thread may be changing the caller's
        names, values = [*features], [*features.values()]
        if names != self._names:
            self._set_names(names)
        elif self._is_plain:  # most rows are like the last, and a sum is the quickest test of that
            try:
                for at in self._texts:
                    values[at] = _CODES[values[at]]
                for at in self._gaps:
                    if values[at] is None:
                        values[at] = math.nan
                if type(sum(values, 0.0)) is float:
                    self._pack(self._values, 0, *values)
                    return
            except Exception:  # whatever is odd about it will be named below
                pass
            values = [*features.values()]
        types = [*map(type, values)]
        if types != self._types:
            self._set_types(types)
        if self._sets:
            self._read_sets(names, values)
        for at in self._texts:
            values[at] = text_code(values[at])
        for at in self._nones:
            values[at] = math.nan
        for at in self._others:
            values[at] = as_number(names[at], values[at])
        try:
            self._pack(self._values, 0, *values)
        except (OverflowError, struct.error):  # an integer too large for a float
            self._pack(self._values, 0, *map(as_number, names, values))

    def _set_names(self, names: list[str]) -> None:
        columns = sort_columns(names)
        self._names = self._types = None  # in case of an interrupt half-way
        self._is_plain, self._gaps = False, set[int]()
        self.inbox.set_columns(columns)
        self._pack = struct.Struct(f"{len(names)}d").pack_into
        self._values = self.inbox.values[:, 0].data
        self._is_text: Any = self.inbox.is_text[: len(names)].view(np.uint8).data
        self._names = names

    def _set_types(self, types: list[type]) -> None:
        self._types, self._is_plain = None, False
        sort_types = _narrow_types if len(types) <= NARROW else _sort_types
        is_text, self._texts, self._sets, self._nones, self._others = sort_types(tuple(types))
        self._is_text[:] = is_text
        if self.inbox.set_code.size:
            self.inbox.set_tags((), 0)
        self._gaps.update(self._nones)
        self._types, self._is_plain = types, _BUILT_IN.issuperset(types)

    def _read_sets(self, names: list[str], values: list[Any]) -> None:
        """Put their codes in their places."""
        sets = []
        for at in self._sets:
            tags = values[at] if type(values[at]) is Tags else tags_of_list(names[at], values[at])
            values[at] = math.nan if tags is None else text_code(tags)
            sets += [tags] if tags else []
        self.inbox.set_tags(sets, len(sets))


def _sort_types(
    types: tuple[type, ...],
) -> tuple[bytes, list[int], list[int], list[int], list[int]]:
    """A byte for whether each is text; and the positions of text, sets, None, and unusual types."""
    is_text = bytes(issubclass(kind, (str, *LISTS)) for kind in types)
    odd = [at for at, kind in enumerate(types) if kind not in _PLAIN_NUMBERS]
    nones = [at for at in odd if types[at] is NoneType]
    others = [at for at in odd if not is_text[at] and types[at] is not NoneType]
    sets = [at for at in odd if issubclass(types[at], (Tags, *LISTS))]
    return is_text, [at for at in odd if is_text[at] and at not in sets], sets, nones, others


_narrow_types = lru_cache(256)(_sort_types)


def as_number(name: str, value: object) -> float:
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
        "strings, lists of strings or None: flatten a dict, and turn a time into numbers."
    )

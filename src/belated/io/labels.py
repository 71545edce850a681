"""Label columns as classes of one type."""

import math
import re
import unicodedata
import warnings
from collections.abc import Sequence
from decimal import Decimal
from typing import NamedTuple

import numpy as np
import polars as pl

from belated.core.arrays import I64
from belated.core.errors import ConfigError, shown
from belated.io.cells import MISSING, distinct, is_categorical
from belated.io.table import InputWarning, Table

Label = str | int | bool

_NUMBER = re.compile(r"[+-]?(\d{1,30}(\.\d{0,30})?|\.\d{1,30})(e[+-]?\d{1,2})?", re.ASCII | re.I)
_BOOLEANS = {"true": True, "false": False}
_ANSWERS = {"yes": 1, "no": 0}
_TYPE_NAMES = {str: "strings", int: "integers", bool: "booleans"}
_CONTINUOUS = (
    "This looks like a continuous column, and belated classifies. Choose another column as the "
    "label, or cut this one into classes."
)


class Labels(NamedTuple):
    classes: list[Label]
    codes: I64  # each row's place in `classes`; -1 where it has no label


def read_labels(table: Table, name: str, limit: int, known: Sequence[Label] = ()) -> Labels:
    """At most `limit` classes, spelled like the `known` ones that a model already has."""
    column = table.column(name, "for the label")
    if not (
        is_categorical(column) or column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Null)
    ):
        raise table.error(name, "these values cannot be labels. Use strings, integers or booleans.")
    values, rows = distinct(column)
    if len(values) > 8 * limit:  # too many to be spellings of `limit` classes
        raise _too_many(table, name, values.count(), limit)
    read = [_read_cell(value) if table.is_text else _read_typed(value) for value in values]
    for place, value in enumerate(read):
        if isinstance(value, float):
            row = int(np.argmax(rows == place))
            raise table.error(name, f"{value} is not a whole number. {_CONTINUOUS}", row)
    labels = [None if isinstance(value, float) else value for value in read]
    if table.is_text:
        labels = _unify(labels, known, table.place(name))
    classes = list(dict.fromkeys(label for label in labels if label is not None))
    if len(classes) > limit:
        raise _too_many(table, name, len(classes), limit)
    if known and classes and type(classes[0]) is not type(known[0]):
        found, wanted = _TYPE_NAMES[type(classes[0])], _TYPE_NAMES[type(known[0])]
        raise table.error(name, f"the labels are {found}. Convert them to the model's {wanted}.")
    code = {label: at for at, label in enumerate(classes)}
    codes = np.array([-1 if label is None else code[label] for label in labels], np.int64)
    return Labels(classes, codes.take(rows))


def as_label(value: object, classes: Sequence[Label], option: str) -> Label:
    """A class named in an option, in the type and spelling that `classes` have."""
    text = str(value).strip()
    if not classes:
        return value if isinstance(value, int) else _typed(text)
    for same in (str, lambda label: _identity(_typed(str(label)))):
        for label in classes:
            if same(label) == same(text):
                return label
    kind, identity = type(classes[0]), _identity(_typed(text))
    if kind is str:
        return text
    if isinstance(identity, int) and (kind is int or identity in (0, 1)):
        return kind(identity)
    raise ConfigError(
        f"{option} names the class {shown(value)}, but the labels are {_TYPE_NAMES[kind]}. "
        f"Write it like {shown(classes[0])}."
    )


def _too_many(table: Table, name: str, count: int, limit: int) -> Exception:
    problem = f"it has {count:,} different values, over the limit of {limit:,} classes."
    return table.error(name, f"{problem} {_CONTINUOUS}")


def _read_typed(value: Label | float | Decimal | None) -> Label | float | None:
    if not isinstance(value, float | Decimal):
        return value
    if math.isnan(value):
        return None
    return int(value) if math.isfinite(value) and value == int(value) else float(value)


def _read_cell(cell: str | None) -> Label | float | None:
    text = unicodedata.normalize("NFC", cell or "").strip()
    if text.lower() in MISSING and text.lower() not in ("none", "-"):
        return None
    return _read_typed(Decimal(text)) if _NUMBER.fullmatch(text) else _typed(text)


def _typed(text: str) -> Label:
    if _NUMBER.fullmatch(text) and isinstance(whole := _read_typed(Decimal(text)), int):
        return whole
    return _BOOLEANS.get(text.lower(), text)


def _identity(label: Label) -> str | int:
    """What the spellings of one class share. Single letters keep their case: 'a' and 'A'."""
    if not isinstance(label, str):
        return int(label)
    folded = unicodedata.normalize("NFKC", label).casefold()
    return label if len(label) == 1 else _ANSWERS.get(folded, folded)


def _unify(labels: list[Label | None], known: Sequence[Label], place: str) -> list[Label | None]:
    """Give each class its first spelling, and all classes one type."""
    present = [label for label in (*known, *labels) if label is not None]
    # "None" and "-" are classes beside "Mild" and "+", but gaps beside 0 and 1.
    gaps = {label for label in present if isinstance(label, str) and label.lower() in MISSING}
    if any(isinstance(_identity(label), str) for label in present if label not in gaps):
        gaps = set()
    first: dict[str | int, Label] = {}
    for label in present:
        if label not in gaps:
            first.setdefault(_identity(_typed(str(label))), label)
    kinds = [type(label) for label in first.values()]
    kind = str if str in kinds else bool if set(kinds) == {bool} else int
    if known and type(known[0]) is bool and set(first) <= {0, 1}:
        kind = bool
    unified: list[Label | None] = []
    for spelled in labels:
        if spelled is None or spelled in gaps:
            unified.append(None)
        else:
            unified.append(
                spelled if spelled in known and kind is str else first[_identity(spelled)]
            )
            if isinstance(spelled, str) and spelled != unified[-1]:
                message = f"{place}: the label {shown(spelled)} is read as {shown(unified[-1])}."
                warnings.warn(message, InputWarning, stacklevel=2)
    return [None if label is None else kind(label) for label in unified]

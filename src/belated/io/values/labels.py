"""Label columns as classes of one type."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from decimal import Decimal
from typing import NamedTuple, cast

import numpy as np
import polars as pl

from belated.core.arrays import I16, I64
from belated.core.errors import ConfigError, InputError, shown
from belated.core.label import Label
from belated.io.table import Table
from belated.io.values.cells import (
    MISSING,
    MISSING_OR_CLASS,
    TEXT_FORMULA,
    are_codes,
    distinct,
    is_categorical,
    is_number,
)
from belated.io.values.conventions import OwnMissing
from belated.io.values.numbers import are_numbers

_NUMBER = re.compile(r"[+-]?(\d{1,30}(\.\d{0,30})?|\.\d{1,30})(e[+-]?\d{1,2})?", re.ASCII | re.I)
_DECIMAL_COMMA = re.compile(r"^([+-]?\d+),(?=\d\d?$)")
_SPELLINGS_OF_A_CLASS = 8
_BOOLEANS = {"true": True, "false": False}
_ANSWERS = {"yes": 1, "no": 0}
_INITIALS = ({"y": 1, "n": 0}, {"t": 1, "f": 0})
_TYPE_NAMES = {str: "strings", int: "integers", bool: "booleans"}
_CONTINUOUS = (
    "This looks like a continuous column. To predict a number, add --task regression "
    '(task="regression"). Or choose another column as the label.'
)
_MANY_NUMERALS = 50  # classes that are numbers, beyond which they are more likely amounts


class Labels(NamedTuple):
    classes: list[Label]
    codes: I16  # each spelling's place in `classes`; -1 for one that is no label
    counts: I64  # the rows of each class, and last those with no label
    notes: list[str]
    has_amounts: bool = False  # the classes are then only kinds of amounts


class LabelReader:
    """One label column. Chunks give spellings, and `infer_classes` maps them to classes."""

    def __init__(self, missing: OwnMissing, limit: int, is_text: bool = False) -> None:
        """With `is_text`, even typed strings are read as a text file's cells."""
        self.missing, self._limit, self.is_text = missing, limit, is_text
        self._places: dict[tuple[type, Label | None], int] = {}  # by type too, as 1 == True
        self._counts: Counter[int] = Counter()
        self._firsts: list[str] = []  # each spelling's first cell, in the order of the rows
        self._where = ""
        self._blanked = 0

    def read(self, table: Table, name: str) -> I16:
        """Each row's spelling, as a place in `Labels.codes`."""
        column, self._where = table.columns[name], table.place(name)
        if not (is_categorical(column) or is_number(column)):
            remedy = "Use strings, integers or booleans."
            raise table.error(name, f"these values cannot be labels. {remedy}")
        self.is_text |= table.is_text
        values, rows = distinct(column)
        self._check_count(values.count(), _SPELLINGS_OF_A_CLASS, "at least ")
        places = []
        for at, (value, count) in enumerate(zip(values, np.bincount(rows).tolist(), strict=True)):
            label = None if value is None else read_spelling(value, self.is_text)
            if label is not None and self.missing.holds(value, label):
                label, self._blanked = None, self._blanked + count
            if (type(label), label) not in self._places:
                place = table.place(name, int(np.argmax(rows == at)))
                if isinstance(label, float):
                    raise InputError(f"{place}: {label} is not a whole number. {_CONTINUOUS}")
                self._places[type(label), label] = len(self._places)
                self._firsts.append(f"{place}: the label {shown(value)}")
            places.append(self._places[type(label), cast("Label | None", label)])
            self._counts[places[-1]] += count
        self._check_count(len(self._places), _SPELLINGS_OF_A_CLASS, "at least ")
        return np.array(places, np.int16).take(rows)

    def infer_classes(self, known: Sequence[Label] = ()) -> Labels:
        """The classes, spelled like the `known` ones that a model already has."""
        spelled = labels = [label for _, label in self._places]
        if self.is_text or len({type(label) for label in labels} - {type(None)}) > 1:
            labels = unify(spelled, known)
        classes = list(dict.fromkeys(label for label in labels if label is not None))
        self._check_count(len(classes))
        if known and classes and type(classes[0]) is not type(known[0]):
            found, wanted = _TYPE_NAMES[type(classes[0])], _TYPE_NAMES[type(known[0])]
            problem = f"the labels are {found}. Convert them to the model's {wanted}."
            raise InputError(f"{self._where}: {problem}")
        code = {label: at for at, label in enumerate(classes)}
        codes = np.array([-1 if label is None else code[label] for label in labels], np.int16)
        counts = np.zeros(len(classes) + 1, np.int64)
        np.add.at(counts, codes, [self._counts[at] for at in range(codes.size)])
        notes = [
            f"{self._where}: the label {shown(written)} is read as {shown(label)}."
            for written, label in zip(spelled, labels, strict=True)
            if isinstance(written, str) and label is not None and written != label
        ]
        firsts: dict[str | int, Label] = {}
        for label in classes:  # typed ones, which are left as they are
            if (first := firsts.setdefault(_identity(_typed(str(label).strip())), label)) != label:
                notes.append(
                    f"{self._where}: {shown(first)} and {shown(label)} are two classes. "
                    "If they are one, spell them alike."
                )
        is_many = not known and len(classes) > _MANY_NUMERALS
        if is_many and are_numbers(pl.Series([*map(str, classes)])):
            notes.append(
                f"{self._where}: each of its {len(classes):,} different numbers is a class. If "
                "they are counts or amounts, add --task regression. If not, list them in --classes."
            )
        if self._blanked:
            notes.append(blanked_note(self._where, self._blanked))
        return Labels(classes, codes, counts, notes)

    def declared_classes(self, names: Sequence[object]) -> list[Label]:
        """The classes that `--classes` names, in this column's type."""
        found = self.infer_classes().classes
        if self.is_text and found and isinstance(found[0], str):
            return [str(name).strip() for name in names]  # a file's cells are then read like these
        return as_classes(names, found)

    def check_among(self, labels: Labels, declared: Sequence[Label]) -> None:
        """Refuse the first cell whose label is not a declared class."""
        others = [code for code, label in enumerate(labels.classes) if label not in declared]
        if spellings := np.flatnonzero(np.isin(labels.codes, others)).tolist():
            cell, count = self._firsts[spellings[0]], labels.counts[others].sum()
            raise InputError(
                f"{cell} is not one of the classes, {shown([*declared], 200)}. Correct it, or add "
                f"it to a new model's --classes. Rows with such a label: {count:,}."
            )

    def _check_count(self, count: int, per_class: int = 1, roughly: str = "") -> None:
        if count > per_class * self._limit:
            problem = f"{count:,} different values, over the limit of {self._limit:,} classes."
            raise InputError(f"{self._where}: it has {roughly}{problem} {_CONTINUOUS}")


def blanked_note(where: str, count: int) -> str:
    return (
        f"{where}: --missing leaves {count:,} of the rows without a label. "
        "To keep it to one column, write --missing COLUMN=VALUE."
    )


def as_label(value: object, classes: Sequence[Label], option: str) -> Label:
    """A class named in an option, in the type and spelling that `classes` have."""
    text = str(value).strip()
    if not classes:
        return value if isinstance(value, int) else _typed(text)
    identities = _identities([*classes, text])
    kind, identity = type(classes[0]), identities[text]
    alike = [label for label in classes if str(label) == text]
    if alike := alike or [label for label in classes if identities[label] == identity]:
        return alike[0]
    if kind is str:
        return text
    if isinstance(identity, int) and (kind is int or identity in (0, 1)):
        return kind(identity)
    raise ConfigError(
        f"{option} names the class {shown(value)}, but the labels are {_TYPE_NAMES[kind]}. "
        f"Write it like {shown(classes[0])}."
    )


def as_classes(names: Sequence[object], classes: Sequence[Label]) -> list[Label]:
    """The names in `--classes`, in the type and spelling that `classes` have."""
    named = [as_label(name, classes, "--classes") for name in names]
    return named if len(set(map(type, named))) == 1 else [str(name).strip() for name in names]


def read_spelling(value: Label | float | Decimal, is_text: bool) -> Label | float | None:
    """None for a missing value, and a float for a number that cannot be a class."""
    if isinstance(value, float | Decimal):
        if math.isnan(value):
            return None
        return int(value) if math.isfinite(value) and value == int(value) else float(value)
    if not (is_text and isinstance(value, str)):
        return value
    text = re.sub(TEXT_FORMULA, r"\1", unicodedata.normalize("NFC", value).strip())
    if text.lower() in MISSING and text.lower() not in MISSING_OR_CLASS and text != "NA":
        return None
    number = _DECIMAL_COMMA.sub(r"\1.", text.replace("\u2212", "-"))
    return read_spelling(Decimal(number), False) if _NUMBER.fullmatch(number) else _typed(text)


def _typed(text: str) -> Label:
    if _NUMBER.fullmatch(text) and isinstance(whole := read_spelling(Decimal(text), False), int):
        return whole
    return _BOOLEANS.get(text.lower(), text)


def _identity(label: Label) -> str | int:
    """What the spellings of one class share. Single letters keep their case: 'a' and 'A'."""
    if not isinstance(label, str):
        return int(label)
    folded = unicodedata.normalize("NFKC", label).casefold()
    folded = folded.removesuffix(".") if folded[:-1].strip(".") else folded
    return label if len(label) == 1 else _ANSWERS.get(folded, folded)


def _identities(labels: Sequence[Label]) -> dict[Label, str | int]:
    """Y and N, or T and F, are answers too, if no other label is a word."""
    identities = {label: _identity(_typed(str(label))) for label in labels}
    for initials in _INITIALS:
        read = {label: initials.get(str(its).lower(), its) for label, its in identities.items()}
        if set(read.values()) <= {0, 1}:
            return read
    return identities


def unify(labels: list[Label | None], known: Sequence[Label]) -> list[Label | None]:
    """Give each class its first spelling, and all classes one type."""
    present = [label for label in (*known, *labels) if label is not None]
    gaps = {label for label in present if isinstance(label, str) and label.lower() in MISSING}
    others = [label for label in present if label not in gaps]
    # "None" and "-" are classes beside "Mild" and "+", but gaps beside 0 and 1.
    if any(isinstance(_identity(label), str) for label in others):
        gaps &= set() if are_codes(others) else {"NA"}
    identities = _identities([label for label in present if label not in gaps])
    first: dict[str | int, Label] = {}
    for label in present:
        if label not in gaps:
            first.setdefault(identities[label], label)
    kinds = [type(label) for label in first.values()]
    kind = str if str in kinds else bool if set(kinds) == {bool} else int
    if known and type(known[0]) is bool and set(first) <= {0, 1}:
        kind = bool
    unified = (
        label
        if label is None or (label in known and kind is str)
        else first.get(identities.get(label, ""))
        for label in labels
    )
    return [None if label is None else kind(label) for label in unified]

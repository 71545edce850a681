"""What a model knows of how its values are written: declared, or decided by a file's reader."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import date, time, timedelta
from functools import cache, cached_property, partial
from importlib import import_module
from types import ModuleType
from typing import Any, Self

import numpy as np

from belated.core.errors import InputError, require
from belated.core.label import Label
from belated.core.tags import LISTS, tags_of_list, tags_of_text
from belated.core.values import (
    AS_CATEGORIES,
    AS_TEXT,
    ColumnRule,
    IdRule,
    category_text,
    is_gap,
    plain_id,
)
from belated.engine.inputs.hashes import id_hash
from belated.engine.inputs.single import as_number
from belated.engine.inputs.times import read_time

_NUMBERS = frozenset((float, int, bool, type(None)))
_TIMES = (date, time, timedelta, np.datetime64, np.timedelta64)
_MARKS = {".": "dot", ",": "comma"}
_ORDERS = (None, "none", "dmy", "mdy", "ymd")


@dataclass(frozen=True)
class Schema:
    """Where it has no rule, values are taken as they come."""

    columns: Mapping[str, ColumnRule] = field(default_factory=dict)
    others: ColumnRule | None = None  # for the features that are not among `columns`
    ids: IdRule | None = None
    labels: ColumnRule | None = None
    times: Mapping[str, ColumnRule] = field(default_factory=dict)  # for a resumed replay

    def declaring(self, codes: Iterable[str], texts: Iterable[str] = ()) -> Self:
        declared = dict.fromkeys(codes, AS_CATEGORIES) | dict.fromkeys(texts, AS_TEXT)
        return replace(self, columns={**declared, **self.columns})

    def rule(self, name: str) -> ColumnRule | None:
        return self.columns.get(name, self.others)

    @property
    def is_from_a_reader(self) -> bool:
        return self.labels is not None

    @cached_property
    def has_feature_rules(self) -> bool:
        return bool(self.columns or self.others)

    @cached_property
    def missing_labels(self) -> tuple[float, ...]:
        """The numbers that stand for no label."""
        return self.labels.missing_numbers if self.labels else ()

    @cached_property
    def id_hash(self) -> Callable[[object], int]:
        return _typed_id_hash if self.ids is None else partial(_spellings().hash_id, self.ids)

    def features(self, features: Mapping[str, Any]) -> Mapping[str, Any]:
        """A row's values as numbers, categories and None."""
        if type(features) is not dict and not isinstance(features, Mapping):
            return features  # for the inbox to refuse
        row, columns, others = {**features}, self.columns, self.others
        for name, value in row.items():
            if (rule := columns.get(name, others)) and (
                type(value) not in _NUMBERS or rule.is_categorical or rule.missing_numbers
            ):
                row[name] = read_value(name, rule, value)
        return row

    def label(self, label: object, classes: list[Label]) -> object:
        """The class that it spells, which may be a new one; None if it stands for no label."""
        return (
            label if self.labels is None else _spellings().read_label(self.labels, label, classes)
        )

    def amount(self, label: object) -> object:
        """The number that it spells, if it does; None if it stands for no label."""
        return label if self.labels is None else _spellings().read_amount(self.labels, label)

    def header(self) -> dict[str, Any]:
        """What a snapshot or a journal holds of it."""
        return {
            "columns": _grouped(self.columns),
            "others": self.others and self.others._asdict(),
            "ids": self.ids and self.ids._asdict(),
            "labels": self.labels and self.labels._asdict(),
            "times": _grouped(self.times),
        }

    @classmethod
    def from_header(cls, header: Mapping[str, Any] | None) -> Self:
        """Raises KeyError, TypeError or ValueError if it is not one."""
        if header is None:
            return cls()
        others, ids, labels = header["others"], header["ids"], header["labels"]
        require(ids is None or 0 <= ids["width"] <= 1024, "width of ids")
        return cls(
            _ungrouped(header["columns"]),
            None if others is None else _rule(others),
            None if ids is None else IdRule(**ids),
            None if labels is None else _rule(labels),
            _ungrouped(header["times"]),
        )

    def describe(self) -> dict[str, Any] | None:
        """For `stats()`."""
        if self == Schema():
            return None
        ids, labels = self.ids, self.labels
        return {
            "features": {name: _described(self.columns[name]) for name in sorted(self.columns)},
            "ids": ids and {"width": ids.width or None},
            "labels": labels
            and {"exact": not labels.is_text, "missing": [*labels.missing_words]}
            | ({"decimal": "comma"} if labels.decimal == "," else {}),
        }


def read_value(name: str, rule: ColumnRule | None, value: object) -> float | str | None:
    """One value of a feature, as the column's reader would have read it."""
    if isinstance(value, LISTS):
        return tags_of_list(name, value)
    if rule is not None and rule.kind == "text":
        text = read_value(name, rule._replace(kind="category"), value)
        return tags_of_text(text) if isinstance(text, str) else None
    if rule is None:
        return value if value is None or isinstance(value, str) else as_number(name, value)
    if isinstance(value, str):
        if rule.is_text:
            return _spellings().read_cell(name, rule, value)  # type: ignore[no-any-return]
        return None if rule.missing_words and value.strip().lower() in rule.missing_words else value
    if is_gap(value):
        return None
    if not rule.is_categorical:
        number = _seconds(value) if isinstance(value, _TIMES) else as_number(name, value)
        return None if number in rule.missing_numbers else number
    if isinstance(value, dict):
        as_number(name, value)  # refuses it
    text = category_text(value)
    return None if text is None else read_value(name, rule, text)


def _seconds(value: Any) -> float | None:
    if value != value:  # NaT
        return None
    if isinstance(value, time):
        return (value.hour * 3600 + value.minute * 60 + value.second) + value.microsecond / 1e6
    if isinstance(value, timedelta | np.timedelta64):
        return float(np.timedelta64(value) / np.timedelta64(1, "s"))
    return read_time(value)[1]


def _typed_id_hash(id: object) -> int:
    try:
        return id_hash(id)
    except InputError:
        pass
    return id_hash(plain_id(id))


@cache
def _spellings() -> ModuleType:
    """It shares the readers' patterns, which load polars. A model with no schema does without."""
    return import_module("belated.engine.inputs.spellings")


def _grouped(rules: Mapping[str, ColumnRule]) -> list[tuple[dict[str, Any], list[str]]]:
    names: dict[ColumnRule, list[str]] = {}
    for name, rule in rules.items():
        names.setdefault(rule, []).append(name)
    return [(rule._asdict(), its) for rule, its in names.items()]


def _ungrouped(groups: Iterable[Any]) -> dict[str, ColumnRule]:
    rules = ((_rule(fields), names) for fields, names in groups)
    return {str(name): rule for rule, names in rules for name in names}


def _rule(fields: Mapping[str, Any]) -> ColumnRule:
    words, numbers = map(str, fields["missing_words"]), map(float, fields["missing_numbers"])
    rule = ColumnRule(**fields)._replace(missing_words=(*words,), missing_numbers=(*numbers,))
    is_known = rule.decimal in (None, *_MARKS) and rule.date_order in _ORDERS
    require(is_known and isinstance(rule.date_pattern, str | None), "rule for a column")
    return rule


def _described(rule: ColumnRule) -> dict[str, Any]:
    """Its type, and whatever else is not as in JSON."""
    order = None if rule.date_order == "none" else rule.date_order
    details = {
        "decimal": rule.kind == "number" and rule.decimal == "," and _MARKS[rule.decimal],
        "format": rule.kind == "date" and (rule.date_pattern or order),
        "missing": [*rule.missing_words],
        "na_is_category": rule.na_is_code,
    }
    return {"type": rule.kind} | {name: value for name, value in details.items() if value}

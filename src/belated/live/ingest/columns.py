"""From typed events to columns, which a model takes faster than it takes them singly."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import chain
from operator import itemgetter
from types import NoneType
from typing import Any

import numpy as np

from belated.core.arrays import F64
from belated.core.errors import BelatedError
from belated.core.tags import Tags
from belated.core.values import ColumnRule
from belated.engine.inputs.events import Answers, Events, FeatureTable
from belated.engine.inputs.hashes import id_hash, text_code
from belated.engine.inputs.labels import CENSORED, Censored
from belated.engine.inputs.questions import Prediction
from belated.engine.inputs.schema import Schema, read_value
from belated.engine.inputs.times import read_time
from belated.engine.inputs.weights import read_weight
from belated.live.ingest.events import Event
from belated.live.ingest.times import Moment

_NUMBERS, _TEXTS = {float, int, bool, NoneType}, {str, Tags, NoneType}
_LABELS: tuple[set[type], ...] = ({str}, {int}, {bool}, {float}, {NoneType}, set())
_MAX_CELLS_PER_VALUE = 4  # a sparser table is not worth making
_WORTH_COLUMNS = 32  # events


def to_columns(events: Sequence[Event], times: Sequence[Moment], schema: Schema) -> Events | None:
    """None if they are too few to gain by it, or any is odd enough to need applying singly."""
    if len(events) < _WORTH_COLUMNS:
        return None
    is_label = np.array([event.features is None for event in events])
    labels = [CENSORED if it.censored else it.label for it in events if it.features is None]
    if {*map(type, labels)} - {Censored} not in _LABELS:
        return None
    try:
        hash_of = id_hash if schema.ids is None else schema.id_hash  # all are strings or integers
        hashes = np.fromiter(map(hash_of, [event.id for event in events]), np.uint64)
        first = read_time(times[0])  # often one stamp serves all
        kinds, moments = zip(
            *[first if t is times[0] else read_time(t) for t in times], strict=True
        )
        given = [event.weight for event in events if event.features is not None]
        weights = None if given.count(None) == len(given) else np.array([*map(read_weight, given)])
        table = _table([event.features for event in events if event.features is not None], schema)
    except (BelatedError, OverflowError):
        return None
    if table is None or kinds.count(kinds[0]) < len(kinds):
        return None
    places = {label: at for at, label in enumerate(dict.fromkeys(labels))}
    sources = np.cumsum(~is_label) - 1
    sources[is_label] = [places[label] for label in labels]
    clock = np.array(moments, float)
    return Events(
        is_label, hashes, clock, sources, kinds[0], table, [*places], weights, has_raw_labels=True
    )


def predictions_of(events: Events, answers: Answers) -> list[Prediction | None]:
    """What `observe` or `label` would have returned for each event."""
    predictions = answers.predictions()
    return [None if is_label else next(predictions) for is_label in events.is_label.tolist()]


def _by_name(rows: list[dict[str, Any]]) -> Mapping[str, Sequence[Any]] | None:
    """None if they would be mostly empty."""
    names = [*rows[0]] if rows else []
    if len(names) > 1 and {*map(len, rows)} == {len(names)}:
        with suppress(KeyError):  # usually every row has the same names
            return dict(zip(names, zip(*map(itemgetter(*names), rows), strict=True), strict=True))
    names = [*dict.fromkeys(chain.from_iterable(rows))]
    if len(names) * len(rows) > _MAX_CELLS_PER_VALUE * sum(map(len, rows)):
        return None
    return {name: [row.get(name) for row in rows] for name in names}


def _table(rows: list[dict[str, Any]], schema: Schema) -> FeatureTable | None:
    if (columns := _by_name(rows)) is None:
        return None
    names = [*columns]
    values: F64 = np.empty((len(names), len(rows)))
    is_text = np.zeros(len(names), bool)
    categories: list[str] = []
    for at, (name, column) in enumerate(columns.items()):
        types, rule = {*map(type, column)}, schema.rule(name)
        if list in types or (
            rule and (str in types or rule.is_categorical or rule.missing_numbers)
        ):
            column = _read(name, rule, column, types)
            types = {*map(type, column)}
        if types <= _NUMBERS:
            values[at] = column
        elif types <= _TEXTS:
            codes = {text: text_code(text) for text in {*column} if text is not None}
            categories += codes
            values[at], is_text[at] = [codes.get(text, math.nan) for text in column], True
        else:
            return None
    return FeatureTable(names, is_text, values, categories)


def _read(name: str, rule: ColumnRule | None, column: Sequence[Any], types: set[type]) -> list[Any]:
    if not types <= _TEXTS:
        return [read_value(name, rule, value) for value in column]
    read = {text: read_value(name, rule, text) for text in {*column}}
    return [*map(read.get, column)]

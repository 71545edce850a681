"""A log of the service's events: features, labels and censorings, each on a line of its own."""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import polars as pl

from belated.core.arrays import U64
from belated.core.errors import InputError, shown
from belated.engine.inputs.hashes import text_hashes
from belated.evaluate.external_sort import TempSpace
from belated.evaluate.reading.columns import Columns
from belated.evaluate.reading.ends import EndReader
from belated.evaluate.reading.logs import Known, Log
from belated.evaluate.reading.nested import EVENT_FIELDS, FEATURES, spread
from belated.io.read import TableSource
from belated.io.table import Table, first_true
from belated.io.values.cells import blank_out, is_categorical, is_number, nulls
from belated.io.values.conventions import Conventions
from belated.io.values.features import has_lists, numbers_and_strings

_FIELD = "$."  # before each field's name, as in JSONPath, since a feature may have the same name
_NAMED_KEYS = 3


def peek(source: TableSource) -> tuple[Table, TableSource]:
    """The first chunk that has more than labels, or else the last; and the source, to read on."""
    tables = source.read()
    table = first = next(tables)
    while _has_only_labels(table) and (later := next(tables, None)):
        table = later
    begun = [chain([first], tables)] if table is first else []  # so nothing is parsed twice
    return table, replace(source, read=lambda: begun.pop() if begun else source.read())


def _has_only_labels(table: Table) -> bool:
    names = {name for name, column in table.columns.items() if column.null_count() < table.height}
    return table.separator is None and "id" in names and names <= {*EVENT_FIELDS} - {FEATURES}


def are_label_events(table: Table, features: Sequence[str]) -> bool:
    """Not if the model has a feature such as "weight", and these are its rows."""
    return table.is_text and _has_only_labels(table) and not any(map(table.resolve, features))


def names_event_fields(columns: Columns) -> bool:
    """Whether the flags leave each field of an event its meaning."""
    own = {"id": "id", "label": "label", "event_time": "time", "label_time": "time"}
    own |= {"weight": "weight", "feature_time": "time"}
    is_own = all(getattr(columns, role) in (None, field) for role, field in own.items())
    return is_own and columns.censor_time is None


class EventLog(Log):
    """Its frames have a line for each event, and these columns beside those of any log:

    - "has_features", "is_censoring", "key_hash", and "identity", which an event's retries share;
    - the times that are numbers in "feature_time", and the others in "event_time".
    """

    is_nested = True

    def __init__(
        self,
        source: TableSource,
        named: Columns,
        key: str | None,
        conventions: Conventions,
        known: Known,
        space: TempSpace,
    ) -> None:
        self._ignore, self._key = named.ignore, key
        self.keys: dict[str, None] = {}  # the first few in the input
        ignore = [*named.ignore, *(_FIELD + field for field in EVENT_FIELDS)]
        columns = replace(named, event_time=None, label_time=None, feature_time=None)
        columns = replace(columns, label="$.label", id="$.id", weight="$.weight", ignore=ignore)
        events = replace(source, read=lambda: self._events(source))
        super().__init__(events, columns, conventions, known, space, has_rows=True, has_labels=True)

    def read(self) -> None:
        self.feature_events = 0
        super().read()
        if self._key is not None and not self.height:
            listed = ", ".join(map(shown, self.keys))
            raise InputError(f"{self.name} has no key {shown(self._key)}. Give one like {listed}.")
        self.times = {part: reader for part, reader in self.times.items() if reader.form}
        for reader in self.times.values():  # the service converts no number
            reader.given_unit = reader.given_unit or ("s" if reader.unit == "s" else "plain")

    @property
    def rows(self) -> int:
        return self.feature_events

    @property
    def has_several_keys(self) -> bool:
        return self._key is None and len(self.keys) > 1

    def _events(self, source: TableSource) -> Iterator[Table]:
        for whole in source.read():
            ignored = set(filter(None, map(whole.resolve, self._ignore)))
            for name in whole.columns.keys() - {*EVENT_FIELDS, *ignored}:
                remedy = 'Put it among the "features", or leave it out with --ignore.'
                raise whole.error(name, f"an event has no such field. {remedy}")
            for table, features in spread(whole):
                columns = {name: table.columns[name] for name in ignored} | features
                fields = _fields(table, ignored, self._columns.has_label)
                table = replace(table, columns=columns | fields)
                keys = table.columns["$.key"]
                if len(self.keys) < _NAMED_KEYS:
                    self.keys |= dict.fromkeys(keys.unique(maintain_order=True).head(_NAMED_KEYS))
                yield table if self._key is None else _chosen(table, keys == self._key)

    def _labels(self, table: Table) -> dict[str, Any]:
        if not isinstance(self.labels, EndReader):
            return super()._labels(table)
        is_end = ~(table.columns["$.features"] | table.columns["$.censored"])
        return {"code": self.labels.read(is_end.to_numpy())}

    def _rows(self, table: Table) -> dict[str, Any]:
        fields, times = table.columns, table.columns["$.time"]
        self.feature_events += int(fields["$.features"].sum())
        are_numbers = pl.repeat(False, table.height, eager=True)
        if times.dtype == pl.String:
            are_numbers = times.cast(pl.Float64, strict=False).is_not_null()
        weights = fields["$.weight"]
        filled = weights.fill_null("1" if weights.dtype == pl.String else 1.0)
        read = super()._rows(replace(table, columns=fields | {"$.weight": filled}))
        # A later part that has no weight keeps its row's.
        read["weight"] = np.where(weights.is_null().to_numpy(), np.nan, read["weight"])
        for part, is_other in {"event_time": are_numbers, "feature_time": ~are_numbers}.items():
            chunk = replace(table, columns={"$.time": blank_out(times, is_other)})
            read[part] = self._time(part, chunk)
        keys = fields["$.key"].cast(pl.Binary).to_list()
        key_hashes = text_hashes(keys) if any(keys) else text_hashes([b""]).repeat(table.height)
        ignored = set(map(table.resolve, self._ignore))
        compared = {name: its for name, its in fields.items() if name not in ignored}
        if self._columns.has_amounts and (labels := fields["$.label"]).dtype == pl.String:
            numbers = labels.cast(pl.Float64, strict=False)  # 12 is 12.0
            compared["$.label"] = numbers.cast(pl.String).fill_null(labels)
        identity = _hashes(compared)
        named = _hashes({name: fields[name] for name in ("$.key", "$.event_id")})
        return read | {
            "has_features": fields["$.features"],
            "is_censoring": fields["$.censored"],
            "key_hash": key_hashes,
            "identity": np.where(fields["$.event_id"].is_null().to_numpy(), identity, named),
        }


def _fields(table: Table, ignored: set[str], takes_labels: bool) -> dict[str, pl.Series]:
    """Every field of the events, with the values that stand for its absence filled in."""
    given = {name: its for name, its in table.columns.items() if name not in ignored}
    fields = {name: given.get(name, nulls(table.height, pl.Null)) for name in EVENT_FIELDS}
    for name in ("censored", "time", "weight", "key", "event_id"):
        if fields[name].dtype.is_nested() or fields[name].dtype == pl.Object:
            raise table.error(name, "lists and objects have no place here. Give one value.")
    has_features, has_label = fields[FEATURES].is_not_null(), fields["label"].is_not_null()
    is_censoring = (fields["censored"].cast(pl.String) == "true").fill_null(False)
    if not takes_labels:
        if (row := first_true(has_label)) is not None:
            raise table.error("label", 'a duration has no value. End it with "label": null.', row)
        has_label = ~has_features & ~is_censoring
    if (row := first_true(is_censoring == (has_features | has_label))) is not None:
        problem = 'an event needs features or a label, or else "censored": true. Correct the line.'
        raise table.error(FEATURES, problem, row)
    fields |= {
        FEATURES: has_features,
        "censored": is_censoring,
        "key": fields["key"].cast(pl.String).fill_null(""),
    }
    return {_FIELD + name: column for name, column in fields.items()}


def _chosen(table: Table, mask: pl.Series) -> Table:
    rows = mask.arg_true()
    columns = {name: column.gather(rows) for name, column in table.columns.items()}
    lines = None if table.lines is None else table.lines[rows.to_numpy()]
    return replace(table, columns=columns, height=len(rows), lines=lines)


def _hashes(columns: dict[str, pl.Series]) -> U64:
    """Of each row's cells, whatever their order and the empty columns beside them."""
    total = np.zeros(len(columns["$.key"]), np.uint64)
    for name, column in columns.items():
        for part in _comparable(column, is_field=name.startswith(_FIELD)):
            hashes = part.hash().to_numpy() * np.uint64(2 * zlib.crc32(name.encode()) + 1)
            total += hashes * part.is_not_null().to_numpy()
    return total


def _comparable(column: pl.Series, is_field: bool) -> Sequence[pl.Series]:
    """A feature's numbers and its strings, in types that do not depend on the chunk."""
    if has_lists(column):
        cells = (repr(it) if type(it) is list else it for it in column.to_list())
        column = pl.Series([*cells], dtype=pl.Object)
    if column.dtype == pl.Object:
        return numbers_and_strings(column) or ()
    if is_categorical(column):
        return [column.cast(pl.String)]
    if is_number(column) and not is_field:
        return [column.cast(pl.Float64)]
    return [column] if column.count() else []

"""Tables as the events that single calls would make of their rows."""

import math
import os
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from belated.core.arrays import F64, U64
from belated.core.errors import InputError
from belated.core.values import ColumnRule
from belated.engine.inputs.events import Answers, Events, FeatureTable, TimeKind
from belated.engine.inputs.hashes import integer_hashes
from belated.engine.inputs.labels import MAX_AMOUNT, Censored, plain_amount, plain_label
from belated.engine.inputs.schema import Schema, read_value
from belated.engine.inputs.tables import answer_columns, feature_table, row_weights
from belated.engine.inputs.times import read_time
from belated.engine.inputs.weights import read_weight
from belated.io.layout import Layout
from belated.io.read import open_table
from belated.io.table import Table
from belated.io.values.amounts import as_floats
from belated.io.values.cells import blank_out, distinct, is_categorical, is_number
from belated.io.values.features import Categories, Feature, is_unread
from belated.io.values.times import seconds
from belated.io.values.timestamps import in_seconds, like_the_first

_ALL_AT_ONCE = 1 << 40  # bytes a chunk


class FrameReader:
    def __init__(self, table: Any, schema: Schema, numbers: Callable[[], list[str]]) -> None:
        """`numbers` gives the features that the model knows as numbers, which they remain."""
        if isinstance(table, str | os.PathLike) or callable(getattr(type(table), "seek", None)):
            raise InputError(
                "The table is a file. Give a polars, pandas or Arrow table, or use belated.replay."
            )
        with open_table(table, Layout(), chunk_bytes=_ALL_AT_ONCE) as source:
            first, *others = source.chunks()
        coded = [it for it in source.categorical if it in first.columns]
        coded = [it for it in coded if not (is_categorical(first.columns[it]) or schema.rule(it))]
        self.codes = sorted({*coded} - {*(numbers() if coded else ())})  # that the schema lacks
        self._schema = schema.declaring(self.codes)
        self._table = Table.of(
            first.source,
            (
                (name, pl.concat([column, *(its.columns[name] for its in others)]))
                for name, column in first.columns.items()
            ),
        )

    def features(self, others: Collection[str | None] = ()) -> FeatureTable:
        table = self._table
        taken = {table.resolve(name) for name in others if name is not None}
        names = [name for name in table.columns if name not in taken]
        features = {name: read_feature(table, name, self._schema.rule(name)) for name in names}
        return feature_table(features, table.height)

    def observations(self, id: str, time: str | None, weight: str | None) -> Events:
        ids, (kind, times), rows = self._id_hashes(id), self._times(time), self._table.height
        weights = None if weight is None else self._weights(weight)
        table = self.features((id, time, weight))
        return Events(np.zeros(rows, bool), ids, times, np.arange(rows), kind, table, [], weights)

    def labels(self, id: str, label: str, time: str | None) -> Events:
        ids, (kind, times), rows = self._id_hashes(id), self._times(time), self._table.height
        self._table.column(label, "for the label")
        places: dict[Any, int] = {}  # with the type, since 1 == True
        read = self._table.each(label, self._checked_label)
        sources = np.array(
            [places.setdefault((type(it), it), len(places)) for it in read], np.int64
        )
        labels = [label for _, label in places]
        return Events(
            np.ones(rows, bool),
            ids,
            times,
            sources,
            kind,
            feature_table({}, 0),
            labels,
            has_raw_labels=True,
        )

    def amounts(self, id: str, label: str, time: str | None) -> Events:
        events, schema = self.alike(id, None, time), self._schema
        column = self._table.column(label, "for the label")
        amounts = as_floats(column).to_numpy() + 0.0 if is_number(column) else np.array([np.nan])
        if (
            not (np.abs(amounts) <= MAX_AMOUNT).all()
            or np.isin(amounts, schema.missing_labels).any()
        ):
            amounts = np.array(self._table.each(label, lambda it: plain_amount(schema.amount(it))))
        return replace(events, sources=np.arange(amounts.size), labels=amounts)

    def alike(self, id: str, label: Censored | None, time: str | None) -> Events:
        """The same label for every row: a censoring, or the end of a duration."""
        ids, (kind, times), rows = self._id_hashes(id), self._times(time), self._table.height
        sources, table = np.zeros(rows, np.int64), feature_table({}, 0)
        return Events(np.ones(rows, bool), ids, times, sources, kind, table, [label])

    def answered(self, answers: Answers, id: str | None) -> pl.DataFrame:
        ids = {} if id is None else {"id": self._table.column(id, "for the id")}
        return pl.DataFrame(ids | answer_columns(answers))

    def _checked_label(self, label: Any) -> Any:
        """Only the model can tell which class it spells, but here a refusal has its row."""
        if self._schema.labels is None:
            return plain_label(label)
        plain_label(self._schema.label(label, ["any word"]))
        return label

    def _id_hashes(self, name: str) -> U64:
        column = self._table.column(name, "for the id")
        if column.dtype.is_integer() and not (self._schema.ids and self._schema.ids.width):
            integers = column.cast(pl.Int64, strict=False)
            if not integers.has_nulls():
                return integer_hashes(integers.to_numpy())
        return np.array(self._table.each(name, self._schema.id_hash), np.uint64)

    def _times(self, name: str | None) -> tuple[TimeKind, F64]:
        if name is None:
            return TimeKind.ROWS, np.zeros(self._table.height)
        column = self._table.column(name, "for the time")
        if isinstance(column.dtype, pl.Datetime) and not column.has_nulls():
            return TimeKind.AWARE if column.dtype.time_zone else TimeKind.NAIVE, seconds(column)
        read = self._table.each(name, read_time)
        kind = read[0][0] if read else TimeKind.ROWS
        for row, (its_kind, _) in enumerate(read):
            if its_kind is not kind:
                problem = f"the first row's time is one of {kind.value}, and this one is not."
                if TimeKind.ROWS in (kind, its_kind):
                    problem = "only some rows have a time."
                raise self._table.error(name, f"{problem} Give every row the same kind.", row)
        return kind, np.array([time for _, time in read], np.float64)

    def _weights(self, name: str) -> F64:
        column = self._table.column(name, "for the weight")
        if _is_plain_number(column):
            return row_weights(self._table, name, column.cast(pl.Float64))
        return np.array(self._table.each(name, read_weight), np.float64)


def _is_plain_number(column: pl.Series) -> bool:
    """Polars and Python may round a decimal to different floats."""
    return is_number(column) and not column.dtype.is_decimal()


def read_feature(table: Table, name: str, rule: ColumnRule | None) -> Feature:
    """What single calls make of each of a column's values, but quickly."""
    column = table.columns[name]
    if is_unread(column):
        problem = "objects, and lists that are not of strings, cannot be features."
        raise table.error(name, f"{problem} Spread them over plain columns.")
    if is_categorical(column) and not (
        rule and (rule.is_text or rule.missing_words or rule.kind == "text")
    ):
        return Feature(None, Categories.of(column))
    numbers = _quick_numbers(column, rule)
    if numbers is not None and rule is not None and rule.missing_numbers:
        numbers = numbers.set(numbers.is_in(rule.missing_numbers).fill_null(False), math.nan)
    if numbers is not None and numbers.null_count() == column.null_count():
        return Feature(numbers, None)
    if numbers is not None:
        column = blank_out(column, numbers.is_not_null())
    is_python = column.dtype == pl.Object or column.dtype.is_nested()
    values, places = (column, np.arange(len(column))) if is_python else distinct(column)
    read: list[float | str | None] = []
    try:
        cells = values.to_numpy() if values.dtype == pl.Float32 else values.to_list()
        read.extend(map(partial(read_value, name, rule), cells))
    except InputError as error:
        raise table.error(name, str(error), int(np.argmax(places == len(read)))) from error
    texts = [it if isinstance(it, str) else None for it in read]
    rest = np.array([None if isinstance(it, str) else it for it in read], np.float64)
    others = pl.Series(rest.take(places))
    return Feature(
        others if numbers is None else numbers.fill_null(others), Categories(texts, places)
    )


def _quick_numbers(column: pl.Series, rule: ColumnRule | None) -> pl.Series | None:
    """The values that polars reads as `read_value` does; null for the others."""
    if rule is None or not rule.is_categorical:
        if _is_plain_number(column):
            return column.cast(pl.Float64)
        if rule and column.dtype.is_temporal():
            return pl.Series(seconds(column), nan_to_null=True)
        if rule and rule.is_text and column.dtype == pl.String:
            plain = column
            if rule.decimal == ",":
                plain = blank_out(column, column.str.contains(".", literal=True))
                if not rule.missing_words:
                    plain = plain.str.replace(r"^(-?[0-9]+),([0-9]+)$", "$1.$2")
            numbers = plain.cast(pl.Float64, strict=False)
            if numbers.count() or rule.date_pattern or rule.missing_words:
                return numbers
            return in_seconds(like_the_first(column).micros)
    return None

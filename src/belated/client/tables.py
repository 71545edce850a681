"""A table's rows as events, and their answers as the frame that a `Model` gives."""

import os
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import Any

import polars as pl

from belated.core.errors import InputError
from belated.core.prediction import Prediction
from belated.core.values import category_text
from belated.io.layout import Layout
from belated.io.read import open_table
from belated.io.table import Table

_ALL_AT_ONCE = 1 << 40  # bytes a chunk


class Rows:
    def __init__(self, table: Any) -> None:
        if isinstance(table, str | os.PathLike) or callable(getattr(type(table), "seek", None)):
            raise InputError("The table is a file. Give a polars, pandas or Arrow table.")
        with open_table(table, Layout(), chunk_bytes=_ALL_AT_ONCE) as source:
            chunks = [*source.chunks()]
        columns = (
            (name, pl.concat([it.columns[name] for it in chunks])) for name in chunks[0].columns
        )
        self._table, self._categorical = Table.of(chunks[0].source, columns), source.categorical

    def events(self, has_features: bool, **fields: str | None) -> Iterator[dict[str, Any]]:
        """`fields` name the columns of an event's fields. Any features are all the others."""
        table, named = self._table, {field: it for field, it in fields.items() if it is not None}
        values = {field: table.column(it, f"for the {field}") for field, it in named.items()}
        for field in values.keys() - {"weight"}:
            if values[field].has_nulls():  # a missing time would be taken for now
                row = values[field].is_null().arg_max()
                raise table.error(named[field], f"the {field} is missing. Give one.", row)
        taken = {*map(table.resolve, named.values())}
        names = [name for name in table.columns if has_features and name not in taken]
        lists = {field: column.to_list() for field, column in values.items()}
        features = {name: self._feature(name) for name in names}
        return (
            {field: its[row] for field, its in lists.items()}
            | ({"features": {n: its[row] for n, its in features.items()}} if has_features else {})
            for row in range(table.height)
        )

    def answered(
        self, answers: Sequence[Prediction], id: str | None, asked: Mapping[str, Any]
    ) -> pl.DataFrame:
        columns = {} if id is None else {"id": self._table.column(id, "for the id")}
        numbers: dict[str, list[Any]]
        if asked["task"] == "classification":
            classes = sorted({label for it in answers for label in it.proba})
            kind = None if classes else pl.String
            columns["prediction"] = pl.Series([it.label for it in answers], dtype=kind)
            numbers = {f"p_{c}": [it.proba.get(c, 0.0) for it in answers] for c in classes}
            for h, c in product(asked["within"], classes):
                numbers[f"within_{h}_{c}"] = [it.within[h].get(c, 0.0) for it in answers]
        else:
            numbers = {"value": [it.value for it in answers]}
            numbers |= {
                f"q_{q}": [it.quantiles.get(q) for it in answers] for q in asked["quantiles"]
            }
            numbers |= {f"within_{h}": [it.within[h] for it in answers] for h in asked["within"]}
        floats = {name: pl.Series(its, dtype=pl.Float64) for name, its in numbers.items()}
        return pl.DataFrame(columns | floats)

    def _feature(self, name: str) -> list[Any]:
        values = self._table.columns[name].to_list()
        return [*map(category_text, values)] if name in self._categorical else values

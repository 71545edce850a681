"""Tables whose features are in one nested column, as in the service's events."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import polars as pl

from belated.core.errors import shown
from belated.evaluate.reading.columns import Columns
from belated.io.formats.json_lines import object_tables, text_column
from belated.io.layout import CHUNK_BYTES
from belated.io.names import Names, folded
from belated.io.read import TableSource
from belated.io.table import Table, first_true

FEATURES = "features"
EVENT_FIELDS = ("id", FEATURES, "label", "censored", "time", "weight", "key", "event_id")


def has_nested_features(table: Table) -> bool:
    column = table.columns.get(FEATURES, pl.Series())
    if column.dtype == pl.Object:  # JSON's objects are tuples of pairs
        return any(isinstance(cell, tuple) for cell in column)
    return column.dtype == pl.Struct


def spread(table: Table) -> Iterator[tuple[Table, dict[str, pl.Series]]]:
    """Parts of the table, each with the columns of its nested features."""
    if not has_nested_features(table):
        if (row := first_true(table.columns.get(FEATURES, pl.Series()).is_not_null())) is not None:
            raise table.error(FEATURES, 'this is no object. Write {"amount": 42.0}.', row)
        yield table, {}
    elif (column := table.columns[FEATURES]).dtype == pl.Struct:
        yield table, {field.name: field.alias("") for field in column.struct.unnest()}
    else:
        lines = range(table.height) if table.lines is None else table.lines.tolist()
        rows = zip(lines, (() if cell is None else cell for cell in column), strict=True)
        start = 0
        for features in object_tables(table.source, rows, Names(), CHUNK_BYTES, _typed):
            yield table.part(start, features.height), features.columns
            start += features.height


def _typed(cells: dict[int, object], height: int) -> pl.Series:
    """As the service takes JSON's values: a string is a category, whatever it spells."""
    texts, kinds = text_column(cells, height), {*map(type, cells.values())} - {type(None)}
    if texts.dtype == pl.Object or not kinds:
        return texts
    if kinds == {str}:
        return texts.cast(pl.Categorical)
    if kinds == {bool}:
        return texts == "true"
    if kinds == {bytes}:  # numbers
        integers = texts.cast(pl.Int64, strict=False)
        return integers if integers.count() == texts.count() else texts.cast(pl.Float64)
    mixed = [
        float(text) if type(cell) is bytes else text if type(cell) is str else cell
        for cell, text in zip(map(cells.get, range(height)), texts, strict=True)
    ]
    return pl.Series(mixed, dtype=pl.Object)


def as_rows(source: TableSource, columns: Columns) -> TableSource:
    """Ordinary rows, with the features spread. The events' other fields stay if they are named."""
    named = filter(
        None, (columns.label, columns.id, columns.weight, *columns.times, *columns.ignore)
    )
    return replace(source, read=partial(_rows, source, set(map(folded, named))))


def _rows(source: TableSource, named: set[str]) -> Iterator[Table]:
    for table, features in (part for whole in source.read() for part in spread(whole)):
        gaps = table.columns[FEATURES].is_null() if FEATURES in table.columns else pl.Series([True])
        if table.height and (row := first_true(gaps)) is not None:
            remedy = (
                "A log of events says when its labels came, so leave out the flags that simulate "
                "that, and those that name other columns than id, label, time and weight."
            )
            raise table.error(FEATURES, f"the row has no features. {remedy}", row)
        kept = (name for name in table.columns if name in named or name not in EVENT_FIELDS)
        columns = {name: table.columns[name] for name in kept}
        for name in columns.keys() & features.keys():
            raise table.error(name, f"a feature is also named {shown(name)}. Rename one.")
        yield replace(table, columns=columns | features)


def only_features(source: TableSource) -> TableSource:
    """The nested features of a table that has them, and otherwise the table as it is."""

    def read() -> Iterator[Table]:
        for whole in source.read():
            parts = spread(whole) if has_nested_features(whole) else [(whole, whole.columns)]
            yield from (replace(table, columns=features) for table, features in parts)

    return replace(source, read=read)

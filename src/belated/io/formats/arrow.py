"""Arrow's data in the types that polars has. Importing this loads pyarrow."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import polars as pl
import pyarrow as pa
from pyarrow import compute, types

from belated.io.table import Table

_POLARS_DIGITS = 38
_TAGS = ("string", "large_string", "string_view", "null")


def arrow_tables(source: str, batches: Iterable[Any]) -> Iterator[Table]:
    start = 0
    for batch in batches:
        columns = zip(batch.column_names, map(arrow_series, batch.columns), strict=True)
        yield replace(Table.of(source, columns), first_row=start)
        start += batch.num_rows


def arrow_series(column: Any) -> pl.Series:
    """An array, a chunked array or a column of pandas."""
    return pl.Series(_plain(column if hasattr(column, "null_count") else pa.array(column)))


def plain_stream(source: Any) -> Any:
    reader = pa.RecordBatchReader.from_stream(source)
    schema = pa.schema((its.name, _plain(pa.nulls(0, its.type)).type) for its in reader.schema)
    batches = (pa.record_batch(list(map(_plain, its.columns)), schema=schema) for its in reader)
    return pa.RecordBatchReader.from_batches(schema, batches)


def _holds_text(kind: Any) -> bool:
    return str(kind.value_type if types.is_dictionary(kind) else kind) in _TAGS


def _plain(column: Any) -> Any:
    kind = column.type
    if types.is_run_end_encoded(kind):
        return _plain(compute.run_end_decode(column))
    if types.is_dictionary(kind):
        values = _plain(pa.nulls(0, kind.value_type)).type
        return column if values == kind.value_type else _plain(column.cast(kind.value_type))
    if types.is_timestamp(kind) and kind.tz and "/" not in kind.tz:
        return column.cast(pa.timestamp(kind.unit, "UTC"))
    if types.is_decimal(kind):
        if kind.precision <= _POLARS_DIGITS and kind.scale >= 0:
            return column.cast(pa.decimal128(kind.precision, kind.scale))
        return column.cast(pa.string()).cast(pa.float64())  # a direct cast is not the nearest float
    if types.is_struct(kind) and kind.num_fields:
        fields = pa.table(list(map(_plain, column.flatten())), [field.name for field in kind])
        return compute.if_else(column.is_valid(), fields.to_struct_array().combine_chunks(), None)
    is_list = types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind)
    if is_list and _holds_text(kind.value_type):
        return column.cast(pa.large_list(pa.large_string()))
    if types.is_nested(kind) or types.is_interval(kind):
        return pa.nulls(len(column), pa.list_(pa.null()))  # refused only if the column is used
    return column.cast(pa.int8()) if str(kind) == "extension<arrow.bool8>" else column

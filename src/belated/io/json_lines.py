"""JSON Lines, read as text like CSV: what a cell means never depends on the cells below it."""

import json

import numpy as np
import polars as pl

from belated.core.errors import InputError
from belated.io.encoding import plain_utf8
from belated.io.table import Table


def read_json_lines(source: str, data: bytes) -> Table:
    data = plain_utf8(source, data)
    numbered = [(at, line) for at, line in enumerate(data.split(b"\n"), 1) if line.strip()]
    columns = _parse_quickly(data, len(numbered)) or _parse_carefully(source, numbered)
    return Table.of(source, columns.items(), np.array([at for at, _ in numbered], np.int64))


def _parse_quickly(data: bytes, height: int) -> dict[str, pl.Series] | None:
    """The columns of a file of flat objects; None if anything is odd."""
    try:
        schema = pl.scan_ndjson(data, infer_schema_length=None).collect_schema()
        if any(dtype.is_nested() for dtype in schema.dtypes()):
            return None
        frame = pl.read_ndjson(data, schema=dict.fromkeys(schema, pl.String))
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException):
        return None
    return {column.name: column for column in frame} if frame.height == height else None


def _parse_carefully(source: str, numbered: list[tuple[int, bytes]]) -> dict[str, pl.Series]:
    """Slower, but takes NaN and nested values, and can say which row is at fault."""
    remedy = 'Write one object a line, such as {"amount": 42.0, "label": "ok"}.'
    decoder = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str)
    rows = []
    for at, line in numbered:
        try:
            rows.append(decoder.decode(line.decode()))
        except (ValueError, RecursionError) as error:
            cause = getattr(error, "msg", "too deeply nested")
            raise InputError(f"{source}, row {at}: not JSON ({cause}). {remedy}") from error
        if not isinstance(rows[-1], dict):
            raise InputError(f"{source}, row {at}: not a JSON object. {remedy}")
    names = dict.fromkeys(name for row in rows for name in row)
    return {name: _column([row.get(name) for row in rows]) for name in names}


def _column(cells: list[object]) -> pl.Series:
    if any(isinstance(cell, dict | list) for cell in cells):
        return pl.Series(cells, dtype=pl.Object)  # refused only if the column is used
    return pl.Series([None if cell is None else _spelled(cell) for cell in cells], dtype=pl.String)


def _spelled(cell: object) -> str:
    text = str(cell).lower() if isinstance(cell, bool) else str(cell)
    return text.encode("utf-8", "replace").decode()  # JSON can spell half a surrogate pair

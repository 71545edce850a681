"""Weka's ARFF, dense or sparse. Columns have the types that the file declares."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime

import numpy as np
import polars as pl

from belated.core.errors import shown
from belated.io.formats.arff_header import QUOTED, Attribute, attributes_of, split_values, unquoted
from belated.io.formats.encoding import line_blocks, numbered_lines
from belated.io.formats.file import InputFile
from belated.io.layout import Layout, rows_per_chunk
from belated.io.table import Table, first_true, row_error

_SPACED_VALUE = re.compile(rf"(?:{QUOTED})(?!\S)|\S++")
# A comment starts at a %, unless that is within quotes or ends a word.
_BEFORE_COMMENT = re.compile(rf"""(?:(?<![^\s,{{])(?:{QUOTED})|[^%]|(?<=[^\s'"}}])%)*+""")
_WEIGHT = re.compile(r"[,}]\s*+\{[-+.\deE\s]++\}\Z")
_OBJECT_CELL = 4  # the size of a Python string, relative to a column's cell


def read_arff(file: InputFile, layout: Layout, chunk_bytes: int) -> Iterator[Table]:
    lines = (
        (number, text)
        for block in line_blocks(file, layout.encoding, chunk_bytes)
        for number, line in numbered_lines(block)
        if (text := _BEFORE_COMMENT.findall(line)[0].rstrip() if "%" in line else line)
    )
    attributes = attributes_of(file.name, lines)
    omitted = [_omitted(attribute) for attribute in attributes]
    limit = rows_per_chunk(chunk_bytes // _OBJECT_CELL, len(attributes))
    rows: dict[int, list[str | None]] = {}
    size = 0
    for number, line in lines:
        if len(rows) == limit or size > chunk_bytes:
            yield _table(file.name, attributes, rows)
            rows, size = {}, 0
        try:
            rows[number] = _row(line, omitted)
        except ValueError as error:
            raise row_error(file.name, number, str(error)) from error
        size += len(line)
    yield _table(file.name, attributes, rows)


def _omitted(attribute: Attribute) -> str | None:
    if attribute.kind == "nominal":
        return attribute.values[0]
    return "0" if attribute.kind == "numeric" else None


def _row(line: str, omitted: list[str | None]) -> list[str | None]:
    if line.endswith("}") and _WEIGHT.search(line):
        raise ValueError("weights in braces cannot be read. Make them an attribute.")
    if line.startswith("{") and line != "{":
        return _sparse_row(line, omitted)
    is_spaced = len(omitted) > 1 and "," not in line
    values = _SPACED_VALUE.findall(line) if is_spaced else split_values(line)
    cells = list(map(_cell, values))
    if len(values) != len(omitted) and values[len(omitted) :] != [""]:
        raise ValueError(
            f"{len(values)} values, but there are {len(omitted)} attributes. "
            "Give a value for each, and ? for a missing one."
        )
    return cells[: len(omitted)]


def _sparse_row(line: str, omitted: list[str | None]) -> list[str | None]:
    row, seen = omitted.copy(), set()
    for pair in filter(None, split_values(line[1:].removesuffix("}"))):
        index, *value = pair.split(maxsplit=1)
        if not (line.endswith("}") and value and index.isdecimal() and int(index) < len(row)):
            raise ValueError(
                f"the sparse row cannot be read at {shown(pair)}. Write it like "
                f"{{0 1.5, 3 yes}}, with indices from 0 to {len(row) - 1}."
            )
        if int(index) in seen:
            raise ValueError(f"index {index} comes twice. Keep one.")
        seen.add(int(index))
        row[int(index)] = _cell(value[0])
    return row


def _cell(value: str) -> str | None:
    return None if value in ("?", "") else unquoted(value)


def _table(source: str, attributes: list[Attribute], rows: dict[int, list[str | None]]) -> Table:
    lines = np.array(list(rows), np.int64)
    by_column = zip(*rows.values(), strict=True) if rows else [()] * len(attributes)
    columns = []
    for attribute, cells in zip(attributes, by_column, strict=True):
        text = pl.Series(cells, dtype=pl.String)
        column, expected = _typed(attribute, text)
        if (at := first_true(column.is_null() & text.is_not_null())) is not None:
            problem = f"{shown(text[at])} is not {expected}. Mend it, or the declaration."
            raise Table(source, {}, 0, lines).error(attribute.name, problem, at)
        columns.append((attribute.name, column))
    return Table.of(source, columns, lines)


def _typed(attribute: Attribute, text: pl.Series) -> tuple[pl.Series, str]:
    """The column in its declared type, null where a cell does not fit; and that type in words."""
    if attribute.kind == "numeric":
        return text.cast(pl.Float64, strict=False), "a number"
    if attribute.kind == "date":
        form = attribute.date_format
        dates = pl.Series([_date(cell, form) if cell else None for cell in text], dtype=pl.Datetime)
        zone = "UTC" if "%z" in form else None
        return dates.dt.replace_time_zone(zone), "a date in the declared format"
    values = attribute.values or text.drop_nulls().unique(maintain_order=True)
    return text.cast(pl.Enum(values), strict=False), "one of the declared values"


def _date(cell: str, form: str) -> datetime | None:
    try:
        date = datetime.strptime(cell, form) if form else datetime.fromisoformat(cell)
        return date.astimezone(UTC).replace(tzinfo=None) if date.tzinfo else date
    except (ValueError, OverflowError, re.error):
        return None

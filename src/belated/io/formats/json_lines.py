"""JSON Lines and arrays of objects, read as text like CSV."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Any

import numpy as np
import polars as pl

from belated.core.errors import InputError
from belated.io.formats.encoding import (
    MAX_ROW_BYTES,
    Block,
    first_text,
    line_blocks,
    numbered_lines,
    text_blocks,
)
from belated.io.formats.file import InputFile
from belated.io.layout import Layout
from belated.io.names import Names, folded
from belated.io.table import Table, empty_error, row_error

_REMEDY = 'Write one object a line, such as {"amount": 42.0, "label": "ok"}, or an array of them.'
_NESTED = re.compile(rb'\[\s*\[|\{\s*"(?!features")[^"]*"\s*:\s*[{\[]')
_ROW_ENDS = re.compile(rb"\}\s*\{|\A.*[^]}\s] *\}\s*\Z")  # another follows, or it ends in a cell
_SPACE = re.compile(r"\s*")
_WORDS: dict[object, bytes] = {True: b"true", False: b"false"}
_Rows = Iterable[tuple[int, Any]]  # each with its line
_Column = Callable[[dict[int, object], int], pl.Series]
_OBJECT_CELL = 8  # the size of a Python object, relative to a column's cell


def _as_polars_spells(number: str) -> bytes:
    if len(number) <= 15 and "e" not in number and "E" not in number:  # all digits are kept
        return number.rstrip("0").removesuffix(".").encode()
    return np.format_float_positional(float(number), trim="-").encode()


# An object becomes a tuple of pairs, and a number its text as bytes.
_DECODER = json.JSONDecoder(
    object_pairs_hook=tuple,
    parse_float=_as_polars_spells,
    parse_int=lambda number: b"0" if number == "-0" else number.encode(),
    parse_constant=str.encode,
)


def read_json(file: InputFile, layout: Layout, chunk_bytes: int) -> Iterator[Table]:
    has_columns = False
    for table in _read(file, layout, chunk_bytes):
        has_columns |= bool(table.columns)
        yield table
    if not has_columns:
        raise empty_error(file.name)


def _read(file: InputFile, layout: Layout, chunk_bytes: int) -> Iterator[Table]:
    names, start = Names(), first_text(file, layout.encoding).lstrip()
    if _NESTED.match(start) and not _ROW_ENDS.search(start):
        raise InputError(
            f"{file.name} is one nested value, as pandas writes a table by columns, index, split, "
            'table or values. Write one object for each row: to_json(orient="records", lines=True).'
        )
    if start.startswith(b"["):
        rows = _array_rows(file.name, text_blocks(file, layout.encoding, chunk_bytes))
        yield from object_tables(file.name, rows, names, chunk_bytes)
        return
    for block in line_blocks(file, layout.encoding, chunk_bytes):
        if table := _parse_quickly(file.name, block, names, chunk_bytes):
            yield table
        else:
            yield from object_tables(file.name, _line_rows(file.name, block), names, chunk_bytes)


def _parse_quickly(source: str, block: Block, names: Names, chunk_bytes: int) -> Table | None:
    """A block of flat objects; None if anything is odd."""
    text, height = block.text, block.text.count(b"\n")
    if re.search(rb"\\u[dD]", text):  # polars makes half a surrogate pair a zero byte
        return None
    # Polars' own search for keys takes time in the square of their number.
    strings = pl.Series([text.decode()]).str.extract_all(r'"(?:[^"\\]|\\.)*"\s*:?').explode()
    spelled = strings.filter(strings.str.ends_with(":")).unique(maintain_order=True)
    if not 0 < len(spelled) * height <= chunk_bytes:
        return None
    try:
        schema = {json.loads(key[:-1]): pl.String for key in spelled}
        frame = pl.read_ndjson(b" " + text, schema=schema)  # the space: not compressed data
    except (ValueError, pl.exceptions.PolarsError, pl.exceptions.PanicException):
        return None
    if len(set(map(folded, schema))) < len(schema):
        return None
    if frame.height != height or any(column.str.contains(r"^[{\[]").any() for column in frame):
        return None
    columns = zip(names.respell(frame.columns), frame, strict=True)
    return Table.of(source, columns, np.arange(block.line, block.line + height))


def _line_rows(source: str, block: Block) -> _Rows:
    for number, line in numbered_lines(block):
        try:
            yield number, _DECODER.decode(line)
        except (ValueError, RecursionError) as error:
            raise _not_json(source, number, getattr(error, "msg", "too deep")) from error


def _array_rows(source: str, blocks: Iterator[Block]) -> _Rows:
    text, at, line = "", 0, 1
    expected = "["  # the marks that may come next; "{" for an element
    for block in chain(blocks, [None]):
        text, at = text[at:] + (block.text.decode() if block else ""), 0
        while (start := _SPACE.match(text, at).end()) < len(text):  # type: ignore[union-attr]
            line, at, mark = line + text.count("\n", at, start), start, text[start]
            if mark not in expected:
                raise _not_json(source, line, "not an array of objects")
            if mark != "{":
                at, expected = at + 1, {"[": "{]", ",": "{", "]": ""}[mark]
                continue
            try:
                row, end = _DECODER.raw_decode(text, at)
            except (ValueError, RecursionError) as error:
                if block and len(text) - at <= MAX_ROW_BYTES:
                    break  # it may end in the next block
                raise _not_json(source, line, getattr(error, "msg", "too deep")) from error
            yield line, row
            line, at, expected = line + text.count("\n", at, end), end, ",]"
    if expected:
        raise _not_json(source, line, "the array is cut short")


def text_column(cells: dict[int, object], height: int) -> pl.Series:
    values, kinds = list(map(cells.get, range(height))), set(map(type, cells.values()))
    if kinds & {tuple, list}:  # refused only if it is used
        return pl.Series(values, dtype=pl.Object)
    if kinds & {str, bool}:
        values = [
            it.encode(errors="replace") if type(it) is str else _WORDS.get(it, it) for it in values
        ]
    return pl.Series(values, dtype=pl.Binary).cast(pl.String)


def object_tables(
    source: str, rows: _Rows, names: Names, chunk_bytes: int, column: _Column = text_column
) -> Iterator[Table]:
    """The slow path, which takes NaN, nested values, and names that are new in every row."""

    def table() -> Table:
        series = {name: column(cells, len(lines)) for name, cells in columns.items()}
        return Table(source, series, len(lines), np.array(lines, np.int64))

    columns: defaultdict[str, dict[int, object]] = defaultdict(dict)
    lines: list[int] = []
    keys: list[str] = []
    spellings: list[str] = []
    size = 0
    for line, pairs in rows:
        if not isinstance(pairs, tuple):
            raise row_error(source, line, f"not a JSON object. {_REMEDY}")
        row = dict(pairs)
        if len(row) < len(pairs):
            row.update(reversed(pairs))  # the first of a repeated key, as in polars
        if keys != (keys := list(row)):
            spellings = names.respell(list(map(_encodable, keys)))
        for name, cell in zip(spellings, row.values(), strict=True):
            columns[name][len(lines)] = cell
            size += 1 if cell is None or type(cell) is bool else len(cell)
        lines.append(line)
        if max(size, (len(columns) + 1) * len(lines) * _OBJECT_CELL) >= chunk_bytes:
            yield table()
            columns, lines, size = defaultdict(dict), [], 0
    if lines:
        yield table()


def _encodable(text: str) -> str:
    """The text without lone surrogates, which JSON can spell and UTF-8 cannot."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def _not_json(source: str, line: int, cause: str) -> InputError:
    return row_error(source, line, f"not JSON rows ({cause}). {_REMEDY}")

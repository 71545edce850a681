"""A column of text, one cell a line, as a feature, a time, a label, an id or an amount.

It must mean the same however it is cut into chunks, and plain spellings what Python takes them for.
"""

import re
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from typing import Any

import numpy as np
import polars as pl

from belated.core.errors import InputError
from belated.core.values import IdRule
from belated.io.table import Table, slices
from belated.io.values.amounts import AmountReader
from belated.io.values.conventions import Conventions
from belated.io.values.dialect import Dialect
from belated.io.values.features import FeatureReader
from belated.io.values.ids import IdReader
from belated.io.values.labels import LabelReader
from belated.io.values.time_units import as_seconds
from belated.io.values.times import TimeReader
from fuzz.tables import pick

_COLUMNS = [
    "1.234,5\n12 %\n(4)\n€3\n1e3\nNA",
    "1,234.5\n1,234\ntrue\n-inf\nword",
    "31/01/2024 2:05 PM\n1/2/24\n2024-01-31T14:05:00",
    "2024-01-31T14:05:00.25+01:00\nWed Jan 31 14:05:00 CET 2024",
    "20240131\n20240331023000\n45322.5\n1700000000000",
    "10.1.12\n11.11.11\n01.02.24\n3.11.7",
    'yes\nNo.\n1,0\n="007"\nNone\nDE',
]
WORDS = [b"9999-12-31", b"0001-01-01", b"23:59:60", b"24:00", b"02-29", b"1e308", b"e999", b"Z"]
WORDS += [b"+99:99", b" am", b"march", b"\xef\xbc\x91", b"\xd9\xa1", b"\xe2\x88\x92", b"9" * 19]
_CONVENTIONS: list[dict[str, Any]] = [
    {},
    {"decimal": "comma", "missing": ["-200", "9999-12-31"]},
    {"time_zone": "Europe/Berlin"},
    {"time_format": "mdy"},
    {"time_format": "serial", "time_zone": "America/New_York"},
    {"time_format": "%d%m%Y %H%M"},
]
_ISO = re.compile(r"[12]\d{3}-\d\d-\d\d(T\d\d:\d\d:[0-5]\d)?", re.ASCII)


def read_feature(reader: FeatureReader, chunks: Iterator[Table]) -> list[Any]:
    """Each row's number, category or None in the column x."""
    frames, values = [], []
    for chunk in chunks:
        columns = {"row": pl.int_range(chunk.height, eager=True)}
        for name in chunk.columns:
            columns |= reader.read(chunk, name)
        frames.append(pl.DataFrame(columns))
    for frame in frames:
        numbers, words = reader.features(frame)["x"]
        for row in range(frame.height):
            both = (
                None if numbers is None else numbers[row],
                words and words.names[words.places[row]],
            )
            (value,) = [one for one in both if one is not None] or [None]
            values.append(value)
    reader.notes()
    return values


def _features(dialect: Dialect, chunks: Iterator[Table]) -> list[Any]:
    return read_feature(FeatureReader(dialect), chunks)


def _times(dialect: Dialect, chunks: Iterator[Table]) -> list[Any]:
    reader = TimeReader(dialect, "x")
    times = np.concatenate([reader.read(chunk, "x") for chunk in chunks])
    if reader.form == "number":
        times = as_seconds(times, reader.unit, dialect.conventions.time_zone)
    return times.tolist()


def _labels(dialect: Dialect, chunks: Iterator[Table]) -> list[Any]:
    reader = LabelReader(dialect.of("x").missing, 1024)
    spellings = np.concatenate([reader.read(chunk, "x") for chunk in chunks])
    classes, codes, *_ = reader.infer_classes()
    assert len(set(map(type, classes))) <= 1
    return [None if code < 0 else classes[code] for code in codes[spellings]]


def _ids(_: Dialect, chunks: Iterator[Table]) -> list[Any]:
    reader = IdReader(IdRule())
    pairs = [pair for chunk in chunks for pair in zip(*reader.read(chunk, "x"), strict=True)]
    assert all(pair.count(None) == 1 for pair in pairs)
    return pairs


def _amounts(dialect: Dialect, chunks: Iterator[Table]) -> list[Any]:
    reader = AmountReader(dialect.of("x"), 1e100)
    amounts = np.concatenate([reader.read(chunk, "x")[0] for chunk in chunks])
    try:
        reader.labels()
    except InputError as refusal:  # it stands only if the column need not be read again
        return [refusal]
    assert not np.isinf(amounts).any()
    return amounts.tolist()


_ROLES = [_features, _times, _labels, _ids, _amounts]
SEEDS = [bytes([role, 0]) + cells.encode() for role in range(len(_ROLES)) for cells in _COLUMNS]
SEEDS += [b"\1\0041e8\n4e9"]


def check(data: bytes) -> None:
    role, data = pick(_ROLES, data)
    conventions, data = pick(_CONVENTIONS, data)
    cells = data.decode(errors="ignore").split("\n")
    whole, halves = (_read(role, cells, rows, conventions) for rows in (4096, 1 + len(cells) // 2))
    if isinstance(whole, InputError) and isinstance(halves, InputError):
        raise whole
    assert repr(whole) == repr(halves), (whole, halves)
    if role in (_features, _amounts) and not conventions:
        for cell, value in zip(cells, whole, strict=True):
            if re.fullmatch(r"-?[0-9]{1,30}", cell):
                assert value == float(cell), (cell, value)
            elif _ISO.fullmatch(cell) and isinstance(value, float):
                assert value == datetime.fromisoformat(cell).replace(tzinfo=UTC).timestamp()


def _read(role: Callable[..., Any], cells: list[str], rows: int, conventions: Any) -> Any:
    column = pl.Series([cell or None for cell in cells], dtype=pl.String)
    table = Table("data.csv", {"x": column}, len(cells), np.arange(len(cells)) + 2, ",")
    dialect = Dialect(Conventions(**conventions))
    try:
        values = role(dialect, slices(table, rows))
        values = role(dialect, slices(table, rows)) if dialect.commit() else values
        return values[0] if isinstance(values[0], InputError) else values
    except InputError as refusal:
        return refusal

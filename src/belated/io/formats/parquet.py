"""Parquet, a range of rows at a time."""

import os
import re
from base64 import b64decode
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain, count
from pathlib import Path

import polars as pl

from belated.core.errors import InputError
from belated.io.formats.file import InputFile
from belated.io.layout import Layout, rows_per_chunk
from belated.io.table import Table, slices

POLARS_ERRORS = (pl.exceptions.PolarsError, pl.exceptions.PanicException)
_PANDAS_INDEX = "__index_level_"
_FOOTER_BYTES = 100  # roughly, for each column of each row group
# Polars prints a panic at a zone such as +05:30, even if the error is caught.
_ODD_OFFSET = re.compile(rb"[+-]\d\d:?(?!00)\d\d\0")


def read_parquet(file: InputFile, _: Layout, chunk_bytes: int) -> Iterator[Table]:
    with file.seekable() as path:
        try:
            for table in _tables(file.name, path, chunk_bytes):
                names = (name for name in table.columns if not name.startswith(_PANDAS_INDEX))
                yield replace(table, columns={name: table.columns[name] for name in names})
        except (*POLARS_ERRORS, OSError, ImportError) as error:
            problem = "is damaged, cut short or not Parquet. Write it again."
            if isinstance(error, ImportError):
                problem += " If it is whole, it has a type that needs pyarrow: pip install pyarrow"
            raise InputError(f"{file.name} {problem}") from error


def _tables(source: str, path: Path, chunk_bytes: int) -> Iterator[Table]:
    """Polars is quicker to load and to read, and Arrow knows more types."""
    with suppress(*POLARS_ERRORS):
        stored_schema = b64decode(pl.read_parquet_metadata(path).get("ARROW:schema", ""))
        if not _ODD_OFFSET.search(stored_schema):
            tables = _by_polars(source, path, chunk_bytes)
            return chain([next(tables)], tables)
    from pyarrow.parquet import ParquetFile

    from belated.io.formats.arrow import arrow_tables

    parquet = ParquetFile(path, coerce_int96_timestamp_unit="us", pre_buffer=False)
    batches = parquet.iter_batches(rows_per_chunk(chunk_bytes, len(parquet.schema)))
    return arrow_tables(source, batches if parquet.metadata.num_rows else [parquet.read()])


def _by_polars(source: str, path: Path, chunk_bytes: int) -> Iterator[Table]:
    """Read by slices, as polars reads its own batches ahead by hundreds of megabytes.

    Each slice fetches its row groups anew and whole, so it spans several chunks, and takes huge
    row groups a column at a time.
    """
    scan = _scan(path)
    width, size = len(scan.collect_schema()), path.stat().st_size
    rows = rows_per_chunk(chunk_bytes, width)
    length, queries = 4 * rows, [scan]
    if size > 4 * chunk_bytes:
        height: int = scan.select(pl.len()).collect().item()
        rows = max(1, min(rows, 4 * chunk_bytes * height // size))  # fewer if cells are long
        length = 2 * rows
        if size / _row_groups(path, width) > 32 * chunk_bytes:
            queries = [scan.select(pl.nth(at)) for at in range(width)]
    for start in count(0, length):
        columns = (column for query in queries for column in query.slice(start, length).collect())
        table = replace(Table.of_frame(source, columns), first_row=start)
        if table.height or not start:
            yield from slices(table, rows)
        if table.height < length:
            return


def _scan(path: Path) -> pl.LazyFrame:
    """Spark's INT96 times are UTC instants, which polars takes for nanoseconds with no zone.

    Nanoseconds end in 2262. Polars gives another unit only for INT96, and so tells them apart.
    """
    scan = pl.scan_parquet(path, glob=False, hive_partitioning=False)
    schema = scan.collect_schema()
    for at, (name, dtype) in enumerate(list(schema.items())):
        if dtype == pl.Datetime("ns"):
            wanted = schema | {name: pl.Datetime("us", "UTC")}
            as_int96 = pl.scan_parquet(path, glob=False, hive_partitioning=False, schema=wanted)
            with suppress(pl.exceptions.SchemaError):
                as_int96.select(pl.nth(at)).head(1).collect()
                scan, schema = as_int96, wanted
    return scan


def _row_groups(path: Path, width: int) -> float:
    """The number of row groups, estimated from the footer's length: polars does not tell."""
    with path.open("rb") as parquet:
        parquet.seek(-8, os.SEEK_END)
        return max(1, int.from_bytes(parquet.read(4), "little") / (_FOOTER_BYTES * (width + 1)))

"""Polars, pandas and Arrow tables, cut into chunks that share their memory."""

import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from belated.core.errors import InputError
from belated.io.formats.file import InputFile
from belated.io.formats.parquet import POLARS_ERRORS, read_parquet
from belated.io.layout import Layout, rows_per_chunk
from belated.io.table import Table, slices


def frame_reader(
    source: Any, name: str, chunk_bytes: int, scratch: Callable[[], Path]
) -> Callable[[], Iterator[Table]]:
    if isinstance(source, pl.DataFrame):
        table = Table.of_frame(name, source)
    elif _is_from("pandas", source):
        table = _of_pandas(name, source)
    elif _is_from("pyarrow", source) and hasattr(source, "num_columns"):
        from belated.io.formats.arrow import arrow_tables

        rows = rows_per_chunk(chunk_bytes, source.num_columns)  # polars copies Arrow's strings
        starts = range(0, max(source.num_rows, 1), rows)
        return lambda: arrow_tables(name, (source.slice(start, rows) for start in starts))
    elif isinstance(source, pl.LazyFrame) or hasattr(source, "__arrow_c_stream__"):
        file = _run_once(name, source, scratch())
        return lambda: read_parquet(file, Layout(), chunk_bytes)
    else:
        raise InputError(
            f"{name} is a {type(source).__name__}. Give a path, or a polars, pandas or Arrow table."
        )
    return lambda: slices(table, rows_per_chunk(chunk_bytes, len(table.columns)))


def categorical(source: Any) -> list[str]:
    """Polars keeps only categories that are strings, so pandas and Arrow are asked for theirs."""
    if _is_from("pandas", source):
        return [str(name) for name, kind in source.dtypes.items() if kind == "category"]
    fields = source.schema if _is_from("pyarrow", source) and hasattr(source, "schema") else ()
    return [field.name for field in fields if hasattr(field.type, "index_type")]


def _is_from(package: str, source: object) -> bool:
    return any(kind.__module__.partition(".")[0] == package for kind in type(source).__mro__)


def _run_once(name: str, source: Any, path: Path) -> InputFile:
    """Save as Parquet: a stream cannot start again, and a query run twice may reorder rows."""
    try:
        if not isinstance(source, pl.LazyFrame) and "pyarrow" in sys.modules:
            from belated.io.formats.arrow import plain_stream

            source = plain_stream(source)
        query = source if isinstance(source, pl.LazyFrame) else pl.scan_arrow_c_stream(source)
        query.sink_parquet(path, compression="lz4", statistics=False)
    except (*POLARS_ERRORS, TypeError, ValueError) as error:
        cause = str(error).partition("\n")[0].rstrip(".")
        raise InputError(f"{name} cannot be read: {cause}. Check that it collects.") from error
    return InputFile(name, path)


def _of_pandas(source: str, frame: Any) -> Table:
    if getattr(frame, "ndim", None) != 2:
        raise InputError(f"{source} is a {type(frame).__name__}. Give a DataFrame.")
    columns = []
    for name, given in frame.items():
        is_binned = given.dtype == "category" and hasattr(given.cat.categories, "closed")
        column = given.cat.rename_categories(str) if is_binned else given
        try:
            columns.append((str(name), _of_series(column.rename(""))))
        except ImportError as error:
            raise InputError(f"{source} needs pyarrow. Install it: pip install pyarrow") from error
        except (TypeError, ValueError, OverflowError, NotImplementedError):
            # Mixed Python objects: looked at only if the column turns out to be used.
            cells = [None if gap else cell for cell, gap in zip(column, column.isna(), strict=True)]
            columns.append((str(name), pl.Series(cells, dtype=pl.Object)))
    hint = "The index is not read: reset_index() makes it a column."
    return replace(Table.of(source, columns), hint=hint if any(frame.index.names) else "")


def _of_series(column: Any) -> pl.Series:
    if column.dtype.kind in "biuf" or "pyarrow" not in sys.modules:  # pandas loads it if it can
        return pl.Series(pl.from_pandas(column))
    from belated.io.formats.arrow import arrow_series

    return arrow_series(column)

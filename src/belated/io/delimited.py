"""CSV and its kin, read as text: what a cell means never depends on the cells below it."""

import csv
import io
import warnings

import numpy as np
import polars as pl

from belated.core.arrays import I64
from belated.core.errors import InputError, shown
from belated.io.encoding import plain_utf8
from belated.io.table import InputWarning, Table

_SEPARATORS = ",;\t|"
_SNIFFED_BYTES = 1 << 16


def read_delimited(source: str, data: bytes) -> Table:
    data = plain_utf8(source, data).rstrip(b"\n")
    if not data.strip():
        raise InputError(f"{source} is empty. Give a table with a header row.")
    separator = _separator(data)
    cells, lines = _split_quickly(data, separator) or _split_carefully(source, data, separator)
    header = cells.row(0)
    keep = ~cells.select(_is_blank() | _is_like(header)).to_series()
    cells, lines = cells.filter(keep), lines[keep.to_numpy()]
    columns = []
    for position, (name, column) in enumerate(zip(header, cells, strict=True), 1):
        if name and name.strip():
            columns.append((name.strip(), column))
        elif column.str.strip_chars().str.len_bytes().sum():
            message = f"{source}: column {position} has no name, so it is left out."
            warnings.warn(message, InputWarning, stacklevel=2)
    return Table.of(source, columns, lines)


def _separator(data: bytes) -> str:
    """The one that cuts the first line into the most cells, quoted text aside."""
    first_line = data[:_SNIFFED_BYTES].lstrip(b"\n").partition(b"\n")[0]
    unquoted = b"".join(first_line.split(b'"')[::2])
    return max(_SEPARATORS, key=lambda separator: unquoted.count(separator.encode()))


def _split_quickly(data: bytes, separator: str) -> tuple[pl.DataFrame, I64] | None:
    """The cells of a regular file, header included; None if anything is odd."""
    if b'"' in data and f'{separator} "'.encode() in data:
        return None
    try:
        cells = pl.read_csv(data, has_header=False, separator=separator, infer_schema=False)
    except pl.exceptions.PolarsError:
        return None
    # Polars pads short rows without a word, so account for every separator in the file.
    expected = (cells.width - 1) * cells.height
    if b'"' in data:
        expected += sum(
            cells.select(pl.all().str.count_matches(separator, literal=True).sum()).row(0)
        )
    if data.count(separator.encode()) != expected or not any(cells.row(0)):
        return None
    return cells, np.arange(1, cells.height + 1)


def _split_carefully(source: str, data: bytes, separator: str) -> tuple[pl.DataFrame, I64]:
    """Slower, but takes blank lines and stray quotes, and can say which row is at fault."""
    text = io.StringIO(data.decode(), newline="\n")
    reader = csv.reader(text, delimiter=separator, skipinitialspace=True, strict=True)
    rows: list[list[str]] = []
    lines: list[int] = []
    line = 0
    try:
        for line, row in enumerate(reader, 1):
            if not any(map(str.strip, row)):
                continue
            width = len(rows[0] if rows else row)
            if len(row) < width or any(row[width:]):
                raise InputError(
                    f"{source}, row {line}: {len(row)} cells, but the header in row {lines[0]} "
                    f"has {width}. Start the file with its header, give every row a cell for each "
                    f"column, and put quotes around cells that hold {shown(separator)}."
                )
            rows.append(row[:width])
            lines.append(line)
    except csv.Error as error:
        raise InputError(
            f"{source}, row {line + 1}: the quotes do not pair up ({error}). Put quotes around "
            "the whole cell, and double those inside it."
        ) from error
    if not rows:
        raise InputError(f"{source} is empty. Give a table with a header row.")
    schema = {str(position): pl.String for position in range(len(rows[0]))}
    return pl.DataFrame(rows, schema, orient="row"), np.array(lines)


def _is_blank() -> pl.Expr:
    return pl.all_horizontal(pl.all().str.strip_chars().fill_null("") == "")


def _is_like(header: tuple[str | None, ...]) -> pl.Expr:
    """The header, which files joined end to end hold more than once."""
    return pl.all_horizontal(pl.nth(at).eq_missing(name) for at, name in enumerate(header))

"""A sheet of a workbook, read as text like CSV, since its columns may mix types."""

from collections.abc import Iterator
from functools import cache
from xml.etree.ElementTree import ParseError

import fastexcel
import numpy as np
import polars as pl

from belated.core.errors import InputError, shown
from belated.io.formats.file import InputFile
from belated.io.formats.grids.body import body_table, without_total
from belated.io.formats.grids.header import SAMPLED_ROWS, Row, find_header
from belated.io.formats.grids.sheet_shape import Merge, merged_cells
from belated.io.layout import Layout, rows_per_chunk
from belated.io.names import folded
from belated.io.table import Table, first_true, slices

_NEWER_ERRORS = ["#SPILL!", "#CALC!", "#FIELD!", "#BLOCKED!", "#CONNECT!", "#BUSY!", "#UNKNOWN!"]
# The date that comes with a time of day, in the date systems of 1900 and 1904.
_DAY_ZERO = r"^(1899-12-31|1904-01-01) "
_EARLY = r"^(18[89]|19[01])\d-\d\d-\d\d \d"
_DAMAGE = (fastexcel.FastExcelError, pl.exceptions.PolarsError, LookupError, ParseError)


def read_workbook(file: InputFile, layout: Layout, chunk_bytes: int) -> Iterator[Table]:
    with file.open() as stream:
        content = stream.read()
        try:
            merges = merged_cells(file.name, content)
            book = fastexcel.read_excel(content)
            name = _chosen_sheet(file.name, book, layout.sheet)
            columns = _cells(book, name)
        except _DAMAGE as error:
            problem = "is damaged, locked with a password or not a workbook. Save it again."
            raise InputError(f"{file.name} {problem}") from error
    header = find_header(file, _first_rows(list(columns.values()), layout), layout.header)
    start = header.first_line - 1
    _fill_down(columns, merges.get(name, []), start)
    cells = [column[start:] for column in columns.values()]
    table = body_table(file, header, cells, header.first_line + np.arange(len(cells[0])))
    yield from without_total(file, slices(table, rows_per_chunk(chunk_bytes, len(cells))))


def _chosen_sheet(source: str, book: fastexcel.ExcelReader, wanted: str | None) -> str:
    names = book.sheet_names
    if wanted is None:
        names = [name for name in names if len(names) == 1 or _shows_table(book, name)] or names
        if len(names) == 1:
            return names[0]
        problem = "has several sheets"
    else:
        by_number = {str(number): name for number, name in enumerate(names, 1)}
        by_name = {folded(name): name for name in names}
        if name := (by_number | by_name).get(folded(str(wanted))):
            return name
        problem = f"has no sheet {shown(wanted)}"
    listed = ", ".join(map(shown, names))
    raise InputError(f"{source} {problem}. Choose one with --sheet: {listed}.")


def _shows_table(book: fastexcel.ExcelReader, name: str) -> bool:
    try:
        sheet = book.load_sheet(name, header_row=None, dtypes="string")
    except fastexcel.CalamineError:  # a chart
        return False
    return sheet.visible == "visible" and sheet.width > 1 and sheet.height > 1


def _cells(book: fastexcel.ExcelReader, name: str) -> dict[int, pl.Series]:
    """Each column from the sheet's first row on, by its place in the sheet."""
    load = cache(lambda dtype: book.load_sheet(name, header_row=None, skip_rows=0, dtypes=dtype))
    sheet = load("string")
    columns = {}
    for info, text, exact in zip(
        sheet.selected_columns, sheet.to_polars(), load("float").to_polars(), strict=True
    ):
        # As text, numbers come rounded to nine decimals.
        is_rounded = text.cast(pl.Float64, strict=False) != exact
        cell = pl.when(is_rounded).then(exact.cast(pl.String)).when(~text.is_in(_NEWER_ERRORS))
        cells = pl.select(cell.then(text)).to_series()
        if _are_durations(book, name, info.absolute_index, cells):
            seconds = load("duration").to_polars().to_series(info.index).dt.total_milliseconds()
            spelled = pl.Series(seconds.to_numpy() / 1000).cast(pl.String).str.strip_suffix(".0")
            cells = spelled.zip_with(cells.str.contains(_EARLY).fill_null(False), cells)
        columns[info.absolute_index] = cells.str.replace(_DAY_ZERO, "")
    return columns


def _are_durations(book: fastexcel.ExcelReader, name: str, at: int, cells: pl.Series) -> bool:
    """Whether a column has spans of time, which come as the dates that far from day zero."""
    is_early = cells.str.contains(_EARLY)
    row = first_true(is_early & ~cells.str.contains(_DAY_ZERO))
    if row is None or (cells.str.contains(r"^\d{4}-\d\d-") & ~is_early).any():
        return False
    cell = book.load_sheet(name, header_row=None, skip_rows=row, n_rows=1, use_columns=[at])
    return cell.selected_columns[0].dtype == "duration" or cells.str.contains(_DAY_ZERO).any()


def _first_rows(columns: list[pl.Series], layout: Layout) -> list[Row]:
    if not columns:
        return []
    frame = pl.DataFrame({str(at): column for at, column in enumerate(columns)})
    has_text = frame.select(pl.any_horizontal(pl.all().str.contains(r"\S"))).to_series()
    places = has_text.arg_true()
    places = places.filter(places + 1 >= min(layout.header or 0, frame.height + 1))[:SAMPLED_ROWS]
    rows = frame[places].select(pl.all().fill_null("").str.strip_chars()).rows()
    return [Row(place + 1, list(row)) for place, row in zip(places, rows, strict=True)]


def _fill_down(columns: dict[int, pl.Series], merges: list[Merge], start: int) -> None:
    """A cell merged over several rows, from `start` on, belongs to each of them."""
    origins = {left: np.arange(len(columns[left])) for left in columns.keys() & dict(merges)}
    for left, rows in merges:
        if left in origins and rows.start >= start:
            origins[left][rows.start : rows.stop] = rows.start
    for left, origin in origins.items():
        columns[left] = columns[left].gather(origin)

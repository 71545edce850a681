"""A sheet or JSON has real numbers, which a model's decimal comma would misread."""

import polars as pl

from belated.core.values import ColumnRule
from belated.io.table import Table
from belated.io.values.cells import Cell
from belated.io.values.conventions import Conventions
from belated.io.values.numbers import DOT_OR_THOUSANDS


def cell_in_doubt(
    table: Table, name: str, saved: ColumnRule | None, conventions: Conventions
) -> Cell | None:
    """The first cell like 1.234 of such a file, which the saved rule would take for 1234."""
    column = table.columns[name]
    if saved is None or saved.decimal != "," or saved.is_categorical or conventions.decimal:
        return None
    if table.separator or not table.is_text or column.dtype != pl.String:
        return None
    return Cell.first(table, name, column.str.contains(DOT_OR_THOUSANDS))

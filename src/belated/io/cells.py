"""What the cells of a text file spell."""

import numpy as np
import polars as pl

from belated.core.arrays import I64

_BLANKS = ("", "?", "-", "na", "n/a", "#n/a", "<na>", "nan", "nat", "none", "null", "\\n")
_SPREADSHEET_ERRORS = ("#div/0!", "#name?", "#null!", "#num!", "#ref!", "#value!")
MISSING = _BLANKS + _SPREADSHEET_ERRORS
_FEW_VALUES = 1000


def tidy(cells: pl.Series) -> pl.Series:
    """Cells without spaces around them, accents composed; null where they spell a missing value."""
    cells = cells.str.strip_chars()
    if (cells.str.len_bytes() != cells.str.len_chars()).any():
        cells = cells.str.normalize("NFC")  # é is one character or two, by the system that saved it
    return blank_out(cells, cells.str.to_lowercase().is_in(MISSING))


def blank_out(cells: pl.Series, where: pl.Series) -> pl.Series:
    return pl.select(pl.when(~where).then(cells).alias("")).to_series()


def is_categorical(column: pl.Series) -> bool:
    return isinstance(column.dtype, pl.String | pl.Categorical | pl.Enum)


def distinct(column: pl.Series) -> tuple[pl.Series, I64]:
    """A column's values in order of appearance, null included, and each row's place among them."""
    # Comparing 64-bit hashes is several times as fast as comparing strings.
    hashes = column.hash()
    firsts = hashes.arg_unique()
    return column.gather(firsts), _places(hashes, hashes.gather(firsts))


def _places(hashes: pl.Series, known: pl.Series) -> I64:
    places = np.arange(len(known))
    # If some 16 bits of the hashes tell the values apart, a plain array serves as the hash table.
    for quarter in range(4 if len(known) <= _FEW_VALUES else 0):
        slots = known.to_numpy().view(np.uint16)[quarter::4]
        if np.unique(slots).size == slots.size:
            table = np.empty(1 << 16, np.int64)
            table[slots] = places
            return table.take(hashes.to_numpy().view(np.uint16)[quarter::4])
    return hashes.replace_strict(known, pl.Series(places), return_dtype=pl.Int64).to_numpy()

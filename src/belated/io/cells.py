"""What the cells of a text file spell."""

import polars as pl

_BLANKS = ("", "?", "-", "na", "n/a", "#n/a", "<na>", "nan", "nat", "none", "null", "\\n")
_SPREADSHEET_ERRORS = ("#div/0!", "#name?", "#null!", "#num!", "#ref!", "#value!")
MISSING = _BLANKS + _SPREADSHEET_ERRORS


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


def distinct(column: pl.Series) -> tuple[pl.Series, pl.Series]:
    """A column's values in order of appearance, null included, and each row's place among them."""
    # Comparing 64-bit hashes is several times as fast as comparing strings.
    hashes = column.hash()
    firsts = hashes.arg_unique()
    places = pl.int_range(len(firsts), dtype=pl.UInt32, eager=True)
    return column.gather(firsts), hashes.replace_strict(
        hashes.gather(firsts), places, return_dtype=pl.UInt32
    )

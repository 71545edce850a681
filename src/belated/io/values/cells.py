"""The cells of a text file: their distinct spellings, and those that stand for no value."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

import iso3166
import numpy as np
import polars as pl

from belated.core.arrays import F64, I64
from belated.core.errors import InputError, shown
from belated.io.table import Table, first_true

_BLANKS = ("", "?", "na", "n/a", "n.a.", "<na>", "nat", "null", "(null)", "(blank)", "\\n", "---")
_NOT_NUMBERS = ("nan", "-nan", "1.#qnan", "-1.#qnan", "1.#ind", "-1.#ind", "-nan(ind)")
_ZERO_DATES = [
    day + clock
    for day in ("0000-00-00", "0001-01-01")
    for clock in ("", " 00:00:00", "t00:00:00", "t00:00:00z")
]
_SPREADSHEET_ERRORS = (
    *("#div/0!", "#n/a", "#na", "#name?", "#null!", "#num!", "#ref!", "#value!"),
    *("#nv", "#wert!", "#zahl!", "#bezug!", "#valeur!", "#nombre!", "#n/d", "#¡valor!", "#valore!"),
)
# Among labels that are words, these are classes: "None" beside "Mild", "-" beside "+".
MISSING_OR_CLASS = ("none", "nil", "missing", "undefined", "-", "--", "\u2013", "\u2014", ".")
MISSING = {*_BLANKS, *_NOT_NUMBERS, *_ZERO_DATES, *_SPREADSHEET_ERRORS, *MISSING_OR_CLASS}
TEXT_FORMULA = r'^="([^"]*)"$'  # how exports keep a spreadsheet from changing 007
_FEW_VALUES = 256  # that are looked up by some bits of their hashes
_LONG_COLUMN = 1 << 13  # rows, for which a query is worth the time that it takes to start
_NO_BREAK_SPACES = "[\u00a0\u202f]"
_REGIONS = ("AP", "EU", "OC", "APAC", "EMEA", "LATAM", "MEA", "ROW")  # where NA is North America
_CODES = {*iso3166.countries_by_alpha2, "AN", "EL", "UK", "XK", "XX", "ZZ", *_REGIONS}


class Cell(NamedTuple):
    """A cell remembered for a message."""

    place: str
    text: str

    def error(self, problem: str) -> InputError:
        return InputError(f"{self.place}: {shown(self.text)} {problem}")

    @classmethod
    def first(cls, table: Table, name: str, mask: pl.Series) -> "Cell | None":
        row = first_true(mask)
        return None if row is None else cls(table.place(name, row), str(table.columns[name][row]))


@dataclass(frozen=True)
class Words:
    """Some of a column's cells, each spelling once, so that it is worked out only once."""

    table: Table
    name: str
    values: pl.Series  # tidy, in order of appearance; null stands for the cells left out
    places: I64  # each row's place in `values`
    counts: I64  # the rows of each value

    @classmethod
    def of(cls, table: Table, name: str, cells: pl.Series) -> "Words":
        values, places = distinct(cells)
        return cls(table, name, tidy(values), places, np.bincount(places, minlength=len(values)))

    def without(self, mask: pl.Series) -> "Words":
        return replace(self, values=blank_out(self.values, mask))

    def spelled(self, spellings: Collection[str]) -> pl.Series:
        """Whether each value is one of the lower-case `spellings`, in any case."""
        return self.values.str.to_lowercase().is_in(list(spellings)).fill_null(False)

    def count(self, mask: pl.Series | None = None) -> int:
        """The rows that have a value, and `mask` for it."""
        chosen = self.values.is_not_null() & (True if mask is None else mask.fill_null(False))
        return int(self.counts[chosen.to_numpy()].sum())

    def first(self, mask: pl.Series) -> Cell | None:
        at = first_true(mask)
        if at is None:
            return None
        return Cell(self.table.place(self.name, int((self.places == at).argmax())), self.values[at])

    def by_row(self, by_value: pl.Series) -> pl.Series:
        return by_value.gather(self.places)


def tidy(cells: pl.Series) -> pl.Series:
    """Cells without spaces around them, accents composed, and no-break spaces made plain."""
    cells = cells.str.strip_chars()
    if cells.str.starts_with("=").any():
        cells = cells.str.replace(TEXT_FORMULA, "$1")
    if (cells.str.len_bytes() != cells.str.len_chars()).any():
        cells = cells.str.normalize("NFC")  # é is one character or two, by the system that saved it
        cells = cells.str.replace_all(_NO_BREAK_SPACES, " ")
    return cells


def are_codes(words: Iterable[object]) -> bool:
    """Whether all are countries or regions, among which NA is no missing value."""
    return all(word in _CODES for word in words)


def blank_out(cells: pl.Series, where: pl.Series) -> pl.Series:
    if not (where := where.fill_null(False)).any():  # the usual case, and a query is slow to start
        return cells.alias("")
    return pl.select(pl.when(~where).then(cells).alias("")).to_series()


def nulls(length: int, dtype: type[pl.DataType] = pl.Float64) -> pl.Series:
    return pl.Series(dtype=dtype).extend_constant(None, length)


def is_categorical(column: pl.Series) -> bool:
    return isinstance(column.dtype, pl.String | pl.Categorical | pl.Enum)


def is_number(column: pl.Series) -> bool:
    return column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Null)


def distinct(column: pl.Series) -> tuple[pl.Series, I64]:
    """A column's values in order of appearance, null included, and each row's place among them."""
    # Comparing 64-bit hashes is several times as fast as comparing strings.
    hashes = column.hash()
    firsts = hashes.arg_unique()
    keys, count = hashes.to_numpy().view(np.int64), len(firsts)
    mask = (4 << 2 * (count - 1).bit_length()) - 1  # a table so long seldom has a collision
    for shift in range(0, 48, 8) if count <= _FEW_VALUES else ():
        if np.unique(slots := (keys[firsts.to_numpy()] >> shift) & mask).size == count:
            place_of = np.empty(mask + 1, np.int64)
            place_of[slots] = np.arange(count)
            found = (keys >> shift if shift else keys) & mask
            return column.gather(firsts), place_of.take(found, out=found, mode="clip")
    places = hashes.replace_strict(hashes.gather(firsts), pl.int_range(count, eager=True))
    return column.gather(firsts), places.cast(pl.Int64).to_numpy()


def floats(column: pl.Series) -> F64:
    """Numbers with NaN for null, which `to_numpy` alone takes several times as long to put in."""
    column = column.cast(pl.Float64)
    is_worth_it = column.has_nulls() and len(column) >= _LONG_COLUMN
    return (column.fill_null(np.nan) if is_worth_it else column).to_numpy()

"""Numbers as people write them: 1,5 and 1,234.5 and 12% and $3 and (4)."""

from collections.abc import Iterable

import polars as pl

from belated.core.errors import shown
from belated.io.table import Table
from belated.io.values.cells import Cell, Words, blank_out, nulls

_CURRENCY = (
    r"(?:[A-Z]{0,2}\p{Sc}|USD|EUR|GBP|CHF|JPY|CNY|CAD|AUD|INR|BRL|SEK|NOK|DKK|PLN|CZK|kr\.?|zł|Kč)"
)
PARTS = (
    rf"^'?(?<sign>[+-]?) ?(?:{_CURRENCY} ?(?<inner_sign>[+-]?) ?)?"
    r"(?<digits>[.,]?[0-9](?:[0-9.,' ]*[0-9])?)(?:[eE](?<exponent>[+-]?[0-9]{1,3}))?"
    rf"(?:[.,]-)?(?<last_sign>-?) ?(?:(?<percent>%)|{_CURRENCY})?$"
)
_SPACED = r"[0-9]*|[1-9][0-9]{0,2}(?:(?: [0-9]{3})+|(?:'[0-9]{3})+)"
DIGITS = {
    ".": rf"^(?:{_SPACED}|[1-9][0-9]{{0,2}}(?:(?:,[0-9]{{3}})*|(?:,[0-9]{{2}})+),[0-9]{{3}})"
    r"(?:\.[0-9]+)?$",
    ",": rf"^(?:{_SPACED}|[1-9][0-9]{{0,2}}(?:\.[0-9]{{3}})+)(?:,[0-9]+)?$",
}
DOT_OR_THOUSANDS = r"^[+-]?[1-9][0-9]{0,2}\.[0-9]{3}$"
NETWORK_ADDRESS = r"^[12]?[0-9]{1,2}(\.[12][0-9]{2}){3}$"
PLAIN_SIGNS = {"\u2212": "-", "\u2013": "-", "\u2019": "'"}
_MARKS = {".": "dot", ",": "comma"}
_REMEDY = "Name the decimal mark with --decimal dot or --decimal comma."
IN_DOUBT = f"could have a decimal mark or a thousands separator. {_REMEDY}"


class NumberReader:
    """One column's numbers. Its decimal mark is a guess until `commit` has seen every chunk."""

    def __init__(self, given: str | None) -> None:
        self._given = given
        self.mark: str | None = None  # once committed, unless nothing shows it
        self.clues: dict[str, Cell] = {}  # for each mark, a cell that can have no other
        self._doubt: Cell | None = None  # a cell such as 1,234
        self._used: set[str] = set()
        self._separator: str | None = None
        self._numbers = self._others = 0

    def plain(self, table: Table, name: str) -> pl.Series:
        """The cells written like -1234.5, quickly; null for those that need a closer look."""
        cells, self._separator = table.columns[name], table.separator
        numbers = cells.cast(pl.Float64, strict=False)
        if numbers.count() and ("." not in self.clues or self._given == ","):
            dotted = cells.str.contains(".", literal=True) & numbers.is_not_null()
            if dotted.any():
                sure = dotted & ~cells.str.contains(DOT_OR_THOUSANDS)
                self._note_clue(".", Cell.first(table, name, sure))
                if "." not in self.clues or self._given == ",":
                    numbers = blank_out(numbers, dotted)
        self._numbers += numbers.count()
        return numbers

    def formatted(self, words: Words) -> pl.Series:
        """The number that each word spells, or null."""
        parts = _parts(words.values)
        if not parts["digits"].count():
            self._others += words.count()
            return nulls(len(words.values))
        dot, comma = _numbers(parts, "."), _numbers(parts, ",")
        may_be_address = words.values.str.contains(NETWORK_ADDRESS)
        self._note_clue(".", words.first(dot.is_not_null() & comma.is_null()))
        self._note_clue(",", words.first(comma.is_not_null() & dot.is_null() & ~may_be_address))
        self._doubt = self._doubt or words.first(dot != comma)
        found = words.count(dot.is_not_null() | comma.is_not_null())
        self._numbers, self._others = self._numbers + found, self._others + words.count() - found
        mark = self.mark or self._own_mark() or self._usual_mark()
        if dot.ne_missing(comma).any():
            self._used.add(mark)
        return dot if mark == "." else comma

    def commit(self, marks_in_file: set[str]) -> bool:
        """Fix the mark, and say whether any cell was read by another."""
        mark = self._own_mark()
        if self._given is None and self._numbers > self._others:
            if self.has_both_marks:
                other = shown(self.clues["."].text)
                raise self.clues[","].error(f"and {other} have different marks. {_REMEDY}")
            if mark is None and self._doubt is not None:
                mark = self._mark_in_doubt(self._doubt, marks_in_file)
        usual = min(marks_in_file) if len(marks_in_file) == 1 else None
        self.mark = mark or ("." if self._used else usual)
        return bool(self._used - {self.mark})

    @property
    def has_both_marks(self) -> bool:
        return len(self.clues) > 1

    def notes(self) -> list[str]:
        if self._given is None or self.mark is None or self.mark == self._given:
            return []
        (place, text), despite = self.clues[self.mark], "despite --decimal or the resumed model"
        return [
            f"{place}: {shown(text)} gives this column a decimal {_MARKS[self.mark]}, {despite}."
        ]

    def _note_clue(self, mark: str, cell: Cell | None) -> None:
        if cell is not None:
            self.clues.setdefault(mark, cell)

    def _own_mark(self) -> str | None:
        return self._given or "." if self.has_both_marks else next(iter(self.clues), self._given)

    def _usual_mark(self) -> str:
        return "," if self._separator == ";" else "."

    def _mark_in_doubt(self, doubt: Cell, marks_in_file: set[str]) -> str:
        written = "." if "." in doubt.text else ","
        marks = marks_in_file if len(marks_in_file) == 1 else {written} & {self._usual_mark()}
        # In a sheet or JSON, 1.234 beside text such as "2,5" may well be a real number.
        if marks and not (self._separator is None and written == "." and marks == {","}):
            return next(iter(marks))
        raise doubt.error(IN_DOUBT)

    @staticmethod
    def marks(readers: Iterable["NumberReader"]) -> set[str]:
        """The marks that the columns of numbers among `readers` are sure to have."""
        return {mark for its in readers if its._numbers > its._others for mark in its.clues}


def are_numbers(words: pl.Series) -> bool:
    return not _parts(words)["digits"].has_nulls()


def _parts(words: pl.Series) -> pl.DataFrame:
    # NFKC makes plain spaces of the others, and plain digits of full-width ones.
    words = words.str.normalize("NFKC").str.replace_many(PLAIN_SIGNS)
    return words.str.replace(r"^\((.+)\)$", "-$1").str.extract_groups(PARTS).struct.unnest()


def _numbers(parts: pl.DataFrame, mark: str) -> pl.Series:
    digits = pl.col("digits")
    signs = pl.concat_str("sign", "inner_sign", "last_sign", ignore_nulls=True)
    # Moving the exponent keeps 12.3% the very number that 0.123 is.
    exponent = pl.col("exponent").cast(pl.Int32).fill_null(0) - 2 * pl.col("percent").is_not_null()
    plain = digits.str.replace_all(f"[^0-9{mark}]", "").str.replace(",", ".", literal=True)
    number = pl.concat_str(signs, plain, pl.lit("e"), exponent).cast(pl.Float64, strict=False)
    return parts.select(pl.when(digits.str.contains(DIGITS[mark])).then(number)).to_series()

"""What one feature's column has held, and a note if its categories look like a mistake."""

import re
from collections import Counter
from dataclasses import dataclass, field

import polars as pl

from belated.core.errors import shown
from belated.core.values import ColumnRule
from belated.io.names import folded
from belated.io.table import Table
from belated.io.values.cells import Cell, Words, are_codes

_FEW_WORDS = 200
_MANY_NUMERALS = 20  # fewer are likely codes
_MEASURE = re.compile(r"\s*[+-]?(?:0|[1-9][0-9]*+)(?:[.,][0-9]++)*+ ?([^\d\s]{0,10})\s*")


@dataclass
class Tally:
    number_column: str
    text_column: str
    saved: ColumnRule | None  # by a resumed model, whose reading then holds
    is_text: bool = True  # or else it has held strings that are taken as they are
    numbers: int = 0  # dates and times too
    dates: int = 0
    texts: int = 0  # but for NA
    first_word: Cell | None = None
    first_na: Cell | None = None
    all_codes: bool = True
    has_lists: bool = False
    words: dict[str, None] = field(default_factory=dict)  # in order, until there are too many

    @property
    def na_is_code(self) -> bool:
        """Whether a text file's NA is Namibia. Only the whole column tells."""
        is_likely = self.is_text and self.all_codes and self.texts > 0 and not self.numbers
        return self.saved.na_is_code if self.saved else is_likely

    @property
    def has_categories(self) -> bool:
        return bool(self.texts or (self.first_na and self.na_is_code))

    def add_words(self, words: Words) -> pl.Series:
        """Give each row's word. NA is among them for as long as it may be a code."""
        others = words.without(is_na := words.values == "NA")
        self.first_na = self.first_na or words.first(is_na)
        self.first_word = self.first_word or words.first(~is_na)
        self.texts += others.count()
        self.all_codes = self.all_codes and are_codes(others.values.drop_nulls())
        if len(self.words) <= _FEW_WORDS:
            distinct_words = others.values.drop_nulls().unique(maintain_order=True)
            self.words |= dict.fromkeys(distinct_words.head(_FEW_WORDS + 1))
        may_be_code = self.na_is_code or not (self.texts or self.numbers)
        return words.by_row((words if may_be_code else others).values)

    def add_strings(self, table: Table, name: str, strings: pl.Series) -> None:
        if self.texts < _FEW_WORDS:
            self.first_word = self.first_word or Cell.first(table, name, strings.is_not_null())
            self.words |= dict.fromkeys(strings.drop_nulls().head(_FEW_WORDS - self.texts))
        self.is_text, self.texts = False, self.texts + strings.count()

    def note(self, name: str, is_declared: bool) -> str | None:
        if self.first_na and self.na_is_code and not self.saved:
            return (
                f"{self.first_na.place}: 'NA' is read as a code, like {shown(min(self.words))}. "
                "If it stands for a missing value, add --missing NA."
            )
        if (word := self.first_word) and self.texts <= self.numbers:
            return (
                f"{word.place}: {shown(word.text)} is no number, unlike {self.numbers:,} of the "
                f"column's {self.numbers + self.texts:,} values, so it is read as a category. "
                "If it stands for a missing value, name it with --missing."
            )
        if is_declared:
            return None
        units = Counter(found[1] for found in map(_MEASURE.fullmatch, self.words) if found)
        for unit, count in units.most_common(1):
            if count >= max(_MANY_NUMERALS, 0.8 * len(self.words)) and (unit or not self.is_text):
                form = f"with the unit {shown(unit)}" if unit else "as strings"
                return (
                    f"The column {shown(name)} holds numbers {form}, so each is a category. If "
                    "their size matters, give plain numbers. If not, name it with --categorical."
                )
        firsts: dict[str, str] = {}
        for text in self.words if self.is_text and len(self.words) <= _FEW_WORDS else ():
            first = firsts.setdefault(folded(text).rstrip("."), text)
            if first != text and len(text) > 1:  # single letters may well differ by case
                return (
                    f"In the column {shown(name)}, {shown(first)} and {shown(text)} are two "
                    "categories. If they are one, spell them alike."
                )
        return None


def at_most(count: int, notes: list[str], others: str) -> list[str]:
    more = len(notes) - count + 1
    return notes if more <= 1 else [*notes[: count - 1], f"{more:,} {others}."]

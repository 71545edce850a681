"""Feature columns as numbers and categories."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from numbers import Real
from typing import NamedTuple

import polars as pl

from belated.core.arrays import I64
from belated.core.errors import InputError
from belated.core.tags import MARK, Tags, tags_of_list, tags_of_text
from belated.core.values import ColumnRule, category_text
from belated.io.names import folded
from belated.io.table import Table
from belated.io.values.cells import (
    MISSING,
    Words,
    blank_out,
    distinct,
    is_categorical,
    is_number,
    nulls,
)
from belated.io.values.dialect import ColumnDialect, Dialect
from belated.io.values.tally import Tally, at_most
from belated.io.values.times import seconds
from belated.io.values.timestamps import in_seconds, times_of_day

_LISTS = (pl.List, pl.Array)
TRUTH = {"true": 1.0, "false": 0.0}
WHOLE_FLOAT = r"^(-?[0-9]+)[.,]0$"  # as pandas writes the codes of a column with a gap
# Three parts, or a time of day. Two parts, as in 2011-12, are more often a season or a range.
MAY_BE_A_TIME = r"[0-9]\w*[-/., ]+\w+[-/., ]+[0-9]|^\w+\W+[0-9]+\w*\W+[0-9]|[0-9]:[0-9]{2}"


class Categories(NamedTuple):
    names: list[str | None]
    places: I64  # each row's place in `names`

    @classmethod
    def of(cls, column: pl.Series) -> "Categories":
        names, places = distinct(column)
        return cls(names.to_list(), places)


class Feature(NamedTuple):
    """A column's numbers and its categories; no row has both."""

    numbers: pl.Series | None
    categories: Categories | None


class FeatureReader:
    """Turns the chunks of one input into frames. A feature has a column of numbers there, one of
    strings, or both, under short names: polars would take a name such as "*" for a pattern."""

    def __init__(
        self,
        dialect: Dialect,
        saved: Mapping[str, ColumnRule] = {},
        codes: Iterable[str] = (),
        texts: Iterable[str] = (),
    ) -> None:
        """In `codes`, numbers are categories too. `texts` are the columns of free text."""
        self.dialect, self._saved, self._texts = dialect, saved, {*map(folded, texts)}
        self._declared = {*map(folded, codes), *self._texts}
        self.tallies: dict[str, Tally] = {}

    def is_categorical(self, name: str) -> bool:
        saved = self._saved.get(name)
        return saved.is_categorical if saved else folded(name) in self._declared

    def kind_of_set(self, name: str) -> str | None:
        """Either "text" or "tags", if the column holds sets of tags."""
        saved = self._saved.get(name)
        if saved.kind == "text" if saved else folded(name) in self._texts:
            return "text"
        return "tags" if self.tallies[name].has_lists else None

    def read(self, table: Table, name: str) -> dict[str, pl.Series]:
        at, saved = len(self.tallies), self._saved.get(name)
        tally = self.tallies.setdefault(name, Tally(f"n{at}", f"t{at}", saved))
        column, dialect = table.columns[name], self.dialect.of(name)
        is_text = table.is_text and column.dtype == pl.String
        if has_lists(column):
            column, tally.has_lists = _spelled_sets(table, name), True
        if self.is_categorical(name) and not is_categorical(column):
            column, is_text = as_categories(column), True
        if saved and (saved.is_text or saved.is_categorical) and not tally.has_lists:
            is_text = saved.is_text
        numbers = texts = typed = None
        if column.dtype == pl.Object:
            typed, column = numbers_and_strings(column) or (None, column)
        if is_categorical(column) and is_text:
            cells = replace(table, columns={name: column.cast(pl.String)})
            numbers, words = read_cells(cells, name, dialect, self.is_categorical(name))
            texts = None if words is None else tally.add_words(words)
        elif is_categorical(column):
            texts = dialect.missing.blank_words(column.cast(pl.String))
        elif column.dtype.is_temporal():
            numbers = pl.Series(seconds(column), nan_to_null=True)
            tally.dates += numbers.count()
        elif column.dtype in (pl.Int32, pl.Int64) and not dialect.missing.numbers:
            numbers = column  # which saves a copy
        elif is_number(column):
            numbers = column.cast(pl.Float64)
        else:
            remedy = "Spread them over plain columns, or leave the column out with --ignore."
            raise table.error(name, f"objects and bytes cannot be features. {remedy}")
        if typed is not None:
            numbers = typed if numbers is None else numbers.fill_null(typed)
        read = {}
        if numbers is not None and (numbers := dialect.missing.blank_numbers(numbers)).count():
            tally.numbers += numbers.count()
            read[tally.number_column] = numbers
        if texts is not None and texts.count():
            if not is_text:
                tally.add_strings(table, name, texts)
            read[tally.text_column] = texts
        return read

    @property
    def layout(self) -> list[tuple[str, bool]]:
        """Every column so far: its feature's name, and whether it is of strings."""
        return [
            (name, is_text)
            for name, tally in self.tallies.items()
            for is_text, count in ((False, tally.numbers), (True, tally.has_categories))
            if count
        ]

    def features(self, frame: pl.DataFrame) -> dict[str, Feature]:
        """The features that a frame holds, under their own names."""
        columns, features = frame.to_dict(), {}
        for name, tally in self.tallies.items():
            texts = columns.get(tally.text_column) if tally.has_categories else None
            categories = None if texts is None else Categories.of(texts)
            if categories and tally.first_na and not tally.na_is_code and "NA" in categories.names:
                categories.names[categories.names.index("NA")] = None
            if categories and (kind := self.kind_of_set(name)):
                categories.names[:] = (_as_set(it, kind, tally) for it in categories.names)
            features[name] = Feature(columns.get(tally.number_column), categories)
        return features

    def notes(self) -> list[str]:
        """Warnings of categories that were perhaps not meant as such."""
        notes = (
            its.note(name, self.is_categorical(name))
            for name, its in self.tallies.items()
            if not self.kind_of_set(name)
        )
        return at_most(5, [*filter(None, notes)], "more columns have such words")


def has_lists(column: pl.Series) -> bool:
    if column.dtype == pl.Object:
        return any(type(it) is list for it in column)
    return column.dtype in _LISTS and not is_unread(column)


def is_unread(column: pl.Series) -> bool:
    """What stands for an Arrow column of a type that cannot be used."""
    return column.dtype == pl.List(pl.Null) and 0 < column.null_count() == len(column)


def _spelled_sets(table: Table, name: str) -> pl.Series:
    """Each list as the text of its `Tags`. Any other cell stays as it is."""
    try:
        cells = table.each(name, lambda it: tags_of_list(name, it) if type(it) is list else it)
    except InputError as error:
        raise InputError(f"{error} Or leave the column out with --ignore.") from None
    is_plain = all(it is None or isinstance(it, str) for it in cells)
    return pl.Series(cells, dtype=pl.String if is_plain else pl.Object)


def _as_set(text: str | None, kind: str, tally: Tally) -> str | None:
    if text and tally.has_lists and text.startswith(MARK):
        return Tags(text)
    return tags_of_text(text) if kind == "text" and text is not None else text


def as_categories(column: pl.Series) -> pl.Series:
    """Typed values as text."""
    if column.dtype == pl.Object:
        return pl.Series([*map(category_text, column)], dtype=pl.String)
    values, places = distinct(column)
    cells = values.to_numpy() if column.dtype == pl.Float32 else values  # 0.1, not 0.100000001
    return pl.Series([*map(category_text, cells)], dtype=pl.String).gather(places)


def numbers_and_strings(column: pl.Series) -> tuple[pl.Series, pl.Series] | None:
    """Split Python objects, as pandas holds numbers with a stray word. None for other types."""
    cells = column.to_list()
    if not all(cell is None or isinstance(cell, str | Real) for cell in cells):
        return None
    numbers = [cell if isinstance(cell, Real) else None for cell in cells]
    strings = [cell if isinstance(cell, str) else None for cell in cells]
    return pl.Series(numbers, dtype=pl.Float64, strict=False), pl.Series(strings, dtype=pl.String)


def read_cells(
    table: Table, name: str, dialect: ColumnDialect, are_codes: bool = False
) -> tuple[pl.Series, Words | None]:
    """What a typed table would hold: numbers, booleans as 1 and 0, times as seconds; and words."""
    cells = table.columns[name]
    numbers = nulls(len(cells)) if are_codes else dialect.numbers.plain(table, name)
    if numbers.null_count() == cells.null_count():
        return numbers, None
    words = Words.of(table, name, blank_out(cells, numbers.is_not_null()))
    words = words.without(words.spelled(dialect.missing.words))
    words = words.without(words.spelled(MISSING) & (words.values != "NA"))
    lower = words.values.str.to_lowercase()
    if are_codes:
        codes = lower.zip_with(words.spelled(TRUTH), words.values).str.replace(WHOLE_FLOAT, "$1")
        return numbers, replace(words, values=dialect.missing.blank_words(codes))
    others = words.without(words.values == "NA")
    spelled = lower.replace_strict(TRUTH, default=None).fill_null(dialect.numbers.formatted(others))
    spelled = spelled.cast(pl.Float64).fill_null(
        _times(others.without(spelled.is_not_null()), dialect)
    )
    if spelled.count():
        numbers = numbers.fill_null(words.by_row(spelled))
    return numbers, words.without(spelled.is_not_null())


def _times(words: Words, dialect: ColumnDialect) -> pl.Series:
    is_likely = words.values.str.contains(MAY_BE_A_TIME)
    dialect.dates.others += words.count(~is_likely)
    if not is_likely.any():
        return nulls(len(words.values))
    words = words.without(~is_likely)
    micros = dialect.dates.quickly(words.values).micros
    dialect.dates.found += words.count(micros.is_not_null())
    if (rest := words.without(micros.is_not_null())).values.count():
        micros = micros.fill_null(dialect.dates.read(rest)[0].micros)
    return in_seconds(micros).fill_null(times_of_day(words.values))

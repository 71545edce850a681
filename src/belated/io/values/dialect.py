"""How each column of one input spells its values.

Chunks are read by the best guess so far. After the last, `commit` weighs all the clues, and asks
for a second reading only if a guess was wrong. So a column is read one way, however it was cut.
"""

from collections.abc import Callable

from belated.core.values import ColumnRule
from belated.io.values.conventions import Conventions
from belated.io.values.dates import DateReader
from belated.io.values.numbers import NumberReader


class ColumnDialect:
    def __init__(self, conventions: Conventions, name: str, saved: ColumnRule) -> None:
        self.missing = conventions.missing_in(name, saved)
        self.time_formats = conventions.time_formats_of(name)
        self.numbers = NumberReader(conventions.decimal or saved.decimal)
        self.dates = DateReader(self.time_formats, conventions.has_own_time_format(name), saved)


class Dialect:
    """What a resumed model has `saved` of a column holds, unless flags or cells contradict it."""

    def __init__(
        self, conventions: Conventions, saved: Callable[[str], ColumnRule | None] = lambda _: None
    ) -> None:
        self.conventions, self._saved = conventions, saved
        self._columns: dict[str, ColumnDialect] = {}

    def of(self, name: str) -> ColumnDialect:
        if name not in self._columns:
            saved = self._saved(name) or ColumnRule()
            self._columns[name] = ColumnDialect(self.conventions, name, saved)
        return self._columns[name]

    def commit(self) -> bool:
        """Whether the input must be read again. Raises if a column stays ambiguous."""
        columns = self._columns.values()
        marks = NumberReader.marks(its.numbers for its in columns)
        orders = DateReader.orders(its.dates for its in columns)
        misread = [its.numbers.commit(marks) | its.dates.commit(orders) for its in columns]
        return any(misread)

    def notes(self) -> list[str]:
        columns = self._columns.values()
        return [note for its in columns for note in (*its.numbers.notes(), *its.dates.notes())]

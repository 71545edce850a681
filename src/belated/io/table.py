"""Named columns that know where they came from, so that an error can point at a cell."""

import difflib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import polars as pl

from belated.core.arrays import I64
from belated.core.errors import InputError, shown
from belated.io.names import folded

_Read = TypeVar("_Read")
_LISTED_COLUMNS = 12
_SURELY_MISTYPED = 0.75  # a likeness above that of "id" and "paid"


@dataclass(frozen=True)
class Table:
    """Some rows of one file or frame.

    The series themselves are unnamed: polars takes a name such as "*" or "^a$" for a pattern.
    """

    source: str
    columns: dict[str, pl.Series]
    height: int
    # Set for text files, whose cells are spellings yet to be read: each row's line in the file.
    lines: I64 | None = None
    separator: str | None = None  # a delimited file's, which is a clue to its decimal mark
    first_row: int = 0  # how many rows of the file or frame come before these
    hint: str = ""  # why a column may be missing, and what to do then

    @classmethod
    def of(
        cls, source: str, columns: Iterable[tuple[str, pl.Series]], lines: I64 | None = None
    ) -> "Table":
        named: dict[str, pl.Series] = {}
        for name, column in columns:
            if name in named:
                raise InputError(f"{source} has two columns named {shown(name)}. Rename one.")
            named[name] = column.alias("")
        if not named:
            raise empty_error(source)
        return cls(source, named, len(next(iter(named.values()))), lines)

    @classmethod
    def of_frame(cls, source: str, frame: Iterable[pl.Series]) -> "Table":
        return cls.of(source, ((column.name, column) for column in frame))

    @property
    def is_text(self) -> bool:
        return self.lines is not None

    def part(self, start: int, rows: int) -> "Table":
        """A view of at most `rows` rows."""
        return replace(
            self,
            columns={name: column.slice(start, rows) for name, column in self.columns.items()},
            height=min(rows, self.height - start),
            lines=None if self.lines is None else self.lines[start : start + rows],
            first_row=self.first_row + start,
        )

    def resolve(self, name: str) -> str | None:
        """This table's spelling of a name, letter case and stray spaces aside."""
        if name in self.columns:
            return name
        wanted = folded(str(name))
        matches = [known for known in self.columns if folded(known) == wanted]
        return matches[0] if len(matches) == 1 else None

    def column(self, name: str, role: str) -> pl.Series:
        """The column that the user named; `role` completes "no column 'x' ..."."""
        if (known := self.resolve(name)) is not None:
            return self.columns[known]
        wanted, names = folded(str(name)), list(self.columns)
        if close := difflib.get_close_matches(wanted, set(map(folded, names))):
            matches = [known for match in close for known in self.columns if folded(known) == match]
            remedy = f"Did you mean {' or '.join(map(shown, matches))}?"
        else:
            listed = list(map(shown, names))
            if (more := len(names) - _LISTED_COLUMNS) > 1:  # the label is often the last
                listed[_LISTED_COLUMNS - 1 : -1] = [f"{more:,} more"]
            remedy = f"Choose one of {', '.join(listed)}."
        if not difflib.get_close_matches(wanted, close, cutoff=_SURELY_MISTYPED):
            remedy = f"{remedy} {self.hint}".rstrip()
        raise InputError(f"{self.source} has no column {shown(name)} {role}. {remedy}")

    def place(self, name: str, row: int | None = None) -> str:
        """Where a column is, or its cell at the 0-based position `row`."""
        column = f"column {shown(self.resolve(name) or name)}"
        if row is None:
            return f"{self.source}, {column}"
        if self.lines is None:
            return f"{self.source}, row {self.first_row + row} (counting from 0), {column}"
        return f"{self.source}, row {self.lines[row]}, {column}"

    def each(self, name: str, read: Callable[[Any], _Read]) -> list[_Read]:
        """A column's values one by one, which is slow. A refusal gets its cell's place."""
        done: list[_Read] = []
        try:
            done.extend(map(read, self.column(name, "").to_list()))
        except InputError as error:
            raise self.error(name, str(error), len(done)) from error
        return done

    def error(self, name: str, message: str, row: int | None = None) -> InputError:
        return InputError(f"{self.place(name, row)}: {message}")


def slices(table: Table, rows: int) -> Iterator[Table]:
    """Views of at most `rows` rows each. An empty table gives one."""
    for start in range(0, max(table.height, 1), rows):
        yield table.part(start, rows)


def first_true(mask: pl.Series) -> int | None:
    return mask.arg_max() if mask.any() else None


def row_error(source: str, line: int, message: str) -> InputError:
    return InputError(f"{source}, row {line}: {message}")


def empty_error(source: str) -> InputError:
    return InputError(f"{source} is empty. Give a table with named columns.")

"""Which column plays which part, and where to find it in each chunk."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl

from belated.core.errors import ConfigError, shown
from belated.io.table import Table
from belated.io.values.cells import nulls
from belated.io.values.times import date_and_time


@dataclass(frozen=True)
class Columns:
    """The columns that have a role. All others are features."""

    label: str
    id: str | None = None
    event_time: str | None = None
    label_time: str | None = None
    feature_time: str | None = None
    weight: str | None = None
    ignore: Sequence[str] = ()
    censor_time: str | None = None
    has_label: bool = True  # or else that column is not read, if it is there at all
    known_ahead: Sequence[str] = ()  # features that are no leaks
    skips_untimed: bool = False  # whether a row with no event time is skipped, or refused
    has_amounts: bool = False  # whether the labels are numbers, and not classes
    carried: Sequence[tuple[str, str]] = ()  # that go beside the rows, each with its flag
    keeps_id: bool = False  # whether the id does too

    def __post_init__(self) -> None:
        if self.label_time is not None and self.clock is None:
            raise ConfigError("--label-time needs --event-time, to place labels among the rows.")
        if self.censor_time is not None and self.clock is None:
            raise ConfigError(
                "--censor-time needs --event-time, to place its times among the rows."
            )

    def check_label(self, table: Table) -> None:
        """Refuse a label with a second role. Only a table can tell whether "T" is "t"."""
        others = filter(None, (self.id, *self.times, self.weight) if self.has_label else ())
        if (label := table.resolve(self.label)) and label in map(table.resolve, others):
            raise ConfigError(
                f"The column {shown(label)} is the label, so it cannot be the id, a time or "
                "the weight."
            )

    @property
    def clock(self) -> str | None:
        return self.feature_time if self.event_time is None else self.event_time

    @property
    def times(self) -> list[str]:
        names = self.event_time, self.label_time, self.feature_time, self.censor_time
        return [name for name in names if name]

    def features_of(self, table: Table) -> list[str]:
        named = filter(None, (self.label, self.id, self.weight, *self.ignore))
        taken = {table.resolve(name) for name in named}
        taken.update(part for name in self.times for part in time_parts(table, name))
        return [name for name in table.columns if name not in taken]


class ColumnFinder:
    """Finds named columns in the chunks of one input, of which only some may have them."""

    def __init__(self) -> None:
        self._header = Table("", {}, 0)  # all columns so far, with no rows
        self._wanted: dict[str, str] = {}  # the role of each column that must be there

    def see(self, table: Table) -> None:
        names = self._header.columns | dict.fromkeys(table.columns, pl.Series())
        self._header = Table(table.source, names, 0, hint=table.hint)

    def want(self, name: str, role: str) -> None:
        """Have `check` refuse an input that lacks the column throughout."""
        self._wanted[name] = role

    def find(self, table: Table, name: str, role: str | None, every_row: bool = False) -> Table:
        """The chunk with only the column `name`, which is null if the chunk lacks it.

        With no `role`, the input need not have the column at all.
        """
        parts = [table.columns[part] for part in time_parts(table, name)]
        if parts:
            column = parts[0] if len(parts) == 1 else date_and_time(*parts)
            return replace(table, columns={name: column})
        if role is not None:
            # A delimited file has all its columns from the start.
            if table.separator is not None or (every_row and not self.has_seen(name)):
                _refuse(table, name, role)
            self.want(name, role)
        return replace(table, columns={name: nulls(table.height, pl.Null)})

    def has_seen(self, name: str) -> bool:
        return bool(time_parts(self._header, name))

    def check(self) -> None:
        for name, role in self._wanted.items():
            if not self.has_seen(name):
                _refuse(self._header, name, role)


def time_parts(table: Table, name: str) -> list[str]:
    """The table's column of that name, or its two for "Date+Time"; none if it has neither."""
    for names in ([name], str(name).split("+", 1)):
        found = [known for one in names if (known := table.resolve(one)) is not None]
        if len(found) == len(names):
            return found
    return []


def _refuse(table: Table, name: str, role: str) -> None:
    halves = str(name).split("+", 1)
    for one in halves if any(map(table.resolve, halves)) else [name]:
        table.column(one, role)

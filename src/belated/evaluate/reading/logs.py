"""One input, of rows or of labels, read chunk by chunk into frames of numbers."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from belated.core.arrays import F64
from belated.core.values import ColumnRule, IdRule
from belated.engine.engine import Engine
from belated.engine.inputs.events import TimeKind
from belated.engine.inputs.labels import MAX_AMOUNT, MAX_CLASSES
from belated.engine.inputs.schema import Schema
from belated.engine.inputs.tables import WEIGHT_REMEDY, row_hashes, row_weights
from belated.engine.settings import StreamSpec
from belated.evaluate.external_sort import Spool, TempSpace
from belated.evaluate.reading.carried import Carried
from belated.evaluate.reading.clock import Clock
from belated.evaluate.reading.columns import ColumnFinder, Columns
from belated.evaluate.reading.ends import EndReader
from belated.evaluate.reading.placeholders import Placeholders
from belated.evaluate.reading.real_numbers import cell_in_doubt
from belated.io.read import TableSource
from belated.io.table import Table, first_true
from belated.io.values.amounts import AmountReader
from belated.io.values.cells import Cell, is_categorical, is_number, nulls
from belated.io.values.conventions import Conventions
from belated.io.values.dialect import Dialect
from belated.io.values.features import FeatureReader, read_cells
from belated.io.values.ids import IdReader, Ids
from belated.io.values.labels import LabelReader, Labels
from belated.io.values.numbers import IN_DOUBT
from belated.io.values.times import TimeReader

_CENSOR_ROLE = "for the censor time"
_UNTIMED = (
    "the event time is missing, or is a placeholder. Fill it in, or skip and count such rows with "
    "--skip-untimed."
)


class Known(NamedTuple):
    """What is settled before the input is read."""

    stream: StreamSpec = StreamSpec()  # of a new model
    schema: Schema = Schema()
    has_raw_ids: bool = False  # the resumed model holds rows whose ids were taken as they came
    categories: Sequence[str] = ()  # the features that it has known only as categories

    @classmethod
    def of(cls, resumed: Engine) -> "Known":
        has_raw_ids = resumed.schema.ids is None and resumed.rows > 0
        return cls(StreamSpec(), resumed.schema, has_raw_ids, resumed.names_by_kind()[1])


class Log:
    """A read input. Its frames have the columns of `features`, and those that it has of:

    - "row", the position in the input, "id_hash" and "weight";
    - "event_time", "feature_time", "label_time" and "censor_time";
    - "code", the label's place among the classes, or -1. Until `drain`, it is among the spellings;
    - "amount", a regression's label, or NaN;
    - those of `carried`.
    """

    is_nested = False  # its features then keep their types, even in a text file

    def __init__(
        self,
        source: TableSource,
        columns: Columns,
        conventions: Conventions,
        known: Known,
        space: TempSpace,
        *,
        has_rows: bool,
        has_labels: bool,
    ) -> None:
        self.name, self.source, self._columns = source.name, source, columns
        self._has_rows, self._has_labels = has_rows, has_labels
        self.known, self.finder = known, ColumnFinder()
        self.dialect = Dialect(conventions, self._saved_rule)
        self.ids = IdReader(None if known.has_raw_ids else known.schema.ids or IdRule())
        self.is_text = self.has_string_ids = self.has_string_labels = self.keeps_string_ids = False
        self._spool = Spool(space)

    def read(self) -> None:
        """Read all of the input, again if need be."""
        self._spool.clear()
        self.height, schema = 0, self.known.schema
        stream = self.known.stream
        declared = [*stream.codes, *self.known.categories, *self.source.categorical]
        self.features = FeatureReader(self.dialect, schema.columns, declared, stream.text)
        is_text = bool(schema.labels and schema.labels.is_text)
        self.labels: LabelReader | AmountReader | EndReader = EndReader()
        if self._columns.has_amounts:
            self.labels = AmountReader(self.dialect.of(self._columns.label), MAX_AMOUNT)
        elif self._columns.has_label:
            missing = self.dialect.of(self._columns.label).missing
            self.labels = LabelReader(missing, MAX_CLASSES, is_text)
        self.carried = Carried(self._columns, self.finder, self.dialect)
        self.times: dict[str, TimeReader] = {}
        self.placeholders: dict[str, Placeholders] = {}
        self._doubts: dict[str, Cell] = {}
        self.skipped = 0  # rows with no event time
        self.timed_gaps = 0  # rows with a label time, but no amount
        self._ends: list[float] = []  # each chunk's first and last event time, as read
        for name in self._columns.known_ahead if self._has_rows else ():
            self.finder.want(name, "for --known-ahead")
        for name in self._columns.ignore if self._has_rows else ():
            self.finder.want(name, "to ignore")
        ids = [name for its in stream.entity_columns for name in its]
        for flag, names in {
            "categorical": stream.categorical,
            "text": stream.text,
            "entity": ids,
            "offset": [stream.offset] if stream.offset else [],
        }.items():
            for name in names if self._has_rows else ():
                self.finder.want(name, f"for --{flag}")
        for table in self.source.chunks():
            self.is_text |= table.is_text
            self.finder.see(table)
            self._columns.check_label(table)
            read = self._identity(table)
            read |= self._labels(table) if self._has_labels else {}
            read |= self.carried.read(table) | self._rows(table) if self._has_rows else {}
            read |= self._censoring(table)
            self._spool.add(pl.DataFrame(read))
            self.height += table.height
        self.finder.check()
        for name, cell in self._doubts.items():
            if not self.dialect.of(name).numbers.clues:
                raise cell.error(IN_DOUBT)

    def drain(self, clock: Clock, labels: Labels) -> Iterator[pl.DataFrame]:
        """Give the frames once, with their times on the clock and their labels as classes."""
        at, is_plain = 0, clock.kind is TimeKind.NUMBER
        for frame in self._spool.drain():
            read: dict[str, Any] = {
                part: clock.times(reader, frame[part].to_numpy())
                for part, reader in self.times.items()
            }
            for part in read.keys() - {"event_time"}:
                read[part] = self.placeholders[part].outside(
                    read[part], *clock.real_times, is_plain
                )
                if self.skipped:  # nothing of such a row arrives
                    read[part] = np.where(np.isnan(read["event_time"]), np.nan, read[part])
            if self._has_labels:
                read["code"] = labels.codes.take(frame["code"].to_numpy())
                if isinstance(self.labels, EndReader) and self.has_label_times:
                    read["code"][np.isnan(read["label_time"])] = -1  # a placeholder is no end
                if isinstance(self.labels, AmountReader) and self.has_label_times:
                    is_due = ~np.isnan(read["label_time"])
                    is_due &= np.isnan(read.get("censor_time", np.nan))
                    self.timed_gaps += int(np.count_nonzero(is_due & (read["code"] < 0)))
            yield frame.with_columns(row=pl.int_range(at, at + frame.height), **read)
            at += frame.height

    def event_span(self, clock: Clock) -> F64:
        """Some event times on the clock, among them the first and the last."""
        ends = np.array(self._ends)
        return clock.times(self.times["event_time"], ends) if ends.size else ends

    @property
    def rows(self) -> int:
        return self.height

    @property
    def time_columns(self) -> list[str]:
        return self._columns.times

    @property
    def has_label_times(self) -> bool:
        name = self._label_time
        return name is not None and self.finder.has_seen(name)

    @property
    def _label_time(self) -> str | None:
        """The column of label times. In a log of labels it may be named like the event time."""
        return self._columns.label_time or (None if self._has_rows else self._columns.clock)

    def _saved_rule(self, name: str) -> ColumnRule | None:
        schema = self.known.schema
        if name == self._columns.label and schema.labels:
            return schema.labels
        return schema.times.get(name) or schema.rule(name)

    def _identity(self, table: Table) -> dict[str, Any]:
        if (name := self._columns.id) is None:
            return {}
        table = self.finder.find(table, name, "for the id", every_row=True)
        ids, column = self.ids.read(table, name), table.columns[name]
        self.has_string_ids |= is_categorical(column) and not table.is_text
        if self.keeps_string_ids:
            ids = Ids(nulls(table.height, pl.Int64), column.cast(pl.String))
        return {"id_hash": row_hashes(table, name, ids)}

    def _labels(self, table: Table) -> dict[str, Any]:
        if isinstance(self.labels, EndReader):
            read = self._label_times(table)
            is_simulated = self._columns.label_time is None and not self.has_label_times
            times = np.zeros(table.height) if is_simulated else read["label_time"]
            return read | {"code": self.labels.read(~np.isnan(times))}
        name = self._columns.label
        chunk = self.finder.find(table, name, "for the label")
        if isinstance(self.labels, AmountReader):
            self._note_doubt(chunk, name)
            amounts, codes = self.labels.read(chunk, name)
            return {"code": codes, "amount": amounts} | self._label_times(table)
        self.has_string_labels |= is_categorical(chunk.columns[name])
        return {"code": self.labels.read(chunk, name)} | self._label_times(table)

    def _label_times(self, table: Table) -> dict[str, Any]:
        if self._label_time is None:
            return {}
        role = self._columns.label_time and "for the label time"
        chunk = self.finder.find(table, self._label_time, role)
        return {"label_time": self._time("label_time", chunk)}

    def _censoring(self, table: Table) -> dict[str, Any]:
        if (name := self._columns.censor_time) is None:
            return {}
        # Of two logs, either may have the column.
        role = _CENSOR_ROLE if self._has_rows and self._has_labels else None
        return {"censor_time": self._time("censor_time", self.finder.find(table, name, role))}

    def _rows(self, table: Table) -> dict[str, Any]:
        columns = self._columns
        read: dict[str, Any] = {}
        if columns.clock is None:
            read["event_time"] = self.height + np.arange(table.height, dtype=np.float64)
        else:
            chunk = self.finder.find(table, columns.clock, "for the event time", every_row=True)
            read["event_time"] = times = self._time("event_time", chunk)
            if (gaps := np.isnan(times)).any() and not columns.skips_untimed:
                raise chunk.error(columns.clock, _UNTIMED, int(gaps.argmax()))
            self.skipped += int(gaps.sum())
            self._ends += () if gaps.all() else (np.nanmin(times), np.nanmax(times))
        if columns.event_time is not None and columns.feature_time is not None:
            chunk = self.finder.find(table, columns.feature_time, "for the feature time")
            read["feature_time"] = self._time("feature_time", chunk)
        if columns.weight is not None:
            chunk = self.finder.find(table, columns.weight, "for the weight", every_row=True)
            read["weight"] = self._weights(chunk, columns.weight)
        for name in columns.features_of(table):
            read |= self.features.read(table, name)
            self._note_doubt(table, name)
        return read

    def _note_doubt(self, table: Table, name: str) -> None:
        if cell := cell_in_doubt(table, name, self._saved_rule(name), self.dialect.conventions):
            self._doubts.setdefault(name, cell)

    def _time(self, part: str, chunk: Table) -> F64:
        (name,) = chunk.columns
        if part not in self.times:
            self.times[part] = TimeReader(self.dialect, name)
            self.placeholders[part] = Placeholders(chunk.place(name), self.dialect.of(name).missing)
        return self.placeholders[part].read(self.times[part], chunk, name)

    def _weights(self, table: Table, name: str) -> F64:
        column = table.columns[name]
        if not (is_categorical(column) or is_number(column)):
            raise table.error(name, f"{column.dtype} values are not weights. {WEIGHT_REMEDY}")
        dialect = self.dialect.of(name)
        if is_categorical(column):
            text = replace(table, columns={name: column.cast(pl.String)})
            column, words = read_cells(text, name, dialect)
            if word := words and words.first(words.values.is_not_null()):
                raise word.error(f"is not a weight. {WEIGHT_REMEDY}")
        numbers = dialect.missing.blank_numbers(column.cast(pl.Float64))
        if (row := first_true(numbers.is_null())) is not None:
            raise table.error(name, f"the weight is missing. {WEIGHT_REMEDY}", row)
        return row_weights(table, name, numbers)


def read_logs(logs: list[Log], columns: Columns) -> None:
    """Read each log, and a second time if the whole of it proves an early guess wrong."""
    for log in logs:
        log.read()
    # To a model without a rule for ids, the strings "7" of its earlier rows are not 7.
    keeps_strings = all(log.known.has_raw_ids and log.has_string_ids for log in logs)
    for log, other in zip(logs, reversed(logs), strict=True):
        log.keeps_string_ids = keeps_strings
        has_wrong_ids = log.ids.pad_like(other.ids) or (keeps_strings and log.ids.digits)
        if log.dialect.commit() or has_wrong_ids:
            log.read()
    roles = {name: f"for {flag}" for name, flag in logs[0].dialect.conventions.columns.items()}
    if columns.censor_time is not None:
        roles[columns.censor_time] = _CENSOR_ROLE
    for name, role in roles.items():
        if not any(log.finder.has_seen(name) for log in logs):
            logs[0].finder.want(name, role)
            logs[0].finder.check()

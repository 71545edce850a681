"""A recorded stream as two logs, of features and of labels, whether it came as one file or two."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from belated.core.arrays import F64, I64, U64
from belated.core.errors import ConfigError, shown
from belated.engine.classes import MAX_CLASSES
from belated.engine.events import FeatureTable, Label, TimeKind
from belated.evaluate.encode import clock_times, feature_table, row_keys
from belated.io.features import read_feature
from belated.io.ids import read_ids
from belated.io.labels import Labels, read_labels
from belated.io.table import InputWarning, Table


@dataclass(frozen=True)
class Columns:
    """Which column plays which part. All others are features."""

    label: str
    id: str | None = None
    event_time: str | None = None
    label_time: str | None = None
    feature_time: str | None = None
    ignore: Sequence[str] = ()

    def __post_init__(self) -> None:
        if self.label_time is not None and self.clock is None:
            raise ConfigError("--label-time needs --event-time, to place labels among the rows.")
        if self.label in (self.id, self.event_time, self.label_time, self.feature_time):
            raise ConfigError(
                f"The column {shown(self.label)} is the label, so it cannot be the id or a time."
            )

    @property
    def clock(self) -> str | None:
        return self.feature_time if self.event_time is None else self.event_time

    def features_of(self, table: Table) -> list[str]:
        for name in self.ignore:
            table.column(name, "to ignore")
        taken = {self.label, self.id, self.event_time, self.label_time, self.feature_time}
        taken.update(self.ignore)
        return [name for name in table.columns if name not in taken]


@dataclass(frozen=True)
class Logs:
    """Times are NaN for what never arrives. Keys are None for a table with no id."""

    features: FeatureTable
    feature_keys: U64 | None
    feature_times: F64
    labels: Labels
    label_keys: U64 | None
    label_times: F64
    row_of_label: I64  # the first row with the label's id; -1 if there is none
    outcomes: I64  # each row's class in the end, as a place in `labels.classes`; -1 if none
    time_kind: TimeKind


def read_logs(
    table: Table, label_table: Table | None, columns: Columns, known: Sequence[Label]
) -> Logs:
    """`known` are the classes of a resumed model, whose spelling the labels take."""
    if label_table is not None and columns.id is None:
        raise ConfigError("--labels needs --id, the column that joins the two logs.")
    labels = read_labels(label_table or table, columns.label, MAX_CLASSES, known)
    event_times, kind = _event_times(table, columns.clock)
    feature_times = event_times
    if columns.feature_time is not None:
        feature_times, _ = clock_times(table, columns.feature_time, "for the feature time", kind)
    feature_keys = label_keys = None
    if columns.id is not None:
        tables = [table] if label_table is None else [table, label_table]
        ids = read_ids(tables, columns.id)
        keys = [row_keys(log, columns.id, its) for log, its in zip(tables, ids, strict=True)]
        feature_keys, label_keys = keys[0], keys[-1]

    if label_table is None or feature_keys is None or label_keys is None:
        row_of_label, outcomes, label_times = np.arange(table.height), labels.codes, event_times
        if columns.label_time is not None:
            label_times, _ = clock_times(table, columns.label_time, "for the label time", kind)
    else:
        row_of_label = _first_match(label_keys, feature_keys, np.argsort(event_times, stable=True))
        if row_of_label.size and table.height and row_of_label.max() < 0:
            message = f"No id in {label_table.source} is in {table.source}. Check their spelling."
            warnings.warn(message, InputWarning, stacklevel=2)
        label_times = _label_log_times(label_table, columns, event_times, row_of_label, kind)
        outcomes = _last_labels(feature_keys, label_keys, label_times, labels.codes)

    features = {name: read_feature(table, name) for name in columns.features_of(table)}
    return Logs(
        features=feature_table(features, table.height),
        feature_keys=feature_keys,
        feature_times=feature_times,
        labels=labels,
        label_keys=label_keys,
        label_times=np.where(labels.codes < 0, np.nan, label_times),
        row_of_label=row_of_label,
        outcomes=outcomes,
        time_kind=kind,
    )


def _event_times(table: Table, name: str | None) -> tuple[F64, TimeKind]:
    if name is None:
        return np.arange(table.height, dtype=np.float64), TimeKind.ROWS
    times, kind = clock_times(table, name, "for the event time")
    if (gaps := np.isnan(times)).any():
        message = "the event time is missing. Fill it in, or remove the row."
        raise table.error(name, message, int(gaps.argmax()))
    return times, kind


def _label_log_times(
    log: Table, columns: Columns, event_times: F64, row_of_label: I64, kind: TimeKind
) -> F64:
    """From the log's own time column, or else its rows' event times; strays then come last."""
    name = columns.label_time
    if name is None and columns.clock in log.columns:
        name = columns.clock
    if name is not None:
        return clock_times(log, name, "for the label time", kind)[0]
    end = event_times.max() if event_times.size else 0.0
    return np.append(event_times, end)[row_of_label]


def _last_labels(feature_keys: U64, label_keys: U64, label_times: F64, codes: I64) -> I64:
    latest_first = np.argsort(np.nan_to_num(label_times, nan=-np.inf), stable=True)[::-1]
    last = _first_match(feature_keys, label_keys, latest_first[codes[latest_first] >= 0])
    return np.append(codes, -1)[last]


def _first_match(wanted: U64, keys: U64, order: I64) -> I64:
    """For each wanted key, the first position in `order` that holds it; -1 if none does."""
    if not order.size:
        return np.full(wanted.size, -1)
    distinct, firsts = np.unique(keys[order], return_index=True)
    at = np.minimum(np.searchsorted(distinct, wanted), distinct.size - 1)
    return np.where(distinct[at] == wanted, order[firsts[at]], -1)

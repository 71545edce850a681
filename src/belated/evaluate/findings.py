"""What a replay has to say about its input."""

import difflib
from dataclasses import asdict
from typing import Any

from belated.core.arrays import I64
from belated.core.errors import shown
from belated.core.label import Label
from belated.evaluate.arrival.leaks import leak_note
from belated.evaluate.arrival.pairing import IdCounts
from belated.evaluate.arrival.schedule import Schedule
from belated.evaluate.reading.clock import Clock
from belated.evaluate.reading.codes import code_notes, history_notes
from belated.evaluate.reading.columns import Columns
from belated.evaluate.reading.ends import EndReader
from belated.evaluate.reading.event_log import EventLog
from belated.evaluate.reading.logs import Log
from belated.io.names import folded
from belated.io.values.amounts import ZERO
from belated.io.values.labels import Labels

_NAMED_LEAKS = 10
_FILE_NOTES = 10
_NAMED_CLASSES = 3
_MOSTLY = 0.8  # of a class's labels; fewer without a time may be just the newest


def findings(
    logs: list[Log],
    labels: Labels,
    clock: Clock,
    schedule: Schedule,
    default: Label | float | None,
    has_declared_classes: bool,
    columns: Columns,
) -> dict[str, Any]:
    """The counts, leaks and notes that make `ReplayResult.input`."""
    fair = set(map(folded, columns.known_ahead))
    suspects = schedule.leaks.suspects(logs[0].features)
    leaks = {name: fault for name, fault in suspects.items() if folded(name) not in fair}
    notes = [leak_note(*leak) for leak in list(leaks.items())[:_NAMED_LEAKS]]
    if len(leaks) > _NAMED_LEAKS:
        notes.append(f"{len(leaks) - _NAMED_LEAKS:,} more features look like leaks.")
    if isinstance(logs[0], EventLog):  # where parts, corrections and early labels are usual
        notes += _key_notes(logs[0])
    else:
        notes += _id_notes(logs, schedule.counts, int(labels.counts[:-1].sum()))
        notes += _time_notes(logs[0], schedule)
    if labels.has_amounts:
        notes += _amount_notes(logs[-1], labels, schedule.untimed, default)
    else:
        notes += _untimed_class_notes(labels, schedule.untimed, default)
    notes += (note for log in logs for its in log.placeholders.values() for note in its.notes())
    notes += code_notes(logs[0].features, schedule.leaks.rows)
    notes += history_notes(
        logs[0].features, schedule.leaks.rows, bool(logs[0].known.stream.entities)
    )
    notes += (*logs[0].features.notes(), *labels.notes, *clock.notes)
    notes += _default_notes(None if has_declared_classes else default, labels.classes)
    notes += (note for log in logs for note in log.dialect.notes())
    if not (columns.has_label or isinstance(logs[0], EventLog)):
        notes += _duration_notes(logs, columns.label)
    counts = {"skipped_rows": logs[0].skipped, "retries": schedule.retries}
    return {**asdict(schedule.counts), **counts, "leaks": list(leaks), "notes": notes}


def _duration_notes(logs: list[Log], label: str) -> list[str]:
    notes = []
    if logs[-1].finder.has_seen(label):  # survival data often says so which times are real ends
        notes.append(
            f"{logs[-1].name}: the column {shown(label)} plays no part in a duration, and every "
            "row with a label time has ended. Put the time of a row that was lost from sight in "
            "--censor-time instead."
        )
    if "feature_time" in logs[0].times:
        notes.append(
            f"{logs[0].name}: a duration counts from when the row's features came, and a row that "
            "ended before them is neither learned nor scored. To count from the event time, leave "
            "out --feature-time."
        )
    return notes


def file_notes(logs: list[Log]) -> list[str]:
    """What the files were warned of as they were read, such as rows that are left out."""
    notes = [note for log in logs for note in log.source.warned()]
    if (more := len(notes) - _FILE_NOTES) > 1:
        notes[_FILE_NOTES:] = [f"The files have {more:,} more such warnings."]
    return notes


def _key_notes(log: EventLog) -> list[str]:
    if not log.has_several_keys:
        return []
    return [
        f"{log.name} has several keys, such as {' and '.join(map(shown, [*log.keys][:2]))}. One "
        "model learns them all here, where the service has one for each. Choose one with --key."
    ]


def _time_notes(log: Log, schedule: Schedule) -> list[str]:
    notes = []
    if count := schedule.censored_before_row:
        notes.append(
            f"{log.name}: {count:,} of {log.height:,} rows {_have(count)} a censor time before the "
            "event time. Such a row is answered but not learned. If a time such as 0 stands for "
            "never, name it with --missing."
        )
    if count := log.skipped:
        notes.append(
            f"{log.name}: {count:,} of {log.height:,} rows {_have(count)} no event time. Such a "
            "row is skipped, and has no prediction."
        )
    return notes


def _amount_notes(log: Log, labels: Labels, untimed: I64, default: object) -> list[str]:
    """Logs often date only the purchases, and a model that sees no zeros predicts too much."""
    notes = []
    for kind, count, total in zip(labels.classes, untimed, labels.counts, strict=False):
        if count > max(1, _MOSTLY * total) and not (kind == ZERO and default == 0):
            which = "of 0" if kind == ZERO else "other than 0"
            notes.append(
                f"{count:,} of the {total:,} amounts {which} have no label time. They never "
                "arrive, so they are neither learned nor scored. If silence means 0, add "
                "--timeout with the longest wait, and --default-label 0."
            )
    if count := log.timed_gaps:
        notes.append(
            f"{log.name}: {count:,} of {log.height:,} rows {_have(count)} a label time but no "
            "amount. Such a row gets no label. If nothing means 0, write 0."
        )
    return notes


def _untimed_class_notes(labels: Labels, untimed: I64, default: object) -> list[str]:
    """Logs often date only the outcome that happens, such as a conversion."""
    return [
        f"The class {shown(label)} has no label time in {count:,} of its {total:,} rows. Those "
        "labels never arrive, so they are neither learned nor scored. If silence means this class, "
        f"add --timeout with the longest wait, and --default-label {shown(label)}."
        for label, count, total in zip(labels.classes, untimed, labels.counts, strict=False)
        if label != default and count > max(1, _MOSTLY * total)
    ][:_NAMED_CLASSES]


def _default_notes(default: object, classes: list[Label]) -> list[str]:
    """A note if the default looks mistyped. Not beside one class: "fraud" and "not fraud"."""
    if not isinstance(default, str) or default in classes or len(classes) < 2:
        return []
    return [
        f"--default-label is {shown(default)}, which no row has, so it is a class of its own. "
        f"Did you mean {shown(close)}?"
        for close in difflib.get_close_matches(default, map(str, classes), 1)
    ]


def _id_notes(logs: list[Log], counts: IdCounts, labels: int) -> list[str]:
    rows, label_log = logs[0].name, logs[-1].name
    notes = []
    if count := counts.duplicate_ids:
        notes.append(
            f"{rows}: {count:,} of {logs[0].height:,} rows {_have(count)} the id of an earlier "
            "one. Rows that share an id are parts of one row, which is scored once."
        )
    if count := counts.duplicate_labels:
        notes.append(
            f"{label_log}: {count:,} of {labels:,} labels {_have(count)} the id of an earlier one. "
            "Such a label is a repeat or, if it differs, a correction."
        )
    if (count := counts.labels_without_row) == labels > 0 and logs[0].height:
        notes.append(f"No id in {label_log} is in {rows}. Check their spelling.")
    elif count:
        notes.append(
            f"{label_log}: {count:,} of {labels:,} labels {_have(count)} no row in {rows}. "
            "Such a label waits for its features, unless a resumed model holds them."
        )
    if count := counts.labels_before_row:
        fate = "A row whose label comes first is learned but not scored."
        if isinstance(logs[-1].labels, EndReader):
            fate = "A row that ends before it begins is answered, but neither learned nor scored."
        notes.append(
            f"{rows}: {count:,} of {logs[0].height:,} rows {_have(count)} a label time before the "
            f"event time. {fate} If a time such as 0 stands for never, name it with --missing; if "
            "dates lack a time of day, add one."
        )
    for log, other in zip(logs, reversed(logs), strict=True):
        if log.ids.pads_to:
            notes.append(
                f"{log.name}: ids get leading zeros, to match those like "
                f"{shown(other.ids.padded)} in {other.name}."
            )
    return notes


def _have(count: int) -> str:
    return "has" if count == 1 else "have"

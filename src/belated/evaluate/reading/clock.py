"""One clock for all the time columns of a replay, however each is spelled."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from belated.core.arrays import F64
from belated.core.errors import shown
from belated.core.units import Duration
from belated.engine.inputs.events import TimeKind
from belated.evaluate.reading.placeholders import real_times
from belated.io.values.time_units import EPOCH_UNITS, LAST_SERIAL, as_seconds, unit_by_size
from belated.io.values.times import TimeReader

_KINDS = {"naive": TimeKind.NAIVE, "aware": TimeKind.AWARE}
_UNIT_NAMES = {
    "s": "seconds since 1970",
    "ms": "milliseconds since 1970",
    "us": "microseconds since 1970",
    "ns": "nanoseconds since 1970",
    "serial": "a spreadsheet's serial number",
    "compact": "a date without separators",
}


@dataclass(frozen=True)
class Clock:
    kind: TimeKind
    units: dict[TimeReader, str] = field(default_factory=dict)  # of each column to convert
    zone: str | None = None
    notes: Sequence[str] = ()
    real_times: tuple[float, float] = (-math.inf, math.inf)  # those beyond are placeholders

    def times(self, reader: TimeReader, read: F64) -> F64:
        """What a reader gave, on this clock."""
        return as_seconds(read, self.units[reader], self.zone) if reader in self.units else read

    def around(self, events: F64) -> "Clock":
        """The clock of a log whose first and last events are among these times."""
        if not events.size:
            return self
        first, last = events.min(), events.max()
        if self.kind in _KINDS.values() or unit_by_size(first, last) == "s":
            return replace(self, real_times=real_times(first, last))
        if unit_by_size(first, last) == "serial":  # days that stay as they are
            return replace(self, real_times=(-math.inf, LAST_SERIAL - 365))
        return self


def infer_clock(
    readers: Sequence[TimeReader],
    durations: Sequence[Duration],
    resumed: tuple[TimeKind | None, float | None],
    zone: str | None,
) -> Clock:
    """The event time's reader comes first. `durations` are all that were given as options, and
    `resumed` is a saved model's kind of time and its time now."""
    if not readers:
        return Clock(TimeKind.ROWS)
    readers = [reader for reader in readers if reader.form]
    dated = {_KINDS[its.form]: its for its in readers if its.form and its.form != "number"}
    if len(dated) > 1:
        raise dated[TimeKind.NAIVE].first.error(
            f"has no time zone, but {shown(dated[TimeKind.AWARE].first.text)} in another column "
            "has one. Name the zone of times that have none with --time-zone."
        )
    numbers = [reader for reader in readers if reader.form == "number"]
    for reader in numbers:
        _check_one_unit(reader)
    kind = next(iter(dated), resumed[0])
    if kind not in _KINDS.values() and not _are_dates(numbers, durations, resumed[1]):
        return Clock(TimeKind.NUMBER)
    for reader in numbers:
        if reader.unit == "plain":
            if not dated and all(its.unit == "plain" for its in numbers):
                return Clock(TimeKind.NUMBER)
            raise reader.first.error(
                "is a plain number, but other times are dates. Write all time columns the same "
                "way, give the unit with --time-format, or name a number for never with --missing."
            )
    is_utc = any(reader.unit in EPOCH_UNITS for reader in numbers)
    kind = kind or (TimeKind.AWARE if is_utc or zone else TimeKind.NAIVE)
    notes = [
        f"{place}: {shown(text)} is read as {_UNIT_NAMES[reader.unit]}. "
        "If it is something else, say so with --time-format."
        for reader in numbers
        for place, text in [reader.first]
        if reader.unit == "serial" and not (reader.given_unit or reader.has_times_of_day)
    ]
    is_local = TimeKind.NAIVE in dated or any(its.unit not in EPOCH_UNITS for its in numbers)
    if zone is None and is_local and (is_utc or TimeKind.AWARE in dated):
        notes.append("Times with no zone are taken as UTC. If they are local, add --time-zone.")
    return Clock(kind, {reader: reader.unit for reader in numbers}, zone, notes)


def _check_one_unit(reader: TimeReader) -> None:
    low, high = (unit_by_size(end, end) for end in (reader.low, reader.high))
    if reader.given_unit is None and low != high and {low, high} <= EPOCH_UNITS.keys():
        raise reader.first.error(
            f"is in a column where some times look like {_UNIT_NAMES[low]}, and others like "
            f"{_UNIT_NAMES[high]}. Write all in one unit, or add --time-format plain."
        )


def _are_dates(
    numbers: Sequence[TimeReader], durations: Sequence[Duration], resumed_at: float | None
) -> bool:
    """Whether columns that all hold numbers are to be turned into seconds since 1970."""
    units = {reader.unit for reader in numbers}
    given = {reader.given_unit for reader in numbers}
    if given - {None, "s", "plain"}:
        return True
    if units <= {"s", "plain"} or numbers[0].unit == "plain" or "plain" in given:
        return False
    if resumed_at is not None and unit_by_size(resumed_at, resumed_at) != "s":
        return False  # the model's clock runs on these very numbers
    if units <= {"serial", "plain"}:
        return "plain" not in units and _are_days(numbers, durations)
    if len(units) == 1 and any(its.amount and not its.has_unit for its in durations):
        unit = numbers[0].unit
        pattern = "%Y%m%d" if numbers[0].high < 1e8 else "%Y%m%d%H%M%S"
        flag = pattern if unit == "compact" else unit
        raise numbers[0].first.error(
            f"looks like {_UNIT_NAMES[unit]}, so a duration with no unit is unclear. Give it one, "
            f"such as 30s, or add --time-format {flag} for seconds or --time-format plain for "
            "the column's own numbers."
        )
    return True


def _are_days(numbers: Sequence[TimeReader], durations: Sequence[Duration]) -> bool:
    """Serial numbers may look like a counter. Only a duration with a unit makes that matter."""
    if any(its.has_times_of_day for its in numbers):
        return all(its.has_unit or not its.amount for its in durations)  # 30 alone is 30 days
    longest = max((its.amount for its in durations if its.has_unit), default=0)
    span = max(its.high for its in numbers) - min(its.low for its in numbers)
    if 0 < longest < span:  # a longer one would outlast a column of seconds
        raise numbers[0].first.error(
            "could be seconds or a spreadsheet's serial number, which counts days. "
            "Say which with --time-format s or --time-format serial."
        )
    return longest > 0

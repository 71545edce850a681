"""Turns a row's position in the stream into a place on an axis, or into words."""

from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np

from belated.core.arrays import I64
from belated.engine.inputs.events import TimeKind
from belated.evaluate.report.rows import Rows
from belated.io.values.time_units import unit_by_size

_MARKS = 8192
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_DAY = 86_400


class Timeline:
    def __init__(self, rows: int) -> None:
        self.kind = TimeKind.ROWS
        self.count = 0  # rows that have come
        self._rows, self._stride = max(rows, 1), rows // _MARKS + 1
        self._positions, self._times = np.zeros((2, 0))  # of evenly spaced rows, and of the last

    def add(self, rows: Rows) -> None:
        self.kind = rows.events.time_kind
        if rows.positions.size:
            positions = np.append(self._positions, rows.positions)
            kept = np.append(positions[:-1] % self._stride == 0, True)
            self._positions, self._times = positions[kept], np.append(self._times, rows.times)[kept]
            self.count += rows.positions.size
        if self.kind is TimeKind.NUMBER and self.count:
            is_epoch = unit_by_size(self._times[0], self._times[-1]) == "s"
            self.kind = TimeKind.AWARE if is_epoch else self.kind

    @property
    def has_dates(self) -> bool:
        return self.count > 0 and self.kind in (TimeKind.NAIVE, TimeKind.AWARE)

    @property
    def clock(self) -> str:
        """The kind of time, as `stats()` names it."""
        return self.kind.name.lower()

    def window_of(self, positions: I64, windows: int) -> I64:
        """In which of that many equal runs of the input's rows each position lies."""
        return np.minimum(positions * windows // self._rows, windows - 1)

    def first_row(self, window: int, windows: int) -> int:
        return -(-window * self._rows // windows)

    def rows_within(self, span: float) -> float:
        """How many rows came within so long of the first."""
        return float(np.interp(self._times[0] + span, self._times, self._positions))

    def axis(self) -> dict[str, Any]:
        if not self.has_dates:
            return {"title": "Row", "unit": "count"}
        return {"title": "Time (UTC)" if self.kind is TimeKind.AWARE else "Time", "unit": "date"}

    def place(self, position: float) -> float | str:
        if not self.has_dates:
            return position
        return self._moment(position).replace(tzinfo=None).isoformat(" ", "milliseconds")

    def date(self, position: float) -> str:
        """A row's date, with the time of day only if the stream is short."""
        return self._date(self._moment(position))

    def time(self, time: float) -> str:
        """A time on a model's clock."""
        if self.has_dates:
            return self._date(_moment_at(time))
        return f"row {time:,.0f}" if self.kind is TimeKind.ROWS else f"time {time:,.10g}"

    def _date(self, moment: datetime) -> str:
        span = self._moment(self.count) - self._moment(0)
        day = f"{moment.day} {moment:%b %Y}"
        return day if span.total_seconds() > 20 * _DAY else f"{day} {moment:%H:%M}"

    def words(self, position: int) -> str:
        return f"row {position:,}" + (f" ({self.date(position)})" if self.has_dates else "")

    def _moment(self, position: float) -> datetime:
        return _moment_at(float(np.interp(position, self._positions, self._times)))


def _moment_at(seconds: float) -> datetime:
    # Python's dates end with the years 1 and 9999, and a table's do not.
    return _EPOCH + timedelta(seconds=float(np.clip(seconds, -6.2e10, 2.5e11)))

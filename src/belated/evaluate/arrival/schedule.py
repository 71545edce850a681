"""The order of arrival: by time, then features, labels and censorings, then file order."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from belated.core.arrays import F64, U64
from belated.core.label import Label
from belated.engine.inputs.events import Events, FeatureTable
from belated.engine.inputs.hashes import position_hashes
from belated.engine.inputs.labels import CENSORED, Censored
from belated.engine.inputs.tables import feature_table
from belated.evaluate.arrival.interleave import Interleaved, interleave
from belated.evaluate.arrival.leaks import LeakSample
from belated.evaluate.arrival.pairing import AMOUNT, IdCounts, Pairing, count_duplicates
from belated.evaluate.arrival.segment import Segment
from belated.evaluate.external_sort import Cursor, Sorter, Spool, TempSpace
from belated.evaluate.reading.carried import PREFIX
from belated.evaluate.reading.clock import Clock
from belated.evaluate.reading.logs import Log
from belated.evaluate.simulation.delays import Draws, arrivals
from belated.evaluate.simulation.swap import Swapper
from belated.io.values.labels import Labels

_NO_EVENTS = pl.DataFrame(
    schema={"id_hash": pl.UInt64, "time": pl.Float64, "label_arrival": pl.Float64, "row": pl.Int64}
    | {"code": pl.Int16, "outcome": pl.Int16, "is_censored": pl.Boolean, "stamp": pl.Float64}
    | {"amount": pl.Float64}
)
_CENSOR_TIME = pl.col("^censor_time$")  # a pattern, since a log need not have it
_CARRIED = pl.selectors.starts_with(PREFIX)


class Schedule:
    """Sorts the logs when it is made, and then gives their events once.

    `start` counts the rows that the model has seen; rows with no id are numbered on from there.
    Sorted rows have the "time" of their arrival, the "label_arrival" of their first label, the
    "outcome", their class in the end, and "is_censored". A censoring is a label event whose code
    follows those of the classes. In a regression, rows and labels also have an "amount".
    """

    def __init__(
        self,
        logs: list[Log],
        labels: Labels,
        clock: Clock,
        draws: Draws,
        start: int,
        space: TempSpace,
    ) -> None:
        self._log, self._labels, self._clock, self._draws = logs[0], labels, clock, draws
        self._rows, self._label_events = Sorter(space, "time"), Sorter(space, "time")
        self.absent = Spool(space)  # "row" and "outcome" of those whose features never come
        self.leaks = LeakSample(labels, len(self._log.features.layout))
        self.counts = IdCounts()
        self.censored_before_row = 0  # rows whose censor time is earlier than their event
        self.retries = 0  # in a log of events
        self.untimed = np.zeros(len(labels.classes), np.int64)  # each class's labels with no time
        self._censorings = Spool(space)
        self.events = 0
        self._position = start
        if len(logs) == 1:
            self._sort_one_log(space)
        else:
            self._sort_two_logs(logs[1], space)
        for frame in self._censorings.drain():  # last, so that a label at the same time stands
            self._add_labels(frame)

    def segments(self, swapper: Swapper) -> Iterator[Segment]:
        label_frames = self._label_events.drain()
        labels = next(label_frames, _NO_EVENTS)
        for rows in self._rows.drain():
            table = swapper.apply(feature_table(self._log.features.features(rows), rows.height))
            weights = rows["weight"].to_numpy(writable=True) if "weight" in rows else None
            times, done = rows["time"].to_numpy(), 0
            own = pl.selectors.by_name(*_NO_EVENTS.columns, "censor_time", require_all=False)
            rows = rows.select(own | _CARRIED)
            # The next frame may have more rows at the last time, so labels at that time wait.
            while labels.height and (last := labels["time"][-1]) < times[-1]:
                stop = int(times.searchsorted(last, "right"))
                yield self._segment(rows[done:stop], labels, table, done, weights)
                done, labels = stop, next(label_frames, _NO_EVENTS)
            due = int(labels["time"].to_numpy().searchsorted(times[-1]))
            yield self._segment(rows[done:], labels[:due], table, done, weights)
            labels = labels[due:]
        while labels.height:
            yield self._segment(_NO_EVENTS, labels, feature_table({}, 0), 0, None)
            labels = next(label_frames, _NO_EVENTS)

    def _sort_one_log(self, space: TempSpace) -> None:
        by_id = Sorter(space, "id_hash")
        for frame in self._log.drain(self._clock, self._labels):
            codes = frame["code"].to_numpy()
            recorded = frame.get_column("label_time", default=frame["event_time"])
            drawn = self._draws.of(codes, frame["row"][0])
            label_arrival, feature_delay = arrivals(recorded.to_numpy(), codes, *drawn)
            time = _feature_arrival(frame, feature_delay)
            if "id_hash" in frame:
                by_id.add(frame.select("id_hash"))
            else:
                frame = frame.with_columns(id_hash=self._number(frame, time, label_arrival))
            labels = frame.select("id_hash", "code", AMOUNT, time=label_arrival)
            self._add_labels(labels.drop_nans("time"))
            self._add_censorings(frame)
            frame = frame.with_columns(time=time, label_time=recorded, label_arrival=label_arrival)
            self._add_rows(frame.rename({"code": "outcome"}))
        self.counts.duplicate_ids = count_duplicates(by_id)

    def _number(self, frame: pl.DataFrame, time: F64, label_arrival: F64) -> U64:
        """A model counts only the rows that reach it, and a resumed run goes on from there."""
        positions = np.arange(self._position, self._position + frame.height)
        if not (is_seen := np.isfinite(time)).all():
            is_seen |= np.isfinite(label_arrival) | np.isfinite(_floats(frame, "censor_time"))
            positions -= np.cumsum(~is_seen)
        self._position = int(positions[-1]) + 1
        return position_hashes(positions)

    def _sort_two_logs(self, label_log: Log, space: TempSpace) -> None:
        pairing, waiting = Pairing(space), Spool(space)
        for frame in self._log.drain(self._clock, self._labels):
            pairing.add_rows(frame.select("id_hash", "row", _CENSOR_TIME, time="event_time"))
            self._add_censorings(frame)
            waiting.add(frame.drop("row"))  # pairing gives it back
        for frame in label_log.drain(self._clock, self._labels):
            recorded = "label_time" if "label_time" in frame else 0.0
            delay, is_first = self._draws.of(frame["code"].to_numpy(), frame["row"][0])
            labels = frame.select("id_hash", "row", "code", AMOUNT, _CENSOR_TIME, time=recorded)
            self._add_censorings(frame)
            pairing.add_labels(labels.with_columns(delay=delay, is_first=is_first))
        pairing.run(label_log.has_label_times)
        self.counts = pairing.counts
        for frame in pairing.labels.drain():
            self._add_labels(frame.drop("row"))
        paired = Cursor(pairing.rows.drain())
        for frame in waiting.drain():
            facts = paired.take(frame.height).rechunk()
            time = _feature_arrival(frame, facts["feature_delay"].to_numpy())
            self._add_rows(frame.with_columns(*facts.drop("feature_delay"), time=time))
        pairing.rows.clear()

    def _add_labels(self, frame: pl.DataFrame) -> None:
        self._label_events.add(frame)
        self.events += frame.height

    def _add_censorings(self, frame: pl.DataFrame) -> None:
        if "censor_time" in frame:
            code = pl.lit(len(self._labels.classes), pl.Int16)
            events = frame.select("id_hash", code=code, time="censor_time")
            self._censorings.add(events.drop_nans("time"))

    def _add_rows(self, frame: pl.DataFrame) -> None:
        self.leaks.add(frame.drop_nans("event_time") if self._log.skipped else frame)
        event, label = frame["event_time"].to_numpy(), frame["label_time"].to_numpy()
        has_label = (outcomes := frame["outcome"].to_numpy()) >= 0
        untimed = outcomes[has_label & np.isnan(label) & ~np.isnan(event)]
        self.untimed += np.bincount(untimed, minlength=self.untimed.size)
        self.counts.labels_before_row += int(np.count_nonzero((label < event) & has_label))
        is_censored = np.zeros(frame.height, bool)
        if "censor_time" in frame:
            censor, arrival = frame["censor_time"].to_numpy(), frame["label_arrival"].to_numpy()
            self.censored_before_row += int(np.count_nonzero(censor < event))
            is_censored = np.isfinite(censor) & ~(arrival <= censor)
        frame = frame.with_columns(is_censored=is_censored)
        frame = frame.drop("event_time", "feature_time", "label_time", strict=False)
        if (never := frame["time"].is_nan()).any():
            self.absent.add(frame.select("row", "outcome", AMOUNT, _CARRIED).filter(never))
            frame = frame.filter(~never)
        self._rows.add(frame)
        self.events += frame.height

    def _times(self, merged: Interleaved, rows: pl.DataFrame, labels: pl.DataFrame) -> F64:
        return merged.times

    def _segment(
        self,
        rows: pl.DataFrame,
        labels: pl.DataFrame,
        table: FeatureTable,
        first_row: int,
        weights: F64 | None,
    ) -> Segment:
        merged = interleave(rows, labels, first_row)
        outcomes = rows["outcome"].to_numpy().astype(np.int64)
        values: Sequence[Label | Censored] | F64 = [*self._labels.classes, CENSORED]
        if self._labels.has_amounts:  # each label event has a place of its own, and then each row
            values = np.concatenate([_floats(labels, "amount"), _floats(rows, "amount")])
            merged.sources[merged.is_label] = np.arange(labels.height)
            outcomes = np.where(outcomes < 0, -1, np.arange(labels.height, values.size))
        events = Events(
            is_label=merged.is_label,
            id_hashes=merged.id_hashes,
            times=self._times(merged, rows, labels),
            sources=merged.sources,
            time_kind=self._clock.kind,
            table=table,
            labels=values,
            weights=weights,
        )
        label_times, is_censored = rows["label_arrival"].to_numpy(), rows["is_censored"].to_numpy()
        return Segment(events, rows["row"].to_numpy(), outcomes, label_times, is_censored, rows)


def _floats(frame: pl.DataFrame, name: str) -> F64:
    return frame[name].to_numpy() if name in frame else np.full(len(frame), np.nan)


def _feature_arrival(frame: pl.DataFrame, delays: F64) -> F64:
    times = frame.get_column("feature_time", default=frame["event_time"]).to_numpy()
    return times + delays if delays.any() else times

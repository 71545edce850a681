"""The order of a log of events, which is that of its lines, as it was for the service."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from belated.core.arrays import F64
from belated.evaluate.arrival.interleave import Interleaved
from belated.evaluate.arrival.pairing import AMOUNT, Pairing
from belated.evaluate.arrival.schedule import Schedule
from belated.evaluate.external_sort import Cursor, Sorter, Spool, TempSpace
from belated.evaluate.reading.event_log import EventLog

_BOOKKEEPING = ("has_features", "is_censoring", "key_hash", "identity", "code", "feature_time")


class EventSchedule(Schedule):
    """An event's "time", by which it is sorted, is its position. Its own time is its "stamp"."""

    _log: EventLog

    def _sort_one_log(self, space: TempSpace) -> None:
        pairing, waiting = Pairing(space), Spool(space)
        code = pl.when("is_censoring").then(len(self._labels.classes)).otherwise("code")
        for frame in self._timed(space):
            rows = frame.filter("has_features")
            if rows.height:
                pairing.add_rows(rows.select("id_hash", "row", time="event_time"))
                waiting.add(rows.drop(_BOOKKEEPING).rename({"row": "time"}))
            labels = frame.filter(code >= 0).with_columns(
                time="event_time",
                censor_time=pl.when("is_censoring").then("event_time"),
                delay=0.0,
                is_first=False,
            )
            self._add_labels(
                labels.select(
                    "id_hash", "stamp", AMOUNT, code=code.cast(pl.Int16), time=pl.col("row") * 1.0
                )
            )
            pairing.add_labels(
                labels.select(
                    "id_hash", "row", "time", "code", AMOUNT, "censor_time", "delay", "is_first"
                )
            )
        pairing.run(has_label_times=True)
        pairing.labels.clear()
        self.counts = pairing.counts
        paired = Cursor(pairing.rows.drain())
        for frame in waiting.drain():
            facts = paired.take(frame.height).rechunk().drop("feature_delay")
            self._add_rows(frame.with_columns(*facts, pl.col("time").cast(pl.Float64)))
        pairing.rows.clear()

    def _times(self, merged: Interleaved, rows: pl.DataFrame, labels: pl.DataFrame) -> F64:
        stamps = np.empty_like(merged.times)
        stamps[merged.is_label], stamps[~merged.is_label] = labels["stamp"], rows["stamp"]
        return stamps

    def _timed(self, space: TempSpace) -> Iterator[pl.DataFrame]:
        """The events less their retries. One with no time takes that of the event before it.

        Their "event_time" is the latest stamp so far, since a late time is taken as now.
        """
        by_identity, frames, stamp = Sorter(space, "identity"), Spool(space), None
        for frame in self._log.drain(self._clock, self._labels):
            times = pl.coalesce(pl.col("event_time", "feature_time").fill_nan(None))
            frame = frame.with_columns(stamp=times)
            stamp = frame["stamp"].first(ignore_nulls=True) if stamp is None else stamp
            by_identity.add(frame.select("identity", "row"))
            frames.add(frame)
        retries, latest, rows = _retries(by_identity, space), -np.inf, 0
        for frame in frames.drain():
            is_retry = retries.take(frame.height)["is_retry"]
            self.retries += int(is_retry.sum())
            if (frame := frame.filter(~is_retry)).is_empty():
                continue
            if self._log.times:
                stamps = frame["stamp"].forward_fill().fill_null(stamp)
            else:  # the clock counts rows
                stamps = frame["has_features"].cum_sum().cast(pl.Float64) + (rows - 1)
            if self._log.has_several_keys:
                frame = frame.with_columns(pl.col("id_hash").xor("key_hash"))
            frame = frame.with_columns(stamp=stamps, event_time=stamps.cum_max().clip(latest))
            stamp, latest = stamps[-1], frame["event_time"][-1]
            rows += int(frame["has_features"].sum())
            yield frame


def _retries(by_identity: Sorter, space: TempSpace) -> Cursor:
    """For each event in order, whether an earlier one has its identity."""
    by_row, last = Sorter(space, "row"), None
    for frame in by_identity.drain():
        identities = frame["identity"].to_numpy()
        is_retry = np.append(identities[0] == last, identities[1:] == identities[:-1])
        by_row.add(frame.select("row", is_retry=is_retry))
        last = identities[-1]
    return Cursor(by_row.drain())

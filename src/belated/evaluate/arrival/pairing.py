"""Rows and labels brought together by id, with hindsight, in bounded memory."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from belated.core.arrays import I64
from belated.evaluate.external_sort import Sorter, TempSpace, joined
from belated.evaluate.simulation.delays import arrivals

AMOUNT = pl.col("^amount$")  # a pattern, since only a regression has it


@dataclass
class IdCounts:
    duplicate_ids: int = 0  # rows whose id an earlier row has
    duplicate_labels: int = 0  # labels in a separate log whose id an earlier one has
    labels_without_row: int = 0
    labels_before_row: int = 0  # rows whose label is recorded as earlier than their event


def count_duplicates(by_id: Sorter) -> int:
    count, last = 0, None
    for frame in by_id.drain():
        hashes = frame["id_hash"].to_numpy()
        count += int(np.count_nonzero(hashes[1:] == hashes[:-1])) + int(hashes[0] == last)
        last = hashes[-1]
    return count


class Pairing:
    """Takes all rows, then all labels, and gives each of them what the others say of it."""

    def __init__(self, space: TempSpace) -> None:
        self._by_id = Sorter(space, "id_hash")
        # Rows get "outcome", its "label_time" as recorded, "label_arrival" and "feature_delay";
        # and if rows and labels have a "censor_time", the earliest of their id. Labels may have
        # an "amount", which they keep, and rows then get that of their outcome.
        self.rows = Sorter(space, "row")
        self.labels = Sorter(space, "row")  # with "id_hash", "code" and "time"
        self.counts = IdCounts()
        self._end = -np.inf

    def add_rows(self, rows: pl.DataFrame) -> None:
        """Rows with "id_hash", "row" and "time" (of the event)."""
        self._end = max(self._end, np.fmax.reduce(rows["time"].to_numpy()))
        self._by_id.add(rows)

    def add_labels(self, labels: pl.DataFrame) -> None:
        """Labels with "id_hash", "row", "time" (as recorded), "code", "delay" and "is_first"."""
        self._by_id.add(labels)

    def run(self, has_label_times: bool) -> None:
        """Without times of their own, labels take their row's; those with no row come last."""
        for frame in _whole_ids(self._by_id.drain()):
            if "code" not in frame.columns:
                frame = frame.with_columns(code=pl.lit(None, pl.Int16), delay=0.0, is_first=False)
            self._join(frame, has_label_times)

    def _join(self, frame: pl.DataFrame, has_label_times: bool) -> None:
        frame = frame.with_columns(id=pl.col("id_hash").rle_id().cast(pl.Int64))
        rows, labels = (frame.filter(pl.col("code").is_null() == side) for side in (True, False))
        row_ids, label_ids, count = rows["id"].to_numpy(), labels["id"].to_numpy(), frame.height
        event_times, codes = rows["time"].to_numpy(), labels["code"].to_numpy()
        earliest_last = np.argsort(event_times, stable=True)[::-1]
        row_of_label = _last_of_each(row_ids, earliest_last, count)[label_ids]
        has_row = row_of_label >= 0
        recorded = labels["time"].to_numpy()
        if not has_label_times:
            recorded = np.append(event_times, self._end if self._end > -np.inf else 0)[row_of_label]
        is_first = labels["is_first"].to_numpy() & has_row
        times, shifts = arrivals(recorded, codes, labels["delay"].to_numpy(), is_first)
        timed = labels.select("row", "id_hash", "code", AMOUNT, time=times)
        self.labels.add(timed.drop_nans("time"))

        by_time = np.argsort(np.nan_to_num(recorded, nan=-np.inf), stable=True)
        last = _last_of_each(label_ids, by_time[codes[by_time] >= 0], count)[row_ids]
        label_arrival, feature_delay = np.full(count, np.nan), np.zeros(rows.height)
        np.fmin.at(label_arrival, label_ids, times)
        np.maximum.at(feature_delay, row_of_label[is_first], shifts[is_first])
        facts = {
            "outcome": np.append(codes, np.int16(-1))[last],
            "label_time": np.append(recorded, np.nan)[last],
            "label_arrival": label_arrival[row_ids],
        }
        if "amount" in frame:
            facts["amount"] = np.append(labels["amount"].to_numpy(), np.nan)[last]
        if "censor_time" in frame:
            censored_at = np.full(count, np.nan)
            np.fmin.at(censored_at, frame["id"].to_numpy(), frame["censor_time"].to_numpy())
            facts["censor_time"] = censored_at[row_ids]
        self.rows.add(rows.select("row", feature_delay=feature_delay, **facts))

        self.counts.duplicate_ids += _repeats(row_ids)
        self.counts.duplicate_labels += _repeats(label_ids[codes >= 0])
        self.counts.labels_without_row += int(np.count_nonzero(~has_row & (codes >= 0)))


def _whole_ids(frames: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """The same rows, cut so that no id is in two frames."""
    carried: list[pl.DataFrame] = []
    for frame in frames:
        hashes = frame["id_hash"].to_numpy()
        if whole := int(hashes.searchsorted(hashes[-1])):
            yield joined([*carried, frame.slice(0, whole)])
            carried = []
        carried.append(frame.slice(whole))
    if carried:
        yield joined(carried)


def _last_of_each(ids: I64, order: I64, count: int) -> I64:
    """For each id below `count`, the last position in `order` that has it; -1 if none has."""
    ranks = np.full(count, -1)
    np.maximum.at(ranks, ids[order], np.arange(order.size))
    return np.append(order, -1).take(ranks)


def _repeats(ids: I64) -> int:
    return int(np.count_nonzero(ids[1:] == ids[:-1]))

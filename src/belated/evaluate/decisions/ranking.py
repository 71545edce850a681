"""The figures that depend on the order of the scores, by group and in bounded memory."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from belated.core.arrays import BOOL, F64, I64
from belated.engine.metrics.sample import Outcomes
from belated.engine.metrics.survival import concordance
from belated.evaluate.external_sort import Sorter, TempSpace
from belated.evaluate.report.intervals import Runs

SAMPLED = 1 << 17  # rows of a duration, at most
_POINTS = 150  # on a curve
_SUMS = ("rows", "weight", "hits", "gain")


class Figure(NamedTuple):
    value: float | None
    runs: Runs | None = None  # by block, for an interval
    scale: float = 1.0  # from the runs' mean to the value


class Places(NamedTuple):
    """Of some rows. Group 0 has all rows, and each value of a slice is another."""

    groups: I64  # (1 + slices, rows)
    blocks: I64  # equal runs of the mature rows, in the order of their arrival


class Ranking:
    """Sorts the scores, so that ROC AUC and average precision are exact however many there are."""

    def __init__(self, space: TempSpace, shape: tuple[int, int]) -> None:
        """`shape` counts the groups and the blocks."""
        self._sorter, self._rows = Sorter(space, "key"), 0
        # The weight of positives and of negatives, and of each times that of the other kind above.
        self._sums, self._precisions = np.zeros((shape[0], 4, shape[1])), np.zeros(shape[0])
        self._curve: list[pl.DataFrame] = []
        self._so_far = dict.fromkeys(_SUMS, 0.0)

    def add(self, places: Places, score: F64, value: F64, weight: F64, gain: F64) -> None:
        """`gain` is what flagging each row saves."""
        groups = {f"group {at}": its.astype(np.int16) for at, its in enumerate(places.groups)}
        sums = dict(zip(_SUMS, (np.ones(score.size), weight, weight * value, weight * gain)))  # noqa: B905
        block = places.blocks.astype(np.int16)
        self._sorter.add(pl.DataFrame({"key": 0.0 - score, "block": block, **groups, **sums}))
        self._rows += score.size

    def close(self, has_positives: bool) -> None:
        for frame in _whole_ties(self._sorter.drain()):
            self._trace(frame)
            for name in frame.columns[2 : -len(_SUMS)] if has_positives else ():
                for (group,), part in frame.group_by(name, maintain_order=True):
                    self._tally(group, part)

    def figures(self, group: int) -> dict[str, Figure]:
        hits, misses, outranked, outranks = self._sums[group]
        positives, negatives = hits.sum(), misses.sum()
        if not (positives > 0 and negatives > 0):
            return dict.fromkeys(("auc", "average_precision"), Figure(None))
        auc, weights = float(outranks.sum() / positives / negatives), hits + misses
        # Each block's pull on the AUC, from its placement values (DeLong and others, 1988).
        pulls = ((1 - auc) * hits - outranked / negatives) / positives
        pulls += (outranks / positives - auc * misses) / negatives
        means = auc + pulls * weights.sum() / np.where(weights > 0, weights, 1.0)
        return {
            "auc": Figure(auc, Runs(means, weights)),
            "average_precision": Figure(float(self._precisions[group] / positives)),
        }

    def curve(self) -> dict[str, list[float]]:
        """What one threshold for the whole stream would have done, from the highest down."""
        if not self._curve:
            return {}
        points, total = pl.concat(self._curve), self._so_far
        columns = {
            "threshold": 0.0 - points["key"],
            "share": points["rows"] / total["rows"],
            "precision": points["hits"] / points["weight"],
            "recall": points["hits"] / total["hits"],
            "saved": points["gain"],
        }
        return {name: its.set(~its.is_finite(), None).to_list() for name, its in columns.items()}

    def _tally(self, group: int, frame: pl.DataFrame) -> None:
        key, block, hits = (frame[it].to_numpy() for it in ("key", "block", "hits"))
        misses, sums = frame["weight"].to_numpy() - hits, self._sums[group]
        tie = np.cumsum(np.r_[False, key[1:] != key[:-1]])
        positives, negatives = np.bincount(tie, hits), np.bincount(tie, misses)
        found, raised = sums[0].sum() + positives.cumsum(), sums[1].sum() + negatives.cumsum()
        self._precisions[group] += positives @ (found / np.maximum(found + raised, 1e-300))
        above = hits * (raised - negatives / 2)[tie], misses * (found - positives / 2)[tie]
        for line, terms in zip(sums, (hits, misses, *above), strict=True):
            line += np.bincount(block, terms, line.size)

    def _trace(self, frame: pl.DataFrame) -> None:
        sums = frame.select("key", *(pl.col(it).cum_sum() + self._so_far[it] for it in _SUMS))
        sums = sums.filter(pl.col("key").ne_missing(pl.col("key").shift(-1)))
        wanted = np.geomspace(max(self._rows // 10_000, 1), self._rows, _POINTS).round()
        rows = sums["rows"].to_numpy()
        wanted = wanted[(wanted > self._so_far["rows"]) & (wanted <= rows[-1])]
        self._curve.append(sums[np.unique(rows.searchsorted(wanted))])
        self._so_far = sums.row(-1, named=True)


def _whole_ties(frames: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Cut so that no score is in two frames. A long tie is added up as it is carried."""
    carried: list[pl.DataFrame] = []
    for frame in frames:
        frame = pl.concat([*carried, frame])
        keys = frame["key"].to_numpy()
        if whole := int(keys.searchsorted(keys[-1])):
            yield frame[:whole]
        carried = [frame[whole:].group_by(frame.columns[: -len(_SUMS)], maintain_order=True).sum()]
    yield from carried


class Concordance:
    """Harrell's C, as a duration's metrics have it: from an even sample of the rows."""

    def __init__(self, rows: int, blocks: int) -> None:
        self._stride, self._blocks, self._count = rows // SAMPLED + 1, blocks, 0
        self._parts: list[F64] = []

    def add(self, places: Places, score: F64, age: F64, has_ended: BOOL, weight: F64) -> None:
        lines = np.vstack([age, has_ended, weight, score, places.blocks, places.groups])
        self._parts.append(lines[:, -self._count % self._stride :: self._stride].copy())
        self._count += score.size

    def figures(self, group: int) -> dict[str, Figure]:
        def of(lines: F64) -> float | None:
            return concordance(as_outcomes(*lines[:4])) if lines.size else None

        self._parts = [np.hstack(self._parts)]
        lines = self._parts[0][:, (self._parts[0][5:] == group).any(0)]
        blocks = [lines[:, lines[4] == block] for block in range(self._blocks)]
        means = np.array([*map(of, blocks)], float)
        weights = np.array([its[1] @ its[2] for its in blocks]) * ~np.isnan(means)
        return {"concordance": Figure(of(lines), Runs(np.nan_to_num(means), weights))}


def as_outcomes(age: F64, has_ended: BOOL | F64, weight: F64, risk: F64 | None = None) -> Outcomes:
    """With only what `survival` reads for weights and for concordance."""
    unused: Any = np.empty(0)
    output, is_open = has_ended.astype(np.int64) - 1, np.zeros(age.size, bool)
    within = unused if risk is None else risk[:, None, None]
    return Outcomes(unused, unused, weight, output, is_open, age, unused, unused, within, unused)

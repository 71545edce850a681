"""Features that give the label away, looked for in a small sample of the rows."""

from collections import Counter

import numpy as np
import polars as pl

from belated.core.arrays import BOOL, F64, I64
from belated.core.errors import shown
from belated.engine.inputs.tables import feature_table
from belated.evaluate.external_sort import joined
from belated.io.values.features import FeatureReader
from belated.io.values.labels import Labels

_ROWS, _CELLS = 1000, 200_000  # the sample's largest size
_FEWEST = 15  # rows on each side of a pattern, which rules out chance
_EXCEPTIONS = 0.02  # the share of rows that may break a pattern
_STATUSES = 12  # words that a recoding of the label may have beyond the classes
_GOLDEN = np.uint32(2_654_435_769)  # its multiples spread evenly, with no period
_COPIES = "it is a copy or a recoding of the label"
_FOLLOWS_DELAY = "it rises and falls with the label's delay"
_FOLLOWS_TIME = "it follows the time at which the label came"


class LeakSample:
    """About as many rows of each class, from all over the input, however that is cut."""

    def __init__(self, labels: Labels, width: int) -> None:
        self._room = 4 * (rows := max(min(_ROWS, _CELLS // max(width, 1)), 8 * _FEWEST))
        self._has_amounts = labels.has_amounts
        counts = labels.counts.astype(np.float64)
        # Where only one class reports, silence is the other.
        self._has_silence = len(labels.classes) == 1
        rates = rows / max(len(labels.classes), 2) / np.maximum(counts, 1)
        rates[-1] = rates[-1] if self._has_silence else 0
        self._thresholds = (np.minimum(rates, 1) * (2**32 - 1)).astype(np.uint32)
        self._frames: list[pl.DataFrame] = []

    def add(self, frame: pl.DataFrame) -> None:
        """Rows with "row", "outcome", "event_time", "label_time" as recorded, and any "amount"."""
        spread = frame["row"].to_numpy().astype(np.uint32) * _GOLDEN
        rows = np.flatnonzero(spread < self._thresholds.take(frame["outcome"].to_numpy()))
        if (rows := rows[: self._room]).size:
            self._room -= rows.size
            # Through Python, so that the sample's strings do not keep their whole chunk alive.
            texts = [pl.Series(its.name, its[rows].to_list(), pl.String) for its in _texts(frame)]
            self._frames.append(frame[rows].with_columns(texts))

    @property
    def rows(self) -> pl.DataFrame:
        return joined(self._frames) if self._frames else pl.DataFrame()

    def suspects(self, features: FeatureReader) -> dict[str, str]:
        """What is wrong with each feature that looks like a leak."""
        if not self._frames:
            return {}
        frame = joined(self._frames)
        table = feature_table(features.features(frame), frame.height)
        classes = np.unique(frame["outcome"].to_numpy(), return_inverse=True)[1]
        row_times, label_times = frame["event_time"].to_numpy(), frame["label_time"].to_numpy()
        timed = np.flatnonzero(np.isfinite(label_times))
        delays = label_times - row_times
        orders = [timed[np.argsort(its[timed], stable=True)] for its in (delays, label_times)]
        amounts = frame["amount"].to_numpy() if "amount" in frame else None
        found: dict[str, str] = {}
        parts = Counter(table.names)
        for name, is_text, values in zip(table.names, table.is_text, table.values, strict=True):
            is_whole = parts[name] == 1  # with words too, a gap is not missing
            fault = _tells_class(values, classes, bool(is_text), is_whole)
            if fault is not None and self._has_amounts:
                rows = "have no amount" if self._has_silence else "have the amount 0"
                fault = f"it tells which rows {rows}"
            if amounts is not None and not is_text and _tells_amount(values, amounts):
                fault = _COPIES
            if fault is None and not is_text:
                fault = _tells_time(values, row_times, label_times, orders)
            if fault is not None:
                found.setdefault(name, fault)
        return found


def leak_note(name: str, fault: str) -> str:
    expected = "If it is known, say so with --known-ahead."
    if fault in (_FOLLOWS_DELAY, _FOLLOWS_TIME):
        expected = (
            "This may be expected of one that is known from the start and fixes the wait, such as "
            "days ahead or a loan's term: --known-ahead then silences this warning."
        )
    return (
        f"The feature {shown(name)} looks like a leak: {fault}. If it is not known before the "
        f"label is, leave it out with --ignore. {expected}"
    )


def _texts(frame: pl.DataFrame) -> list[pl.Series]:
    return [column for column in frame if column.dtype == pl.String]


def _tells_class(values: F64, classes: I64, is_text: bool, is_whole: bool) -> str | None:
    sizes, is_missing = np.bincount(classes), np.isnan(values)
    distinct = np.unique(values)  # NaN is one value
    if distinct.size - is_missing.any() <= sizes.size + (_STATUSES if is_text else 0):
        groups = distinct.searchsorted(values)
        pairs = np.bincount(groups * sizes.size + classes, minlength=distinct.size * sizes.size)
        exceptions = classes.size - pairs.reshape(-1, sizes.size).max(axis=1).sum()
        others = classes.size - sizes.max()
        if others >= max(_FEWEST, 2 * distinct.size) and exceptions <= _EXCEPTIONS * others:
            return _COPIES
    if is_whole and _is_by_class(is_missing, classes, sizes):
        return "whether it is missing tells the class"
    if sizes.size == 2 and _is_by_class(values == 0, classes, sizes):
        return "whether it is 0 tells the class"
    return None


def _is_by_class(mask: BOOL, classes: I64, sizes: I64) -> bool:
    inside = np.bincount(classes[mask], minlength=sizes.size)
    smaller = min(inside.sum(), mask.size - inside.sum())
    exceptions = np.minimum(inside, sizes - inside).sum()
    return bool(smaller >= _FEWEST and exceptions <= _EXCEPTIONS * smaller)


def _tells_amount(values: F64, amounts: F64) -> bool:
    """Whether it is the amount, or rises or falls with it, as the same in cents would."""
    rows = np.flatnonzero(np.isfinite(values) & np.isfinite(amounts))
    rows = np.random.default_rng(0).permutation(rows)  # or a counter would rise through each tie
    rows = rows[np.argsort(amounts[rows], stable=True)]
    values, amounts = values[rows], amounts[rows]
    if rows.size < 2 * _FEWEST:
        return False
    others = np.count_nonzero(amounts != amounts[rows.size // 2])
    is_copy = others >= _FEWEST and np.count_nonzero(values != amounts) <= _EXCEPTIONS * others
    return bool(is_copy) or _follows(values)


def _tells_time(values: F64, row_times: F64, label_times: F64, orders: list[I64]) -> str | None:
    by_delay, by_time = (order[np.isfinite(values[order])] for order in orders)
    if by_delay.size < 2 * _FEWEST:
        return None
    delays = label_times[by_delay] - row_times[by_delay]
    if delays[0] < delays[-1] and _follows(values[by_delay]):
        return _FOLLOWS_DELAY
    # A counter or a date follows the label times too, but no more closely than the event times.
    is_copy = (values[by_time] == label_times[by_time]).all() and (delays != 0).mean() > 0.5
    if not is_copy and _falls(values[by_time]):
        return None
    by_event = by_time[np.lexsort((values[by_time], row_times[by_time]))]
    return _FOLLOWS_TIME if is_copy or _falls(values[by_event]) >= _FEWEST else None


def _follows(values: F64) -> bool:
    """Whether values in order of delay, or of amount, go one way, in more than a few jumps."""
    fewer, more = sorted((_falls(-values), _falls(values)))
    return more >= _FEWEST // 3 and fewer <= _EXCEPTIONS * more


def _falls(values: F64) -> int:
    return int(np.count_nonzero(values[1:] < values[:-1]))

"""Features by number, and arrays over them. Segments need not have the same columns."""

from collections.abc import Iterator

import numpy as np

from belated.core.arrays import F64, I64

_CELLS = 1 << 22  # in a working copy of features or answers


class Features:
    """Numbers the features as they come."""

    def __init__(self) -> None:
        self._features: dict[str, int] = {}

    @property
    def names(self) -> list[str]:
        return list(self._features)

    def features_of(self, names: list[str]) -> I64:
        known = self._features
        return np.array([known.setdefault(name, len(known)) for name in names], np.int64)


def lengthened(table: F64, length: int, fill: float) -> F64:
    """The table, with lines added for features that are new."""
    added = np.full((length - len(table), *table.shape[1:]), fill)
    return np.concatenate([table, added]) if len(added) else table


def spans(count: int, cells_each: int) -> Iterator[slice]:
    """Cut `count` things into runs that are small enough to copy."""
    length = max(_CELLS // max(cells_each, 1), 1)
    return (slice(start, start + length) for start in range(0, count, length))

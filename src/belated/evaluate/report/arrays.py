"""Arrays whose width is not known ahead, and may be huge."""

from collections.abc import Iterator

import numpy as np

from belated.core.arrays import F64

_CELLS = 1 << 22  # in a working copy of features or answers


def lengthened(table: F64, length: int, fill: float) -> F64:
    """With lines added for features that are new."""
    added = np.full((length - len(table), *table.shape[1:]), fill)
    return np.concatenate([table, added]) if len(added) else table


def spans(count: int, cells_each: int) -> Iterator[slice]:
    """Cut `count` things into runs that are small enough to copy."""
    step = max(_CELLS // max(cells_each, 1), 1)
    return (slice(start, start + step) for start in range(0, count, step))

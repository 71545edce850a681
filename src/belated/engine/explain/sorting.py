"""A sort for kernels; numba's own allocates."""

from belated.core.arrays import F64, I32
from belated.core.jit.compiled import helper


@helper
def sort_by(keys: F64, items: I32, count: int) -> None:
    """Shell's sort of the first `count` keys, ascending, and of their items with them."""
    for gap in (7983, 1577, 301, 57, 23, 10, 4, 1):
        for k in range(gap, count):
            key, item, at = keys[k], items[k], k
            while at >= gap and keys[at - gap] > key:
                keys[at], items[at] = keys[at - gap], items[at - gap]
                at -= gap
            keys[at], items[at] = key, item

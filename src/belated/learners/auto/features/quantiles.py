"""Each dense column's quantiles, from a reservoir sample, so that a value can be read as a rank."""

import numpy as np

from belated.core.arrays import BOOL, F32, F64, I64
from belated.core.jit.compiled import helper, inline_helper
from belated.core.jit.vectors import SEARCHED, count_at_most
from belated.core.random import Random, below
from belated.core.state import State, scratch, stored

KNOTS = SEARCHED  # quantiles of each column
_HORIZON = 32_768  # recent values that the sample stands for
_LONGEST_INTERVAL = 8192  # values between two updates of the knots


class Quantiles(State):
    random: Random = stored("random")
    seen: I64 = stored("seen", "dense")
    due: I64 = stored("due", "dense")  # the count of values at the next update of the knots
    sample: F64 = stored("sample", "dense", "reservoir")
    sorted: F64 = scratch("reservoir")
    knots: F64 = stored("knots", "dense", KNOTS, aligned=True)
    is_discrete: BOOL = stored("is_discrete", "dense")  # many values recur, as codes and prices do
    has_ties: BOOL = stored("has_ties", "dense")  # it has only a few values
    slopes: F64 = stored("slopes", "dense", KNOTS)
    # The rank on a knot, which is the middle of those equal to it, and the rank just above.
    knot_ranks: F32 = stored("knot_ranks", "dense", KNOTS, 2)

    def prepare_resize(self, reservoir: int) -> None:
        """Count only the values that a reservoir of another size will still hold."""
        if reservoir != self.sizes["reservoir"]:
            self.seen.clip(max=min(reservoir, self.sizes["reservoir"]), out=self.seen)
            self.due[:] = self.seen + 1


@inline_helper
def rank(columns: Quantiles, j: int, value: float) -> float:
    """From 0 to KNOTS - 1, linear between the knots."""
    knots = columns.knots[j]
    at = max(count_at_most(knots, value) - 1, 0)
    beyond = max(value - knots[at], 0.0)  # no branch, since ties are common and hard to foresee
    return float(columns.knot_ranks[j, at, np.int64(beyond > 0.0)] + beyond * columns.slopes[j, at])


@inline_helper
def recurs(columns: Quantiles, j: int) -> bool:
    return bool(columns.is_discrete[j] or columns.has_ties[j])


@inline_helper
def add(columns: Quantiles, j: int, value: float, draw: float) -> None:
    """`draw` is uniform on [0, 1)."""
    seen, size = columns.seen[j], columns.sample.shape[1]
    columns.seen[j] = seen + 1
    if seen < size:
        columns.sample[j, seen] = value
    elif draw * min(seen, _HORIZON) < size:
        columns.sample[j, below(columns.random, size)] = value
    if seen >= columns.due[j]:
        jitter = below(columns.random, seen // 8)  # or one wide row would sort all its columns
        columns.due[j] = seen + min(1 + seen // 3, _LONGEST_INTERVAL) + jitter
        _set_knots(columns, j, min(seen + 1, size))


@helper
def _set_knots(columns: Quantiles, j: int, count: int) -> None:
    values, knots = columns.sorted, columns.knots[j]
    for k in range(count):
        values[k] = columns.sample[j, k]
    for gap in (57, 23, 10, 4, 1):  # Shell's sort; numba's own allocates
        for k in range(gap, count):
            value, at = values[k], k
            while at >= gap and values[at - gap] > value:
                values[at] = values[at - gap]
                at -= gap
            values[at] = value
    changes = 0
    for k in range(1, count):
        changes += values[k] != values[k - 1]
    columns.is_discrete[j] = KNOTS <= changes < 0.85 * count
    columns.has_ties[j] = 0 < changes < min(KNOTS, 0.5 * count)
    for k in range(KNOTS):
        knots[k] = values[int((k + 0.25) / (KNOTS - 0.5) * count)]
    for k in range(KNOTS):
        lower = equal = 0
        for other in range(KNOTS):
            lower += knots[other] < knots[k]
            equal += knots[other] == knots[k]
        columns.knot_ranks[j, k, 0], columns.knot_ranks[j, k, 1] = lower + (equal - 1) / 2, k
        span = knots[k + 1] - knots[k] if k + 1 < KNOTS else np.inf
        columns.slopes[j, k] = 1.0 / max(span, 1e-300)


@inline_helper
def sortable_bits(value: float) -> int:
    """32 bits that are ordered as the values are, and never 0."""
    bits = np.float64(value).view(np.int64) >> 32
    return int((bits ^ ((bits >> 31) & 0x7FFF_FFFF)) + 2**31)

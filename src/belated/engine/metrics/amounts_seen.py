"""What a regression's scorer remembers of the amounts so far: the baselines, and usual sizes."""

import math

import numpy as np

from belated.core.arrays import F32, F64
from belated.core.jit.compiled import inline_helper
from belated.core.state import State, stored
from belated.engine.metrics.histograms import rough_log2

# Maturity compares the delays of these, as it does those of classes.
GROUPS = 5
ATOM, NEGATIVE, SMALL, LARGE, LARGEST = range(GROUPS)

_WEIGHT, _AMOUNT = range(2)
_MEMORY = 256.0  # values
_FAR_ABOVE = 1.6  # mean deviations: about a tenth of the amounts are among the largest
_ABSURD = 20.0  # doublings above the usual size


class UsualSize(State):
    """A fading mean of log2 |x|, which no single value moves far."""

    count: float = stored("count", least=0)
    mean: float = stored("mean")
    deviation: float = stored("deviation")


class AmountsSeen(State):
    size: UsualSize = stored("size")  # of the amounts other than the atom
    error: UsualSize = stored("error")  # of the running mean's errors
    last: float = stored("last")
    count: int = stored("count")  # of the amounts in `sums`
    sums: F64 = stored("sums", 2, 2)  # of weights and weighted amounts, each with its lost digits


@inline_helper
def note_size(usual: UsualSize, value: float) -> None:
    if value != 0.0:
        usual.count = min(usual.count + 1.0, _MEMORY)
        rate, log = 1.0 / usual.count, rough_log2(abs(value))
        usual.mean += rate * (log - usual.mean)
        usual.deviation += rate * (abs(log - usual.mean) - usual.deviation)


@inline_helper
def write_cuts(seen: AmountsSeen, cuts: F32) -> None:
    """log2 of where LARGE and LARGEST begin now; NaN before any amount."""
    cuts[0] = seen.size.mean if seen.size.count > 0.0 else math.nan
    cuts[1] = cuts[0] + _FAR_ABOVE * seen.size.deviation


@inline_helper
def group_of(amount: float, atom: float, cuts: F32) -> int:
    if amount == atom or amount < 0.0:
        return ATOM if amount == atom else NEGATIVE
    size = np.float32(rough_log2(amount))
    return SMALL + int(size > cuts[0]) + int(size > cuts[1])


@inline_helper
def is_absurd(seen: AmountsSeen, amount: float) -> bool:
    """The baselines pass over such an amount: no correction could mend the answers they gave."""
    return seen.size.count > 0.0 and rough_log2(abs(amount)) > seen.size.mean + _ABSURD


@inline_helper
def running_mean(seen: AmountsSeen) -> float:
    weight = seen.sums[_WEIGHT, 0] + seen.sums[_WEIGHT, 1]
    if seen.count == 0 or not weight > 0.0:
        return 0.0
    return float((seen.sums[_AMOUNT, 0] + seen.sums[_AMOUNT, 1]) / weight)


@inline_helper
def add(seen: AmountsSeen, amount: float, weight: float) -> None:
    """A negative weight takes the amount back."""
    seen.count = max(seen.count + (1 if weight > 0.0 else -1), 0)
    _add_compensated(seen.sums, _WEIGHT, weight)
    _add_compensated(seen.sums, _AMOUNT, weight * amount)


@inline_helper
def _add_compensated(sums: F64, at: int, term: float) -> None:
    """Knuth's two-sum, so that the small terms are still there once a huge one is taken back."""
    before = sums[at, 0]
    sums[at, 0] = total = before + term
    part = total - before
    sums[at, 1] += (before - (total - part)) + (term - part)

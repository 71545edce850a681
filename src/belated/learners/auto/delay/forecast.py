"""The delay curves as the answers about time need them: carried beyond the oldest age, and frozen.

For a duration, the experts' classes are intervals of age. Their edges are the horizons, and between
those, quantiles of the durations. The curves give the shape within an interval, and the last one
holds the rows that never end.
"""

from itertools import pairwise

import numpy as np

from belated.core.arrays import F32, F64, I32, U8
from belated.core.jit.compiled import helper, inline_helper
from belated.core.learner import Timing
from belated.core.state import State, scratch, stored
from belated.learners.auto.delay.curves import FLOOR, Curves, position, upper_ages

_INTERVALS, _MOST_HORIZONS = 8, 11  # that a duration aims for; that can be edges
_TOLERANCE = 0.25  # of an interval's share, by which a quantile must move for its edge to follow
_BASELINE, _MARGINAL = range(2)  # the columns of `reached`, for a duration


class Forecast(State):
    is_duration: bool
    horizons: F64 = scratch("horizon")  # ascending
    order: I32 = scratch("horizon")  # where each stands in an answer
    levels: F64 = scratch("level")

    is_due: bool = stored("is_due")  # the curves have been refitted since this was published
    oldest_age: float = stored("oldest_age")  # at that refit
    oldest_scaled_age: float = stored("oldest_scaled_age")
    known_age: float = stored("known_age")  # beyond which `reached` is extrapolated
    log2_max_age: float = stored("log2_max_age")
    reached: F32 = stored("reached", "forecast_age", "output")  # 1 - S(a | y), as each bin ends
    edges: F64 = stored("edges", "interval")  # where each interval ends
    passed: U8 = stored("passed", "row", "timed", most="horizon")  # horizons, when it last trained

    def start(self, timing: Timing) -> None:
        self.is_duration = timing.is_duration
        self.resize(timing.sizes | {"timed": int(bool(timing.horizons) and not self.is_duration)})
        self.order[:], self.levels[:] = np.argsort(timing.horizons), timing.levels
        self.horizons[:] = sorted(timing.horizons)
        if self.is_duration:
            stretches = self._stretches()
            each = max(round(_INTERVALS / len(stretches)), 1)
            self.resize({"interval": len(stretches) * each})
            self.edges[:] = np.concatenate([_evenly(*ends, each) for ends in stretches])

    def is_wanted(self) -> bool:
        return self.is_duration or self.horizons.size > 0

    def publish(self, baseline: Curves, marginal: Curves) -> None:
        longest = max(baseline.max_age, marginal.max_age, 4 * self.horizons.max(initial=0.0))
        self.log2_max_age = 2 * np.ceil(np.log2(longest or 1.0) / 2)
        self.known_age, ages = self.oldest_age, self._ages()
        for c in range(1 if self.is_duration else self.reached.shape[1]):
            share = 1.0 if self.is_duration else baseline.prior[c]
            self.reached[:, c] = _carried_on(baseline, c, share, self.oldest_scaled_age, ages)
        if self.is_duration:
            self.reached[:, _MARGINAL] = _carried_on(marginal, 0, 1.0, self.known_age, ages)
            self._move_edges(ages)

    def interval_rates(self, rows: int) -> F64:
        ended = np.interp(self.edges[:-1], self._ages(), self.reached[:, _MARGINAL])
        counts = rows * np.diff(ended, prepend=0.0, append=1.0).clip(0.0) + 0.5
        return np.asarray(counts / counts.sum())

    def _ages(self) -> F64:
        return upper_ages(self.log2_max_age, self.reached.shape[0])

    def _stretches(self) -> list[tuple[float, float]]:
        """From each horizon that is an edge to the next."""
        count = self.horizons.size
        chosen = np.linspace(0, count - 1, min(count, _MOST_HORIZONS)).round().astype(int)
        return [*pairwise([0.0, *self.horizons[chosen].tolist(), np.inf])]

    def _move_edges(self, ages: F64) -> None:
        """An edge moves seldom, since the experts' stored rows keep their classes. It lies where
        a bin ends, so that the rows which end at one fixed age stay together."""
        stretches, ended = self._stretches(), self.reached[:, _MARGINAL]
        for (low, high), edges in zip(stretches, np.split(self.edges, len(stretches)), strict=True):
            last = min(high, self.known_age) if high == np.inf else high
            first, until = np.interp([low, last], ages, ended)
            first *= low > 0.0
            inside = (low < ages) & (ages <= last)
            if until > first and inside.any():
                step = (until - first) / (edges.size - 0.5 * (high == np.inf))
                wanted = first + step * np.arange(1, edges.size)
                errors = np.abs(ended[inside, None] - wanted)
                present = np.abs(np.interp(edges[:-1], ages, ended) - wanted)
                moves = present > errors.min(0) + _TOLERANCE * step
                edges[:-1] = np.sort(np.where(moves, ages[inside][errors.argmin(0)], edges[:-1]))


def _evenly(low: float, high: float, count: int) -> F64:
    """The first edges, before any row has ended."""
    last = high if high < np.inf else 2.0**count * (low or 1.0)
    return np.append(np.geomspace(low or last / 4**count, last, count + 1)[1:-1], high)


def _carried_on(fitted: Curves, c: int, share: float, oldest: float, ages: F64) -> F64:
    """1 - S(a | c). Beyond the oldest age, each doubling ends the share that the last one did."""
    if oldest == 0.0:
        return np.zeros(ages.size)
    known = fitted.upper_ages(), fitted.incidence[:, c] / max(share, fitted.incidence[-1, c])
    earlier, latest = 1.0 - np.interp([oldest / 2, oldest], *known)
    beyond = 1.0 - latest * (latest / max(earlier, 1e-9)) ** np.log2((ages / oldest).clip(1.0))
    return np.where(ages <= oldest, np.interp(ages, *known), beyond)


@helper
def reached(forecast: Forecast, age: float, c: int) -> float:
    """1 - S(age | c), linear within a bin."""
    bins = forecast.reached.shape[0]
    place = min(max(position(forecast.log2_max_age, bins, age), 1.0), float(bins))
    at = min(int(place), bins - 1)
    lower = float(forecast.reached[at - 1, c])
    return float(lower + (place - at) * (forecast.reached[at, c] - lower))


@inline_helper
def horizons_passed(forecast: Forecast, age: float) -> int:
    count = 0
    while count < forecast.horizons.size and forecast.horizons[count] < age:
        count += 1
    return count


@inline_helper
def interval_of(forecast: Forecast, age: float) -> int:
    k = 0
    while k < forecast.edges.size - 1 and forecast.edges[k] < age:
        k += 1
    return k


@helper
def still_open(forecast: Forecast, k: int, age: float, scale: float) -> float:
    """The share of interval k's rows that outlast an age within it."""
    low, high = forecast.edges[k - 1] if k > 0 else 0.0, forecast.edges[k]
    first = _ended(forecast, low, scale) if k > 0 else 0.0
    is_last = k == forecast.edges.size - 1
    last = 1.0 if is_last else _ended(forecast, high, scale)
    # Where the curves have no rows, the interval's are spread evenly.
    even = 1.0 if is_last else (high - age) / max(high - low, 1e-300)
    left = last - _ended(forecast, age, scale) + 1e-6 * even
    return float(min(max(left / (last - first + 1e-6), 0.0), 1.0))


@inline_helper
def _ended(forecast: Forecast, age: float, scale: float) -> float:
    """A little of the marginal curve gives a shape where the row's own pace has ruled all out."""
    own = reached(forecast, age * scale, _BASELINE)
    return own + 0.02 * (reached(forecast, age, _MARGINAL) - own)


@helper
def interval_likelihood(forecast: Forecast, age: float, scale: float, out: F32) -> None:
    """For each interval, the chance of still being open at this age."""
    present = interval_of(forecast, age)
    for k in range(forecast.edges.size):
        out[k] = 1.0 if k >= present else FLOOR
    if present < forecast.edges.size - 1:
        out[present] = max(still_open(forecast, present, age, scale), FLOOR)

"""The distribution of the answers' errors, each in units of its own scale: fading histograms.

These are the errors of the answers as they were given, so the quantiles allow for whatever drift
the delay hides, and for any skew or tail. Large amounts may err in another way than small ones, so
there is a histogram at each of a few locations, which starts from that of all.

They still lag behind a change. So the quantiles are also spread or drawn in by how often the 80%
interval has held, as in adaptive conformal inference (Gibbs and Candès), with steps that are as
much smaller as the delay is longer.
"""

import math

import numpy as np

from belated.core.arrays import F32, F64
from belated.core.jit.compiled import helper, inline_helper, rare_helper
from belated.core.state import State, stored

_BINS, _BEND, _STEP = 48, 0.5, 0.19
_EDGES = _BEND * np.sinh(_STEP * np.arange(-_BINS / 2, _BINS / 2 + 1))  # to about 24 scales
_PRIOR = np.diff(1 / (1 + np.exp(-1.7 * _EDGES)))
_PRIOR_WEIGHT, _LEFT_OUT = 16.0, 1.5  # labels; so many at each end play no part in the mean
_KNOTS, _FIRST_KNOT = 5, -1.5  # locations, 1 apart
_ALL, _POOLED = _KNOTS, 20.0  # labels' worth of all errors, at each knot
_HORIZON, _DELAYS_KEPT = 2000.0, 8.0  # what a histogram remembers, in labels and in delays
_COVERED = 0.8
# The mean is a sum over evenly spaced normal scores.
_SCORES = np.arange(-3.0, 3.25, 0.5)
NODES = _SCORES.size
NODE_WEIGHTS = np.exp(-(_SCORES**2) / 2) / np.exp(-(_SCORES**2) / 2).sum()
_NODE_LEVELS = np.array([math.erfc(-it / math.sqrt(2)) / 2 for it in _SCORES])


class Errors(State):
    counts: F32 = stored("counts", _KNOTS + 1, _BINS)
    added: F64 = stored("added", _KNOTS + 1)  # since the last refresh
    total: float = stored("total")  # ever
    log_width: float = stored("log_width")
    width: float = stored("width")  # its exponential
    below: F32 = stored("below", _KNOTS, _BINS + 1)  # the share that is below each edge
    nodes: F32 = stored("nodes", _KNOTS, NODES)


@inline_helper
def place_of(location: float) -> tuple[int, float]:
    """A knot, and the part of the way to the next."""
    place = min(max(location - _FIRST_KNOT, 0.0), _KNOTS - 1.0)
    knot = min(int(place), _KNOTS - 2)
    return knot, place - knot


@helper
def add(errors: Errors, location: float, r: float, weight: float) -> None:
    """A negative weight takes an error back."""
    at = int(min(max(math.asinh(r / _BEND) / _STEP + _BINS / 2, 0.0), _BINS - 1.0))
    knot, part = place_of(location)
    for its, share in ((knot, 1.0 - part), (knot + 1, part), (knot * 0 + _ALL, 1.0)):
        errors.counts[its, at] = max(errors.counts[its, at] + share * weight, 0.0)
        errors.added[its] += share * max(weight, 0.0)


@inline_helper
def note_coverage(errors: Errors, is_inside: bool, weight: float, delay: float) -> None:
    change = min(weight, 4.0) * (_COVERED - is_inside) / (delay + 500.0)
    errors.log_width = min(max(errors.log_width + change, -0.5), 1.5)


@inline_helper
def is_due(errors: Errors) -> bool:
    return bool(errors.added[_ALL] >= min(errors.total / 32, 64.0))


@rare_helper
def refresh(errors: Errors, delay: float, design_effect: float) -> None:
    """`delay` is in rows. So many labels as the `design_effect` tell as much as one on its own."""
    errors.total += errors.added[_ALL]
    errors.width = math.exp(errors.log_width)
    counts, everything = errors.counts, _PRIOR_WEIGHT
    for at in range(_BINS):
        everything += counts[_ALL, at]
    pooled = min(_POOLED * design_effect / everything, 1.0)
    horizon = max(_HORIZON, _DELAYS_KEPT * delay)
    for knot in range(_KNOTS):
        below, count = errors.below[knot], 0.0
        for at in range(_BINS):
            count += counts[knot, at] + pooled * (counts[_ALL, at] + _PRIOR_WEIGHT * _PRIOR[at])
            below[at + 1] = count
        for at in range(_BINS):
            below[at + 1] /= count
        least = _LEFT_OUT / count
        for k in range(NODES):
            errors.nodes[knot, k] = _inverse(below, min(max(_NODE_LEVELS[k], least), 1.0 - least))
    for knot in range(_KNOTS + 1):
        kept = math.exp(-errors.added[knot] / min(64.0 + errors.total / 2, horizon))
        errors.added[knot] = 0.0
        for at in range(_BINS):
            counts[knot, at] = kept * counts[knot, at] + 1e-20  # never a slow subnormal number


@inline_helper
def node(errors: Errors, place: tuple[int, float], k: int) -> float:
    lower = errors.nodes[place[0], k]
    return float(lower + place[1] * (errors.nodes[place[0] + 1, k] - lower))


@inline_helper
def quantile(errors: Errors, place: tuple[int, float], level: float) -> float:
    lower = _inverse(errors.below[place[0]], level)
    upper = _inverse(errors.below[place[0] + 1], level)
    middle = node(errors, place, NODES // 2)
    return middle + errors.width * ((1.0 - place[1]) * lower + place[1] * upper - middle)


@helper
def _inverse(below: F32, level: float) -> float:
    at = 0
    for step in (24, 12, 6, 3, 1, 1):  # a binary search, with no branch
        at += step * (below[at + step] <= level)
    part = (level - below[at]) / (below[at + 1] - below[at] + 1e-12)
    return float(_EDGES[at] + min(max(part, 0.0), 1.0) * (_EDGES[at + 1] - _EDGES[at]))

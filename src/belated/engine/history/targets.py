"""A regression's amounts as an entity's record takes them, whatever their unit and their tails."""

import math

from belated.core.jit.compiled import helper, inline_helper
from belated.core.state import State, stored

_HORIZON = 2048.0  # amounts
_GROWTH = 4.0  # how far beyond all earlier amounts one may lie before it is cut short
_ODD = 1000.0  # times the first amount, or less by as much: a second one so far off replaces it
_LARGEST = 1e30  # a record holds 32-bit floats


class Targets(State):
    count: int = stored("count")
    centre: float = stored("centre")  # near the median
    spread: float = stored("spread")  # near the median distance from it
    reach: float = stored("reach")  # the greatest distance, as it was cut short


@inline_helper
def squashed(targets: Targets, amount: float) -> float:
    return math.asinh((amount - targets.centre) / (targets.spread + 1e-30))


@helper
def terms(targets: Targets, amount: float, is_new: bool) -> tuple[float, float]:
    """The amount squashed, and cut short so that an absurd one spoils no mean."""
    given = amount = min(max(amount, -_LARGEST), _LARGEST)
    if targets.count == 0:
        _start(targets, given)
    distance = abs(amount - targets.centre)
    kept = math.copysign(min(distance, _GROWTH * targets.reach), amount - targets.centre)
    amount = targets.centre + kept
    is_odd = not abs(given) / _ODD < abs(targets.centre) < abs(given) * _ODD
    if is_new and is_odd and targets.count == 1:  # either of the two may be the absurd one
        _start(targets, given)
    elif is_new:
        targets.count += 1
        rate = max(2.0 / (targets.count + 3.0), 1.0 / _HORIZON)
        targets.centre += rate * min(max(kept, -targets.spread), targets.spread)
        targets.spread += rate * (min(distance, 3.0 * targets.spread) - targets.spread)
        targets.reach = max(targets.reach * (1.0 - rate), abs(kept))
    return squashed(targets, amount), amount


@inline_helper
def _start(targets: Targets, amount: float) -> None:
    targets.centre, targets.spread, targets.reach = amount, abs(amount) / 4, 8 * abs(amount)

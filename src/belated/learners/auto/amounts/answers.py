"""Turns a row's chance of an amount, its location and its scale into the mean and the quantiles."""

import math

import numpy as np

from belated.core.arrays import F64
from belated.core.jit.compiled import helper, inline_helper
from belated.core.state import State, stored
from belated.core.steps import StepBatch
from belated.learners.auto.amounts import errors
from belated.learners.auto.amounts.errors import NODE_WEIGHTS, NODES, Errors
from belated.learners.auto.amounts.warp import Warp, backward


class Support(State):
    """What the amounts have been. An answer keeps to their sign, and to whole numbers."""

    positives: int = stored("positives")
    negatives: int = stored("negatives")
    fractions: int = stored("fractions")
    highest: float = stored("highest")  # z, but for a stray one
    lowest: float = stored("lowest")


@inline_helper
def count(support: Support, amount: float, change: int) -> None:
    support.positives = max(support.positives + change * (amount > 0.0), 0)
    support.negatives = max(support.negatives + change * (amount < 0.0), 0)
    support.fractions = max(support.fractions + change * (amount != np.floor(amount)), 0)


@inline_helper
def stretch(support: Support, z: float) -> None:
    support.highest += min(max(z - support.highest, -1e-4), 0.5)
    support.lowest -= min(max(support.lowest - z, -1e-4), 0.5)


@helper
def write(
    support: Support,
    warp: Warp,
    shape: Errors,
    levels: F64,
    batch: StepBatch,
    i: int,
    row: tuple[float, float, float, float, float],
    place: tuple[int, float],
) -> None:
    """`row` is its chance of an amount, their location and scale, the warp's level, and how far
    beyond those seen the amounts may go. With the rest of the chance it has the atom."""
    chance, location, scale, level, beyond = row
    ends = support.lowest - beyond, support.highest + beyond
    least, most = -math.inf if support.negatives else 0.0, math.inf if support.positives else 0.0
    for k in range(levels.size):
        # Its level among the amounts if it is below the atom, and if it is above.
        shares, quantile = (levels[k] / chance, 1.0 - (1.0 - levels[k]) / chance), batch.atom
        for side in range(0 if chance == 1.0 or least < batch.atom else 1, 2):
            if 0.0 < shares[side] < 1.0:
                z = location + scale * errors.quantile(shape, place, shares[side])
                amount = min(max(backward(warp, level, z, ends), least), most)
                amount = amount if support.fractions else np.floor(amount + 0.5) + 0.0
                if chance == 1.0 or (amount > batch.atom if side else amount < batch.atom):
                    quantile = amount
                    break
        batch.quantiles[i, k] = max(quantile, batch.quantiles[i, k - 1]) if k else quantile


@helper
def mean(
    support: Support,
    warp: Warp,
    shape: Errors,
    row: tuple[float, float, float, float, float],
    place: tuple[int, float],
    excess: float,
) -> float:
    """Of the amounts other than the atom. `row` is as for `write`."""
    _, location, scale, level, beyond = row
    ends, total = (support.lowest - beyond, support.highest + beyond), excess
    least, most = -math.inf if support.negatives else 0.0, math.inf if support.positives else 0.0
    for k in range(NODES):
        amount = backward(warp, level, location + scale * errors.node(shape, place, k), ends)
        total += NODE_WEIGHTS[k] * min(max(amount, least), most)
    return min(max(total, least), most)

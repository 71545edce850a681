"""The censored metrics, written the slow way: row by row, and pair by pair."""

import numpy as np


def kaplan_meier(ages, has_ended, weights, until):
    """The chance of lasting beyond `until`."""
    lasting = 1.0
    for age in np.unique(ages[has_ended & (ages <= until)]):
        lasting *= 1 - weights[has_ended & (ages == age)].sum() / weights[ages >= age].sum()
    return lasting


def redistributed(ages, has_ended, weights, horizon):
    """Efron's rule: a row censored before the horizon hands its weight on to those after it."""
    weights = weights.astype(float)
    for row in np.argsort(ages):
        if not has_ended[row] and ages[row] < horizon:
            later = ages > ages[row]
            weights[later] *= 1 + weights[row] / weights[later].sum()
            weights[row] = 0.0
    return weights / weights.sum()


def brier(chances, ages, outputs, weights, horizon):
    """`chances` is by row and output, and `outputs` is -1 for a row that has not ended."""
    weights, total = redistributed(ages, outputs >= 0, weights, horizon), 0.0
    for chance, age, output, weight in zip(chances, ages, outputs, weights, strict=True):
        for its, p in enumerate(chance):
            total += weight * (p - (output == its and age <= horizon)) ** 2
    return total


def concordance(risks, ages, has_ended, weights):
    agreeing = pairs = 0.0
    for one in np.flatnonzero(has_ended):
        later = (ages > ages[one]) | ((ages == ages[one]) & ~has_ended)
        agrees = (risks[one] > risks[later]) + 0.5 * (risks[one] == risks[later])
        agreeing += weights[one] * weights[later] @ agrees
        pairs += weights[one] * weights[later].sum()
    return agreeing / pairs


def picked_rows(rows, shift):
    """The ordinals that a sample holds once each entry stands for 2**shift rows."""

    def mixed(bits):
        bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        bits = (bits ^ bits >> 27) * 0x94D049BB133111EB % 2**64
        return bits ^ bits >> 31

    kept = list(range((-(-rows >> shift)) << shift))
    for level in range(shift):
        kept = [kept[2 * at + (mixed(64 * at + level + 1) >> 63)] for at in range(len(kept) // 2)]
    return [row for row in kept if row < rows]

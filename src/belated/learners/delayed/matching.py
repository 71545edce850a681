"""Asynchronicity matching: which two models of a full pool are the most alike.

Section 4.3 has two forms. Figure 4 compares the rounds that models served, and the text's steps 1
to 4 compare when they were created.
"""

from itertools import combinations

import numpy as np
from scipy.optimize import linear_sum_assignment

from belated.core.arrays import I64


def distance(one: I64, other: I64) -> float:
    """The mean gap between two models' rounds, under the best one-to-one matching."""
    gaps = np.abs(np.subtract.outer(one, other))
    matched = gaps[linear_sum_assignment(gaps)]
    return float(matched.sum() / matched.size)


def closest_pair(histories: I64) -> tuple[int, int]:
    """`histories` has a line of round numbers for each model, padded with -1."""
    served = [history[history >= 0] for history in histories]
    pairs = combinations(range(len(served)), 2)
    return min(pairs, key=lambda pair: distance(served[pair[0]], served[pair[1]]))


def closest_by_creation(created: I64) -> tuple[int, int]:
    """The closest pair in the cheapest pairing of all models. Ties go to the earliest created.

    On a line that pairing joins neighbours, so it needs no Hungarian algorithm. Of an odd number,
    the model left out has an even rank: pairs before it start at even ranks, and the others at odd.
    """
    order = np.argsort(created, kind="stable")
    gaps, starts = np.diff(created[order]), np.arange(0, created.size - 1, 2)
    if created.size % 2:
        extra = np.r_[0, np.cumsum(gaps[::2] - gaps[1::2])]  # over leaving out the first
        starts[extra.argmin() :] += 1
    first = starts[gaps[starts].argmin()]
    return int(order[first]), int(order[first + 1])

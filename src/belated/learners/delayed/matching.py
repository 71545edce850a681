"""Asynchronicity matching (the paper's Figure 4): the two models that served the closest rounds."""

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

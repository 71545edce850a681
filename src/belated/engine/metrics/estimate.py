"""The log loss that rows which are not yet mature are likely to end with.

Each label stands for those of its class that are still to come. Rows that wait for a default label
are taken to get it, less the other classes' labels that are still to come.
"""

from functools import cache

import numpy as np

from belated.core.arrays import F64
from belated.engine.join.rows import AWAITS_LABEL, STANDS_FOR, Rows
from belated.engine.metrics.figures import ranks_of
from belated.engine.metrics.histograms import place
from belated.engine.metrics.scores import FLOOR, Scores

_LEAST_SHARE = 0.25  # of a class's labels, for those to stand for the rest
_FEWEST_BINS = 32  # in the histograms, for a bin to stand for its probabilities


def estimate(scores: Scores, rows: Rows, shares: F64, first: int, default: int) -> tuple[F64, F64]:
    """Each window's weight and summed log loss, from the `first` on. Both are 0 if it is too soon.

    `shares` are those of `Maturity`, and `default` is a class or -1.
    """
    (windows, classes), bins = shares.shape, scores.sizes["window_bin"]
    weights, losses = np.zeros((2, windows))
    if bins < _FEWEST_BINS:
        return weights, losses
    odds, places = _scale()
    middles = np.interp((np.arange(bins) + 0.5) / bins, places, odds)
    loss = np.minimum(np.logaddexp(0, -middles), -np.log(FLOOR))
    others = [c for c in range(classes) if c != default and scores.labels[c] > 0]
    waiting = _waiting(scores, rows, default) if default >= 0 else None
    for window in range(first, windows):
        support, ranks = scores.support[window, others], scores.window_ranks[window]
        if not support.sum() > 0 or (shares[window, others] < _LEAST_SHARE).any():
            continue
        counts = sum(ranks_of(ranks, c, classes)[1] / shares[window, c] for c in others)
        if waiting is not None:
            to_come = (support / shares[window, others]).sum() / support.sum() - 1
            negatives, positives = ranks_of(ranks, default, classes)
            defaults = positives + waiting[window] - to_come * negatives
            counts += defaults * (defaults @ loss > 0 and defaults.sum() > 0)
        weights[window], losses[window] = np.sum(counts), np.dot(counts, loss)
    return weights, losses


@cache
def _scale() -> tuple[F64, F64]:
    """Log odds, and where each falls on the histograms' scale."""
    odds = np.sinh(np.linspace(-4, 4, 801))
    return odds, np.array([place(p) for p in 1 / (1 + np.exp(-odds))])


def _waiting(scores: Scores, rows: Rows, default: int) -> F64:
    """By window, a histogram of what the waiting rows' answers gave to the default class."""
    is_waiting = ((rows.queue == AWAITS_LABEL) & np.isnan(rows.target))[: rows.high]
    is_waiting[rows.free[: rows.free_count]] = False
    waiting = np.flatnonzero(is_waiting)
    waiting = waiting[rows.ordinal[waiting].argsort()]  # no sum may depend on the rows' numbers
    p = np.nan_to_num(scores.first[waiting, default]).clip(1e-12, 1 - 1e-12)
    windows, bins = scores.sizes["window"], scores.sizes["window_bin"]
    cells = (np.interp(np.log(p / (1 - p)), *_scale()) * bins).astype(int)
    cells += (rows.ordinal[waiting] >> scores.window_shift) * bins
    counts = np.bincount(
        cells, rows.weight[waiting] * STANDS_FOR[rows.rarity[waiting]], windows * bins
    )
    return counts.astype(np.float64).reshape(windows, bins)

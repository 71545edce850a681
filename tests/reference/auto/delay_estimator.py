"""The Aalen-Johansen estimate, from all rows at once."""

from dataclasses import dataclass

import numpy as np

WAITING, DROPPED = -2, -1


@dataclass
class Estimate:
    incidence: np.ndarray  # (bins, classes)
    survival: np.ndarray  # (bins, classes)
    prior: np.ndarray
    dependence: float
    first_bin: int
    last_bin: int


def bin_edges(top, bins):
    """The ends of all bins but the last. 32 octaves end at 2**top, each cut into equal parts."""
    octaves = np.arange(33)
    return np.interp(np.arange(1, bins) * 32 / bins, octaves, 2.0 ** (top - 32 + octaves))


def estimate(age, outcome, importance, edges, classes, default_class=None):
    """The rows are in order of arrival. An `outcome` is a class, WAITING or DROPPED."""
    weight = importance * (257 + np.arange(len(age)))
    at, bins = np.digitize(age, edges), np.arange(len(edges) + 1)[:, None]
    is_class = outcome[:, None] == np.arange(classes)
    at_risk = ((at > bins) + (at == bins) * np.where(outcome == WAITING, 0.5, 1)) @ weight
    reported, labels = (at == bins) * weight @ is_class, np.minimum(importance, 1) @ is_class
    most = max(labels.sum() / 16, 16) / weight.sum() if default_class is None else np.inf
    incidence, so_far = np.zeros(reported.shape), np.zeros(classes)
    for b, risk in enumerate(np.maximum(at_risk, 1e-300)):
        incidence[b] = so_far = so_far + min((1 - so_far.sum()) / risk, most) * reported[b]
    labelled = incidence[-1].sum()

    prior, counts = incidence[-1].copy(), labels.copy()
    if default_class is None:
        tail = prior - incidence[max(at.max() - max(len(bins) // 32, 1), 0)]
        prior += tail * min(1, (1 - labelled) / max(tail.sum(), 1e-12))
        prior, evidence = prior / prior.sum(), labels.sum()
    else:
        prior[default_class] += 1 - labelled
        counts[default_class], evidence = labels.sum(), min(labels.sum() / labelled, len(age))

    middle = incidence - np.diff(incidence, axis=0, prepend=0) / 2
    own, overall = 1 - middle / prior, 1 - middle.sum(1, keepdims=True)
    statistic = (np.abs(own - overall).max(0) * np.sqrt(counts / (1 - prior))).max()
    dependence = np.interp(statistic, [2.5, 4.5], [0, 1]) if default_class is None else 1.0
    share = dependence * counts / (counts + 1)
    survival = np.maximum(share * own + (1 - share) * overall, 0) + 2e-4
    survival /= survival.max(1, keepdims=True)
    return Estimate(
        incidence,
        survival,
        prior=(prior * evidence + 0.5) / (evidence + 0.5 * classes),
        dependence=dependence,
        first_bin=min(np.flatnonzero(survival.min(1) < 0.95), default=len(bins)),
        last_bin=max(np.flatnonzero(middle.sum(1) <= 0.995 * labelled), default=0),
    )

"""Gives each semi-supervised expert a share of the answer, by Bayes' rule over a few candidates.

Such an expert matters when labels are too few for a Newton mixer to find that out. A mixture of
probabilities also costs at most -log(1 - share) a row, however wrong the expert is.
"""

import numpy as np

from belated.core.arrays import F32, F64
from belated.core.jit.compiled import helper, inline_helper
from belated.core.state import State, stored
from belated.learners.auto.workspace import SEMI_SUPERVISED, Workspace

_CANDIDATES = np.array([0.0, 0.1, 0.25, 0.45, 0.65, 0.85, 1.0])
# By expert. The whitened one is only asked when the others have lost their columns.
_PRIOR = np.array([[0.45, 0.05, 0.05, 0.05, 0.1, 0.1, 0.2], [0.1, 0.05, 0.05, 0.1, 0.2, 0.2, 0.3]])
_SWITCHING = 0.001  # the chance at each label that the best share is drawn again


class Shares(State):
    # The posterior less the prior, so that it starts at 0.
    shift: F64 = stored("shift", SEMI_SUPERVISED, _CANDIDATES.size)

    def of(self, expert: int) -> float:
        return float((_PRIOR[expert] + self.shift[expert]) @ _CANDIDATES)


@inline_helper
def has_votes(work: Workspace, i: int) -> bool:
    return bool(work.votes[0, i] or work.votes[1, i])


@helper
def mix(shares: Shares, work: Workspace, i: int, classes: int, proba: F64) -> None:
    for expert in range(SEMI_SUPERVISED):
        if work.votes[expert, i]:
            _blend(shares, expert, work.vote[expert, i], classes, proba)


@helper
def train(
    shares: Shares, work: Workspace, i: int, classes: int, proba: F64, label: int, weight: float
) -> None:
    """`proba` is the other experts' mix, and is overwritten."""
    for expert in range(SEMI_SUPERVISED):
        if work.votes[expert, i]:
            shift, others, total = shares.shift[expert], proba[label], 0.0
            _blend(shares, expert, work.vote[expert, i], classes, proba)
            for k in range(_CANDIDATES.size):
                chance = others + _CANDIDATES[k] * (work.vote[expert, i, label] - others)
                shift[k] = (_PRIOR[expert, k] + shift[k]) * (chance + 1e-9) ** min(weight, 4.0)
                total += shift[k]
            for k in range(_CANDIDATES.size):
                shift[k] = (1.0 - _SWITCHING) * (shift[k] / total - _PRIOR[expert, k])


@helper
def restart(shares: Shares) -> None:
    for expert in range(SEMI_SUPERVISED):
        for k in range(_CANDIDATES.size):
            shares.shift[expert, k] = 0.0


@helper
def _blend(shares: Shares, expert: int, vote: F32, classes: int, proba: F64) -> None:
    share = total = 0.0
    for k in range(_CANDIDATES.size):
        share += (_PRIOR[expert, k] + shares.shift[expert, k]) * _CANDIDATES[k]
    for c in range(classes):
        proba[c] += share * (vote[c] - proba[c])
        total += proba[c]
    for c in range(classes):
        proba[c] /= total

"""k nearest neighbours, by Euclidean distance, in a sliding window of labelled rows.

The k-th nearest, from 0, has 2 / (k + 2) votes. A class's logit is log(prior (1/2 + votes / rate)),
where `rate` is its prior, or its share of the window as far as delays depend on the class.
"""

import math

import numpy as np

from belated.core import steps
from belated.core.arrays import F32, F64, I32
from belated.core.jit.compiled import helper
from belated.core.jit.vectors import combine
from belated.core.state import State, scratch, stored
from belated.core.steps import StepBatch
from belated.learners.auto.workspace import (
    NEIGHBOURS,
    PREDICT,
    RETRAIN,
    TRAIN_LABEL,
    Workspace,
    claim,
)

_K = 8
_PRIOR_VOTES = 0.5
_SAME_ROW = 0.002  # half the squared distance, for each column; a row's ranks drift a little


class Neighbours(State):
    count: int = stored("count", most="neighbour")
    head: int = stored("head", below="neighbour")  # the next row of the window to be written
    rows: F32 = stored("rows", "dense", "neighbour", aligned=True)
    half_norm: F32 = stored("half_norm", "neighbour")  # |row|^2 / 2
    label: I32 = stored("label", "neighbour", below="output")
    importance: F32 = stored("importance", "neighbour")
    class_weight: F64 = stored("class_weight", "output")  # the window's importance in each class
    dot: F32 = scratch("neighbour")
    closeness: F32 = scratch(_K)  # x . row - |row|^2 / 2, which falls as the distance grows
    nearest: I32 = scratch(_K)

    def set_capacity(self, capacity: int) -> None:
        if capacity != self.sizes["neighbour"]:
            self.count = self.head = self.class_weight[:] = 0  # the window soon fills again
            self.resize({"neighbour": 0})
            self.resize({"neighbour": capacity})


@helper
def run_knn(knn: Neighbours, batch: StepBatch, work: Workspace, until: int, votes: bool) -> None:
    for i in range(claim(work, NEIGHBOURS, until), until):
        if work.action[i] == PREDICT and votes:
            _find_nearest(knn, work, i)
            _vote(knn, work, i, work.classes)
        elif work.action[i] == TRAIN_LABEL:
            at, norm = knn.head, 0.0
            for j in range(work.width[i]):
                knn.rows[j, at] = work.x[i, j]
                norm += work.x[i, j] ** 2
            knn.class_weight[knn.label[at]] -= knn.importance[at]
            knn.class_weight[work.label[i]] += batch.importance[i]
            knn.importance[at] = batch.importance[i]
            knn.half_norm[at], knn.label[at] = norm / 2, work.label[i]
            knn.head = at + 1 if at + 1 < knn.label.size else 0
            knn.count = min(knn.count + 1, knn.label.size)
        elif work.action[i] == RETRAIN and knn.count > 0:
            _correct(knn, batch, work, i)


@helper
def _correct(knn: Neighbours, batch: StepBatch, work: Workspace, i: int) -> None:
    """The window keeps no ids, so the row is known by its features."""
    _find_nearest(knn, work, i)
    at, label, norm = knn.nearest[0], work.label[i], 0.0
    for j in range(work.width[i]):
        norm += work.x[i, j] ** 2
    is_same = norm / 2 - knn.closeness[0] <= _SAME_ROW * work.width[i]
    if is_same and knn.label[at] == steps.previous_label(batch, i):
        knn.class_weight[knn.label[at]] -= knn.importance[at]
        knn.class_weight[label] += knn.importance[at]
        knn.label[at] = label


@helper
def _find_nearest(knn: Neighbours, work: Workspace, i: int) -> None:
    dot, best, nearest = knn.dot, knn.closeness, knn.nearest
    combine(dot, work.x[i], knn.rows, work.width[i])
    for k in range(_K):
        best[k] = -np.inf
    worst = best[_K - 1]
    for at in range(knn.count):
        closeness = dot[at] - knn.half_norm[at]
        if closeness > worst:
            k = _K - 1
            while k > 0 and best[k - 1] < closeness:
                best[k], nearest[k] = best[k - 1], nearest[k - 1]
                k -= 1
            best[k], nearest[k] = closeness, at
            worst = best[_K - 1]


@helper
def _vote(knn: Neighbours, work: Workspace, i: int, classes: int) -> None:
    logits, dependence, total = work.logits[NEIGHBOURS, i], work.dependence[i], 0.0
    for c in range(classes):
        logits[c], total = 0.0, total + knn.class_weight[c]
    for k in range(min(_K, knn.count)):
        logits[knn.label[knn.nearest[k]]] += knn.importance[knn.nearest[k]] * 2.0 / (k + 2.0)
    for c in range(classes):
        # A class that reports sooner fills more of the window than its prior warrants.
        rate = math.exp(work.log_prior[i, c])
        rate += dependence * ((max(knn.class_weight[c], 0.0) + rate) / (total + 1.0) - rate)
        logits[c] = work.log_prior[i, c] + math.log(_PRIOR_VOTES + logits[c] / rate)

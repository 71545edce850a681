"""Spreads rare labels along the shape of all rows, labelled or not.

A sample of the rows, the *anchors*, follows the stream by online k-means. Each row links its
nearest anchor to the next two (competitive Hebbian learning), so edges run where rows are dense
and not across gaps. With Y the labels counted at their nearest anchors, and W the edges' squared
weights, scaled to sum to 1 for each anchor, Gauss-Seidel sweeps solve F = (1 - a) Y + a W F, as in
"Learning with Local and Global Consistency" (Zhou and others). The square weakens the bridges that
stray rows build. A row takes the F of its nearest anchors.
"""

import math

import numpy as np

from belated.core import steps
from belated.core.arrays import F32, I32, I64, U16
from belated.core.jit.compiled import helper, inline_helper, rare_helper
from belated.core.jit.vectors import combine
from belated.core.state import State, scratch, stored
from belated.core.steps import StepBatch
from belated.learners.auto.features.dense_columns import SUMMARIES
from belated.learners.auto.workspace import (
    EXPERTS,
    PREDICT,
    RETRAIN,
    SPREADING,
    TRAIN_LABEL,
    Workspace,
    claim,
)

EDGES, _NEAREST = 8, 3  # of an anchor; of a row
_RARE = 0.25  # the share of rows with a label, above which unlabelled rows add nothing
_SPREAD = 0.95  # a
_PRIOR_SHARE = 0.01  # of the class rates in an answer
_ROWS_PER_SWEEP, _MOST_SWEEPS = 8, 16
_MEMORY = 32.0  # rows that an anchor's place and edges stand for
_IDLE = 16  # times the rows in which an anchor is nearest once, after which it is moved to a row
_LABEL_MEMORY = 1024.0
_RESTING_SAMPLE = 8  # while it rests, it learns from one row in so many


class Spreading(State):
    is_wanted: bool = stored("is_wanted")  # labels are rare, and a fair sample of the rows
    is_resting: bool = stored("is_resting")  # it gives no answers, but is still judged by labels
    rows: int = stored("rows")
    labels: int = stored("labels")
    learned: int = stored("learned")  # rows that have moved an anchor
    swept: int = stored("swept")  # `learned`, at the latest sweep
    count: int = stored("count", most="anchor")
    anchors: F32 = stored("anchors", "dense", "anchor", aligned=True)
    half_norm: F32 = stored("half_norm", "anchor")
    wins: F32 = stored("wins", "anchor")  # rows that it was nearest to, up to _MEMORY
    last_win: I64 = stored("last_win", "anchor")
    edge_to: U16 = stored("edge_to", "anchor", EDGES, below="anchor")
    edge_weight: F32 = stored("edge_weight", "anchor", EDGES)
    seeds: F32 = stored("seeds", "anchor", "output")  # Y
    spread: F32 = stored("spread", "anchor", "output")  # F
    dot: F32 = scratch("anchor")
    nearest: I32 = scratch(_NEAREST)
    distance: F32 = scratch(_NEAREST)  # half its square

    def set_capacity(self, capacity: int) -> None:
        if capacity != self.sizes["anchor"]:
            self.count = 0  # the sample soon fills again
            self.resize({"anchor": 0})
            self.resize({"anchor": capacity})

    def is_answering(self) -> bool:
        return self.is_wanted and not self.is_resting


@helper
def run_spreading(graph: Spreading, batch: StepBatch, work: Workspace, until: int) -> None:
    for i in range(claim(work, EXPERTS, until), until):
        action, is_new = work.action[i], batch.kind[i] == steps.OPEN
        graph.rows += is_new
        graph.labels += action == TRAIN_LABEL
        if work.is_replaced[i]:
            graph.count = 0
        if is_new:
            graph.is_wanted = graph.labels < _RARE * graph.rows and work.dependence[i] < 0.5
        if not graph.is_wanted:
            continue
        learns = is_new and (not graph.is_resting or graph.rows % _RESTING_SAMPLE == 0)
        has_label = action >= TRAIN_LABEL
        answers = has_label or (action == PREDICT and not graph.is_resting)
        if learns or answers:
            _find_nearest(graph, work, i)
        if answers and graph.count >= _NEAREST:
            _vote(graph, work, i, work.classes)
            if has_label:
                _add_label(graph, batch, work, i)
        if learns:
            _add_row(graph, work, i, work.classes)


@helper
def _find_nearest(graph: Spreading, work: Workspace, i: int) -> None:
    best, nearest, x, half_norm = graph.distance, graph.nearest, work.x[i], 1e-6
    combine(graph.dot, x[SUMMARIES:], graph.anchors[SUMMARIES:], work.width[i] - SUMMARIES)
    for j in range(SUMMARIES, work.width[i]):
        half_norm += x[j] * x[j] / 2
    for k in range(_NEAREST):
        best[k], nearest[k] = np.inf, 0
    for anchor in range(graph.count):
        distance = graph.half_norm[anchor] - graph.dot[anchor]
        if distance < best[_NEAREST - 1]:
            k = _NEAREST - 1
            while k > 0 and best[k - 1] > distance:
                best[k], nearest[k] = best[k - 1], nearest[k - 1]
                k -= 1
            best[k], nearest[k] = distance, anchor
    for k in range(_NEAREST):
        best[k] = max(best[k] + half_norm, 1e-6)


@inline_helper
def _closeness(graph: Spreading, k: int) -> float:
    """1 for the nearest anchor, and less for a farther one."""
    return float(graph.distance[0] / graph.distance[k])


@helper
def _vote(graph: Spreading, work: Workspace, i: int, classes: int) -> None:
    proba, total = work.vote[SPREADING, i], 0.0
    for c in range(classes):
        proba[c] = 0.0
        for k in range(_NEAREST):
            proba[c] += _closeness(graph, k) * graph.spread[graph.nearest[k], c]
        total += proba[c]
    work.votes[SPREADING, i] = total > 0.0  # no label has reached these anchors otherwise
    for c in range(classes if total > 0.0 else 0):
        prior = math.exp(work.log_prior[i, c])
        proba[c] = (1.0 - _PRIOR_SHARE) * proba[c] / total + _PRIOR_SHARE * prior


@helper
def _add_row(graph: Spreading, work: Workspace, i: int, classes: int) -> None:
    graph.learned += 1
    capacity, winner, rivals = graph.wins.size, graph.nearest[0], min(graph.count, _NEAREST)
    spare = graph.count if graph.count < capacity else graph.learned % capacity
    if spare == graph.count or graph.learned - graph.last_win[spare] > _IDLE * capacity:
        _clear_anchor(graph, spare, classes)
        winner, graph.count = spare, max(graph.count, spare + 1)
        for k in range(min(rivals, 2)):  # weakly: a lone row does not show that no gap lies between
            _link(graph, winner, graph.nearest[k], 0.02)
    else:
        for edge in range(EDGES):
            graph.edge_weight[winner, edge] *= 1.0 - 1.0 / _MEMORY
        for k in range(1, rivals):
            _link(graph, winner, graph.nearest[k], _closeness(graph, k) / k**2)
    graph.wins[winner], graph.last_win[winner] = min(graph.wins[winner] + 1, _MEMORY), graph.learned
    norm = 0.0
    for j in range(SUMMARIES, work.width[i]):
        graph.anchors[j, winner] += (work.x[i, j] - graph.anchors[j, winner]) / graph.wins[winner]
        norm += graph.anchors[j, winner] ** 2
    graph.half_norm[winner] = norm / 2


@rare_helper
def _clear_anchor(graph: Spreading, anchor: int, classes: int) -> None:
    graph.wins[anchor] = 0.0
    for c in range(classes):
        graph.seeds[anchor, c] = graph.spread[anchor, c] = 0.0
    for edge in range(EDGES):
        graph.edge_weight[anchor, edge] = 0.0
    for other in range(graph.count if anchor < graph.count else 0):
        for edge in range(EDGES):
            if graph.edge_to[other, edge] == anchor:
                graph.edge_weight[other, edge] = 0.0


@inline_helper
def _link(graph: Spreading, one: int, other: int, weight: float) -> None:
    if one != other:
        _add_edge(graph, one, other, weight)
        _add_edge(graph, other, one, weight)


@helper
def _add_edge(graph: Spreading, anchor: int, to: int, weight: float) -> None:
    """An anchor keeps its heaviest edges: one more wears the lightest down, or takes its place."""
    weights, lightest = graph.edge_weight[anchor], 0
    for edge in range(EDGES):
        if graph.edge_to[anchor, edge] == to and weights[edge] > 0.0:
            weights[edge] += weight
            return
        if weights[edge] < weights[lightest]:
            lightest = edge
    if weights[lightest] < weight:
        graph.edge_to[anchor, lightest], weights[lightest] = to, weight
    else:
        weights[lightest] -= weight / 2


@helper
def _add_label(graph: Spreading, batch: StepBatch, work: Workspace, i: int) -> None:
    seeds = graph.seeds[graph.nearest[0]]
    seeds[work.label[i]] += batch.importance[i]
    if work.action[i] == RETRAIN:
        wrong = steps.previous_label(batch, i)
        seeds[wrong] = max(seeds[wrong] - batch.importance[i], 0.0)
    elif graph.labels % 64 == 0:
        for anchor in range(graph.count):
            for c in range(work.classes):
                graph.seeds[anchor, c] *= 1.0 - 64 / _LABEL_MEMORY
    sweeps = min((graph.learned - graph.swept) // _ROWS_PER_SWEEP, _MOST_SWEEPS)
    for _ in range(sweeps):
        graph.swept = graph.learned
        _sweep(graph, work.classes)


@helper
def _sweep(graph: Spreading, classes: int) -> None:
    for anchor in range(graph.count):
        weights, total = graph.edge_weight[anchor], 1e-12
        for edge in range(EDGES):
            total += weights[edge] ** 2
        for c in range(classes):
            around = 0.0
            for edge in range(EDGES):
                around += weights[edge] ** 2 * graph.spread[graph.edge_to[anchor, edge], c]
            value = (1.0 - _SPREAD) * graph.seeds[anchor, c] + _SPREAD * around / total
            graph.spread[anchor, c] = value if value > 1e-30 else 0.0  # subnormals are slow

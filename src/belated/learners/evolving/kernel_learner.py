"""The learner behind each spec of `sf2el.py`. Each of its models descends the risk

    J = loss / p  +  ridge / 2 |f|^2  +  m sum over the buffer of w(s, x) (f(s) - f(x))^2

in two parts: the last two terms when a row arrives, and the first when its label does.
"""

import math
from bisect import bisect
from collections.abc import Mapping
from typing import Any

from belated.core import steps
from belated.core.arrays import F64
from belated.core.errors import require
from belated.core.jit.compiled import helper, inline_helper, kernel
from belated.core.random import Random
from belated.core.state import scratch, stored
from belated.core.steps import StepBatch, take_unread
from belated.learners.algebra import add_scaled, dot, fill
from belated.learners.bases import amounts
from belated.learners.bases.amounts import AmountScale, standardised
from belated.learners.evolving import candidates, heads, hedge, span, switching
from belated.learners.evolving.base import EvolvingLearner, given
from belated.learners.evolving.label_rate import LabelRate, label_rate, note_label
from belated.learners.evolving.sf2el import KernelSpec, SemiSupervisedSpec
from belated.learners.evolving.similarity import KERNELS, is_radial
from belated.learners.evolving.span import Span
from belated.learners.evolving.switching import ModelPair
from belated.learners.recovery.recovery import is_new_row, recover, watch

_FAINT = 30.0  # an edge weighs nothing once its exponent is below minus this


class KernelLearner(EvolvingLearner):
    maps = True

    width: float  # 0 to estimate it
    step_size: float
    ridge: float
    manifold: float  # of the first candidate
    edge: float
    is_hinge: bool
    labelled_only: bool
    heads: int = stored("heads", least=1, most="output")
    risk: float = stored("risk")  # the cumulative risk, weighted as the answers were

    one: Span = stored("one")
    other: Span = stored("other")
    pair: ModelPair = stored("pair")
    rate: LabelRate = stored("rate")
    random: Random = stored("random")
    scale: AmountScale = scratch()

    scores: F64 = scratch("candidate", "output")  # one model's scores
    mixed: F64 = scratch("output")
    gains: F64 = scratch("candidate", "output")  # the coefficient that each head gives the row
    edges: F64 = scratch("point")
    risks: F64 = scratch(2)

    def __init__(self, spec: KernelSpec, seed: int) -> None:
        super().__init__(_run)
        self.random.seed(seed)
        self._buffer, self.borrow, self.heads = spec.buffer, spec.borrow, 1
        self._axes = {"candidate": 1, "judged": 0, "basis": 1}
        self.width, self.step_size, self.ridge = given(spec.width), spec.step, spec.ridge
        for model in (self.one, self.other):
            model.kind = KERNELS.index(spec.kernel)
            span.set_width(model, self.width or 1.0)
        self.is_hinge = spec.loss == "hinge"
        mixer = self.pair.hedge
        self.pair.use, mixer.horizon = spec.use, given(spec.horizon)
        if isinstance(spec, SemiSupervisedSpec):
            self.manifold, self.edge = given(spec.manifold), spec.edge
            self.rate.given, mixer.rate_factor = given(spec.label_rate), 1.0
            if spec.manifold == "auto":
                has_narrow = is_radial(self.one.kind) and not self.width
                count = candidates.WEIGHTS.size
                self._axes = {"candidate": count, "judged": count, "basis": 1 + has_narrow}
        else:
            self.labelled_only, self.rate.given, mixer.rate_factor = True, 1.0, 8.0
        self.resize(self._axes)

    def verify(self) -> None:
        for model in (self.one, self.other):
            sizes = model.sizes | model.choice.sizes
            require(self._axes.items() <= sizes.items(), "candidates")

    def plan(self, share: int, classes: int) -> dict[str, int]:
        return self.longest("point", range(3, self._buffer + 2), share, classes)

    def spend(self, sizes: Mapping[str, int], loan: int) -> dict[str, int]:
        """The longest buffer that `loan` more bytes hold. With `borrow`, it makes a `Borrower`."""
        lengths, room = range(sizes["point"], self._buffer + 2), self.nbytes(sizes) + loan
        fitting = bisect(lengths, room, key=lambda length: self.nbytes({**sizes, "point": length}))
        return {"point": lengths[fitting - 1]}

    def adopt(self, plan: Mapping[str, int]) -> None:
        for model in (self.one, self.other):
            model.fit_into(plan["point"], self.heads, self.random)
        super().adopt(plan)

    def add_class(self, classes: int) -> None:
        heads.split_head(classes, *self.one.functions, *self.other.functions)
        self.heads = heads.count_for(classes)

    def stats(self, labels: list[str], now: float) -> dict[str, Any]:
        ranks = range(switching.count_live(self.pair))
        live = [_model(self, self.pair.elder ^ rank) for rank in ranks]
        chosen = [model.choice.chosen for model in live]
        choices = {
            "manifolds": candidates.WEIGHTS[chosen].tolist(),
            "edges": (self.edge * candidates.EDGES[chosen]).tolist(),
        }
        return {
            "buffer": self.sizes["point"] - 1,
            "points": [model.count for model in live],
            "widths": [span.width_of(it, span.basis_of(it, it.choice.chosen)) for it in live],
            **(choices if self._axes["judged"] else {}),
            "label_rate": label_rate(self.rate, self.recovery.presence.rows),
            "risk": self.risk,
            **self.pair.stats(),
        }


class KernelRegression(KernelLearner):
    scale: AmountScale = stored("scale")

    def stats(self, labels: list[str], now: float) -> dict[str, Any]:
        return super().stats(labels, now) | self.scale.stats()


@kernel
def _run(learner: KernelLearner, batch: StepBatch) -> None:
    for i in range(take_unread(batch), batch.count):
        kind = batch.kind[i]
        watch(learner.recovery, batch, i)
        if steps.needs_answer(kind):
            _answer(learner, batch, i)
        elif amounts.takes_label(learner.scale, batch, i):
            _learn(learner, batch, i)
        elif kind == steps.RECYCLE:
            for slot in batch.recycled[batch.start[i] : batch.stop[i]]:
                for at in range(learner.edges.size):
                    learner.one.points[slot, at] = learner.other.points[slot, at] = 0.0


@inline_helper
def _model(learner: KernelLearner, index: int) -> Span:
    return learner.other if index else learner.one


@helper
def _answer(learner: KernelLearner, batch: StepBatch, i: int) -> None:
    pair, recovery, is_new = learner.pair, learner.recovery, is_new_row(batch, i)
    if is_new and switching.is_due(pair, recovery):
        index = switching.switch(pair, recovery, batch.ordinal[i])
        if index >= 0:
            _model(learner, index).count = _model(learner, index).offered = 0
            candidates.restart(_model(learner, index).choice)
    recovered = recover(recovery, batch, i)
    is_round = is_new and not learner.labelled_only
    fill(learner.mixed, 0.0, learner.heads)
    for rank in range(switching.count_live(pair)):
        model = _model(learner, pair.elder ^ rank)
        cells = _score(learner, pair.elder ^ rank, recovered, batch, i)
        scores = learner.scores[model.choice.chosen]
        add_scaled(learner.mixed, switching.weight(pair, rank), scores, learner.heads)
        if is_round:
            for candidate in range(len(learner.scores)):
                risk = _regularise(learner, model, candidate)
                if candidate == 0:  # not the chosen one: the models' risks must weigh alike
                    learner.risks[rank] = risk
            if not switching.is_frozen(pair):
                _offer(learner, model, cells)
    if batch.has_amounts:
        batch.proba[i, 0] = amounts.amount_of(learner.scale, learner.mixed[0])
    else:
        heads.answer(batch, i, learner.mixed)
    if is_round:
        _record_risks(learner)
        pair.hedge.rounds += 1


@helper
def _learn(learner: KernelLearner, batch: StepBatch, i: int) -> None:
    pair, rows, ordinal = learner.pair, learner.recovery.presence.rows, batch.ordinal[i]
    is_first = batch.kind[i] != steps.CORRECT
    amount = standardised(learner.scale, batch.target[i]) if batch.has_amounts else 0.0
    if is_first:
        note_label(learner.rate, rows - 1 - ordinal if steps.previous_label(batch, i) < 0 else 0)
    rarity = 1.0 / label_rate(learner.rate, rows)
    recovered = recover(learner.recovery, batch, i)
    for rank in range(switching.count_live(pair)):
        index = pair.elder ^ rank
        if ordinal < pair.first_ordinal[index]:
            continue
        model, cells = _model(learner, index), _score(learner, index, recovered, batch, i)
        learner.risks[rank] = rarity * _loss(learner, batch, i, model.choice.chosen, amount)
        if switching.is_frozen(pair):
            continue
        if is_first:
            candidates.judge(model.choice, batch, i, learner.scores, amount)
        is_round = learner.labelled_only and is_first
        if is_round:
            _regularise(learner, model, 0)
        step_size = rarity * learner.step_size / math.sqrt(max(model.offered + is_round, 1))
        if batch.has_amounts:
            _approach(learner, model, batch, i, step_size, amount)
        else:
            for candidate in range(len(learner.scores)):
                for head in range(learner.heads):
                    slope = _slope(learner, batch, i, head, learner.scores[candidate, head])
                    learner.gains[candidate, head] = -step_size * slope
        if is_round:
            _offer(learner, model, cells)
        else:
            _add_row(learner, model)
    if is_first and ordinal >= pair.switched_ordinal:
        _record_risks(learner)
        pair.hedge.rounds += learner.labelled_only


@helper
def _approach(
    learner: KernelLearner, model: Span, batch: StepBatch, i: int, step_size: float, amount: float
) -> None:
    """Set `gains` by an implicit step on half the square loss, which cannot overshoot."""
    rate, undoes = step_size * batch.importance[i], amounts.undoes_label(learner.scale, batch, i)
    for candidate in range(len(learner.scores)):
        z = model.coordinates[span.basis_of(model, candidate)]
        before = learner.scores[candidate, 0]
        if undoes:
            before = standardised(learner.scale, batch.previous[i])
        damping = 1.0 + rate * dot(z, z, 0, model.count)
        learner.gains[candidate, 0] = rate * (amount - before) / damping


@inline_helper
def _loss(learner: KernelLearner, batch: StepBatch, i: int, candidate: int, amount: float) -> float:
    if batch.has_amounts:
        return float(batch.importance[i] * heads.square_loss(learner.scores[candidate, 0], amount))
    if learner.is_hinge:
        return heads.hinge_loss(batch, i, learner.scores[candidate])
    return heads.logistic_loss(batch, i, learner.scores[candidate])


@inline_helper
def _slope(learner: KernelLearner, batch: StepBatch, i: int, head: int, score: float) -> float:
    if learner.is_hinge:
        return heads.hinge_slope(batch, i, head, score)
    return heads.logistic_slope(batch, i, head, score)


@helper
def _score(learner: KernelLearner, index: int, recovered: int, batch: StepBatch, i: int) -> int:
    """Locate the row in a model's span, set `scores`, and return the number of inputs."""
    model = _model(learner, index)
    cells = switching.read_row(learner.pair, index, learner.recovery, recovered, batch, i)
    span.locate(model, learner.pair.slot, learner.pair.value, cells)
    for candidate in range(len(learner.scores)):
        functions = model.functions[candidate]
        z = model.coordinates[span.basis_of(model, candidate)]
        for head in range(learner.heads):
            learner.scores[candidate, head] = dot(functions[head], z, 0, model.count)
    return cells


@helper
def _regularise(learner: KernelLearner, model: Span, candidate: int) -> float:
    """Descend the norm and manifold terms, and return their value. The row's part is `gains`."""
    count, edges, gradient, risk = model.count, learner.edges, model.spare[0], 0.0
    step_size = 0.0 if switching.is_frozen(learner.pair) else learner.step_size
    step_size /= math.sqrt(model.offered + 1)
    strength = _weigh_edges(learner, model, candidate)
    factor = model.factor[span.basis_of(model, candidate)]
    for head in range(learner.heads):
        function, gain = model.functions[candidate, head], 0.0
        risk += 0.5 * learner.ridge * dot(function, function, 0, count)
        for s in range(count):
            gradient[s] = learner.ridge * function[s]
        for s in range(count if strength > 0 else 0):
            if edges[s] > 0:
                gap = dot(factor[s], function, 0, s + 1) - learner.scores[candidate, head]
                pull = 2.0 * strength * edges[s] * gap
                add_scaled(gradient, pull, factor[s], s + 1)
                risk, gain = risk + 0.5 * pull * gap, gain + pull
        add_scaled(function, -min(step_size, 1.0 / max(learner.ridge, 1e-9)), gradient, count)
        learner.gains[candidate, head] = step_size * gain
    return min(risk / learner.heads, heads.WORST_LOSS)


@inline_helper
def _weigh_edges(learner: KernelLearner, model: Span, candidate: int) -> float:
    """Set `edges`, and return m. It is capped so that an update cannot overshoot."""
    weight = candidates.WEIGHTS[candidate] if candidate else learner.manifold
    if weight == 0 or model.count == 0:
        return 0.0
    width = candidates.EDGES[candidate] * span.width_of(model, span.basis_of(model, candidate))
    scale, total = 0.5 / (learner.edge * width) ** 2, 0.0
    for s in range(model.count):
        exponent = scale * model.distances[s]
        learner.edges[s] = math.exp(-exponent) if exponent < _FAINT else 0.0
        total += learner.edges[s]
    t = model.offered + 1.0
    strength = weight * (t - 1.0) / max(learner.pair.hedge.horizon, t) / model.count
    return float(min(strength, math.sqrt(t) / max(4.0 * learner.step_size * total, 1e-9)))


@helper
def _offer(learner: KernelLearner, model: Span, cells: int) -> None:
    """Add the row's `gains` to the functions, keeping the row if the reservoir takes it."""
    if model.count == 0:
        model.is_width_final = learner.width > 0 or not is_radial(model.kind)
        span.set_width(model, learner.width if learner.width > 0 else span.guess_width(cells))
    model.offered += 1
    has_room = model.count + 1 < model.stored_at.size
    leaving = -1 if has_room else span.draw_replaced(model, learner.random)
    if has_room or leaving >= 0:
        span.append(model, learner.pair.slot, learner.pair.value, cells)
    _add_row(learner, model)
    if leaving >= 0:
        span.remove(model, leaving, learner.heads)
    elif has_room and not model.is_width_final:
        span.review_width(model, learner.heads)
    if span.is_narrow_width_due(model):
        span.review_narrow_width(model, learner.heads)


@inline_helper
def _add_row(learner: KernelLearner, model: Span) -> None:
    for candidate in range(len(learner.gains)):
        functions = model.functions[candidate]
        z = model.coordinates[span.basis_of(model, candidate)]
        for head in range(learner.heads):
            add_scaled(functions[head], learner.gains[candidate, head], z, model.count)


@helper
def _record_risks(learner: KernelLearner) -> None:
    pair = learner.pair
    for rank in range(switching.count_live(pair)):
        learner.risk += switching.weight(pair, rank) * learner.risks[rank]
    if switching.count_live(pair) == 2:
        hedge.update(pair.hedge, learner.risks[0], learner.risks[1])

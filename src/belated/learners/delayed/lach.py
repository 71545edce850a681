"""Algorithm 1 of "Learning with Asynchronous Labels" (Qian, Zhang, Zhao and Zhou).

With no hint it is DEnsemble, and with the last gradient as the hint it is LastHint.

A round is a run of rows, and each must be answered as it comes. So a round's hint is built up:
its model is moved again after 1, 2, 4, ... rows and after the last, by the hints of the rows so
far. After the last row it is the paper's w_t, and that is where the feedback's gradient is taken.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from belated.core import steps
from belated.core.errors import ConfigError
from belated.core.jit.compiled import helper, kernel
from belated.core.random import Random, below
from belated.core.spec import option
from belated.core.state import scratch, stored
from belated.core.steps import StepBatch, take_unread
from belated.learners.bases import amounts, training, vectors
from belated.learners.bases.amounts import AmountScale
from belated.learners.bases.examples import RELEASED, append, choose, extend_last, reassign
from belated.learners.bases.gradient_learner import GradientLearner, append_pair, label_of, prepare
from belated.learners.bases.spec import GradientSpec, round_option
from belated.learners.bases.step_size import next_step_size
from belated.learners.bases.training import GRADIENT
from belated.learners.delayed import hints, pool
from belated.learners.delayed.hints import Sketch
from belated.learners.delayed.pool import LAST_GRADIENT, Pool, anchor, hint, played

# Owners of examples: the latest round's rows before and after they enter its hint, and pairs (rows
# with their labels) that missed their round. The owner of any other pair is its model's number.
_UNHINTED, _HINTED, _LATE = -2, -3, -4
_LOST = -1  # in `row_round`: the row's label was not learned


@dataclass(frozen=True, kw_only=True)
class PoolSpec(GradientSpec):
    """A pool of models, each of which waits for one round's feedback at a time."""

    tasks = ("classification", "regression")

    round: int = round_option(1)
    pool: int = option(8, "the most models", low=1, high=4096)
    policy: str = option(
        "oldest", "which round a full pool abandons", choices=("oldest", "matching")
    )
    match_by: str = option(
        "served",
        "what policy=matching compares: the rounds that models served, or their creation",
        choices=("served", "creation"),
    )
    new: str = option(
        "cold", "a new model is untrained, or a copy of the best", choices=("cold", "copy")
    )
    salvage: bool = option(True, "learn from labels whose round was abandoned")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.match_by != "served" and self.policy != "matching":
            raise ConfigError(
                f"match_by does nothing under policy={self.policy}. Give both, as in "
                f'"{self.name}:policy=matching,match_by={self.match_by}".'
            )

    def build(self, seed: int) -> "PoolLearner":
        return PoolLearner(self, seed)

    def build_for(self, task: str, seed: int) -> "PoolLearner":
        if task != "regression":
            return self.build(seed)
        amounts.check_loss(self)
        return PoolRegression(self, seed)


@dataclass(frozen=True, kw_only=True)
class LACH(PoolSpec):
    """A pool of models, each moved by a hint at the feedback that has yet to come."""

    name = "lach"

    ensemble: bool = option(True, "hint from the pool's pseudo-label, when features come first")
    sketch: bool = option(True, "hint from the class's sketch, when the label comes first")
    loss_discount: float = option(0.8, "weight of the latest loss in a model's", low=0, high=1)
    sketch_discount: float = option(0.5, "weight of the latest rows in a sketch", low=0, high=1)
    pseudo_label: str = option(
        "soft",
        "mix the other models' probabilities, or take a vote of their predicted labels",
        choices=("soft", "vote"),
    )
    hint_iterations: int | str = option(
        "same",
        "gradient steps on a hint: equation (1) takes 1, and same is as many as iterations",
        low=1,
        high=10_000,
        choices=("same",),
    )


@dataclass(frozen=True, kw_only=True)
class DEnsemble(PoolSpec):
    """BOLD: each round goes to a model that awaits no feedback. LACH with no hint."""

    name = "densemble"


@dataclass(frozen=True, kw_only=True)
class LastHint(PoolSpec):
    """LACH with the last gradient received as its hint."""

    name = "lasthint"


class PoolLearner(GradientLearner):
    ensemble_hint: bool
    sketch_hint: bool
    gradient_hint: bool
    votes: bool  # the pseudo-label mixes predicted labels, not probabilities
    hint_iterations: int
    copies: bool
    matches: bool
    salvages: bool
    trusts_hints: bool  # the step size follows the hints' error, not the gradients' size
    loss_discount: float

    pool: Pool = stored("pool")
    sketch: Sketch = stored("sketch")
    random: Random = stored("random")
    answering: int = stored("answering", below="vector")  # the vector that changed last
    round_since: int = stored("round_since")  # the latest round's first serial number
    arrivals: int = stored("arrivals")  # rounds averaged in LAST_GRADIENT since a round last began
    late_pairs: int = stored("late_pairs")  # pairs that wait to make up a round
    hint_error: float = stored("hint_error")
    labels_lost: int = stored("labels_lost")
    # The kernel asks Python for the two closest models, which are 0 and 0 until it has them.
    needs_closest: bool = scratch()
    closest_one: int = scratch()
    closest_other: int = scratch()

    def __init__(self, spec: PoolSpec, seed: int) -> None:
        super().__init__(spec, seed, _run)
        self._most_models, self.pool.rows = spec.pool, spec.round
        self.copies, self.matches = spec.new == "copy", spec.policy == "matching"
        self.pool.keeps_first_round = spec.match_by == "creation"
        self.salvages, self.loss_discount, self.answering = spec.salvage, 0.8, anchor(0)
        self.trusts_hints, self.gradient_hint = spec.step == "theorem", isinstance(spec, LastHint)
        if isinstance(spec, LACH):
            self.ensemble_hint, self.sketch_hint = spec.ensemble, spec.sketch
            self.loss_discount, self.sketch.discount = spec.loss_discount, spec.sketch_discount
            self.votes, taken = spec.pseudo_label == "vote", spec.hint_iterations
            self.hint_iterations = spec.iterations if taken == "same" else int(taken)
        self.network.examples.unlabelled_owners = [_UNHINTED, _HINTED]
        self.random.seed(seed)

    def layouts(self, classes: int) -> Iterator[dict[str, int]]:
        shrunk = 0
        while models := int(self._most_models * 0.8**shrunk):
            yield {"model": models, "vector": anchor(models)}
            shrunk += 1

    def adopt(self, plan: Mapping[str, int]) -> None:
        super().adopt(plan)
        models, owner = plan["model"], self.network.examples.owner
        if self.pool.size > models:
            self.pool.size, self.answering = models, anchor(0)
            owner[owner >= models] = _LATE
            if self.pool.current >= models:
                self.pool.current = self.pool.unfilled = 0
                owner[(owner == _UNHINTED) | (owner == _HINTED)] = RELEASED

    def serve_request(self) -> None:
        if self.needs_closest:
            from belated.learners.delayed.matching import closest_by_creation, closest_pair

            history = self.pool.history
            self.closest_one, self.closest_other = (
                closest_by_creation(history[:, 0])
                if self.pool.keeps_first_round
                else closest_pair(history)
            )
            self.needs_closest = False
        else:
            super().serve_request()

    def stats(self, labels: list[str], now: float) -> dict[str, Any]:
        models = self.pool
        return super().stats(labels, now) | {
            "pool_size": models.size,
            "pool_limit": models.serving.size,
            "rounds": models.rounds,
            "rounds_abandoned": models.abandoned,
            "labels_lost": self.labels_lost,
            "hint_error": self.hint_error,
        }


class PoolRegression(PoolLearner):
    scale: AmountScale = stored("scale")


@kernel
def _run(learner: PoolLearner, batch: StepBatch) -> bool:
    for i in range(take_unread(batch), batch.count):
        kind = batch.kind[i]
        if not prepare(learner, batch, i):
            return True
        if steps.opens_row(batch, i):
            if learner.pool.unfilled == 0 and not _begin_round(learner):
                batch.read = i
                return True
            _open_row(learner, batch, i)
        elif steps.is_labelled(kind) or kind == steps.DROP:
            _close_row(learner, batch, i)
        elif kind == steps.RECYCLE:
            for k in range(batch.start[i], batch.stop[i]):
                for c in range(max(batch.classes, hints.SIDES)):
                    learner.sketch.mean[c, batch.recycled[k]] = 0.0
        if steps.needs_answer(kind):
            training.answer(learner.network, learner.answering, batch, i)
            if batch.has_amounts:
                batch.proba[i, 0] = amounts.amount_of(learner.scale, batch.proba[i, 0])
    return False


@helper
def _begin_round(learner: PoolLearner) -> bool:
    """Lines 5 to 9: find the round a model. False if that must wait for `serve_request`."""
    models, space = learner.pool, learner.network.vectors
    model = pool.earliest_ready(models)
    if model < 0 and models.size < models.serving.size:
        model, best = models.size, pool.add_model(models)
        if learner.copies and best >= 0:
            vectors.copy(space, anchor(model), anchor(best))
    elif model < 0:
        if not learner.matches or models.size == 1:
            model = pool.longest_waiting(models)
            _take_feedback(learner, model)  # as much of it as has come
        elif learner.closest_one != learner.closest_other:
            model = _merge_closest(learner)
        else:
            learner.needs_closest = True
            return False
        models.abandoned += 1
    pool.begin_round(models, model)
    learner.round_since, learner.arrivals = learner.network.examples.added, 0
    vectors.clear(space, hint(model))
    if learner.gradient_hint:
        vectors.add(space, hint(model), LAST_GRADIENT, 1.0)
    _play(learner, 1)
    return True


@helper
def _merge_closest(learner: PoolLearner) -> int:
    """Drop one of the closest pair at random. A copy of the other takes its place."""
    models, examples = learner.pool, learner.network.examples
    dropped, kept = learner.closest_one, learner.closest_other
    if below(learner.random, 2) == 1:
        dropped, kept = kept, dropped
    learner.closest_one = learner.closest_other = 0
    pairs = choose(examples, dropped, 0)
    if learner.salvages:
        learner.late_pairs += pairs
    else:
        learner.labels_lost += pairs
    reassign(examples, _LATE if learner.salvages else RELEASED)
    vectors.copy(learner.network.vectors, anchor(dropped), anchor(kept))
    models.loss[dropped] = models.loss[kept]
    for age in range(pool.HISTORY):
        models.history[dropped, age] = -1
    return dropped


@helper
def _open_row(learner: PoolLearner, batch: StepBatch, i: int) -> None:
    """Lines 11 and 12: add the row to its round's hint."""
    models, network, examples = learner.pool, learner.network, learner.network.examples
    model, label = models.current, label_of(learner, batch, batch.target[i])
    pool.add_row(models, batch.row[i])
    learner.answering = played(model)
    can_differ = models.size > 1 and (network.classes > 1 or batch.has_amounts)
    if label < 0 and learner.ensemble_hint and can_differ:
        append(examples, batch, i, _UNHINTED, label, 1.0)  # equation (4)
    elif label >= 0 and learner.sketch_hint and learner.sketch.rounds[label] > 0.0:
        append_pair(learner, batch, i, _UNHINTED, batch.target[i], 1.0)  # equation (6)
        extend_last(examples, learner.sketch.mean[label], network.vectors.slots)
    rows_so_far = models.rows - models.unfilled
    if models.unfilled > 0 and rows_so_far & (rows_so_far - 1):
        return
    if choose(examples, _UNHINTED, learner.round_since) > 0:
        hints.pseudo_label(models, network, learner.votes)
        training.add_gradient(network, anchor(model), hint(model), models.rows)
        reassign(examples, _HINTED if learner.hint_iterations > 1 else RELEASED)
        choose(examples, _HINTED, learner.round_since)
        _play(learner, learner.hint_iterations)
    if models.unfilled == 0:
        choose(examples, _HINTED, learner.round_since)
        reassign(examples, RELEASED)


@helper
def _play(learner: PoolLearner, iterations: int) -> None:
    """The second line of equation (1): w = Proj(w-hat - step_size h)."""
    network, model = learner.network, learner.pool.current
    vectors.copy(network.vectors, played(model), anchor(model))
    vectors.copy(network.vectors, GRADIENT, hint(model))
    training.descend(network, played(model), learner.rate.step_size, iterations, learner.pool.rows)


@helper
def _close_row(learner: PoolLearner, batch: StepBatch, i: int) -> None:
    """Lines 3 and 4: keep a pair for its model, which is ready once its round lacks nothing."""
    models, examples, row = learner.pool, learner.network.examples, batch.row[i]
    model, target = models.row_model[row] % models.size, batch.target[i]
    trains = amounts.takes_label(learner.scale, batch, i)
    if batch.kind[i] == steps.CORRECT:
        if models.row_round[row] == _LOST or not trains:
            return
        if amounts.undoes_label(learner.scale, batch, i):
            append_pair(learner, batch, i, _LATE, batch.previous[i], -1.0)
    elif pool.is_awaited(models, row):
        if trains:
            append_pair(learner, batch, i, model, target, 1.0)
        models.awaited[model] -= 1
        if models.awaited[model] == 0:
            _take_feedback(learner, model)
            pool.release(models, model)
        return
    elif not trains:
        return
    elif not learner.salvages:
        models.row_round[row] = _LOST
        learner.labels_lost += 1
        return
    append_pair(learner, batch, i, _LATE, target, 1.0)
    learner.late_pairs += 1
    if learner.late_pairs >= models.rows:
        learner.late_pairs = 0
        choose(examples, _LATE, 0)
        _learn(learner, model, False)


@helper
def _take_feedback(learner: PoolLearner, model: int) -> None:
    if choose(learner.network.examples, model, 0) > 0:
        _learn(learner, model, True)


@helper
def _learn(learner: PoolLearner, model: int, is_its_round: bool) -> None:
    """Algorithm 2's lines 1 to 6 and the first line of equation (1), on the minibatch.

    The weights played for late pairs are gone, so their gradient is taken at w-hat.
    """
    models, network, space = learner.pool, learner.network, learner.network.vectors
    if learner.ensemble_hint or learner.copies:
        hints.update_losses(models, network, learner.loss_discount)
    if learner.sketch_hint:
        hints.update_sketch(learner.sketch, network)
    training.set_gradient(network, played(model) if is_its_round else anchor(model), models.rows)
    if learner.gradient_hint:
        learner.arrivals += 1
        vectors.scale(space, LAST_GRADIENT, 1.0 - 1.0 / learner.arrivals)
        vectors.add(space, LAST_GRADIENT, GRADIENT, 1.0 / learner.arrivals)
    error = vectors.squared_norm(space, GRADIENT)
    if is_its_round:
        vectors.add(space, hint(model), GRADIENT, -1.0)
        missed = vectors.squared_norm(space, hint(model))
        learner.hint_error += missed
        error = missed if learner.trusts_hints else error
    step_size = next_step_size(learner.rate, error, models.size, models.rows)
    training.descend(network, anchor(model), step_size, learner.iterations, models.rows)
    reassign(network.examples, RELEASED)
    learner.answering = anchor(model)

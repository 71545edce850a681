"""One model that is updated on each round of labels: DOGD, and the core of its variants.

DOGD is from Quanrud and Khashabi. A round here is the next `round` labels to arrive.
"""

from collections.abc import Callable
from typing import Any

from belated.core import steps
from belated.core.arrays import F64, I64
from belated.core.jit.compiled import helper, inline_helper, kernel
from belated.core.state import State, stored
from belated.core.steps import StepBatch, take_unread
from belated.learners.bases import vectors
from belated.learners.bases.amounts import AmountScale, amount_of, takes_label, undoes_label
from belated.learners.bases.examples import RELEASED, choose, reassign
from belated.learners.bases.gradient_learner import GradientLearner, append_pair, prepare
from belated.learners.bases.network import Network, backward, forward, score_row
from belated.learners.bases.spec import GradientSpec
from belated.learners.bases.step_size import next_step_size, staleness
from belated.learners.bases.training import GRADIENT, descend, set_slopes, to_outputs

WEIGHTS = GRADIENT + 1
PAIRS = 0  # the owner of the examples that have their label


class Rounds(State):
    """A pair is a row's features with its label."""

    size: int  # pairs in a round
    discount: float  # the factor on a pair's weight, for each update that it is late by
    updates: int = stored("updates")
    pairs: int = stored("pairs")  # how many the unfinished round has
    delays: int = stored("delays")  # the sum of their delays, in updates
    stale: float = stored("stale")  # the sum of their `staleness`
    since: int = stored("since")  # that round's first serial number
    played: F64 = stored("played", "row", "output")  # the scores that each row was answered with
    played_at: I64 = stored("played_at", "row")  # `updates` at that time


class Descent(GradientLearner):
    vector_count = WEIGHTS + 1
    rounds: Rounds = stored("rounds")

    def __init__(self, spec: GradientSpec, seed: int, loop: Callable[..., bool]) -> None:
        super().__init__(spec, seed, loop)
        self.rounds.size, self.rounds.discount = spec.round, 1.0

    def stats(self, labels: list[str], now: float) -> dict[str, Any]:
        return super().stats(labels, now) | {"updates": self.rounds.updates}


class DescentRegression(Descent):
    scale: AmountScale = stored("scale")


@kernel
def run_dogd(learner: Descent, batch: StepBatch) -> bool:
    for i in range(take_unread(batch), batch.count):
        if not prepare(learner, batch, i):
            return True
        play_and_learn(learner, batch, i)
    return False


@inline_helper
def play_and_learn(learner: Descent, batch: StepBatch, i: int) -> None:
    """All that DOGD does with a step."""
    if answer_or_keep(learner, batch, i):
        late_gradient(learner)
        follow_gradient(learner)


@helper
def answer_or_keep(learner: Descent, batch: StepBatch, i: int) -> bool:
    """Answer a row or keep a pair. True when a round is full: it is then the minibatch."""
    rounds, network, rate = learner.rounds, learner.network, learner.rate
    kind, row, examples = batch.kind[i], batch.row[i], network.examples
    if steps.needs_answer(kind):
        scores = batch.proba[i]
        score_row(network, WEIGHTS, batch, i, scores)
        if row >= 0:
            rate.rows_seen = max(rate.rows_seen, batch.ordinal[i] + 1)
            rounds.played_at[row] = rounds.updates
            for c in range(batch.classes):
                rounds.played[row, c] = scores[c]
        to_outputs(network, scores, scores)
        if batch.has_amounts:
            scores[0] = amount_of(learner.scale, scores[0])
        return False
    if not takes_label(learner.scale, batch, i):
        return False
    played_at = rounds.played_at[row]
    delay = rounds.updates - played_at
    weight, first = rounds.discount ** float(delay), examples.count
    append_pair(learner, batch, i, PAIRS, batch.target[i], weight)
    if undoes_label(learner.scale, batch, i):
        append_pair(learner, batch, i, PAIRS, batch.previous[i], -weight)
    for e in range(first, examples.count):
        for c in range(batch.classes):
            examples.scores[e, c] = rounds.played[row, c]
    rounds.pairs += 1
    rounds.delays += delay
    rounds.stale += staleness(rate, rounds.updates, played_at, batch.ordinal[i], rounds.size)
    if rounds.pairs < rounds.size:
        return False
    choose(examples, PAIRS, rounds.since)
    return True


@helper
def late_gradient(learner: Descent) -> None:
    """The round's GRADIENT at the weights played.

    Only a linear model can have that from the scores alone. A network uses its present weights.
    """
    network = learner.network
    if not network.is_linear:
        forward(network, WEIGHTS)
    set_slopes(network, learner.rounds.size)
    vectors.clear(network.vectors, GRADIENT)
    backward(network, WEIGHTS, GRADIENT)


@helper
def follow_gradient(learner: Descent) -> None:
    """Descend along the round's GRADIENT, and end the round."""
    rounds, network = learner.rounds, learner.network
    error = vectors.squared_norm(network.vectors, GRADIENT) * rounds.stale / rounds.size
    step_size = next_step_size(learner.rate, error, 1, rounds.size)
    descend(network, WEIGHTS, step_size, learner.iterations, rounds.size)
    end_round(rounds, network)


@helper
def end_round(rounds: Rounds, network: Network) -> None:
    reassign(network.examples, RELEASED)
    rounds.updates += 1
    rounds.pairs, rounds.delays, rounds.stale, rounds.since = 0, 0, 0.0, network.examples.added

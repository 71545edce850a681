"""Algorithm 2: what a hint is made from, when only features or only a label have come."""

import math

from belated.core.arrays import F64
from belated.core.jit.compiled import helper, hybrid_helper, kernel
from belated.core.state import State, scratch, stored
from belated.learners.algebra import fill
from belated.learners.bases.examples import mean_weight
from belated.learners.bases.network import Network, forward
from belated.learners.bases.training import minibatch_loss, minibatch_probabilities
from belated.learners.delayed.pool import Pool, played

SIDES = 2  # an amount's sketch is that of its side of the mean; "output" always has room for two
_FADED = 1e-12  # a sketch's entry below this is dropped, which keeps sketches of categories short


class Sketch(State):
    discount: float
    rounds: F64 = stored("rounds", "output")  # how many rounds had the class
    pairs: F64 = scratch("output")  # the weight of the class in the minibatch
    mean: F64 = stored("mean", "output", "slot")


@helper
def update_losses(pool: Pool, network: Network, discount: float) -> None:
    """Equation (2), with each model's mean loss in the minibatch."""
    for model in range(pool.size):
        forward(network, played(model))
        pool.loss[model] += discount * (minibatch_loss(network) - pool.loss[model])


@helper
def pseudo_label(pool: Pool, network: Network, votes: bool) -> None:
    """Equations (3) and (4): targets for the minibatch's unlabelled rows, from the other models."""
    lowest, total = math.inf, 0.0
    for model in range(pool.size):
        if model != pool.current:
            lowest = min(lowest, pool.loss[model])
    for model in range(pool.size):
        pool.vote[model] = math.exp(lowest - pool.loss[model]) if model != pool.current else 0.0
        total += pool.vote[model]
    for model in range(pool.size):
        if model != pool.current:
            forward(network, played(model))
            if votes and not network.has_amounts:  # an amount is its own predicted label
                _add_predicted_labels(network, pool.vote[model] / total)
            else:
                _add_probabilities(network, pool.vote[model] / total)


@hybrid_helper(kernel)
def _add_predicted_labels(network: Network, weight: float) -> None:
    """Classes that tie share the vote, so that an untrained model favours none."""
    examples = network.examples
    for e in examples.selected[: examples.chosen]:
        if examples.label[e] < 0:
            scores, top, tied = examples.scores[e], -math.inf, 0
            for c in range(network.classes):
                top = max(top, scores[c])
            for c in range(network.classes):
                tied += int(scores[c] == top)
            for c in range(network.classes):
                if scores[c] == top:
                    examples.target[e, c] += weight / tied


@hybrid_helper(kernel)
def _add_probabilities(network: Network, weight: float) -> None:
    minibatch_probabilities(network)
    examples = network.examples
    for e in examples.selected[: examples.chosen]:
        if examples.label[e] < 0:
            for c in range(network.classes):
                examples.target[e, c] += weight * examples.slope[e, c]


@hybrid_helper(kernel)
def update_sketch(sketch: Sketch, network: Network) -> None:
    """Equation (5), with each class's mean row in the minibatch. The first one sets it."""
    examples, pairs = network.examples, sketch.pairs
    classes = max(network.classes, SIDES)
    fill(pairs, 0.0, classes)
    for e in examples.selected[: examples.chosen]:
        pairs[examples.label[e]] += mean_weight(examples, e)
    for c in range(classes):
        if pairs[c] > 0.0:
            sketch.rounds[c] += 1.0
            mean = sketch.mean[c]
            for slot in range(network.vectors.slots):
                mean[slot] = mean[slot] * (1.0 - sketch.discount) * (abs(mean[slot]) > _FADED)
    for e in examples.selected[: examples.chosen]:
        c = examples.label[e]
        if mean_weight(examples, e) > 0.0:
            share = (sketch.discount if sketch.rounds[c] > 1.0 else 1.0) / pairs[c]
            share *= mean_weight(examples, e)
            for k in range(examples.start[e], examples.stop[e]):
                sketch.mean[c, examples.slot[k]] += share * examples.value[k]

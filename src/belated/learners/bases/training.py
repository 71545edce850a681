"""Predictions, gradients and projected steps, for any base model and loss."""

from belated.core.arrays import F64
from belated.core.jit.compiled import helper, hybrid_helper, inline_helper, kernel
from belated.core.steps import StepBatch
from belated.learners.bases import vectors
from belated.learners.bases.examples import mean_weight
from belated.learners.bases.losses import loss_of, slope, to_probabilities
from belated.learners.bases.network import Network, backward, forward, score_row

GRADIENT = 0  # the vector that holds the gradient at hand


@helper
def answer(network: Network, vector: int, batch: StepBatch, i: int) -> None:
    score_row(network, vector, batch, i, batch.proba[i])
    to_outputs(network, batch.proba[i], batch.proba[i])


@inline_helper
def to_outputs(network: Network, scores: F64, outputs: F64) -> None:
    """The probabilities, or an amount in standard units."""
    if network.has_amounts:
        outputs[0] = scores[0]
    else:
        to_probabilities(network.loss, scores, outputs, network.classes)


@hybrid_helper(kernel)
def minibatch_probabilities(network: Network) -> None:
    """From the minibatch's scores, into `examples.slope`."""
    examples = network.examples
    for e in examples.selected[: examples.chosen]:
        to_outputs(network, examples.scores[e], examples.slope[e])


@hybrid_helper(kernel)
def minibatch_loss(network: Network) -> float:
    """The mean loss at the minibatch's scores."""
    examples, total, count = network.examples, 0.0, 0.0
    for e in examples.selected[: examples.chosen]:
        if network.has_amounts:
            loss = (examples.scores[e, 0] - examples.target[e, 0]) ** 2
        else:
            loss = loss_of(network.loss, examples.scores[e], examples.label[e], network.classes)
        total, count = total + mean_weight(examples, e) * loss, count + mean_weight(examples, e)
    return total / count if count > 0.0 else 0.0


@hybrid_helper(kernel)
def set_slopes(network: Network, rows: int) -> None:
    """Differentiate the minibatch's weighted losses, over `rows`, at the scores that it has."""
    minibatch_probabilities(network)
    examples = network.examples
    for e in examples.selected[: examples.chosen]:
        scores, slopes = examples.scores[e], examples.slope[e]
        share = examples.weight[e] * examples.importance[e] / rows
        for c in range(network.classes):
            slopes[c] = share * slope(network.loss, scores[c], slopes[c], examples.target[e, c])


@helper
def add_gradient(network: Network, at: int, into: int, rows: int) -> None:
    forward(network, at)
    set_slopes(network, rows)
    backward(network, at, into)


@helper
def set_gradient(network: Network, at: int, rows: int) -> None:
    vectors.clear(network.vectors, GRADIENT)
    add_gradient(network, at, GRADIENT, rows)


@helper
def descend(network: Network, weights: int, step_size: float, iterations: int, rows: int) -> None:
    """w <- Proj(w - step_size g): along GRADIENT, then the minibatch's gradient at each w."""
    for iteration in range(iterations):
        if iteration > 0:
            set_gradient(network, weights, rows)
        vectors.add(network.vectors, weights, GRADIENT, -step_size)
        vectors.project(network.vectors, weights, network.radius)

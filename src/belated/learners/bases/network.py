"""A base model's forward and backward passes, for the linear model and the dense network.

Each pass is also a method that a subclass may define, for learners that run as Python.
"""

from collections.abc import Callable
from typing import Any

from belated.core.arrays import F32, F64
from belated.core.jit.compiled import hybrid_helper, inline_helper, kernel
from belated.core.state import State, scratch, stored
from belated.core.steps import StepBatch
from belated.learners.algebra import fill
from belated.learners.bases import mlp
from belated.learners.bases.examples import Examples, features
from belated.learners.bases.mlp import InitialWeights
from belated.learners.bases.vectors import Vectors


class Network(State):
    hidden: int  # 0 for the linear model
    is_linear: bool
    has_amounts: bool  # there is one score, and it is the answer
    loss: int
    radius: float
    classes: int = scratch()  # as the batch of steps has them

    vectors: Vectors = stored("vectors")
    examples: Examples = stored("examples")
    start: InitialWeights = stored("start")
    activity: F64 = scratch(2, "hidden")

    def shape(self, classes: int) -> dict[str, int]:
        """The lengths of a vector's axes, with room for that many classes."""
        if self.hidden:
            return {"unit": self.hidden, "parameter": mlp.parameters(self.hidden, classes)}
        return {"unit": classes, "parameter": classes}

    def stats(self) -> dict[str, Any]:
        return {}

    def add_layers(self, hidden: int, seed: int) -> None:
        self.hidden = hidden
        self.resize({"hidden": hidden})
        self.start.random.seed(seed)
        _draw_middle(self.start)


@kernel
def _draw_middle(start: InitialWeights) -> None:
    for u in range(start.middle.shape[0]):
        mlp.draw(start.random, start.middle[u], start.middle.shape[0])


def _own_method(function: Callable[..., Any]) -> Callable[..., Any]:
    def call(network: Network, *arguments: Any) -> Any:
        return getattr(type(network), function.__name__, function)(network, *arguments)

    return call


@hybrid_helper(_own_method)
def admit(network: Network, batch: StepBatch, i: int) -> None:
    """Take note of the features of step `i`, which may be new."""
    highest = -1
    for k in range(batch.start[i], batch.stop[i]):
        highest = max(highest, int(batch.slot[k]))
    for slot in range(network.vectors.slots, highest + 1):
        mlp.draw(network.start.random, network.start.inputs[slot], batch.stop[i] - batch.start[i])
        network.vectors.slots = slot + 1


@hybrid_helper(_own_method)
def forget(network: Network, slot: int) -> None:
    """The slot now stands for another feature."""
    inputs = network.vectors.inputs
    network.examples.recycled[slot] = network.examples.added
    for vector in range(inputs.shape[0]):
        fill(inputs[vector, slot], 0.0, inputs.shape[2])


@hybrid_helper(_own_method)
def score_row(network: Network, vector: int, batch: StepBatch, i: int, scores: F64) -> None:
    """The scores of one model for the features of step `i`."""
    start, stop, activity = batch.start[i], batch.stop[i], network.activity
    _score(network, vector, batch.slot[start:stop], batch.value[start:stop], activity, scores)


@hybrid_helper(_own_method)
def forward(network: Network, vector: int) -> None:
    """One model's `examples.scores` for the minibatch."""
    examples = network.examples
    for e in examples.selected[: examples.chosen]:
        slots, values = features(examples, e)
        _score(network, vector, slots, values, examples.activity[e], examples.scores[e])


@inline_helper
def _score(
    network: Network, vector: int, slots: Any, values: F32, activity: F64, scores: F64
) -> None:
    inputs, rest = network.vectors.inputs[vector], network.vectors.rest[vector]
    if network.is_linear:
        for c in range(0, network.classes, 2):  # two at a time, so that their sums overlap
            d = min(c + 1, network.classes - 1)
            first, second = rest[c], rest[d]
            for k in range(slots.size):
                first += inputs[slots[k], c] * values[k]
                second += inputs[slots[k], d] * values[k]
            scores[c], scores[d] = first, second
        return
    sums, start = activity[0], network.start.inputs
    fill(sums, 0.0, sums.size)
    for k in range(slots.size):
        slot, value = slots[k], values[k]
        for u in range(sums.size):
            sums[u] += value * (inputs[slot, u] + start[slot, u])
    mlp.forward(network.start, rest, activity, scores, network.classes)


@hybrid_helper(_own_method)
def backward(network: Network, vector: int, into: int) -> None:
    """Add the minibatch's gradient, given `examples.slope`, to the vector `into`.

    Unless the model is linear, the last `forward` must have been this model's, on this minibatch.
    """
    examples, classes, below = network.examples, network.classes, network.activity[0]
    inputs, rest = network.vectors.inputs[into], network.vectors.rest[into]
    for e in examples.selected[: examples.chosen]:
        slots, values = features(examples, e)
        slope = examples.slope[e]
        if network.is_linear:
            for c in range(classes):
                error = slope[c]
                rest[c] += network.start.intercept * error
                for k in range(slots.size):
                    inputs[slots[k], c] += error * values[k]
        else:
            weights, activity = network.vectors.rest[vector], examples.activity[e]
            mlp.backward(network.start, weights, rest, activity, slope, below, classes)
            for k in range(slots.size):
                slot, value = slots[k], values[k]
                for u in range(below.size):
                    inputs[slot, u] += value * below[u]

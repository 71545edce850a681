"""What the learners on a base model share: set-up, budget, and the work before each step."""

import math
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, ClassVar

import numpy as np

from belated.core import steps
from belated.core.extras import require_extra
from belated.core.jit.compiled import bind, helper, hybrid_helper, inline_helper, kernel
from belated.core.learner import Learner, Timing
from belated.core.state import scratch, stored
from belated.core.steps import StepBatch
from belated.learners.bases.amounts import AmountScale, standardised
from belated.learners.bases.examples import append, make_room
from belated.learners.bases.losses import LOSSES, SQUARE
from belated.learners.bases.network import Network, admit, forget
from belated.learners.bases.spec import MAX_RADIUS, GradientSpec
from belated.learners.bases.step_size import StepSizeRule

_LARGEST_RAW = 1e6
_FEWEST = {"example": 8, "example_cell": 64}
_MOST = {"example": 2**14, "example_cell": 2**21}


class GradientLearner(Learner):
    """Subclasses give a kernel, which returns True when it has stopped for `serve_request`."""

    vector_count: ClassVar[int]  # unless it has `layouts` of its own

    scaled: bool
    iterations: int
    network: Network = stored("network")
    rate: StepSizeRule = stored("rate")
    scale: AmountScale = scratch()

    def __init__(self, spec: GradientSpec, seed: int, loop: Callable[..., bool]) -> None:
        super().__init__()
        self.scaled, self.iterations, self._loop = spec.scaled, spec.iterations, loop
        self._spec = spec
        self.rate.configure(spec)
        if spec.base not in ("linear", "mlp"):
            require_extra("torch", "torch")
            from belated.learners.bases.torch_network import TorchNetwork

            self.network, self.reads_names = TorchNetwork(spec, seed), True
        network = self.network
        if spec.base == "mlp":
            network.add_layers(spec.hidden, seed)
        network.is_linear, network.loss = spec.base == "linear", LOSSES.index(spec.loss)
        network.radius = MAX_RADIUS if spec.radius == "none" else float(spec.radius)
        network.start.intercept = float(spec.intercept)

    def set_timing(self, timing: Timing) -> None:
        if timing.has_amounts:
            self.network.has_amounts, self.network.loss = True, SQUARE
            self.rate.configure(self._spec, has_amounts=True)

    def layouts(self, classes: int) -> Iterator[dict[str, int]]:
        """The lengths that "vector" and any other axis of its own may have, the largest first."""
        yield {"vector": self.vector_count}

    def plan(self, share: int, classes: int) -> dict[str, int]:
        """Shrink until the vectors leave room for features, and give the rest to examples."""
        empty = {"row": 0, "slot": 0, "output": classes, **dict.fromkeys(_FEWEST, 0)}
        for layout in self.layouts(classes):
            plan = self.network.shape(classes) | layout
            fixed = self.nbytes(empty | plan)
            per_slot = self.nbytes(empty | plan | {"slot": 1}) - fixed
            if 2 * fixed <= share and per_slot <= 2 * math.sqrt(share):
                break
        costs = {axis: self.nbytes(empty | plan | {axis: 1}) - fixed for axis in _FEWEST}
        return plan | {
            axis: min(max((share - fixed) // 2 // cost, _FEWEST[axis]), _MOST[axis])
            for axis, cost in costs.items()
        }

    def adopt(self, plan: Mapping[str, int]) -> None:
        examples, vectors = self.network.examples, self.network.vectors
        examples.limit(plan)
        self.resize({**plan, **examples.wanted()})
        vectors.slots = min(vectors.slots, vectors.sizes["slot"])  # a new plan may have cost slots

    def verify(self) -> None:
        sizes = {axis: length for state in self.walk() for axis, length in state.sizes.items()}
        base = self.network.shape(sizes["output"]) | {"hidden": self.network.hidden}
        allowed = (base | layout for layout in self.layouts(sizes["output"]))
        if not any(axes.items() <= sizes.items() for axes in allowed):
            raise ValueError("its weights do not fit its base model")

    def runner(self, batch: StepBatch) -> Callable[[], None]:
        if self.reads_names:
            return partial(self._run, partial(self._interpret, batch))
        return partial(self._run, bind(self._loop, self, batch))

    def _interpret(self, batch: StepBatch) -> bool:
        """Run the kernel as Python, so that its passes can go to torch."""
        with np.errstate(over="ignore"):  # random numbers wrap around
            return getattr(self._loop, "py_func", self._loop)(self, batch)

    def _run(self, take_steps: Callable[[], bool]) -> None:
        while take_steps():
            self.serve_request()

    def serve_request(self) -> None:
        """Do what the kernel stopped for, which here is to grow the store of examples."""
        self.resize(self.network.examples.wanted())

    def stats(self, labels: list[str], now: float) -> dict[str, Any]:
        return {
            "step": self.rate.step_size,
            "examples_lost": self.network.examples.lost,
            **self.network.stats(),
            **(self.scale.stats() if self.network.has_amounts else {}),
        }


@helper
def prepare(learner: GradientLearner, batch: StepBatch, i: int) -> bool:
    """Admit step `i`'s features and make room for them. False if Python must grow arrays first."""
    network, kind, cells = learner.network, batch.kind[i], 2 * (batch.stop[i] - batch.start[i])
    network.classes = batch.classes
    if not learner.scaled and (steps.needs_answer(kind) or steps.is_labelled(kind)):
        _unscale(batch, i)
    if steps.is_observation(kind):
        admit(network, batch, i)
    elif kind == steps.RECYCLE:
        for k in range(batch.start[i], batch.stop[i]):
            forget(network, batch.recycled[k])
        return True
    elif kind == steps.LABEL_FIRST:
        cells = network.vectors.slots  # a sketch may stand in for the features
    elif not steps.is_labelled(kind):
        return True
    if make_room(network.examples, cells):
        return True
    batch.read = i
    return False


@inline_helper
def label_of(learner: GradientLearner, batch: StepBatch, target: float) -> int:
    """A target's class, or -1. Amounts have two: those up to the mean, and those above it."""
    if batch.has_amounts and not math.isnan(target):
        return int(target > learner.scale.usual.mean)
    return steps.class_of(batch, target)


@inline_helper
def append_pair(
    learner: GradientLearner, batch: StepBatch, i: int, owner: int, target: float, weight: float
) -> None:
    """Keep step `i`'s features with a target."""
    examples = learner.network.examples
    append(examples, batch, i, owner, label_of(learner, batch, target), weight)
    if batch.has_amounts:
        examples.target[examples.count - 1, 0] = standardised(learner.scale, target)


@hybrid_helper(kernel)
def _unscale(batch: StepBatch, i: int) -> None:
    for k in range(batch.start[i], batch.stop[i]):
        batch.value[k] = min(max(batch.raw[k], -_LARGEST_RAW), _LARGEST_RAW)

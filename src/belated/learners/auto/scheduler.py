"""Runs the three passes (targets, experts, stacking) over a batch, on two cores if it is long."""

from collections.abc import Callable
from functools import partial
from threading import Lock
from typing import Any

from belated.core.cores import has_second_core, other_core
from belated.core.jit.compiled import bind
from belated.core.jit.second_compiler import compile_elsewhere
from belated.core.state import State
from belated.core.steps import StepBatch
from belated.learners.auto.experts.network import NetworkScratch
from belated.learners.auto.experts.pool import Experts, run_nonparametric, run_parametric
from belated.learners.auto.experts.tree_fitting import SAMPLE, TreeScratch
from belated.learners.auto.experts.tree_sampling import MOST_DRAWN
from belated.learners.auto.targets import Targets
from belated.learners.auto.workspace import Workspace

_CHUNK = 1024  # steps; fewer are not worth a thread
# Another process compiles these and the first pass, while this one compiles the rest.
_EXPERTS = {
    run_parametric: (Experts, NetworkScratch, StepBatch, Workspace, int),
    run_nonparametric: (Experts, TreeScratch, StepBatch, Workspace, int),
}
# A kernel, and the states that it takes before the batch and the workspace.
Pass = tuple[Callable[..., Any], tuple[State, ...]]


class Scheduler:
    """Owns the scratch space. Each part takes the steps in order, so threads change no result."""

    def __init__(self, targets: Targets, experts: Experts, first: Pass, last: Pass) -> None:
        self._targets, self._experts, self._first, self._last = targets, experts, first, last
        self._work = Workspace()
        self._network_scratch, self._tree_scratch = NetworkScratch(), TreeScratch()
        self._sized_for: dict[str, int] = {}
        compile_elsewhere(_EXPERTS | {first[0]: (*map(type, first[1]), StepBatch, Workspace, int)})

    def bound_to(self, batch: StepBatch, replan: Callable[[], None]) -> Callable[[], None]:
        """`replan` is not kept here: the cycle would hold a dropped model's arrays in memory."""

        def bind_pass(kernel: Callable[..., Any], *states: object) -> Callable[[int], Any]:
            return bind(kernel, *states, batch, self._work, later=(0,))

        self._batch = batch
        self._mix = bind_pass(self._last[0], *self._last[1])  # before it waits for the others
        self._prepare = bind_pass(self._first[0], *self._first[1])
        self._parametric = bind_pass(run_parametric, self._experts, self._network_scratch)
        self._nonparametric = bind_pass(run_nonparametric, self._experts, self._tree_scratch)
        self._size_scratch()
        return partial(self._run, replan)

    def note_resize(self) -> None:
        self._sized_for = {}

    def _run(self, replan: Callable[[], None]) -> None:
        batch, count = self._batch, self._batch.count
        while True:
            if batch.sizes != self._sized_for:
                self._size_scratch()
            if count < _CHUNK or count - batch.read < _CHUNK or not has_second_core():
                stop = self._prepare(count)
                self._parametric(stop)
                self._nonparametric(stop)
                self._mix(stop)
            else:
                stop = self._run_on_two_cores(count)
            if stop == count:
                return
            replan()

    def _run_on_two_cores(self, count: int) -> int:
        """The other core runs the experts on each chunk as this one prepares the next. Then this
        one mixes the chunks. Returns where the first pass stopped.

        Rather than wait for the trees, it takes over the parametric experts of chunks not begun.
        """
        lock, ends, trees, others = Lock(), list[int](), [], []

        def parametric(end: int) -> None:
            with lock:
                self._parametric(end)

        with other_core() as submit:
            for until in range(self._batch.read + _CHUNK, count + _CHUNK, _CHUNK):
                ends.append(self._prepare(min(until, count)))
                trees.append(submit(self._nonparametric, ends[-1]))
                others.append(submit(parametric, ends[-1]))
                if ends[-1] < until:
                    break
            taken = 0
            for chunk, end in enumerate(ends):
                while taken <= chunk or (taken < len(ends) and not trees[chunk].done()):
                    if others[taken].cancel():
                        parametric(ends[taken])
                    else:
                        others[taken].result()
                    taken += 1
                trees[chunk].result()
                self._mix(end)
        return ends[-1]

    def _size_scratch(self) -> None:
        trees, self._sized_for = self._experts.trees, dict(self._batch.sizes)
        sizes = self._targets.dense.sizes | self._targets.recovery.sizes | trees.sizes
        sizes |= self._experts.network.sizes | self._batch.sizes
        sizes |= {"padded_class": sizes["output"] + 16, "sample": min(sizes["entry"], SAMPLE)}
        sizes["drawn"] = min(sizes["entry"], MOST_DRAWN)
        sizes["amount_step"] = sizes["step"] * self._batch.has_amounts
        for scratch in (self._work, self._network_scratch, self._tree_scratch):
            scratch.resize(sizes)

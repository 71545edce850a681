"""The parts of `auto` put together, and resized as the stream and the budget change."""

from collections.abc import Callable, Mapping
from typing import Any

from belated.core.errors import require
from belated.core.learner import Learner, Timing
from belated.core.state import stored
from belated.core.steps import StepBatch
from belated.learners.auto import Auto, budget
from belated.learners.auto.delay.report import describe_delays
from belated.learners.auto.experts.pool import Experts
from belated.learners.auto.features.dense_columns import CALENDAR, SUMMARIES
from belated.learners.auto.mixing.pending_accuracy import describe_pending
from belated.learners.auto.mixing.stacking import Stacking, run_stacking
from belated.learners.auto.prepare import prepare_steps
from belated.learners.auto.scheduler import Pass, Scheduler
from belated.learners.auto.targets import FIRST_REPLAN, Targets
from belated.learners.auto.workspace import NEIGHBOURS, SPREADING, WHITENED

EXPERT_NAMES = ("linear", "additive", "network", "trees", "neighbours")
_LONGEST_INTERVAL = 4096  # training targets between two replans
_PROVEN_AFTER, _NEGLIGIBLE, _TRIED_ONCE_IN = 16_384, 0.1, 8  # targets, a weight, replans
_NEGLIGIBLE_SHARE = 0.03  # of the answer, for a semi-supervised expert


class AutoLearner(Learner):
    revisits = holds_bursts = answers_when = grows = takes_offset = True
    longest_batch = 8192  # long, because its two threads wait for each other after each batch

    share: int = stored("share")  # its bytes of the budget
    wanted_width: int = stored("wanted_width", least=8)  # dense columns; the budget may allow fewer
    planned_for: int = stored("planned_for")  # the count of training targets at the last replan
    replans: int = stored("replans")
    targets: Targets = stored("targets")
    experts: Experts = stored("experts")
    stacking: Stacking = stored("stacking")

    def __init__(self, spec: Auto, seed: int) -> None:
        super().__init__()
        targets, experts, stacking = self.targets, self.experts, self.stacking
        self._spec, self._scheduler = spec, Scheduler(targets, experts, *self._passes())
        targets.uses_censoring, stacking.uses_residuals = spec.censoring, spec.residuals
        targets.polling.is_on, stacking.hints.uses_sketch = spec.overdue, spec.sketch
        targets.whitened.is_allowed, stacking.uses_context = spec.whitened, spec.context
        self.wanted_width, targets.replan_at = 8, FIRST_REPLAN
        targets.dense.width = targets.dense.reserved = SUMMARIES
        targets.dense.quantiles.random.seed(3 * seed)
        experts.network.random.seed(3 * seed + 1)
        experts.trees.random.seed(3 * seed + 2)
        stacking.start(sum((spec.linear, spec.additive, spec.network, spec.trees)))

    def set_timing(self, timing: Timing) -> None:
        forecast, dense = self.targets.delays.forecast, self.targets.dense
        forecast.start(timing)
        if timing.has_offset:
            self.stacking.offset.turn_on()
        if timing.is_duration:
            self.least_outputs, self.stacking.hints.uses_sketch = forecast.edges.size, False
            dense.width = dense.reserved = SUMMARIES + CALENDAR

    def runner(self, batch: StepBatch) -> Callable[[], None]:
        return self._scheduler.bound_to(batch, self._replan)

    def plan(self, share: int, classes: int) -> dict[str, int]:
        spec = self._spec
        recovery = self.targets.recovery.plan(int(budget.RECOVERY_SHARE * share), spec.recovery)
        own = budget.plan(spec, share, classes, self.wanted_width, self.planned_for)
        own |= budget.plan_timing(self.targets.delays.forecast, share, classes, own)
        limits = {"share": share, "max_width": budget.max_width(share, classes)}  # for `adopt`
        return own | recovery | {"logit": classes - 1} | limits

    def adopt(self, plan: Mapping[str, int]) -> None:
        experts, dense, spec = self.experts, self.targets.dense, self._spec
        network, trees = experts.network, experts.trees
        self.share, dense.max_width = plan["share"], plan["max_width"]
        if plan["dense"] < dense.width or plan["tree"] != trees.sizes["tree"]:
            trees.reset()
        if plan["dense"] < dense.width:
            dense.index[dense.index >= plan["dense"]] = -1
            dense.width, dense.cursor = plan["dense"], 0
            network.width = min(network.width, dense.width)
        if plan["copy"] == 0:
            network.width = network.updates = 0
        dense.quantiles.prepare_resize(plan["reservoir"])
        for owner, is_on in ((network, plan["copy"]), (trees, plan["tree"])):
            if not is_on:
                owner.replay.count = owner.replay.head = 0
            owner.replay.set_capacity(owner, plan["entry"])
        had_neighbours = experts.neighbours.label.size > 0
        experts.neighbours.set_capacity(plan["neighbour"])
        experts.spreading.set_capacity(plan["anchor"])
        self.targets.delays.set_bins(plan["age"])
        self.targets.recovery.adopt(plan["tracked"], plan["member"])
        experts.additive.set_buckets(plan["cross"])
        published = self.targets.delays.forecast.sizes["forecast_age"]
        self.resize(plan)
        if published not in (0, plan["forecast_age"]):
            self.targets.delays.publish()
        experts.is_active[:NEIGHBOURS] = spec.linear, spec.additive, plan["copy"], plan["tree"]
        if had_neighbours != (plan["neighbour"] > 0):  # otherwise a load must not change the answer
            self._switch_neighbours()
        self._scheduler.note_resize()

    def add_class(self, classes: int) -> None:
        """An offset is the probability of the greater number, or of a word that is not the default.
        Failing that it is guessed to be the last one's, until the labels tell."""
        offset, labels = self.stacking.offset, self.labels
        if not offset.moments.size or classes != 2:
            return
        if isinstance(labels[0], str):
            offset.positive = int(labels[1] != self.default_label)
            offset.is_guessed = self.default_label is None
        else:
            offset.positive = max(range(2), key=labels.__getitem__)

    def parked(self, paths: list[str]) -> list[str]:
        """The rows in memory carry all that is learned from waits and from the answers given."""
        # A row comes back under another number, and must still find its entries in the buffers.
        return [path for path in paths if path.endswith((".row_encoding", ".row_entry"))]

    def verify(self) -> None:
        sizes = {axis: n for state in self.walk() for axis, n in state.sizes.items()}
        require(budget.is_consistent(sizes, self.experts.is_active), "sizes of the experts")

    def stats(self, labels: list[str], now: float) -> dict[str, Any]:
        stacking = self.stacking
        weights = stacking.delayed.weights[:-1].copy()
        weights[:NEIGHBOURS] += stacking.delayed.weights[-1] * stacking.instant.weights
        experts = zip(EXPERT_NAMES, weights, self.experts.is_active, strict=True)
        delays = self.targets.delays
        classes = [] if delays.forecast.is_duration else labels
        return {
            "delays": describe_delays(delays, self.targets.pace, labels),
            "pending": describe_pending(stacking.accuracy, stacking.hints, delays, classes, now),
            "experts": {name: float(weight) for name, weight, is_on in experts if is_on},
            "shares": {
                "spreading": stacking.shares.of(SPREADING) * self.experts.spreading.is_answering(),
                "whitened": stacking.shares.of(WHITENED) * self.targets.whitened.is_needed,
            },
        }

    def chosen_slots(self) -> dict[str, int]:
        return {"due_column": int(self.targets.pace.due.slot[0])}

    def feature_changes(self, name_of: Callable[[int], str]) -> list[dict[str, Any]]:
        return self.targets.recovery.changes(name_of)

    def _passes(self) -> tuple[Pass, Pass]:
        """The first and the last."""
        last = self.stacking, self.experts, self.targets.delays.forecast
        return (prepare_steps, (self.targets,)), (run_stacking, last)

    def _replan(self) -> None:
        """Grow the arrays: at set counts of training targets, or for more dense columns."""
        targets, is_growing = self.targets, self.planned_for < budget.MOST_ENTRIES
        if targets.delays.forecast.is_due:
            targets.delays.publish()
            return
        if targets.count >= targets.replan_at:
            self.replans, self.planned_for = self.replans + 1, targets.count
            targets.replan_at = targets.count + min(2 * targets.count, _LONGEST_INTERVAL)
        else:
            self.wanted_width, is_growing = self.wanted_width + max(8, self.wanted_width // 2), True
        if is_growing:
            self.adopt(self.plan(self.share, self.stacking.sizes["output"]))
        self._switch_neighbours()
        shares = self.stacking.shares
        self.experts.spreading.is_resting = shares.of(SPREADING) < _NEGLIGIBLE_SHARE
        targets.whitened.is_needed &= shares.of(WHITENED) >= _NEGLIGIBLE_SHARE

    def _switch_neighbours(self) -> None:
        """The vote is costly, so where it has proved of no use it is only tried now and then."""
        is_useless = self.stacking.delayed.weights[NEIGHBOURS] < _NEGLIGIBLE
        is_tried = self.replans % _TRIED_ONCE_IN == 0
        is_paused = self.planned_for > _PROVEN_AFTER and is_useless and not is_tried
        self.experts.is_active[NEIGHBOURS] = self.experts.neighbours.label.size and not is_paused

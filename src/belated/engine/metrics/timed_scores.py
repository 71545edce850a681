"""The scorers of models that answer when: for classes with horizons, and for durations."""

from collections.abc import Callable, Mapping

import numpy as np

from belated.core import steps
from belated.core.arrays import F32, F64, I64
from belated.core.errors import require
from belated.core.jit.compiled import bind, helper, inline_helper, kernel
from belated.core.learner import Timing
from belated.core.state import State, stored
from belated.core.steps import StepBatch
from belated.engine.health import quality
from belated.engine.health.monitor import Monitor, watch
from belated.engine.inputs.inbox import Inbox
from belated.engine.metrics.histograms import RESOLUTIONS
from belated.engine.metrics.sample import (
    CAPACITIES,
    CENSORED,
    EMPTY,
    ENDED,
    DurationSample,
    RowSample,
    take_step,
)
from belated.engine.metrics.scores import Scores, score_steps
from belated.engine.scorer import Scorer

_MODEL, _BASELINE = range(2)


class When(State):
    """Each row's latest answer, for repeats, and the first answers of a sample."""

    horizons: F64 = stored("horizons", "horizon")
    levels: F64 = stored("levels", "level")
    within: F64 = stored("within", "row", "horizon", "output")
    quantiles: F64 = stored("quantiles", "row", "level")
    sample: RowSample = stored("sample")

    def ask(self, timing: Timing) -> None:
        self._timing = timing
        self.resize(timing.sizes)
        self.horizons[:], self.levels[:] = timing.horizons, timing.levels

    def plan(self, share: int, outputs: int) -> dict[str, int]:
        """The longest sample that fits, or else the shortest of all."""
        plans = [{"sampled_row": it} for it in CAPACITIES]
        empty = {"row": 0, "output": outputs}
        return next((it for it in plans if self.nbytes(empty | it) <= share), plans[-1])

    def verify(self) -> None:
        kept = (*self.horizons.tolist(),), (*self.levels.tolist(),)
        require(kept == self._timing[:2], "horizons and levels")


class WhenEnded(When):
    """A duration has one output, however many its learner needs for itself."""

    within: F64 = stored("within", "row", "horizon", 1)
    sample: DurationSample = stored("sample")


class TimedScores(Scores):
    when: When = stored("when")

    def __init__(self, timing: Timing) -> None:
        super().__init__()
        self.when.ask(timing)

    def runner(self, batch: StepBatch, inbox: Inbox, monitor: Monitor) -> Callable[[], bool]:
        return bind(_run_classes, self, batch, inbox, monitor)

    def plan(self, share: int, outputs: int) -> dict[str, int] | None:
        sample = self.when.plan(share // 2, outputs)
        plans, empty = (it | sample for it in RESOLUTIONS), {"row": 0, "output": outputs}
        return next((it for it in plans if self.nbytes(empty | it) <= share), None)

    def adopt(self, plan: Mapping[str, int]) -> None:
        self.when.sample.fit(plan["sampled_row"])
        super().adopt(plan)

    def verify_rows(self, rows: I64, ordinals: I64, targets: F64, outputs: int) -> None:
        super().verify_rows(rows, ordinals, targets, outputs)
        require(self.when.sample.status.max() < ENDED + outputs, "labels of the sample")


class DurationScores(Scorer):
    """The monitor is given Brier scores, summed over the horizons.

    A row is scored at once as if it will outlast them all, and put right when it ends sooner. Its
    baseline is the share of the earlier rows that ended within each horizon.
    """

    outputs_name = None

    when: WhenEnded = stored("when")
    first: F32 = stored("first", "row", "horizon", 2)  # the model's chance, and the baseline's
    counted: F32 = stored("counted", "row")  # the importance that the monitor was given
    cursor: I64 = stored("cursor", "horizon")  # the first row that is not yet in the baseline
    known: F64 = stored("known", "horizon")  # the weight of the sampled rows before it
    ended: F64 = stored("ended", "horizon")

    def __init__(self, timing: Timing) -> None:
        super().__init__()
        self.resize(timing.sizes)
        self.when.ask(timing)

    def runner(self, batch: StepBatch, inbox: Inbox, monitor: Monitor) -> Callable[[], bool]:
        monitor.quality.least_age = self.when.horizons.max(initial=0.0)
        return bind(_run_durations, self, batch, inbox, monitor)

    def plan(self, share: int, outputs: int) -> dict[str, int] | None:
        empty = {"row": 0, "output": outputs}
        plan = self.when.plan(share - self.nbytes(empty) + self.when.nbytes(empty), outputs)
        return plan if self.nbytes(empty | plan) <= share else None

    def adopt(self, plan: Mapping[str, int]) -> None:
        self.when.sample.fit(plan["sampled_row"])

    def verify_rows(self, rows: I64, ordinals: I64, targets: F64, outputs: int) -> None:
        require((targets[~np.isnan(targets)] == 0).all(), "labels")
        require(self.when.sample.status.max() <= ENDED, "labels of the sample")


@kernel
def _run_classes(scores: TimedScores, batch: StepBatch, events: Inbox, monitor: Monitor) -> bool:
    for i in range(batch.count):
        if batch.kind[i] != steps.WAIT:
            _take(scores.when, batch, i, events)
    return score_steps(scores, batch, events, monitor)


@kernel
def _run_durations(
    scores: DurationScores, batch: StepBatch, events: Inbox, monitor: Monitor
) -> bool:
    """Take every step once the learner has, and clear the batch."""
    for i in range(batch.count):
        kind, row = batch.kind[i], batch.row[i]
        if kind == steps.WAIT:
            continue
        _take(scores.when, batch, i, events)
        if kind == steps.OPEN:
            watch(monitor, batch, i)  # first, since it makes the row's cohort
            _open(scores, batch, i, monitor)
            continue
        if kind == steps.LABEL_FIRST:
            scores.counted[row] = 0.0
        elif kind == steps.COMPLETE or kind == steps.HOLD or kind == steps.DROP:
            _close(scores, batch, i, monitor)
        watch(monitor, batch, i)
    batch.count = batch.read = batch.cells = batch.recycles = 0
    return monitor.findings.has_news


@inline_helper
def _take(when: When, batch: StepBatch, i: int, events: Inbox) -> None:
    kind, row, line = batch.kind[i], batch.row[i], batch.answer[i]
    if kind == steps.REPEAT:
        _copy(when.within[row], when.quantiles[row], events.within[line], events.quantiles[line])
    elif steps.needs_answer(kind):
        within, quantiles = batch.within[i], batch.quantiles[i]
        for h in range(within.shape[0]):
            for c in range(batch.classes, within.shape[1]):
                within[h, c] = 0.0
        _copy(within, quantiles, events.within[line], events.quantiles[line])
        if kind != steps.QUERY:
            _copy(within, quantiles, when.within[row], when.quantiles[row])
    take_step(when.sample, batch, i)


@helper
def _copy(within: F64, quantiles: F64, to_within: F64, to_quantiles: F64) -> None:
    for h in range(within.shape[0]):
        for c in range(min(within.shape[1], to_within.shape[1])):
            to_within[h, c] = within[h, c]
    for level in range(quantiles.size):
        to_quantiles[level] = quantiles[level]


@helper
def _open(scores: DurationScores, batch: StepBatch, i: int, monitor: Monitor) -> None:
    row, model, baseline = batch.row[i], 0.0, 0.0
    for h in range(scores.when.horizons.size):
        _advance_baseline(scores, h, batch.time[i])
        scores.first[row, h, _MODEL] = batch.within[i, h, 0]
        scores.first[row, h, _BASELINE] = (scores.ended[h] + 0.5) / (scores.known[h] + 1.0)
        model += float(scores.first[row, h, _MODEL]) ** 2
        baseline += float(scores.first[row, h, _BASELINE]) ** 2
    scores.counted[row] = batch.importance[i]
    quality.score(monitor.quality, batch.ordinal[i], float(batch.importance[i]), (model, baseline))


@helper
def _advance_baseline(scores: DurationScores, h: int, now: float) -> None:
    sample, horizon = scores.when.sample, scores.when.horizons[h]
    at = scores.cursor[h] >> sample.shift
    while at < sample.rows >> sample.shift:
        status, is_early = sample.status[at], sample.age[at] <= horizon
        if status != EMPTY and now - sample.began[at] <= horizon:
            return
        if status != EMPTY and sample.weight[at] > 0.0 and not (status == CENSORED and is_early):
            scores.known[h] += 1.0
            scores.ended[h] += status == ENDED and is_early
        at += 1
        scores.cursor[h] = at << sample.shift


@helper
def _close(scores: DurationScores, batch: StepBatch, i: int, monitor: Monitor) -> None:
    """At a horizon that a row was not watched for, model and baseline both lose nothing."""
    row, model, baseline = batch.row[i], 0.0, 0.0
    has_ended = batch.kind[i] != steps.DROP and batch.weight[i] > 0.0
    for h in range(scores.when.horizons.size):
        horizon = scores.when.horizons[h]
        if batch.age[i] < horizon or (has_ended and batch.age[i] == horizon):
            p, b = float(scores.first[row, h, _MODEL]), float(scores.first[row, h, _BASELINE])
            model += has_ended * (1.0 - p) ** 2 - p * p
            baseline += has_ended * (1.0 - b) ** 2 - b * b
    importance = float(scores.counted[row])
    if importance > 0.0:
        quality.amend(monitor.quality, batch.ordinal[i], importance, (model, baseline))

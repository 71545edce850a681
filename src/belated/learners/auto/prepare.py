"""The first pass: writes each row densely, and turns labels and long waits into training targets.

A row that is still unlabelled at age a is a censored observation, with the likelihood S(a | y).
"""

import numpy as np

from belated.core import steps
from belated.core.arrays import F32
from belated.core.jit.compiled import helper, inline_helper, kernel
from belated.core.random import scramble
from belated.core.state import State, scratch, stored
from belated.core.steps import StepBatch
from belated.learners.auto.delay import estimator, evidence, feed
from belated.learners.auto.delay.estimator import DelayEstimator
from belated.learners.auto.experts.whitened import Whitened, finds_replacement, run_whitened
from belated.learners.auto.features import dense_columns
from belated.learners.auto.features.dense_columns import DenseColumns
from belated.learners.auto.workspace import (
    PREDICT,
    RETRAIN,
    SKIP,
    SPREADING,
    TRAIN,
    TRAIN_LABEL,
    WHITENED,
    Workspace,
    trains,
)
from belated.learners.recovery.recovery import Recovery, recover, watch

FIRST_REPLAN = 256  # training targets
_MIN_CHANGE = 0.08  # relative, in a class's probability, for a wait to be worth training on
# Labels train at once but waits only now and then, which would favour the class that reports.
# So a wait trains as if it were this much longer: about half-way to its next turn.
_LOOKAHEAD = 1.15
_MIXERS_SEE_ALL, _THEN_ONE_IN = 32_768, 4  # rows; after that the mixers need only a sample


class Targets(State):
    uses_censoring: bool
    count: int = stored("count")  # training targets so far
    wait_share: float = stored("wait_share")  # the share of recent targets that came from waits
    correction_share: float = stored("correction_share")  # the same, for corrections
    replan_at: int = stored("replan_at", least=FIRST_REPLAN)  # the count for the next replan
    dense: DenseColumns = stored("dense")
    delays: DelayEstimator = stored("delays")
    recovery: Recovery = stored("recovery")
    whitened: Whitened = stored("whitened")  # the one expert of this pass: it reads `recovery`
    # 1 less the `after` of the row's last target, so that a new class, at 0, is still possible.
    ruled_out: F32 = stored("ruled_out", "row", "output")
    present: F32 = scratch("output")  # the likelihood of a wait, with no look ahead


@kernel
def prepare_steps(targets: Targets, batch: StepBatch, work: Workspace) -> int:
    """Fill the workspace until the batch ends or a replan is due. Returns where that is."""
    if work.prepared > batch.read:
        return work.prepared  # an interrupt came before the later passes had finished these
    for expert in range(work.claimed.size):
        work.claimed[expert] = batch.read
    for i in range(batch.read, batch.count):
        kind, delays = batch.kind[i], targets.delays
        if steps.is_observation(kind) and (
            targets.count >= targets.replan_at or dense_columns.is_full(targets.dense, batch, i)
        ):
            return i
        work.reassigned[i] = -1
        work.votes[SPREADING, i] = work.votes[WHITENED, i] = False
        if kind != steps.QUERY:
            watch(targets.recovery, batch, i)
        work.is_replaced[i] = finds_replacement(targets.whitened, targets.recovery, batch, i)
        if _needs_delays(kind):
            evidence.update(delays, batch.time[i], batch.classes, batch.default_class)
        work.action[i] = _read_step(targets, batch, work, i)
        if trains(work, i) and batch.importance[i] == 0.0:
            work.action[i] = SKIP
        work.width[i] = targets.dense.width
        if work.action[i] != SKIP:
            _write_inputs(targets, batch, work, i)
            run_whitened(targets.whitened, targets.recovery, batch, work, i, targets.count)
        if trains(work, i):
            _record_target(targets, batch, work, i)
        work.prepared = i + 1
    return batch.count


@inline_helper
def _needs_delays(kind: int) -> bool:
    """Not a plain label, which may be the first of a burst whose others are yet to come."""
    is_about_waits = kind == steps.WAIT or kind == steps.RELEASE
    return is_about_waits or kind == steps.OPEN or kind == steps.CORRECT


@inline_helper
def _read_step(targets: Targets, batch: StepBatch, work: Workspace, i: int) -> int:
    """Update the delays and the columns, write any target, and return the experts' action."""
    kind, row, label, delays = batch.kind[i], batch.row[i], steps.label(batch, i), targets.delays
    if steps.opens_row(batch, i):
        estimator.begin(delays, row, batch.time[i], 1.0, float(batch.importance[i]))
        for c in range(batch.classes):
            targets.ruled_out[row, c] = 0.0
    if steps.is_observation(kind):
        work.reassigned[i] = dense_columns.admit(targets.dense, batch, i)
    if steps.needs_answer(kind):
        return PREDICT
    if kind == steps.RECYCLE:
        for k in range(batch.start[i], batch.stop[i]):
            dense_columns.forget(targets.dense, batch.recycled[k])
    elif kind == steps.WAIT:
        # With no labels to balance them, the waits that were still to train would pull one way.
        # Where most rows stay silent, each says too little for that to matter.
        is_unbalanced = batch.default_class < 0 and evidence.is_down(delays, batch.time[i])
        is_evidence = targets.uses_censoring and evidence.may_tell(delays) and not is_unbalanced
        if is_evidence:
            return TRAIN if _write_wait(targets, batch, work, i, _LOOKAHEAD) > _MIN_CHANGE else SKIP
    elif kind == steps.DEFAULT and targets.uses_censoring:
        _write_wait(targets, batch, work, i, 1.0)  # the row stays at risk: a label may yet come
        return TRAIN_LABEL
    elif row >= 0 and kind != steps.REPEAT:
        label = -1 if steps.frees_row(kind) else label
        if kind == steps.CORRECT and _replaces_real_label(targets, batch, i):
            return _write_correction(targets, batch, work, i)
        estimator.end(delays, row, batch.time[i], label, kind == steps.HOLD)
        if steps.is_labelled(kind):
            for c in range(batch.classes):
                work.before[i, c], work.after[i, c] = 1.0 - targets.ruled_out[row, c], c == label
            return TRAIN if kind == steps.CORRECT else TRAIN_LABEL
    return SKIP


@inline_helper
def _replaces_real_label(targets: Targets, batch: StepBatch, i: int) -> bool:
    if targets.uses_censoring:
        return bool(targets.delays.waiting.position[batch.row[i]] == 0)
    previous = steps.previous_label(batch, i)
    return previous != batch.default_class and previous != steps.label(batch, i)


@helper
def _write_correction(targets: Targets, batch: StepBatch, work: Workspace, i: int) -> int:
    """A lone wrong label is undone by its opposite gradient. After many, the experts have adapted
    to them and that would overshoot, so the right label trains as if it were the first."""
    label, wrong = steps.label(batch, i), steps.previous_label(batch, i)
    estimator.correct(targets.delays, batch.row[i], wrong, label)
    work.upheaval[i] = upheaval = targets.correction_share**2
    for c in range(batch.classes):
        work.before[i, c], work.after[i, c] = 1.0 if c == wrong else upheaval, c == label
    return RETRAIN


@helper
def _write_wait(targets: Targets, batch: StepBatch, work: Workspace, i: int, ahead: float) -> float:
    """Write the target of a wait. Returns the largest relative change in a class's probability."""
    delays, row, now, present = targets.delays, batch.row[i], batch.time[i], targets.present
    age = estimator.age_at(delays, row, feed.watermark(delays.feed, now))
    at, later = estimator.age_bin(delays, age), estimator.age_bin(delays, ahead * age)
    if batch.kind[i] == steps.WAIT and not evidence.tells(delays, at):
        return 0.0
    evidence.likelihood(delays, row, now, at, batch.classes, present)
    evidence.likelihood(delays, row, now, later, batch.classes, work.after[i])
    for c in range(batch.classes):
        work.before[i, c] = 1.0 - targets.ruled_out[row, c]
        work.after[i, c] = min(max(work.after[i, c], 0.5 * present[c]), 2.0 * present[c])
    total_before, total_after = _marginals(targets, work, i, batch.classes)
    change = 0.0
    for c in range(batch.classes):
        change = max(change, abs(work.after[i, c] / total_after - work.before[i, c] / total_before))
    return change


@inline_helper
def _marginals(targets: Targets, work: Workspace, i: int, classes: int) -> tuple[float, float]:
    """The target's two likelihoods, averaged over the class rates."""
    before = after = 0.0
    for c in range(classes):
        before += targets.delays.prior[c] * work.before[i, c]
        after += targets.delays.prior[c] * work.after[i, c]
    return before, after


@inline_helper
def _write_inputs(targets: Targets, batch: StepBatch, work: Workspace, i: int) -> None:
    recovery, is_new = targets.recovery, steps.is_observation(batch.kind[i])
    work.recovered[i] = recover(recovery, batch, i)
    for k in range(work.recovered[i]):
        work.recovered_slot[i, k], work.recovered_value[i, k] = recovery.slot[k], recovery.value[k]
    dense_columns.write_row(targets.dense, batch, work, i, is_new, recovery.raw)
    for c in range(batch.classes):
        work.log_prior[i, c] = targets.delays.log_prior[c]
    effect = (4.0 / max(batch.classes, 2)) ** 2  # among many classes, a wait moves each less
    work.stability[i] = max(1.0 - effect * targets.wait_share, 0.0)
    work.dependence[i] = targets.delays.dependence
    is_sampled = scramble(np.uint64(batch.ordinal[i])) % np.uint64(_THEN_ONE_IN) == 0
    work.trains_mixers[i] = batch.ordinal[i] < _MIXERS_SEE_ALL or is_sampled


@inline_helper
def _record_target(targets: Targets, batch: StepBatch, work: Workspace, i: int) -> None:
    targets.count += 1
    targets.correction_share += ((work.action[i] == RETRAIN) - targets.correction_share) / 32
    is_wait = batch.kind[i] == steps.WAIT
    targets.wait_share += (is_wait - targets.wait_share) / min(10.0 + targets.count / 4, 4096.0)
    total_before, total_after = _marginals(targets, work, i, batch.classes)
    shift = largest = 0.0
    for c in range(batch.classes):
        targets.ruled_out[batch.row[i], c] = 1.0 - work.after[i, c]
        change = work.after[i, c] / total_after - work.before[i, c] / total_before
        shift += c * targets.delays.prior[c] * change
        largest = max(largest, abs(change))
    if batch.classes > 1:
        dense_columns.count_target(targets.dense, batch, i, shift, min(largest, 1.0))

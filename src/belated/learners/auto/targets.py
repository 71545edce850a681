"""The state of the first pass, and the training targets that it writes: see loss.py.

A row that is still unlabelled at age a is a censored observation, with the likelihood S(a | y, x).
"""

from belated.core import steps
from belated.core.arrays import F32
from belated.core.jit.compiled import helper, inline_helper
from belated.core.state import State, scratch, stored
from belated.core.steps import StepBatch
from belated.learners.auto.delay import estimator, evidence
from belated.learners.auto.delay.estimator import DelayEstimator
from belated.learners.auto.delay.pace import Pace
from belated.learners.auto.delay.polling import Polling
from belated.learners.auto.experts.whitened import Whitened
from belated.learners.auto.features import dense_columns
from belated.learners.auto.features.dense_columns import DenseColumns
from belated.learners.auto.workspace import RETRAIN, Workspace
from belated.learners.recovery.recovery import Recovery

FIRST_REPLAN = 256  # training targets


class Targets(State):
    uses_censoring: bool
    count: int = stored("count")  # training targets so far
    wait_share: float = stored("wait_share")  # the share of recent targets that came from waits
    correction_share: float = stored("correction_share")  # the same, for corrections
    replan_at: int = stored("replan_at", least=FIRST_REPLAN)  # the count for the next replan
    extra_rows: int = stored("extra_rows")  # that all train the mixers, since a class is rare
    dense: DenseColumns = stored("dense")
    delays: DelayEstimator = stored("delays")
    pace: Pace = stored("pace")
    polling: Polling = stored("polling")
    recovery: Recovery = stored("recovery")
    whitened: Whitened = stored("whitened")  # the one expert of this pass: it reads `recovery`
    # 1 less the `after` of the row's last target, so that a new class, at 0, is still possible.
    ruled_out: F32 = stored("ruled_out", "row", "output")
    scale_on_trial: float = scratch()  # the pace of the present step's row, whether in use or not
    present: F32 = scratch("output")  # the likelihood of a wait, with no look ahead


@helper
def write_correction(targets: Targets, batch: StepBatch, work: Workspace, i: int) -> int:
    """A lone wrong label is undone by its opposite gradient. After many, the experts have adapted
    to them and that would overshoot, so the right label trains as if it were the first."""
    label, wrong = work.label[i], steps.previous_label(batch, i)
    estimator.correct(targets.delays, batch.row[i], wrong, label)
    work.upheaval[i] = upheaval = targets.correction_share**2
    for c in range(work.classes):
        work.before[i, c], work.after[i, c] = 1.0 if c == wrong else upheaval, c == label
    return RETRAIN


@helper
def write_wait(
    targets: Targets, batch: StepBatch, work: Workspace, i: int, age: float, ahead: float
) -> float:
    """Write the target of a wait. Returns the largest relative change in a class's probability."""
    delays, row, now, present = targets.delays, batch.row[i], batch.time[i], targets.present
    evidence.likelihood(delays, row, now, age, work.classes, present)
    evidence.likelihood(delays, row, now, ahead * age, work.classes, work.after[i])
    for c in range(work.classes):
        work.before[i, c] = 1.0 - targets.ruled_out[row, c]
        work.after[i, c] = min(max(work.after[i, c], 0.5 * present[c]), 2.0 * present[c])
    total_before, total_after = _marginals(targets, work, i)
    change = 0.0
    for c in range(work.classes):
        change = max(change, abs(work.after[i, c] / total_after - work.before[i, c] / total_before))
    return change


@inline_helper
def has_trained(targets: Targets, row: int, classes: int) -> bool:
    """Whether a waiting row has been a target that favoured a class."""
    total = 0.0
    for c in range(classes):
        total += targets.ruled_out[row, c]
    return total > 0.0


@inline_helper
def _marginals(targets: Targets, work: Workspace, i: int) -> tuple[float, float]:
    """The target's two likelihoods, averaged over the class rates."""
    before = after = 0.0
    for c in range(work.classes):
        before += targets.delays.prior[c] * work.before[i, c]
        after += targets.delays.prior[c] * work.after[i, c]
    return before, after


@inline_helper
def record_target(targets: Targets, batch: StepBatch, work: Workspace, i: int) -> None:
    targets.count += 1
    targets.correction_share += ((work.action[i] == RETRAIN) - targets.correction_share) / 32
    is_wait = batch.kind[i] == steps.WAIT
    targets.wait_share += (is_wait - targets.wait_share) / min(10.0 + targets.count / 4, 4096.0)
    total_before, total_after = _marginals(targets, work, i)
    shift = largest = 0.0
    for c in range(work.classes):
        targets.ruled_out[batch.row[i], c] = 1.0 - work.after[i, c]
        change = work.after[i, c] / total_after - work.before[i, c] / total_before
        shift += c * targets.delays.prior[c] * change
        largest = max(largest, abs(change))
    if work.classes > 1:
        dense_columns.count_target(targets.dense, batch, i, shift, min(largest, 1.0))

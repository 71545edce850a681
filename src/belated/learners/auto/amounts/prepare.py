"""The first pass of a regression: that of the two classes, and then the amount's own target."""

import math

from belated.core import steps
from belated.core.jit.compiled import helper, kernel
from belated.core.state import State, stored
from belated.core.steps import AMOUNT, ATOM, StepBatch
from belated.learners.auto.amounts import selection, slopes, warp
from belated.learners.auto.amounts.slopes import Slopes
from belated.learners.auto.amounts.warp import Warp
from belated.learners.auto.features import dense_columns
from belated.learners.auto.prepare import must_replan, note_prepared, prepare_step
from belated.learners.auto.targets import Targets
from belated.learners.auto.workspace import (
    AMOUNT_OUTPUTS,
    LOCATION,
    RETRAIN,
    SCALE,
    SKIP,
    Workspace,
    claim_none,
    trains,
)

FARTHEST = 30.0  # in z
_IN_ENCODING = 0.2  # of a category: what one z counts for, beside the atom's 1


class Amounts(State):
    has_atom: bool = stored("has_atom")  # until then there is one class
    is_atom_new: bool  # the pass has just stopped at the first atom
    slopes: Slopes = stored("slopes")
    warp: Warp = stored("warp")


@kernel
def prepare_amounts(
    targets: Targets, amounts: Amounts, batch: StepBatch, work: Workspace, until: int
) -> int:
    """As `prepare_steps`. It stops at the first atom too, since later passes read `classes`."""
    if work.prepared <= batch.read:
        work.has_amounts, work.outputs = True, AMOUNT_OUTPUTS
        work.classes = 2 if amounts.has_atom or batch.default_class >= 0 else 1
        work.first = ATOM if work.classes > 1 else LOCATION
        claim_none(work, batch.read)
    first = max(work.prepared, batch.read)
    for i in range(first, until):
        label = steps.label(batch, i)
        if label >= work.classes:
            amounts.has_atom = amounts.is_atom_new = True
            return note_prepared(work, batch, i)
        kind = batch.kind[i]
        if (kind != steps.QUERY and warp.is_due(amounts.warp)) or must_replan(targets, batch, i):
            return note_prepared(work, batch, i)
        prepare_step(targets, batch, work, i)
        work.warp_level[i], work.delay_score[i], work.unseen[i] = amounts.warp.level, math.nan, 0.0
        if work.action[i] != SKIP:
            work.slopes[i] = slopes.evaluate(amounts.slopes, work, i)
        if trains(work, i):
            _write_amount(targets, amounts, batch, work, i)
        elif steps.needs_answer(kind):
            if batch.default_class >= 0:
                work.unseen[i] = selection.unseen(targets.delays, batch)
            if kind == steps.QUERY and batch.row[i] >= 0:
                waited = work.silent_for[i]
                work.delay_score[i] = selection.score(targets.delays, batch, waited, 0.5)
    return note_prepared(work, batch, max(first, until))


@helper
def _write_amount(
    targets: Targets, amounts: Amounts, batch: StepBatch, work: Workspace, i: int
) -> None:
    before, after, its, shift = work.before[i], work.after[i], amounts.warp, 0.0
    before[LOCATION] = before[SCALE] = 1.0
    after[LOCATION] = after[SCALE] = 0.0
    has_amount = work.label[i] == AMOUNT and batch.kind[i] != steps.WAIT
    replaces = work.action[i] == RETRAIN and steps.previous_label(batch, i) == AMOUNT
    replaces &= its.unit > 0.0
    if replaces:
        wrong = warp.forward(its, its.level, batch.previous[i])
        before[LOCATION], before[SCALE] = min(max(wrong, -FARTHEST), FARTHEST), work.upheaval[i]
        shift = min(max(wrong, -4.0), 4.0)
    if has_amount:
        if replaces:
            warp.replace(its, batch.previous[i], batch.target[i])
            z = warp.forward(its, its.level, batch.target[i])
        else:
            z = warp.add(its, batch.target[i])
        after[LOCATION], after[SCALE] = min(max(z, -FARTHEST), FARTHEST), 1.0
        shift -= min(max(z, -4.0), 4.0)  # the atom's class counts upwards, and it is seldom large
        # A held label's delay is not kept for a row that went to disk.
        is_timed = batch.sample_weight[i] > 0.0 or batch.kind[i] != steps.RELEASE
        if work.ends_wait[i] and work.trains_mixers[i] and is_timed:
            work.delay_score[i] = selection.score_of_label(targets.delays, batch, i)
    if shift != 0.0:
        share = 1.0 if work.classes == 1 and not replaces else 0.0
        dense_columns.count_target(targets.dense, batch, i, _IN_ENCODING * shift, share)

"""The last pass: three mixers in a row turn the experts' logits into the answer.

1. `instant` weighs the experts by their logits for a row just before they train on it, which are
   out of sample and always those of the present model.
2. `delayed` adds the neighbours and corrects that mix, by the logits that were given when the row
   came. It finds out an expert that is only good when labels have no delay.
3. `calibrator` rescales the result, and adds the shifts that recent residuals and answers suggest.

When a semi-supervised expert votes, it then gets its share of the answer: see shares.py.
"""

import math

from belated.core import steps
from belated.core.arrays import BOOL, F32, F64, I16
from belated.core.jit.compiled import helper, inline_helper, kernel, rare_helper
from belated.core.state import State, scratch, stored
from belated.core.steps import StepBatch
from belated.learners.auto.delay import row_set
from belated.learners.auto.delay.forecast import Forecast
from belated.learners.auto.experts.pool import Experts
from belated.learners.auto.mixing import (
    context,
    durations,
    mixer,
    offset,
    pending_accuracy,
    pending_hints,
    reporting,
    residuals,
    shares,
)
from belated.learners.auto.mixing.context import CONTEXTS, Context
from belated.learners.auto.mixing.mixer import Mixer
from belated.learners.auto.mixing.offset import Offset
from belated.learners.auto.mixing.pending_accuracy import PendingAccuracy
from belated.learners.auto.mixing.pending_hints import Hints
from belated.learners.auto.mixing.reporting import Reporting
from belated.learners.auto.mixing.residuals import GROUPS, SCALES, SHIFTS
from belated.learners.auto.mixing.shares import Shares
from belated.learners.auto.workspace import (
    EXPERTS,
    NEIGHBOURS,
    PREDICT,
    RETRAIN,
    Workspace,
    trains,
    uncommon_share,
)

_MAX_GAP = 12.0  # an expert's logits are clipped to this far below its highest
_INSTANT_BIAS_RATE, _DELAYED_BIAS_RATE = 0.03, 0.0005
_CORRECTIONS = 100.0  # in bulk, over which the mixers forget what they have learned
_RARE = 0.02  # the share of rows outside the commonest class, below which the level needs help
_COMMON = 0.2  # the same share, below which the mixers need a longer memory
_ENOUGH_RARE = 300.0  # such rows, after which the pull towards the class rates has halved
_WARM_UP = 12.0  # delays, after which the pull towards the class rates has halved
# The calibrator's inputs: the residuals' shifts, `delayed`'s mix less the log prior, the context.
_MIX, _INPUTS = SHIFTS, SHIFTS + 1 + CONTEXTS
SHIFT_UNIT = 1 / 1024  # of a logit, as a waiting row keeps them


class Stacking(State):
    uses_residuals: bool
    uses_context: bool
    instant: Mixer = stored("instant")
    delayed: Mixer = stored("delayed")
    calibrator: Mixer = stored("calibrator")
    shares: Shares = stored("shares")
    context: Context = stored("context")
    offset: Offset = stored("offset")
    hints: Hints = stored("hints")
    accuracy: PendingAccuracy = stored("accuracy")
    reporting: Reporting = stored("reporting")
    # An intercept for training only: the targets have another class mix than the stream has.
    instant_bias: F64 = stored("instant_bias", "output")
    delayed_bias: F64 = stored("delayed_bias", "output")
    mean_proba: F64 = stored("mean_proba", "output")  # of `delayed`, over recent rows
    rare_pull: float = stored("rare_pull")  # 1, or on its way there from 0 after a conversion
    # Answers before this tick rested on labels that have since been corrected in bulk.
    trusted_from: float = stored("trusted_from")

    logits: F32 = scratch("output", EXPERTS + 1)  # less the log prior; the last is `instant`'s mix
    pull: F32 = scratch("output")  # what `_pull_to_prior` added to the logits
    shifts: F32 = scratch("output", _INPUTS)
    base: F32 = scratch("output")
    proba: F64 = scratch("output")
    # The first three of those, as they were when each row was answered, less the first class's.
    row_logits: I16 = stored("row_logits", "row", "logit", EXPERTS + 1, least=-(2**15))
    row_pull: I16 = stored("row_pull", "row", "logit", least=-(2**15))
    row_shifts: I16 = stored("row_shifts", "row", "logit", _INPUTS, least=-(2**15))

    def start(self, experts: int) -> None:
        """Set the priors. So many `experts` share most of the weight; the class rates, the rest."""
        self.rare_pull = 1.0
        self.instant.start([0.8 / max(experts, 1)] * NEIGHBOURS, [0.2] * NEIGHBOURS)
        self.delayed.start([0.0] * EXPERTS + [1.0], [0.15] * (EXPERTS + 1))
        mean = [0.03] * SCALES + [0.0] * SCALES + [0.05] * SCALES * GROUPS + [0.0]
        deviation = [0.1] * SCALES + [0.3] * SCALES + [0.15] * SCALES * GROUPS + [0.05]
        self.calibrator.start(mean + [0.0] * CONTEXTS, deviation + [0.15] * CONTEXTS)


@kernel
def run_stacking(
    stack: Stacking,
    experts: Experts,
    forecast: Forecast,
    batch: StepBatch,
    work: Workspace,
    until: int,
) -> None:
    for i in range(take_steps(batch, work, until), until):
        mix_step(stack, experts.is_active, forecast, batch, work, i)


@inline_helper
def take_steps(batch: StepBatch, work: Workspace, until: int) -> int:
    """Mark the steps before `until` as read, and return the first that was not."""
    first, batch.read = batch.read, max(batch.read, until)
    if until == work.prepared:
        work.prepared = 0
    return first


@inline_helper
def mix_step(
    stack: Stacking, active: BOOL, forecast: Forecast, batch: StepBatch, work: Workspace, i: int
) -> None:
    kind, row, hints = batch.kind[i], batch.row[i], stack.hints
    if work.action[i] == PREDICT:
        if kind == steps.OPEN:
            pending_hints.advance(hints, batch.time[i])
        if work.is_replaced[i]:
            shares.restart(stack.shares)
        _answer(stack, active, batch, work, i)
        if kind == steps.OPEN:
            _store_inputs(stack, batch, work, i)
            pending_accuracy.note_answer(stack.accuracy, batch, work, i)
            pending_hints.note_answer(hints, batch, work, i, stack.proba)
        if forecast.reached.size > 0 or (kind == steps.QUERY and row >= 0):
            _answer_when(stack, forecast, batch, work, i)
    if work.polls[i] > 0:
        pending_hints.note_polls(hints, work, i)
    if work.trains_reporting[i] and hints.classes[row] > work.label[i]:
        answer = stack.accuracy.proba[row, : hints.classes[row]]
        elapsed = hints.latest_time - hints.first_time
        reporting.train(stack.reporting, forecast, batch, work, i, answer, elapsed)
    if trains(work, i):
        if work.action[i] == RETRAIN:
            _forget(stack, work.upheaval[i] / _CORRECTIONS, work.classes)
        if work.trains_mixers[i]:
            _train(stack, active, batch, work, i)
        pending_accuracy.note_target(stack.accuracy, batch, work, i, hints)
        if steps.is_labelled(kind) and (kind != steps.DEFAULT or work.ends_wait[i]):
            pending_hints.note_label(hints, batch, work, i)
    elif kind == steps.LABEL_FIRST:
        pending_hints.note_early_label(hints, work, i, row)
    elif kind == steps.RECYCLE:
        for k in range(batch.start[i], batch.stop[i]):
            residuals.forget(hints.residuals, batch.recycled[k])
            reporting.clear(stack.reporting.weights[batch.recycled[k]])
    elif kind == steps.REWEIGHT:
        hints.importance[row] = steps.sample_importance(batch, i)
    elif kind == steps.RECALL:
        hints.classes[row] = 0
    elif steps.is_labelled(kind) or steps.frees_row(kind) or kind in (steps.HOLD, steps.PARK):
        row_set.discard(stack.accuracy.pending, row)


@rare_helper
def _answer_when(
    stack: Stacking, forecast: Forecast, batch: StepBatch, work: Workspace, i: int
) -> None:
    """Allow for how long a pending row has waited, and answer any horizons and quantiles."""
    is_pending = batch.kind[i] == steps.QUERY and batch.row[i] >= 0
    proba, total = batch.proba[i], 0.0
    if forecast.is_duration:  # a row may have ended since the watermark, unreported
        waited = work.silent_for[i] if is_pending else -1.0
        durations.answer(forecast, batch, i, float(work.age_scale[i]), waited)
        return
    if is_pending:
        for c in range(work.classes):
            total += proba[c] * work.after[i, c]
        for c in range(work.classes):
            proba[c] *= work.after[i, c] / total
    if work.reassigned[i] >= 0:
        reporting.forget_column(stack.reporting, work.reassigned[i])
    waited = batch.age[i] if is_pending else -1.0
    if forecast.horizons.size > 0:
        reporting.answer(stack.reporting, forecast, batch, work, i, waited)


@inline_helper
def _gather(stack: Stacking, active: BOOL, work: Workspace, i: int, classes: int, n: int) -> None:
    """Write how far each of the first `n` experts departs from the class rates."""
    for expert in range(n):
        logits, top = work.logits[expert, i], -math.inf
        for c in range(classes):
            top = max(top, logits[c])
        for c in range(classes):
            departure = max(logits[c] - top, -_MAX_GAP) - work.log_prior[i, c]
            stack.logits[c, expert] = departure if active[expert] else 0.0


@helper
def _answer(stack: Stacking, active: BOOL, batch: StepBatch, work: Workspace, i: int) -> None:
    classes, logits, proba, log_prior = work.classes, stack.logits, stack.proba, work.log_prior[i]
    _gather(stack, active, work, i, classes, EXPERTS)
    for c in range(classes):
        total = 0.0
        for expert in range(NEIGHBOURS):
            total += stack.instant.weights[expert] * logits[c, expert]
        logits[c, EXPERTS], stack.base[c] = total, log_prior[c] + stack.delayed_bias[c]
    mixer.mix(stack.delayed, stack.base, logits, classes, proba)
    importance = float(batch.sample_weight[i]) if batch.kind[i] == steps.OPEN else 0.0
    _pull_to_prior(stack, log_prior, classes, importance)
    for c in range(classes):
        stack.base[c] = math.log(proba[c])
        for k in range(SHIFTS):
            stack.shifts[c, k] = 0.0
        stack.shifts[c, _MIX] = stack.base[c] - log_prior[c]
        context.read(stack.context, c, stack.shifts[c], _MIX + 1)
    if stack.uses_context and importance > 0.0:
        context.add(stack.context, stack.shifts, _MIX, classes)
    if stack.uses_residuals:
        hints = stack.hints
        residuals.read(hints.residuals, work.category[i], hints.tick, classes, stack.shifts)
    mixer.mix(stack.calibrator, stack.base, stack.shifts, classes, batch.proba[i])
    if shares.has_votes(work, i):
        shares.mix(stack.shares, work, i, classes, batch.proba[i])
    if offset.is_on(stack.offset) and not work.has_amounts:
        offset.answer_classes(stack.offset, batch, work, i)


@inline_helper
def _rarity(log_prior: F32, classes: int) -> float:
    """1, or up to 20 as nearly all rows are of one class."""
    commonest = -math.inf
    for c in range(classes):
        commonest = max(commonest, log_prior[c])
    return min(max(_RARE / max(-commonest, 1e-9), 1.0), 20.0)


@inline_helper
def _pull_to_prior(stack: Stacking, log_prior: F32, classes: int, importance: float) -> None:
    """Multiply `proba` by (prior / mean_proba) ** strength.

    That falls from 1 to 0 over the first delays, as the mixers get feedback to set the level by.
    Where all classes but one are rare, that takes until they have had some hundreds of rows.
    """
    proba, mean, tick = stack.proba, stack.mean_proba, stack.hints.tick
    strength = 1.0 / (1.0 + tick * tick / (_WARM_UP**2 * stack.hints.mean_square_delay + 1.0))
    rarity, total = _rarity(log_prior, classes), 0.0
    if rarity > 1.0:
        rare_rows = stack.hints.rows * _RARE / rarity
        share = stack.rare_pull * min(rarity - 1.0, 1.0)
        strength = max(strength, share / (1.0 + (rare_rows / _ENOUGH_RARE) ** 2))
    if importance > 0.0:
        stack.rare_pull = min(stack.rare_pull + 1 / 2048, 1.0)
    for c in range(classes):
        unpulled, stack.pull[c] = proba[c], 0.0
        if strength > 0.01 and mean[c] > 0.0:
            stack.pull[c] = strength * (log_prior[c] - math.log(mean[c]))
            proba[c] *= math.exp(stack.pull[c])
        total += proba[c]
        if importance > 0.0:
            window = min(1.0 + tick / 16.0, 256.0 * rarity) if mean[c] > 0.0 else 0.0
            mean[c] += (unpulled - mean[c]) / max(window / importance, 1.0)
    for c in range(classes):
        proba[c] /= total


@inline_helper
def _store_inputs(stack: Stacking, batch: StepBatch, work: Workspace, i: int) -> None:
    row = batch.row[i]
    for c in range(1, work.classes if work.trains_mixers[i] else 0):
        stack.row_pull[row, c - 1] = in_units(stack.pull[c] - stack.pull[0])
        for k in range(EXPERTS + 1):
            stack.row_logits[row, c - 1, k] = in_units(stack.logits[c, k] - stack.logits[0, k])
        for k in range(_INPUTS):
            stack.row_shifts[row, c - 1, k] = in_units(stack.shifts[c, k] - stack.shifts[0, k])


@inline_helper
def in_units(logit: float) -> int:
    return int(min(max(logit, -31.0), 31.0) / SHIFT_UNIT + math.copysign(0.5, logit))


@inline_helper
def _recall(kept: I16, classes: int, out: F32) -> None:
    for c in range(classes):
        for k in range(kept.shape[1]):
            out[c, k] = SHIFT_UNIT * kept[c - 1, k] if c else 0.0


@helper
def _forget(stack: Stacking, share: float, classes: int) -> None:
    """Wrong labels have also spoilt the logits that the mixers judged, which cannot be undone."""
    mixer.forget(stack.instant, share)
    mixer.forget(stack.delayed, share)
    mixer.forget(stack.calibrator, share)
    for c in range(classes):
        stack.delayed_bias[c] *= 1.0 - share
    if share * _CORRECTIONS > 0.9:
        stack.trusted_from = stack.hints.tick + 1e-6


@helper
def _train(stack: Stacking, active: BOOL, batch: StepBatch, work: Workspace, i: int) -> None:
    row, classes, before, after = batch.row[i], work.classes, work.before[i], work.after[i]
    is_unseen = classes > 1 and work.action[i] != RETRAIN  # no expert has trained on this row yet
    for c in range(classes):
        is_unseen &= before[c] == 1.0
    base, error, log_prior = stack.base, stack.proba, work.log_prior[i]
    importance = float(batch.importance[i])
    patience = min(max(_COMMON / max(uncommon_share(work, i), 1e-9), 1.0), 50.0)
    patience *= 5.0 - 4.0 * work.stability[i]
    stack.instant.patience = stack.delayed.patience = stack.calibrator.patience = patience
    if is_unseen:
        _gather(stack, active, work, i, classes, NEIGHBOURS)
        for c in range(classes):
            base[c] = log_prior[c] + stack.instant_bias[c]
        if shares.has_votes(work, i) and steps.is_labelled(batch.kind[i]):
            mixer.mix(stack.instant, base, stack.logits, classes, error)
            shares.train(stack.shares, work, i, classes, error, work.label[i], importance)
        mixer.train(stack.instant, base, stack.logits, before, after, classes, importance, error)
        for c in range(classes):
            stack.instant_bias[c] -= min(_INSTANT_BIAS_RATE * importance, 1.0) * error[c]
    known, weight = stack.hints.classes[row], steps.sample_importance(batch, i)
    weight *= pending_hints.relevance(stack.hints, row)
    weight *= 1.0 - work.upheaval[i] if work.action[i] == RETRAIN else 1.0
    is_trusted = stack.hints.answer_tick[row] >= stack.trusted_from
    if is_trusted and known > max(work.label[i], steps.previous_label(batch, i), 1):
        # The base has today's class rates, so that the experts are not blamed for an error in them.
        for c in range(known):
            base[c] = log_prior[c] + stack.delayed_bias[c]
            base[c] += SHIFT_UNIT * stack.row_pull[row, c - 1] if c else 0.0
        _recall(stack.row_logits[row], known, stack.logits)
        mixer.train(stack.delayed, base, stack.logits, before, after, known, weight, error)
        # The error of a rare class is small, and at the usual rate would never move its level.
        shifts, rate = stack.shifts, _DELAYED_BIAS_RATE * _rarity(log_prior, known)
        _recall(stack.row_shifts[row], known, shifts)
        for c in range(known):
            stack.delayed_bias[c] -= rate * weight * error[c]
            base[c] = log_prior[c] + shifts[c, _MIX]
        mixer.train(stack.calibrator, base, shifts, before, after, known, weight, error)
        if offset.is_on(stack.offset) and not work.has_amounts:
            answer = stack.accuracy.proba[row, :known]
            offset.train_classes(stack.offset, batch, work, i, answer, weight, patience)

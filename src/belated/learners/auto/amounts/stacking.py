"""The last pass of a regression: that of the two classes, and then the amount's own.

The location goes through three mixers, as a logit does. The scale has only the first, since
errors.py corrects it. The later two learn from answers as they were given, and so need the labels
to be a fair sample. As far as they are not, selection.py stands in for them.
"""

import math

from belated.core import steps
from belated.core.arrays import BOOL, F32, F64, I16, I32
from belated.core.jit.compiled import helper, inline_helper, kernel
from belated.core.state import State, scratch, stored
from belated.core.steps import AMOUNT, StepBatch
from belated.learners.auto.amounts import answers, errors, selection, tail
from belated.learners.auto.amounts.answers import Support
from belated.learners.auto.amounts.errors import Errors
from belated.learners.auto.amounts.selection import Selection
from belated.learners.auto.amounts.tail import Tail
from belated.learners.auto.amounts.warp import Warp, backward, forward
from belated.learners.auto.delay.forecast import Forecast
from belated.learners.auto.experts.pool import Experts
from belated.learners.auto.loss import LOCATION_CURVATURE, SCALE_CURVATURE, huber, scale_of
from belated.learners.auto.mixing import mixer, offset, residuals
from belated.learners.auto.mixing.mixer import Mixer
from belated.learners.auto.mixing.pending_hints import relevance
from belated.learners.auto.mixing.residuals import GROUPS, SCALES, SHIFTS, Residuals
from belated.learners.auto.mixing.stacking import (
    SHIFT_UNIT,
    Stacking,
    in_units,
    mix_step,
    take_steps,
)
from belated.learners.auto.workspace import (
    EXPERTS,
    LOCATION,
    NEIGHBOURS,
    PREDICT,
    RETRAIN,
    SCALE,
    Workspace,
    trains,
)

_ONE, _INSTANT = NEIGHBOURS, EXPERTS  # a mixer's inputs after the four experts: 1, and their mix
_DELAYED, _CALIBRATED, _SCALE, _LOW, _HIGH = range(5)  # of an answer; the last two bound its 80%
_FARTHEST_CORRECTION = 2.0  # in z
_IN_A_RUN = 0.7  # scales: the mean of the latest errors, beyond which they come from a shift
_FRESH = 0.4  # a fresh error's weight: it has none of the drift that the answers meet


class AmountResiduals(Residuals):
    """In units of the scale. They take the place of the second of two logits."""

    shared: F32 = stored("shared", 2, 2, SCALES, 2)
    by_category: F32 = stored("by_category", "slot", 2, SCALES, 2)


class AmountStacking(State):
    instant: Mixer = stored("instant")
    delayed: Mixer = stored("delayed")
    calibrator: Mixer = stored("calibrator")
    scale: Mixer = stored("scale")
    residuals: AmountResiduals = stored("residuals")
    errors: Errors = stored("errors")
    # Fresh errors, but for those in a run. The mean of bent amounts goes by these, since the errors
    # that a shift of level leaves in `errors` would multiply it.
    calm: Errors = stored("calm")
    run: float = stored("run")  # the mean of the latest fresh errors
    tail: Tail = stored("tail")
    selection: Selection = stored("selection")
    support: Support = stored("support")
    labels: int = stored("labels")
    usual_log_scale: float = stored("usual_log_scale")
    mean_chance: float = stored("mean_chance")
    chance_weight: float = stored("chance_weight")
    # The mean error over about one delay, and its square over what chance would make it.
    common_error: float = stored("common_error")
    design_effect: float = stored("design_effect")

    locations: F32 = scratch(EXPERTS + 1)
    log_scales: F32 = scratch(EXPERTS)
    shifts: F32 = scratch(2, SHIFTS)
    # As they were when each row was answered.
    row_locations: F32 = stored("row_locations", "row", EXPERTS + 1)
    row_shifts: I16 = stored("row_shifts", "row", SHIFTS, least=-(2**15))
    row_answer: F32 = stored("row_answer", "row", 5)
    row_level: F64 = stored("row_level", "row")
    row_version: I32 = stored("row_version", "row", least=-1)  # of the warp; -1 if not answered

    def start(self, experts: int) -> None:
        each = 1 / max(experts, 1)
        self.instant.start([each] * NEIGHBOURS + [0.0], [0.1] * EXPERTS)
        self.scale.start([0.7 * each] * NEIGHBOURS + [0.0], [0.04] * EXPERTS)
        self.delayed.start([0.0] * EXPERTS + [1.0], [0.15] * (EXPERTS + 1))
        mean = [0.03] * SCALES + [0.0] * SCALES + [0.0] * SCALES * GROUPS
        self.calibrator.start(mean, [0.05] * 2 * SCALES + [0.035] * SCALES * GROUPS)


@kernel
def mix_amounts(
    own: AmountStacking,
    warp: Warp,
    stack: Stacking,
    experts: Experts,
    forecast: Forecast,
    batch: StepBatch,
    work: Workspace,
    until: int,
) -> None:
    for i in range(take_steps(batch, work, until), until):
        mix_step(stack, experts.is_active, forecast, batch, work, i)
        if steps.opens_row(batch, i) or batch.kind[i] == steps.RECALL:
            own.row_version[batch.row[i]] = -1
        if work.action[i] == PREDICT:
            _gather(own, experts.is_active, work, i)
            _answer(own, warp, stack, forecast.levels, batch, work, i)
            if offset.is_on(stack.offset):
                offset.answer_amount(stack.offset, batch, i)
        elif trains(work, i):
            if offset.is_on(stack.offset):
                _train_offset(stack, batch, i)
            if work.before[i, SCALE] < 1.0:
                _take_back(own, warp, stack, batch, i)
            if work.after[i, SCALE] > 0.0:
                _train(own, warp, stack, experts.is_active, batch, work, i)
        elif batch.kind[i] == steps.RECYCLE:
            for k in range(batch.start[i], batch.stop[i]):
                residuals.forget(own.residuals, batch.recycled[k])


@inline_helper
def _train_offset(stack: Stacking, batch: StepBatch, i: int) -> None:
    """Not on a wait. Until the first rows time out, the labels of a silent stream are no sample."""
    row, kind = batch.row[i], batch.kind[i]
    stack.offset.has_defaults |= kind == steps.DEFAULT
    is_fair = batch.default_class < 0 or stack.offset.has_defaults
    if is_fair and kind != steps.WAIT and stack.hints.classes[row] > 0:
        weight = relevance(stack.hints, row) * steps.sample_importance(batch, i)
        offset.train_amount(stack.offset, row, batch.target[i], weight)


@inline_helper
def _gather(own: AmountStacking, active: BOOL, work: Workspace, i: int) -> None:
    for expert in range(NEIGHBOURS):
        own.locations[expert] = work.logits[expert, i, LOCATION] if active[expert] else 0.0
        own.log_scales[expert] = work.logits[expert, i, SCALE] if active[expert] else 0.0
    own.locations[_ONE] = own.log_scales[_ONE] = 1.0
    own.locations[_INSTANT] = mixer.dot(own.instant, own.locations)


@helper
def _answer(
    own: AmountStacking,
    warp: Warp,
    stack: Stacking,
    levels: F64,
    batch: StepBatch,
    work: Workspace,
    i: int,
) -> None:
    if own.labels == 0:
        batch.proba[i, 0] = batch.atom if stack.hints.labels > 0 else math.nan
        for k in range(levels.size):
            batch.quantiles[i, k] = batch.proba[i, 0]
        return
    for k in range(SHIFTS):
        own.shifts[1, k] = 0.0
    if stack.uses_residuals:
        residuals.read(own.residuals, work.category[i], stack.hints.tick, 2, own.shifts)
    fresh, delayed = float(own.locations[_INSTANT]), mixer.dot(own.delayed, own.locations)
    scale, fair = scale_of(mixer.dot(own.scale, own.log_scales)), own.selection
    location = delayed + scale * mixer.dot(own.calibrator, own.shifts[1])
    place = errors.place_of(location + fair.share * (fresh - location))
    if batch.kind[i] == steps.OPEN:
        answer = own.row_answer[batch.row[i]]
        answer[_DELAYED], answer[_CALIBRATED], answer[_SCALE] = delayed, location, scale
        _store_inputs(own, warp, batch.row[i], work, i)
    shift = scale * (fair.intercept + fair.slope * fresh)
    shift = min(max(shift, -_FARTHEST_CORRECTION), _FARTHEST_CORRECTION)
    location += fair.share * (fresh + shift - location)
    scale *= 1.0 + fair.share * fair.widening
    if batch.kind[i] == steps.OPEN:
        answer = own.row_answer[batch.row[i]]
        answer[_LOW] = location + scale * errors.quantile(own.errors, place, 0.1)
        answer[_HIGH] = location + scale * errors.quantile(own.errors, place, 0.9)
    elif not math.isnan(work.delay_score[i]):
        location += scale * selection.shift_by_wait(fair, fresh, float(work.delay_score[i]))
    chance = _chance(own, batch, work, i) if batch.default_class >= 0 else batch.proba[i, AMOUNT]
    row = chance, location, scale, work.warp_level[i], fair.share
    answers.write(own.support, warp, own.errors, levels, batch, i, row, place)
    shape = own.calm if warp.knee else own.errors
    mean = answers.mean(own.support, warp, shape, row, place, own.tail.mean)
    batch.proba[i, 0] = chance * mean + (1.0 - chance) * batch.atom


@inline_helper
def _chance(own: AmountStacking, batch: StepBatch, work: Workspace, i: int) -> float:
    """The chance of an amount, if the atom is silent. The mixers overrate the class that reports,
    and the mean rests on this rate. So it is held to the delay curves' rate, over the same rows."""
    chance, rate = batch.proba[i, AMOUNT], math.exp(work.log_prior[i, AMOUNT])
    if batch.kind[i] == steps.OPEN and batch.sample_weight[i] > 0.0:
        weight = batch.sample_weight[i] * (batch.ordinal[i] + 256.0)
        own.chance_weight += weight
        own.mean_chance += (chance - own.mean_chance) * weight / own.chance_weight
    ratio = min(max(rate * (1.0 + work.unseen[i]) / (own.mean_chance + 1e-12), 0.5), 2.0)
    return float(min(ratio * chance, 0.5 + 0.5 * chance))


@inline_helper
def _store_inputs(own: AmountStacking, warp: Warp, row: int, work: Workspace, i: int) -> None:
    own.row_version[row], own.row_level[row] = warp.version, work.warp_level[i]
    if work.trains_mixers[i]:
        for k in range(EXPERTS + 1):
            own.row_locations[row, k] = own.locations[k]
        for k in range(SHIFTS):
            own.row_shifts[row, k] = in_units(own.shifts[1, k])


@helper
def _take_back(own: AmountStacking, warp: Warp, stack: Stacking, batch: StepBatch, i: int) -> None:
    """A corrected amount. Its pull on the mixers was bounded, and is left to fade."""
    row, wrong = batch.row[i], batch.previous[i]
    answers.count(own.support, wrong, -1)
    if own.row_version[row] == warp.version:
        answer = own.row_answer[row]
        weight = relevance(stack.hints, row) * steps.sample_importance(batch, i)
        r = (forward(warp, own.row_level[row], wrong) - answer[_CALIBRATED]) / answer[_SCALE]
        errors.add(own.errors, answer[_CALIBRATED], r, -weight)
        if abs(r) > tail.FAR:
            tail.take_back(own.tail)


@helper
def _train(
    own: AmountStacking,
    warp: Warp,
    stack: Stacking,
    active: BOOL,
    batch: StepBatch,
    work: Workspace,
    i: int,
) -> None:
    hints = stack.hints
    answers.count(own.support, batch.target[i], 1)
    answers.stretch(own.support, work.after[i, LOCATION])
    own.labels += 1
    if work.trains_mixers[i]:
        _gather(own, active, work, i)
        _train_mean(own, warp, batch, work, i)
        if work.action[i] != RETRAIN:
            _train_on_fresh(own, work.after[i, LOCATION], work.delay_score[i], batch.importance[i])
    if own.row_version[batch.row[i]] == warp.version:
        _train_on_answer(own, warp, stack, batch, work, i)
    if errors.is_due(own.errors) or own.labels < 32:
        errors.refresh(own.errors, hints.mean_delay, max(own.design_effect, 1.0))
    if errors.is_due(own.calm) or own.labels < 32:
        errors.refresh(own.calm, hints.mean_delay, 1.0)
    if own.labels % 16 == 0:
        selection.refresh(own.selection, hints.tick / math.sqrt(hints.mean_square_delay + 1.0))


@inline_helper
def _train_mean(own: AmountStacking, warp: Warp, batch: StepBatch, work: Workspace, i: int) -> None:
    location, scale = own.locations[_INSTANT], scale_of(mixer.dot(own.scale, own.log_scales))
    r, fair = (work.after[i, LOCATION] - location) / scale, own.selection
    weight, excess, least = batch.importance[i] / (1.0 + (own.run / _IN_A_RUN) ** 16), 0.0, 0.0
    if work.action[i] != RETRAIN:
        own.run += (huber(r)[0] - own.run) / 8
    elif work.before[i, SCALE] < 1.0:
        wrong = (work.before[i, LOCATION] - location) / scale
        errors.add(own.calm, location, 0.0 if abs(wrong) > tail.FAR else wrong, -weight)
    if abs(r) > tail.FAR and weight > 0.5 * batch.importance[i]:
        level, ends = work.warp_level[i], (own.support.lowest, own.support.highest)
        middle = backward(warp, level, location, ends)
        excess = batch.target[i] - middle
        least = abs(backward(warp, level, location + scale, ends) - middle)
    tail.add(own.tail, excess, least, weight)
    r = 0.0 if abs(r) > tail.FAR else r + fair.share * (selection.centred(fair, location, r) - r)
    errors.add(own.calm, location, r, weight)


@inline_helper
def _train_on_fresh(own: AmountStacking, z: float, delay_score: float, weight: float) -> None:
    """On what the experts say just before they learn the amount."""
    location, log_scale = own.locations[_INSTANT], mixer.dot(own.scale, own.log_scales)
    own.usual_log_scale += (log_scale - own.usual_log_scale) / min(own.labels, 256)
    scale, fair, fresh = scale_of(log_scale), own.selection, _FRESH * weight
    _descend(own, own.instant, own.locations, z, scale, fresh)
    pull = huber((location - z) / scale)[1]
    mixer.descend(own.scale, own.log_scales, fresh * pull, fresh * SCALE_CURVATURE)
    if not math.isnan(delay_score):
        r = min(max((z - location) / scale, -8.0), 8.0)
        if fair.share > 0.0:
            centred = selection.centred(fair, location, r)
            errors.add(own.errors, location, centred, weight * fair.share)
        selection.add(fair, location, r, delay_score, weight)


@inline_helper
def _train_on_answer(
    own: AmountStacking, warp: Warp, stack: Stacking, batch: StepBatch, work: Workspace, i: int
) -> None:
    row, hints, recent = batch.row[i], stack.hints, own.residuals
    answer, z = own.row_answer[row], forward(warp, own.row_level[row], batch.target[i])
    scale, weight = float(answer[_SCALE]), steps.sample_importance(batch, i)
    errors.note_coverage(own.errors, answer[_LOW] <= z <= answer[_HIGH], weight, hints.mean_delay)
    weight *= relevance(hints, row)
    if not math.isnan(work.delay_score[i]):
        error = min(max((z - answer[_DELAYED]) / scale, -4.0), 4.0)
        selection.add_answered(own.selection, error, float(work.delay_score[i]), weight)
    weight *= 1.0 - own.selection.share
    errors.add(own.errors, answer[_CALIBRATED], (z - answer[_CALIBRATED]) / scale, weight)
    r = (z - answer[_DELAYED]) / scale
    recent.residual[1], recent.information[1] = weight * min(max(r, -4.0), 4.0), weight
    for k in range(SCALES):
        recent.decay_rate[0, k] = hints.residuals.decay_rate[0, k]
    residuals.add(recent, hints.category[row], hints.tick, hints.tick - hints.answer_tick[row], 2)
    # The errors of one delay's rows go together, and so tell the mixers less than their number.
    span = min(max(hints.mean_delay, 16.0), 1.0 + own.labels / 4)
    own.common_error += (huber(r)[0] - own.common_error) / span
    effect = 2.0 * span * own.common_error**2
    own.design_effect += (effect - own.design_effect) / min(16.0 * span, 1.0 + own.labels / 2)
    if work.trains_mixers[i]:
        weight /= max(own.design_effect, 1.0)
        _descend(own, own.delayed, own.row_locations[row], z, scale, weight)
        shifts = own.shifts[1]
        for k in range(SHIFTS):
            shifts[k] = SHIFT_UNIT * own.row_shifts[row, k]
        pull = huber(mixer.dot(own.calibrator, shifts) - r)[0]
        mixer.descend(own.calibrator, shifts, weight * pull, weight * LOCATION_CURVATURE)


@helper
def _descend(
    own: AmountStacking, its: Mixer, locations: F32, z: float, scale: float, weight: float
) -> None:
    """A row counts as 1 / scale, not as its square, or a few quiet rows would decide all."""
    weight /= scale_of(own.usual_log_scale)
    pull = huber((mixer.dot(its, locations) - z) / scale)[0]
    mixer.descend(its, locations, weight * pull, weight * LOCATION_CURVATURE / scale)

"""The first pass: writes each row densely, updates the delays, and decides what to train on."""

import math

import numpy as np

from belated.core import steps
from belated.core.jit.compiled import helper, inline_helper, kernel, rare_helper
from belated.core.random import scramble
from belated.core.steps import StepBatch
from belated.learners.auto.delay import (
    curves,
    due,
    estimator,
    evidence,
    feed,
    pace,
    polling,
    row_set,
    trials,
)
from belated.learners.auto.delay.estimator import is_waiting
from belated.learners.auto.delay.forecast import horizons_passed, interval_of
from belated.learners.auto.experts.whitened import finds_replacement, run_whitened
from belated.learners.auto.features import dense_columns
from belated.learners.auto.loss import first_output
from belated.learners.auto.targets import (
    Targets,
    has_trained,
    record_target,
    write_correction,
    write_wait,
)
from belated.learners.auto.workspace import (
    PREDICT,
    SKIP,
    SPREADING,
    TRAIN,
    TRAIN_LABEL,
    WHITENED,
    Workspace,
    claim_none,
    trains,
    uncommon_share,
)
from belated.learners.recovery.recovery import recover, watch

_MIN_CHANGE = 0.08  # relative, in a class's probability, for a wait to be worth training on
# Labels train at once but waits only now and then, which would favour the class that reports.
# So a wait trains as if it were this much longer: about as long as at its next turn.
_LOOKAHEAD = 1.25
_MIXERS_SEE_ALL, _THEN_ONE_IN = 32_768, 4  # rows; after that the mixers need only a sample
# They go on seeing all until so many are outside the commonest class, and with a default label:
_ENOUGH_UNCOMMON, _ENOUGH_SILENT = 6144, 262_144
_NEARLY = 0.9  # of the time-out, since rows age by a watermark that may lag behind the clock
_OUTDATED = 1 / 16  # the weight left to old counts, when ages are scaled in a new way


@kernel
def prepare_steps(targets: Targets, batch: StepBatch, work: Workspace, until: int) -> int:
    """Fill the workspace up to `until`, or until Python has work to do. Returns where that is."""
    if work.prepared <= batch.read:  # or the later passes are still on earlier steps
        forecast = targets.delays.forecast
        work.classes = work.outputs = forecast.edges.size if forecast.is_duration else batch.classes
        work.first = first_output(work.classes)
        claim_none(work, batch.read)
    i = max(work.prepared, batch.read)
    while i < until and not must_replan(targets, batch, i):
        prepare_step(targets, batch, work, i)
        i += 1
    return note_prepared(work, batch, i)


@inline_helper
def note_prepared(work: Workspace, batch: StepBatch, stop: int) -> int:
    """Only at the end, since the other core reads this cache line."""
    work.prepared = stop if stop > batch.read else 0
    return stop


@inline_helper
def must_replan(targets: Targets, batch: StepBatch, i: int) -> bool:
    return steps.is_observation(batch.kind[i]) and (
        targets.count >= targets.replan_at
        or targets.delays.forecast.is_due
        or dense_columns.is_full(targets.dense, batch, i)
    )


@inline_helper
def prepare_step(targets: Targets, batch: StepBatch, work: Workspace, i: int) -> None:
    kind = batch.kind[i]
    work.reassigned[i], work.polls[i], work.label[i] = -1, 0, steps.label(batch, i)
    work.votes[SPREADING, i] = work.votes[WHITENED, i] = False
    work.ends_wait[i] = work.trains_reporting[i] = False
    if kind != steps.QUERY:
        watch(targets.recovery, batch, i)
    work.is_replaced[i] = finds_replacement(targets.whitened, targets.recovery, batch, work, i)
    if _needs_delays(kind):
        evidence.update(targets.delays, batch, i, _reporting(batch, work))
    work.action[i] = _read_step(targets, batch, work, i)
    if trains(work, i) and batch.importance[i] == 0.0:
        work.action[i] = SKIP
    work.width[i] = targets.dense.width
    if work.action[i] != SKIP:
        run_whitened(targets.whitened, targets.recovery, batch, work, i, targets.count)
    if trains(work, i):
        record_target(targets, batch, work, i)


@inline_helper
def _reporting(batch: StepBatch, work: Workspace) -> int:
    """The classes that the delay curves tell apart."""
    return work.classes if work.has_amounts else batch.classes


@inline_helper
def _needs_delays(kind: int) -> bool:
    """Not a plain label, which may be the first of a burst whose others are yet to come."""
    is_about_waits = kind == steps.WAIT or kind == steps.RELEASE
    return is_about_waits or kind == steps.OPEN or kind == steps.CORRECT


@inline_helper
def _read_step(targets: Targets, batch: StepBatch, work: Workspace, i: int) -> int:
    """Update the delays and the columns, write any row and target, and return the action."""
    kind, row, delays = batch.kind[i], batch.row[i], targets.delays
    if steps.opens_row(batch, i) or kind == steps.RECALL:
        opened = batch.time[i] - batch.age[i]
        if kind == steps.RECALL:
            estimator.recall(delays, row, opened, math.isnan(batch.previous[i]))
        else:
            estimator.begin(delays, row, opened, float(batch.sample_weight[i]))
        for c in range(work.classes):
            targets.ruled_out[row, c] = 0.0
        for k in range(delays.forecast.passed.shape[1]):
            delays.forecast.passed[row, k] = 0
    if steps.needs_answer(kind):
        _read_question(targets, batch, work, i)
        return PREDICT
    if steps.is_labelled(kind):
        return _read_label(targets, batch, work, i)
    if kind == steps.WAIT:
        if math.isnan(batch.previous[i]):
            return _read_wait(targets, batch, work, i)
        return _withdraw(targets, batch, work, i)
    action = SKIP
    if kind == steps.RECYCLE:
        for k in range(batch.start[i], batch.stop[i]):
            dense_columns.forget(targets.dense, batch.recycled[k])
            pace.forget_slot(targets.pace, batch.recycled[k])
    elif kind == steps.LABEL_FIRST:
        for c in range(work.classes):
            work.log_prior[i, c] = delays.log_prior[c]
        if not delays.forecast.is_duration:  # whose length only the features will tell
            _end_wait(targets, batch, i, work.label[i])
    elif kind == steps.HOLD:
        targets.polling.is_catching_up = True
        _end_wait(targets, batch, i, work.label[i])
    elif kind == steps.REWEIGHT:
        estimator.reweigh(delays, row, float(batch.sample_weight[i]))
    elif kind == steps.NOTICE and batch.notice[i] == steps.UNSAMPLED:
        label, waiting = steps.previous_label(batch, i), delays.waiting.count
        if label < _reporting(batch, work):  # the feed is alive
            feed.note_label(delays.feed, label, batch.time[i], delays.rows, waiting, False)
    elif steps.frees_row(kind) or kind == steps.PARK:
        is_censored = delays.forecast.is_duration and kind == steps.DROP and work.label[i] < 0
        if is_censored and targets.uses_censoring and is_waiting(delays, row):
            _write_inputs(targets, batch, work, i)
            age = min(batch.age[i], evidence.silent_for(delays, row, batch.time[i]))
            action = TRAIN if write_wait(targets, batch, work, i, age, 1.0) > 0.0 else SKIP
        _end_wait(targets, batch, i, -1)
    return action


@inline_helper
def _read_question(targets: Targets, batch: StepBatch, work: Workspace, i: int) -> None:
    kind, row, now, delays = batch.kind[i], batch.row[i], batch.time[i], targets.delays
    if kind != steps.QUERY:
        work.reassigned[i] = dense_columns.admit(targets.dense, batch, i)
        if work.reassigned[i] >= 0:
            pace.forget_column(targets.pace, work.reassigned[i])
            due.forget_column(targets.pace.due, work.reassigned[i])
    _write_inputs(targets, batch, work, i)
    if kind == steps.OPEN and targets.polling.is_on:
        targets.polling.is_catching_up = False
        row_set.add(targets.polling.rows, row)
        if evidence.may_tell(delays):
            polling.take_turns(targets.polling, delays, work, i, now)
    elif kind == steps.QUERY and row >= 0:
        # The caller vouches for any silence beyond the clock; before it, only the watermark does.
        age = max(batch.age[i] - (now - feed.watermark(delays.feed, now)), 0.0)
        work.silent_for[i] = age = age if is_waiting(delays, row) else 0.0
        evidence.likelihood(delays, row, now, age, work.classes, work.after[i])


@inline_helper
def _read_wait(targets: Targets, batch: StepBatch, work: Workspace, i: int) -> int:
    row, now, delays = batch.row[i], batch.time[i], targets.delays
    polling.catch_up(targets.polling, delays, work, i, row, now)
    # With no labels to balance them, the waits that were still to train would pull one way.
    # Where most rows stay silent, each says too little for that to matter.
    is_unbalanced = batch.default_class < 0 and evidence.is_down(delays, now)
    # What a row's wait taught is taken back once waits prove to say nothing.
    is_taken_back = not evidence.may_tell(delays) and has_trained(targets, row, work.classes)
    is_evidence = targets.uses_censoring and evidence.may_tell(delays) and not is_unbalanced
    if not (is_evidence or is_taken_back) and delays.forecast.passed.size == 0:
        return SKIP
    age, scale = evidence.silent_for(delays, row, now), delays.age_scale[row]
    is_evidence = is_taken_back or (is_evidence and evidence.tells(delays, row, age))
    is_news = is_evidence and write_wait(targets, batch, work, i, age, _LOOKAHEAD) > _MIN_CHANGE
    if is_waiting(delays, row):
        _pass_horizons(targets, batch, work, i, age)
    if is_news or work.trains_reporting[i]:
        _write_inputs(targets, batch, work, i)
    if is_news and delays.age_scale[row] != scale:
        is_news = write_wait(targets, batch, work, i, age, _LOOKAHEAD) > _MIN_CHANGE
    return TRAIN if is_news else SKIP


@rare_helper
def _withdraw(targets: Targets, batch: StepBatch, work: Workspace, i: int) -> int:
    """Take back the waits of a row that has stood for others on disk: its label will not."""
    if not has_trained(targets, batch.row[i], work.classes):
        return SKIP
    _write_inputs(targets, batch, work, i)
    for c in range(work.classes):
        work.before[i, c], work.after[i, c] = 1.0 - targets.ruled_out[batch.row[i], c], 1.0
    return TRAIN


@inline_helper
def _read_label(targets: Targets, batch: StepBatch, work: Workspace, i: int) -> int:
    kind, row, label, delays = batch.kind[i], batch.row[i], work.label[i], targets.delays
    _write_inputs(targets, batch, work, i)
    # A row that takes the default stays at risk, since a label may yet come.
    stays_at_risk = targets.uses_censoring or targets.polling.is_on
    if kind == steps.DEFAULT and stays_at_risk:
        if not 0.0 < delays.timeout <= _NEARLY * batch.age[i]:
            delays.timeout = _NEARLY * batch.age[i]
        age = evidence.silent_for(delays, row, batch.time[i])
        work.ends_wait[i] = not targets.polling.is_on
        _pass_horizons(targets, batch, work, i, age)
        if targets.uses_censoring:
            write_wait(targets, batch, work, i, age, 1.0)
            return TRAIN_LABEL
    elif kind == steps.CORRECT and _replaces_real_label(targets, batch, i, stays_at_risk):
        return write_correction(targets, batch, work, i)
    elif is_waiting(delays, row) or kind == steps.RELEASE:
        work.ends_wait[i] = True
        _pass_horizons(targets, batch, work, i, batch.age[i])
        _end_wait(targets, batch, i, label)
        if delays.opened[row] > 0.0 and work.trains_mixers[i] and batch.importance[i] > 0.0:
            _train_pace(targets, batch, work, i)
    if delays.forecast.is_duration:
        label = work.label[i] = interval_of(delays.forecast, batch.age[i])
    for c in range(work.classes):
        work.before[i, c], work.after[i, c] = 1.0 - targets.ruled_out[row, c], c == label
    return TRAIN if kind == steps.CORRECT else TRAIN_LABEL


@helper
def _end_wait(targets: Targets, batch: StepBatch, i: int, label: int) -> None:
    row, delays = batch.row[i], targets.delays
    duration = batch.age[i] if delays.forecast.is_duration else math.nan
    estimator.end(delays, row, batch.time[i], label, batch.kind[i] == steps.HOLD, duration)
    row_set.discard(targets.polling.rows, row)


@helper
def _train_pace(targets: Targets, batch: StepBatch, work: Workspace, i: int) -> None:
    delay, label, dense = targets.delays.opened[batch.row[i]], work.label[i], targets.dense
    delays = targets.delays
    if not pace.is_news(targets.pace, delay, batch.time[i]):
        return
    expected = pace.train(targets.pace, batch, work, i, delay, label)
    scale, is_proven = targets.scale_on_trial, targets.pace.due.slot[0] >= 0
    classes = _reporting(batch, work)
    if trials.judge(delays.trials, delay, scale, is_proven, expected, label, classes):
        estimator.drop_pace(delays)
    elif not is_proven and estimator.overstates(delays, batch.default_class, batch.has_amounts):
        trials.reject_pace(delays.trials)
        estimator.drop_pace(delays)
    if due.is_sampled(targets.pace.due):
        due.score(targets.pace.due, dense.index, batch, i, delay, label)
        if due.choose(targets.pace.due, dense.index, dense.slot, label):
            pace.restart(targets.pace)
            trials.fade(delays.trials, _OUTDATED)
            # Not beside rows that never report: they would pass for a mass of slow ones.
            if batch.default_class < 0:
                curves.fade(delays.baseline, _OUTDATED)


@inline_helper
def _pass_horizons(targets: Targets, batch: StepBatch, work: Workspace, i: int, age: float) -> None:
    """Note how many horizons the row had outlasted when it last trained, and has now."""
    forecast, row = targets.delays.forecast, batch.row[i]
    if forecast.passed.size > 0:
        before, after = forecast.passed[row, 0], horizons_passed(forecast, age)
        work.passed[i, 0] = before
        work.passed[i, 1] = forecast.passed[row, 0] = max(before, after)
        work.trains_reporting[i] = after > before or work.ends_wait[i]


@inline_helper
def _replaces_real_label(targets: Targets, batch: StepBatch, i: int, stays_at_risk: bool) -> bool:
    if stays_at_risk:
        return not is_waiting(targets.delays, batch.row[i])
    previous = steps.previous_label(batch, i)
    return previous != batch.default_class and batch.previous[i] != batch.target[i]


@helper
def _write_inputs(targets: Targets, batch: StepBatch, work: Workspace, i: int) -> None:
    """Write the row, and bring its pace up to date if it still waits."""
    kind, row, recovery, delays = batch.kind[i], batch.row[i], targets.recovery, targets.delays
    work.recovered[i], work.width[i] = recover(recovery, batch, i), targets.dense.width
    for k in range(work.recovered[i]):
        work.recovered_slot[i, k], work.recovered_value[i, k] = recovery.slot[k], recovery.value[k]
    dense_columns.write_row(targets.dense, batch, work, i, steps.is_observation(kind), recovery.raw)
    targets.scale_on_trial = pace.age_scale(targets.pace, batch, work, i, kind == steps.OPEN)
    work.age_scale[i] = 1.0 if delays.trials.rejects_pace else targets.scale_on_trial
    if kind != steps.QUERY and is_waiting(delays, row):
        delays.age_scale[row] = work.age_scale[i]
    for c in range(work.classes):
        work.log_prior[i, c] = delays.log_prior[c]
    effect = (4.0 / max(work.classes, 2)) ** 2  # among many classes, a wait moves each less
    work.stability[i] = max(1.0 - effect * targets.wait_share, 0.0)
    work.dependence[i] = 1.0 if delays.forecast.is_duration else delays.marginal.dependence
    is_sampled = scramble(np.uint64(batch.ordinal[i])) % np.uint64(_THEN_ONE_IN) == 0
    last = _MIXERS_SEE_ALL + targets.extra_rows - 1
    if batch.ordinal[i] == last and kind == steps.OPEN:
        is_rare = last * uncommon_share(work, i) < _ENOUGH_UNCOMMON
        if is_rare or (batch.default_class >= 0 and last < _ENOUGH_SILENT):
            targets.extra_rows += 4096
    work.trains_mixers[i] = batch.ordinal[i] <= last or is_sampled

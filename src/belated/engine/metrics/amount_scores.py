"""Keeps each row's answers in a regression, and tallies the errors of the first.

A row enters the sums only when the join forgets it, since until then its label can change. So
nothing is subtracted from them, and a wrong amount of any size leaves no trace. Only a row that
goes to disk enters sooner, and is taken out if it is recalled; an absurd one has sums of its own.
"""

import math
from collections.abc import Callable, Mapping

import numpy as np

from belated.core import steps
from belated.core.arrays import F32, F64, I64, U8
from belated.core.errors import require
from belated.core.jit.compiled import bind, helper, inline_helper, kernel, rare_helper
from belated.core.learner import Timing
from belated.core.state import stored
from belated.core.steps import StepBatch
from belated.engine.health import quality
from belated.engine.health.monitor import Monitor, watch
from belated.engine.inputs.inbox import Inbox
from belated.engine.metrics import amounts_seen, delays
from belated.engine.metrics.amounts_seen import GROUPS, AmountsSeen
from belated.engine.metrics.delays import Delays
from belated.engine.metrics.histograms import RESOLUTIONS, merge_pairs, sum_pairs
from belated.engine.scorer import Scorer

MODEL, RUNNING_MEAN, LAST_VALUE = range(3)
# A window's sums, weighted but for the first. The three from QUANTILED on, and those by level, are
# of the rows that had every quantile. Each of MODEL to LAST_VALUE has an ABSOLUTE and a SQUARED.
ROWS, WEIGHT, OBSERVED, PREDICTED, QUANTILED, COVERED, WIDTH, ABSOLUTE = range(8)
SQUARED, COLUMNS = ABSOLUTE + 3, ABSOLUTE + 6
PINBALL, BELOW, AT_OR_BELOW = range(3)  # then these, for each level

# The bits of a row's status.
_FEATURES_FIRST, _DEFAULTED, _IN_BASELINE, _UNANSWERED, _SCORED, _PARKED = 1, 2, 4, 8, 16, 32
_FIRST, _LATEST = range(2)
_FIRST_WINDOW_SHIFT = 5
# The monitor's losses are absolute errors, in a unit of so many doublings of the usual one.
_UNIT, _MOST_UNITS = 2.0, 8.0
_ROUNDING = 1e-6  # of an amount: the least error that can be usual


class AmountDelays(Delays):
    counts: F64 = stored("counts", GROUPS, "delay_bin")
    extremes: F64 = stored("extremes", GROUPS, 2)
    watermarks: F64 = stored("watermarks", GROUPS, fill=-np.inf)
    reported: F64 = stored("reported", "window", GROUPS)


class AmountScores(Scorer):
    """Windows are equal runs of rows, as in `Scores`."""

    outputs_name = None

    unanswered: int = stored("unanswered")
    window_shift: int = stored("window_shift", below=63)
    levels: F64 = stored("levels", "level")

    first: F64 = stored("first", "row", 3)  # the model's mean, and the baselines'
    latest: F64 = stored("latest", "row")
    quantiles: F64 = stored("quantiles", "row", 2, "level")  # first and latest
    weight: F32 = stored("weight", "row")  # as of its label
    unit: F32 = stored("unit", "row")  # log2 of that of the monitor's losses
    # As of its opening. Under a trend, later ones would make its group depend on its delay.
    cuts: F32 = stored("cuts", "row", 2)
    status: U8 = stored("status", "row")

    sums: F64 = stored("sums", "window", "tally")
    absurd: F64 = stored("absurd", "absurd_tally")  # they count in the window of the latest one
    absurd_ordinal: int = stored("absurd_ordinal")
    seen: AmountsSeen = stored("seen")
    delays: AmountDelays = stored("delays")

    def __init__(self, timing: Timing) -> None:
        super().__init__()
        self._levels, self.window_shift = timing.levels, _FIRST_WINDOW_SHIFT
        self.resize({"level": len(timing.levels), "tally": COLUMNS + 3 * len(timing.levels)})
        self.levels[:] = timing.levels

    def runner(self, batch: StepBatch, inbox: Inbox, monitor: Monitor) -> Callable[[], bool]:
        return bind(_run, self, batch, inbox, monitor)

    def plan(self, share: int, outputs: int) -> dict[str, int] | None:
        plans = ({axis: it[axis] for axis in ("window", "delay_bin")} for it in RESOLUTIONS)
        return next((it for it in plans if self.nbytes({"row": 0} | it) <= share), None)

    def adopt(self, plan: Mapping[str, int]) -> None:
        """A resolution that has been given up cannot be had back."""
        if self.sizes["window"] == 0:
            self.resize({**plan, "absurd_tally": self.sizes["tally"] * (plan["window"] > 4)})
        while self.sizes["window"] > plan["window"]:
            self.sums = sum_pairs(self.sums, 0)
            self.sizes["window"] //= 2
            self.window_shift += 1
            self.delays.halve_windows()
        while self.delays.sizes["delay_bin"] > plan["delay_bin"]:
            self.delays.halve_bins()

    def verify(self) -> None:
        windows, columns = self.sums.shape
        require((*self.levels.tolist(),) == self._levels, "levels")
        require(windows in {it["window"] for it in RESOLUTIONS}, "number of windows")
        require(columns == COLUMNS + 3 * self.levels.size, "number of sums")
        require(self.absurd.size in (0, columns), "number of sums")
        require((self.sums[:, ROWS] >= 0).all() and self.sums[:, ROWS].sum() < 2**62, "counts")

    def verify_rows(self, rows: I64, ordinals: I64, targets: F64, outputs: int) -> None:
        status = self.status[rows]
        require(np.count_nonzero(status) == np.count_nonzero(self.status), "rows with answers")
        windows = ordinals[status & (_FEATURES_FIRST | _SCORED) > 0] >> self.window_shift
        require((windows < self.sizes["window"]).all(), "windows")
        require(np.isfinite(targets[status & _SCORED > 0]).all(), "labels")

    def by_window(self, ordinals: I64, targets: F64) -> F64:
        """`sums` with the rows that are still held, whose ordinals and targets these are."""
        sums, rows = self.sums.copy(), np.flatnonzero(self.status & _SCORED)
        sums[min(self.absurd_ordinal >> self.window_shift, len(sums) - 1), : self.absurd.size] += (
            self.absurd
        )
        if rows.size:  # no sum may depend on the rows' numbers
            _tally_held(self, sums, rows[ordinals[rows].argsort()], ordinals, targets)
        return sums


@kernel
def _run(scores: AmountScores, batch: StepBatch, events: Inbox, monitor: Monitor) -> bool:
    """Take every step once the learner has, and clear the batch."""
    for i in range(batch.count):
        kind = batch.kind[i]
        if kind == steps.WAIT:
            continue
        if kind == steps.REPEAT or steps.needs_answer(kind):
            _answer(scores, batch, i, events)
            if kind == steps.OPEN:
                _open(scores, batch, i)
        elif kind == steps.HOLD or (steps.is_labelled(kind) and kind != steps.RELEASE):
            _take_label(scores, batch, i, monitor)
        elif steps.frees_row(kind):
            _close(scores, batch, i, monitor)
        elif kind == steps.REWEIGHT and scores.status[batch.row[i]] & _FEATURES_FIRST:
            change = batch.stands_for[i] - batch.previous[i]
            delays.reweigh(scores.delays, batch.ordinal[i] >> scores.window_shift, change)
        elif kind == steps.PARK or kind == steps.RECALL:
            _move(scores, batch, i)
        watch(monitor, batch, i)
    batch.count = batch.read = batch.cells = batch.recycles = 0
    return monitor.findings.has_news


@inline_helper
def _answer(scores: AmountScores, batch: StepBatch, i: int, events: Inbox) -> None:
    row, line, is_repeat = batch.row[i], batch.answer[i], batch.kind[i] == steps.REPEAT
    is_kept = steps.is_observation(batch.kind[i])
    events.answers[line, 0] = scores.latest[row] if is_repeat else batch.proba[i, 0]
    events.known[line] = 1
    if is_kept:
        scores.latest[row] = batch.proba[i, 0]
    for at in range(scores.levels.size):
        quantile = scores.quantiles[row, _LATEST, at] if is_repeat else batch.quantiles[i, at]
        events.quantiles[line, at] = quantile
        if is_kept:
            scores.quantiles[row, _LATEST, at] = quantile


@inline_helper
def _open(scores: AmountScores, batch: StepBatch, i: int) -> None:
    row = batch.row[i]
    scores.status[row], scores.first[row, MODEL] = _FEATURES_FIRST, batch.proba[i, 0]
    scores.first[row, RUNNING_MEAN] = amounts_seen.running_mean(scores.seen)
    scores.first[row, LAST_VALUE] = scores.seen.last
    amounts_seen.write_cuts(scores.seen, scores.cuts[row])
    for at in range(scores.levels.size):
        scores.quantiles[row, _FIRST, at] = batch.quantiles[i, at]
    while batch.ordinal[i] >> scores.window_shift >= scores.sums.shape[0]:
        _merge_windows(scores)
    delays.note_row(scores.delays, batch.ordinal[i] >> scores.window_shift, batch.time[i])


@inline_helper
def _take_label(scores: AmountScores, batch: StepBatch, i: int, monitor: Monitor) -> None:
    row, kind, amount, seen = batch.row[i], batch.kind[i], batch.target[i], scores.seen
    is_absurd = amount != batch.atom and amounts_seen.is_absurd(seen, amount)
    if amount != batch.atom:
        amounts_seen.note_size(seen.size, amount)
    _time_label(scores, batch, i)
    if kind == steps.CORRECT:
        _take_back(scores, batch, i, monitor)
    status = (scores.status[row] & _FEATURES_FIRST) | _DEFAULTED * (kind == steps.DEFAULT)
    scores.weight[row] = batch.weight[i]
    if batch.weight[i] > 0.0 and not is_absurd:
        status |= _IN_BASELINE
        amounts_seen.add(seen, amount, float(batch.weight[i]))
        seen.last = amount
    if status & _FEATURES_FIRST and not math.isfinite(scores.first[row, MODEL]):
        status |= _UNANSWERED
        scores.unanswered += 1
    elif status & _FEATURES_FIRST and batch.weight[i] > 0.0:
        status |= _SCORED
        error = abs(amount - scores.first[row, RUNNING_MEAN])
        amounts_seen.note_size(seen.error, max(error, _ROUNDING * abs(amount)))
        scores.unit[row] = seen.error.mean + _UNIT
        _tell_monitor(scores, batch, i, monitor, amount, 1.0)
    scores.status[row] = status


@inline_helper
def _time_label(scores: AmountScores, batch: StepBatch, i: int) -> None:
    kept, kind, status = scores.delays, batch.kind[i], scores.status[batch.row[i]]
    delay, window = batch.time[i] - batch.opened[i], batch.ordinal[i] >> scores.window_shift
    if not status & _FEATURES_FIRST:
        return
    if kind != steps.CORRECT:
        delays.end_wait(kept, window, batch.stands_for[i])
    if kind == steps.DEFAULT:
        kept.timed_out_after = min(kept.timed_out_after, delay) if kept.timed_out_after else delay
        return
    cuts = scores.cuts[batch.row[i]]
    if math.isnan(cuts[0]):
        amounts_seen.write_cuts(scores.seen, cuts)
    group = amounts_seen.group_of(batch.target[i], batch.atom, cuts)
    kept.watermarks[group] = batch.time[i]
    if kind != steps.CORRECT or status & _DEFAULTED:
        delays.note_label(kept, window, group, delay, batch.stands_for[i])


@inline_helper
def _close(scores: AmountScores, batch: StepBatch, i: int, monitor: Monitor) -> None:
    row, window = batch.row[i], batch.ordinal[i] >> scores.window_shift
    if batch.kind[i] == steps.DROP:
        if scores.status[row] & _FEATURES_FIRST:
            delays.end_wait(scores.delays, window, batch.stands_for[i])
    elif math.isnan(batch.target[i]):  # it was censored after it took the default label
        _take_back(scores, batch, i, monitor)
    elif scores.status[row] & _SCORED:
        _tally(scores, scores.sums[window], row, batch.target[i], 1.0)
    scores.status[row] = 0


@helper
def _move(scores: AmountScores, batch: StepBatch, i: int) -> None:
    row, window = batch.row[i], batch.ordinal[i] >> scores.window_shift
    if scores.status[row] & (_SCORED | _PARKED):
        sums = scores.sums[window]
        if scores.absurd.size and not scores.status[row] & _IN_BASELINE:
            sums, scores.absurd_ordinal = scores.absurd, batch.ordinal[i]
        _tally(scores, sums, row, batch.target[i], 1.0 if batch.kind[i] == steps.PARK else -1.0)
        for column in range(sums.size if sums[ROWS] == 0.0 else 0):
            sums[column] = 0.0
        scores.status[row] ^= _SCORED | _PARKED


@rare_helper
def _take_back(scores: AmountScores, batch: StepBatch, i: int, monitor: Monitor) -> None:
    row, amount = batch.row[i], batch.previous[i]
    if scores.status[row] & _IN_BASELINE:
        amounts_seen.add(scores.seen, amount, -float(scores.weight[row]))
    if scores.status[row] & _UNANSWERED:
        scores.unanswered -= 1
    if scores.status[row] & _SCORED:
        _tell_monitor(scores, batch, i, monitor, amount, -1.0)


@inline_helper
def _tell_monitor(
    scores: AmountScores, batch: StepBatch, i: int, monitor: Monitor, amount: float, sign: float
) -> None:
    row = batch.row[i]
    scale = 2.0 ** -max(float(scores.unit[row]), -1000.0)
    model = min(abs(amount - scores.first[row, MODEL]) * scale, _MOST_UNITS)
    baseline = min(abs(amount - scores.first[row, RUNNING_MEAN]) * scale, _MOST_UNITS)
    importance = sign * float(batch.importance[i])
    quality.score(monitor.quality, batch.ordinal[i], importance, (model, baseline))


@helper
def _tally(scores: AmountScores, sums: F64, row: int, amount: float, sign: float) -> None:
    weight, quantiles = sign * scores.weight[row], scores.quantiles[row, _FIRST]
    sums[ROWS] += sign
    sums[WEIGHT] += weight
    sums[OBSERVED] += weight * amount
    sums[PREDICTED] += weight * scores.first[row, MODEL]
    for who in range(3):
        error = amount - scores.first[row, who]
        sums[ABSOLUTE + who] += weight * abs(error)
        sums[SQUARED + who] += weight * error * error
    has_all = quantiles.size > 0
    for at in range(quantiles.size):
        has_all &= math.isfinite(quantiles[at])
    if not has_all:
        return
    low, high = quantiles[0], quantiles[quantiles.size - 1]
    sums[QUANTILED] += weight
    sums[COVERED] += weight * ((low <= amount) & (amount <= high))
    sums[WIDTH] += weight * (high - low)
    for at in range(quantiles.size):
        error, column = amount - quantiles[at], COLUMNS + 3 * at
        sums[column + PINBALL] += weight * error * (scores.levels[at] - (error < 0.0))
        sums[column + BELOW] += weight * (error < 0.0)
        sums[column + AT_OR_BELOW] += weight * (error <= 0.0)


@kernel
def _tally_held(scores: AmountScores, sums: F64, rows: I64, ordinals: I64, targets: F64) -> None:
    for row in rows:
        _tally(scores, sums[ordinals[row] >> scores.window_shift], row, targets[row], 1.0)


@rare_helper
def _merge_windows(scores: AmountScores) -> None:
    scores.window_shift += 1
    merge_pairs(scores.sums)
    delays.merge_windows(scores.delays)

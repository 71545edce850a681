"""Keeps each row's answers, and tallies how good the first one was once the label is known."""

import math
from collections.abc import Callable, Mapping

import numpy as np

from belated.core import steps
from belated.core.arrays import BOOL, F32, F64, I16, I32, I64
from belated.core.errors import require
from belated.core.jit.compiled import bind, helper, inline_helper, kernel, rare_helper
from belated.core.state import stored
from belated.core.steps import StepBatch
from belated.engine.health import quality
from belated.engine.health.monitor import Monitor, watch
from belated.engine.inputs.inbox import Inbox
from belated.engine.metrics import delays
from belated.engine.metrics.delays import Delays
from belated.engine.metrics.histograms import (
    RESOLUTIONS,
    lowest_bin,
    merge_pairs,
    mirror,
    place,
    sum_pairs,
)
from belated.engine.scorer import Scorer

MODEL, MAJORITY, LAST_LABEL = range(3)
LOG_LOSS, BRIER = range(2)
FLOOR = 1e-6  # on the true class's probability, so that one row cannot decide the log loss
_FIRST_WINDOW_SHIFT = 5
_BY_WINDOW = ("scored", "losses", "hits", "support", "window_ranks")


class Scores(Scorer):
    """Windows are equal runs of rows. When they run out, neighbours merge in pairs.

    ROC AUC and average precision come from histograms of log(1 + |log odds|), which are finest
    where predictions crowd. With two classes only class 1 has its own; class 0's is its mirror.
    """

    outputs_name = "classes"

    unanswered: int = stored("unanswered")
    window_shift: int = stored("window_shift", below=63)  # log2 of the rows in a window
    last_label: int = stored("last_label", least=-1, below="output")  # -1 before the first
    changes: float = stored("changes")  # labels that differed from the one before
    labels: F64 = stored("labels", "output")

    latest: F64 = stored("latest", "row", "output")
    latest_known: I16 = stored("latest_known", "row")
    first: F64 = stored("first", "row", "output")
    prior: F32 = stored("prior", "row", "output")  # the baselines at the first answer
    guess: I32 = stored("guess", "row", below="output")
    persistence: F32 = stored("persistence", "row")
    known: I16 = stored("known", "row")  # classes in the first answer; 0 if it is not scored
    features_first: BOOL = stored("features_first", "row")

    scored: F64 = stored("scored", "window", 1, least=0, below=2**62)  # rows; the rest are weighted
    losses: F64 = stored("losses", "window", 3, 2)
    hits: F64 = stored("hits", "window", 3, "output")
    support: F64 = stored("support", "window", "output")
    window_ranks: F64 = stored("window_ranks", "window", "output", 2, "window_bin")
    ranks: F64 = stored("ranks", "output", 2, "bin")  # negatives, then positives
    delays: Delays = stored("delays")

    def __init__(self) -> None:
        super().__init__()
        self.last_label, self.window_shift = -1, _FIRST_WINDOW_SHIFT

    def runner(self, batch: StepBatch, inbox: Inbox, monitor: Monitor) -> Callable[[], bool]:
        return bind(_run, self, batch, inbox, monitor)

    def plan(self, share: int, outputs: int) -> dict[str, int] | None:
        empty = {"row": 0, "output": outputs}
        return next((sizes for sizes in RESOLUTIONS if self.nbytes(empty | sizes) <= share), None)

    def adopt(self, plan: Mapping[str, int]) -> None:
        """A resolution that has been given up cannot be had back."""
        if self.sizes["window"] == 0:
            self.resize(plan)
        while self.sizes["window"] > plan["window"]:
            for name in _BY_WINDOW:
                setattr(self, name, sum_pairs(getattr(self, name), 0))
            self.sizes["window"] //= 2
            self.window_shift += 1
            self.delays.halve_windows()
        while self.delays.sizes["delay_bin"] > plan["delay_bin"]:
            self.delays.halve_bins()
        for axis, name in (("bin", "ranks"), ("window_bin", "window_ranks")):
            while self.sizes[axis] > plan[axis]:
                setattr(self, name, sum_pairs(getattr(self, name), -1))
                self.sizes[axis] //= 2

    def add_output(self, outputs: int) -> None:
        """Enter the rows scored so far as negatives of the new class, with probability 0."""
        if outputs <= 2:
            return  # class 1 is tallied from the start
        for ranks in (self.ranks, self.window_ranks):
            if outputs == 3:
                ranks[..., 0, :, :] = mirror(ranks[..., 1, :, :])
            scored = ranks[..., 1, :, :].sum((-2, -1))
            ranks[..., outputs - 1, 0, lowest_bin(ranks.shape[-1])] = scored

    def impurity(self, rows: I64) -> F64:
        squares = sum(column.take(rows) ** 2 for column in self.first.T)
        return np.where(self.known.take(rows) > 1, 1.0 - squares, np.nan)

    def verify_rows(self, rows: I64, ordinals: I64, targets: F64, outputs: int) -> None:
        windows, known = self.sizes["window"], self.known[rows]
        require(windows % 2 == 0 and self.ranks.size and self.window_ranks.size, "histograms")
        require(
            (
                ordinals[self.features_first[rows] | (known > 0)] >> self.window_shift < windows
            ).all(),
            "windows",
        )
        require((np.maximum(known, self.latest_known[rows]) <= outputs).all(), "class counts")
        require(np.isin(targets[~np.isnan(targets)], np.arange(outputs)).all(), "labels")
        # They index the histograms, where a NaN does no harm.
        require(not (self.first > 2).any() and not (self.first < -1).any(), "probabilities")


@kernel
def _run(scores: Scores, batch: StepBatch, events: Inbox, monitor: Monitor) -> bool:
    return score_steps(scores, batch, events, monitor)


@inline_helper
def score_steps(scores: Scores, batch: StepBatch, events: Inbox, monitor: Monitor) -> bool:
    """Take every step once the learner has, and clear the batch."""
    classes, proba, answers = batch.classes, batch.proba, events.answers
    for i in range(batch.count):
        kind, row = batch.kind[i], batch.row[i]
        if kind == steps.WAIT:  # most of `auto`'s steps
            continue
        if kind == steps.REPEAT:
            events.known[batch.answer[i]] = scores.latest_known[row]
            for c in range(classes):
                answers[batch.answer[i], c] = scores.latest[row, c]
        elif steps.needs_answer(kind):
            for c in range(classes):
                answers[batch.answer[i], c] = proba[i, c]
                if kind != steps.QUERY:
                    scores.latest[row, c] = proba[i, c]
            events.known[batch.answer[i]] = classes
            if kind != steps.QUERY:
                scores.latest_known[row] = classes
            if kind == steps.OPEN:
                _open(scores, batch, i)
        elif kind == steps.RELEASE:
            pass  # it was scored at its HOLD
        elif steps.is_labelled(kind) or kind == steps.LABEL_FIRST or kind == steps.HOLD:
            _time_label(scores, batch, i)
            _take_label(scores, batch, i, monitor)
        elif kind == steps.DROP:
            if _is_timed(scores, batch, i):
                delays.end_wait(
                    scores.delays, batch.ordinal[i] >> scores.window_shift, batch.stands_for[i]
                )
        elif kind == steps.REWEIGHT:
            if _is_timed(scores, batch, i):
                change = batch.stands_for[i] - batch.previous[i]
                delays.reweigh(scores.delays, batch.ordinal[i] >> scores.window_shift, change)
        elif kind == steps.FORGET and steps.previous_label(batch, i) >= 0:
            _retract(scores, batch, i, monitor)
        watch(monitor, batch, i)
    batch.count = batch.read = batch.cells = batch.recycles = 0
    return monitor.findings.has_news


@inline_helper
def _open(scores: Scores, batch: StepBatch, i: int) -> None:
    row, classes, total = batch.row[i], batch.classes, 0.0
    for c in range(classes):
        total += scores.labels[c]
    for c in range(classes):
        scores.first[row, c] = batch.proba[i, c]
        scores.prior[row, c] = (scores.labels[c] + 0.5) / (total + 0.5 * classes)
    scores.guess[row] = max(scores.last_label, 0)
    scores.persistence[row] = 1.0 - (min(scores.changes, total) + 0.5) / (total + 1.0)
    scores.known[row], scores.features_first[row] = classes, True
    while batch.ordinal[i] >> scores.window_shift >= scores.support.shape[0]:
        _merge_windows(scores)
    delays.note_row(scores.delays, batch.ordinal[i] >> scores.window_shift, batch.time[i])


@inline_helper
def _is_timed(scores: Scores, batch: StepBatch, i: int) -> bool:
    return bool(scores.features_first[batch.row[i]] and batch.ordinal[i] >= scores.delays.converted)


@inline_helper
def _time_label(scores: Scores, batch: StepBatch, i: int) -> None:
    kept, kind, label = scores.delays, batch.kind[i], steps.label(batch, i)
    delay, previous = batch.time[i] - batch.opened[i], steps.previous_label(batch, i)
    if kind == steps.DEFAULT:
        kept.timed_out_after = min(kept.timed_out_after, delay) if kept.timed_out_after else delay
    elif kind != steps.COMPLETE or previous < 0:  # or it is the features that have come
        kept.watermarks[label] = batch.time[i]
    if kind == steps.LABEL_FIRST or not _is_timed(scores, batch, i):
        return
    window = batch.ordinal[i] >> scores.window_shift
    if kind != steps.CORRECT:
        delays.end_wait(kept, window, batch.stands_for[i])
    was_defaulted = previous == batch.default_class and 0.0 < kept.timed_out_after <= delay
    if kind != steps.DEFAULT and (kind != steps.CORRECT or was_defaulted):
        delays.note_label(kept, window, label, delay, batch.stands_for[i])


@inline_helper
def _take_label(scores: Scores, batch: StepBatch, i: int, monitor: Monitor) -> None:
    row, label, previous = batch.row[i], steps.label(batch, i), steps.previous_label(batch, i)
    if label == previous:
        return
    weight, importance = float(batch.weight[i]), float(batch.importance[i])
    scores.labels[label] += importance
    if previous >= 0:
        scores.labels[previous] = max(scores.labels[previous] - importance, 0.0)
    else:
        scores.changes += importance * (label != scores.last_label)
    scores.last_label = label
    if batch.kind[i] == steps.LABEL_FIRST:
        scores.known[row], scores.features_first[row] = 0, False
    elif scores.known[row] == 0:
        scores.unanswered += previous < 0 and scores.features_first[row]
    else:
        window = batch.ordinal[i] >> scores.window_shift
        if previous >= 0:
            losses = _tally(scores, row, previous, batch.classes, window, -weight)
            quality.score(monitor.quality, batch.ordinal[i], -importance, losses)
        else:
            scores.scored[window, 0] += weight > 0.0
        losses = _tally(scores, row, label, batch.classes, window, weight)
        quality.score(monitor.quality, batch.ordinal[i], importance, losses)


@rare_helper
def _retract(scores: Scores, batch: StepBatch, i: int, monitor: Monitor) -> None:
    """Take back the default label of a row that was then censored."""
    row, label, weight = batch.row[i], steps.previous_label(batch, i), float(batch.weight[i])
    scores.labels[label] = max(scores.labels[label] - batch.importance[i], 0.0)
    if scores.known[row] > 0:
        window = batch.ordinal[i] >> scores.window_shift
        scores.scored[window, 0] -= weight > 0.0
        losses = _tally(scores, row, label, batch.classes, window, -weight)
        quality.score(monitor.quality, batch.ordinal[i], -float(batch.importance[i]), losses)


@helper
def _tally(
    scores: Scores, row: int, label: int, classes: int, window: int, weight: float
) -> tuple[float, float]:
    """Returns the log losses of the model and of the majority baseline."""
    first, prior, known = scores.first[row], scores.prior[row], scores.known[row]
    best = common = 0
    squares = prior_squares = 0.0
    for c in range(known):
        best = c if first[c] > first[best] else best
        common = c if prior[c] > prior[common] else common
        squares += first[c] * first[c]
        prior_squares += float(prior[c]) * prior[c]
    stays = float(scores.persistence[row]) if known > 1 else 1.0
    moves = (1.0 - stays) / max(known - 1, 1)
    guess = scores.guess[row]
    truth = (
        first[label] if label < known else 0.0,
        prior[label] + 0.0 if label < known else 0.0,
        stays if label == guess else moves if label < known else 0.0,
    )
    norms = (squares, prior_squares, stays * stays + (known - 1) * moves * moves)
    picks = (best, common, np.int64(guess))
    log_losses = (_log_loss(truth[0]), _log_loss(truth[1]), _log_loss(truth[2]))
    for who in range(3):
        scores.losses[window, who, LOG_LOSS] += weight * log_losses[who]
        scores.losses[window, who, BRIER] += weight * (norms[who] - 2.0 * truth[who] + 1.0)
        scores.hits[window, who, label] += weight * (picks[who] == label)
    scores.support[window, label] += weight
    ranks, window_ranks = scores.ranks, scores.window_ranks
    for c in range(1 if classes <= 2 else 0, max(classes, 2)):
        at, is_positive = place(first[c] if c < known else 0.0), 1 if c == label else 0
        ranks[c, is_positive, int(at * ranks.shape[2])] += weight
        window_ranks[window, c, is_positive, int(at * window_ranks.shape[3])] += weight
    return log_losses[MODEL], log_losses[MAJORITY]


@inline_helper
def _log_loss(truth: float) -> float:
    return -math.log(max(truth, FLOOR))


@helper
def _merge_windows(scores: Scores) -> None:
    scores.window_shift += 1
    windows = scores.support.shape[0]
    merge_pairs(scores.losses.reshape(windows, -1))
    merge_pairs(scores.hits.reshape(windows, -1))
    merge_pairs(scores.scored)
    merge_pairs(scores.support)
    delays.merge_windows(scores.delays)
    merge_pairs(scores.window_ranks.reshape(windows, -1))

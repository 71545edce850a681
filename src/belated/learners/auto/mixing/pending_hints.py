"""Feeds residuals.py from labels, and from rows that still wait, long before experts could learn.

A row answered with p(y | x) that has waited to age a has the posterior p(y | x) S(a | y), up to a
factor. Each change in that posterior is a residual; its label makes the last one.
"""

import math

from belated.core.arrays import F32, F64, I32
from belated.core.jit.compiled import helper, inline_helper
from belated.core.state import State, stored
from belated.core.steps import StepBatch, sample_importance
from belated.learners.auto.mixing import residuals
from belated.learners.auto.mixing.residuals import Residuals
from belated.learners.auto.workspace import CATEGORIES, Workspace

_MIN_CHANGE = 0.05  # relative, in a posterior
_SKETCH_RATE = 0.02


class Hints(State):
    uses_sketch: bool
    tick: float = stored("tick")  # the clock, in mean gaps between rows
    rows: int = stored("rows")
    first_time: float = stored("first_time")
    latest_time: float = stored("latest_time")
    labels: int = stored("labels")
    mean_delay: float = stored("mean_delay")  # in ticks
    mean_square_delay: float = stored("mean_square_delay")

    residuals: Residuals = stored("residuals")
    # LACH's label sketch, kept of the answers rather than the features: E[p(y | x) | y].
    sketch: F64 = stored("sketch", "output")

    # Of each row, as they were when it was answered.
    classes: I32 = stored("classes", "row", most="output")  # 0 if its label came first
    answer_tick: F64 = stored("answer_tick", "row")
    importance: F32 = stored("importance", "row")
    labels_then: F32 = stored("labels_then", "row")
    category: I32 = stored("category", "row", CATEGORIES, refers="slot")
    proba: F32 = stored("proba", "row", "output")  # the experts' mix, before the last mixer
    posterior: F32 = stored("posterior", "row", "output")  # `proba`, updated by the wait so far


@inline_helper
def advance(hints: Hints, now: float) -> None:
    """Move the clock for a new row. A quiet night is many ticks, though it has few rows."""
    if hints.rows == 0:
        hints.first_time = hints.latest_time = now
    hints.rows += 1
    elapsed = now - hints.first_time
    hints.tick += (now - hints.latest_time) / elapsed * hints.rows if elapsed > 0.0 else 1.0
    hints.latest_time = now
    if hints.rows < 64 or hints.rows % 16 == 0:
        residuals.set_half_lives(hints.residuals, hints.mean_delay, hints.tick)


@helper
def note_answer(hints: Hints, batch: StepBatch, work: Workspace, i: int, proba: F64) -> None:
    row = batch.row[i]
    hints.classes[row], hints.importance[row] = work.classes, sample_importance(batch, i)
    hints.answer_tick[row], hints.labels_then[row] = hints.tick, hints.labels
    for number in range(CATEGORIES):
        hints.category[row, number] = work.category[i, number]
    for c in range(work.classes):
        hints.proba[row, c] = hints.posterior[row, c] = proba[c]


@helper
def note_label(hints: Hints, batch: StepBatch, work: Workspace, i: int) -> None:
    row, label, classes = batch.row[i], work.label[i], hints.classes[batch.row[i]]
    age = hints.tick - hints.answer_tick[row]
    if work.ends_wait[i] and classes > 0:
        hints.labels += 1
        hints.mean_delay += (age - hints.mean_delay) / min(hints.labels, 2000)
        # The slow labels have yet to come in a young stream, so the latest count for more.
        window = min(1 + hints.labels / 4, 2000.0)
        hints.mean_square_delay += (age * age - hints.mean_square_delay) / window
    if classes > max(label, 1):
        rate = _SKETCH_RATE if hints.sketch[label] > 0.0 else 1.0
        hints.sketch[label] += rate * (hints.proba[row, label] - hints.sketch[label])
        recent, weight = hints.residuals, relevance(hints, row) * sample_importance(batch, i)
        for c in range(classes):
            p, hints.posterior[row, c] = hints.posterior[row, c], c == label
            recent.residual[c] = weight * ((c == label) - p)
            recent.information[c] = weight * p * (1.0 - p)
        residuals.add(recent, hints.category[row], hints.tick, age, classes)


@helper
def note_early_label(hints: Hints, work: Workspace, i: int, row: int) -> None:
    """A label without features has the residual that is usual for its class, by the sketch."""
    label, classes, log_prior = work.label[i], work.classes, work.log_prior[i]
    hints.classes[row] = 0
    if hints.uses_sketch and hints.sketch[label] > 0.0:
        recent, missed = hints.residuals, 1.0 - hints.sketch[label]
        others = max(1.0 - math.exp(log_prior[label]), 1e-9)
        for c in range(classes):
            share = min(math.exp(log_prior[c]) / others, 1.0)
            recent.residual[c] = missed if c == label else -missed * share
            recent.information[c] = abs(recent.residual[c]) / 2.0
        residuals.add_early(recent, hints.tick, classes)


@inline_helper
def relevance(hints: Hints, row: int) -> float:
    """A weight for the row's answer: one given on far fewer labels says little about today's."""
    share = (hints.labels_then[row] + 1.0) / (hints.labels + 1.0)
    return float(share * share)


@helper
def note_polls(hints: Hints, work: Workspace, i: int) -> None:
    """Update the posteriors of the waiting rows that the first pass polled at this step."""
    recent, min_change = hints.residuals, _MIN_CHANGE * work.skips_small_changes[i]
    for k in range(work.polls[i]):
        row, silence = work.polled[i, k], work.silence[i, k]
        classes, total, has_changed = hints.classes[row], 0.0, False
        for c in range(classes):
            total += hints.proba[row, c] * silence[c]
        for c in range(classes):
            new, old = hints.proba[row, c] * silence[c] / total, hints.posterior[row, c]
            recent.residual[c] = new - old
            has_changed |= abs(new - old) > min_change * (new + old + 0.01)
        if has_changed:
            weight = relevance(hints, row) * hints.importance[row]
            for c in range(classes):
                hints.posterior[row, c] += recent.residual[c]
                recent.information[c] = weight * recent.residual[c] ** 2
                recent.residual[c] *= weight
            age = max(hints.tick - hints.answer_tick[row] - work.poll_lag[i], 0.0)
            residuals.add(recent, hints.category[row], hints.tick, age, classes)

"""`manifold=auto`: functions that differ in kernel, edges and manifold weight, and who answers.

All candidates learn from every row. Each label is scored before they learn it, and the first one,
which has no manifold term, answers until a sign test on the labels favours another.
"""

import math

import numpy as np

from belated.core import steps
from belated.core.arrays import F64
from belated.core.jit.compiled import helper, inline_helper, rare_helper
from belated.core.state import State, stored
from belated.core.steps import StepBatch
from belated.learners.algebra import fill
from belated.learners.evolving.heads import square_loss

WEIGHTS = np.array([0.0, 1e3, 1e4, 1e4, 1e4])
EDGES = np.array([1.0, 0.5, 0.8, 1.2, 1.7])  # times the option `edge`
# With long edges, a strong manifold term smooths across the gaps between classes.
FIRST_NARROW = 2  # the first candidate that has the narrow kernel
_LEAST_VARIANCE = 1.5  # of a lead: among a dozen labels, some candidate wins one or two by luck
_MEMORY = 1000  # labels


class Choice(State):
    """The "judged" axis has an entry for each candidate, or none if there is only one."""

    chosen: int = stored("chosen", below="candidate")
    labels: int = stored("labels")
    lead: F64 = stored("lead", "judged")  # the first candidate's errors less its own, fading
    variance: F64 = stored("variance", "judged")  # of `lead`


@rare_helper
def restart(choice: Choice) -> None:
    choice.chosen = choice.labels = 0
    fill(choice.lead, 0.0, choice.lead.size)
    fill(choice.variance, 0.0, choice.variance.size)


@helper
def judge(choice: Choice, batch: StepBatch, i: int, scores: F64, amount: float) -> None:
    """Choose the greatest lead less its standard error, given `scores` for an unlearned label.

    Errors are counted, since smoothing shrinks scores and a loss would hold that against a
    candidate that is always right. The n-th label counts n times as much as the first, since the
    manifold term takes time to spread what it is told. In a regression the label is `amount`, in
    standard units, and an error is the square loss.
    """
    choice.labels += 1
    kept, first_error = 1.0 - 1.0 / min(choice.labels, _MEMORY), _error(batch, i, scores[0], amount)
    choice.chosen, best = 0, 0.0
    for c in range(1, choice.lead.size):
        gain = batch.importance[i] * (first_error - _error(batch, i, scores[c], amount))
        choice.lead[c] = kept * choice.lead[c] + gain
        choice.variance[c] = kept * kept * choice.variance[c] + gain * gain
        sure_lead = choice.lead[c] - math.sqrt(choice.variance[c] + _LEAST_VARIANCE)
        if sure_lead > best:
            choice.chosen, best = c, sure_lead


@inline_helper
def _error(batch: StepBatch, i: int, scores: F64, amount: float) -> float:
    """For classes, 0 if the label's score is above all others, else 1."""
    if batch.has_amounts:
        return square_loss(scores[0], amount)
    label, classes = steps.label(batch, i), batch.classes
    if classes <= 2:
        return 1.0 if (scores[0] >= 0 if label else scores[0] <= 0) else 0.0
    rival = -math.inf
    for c in range(classes):
        if c != label:
            rival = max(rival, scores[c])
    return 1.0 if scores[label] <= rival else 0.0

"""How fast a row ages: an accelerated failure time model, fitted to the delays as they end.

    log delay = mean of the class + log(due + slack) + gain f(x),      r = 1 / exp(the last two)

`due` is the column that tells the wait, if one does: see due.py. f is additive, as in
experts/additive.py. A class whose delays follow the model closely counts for more, so that a stay
which ends on its day is not blurred by the cancellations that come at any time before.
"""

import math

from belated.core.arrays import F32, F64
from belated.core.jit.compiled import helper, inline_helper, rare_helper
from belated.core.state import State, stored
from belated.core.steps import StepBatch
from belated.learners.auto.delay import due
from belated.learners.auto.delay.due import DueColumn
from belated.learners.auto.features.quantiles import KNOTS
from belated.learners.auto.workspace import CATEGORIES, Workspace

_COLUMNS = 64  # only the first dense columns take part in f; history, which trends, does not
_LEAST_EXPLAINED, _ENOUGH_EXPLAINED = 0.05, 0.15  # of the variance; between them, gain rises to 1
_EXACT = 4e-4  # a variance in log delay that the bins cannot tell from 0
_FARTHEST = 7.0  # in log r
_LEAST_PRIOR, _MOST_PRIOR = 0.05, 10.0  # a new weight's variance, over that of the noise
_DRIFT = 0.05  # the share of an error that f takes up, however much it has seen
_REPEATS = 8  # of one delay at one time, that count as one
_PLAIN, _ADJUSTED, _SQUARE_ERROR = range(3)


class Pace(State):
    due: DueColumn = stored("due")
    repeats: int = stored("repeats")  # of `last_delay`, at `last_time`
    last_delay: float = stored("last_delay")
    last_time: float = stored("last_time")
    log_slack: float = stored("log_slack")  # in the due column's unit
    count: int = stored("count")  # delays since the due column was chosen
    square_error: float = stored("square_error")  # a weighted moving mean, with f
    variance: float = stored("variance")  # the same without f
    log_square_error: float = stored("log_square_error")  # the mean of the classes' own
    labels: F64 = stored("labels", "output")
    # Moving means of what f is to explain, of that less f, and of the squared error.
    by_class: F64 = stored("by_class", "output", 3)
    # Each weight has its count of labels beside it.
    curves: F32 = stored("curves", "dense", KNOTS, 2)
    weights: F32 = stored("weights", "slot", 2)

    # Of f on the new rows, while it explains enough.
    rows: int = stored("rows")
    level: float = stored("level")
    latest: float = stored("latest")
    contrast: float = stored("contrast")  # half the mean square of its change from row to row


@helper
def age_scale(pace: Pace, batch: StepBatch, work: Workspace, i: int, is_new: bool) -> float:
    """r, which is 1 for a typical row."""
    log_delay, variance = _offset(pace, due.value(pace.due, batch, i)), pace.variance + _EXACT
    explained = pace.variance - pace.square_error
    if explained > _LEAST_EXPLAINED * variance:
        f = _evaluate(pace, work, i)
        if is_new:
            pace.rows += 1
            pace.level += (f - pace.level) / min(pace.rows, 4096)
            change = (f - pace.latest) ** 2 / 2 if pace.rows > 1 else 0.0
            pace.contrast += (change - pace.contrast) / min(pace.rows + 16, 256)
            pace.latest = f
        # Among the labels of one day, a column such as the month explains the delay perfectly.
        # So only what tells apart the rows of one moment counts.
        share = min(explained, pace.contrast) / variance
        gain = (share - _LEAST_EXPLAINED) / (_ENOUGH_EXPLAINED - _LEAST_EXPLAINED)
        log_delay += min(max(gain, 0.0), 1.0) * (f - pace.level)
    elif is_new:
        pace.rows, pace.contrast = 0, 0.0
    return math.exp(-min(max(log_delay, -_FARTHEST), _FARTHEST)) if log_delay != 0.0 else 1.0


@inline_helper
def is_news(pace: Pace, delay: float, now: float) -> bool:
    """Rows that open and end together, as the lines of one order do, are little more than one."""
    pace.repeats = pace.repeats + 1 if delay == pace.last_delay and now == pace.last_time else 0
    pace.last_delay, pace.last_time = delay, now
    return pace.repeats % _REPEATS == 0


@helper
def train(pace: Pace, batch: StepBatch, work: Workspace, i: int, delay: float, label: int) -> float:
    """Returns the log delay that it had expected, less the mean of the class."""
    value, own = due.value(pace.due, batch, i), pace.by_class[label]
    offset, f = _offset(pace, value), _evaluate(pace, work, i)
    actual = math.log(delay) - offset
    pace.count += 1
    pace.labels[label] += 1.0
    if pace.labels[label] == 1.0:
        own[_PLAIN], own[_ADJUSTED], own[_SQUARE_ERROR] = actual, actual - f, 1.0
    centred, error = actual - own[_PLAIN], actual - f - own[_ADJUSTED]
    own[_PLAIN] += centred / min(pace.labels[label], 64.0)
    own[_ADJUSTED] += error / min(pace.labels[label], 64.0)
    own[_SQUARE_ERROR] += (error**2 - own[_SQUARE_ERROR]) / min(2.0 + pace.labels[label] / 4, 256.0)
    square_error, averaging = own[_SQUARE_ERROR] + _EXACT, 1.0 / min(1.0 + pace.count / 4, 2000.0)
    pace.log_square_error += averaging * (math.log(square_error) - pace.log_square_error)
    weight = min(math.exp(pace.log_square_error) / square_error, 1.0)
    pace.square_error += averaging * (weight * error**2 - pace.square_error)
    pace.variance += averaging * (weight * centred**2 - pace.variance)
    prior = min(max(pace.variance / (pace.square_error + _EXACT) - 1.0, _LEAST_PRIOR), _MOST_PRIOR)
    spread = 1.0 + _update(pace, work, i, prior, 0.0, 0.0, 0.0)
    limit, terms = 3.0 * math.sqrt(square_error * spread), min(work.own_width[i], _COLUMNS) + 4
    error = weight * min(max(error, -limit), limit)
    _update(pace, work, i, prior, error / spread, _DRIFT * error / terms, weight)
    if value >= 0.0:
        slack = math.exp(pace.log_slack)
        rate = max(_DRIFT, 1.0 / math.sqrt(1.0 + pace.count / 100.0))
        pace.log_slack += rate * error * slack / (value + slack)
        pace.log_slack = max(pace.log_slack, pace.due.typical - 12)
    return offset + f


@rare_helper
def restart(pace: Pace) -> None:
    """After another due column was chosen, f has something else to explain."""
    pace.count, pace.log_slack = 0, pace.due.typical - 4.0
    pace.square_error = pace.variance = pace.log_square_error = 0.0
    for c in range(pace.labels.size):
        pace.labels[c] = 0.0
    for j in range(pace.curves.shape[0]):
        forget_column(pace, j)
    for slot in range(pace.weights.shape[0]):
        pace.weights[slot, 0] = pace.weights[slot, 1] = 0.0


@inline_helper
def forget_slot(pace: Pace, slot: int) -> None:
    pace.weights[slot, 0] = pace.weights[slot, 1] = 0.0
    if pace.due.slot[0] == slot:
        pace.due.slot[0] = -1


@rare_helper
def forget_column(pace: Pace, j: int) -> None:
    for knot in range(KNOTS):
        pace.curves[j, knot, 0] = pace.curves[j, knot, 1] = 0.0


@inline_helper
def _offset(pace: Pace, value: float) -> float:
    return math.log(value + math.exp(pace.log_slack)) - pace.due.typical if value >= 0.0 else 0.0


@inline_helper
def _evaluate(pace: Pace, work: Workspace, i: int) -> float:
    total = 0.0
    for j in range(min(work.own_width[i], _COLUMNS)):
        rank, curve = work.rank[i, j], pace.curves[j]
        if rank >= 0:
            knot = min(int(rank), KNOTS - 2)
            total += curve[knot, 0] + (rank - knot) * (curve[knot + 1, 0] - curve[knot, 0])
    for number in range(CATEGORIES):
        if work.category[i, number] >= 0:
            total += pace.weights[work.category[i, number], 0]
    return total


@helper
def _update(
    pace: Pace, work: Workspace, i: int, prior: float, error: float, drift: float, weight: float
) -> float:
    """A Kalman filter with a diagonal covariance, so that a slow lane's first labels place it.

    Each weight moves by `error` times its variance, and by `drift`. Returns the variance of f.
    Variances are in units of the noise's, and a weight with no labels yet has `prior`.
    """
    total = 0.0
    for j in range(min(work.own_width[i], _COLUMNS)):
        if work.rank[i, j] >= 0:
            knot = min(int(work.rank[i, j]), KNOTS - 2)
            fraction = float(work.rank[i, j] - knot)
            total += _move(pace.curves[j, knot], 1.0 - fraction, prior, error, drift, weight)
            total += _move(pace.curves[j, knot + 1], fraction, prior, error, drift, weight)
    for number in range(CATEGORIES):
        if work.category[i, number] >= 0:
            total += _move(pace.weights[work.category[i, number]], 1.0, prior, error, drift, weight)
    return total


@inline_helper
def _move(pair: F32, x: float, prior: float, error: float, drift: float, weight: float) -> float:
    variance = prior / (1.0 + prior * pair[1])
    pair[0] += x * (variance * error + drift)
    pair[1] += weight * x * x
    return float(variance * x * x)

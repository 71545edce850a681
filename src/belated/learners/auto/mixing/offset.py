"""Starts from another model's answer o, and moves to `auto`'s own as far as that proves better.

    with classes:  logit = o + w1 (own - o) + w2 (o - class rate) + w3,  for the class that o is of
    for amounts:   mean  = o + w (own - o)

All weights start at 0, and are learned from the answers as they were given. The experts see o as a
feature, so `own` is o with whatever correction they have found.
"""

import math

from belated.core import steps
from belated.core.arrays import F32, F64, U8
from belated.core.jit.compiled import helper, inline_helper
from belated.core.state import State, scratch, stored
from belated.core.steps import StepBatch
from belated.learners.auto.mixing import mixer
from belated.learners.auto.mixing.mixer import Mixer
from belated.learners.auto.workspace import Workspace

_NONE, _VARYING, _STUCK = range(3)
_STUCK_AFTER = 64  # equal offsets in a row: the other model is down, and gives its fallback
_SUREST = 14.0  # a logit
_TELLING = 16.0  # the squared t statistic at which offsets prove to be of the other class


class Offset(State):
    positive: int = stored("positive", below="output")  # the class whose probability it is
    is_guessed: bool = stored("is_guessed")  # from the classes' order
    moments: F64 = stored("moments", "has_offset", 2, 3)  # each class's sums of 1, o and o²
    last: float = stored("last")
    repeats: int = stored("repeats")
    varying: Mixer = stored("varying")
    stuck: Mixer = stored("stuck")
    has_defaults: bool = stored("has_defaults")  # some row has taken the default amount
    unit: float = stored("unit")  # the usual size of amount - o; the next two are in this unit
    squares: float = stored("squares")  # the fading sum of (own - o)²
    products: float = stored("products")  # the same of (own - o) (amount - o)

    row_state: U8 = stored("row_state", "row", "has_offset", most=_STUCK)
    row_answers: F64 = stored("row_answers", "row", "has_offset", 2)  # o, and its own
    base: F32 = scratch(2)
    inputs: F32 = scratch(2, 3)
    target: F32 = scratch(2, 2)  # before and after, of the other classes and the positive one
    proba: F64 = scratch(2)

    def turn_on(self) -> None:
        self.resize({"has_offset": 1})
        self.varying.start([0.0] * 3, [0.25, 0.05, 0.1])
        self.stuck.start([0.0] * 3, [1.0, 0.05, 0.1])


@inline_helper
def is_on(offset: Offset) -> bool:
    return bool(offset.moments.size > 0)


@helper
def _read(offset: Offset, batch: StepBatch, i: int) -> tuple[int, float]:
    """The state of the step's offset, and its value. A new row counts towards being stuck."""
    given = math.nan
    for cell in range(batch.start[i], batch.stop[i]):
        given = batch.raw[cell] if batch.slot[cell] == batch.offset_slot[i] else given
    if batch.kind[i] == steps.OPEN and not math.isnan(given):
        offset.last, offset.repeats = given, (offset.repeats + 1) * (given == offset.last)
    is_stuck = given == offset.last and offset.repeats >= _STUCK_AFTER
    state = _NONE if math.isnan(given) else _STUCK if is_stuck else _VARYING
    if batch.kind[i] == steps.OPEN:
        offset.row_state[batch.row[i], 0] = state
    return state, given


@inline_helper
def _logit(chance: float) -> float:
    return min(max(math.log((chance + 1e-300) / (1.0 - chance + 1e-300)), -_SUREST), _SUREST)


@inline_helper
def _set_inputs(offset: Offset, work: Workspace, i: int, given: float, own: float) -> None:
    rate = _logit(math.exp(work.log_prior[i, offset.positive]))
    offset.base[1], offset.inputs[1, 0] = given, own - given
    offset.inputs[1, 1], offset.inputs[1, 2] = given - rate, 1.0


@helper
def answer_classes(offset: Offset, batch: StepBatch, work: Workspace, i: int) -> None:
    """The other classes keep their proportions."""
    (state, given), proba, positive = _read(offset, batch, i), batch.proba[i], offset.positive
    if state == _NONE or work.classes <= max(positive, 1):
        return
    given, own, others = _logit(min(max(given, 0.0), 1.0)), _logit(proba[positive]), 0.0
    if batch.kind[i] == steps.OPEN:
        offset.row_answers[batch.row[i], 0, 0], offset.row_answers[batch.row[i], 0, 1] = given, own
    _set_inputs(offset, work, i, given, own)
    its = offset.stuck if state == _STUCK else offset.varying
    mixer.mix(its, offset.base, offset.inputs, 2, offset.proba)
    for c in range(work.classes):
        others += proba[c] * (c != positive)
    for c in range(work.classes):
        proba[c] = offset.proba[1] if c == positive else proba[c] * offset.proba[0] / others


@helper
def train_classes(
    offset: Offset,
    batch: StepBatch,
    work: Workspace,
    i: int,
    answer: F32,
    weight: float,
    patience: float,
) -> None:
    """`answer` is the row's, over the classes that were known then."""
    row, positive, target = batch.row[i], offset.positive, offset.target
    state, given = offset.row_state[row, 0], offset.row_answers[row, 0, 0]
    if state == _NONE or answer.size <= positive:
        return
    others = before = after = 0.0
    for c in range(answer.size):
        share = (answer[c] + 1e-30) * (c != positive)
        others, before = others + share, before + share * work.before[i, c]
        after += share * work.after[i, c]
    target[0, 0], target[0, 1] = before / others, work.before[i, positive]
    target[1, 0], target[1, 1] = after / others, work.after[i, positive]
    _set_inputs(offset, work, i, given, offset.row_answers[row, 0, 1])
    its = offset.stuck if state == _STUCK else offset.varying
    its.patience = patience
    mixer.train(its, offset.base, offset.inputs, target[0], target[1], 2, weight, offset.proba)
    if offset.is_guessed and work.ends_wait[i] and answer.size == 2:
        _check_class(offset, work.label[i], given)


@helper
def _check_class(offset: Offset, label: int, given: float) -> None:
    """Welch's test of which class has the higher offsets. If it is the other one, start again."""
    sums, gap, variance = offset.moments[0], 0.0, 1e-9
    sums[label, 0], sums[label, 1] = sums[label, 0] + 1.0, sums[label, 1] + given
    sums[label, 2] += given * given
    if min(sums[0, 0], sums[1, 0]) < 8.0:
        return
    for c in range(2):
        mean = sums[c, 1] / sums[c, 0]
        gap += mean if c == offset.positive else -mean
        variance += (sums[c, 2] / sums[c, 0] - mean * mean) / sums[c, 0]
    offset.is_guessed = gap * gap < _TELLING * variance
    if gap < 0.0 and not offset.is_guessed:
        offset.positive = 1 - offset.positive
        mixer.forget(offset.varying, 1.0)
        for row in range(offset.row_state.shape[0]):
            offset.row_state[row, 0] = _NONE


@helper
def answer_amount(offset: Offset, batch: StepBatch, i: int) -> None:
    """A stuck offset is no guide, once `auto` has an answer of its own."""
    (state, given), own = _read(offset, batch, i), batch.proba[i, 0]
    if batch.kind[i] == steps.OPEN:
        offset.row_answers[batch.row[i], 0, 0], offset.row_answers[batch.row[i], 0, 1] = given, own
    if state != _NONE and math.isnan(own):
        batch.proba[i, 0] = given
    elif state == _VARYING:
        share = min(max(offset.products / (offset.squares + 16.0), 0.0), 1.0)
        batch.proba[i, 0] = given + share * (own - given)


@helper
def train_amount(offset: Offset, row: int, amount: float, weight: float) -> None:
    given, own = offset.row_answers[row, 0, 0], offset.row_answers[row, 0, 1]
    if offset.row_state[row, 0] != _VARYING or math.isnan(own):
        return
    error = abs(amount - given)
    offset.unit += (min(error, 8.0 * offset.unit) - offset.unit) / 32.0 if offset.unit else error
    x = min(max((own - given) / (offset.unit + 1e-300), -32.0), 32.0)
    y = min(max((amount - given) / (offset.unit + 1e-300), -32.0), 32.0)
    kept = 1.0 - min(weight / 2048.0, 1.0)
    offset.squares = kept * offset.squares + weight * x * x
    offset.products = kept * offset.products + weight * x * y

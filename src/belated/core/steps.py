"""The steps that the join hands to a learner, and the batch that carries them.

A row's life, as a learner sees it:

    features first:  OPEN  (MERGE | WAIT)*  then  COMPLETE | HOLD RELEASE | DEFAULT | DROP
    label first:     LABEL_FIRST+           then  MERGE COMPLETE | DROP
    after COMPLETE or RELEASE:  CORRECT*  FORGET
    after DEFAULT:   WAIT*  CORRECT*  FORGET

After DROP or FORGET the row's number is used again. A pending row may get a REWEIGHT. Between any
two of these steps a row may go to disk with PARK, and come back under another number with RECALL.
"""

import math
from collections.abc import Callable

import numpy as np

from belated.core.arrays import BOOL, F32, F64, I32, I64, U8, U32
from belated.core.jit.compiled import inline_helper
from belated.core.jit.vectors import prefetch_to_write
from belated.core.state import State, scratch

# Test a step's kind with `==`, or with the predicates below: nothing else may rely on the order.
OPEN = 0  # a new row's features
MERGE = 1  # all features of a pending row, after more came; `target` is set if it came first
QUERY = 2  # answer, and change nothing; with a row, allow for how long it has waited
COMPLETE = 3  # features and target are both here; `previous` is the target if that came first
RELEASE = 4  # as COMPLETE, for a row whose target came earlier, with HOLD
DEFAULT = 5  # the row timed out and takes the default target
CORRECT = 6  # a finished row's target replaces `previous`, or confirms a default one
WAIT = 7  # the features of a row with no real target yet, for learners that set `revisits`
# With `previous` set, it takes the row's earlier waits back, and its last step follows.
LABEL_FIRST = 8  # a target for a row without features; `previous` is set if it replaces one
DROP = 9  # a pending row expired, was evicted or was censored; a duration's has its features
FORGET = 10  # a finished row left the store; `previous` is its default target if it was censored
RECYCLE = 11  # the slots in `recycled[start:stop]` now stand for other features: clear them
REPEAT = 12  # the row's stored answer is given again; nothing for a learner to do
TICK = 13  # the clock was advanced with no event
HOLD = 14  # a target came in a burst, for learners that set `holds_bursts`; it has no features
NOTICE = 15  # for the health checks, which read `notice` and `previous`; nothing for a learner
REWEIGHT = 16  # a pending row stands for more rows, or for none; `previous` is how many it did
PARK = 17  # its entries in the arrays of `Learner.parked` go with it
RECALL = 18  # they are back; `previous` is its target, unless a label may still come
UNSAMPLED = 7  # as a `notice`: a label, in `previous`, for a row that was left out of the sample

# WAIT comes each time that so many later rows have opened, if they are a sixteenth of the stream
# so far or at least LONG_WAIT: a shorter wait is nothing to a learner's memory. Where very many
# rows wait, they must be more.
LONG_WAIT = 1024
REVISIT_AGES = np.r_[32, 64, 128, 192, np.round(256 * 2 ** (np.arange(112) / 4))].astype(np.int64)


AMOUNT, ATOM = range(2)  # the classes of a regression's targets

_AHEAD = 32  # steps


class StepBatch(State):
    """A run of steps. The join is ahead of the learner, so each step carries all it needs."""

    count: int
    read: int  # steps the learner has taken
    classes: int  # known classes; they are numbered from 0, in order of appearance
    default_class: int  # -1 without a default label
    # In a regression there is one output, and targets are amounts. They fall in two classes all
    # the same: the atom, which is the default label or else 0, and all others.
    has_amounts: bool
    atom: float
    history_slots: int  # the first slots are the entities' history, whose cells end each row

    kind: U8 = scratch("step")
    row: I32 = scratch("step")  # where to keep this row's scratch; -1 if the step has no row
    ordinal: I64 = scratch("step")  # how many rows opened before this one
    target: F64 = scratch("step")  # NaN if unknown; for a class, its number: see `label`
    previous: F64 = scratch("step")  # the target before this step; NaN if none
    importance: F32 = scratch("step")  # the row's weight over the mean weight; 0 trains nothing
    weight: F32 = scratch("step")  # as given, times `stands_for`
    stands_for: F32 = scratch("step")  # so many rows, where only a sample is kept
    # Its weight among the rows in memory, whose waits are seen, and the usual one. 0 once parked.
    sample_weight: F32 = scratch("step")
    thinning: F32 = scratch("step")
    time: F64 = scratch("step")  # the clock at this step
    opened: F64 = scratch("step")  # the clock when the row's first half came
    # How long the row has waited: `time - opened`, but for a duration by its events' own times,
    # which may come late. It is then the duration itself, once the row has ended or is censored.
    age: F64 = scratch("step")
    start: I32 = scratch("step")  # the step's features are cells start .. stop - 1
    stop: I32 = scratch("step")
    offset_slot: I32 = scratch("step")  # only if there is an offset; -1 if the step has none
    answer: I64 = scratch("step")  # where the engine reports `proba`
    notice: U8 = scratch("step")  # see engine/join/notices.py
    is_crowded: BOOL = scratch("step")  # of a new row or a notice: only a sample of the rows fits
    proba: F64 = scratch("step", "output")  # in a regression, the mean; NaN before any label
    # The rest of an answer, for a `Timing`: the chance of being reported as each output by each
    # horizon, and the quantiles of a duration or an amount, NaN where the stream cannot tell.
    within: F64 = scratch("step", "horizon", "output")
    quantiles: F64 = scratch("step", "level")

    # One cell for each feature that is present. A number has one slot for its name; a category
    # has one for its name and value together, and `column` is then the slot of the name alone.
    # A set of tags is several categories of one column, side by side.
    cells: int
    slot: U32 = scratch("cell")
    column: U32 = scratch("cell")  # equals `slot` for a number
    value: F32 = scratch("cell")  # scaled as when it arrived, within +-6; 1 for a category
    raw: F64 = scratch("cell")  # as given, within +-1e300; 1 for a category

    recycles: int
    recycled: U32 = scratch("cell")

    # For a learner in Python that sets `reads_names`.
    name_of: Callable[[int], str]  # by column
    category_of: Callable[[int], str]  # by slot

    def set_like(self, other: "StepBatch") -> None:
        for name in ("classes", "default_class", "has_amounts", "atom", "history_slots"):
            setattr(self, name, getattr(other, name))
        self.resize(other.sizes)


@inline_helper
def prepare_to_write(batch: StepBatch, step: int) -> None:
    """The learner's core has read the lines ahead, and each write would wait to get one back."""
    for cell in range(batch.start[step] + _AHEAD * 8, batch.stop[step] + _AHEAD * 8, 16):
        prefetch_to_write(batch.slot, cell)
        prefetch_to_write(batch.column, cell)
        prefetch_to_write(batch.value, cell)
        prefetch_to_write(batch.raw, cell)
        prefetch_to_write(batch.raw, cell + 8)
    if step % 8 == 0:
        for words in (batch.target, batch.previous, batch.time, batch.opened, batch.age):
            prefetch_to_write(words, step + _AHEAD)
        for halves in (batch.importance, batch.weight, batch.stands_for, batch.sample_weight):
            prefetch_to_write(halves, step + _AHEAD)
        for places in (batch.row, batch.start, batch.stop):
            prefetch_to_write(places, step + _AHEAD)
        for counts in (batch.ordinal, batch.answer):
            prefetch_to_write(counts, step + _AHEAD)
        prefetch_to_write(batch.thinning, step + _AHEAD)


@inline_helper
def needs_answer(kind: int) -> bool:
    """OPEN, MERGE or QUERY: the learner must answer in `proba`."""
    return kind <= QUERY


@inline_helper
def is_observation(kind: int) -> bool:
    """OPEN or MERGE: features have just come for a stored row."""
    return kind <= MERGE


@inline_helper
def is_labelled(kind: int) -> bool:
    """COMPLETE, RELEASE, DEFAULT or CORRECT: the step has a row's features and its target."""
    return COMPLETE <= kind <= CORRECT


@inline_helper
def frees_row(kind: int) -> bool:
    """DROP or FORGET: the row's number will be used again."""
    return DROP <= kind <= FORGET


@inline_helper
def opens_row(batch: StepBatch, i: int) -> bool:
    """Whether this is a row's first step, with its features or with its target."""
    kind = batch.kind[i]
    return bool(kind == OPEN or (kind == LABEL_FIRST and math.isnan(batch.previous[i])))


@inline_helper
def should_train(batch: StepBatch, i: int) -> bool:
    """Whether the step has features, a target that the learner has not seen, and any weight."""
    kind = batch.kind[i]
    is_confirmation = kind == CORRECT and batch.target[i] == batch.previous[i]
    return bool(is_labelled(kind) and not is_confirmation and batch.importance[i] > 0.0)


@inline_helper
def sample_importance(batch: StepBatch, i: int) -> float:
    """`importance`, for what is learned from the rows in memory alone."""
    return min(float(batch.sample_weight[i] / batch.thinning[i]), 1000.0)


@inline_helper
def class_of(batch: StepBatch, target: float) -> int:
    if batch.has_amounts and not math.isnan(target):
        return ATOM if target == batch.atom else AMOUNT
    return int(target) if target >= 0.0 else -1


@inline_helper
def label(batch: StepBatch, i: int) -> int:
    """The step's target as a class number, or -1 if it is unknown."""
    return class_of(batch, batch.target[i])


@inline_helper
def previous_label(batch: StepBatch, i: int) -> int:
    return class_of(batch, batch.previous[i])


@inline_helper
def take_unread(batch: StepBatch) -> int:
    """Mark every step as read and return the first that was not.

    A learner loops over `range(take_unread(batch), batch.count)`, so that it takes each step once
    even if a KeyboardInterrupt comes between two kernels.
    """
    first = batch.read
    batch.read = batch.count
    return first

"""What the three passes of `auto` hand each other about each step of the batch. Never saved."""

import math

from belated.core.arrays import BOOL, F32, F64, I32, I64, U8, U32, U64
from belated.core.jit.compiled import inline_helper
from belated.core.state import State, scratch

LINEAR, ADDITIVE, NETWORK, TREES, NEIGHBOURS = range(5)
EXPERTS = 5
# These two learn from unlabelled rows too. They answer only now and then, and with probabilities.
SPREADING, WHITENED = range(2)
SEMI_SUPERVISED = 2
CODES = 8  # numbers of a row whose exact values are also treated as categories
CATEGORIES = 6  # categorical columns that are crossed, and have residuals of their own
# In a regression, the experts' outputs go on after the two classes: see loss.py.
LOCATION, SCALE, AMOUNT_OUTPUTS = 2, 3, 4
POLLED = 12  # waiting rows that are checked for each new row

# What the experts do with a step. TRAIN is for a wait, or a label after a default one;
# TRAIN_LABEL for the label, real or default, that ends a row's wait; RETRAIN for a correction.
SKIP, PREDICT, TRAIN, TRAIN_LABEL, RETRAIN = range(5)


class Workspace(State):
    # How far the first pass and each expert have got, so that an interrupt repeats no step.
    prepared: int = scratch()
    claimed: I64 = scratch(EXPERTS + 1)  # the last is for the spreading expert

    # The experts' classes: the stream's own, or for a duration, intervals of age.
    classes: int = scratch()
    first: int = scratch()  # the experts' outputs are first .. outputs - 1
    outputs: int = scratch()
    has_amounts: bool = scratch()
    label: I32 = scratch("step")  # -1 if it is unknown

    action: U8 = scratch("step")
    ends_wait: BOOL = scratch("step")  # the step has the row's first label
    trains_mixers: BOOL = scratch("step")
    before: F32 = scratch("step", "output")  # with `after`, the training target: see loss.py
    after: F32 = scratch("step", "output")
    log_prior: F32 = scratch("step", "output")  # the log of the estimated class rates
    stability: F32 = scratch("step")  # 1, or down to 0 as more recent targets came from waits
    upheaval: F32 = scratch("step")  # 0 to 1: how far corrections have come in bulk, at a RETRAIN
    dependence: F32 = scratch("step")  # 0 to 1: confidence that the delay depends on the class

    # Some waiting rows, each with the likelihood of its silence: see delay/polling.py.
    polls: U8 = scratch("step")
    polled: I32 = scratch("step", POLLED)
    silence: F32 = scratch("step", POLLED, "output")
    poll_lag: F32 = scratch("step")  # in rows
    skips_small_changes: BOOL = scratch("step")

    age_scale: F32 = scratch("step")  # the row's pace
    silent_for: F64 = scratch("step")  # of a pending row that is asked about
    trains_reporting: BOOL = scratch("step")
    passed: U8 = scratch("step", 2)  # horizons that the row had outlasted before, and has now

    # Only in a regression: see amounts/.
    warp_level: F64 = scratch("amount_step")
    slopes: F32 = scratch("amount_step")  # the location that the trees start from
    delay_score: F32 = scratch("amount_step")  # NaN if there is none
    unseen: F32 = scratch("amount_step")  # amounts that seem to be the default, for each other

    # The dense row, in three encodings.
    width: I32 = scratch("step")  # dense columns in use
    own_width: I32 = scratch("step")  # up to the last that is not an entity's history
    reassigned: I32 = scratch("step")  # a dense column that this step gave to a new feature, or -1
    is_replaced: BOOL = scratch("step")  # this step showed that most columns are lost for good
    sortable: U32 = scratch("step", "dense")  # ordered as the values are; 0 if missing
    rank: F32 = scratch("step", "dense")  # 0 to KNOTS - 1; negative if missing or a category
    x: F32 = scratch("step", "dense")  # roughly standardised; 0 if missing
    level: U32 = scratch("step", "dense")  # of a category, or of a number that recurs; else 0
    codes: I32 = scratch("step")  # entries of `code` in use
    code: U64 = scratch("step", CODES)  # a dense column and its value, where values recur
    category: I32 = scratch("step", CATEGORIES)  # slots, or -1

    # Estimates of the replaced features that the row lacks.
    recovered: I32 = scratch("step")
    recovered_slot: I32 = scratch("step", "member")
    recovered_value: F32 = scratch("step", "member")

    logits: F32 = scratch(EXPERTS, "step", "output")  # each expert's, before it trains on the step
    votes: BOOL = scratch(SEMI_SUPERVISED, "step")  # whether `vote` is written
    vote: F32 = scratch(SEMI_SUPERVISED, "step", "output")
    gradient: F32 = scratch(EXPERTS, "padded_class")  # padded, so threads share no cache line


@inline_helper
def trains(work: Workspace, i: int) -> bool:
    """Whether step i has a training target."""
    return bool(work.action[i] >= TRAIN)


@inline_helper
def uncommon_share(work: Workspace, i: int) -> float:
    """Of all classes but the commonest."""
    commonest = -math.inf
    for c in range(work.classes):
        commonest = max(commonest, work.log_prior[i, c])
    return 1.0 - math.exp(commonest)


@inline_helper
def claim_none(work: Workspace, first: int) -> None:
    for expert in range(work.claimed.size):
        work.claimed[expert] = first


@inline_helper
def claim(work: Workspace, expert: int, until: int) -> int:
    """Mark the steps before `until` as done by this expert, and return the first that was not."""
    first = work.claimed[expert]
    work.claimed[expert] = max(first, until)
    return int(first)

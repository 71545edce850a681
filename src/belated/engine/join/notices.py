"""What happens in the join and teaches nothing, as NOTICE steps for the health checks."""

from belated.core import steps
from belated.core.jit.compiled import inline_helper, rare_helper
from belated.core.steps import StepBatch
from belated.engine.join.state import Join, emit, is_crowded

# With what the step's `previous` holds.
TOO_LATE = 0  # a label for a row that is gone: its target
EVICTED = 1  # a pending row, for space: the share of the pending rows that is kept
EXPIRED = 2  # a row that had no label by its time-out, and no default: likewise
ADVANCED = 3  # the clock, by `advance`: how many rows await their labels
DOUBTED = 4  # an event's time: that time
IGNORED = 5  # the doubted time, since a later event refuted it: the clock's offset
BELIEVED = 6  # the doubted time, or rows that set the clock back: likewise
UNSAMPLED = steps.UNSAMPLED  # which learners read too


@inline_helper
def is_label(notice: int) -> bool:
    return notice in (TOO_LATE, UNSAMPLED)


@rare_helper
def notify(join: Join, batch: StepBatch, notice: int, value: float) -> None:
    step = emit(join, batch, steps.NOTICE, -1, batch.cells)
    batch.notice[step], batch.previous[step] = notice, value
    batch.is_crowded[step] = is_crowded(join)

"""Looks at a few waiting rows for each new row, and tells the last pass what their silence says."""

from belated.core.jit.compiled import helper, inline_helper
from belated.core.state import State, stored
from belated.learners.auto.delay import estimator, evidence, feed, row_set
from belated.learners.auto.delay.curves import OCTAVES, age_bin
from belated.learners.auto.delay.estimator import DelayEstimator
from belated.learners.auto.delay.row_set import RowSet
from belated.learners.auto.workspace import POLLED, Workspace

_SHORT_CYCLE = 40  # new rows, within which all waiting rows get their turn


class Polling(State):
    is_on: bool
    cursor: int = stored("cursor")  # in `rows`; it wraps before it is used
    is_catching_up: bool = stored("is_catching_up")  # from a burst of labels to the next row
    rows: RowSet = stored("rows")


@helper
def take_turns(
    polling: Polling, delays: DelayEstimator, work: Workspace, i: int, now: float
) -> None:
    """Poll the next few rows, in round robin."""
    rows, baseline, has_stall = polling.rows, delays.baseline, delays.feed.has_stall
    # Skipping small changes saves time but holds them back, which matters if turns are rare.
    work.skips_small_changes[i] = is_short = rows.count < _SHORT_CYCLE * POLLED and not has_stall
    # Polling finds a change half a cycle late on average, which is not held against it.
    work.poll_lag[i] = rows.count / (2 * POLLED)
    first_bin = baseline.first_bin if is_short and not delays.forecast.is_duration else 0
    watermark, last_bin = feed.watermark(delays.feed, now), baseline.ended.size
    if not has_stall:  # at twice the age of the slowest labels, nothing will change
        last_bin = baseline.last_bin + baseline.ended.size // OCTAVES
    for _ in range(min(POLLED, rows.count)):
        polling.cursor = polling.cursor + 1 if polling.cursor + 1 < rows.count else 0
        row = rows.members[polling.cursor]
        age = estimator.waited(delays, row, watermark)
        at = age_bin(baseline, age * delays.age_scale[row])
        if at > last_bin:
            row_set.discard(rows, row)
        if at >= first_bin:
            _poll(delays, work, i, row, now, age)


@inline_helper
def catch_up(
    polling: Polling, delays: DelayEstimator, work: Workspace, i: int, row: int, now: float
) -> None:
    """In a burst, a row that it leaves waiting counts together with its labels."""
    if polling.is_catching_up and polling.rows.position[row] > 0 and evidence.may_tell(delays):
        work.skips_small_changes[i], work.poll_lag[i] = False, 0.0
        _poll(delays, work, i, row, now, evidence.silent_for(delays, row, now))


@inline_helper
def _poll(
    delays: DelayEstimator, work: Workspace, i: int, row: int, now: float, age: float
) -> None:
    if evidence.tells(delays, row, age):
        k = work.polls[i]
        work.polled[i, k], work.polls[i] = row, k + 1
        evidence.likelihood(delays, row, now, age, work.classes, work.silence[i, k])

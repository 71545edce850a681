"""How a confirmed column joins the mapping, with the rows that led to its confirmation."""

import math

from belated.core.arrays import F64, I64
from belated.core.jit.compiled import inline_helper, rare_helper
from belated.core.state import State, stored
from belated.core.steps import StepBatch
from belated.learners.recovery.mapping import Mapping, in_units, release, remove_from_lost
from belated.learners.recovery.moments import activate, learn_row

_DEPTH = 8  # rows


class Backlog(State):
    """The latest numbers of each column, kept only from rows with an unconfirmed column."""

    raw: F64 = stored("raw", "slot", _DEPTH)
    latest: I64 = stored("latest", "slot")  # the last row that was kept for it


@rare_helper
def keep_row(backlog: Backlog, batch: StepBatch, i: int, now: int) -> None:
    oldest = now - _DEPTH + 1
    for k in range(batch.start[i], batch.stop[i]):
        column = batch.column[k]
        if batch.slot[k] == column >= batch.history_slots:
            latest = backlog.latest[column]
            for row in range(max(latest + 1, oldest) if latest else oldest, now):
                backlog.raw[column, row % _DEPTH] = math.nan
            backlog.raw[column, now % _DEPTH], backlog.latest[column] = batch.raw[k], now


@rare_helper
def learn_backlog(backlog: Backlog, mapping: Mapping, now: int) -> None:
    """Learn from the complete rows before this one."""
    moments = mapping.moments
    for row in range(max(now - _DEPTH + 1, 1), now):
        for member in range(moments.high):
            column, moments.row[member] = mapping.column[member], math.nan
            if column >= 0 and row <= backlog.latest[column]:
                raw = backlog.raw[column, row % _DEPTH]
                if not math.isnan(raw):
                    moments.row[member] = in_units(mapping, member, raw)
        learn_row(moments, False)


@rare_helper
def choose_member(mapping: Mapping, column: int, is_newcomer: bool) -> int:
    """A member for the column, or -1. Newcomers have half to themselves, and may evict the lost."""
    if mapping.member_of[column] >= 0:
        return int(mapping.member_of[column])
    allowed = mapping.column.size if is_newcomer else mapping.column.size // 2
    for member in range(allowed):
        if mapping.column[member] < 0:
            return member
    return int(mapping.lost[0]) if is_newcomer and mapping.lost_count > 0 else -1


@rare_helper
def admit(backlog: Backlog, mapping: Mapping, member: int, column: int, ordinal: int) -> None:
    moments = mapping.moments
    if mapping.column[member] == column:  # back from an outage, in the units that it had
        remove_from_lost(mapping, member)
        deviation = moments.deviation[member]
        activate(moments, member, moments.mean[member])
        moments.deviation[member], moments.prior[member, member] = deviation, deviation**2
        return
    release(mapping, member)
    mapping.column[member], mapping.member_of[column] = column, member
    mapping.came[member], mapping.pairs[member] = ordinal, 0
    mapping.unit_mean[member] = mapping.scaled_mean[member] = 0.0
    mapping.unit_variance[member] = mapping.covariance[member] = 0.0
    mapping.origin[member], spread = _centre_and_spread(backlog.raw[column])
    mapping.gain[member] = 1.0 / max(spread, 1e-300)
    activate(moments, member, 0.0)


@inline_helper
def _centre_and_spread(values: F64) -> tuple[float, float]:
    """The median, and the second largest distance from it, so that one outlier sets neither."""
    centre, imbalance = 0.0, _DEPTH + 1
    for value in values:
        balance = 0
        for other in values:
            balance += int(other > value) - int(other < value)
        if abs(balance) < imbalance and not math.isnan(value):
            centre, imbalance = value, abs(balance)
    largest = second = 0.0
    for value in values:
        distance = abs(value - centre)
        if distance > second:
            largest, second = max(largest, distance), min(largest, distance)
    return centre, second if second > 0 else max(abs(centre), 1.0)

"""Whether a feature has vanished, has stopped changing, or has changed its size.

A bounded table of features is tallied over windows of sampled rows. Each is judged against its own
past, so one that has always had long gaps, long runs or wide swings may go on having them.
"""

import math

import numpy as np

from belated.core.arrays import F64, I32
from belated.core.jit.compiled import helper, rare_helper
from belated.core.random import scramble
from belated.core.state import State, stored
from belated.core.steps import StepBatch
from belated.engine.health.findings import (
    FEATURE_SHIFTED,
    NAMED,
    Findings,
    clear,
    has_lingered,
    holds,
    report,
)

SHIFTED, MISSING, CONSTANT = range(3)  # in the order of their codes
_PRESENT, _CHANGES, _SIZED, _SIZE, _SQUARES = range(5)

_WINDOW = 32  # sampled rows
_PROBES = 4  # places in the table where a feature may be
_FEWEST_WINDOWS, _HORIZON = 6, 256.0
_NEW_NORMAL = 32.0  # windows at the least; at most, as many as are remembered
_SHORTFALL = 24.0  # sampled values, or changes of value
_PATIENCE = 3.0  # times the greatest shortfall so far
_FEWEST_SIZED = 8
_SHIFT = 3.0  # doublings beyond every size so far
_SHIFT_OF_A_TREND = 6.0  # a date that is coded as a number leaps at the turn of a year
_TREND = 0.9  # of the changes, net, in one direction
_MANTISSA = 2.0**-52
_FADE = 1 / 4096  # in each window, of all that is remembered of extremes


class WatchedFeatures(State):
    """An axis of length 3 is by SHIFTED, MISSING and CONSTANT."""

    skip: int = stored("skip", least=-1)  # rows before the next sampled one
    sampled: int = stored("sampled")  # rows in this window
    window_began: float = stored("window_began")
    high: int = stored("high", most="watched")  # no later entry has been used

    column: I32 = stored("column", "watched", fill=-1, refers="slot")
    latest: F64 = stored("latest", "watched")  # value, or category's slot
    tally: F64 = stored("tally", "watched", 5)  # of this window
    direction: F64 = stored("direction", "watched", 2)  # rises less falls, and both together
    windows: F64 = stored("windows", "watched", 3)  # that the usual figures are from
    usual: F64 = stored("usual", "watched", 3)  # log2 of its size; share present; share changed
    variance: F64 = stored("variance", "watched", 3)  # of one value's size; of a window's share
    sizes_seen: F64 = stored("sizes_seen", "watched", 3)  # the least, the greatest, the latest
    evidence: F64 = stored("evidence", "watched", 3)  # odd windows in a row, or the shortfall
    record: F64 = stored("record", "watched", 3)  # the shift; the greatest harmless shortfall
    troubled: F64 = stored("troubled", "watched", 3)  # windows for which it has been so
    episodes: F64 = stored("episodes", "watched", 3)
    since: F64 = stored("since", "watched", 3)


@helper
def sample(watched: WatchedFeatures, findings: Findings, batch: StepBatch, i: int) -> None:
    """Tally a row. Ever fewer are sampled, at random intervals so as to miss no cycle."""
    rows, tally = findings.rows, watched.tally
    period = min(1 + rows // 512, 8) if rows < 1 << 16 else 16
    watched.skip = (
        int(np.int64(scramble(np.uint64(rows)) >> np.uint64(40))) * (2 * period - 1) >> 24
    )
    if watched.column.size == 0:
        return
    if watched.sampled == 0:
        watched.window_began = batch.time[i]
    for cell in range(batch.start[i], batch.stop[i]):
        column = int(batch.column[cell])
        if column < batch.history_slots:
            break
        if cell > batch.start[i] and batch.column[cell - 1] == column:
            continue  # a further tag
        at = column & (watched.column.size - 1)
        if watched.column[at] != column:
            at = _find(watched, column)
            if at < 0:
                continue
        is_number = batch.slot[cell] == column
        value = batch.raw[cell] if is_number else float(batch.slot[cell])
        tally[at, _PRESENT] += 1
        tally[at, _CHANGES] += value != watched.latest[at]
        watched.direction[at, 0] += np.sign(value - watched.latest[at])
        watched.latest[at] = value
        if is_number and value != 0.0:
            size = np.float64(abs(value)).view(np.int64) * _MANTISSA - 1023.0  # about its log2
            tally[at, _SIZED] += 1
            tally[at, _SIZE] += size
            tally[at, _SQUARES] += size * size
    watched.sampled += 1
    if watched.sampled >= _WINDOW:
        findings.now = batch.time[i]
        _close_window(watched, findings)


@rare_helper
def forget(watched: WatchedFeatures, findings: Findings, batch: StepBatch, i: int) -> None:
    """Let go of the features whose slots a RECYCLE step gives to others."""
    for k in range(batch.start[i], batch.stop[i]):
        slot = np.int64(batch.recycled[k])
        for probe in range(min(_PROBES, watched.column.size)):
            at = (slot + probe) & (watched.column.size - 1)
            if watched.column[at] == slot:
                watched.column[at] = -1
                for episode in range(findings.since.size):
                    for n in range(NAMED):
                        if findings.features[episode, n] == slot:
                            findings.features[episode, n] = -1


@rare_helper
def _find(watched: WatchedFeatures, column: int) -> int:
    """A feature's entry, which is made if there is room; otherwise -1."""
    free = -1
    for probe in range(_PROBES):
        at = (column + probe) & (watched.column.size - 1)
        if watched.column[at] == column:
            return at
        free = at if free < 0 and watched.column[at] < 0 else free
    if free >= 0:
        watched.column[free], watched.high = column, max(watched.high, free + 1)
        watched.tally[free, _SIZE] = watched.tally[free, _SQUARES] = 0.0
        watched.direction[free, 0] = watched.direction[free, 1] = 0.0
        for k in range(3):
            watched.tally[free, k] = watched.windows[free, k] = watched.usual[free, k] = 0.0
            watched.evidence[free, k] = watched.record[free, k] = watched.variance[free, k] = 0.0
            watched.troubled[free, k] = watched.episodes[free, k] = 0.0
    return free


@rare_helper
def _close_window(watched: WatchedFeatures, findings: Findings) -> None:
    tally, troubled = watched.tally, 0.0
    for at in range(watched.high):
        if watched.column[at] >= 0:
            present, changes = float(tally[at, _PRESENT]), float(tally[at, _CHANGES])
            _judge_share(watched, findings, at, MISSING, present, float(watched.sampled))
            if watched.windows[at, MISSING] > 1:  # its first value was no change
                _judge_share(watched, findings, at, CONSTANT, changes, present)
            watched.direction[at, 0] *= 1 - 1 / _HORIZON
            watched.direction[at, 1] = (watched.direction[at, 1] + changes) * (1 - 1 / _HORIZON)
            tally[at, _PRESENT] = tally[at, _CHANGES] = 0.0
            if tally[at, _SIZED] >= _FEWEST_SIZED:
                _judge_size(watched, findings, at)
                tally[at, _SIZED] = tally[at, _SIZE] = tally[at, _SQUARES] = 0.0
            for kind in range(3):
                _age(watched, findings, at, kind)
                troubled += watched.troubled[at, kind]
    watched.sampled = 0
    for kind in range(3):
        if troubled > 0 or holds(findings, FEATURE_SHIFTED + kind):
            _report(watched, findings, kind)


@rare_helper
def _judge_share(
    watched: WatchedFeatures, findings: Findings, at: int, kind: int, seen: float, chances: float
) -> None:
    """A CUSUM of how far the values, or their changes, fall short of half the usual number."""
    before, is_troubled = float(watched.evidence[at, kind]), watched.troubled[at, kind] > 0
    usual, record = float(watched.usual[at, kind]), float(watched.record[at, kind])
    shortfall = max(before + chances * usual / 2 - seen, 0.0)
    is_back = is_troubled and seen >= 0.75 * chances * usual > 0
    if is_back or (kind == CONSTANT and seen > 0) or watched.windows[at, kind] < _FEWEST_WINDOWS:
        shortfall = 0.0
    if before == 0.0:
        watched.since[at, kind] = watched.window_began
    watched.evidence[at, kind] = shortfall
    clumping = _WINDOW * watched.variance[at, kind] / max(usual, 1e-9)  # at most 1 for chance
    if shortfall == 0.0:
        if not is_troubled or watched.episodes[at, kind] > 1:  # what recurs is the feature's way
            watched.record[at, kind] = max(record * (1 - _FADE), before)
        watched.troubled[at, kind] = 0.0
    elif not is_troubled and shortfall > max(_SHORTFALL * max(clumping, 1.0), _PATIENCE * record):
        watched.troubled[at, kind] = 1.0
        watched.episodes[at, kind] += 1
    # Once a shortfall has begun, only a feature that comes in clumps goes on being learned from.
    if chances > 0 and not is_troubled and (shortfall == 0.0 or clumping > 2.0):
        error = seen / chances - usual if watched.windows[at, kind] > 0 else 0.0
        _learn(watched, at, kind, seen / chances, error * error)


@rare_helper
def _judge_size(watched: WatchedFeatures, findings: Findings, at: int) -> None:
    """A size joins those seen one window late, or a window astride a shift would hide it."""
    seen, odd, tally = watched.sizes_seen, watched.evidence[at, SHIFTED], watched.tally
    size = float(tally[at, _SIZE] / tally[at, _SIZED])
    if watched.windows[at, SHIFTED] == 0:
        seen[at, 0] = seen[at, 1] = seen[at, 2] = size
    is_trend = abs(watched.direction[at, 0]) > _TREND * watched.direction[at, 1]
    limit = max(_SHIFT_OF_A_TREND * is_trend, _SHIFT, math.sqrt(watched.variance[at, SHIFTED]))
    limit *= 0.5 if odd > 1 else 1.0  # so that a finding does not come and go
    beyond = max(seen[at, 0] - size, size - seen[at, 1])
    if watched.windows[at, SHIFTED] >= _FEWEST_WINDOWS and beyond > limit:
        if odd == 0:
            watched.since[at, SHIFTED] = watched.window_began
        elif odd == 1:
            watched.troubled[at, SHIFTED] = 1.0
        watched.evidence[at, SHIFTED] += 1
        shift = size - watched.usual[at, SHIFTED]  # the mean leaves the first window out
        watched.record[at, SHIFTED] += (shift - watched.record[at, SHIFTED]) / max(odd, 1.0)
        return
    if odd == 0:
        fade = _FADE * (seen[at, 1] - seen[at, 0])
        seen[at, 0] = min(seen[at, 0] + fade, seen[at, 2])
        seen[at, 1] = max(seen[at, 1] - fade, seen[at, 2])
        seen[at, 2] = size
        variance = max(tally[at, _SQUARES] / tally[at, _SIZED] - size * size, 0.0)
        _learn(watched, at, SHIFTED, size, variance)
    watched.evidence[at, SHIFTED] = watched.troubled[at, SHIFTED] = 0.0


@rare_helper
def _learn(watched: WatchedFeatures, at: int, kind: int, value: float, variance: float) -> None:
    windows = min(watched.windows[at, kind] + 1, _HORIZON)
    watched.windows[at, kind] = windows
    watched.usual[at, kind] += (value - watched.usual[at, kind]) / windows
    watched.variance[at, kind] += (variance - watched.variance[at, kind]) / windows


@rare_helper
def _age(watched: WatchedFeatures, findings: Findings, at: int, kind: int) -> None:
    """A trouble that has lasted as long as what came before it is the new normal."""
    if watched.troubled[at, kind] > 0:
        watched.troubled[at, kind] += 1
        is_old = watched.troubled[at, kind] > max(watched.windows[at, kind], _NEW_NORMAL)
        if is_old and has_lingered(findings, 0, watched.since[at, kind]):
            watched.troubled[at, kind] = watched.evidence[at, kind] = 0.0
            watched.windows[at, kind] = watched.usual[at, kind] = 0.0


@rare_helper
def _report(watched: WatchedFeatures, findings: Findings, kind: int) -> None:
    code, count, first, since = FEATURE_SHIFTED + kind, 0, 0, math.inf
    for at in range(watched.high):
        if watched.column[at] >= 0 and watched.troubled[at, kind] > 0:
            first = at if count == 0 else first
            for n in range(count, NAMED):
                findings.features[code, n] = watched.column[at] if n == count else -1
            count, since = count + 1, min(since, watched.since[at, kind])
    if count == 0:
        clear(findings, code)
    else:
        figure = watched.record[first, kind] if kind == SHIFTED else watched.usual[first, kind]
        report(findings, code, since, float(count), float(figure), 0.0)

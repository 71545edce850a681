"""The rhythm of the labels: whether they have stopped, and whether their rate has changed.

Feed 0 is all labels. A task may also sort them into further feeds, as one for each class.
Everything is measured both in time and in rows, and is odd only if it is odd in both: so neither a
night without rows nor a rush of them is taken for a change in the labels.
"""

import math

from belated.core.arrays import F64
from belated.core.jit.compiled import inline_helper, rare_helper
from belated.core.state import State, stored
from belated.engine.health.findings import (
    DAY,
    LABEL_RATE_CHANGED,
    LABELS_STALLED,
    Findings,
    clear,
    is_dated,
    report,
)

ALL = 0
_TIME, _ROWS = range(2)

_PATIENCE = 2.5  # times the longest recent gap
_MISSING = 24.0  # labels that a silence must have cost: by chance, one gap in e**24 does
_FEWEST_LABELS = 16
_BLOCK_LABELS, _BLOCK_GAPS = 512, 16  # the least that a block spans, in labels and longest gaps
_RECURS = 16  # an outage within so many lengths of the last one is the feed's new rhythm
_RETIRED = 4  # a feed that is silent for so many times its life has ended
_LONG_WEEKEND, _LONG_MONTH = 3.25 * DAY, 40 * DAY

_WINDOW_LABELS, _WINDOW_GAPS = 100.0, 3
_FEWEST_WINDOWS, _HORIZON, _NEW_NORMAL = 8, 32.0, 12  # windows
_CHANGE, _DEVIATIONS = math.log(1.5), 4.0


class Feeds(State):
    """An axis of length 2 holds a time, and then a count of rows that had to wait for labels."""

    labels: F64 = stored("labels", "feed")
    first: F64 = stored("first", "feed", 2)  # of its labels
    last: F64 = stored("last", "feed", 2)
    all_labels: F64 = stored("all_labels", "feed")  # of feed 0, at this feed's last
    stalled: F64 = stored("stalled", "feed")  # 1 if it is
    delays: F64 = stored("delays", "feed", 3)  # of recent labels: count, sum and sum of squares

    # The past is remembered in two blocks: the one that is filling, and the one before.
    block_began: F64 = stored("block_began", "feed", 2, 2)
    block_labels: F64 = stored("block_labels", "feed", 2, 2)  # before it: its own, and feed 0's
    longest: F64 = stored("longest", "feed", 2, 2)  # gap
    outage: F64 = stored("outage", "feed", 2)  # the last gap that was too long to learn from
    outage_ended: F64 = stored("outage_ended", "feed")

    # Rates are taken over windows that begin with a label, so that each holds whole files.
    window_began: F64 = stored("window_began", "feed", 2)
    window_due: F64 = stored("window_due", "feed", 2)
    window_labels: F64 = stored("window_labels", "feed")  # before it; NaN not to judge it
    windows: F64 = stored("windows", "feed")  # that the usual rate is from
    usual: F64 = stored("usual", "feed", 2)  # log of the labels in a unit of time, and for a row
    variance: F64 = stored("variance", "feed")  # of the second
    odd: F64 = stored("odd", "feed")  # windows in a row above the usual rate; negative if below
    odd_since: F64 = stored("odd_since", "feed")
    change: F64 = stored("change", "feed")  # of the log rate for a row, in the last odd window


@inline_helper
def note_label(feeds: Feeds, findings: Findings, feed: int, now: float, waited: float) -> None:
    """Feed 0 must be told first. `waited` is NaN if it is unknown."""
    rows = float(findings.waiters)
    if (
        now - feeds.last[feed, _TIME] > feeds.longest[feed, 0, _TIME]
        or rows - feeds.last[feed, _ROWS] > feeds.longest[feed, 0, _ROWS]
        or (now >= feeds.window_due[feed, _TIME] and rows >= feeds.window_due[feed, _ROWS])
        or feeds.labels[feed] == 0
    ):
        findings.now = now
        _end_gap(feeds, findings, feed)
    feeds.labels[feed] += 1
    if not math.isnan(waited):
        feeds.delays[feed, 0] += 1
        feeds.delays[feed, 1] += waited
        feeds.delays[feed, 2] += waited * waited
    feeds.last[feed, _TIME], feeds.last[feed, _ROWS] = now, rows
    feeds.all_labels[feed] = feeds.labels[ALL]


@rare_helper
def longest_delay(feeds: Feeds) -> float:
    """The age by which nearly all labels of every feed have come; infinite during a stall."""
    delay = 0.0
    for feed in range(feeds.labels.size):
        delay = max(delay, math.inf if feeds.stalled[feed] > 0 else _long_delay(feeds, feed))
    return delay


@rare_helper
def _long_delay(feeds: Feeds, feed: int) -> float:
    """Two deviations above the mean: about the stream's age, while that cuts delays short."""
    count = max(feeds.delays[feed, 0], 1.0)
    mean = feeds.delays[feed, 1] / count
    return float(mean + 2 * math.sqrt(max(feeds.delays[feed, 2] / count - mean * mean, 0.0)))


@rare_helper
def check_silence(feeds: Feeds, findings: Findings, waiting: float, expired: int) -> None:
    """`waiting` is the count of rows without labels if the clock was advanced, or else 0."""
    if feeds.labels[ALL] == 0:  # with no rhythm to go by, only the time-out says what is overdue
        if expired >= _WINDOW_LABELS:
            feeds.stalled[ALL], silence = 1.0, findings.now - findings.began
            report(findings, LABELS_STALLED, findings.began, 0.0, silence, -1.0)
        return
    for feed in range(feeds.labels.size):
        if feeds.labels[ALL] > feeds.all_labels[feed] or feed == ALL or feeds.stalled[ALL] > 0:
            _judge_silence(feeds, findings, feed, waiting if feed == ALL else 0.0)
    for feed in range(feeds.labels.size):
        if feeds.stalled[feed] > 0:
            last, usual = feeds.last[feed, _TIME], _longest(feeds, feed, _TIME)
            report(findings, LABELS_STALLED, last, float(feed), findings.now - last, usual)
            return
    clear(findings, LABELS_STALLED)


@rare_helper
def _judge_silence(feeds: Feeds, findings: Findings, feed: int, waiting: float) -> None:
    time, rows = findings.now - feeds.last[feed, _TIME], findings.waiters - feeds.last[feed, _ROWS]
    if feeds.labels[feed] < _FEWEST_LABELS or time <= _PATIENCE * _longest(feeds, feed, _TIME):
        return
    labels = feeds.labels[feed] - feeds.block_labels[feed, 1, 0]
    for_a_row = labels / max(feeds.last[feed, _ROWS] - feeds.block_began[feed, 1, _ROWS], labels)
    missing = for_a_row * rows if rows > _PATIENCE * _longest(feeds, feed, _ROWS) else 0.0
    if waiting > 0.0:
        due = labels * time / (feeds.last[feed, _TIME] - feeds.block_began[feed, 1, _TIME])
        missing = max(missing, min(for_a_row * waiting, due))
    is_stalled = missing >= _MISSING and time > _allowance(feeds, findings, feed)
    if feed != ALL:
        # If the other feeds have made up for it, the rows have changed and nothing is held up.
        all_labels = feeds.all_labels[feed] - feeds.block_labels[feed, 1, 1]
        others = missing * (all_labels / labels - 1.0)
        surplus = feeds.labels[ALL] - feeds.all_labels[feed] - others
        is_stalled &= surplus < missing / 2
        if rows > _RETIRED * feeds.last[feed, _ROWS] and feeds.stalled[ALL] == 0:
            feeds.labels[feed] = feeds.stalled[feed] = 0.0
            return
    if is_stalled:
        feeds.stalled[feed] = 1.0


@rare_helper
def _allowance(feeds: Feeds, findings: Findings, feed: int) -> float:
    """The silence that is no news, whatever the gaps so far: a young feed has shown few of them."""
    first, last = feeds.first[feed, _TIME], feeds.last[feed, _TIME]
    life, lead_in = last - first, first - findings.began
    if life < lead_in / 8:  # all that has come may be a single file
        return float(max(_PATIENCE * lead_in, _LONG_MONTH if is_dated(findings) else 8 * lead_in))
    if not is_dated(findings):
        return 0.0
    if DAY / 12 < life < 7 * DAY:
        weekday = ((last - findings.offset) / DAY + 3) % 7  # from Monday, in UTC
        if life < DAY or _longest(feeds, feed, _TIME) > DAY / 6 or 4.0 < weekday < 5.5:
            return _LONG_WEEKEND
    return float(min(life / 64, DAY / 96))


@rare_helper
def _is_any_stalled(feeds: Feeds) -> bool:
    count = 0.0
    for feed in range(feeds.labels.size):
        count += feeds.stalled[feed]
    return count > 0


@inline_helper
def _longest(feeds: Feeds, feed: int, unit: int) -> float:
    return float(max(feeds.longest[feed, 0, unit], feeds.longest[feed, 1, unit]))


@rare_helper
def _end_gap(feeds: Feeds, findings: Findings, feed: int) -> None:
    """For a label that is the first, ends a long gap, or ends a window."""
    now, rows = findings.now, float(findings.waiters)
    if feeds.labels[feed] == 0:
        _start(feeds, findings, feed)
        return
    time_gap, row_gap = now - feeds.last[feed, _TIME], rows - feeds.last[feed, _ROWS]
    longest = _longest(feeds, feed, _TIME)
    is_outage = feeds.labels[feed] >= _FEWEST_LABELS and time_gap > max(
        _PATIENCE * longest, _allowance(feeds, findings, feed)
    )
    if is_outage:
        before = feeds.outage[feed, _TIME], feeds.outage[feed, _ROWS]
        recurs = now - feeds.outage_ended[feed] <= _RECURS * min(time_gap, before[0])
        feeds.outage[feed, _TIME], feeds.outage[feed, _ROWS] = time_gap, row_gap
        feeds.outage_ended[feed] = now
        time_gap, row_gap = recurs * min(time_gap, before[0]), recurs * min(row_gap, before[1])
    feeds.longest[feed, 0, _TIME] = max(feeds.longest[feed, 0, _TIME], time_gap)
    feeds.longest[feed, 0, _ROWS] = max(feeds.longest[feed, 0, _ROWS], row_gap)
    if feeds.stalled[feed] > 0:
        for other in range(feeds.labels.size):  # the labels that catch up make no rate
            _begin_window(feeds, findings, other)
            feeds.window_labels[other] = math.nan
        feeds.stalled[feed] = 0.0
        if not _is_any_stalled(feeds):
            clear(findings, LABELS_STALLED)
    elif now >= feeds.window_due[feed, _TIME] and rows >= feeds.window_due[feed, _ROWS]:
        if feeds.labels[feed] > feeds.window_labels[feed] and not _is_any_stalled(feeds):
            _judge_rate(feeds, findings, feed)
        _turn_block(feeds, findings, feed)
        _begin_window(feeds, findings, feed)


@rare_helper
def _start(feeds: Feeds, findings: Findings, feed: int) -> None:
    for unit in range(2):
        at = float(findings.waiters) if unit == _ROWS else findings.now
        feeds.first[feed, unit] = feeds.last[feed, unit] = feeds.block_began[feed, 0, unit] = at
        feeds.block_began[feed, 1, unit] = 0.0 if unit == _ROWS else findings.began
        feeds.longest[feed, 0, unit] = feeds.longest[feed, 1, unit] = 0.0
        feeds.block_labels[feed, unit, 0] = feeds.block_labels[feed, unit, 1] = 0.0
    feeds.windows[feed] = feeds.odd[feed] = feeds.stalled[feed] = 0.0
    _begin_window(feeds, findings, feed)


@rare_helper
def _turn_block(feeds: Feeds, findings: Findings, feed: int) -> None:
    least = max(_BLOCK_GAPS * _longest(feeds, feed, _TIME), 8 * DAY * is_dated(findings))
    is_long = findings.now - feeds.block_began[feed, 0, _TIME] >= least
    if is_long and feeds.labels[feed] - feeds.block_labels[feed, 0, 0] >= _BLOCK_LABELS:
        for k in range(2):
            feeds.block_began[feed, 1, k] = feeds.block_began[feed, 0, k]
            feeds.block_labels[feed, 1, k] = feeds.block_labels[feed, 0, k]
            feeds.longest[feed, 1, k], feeds.longest[feed, 0, k] = feeds.longest[feed, 0, k], 0.0
        feeds.block_began[feed, 0, _TIME] = findings.now
        feeds.block_began[feed, 0, _ROWS] = findings.waiters
        feeds.block_labels[feed, 0, 0] = feeds.labels[feed]
        feeds.block_labels[feed, 0, 1] = feeds.labels[ALL]


@rare_helper
def _begin_window(feeds: Feeds, findings: Findings, feed: int) -> None:
    now, rows = findings.now, float(findings.waiters)
    labels = max(feeds.labels[feed] - feeds.block_labels[feed, 1, 0], 1.0)
    enough = _WINDOW_LABELS * (rows - feeds.block_began[feed, 1, _ROWS]) / labels
    if feeds.labels[feed] < _WINDOW_LABELS:  # the rate is not known yet
        enough = min(enough, rows - feeds.first[feed, _ROWS])
    time = _WINDOW_GAPS * _longest(feeds, feed, _TIME)
    if is_dated(findings):  # whole days, once there have been some
        time = DAY * math.ceil(time / DAY) if now - findings.began > DAY else time
    feeds.window_began[feed, _TIME], feeds.window_due[feed, _TIME] = now, now + time
    feeds.window_began[feed, _ROWS] = rows
    feeds.window_due[feed, _ROWS] = rows + max(enough, min(rows / 32, 4096.0), _WINDOW_LABELS)
    feeds.window_labels[feed] = feeds.labels[feed]
    for k in range(3 if feeds.delays[feed, 0] > _BLOCK_LABELS else 0):
        feeds.delays[feed, k] *= 0.875


@rare_helper
def _judge_rate(feeds: Feeds, findings: Findings, feed: int) -> None:
    labels, began = feeds.labels[feed] - feeds.window_labels[feed], feeds.window_began[feed, _TIME]
    windows, rows = feeds.windows[feed], findings.waiters - feeds.window_began[feed, _ROWS]
    if windows == 0 and began - findings.began < 1.5 * _long_delay(feeds, feed):
        return  # the slower labels have not begun to come, so the rate is still rising
    in_time = math.log(labels / max(findings.now - began, 1e-300)) - feeds.usual[feed, _TIME]
    change = math.log(labels / rows) - feeds.usual[feed, _ROWS]
    chance = math.exp(-feeds.usual[feed, _ROWS]) / rows  # the variance of a Poisson count's log
    limit = max(_CHANGE, _DEVIATIONS * math.sqrt(max(feeds.variance[feed], chance)))
    odd, sign = feeds.odd[feed], math.copysign(1.0, change)
    limit *= 0.5 if odd * sign >= 2 else 1.0  # so that a finding does not come and go
    if windows >= _FEWEST_WINDOWS and min(sign * change, 2 * sign * in_time) > limit:
        if odd * sign <= 0:
            odd, feeds.odd_since[feed] = 0.0, began
        feeds.odd[feed], feeds.change[feed] = odd + sign, change
        if abs(odd) >= _NEW_NORMAL:
            feeds.usual[feed, _TIME] += in_time
            feeds.usual[feed, _ROWS] += change
            feeds.odd[feed] = 0.0
    else:
        weight = 1.0 / min(windows + 1, _HORIZON)
        surprise = min(abs(feeds.change[feed]), limit) if odd != 0 else change
        surprise *= windows > 0
        feeds.variance[feed] += weight * (surprise * surprise - feeds.variance[feed])
        feeds.usual[feed, _TIME] += max(weight, 0.125) * in_time
        feeds.usual[feed, _ROWS] += max(weight, 0.125) * change
        feeds.windows[feed], feeds.odd[feed] = windows + 1, 0.0
    for it in range(feeds.labels.size):
        if abs(feeds.odd[it]) >= 2 and feeds.labels[it] > 0:
            usual = math.exp(feeds.usual[it, _ROWS])
            rate = usual * math.exp(feeds.change[it])
            report(findings, LABEL_RATE_CHANGED, feeds.odd_since[it], float(it), rate, usual)
            return
    clear(findings, LABEL_RATE_CHANGED)

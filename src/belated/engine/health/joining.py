"""Troubles of the join: labels that find no row, times in doubt, and rows that do not fit."""

from belated.core.jit.compiled import inline_helper, rare_helper
from belated.core.state import State, stored
from belated.engine.health.findings import (
    LABELS_UNMATCHED,
    PENDING_OVERFLOW,
    TIME_DOUBTED,
    Findings,
    clear,
    has_lingered,
    holds,
    report,
)
from belated.engine.join import notices

IN_DOUBT, IGNORED, BELIEVED, SET_BACK = range(4)  # what became of a time
_WINDOW = 64  # labels
_UNMATCHED = 0.2  # of a window's labels; a finding clears at a quarter of this
_WILD, _WILD_WHEN_YOUNG = 10.0, 1000.0  # jumps, in spans of the stream so far
_YOUNG = 256  # rows
_BAD_WINDOWS, _GOOD_WINDOWS = 2, 2


class Joining(State):
    # Of the labels in this window, and of the rows that found an earlier label meanwhile.
    labels: int = stored("labels")
    early: int = stored("early")
    late: int = stored("late")
    matched: int = stored("matched")
    window_began: float = stored("window_began")
    window_row: int = stored("window_row")
    has_matched: bool = stored("has_matched")  # ever
    bad: int = stored("bad")  # windows in a row
    good: int = stored("good")
    bad_since: float = stored("bad_since")

    is_in_doubt: bool = stored("is_in_doubt")
    claimed: float = stored("claimed")  # the user's time that was doubted last
    doubted_row: int = stored("doubted_row")
    doubted_time: float = stored("doubted_time")

    timed_out: int = stored("timed_out")  # rows that had features and got no label
    evicted_row: int = stored("evicted_row")
    evicted_time: float = stored("evicted_time")


@inline_helper
def count_label(joining: Joining, findings: Findings, now: float) -> None:
    if joining.labels == 0:
        joining.window_began, joining.window_row = now, findings.rows
    joining.labels += 1
    if joining.labels >= _WINDOW:
        findings.now = now
        _judge_matches(joining, findings)


@rare_helper
def _judge_matches(joining: Joining, findings: Findings) -> None:
    """A label that is early is unmatched only if rows are not finding such labels."""
    early, matched = joining.early, joining.matched
    has_had_rows = findings.rows - joining.window_row >= early
    if joining.has_matched and early > matched and not has_had_rows:
        return  # these labels may be a file whose rows are to follow
    has_unlabelled_rows = 2 * findings.waiters >= max(early, _WINDOW)
    unmatched = early - matched if 4 * matched < early and has_unlabelled_rows else 0
    share = (unmatched + joining.late) / joining.labels
    is_bad = share >= (_UNMATCHED / 4 if holds(findings, LABELS_UNMATCHED) else _UNMATCHED)
    if joining.bad == 0:
        joining.bad_since = joining.window_began
    joining.bad, joining.good = (joining.bad + 1) * is_bad, (joining.good + 1) * (not is_bad)
    if joining.bad >= _BAD_WINDOWS:
        late = joining.late / joining.labels
        report(findings, LABELS_UNMATCHED, joining.bad_since, share, late, 0.0)
    elif joining.good >= _GOOD_WINDOWS:
        clear(findings, LABELS_UNMATCHED)
    joining.labels = joining.early = joining.late = joining.matched = 0


@rare_helper
def take_notice(joining: Joining, findings: Findings, notice: int, value: float) -> None:
    now = findings.now
    if notice == notices.EVICTED:
        evicted = findings.figures[PENDING_OVERFLOW, 0] if holds(findings, PENDING_OVERFLOW) else 0
        report(findings, PENDING_OVERFLOW, now, evicted + 1.0, value, 0.0)
        joining.evicted_row, joining.evicted_time = findings.rows, now
    elif notice == notices.EXPIRED:
        joining.timed_out += 1
    elif notice == notices.DOUBTED:
        joining.claimed = value
        # The end of a night or of a holiday is doubted too, until more events bear it out.
        spans = _WILD if findings.rows >= _YOUNG else _WILD_WHEN_YOUNG
        is_wild = value + findings.offset - now > spans * (now - findings.began)
        if is_wild and not joining.is_in_doubt:
            joining.is_in_doubt = True
            _report_time(joining, findings, IN_DOUBT, value)
    elif notice == notices.IGNORED:
        joining.is_in_doubt = False
        _report_time(joining, findings, IGNORED, joining.claimed)
    elif notice == notices.BELIEVED:
        was, findings.offset = now - findings.offset, value
        if now - value < was:
            _report_time(joining, findings, SET_BACK, was)
        elif joining.is_in_doubt:
            _report_time(joining, findings, BELIEVED, findings.figures[TIME_DOUBTED, 2])
        joining.is_in_doubt = False


@rare_helper
def _report_time(joining: Joining, findings: Findings, outcome: int, time: float) -> None:
    now = findings.now
    report(findings, TIME_DOUBTED, now, float(outcome), time, now - findings.offset)
    joining.doubted_row, joining.doubted_time = findings.rows, now


@inline_helper
def clear_the_past(joining: Joining, findings: Findings, is_crowded: bool) -> None:
    if holds(findings, TIME_DOUBTED) and not joining.is_in_doubt:  # noqa: SIM102
        if has_lingered(findings, joining.doubted_row, joining.doubted_time):
            clear(findings, TIME_DOUBTED)
    if holds(findings, PENDING_OVERFLOW) and not is_crowded:  # noqa: SIM102
        if has_lingered(findings, joining.evicted_row, joining.evicted_time):
            clear(findings, PENDING_OVERFLOW)

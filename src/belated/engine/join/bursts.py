"""Labels that come in a burst are held, and handed to the learner in the order of their rows.

The order within a file of labels is its sender's accident, and a learner that favours recent
labels would be misled by it. A held row stays in its place among the pending ones, with its target
set. The next row to be observed ends the burst, unless rows have been seen to come in between the
parts of this one.
"""

import math

from belated.core.jit.compiled import inline_helper
from belated.core.state import State, stored
from belated.engine.join.rows import AWAITS_LABEL, Rows

_BURST = 16  # labels with no row between them
_LABELS_A_ROW = 4  # at the least, while rows come in the middle of a burst
# As shares of the silence before a burst: how long it may last, and may pause.
_LONGEST, _LONGEST_PAUSE = 1 / 64, 1 / 1024
# Pending rows that are worth a revisit, for each held label and for each row of the silence.
_FOR_A_LABEL, _FOR_A_SILENT_ROW = 4, 16


class Bursts(State):
    is_on: bool  # whether the learner wants labels held
    held: int = stored("held")
    run: int = stored("run")  # labels in the burst so far
    last_time: float = stored("last_time")  # of the latest label
    last_ordinal: int = stored("last_ordinal")  # rows that had opened by then
    began: float = stored("began")  # the time of the burst's first label
    silence: float = stored("silence")  # the time with no label before that
    silent_rows: int = stored("silent_rows")  # rows that opened in the silence
    was_split: bool = stored("was_split")  # whether a row has come since the burst began
    is_releasing: bool = stored("is_releasing")  # `Rows.cursor` is going through the pending rows
    revisits_all: bool = stored("revisits_all")  # and gives those that are not held a WAIT step


@inline_helper
def is_held(rows: Rows, row: int) -> bool:
    return bool(rows.queue[row] == AWAITS_LABEL and not math.isnan(rows.target[row]))


@inline_helper
def should_hold(bursts: Bursts, rows: Rows, row: int, now: float, follows: bool) -> bool:
    """Count in a pending row's label. Labels for one row after another need no sorting: the next
    in memory, or one that `follows` on disk."""
    since = bursts.last_time if bursts.last_ordinal else rows.time[rows.oldest[AWAITS_LABEL]]
    gap = now - since
    if gap > bursts.silence or not _is_under_way(bursts, now):
        bursts.began, bursts.silence, bursts.was_split = now, gap, False
        bursts.silent_rows = rows.opened - bursts.last_ordinal
    bursts.last_time, bursts.last_ordinal = now, rows.opened
    bursts.run += 1
    is_in_turn, rows.cursor[0] = follows or row == rows.cursor[0], rows.newer[row]
    return bursts.held > 0 or (bursts.run > _BURST and not is_in_turn)


@inline_helper
def note_row(bursts: Bursts, now: float) -> None:
    is_under_way = _is_under_way(bursts, now)
    bursts.run = max(bursts.run - _LABELS_A_ROW, 0) if is_under_way else 0


@inline_helper
def goes_on(bursts: Bursts, now: float) -> bool:
    """Whether more of the burst is to be expected, although a row has come."""
    is_flowing = bursts.run > 0 and now - bursts.last_time <= _LONGEST_PAUSE * bursts.silence
    return bursts.was_split and is_flowing and _is_under_way(bursts, now)


@inline_helper
def release(bursts: Bursts, rows: Rows) -> None:
    """Start handing the held labels over.

    After a long silence, that a row is still waiting is news too. It goes in among the labels, or
    a file of one class would be learned all at once.
    """
    worth = max(_FOR_A_LABEL * bursts.held, _FOR_A_SILENT_ROW * bursts.silent_rows)
    bursts.revisits_all = worth >= rows.length[AWAITS_LABEL]
    bursts.is_releasing, bursts.was_split, bursts.run = True, True, 0
    row, left = rows.newest[AWAITS_LABEL], bursts.held
    while not bursts.revisits_all and row >= 0 and left > is_held(rows, row):  # to the oldest held
        row, left = rows.older[row], left - is_held(rows, row)
    rows.cursor[0] = rows.oldest[AWAITS_LABEL] if bursts.revisits_all else row


@inline_helper
def _is_under_way(bursts: Bursts, now: float) -> bool:
    return now - bursts.began <= _LONGEST * bursts.silence

"""The clock, which believes a surprising time only when enough events agree on it.

The engine's own time never runs backwards. When the events prove that the clock ran ahead, it is
set back by an `offset` between their times and the engine's, so no stored time has to change.
"""

import math

from belated.core.jit.compiled import helper, inline_helper
from belated.core.state import State, stored

_HUGE = 10.0  # time-outs, or without one, spans of the stream so far
_UNUSUAL = 4.0  # times the longest recent gap
_HARMLESS = 1 / 64  # of the time-out or of the span: a jump that is not worth a doubt
_FEWEST_TICKS = 32  # before the stream's span and gaps mean anything
_FEWEST_WITNESSES, _MOST_WITNESSES = 3, 256


class Clock(State):
    """Times are the engine's own, unless they are said to be the events'."""

    timeout: float  # infinite if there is none
    counts_rows: bool = stored("counts_rows")
    ticks: int = stored("ticks")  # times it has moved; 0 before the first event
    began: float = stored("began")
    now: float = stored("now")
    offset: float = stored("offset")  # added to an event's time
    longest_gap: float = stored("longest_gap")  # between events; it fades as time passes
    gaps: int = stored("gaps")  # that `longest_gap` has seen

    # A jump forward that is in doubt.
    witnesses: int = stored("witnesses")  # events that agree on it
    claimed: float = stored("claimed")  # the earliest time among them
    doubted_from: int = stored("doubted_from")  # the ordinal of the first row opened in doubt
    jumped_to: float = stored("jumped_to")  # the time given to such rows once it is confirmed
    jumps_ignored: int = stored("jumps_ignored")

    # The last jump that was believed, or else the first event, and the case against it.
    landed: float = stored("landed")
    landed_ordinal: int = stored("landed_ordinal")
    dissent: int = stored("dissent")  # rows in a row that are dated before it
    setbacks: int = stored("setbacks")
    abandoned: float = stored("abandoned")  # the events' time from which it was last set back


@inline_helper
def is_usual(clock: Clock, time: float) -> bool:
    """Whether an event's time needs nothing but `tick`."""
    time += clock.offset
    is_calm = clock.witnesses == 0 and clock.dissent == 0 and clock.ticks > 0
    return (
        is_calm
        and time >= clock.landed
        and time - clock.now <= min(_UNUSUAL * clock.longest_gap, _HUGE * clock.timeout)
    )


@helper
def tick(clock: Clock, time: float) -> None:
    """Move to one of the engine's own times, unless that is past."""
    if clock.ticks == 0:
        clock.began = clock.landed = clock.now = time
        clock.ticks = 1
    elif time > clock.now:
        gap = time - clock.now
        clock.longest_gap = max(clock.longest_gap - gap / 16, gap)
        clock.now = time
        clock.ticks += 1
        clock.gaps += 1


@helper
def follow(clock: Clock, time: float, ordinal: int, is_row: bool) -> int:
    """Take the time of an event that comes after `ordinal` rows have opened.

    Returns the ordinal from which rows opened during a jump that is now confirmed.
    """
    if is_row:
        _hear_dissent(clock, time, ordinal)
    own, misdated = time + clock.offset, ordinal
    if _is_doubted(clock, own):
        claimed = min(clock.claimed, own)
        if clock.witnesses + 1 >= _witnesses_needed(clock, claimed, ordinal):
            clock.witnesses, misdated = 0, clock.doubted_from
            _jump(clock, claimed, ordinal)
            own = time + clock.offset
    if _is_doubted(clock, own):
        if clock.witnesses == 0:
            clock.claimed, clock.doubted_from = own, ordinal
        clock.witnesses += 1
        clock.claimed = min(clock.claimed, own)
    elif own >= clock.now or clock.ticks == 0:  # an event that is merely late proves nothing
        clock.jumps_ignored += clock.witnesses > 0
        clock.witnesses = 0
        if _is_unusual(clock, own):
            _jump(clock, own, ordinal)
        else:
            tick(clock, own)
    clock.jumped_to = clock.now
    return misdated


@helper
def vouch(clock: Clock, time: float, ordinal: int) -> int:
    """Like `follow`, for a time that the user stands by."""
    time = _discount(clock, time + clock.offset)
    if _is_huge(clock, time):  # after a lesser jump, earlier rows are merely late
        clock.landed, clock.landed_ordinal = time, ordinal
    tick(clock, time)
    if clock.witnesses == 0 or _is_doubted(clock, clock.claimed):
        return ordinal
    clock.witnesses, clock.jumped_to = 0, clock.claimed
    return clock.doubted_from


@helper
def own_time(clock: Clock, time: float) -> float:
    """An event's time, past or not. If that is beyond belief, the clock's, as events tell it."""
    is_usable = not (clock.counts_rows or _is_huge(clock, time + clock.offset))
    return time if is_usable else clock.now - clock.offset


@helper
def _is_unusual(clock: Clock, time: float) -> bool:
    harmless = _HARMLESS * min(clock.timeout, clock.now - clock.began)
    return clock.ticks > 0 and time - clock.now > max(_UNUSUAL * clock.longest_gap, harmless)


@helper
def _is_doubted(clock: Clock, time: float) -> bool:
    return _is_huge(clock, time) or (clock.gaps >= _FEWEST_TICKS and _is_unusual(clock, time))


@helper
def _is_huge(clock: Clock, time: float) -> bool:
    if math.isfinite(clock.timeout):
        return clock.ticks > 0 and time - clock.now > _HUGE * clock.timeout
    return clock.ticks >= _FEWEST_TICKS and time - clock.now > _HUGE * (clock.now - clock.began)


@helper
def _witnesses_needed(clock: Clock, time: float, ordinal: int) -> float:
    """One for each longest gap that the jump spans, and few while few rows are at stake."""
    jump = time - clock.now
    needed = min(jump / max(clock.longest_gap, 1e-300), ordinal // 16)
    if jump <= _HUGE * (clock.now - clock.began):
        needed = min(needed, _MOST_WITNESSES)
    return max(needed, _FEWEST_WITNESSES)


@helper
def _jump(clock: Clock, time: float, ordinal: int) -> None:
    tick(clock, _discount(clock, time))
    clock.landed, clock.landed_ordinal = clock.now, ordinal


@helper
def _discount(clock: Clock, time: float) -> float:
    """Take out of a jump the way back to a time that was abandoned, which has passed once."""
    counted = clock.abandoned + clock.offset - clock.now
    if clock.setbacks == 0 or not 0.0 < counted <= time - clock.now:
        return time
    clock.offset -= counted
    clock.claimed -= counted
    return time - counted


@helper
def _hear_dissent(clock: Clock, time: float, ordinal: int) -> None:
    """Set the clock back once the rows dated before its last jump outnumber those since."""
    if clock.ticks == 0 or time + clock.offset >= clock.landed:
        clock.dissent = 0
        return
    clock.dissent += 1
    needed = 2 * (ordinal - clock.landed_ordinal - clock.dissent) + 10
    if clock.landed > clock.began:  # a jump has less standing than the stream's start
        needed = min(needed, _MOST_WITNESSES)
    if clock.dissent >= needed:
        clock.abandoned, clock.offset = clock.now - clock.offset, clock.now - time
        clock.began = clock.landed = clock.now
        clock.landed_ordinal, clock.longest_gap = ordinal, 0.0
        clock.dissent = clock.witnesses = clock.gaps = 0
        clock.setbacks += 1

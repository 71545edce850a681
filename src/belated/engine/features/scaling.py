"""Online scaling of each numeric feature that outliers cannot spoil.

The first values set a median and a spread. From then on a running mean and deviation follow
the values clipped to `CLIP` deviations. A scale widens to take in a new level that lasts, and
starts afresh if it has become far too wide.

A number that is 1 whenever it comes, and is left out otherwise, is a tag and stays as it is.
"""

import math

from belated.core.arrays import F64, I32
from belated.core.jit.compiled import helper, inline_helper, rare_helper
from belated.core.state import State, stored

CLIP = 6.0
WARM = 1024  # values after which a scale learns from a sample of the rows
SAMPLING = 8  # one row in so many
_WARM_UP = 7  # values that the median is taken over
_BLOCK = 32  # values gathered for one update, so that most cost no division
_HORIZON = 8192  # values that the scale remembers
_WILD = 1e3  # deviations beyond which a value teaches nothing
_WILD_RUN = 64  # so many wild values within one block mean that the level has moved
# Values that vary, but by fewer deviations than this, show an inflated scale:
_DEAD = 1e-7  # at once
_FLAT = 1e-3  # if they go on for half of all the values seen


class Scales(State):
    centre: F64 = stored("centre", "slot")
    gain: F64 = stored("gain", "slot")  # 1 / deviation; 0 until two different values have come
    seen: I32 = stored("seen", "slot", below=2**30)
    flat: I32 = stored("flat", "slot")  # values in a row of flat blocks
    first: F64 = stored("first", "slot", _WARM_UP)  # sorted
    # The current block.
    gathered: I32 = stored("gathered", "slot", below=2**30)
    wild: I32 = stored("wild", "slot")
    total: F64 = stored("total", "slot")
    squares: F64 = stored("squares", "slot")
    lowest: F64 = stored("lowest", "slot")
    highest: F64 = stored("highest", "slot")


@inline_helper
def scaled(scales: Scales, slot: int, raw: float) -> float:
    return float(min(max((raw - scales.centre[slot]) * scales.gain[slot], -CLIP), CLIP))


@helper
def learn(scales: Scales, slot: int, raw: float, value: float) -> None:
    """Take in one number; `value` is what `scaled` made of it."""
    seen = scales.seen[slot]
    if _is_tag(scales, slot):
        return
    if seen < _WARM_UP or scales.gain[slot] == 0.0:
        _warm_up(scales, slot, raw)
    elif abs(value) == CLIP and abs(raw - scales.centre[slot]) * scales.gain[slot] > _WILD:
        scales.wild[slot] += 1
        if scales.wild[slot] >= _WILD_RUN:
            scales.gain[slot] = 2.0 / abs(raw - scales.centre[slot])
            _new_block(scales, slot)
    else:
        scales.total[slot] += value
        scales.squares[slot] += value * value
        scales.lowest[slot] = min(scales.lowest[slot], raw)
        scales.highest[slot] = max(scales.highest[slot], raw)
        gathered = scales.gathered[slot] + 1
        scales.gathered[slot] = gathered
        if gathered >= _BLOCK or 4 * gathered >= seen:
            _fold(scales, slot)


@inline_helper
def _is_tag(scales: Scales, slot: int) -> bool:
    return bool(scales.seen[slot] == 0 and scales.gain[slot] == 1.0)


@helper
def watch_for_tag(
    scales: Scales, slot: int, raw: float, follows_gap: bool, is_sparse: bool
) -> None:
    """Call before a value is scaled. A tag may also be a small count, while it is sparse."""
    is_count = raw == 1.0 or (is_sparse and 1.0 < raw <= 4 * CLIP and raw % 1.0 == 0.0)
    has_been_1 = scales.seen[slot] == 0 or scales.centre[slot] == 1.0
    if _is_tag(scales, slot):
        if not is_count:
            restart(scales, slot)
    elif is_count and follows_gap and scales.gain[slot] == 0.0 and has_been_1:
        restart(scales, slot)
        scales.gain[slot] = 1.0


@helper
def restart(scales: Scales, slot: int) -> None:
    scales.centre[slot] = scales.gain[slot] = 0.0
    scales.seen[slot] = scales.flat[slot] = 0
    _new_block(scales, slot)


@inline_helper
def _new_block(scales: Scales, slot: int) -> None:
    scales.gathered[slot] = scales.wild[slot] = 0
    scales.total[slot] = scales.squares[slot] = 0.0
    scales.lowest[slot], scales.highest[slot] = math.inf, -math.inf


@rare_helper
def _warm_up(scales: Scales, slot: int, raw: float) -> None:
    first, count = scales.first[slot], scales.seen[slot]
    if count >= _WARM_UP:  # constant so far: the first change sets the scale
        if raw != scales.centre[slot]:
            scales.gain[slot] = 2.0 / max(abs(raw - scales.centre[slot]), 1e-300)
        return
    at = count
    while at > 0 and first[at - 1] > raw:
        first[at] = first[at - 1]
        at -= 1
    first[at] = raw
    count += 1
    # The narrowest range that holds most of the values and is not a point.
    span, spread = count // 2, 0.0
    while spread == 0.0 and 0 < span < count:
        for low in range(count - span):
            width = first[low + span] - first[low]
            if width > 0.0 and (spread == 0.0 or width < spread):
                spread = width
        span += 1
    scales.seen[slot] = count
    scales.centre[slot] = first[(count - 1) // 2]
    scales.gain[slot] = 1.0 / max(spread, 1e-300) if spread > 0.0 else 0.0


@helper
def _fold(scales: Scales, slot: int) -> None:
    gain, gathered = scales.gain[slot], scales.gathered[slot]
    if scales.highest[slot] > scales.lowest[slot]:
        spread = (scales.highest[slot] - scales.lowest[slot]) * gain
        scales.flat[slot] = scales.flat[slot] + gathered if spread < _FLAT else 0
        if spread < _DEAD or 2 * scales.flat[slot] > scales.seen[slot]:
            restart(scales, slot)
            return
    weight = 1.0 / (scales.seen[slot] + gathered)
    shift = weight * scales.total[slot]
    variance = weight * (scales.seen[slot] + scales.squares[slot]) - shift * shift
    centre = scales.centre[slot] + shift / gain
    scales.centre[slot] = centre
    # The cap keeps rounding error in a long constant stretch from being scaled up into signal.
    scales.gain[slot] = min(gain / math.sqrt(variance), 1e13 / max(abs(centre), 1e-287))
    scales.seen[slot] = min(scales.seen[slot] + gathered, _HORIZON)
    _new_block(scales, slot)

"""One entity's record, and the features that are read from it.

Sums fade at three half-lives. They are brought up to date only when the record is used. Rows go
by the times that they carried, which the clock may doubt or have passed; outcomes go by the clock.
"""

import math

from belated.core.arrays import F32, F64
from belated.core.jit.compiled import helper, inline_helper
from belated.core.state import State, scratch, stored
from belated.engine.history.targets import Targets, squashed

SCALES, CHANNELS, AMOUNTS = 3, 3, 2
_HALF_LIVES = (4.0, 32.0, 1024.0)  # in typical gaps between an entity's rows
_PRIOR = 2.0  # outcomes' worth of the stream's own rate, in an entity's
# The fields of a record. The ages come first, and are infinite for what has never happened.
_SINCE_FIRST, _SINCE_LAST, _RUN_AGE, _SINCE_OUTCOME = range(4)
_AGES = _SINCE_OUTCOME + CHANNELS + 1
_WAITING, _WAITED, _UNDUE, _LATEST, _RUN, _ROWS = range(_AGES, _AGES + 6)
LONG_ROWS, _EXPOSURE = _ROWS + SCALES - 1, _ROWS + SCALES
_SUMS = _EXPOSURE + SCALES
_LAST_AMOUNT = _RUN_AGE  # in a regression, which has no use for runs
_SOON = _SUMS + SCALES  # a duration has no use for a second class
MEANS = _SUMS + CHANNELS * SCALES
FIELDS = MEANS + AMOUNTS * SCALES

_SPANS = ("just now", "lately", "in the long run")
# {0} and {1} are the amounts, and {2} to {4} the outcomes.
NAMES = (
    "time since its last row",
    "time since its first row",
    *(f"rows {span}" for span in _SPANS),
    "rows waiting",
    "age of its waiting rows",
    "outcomes known",
    "last outcome",
    "time since an uncommon outcome",
    "uncommon outcomes in a row",
    "age of that run",
    *(f"{{{2 + channel}}} {span}" for channel in range(CHANNELS) for span in _SPANS),
    *(
        text.replace("#", f"{{{amount}}}")
        for amount in range(AMOUNTS)
        for text in (
            "# over its recent mean",
            "# over its mean",
            "recent # over its mean",
            "mean #",
        )
    ),
)
_FIRST_RATE = 12
_FIRST_AMOUNT = _FIRST_RATE + CHANNELS * SCALES
FEATURES = len(NAMES)


class Stream(State):
    """What all records are read against."""

    is_duration: bool
    has_amounts: bool  # channel 1 counts those that are not the atom; 2 and 3 hold their terms
    targets: Targets = stored("targets")
    outcomes: int = stored("outcomes")
    # By channel, of which 0 is the base class: its share. For a duration, 1 is the mean log.
    usual: F32 = stored("usual", CHANNELS + 1)
    delay: float = stored("delay")  # the mean, but for the base class
    silent: float = scratch()  # the share of the default class that never reports
    channels: int = scratch()  # in use


@helper
def start(record: F64) -> None:
    for field in range(FIELDS):
        record[field] = math.inf if field < _AGES else math.nan if field >= MEANS else 0.0
    record[_SINCE_FIRST], record[_LATEST] = 0.0, math.nan


@helper
def advance_rows(record: F64, gap: float, elapsed: float) -> None:
    record[_SINCE_FIRST] += elapsed
    record[_SINCE_LAST] += elapsed
    for scale in range(SCALES):
        record[_ROWS + scale] *= math.exp(-min(_fading(gap, elapsed, scale), 40.0))


@helper
def advance_outcomes(record: F64, stream: Stream, gap: float, elapsed: float) -> None:
    """Where silence is an outcome, a row counts as known as its label would have come."""
    for field in range(_RUN_AGE + stream.has_amounts, _AGES):
        record[field] += elapsed
    record[_WAITED] += record[_WAITING] * elapsed
    undue, flow = float(record[_UNDUE]), elapsed / stream.delay if stream.delay > 0.0 else 0.0
    left = math.exp(-flow) if flow > 0.0 else 1.0
    record[_UNDUE] = undue * left + 1e-20  # never a slow subnormal number
    for scale in range(SCALES):
        fading = _fading(gap, elapsed, scale)
        kept = math.exp(-min(fading, 40.0))
        come = flow * (kept - left) / (flow - fading) if abs(flow - fading) > 1e-9 else flow * left
        record[_EXPOSURE + scale] = record[_EXPOSURE + scale] * kept + undue * come + 1e-20
        for field in range(_SUMS + scale, MEANS, SCALES):
            record[field] = record[field] * kept + 1e-20


@inline_helper
def _fading(gap: float, elapsed: float, scale: int) -> float:
    return float(elapsed * math.log(2.0) / (_HALF_LIVES[scale] * gap)) if gap > 0.0 else 0.0


@inline_helper
def since_last(record: F64) -> float:
    return float(record[_SINCE_LAST])


@helper
def add_row(record: F64, stream: Stream) -> None:
    record[_SINCE_LAST] = 0.0
    record[_WAITING] += 1.0
    record[_UNDUE] += stream.silent
    for scale in range(SCALES):
        record[_ROWS + scale] += 1.0


@helper
def add_amount(record: F64, which: int, amount: float) -> None:
    """Of a row that has been added."""
    for scale in range(SCALES):
        field = MEANS + which * SCALES + scale
        mean = amount if math.isnan(record[field]) else float(record[field])
        record[field] = mean + (amount - mean) / max(record[_ROWS + scale], 1.0)


@inline_helper
def end_wait(record: F64, age: float) -> None:
    record[_WAITING] = max(record[_WAITING] - 1.0, 0.0)
    record[_WAITED] = max(record[_WAITED] - age, 0.0) if record[_WAITING] > 0.0 else 0.0


@inline_helper
def stop_watching(record: F64, stream: Stream, age: float) -> None:
    """Of a row whose silence says nothing from now on."""
    undue = stream.silent * (math.exp(-age / stream.delay) if stream.delay > 0.0 else 1.0)
    record[_UNDUE] = max(record[_UNDUE] - undue, 0.0)


@helper
def add_outcome(record: F64, stream: Stream, channel: int, value: float) -> None:
    for scale in range(SCALES):
        record[_EXPOSURE + scale] += 1.0 - stream.silent
        if 0 < channel <= CHANNELS:
            record[_SUMS + (channel - 1) * SCALES + scale] += value
        if stream.is_duration and value < stream.usual[1]:
            record[_SOON + scale] += 1.0
    latest = value if stream.is_duration else float(channel)
    if record[_LATEST] != latest:
        record[_LATEST], record[_RUN], record[_RUN_AGE] = latest, 0.0, 0.0
    record[_RUN] += 1.0
    record[_SINCE_OUTCOME + min(channel, CHANNELS)] = 0.0


@helper
def add_terms(
    record: F64, gap: float, ago: float, changes: tuple[float, float], latest: float
) -> None:
    """Of an amount that came so long `ago`, after `add_outcome` or `correct`."""
    for scale in range(SCALES):
        weight = math.exp(-_fading(gap, ago, scale)) if ago > 0.0 else 1.0
        for term in range(2):
            record[_SUMS + (1 + term) * SCALES + scale] += weight * changes[term]
    if ago <= 1.00001 * min(record[_SINCE_OUTCOME], record[_SINCE_OUTCOME + 1]):
        record[_LAST_AMOUNT] = latest


@helper
def correct(record: F64, gap: float, ago: float, wrong: int, right: int, channels: int) -> None:
    """Move an outcome that came so long `ago` to another channel. A run has no list of its
    outcomes, so it is only cut short. The first `channels` hold counts."""
    for scale in range(SCALES):
        weight = math.exp(-_fading(gap, ago, scale))
        if 0 < wrong <= CHANNELS:
            field = _SUMS + (wrong - 1) * SCALES + scale
            record[field] = record[field] - weight if record[field] > 1.05 * weight else 0.0
        if 0 < right <= CHANNELS:
            record[_SUMS + (right - 1) * SCALES + scale] += weight
    latest, left = math.inf, float(record[_EXPOSURE + SCALES - 1])
    for channel in range(CHANNELS + 1):
        latest = min(latest, record[_SINCE_OUTCOME + channel])
        left -= record[_SUMS + channel * SCALES - 1] if 0 < channel <= channels else 0.0
    left = record[_SUMS + wrong * SCALES - 1] if 0 < wrong <= CHANNELS else left
    if left < 0.05 * weight:
        record[_SINCE_OUTCOME + min(wrong, CHANNELS)] = math.inf
    field = _SINCE_OUTCOME + min(right, CHANNELS)
    record[field] = min(record[field], ago)
    if channels < CHANNELS:  # amounts have no runs
        return
    if ago <= 1.00001 * latest:
        record[_LATEST], record[_RUN], record[_RUN_AGE] = right, 1.0, ago
    elif ago <= record[_RUN_AGE] and record[_LATEST] == wrong:  # as if its outcomes came evenly
        record[_RUN] = max((record[_RUN] - 1.0) * ago / record[_RUN_AGE], 1.0)
        record[_RUN_AGE] = ago


@helper
def set_usual(overall: F64, stream: Stream) -> None:
    """From the record of all rows."""
    exposure, stream.usual[0] = overall[_EXPOSURE + SCALES - 1], 1.0
    for channel in range(1 if stream.has_amounts else CHANNELS):
        total = overall[_SUMS + channel * SCALES + SCALES - 1]
        least = 1e-6 if stream.is_duration else total + 1.0
        stream.usual[channel + 1] = total / max(exposure, least)
        stream.usual[0] -= stream.usual[channel + 1]


@helper
def read(record: F64, stream: Stream, gap: float, out: F32) -> None:
    """Write the features but for those of amounts, with NaN for any that it cannot have yet."""
    instant, waiting = max(gap / 256, 1e-30), float(record[_WAITING])
    is_known = gap > 0.0 and record[_SINCE_LAST] < math.inf
    out[0] = math.log2(record[_SINCE_LAST] + instant) if is_known else math.nan
    out[1] = math.log2(record[_SINCE_FIRST] + instant) if is_known else math.nan
    for scale in range(SCALES):
        out[2 + scale] = math.log2(record[_ROWS + scale] + 0.25)
    out[5] = math.log2(waiting + 0.5)
    out[6] = math.log2(record[_WAITED] / waiting + instant) if is_known and waiting else math.nan
    for feature in range(7, _FIRST_AMOUNT):
        out[feature] = math.nan
    if stream.outcomes == 0:
        return
    out[7] = math.log2(record[_EXPOSURE + SCALES - 1] + 0.25)
    if stream.silent < 0.5:
        out[8] = record[_LATEST]
    if stream.is_duration:
        _read_durations(record, stream, out)
    else:
        _read_rates(record, stream, out)
        _read_run(record, stream, gap, out)
    if stream.has_amounts:
        _read_terms(record, stream, out)


@inline_helper
def _read_terms(record: F64, stream: Stream, out: F32) -> None:
    """The typical amount, atoms apart, and the mean with them. Both are against the stream's."""
    if not math.isnan(record[_LATEST]):
        out[8] = squashed(stream.targets, record[_LAST_AMOUNT])
    for scale in range(SCALES):
        amounts, known, at = record[_SUMS + scale], record[_EXPOSURE + scale], _FIRST_RATE + scale
        out[at + SCALES] = record[_SUMS + SCALES + scale] / (amounts + 0.5)
        if known > 1e-3:
            mean = record[_SUMS + 2 * SCALES + scale] / known
            out[at + 2 * SCALES] = squashed(stream.targets, mean)


@inline_helper
def _read_rates(record: F64, stream: Stream, out: F32) -> None:
    """Each class's odds over the stream's own."""
    for at in range(stream.channels * SCALES):
        share = min(max(float(stream.usual[1 + at // SCALES]), 1e-4), 1.0 - 1e-4)
        total, exposure = record[_SUMS + at], record[_EXPOSURE + at % SCALES]
        others = max(exposure - total, 0.0) / (1.0 - share)
        out[_FIRST_RATE + at] = math.log2((total / share + _PRIOR) / (others + _PRIOR))


@inline_helper
def _read_durations(record: F64, stream: Stream, out: F32) -> None:
    """The mean is of the rows that ended, so the shares that did, and did soon, go with it."""
    for scale in range(SCALES):
        ended, rows, at = record[_EXPOSURE + scale], record[_ROWS + scale], _FIRST_RATE + scale
        out[at] = (record[_SUMS + scale] - stream.usual[1] * ended) / (ended + _PRIOR)
        out[at + SCALES] = math.log2((ended + 0.5) / (rows + 1.0))
        out[at + 2 * SCALES] = math.log2((record[_SOON + scale] + 0.5) / (rows + 1.0))


@inline_helper
def _read_run(record: F64, stream: Stream, gap: float, out: F32) -> None:
    commonest, since = 0, math.inf
    for channel in range(CHANNELS + 1):
        commonest = channel if stream.usual[channel] > stream.usual[commonest] else commonest
    for channel in range(CHANNELS + 1):
        since = since if channel == commonest else min(since, record[_SINCE_OUTCOME + channel])
    out[9] = math.log2(min(since / gap, 4096.0) + 0.25) if gap > 0.0 else math.nan
    if stream.silent < 0.5 and gap > 0.0 and not stream.has_amounts:
        is_run = record[_RUN] > 0.0 and min(record[_LATEST], CHANNELS) != commonest
        out[10] = math.log2(1.0 + record[_RUN]) if is_run else 0.0
        out[11] = math.log2(2.0 + record[_RUN_AGE] / gap) if is_run else 0.0


@helper
def read_amount(record: F64, which: int, amount: float, out: F32) -> None:
    means, first = MEANS + which * SCALES, _FIRST_AMOUNT + 4 * which
    recent, mean = math.log2(record[means]), math.log2(record[means + SCALES - 1])
    own = math.log2(amount)
    out[first], out[first + 1] = own - recent, own - mean
    out[first + 2], out[first + 3] = recent - mean, mean

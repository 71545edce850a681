"""Two running trials, which decide how much of the delay model a stream has earned.

Each scores a label before it counts it, and keeps the log of a likelihood ratio within bounds,
so that it can change its mind.

1. Are delays better foretold with the row's pace than without? A wrong pace is worse than none: a
   row that passes for slow is never ruled out.
2. Does the delay tell the class, once the row's expected delay is known? Where slow rows are
   riskier, the classes' delays differ although a wait says nothing new. The likelihood is of the
   class given the delay, so it holds in a young stream too, whose slow labels are yet to come.
"""

import math

from belated.core.arrays import F32
from belated.core.jit.compiled import helper, inline_helper, rare_helper
from belated.core.state import State, stored

_PLAIN, _SCALED, _EXPECTED = range(3)
TRIAL_BINS, _PER_OCTAVE = 48, 2.0  # in a ring, so that they need no unit
_BOUND, _SWITCH = 16.0, 8.0  # in nats
_HANDICAP = 0.03  # nats a label, that the pace must gain
_POOLED, _FLOOR = 16.0, 0.004  # labels' worth of the other classes' delays; the least density
_FADES_EVERY, _FADING = 128, 0.875


class Trials(State):
    count: int = stored("count")
    for_pace: float = stored("for_pace")
    rejects_pace: bool = stored("rejects_pace")
    for_class: float = stored("for_class")
    labels: F32 = stored("labels", "output")
    histograms: F32 = stored("histograms", 3, "output", "trial_bin")


@inline_helper
def trust_in_waits(trials: Trials) -> float:
    """1, or down to 0 as the delays prove to say nothing about the class."""
    return min(max(1.0 + trials.for_class / _SWITCH, 0.0), 1.0)


@helper
def judge(
    trials: Trials, delay: float, scale: float, is_proven: bool, expected: float, label: int, n: int
) -> bool:
    """Take a label of one of `n` classes, the pace on trial and the log of the expected delay.

    A pace `is_proven` by a due column, which has passed a test of its own. Returns whether
    the pace is rejected from now on.
    """
    if trials.histograms.size == 0:  # the budget has no room for them
        return False
    plain, scaled = _place(math.log(delay)), _place(math.log(delay * scale))
    usual = _place(expected)
    if is_proven:
        trials.for_pace = _BOUND
    elif scale != 1.0:
        gain = _density(trials, _SCALED, scaled, label, n)
        gain /= _density(trials, _PLAIN, plain, label, n)
        trials.for_pace = min(max(trials.for_pace + math.log(gain) - _HANDICAP, -_BOUND), _BOUND)
    which, place = (_PLAIN, plain) if trials.rejects_pace else (_SCALED, scaled)
    without = given = own = 1e-30
    for c in range(n):
        rate = (trials.labels[c] + 0.5) * _density(trials, _EXPECTED, usual, c, n)
        density = _density(trials, which, place, c, n)
        without, given = without + rate, given + rate * density
        own = density if c == label else own
    trials.for_class = min(max(trials.for_class + math.log(own * without / given), -_BOUND), _BOUND)

    _add(trials.histograms[_PLAIN, label], plain)
    _add(trials.histograms[_SCALED, label], scaled)
    _add(trials.histograms[_EXPECTED, label], usual)
    trials.labels[label] += 1.0
    trials.count += 1
    if trials.count % _FADES_EVERY == 0:
        fade(trials, _FADING)
    is_changed = trials.for_pace > _SWITCH if trials.rejects_pace else trials.for_pace < -_SWITCH
    trials.rejects_pace = trials.rejects_pace != is_changed
    return is_changed and trials.rejects_pace


@inline_helper
def reject_pace(trials: Trials) -> None:
    trials.for_pace, trials.rejects_pace = -_BOUND, True


@inline_helper
def _place(log_delay: float) -> float:
    return min(log_delay * (_PER_OCTAVE / math.log(2.0)) % TRIAL_BINS, TRIAL_BINS - 1e-6)


@helper
def _density(trials: Trials, which: int, place: float, label: int, classes: int) -> float:
    at, own, pooled, total = int(place), 0.0, 0.0, 1.0
    for c in range(classes):
        counts = trials.histograms[which, c]
        count = counts[at] + (place - at) * (counts[(at + 1) % TRIAL_BINS] - counts[at])
        own, pooled, total = count if c == label else own, pooled + count, total + trials.labels[c]
    return float((own + _POOLED * pooled / total) / (trials.labels[label] + _POOLED) + _FLOOR)


@inline_helper
def _add(counts: F32, place: float) -> None:
    at = int(place)
    counts[at] += 1.0 - (place - at)
    counts[(at + 1) % TRIAL_BINS] += place - at


@rare_helper
def fade(trials: Trials, factor: float) -> None:
    for c in range(trials.labels.size):
        trials.labels[c] = factor * trials.labels[c] + 1e-20  # never a slow subnormal number
        for which in range(3):
            for at in range(trials.histograms.shape[2]):  # a small budget has no bins
                trials.histograms[which, c, at] = factor * trials.histograms[which, c, at] + 1e-20

"""Whether the model has lately done worse than its task's baseline, on mature rows.

The metrics' windows widen with the stream, so they cannot show what is recent. Here a table of
cohorts, equal runs of rows, spans only the rows that are not yet mature. Each is judged once.
"""

from belated.core.arrays import F64
from belated.core.jit.compiled import inline_helper, rare_helper
from belated.core.state import State, stored
from belated.engine.health.findings import WORSE_THAN_BASELINE, Findings, clear, report

_WAITING, _WEIGHT, _LOSS, _BASELINE = range(4)
_NARROWEST = 5  # log2 of the rows in a cohort
_DELAYS_SEEN = 3.0  # in a younger stream, the longer delays may not have shown yet
_FEW = 0.1  # of a cohort: rows that may still be waiting to take the default
# A window ends when the baseline has lost so much, so that it holds enough of a rare outcome.
_WINDOW_LOSS = 100.0
_WARM_UP = 2  # windows
_MARGIN = 1.1
_MOST_AT_ONCE = 0.4  # of the evidence that a finding needs


class Quality(State):
    least_age: float  # before which a row that waits is not mature, whatever the delays

    first: int = stored("first")  # the ordinal of the oldest cohort's first row
    next: int = stored("next")  # of the first row that is past the newest cohort
    shift: int = stored("shift", below=62)  # log2 of the rows in a cohort; 0 before the first
    tally: F64 = stored("tally", "cohort", 4)  # oldest first
    began: F64 = stored("began", "cohort")  # the time of its first row

    # Of the mature cohorts in this window.
    weight: float = stored("weight")
    loss: float = stored("loss")
    baseline: float = stored("baseline")
    window_began: float = stored("window_began")
    windows: int = stored("windows")
    evidence: float = stored("evidence")  # a CUSUM of the ratio of the losses, from 0 to 1
    since: float = stored("since")


@inline_helper
def open_row(quality: Quality, ordinal: int, now: float) -> None:
    if ordinal >= quality.next:
        _add_cohort(quality, ordinal, now)
    count_waiting(quality, ordinal, 1.0)


@inline_helper
def count_waiting(quality: Quality, ordinal: int, change: float) -> None:
    cohort = (ordinal - quality.first) >> quality.shift
    if 0 <= cohort < quality.began.size:
        quality.tally[cohort, _WAITING] += change


@inline_helper
def score(quality: Quality, ordinal: int, importance: float, losses: tuple[float, float]) -> None:
    """Add a row's losses, the model's and the baseline's. A negative weight takes them back."""
    cohort = (ordinal - quality.first) >> quality.shift
    if 0 <= cohort < quality.began.size and ordinal < quality.next:
        quality.tally[cohort, _WEIGHT] += importance
        quality.tally[cohort, _LOSS] += importance * losses[0]
        quality.tally[cohort, _BASELINE] += importance * losses[1]


@inline_helper
def amend(quality: Quality, ordinal: int, importance: float, changes: tuple[float, float]) -> None:
    """Change the losses of a row that is scored already."""
    cohort = (ordinal - quality.first) >> quality.shift
    if 0 <= cohort < quality.began.size and ordinal < quality.next:
        quality.tally[cohort, _LOSS] += importance * changes[0]
        quality.tally[cohort, _BASELINE] += importance * changes[1]


@rare_helper
def _add_cohort(quality: Quality, ordinal: int, now: float) -> None:
    tally, cohorts = quality.tally, quality.began.size
    used = (quality.next - quality.first) >> quality.shift
    # After a backlog has cleared, the few cohorts that are left give way to narrower ones.
    if quality.shift == 0 or (quality.shift > _NARROWEST and 32 * used <= cohorts):
        quality.first = quality.next = ordinal
        quality.shift, used = max(quality.shift - 1, _NARROWEST), 0
    while ordinal >= quality.next:
        if used == cohorts:
            used //= 2
            quality.shift += 1
            for at in range(used):
                quality.began[at] = quality.began[2 * at]
                for k in range(4):
                    tally[at, k] = tally[2 * at, k] + tally[2 * at + 1, k]
        for k in range(4):
            tally[used, k] = 0.0
        quality.began[used] = now
        quality.next += 1 << quality.shift
        used += 1


@rare_helper
def judge(quality: Quality, findings: Findings, delay: float, has_default: bool) -> None:
    """A cohort is mature once none of its rows waits, or all are older than nearly every delay."""
    tally, width = quality.tally, 1 << quality.shift
    used, taken = min((quality.next - quality.first) >> quality.shift, quality.began.size), 0
    is_delay_known = findings.now - findings.began >= _DELAYS_SEEN * delay
    delay = max(delay, quality.least_age)
    while taken + 1 < used:
        is_old = is_delay_known and findings.now - quality.began[taken + 1] > delay
        waiting = tally[taken, _WAITING]
        if waiting > 0 and not (is_old and (waiting <= _FEW * width or not has_default)):
            break
        if quality.weight == 0.0:
            quality.window_began = quality.began[taken]
        quality.weight += tally[taken, _WEIGHT]
        quality.loss += tally[taken, _LOSS]
        quality.baseline += tally[taken, _BASELINE]
        if quality.baseline >= _WINDOW_LOSS and quality.weight > 0.0:
            _close_window(quality, findings)
        taken += 1
    quality.first += taken * width
    for at in range(used - taken if taken else 0):
        quality.began[at] = quality.began[at + taken]
        for k in range(4):
            tally[at, k] = tally[at + taken, k]


@rare_helper
def _close_window(quality: Quality, findings: Findings) -> None:
    loss, baseline = quality.loss / quality.weight, quality.baseline / quality.weight
    if quality.evidence == 0.0:
        quality.since = quality.window_began
    if quality.windows >= _WARM_UP:
        excess = loss / baseline - _MARGIN
        excess = min(excess, _MOST_AT_ONCE) if excess > 0.0 else max(2 * excess, -_MOST_AT_ONCE)
        quality.evidence = min(max(quality.evidence + excess, 0.0), 1.0)
    if quality.evidence == 1.0:
        report(findings, WORSE_THAN_BASELINE, quality.since, loss, baseline, 0.0)
    elif quality.evidence == 0.0:
        clear(findings, WORSE_THAN_BASELINE)
    quality.weight = quality.loss = quality.baseline = 0.0
    quality.windows += 1

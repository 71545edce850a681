"""What maturity is judged from: how long each class takes to report, and each window's rows."""

import numpy as np

from belated.core.arrays import F64
from belated.core.errors import require
from belated.core.jit.compiled import inline_helper, rare_helper
from belated.core.state import State, stored
from belated.engine.metrics.histograms import merge_pairs, rough_log2, sum_pairs

OCTAVES = 16  # that the histograms span below `ceiling`; shorter delays share the first bin
OPENED, WAITING = range(2)
FIRST, LAST = range(2)
SHORTEST, LONGEST = range(2)


class Delays(State):
    """Counts of rows whose features came first, and of their first real labels. A row counts for
    those that it stands for in a sample, but not for its own weight.

    Times are the engine's own.
    """

    # Rows from before delays were kept. They are not counted here, and pass for mature.
    converted: int = stored("converted")
    converted_at: float = stored("converted_at")

    ceiling: float = stored("ceiling")  # a power of two above every delay; 0 while all are 0
    timed_out_after: float = stored("timed_out_after")  # the least wait of a defaulted row, or 0
    counts: F64 = stored("counts", "output", "delay_bin")
    extremes: F64 = stored("extremes", "output", 2)
    watermarks: F64 = stored("watermarks", "output", fill=-np.inf)

    rows: F64 = stored("rows", "window", 2)
    times: F64 = stored("times", "window", 2)
    reported: F64 = stored("reported", "window", "output")

    def edges(self) -> F64:
        """The delays at which the bins begin and end."""
        octaves = np.arange(-OCTAVES, 1.0)
        places = np.linspace(-OCTAVES, 0, self.sizes["delay_bin"] + 1)
        return np.append(0.0, np.interp(places[1:], octaves, self.ceiling * 2**octaves))

    def halve_windows(self) -> None:
        _merge_times(self)
        self.times = self.times[: self.sizes["window"] // 2].copy()
        self.rows, self.reported = sum_pairs(self.rows, 0), sum_pairs(self.reported, 0)
        self.sizes["window"] //= 2

    def halve_bins(self) -> None:
        self.counts = sum_pairs(self.counts, 1)
        self.sizes["delay_bin"] //= 2

    def verify(self) -> None:
        require(self.counts.size and self.sizes["delay_bin"] % OCTAVES == 0, "bins of delays")


@inline_helper
def note_row(delays: Delays, window: int, time: float) -> None:
    if delays.rows[window, OPENED] == 0.0:
        delays.times[window, FIRST] = time
    delays.times[window, LAST] = time
    delays.rows[window, OPENED] += 1.0
    delays.rows[window, WAITING] += 1.0


@inline_helper
def reweigh(delays: Delays, window: int, change: float) -> None:
    """A window keeps a trace of its rows, so that it keeps its times."""
    delays.rows[window, OPENED] = max(delays.rows[window, OPENED] + change, 1e-3)
    delays.rows[window, WAITING] += change


@inline_helper
def end_wait(delays: Delays, window: int, rows: float) -> None:
    left = delays.rows[window, WAITING] - rows
    delays.rows[window, WAITING] = left if left > 0.1 else 0.0  # whatever the rounding


@inline_helper
def note_label(delays: Delays, window: int, label: int, delay: float, rows: float) -> None:
    if delay >= delays.ceiling and delay > 0.0:
        _raise_ceiling(delays, delay)
    bins = delays.counts.shape[1]
    place = 1.0 + rough_log2(delay / delays.ceiling) / OCTAVES if delay > 0.0 else 0.0
    delays.counts[label, int(place * bins) if 0.0 < place < 1.0 else 0] += rows
    if not delays.extremes[label, SHORTEST] <= delay <= delays.extremes[label, LONGEST]:
        _widen_extremes(delays, label, delay, rows)
    delays.reported[window, label] += rows


@rare_helper
def merge_windows(delays: Delays) -> None:
    _merge_times(delays)
    merge_pairs(delays.rows)
    merge_pairs(delays.reported)


@rare_helper
def _merge_times(delays: Delays) -> None:
    for window in range(delays.rows.shape[0] // 2):
        early, late = 2 * window, 2 * window + 1
        first = delays.times[early if delays.rows[early, OPENED] > 0.0 else late, FIRST]
        last = delays.times[late if delays.rows[late, OPENED] > 0.0 else early, LAST]
        delays.times[window, FIRST], delays.times[window, LAST] = first, last


@rare_helper
def _widen_extremes(delays: Delays, label: int, delay: float, rows: float) -> None:
    labels = 0.0
    for at in range(delays.counts.shape[1]):
        labels += delays.counts[label, at]
    if delay < delays.extremes[label, SHORTEST] or labels == rows:
        delays.extremes[label, SHORTEST] = delay
    delays.extremes[label, LONGEST] = max(delays.extremes[label, LONGEST], delay)


@rare_helper
def _raise_ceiling(delays: Delays, delay: float) -> None:
    counts, step = delays.counts, delays.counts.shape[1] // OCTAVES
    if not delays.ceiling > 0.0:
        delays.ceiling = 2.0 ** np.floor(max(rough_log2(delay), -1000.0))
    while delay >= delays.ceiling and delays.ceiling < np.inf:
        delays.ceiling *= 2.0
        for c in range(counts.shape[0]):
            for at in range(1, counts.shape[1]):
                counts[c, max(at - step, 0)] += counts[c, at]
                counts[c, at] = 0.0

"""The latest first answers, labelled or not, and the pace at which rows have come."""

import math

import numpy as np

from belated.core.arrays import F32, F64
from belated.core.jit.compiled import inline_helper, kernel, rare_helper
from belated.core.state import State, stored
from belated.core.steps import StepBatch

_FEWEST_ROWS, _MOST_ROWS, _MOST_SCORES = 512, 16_384, 65_536
_ROWS_A_MARK, _SHORTEST_STRIDE = 64, 16
_PERIODS, _FEWEST_MARKS = 7, 8  # so that a daily pace is that of a whole week
_ROW, _TIME = range(2)


class RecentAnswers(State):
    """A score is a class's chance, an amount, or the chance to end within the first horizon."""

    rows: int = stored("rows")  # so far
    scores: F32 = stored("scores", "recent_row", "recent_score", fill=np.nan)  # a ring
    latest: float = stored("latest")  # the time of the last row
    # Newest first, and spread over the latest quarter of the stream. Each is the first row of its
    # time, so that the pace is right even if a whole day's rows share one.
    marks: F64 = stored("marks", "recent_mark", 2, fill=np.nan)

    def fit(self, room: int, columns: int) -> None:
        """Keep as many of the latest rows as fit in `room` bytes."""
        size = min(room // (4 * columns + 1), _MOST_ROWS, _MOST_SCORES // columns)
        size *= size >= _FEWEST_ROWS
        self.resize({"recent_score": columns, "recent_mark": size // _ROWS_A_MARK})
        if size != len(self.scores):
            kept = self.last(size)
            self.resize({"recent_row": size})
            self.scores[:] = np.nan
            self.scores[np.arange(self.rows - len(kept), self.rows) % max(size, 1)] = kept

    def last(self, count: int) -> F32:
        """The scores of up to that many rows, oldest first."""
        first = self.rows - min(count, self.rows, len(self.scores))
        return self.scores.take(np.arange(first, self.rows) % max(len(self.scores), 1), 0)

    def rows_in(self, period: float) -> float:
        """How many rows have lately come in that much time; NaN if it cannot be told yet."""
        rows, times = self.marks[np.isfinite(self.marks).all(1)].T
        if times.size < 2:
            return math.nan
        enough = np.count_nonzero(times[0] - times < _PERIODS * period)
        oldest = min(max(enough, _FEWEST_MARKS), times.size - 1)
        span = float(times[0] - times[oldest])
        return period * float(rows[0] - rows[oldest]) / span if span > 0 else math.nan


@inline_helper
def note_answer(recent: RecentAnswers, batch: StepBatch, i: int, has_classes: bool) -> None:
    if recent.scores.size:
        at = recent.rows % recent.scores.shape[0]
        if has_classes:
            for c in range(recent.scores.shape[1]):
                is_open = batch.classes > 1 and c < batch.classes  # one class alone has chance 1
                recent.scores[at, c] = batch.proba[i, c] if is_open else np.nan
        elif batch.has_amounts:
            recent.scores[at, 0] = batch.proba[i, 0]
        elif batch.within.shape[1]:
            recent.scores[at, 0] = batch.within[i, 0, 0]
    _count_row(recent, batch.time[i])


@kernel
def note_scores(recent: RecentAnswers, scores: F64, times: F64) -> None:
    """For a replay, which follows one score of each row."""
    for i in range(scores.size):
        recent.scores[recent.rows % recent.scores.shape[0], 0] = scores[i]
        _count_row(recent, times[i])


@inline_helper
def _count_row(recent: RecentAnswers, time: float) -> None:
    marks = recent.marks.shape[0]
    if marks and recent.rows and time > recent.latest:
        since = recent.rows - recent.marks[0, _ROW]  # NaN before the first
        if not (since < _SHORTEST_STRIDE or 4 * marks * since < recent.rows):
            _add_mark(recent, time)
    recent.rows, recent.latest = recent.rows + 1, time


@rare_helper
def _add_mark(recent: RecentAnswers, time: float) -> None:
    marks = recent.marks
    for at in range(marks.shape[0] - 1, 0, -1):
        marks[at, _ROW], marks[at, _TIME] = marks[at - 1, _ROW], marks[at - 1, _TIME]
    marks[0, _ROW], marks[0, _TIME] = recent.rows, time

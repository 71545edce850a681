"""Signs that a comparison with the baseline is unfair to it, from an even sample of the rows."""

from collections.abc import Iterator

import numpy as np

from belated.core.arrays import BOOL, F64
from belated.core.errors import shown
from belated.evaluate.decisions.ranking import SAMPLED
from belated.evaluate.decisions.tasks import Answer, Columns, Task, Truth
from belated.evaluate.reading.carried import Numbers

_FEWEST_ROWS = 20
_TOPS = (0.05, 0.01, 0.001)  # shares of the rows, which a baseline may have blocked
_UNEVEN = 0.4  # between two shares of rows that have no outcome
_OFF_SCALE, _SURE = 1.5, 5.0  # as a ratio of two means, and in standard errors


class Doubts:
    def __init__(self, name: str, numbers: Numbers, task: Task, rows: int) -> None:
        self._name, self._numbers, self._task = shown(name), numbers, task
        self._stride = rows // SAMPLED + 1
        self._parts: list[F64] = [np.zeros((6, 0))]

    def add(self, rows: Columns, truth: Truth, baseline: Answer, counts: BOOL) -> None:
        is_old = rows["opens_row"] & (rows["weight"] > 0) & (rows["time"] <= self._task.until)
        score = baseline.flags if baseline.score is None else baseline.score
        if score is not None:
            is_lost = is_old & ~truth.is_mature
            columns = rows["baseline"], score, truth.value, truth.weight, counts, is_lost
            lines = np.array(columns, np.float64)
            self._parts.append(lines[:, baseline.is_given & (rows["position"] % self._stride == 0)])

    def notes(self) -> Iterator[str]:
        given, score, truth, weight, counts, is_lost = np.hstack(self._parts).clip(-1e100, 1e100)
        if self._task.kind != "class" and (code := self._code(given)) is not None:
            yield (
                f"The baseline {self._name} has the value {code:.15g}, which lies apart from its "
                "others, and is scored as an answer. If it stands for none, name it with --missing."
            )
        is_old, weight = counts + is_lost > 0, weight * counts
        yield from self._selection(score[is_old], is_lost[is_old])
        if self._task.kind in ("probability", "amount"):
            yield from self._scale(score[weight > 0], truth[weight > 0], weight[weight > 0])

    def _code(self, given: F64) -> float | None:
        """Such as -1 or 999 among probabilities, or -1 among other numbers that have no sign."""
        values, low, high = np.unique(given), self._numbers.low, self._numbers.high
        inside = np.count_nonzero((values >= 0) & (values <= 1))
        if (low < 0 or high > 1) and inside >= _FEWEST_ROWS and values.size - inside <= 2:
            return low if low < 0 else high
        is_alone = values.size > _FEWEST_ROWS and values[0] < 0 <= values[1]
        return low if is_alone and np.count_nonzero(given == low) > 1 else None

    def _selection(self, score: F64, is_lost: F64) -> Iterator[str]:
        """The baseline may have decided which rows got an outcome, by a block or a review."""
        for share in _TOPS if score.size else ():
            is_top = score >= np.quantile(score, 1 - share, method="higher")
            top, rest = is_lost[is_top], is_lost[~is_top]
            if min(top.size, rest.size) >= _FEWEST_ROWS and abs(top.mean() - rest.mean()) > _UNEVEN:
                yield (
                    f"Of the {is_top.mean():.1%} of rows that the baseline {self._name} puts "
                    f"highest, {top.mean():.0%} have no outcome, against {rest.mean():.0%} of the "
                    "rest. Such rows count for neither side, so if it chose what was blocked or "
                    "reviewed, the comparison is unfair. Compare on rows that it did not act on."
                )
                return

    def _scale(self, given: F64, truth: F64, weight: F64) -> Iterator[str]:
        if given.size < _FEWEST_ROWS:
            return
        shares = weight / weight.sum()
        mean, true_mean = given @ shares, truth @ shares
        noise = np.linalg.norm(shares * (given - truth - mean + true_mean))
        sizes = sorted([abs(mean), abs(true_mean)])
        if abs(mean - true_mean) > _SURE * noise and sizes[1] > _OFF_SCALE * sizes[0]:
            advice = "Check that it is in the label's unit, and predicts the mean."
            if self._task.kind == "probability":
                advice = (
                    "It is not calibrated, so log loss, Brier and flagging by cost make it look "
                    "worse than it ranks. Go by AUC, or by --review-budget."
                )
            yield (
                f"The baseline {self._name} averages {mean:.3g}, and the outcomes "
                f"{true_mean:.3g}. {advice}"
            )

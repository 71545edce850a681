"""A regression's sums as the figures that `stats()` reports, for one model or for several."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from belated.core.arrays import F64
from belated.engine.join.state import Join
from belated.engine.metrics import amount_scores as at
from belated.engine.metrics.amount_scores import AmountScores
from belated.engine.metrics.amounts_seen import ATOM, GROUPS
from belated.engine.metrics.delays import LAST, SHORTEST
from belated.engine.metrics.maturity import Timing, judge
from belated.engine.snapshot import container


@dataclass(frozen=True)
class AmountTallies:
    levels: list[float]
    scored: float
    unanswered: int
    sums: F64  # as a line of `AmountScores.sums`, of the mature rows among the scored

    def plus(self, other: Self) -> Self:
        return replace(
            self,
            scored=self.scored + other.scored,
            unanswered=self.unanswered + other.unanswered,
            sums=self.sums + other.sums,
        )

    def report(self) -> dict[str, Any]:
        figures = _figures(self.sums, self.levels, self.scored)
        return figures | {"unanswered": self.unanswered}

    def to_bytes(self) -> bytes:
        header = {name: value for name, value in vars(self).items() if name != "sums"}
        return container.pack(header, {"sums": self.sums})

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        header, arrays = container.unpack(bytes(content), "A task's result")
        return cls(**header, sums=arrays["sums"])


class MatureAmounts:
    """A model's sums, cut off where the labels so far stop having their eventual sizes."""

    def __init__(self, scores: AmountScores, join: Join) -> None:
        self._scores, self._join, self._width = scores, join, 1 << scores.window_shift
        self._sums = scores.by_window(join.rows.ordinal, join.rows.target)
        self._has_default, delays = not math.isnan(join.default_target), scores.delays
        timing = Timing(join.clock.now, join.clock.timeout, ATOM if self._has_default else -1)
        have_come = delays.reported.sum(0) > 0
        have_come[ATOM] |= delays.timed_out_after > 0
        has_one = bool(have_come.sum() < 2)
        self._windows = judge(delays, timing, GROUPS, self._width, has_one).windows

    def tallies(self) -> AmountTallies:
        scored, mature = float(self._sums[:, at.ROWS].sum()), self._sums[: self._windows].sum(0)
        return AmountTallies(self._scores.levels.tolist(), scored, self._scores.unanswered, mature)

    def report(self) -> dict[str, Any]:
        rows, levels = self._join.rows.opened, self._scores.levels.tolist()
        windows = zip(range(0, rows, self._width), self._sums, strict=False)
        return self.tallies().report() | {
            "mature_until": self._until(),
            "over_time": [
                {
                    "first_row": first,
                    "last_row": min(first + self._width, rows) - 1,
                    **_figures(sums * (window < self._windows), levels, sums[at.ROWS]),
                }
                for window, (first, sums) in enumerate(windows)
            ],
        }

    def _until(self) -> float | None:
        delays, scored = self._scores.delays, np.flatnonzero(self._sums[: self._windows, at.ROWS])
        if not scored.size:
            return None
        until = delays.times[scored[-1], LAST]
        if not self._has_default and (reports := delays.reported.any(0)).any():
            # No later row can have had its label.
            until = min(until, (delays.watermarks - delays.extremes[:, SHORTEST])[reports].max())
        return float(until - self._join.clock.offset)


def _figures(sums: F64, levels: list[float], scored: float) -> dict[str, Any]:
    def mean(total: float, over: int = at.WEIGHT) -> float | None:
        return float(total / sums[over]) if sums[over] > 0 else None

    def errors(who: int) -> dict[str, float | None]:
        square = mean(max(sums[at.SQUARED + who], 0.0))  # recalled rows are subtracted
        return {"mae": mean(sums[at.ABSOLUTE + who]), "rmse": square and math.sqrt(square)}

    by_level, has_interval = sums[at.COLUMNS :].reshape(-1, 3), len(levels) > 1
    return {
        "scored": round(scored),
        "mature": round(sums[at.ROWS]),
        "weight": float(sums[at.WEIGHT]),
        **errors(at.MODEL),
        "pinball": mean(by_level[:, at.PINBALL].mean(), at.QUANTILED) if levels else None,
        "coverage": mean(sums[at.COVERED], at.QUANTILED) if has_interval else None,
        "nominal_coverage": round(levels[-1] - levels[0], 12) if has_interval else None,
        "width": mean(sums[at.WIDTH], at.QUANTILED) if has_interval else None,
        "predicted": mean(sums[at.PREDICTED]),
        "observed": mean(sums[at.OBSERVED]),
        "levels": {
            str(level): {
                "pinball": mean(its[at.PINBALL], at.QUANTILED),
                "below": mean(its[at.BELOW], at.QUANTILED),
                "coverage": mean(its[at.AT_OR_BELOW], at.QUANTILED),
            }
            for level, its in zip(levels, by_level, strict=True)
        },
        "baselines": {"running_mean": errors(at.RUNNING_MEAN), "last_value": errors(at.LAST_VALUE)},
    }

"""One side's flags and figures, a learner's or the baseline's; and how two sides compare."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from belated.core.arrays import BOOL, F64
from belated.engine.health.recent import RecentAnswers, note_scores
from belated.engine.metrics.thresholds import ReviewBudget
from belated.evaluate.decisions.options import Decisions
from belated.evaluate.decisions.ranking import Concordance, Figure, Places, Ranking
from belated.evaluate.decisions.tasks import Answer, Columns, Task, Truth
from belated.evaluate.external_sort import TempSpace
from belated.evaluate.report.intervals import Interval, Runs

_RENEWED_EVERY = 128  # rows
_AMPLE = 1 << 20  # bytes, for as many recent answers as any model keeps
_BACKWARDS = 0.45  # an AUC, a concordance or an accuracy of two classes below this is no accident
_LOSSES = ("log_loss", "brier", "mae", "rmse")  # of all other figures, more is better


class Thresholds:
    """What `stats()` would have given for a budget, if it had been asked every so many rows."""

    def __init__(self, budget: ReviewBudget) -> None:
        self._budget, self._recent = budget, RecentAnswers()
        self._recent.fit(_AMPLE, 1)
        self._count, self._current = 0, np.nan

    def present(self) -> float | None:
        return self._budget.threshold(self._recent)

    def of(self, scores: F64, times: F64, opens_row: BOOL) -> F64:
        """For each of the next rows, from the scores before it. NaN while there is none."""
        found, start = np.empty(scores.size), 0
        while start < scores.size:
            if self._count % _RENEWED_EVERY == 0:
                self._current = self.present() or np.nan
            run = slice(start, start + _RENEWED_EVERY - self._count % _RENEWED_EVERY)
            note_scores(self._recent, scores[run][opens_row[run]], times[run][opens_row[run]])
            found[run] = self._current
            self._count, start = self._count + found[run].size, run.stop
        return found


class Scorecard:
    def __init__(
        self, asked: Decisions, task: Task, shape: tuple[int, int], rows: int, space: TempSpace
    ) -> None:
        """`shape` counts the groups and the blocks."""
        self._asked, self._task, self._shape = asked, task, shape
        self.thresholds = Thresholds(asked.budget) if asked.budget else None
        # For each figure, what is added up and what that is divided by.
        self._sums: dict[str, F64] = defaultdict(lambda: np.zeros((2, *shape)))
        self.ranking, self._concordance = Ranking(space, shape), Concordance(rows, shape[1])
        self._has_scores = self._has_durations = False

    def flag(self, rows: Columns, answer: Answer, scores_so_far: BOOL) -> dict[str, Any]:
        """The columns of the predictions. Thresholds come from the scores that are marked."""
        flags: dict[str, Any] = {}
        score, own = answer.score, answer.flags
        if self.thresholds and score is not None:
            earlier = np.where(scores_so_far, score, np.nan)
            flags["threshold"] = self.thresholds.of(earlier, rows["time"], rows["opens_row"])
            flags["flagged"] = answer.is_given & (score > flags["threshold"])
        elif self.thresholds and own is not None:
            flags["flagged"] = own
        if self._asked.cost and score is not None and answer.is_chance:
            flags["flagged_by_cost"] = score * rows["missed"] > (1 - score) * rows["false_alarm"]
        elif self._asked.cost and own is not None:
            flags["flagged_by_cost"] = own
        return flags

    def add(
        self,
        rows: Columns,
        truth: Truth,
        answer: Answer,
        flags: Mapping[str, Any],
        places: Places,
        counts: BOOL,
    ) -> None:
        """Tally the rows that `counts` marks, whose `places` these are."""
        value, weight = truth.value[counts], truth.weight[counts]
        gain = np.zeros(value.size)
        if self._asked.cost:
            gain = np.where(value, rows["missed"][counts], -rows["false_alarm"][counts])
        ratios = {key: (weight * its[counts], weight) for key, its in answer.losses.items()}
        if answer.picks is not None:
            ratios["sensitivity"] = weight * value * answer.picks[counts], weight * value
        for suffix in ("", "_by_cost"):
            if f"flagged{suffix}" in flags:
                found = self._of_flags(flags[f"flagged{suffix}"][counts], value, weight, gain)
                ratios |= {key + suffix: its for key, its in found.items()}
        cells = (places.groups * self._shape[1] + places.blocks).ravel()
        for key, ratio in ratios.items():
            for sums, terms in zip(self._sums[key], ratio, strict=True):
                np.add.at(sums.reshape(-1), cells, np.tile(terms, len(places.groups)))
        if answer.score is None:
            return
        self._has_scores, self._has_durations = True, truth.lasted is not None
        if self._task.has_positives or self._asked.flags_rows:
            self.ranking.add(places, answer.score[counts], value, weight, gain)
        if truth.lasted is not None:
            age, has_ended = truth.lasted[0][counts], truth.lasted[1][counts]
            weight = rows["weight"][counts]
            self._concordance.add(places, answer.score[counts], age, has_ended, weight)

    def figures(self, group: int) -> dict[str, Figure]:
        """Once `ranking` is closed."""
        figures = {key: _figure(key, *sums[:, group]) for key, sums in self._sums.items()}
        if self._has_scores and self._task.has_positives:
            figures |= self.ranking.figures(group)
        return figures | (self._concordance.figures(group) if self._has_durations else {})

    @cached_property
    def is_reversed(self) -> bool:
        """Whether it ranks the rows backwards."""
        is_yes_or_no = self._task.has_positives and not self._has_scores
        keys = ("accuracy",) if is_yes_or_no else ("auc", "concordance")
        ranks = (it.value for key, it in self.figures(0).items() if key in keys)
        return any(it is not None and it < _BACKWARDS for it in ranks)

    def _of_flags(
        self, flags: BOOL, value: F64, weight: F64, gain: F64
    ) -> dict[str, tuple[F64, F64]]:
        ones, hits = np.ones(flags.size), weight * value
        names = (
            ("precision", "recall") if self._task.has_positives else ("mean_flagged", "captured")
        )
        return {
            "flagged": (ones * flags, ones),
            "share_flagged": (ones * flags, ones),
            names[0]: (hits * flags, weight * flags),
            names[1]: (hits * flags, hits),
            **({"saved": (weight * gain * flags, weight)} if self._asked.cost else {}),
        }


def _figure(key: str, totals: F64, weights: F64) -> Figure:
    total, weight = float(totals.sum()), float(weights.sum())
    if key.startswith("flagged"):
        return Figure(round(total))
    if not weight > 0:
        return Figure(None)
    runs = Runs(totals / np.where(weights, weights, 1.0), weights) if weights.min() >= 0 else None
    if key.startswith("saved"):
        return Figure(total, runs, weight)
    if key == "rmse":
        return Figure((total / weight) ** 0.5, runs)
    return Figure(total / weight, runs)


def compare(
    model: Mapping[str, Figure], baseline: Mapping[str, Figure], rows: F64, judged_by: Sequence[str]
) -> dict[str, Any]:
    """The model's figures less the baseline's. `rows` counts those of each block."""
    differences, leads = {}, {}
    for key, mine in model.items():
        theirs = baseline.get(key, Figure(None))
        if mine.value is None or theirs.value is None or not (mine.runs and theirs.runs):
            continue
        gap = Interval(0.0, None)
        if (shared := (mine.runs.weights > 0) & (theirs.runs.weights > 0)).any():
            gap = mine.runs.minus(theirs.runs)
        # The runs of an RMSE are of its square, and a - b = (a² - b²) / (a + b).
        scale = 1 / (mine.value + theirs.value or 1.0) if key == "rmse" else mine.scale
        whole = Interval(mine.value - theirs.value, gap.margin and gap.margin * scale)
        found = differences[key] = _as_dict(whole) | {"after_cold_start": None}
        if gap.warm and not key.startswith("saved"):
            skipped, one, other, later = gap.warm
            scale = 1 / (one**0.5 + other**0.5 or 1.0) if key == "rmse" else 1.0
            whole = Interval(later.estimate * scale, later.margin and later.margin * scale)
            cold = round(rows[: np.flatnonzero(shared)[skipped]].sum())
            found["after_cold_start"] = _as_dict(whole) | {"skipped_rows": cold}
        if key in judged_by and whole.margin is not None:
            lead = replace(whole, estimate=whole.estimate * (-1 if key in _LOSSES else 1))
            leads[key] = "better" if lead.low > 0 else "worse" if lead.high < 0 else "unclear"
    verdict = leads.get(judged_by[0], "too_early")
    if "worse" in leads.values():
        verdict = "mixed" if "better" in leads.values() else "worse"
    return {"difference": differences, "verdict": verdict}


def _as_dict(gap: Interval) -> dict[str, Any]:
    low, high = (None, None) if gap.margin is None else (gap.low, gap.high)
    return {"estimate": gap.estimate, "low": low, "high": high}


def as_series(flags: Mapping[str, Any], prefix: str = "") -> dict[str, pl.Series]:
    return {prefix + name: pl.Series(its, nan_to_null=True) for name, its in flags.items()}

"""Is it calibrated?"""

from dataclasses import dataclass

import numpy as np

from belated.core.arrays import BOOL, F64, I64
from belated.core.label import Label
from belated.engine.inputs.events import Answers
from belated.evaluate.report.maturity import BLOCKS
from belated.evaluate.report.rows import Rows, class_probabilities
from belated.evaluate.report.section import Chart, Section, Table
from belated.evaluate.report.wording import NOTHING_SCORED, legible, named, percent

_BINS, _REACH = 960, 12.0  # of log odds, on either side of 0
_GROUPS, _SMALLEST_GROUP = 10, 50
_FEWEST_ROWS = 100
_TOLERANCE, _SHARE_OF_RATE = 0.02, 0.1  # two points, or for a rare class a tenth of its rate


@dataclass(frozen=True)
class Curve:
    """Groups of rows with similar answers, from the lowest probability to the highest."""

    shares: F64  # of the weight
    predicted: F64
    observed: F64
    rows: F64  # what each group is worth in rows of equal weight

    @property
    def gap(self) -> float:
        return float(self.shares @ np.abs(self.predicted - self.observed))

    @property
    def gap_by_chance(self) -> float:
        """The gap to expect if the probabilities are exactly right."""
        gaps = np.sqrt(2 / np.pi * self.predicted * (1 - self.predicted) / self.rows)
        return float(self.shares @ gaps)

    @property
    def mean_predicted(self) -> float:
        return float(self.shares @ self.predicted)

    @property
    def rate(self) -> float:
        return float(self.shares @ self.observed)


class Calibration:
    """Tallies the first class's probability and the likeliest's: more classes may yet come."""

    def __init__(self) -> None:
        # Sums of the weights, of their squares, and of weighted probabilities and outcomes.
        self._first, self._likeliest = np.zeros((2, 4, BLOCKS, _BINS))

    def keep_blocks(self, count: int) -> None:
        self._first[:, count:] = self._likeliest[:, count:] = 0

    def add(self, rows: Rows, answers: Answers, blocks: I64) -> None:
        if not answers.classes:
            return
        top = answers.proba.max(1)
        used = rows.is_scored & (top > 0)
        numbers = {label: number for number, label in enumerate(rows.classes)}
        picks = np.array([numbers.get(label, -1) for label in answers.classes])
        is_right = picks[answers.proba.argmax(1)] == rows.targets
        first = class_probabilities(answers, rows.classes, np.zeros_like(rows.targets))
        _tally(self._first, blocks[used], first[used], rows.targets[used] == 0, rows.weights[used])
        _tally(self._likeliest, blocks[used], top[used], is_right[used], rows.weights[used])

    def curve(self, positive: Label | None, classes: list[Label]) -> Curve | None:
        """The curve of the positive class of two, or with none, of the likeliest class."""
        sums = (self._likeliest if positive is None else self._first).sum(1)
        if not sums[0].any():
            return None
        if positive not in (None, classes[0]):
            weights, squares, predicted, observed = sums[:, ::-1]
            sums = np.array([weights, squares, weights - predicted, weights - observed])
        total = sums[0].sum()
        count = min(max(total**2 / sums[1].sum() // _SMALLEST_GROUP, 1), _GROUPS)
        groups = ((sums[0].cumsum() - sums[0] / 2) / total * count).astype(int)
        grouped = np.array([np.bincount(groups, line) for line in sums])
        weights, squares, predicted, observed = grouped[:, grouped[0] > 0]
        predicted, observed = np.clip([predicted / weights, observed / weights], 0, 1)
        return Curve(weights / total, predicted, observed, weights**2 / squares)


def _tally(sums: F64, blocks: I64, predicted: F64, observed: BOOL, weights: F64) -> None:
    inner = np.clip(predicted, 1e-9, 1 - 1e-9)
    bins = np.clip((np.log(inner / (1 - inner)) / _REACH + 1) * _BINS / 2, 0, _BINS - 1).astype(int)
    terms = (weights, weights**2, weights * predicted, weights * observed)
    for line, term in zip(sums, terms, strict=True):
        np.add.at(line.reshape(-1), blocks * _BINS + bins, term)


def calibration_section(
    tallies: dict[str, Calibration], best: str, positive: Label | None, classes: list[Label]
) -> Section:
    if len(classes) > 2:
        positive = None
    curves = {
        name: its for name, tally in tallies.items() if (its := tally.curve(positive, classes))
    }
    if best not in curves:
        return Section(f"It cannot be told: {NOTHING_SCORED}.")
    if len(classes) < 2 or (positive is not None and curves[best].rate in (0, 1)):
        return Section("It cannot be told: every scored row is of one class.")
    if curves[best].rows.sum() < _FEWEST_ROWS:
        return Section("It cannot be told: too few rows were scored.")
    subject = "the likeliest class" if positive is None else f"class {named(positive)}"
    plain = "the likeliest class" if positive is None else f"class {legible(positive)}"
    chart: Chart = {
        "kind": "calibration",
        "title": f"How often it was {plain}",
        "x": {"title": f"Probability given to {plain}", "unit": "share"},
        "series": [
            {
                "name": legible(name),
                "colour": [*tallies].index(name),
                "x": curve.predicted.tolist(),
                "y": curve.observed.tolist(),
            }
            for name, curve in curves.items()
        ],
    }
    lines = [
        [named(name), *map(percent, (its.mean_predicted, its.rate, its.gap, its.gap_by_chance))]
        for name, its in curves.items()
    ]
    table = Table(["Learner", "Predicted", "Observed", "Mean gap", "Gap by chance"], lines)
    method = (
        f"The mature rows are sorted by the probability given to {subject}, and cut into up to "
        f"{_GROUPS} equal groups. The mean gap is between a group's probability and what happened "
        "in it. Calibrated means a gap under 2 points, and under a tenth of the rarer outcome's "
        "rate. The gap by chance is what a perfect forecaster would show on so many rows."
    )
    return Section(_verdict(named(best), subject, curves[best]), [chart, table], method)


def _verdict(name: str, subject: str, curve: Curve) -> str:
    gap = f"{percent(curve.gap).rstrip('%')} percentage points"
    gap = f"the probabilities that {name} gives to {subject} are off by {gap} on average"
    if curve.gap <= min(_TOLERANCE, _SHARE_OF_RATE * min(curve.rate, 1 - curve.rate)):
        return f"Yes: {gap}."
    if curve.gap <= 2 * curve.gap_by_chance:
        return f"As far as these rows can tell: {gap}, which chance could explain."
    worst = np.argmax(curve.shares * np.abs(curve.predicted - curve.observed))
    return (
        f"No: {gap}, and where it says {percent(curve.predicted[worst])} the true rate is "
        f"{percent(curve.observed[worst])}."
    )

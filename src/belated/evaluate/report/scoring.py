"""The loss that a task's learners are ranked by, and how it and the other figures are written."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from belated.evaluate.report.intervals import Interval
from belated.evaluate.report.wording import amount, percent, score


@dataclass(frozen=True)
class Scoring:
    key: str  # of the loss, in the metrics
    name: str
    figures: Mapping[str, str]  # titles by key
    baselines: Mapping[str, str]
    about: str  # those figures and baselines
    write: Callable[[float | None], str]
    unit: str  # as static/format.js names `write`

    @property
    def title(self) -> str:
        return self.figures[self.key]

    def cell(self, figures: Mapping[str, Any], key: str) -> str:
        value = figures.get(key)
        return percent(value) if key == "coverage" and value is not None else self.write(value)

    def range(self, interval: Interval, least: float = -1e300, most: float = 1e300) -> str:
        if interval.margin is None:
            return ""
        ends = max(interval.low, least), min(interval.high, most)
        return " to ".join(map(self.write, ends)).replace("-", "\u2212")

    def cold_start(self, gap: Interval, one: str, other: str) -> list[str]:
        """A caution, if the first stretches change a gap in the loss by much."""
        later = gap.warm
        if later is None or abs(later.gap.estimate - gap.estimate) < abs(gap.estimate) / 4:
            return []
        first = "stretch" if later.skipped == 1 else f"{later.skipped} stretches"
        noise = "" if later.gap.is_clear else ", a gap within the noise"
        return [
            f"The cold start weighs on these figures. After the first {first}, the {self.name} is "
            f"{self.write(later.one)} {one} and {self.write(later.other)} {other}{noise}."
        ]


OF_CLASSES = Scoring(
    "log_loss",
    "log loss",
    {
        "log_loss": "Log loss",
        "accuracy": "Accuracy",
        "balanced_accuracy": "Balanced accuracy",
        "brier": "Brier",
        "auc": "AUC",
        "average_precision": "Average precision",
    },
    {"majority": "(majority class)", "last_label": "(last label)"},
    "Lower log loss and Brier are better, and higher is better for the rest. The baselines know "
    "only the class rates so far, or the label that came last.",
    score,
    "score",
)
OF_AMOUNTS = Scoring(
    "mae",
    "MAE",
    {"mae": "MAE", "rmse": "RMSE", "pinball": "Pinball", "coverage": "Coverage", "width": "Width"},
    {"running_mean": "(running mean)", "last_value": "(last value)"},
    "MAE and RMSE are of the predicted mean, and the rest are of the quantiles, if the learner "
    "gives any. The baselines know only the mean of the amounts so far, or the one that came last.",
    amount,
    "amount",
)


def scoring_of(metrics: Mapping[str, Any]) -> Scoring:
    """For one learner's metrics, of classes or of amounts."""
    return OF_AMOUNTS if OF_AMOUNTS.key in metrics else OF_CLASSES

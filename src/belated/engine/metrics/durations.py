"""The figures of how well a model says when, from a sample of its rows or of several models'."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from belated.core.arrays import F64
from belated.core.label import Label
from belated.engine.inputs.questions import Questions
from belated.engine.metrics import survival
from belated.engine.metrics.sample import CAPACITIES, Outcomes
from belated.engine.snapshot import container

_CALIBRATION_GROUPS, _WINDOWS, _NARROWEST_WINDOW = 10, 32, 32
_LOST = 1e-6  # of the weight: with more, no row was watched for as long as the horizon


@dataclass(frozen=True)
class Durations:
    """With `classes`, a duration is the wait for a label, and each class is one way to end."""

    questions: Questions
    rows: Outcomes
    classes: list[Label] = field(default_factory=list)

    def report(self, over_time: bool = False) -> dict[str, Any]:
        rows, within = self.rows, self.within()
        judged = [its for its in within.values() if its["brier"] is not None]
        is_whole = len(judged) == len(within)
        concordance = survival.concordance(rows)
        figures = {
            "scored": round(rows.stands_for.sum()),
            "mature": round(rows.stands_for[rows.mature_for >= self._longest].sum()),
            "sampled": rows.stands_for.size,
            "brier": _mean([its["brier"] for its in judged] * is_whole),
            "concordance": concordance,
            "calibration_error": _mean([its["calibration_error"] for its in judged] * is_whole),
            "baselines": {
                "kaplan_meier": {
                    "brier": _mean([its["baseline_brier"] for its in judged] * is_whole),
                    "concordance": None if concordance is None else 0.5,
                }
            },
            "within": within,
            "quantiles": self._quantiles(),
        }
        return figures | ({"over_time": self._over_time(within)} if over_time else {})

    def within(self) -> dict[str, dict[str, Any]]:
        return {str(name): self._horizon(at) for at, name in enumerate(self.questions.within)}

    def plus(self, other: "Durations") -> "Durations":
        """No longer in any order. It is thinned, at random, to the size of the largest sample."""
        classes = sorted({*self.classes, *other.classes})
        parts = (it._over(classes) if classes else it.rows for it in (self, other))
        rows = Outcomes(*map(np.concatenate, zip(*parts, strict=True)))
        if rows.stands_for.size > 2 * CAPACITIES[0]:
            # The rows that stand for the fewest go first, so that all end up standing for as many.
            chance = np.minimum(rows.stands_for * CAPACITIES[0] / rows.stands_for.sum(), 1.0)
            rows = rows._replace(stands_for=rows.stands_for / chance, weight=rows.weight / chance)
            rows = rows.take(np.random.default_rng(0).random(chance.size) < chance)
        return replace(self, rows=rows, classes=classes)

    def to_bytes(self) -> bytes:
        asked = self.questions.task, self.questions.within, self.questions.quantiles
        return container.pack({"asked": asked, "classes": self.classes}, self.rows._asdict())

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        header, arrays = container.unpack(bytes(content), "A task's result")
        task, within, quantiles = header["asked"]
        return cls(
            Questions(task, (*within,), (*quantiles,)), Outcomes(**arrays), header["classes"]
        )

    @property
    def _longest(self) -> float:
        return max(self.questions.timing.horizons, default=0.0)

    def _over(self, classes: list[Label]) -> Outcomes:
        """A class that a model never met had no chance in any of its answers."""
        places = [classes.index(label) for label in self.classes]
        within = np.zeros((*self.rows.within.shape[:2], len(classes)))
        within[:, :, places] = self.rows.within
        return self.rows._replace(within=within, output=np.array([*places, -1])[self.rows.output])

    def _horizon(self, at: int) -> dict[str, Any]:
        horizon = self.questions.timing.horizons[at]
        rows = self.rows.take(self.rows.mature_for >= horizon)
        head = {"horizon": horizon, "mature": round(rows.stands_for.sum())}
        weights = _weights(rows, horizon)
        if weights is None:
            names = ("brier", "baseline_brier", "predicted", "observed", "calibration_error")
            return head | dict.fromkeys((*names, "calibration"))
        chance, truth = rows.within[:, at], survival.ended_by(rows, horizon)
        observed = (weights @ truth).clip(0, 1)
        tables = [_calibration(*its, weights) for its in zip(chance.T, truth.T, strict=True)]
        errors = [
            sum(it["share"] * abs(it["predicted"] - it["observed"]) for it in t) for t in tables
        ]
        return head | {
            "brier": float(weights @ ((chance - truth) ** 2).sum(1)),
            "baseline_brier": float(observed @ (1 - observed)),
            "predicted": self._by_output((weights @ chance).tolist()),
            "observed": self._by_output(observed.tolist()),
            "calibration_error": _mean(errors),
            "calibration": self._by_output(tables),
        }

    def _by_output(self, values: list[Any]) -> Any:
        if not self.questions.has_classes:
            return values[0]
        return {str(label): value for label, value in zip(self.classes, values, strict=True)}

    def _quantiles(self) -> dict[str, dict[str, float | None]]:
        """A row counts once it has had the time to reach its quantile, whether it did or not."""
        figures, levels = {}, self.questions.timing.levels
        for level in self.questions.quantiles:
            given = self.rows.quantiles[:, levels.index(level)]
            is_due = given <= self.rows.watched
            rows, limits = self.rows.take(is_due), given[is_due]
            weights, coverage = survival.known_weights(rows, limits), None
            if weights.sum() > 0:
                coverage = float(weights @ survival.ended_by(rows, limits)[:, 0] / weights.sum())
            unknown = np.average(np.isnan(given), weights=self.rows.weight) if given.size else None
            figures[str(level)] = {
                "mature": round(rows.stands_for.sum()),
                "coverage": coverage,
                "unknown": None if unknown is None else float(unknown),
            }
        return figures

    def _over_time(self, within: dict[str, dict[str, Any]]) -> list[dict[str, Any]]:
        """Equal runs of rows. The baseline of each is the curve of the whole sample."""
        ordinal, windows = self.rows.ordinal, []
        total = int(ordinal[-1] + self.rows.stands_for[-1]) if ordinal.size else 0
        width = max(1 << ((total - 1) // _WINDOWS).bit_length(), _NARROWEST_WINDOW)
        for first in range(0, total, width):
            every = self.rows.take(slice(*ordinal.searchsorted([first, first + width])))
            rows = every.take(every.mature_for >= self._longest)
            briers, baselines = [], []
            for at, its in enumerate(within.values()):
                weights = _weights(rows, its["horizon"])
                if weights is not None and its["observed"] is not None:
                    truth = survival.ended_by(rows, its["horizon"])[:, 0]
                    briers.append(float(weights @ (rows.within[:, at, 0] - truth) ** 2))
                    baselines.append(float(weights @ (its["observed"] - truth) ** 2))
            is_whole = len(briers) == len(within)
            concordance = survival.concordance(rows)
            baseline = {"brier": _mean(baselines * is_whole), "concordance": concordance and 0.5}
            windows.append(
                {
                    "first_row": first,
                    "last_row": min(first + width, total) - 1,
                    "scored": round(every.stands_for.sum()),
                    "mature": round(rows.stands_for.sum()),
                    "brier": _mean(briers * is_whole),
                    "concordance": concordance,
                    "baselines": {"kaplan_meier": baseline},
                }
            )
        return windows


def _weights(rows: Outcomes, horizon: float) -> F64 | None:
    """They add up to 1. None if the rows cannot tell what share ends by then."""
    weights, whole = survival.known_weights(rows, horizon), rows.weight.sum()
    is_known = whole > 0 and weights.sum() > (1 - _LOST) * whole and rows.within.shape[2] > 0
    return weights / weights.sum() if is_known else None


def _calibration(chance: F64, truth: F64, weights: F64) -> list[dict[str, float]]:
    """Groups of rows with like chances, from the lowest."""
    places = survival.groups(chance, _CALIBRATION_GROUPS)
    sums = (np.bincount(places, weights * it).tolist() for it in (1.0, chance, truth))
    return [
        {"share": share, "predicted": predicted / share, "observed": observed / share}
        for share, predicted, observed in zip(*sums, strict=True)
        if share > 0
    ]


def _mean(values: list[float]) -> float | None:
    return sum(values) / len(values) if values else None

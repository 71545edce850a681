"""The learned delays, as `stats()` shows them."""

from typing import Any

import numpy as np

from belated.core.arrays import F64
from belated.learners.auto.delay.estimator import DelayEstimator
from belated.learners.auto.delay.pace import Pace

_QUANTILES = {"p10": 0.1, "median": 0.5, "p90": 0.9}


def describe_delays(delays: DelayEstimator, pace: Pace, labels: list[str]) -> dict[str, Any]:
    """Quantiles are of the labels that do come, in clock units, allowing for rows still waiting."""
    marginal = delays.marginal
    ends = marginal.upper_ages()
    ends[0] = 0.0
    by_class = {}
    for c, label in enumerate(labels):
        cdf = marginal.incidence[:, c].astype(float)
        quantiles = {
            name: _quantile(ends, cdf, share * cdf[-1]) if cdf[-1] > 0 else None
            for name, share in _QUANTILES.items()
        }
        by_class[label] = {"labels": int(delays.labels[c]), **quantiles}
    reported = float(marginal.incidence[-1].sum())
    has_pace = pace.due.slot[0] >= 0 or delays.trials.for_pace > 0.0
    return {
        "by_class": by_class,
        "depends_on_class": delays.baseline.dependence > 0.5,
        "depends_on_row": bool(has_pace and not delays.trials.rejects_pace),
        "never_reported": min(max(1.0 - reported, 0.0), 1.0) if reported else None,
    }


def _quantile(ends: F64, cdf: F64, share: float) -> float:
    at = int(np.searchsorted(cdf, share))
    return float(np.interp(share, cdf[at - 1 : at + 1], ends[at - 1 : at + 1])) if at else 0.0

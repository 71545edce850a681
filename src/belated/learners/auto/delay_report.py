"""The learned delays, as `stats()` shows them."""

from typing import Any

import numpy as np

from belated.learners.auto.delays import Delays

_QUANTILES = {"p10": 0.1, "median": 0.5, "p90": 0.9}


def describe_delays(delays: Delays, labels: list[str]) -> dict[str, Any]:
    """Quantiles are of the labels that do come, in clock units, allowing for rows still waiting."""
    ends = delays.upper_ages()
    ends[0] = 0.0
    by_class = {}
    for c, label in enumerate(labels):
        reached = delays.incidence[:, c].astype(float)
        quantiles = {
            name: _quantile(ends, reached, share * reached[-1]) if reached[-1] > 0 else None
            for name, share in _QUANTILES.items()
        }
        by_class[label] = {"labels": int(delays.labels[c]), **quantiles}
    heard = float(delays.incidence[-1].sum())
    return {
        "by_class": by_class,
        "depends_on_class": delays.trust > 0.5,
        "never_reported": min(max(1.0 - heard, 0.0), 1.0) if heard else None,
    }


def _quantile(ends: Any, reached: Any, share: float) -> float:
    at = int(np.searchsorted(reached, share))
    return float(np.interp(share, reached[at - 1 : at + 1], ends[at - 1 : at + 1])) if at else 0.0

"""Turns the chances of a duration's intervals into its horizons and quantiles."""

import math

from belated.core.arrays import F64
from belated.core.jit.compiled import helper, rare_helper
from belated.core.steps import StepBatch
from belated.learners.auto.delay.forecast import Forecast, interval_of, still_open

_HALVINGS = 24


@rare_helper
def answer(forecast: Forecast, batch: StepBatch, i: int, scale: float, waited: float) -> None:
    """Of a row that has `waited` so long; a negative wait is that of a new row."""
    proba = batch.proba[i]
    so_far = max(_survival(forecast, proba, waited, scale), 1e-300) if waited >= 0.0 else 1.0
    for h in range(forecast.horizons.size):
        left = _survival(forecast, proba, forecast.horizons[h], scale) / so_far
        batch.within[i, forecast.order[h], 0] = max(1.0 - left, 0.0)
    for level in range(forecast.levels.size):
        wanted = (1.0 - forecast.levels[level]) * so_far
        batch.quantiles[i, level] = max(_quantile(forecast, proba, wanted, scale), waited)


@helper
def _survival(forecast: Forecast, proba: F64, age: float, scale: float) -> float:
    present, later = interval_of(forecast, age), 0.0
    for k in range(forecast.edges.size - 1, present, -1):
        later += proba[k]
    return float(later + proba[present] * still_open(forecast, present, age, scale))


@helper
def _quantile(forecast: Forecast, proba: F64, survival: float, scale: float) -> float:
    """The age that this share outlasts. NaN if that is beyond what any rows have reached."""
    k, later = forecast.edges.size - 1, 0.0
    while k > 0 and later + proba[k] < survival:
        later += proba[k]
        k -= 1
    low, high = forecast.edges[k - 1] if k > 0 else 0.0, forecast.edges[k]
    share = (survival - later) / proba[k]
    if high > forecast.known_age:
        high = forecast.known_age
        if high <= low or still_open(forecast, k, high, scale) > share:
            return math.nan
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        if still_open(forecast, k, middle, scale) > share:
            low = middle
        else:
            high = middle
    return float(low)

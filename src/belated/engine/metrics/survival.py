"""Estimators that allow for censoring. Where an end and a censoring tie, the end comes first."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from belated.core.arrays import BOOL, F64, I64
from belated.engine.metrics.sample import Outcomes

_RANKS = 256  # that `concordance` tells apart, of risks and of ages


def known_weights(rows: Outcomes, limit: F64 | float) -> F64:
    """Each row's weight in the question whether it ended by `limit`; 0 if that is not known.

    The rows that are known stand in for the censored ones, by the inverse of their chance to have
    stayed uncensored (Graf, Schmoor, Sauerbrei and Schumacher, 1999).
    """
    is_censored = (rows.output < 0) & ~rows.is_open
    weights = rows.weight * ((rows.output >= 0) | (rows.age >= limit))
    if not (is_censored & (rows.age < limit)).any():
        return weights
    ages, places = np.unique(rows.age, return_inverse=True)
    lost = np.bincount(places, rows.weight * is_censored)
    at_risk = _from_each_on(np.bincount(places, rows.weight))
    at_risk -= np.bincount(places, rows.weight * (rows.output >= 0))
    stays = np.r_[1.0, np.cumprod(1 - lost / np.maximum(at_risk, np.maximum(lost, 1e-300)))]
    chance = stays[ages.searchsorted(np.minimum(rows.age, limit))]
    scaled: F64 = weights / np.maximum(chance, 1e-300)
    return scaled


def ended_by(rows: Outcomes, limit: F64 | float) -> BOOL:
    """By row and output."""
    is_output = rows.output[:, None] == np.arange(rows.within.shape[2])
    has_ended: BOOL = is_output & (rows.age <= limit)[:, None]
    return has_ended


def incidence(rows: Outcomes, output: int) -> tuple[F64, F64]:
    """Each distinct age, and the share of rows that have ended as `output` by then.

    With one output this is one less the Kaplan-Meier curve, and with several, Aalen-Johansen's.
    """
    ages, places = np.unique(rows.age, return_inverse=True)
    at_risk = _from_each_on(np.bincount(places, rows.weight))
    goes_on = np.cumprod(1 - np.bincount(places, rows.weight * (rows.output >= 0)) / at_risk)
    hazard = np.bincount(places, rows.weight * (rows.output == output)) / at_risk
    return ages, np.cumsum(np.r_[1.0, goes_on[:-1]] * hazard).clip(0, 1)


def risk(rows: Outcomes, output: int = 0) -> F64:
    """Higher for a row that is predicted to end sooner: by its horizons, or else its quantiles."""
    if rows.within.shape[1]:
        chance: F64 = rows.within[:, :, output].mean(1)
        return chance
    by_level = [_ranks(np.nan_to_num(its, nan=np.inf)) for its in rows.quantiles.T]
    soon: F64 = -np.mean(by_level, 0)
    return soon


def concordance(rows: Outcomes) -> float | None:
    """Harrell's C: of the pairs where one row is known to end first, the share with more risk."""
    risks, ages = groups(risk(rows), _RANKS), groups(rows.age, _RANKS)
    shape = ages.max(initial=0) + 1, risks.max(initial=0) + 1
    cells, has_ended = ages * shape[1] + risks, rows.output >= 0
    ended, others = (
        np.bincount(cells, rows.weight * which, shape[0] * shape[1]).reshape(shape)
        for which in (has_ended, ~has_ended)
    )
    later = _from_each_on(ended + others) - ended
    pairs = ended.sum(1) @ later.sum(1)
    return float((ended * (later.cumsum(1) - later / 2)).sum() / pairs) if pairs > 0 else None


def groups(values: F64, most: int) -> I64:
    """Each value's group, from 0 for the lowest: one for each value, or `most` of equal size."""
    distinct, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    if distinct.size <= most:
        return places
    middles = (counts.cumsum() - counts / 2) * most // values.size
    return np.unique(middles, return_inverse=True)[1][places]


def _ranks(values: F64) -> F64:
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    ranks: F64 = (counts.cumsum() - counts / 2)[places]
    return ranks


def _from_each_on(weights: NDArray[Any]) -> F64:
    return weights[::-1].cumsum(0)[::-1]

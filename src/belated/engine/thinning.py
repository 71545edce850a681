"""Chooses which pending rows leave memory when their share is full: see join/sampling.py.

Every row gets the rarity `level + handicap`, unless it is rarer already. The level is the least
that frees enough. A row has a handicap if it has less to teach than others: it is sure to be of
the common class, or is so old that labels hardly come at its age.
"""

import numpy as np

from belated.core.arrays import F64, I64, U64
from belated.core.random import scramble
from belated.engine.join.cells import BLOCK
from belated.engine.join.rows import AWAITS_FEATURES, GONE, RAREST, STANDS_FOR
from belated.engine.join.sampling import AGE_BINS, SALT
from belated.engine.join.state import Join, excess_pending
from belated.engine.scorer import Scorer

_FREED = 1 / 10  # of their share, so that new rows are answered before they are judged
_RARE = 0.2  # the mean Gini impurity below which a class is rare
_LEAST_FAVOUR = 0.5  # of that of a row with the mean impurity
_SELDOM, _ENOUGH_LABELS = 100.0, 32.0  # labels come so many times less often at an age that is old
_FOR_A_DEFAULT = 16  # the greatest handicap for age, where old rows still have a label to take
_EASING = 0.2  # the last part of the disk's limit, over which its chance falls to 0


def plan_thinning(join: Join, scorer: Scorer) -> None:
    """Leave the changes in `join.sampling`. The scorer must have taken every step so far."""
    store, plan = join.rows, join.sampling
    is_pending = store.queue[: store.high] <= AWAITS_FEATURES
    is_pending[store.free[: store.free_count]] = False
    rows = np.flatnonzero(is_pending)
    rarity, depth = store.rarity[rows].astype(np.int64), _depths(store.id_hash[rows])
    weights = STANDS_FOR[rarity]
    for_age = _for_age(join, store.opened - store.ordinal[rows], weights)
    handicap = for_age + _for_certainty(scorer.impurity(rows), weights)

    sizes = store.row_bytes + store.block_bytes * -(store.cells.count[rows] // -np.int64(BLOCK))
    excess = excess_pending(join) - join.finished_limit // 2
    wanted = excess + _FREED * (sizes.sum() - excess)
    leaves_at = depth - handicap
    freed = np.bincount(leaves_at - leaves_at.min(), sizes).cumsum()
    level = leaves_at.min() + min(freed.searchsorted(wanted), freed.size - 1)

    new = np.maximum(rarity, np.minimum(level + handicap, RAREST))
    on_disk = np.where(rarity == 0, _disk_rarity(join), store.disk_rarity[rows])
    plan.gate = int(np.minimum(new, on_disk)[for_age == 0].max(initial=0))
    on_disk[(new >= depth) & (on_disk >= depth)] = GONE
    new[new >= depth] = GONE
    changed = np.flatnonzero(new != rarity)
    changed = changed[store.ordinal[rows[changed]].argsort()]
    plan.resize({"change": changed.size})
    plan.rows[:], plan.rarity[:] = rows[changed], new[changed]
    plan.disk_rarity[:] = on_disk[changed]
    plan.next, store.is_thinned, join.weights.vary = 0, True, True


def limit_for_kept(join: Join) -> float:
    """The spill limit within which all the pending rows that are kept now would fit unsampled."""
    parked, on_disk = join.parked, int(join.parked.waiting.sum())
    each = parked.waiting_bytes / on_disk if on_disk else parked.record_bytes
    return max(each * (on_disk + int(join.rows.length[:2].sum())), parked.limit) / (1 - _EASING)


def _depths(id_hashes: U64) -> I64:
    """`sampling.depth_of` each."""
    draws = (scramble(id_hashes ^ SALT) >> np.uint64(11)) * 2.0**-53  # type: ignore[arg-type]
    return np.asarray(np.ceil(-8 * np.log2(draws + 1e-99)).clip(1, RAREST), np.int64)


def _handicap(chance: F64) -> I64:
    return np.asarray(np.rint(-8 * np.log2(chance)), np.int64)


def _exact_sums(groups: I64, values: F64, length: int) -> F64:
    """Of whole multiples, since no sum may depend on the rows' numbers."""
    return np.bincount(groups, np.rint(values * 2**16), length) / 2**16


def _for_certainty(impurity: F64 | None, weights: F64) -> I64 | int:
    """Neyman's allocation: a chance in proportion to the deviation of the row's gradient."""
    if impurity is None or not (is_known := ~np.isnan(impurity)).any():
        return 0
    known = is_known.astype(np.int64)
    total, weight = (
        _exact_sums(known, it, 2)[1] for it in (np.nan_to_num(impurity) * weights, weights)
    )
    if not 0 < (mean := total / weight) < _RARE:
        return 0
    favour = np.sqrt(np.where(is_known, impurity, mean).clip(0) / mean)
    return _handicap(np.maximum(favour, _LEAST_FAVOUR))


def _for_age(join: Join, ages: I64, weights: F64) -> I64:
    """Rows that never get a label would in the end crowd out all those that do."""
    labels = join.sampling.completed
    if labels.sum() < _ENOUGH_LABELS:
        return np.zeros(ages.size, np.int64)
    bins = np.minimum(((ages + 1.0).view(np.int64) >> 51) - 2 * 1023, AGE_BINS - 1)
    waiting, oldest = _exact_sums(bins, weights, AGE_BINS), bins.max()
    waiting[oldest] = waiting[max(oldest - 1, 0) : oldest + 1].max()  # it has only begun to fill
    starts = 2.0 ** (np.arange(AGE_BINS) / 2)
    exposure = np.maximum(waiting, 1.0) * np.maximum(join.rows.opened - starts, starts / 4)
    usual = (labels**2 / exposure).sum() / labels.sum()
    # One more label in each bin, for those that would come at ages that few rows have reached.
    hazard = np.where(waiting > 0, (labels + 1.0) / exposure, 0.0)
    later = np.maximum.accumulate(hazard[::-1])[::-1]
    by_bin = _handicap((_SELDOM * later / usual).clip(1e-9, 1))
    has_default = not np.isnan(join.default_target)
    return np.asarray(by_bin.clip(0, _FOR_A_DEFAULT if has_default else RAREST)[bins])


def _disk_rarity(join: Join) -> int:
    parked = join.parked
    room = (parked.limit - parked.waiting_bytes - parked.finished_bytes) / max(parked.limit, 1)
    return min(int(_handicap(np.array(min(room / _EASING, 1.0)))), RAREST) if room > 0 else GONE

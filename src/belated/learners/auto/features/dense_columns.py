"""Gives each common feature a fixed column j of a dense row. Rare ones reach only sparse weights.

A category is target-encoded, by the smoothed mean of (class number - expected class number) over
its earlier rows; a set of tags, by their sum over the root of their number. A column whose feature
has stopped coming is given to the next new feature.
"""

import math

import numpy as np

from belated.core.arrays import BOOL, F32, F64, I32, I64
from belated.core.jit.compiled import helper, inline_helper, rare_helper
from belated.core.random import uniform
from belated.core.state import State, stored
from belated.core.steps import StepBatch
from belated.learners.auto.features import quantiles
from belated.learners.auto.features.quantiles import KNOTS, Quantiles, sortable_bits
from belated.learners.auto.workspace import CATEGORIES, CODES, Workspace

SUMMARIES = 2  # the first dense columns hold the row's mean and standard deviation
CALENDAR = 2  # for a duration, the next hold the time of day and of the week at which the row came
DAY, WEEK = 86_400.0, 604_800.0
_SIGHTINGS, _RAREST = 3, 32  # a feature must come so often, and once in so many rows, to be dense
_IDLE = 512  # rows, plus its count of values, after which an absent feature may lose its column
_SUMMARISED_ROWS = 256  # features that come later stay out of the summaries, or would shift them
_SMOOTHING = 10.0  # labels' worth of the overall mean in a category's encoding


class DenseColumns(State):
    reserved: int  # columns that belong to no feature
    width: int = stored("width", least=lambda dense: dense.reserved, most="dense")  # columns in use
    max_width: int = stored("max_width")  # that the budget allows
    rows: int = stored("rows")
    cursor: int = stored("cursor", most="dense")  # where the search for an idle column starts
    categoricals: int = stored("categoricals")  # categorical columns so far
    labels: float = stored("labels")
    shift_squares: float = stored("shift_squares")  # their mean scales the target encoding
    quantiles: Quantiles = stored("quantiles")

    index: I32 = stored("index", "slot", fill=-1, below=lambda dense: dense.width)  # its j
    sightings: I32 = stored("sightings", "slot")
    first_seen: I64 = stored("first_seen", "slot")
    # The early value nearest to 0. It is subtracted, since `sortable_bits` keeps only 20 bits.
    origin: F64 = stored("origin", "slot")
    category_labels: F32 = stored("category_labels", "slot")
    category_shift: F32 = stored("category_shift", "slot")

    row_encoding: F32 = stored("row_encoding", "row", CATEGORIES, fill=math.nan)  # when it came

    slot: I32 = stored("slot", "dense", fill=-1, refers="slot")  # the inverse of `index`
    is_summarised: BOOL = stored("is_summarised", "dense")
    last_seen: I64 = stored("last_seen", "dense")
    category_number: I32 = stored("category_number", "dense", fill=-1)  # among the categoricals


@helper
def is_full(dense: DenseColumns, batch: StepBatch, i: int) -> bool:
    """Whether this row may need more columns than the arrays hold, and the budget allows more."""
    capacity = dense.slot.size
    if capacity >= dense.max_width or dense.width + batch.stop[i] - batch.start[i] <= capacity:
        return False
    wanted = dense.width
    for cell in range(batch.start[i], batch.stop[i]):
        feature = batch.column[cell]
        wanted += dense.index[feature] < 0 and dense.sightings[feature] >= _SIGHTINGS - 1
    return wanted > capacity and _idle_column(dense) < 0


@helper
def admit(dense: DenseColumns, batch: StepBatch, i: int) -> int:
    """Count a new row's features. Returns a column that went to another feature, or -1."""
    dense.rows += 1
    reassigned = -1
    for cell in range(batch.start[i], batch.stop[i]):
        feature = batch.column[cell]
        if cell > batch.start[i] and feature == batch.column[cell - 1]:
            continue  # a further tag
        if dense.index[feature] < 0:
            reassigned = _count_sighting(dense, feature, batch.raw[cell], reassigned)
        j = dense.index[feature]
        if j >= 0:
            dense.last_seen[j] = dense.rows
            if batch.slot[cell] != feature and dense.category_number[j] < 0:
                dense.category_number[j] = dense.categoricals
                dense.categoricals += 1
    dense.cursor = dense.cursor + 1 if dense.cursor + 1 < dense.width else dense.reserved
    return reassigned


@rare_helper
def _count_sighting(dense: DenseColumns, feature: int, raw: float, reassigned: int) -> int:
    """Give the feature a column once it is common. A row reassigns at most one."""
    sightings = dense.sightings[feature]
    if sightings == 0 or dense.rows - dense.first_seen[feature] > _RAREST * sightings:
        sightings, dense.first_seen[feature], dense.origin[feature] = 0, dense.rows, raw
    dense.sightings[feature] = min(sightings + 1, 1 << 20)
    if abs(raw) < abs(dense.origin[feature]):
        dense.origin[feature] = raw
    if sightings + 1 < _SIGHTINGS:
        return reassigned
    j = _idle_column(dense) if reassigned < 0 else -1
    if j >= 0:
        reassigned = j
        if dense.slot[j] >= 0:
            forget(dense, dense.slot[j])
        dense.quantiles.seen[j] = dense.quantiles.due[j] = 0
    elif dense.width < dense.slot.size:
        j = dense.width
        dense.width += 1
    else:
        return reassigned
    dense.index[feature], dense.slot[j], dense.last_seen[j] = j, feature, dense.rows
    dense.is_summarised[j] = dense.rows <= _SUMMARISED_ROWS
    return reassigned


@helper
def _idle_column(dense: DenseColumns) -> int:
    for j in range(max(dense.cursor, dense.reserved), min(dense.cursor + 16, dense.width)):
        if dense.slot[j] < 0 or dense.rows - dense.last_seen[j] > _IDLE + dense.quantiles.seen[j]:
            return j
    return -1


@helper
def forget(dense: DenseColumns, slot: int) -> None:
    if dense.index[slot] >= 0:
        dense.slot[dense.index[slot]] = -1
    dense.index[slot], dense.sightings[slot] = -1, 0
    dense.category_labels[slot] = dense.category_shift[slot] = 0.0


@helper
def write_row(
    dense: DenseColumns, batch: StepBatch, work: Workspace, i: int, is_new: bool, estimates: F64
) -> None:
    """Write step i's row, with raw `estimates` of lost features. A new row moves the quantiles."""
    sortable, rank, x, level = work.sortable[i], work.rank[i], work.x[i], work.level[i]
    for j in range(dense.width):
        sortable[j], rank[j], x[j], level[j] = 0, -1.0, 0.0, 0
    for number in range(CATEGORIES):
        work.category[i, number] = -1
        if is_new:
            dense.row_encoding[batch.row[i], number] = math.nan
    draw = uniform(dense.quantiles.random) if is_new else 0.0
    gain = 4.0 / math.sqrt(dense.shift_squares / max(dense.labels, 1.0) + 1e-3)
    count = total = squares = tags = summed = 0.0
    codes, own = 0, dense.reserved
    for cell in range(batch.start[i], batch.stop[i]):
        slot, feature = batch.slot[cell], batch.column[cell]
        j = dense.index[feature]
        if j < 0:
            continue
        is_own = feature >= batch.history_slots
        own = max(own, j + 1) if is_own else own
        if slot == feature:  # a number
            raw, value = batch.raw[cell] - dense.origin[feature], batch.value[cell]
            if is_new:
                quantiles.add(dense.quantiles, j, raw, draw)
            _set_number(dense, work, i, j, raw, value)
            if is_own and quantiles.recurs(dense.quantiles, j):
                level[j] = sortable[j]
            if dense.quantiles.is_discrete[j] and codes < CODES and is_own:
                work.code[i, codes] = (np.int64(j + 1) << 32) + sortable[j]
                codes += 1
            if dense.is_summarised[j] and is_own:
                count, total, squares = count + 1.0, total + value, squares + value * value
        else:
            if cell == batch.start[i] or feature != batch.column[cell - 1]:
                tags = summed = 0.0
            tags += 1.0
            summed += dense.category_shift[slot] / (dense.category_labels[slot] + _SMOOTHING)
            encoded, number = summed / math.sqrt(tags), dense.category_number[j]
            if 0 <= number < CATEGORIES:
                work.category[i, number] = slot if tags == 1.0 else -1
                if is_new:
                    dense.row_encoding[batch.row[i], number] = encoded
                elif batch.row[i] >= 0 and (tags > 1.0 or _is_rare(dense, slot)):
                    frozen = dense.row_encoding[batch.row[i], number]
                    encoded = encoded if math.isnan(frozen) else frozen
            sortable[j], x[j] = sortable_bits(encoded), min(max(encoded * gain, -3.0), 3.0)
            level[j] = slot + 1 if tags == 1.0 else 0
    work.codes[i], work.own_width[i] = codes, own
    for k in range(work.recovered[i]):
        feature, value = work.recovered_slot[i, k], work.recovered_value[i, k]
        j = dense.index[feature]
        if j >= 0:
            _set_number(dense, work, i, j, estimates[k] - dense.origin[feature], value)
            if is_new:
                dense.last_seen[j] = dense.rows  # a feature keeps its column while it is recovered
            if dense.is_summarised[j]:
                count, total, squares = count + 1.0, total + value, squares + value * value
    if count > 0.0:
        mean = total / count
        deviation = math.sqrt(max(squares / count - mean * mean, 0.0))
        for j in range(SUMMARIES):
            summary = deviation - 1.0 if j else mean
            if is_new:
                quantiles.add(dense.quantiles, j, summary, draw)
            _set_number(dense, work, i, j, summary, 2.0 * summary)
    for j in range(SUMMARIES, dense.reserved if is_epoch_time(batch.opened[i]) else 0):
        phase = batch.opened[i] / (DAY if j == SUMMARIES else WEEK) % 1.0
        if is_new:
            quantiles.add(dense.quantiles, j, phase, draw)
        _set_number(dense, work, i, j, phase, 3.5 * (phase - 0.5))


@inline_helper
def _is_rare(dense: DenseColumns, slot: int) -> bool:
    """The labels that came during a row's wait are much of such a category's encoding. They would
    tell more of the row than could be known at its answer, so it trains on the encoding of then."""
    return bool(256.0 * dense.category_labels[slot] < dense.labels)


@inline_helper
def is_epoch_time(time: float) -> bool:
    """Whether the clock is in seconds since 1970, as datetimes are."""
    return 1e8 < time < 1e10


@inline_helper
def _set_number(dense: DenseColumns, work: Workspace, i: int, j: int, raw: float, z: float) -> None:
    rank = quantiles.rank(dense.quantiles, j, raw)
    work.sortable[i, j], work.rank[i, j] = sortable_bits(raw), rank
    # The rank tames a skewed column, and the standardised value z keeps its tails apart.
    work.x[i, j] = (rank - (KNOTS - 1) / 2) / KNOTS + 0.7 * z


@helper
def count_target(dense: DenseColumns, batch: StepBatch, i: int, shift: float, share: float) -> None:
    """Count a target that moved the expected class number by `shift`, as `share` of a label."""
    importance = float(batch.importance[i])
    dense.shift_squares += importance * shift * shift
    shift, share = importance * shift, importance * share
    dense.labels += share
    for cell in range(batch.start[i], batch.stop[i]):
        slot = batch.slot[cell]
        if slot != batch.column[cell]:
            decay = 1.0 if dense.category_labels[slot] < 1e5 else 0.5  # keeps float32 exact enough
            dense.category_labels[slot] = decay * dense.category_labels[slot] + share
            dense.category_shift[slot] = decay * dense.category_shift[slot] + shift

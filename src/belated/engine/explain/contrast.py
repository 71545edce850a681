"""A row beside the typical one, column by column, and rows that are part of each.

A *reason* is a column, or a group of the features of an entity's history.
"""

import math

from belated.core.arrays import F32, F64, I32, U32
from belated.core.jit.compiled import helper, inline_helper
from belated.core.state import State, scratch
from belated.core.steps import StepBatch
from belated.engine.explain import held
from belated.engine.explain.typical import Typical, place_of, sway
from belated.engine.features.scaling import scaled
from belated.engine.features.vocabulary import Vocabulary
from belated.engine.history.record import FEATURES, NAMES

OWN, TYPICAL = range(2)
ROWS_SEEN, NO_ROWS = NAMES.index("rows in the long run"), -2.0  # a feature, and its least value
_LEAST_SWAY = 0.05  # that any feature is suspected of
_APART = 2.0  # as a distance in deviations: of two categories, or of a value and none
_CATEGORY_GAIN = 16.0  # on a category's sway, whose values spread far less than a number's


class Contrast(State):
    group: I32 = scratch(FEATURES)  # for each feature of a history, the first of its reason

    cells: int  # of both rows
    slot: U32 = scratch("cell")
    column: U32 = scratch("cell")
    value: F32 = scratch("cell")
    raw: F64 = scratch("cell")
    side: I32 = scratch("cell")  # OWN or TYPICAL
    reason: I32 = scratch("cell")

    reasons: int
    first_slot: I32 = scratch("cell")  # by reason, as are the next two
    suspicion: F64 = scratch("cell")  # a guess at its effect; 0 if the rows agree in it
    rank: I32 = scratch("cell")

    history: F64 = scratch(2, "history_slot")  # by side, as it came; NaN if missing


@helper
def compare(contrast: Contrast, typical: Typical, vocabulary: Vocabulary, batch: StepBatch) -> None:
    """With the batch's first step."""
    cell, stop, at = int(batch.start[0]), int(batch.stop[0]), 0
    contrast.cells = contrast.reasons = 0
    for slot in range(vocabulary.pinned):
        contrast.history[OWN, slot] = contrast.history[TYPICAL, slot] = math.nan
    for k in range(cell, stop):
        if batch.slot[k] < vocabulary.pinned:
            contrast.history[OWN, batch.slot[k]] = batch.raw[k]
    while cell < stop or at < typical.width:
        is_own = at == typical.width or (
            cell < stop and place_of(vocabulary, batch.column[cell]) <= typical.place[at]
        )
        column, first = int(batch.column[cell]) if is_own else typical.column[at], contrast.cells
        _open_reason(contrast, column, vocabulary.pinned)
        while cell < stop and batch.column[cell] == column:
            _add(contrast, OWN, batch.slot[cell], column, batch.value[cell], batch.raw[cell])
            cell += 1
        if at < typical.width and typical.column[at] == column:
            slot, raw = typical.commonest[column], typical.nearest[typical.commonest[column]]
            value = scaled(vocabulary.scales, slot, raw) if slot == column else 1.0
            _add(contrast, TYPICAL, slot, column, value, raw)
            if column < vocabulary.pinned:
                contrast.history[TYPICAL, column] = raw
            at += 1
        contrast.suspicion[contrast.reasons - 1] += _suspicion(contrast, typical, first)


@helper
def write_mixture(contrast: Contrast, batch: StepBatch, low: int, high: int) -> None:
    """Add a query that is typical in the reasons ranked from `low` to `high` - 1."""
    i, cell = batch.count, batch.cells
    for k in range(contrast.cells):
        if (low <= contrast.rank[contrast.reason[k]] < high) == (contrast.side[k] == TYPICAL):
            batch.slot[cell], batch.column[cell] = contrast.slot[k], contrast.column[k]
            batch.value[cell], batch.raw[cell] = contrast.value[k], contrast.raw[k]
            cell += 1
    held.set_query(batch, i)
    batch.start[i], batch.stop[i] = batch.cells, cell
    batch.count, batch.cells = i + 1, cell


@inline_helper
def _open_reason(contrast: Contrast, column: int, history_slots: int) -> None:
    """An entity with no history is one reason."""
    first, count = column, contrast.reasons
    if column < history_slots:
        first = column - column % FEATURES
        if contrast.history[OWN, first + ROWS_SEEN] > NO_ROWS:
            first += contrast.group[column % FEATURES]
    if count == 0 or contrast.first_slot[count - 1] != first:
        contrast.first_slot[count], contrast.suspicion[count] = first, 0.0
        contrast.reasons += 1


@helper
def _add(contrast: Contrast, side: int, slot: int, column: int, value: float, raw: float) -> None:
    k = contrast.cells
    contrast.slot[k], contrast.column[k], contrast.side[k] = slot, column, side
    contrast.value[k], contrast.raw[k], contrast.reason[k] = value, raw, contrast.reasons - 1
    contrast.cells += 1


@inline_helper
def _suspicion(contrast: Contrast, typical: Typical, first: int) -> float:
    """Of the column whose cells have just been added."""
    last, distance, most = contrast.cells - 1, _APART, 0.0
    if last == first + 1 and contrast.slot[first] == contrast.slot[last]:
        if contrast.raw[first] == contrast.raw[last]:
            return 0.0
        distance = abs(float(contrast.value[first] - contrast.value[last])) + 0.01
    for k in range(first, last + 1):
        gain = 1.0 if contrast.slot[k] == contrast.column[k] else _CATEGORY_GAIN
        most = max(most, gain * sway(typical, contrast.slot[k]))
    return distance * (most + _LEAST_SWAY)

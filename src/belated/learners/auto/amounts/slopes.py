"""A few straight lines for the trees to start from, since steps fit a strong slope badly.

Such a column is often the last known value, or an estimate. The lines are fitted to the trees' own
rows, and change seldom: the trees are then grown again.
"""

import math

import numpy as np

from belated.core.arrays import F64, I32, U32
from belated.core.jit.compiled import helper
from belated.core.state import State, stored
from belated.learners.auto.experts.trees import Trees
from belated.learners.auto.features.dense_columns import DenseColumns
from belated.learners.auto.workspace import LOCATION, SCALE, Workspace

_TERMS, _SAMPLE, _FEWEST, _COLUMNS = 3, 1024, 64, 96
_LEAST_GAIN = 0.1  # of the squared error, for a further line or for new ones
_ORIGIN, _KNEE, _LOW, _HIGH, _CENTRE, _SLOPE = range(6)


class Slopes(State):
    """A term is slope (clip(v) - centre), with v a column's value, or its asinh beyond a knee."""

    column: I32 = stored("column", _TERMS, fill=-1)  # dense, or -1
    terms: F64 = stored("terms", _TERMS, 6)

    def refit(self, trees: Trees, dense: DenseColumns) -> None:
        after = trees.replay.after[: trees.replay.count]
        entries = np.flatnonzero(after[:, SCALE])
        if entries.size < _FEWEST or not trees.inputs.size:
            return
        entries = entries[:: 1 + entries.size // _SAMPLE]
        inputs, z = trees.inputs[: min(dense.width, _COLUMNS), entries], after[entries, LOCATION]
        z = z.astype(float).clip(*np.quantile(z, [0.005, 0.995]))
        origins = np.where(dense.slot >= 0, dense.origin[dense.slot], 0.0)[: len(inputs)]
        columns, terms = _candidates(inputs, origins)
        basis, left = _values(inputs[columns], terms), z - z.mean()
        chosen, slopes = np.full(_TERMS, -1, np.int32), np.zeros((_TERMS, 6))
        for k in range(_TERMS):
            joint, squares = (basis * left).sum(1), (basis**2).sum(1) + 1e-300
            best = (joint**2 / squares).argmax()
            if not joint[best] ** 2 / squares[best] > _LEAST_GAIN * (left**2).sum():
                break
            chosen[k], slopes[k] = columns[best], terms[best]
            slopes[k, _SLOPE] = joint[best] / squares[best]
            left = left - slopes[k, _SLOPE] * basis[best]
        if left.var() < (1.0 - _LEAST_GAIN) * (z - self._sum(trees.inputs[:, entries])).var():
            self.column, self.terms = chosen, slopes
            trees.reset()
            self.start(trees)

    def start(self, trees: Trees) -> None:
        """Put the lines back in the margins of trees that have been reset."""
        if trees.fits == 0 and trees.margin.size:
            trees.margin[LOCATION] = self._sum(trees.inputs)

    def _sum(self, inputs: U32) -> F64:
        used = np.flatnonzero((self.column >= 0) & (self.column < len(inputs)))
        return np.asarray(_values(inputs[self.column[used]], self.terms[used]).sum(0))


def _candidates(inputs: U32, origins: F64) -> tuple[I32, F64]:
    """Each column as it is, and bent. The ends lie well beyond the usual values, for a trend."""
    columns = np.tile(np.arange(len(inputs), dtype=np.int32), 2)
    terms = np.tile([0.0, 0.0, -np.inf, np.inf, 0.0, 1.0], (columns.size, 1))
    terms[:, _ORIGIN] = origins[columns]
    sizes = np.median(np.abs(_values(inputs, terms[: len(inputs)])), 1)
    terms[len(inputs) :, _KNEE] = sizes / 16
    ordered = np.sort(np.where(inputs[columns], _values(inputs[columns], terms), np.nan), 1)
    last = np.maximum((inputs[columns] > 0).sum(1, keepdims=True) - 1, 0)
    places = (last * np.array([0.02, 0.5, 0.98])).astype(int)
    low, middle, high = np.nan_to_num(np.take_along_axis(ordered, places, 1)).T
    terms[:, _LOW], terms[:, _HIGH] = 2 * low - middle, 2 * high - middle
    present = np.maximum((inputs[columns] > 0).sum(1), 1)
    terms[:, _CENTRE] = _values(inputs[columns], terms).sum(1) / present
    return columns, terms


def _values(inputs: U32, terms: F64) -> F64:
    """A line for each term."""
    origin, knee, low, high, centre, slope = terms.T[:, :, None]
    bits = inputs.astype(np.int64) - 2**31
    values = ((bits ^ ((bits >> 31) & 0x7FFF_FFFF)) << 32).view(np.float64)
    values = (np.where(inputs, values, 0.0) + origin).clip(-1e100, 1e100)
    bent = np.where(knee > 1e-100, np.arcsinh(values / np.maximum(knee, 1e-100)), values)
    return np.where(inputs, slope * (bent.clip(low, high) - centre), 0.0)


@helper
def evaluate(slopes: Slopes, work: Workspace, i: int) -> float:
    total = 0.0
    for k in range(_TERMS):
        j, term = slopes.column[k], slopes.terms[k]
        if j >= 0 and j == work.reassigned[i]:
            slopes.column[k] = -1
        elif 0 <= j < work.width[i] and work.sortable[i, j]:
            bits = np.int64(work.sortable[i, j]) - 2**31
            bits = np.int64((bits ^ ((bits >> 31) & 0x7FFF_FFFF)) << 32)
            value = min(max(float(np.int64(bits).view(np.float64) + term[_ORIGIN]), -1e100), 1e100)
            value = math.asinh(value / term[_KNEE]) if term[_KNEE] > 1e-100 else value
            total += term[_SLOPE] * (min(max(value, term[_LOW]), term[_HIGH]) - term[_CENTRE])
    return total

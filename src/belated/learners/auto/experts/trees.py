"""Gradient-boosted trees over a replay buffer, refitted one at a time so that no event stalls.

Each refit takes a random tree out and fits a new one to the gradients of the rest. The trees are
oblivious: all nodes of a level share one split, so a row's leaf is six comparisons.
"""

import numpy as np

from belated.core.arrays import BOOL, F32, I64, U16, U32
from belated.core.jit.compiled import helper, inline_helper, rare_helper
from belated.core.jit.vectors import COLUMNS, compare_bits
from belated.core.random import Random, below
from belated.core.state import State, stored
from belated.core.steps import StepBatch
from belated.learners.auto.experts import tree_fitting
from belated.learners.auto.experts.replay_buffer import ReplayBuffer, find, is_correction, store
from belated.learners.auto.experts.tree_fitting import DEPTH, LEAVES, TreeScratch
from belated.learners.auto.experts.tree_sampling import draw, error_of, weight_if_kept
from belated.learners.auto.workspace import (
    LOCATION,
    PREDICT,
    RETRAIN,
    SKIP,
    TREES,
    Workspace,
    claim,
)

_RIDGE = 60.0  # rows' worth of a value of 0 in each leaf, for a tree fitted to the whole buffer
_SHRINKAGE = (0.16, 0.16, 0.3, 0.08)  # of a class's Newton step; then of a location's and a scale's
_USUAL_ERROR = 0.25
# The share of trees refitted for each new row: _REFIT_WORK over the rows so far, or at least this.
_REFIT_WORK, _LEAST_REFIT = 2.5, 1 / 49_152
_REPAIR = 40.0  # times that all trees are refitted, if the whole buffer is corrected


def _column_limits(trees: "Trees") -> I64:
    """A tree that is not fitted yet may hold the splits of a wider row. Nothing reads them."""
    is_fitted = np.arange(trees.sizes["tree"])[:, None] < trees.fits
    return np.where(is_fitted, trees.sizes["tree_input"], 1 << 16)


class Trees(State):
    fits: int = stored("fits")  # so far; the first ones fill the empty trees in order
    fits_due: float = stored("fits_due")
    error: float = stored("error")  # the mean size of a row's gradients
    random: Random = stored("random")
    replay: ReplayBuffer = stored("replay")
    inputs: U32 = stored("inputs", "tree_input", "entry")  # as `Workspace.sortable`
    is_sample: BOOL = stored("is_sample", "entry")  # it stands for rows that were left out too
    margin: F32 = stored("margin", "output", "entry")  # the sum of all trees
    bias: F32 = stored("bias", "output")
    split_column: U16 = stored("split_column", "tree", DEPTH, below=_column_limits)
    threshold: U32 = stored("threshold", "tree", DEPTH)
    leaves: F32 = stored("leaves", "output", "tree", LEAVES)

    def __init__(self) -> None:
        super().__init__()
        self.error = _USUAL_ERROR

    def reset(self) -> None:
        """Drop all trees. They are fitted again from the buffer within a few hundred rows."""
        self.fits = self.margin[:] = self.leaves[:] = 0


@helper
def run_trees(
    trees: Trees, temp: TreeScratch, batch: StepBatch, work: Workspace, until: int
) -> None:
    outputs, replay, count = work.outputs, trees.replay, trees.threshold.shape[0]
    lane = COLUMNS  # of this step in `temp.reached`; past the end when that is out of date
    for i in range(claim(work, TREES, until), until):
        if work.action[i] == SKIP:
            continue
        if work.reassigned[i] >= 0:
            _drop_column(trees, temp, work.reassigned[i], work)
        if lane == COLUMNS:
            _find_leaves(trees, temp, work, i, until)
            lane = 0
        logits, is_new = work.logits[TREES, i], False
        _sum_leaves(trees, temp, lane, work, logits)
        lane += 1
        if work.has_amounts:
            logits[LOCATION] += work.slopes[i]
        if work.action[i] != PREDICT:
            is_new = _keep(trees, temp, batch, work, i)
        for c in range(outputs):
            logits[c] += trees.bias[c]
        is_news = is_new or work.action[i] == RETRAIN
        if is_news and outputs > 1 and replay.count >= 8:
            haste = max(_ease(trees) * 3 / 8, 1.0)
            least = _LEAST_REFIT * haste if trees.fits >= count else 1 / 256
            if not is_new:  # every tree has fitted the wrong label
                least += _REPAIR * work.upheaval[i] / replay.count
            trees.fits_due += min(1.0, count * max(_REFIT_WORK / replay.added, least))
            if trees.fits_due >= 1.0:
                trees.fits_due -= 1.0
                _refit_one(trees, temp, work, work.width[i])
                lane = COLUMNS


@inline_helper
def _keep(trees: Trees, temp: TreeScratch, batch: StepBatch, work: Workspace, i: int) -> bool:
    """Offer step i's target to the buffer. Returns whether it counts as a new row."""
    replay, margins, outputs, is_first = trees.replay, work.logits[TREES, i], work.outputs, True
    for c in range(outputs):
        temp.logits[c] = margins[c] + trees.bias[c]
        is_first &= work.before[i, c] == 1.0
    error = error_of(work, temp.logits, work.before[i], work.after[i], work.gradient[TREES])
    trees.error += (error - is_first * trees.error) / 4096
    entry, weight = find(replay, batch, i), float(batch.importance[i])
    if entry >= 0 and trees.is_sample[entry] and not is_correction(batch, work, i):
        # Its waits stand for those of other rows too, and its label may not.
        entry, weight = (-1, weight) if work.ends_wait[i] else (entry, replay.importance[entry])
    is_new = entry < 0
    weight = weight_if_kept(replay, batch, work, i, error) if is_new else weight
    if weight > 0.0:
        entry = store(replay, batch, work, i, entry, weight)
        trees.is_sample[entry] = weight > batch.importance[i]
        for j in range(work.width[i] if is_new else 0):
            trees.inputs[j, entry] = work.sortable[i, j]
        for c in range(outputs if is_new else 0):
            trees.margin[c, entry] = margins[c]
    is_new &= is_first or weight > 0.0
    replay.added += is_new
    return is_new


@inline_helper
def _ease(trees: Trees) -> float:
    """1, or up to 8 as nearly all rows are easy. The few others then need more of the work."""
    return min(max(_USUAL_ERROR / (trees.error + 1e-9), 1.0), 8.0)


@helper
def _find_leaves(trees: Trees, temp: TreeScratch, work: Workspace, first: int, until: int) -> None:
    """Find each tree's leaf for the next few steps that are not skipped, one in each SIMD lane."""
    i, lane, inputs = first, 0, temp.inputs
    while i < until and lane < COLUMNS:
        if work.action[i] != SKIP:
            for j in range(work.width[first]):
                inputs[j, lane] = work.sortable[i, j]
            lane += 1
        i += 1
    for tree in range(min(trees.fits, trees.threshold.shape[0])):
        compare_bits(temp.reached[tree], inputs, trees.split_column[tree], trees.threshold[tree])


@inline_helper
def _sum_leaves(trees: Trees, temp: TreeScratch, lane: int, work: Workspace, logits: F32) -> None:
    logits[0] = logits[1] = 0.0
    for c in range(work.first, work.outputs):
        total = np.float32(0.0)
        for tree in range(min(trees.fits, trees.threshold.shape[0])):
            total += trees.leaves[c, tree, temp.reached[tree, lane]]
        logits[c] = total


@helper
def _refit_one(trees: Trees, temp: TreeScratch, work: Workspace, width: int) -> None:
    tree = trees.fits
    if tree >= trees.threshold.shape[0]:
        tree = below(trees.random, trees.threshold.shape[0])
        _add_margins(trees, temp, tree, work, np.float32(-1.0))
    trees.fits += 1
    draw(temp, trees.replay, trees.margin, trees.bias, trees.random, work, _ease(trees))
    tree_fitting.choose_class(temp, trees.random, work.first, work.outputs)
    columns, thresholds = trees.split_column[tree], trees.threshold[tree]
    tree_fitting.choose_splits(temp, trees.random, trees.inputs, width, columns, thresholds)
    ridge = _RIDGE * (0.1 + temp.size / trees.replay.count)
    for c in range(work.first, work.outputs):
        shrinkage = _SHRINKAGE[c if work.has_amounts else 0]
        trees.bias[c] += tree_fitting.fit_leaves(temp, c, ridge, shrinkage, trees.leaves[c, tree])
    _add_margins(trees, temp, tree, work, np.float32(1.0))


@helper
def _add_margins(
    trees: Trees, temp: TreeScratch, t: int, work: Workspace, sign: np.float32
) -> None:
    """Add tree t to the margin of every entry, or take it off."""
    count, leaf, column = trees.replay.count, temp.entry_leaf, trees.split_column[t]
    for level in range(0, DEPTH, 2):
        one, other = trees.inputs[column[level]], trees.inputs[column[level + 1]]
        above, above_other = trees.threshold[t, level], trees.threshold[t, level + 1]
        shift = np.uint32(4 if level else 0)
        for entry in range(count):
            turns = 2 * (one[entry] > above) + (other[entry] > above_other)
            leaf[entry] = leaf[entry] * shift + turns
    for c in range(work.first, work.outputs):
        margin, values = trees.margin[c], trees.leaves[c, t]
        for entry in range(count):
            margin[entry] += sign * values[leaf[entry]]


@rare_helper
def _drop_column(trees: Trees, temp: TreeScratch, j: int, work: Workspace) -> None:
    """Zero the trees that split on dense column j, and its values in the buffer."""
    for tree in range(min(trees.fits, trees.threshold.shape[0])):
        uses_it = False
        for level in range(DEPTH):
            uses_it |= trees.split_column[tree, level] == j
        if uses_it:
            _add_margins(trees, temp, tree, work, np.float32(-1.0))
            for c in range(work.outputs):
                for leaf in range(LEAVES):
                    trees.leaves[c, tree, leaf] = 0.0
    for entry in range(trees.replay.count):
        trees.inputs[j, entry] = 0

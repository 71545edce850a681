"""Fits one oblivious tree to a sample's gradients g and Hessians h, by histograms.

Each level takes, among random columns and thresholds, the split with the greatest sum over the new
leaves of (sum g)^2 / (sum h + ridge). A leaf's value is a shrunken Newton step.
"""

import math

import numpy as np

from belated.core.arrays import F32, I32, U8, U16, U32
from belated.core.jit.compiled import helper, vector_helper
from belated.core.jit.vectors import COLUMNS, add_pair
from belated.core.random import Random, below, uniform
from belated.core.state import State, scratch

DEPTH = 6
LEAVES = 1 << DEPTH
SAMPLE = 2048  # entries that one tree is fitted to, at most
_BINS = 16
_CANDIDATES = 48  # columns that one tree may split on; each level looks at half of them
_RIDGE = 20.0  # rows' worth, when splits are compared
_COPIES = 4  # of a histogram, filled in turn so that like rows do not wait on one sum


class TreeScratch(State):
    logits: F32 = scratch("output")
    before: F32 = scratch("output")
    inputs: U32 = scratch("tree_input", COLUMNS, aligned=True)  # of several rows, side by side
    reached: U32 = scratch("tree", COLUMNS, aligned=True)  # their leaves
    entry_leaf: U32 = scratch("entry")

    drawn: I32 = scratch("drawn")  # the entries that the sample is taken from
    worth: F32 = scratch("drawn")
    errors: F32 = scratch("output", "drawn")
    size: int = scratch()  # of the sample
    split_class: int = scratch()  # the class whose gradients choose the splits
    entry: I32 = scratch("sample")
    gradient: F32 = scratch("output", "sample")
    hessian: F32 = scratch("output", "sample")
    pairs: F32 = scratch("sample", 2)  # (g, h) of `split_class`
    leaf: U8 = scratch("sample")
    gathered: U32 = scratch("sample")
    bins: U8 = scratch(_CANDIDATES, "sample")
    candidate: I32 = scratch(_CANDIDATES)
    is_binned: U8 = scratch(_CANDIDATES)
    edges: U32 = scratch(_CANDIDATES, _BINS)
    partial_sums: F32 = scratch(_COPIES * _BINS * LEAVES // 2, 2)
    histogram: F32 = scratch(2, _BINS * LEAVES // 2)
    leaf_sums: F32 = scratch(2, LEAVES)


@vector_helper
def choose_class(temp: TreeScratch, random: Random, first: int, outputs: int) -> None:
    """Draw `split_class` in proportion to each class's sum of squared gradients."""
    chosen, total, size = outputs - 1, 0.0, temp.size
    for c in range(first, outputs if outputs > 2 else 0):
        error = np.float32(0.0)
        for k in range(size):
            error += temp.gradient[c, k] ** 2
        total += float(error)
        chosen = c if uniform(random) * total < error else chosen
    temp.split_class = chosen


@helper
def choose_splits(
    temp: TreeScratch, random: Random, inputs: U32, width: int, column: U16, threshold: U32
) -> None:
    """Write each level's `column` and `threshold`, and each sampled row's leaf in `temp.leaf`."""
    candidates, chosen = min(width, _CANDIDATES), 0
    for j in range(width):  # selection sampling
        if below(random, width - j) < candidates - chosen:
            temp.candidate[chosen], temp.is_binned[chosen] = j, False
            chosen += 1
    leaf, size, c, hessian = temp.leaf, temp.size, temp.split_class, 0.0
    for k in range(size):
        leaf[k] = 0
        hessian += temp.hessian[c, k]
        temp.pairs[k, 0], temp.pairs[k, 1] = temp.gradient[c, k], temp.hessian[c, k]
    ridge = np.float32(_RIDGE * hessian / size + 0.01)
    for level in range(DEPTH):
        best_gain, best, best_bin = -math.inf, 0, 0
        wanted = min(candidates, max((candidates + 1) // 2, 3))
        for n in range(candidates):
            if below(random, candidates - n) >= wanted:
                continue
            wanted -= 1
            if not temp.is_binned[n]:
                _bin(temp, random, inputs[temp.candidate[n]], n)
            gain, at = _best_split(temp, n, 1 << level, ridge)
            if gain > best_gain:
                best_gain, best, best_bin = gain, n, at
        column[level], threshold[level] = temp.candidate[best], temp.edges[best, best_bin]
        bins = temp.bins[best]
        for k in range(size):
            leaf[k] = 2 * leaf[k] + (bins[k] > best_bin)


@helper
def _bin(temp: TreeScratch, random: Random, column: U32, n: int) -> None:
    """Bin candidate n at the values of random rows, so that each tree has other thresholds."""
    values, edges, bins, size = temp.gathered, temp.edges[n], temp.bins[n], temp.size
    temp.is_binned[n] = True
    for k in range(size):
        values[k] = column[temp.entry[k]]
    for count in range(_BINS - 1):
        k, other = below(random, size), below(random, size)
        if count % 2 and temp.pairs[other, 1] > temp.pairs[k, 1]:
            k = other  # more thresholds go where the model is unsure
        edge, at = values[k], count
        while at > 0 and edges[at - 1] > edge:
            edges[at] = edges[at - 1]
            at -= 1
        edges[at] = edge
    edges[_BINS - 1] = 0xFFFF_FFFF
    for k in range(size):
        bins[k] = 0
    for at in range(0, _BINS, 4):
        a, b, c, d = edges[at], edges[at + 1], edges[at + 2], edges[at + 3]
        for k in range(size):
            value = values[k]  # with the JIT off, NumPy would take a sum of bools for an "or"
            bins[k] += np.int64(value > a) + (value > b) + (value > c) + (value > d)


@helper
def _fill_histogram(temp: TreeScratch, n: int, leaves: int) -> None:
    sums, pairs, bins, leaf = temp.partial_sums, temp.pairs, temp.bins[n], temp.leaf
    cells, size, cell_of = _BINS * leaves, temp.size, temp.gathered
    copies = _COPIES if size >= _COPIES * cells else 1
    for cell in range(copies * cells):
        sums[cell, 0] = sums[cell, 1] = 0.0
    for k in range(size):
        cell_of[k] = np.int64(bins[k]) * leaves + leaf[k] + (k & (copies - 1)) * cells
    for k in range(size):
        add_pair(sums, cell_of[k], pairs, k)
    for copy in range(1, copies):
        for cell in range(cells):
            add_pair(sums, cell, sums, copy * cells + cell)
    for cell in range(cells):
        temp.histogram[0, cell], temp.histogram[1, cell] = sums[cell, 0], sums[cell, 1]


@vector_helper
def _best_split(temp: TreeScratch, n: int, leaves: int, ridge: np.float32) -> tuple[float, int]:
    """Candidate n's greatest gain, and the last bin on the left of that split."""
    _fill_histogram(temp, n, leaves)
    g, h, cells = temp.histogram[0], temp.histogram[1], _BINS * leaves
    for cell in range(leaves, cells):
        g[cell] += g[cell - leaves]
        h[cell] += h[cell - leaves]
    best, best_bin, last = -1.0, 0, cells - leaves
    for at in range(_BINS - 1):
        gain, first = np.float32(0.0), at * leaves
        for k in range(leaves):
            g_left, g_right = g[first + k], g[last + k] - g[first + k]
            h_left, h_right = h[first + k], abs(h[last + k] - h[first + k])
            gain += g_left * g_left / (h_left + ridge) + g_right * g_right / (h_right + ridge)
        if gain > best:
            best, best_bin = float(gain), at
    return best, best_bin


@helper
def fit_leaves(temp: TreeScratch, c: int, ridge: float, shrinkage: float, values: F32) -> float:
    """Write each leaf's Newton step beyond that of the whole sample. Returns the bias's change."""
    g, h, size = temp.leaf_sums[0], temp.leaf_sums[1], temp.size
    for leaf in range(LEAVES):
        g[leaf] = h[leaf] = 0.0
    for k in range(size):
        g[temp.leaf[k]] += temp.gradient[c, k]
        h[temp.leaf[k]] += temp.hessian[c, k]
    g_total, h_total = 0.0, 1.0
    for leaf in range(LEAVES):
        g_total, h_total = g_total + g[leaf], h_total + h[leaf]
    overall = min(max(-g_total / h_total, -1.0), 1.0)
    for leaf in range(LEAVES):
        newton = -(g[leaf] + overall * h[leaf]) / (h[leaf] + ridge * h_total / size + 0.1)
        values[leaf] = shrinkage * min(max(newton, -2.0), 2.0)
    return 0.3 * overall

"""Boosted oblivious trees, with no histograms and no running margins: all is computed afresh."""

from dataclasses import dataclass

import numpy as np

from tests.reference.auto.common import Buffer, gradient, padded, stacked

DEPTH = 6


@dataclass
class Tree:
    splits: list[tuple[int, int]]  # a column and a threshold for each level
    values: np.ndarray  # (leaves, classes)


def leaves_of(splits, x):
    leaf = np.zeros(len(x), int)
    for power, (column, threshold) in enumerate(reversed(splits)):
        leaf += 2**power * (x[:, column] > threshold)
    return leaf


def gain(splits, x, g, h):
    leaf = leaves_of(splits, x)
    return (np.bincount(leaf, g) ** 2 / (np.bincount(leaf, h) + 20 * h.mean() + 0.01)).sum()


def draw_thresholds(values, h, random):
    """The values of 15 random rows. Every other one is the more uncertain of two."""
    pairs = [(random.below(len(values)), random.below(len(values))) for _ in range(15)]
    rows = [max(pair, key=lambda k: h[k]) if n % 2 else pair[0] for n, pair in enumerate(pairs)]
    return values[rows].tolist()


def search(x, g, h, random, preferred):
    """Try every offered split at each level. Where some tie, take the `preferred` one."""
    columns, thresholds, splits = [*random.subset(min(x.shape[1], 48), x.shape[1])], {}, []
    for level in range(DEPTH):
        gains = {}
        for n in random.subset(max(-(-len(columns) // 2), 3), len(columns)):
            j = columns[n]
            if j not in thresholds:
                thresholds[j] = draw_thresholds(x[:, j], h, random)
            gains |= {(j, t): gain([*splits, (j, t)], x, g, h) for t in thresholds[j]}
        best = max(gains, key=gains.get)
        is_tied = gains.get(preferred[level], -1) >= gains[best] * (1 - 1e-5)
        splits.append(preferred[level] if is_tied else best)
    return splits


class Trees:
    def __init__(self, classes, columns, capacity, count, random):
        self.columns, self.buffer, self.random = columns, Buffer(capacity), random
        self.count, self.trees, self.bias, self.fits_due = count, {}, np.zeros(classes), 0

    def logits(self, x):
        parts = (tree.values[leaves_of(tree.splits, x)] for tree in self.trees.values())
        return sum(parts, np.tile(self.bias, (len(x), 1)))

    def step(self, example, preferred):
        """The logits, from before it trains. The `preferred` splits of each tree break ties."""
        if example.reassigned is not None:
            for tree in self.trees.values():
                tree.values *= all(column != example.reassigned for column, _ in tree.splits)
            for entry in self.buffer.entries:
                entry.inputs[example.reassigned] = 0
        x = padded(example.sortable, self.columns)
        (logits,) = self.logits(x[None])
        if example.after is not None and self.buffer.store(example, x) and self.buffer.added >= 8:
            least = 1 / 49_152 if len(self.trees) == self.count else 1 / 256
            self.fits_due += min(1, self.count * max(2.5 / self.buffer.added, least))
            if self.fits_due >= 1:
                self.fits_due -= 1
                self.refit(len(example.sortable), preferred)
        return logits

    def refit(self, width, preferred):
        random, ring, is_full = self.random, self.buffer.as_ring(), len(self.trees) == self.count
        number = random.below(self.count) if is_full else len(self.trees)
        self.trees.pop(number, None)

        size = np.clip(int(0.6 * len(ring)), 8, 2048)
        strata = (np.arange(size) + random.uniforms(size)) / size
        x, before, after, importance = stacked([ring[int(it * len(ring))] for it in strata])
        error = gradient(self.logits(x), before, after)
        g = importance[:, None] * error
        h = importance[:, None] * np.abs(error) * (1 - np.abs(error))

        c = 1
        if self.bias.size > 2:  # weighted reservoir sampling
            squares = (g**2).sum(0)
            c = np.flatnonzero(random.uniforms(squares.size) < squares / squares.cumsum())[-1]
        splits = search(x[:, :width], g[:, c], h[:, c], random, preferred[number])

        is_in = np.eye(2**DEPTH)[leaves_of(splits, x)].T
        total = h.sum(0) + 1
        overall = np.clip(-g.sum(0) / total, -1, 1)
        ridge = 60 * (0.1 + size / len(ring)) * total / size + 0.1
        newton = -(is_in @ (g + overall * h)) / (is_in @ h + ridge)
        self.trees[number] = Tree(splits, 0.16 * np.clip(newton, -2, 2))
        self.bias = self.bias + 0.3 * overall

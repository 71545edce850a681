"""Label spreading over anchors, with each sweep as a triangular solve."""

import numpy as np


class Spreading:
    def __init__(self, classes, columns, capacity):
        self.capacity, self.count, self.rows, self.labels, self.swept = capacity, 0, 0, 0, 0
        self.places, self.ends = np.zeros((capacity, columns)), np.zeros((capacity, 8), int)
        self.edges = np.zeros((capacity, 8), np.float32)  # first links tie, so rounding matters
        self.wins, self.last_win = np.zeros((2, capacity))
        self.seeds, self.spread = np.zeros((2, capacity, classes))

    def step(self, example):
        """The vote, from before it learns; None if it has none."""
        x = example.x[2:]  # the first two columns are summaries of the rest
        distances = np.maximum(((self.places[: self.count] - x) ** 2).sum(1) / 2 + 1e-6, 1e-6)
        nearest = np.argsort(distances)[:3]
        closeness = distances[nearest[:1]] / distances[nearest]
        vote = closeness @ self.spread[nearest]
        if example.label is None:
            self.add_row(x, nearest, closeness)
        else:
            self.add_label(example, nearest[0])
        return 0.99 * vote / vote.sum() + 0.01 * np.exp(example.log_prior) if vote.any() else None

    def add_row(self, x, nearest, closeness):
        self.rows += 1
        winner = self.count if self.count < self.capacity else self.rows % self.capacity
        if winner == self.count or self.rows - self.last_win[winner] > 16 * self.capacity:
            self.count = max(self.count, winner + 1)
            self.wins[winner] = self.seeds[winner] = self.spread[winner] = 0
            self.edges[winner] = self.edges[self.ends == winner] = 0
            links = [(other, 0.02) for other in nearest[:2] if other != winner]
        else:
            winner = nearest[0]
            self.edges[winner] *= 31 / 32
            links = zip(nearest[1:], closeness[1:] / [1, 4], strict=True)
        for other, weight in links:
            self.add_edge(self.edges[winner], self.ends[winner], other, weight)
            self.add_edge(self.edges[other], self.ends[other], winner, weight)
        self.wins[winner], self.last_win[winner] = min(self.wins[winner] + 1, 32), self.rows
        self.places[winner] += (x - self.places[winner]) / self.wins[winner]

    @staticmethod
    def add_edge(edges, ends, to, weight):
        lightest, known = edges.argmin(), (ends == to) & (edges > 0)
        if known.any():
            edges[known] += weight
        elif float(edges[lightest]) < weight:
            edges[lightest], ends[lightest] = weight, to
        else:
            edges[lightest] -= weight / 2

    def add_label(self, example, anchor):
        self.labels += 1
        self.seeds[anchor, example.label] += example.importance
        self.seeds *= 15 / 16 if self.labels % 64 == 0 else 1
        walk = np.einsum("ae,aeb->ab", self.edges**2, np.eye(self.capacity)[self.ends])
        walk /= walk.sum(1, keepdims=True) + 1e-12
        lower = np.tril(walk, -1)
        for _ in range(min((self.rows - self.swept) // 8, 16)):  # Gauss-Seidel, as a solve
            known = 0.05 * self.seeds + 0.95 * (walk - lower) @ self.spread
            self.spread = np.linalg.inv(np.eye(self.capacity) - 0.95 * lower).clip(0) @ known
            self.swept = self.rows

"""Softmax regression by AdaGrad, on a dictionary of named terms."""

from collections import defaultdict

import numpy as np

from tests.reference.auto.common import gradient


class Linear:
    rate = 0.7

    def __init__(self, classes):
        self.weights = defaultdict(lambda: np.zeros(classes))
        self.squares = defaultdict(lambda: np.zeros(classes))

    def terms(self, example):
        """The terms that are trained, those that are only read, and the row's width."""
        values = example.numbers | {slot: 1.0 for slot in example.categories if slot >= 0}
        trained = {("slot", slot): value for slot, value in values.items()}
        read = {("slot", slot): value for slot, value in example.recovered.items()}
        return trained, read, len(trained)

    def forget(self, *prefix):
        for name in [name for name in self.weights if name[: len(prefix)] == prefix]:
            self.weights[name] *= 0
            self.squares[name] *= 0

    def step(self, example):
        """The logits, from before it trains on the example."""
        for slot in example.recycled:
            self.forget("slot", slot)
        self.forget("curve", example.reassigned)
        trained, read, width = self.terms(example)
        trained[("bias",)] = 1.0
        logits = sum(self.weights[name] * x for name, x in [*trained.items(), *read.items()])
        if example.after is not None:
            error = example.importance * gradient(logits, example.before, example.after)
            for name, x in trained.items():
                rate = 0.3 if name == ("bias",) else self.rate / np.sqrt(4 + width)
                rate *= np.interp(example.stability, [0, 1], [0.4, 1])
                self.squares[name] = 0.9999 * self.squares[name] + (error * x) ** 2
                self.weights[name] -= rate * error * x / np.sqrt(1 + self.squares[name])
        return logits

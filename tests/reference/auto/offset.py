"""Starting from an offset. Each `answer` also returns a function that learns from that row."""

import numpy as np

from tests.reference.auto.mixer import Mixer


def logit(chance):
    with np.errstate(divide="ignore"):
        return np.clip(np.log(chance) - np.log1p(-chance), -14, 14)


def is_stuck(offsets):
    return len(offsets) > 64 and len(set(offsets[-65:])) == 1


class ClassOffset:
    """The positive class against all others, which share the rest as they did."""

    def __init__(self, positive):
        self.positive, self.offsets = positive, []
        self.mixers = [Mixer([0, 0, 0], [first, 0.05, 0.1]) for first in (0.25, 1.0)]

    def answer(self, given, own, rates):
        self.offsets.append(given)
        mixer, o = self.mixers[is_stuck(self.offsets)], logit(given)
        sides = np.eye(2)[(np.arange(own.size) == self.positive) * 1]  # (classes, 2)
        within = sides * own[:, None] / (own @ sides)

        def terms(rates):
            inputs = [logit(own[self.positive]) - o, o - logit(rates[self.positive]), 1]
            return np.array([0, o]), np.array([[0, 0, 0], inputs])

        def learn(before, after, rates, weight):
            mixer.train(*terms(rates), before @ within, after @ within, weight)

        return within @ mixer.mix(*terms(rates)), learn


class AmountOffset:
    """A ridge regression through the origin, solved afresh from all rows with faded weights."""

    def __init__(self):
        self.offsets, self.unit, self.rows = [], 0.0, np.zeros((0, 3))

    def answer(self, given, own):
        self.offsets.append(given)
        if is_stuck(self.offsets):
            return own, lambda amount, weight: None

        def learn(amount, weight):
            error = abs(amount - given)
            self.unit = (31 * self.unit + min(error, 8 * self.unit)) / 32 if self.unit else error
            x, y = np.clip(np.array([own - given, amount - given]) / self.unit, -32, 32)
            self.rows = np.vstack([self.rows * [1, 1, 1 - weight / 2048], [x, y, weight]])

        x, y, weights = self.rows.T
        share = np.clip(weights @ (x * y) / (weights @ x**2 + 16), 0, 1)
        return (1 - share) * given + share * own, learn

"""The expert for replaced columns, given their mean and covariance, in whitened coordinates."""

import numpy as np

from tests.reference.auto.common import gradient
from tests.reference.linear import softmax

KNOTS = np.array([-1.5, 0, 1.5, 3])


class Whitened:
    def __init__(self, classes, mean, covariance):
        self.centre, self.root = mean, np.linalg.cholesky(covariance)
        self.curve, self.squares = np.zeros((2, KNOTS.size, classes))
        self.weights, self.information = np.zeros((classes, mean.size)), np.zeros(classes)
        self.rows = self.mean = self.variance = 0

    def step(self, example):
        z = np.linalg.solve(self.root, example.x - self.centre)
        radius = np.log(0.2 + np.mean(z**2))
        if example.after is None:
            rate, old = 1 / min(1 + self.rows / 4, 256), self.mean
            self.rows, self.mean = self.rows + 1, old + rate * (radius - old)
            self.variance += min(rate, 0.1) * (
                (radius - self.mean) * (radius - old) - self.variance
            )
        standard = (radius - self.mean) / np.sqrt(self.variance + 0.01)
        basis = np.array([np.interp(standard, KNOTS, one) for one in np.eye(KNOTS.size)])
        logits = example.log_prior + (basis @ self.curve + self.weights @ z).clip(-8, 8)
        proba = softmax(logits)
        if example.after is not None:
            error = example.importance * gradient(logits, example.before, example.after)
            each = np.outer(basis, error)
            self.squares = np.where(basis[:, None] > 0, 0.9999, 1) * self.squares + each**2
            self.curve -= 0.3 * each / np.sqrt(1 + self.squares)
            own = example.importance * proba * (1 - proba)
            self.weights -= np.outer(error / (z.size / 4 + 2 + self.information + own * (z @ z)), z)
            self.information += own
        return proba

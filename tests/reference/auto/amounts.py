"""Twins of the parts of `auto`'s regression, from their definitions rather than their updates."""

from statistics import NormalDist

import numpy as np


def huber_loss(location, scale, z):
    """Its gradient in the location, times the scale, is the experts' own. The constant 0.87 makes
    the scale a Gaussian's deviation."""
    r = abs(location - z) / scale
    return 0.87 * np.log(scale) + (r * r / 2 if r <= 1.5 else 1.5 * (r - 0.75))


def followed_level(amounts, unit):
    """The level of a plain warp after each amount, if no amount is far from it."""
    level, mean, levels = amounts[0], 0.0, []
    for amount in amounts:
        mean = (255 * mean + (amount - level) / unit) / 256
        level, mean = level + unit * (mean - np.clip(mean, -1, 1)), np.clip(mean, -1, 1)
        levels.append(level)
    return np.array(levels)


def population_regression(m, r, u):
    """Of r on m, by the Pearson-Aitken selection formulas, if u is a standard normal in all."""
    covariance = np.cov([m, r, u], bias=True)
    slopes = covariance[:2, 2] / covariance[2, 2]
    mean = np.array([m.mean(), r.mean()]) - slopes * u.mean()
    whole = covariance[:2, :2] + np.outer(slopes, slopes) * (1 - covariance[2, 2])
    slope = whole[0, 1] / whole[0, 0]
    return mean[1] - slope * mean[0], slope


def mixture(amounts, chance, atom, levels):
    """The mean and the quantiles, if a row has one of `amounts` with this chance."""
    atoms = np.full(round(amounts.size * (1 - chance) / chance), atom)
    return np.r_[amounts, atoms].mean(), np.quantile(np.r_[amounts, atoms], levels)


def ridge(inputs, targets, mean, deviation):
    precision = np.diag(np.power(deviation, -2.0))
    return np.linalg.solve(inputs.T @ inputs + precision, inputs.T @ targets + precision @ mean)


def faded_quantiles(groups, levels):
    """Of errors that came in these groups, with a refresh after each."""
    weights, total = np.zeros(0), 0
    for group in groups[:-1]:
        total += group.size
        kept = np.exp(-group.size / min(64 + total / 2, 2000))
        weights = kept * np.r_[weights, np.ones(group.size)]
    weights = np.r_[weights, np.ones(groups[-1].size)]
    return np.quantile(np.concatenate(groups), levels, method="inverted_cdf", weights=weights)


def conformal_width(is_inside, delay):
    return np.exp((0.8 - is_inside).sum() / (delay + 500))


def delay_score(delays, delay):
    return NormalDist().inv_cdf(np.mean(delays <= delay))


def left_over(m, r):
    """What a line in m leaves of r."""
    return r - np.polyval(np.polyfit(m, r, 1), m)


class NewtonMixer:
    def __init__(self, mean, deviation):
        self.mean, self.precision = np.array(mean), np.eye(len(mean)) / deviation**2
        self.weights, self.hessian = self.mean, np.zeros_like(self.precision)
        self.gradients, self.count = [], 0

    def descend(self, inputs, gradient, curvature):
        self.gradients.append(gradient * inputs)
        self.hessian = self.hessian + curvature * np.outer(inputs, inputs)
        self.count += 1
        if len(self.gradients) >= min(1 + self.count // 64, 32):
            forgetting = len(self.gradients) / (100 + self.count)
            slope = sum(self.gradients) + forgetting * self.precision @ (self.weights - self.mean)
            change = np.linalg.solve(self.hessian + self.precision, slope)
            self.weights = self.weights - change.clip(-0.2, 0.2)
            self.hessian, self.gradients = (1 - forgetting) * self.hessian, []


class Stacking:
    """The mixers of the location and the scale. `said` is the four experts' of each, and then 1."""

    def __init__(self):
        self.instant = NewtonMixer([0.25] * 4 + [0], 0.1)
        self.scale = NewtonMixer([0.175] * 4 + [0], 0.04)
        self.delayed = NewtonMixer([0] * 5 + [1], 0.15)
        self.labels = self.usual = self.common = self.effect = 0

    def answer(self, said):
        """The delayed mixer's inputs, its location, and the scale."""
        inputs = np.r_[said[0], self.instant.weights @ said[0]]
        return inputs, self.delayed.weights @ inputs, np.exp(self.scale.weights @ said[1])

    def train_on_fresh(self, said, z):
        self.labels += 1
        inputs, _, scale = self.answer(said)
        self.usual += (np.log(scale) - self.usual) / min(self.labels, 256)
        r = abs(inputs[-1] - z) / scale
        self._fit(self.instant, said[0], z, scale, 0.4)
        self.scale.descend(said[1], 0.4 * (0.87 - min(r * min(r, 1.5), 6)), 0.4 * 1.5)

    def train_on_answer(self, answer, z, weight, delay):
        inputs, location, scale = answer
        span = min(max(delay, 16), 1 + self.labels / 4)
        self.common += (np.clip((z - location) / scale, -1.5, 1.5) - self.common) / span
        self.effect += (2 * span * self.common**2 - self.effect) / min(
            16 * span, 1 + self.labels / 2
        )
        self._fit(self.delayed, inputs, z, scale, weight / max(self.effect, 1))

    def _fit(self, mixer, inputs, z, scale, weight):
        pull = np.clip((mixer.weights @ inputs - z) / scale, -1.5, 1.5)
        weight /= np.exp(self.usual)
        mixer.descend(inputs, weight * pull, weight * 0.8 / scale)


def believed_mean(excess, first_reach):
    """The nth excess counts up to 4**(n - 1) times the reach, and later amounts weigh more."""
    nth = np.cumsum(excess > 0)
    believed = np.minimum(excess, np.where(nth > 1, first_reach * 4.0 ** (nth - 1), 0))
    weights = np.arange(256, 256 + excess.size)
    return believed @ weights / (weights[-1] * (weights[-1] + 1) / 2)

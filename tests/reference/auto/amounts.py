"""Twins of the parts of `auto`'s regression, from their definitions rather than their updates."""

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

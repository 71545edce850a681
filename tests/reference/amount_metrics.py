"""A regression's figures from whole columns."""

import numpy as np


def errors(truth, answers, weights):
    return {
        "mae": np.average(abs(truth - answers), weights=weights),
        "rmse": np.average((truth - answers) ** 2, weights=weights) ** 0.5,
    }


def figures(truth, mean, quantiles, levels, weights):
    """`quantiles` is (rows, levels)."""

    def average(values):
        return np.average(values, 0, weights)

    gap, levels = truth[:, None] - quantiles, np.array(levels)
    pinball = average(np.maximum(levels * gap, (levels - 1) * gap))
    by_level = zip(levels, pinball, average(gap < 0), average(gap <= 0), strict=True)
    return errors(truth, mean, weights) | {
        "mature": truth.size,
        "weight": weights.sum(),
        "predicted": average(mean),
        "observed": average(truth),
        "pinball": pinball.mean(),
        "coverage": average(truth == truth.clip(quantiles[:, 0], quantiles[:, -1])),
        "width": average(np.ptp(quantiles, 1)),
        "levels": {
            str(level): {"pinball": loss, "below": below, "coverage": covered}
            for level, loss, below, covered in by_level
        },
    }


def baselines(truth, weights, delay):
    """What each says of each row, if a row's label comes just before the row `delay` + 1 later."""
    means = (truth * weights).cumsum() / weights.cumsum()
    late = {"running_mean": means, "last_value": truth}
    return {name: np.r_[np.zeros(delay + 1), it][: truth.size] for name, it in late.items()}

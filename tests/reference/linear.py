"""A linear classifier in plain NumPy. Weights are (classes, features); rows end in a constant 1."""

import numpy as np


def softmax(scores):
    powers = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return powers / powers.sum(axis=-1, keepdims=True)


def probabilities(w, x, loss="cross-entropy"):
    if loss != "square":
        return softmax(x @ w.T)
    clipped = np.clip(x @ w.T, 0.01, 1)
    return clipped / clipped.sum(axis=-1, keepdims=True)


def mean_loss(w, x, targets, loss="cross-entropy"):
    scores = x @ w.T
    if loss == "square":
        terms = (scores - targets) ** 2
    elif loss == "hinge":
        terms = targets * np.maximum(1 - scores, 0) + (1 - targets) * np.maximum(1 + scores, 0)
    else:
        terms = -targets * np.log(softmax(scores))
    return terms.sum() / len(x)


def mean_gradient(w, x, targets, loss="cross-entropy"):
    scores = x @ w.T
    if loss == "square":
        slopes = 2 * (scores - targets)
    elif loss == "hinge":
        slopes = (1 - targets) * (scores > -1) - targets * (scores < 1)
    else:
        slopes = softmax(scores) - targets
    return slopes.T @ x / len(x)


def project(w, radius):
    norm = np.linalg.norm(w)
    return w if norm <= radius else w * radius / norm

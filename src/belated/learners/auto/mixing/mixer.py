"""Logistic stacking: logit[c] = base[c] + sum over e of w[e] inputs[c, e], by online Newton steps.

Gradients g and Hessians H of the loss add up over a few targets. With a Gaussian prior of mean m
and precision P, and a forgetting rate f: w <- w - (H + P)^-1 (g + f P (w - m)), and H <- (1 - f) H.
"""

import math

import numpy as np

from belated.core.arrays import F32, F64
from belated.core.jit.compiled import helper, inline_helper, vector_helper
from belated.core.state import State, scratch, stored

_HORIZON = 20_000.0  # targets that it remembers; with fewer it would chase runs of like labels


class Mixer(State):
    accumulated: int = stored("accumulated")  # targets since the last Newton step
    count: int = stored("count")  # targets so far
    weights: F64 = stored("weights", "mixed")
    gradient: F64 = stored("gradient", "mixed")
    hessian: F64 = stored("hessian", "mixed", "mixed")  # only its lower triangle counts
    prior_mean: F64 = scratch("mixed")  # `start` sets these two, also before a load
    prior_precision: F64 = scratch("mixed")
    mean_input: F64 = scratch("mixed")
    patience: float = scratch()  # times _HORIZON, where each target tells little

    def start(self, mean: list[float], deviation: list[float]) -> None:
        self.resize({"mixed": len(mean)})
        self.patience = 1.0
        self.weights[:] = self.prior_mean[:] = mean
        self.prior_precision[:] = np.power(deviation, -2.0)


@vector_helper
def mix(mixer: Mixer, base: F32, inputs: F32, classes: int, proba: F64) -> None:
    top = -math.inf
    for c in range(classes):
        logit = float(base[c])
        for e in range(mixer.weights.size):
            logit += mixer.weights[e] * inputs[c, e]
        proba[c], top = logit, max(top, logit)
    total = 0.0
    for c in range(classes):
        proba[c] = math.exp(max(proba[c] - top, -30.0)) if proba[c] < top else 1.0
        total += proba[c]
    for c in range(classes):
        proba[c] /= total


@vector_helper
def train(
    mixer: Mixer, base: F32, inputs: F32, before: F32, after: F32, classes: int, w: float, p: F64
) -> None:
    """Learn from a target of weight `w`. Leaves its unweighted gradient in the logits in `p`."""
    mix(mixer, base, inputs, classes, p)
    total_before = total_after = 0.0
    for c in range(classes):
        total_before += p[c] * before[c]
        total_after += p[c] * after[c]
    count, mean, purity_before, purity_after = mixer.weights.size, mixer.mean_input, 0.0, 0.0
    for e in range(count):
        mean[e] = 0.0
    for c in range(classes):
        old, new = p[c] * before[c] / total_before, p[c] * after[c] / total_after  # posteriors
        p[c] = old
        purity_before += old * old
        purity_after += new * new
        for e in range(count):
            mixer.gradient[e] += w * (old - new) * inputs[c, e]
            mean[e] += old * inputs[c, e]
    # A wait removes only a share of the Gini impurity, and gets that share of a label's Hessian.
    share = min(max((purity_after - purity_before) / (1.0 - purity_before + 1e-9), 0.0), 1.0)
    for c in range(1 if classes == 2 else 0, classes):  # of two classes, one term holds both
        weight = w * share * (p[c] / max(p[0], 1e-12) if classes == 2 else p[c])
        if weight > 1e-4:
            for e in range(count):
                scaled = weight * (inputs[c, e] - mean[e])
                for f in range(count):
                    mixer.hessian[e, f] += scaled * (inputs[c, f] - mean[f])
    for c in range(classes):
        p[c] *= 1.0 - after[c] / total_after * total_before / before[c] if before[c] > 0 else 0.0
    _count(mixer)


@vector_helper
def dot(mixer: Mixer, inputs: F32) -> float:
    """The mix of one output that is not a logit."""
    total = 0.0
    for e in range(mixer.weights.size):
        total += mixer.weights[e] * inputs[e]
    return total


@vector_helper
def descend(mixer: Mixer, inputs: F32, gradient: float, hessian: float) -> None:
    """Learn from the derivatives of a loss in `dot`."""
    for e in range(mixer.weights.size):
        mixer.gradient[e] += gradient * inputs[e]
        scaled = hessian * inputs[e]
        for f in range(mixer.weights.size):
            mixer.hessian[e, f] += scaled * inputs[f]
    _count(mixer)


@inline_helper
def _count(mixer: Mixer) -> None:
    mixer.accumulated += 1
    mixer.count += 1
    if mixer.accumulated >= min(1 + mixer.count // 64, 32):
        _newton_step(mixer)


@helper
def forget(mixer: Mixer, share: float) -> None:
    """Go so far back towards the prior."""
    for e in range(mixer.weights.size):
        mixer.weights[e] += share * (mixer.prior_mean[e] - mixer.weights[e])
        for f in range(mixer.weights.size):
            mixer.hessian[e, f] *= 1.0 - share


@helper
def _newton_step(mixer: Mixer) -> None:
    """Solved in place. To spare memory, the Cholesky factor goes above the Hessian's diagonal."""
    count, upper, change = mixer.weights.size, mixer.hessian, mixer.gradient
    diagonal = mixer.mean_input
    forgetting = mixer.accumulated / min(_HORIZON * mixer.patience, 100.0 + mixer.count)
    for e in range(count):
        precision = mixer.prior_precision[e]
        change[e] += forgetting * precision * (mixer.weights[e] - mixer.prior_mean[e])
        for f in range(e + 1):
            total = mixer.hessian[e, f] + (precision if e == f else 0.0)
            mixer.hessian[e, f] *= 1.0 - forgetting
            for k in range(f):
                total -= upper[k, e] * upper[k, f]
            if f < e:
                upper[f, e] = total / diagonal[f]
            else:
                diagonal[e] = math.sqrt(max(total, 1e-9))
        for k in range(e):
            change[e] -= upper[k, e] * change[k]
        change[e] /= diagonal[e]
    for e in range(count - 1, -1, -1):
        for k in range(e + 1, count):
            change[e] -= upper[e, k] * change[k]
        change[e] /= diagonal[e]
    for e in range(count):
        mixer.weights[e] -= min(max(change[e], -0.2), 0.2)
        change[e] = 0.0
    mixer.accumulated = 0

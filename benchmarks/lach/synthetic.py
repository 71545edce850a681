"""Section 7.1's drifting stream, and a learner's regret on it."""

import math
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize

import belated

ROWS, FEATURES, RADIUS, LATE_FEATURES = 8, 5, 0.5, 0.5
_NAMES = [f"x{j}" for j in range(FEATURES)]


@dataclass(frozen=True)
class Setting:
    drift: float  # the deviation of each coordinate's move in a round
    delay: int  # the mean, in rounds
    rounds: int


class DriftingStream:
    def __init__(self, setting: Setting, seed: int) -> None:
        rng, rounds = np.random.default_rng(seed), setting.rounds
        start = rng.normal(size=FEATURES)
        moves = setting.drift * rng.normal(size=(rounds, FEATURES))
        truth = start / np.linalg.norm(start) + moves.cumsum(axis=0)
        self.moving_best = RADIUS * truth / np.linalg.norm(truth, axis=1, keepdims=True)
        self.x = rng.normal(size=(rounds, ROWS, FEATURES))
        self.y = (np.einsum("trj,tj->tr", self.x, truth) > 0).astype(int)
        self.label_first = rng.random((rounds, ROWS)) < LATE_FEATURES
        self.delays = rng.integers(setting.delay - 10, setting.delay + 11, rounds).clip(0)

    def losses(self, w: NDArray[np.float64]) -> NDArray[np.float64]:
        """Each round's loss, under one vector of weights or under one for each round."""
        margins = (self.x * w[..., None, :]).sum(axis=2) * (2 * self.y - 1)
        return np.logaddexp(0, -margins).mean(axis=1)

    @cached_property
    def best_losses(self) -> NDArray[np.float64]:
        """Under the best fixed weights in the ball."""
        inside = {"type": "ineq", "fun": lambda w: RADIUS**2 - w @ w}
        start = np.zeros(FEATURES)
        best = minimize(lambda w: self.losses(w).mean(), start, constraints=inside, tol=1e-10)
        return self.losses(best.x)

    def tracking_gain(self) -> float:
        """How much less each round's own best weights lose than the best fixed ones."""
        return float((self.best_losses - self.losses(self.moving_best)).sum())

    def drift_measure(self, models: int) -> float:
        """Corollary 2's V_T."""
        best = self.moving_best
        gaps = [
            ((best[max(t - models, 0) : t] - best[t]) ** 2).sum(axis=1).max()
            for t in range(1, len(best))
        ]
        return float(np.sum(gaps))


@dataclass(frozen=True)
class Run:
    regret: NDArray[np.float64]  # cumulative, after each round
    models: int
    hint_error: float  # in the paper's units, which are half ours: see `spec`


def spec(learner: str, step: float, **options: object) -> str:
    """The paper's logistic model w is our two-class softmax with the rows w/2 and -w/2.

    That makes our weights shorter by a factor of sqrt(2), and a step twice as strong.
    """
    shared = {"step": step / 2, "radius": RADIUS / math.sqrt(2), "round": ROWS}
    pooled = {} if learner == "dogd" else {"pool": 128, "salvage": False}
    settings = shared | pooled | {"scaled": False, "intercept": False} | options
    return f"{learner}:" + ",".join(f"{name}={value}" for name, value in settings.items())


@cache
def run(learner: str, setting: Setting, seed: int) -> Run:
    """A round's loss is that of the weights that stand once all its first halves have come."""
    stream, model = DriftingStream(setting, seed), belated.Model(learner)
    features = [dict(zip(_NAMES, x, strict=True)) for x in stream.x.reshape(-1, FEATURES).tolist()]
    labels, label_first = stream.y.ravel().tolist(), stream.label_first.ravel().tolist()
    for row in range(-ROWS, 0):  # a round of empty rows, which tells the model its two classes
        model.observe(row, {})
    for row in range(-ROWS, 0):
        model.label(row, row % 2)

    def deliver(t: int, is_first_half: bool) -> None:
        for row in range(t * ROWS, (t + 1) * ROWS):
            if label_first[row] == is_first_half:
                model.label(row, labels[row])
            else:
                model.observe(row, features[row])

    due, right = np.arange(setting.rounds) + stream.delays + 1, []
    for t in range(setting.rounds):
        for s in np.flatnonzero(due == t).tolist():
            deliver(s, False)
        deliver(t, True)
        rows = range(t * ROWS, (t + 1) * ROWS)
        right.append([model.predict(features[row]).proba[labels[row]] for row in rows])
    losses = -np.log(right).mean(axis=1)
    stats = model.stats()["learner_stats"]
    regret = (losses - stream.best_losses).cumsum()
    return Run(regret, stats.get("pool_size", 1), stats.get("hint_error", math.nan) / 2)

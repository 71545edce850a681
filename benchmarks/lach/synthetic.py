"""Section 7.1's drifting stream, and a learner's regret on it."""

import math
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize

import belated
from belated.engine.inputs.events import Events, FeatureTable, TimeKind
from belated.engine.inputs.hashes import integer_hashes
from belated.engine.model import engine_of
from benchmarks.lach.page import spec_of

ROWS, FEATURES, RADIUS, LATE_FEATURES = 8, 5, 0.5, 0.5
_NAMES = [f"x{j}" for j in range(FEATURES)]
# A round's events, in order: earlier rows' second halves, its first halves, a query of each row.
_SECOND, _FIRST, _QUERY = range(3)


@dataclass(frozen=True)
class Setting:
    drift: float  # the deviation of each coordinate's move in a round
    delay: int  # the mean, in rounds
    rounds: int
    radius: float = RADIUS


class DriftingStream:
    def __init__(self, setting: Setting, seed: int) -> None:
        rng, rounds = np.random.default_rng(seed), setting.rounds
        self.radius, start = setting.radius, rng.normal(size=FEATURES)
        moves = setting.drift * rng.normal(size=(rounds, FEATURES))
        truth = start / np.linalg.norm(start) + moves.cumsum(axis=0)
        self.moving_best = self.radius * truth / np.linalg.norm(truth, axis=1, keepdims=True)
        self.x = rng.normal(size=(rounds, ROWS, FEATURES))
        self.y = (np.einsum("trj,tj->tr", self.x, truth) > 0).astype(int)
        self.label_first = rng.random((rounds, ROWS)) < LATE_FEATURES
        self.delays = rng.integers(setting.delay - 10, setting.delay + 11, rounds).clip(0)

    @cached_property
    def events(self) -> tuple[Events, NDArray[np.int64], NDArray[np.int64]]:
        """All in one batch, for speed; and for each answer, its part of a round and its row.

        Features for a finished id are answered and change nothing, as by `predict`. So the queries
        go under the id after the last row's, which `run` has finished.
        """
        count = self.y.size
        parts, rows = np.divmod(np.arange(3 * count), count)
        rounds = rows // ROWS + (parts == _SECOND) * (self.delays[rows // ROWS] + 1)
        order = np.lexsort((rows, parts, rounds))[: np.count_nonzero(rounds < len(self.y))]
        parts, rows = parts[order], rows[order]
        is_label = (parts != _QUERY) & (self.label_first.ravel()[rows] == (parts == _FIRST))
        columns = self.x.reshape(count, FEATURES).T.copy()
        events = Events(
            is_label=is_label,
            id_hashes=integer_hashes(np.where(parts == _QUERY, count, rows)),
            times=np.zeros(rows.size),
            sources=np.where(is_label, self.y.ravel()[rows], rows),
            time_kind=TimeKind.ROWS,
            table=FeatureTable(_NAMES, np.zeros(FEATURES, bool), columns),
            labels=[0, 1],
        )
        return events, parts[~is_label], rows[~is_label]

    def losses(self, w: NDArray[np.float64]) -> NDArray[np.float64]:
        """Each round's loss, under one vector of weights or under one for each round."""
        margins = (self.x * w[..., None, :]).sum(axis=2) * (2 * self.y - 1)
        return np.logaddexp(0, -margins).mean(axis=1)

    @cached_property
    def best_losses(self) -> NDArray[np.float64]:
        """Under the best fixed weights in the ball."""
        inside = {"type": "ineq", "fun": lambda w: self.radius**2 - w @ w}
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
    # These two are of the answers that features-first rows got as they came.
    accuracy: float
    log_loss: float
    models: int
    hint_error: float  # in the paper's units, which are half ours: see `spec`

    @property
    def final_regret(self) -> float:
        return float(self.regret[-1])


def spec(learner: str, step: float, radius: float, **options: object) -> str:
    """The paper's logistic model w is our two-class softmax with the rows w/2 and -w/2.

    That makes our weights shorter by a factor of sqrt(2), and a step twice as strong.
    """
    shared = {"step": step / 2, "radius": radius / math.sqrt(2), "round": ROWS}
    pooled = {} if learner == "dogd" else {"pool": 128, "salvage": False}
    settings = shared | pooled | {"scaled": False, "intercept": False} | options
    return spec_of(learner, *(f"{name}={value}" for name, value in settings.items()))


@cache
def stream_of(setting: Setting, seed: int) -> DriftingStream:
    return DriftingStream(setting, seed)


@cache
def run(learner: str, setting: Setting, seed: int) -> Run:
    """A round's loss is that of the weights that stand once all its first halves have come."""
    stream, model = stream_of(setting, seed), belated.Model(learner)
    empty = range(stream.y.size, stream.y.size + ROWS)  # a round that tells the model its classes
    for row in empty:
        model.observe(row, {})
    for row in empty:
        model.label(row, row % 2)
    events, parts, rows = stream.events
    answers = engine_of(model).apply(events).proba
    right = answers[np.arange(rows.size), stream.y.ravel()[rows]]
    losses = -np.log(right[parts == _QUERY]).reshape(-1, ROWS).mean(axis=1)
    answered = right[parts == _FIRST]
    stats = model.stats()["learner_stats"]
    return Run(
        regret=(losses - stream.best_losses).cumsum(),
        accuracy=100 * np.heaviside(answered - 0.5, 0.5).mean(),  # a tie is half right
        log_loss=-np.log(answered).mean(),
        models=stats.get("pool_size", 1),
        hint_error=stats.get("hint_error", math.nan) / 2,
    )

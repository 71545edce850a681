"""The single-model contenders, one event at a time. Each answers `observe` with probabilities."""

from dataclasses import dataclass

import numpy as np

from tests.reference.linear import mean_gradient, probabilities, project, softmax


@dataclass
class DOGD:
    classes: int
    features: int
    step: float | str
    round: int = 1
    radius: float = np.inf
    iterations: int = 1
    loss: str = "cross-entropy"
    factor: float = 1.0

    def __post_init__(self):
        self.w = np.zeros((self.classes, self.features))
        self.rows, self.labels, self.pairs = {}, {}, []
        self.updates, self.errors = 0, 0.0

    def predict(self, x):
        return probabilities(self.w, x, self.loss)

    def observe(self, row, x):
        self.rows[row], answer = (x, self.w, self.updates), self.predict(x)
        if row in self.labels:
            self.label(row, self.labels[row])
        return answer

    def label(self, row, target):
        self.labels[row] = target
        if row in self.rows:
            x, played, then = self.rows[row]
            self.pairs.append((x[None], target[None], played, self.updates - then))
        if len(self.pairs) == self.round:
            self.learn()
            self.pairs, self.updates = [], self.updates + 1

    def gradient(self, at=None):
        terms = [
            self.factor**delay * mean_gradient(played if at is None else at, x, target, self.loss)
            for x, target, played, delay in self.pairs
        ]
        return np.mean(terms, axis=0)

    def delay(self):
        return np.mean([pair[3] for pair in self.pairs])

    def learn(self):
        gradient, step = self.gradient(), self.step
        if step == "theorem":
            self.errors += (gradient**2).sum() * (1 + self.delay())
            step = 2 * self.radius / np.sqrt(self.errors)
        for _ in range(self.iterations):
            self.w = project(self.w - step * gradient, self.radius)
            gradient = self.gradient(self.w)


class AdaDelay(DOGD):
    squares = 0.0

    def learn(self):
        t, gradient = self.updates + 1, self.gradient()
        self.squares += t / (t + self.delay()) * gradient**2
        c = np.sqrt(self.squares / t)
        self.w = self.w - self.step / (1 + c * np.sqrt(t + self.delay())) * gradient


@dataclass
class SelfTrain(DOGD):
    trust: float = 1.0
    unlabelled: tuple = ()

    def observe(self, row, x):
        answer = super().observe(row, x)
        if row not in self.labels and self.updates:
            self.unlabelled += (x,)
        if len(self.unlabelled) == self.round:
            rows, self.unlabelled = np.array(self.unlabelled), ()
            rows = rows[np.argsort(np.ptp(self.predict(rows), axis=1))[self.round // 10 :]]
            guesses = np.eye(self.classes)[self.predict(rows).argmax(axis=1)]
            share = self.trust * len(rows) / self.round
            self.w = self.w - self.step * share * mean_gradient(self.w, rows, guesses)
        return answer


@dataclass
class Granger(DOGD):
    experts: int = 3
    every: int = 2
    causality: float = 0.03

    def __post_init__(self):
        super().__post_init__()
        self.snapshots, self.gate = [], np.zeros((1, self.features))

    def votes(self, x):
        return np.array([probabilities(w, x) for w in [self.w, *self.snapshots]])

    def predict(self, x):
        return softmax(self.gate @ x) @ self.votes(x)

    def learn(self):
        for (x,), (target,), *_ in self.pairs if self.snapshots else ():
            right, attention = self.votes(x) @ target, softmax(self.gate @ x)
            without = [
                np.average(np.delete(right, j), weights=np.delete(attention, j))
                for j in range(right.size)
            ]
            gains = np.maximum(np.log(attention @ right) - np.log(without), 1e-9)
            fit = attention - attention * right / (attention @ right)
            slopes = (1 - self.causality) * fit + self.causality * (attention - gains / gains.sum())
            self.gate = self.gate - 0.5 * np.outer(slopes, x) / (x @ x)
        super().learn()
        if (self.updates + 1) % self.every == 0:
            self.snapshots = [self.w, *self.snapshots][: self.experts - 1]
            self.gate = np.vstack([self.gate[0], self.gate])[: self.experts]


@dataclass
class Dual:
    classes: int
    features: int
    step: float
    round: int
    window: int

    def __post_init__(self):
        self.w = np.zeros((self.classes, self.features))
        self.arrival = np.zeros((self.classes, self.features + 1))  # the last weighs the age
        self.born, self.rows, self.labels, self.news, self.updates = {}, {}, {}, [], 0

    def observe(self, row, x):
        self.meet(row)
        self.rows[row] = x
        self.news += [row] * (2 if row in self.labels else 1)  # its features, then its pair
        return probabilities(self.w, x)

    def label(self, row, target):
        self.meet(row)
        self.labels[row] = target
        self.news += [row] * (row in self.rows)

    def meet(self, row):
        if row not in self.born:
            if self.news and len(self.born) % self.round == 0:
                self.train()
            self.born[row] = len(self.born)

    def train(self):
        window = list(dict.fromkeys(self.news[: -self.window - 1 : -1]))[::-1]
        stride = max(len(window) // (4 * self.round), 1)
        batch, gradient = window[self.updates % stride :: stride], 0.0
        for row in batch:
            x, o = self.rows[row], self.labels.get(row, np.zeros(self.classes))
            aged = np.append(x, np.log1p((len(self.born) - 1 - self.born[row]) / self.round))
            f, g = probabilities(self.w, x), 1 / (1 + np.exp(-self.arrival @ aged))
            weighted = o / np.maximum(g, 0.05)
            gradient += np.outer(weighted.sum() * f - weighted, x) / len(batch)
            target = o / np.maximum(f, 0.05)
            loss = -target * np.log(g) - (1 - target) * np.log(1 - g)
            self.arrival = self.arrival - 0.003 * np.outer((g - target) * (loss > 0), aged) / (
                x @ x
            )
        self.w, self.updates = self.w - self.step * gradient, self.updates + 1

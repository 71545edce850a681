"""Algorithms 1 and 2 of "Learning with Asynchronous Labels", a whole round at a time."""

from dataclasses import dataclass
from itertools import permutations

import numpy as np

from tests.reference.linear import mean_gradient, mean_loss, probabilities, project, softmax


def closest_in_best_pairing(created):
    """Section 4.3's steps 1 to 4, by trying every pairing. Ties go to the earliest created."""

    def gap(pair):
        return abs(created[pair[0]] - created[pair[1]])

    odd, orders = len(created) % 2, permutations(np.argsort(created))
    pairings = (list(zip(order[odd::2], order[odd + 1 :: 2], strict=True)) for order in orders)
    return min(min(pairings, key=lambda pairs: sum(map(gap, pairs))), key=gap)


@dataclass(eq=False)
class Base:
    anchor: np.ndarray
    played: np.ndarray
    loss: float
    created: int
    round: int = -1
    hint: np.ndarray | None = None


@dataclass
class Reference:
    step: float | str
    radius: float = np.inf
    hint: str = "lach"  # or "last", or "none"
    ensemble: bool = True
    sketch: bool = True
    pool: int = 10**6
    new: str = "cold"
    iterations: int = 1
    loss: str = "cross-entropy"
    loss_discount: float = 0.8
    sketch_discount: float = 0.5
    pseudo_label: str = "soft"
    hint_iterations: int | None = None
    dropped: list[int] | None = None  # by round, how the coin fell in matching by creation time

    def run(self, stream):
        """The weights played in each round. Leaves `hint_error`, `models` and `anchors` behind."""
        self.zero = np.zeros((stream.classes, stream.x.shape[2]))
        self.models, self.ready, self.sketches = [], [], {}
        self.hint_error, self.last = 0.0, self.zero
        self.eta = 0.0 if self.step == "theorem" else self.step
        history, self.anchors = [], []
        for t in range(stream.rounds):
            arrived = [m for s in stream.due(t) for m in self.models if m.round == s]
            gradients = [self.feed_back(model, stream) for model in arrived]
            self.last = np.mean(gradients, axis=0) if gradients else self.last
            model = self.next_model(t)
            model.round = t
            self.play(model, stream.x[t], stream.targets[t], stream.label_first[t])
            history.append(model.played)
            self.anchors.append(model.anchor)
        return history

    def feed_back(self, model, stream):
        x, targets = stream.x[model.round], stream.targets[model.round]
        for other in self.models:  # (2)
            latest = mean_loss(other.played, x, targets, self.loss)
            other.loss = (1 - self.loss_discount) * other.loss + self.loss_discount * latest
        for c in np.unique(self.class_of(targets)):  # (5)
            mean, gamma = x[self.class_of(targets) == c].mean(axis=0), self.sketch_discount
            self.sketches[c] = (1 - gamma) * self.sketches.get(c, mean) + gamma * mean
        gradient = mean_gradient(model.played, x, targets, self.loss)
        self.hint_error += ((gradient - model.hint) ** 2).sum()
        if self.step == "theorem" and self.hint_error > 0:
            self.eta = np.sqrt(len(self.models) * (2 * self.radius) ** 2 / self.hint_error)
        model.anchor = self.descend(model.anchor, gradient, x, targets, 1.0, self.iterations)  # (1)
        self.ready.append(model)
        return gradient

    def next_model(self, t):
        if self.ready:
            return self.ready.pop(0)
        if len(self.models) == self.pool and self.dropped:
            pair = list(closest_in_best_pairing([model.created for model in self.models]))
            pair.remove(self.dropped[t])
            model, kept = self.models[self.dropped[t]], self.models[pair[0]]
            model.anchor, model.loss, model.created = kept.anchor, kept.loss, t
            return model
        if len(self.models) == self.pool:
            return min(self.models, key=lambda model: model.round)
        losses = [model.loss for model in self.models]
        copied = self.new == "copy" and self.models
        start = self.models[np.argmin(losses)].anchor if copied else self.zero
        self.models.append(Base(start, start, np.mean(losses) if losses else 0.0, t))
        return self.models[-1]

    def play(self, model, x, targets, label_first):
        others = [other for other in self.models if other is not model]
        pairs = []
        for row, target, is_label in zip(x, targets, label_first, strict=True):
            if self.hint != "lach":
                break
            if is_label and self.sketch and self.class_of(target) in self.sketches:
                pairs.append((self.sketches[self.class_of(target)], target))  # (6)
            elif not is_label and self.ensemble and others:
                beta = softmax(-np.array([other.loss for other in others]))  # (3)
                votes = [self.answer(other.played, row) for other in others]
                pairs.append((row, beta @ np.array(votes)))  # (4)
        model.hint = self.last if self.hint == "last" else self.zero
        model.played = project(model.anchor - self.eta * model.hint, self.radius)
        if pairs:
            rows, guesses = map(np.array, zip(*pairs, strict=True))
            share = len(pairs) / len(x)
            model.hint = share * mean_gradient(model.anchor, rows, guesses, self.loss)
            iterations = self.hint_iterations or self.iterations
            model.played = self.descend(model.anchor, model.hint, rows, guesses, share, iterations)

    def class_of(self, targets):
        return targets.argmax(axis=-1)

    def answer(self, w, row):
        if self.pseudo_label == "soft":
            return probabilities(w, row, self.loss)
        is_top = w @ row == (w @ row).max()
        return is_top / is_top.sum()

    def descend(self, w, gradient, x, targets, share, iterations):
        for _ in range(iterations):
            w = project(w - self.eta * gradient, self.radius)
            gradient = share * mean_gradient(w, x, targets, self.loss)
        return w

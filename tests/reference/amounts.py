"""The scale of a regression's targets, from lists of all that it has believed, and its users."""

from dataclasses import dataclass, field
from types import SimpleNamespace

import numpy as np

from tests.reference import lach

KEPT = 0.9999


@dataclass
class Sample:
    amounts: list = field(default_factory=list)
    weights: np.ndarray = field(default_factory=lambda: np.zeros(0))
    gaps: np.ndarray = field(default_factory=lambda: np.zeros(1))

    def add(self, amount, weight):
        self.gaps = np.append(KEPT * self.gaps, abs(amount - self.mean) if self.amounts else 0)
        self.amounts, self.weights = [*self.amounts, amount], np.append(KEPT * self.weights, weight)

    def remove(self, amount, weight):
        self.amounts = [*self.amounts, self.within(amount, 1)]
        self.weights = np.append(self.weights, -weight)

    @property
    def mean(self):
        first = self.amounts[0]  # so that equal amounts have exactly their mean
        return first + np.average(np.subtract(self.amounts, first), weights=self.weights)

    @property
    def deviation(self):
        return np.sqrt(np.average(np.subtract(self.amounts, self.mean) ** 2, weights=self.weights))

    def within(self, amount, gaps):
        reach = gaps * self.gaps.max()
        return np.clip(amount, self.mean - reach, self.mean + reach)


class Scale:
    def __init__(self):
        self.usual, self.run, self.is_run_wild, self.wild = Sample(), Sample(), False, 0.0
        self.restarts = 0

    def standardised(self, amount):
        usual = self.usual
        has_varied = usual.amounts and usual.deviation > 0
        return (usual.within(amount, 1) - usual.mean) / usual.deviation if has_varied else 0.0

    def amount_of(self, score):
        return self.usual.mean + self.usual.deviation * score if self.usual.amounts else np.nan

    def is_wild(self, amount):
        return self.usual.weights.sum() >= 8 and self.usual.within(amount, 100) != amount

    def take(self, amount, weight=1.0, previous=None):
        usual, is_wild = self.usual, self.is_wild(amount)
        was_wild = previous is not None and self.is_wild(previous)
        self.wild = max(KEPT * self.wild - was_wild, 0) + is_wild
        is_flat = self.run.amounts and abs(amount - self.run.mean) <= 0.1 * usual.deviation
        if is_wild != self.is_run_wild or not (is_wild or is_flat):
            self.run, self.is_run_wild = Sample(), is_wild
        self.run.add(amount, weight)
        has_lasted = self.run.deviation > 0 and self.run.weights.sum() > usual.weights.sum() / 2
        if len(self.run.amounts) >= 8 and (is_wild or has_lasted):
            self.usual, self.run, self.wild = self.run, Sample(), 0.0
            self.restarts += 1
            return True
        if is_wild and self.wild <= (8 if usual.gaps.any() else 1):
            return False
        if previous is not None and not was_wild:
            usual.remove(previous, weight)
        usual.add(usual.within(amount, 3) if usual.gaps.any() else amount, weight)
        return True


class DOGD:
    """With a fixed step. Rows end in a constant 1, and come before their labels."""

    def __init__(self, features, step):
        self.w, self.step, self.scale = np.zeros(features), step, Scale()
        self.rows, self.labels = {}, {}

    def observe(self, row, x):
        self.rows[row] = x, self.w @ x
        return self.scale.amount_of(self.w @ x)

    def label(self, row, amount):
        (x, before), previous, scale = self.rows[row], self.labels.get(row), self.scale
        self.labels[row] = amount
        if scale.take(amount, previous=previous):
            if previous is not None and not scale.is_wild(previous):
                before = scale.standardised(previous)
            self.w = self.w + self.step * 2 * (scale.standardised(amount) - before) * x


class Pool(lach.Reference):
    """A target is one number in standard units, and its class is its side of the mean."""

    def run(self, stream):
        """The amounts that the weights played in each round give to its rows."""
        self.loss, self.scale, self.amounts, self.answers = "square", Scale(), stream.y, []
        targets = np.zeros((*stream.y.shape, 1))
        shared = {name: getattr(stream, name) for name in ("x", "label_first", "rounds", "due")}
        super().run(SimpleNamespace(classes=1, targets=targets, **shared))
        return np.array(self.answers)

    def feed_back(self, model, stream):
        for k, amount in enumerate(self.amounts[model.round]):
            assert self.scale.take(amount)
            stream.targets[model.round, k] = self.scale.standardised(amount)
        return super().feed_back(model, stream)

    def play(self, model, x, targets, label_first):
        targets = np.array([[self.scale.standardised(it)] for it in self.amounts[model.round]])
        super().play(model, x, targets, label_first)
        self.answers.append([self.scale.amount_of(model.played[0] @ row) for row in x])

    def class_of(self, targets):
        return (targets[..., 0] > 0).astype(int)

    def answer(self, w, row):
        return w @ row

"""Seeded streams of rounds, in which either half of a row may come late."""

from dataclasses import dataclass

import numpy as np

from belated.learners.registry import LEARNERS


def learners_in(package):
    return [name for name, spec in LEARNERS.items() if f".{package}." in spec.__module__]


@dataclass
class Stream:
    x: np.ndarray  # (rounds, rows, features + 1); the last feature is the constant 1
    y: np.ndarray  # (rounds, rows)
    label_first: np.ndarray  # (rounds, rows)
    delays: np.ndarray  # (rounds,); round s is complete before round s + delay + 1 begins
    classes: int

    @property
    def rounds(self):
        return len(self.x)

    @property
    def targets(self):
        return np.eye(self.classes)[self.y]

    def due(self, t):
        return np.flatnonzero(np.arange(self.rounds) + self.delays + 1 == t)

    def events(self, t):
        """What arrives in round `t`, which may be past the last: (id, features, label)."""
        own = [(t, False)] * (t < self.rounds)
        for s, is_second in [*((s, True) for s in self.due(t)), *own]:
            for k, (x, y) in enumerate(zip(self.x[s], self.y[s], strict=True)):
                is_label = self.label_first[s, k] != is_second
                yield (f"{s}.{k}", None, y.item()) if is_label else (f"{s}.{k}", x, None)


def random_stream(seed, rounds=60, rows=1, longest=6, late_features=0.3, classes=3, features=4):
    """Its first rows bring a label of each class, so that the classes are known from the start."""
    rng = np.random.default_rng(seed)
    y = rng.integers(classes, size=(rounds, rows))
    label_first = rng.random((rounds, rows)) < late_features
    y.flat[:classes], label_first.flat[:classes] = range(classes), True
    x = rng.normal(size=(classes, features))[y] + rng.normal(size=(rounds, rows, features))
    x = np.concatenate([x, np.ones((rounds, rows, 1))], axis=2).astype(np.float32).astype(float)
    delays = rng.integers(longest + 1, size=rounds)
    delays[:classes] = np.maximum(delays[:classes], classes)
    return Stream(x, y, label_first, delays, classes)


def named(x):
    return {f"x{j}": value for j, value in enumerate(x[:-1])}


def as_array(prediction, classes):
    return np.array([prediction.proba.get(c, 0.0) for c in range(classes)])


def deliver(model, stream, t):
    for row, x, y in stream.events(t):
        if x is None:
            model.label(row, y)
        else:
            model.observe(row, named(x))


def play_rounds(model, stream):
    """The probabilities that the weights played in each round give to its rows."""
    played = []
    for t in range(stream.rounds):
        deliver(model, stream, t)
        played.append([as_array(model.predict(named(x)), stream.classes) for x in stream.x[t]])
    return np.array(played)


def log_loss(proba, y):
    return -np.log(np.take_along_axis(proba, y[..., None], axis=-1)).mean()

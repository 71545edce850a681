"""SF2EL, its baselines and FESL in plain NumPy: coefficients on points, and full solves.

Learners are told where the switch is. A row is a pair: the old features, real or recovered, and
the new ones. Labels are +1 and -1, or for the square loss, amounts in standard units.
"""

import numpy as np


class SplitMix:
    def __init__(self, seed):
        self.state = int(np.random.SeedSequence(seed).generate_state(1, np.uint64)[0])

    def uniform(self):
        z = self.state = (self.state + 0x9E3779B97F4A7C15) % 2**64
        z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
        return ((z ^ z >> 31) >> 11) / 2**53


def gaussian(these, those, width):
    others = np.reshape(those, (len(those), these[0].size))
    return np.exp(-((np.array(these)[:, None] - others) ** 2).sum(2) / (2 * width**2))


def laplacian(these, those, width):
    return np.exp(-np.linalg.norm(np.array(these)[:, None] - those, axis=2) / width)


def linear(these, those, width):
    a, b = (np.column_stack([its, np.full(len(its), width)]) for its in (these, those))
    return a @ b.T / np.outer(np.linalg.norm(a, axis=1), np.linalg.norm(b, axis=1))


def quadratic(these, those, width):
    return linear(these, those, width) ** 2


KERNELS = {its.__name__: its for its in (gaussian, laplacian, linear, quadratic)}
LOSSES = {  # of the margin, and minus its derivative
    "logistic": (lambda margin: np.logaddexp(0, -margin), lambda margin: 1 / (1 + np.exp(margin))),
    "hinge": (lambda margin: max(1 - margin, 0), lambda margin: float(margin < 1)),
}


def clipped_loss(score, y, loss="logistic"):
    return min((score - y) ** 2 if loss == "square" else LOSSES[loss][0](y * score), 4.0)


class KernelModel:
    def __init__(self, random, buffer, width, step, ridge, manifold=0.0, edge=1.0, **options):
        self.random, self.buffer, self.width, self.step = random, buffer, width, step
        self.ridge, self.manifold, self.edge = ridge, manifold, edge
        self.horizon, self.narrowing = options.get("horizon", 0), options.get("narrowing", 1)
        self.kernel = KERNELS[options.get("kernel", "gaussian")]
        self.loss = options.get("loss", "logistic")
        self.guesses_width = width == "auto"
        self.finds_width = width == "auto" and self.kernel in (gaussian, laplacian)
        self.narrowing = self.narrowing if self.finds_width else 1
        self.points, self.beta, self.t = [], np.zeros(0), 0

    def pull(self, margin):
        return LOSSES[self.loss][1](margin)

    def error(self, x, y):
        return (
            clipped_loss(self(x), y, "square")
            if self.loss == "square"
            else 1.0 * (y * self(x) <= 0)
        )

    def gram(self):
        if not self.points:
            return np.zeros((0, 0))
        return self.kernel(self.points, self.points, self.width) + 1e-6 * np.eye(len(self.points))

    def __call__(self, x):
        return self.kernel([x], self.points, self.width)[0] @ self.beta if self.points else 0.0

    def add_projected(self, x, coefficient):
        overlaps = self.kernel(self.points, [x], self.width)[:, 0]
        self.beta = self.beta + coefficient * np.linalg.solve(self.gram(), overlaps)

    def round(self, x, y=None):
        """Step on the norm and manifold terms, and on the loss if given `y`. Returns the two."""
        if self.guesses_width and not self.points:
            self.width = self.narrowing * 0.7 * np.sqrt(x.size)
        self.t += 1
        tau, score = self.step / np.sqrt(self.t), self(x)
        w = gaussian([x], self.points, self.edge * self.width)[0]
        m = self.manifold * (self.t - 1) / max(self.horizon, self.t) / max(len(w), 1)
        m = min(m, 1 / max(4 * tau * w.sum(), 1e-300))
        gaps = self.gram() @ self.beta - score
        risk = self.ridge / 2 * self.beta @ self.gram() @ self.beta + m * w @ gaps**2
        self.beta = (1 - tau * self.ridge) * self.beta - tau * 2 * m * w * gaps
        new = tau * 2 * m * w @ gaps + (tau * y * self.pull(y * score) if y else 0)
        if len(self.points) < self.buffer:
            self.points, self.beta = [*self.points, x], np.append(self.beta, new)
            if self.finds_width and len(self.points) in (8, 16, 32, min(64, self.buffer)):
                self.measure_width()
        elif (drawn := int(self.random.uniform() * self.t)) < self.buffer:
            leaver, its = self.points.pop(drawn), self.beta[drawn]
            self.points, self.beta = [*self.points, x], np.append(np.delete(self.beta, drawn), new)
            self.add_projected(leaver, its)
        else:
            self.add_projected(x, new)
        if self.narrowing < 1 and self.t in 2 ** np.arange(7, 13):
            self.narrow()
        return min(risk, 4.0)

    def distances(self):
        points = np.array(self.points)
        return np.sort(np.linalg.norm(points[:, None] - points, axis=2))[:, 1:]

    def measure_width(self):
        apart = self.distances()
        self.usual_width = max(1.2 * apart[:, 0].mean(), 0.15 * apart.mean())
        self.change_width(self.narrowing * self.usual_width)

    def narrow(self):
        wanted = 1.7 * self.distances()[:, 0].mean()
        self.change_width(np.clip(wanted, 0.1 * self.usual_width, self.width))

    def change_width(self, width):
        values, self.width = self.gram() @ self.beta, width
        self.beta = np.linalg.solve(self.gram(), values)

    def learn(self, x, y, importance):
        tau = self.step / np.sqrt(self.t)
        if self.loss == "square":  # the gradient of half of it, at the function that results
            overlaps = self.kernel(self.points, [x], self.width)[:, 0]
            own = overlaps @ np.linalg.solve(self.gram(), overlaps)
            self.add_projected(x, (y - self(x)) / (1 / (importance * tau) + own))
        else:
            self.add_projected(x, importance * tau * y * self.pull(y * self(x)))


class Candidates:
    """`manifold=auto`, as five separate models. Their generators agree, so their buffers do."""

    GRID = ((0, 1, 1), (1e3, 0.5, 1), (1e4, 0.8, 0.4), (1e4, 1.2, 0.4), (1e4, 1.7, 0.4))

    def __init__(self, randoms, edge, **settings):
        self.models = [
            KernelModel(random, **settings | {"manifold": m, "edge": edge * e, "narrowing": n})
            for random, (m, e, n) in zip(randoms, self.GRID, strict=True)
        ]
        self.errors, self.choices = [], [0]

    def __call__(self, x):
        return self.models[self.choices[-1]](x)

    def round(self, x):
        return [model.round(x) for model in self.models][0]  # noqa: RUF015 (all must step)

    def learn(self, x, y, importance):
        self.errors.append([model.error(x, y) for model in self.models])
        errors = np.array(self.errors)
        wins = (errors[:, :1] - errors) * np.linspace(0, 1, len(errors) + 1)[1:, None]
        sure = wins.sum(0) - np.sqrt((wins**2).sum(0) + 1.5)
        self.choices.append(int(np.argmax([0, *sure[1:]])))
        for model in self.models:
            model.learn(x, y, importance)


class KernelFamily:
    def __init__(self, use, seed, overlap_from, switch_at, labelled_only=False, **settings):
        self.use, self.overlap_from, self.switch_at = use, overlap_from, switch_at
        self.labelled_only, self.horizon = labelled_only, settings.get("horizon")
        self.loss = settings.get("loss", "logistic")
        if settings.get("manifold") == "auto":
            randoms = [SplitMix(seed) for _ in Candidates.GRID]
            self.models = [Candidates(randoms, **settings) for _ in range(2)]
        else:
            random = SplitMix(seed)
            self.models = [KernelModel(random, **settings) for _ in range(2)]
        self.rows, self.rounds, self.waits, self.risks = 0, 0, [], np.zeros(2)

    def live(self):
        after = {"both": [0, 1], "new": [1], "old": [0], "frozen": [0]}[self.use]
        return after if self.rows > self.switch_at else [0]

    def is_frozen(self):
        return self.use == "frozen" and self.rows > self.switch_at

    def arrive(self, x):
        self.rows += 1
        eta = np.sqrt((8 if self.labelled_only else 1) * np.log(2) / self.length())
        weights = np.exp(-eta * self.risks[self.live()])
        score = weights @ [self.models[j](x[j]) for j in self.live()] / weights.sum()
        if not (self.labelled_only or self.is_frozen()):
            for j in self.live():
                self.risks[j] += self.models[j].round(x[j]) * (self.rows > self.switch_at)
            self.rounds += self.rows > self.switch_at
        return score

    def length(self):
        return self.horizon or max(self.rounds, 3)

    def label(self, row, x, y):
        self.waits.append(self.rows - 1 - row)
        due = max(self.rows - np.mean(self.waits), len(self.waits))
        importance = 1 if self.labelled_only else (due + 1) / (len(self.waits) + 1)
        for j in [] if self.is_frozen() else self.live():
            if j == 0 or row >= self.overlap_from:
                loss = importance * clipped_loss(self.models[j](x[j]), y, self.loss)
                self.risks[j] += loss * (row >= self.switch_at)
                if self.labelled_only:
                    self.models[j].round(x[j], y)
                else:
                    self.models[j].learn(x[j], y, importance)
        self.rounds += self.labelled_only and row >= self.switch_at


class Fesl:
    def __init__(self, selects, seed, overlap_from, switch_at, step, horizon, use):
        self.selects, self.overlap_from, self.switch_at = selects, overlap_from, switch_at
        self.random, self.step, self.use = SplitMix(seed), step, use
        self.w, self.a, self.rows, self.t = [0.0, 0.0], np.full(2, 0.5), 0, 0
        self.delta = d = 1 / (horizon - 1)
        entropy = -d * np.log(d) - (1 - d) * np.log(1 - d)
        cost = 2 * np.log(2) + (horizon - 1) * entropy if selects else np.log(2)
        self.eta = np.sqrt(8 / horizon * cost)

    def scores(self, x):
        return np.array([np.sum(w * np.append(its, 1)) for w, its in zip(self.w, x, strict=True)])

    def arrive(self, x):
        self.t *= self.rows != self.switch_at
        self.rows += 1
        drawn = int(self.random.uniform() >= self.a[0])
        if self.rows <= self.switch_at or self.use != "both":
            return self.scores(x)[int(self.rows > self.switch_at and self.use == "new")]
        return self.scores(x)[drawn] if self.selects else self.a @ self.scores(x)

    def label(self, row, x, y):
        if self.use == "frozen" and self.rows > self.switch_at:
            return
        self.t += 1
        scores = self.scores(x)
        for j in range(2 if self.rows > self.switch_at and row >= self.overlap_from else 1):
            gradient = -y * np.append(x[j], 1) / (1 + np.exp(y * scores[j])) / np.log(2)
            self.w[j] = self.w[j] - self.step / np.sqrt(self.t) * gradient
        if row >= self.switch_at:
            v = self.a * np.exp([-self.eta * clipped_loss(s, y) / np.log(2) for s in scores])
            v /= v.sum()
            self.a = self.delta / 2 + (1 - self.delta) * v if self.selects else v

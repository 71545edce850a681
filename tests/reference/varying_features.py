"""OLSF, OCDS and OPID in plain NumPy. Rows are vectors with NaN for an absent feature."""

import numpy as np


class Olsf:
    def __init__(self, width, variant, aggressiveness, radius, keep):
        self.variant, self.c, self.radius, self.keep = variant, aggressiveness, radius, keep
        self.w, self.known = np.zeros(width + 1), np.zeros(width, bool)

    def unit(self, x):
        x = np.append(np.nan_to_num(x), 1)
        return x / np.linalg.norm(x)

    def arrive(self, x):
        return 2 * self.w @ self.unit(x)

    def label(self, row, x, y):
        self.known |= ~np.isnan(x)
        loss = max(0, 1 - y * self.w @ self.unit(x))
        tau = [loss, min(self.c, loss), loss / (1 + 1 / (2 * self.c))][self.variant]
        self.w += tau * y * self.unit(x)
        w = self.w[:-1]
        if loss > 0 and w.any():
            w *= min(1, self.radius / np.abs(w).sum())
            w[np.argsort(-np.abs(w))[max(1, int(self.keep * self.known.sum() + 0.5)) :]] = 0


class Ocds:
    """A feature counts from its second appearance."""

    def __init__(self, width, step, fidelity, sparsity, smoothness):
        self.step, self.alpha, self.b1, self.b2 = step, fidelity, sparsity, smoothness
        self.w, self.graph = np.zeros(width + 1), np.zeros((width + 1, width + 1))
        self.seen, self.t, self.losses = np.zeros(width), 0, np.zeros(2)

    def parts(self, x):
        x = np.append(np.where(self.seen > 1, x, np.nan), 1)
        here = ~np.isnan(x)
        u = self.graph[here].T @ x[here] / here.sum()
        return here, x[here], u, 2 * np.array([self.w[here] @ x[here], self.w[~here] @ u[~here]])

    def arrive(self, x):
        self.seen += ~np.isnan(x)
        q = np.exp(-np.sqrt(8 * np.log(2) / max(self.t, 3)) * self.losses)
        return q @ self.parts(x)[3] / q.sum()

    def label(self, row, x, y):
        here, x, u, scores = self.parts(x)
        self.losses += np.minimum(np.logaddexp(0, -y * scores), 4)
        self.t += 1
        tau, d, w, r = self.step / np.sqrt(self.t), x.size, self.w, y - self.w @ u
        links = (np.abs(self.graph) + np.abs(self.graph.T)) / 2
        laplacian = np.diag(links.sum(1)) - links
        gradient = -2 * r * u + self.b1 * np.sign(w) + self.b2 * (laplacian + laplacian.T) @ w
        self.w = w - gradient * tau / (1 + 2 * tau * (u @ u + 2 * self.b2 * links.sum(1).max()))
        tau /= 1 + 2 * tau * (self.alpha + w @ w) * (x @ x) / d**2
        self.graph[here] += tau * 2 * r / d * np.outer(x, w)
        self.graph[np.ix_(here, here)] += tau * 2 * self.alpha / d * np.outer(x, x - u[here])


def opid_compress(x, survivors, y, agreement, ridge):
    """V, by least squares on the stacked residuals of the objective."""
    root, width = np.sqrt(agreement), x.shape[1] + survivors.shape[1]
    design = np.block([[x, 0 * survivors], [0 * x, survivors], [root * x, -root * survivors]])
    design = np.vstack([design, np.sqrt(ridge) * np.eye(width)])
    wanted = np.vstack([y, y, 0 * y, np.zeros((width, y.shape[1]))])
    return np.linalg.lstsq(design, wanted)[0][x.shape[1] :]


def opid_expand(z1, added, y, ridge):
    """P1 stacked on P2, to be applied to [Z1, Z1, added]."""
    c, k, z, q = z1.shape[1], added.shape[1], np.hstack([z1, z1, added]), np.full(2, 0.5)
    for _ in range(5):
        penalties = [ridge / (c * q[0])] * c + [ridge / ((c + k) * q[1])] * (c + k)
        p = np.linalg.solve(z.T @ z + np.diag(penalties), z.T @ y)
        q = np.array([np.linalg.norm(p[:c]) / np.sqrt(c), np.linalg.norm(p[c:]) / np.sqrt(c + k)])
        q /= q.sum()
    return p

"""One semi-supervised expert's share of the answer: a hidden Markov model over the candidates."""

import numpy as np

CANDIDATES = np.array([0, 0.1, 0.25, 0.45, 0.65, 0.85, 1])


class Share:
    def __init__(self, prior):
        self.belief = np.array(prior)
        self.transition = 0.999 * np.eye(len(prior)) + 0.001 * self.belief

    def mix(self, others, vote):
        return self.belief @ self.answers(others, vote)

    def train(self, others, vote, label, weight):
        joint = self.belief * self.answers(others, vote)[:, label] ** weight
        self.belief = joint / joint.sum() @ self.transition

    @staticmethod
    def answers(others, vote):
        return np.outer(1 - CANDIDATES, others) + np.outer(CANDIDATES, vote)

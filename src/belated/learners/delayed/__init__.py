"""Learners from "Learning with Asynchronous Labels" (Qian, Zhang, Zhao and Zhou)."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from belated.core.spec import LearnerSpec, option

if TYPE_CHECKING:
    from belated.core.learner import Learner


@dataclass(frozen=True, kw_only=True)
class DOGD(LearnerSpec):
    """Delayed online gradient descent: one linear model, stepped when each label comes."""

    name = "dogd"

    step: float = option(0.003, "step size", low=0, high=1e6)

    def build(self, seed: int) -> "Learner":
        from belated.learners.delayed.dogd import DelayedDescent

        return DelayedDescent(self.step)

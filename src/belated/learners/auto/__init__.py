"""The default learner."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from belated.core.spec import LearnerSpec
from belated.learners.delayed import DOGD

if TYPE_CHECKING:
    from belated.core.learner import Learner


@dataclass(frozen=True, kw_only=True)
class Auto(LearnerSpec):
    """The default: the best learner in this version, with nothing to tune."""

    name = "auto"

    def build(self, seed: int) -> "Learner":
        return DOGD().build(seed)

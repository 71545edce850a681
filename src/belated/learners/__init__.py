"""Learners as typed objects: `belated.Model(learner=DOGD(step=0.01))`."""

from belated.learners.auto import Auto
from belated.learners.delayed import DOGD

__all__ = ["DOGD", "Auto"]

"""Learners as typed objects: `belated.Model(learner=DOGD(step=0.01))`."""

from belated.learners.auto import Auto
from belated.learners.delayed import (
    DOGD,
    FF,
    LACH,
    AdaDelay,
    DEnsemble,
    Dual,
    Granger,
    LastHint,
    SelfTrain,
)

__all__ = [
    "DOGD",
    "FF",
    "LACH",
    "AdaDelay",
    "Auto",
    "DEnsemble",
    "Dual",
    "Granger",
    "LastHint",
    "SelfTrain",
]

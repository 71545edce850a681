"""Learners from "Learning with Asynchronous Labels" (Qian, Zhang, Zhao and Zhou)."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from belated.core.spec import option
from belated.learners.bases.spec import GradientSpec

if TYPE_CHECKING:
    from belated.core.learner import Learner
    from belated.learners.delayed.lach import PoolLearner


def _round(default: int) -> Any:
    return option(default, "rows in a round", low=1, high=4096)


@dataclass(frozen=True, kw_only=True)
class PoolSpec(GradientSpec):
    """A pool of models, each of which waits for one round's feedback at a time."""

    round: int = _round(1)
    pool: int = option(8, "the most models", low=1, high=4096)
    policy: str = option(
        "oldest", "which round a full pool abandons", choices=("oldest", "matching")
    )
    new: str = option(
        "cold", "a new model is untrained, or a copy of the best", choices=("cold", "copy")
    )
    salvage: bool = option(True, "learn from labels whose round was abandoned")

    def build(self, seed: int) -> "PoolLearner":
        from belated.learners.delayed.lach import PoolLearner

        return PoolLearner(self, seed)


@dataclass(frozen=True, kw_only=True)
class LACH(PoolSpec):
    """A pool of models, each moved by a hint at the feedback that has yet to come."""

    name = "lach"

    ensemble: bool = option(True, "hint from the pool's pseudo-label, when features come first")
    sketch: bool = option(True, "hint from the class's sketch, when the label comes first")
    loss_discount: float = option(0.8, "weight of the latest loss in a model's", low=0, high=1)
    sketch_discount: float = option(0.5, "weight of the latest rows in a sketch", low=0, high=1)

    def build(self, seed: int) -> "PoolLearner":
        learner = super().build(seed)
        learner.ensemble_hint, learner.sketch_hint = self.ensemble, self.sketch
        learner.loss_discount, learner.sketch.discount = self.loss_discount, self.sketch_discount
        return learner


@dataclass(frozen=True, kw_only=True)
class DEnsemble(PoolSpec):
    """BOLD: each round goes to a model that awaits no feedback. LACH with no hint."""

    name = "densemble"


@dataclass(frozen=True, kw_only=True)
class LastHint(PoolSpec):
    """LACH with the last gradient received as its hint."""

    name = "lasthint"

    def build(self, seed: int) -> "PoolLearner":
        learner = super().build(seed)
        learner.gradient_hint = True
        return learner


@dataclass(frozen=True, kw_only=True)
class DescentSpec(GradientSpec):
    """One model, stepped on each round of labels."""

    round: int = _round(16)


@dataclass(frozen=True, kw_only=True)
class DOGD(DescentSpec):
    """Delayed online gradient descent: one model, stepped when each label comes."""

    name = "dogd"
    linear_reach = 1.0

    round: int = _round(1)

    def build(self, seed: int) -> "Learner":
        form = self.base, self.round, self.iterations, self.radius, self.scaled
        if form == ("linear", 1, 1, "none", True):
            from belated.learners.delayed.dogd import SparseDescent

            return SparseDescent(self)
        from belated.learners.delayed.descent import Descent

        return Descent(self, seed)


@dataclass(frozen=True, kw_only=True)
class FF(DescentSpec):
    """DOGD with a forgetting factor: the later a label, the less it weighs."""

    name = "ff"

    factor: float = option(0.99, "a label's weight, for each round it is late", low=0, high=1)

    def build(self, seed: int) -> "Learner":
        from belated.learners.delayed.descent import Descent

        learner = Descent(self, seed)
        learner.rounds.discount = self.factor
        return learner


@dataclass(frozen=True, kw_only=True)
class AdaDelay(DescentSpec):
    """Descent with a step for each weight, which shrinks with the delays suffered."""

    name = "adadelay"

    step: float = option(0.07, "the step before it shrinks", low=0, high=1e6)

    def build(self, seed: int) -> "Learner":
        from belated.learners.delayed.adadelay import DelayAdaptiveDescent

        return DelayAdaptiveDescent(self, seed)


@dataclass(frozen=True, kw_only=True)
class SelfTrain(DescentSpec):
    """DOGD that also fits its own confident guesses on rows that await their label."""

    name = "self-train"

    trust: float = option(0.1, "the weight of a guess beside a label", low=0, high=1)

    def build(self, seed: int) -> "Learner":
        from belated.learners.delayed.self_train import SelfTraining

        return SelfTraining(self, seed)


@dataclass(frozen=True, kw_only=True)
class Granger(DescentSpec):
    """DOGD and its snapshots, mixed by attention with a Granger-causal objective."""

    name = "granger"

    experts: int = option(4, "the model and its latest snapshots", low=2, high=64)
    every: int = option(8, "rounds between snapshots", low=1, high=1e9)
    alpha: float = option(0.03, "weight of the causal objective", low=0, high=1)

    def build(self, seed: int) -> "Learner":
        from belated.learners.delayed.granger import GrangerMixture

        return GrangerMixture(self, seed)


@dataclass(frozen=True, kw_only=True)
class Dual(GradientSpec):
    """A classifier and a model of when labels come, each correcting the other."""

    name = "dual"

    round: int = _round(16)
    window: int = option(512, "recent events whose rows it trains on", low=1, high=8192)

    def build(self, seed: int) -> "Learner":
        from belated.learners.delayed.dual import DualLearning

        return DualLearning(self, seed)


DELAYED = (LACH, DOGD, DEnsemble, LastHint, FF, Dual, SelfTrain, AdaDelay, Granger)

"""SF2EL and its baselines, from "Storage Fit Learning with Feature Evolvable Streams" (Hou, Yan,
Zhao and Zhou). These are their options: `kernel_learner.py` has the risk that they descend.
"""

from dataclasses import dataclass
from typing import Any, ClassVar

from belated.core.learner import Learner
from belated.core.spec import LearnerSpec, option
from belated.learners.bases import amounts
from belated.learners.evolving.base import estimated, horizon_option
from belated.learners.evolving.similarity import KERNELS
from belated.learners.evolving.switching import BOTH, FROZEN, NEW, OLD


@dataclass(frozen=True, kw_only=True)
class KernelSpec(LearnerSpec):
    use: ClassVar[int]  # the models that answer

    buffer: int = option(256, "the most points in a model, if the memory allows", low=2, high=4096)
    width: float | str = estimated("of the kernel", 1e-3, 1e3)
    step: float = option(4.0, "step size, before division by the root of t", low=0, high=1e3)
    ridge: float = option(1e-4, "weight of the norm in the risk", low=0, high=1)
    horizon: int | str = horizon_option()
    loss: str = option("logistic", "on labelled rows", choices=("logistic", "hinge"))
    kernel: str = option("gaussian", "of each model", choices=KERNELS)
    borrow: float = option(0.0, "the most of the pending rows' bytes that points take", high=0.9)

    def build(self, seed: int) -> Learner:
        from belated.learners.evolving.kernel_learner import KernelLearner

        return KernelLearner(self, seed)


def _manifold(default: float) -> Any:
    help = "weight of the manifold term in the risk; auto: the labels choose it, and the widths"
    return option(default, help, low=0, high=1e9, choices=("auto",))


@dataclass(frozen=True, kw_only=True)
class SemiSupervisedSpec(KernelSpec):
    """Every row is a round, labelled or not."""

    manifold: float | str = _manifold(0.0)
    edge: float = option(0.5, "width of graph edges, as a share of the kernel's", low=0.01, high=99)
    label_rate: float | str = estimated("the share of rows that get a label", 1e-6, 1)


@dataclass(frozen=True, kw_only=True)
class SF2EL(SemiSupervisedSpec):
    """Storage-fit learning: old and new kernel models, mixed, that use unlabelled rows too."""

    name, use, tasks = "sf2el", BOTH, ("classification", "regression")

    manifold: float | str = _manifold(0.1)

    def build_for(self, task: str, seed: int) -> Learner:
        if task != "regression":
            return self.build(seed)
        from belated.learners.evolving.kernel_learner import KernelRegression

        amounts.check_loss(self)
        return KernelRegression(self, seed)


@dataclass(frozen=True, kw_only=True)
class NOGD(SemiSupervisedSpec):
    """A kernel model that starts from nothing when features are replaced."""

    name, use = "nogd", NEW


@dataclass(frozen=True, kw_only=True)
class UROGD(SemiSupervisedSpec):
    """The old kernel model, which goes on learning from recovered features."""

    name, use = "urogd", OLD


@dataclass(frozen=True, kw_only=True)
class FROGD(SemiSupervisedSpec):
    """The old kernel model on recovered features, frozen at the switch."""

    name, use = "frogd", FROZEN


@dataclass(frozen=True, kw_only=True)
class FESLVariant(KernelSpec):
    """Old and new kernel models, mixed, that learn from labelled rows alone."""

    name, use = "fesl-variant", BOTH

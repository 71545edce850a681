"""Learners for features that get replaced. docs/evolving.md gives their sources."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

from belated.core.spec import LearnerSpec, option

if TYPE_CHECKING:
    from belated.core.learner import Learner

_AUTO = ("auto",)


def _horizon() -> Any:
    return option("auto", "rounds after a switch; auto: those so far", low=2, choices=_AUTO)


def _given(value: float | str) -> float:
    """Kernels take 0 for an option that is to be estimated."""
    return 0.0 if isinstance(value, str) else value


@dataclass(frozen=True, kw_only=True)
class _Kernel(LearnerSpec):
    use: ClassVar[str]

    buffer: int = option(256, "the most points in a model, if the memory allows", low=2, high=4096)
    width: float | str = option("auto", "of the kernel", low=1e-3, high=1e3, choices=_AUTO)
    step: float = option(4.0, "step size, before division by the root of t", low=0, high=1e3)
    ridge: float = option(1e-4, "weight of the norm in the risk", low=0, high=1)
    horizon: int | str = _horizon()

    def build(self, seed: int) -> "Learner":
        from belated.learners.evolving.kernel_learner import KernelLearner

        return KernelLearner(self.use, seed, **self._settings())

    def _settings(self) -> dict[str, Any]:
        return {name: _given(value) for name, value in self.options().items()}


@dataclass(frozen=True, kw_only=True)
class _SemiSupervised(_Kernel):
    manifold: float = option(0.1, "weight of the manifold term in the risk", low=0, high=1e9)
    edge: float = option(0.5, "width of graph edges, as a share of the kernel's", low=0.01, high=99)
    label_rate: float | str = option(
        "auto", "the share of rows that get a label", low=1e-6, high=1, choices=_AUTO
    )


@dataclass(frozen=True, kw_only=True)
class SF2EL(_SemiSupervised):
    """Storage-fit learning: old and new kernel models, mixed, that use unlabelled rows too."""

    name, use = "sf2el", "both"


@dataclass(frozen=True, kw_only=True)
class _Baseline(_SemiSupervised):
    mr: bool = option(False, "whether to use the manifold term")

    def _settings(self) -> dict[str, Any]:
        settings = super()._settings()
        return settings | {"manifold": self.manifold if settings.pop("mr") else 0.0}


@dataclass(frozen=True, kw_only=True)
class NOGD(_Baseline):
    """A kernel model that starts from nothing when features are replaced."""

    name, use = "nogd", "new"


@dataclass(frozen=True, kw_only=True)
class UROGD(_Baseline):
    """The old kernel model, which goes on learning from recovered features."""

    name, use = "urogd", "old"


@dataclass(frozen=True, kw_only=True)
class FROGD(_Baseline):
    """The old kernel model on recovered features, frozen at the switch."""

    name, use = "frogd", "frozen"


@dataclass(frozen=True, kw_only=True)
class FESLVariant(_Kernel):
    """Old and new kernel models, mixed, that learn from labelled rows alone."""

    name, use = "fesl-variant", "both"

    def _settings(self) -> dict[str, Any]:
        return super()._settings() | {"labelled_only": True}


@dataclass(frozen=True, kw_only=True)
class _Linear(LearnerSpec):
    selects: ClassVar[bool]

    step: float = option(0.3, "step size, before division by the root of t", low=0, high=1e3)
    horizon: int | str = _horizon()
    use: str = option("both", "the models that answer", choices=("both", "new", "old", "frozen"))

    def build(self, seed: int) -> "Learner":
        from belated.learners.evolving.fesl import Fesl

        return Fesl(self.use, seed, self.step, _given(self.horizon), self.selects)


@dataclass(frozen=True, kw_only=True)
class FESLC(_Linear):
    """Feature-evolvable learning: old and new linear models, combined by their losses."""

    name, selects = "fesl-c", False


@dataclass(frozen=True, kw_only=True)
class FESLS(_Linear):
    """Feature-evolvable learning: old and new linear models, one drawn for each row."""

    name, selects = "fesl-s", True


@dataclass(frozen=True, kw_only=True)
class OPID(LearnerSpec):
    """For when some features survive: compresses the old model into them, then adds the new."""

    name = "opid"

    agreement: float = option(1.0, "pull between the full and survivors' models", low=0, high=1e6)
    ridge: float = option(10.0, "weight of the norms, in both stages", low=1e-3, high=1e9)
    batch: int = option(20, "labels after a switch before the new features count", low=1)

    def build(self, seed: int) -> "Learner":
        from belated.learners.evolving.opid import Opid

        return Opid(self.agreement, self.ridge, self.batch)


@dataclass(frozen=True, kw_only=True)
class OLSF(LearnerSpec):
    """For when features only get added: sparse passive-aggressive learning."""

    name = "olsf"

    variant: int = option(1, "0: the plain rule; 1: OLSF-I; 2: OLSF-II", low=0, high=2)
    c: float = option(0.3, "aggressiveness, in variants 1 and 2", low=1e-9, high=1e9)
    radius: float = option(31.6, "bound on the sum of absolute weights", low=1e-6, high=1e9)
    keep: float = option(1.0, "the share of features that may have a weight", low=0, high=1)

    def build(self, seed: int) -> "Learner":
        from belated.learners.evolving.olsf import Olsf

        return Olsf(self.variant, self.c, self.radius, self.keep)


@dataclass(frozen=True, kw_only=True)
class OCDS(LearnerSpec):
    """For when features vary freely: reconstructs the missing ones through a learned graph."""

    name = "ocds"

    step: float = option(0.3, "step size, before division by the root of t", low=0, high=10)
    fidelity: float = option(30.0, "weight of the reconstruction error", low=0, high=1e3)
    sparsity: float = option(1e-4, "weight of the sum of absolute weights", low=0, high=1)
    smoothness: float = option(1e-4, "weight of the graph penalty", low=0, high=1)

    def build(self, seed: int) -> "Learner":
        from belated.learners.evolving.ocds import Ocds

        return Ocds(self.step, self.fidelity, self.sparsity, self.smoothness)


EVOLVING = (SF2EL, NOGD, UROGD, FROGD, FESLVariant, FESLC, FESLS, OPID, OLSF, OCDS)

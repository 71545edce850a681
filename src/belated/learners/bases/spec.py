"""The options that all gradient learners share. Nothing here needs numba."""

from dataclasses import dataclass
from typing import ClassVar

from belated.core.errors import ConfigError
from belated.core.spec import LearnerSpec, option
from belated.learners.bases.modules import BASES

LOSSES = ("cross-entropy", "hinge", "square")
MAX_RADIUS = 1e4


@dataclass(frozen=True, kw_only=True)
class GradientSpec(LearnerSpec):
    """A base model, a loss, and how a step is taken."""

    linear_reach: ClassVar[float] = 0.5

    step: float | str = option(
        "auto",
        "step size on a round's mean gradient, or a rule that sets it as the stream goes",
        low=0,
        high=1e6,
        choices=("auto", "theorem"),
    )
    radius: float | str = option(
        "none",
        "keep the weights within this distance of their start",
        low=1e-6,
        high=MAX_RADIUS,
        choices=("none",),
    )
    iterations: int = option(1, "gradient steps on each round", low=1, high=10_000)
    loss: str = option("cross-entropy", "the loss to descend", choices=LOSSES)
    base: str = option("linear", "the base model", choices=BASES.keys())
    hidden: int = option(32, "units in each dense layer of a network", low=1, high=1024)
    channels: int = option(1, "channels in a convolution's input", low=1, high=1024)
    length: int = option(128, "steps in conv1d's input, or the side of conv2d's", low=1, high=4096)
    device: str = option("cpu", "where a torch network runs", choices=("cpu", "cuda", "mps"))
    scaled: bool = option(True, "scale numbers online; off, they are used as given")
    intercept: bool = option(True, "give each class a bias")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.step == "theorem" and self.radius == "none":
            raise ConfigError(
                f"The theorem's step for {self.name} depends on the radius. Set one, as in "
                f'"{self.name}:step=theorem,radius=2".'
            )

    def reach(self) -> float:
        """What step="auto" takes in place of the diameter in Theorem 1's step."""
        return self.linear_reach * (1.0 if self.base == "linear" else 3.0)

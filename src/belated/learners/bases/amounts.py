"""A regression's targets in standard units, so that one step size suits amounts of any scale.

A model learns z = (amount - mean) / deviation, by the amounts so far, and its answers are turned
back. Amounts are clipped by the largest gap from the mean that has been believed, and not by a
number of deviations, which would bias the mean of rare or heavy-tailed amounts.
"""

import math

import numpy as np

from belated.core import steps
from belated.core.errors import ConfigError
from belated.core.jit.compiled import helper, inline_helper
from belated.core.spec import LearnerSpec
from belated.core.state import State, stored
from belated.core.steps import StepBatch

_KEPT = 1.0 - 1e-4  # of the past, at each label
_CLIP = 3.0  # times the largest gap
_WILD = 100.0  # likewise: an amount beyond it is taken for a mistake, unless that keeps happening
_FLAT = 0.1  # deviations; amounts that stay so close together show an inflated scale
_ENOUGH = 8  # labels, to be evidence of anything


class Moments(State):
    weight: float = stored("weight", least=0)
    mean: float = stored("mean")
    variance: float = stored("variance", least=0)
    largest: float = stored("largest", least=0)  # gap from the mean


class AmountScale(State):
    """A learner that does both tasks declares it as scratch, and its regression as stored."""

    usual: Moments = stored("usual")
    # The latest amounts, while all are wild or all are flat. They may replace the usual ones.
    run: Moments = stored("run")
    run_length: int = stored("run_length")
    is_run_wild: bool = stored("is_run_wild")
    wild: float = stored("wild")  # a fading count of those that stand uncorrected
    ignored: int = stored("ignored")
    clipped: int = stored("clipped")

    def stats(self) -> dict[str, int]:
        return {"amounts_ignored": self.ignored, "amounts_clipped": self.clipped}


def check_loss(spec: LearnerSpec) -> None:
    """The default loss gives way to the square one, but a loss that was asked for must not."""
    if spec.options()["loss"] == "hinge":
        raise ConfigError(f"{spec.name} does regression with the square loss. Leave out loss.")


@inline_helper
def standardised(scale: AmountScale, amount: float) -> float:
    usual = scale.usual
    return _gap(usual, amount, 1.0) / math.sqrt(usual.variance) if usual.variance > 0.0 else 0.0


@inline_helper
def amount_of(scale: AmountScale, score: float) -> float:
    usual = scale.usual
    return usual.mean + math.sqrt(usual.variance) * score if usual.weight > 0.0 else math.nan


@inline_helper
def takes_label(scale: AmountScale, batch: StepBatch, i: int) -> bool:
    """`should_train`, for either task. An amount also trains the scale, so ask once."""
    return steps.should_train(batch, i) and (not batch.has_amounts or _take(scale, batch, i))


@inline_helper
def undoes_label(scale: AmountScale, batch: StepBatch, i: int) -> bool:
    """Whether the step corrects a label that was learned, for either task."""
    is_correction = bool(batch.kind[i] == steps.CORRECT)
    return is_correction and not (batch.has_amounts and _is_wild(scale.usual, batch.previous[i]))


@helper
def _take(scale: AmountScale, batch: StepBatch, i: int) -> bool:
    """False if the amount is not believed."""
    usual, amount, weight = scale.usual, batch.target[i], np.float64(batch.importance[i])
    is_wild = _is_wild(usual, amount)
    was_wild = batch.kind[i] == steps.CORRECT and _is_wild(usual, batch.previous[i])
    scale.wild = max(_KEPT * scale.wild - was_wild, 0.0) + is_wild
    if _follow_run(scale, amount, weight, is_wild):
        usual.weight, usual.mean = scale.run.weight, scale.run.mean
        usual.variance, usual.largest = scale.run.variance, scale.run.largest
        scale.run_length, scale.wild = 0, 0.0
        return True
    has_varied = usual.largest > 0.0  # or else any other amount is wild, and a second one will do
    if is_wild and scale.wild <= (_ENOUGH if has_varied else 1):
        scale.ignored += 1
        return False
    if undoes_label(scale, batch, i):
        _remove(usual, batch.previous[i], weight)
    if has_varied and abs(amount - usual.mean) > _CLIP * usual.largest:
        amount = usual.mean + _gap(usual, amount, _CLIP)
        scale.clipped += 1
    _add(usual, amount, weight)
    return True


@inline_helper
def _follow_run(scale: AmountScale, amount: float, weight: float, is_wild: bool) -> bool:
    """True once the run shows that the level has moved, or that the scale is far too wide."""
    run = scale.run
    is_flat = abs(amount - run.mean) <= _FLAT * math.sqrt(scale.usual.variance)
    if scale.run_length == 0 or is_wild != scale.is_run_wild or not (is_wild or is_flat):
        run.weight, scale.run_length, scale.is_run_wild = 0.0, 0, is_wild
    _add(run, amount, weight)
    scale.run_length += 1
    has_lasted = run.variance > 0.0 and 2.0 * run.weight > scale.usual.weight
    return scale.run_length >= _ENOUGH and (is_wild or has_lasted)


@inline_helper
def _is_wild(moments: Moments, amount: float) -> bool:
    return moments.weight >= _ENOUGH and abs(amount - moments.mean) > _WILD * moments.largest


@inline_helper
def _gap(moments: Moments, amount: float, reach: float) -> float:
    return min(max(amount - moments.mean, -reach * moments.largest), reach * moments.largest)


@inline_helper
def _add(moments: Moments, amount: float, weight: float) -> None:
    if moments.weight == 0.0:
        moments.mean, moments.variance, moments.largest = amount, 0.0, 0.0
    moments.weight = _KEPT * moments.weight + weight
    gap, share = amount - moments.mean, weight / moments.weight
    moments.mean += share * gap
    moments.variance = (1.0 - share) * (moments.variance + share * gap * gap)
    moments.largest = max(_KEPT * moments.largest, abs(gap))


@inline_helper
def _remove(moments: Moments, amount: float, weight: float) -> None:
    """The amount may have faded since it came, so it takes away half of the variance at most."""
    left = moments.weight - weight
    moments.weight = left if 2.0 * left > weight else 0.0
    if moments.weight > 0.0:
        gap, share = _gap(moments, amount, 1.0), weight / left
        moments.mean -= share * gap
        variance = (1.0 + share) * (moments.variance - share * gap * gap)
        moments.variance = max(variance, 0.5 * moments.variance)

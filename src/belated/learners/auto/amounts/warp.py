"""The monotone map from an amount y to the z that the experts learn, which is near 0 ± 1.

    z = (y - level) / unit,   or where tails are heavy,   z = (asinh(y / knee) - level) / unit

The second is linear within the knee and logarithmic beyond it. The level follows a trend or a
shift. The rest settles early, since the experts must learn anew when it changes.
"""

import math
from typing import NamedTuple

import numpy as np

from belated.core.arrays import F64
from belated.core.jit.compiled import helper, inline_helper
from belated.core.state import State, stored

_DEAD_ZONE, _SMOOTHING = 1.0, 256.0  # the mean of so many z may stray so far, and the level stays
_FAR, _JUMP_WINDOW, _JUMP_SHARE = 5.0, 32, 0.6  # most of the latest z that far off make a jump
_LONGEST_INTERVAL = 2048  # amounts between two reviews
_KNEES = 2.0 ** np.arange(-7.0, 2.0)  # in standard deviations
# Nats for each amount that a knee must gain. Amounts of one sign mostly vary in proportion.
_FOR_A_KNEE, _IF_OF_ONE_SIGN = 0.02, -0.03
_SETTLED = 1024  # amounts, after which a change costs the experts too much to be made lightly
_MOST_STRETCH, _MOST_WHEN_SETTLED = 1.5, 8.0  # by which the unit may be off
_LEAST_GAIN = 0.1  # nats for each amount, for another knee


class Shape(NamedTuple):
    knee: float  # 0 for none
    level: float
    unit: float

    def warp(self, amounts: F64) -> F64:
        return (_bent(self.knee, amounts) - self.level) / self.unit

    def unwarp(self, z: F64) -> F64:
        bent = self.level + self.unit * z
        return self.knee * np.sinh(bent.clip(-230, 230)) if self.knee else bent


class Warp(State):
    knee: float = stored("knee", least=0)
    level: float = stored("level")
    unit: float = stored("unit", least=0)  # 0 before the first amount
    former_level: float = stored("former_level")  # before the last jump
    version: int = stored("version")  # changes of the knee or the unit

    ever: int = stored("ever")  # amounts
    count: int = stored("count")  # amounts since the last jump
    review_at: int = stored("review_at")
    latest: F64 = stored("latest", "amount")  # a ring
    mean: float = stored("mean")  # of the latest z
    far: float = stored("far")  # the share of them that are far above, less that far below

    def set_capacity(self, capacity: int) -> None:
        if capacity != self.latest.size:
            self._start_from(self._sample()[-capacity:], capacity)

    def is_settled(self) -> bool:
        return self.ever > _SETTLED

    def shape(self) -> Shape:
        return Shape(self.knee, self.level, self.unit)

    def review(self) -> None:
        if abs(self.far) > _JUMP_SHARE:
            self._jump()
        sample, present = self._sample(), self.shape()
        self.review_at = self.count + min(self.count, _LONGEST_INTERVAL)
        trimmed, is_settled = _winsorised(sample), self.is_settled()
        knee = _best_knee(trimmed)
        stretch = _deviation(present.warp(trimmed)) or 1.0
        most = _MOST_WHEN_SETTLED if is_settled else _MOST_STRETCH
        is_in_scale = abs(math.log(stretch)) < math.log(most)
        least = _LEAST_GAIN * max(math.log2(self.ever / 512), 1.0) + 4 / sample.size
        if is_in_scale and _fit(knee, trimmed) < _fit(self.knee, trimmed) + least:
            return
        bent = _bent(knee, trimmed)
        middle, unit = float(np.median(bent)), _deviation(bent) or 1.0
        if is_in_scale and is_settled:  # so that what the experts have learned still holds
            unit /= stretch
            middle -= unit * float(np.median(present.warp(trimmed)))
        self.knee, self.unit, self.level, self.former_level = knee, unit, middle, middle
        self.mean, self.version = 0.0, self.version + 1

    def ends(self) -> tuple[float, float]:
        """The least and the greatest z of late, but for stray ones."""
        z = self.shape().warp(_winsorised(self._sample()))
        return float(z[0]), float(z[-1])

    def _sample(self) -> F64:
        """From the oldest."""
        return np.roll(self.latest, -self.count)[max(self.latest.size - self.count, 0) :]

    def _start_from(self, sample: F64, capacity: int) -> None:
        self.resize({"amount": capacity})
        self.latest[: sample.size], self.count = sample, sample.size
        self.review_at = 2 * self.count

    def _jump(self) -> None:
        """To the far amounts. If the ring has none, they were those of the former level."""
        sample = self._sample()[-_JUMP_WINDOW:]
        z = self.shape().warp(sample)
        far, level = sample[z * np.sign(self.far) > _FAR], self.former_level
        if far.size > _JUMP_WINDOW // 4:
            level = float(np.median(_bent(self.knee, far)))
        self._start_from(far if far.size else sample[-1:], self.latest.size)
        self.level, self.former_level, self.far, self.mean = level, self.level, 0.0, 0.0


def _bent(knee: float, amounts: F64) -> F64:
    return np.arcsinh(amounts / knee) if knee else amounts


def _best_knee(amounts: F64) -> float:
    """The one under which these sorted amounts look most like a Gaussian's."""
    knees = [0.0, *(_deviation(amounts) * _KNEES).tolist()]
    fits = np.array([_fit(knee, amounts) for knee in knees])
    fits[0] += _IF_OF_ONE_SIGN if amounts[0] * amounts[-1] > 0 else _FOR_A_KNEE + 2 / amounts.size
    return knees[fits.argmax()]


def _fit(knee: float, amounts: F64) -> float:
    """The mean log likelihood, but for a constant."""
    slope = float(np.log(np.hypot(amounts, knee)).mean()) if knee else 0.0
    return -math.log(deviation) - slope if (deviation := _deviation(_bent(knee, amounts))) else 0.0


def _winsorised(sample: F64) -> F64:
    """So that no single value decides anything."""
    ordered, cut = np.sort(sample), min(1 + sample.size // 100, (sample.size - 1) // 2)
    return ordered.clip(ordered[cut], ordered[-1 - cut])


def _deviation(values: F64) -> float:
    """Exactly 0 for equal values."""
    return float((values - values[0]).std())


@inline_helper
def forward(warp: Warp, level: float, amount: float) -> float:
    return ((math.asinh(amount / warp.knee) if warp.knee else amount) - level) / warp.unit


@inline_helper
def backward(warp: Warp, level: float, z: float, ends: tuple[float, float]) -> float:
    """It goes on in a straight line beyond the `ends`, or else a wide scale explodes."""
    if not warp.knee:
        return level + z * warp.unit
    within = min(max(z, ends[0]), ends[1])
    grown = math.exp(min(max(level + within * warp.unit, -230.0), 230.0))
    beyond = (z - within) * warp.unit
    return 0.5 * warp.knee * (grown * (1.0 + beyond) - (1.0 - beyond) / grown)


@inline_helper
def is_due(warp: Warp) -> bool:
    """Whether Python must `review` it before the next step."""
    return warp.count > 0 and (warp.count >= warp.review_at or abs(warp.far) > _JUMP_SHARE)


@helper
def add(warp: Warp, amount: float) -> float:
    """Take a new amount, and return its z: at the former level, if it is a straggler from there."""
    if warp.unit == 0.0:
        warp.level, warp.former_level, warp.unit = amount, amount, max(abs(amount), 1e-100)
    z = forward(warp, warp.level, amount)
    warp.far += ((1.0 if z > _FAR else -1.0 if z < -_FAR else 0.0) - warp.far) / _JUMP_WINDOW
    if abs(z) > _FAR > abs(forward(warp, warp.former_level, amount)):
        return forward(warp, warp.former_level, amount)
    warp.latest[warp.count % warp.latest.size] = amount
    warp.count, warp.ever = warp.count + 1, warp.ever + 1
    warp.mean += (min(max(z, -_FAR), _FAR) - warp.mean) / _SMOOTHING
    excess = warp.mean - min(max(warp.mean, -_DEAD_ZONE), _DEAD_ZONE)
    warp.mean -= excess
    warp.level += excess * warp.unit
    warp.former_level += excess * warp.unit
    return z


@helper
def replace(warp: Warp, wrong: float, amount: float) -> None:
    for at in range(min(warp.count, warp.latest.size)):
        if warp.latest[at] == wrong:
            warp.latest[at] = amount
            return

"""The class rates and S(a | y), the chance that a row of class y is unlabelled at age a.

This is the Aalen-Johansen estimator, with the classes as competing risks and the waiting rows as
censored, on logarithmic bins of age. With S(a) the share of all rows that are still unlabelled,

    F(a, y) = sum over bins b <= a of S(b - 1) reported(b, y) / at_risk(b)
    S(a | y) = 1 - F(a, y) / prior(y)

prior(y) is F at the oldest age plus a part of the unlabelled rows: all go to a default class, if
there is one. If not, S(a | y) stays at S(a) until a Kolmogorov-Smirnov test tells classes apart.
"""

import math

import numpy as np

from belated.core.arrays import F32, F64
from belated.core.jit.compiled import helper, inline_helper, rare_helper
from belated.core.state import State, scratch, stored

OCTAVES = 32  # doublings of age that the bins span, in whatever unit the clock has
FLOOR = 2e-4  # added to S(a | y), so that no wait ever rules a class out
_HEADROOM = 2  # octaves above the greatest age; even, since the widest bins span two
_TRUNCATION = 16.0  # a label's weight grows by at most the count of labels over this
_KS_LOW, _KS_HIGH = 2.5, 4.5  # the test statistics between which `dependence` goes from 0 to 1


class Curves(State):
    log2_max_age: float = stored("log2_max_age")
    max_age: float = stored("max_age")  # where the last bin ends; 0 before any row has an age
    # These two are only compared with bins. After `set_bins` they are stale until the next fit.
    first_bin: int = stored("first_bin")  # before which a wait says next to nothing
    last_bin: int = stored("last_bin")  # by which nearly all labels have come
    # 0 to 1: confidence that the delay depends on the class.
    dependence: float = stored("dependence")

    reported: F64 = stored("reported", "age", "output")  # the weight of rows labelled at this age
    ended: F64 = stored("ended", "age")  # the weight of rows labelled or dropped at this age
    at_risk: F64 = scratch("age")  # before a fit, the weight of rows that wait at this age
    incidence: F32 = stored("incidence", "age", "output")  # F(a, y)
    prior: F64 = stored("prior", "output", fill=0.5)
    survival: F32 = stored("survival", "age", "output", fill=1)  # S(a | y) / its maximum over y
    survival_scale: F32 = stored("survival_scale", "age", fill=1)  # that maximum

    def set_bins(self, bins: int) -> None:
        """Merge or split the bins, by a power of two, keeping what they hold."""
        old = self.sizes["age"]
        if old and old != bins:
            target = np.arange(old) * bins // old
            for name in ("reported", "ended"):
                merged = np.zeros((bins, *getattr(self, name).shape[1:]))
                np.add.at(merged, target, getattr(self, name))
                setattr(self, name, merged)
            source = np.arange(bins) * old // bins
            self.incidence, self.survival = self.incidence[source], self.survival[source]
            self.survival_scale = self.survival_scale[source]
            self.at_risk, self.sizes["age"] = np.zeros(bins), bins
        self.resize({"age": bins})

    def upper_ages(self) -> F64:
        return upper_ages(self.log2_max_age, self.ended.size)


def upper_ages(top: float, bins: int) -> F64:
    """The age at which each bin ends, if the last ends at 2**top."""
    octave, part = np.divmod(top + (np.arange(1, bins + 1) - bins) * OCTAVES / bins, 1.0)
    return np.asarray(2.0**octave * (1.0 + part))


@inline_helper
def position(top: float, bins: int, age: float) -> float:
    """An age's bin, and how far into it that age is."""
    log2 = float(np.float64(age).view(np.int64) - (1023 << 52)) * 2.0**-52  # linear in an octave
    return bins + (log2 - top) * (bins / OCTAVES)


@inline_helper
def age_at(curves: Curves, place: float) -> float:
    """The inverse of `position`."""
    log2 = curves.log2_max_age + (place - curves.ended.size) * OCTAVES / curves.ended.size
    octave = math.floor(log2)
    return float(2.0**octave * (1.0 + log2 - octave))


@inline_helper
def age_bin(curves: Curves, age: float) -> int:
    """Bin 0 holds the age 0, and any too small to tell from it."""
    bins = curves.ended.size
    return int(min(max(position(curves.log2_max_age, bins, age), 0.0), bins - 1.0))


@inline_helper
def cover(curves: Curves, age: float) -> None:
    if age > curves.max_age:
        _extend_bins(curves, age)


@helper
def add_end(curves: Curves, age: float, label: int, weight: float) -> None:
    """Count a row that stopped waiting: with a label, or with -1 and none."""
    cover(curves, age)
    at = age_bin(curves, age)
    curves.ended[at] += weight
    if label >= 0:
        curves.reported[at, label] += weight


@helper
def correct(curves: Curves, age: float, wrong: int, label: int, weight: float) -> bool:
    """Move a row to another class. Returns whether it was counted there."""
    reported = curves.reported[age_bin(curves, age)]
    if reported[wrong] < 0.999 * weight:
        return False
    reported[wrong] = max(reported[wrong] - weight, 0.0)
    reported[label] += weight
    return True


@rare_helper
def fade(curves: Curves, factor: float) -> None:
    for at in range(curves.ended.size):
        curves.ended[at] *= factor
        for c in range(curves.prior.size):
            curves.reported[at, c] *= factor


@rare_helper
def copy_counts(source: Curves, curves: Curves) -> None:
    curves.log2_max_age, curves.max_age = source.log2_max_age, source.max_age
    for at in range(curves.ended.size):
        curves.ended[at] = source.ended[at]
        for c in range(curves.prior.size):
            curves.reported[at, c] = source.reported[at, c]


@rare_helper
def _extend_bins(curves: Curves, age: float) -> None:
    """Slide the bins by whole octaves to take in a greater age; the youngest merge into bin 0."""
    top, bins = 2 * math.ceil(math.log2(age) / 2) + _HEADROOM, curves.ended.size
    shift = int(top - curves.log2_max_age) * bins // OCTAVES if curves.max_age > 0.0 else 0
    curves.log2_max_age, curves.max_age = top, 2.0**top
    for at in range(1, bins if shift > 0 else 0):
        target = max(at - shift, 0)
        curves.ended[target] += curves.ended[at]
        curves.ended[at], curves.survival_scale[target] = 0.0, curves.survival_scale[at]
        for c in range(curves.prior.size):
            curves.reported[target, c] += curves.reported[at, c]
            curves.reported[at, c] = 0.0
            curves.survival[target, c] = curves.survival[at, c]
            curves.incidence[target, c] = curves.incidence[at, c]


@helper
def fit(
    curves: Curves, labels: F64, rows: int, classes: int, default_class: int, trust: float
) -> None:
    """Compute `incidence`, `prior` and `survival`, after so many `labels` of each class.

    `trust` is the most that `dependence` may be, where several classes report.
    """
    prior, at_risk, older, unlabelled, total = curves.prior, curves.at_risk, 0.0, 1.0, 0.0
    for at in range(at_risk.size - 1, -1, -1):
        here = at_risk[at]
        at_risk[at] = older + curves.ended[at] + 0.5 * here  # a waiting row is half-way through
        older += curves.ended[at] + here
    for c in range(classes):
        prior[c], total = 0.0, total + labels[c]
    alone = _only_class(labels, classes, total) if default_class < 0 else -1
    # At a young stream's oldest ages, a few labels stand for all slow rows. Where they would decide
    # those rows' class, their weight is truncated.
    is_open = classes > 1 and max(default_class, alone) < 0
    most = max(total / _TRUNCATION, _TRUNCATION) / max(older, 1e-300) if is_open else math.inf
    for at in range(curves.ended.size):
        share = min(unlabelled / max(at_risk[at], 1e-300), most)
        for c in range(classes):
            prior[c] += share * curves.reported[at, c]
            unlabelled -= share * curves.reported[at, c]
            curves.incidence[at, c] = prior[c]
    labelled, last = min(max(1.0 - unlabelled, 1e-12), 1.0), curves.ended.size - 1
    while last > 0 and overall_survival(curves, last, classes) < 1 - 0.995 * labelled:
        last -= 1
    curves.last_bin = last
    if default_class >= 0:
        prior[default_class] += 1.0 - labelled
    else:
        _extrapolate_prior(curves, classes, labelled)
        if alone >= 0:  # a silent row is as likely as not of a class that has yet to report
            for c in range(classes):
                prior[c] = (1.0 + labelled if c == alone else (1.0 - labelled) / (classes - 1)) / 2
    curves.dependence = trust
    _set_survival(curves, labels, total, classes, default_class, alone)
    evidence = total if default_class < 0 else min(total / labelled, rows)
    for c in range(prior.size):  # all of them, for a class that comes before the next fit
        count = prior[c] * evidence if c < classes else 0.0
        prior[c] = (count + 0.5) / (evidence + 0.5 * max(classes, 1))


@inline_helper
def _only_class(labels: F64, classes: int, total: float) -> int:
    """The class that all labels so far are of, if others are declared. Otherwise -1."""
    for c in range(classes if classes > 1 and total > 0.0 else 0):
        if labels[c] == total:
            return int(c)
    return -1


@inline_helper
def _extrapolate_prior(curves: Curves, classes: int, labelled: float) -> None:
    """Assume that the labels of the oldest octave come once more, and the rest in proportion."""
    oldest, prior = curves.ended.size - 1, curves.prior
    while oldest > 0 and curves.at_risk[oldest] == 0.0:
        oldest -= 1
    earlier = curves.incidence[max(oldest - max(curves.ended.size // OCTAVES, 1), 0)]
    tail = 0.0  # the share of rows that were labelled in the oldest octave
    for c in range(classes):
        tail += max(prior[c] - earlier[c], 0.0)
    to_come = min(tail, 1.0 - labelled)
    for c in range(classes):
        prior[c] += to_come * max(prior[c] - earlier[c], 0.0) / max(tail, 1e-12)
        prior[c] /= labelled + to_come


@helper
def _set_survival(
    curves: Curves, labels: F64, total: float, classes: int, default_class: int, alone: int
) -> None:
    """Each class's curve is shrunk towards S(a): by one label's worth, then by `dependence`."""
    incidence, prior, survival, ks_square = curves.incidence, curves.prior, curves.survival, 0.0
    for at in range(incidence.shape[0]):
        overall = overall_survival(curves, at, classes)
        for c in range(classes):
            # Half of the labels in a row's own bin have come before its present age.
            reached = 0.5 * (incidence[at, c] + (incidence[at - 1, c] if at > 0 else 0.0))
            own = 1.0 - reached / prior[c] if prior[c] > 0.0 else overall
            count = labels[c] if c != default_class and alone < 0 else total
            survival[at, c] = (count * own + overall) / (count + 1.0)
            if prior[c] < 1.0:
                ks_square = max(ks_square, (own - overall) ** 2 * count / (1.0 - prior[c]))
    dependence = (math.sqrt(ks_square) - _KS_LOW) / (_KS_HIGH - _KS_LOW)
    dependence = min(max(dependence, 0.0), curves.dependence)
    curves.first_bin = incidence.shape[0]
    curves.dependence = dependence = 1.0 if max(default_class, alone) >= 0 else dependence
    for at in range(incidence.shape[0]):
        overall, top = overall_survival(curves, at, classes), 0.0
        for c in range(classes):
            survival[at, c] = max(overall + dependence * (survival[at, c] - overall), 0.0) + FLOOR
            top = max(top, survival[at, c])
        curves.survival_scale[at] = top
        for c in range(classes):
            survival[at, c] /= top
            if survival[at, c] < 0.95:
                curves.first_bin = min(curves.first_bin, at)
        for c in range(classes, survival.shape[1]):
            survival[at, c] = 1.0


@inline_helper
def overall_survival(curves: Curves, at: int, classes: int) -> float:
    """S(a), in the middle of a bin."""
    share = 1.0
    for c in range(classes):
        share -= 0.5 * (curves.incidence[at, c] + (curves.incidence[at - 1, c] if at > 0 else 0.0))
    return share

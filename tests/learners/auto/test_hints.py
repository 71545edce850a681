"""Pending rows as evidence."""

import numpy as np
import polars as pl
import pytest

import belated
from belated.learners.auto.loss import class_gradient
from benchmarks.hints import rate_ratios
from benchmarks.simulated import customers, pending_outcomes
from benchmarks.streams import TIMES

NO_HINTS = "auto:censoring=false,overdue=false"


def stream(delay_of, rows=8000, swing=0.0, seed=0):
    rng = np.random.default_rng(seed)
    features, score = customers(rng, rows)
    at = np.arange(rows, dtype=float)
    spells = rng.normal(size=rows // 150 + 1).repeat(150)[:rows]
    labels = (rng.logistic(size=rows) < score - 0.5 + swing * spells).astype(int)
    told = at + delay_of(labels, rng, features)
    return pl.DataFrame(features | {"event_time": at, "label_time": told, "label": labels})


def so_far(frame):
    """The stream without the labels that would come after its last row."""
    is_told = pl.col("label_time") < frame["event_time"].max()
    return frame.with_columns(label_time=pl.when(is_told).then("label_time"))


def log_losses(frame, *learners, **options):
    result = belated.replay(frame, **options, learner=list(learners))
    windows = (result.metrics[name]["over_time"][8:] for name in learners)
    return [np.mean([w["log_loss"] for w in each if w["scored"]]) for each in windows]


def learned(frame, **options):
    return belated.replay(so_far(frame), **TIMES, **options).models["auto"].stats()["learner_stats"]


@pytest.mark.parametrize("classes", [2, 4])
def test_a_targets_gradient_matches_finite_differences(classes):
    rng = np.random.default_rng(classes)
    logits, before, after = rng.normal(size=classes), rng.random(classes), rng.random(classes)

    def loss(z):
        return np.log(np.exp(z) @ before) - np.log(np.exp(z) @ after)

    gradient = np.zeros(classes)
    class_gradient(logits, before, after, 1.0, classes, gradient)
    slopes = [(loss(logits + 1e-6 * e) - loss(logits)) / 1e-6 for e in np.eye(classes)]
    np.testing.assert_allclose(gradient, slopes, atol=1e-5)


@pytest.mark.parametrize("shape", ["exponential", "fixed", "lognormal"])
def test_the_rate_is_right_when_only_positives_report(shape):
    ratios = rate_ratios(shape, 0, "auto")
    assert 0.8 < ratios.min() < ratios.max() < 1.2


def test_without_hints_the_rate_is_far_too_high():
    assert rate_ratios("exponential", 0, NO_HINTS)[0] > 5


def test_positives_that_come_after_the_timeout_are_allowed_for():
    frame = stream(lambda y, rng, _: np.where(y, rng.exponential(600, y.size), np.inf), 16_000)
    frame = frame.with_columns(pl.col("label_time").replace(np.inf, None))
    result = belated.replay(frame, **TIMES, timeout=400, default_label=0)  # half come too late
    ratio = result.predictions["p_1"].tail(8000).mean() / frame["label"].tail(8000).mean()
    assert ratio == pytest.approx(1, abs=0.08)


def test_hints_help_when_one_class_is_much_slower():
    frame = stream(lambda y, rng, _: rng.exponential(np.where(y, 4000, 50)))
    hinted, plain = log_losses(frame, "auto", NO_HINTS, **TIMES)
    assert hinted < plain - 0.01


def test_overdue_rows_tell_of_a_bad_spell_before_their_labels_do():
    def trip(labels, rng, features):
        return np.exp(2.5 + 0.6 * features["x5"]) * np.where(labels, 8, 1)

    frame = stream(trip, 20_000, swing=1.5)
    hinted, plain = log_losses(frame, "auto", "auto:overdue=false", **TIMES)
    assert hinted < plain - 0.01


def test_labels_that_come_first_tell_of_a_bad_spell():
    frame = stream(lambda y, rng, _: 0, swing=1.5).drop(*TIMES)
    hinted, plain = log_losses(frame, "auto", "auto:sketch=false", delay=300, late_features=0.5)
    assert hinted < plain - 0.03


@pytest.mark.parametrize("label_rate", [1.0, 0.2])
def test_hints_cost_nothing_when_the_delay_says_nothing(label_rate):
    frame = stream(lambda y, rng, _: rng.exponential(200, y.size), swing=0.5)
    hinted, plain = log_losses(frame, "auto", NO_HINTS, **TIMES, label_rate=label_rate)
    assert hinted == pytest.approx(plain, abs=0.001)


@pytest.mark.parametrize("unit", [1e-6, 1.0, 1e7])
def test_delays_are_learned_in_any_unit_though_most_slow_labels_are_pending(unit):
    frame = stream(lambda y, rng, _: rng.exponential(np.where(y, 1500, 40)))
    delays = learned(frame.with_columns(pl.col(*TIMES) * unit))["delays"]
    assert delays["depends_on_class"]
    for label, mean in (("0", 40), ("1", 1500)):
        assert delays["by_class"][label]["median"] == pytest.approx(unit * mean * np.log(2), 0.1)
        assert delays["by_class"][label]["p90"] == pytest.approx(unit * mean * np.log(10), 0.15)


def test_a_tiny_first_delay_does_not_hide_long_ones():
    frame = stream(lambda y, rng, _: np.where(np.arange(y.size) < 5, 1e-12, 500.0), 3000)
    assert learned(frame)["delays"]["by_class"]["1"]["median"] == pytest.approx(500, 0.05)


def test_labels_that_never_come_are_counted():
    frame = stream(lambda y, rng, _: rng.exponential(50, y.size))
    delays = learned(frame, label_rate=0.3)["delays"]
    assert delays["never_reported"] == pytest.approx(0.7, abs=0.03)
    assert not delays["depends_on_class"]


@pytest.mark.parametrize("name", ["equal delays", "one class 8× slower"])
def test_the_pending_interval_mostly_holds_and_is_narrow(name):
    held, rate_held, width = np.mean([pending_outcomes(name, seed) for seed in range(15)], 0)
    assert min(held, rate_held) > 0.7
    assert width < 0.13


def test_there_is_no_estimate_without_pending_rows():
    pending = belated.Model().stats()["learner_stats"]["pending"]
    assert (pending["rows"], pending["accuracy"], pending["class_rates"]) == (0, None, {})

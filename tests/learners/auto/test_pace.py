"""Waits that depend on the row."""

import numpy as np
import polars as pl
import pytest

import belated
from belated.learners.auto.delay import estimator, trials
from benchmarks.streams import TIMES
from benchmarks.waits import DAY, NO_HINTS, expected_loss, waiting_log
from tests.learners.auto.test_hints import so_far, stream

ROWS = 12_000


def replayed(frame, **options):
    return belated.replay(so_far(frame), **TIMES, **options)


def delays_of(result):
    learned = result.models["auto"].stats()["learner_stats"]
    return learned["delays"] | {"due_column": learned["due_column"]}


def over_no_hints(name, rows):
    frame, chance = waiting_log(name, 7, ROWS)
    results = (replayed(frame, learner=learner) for learner in ("auto", NO_HINTS))
    hinted, plain = (expected_loss(result.predictions, chance, rows) for result in results)
    return hinted / plain


@pytest.mark.parametrize("name", ["appointments", "lanes", "journeys"])
def test_a_row_that_is_not_due_yet_is_not_taken_for_overdue(name):
    """Slow rows are riskier, but given the features the wait says nothing."""
    assert over_no_hints(name, slice(ROWS // 8, None)) < 1.015


@pytest.mark.parametrize("name", ["stays", "loans"])
def test_a_row_that_has_lasted_to_its_day_is_of_the_class_that_ends_then(name):
    assert over_no_hints(name, slice(ROWS // 4, ROWS // 2)) < 0.8


@pytest.mark.parametrize(
    ("name", "column"), [("appointments", "days_ahead"), ("stays", "arrival"), ("lanes", None)]
)
def test_the_column_that_tells_the_wait_is_named(name, column):
    delays = delays_of(replayed(waiting_log(name, 7, 6000)[0]))
    assert (delays["due_column"], delays["depends_on_row"]) == (column, True)
    assert delays["depends_on_class"] == (name == "stays")


def test_delays_that_ignore_the_row_are_said_to():
    delays = delays_of(replayed(stream(lambda y, rng, _: rng.exponential(100, y.size), 4000)))
    assert (delays["due_column"], delays["depends_on_row"]) == (None, False)


def test_a_pending_rows_posterior_goes_by_its_own_term():
    """After 10 days, a loan of 14 has outlasted nearly all defaults, and one of 30 has not."""
    frame, _ = waiting_log("loans", 7, ROWS)
    model, now = replayed(frame).models["auto"], frame["event_time"][-1]
    row = frame.drop(*TIMES, "label").row(0, named=True)
    for term, outlasting in ((14.0, 0.073), (30.0, 0.593)):  # the tail of Beta(2, 3)
        first = model.observe(f"term {term}", row | {"term": term}, now).proba[1]
        later = model.predict_pending(f"term {term}", now + 10 * DAY).proba[1]
        odds_ratio = later / (1 - later) / (first / (1 - first))
        assert odds_ratio == pytest.approx(outlasting, abs=0.07)


@pytest.mark.parametrize("is_exact", [True, False])
def test_the_rate_is_right_where_only_positives_report_at_their_own_pace(is_exact):
    """Otherwise a feature only decides which of two humps a delay is likelier to fall in."""

    def delay(labels, rng, features):
        is_quick = rng.random(labels.size) < 0.3 + 0.25 * np.tanh(features["x5"])
        humps = np.where(
            is_quick, rng.exponential(2, labels.size), rng.uniform(900, 1500, labels.size)
        )
        own = features["wait"] = 1500 * rng.random(labels.size) ** 2 + 1
        return np.where(labels, own if is_exact else humps, np.nan)

    frame = stream(delay, ROWS).with_columns(pl.col("label_time").fill_nan(None))
    result = replayed(frame, timeout=3000, default_label=0, known_ahead="wait")
    answers = result.predictions.sort("row")["p_1"]
    for first in range(3000, ROWS, 3000):
        rows = slice(first, first + 3000)
        assert answers[rows].mean() == pytest.approx(frame["label"][rows].mean(), rel=0.12)


def test_a_pace_may_not_expect_more_reports_than_the_rows_that_timed_out():
    delays = estimator.DelayEstimator()
    delays.resize({"output": 2})
    delays.marginal.prior[:], delays.baseline.prior[:] = (0.6, 0.4), (0.5, 0.5)
    assert not estimator.overstates(delays, 0, False)  # in a young stream it rightly sees further
    assert estimator.overstates(delays, 0, True)
    delays.timeout = 90.0
    assert estimator.overstates(delays, 0, False)
    delays.baseline.prior[:] = 0.58, 0.42
    assert not estimator.overstates(delays, 0, False)


def test_trials_fade_in_a_budget_that_leaves_them_no_bins():
    state = trials.Trials()
    state.resize({"output": 2})
    state.labels[:] = 8
    trials.fade(state, 0.5)
    assert state.labels.tolist() == [4, 4]

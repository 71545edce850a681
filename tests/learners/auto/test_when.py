"""Durations and horizons, on streams whose true curves are known."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import belated
from benchmarks.streams import TIMES
from benchmarks.waits import DAY, START

HOUR, ROWS = 3600.0, 8000
LATE = slice(ROWS // 2, None)


def replayed(wait, features, label=None, opened=None, **options):
    """By default a row opens each hour. Nothing is known of what ends after the last one."""
    opened = START + HOUR * np.arange(wait.size) if opened is None else opened
    ended = pl.Series(np.where(opened + wait <= opened[-1], opened + wait, np.nan)).fill_nan(None)
    frame = pl.DataFrame(features | {"event_time": opened, "label_time": ended})
    if label is None:
        return belated.replay(frame, **TIMES, task="duration", **options).predictions.sort("row")
    frame = frame.with_columns(label=label)
    return belated.replay(frame, **TIMES, **options).predictions.sort("row")


def error(answers, name, truth):
    return np.abs(answers[name].to_numpy() - truth)[LATE].mean()


def test_chances_and_quantiles_follow_each_rows_own_curve():
    rng = np.random.default_rng(0)
    x = rng.normal(size=ROWS)
    mean = 2 * DAY * np.exp(0.8 * x)
    answers = replayed(rng.exponential(mean), {"x": x}, within=["7d", "1d"])
    for days in (1, 7):
        assert error(answers, f"within_{days}d", 1 - np.exp(-days * DAY / mean)) < 0.04
    for level in (0.1, 0.5, 0.9):
        ratio = answers[f"q_{level}"].to_numpy() / (-mean * np.log(1 - level))
        assert np.nanmedian(np.abs(np.log(ratio[LATE]))) < 0.2
    assert (answers["within_1d"] <= answers["within_7d"]).all()
    assert ((answers["q_0.1"] <= answers["value"]) & (answers["value"] <= answers["q_0.9"])).all()


def test_a_wait_that_a_feature_fixes_is_foretold():
    days = np.random.default_rng(1).uniform(1, 20, ROWS)
    answers = replayed(days * DAY, {"days": days}, within="7d", known_ahead="days")
    assert error(answers, "within_7d", days <= 7) < 0.03
    assert np.nanmedian(np.abs(answers["value"].to_numpy() / DAY / days - 1)[LATE]) < 0.05


def test_a_quantile_among_rows_that_never_end_is_unknown():
    rng = np.random.default_rng(2)
    is_doomed = rng.random(ROWS) < 0.5
    never = rng.random(ROWS) < 0.3 * is_doomed
    wait = np.where(never, np.inf, rng.exponential(DAY, ROWS))
    answers = replayed(wait, {"doomed": is_doomed}, within="30d")
    assert error(answers, "within_30d", 1 - 0.3 * is_doomed) < 0.03
    is_unknown = answers["q_0.9"].is_null().to_numpy()
    assert (is_unknown == is_doomed)[LATE].mean() > 0.98
    assert answers["value"][LATE].null_count() == 0


def test_a_young_stream_learns_from_its_open_rows():
    """The closed rows alone have a median of under 20 days, and the true one is 35."""
    rng = np.random.default_rng(3)
    opened = START + np.linspace(0, 60 * DAY, ROWS)
    wait = rng.exponential(50 * DAY, ROWS)
    last = replayed(wait, {"x": rng.normal(size=ROWS)}, opened=opened, within="20d").tail(500)
    assert last["within_20d"].mean() == pytest.approx(1 - np.exp(-20 / 50), abs=0.03)
    assert last["value"].median() == pytest.approx(50 * DAY * np.log(2), rel=0.15)
    assert last["q_0.9"].null_count() == 500  # 115 days


def test_two_humps_leave_a_flat_stretch_between_them():
    rng = np.random.default_rng(4)
    x = rng.normal(size=ROWS)
    quick = 1 / (1 + np.exp(-x))
    wait = np.where(rng.random(ROWS) < quick, HOUR, 10 * DAY) * rng.uniform(0.5, 1.5, ROWS)
    answers = replayed(wait, {"x": x}, within=["3h", "4d", "16d"])
    for name, truth in (("3h", quick), ("4d", quick), ("16d", 1.0)):
        assert error(answers, f"within_{name}", truth) < 0.04


@pytest.mark.parametrize("has_classes", [False, True])
def test_the_rhythm_of_the_day_and_the_week_is_learned_from_the_clock_alone(has_classes):
    """All is done at the next noon of a working day."""
    rng = np.random.default_rng(5)
    opened = START + np.sort(rng.uniform(0, 200 * DAY, ROWS))
    days = np.ceil(opened / DAY - 0.5).astype("datetime64[D]")
    wait = (np.busday_offset(days, 0, roll="forward").astype(float) + 0.5) * DAY - opened
    label = np.where(rng.random(ROWS) < 0.9, "a", "b") if has_classes else None
    answers = replayed(wait, {"x": rng.normal(size=ROWS)}, label, opened, within=["12h", "1d"])
    for name, horizon in (("12h", 0.5 * DAY), ("1d", DAY)):
        chance = answers.select(pl.sum_horizontal(f"^within_{name}.*$").alias("any"))
        assert error(chance, "any", wait <= horizon) < 0.17  # a constant has 0.4 or more


def test_each_class_is_reported_by_its_own_curve_and_one_at_a_fixed_age():
    rng = np.random.default_rng(6)
    x = rng.normal(size=ROWS)
    risk = 1 / (1 + np.exp(1 - x))
    is_bad = rng.random(ROWS) < risk
    wait = np.where(is_bad, rng.exponential(2 * DAY, ROWS), 5 * DAY)
    answers = replayed(wait, {"x": x}, np.where(is_bad, "bad", "ok"), within=["1d", "6d"])
    for days in (1, 6):
        assert error(answers, f"within_{days}d_bad", risk * (1 - np.exp(-days / 2))) < 0.03
        assert error(answers, f"within_{days}d_ok", (1 - risk) * (days > 5)) < 0.03
    assert (answers["within_1d_bad"] <= answers["within_6d_bad"]).all()


def test_a_pending_row_has_the_rest_of_its_curve():
    rng, model = np.random.default_rng(7), belated.Model(task="duration", within=[30, 60])
    ends = np.arange(4000) + rng.uniform(0, 100, 4000)
    events = [(float(row), row, False) for row in range(4000)]
    for time, row, is_end in sorted(
        events + [(t, row, True) for row, t in enumerate(ends) if t < 4000]
    ):
        model.label(row, None, time) if is_end else model.observe(row, {"x": 1.0}, time)
    assert_allclose([*model.observe("a", {"x": 1.0}, 4000).within.values()], [0.3, 0.6], atol=0.06)
    later = model.predict_pending("a", 4040)
    assert_allclose([*later.within.values()], [0, 1 / 3], atol=0.07)
    assert later.value == pytest.approx(70, abs=6)

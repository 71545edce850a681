"""The present threshold for a review budget, in `stats()`."""

import json
import pickle

import numpy as np
import polars as pl
import pytest

import belated

DAY, START = 86_400.0, 1.7e9


def stream(rows, per_day=500):
    rng = np.random.default_rng(0)
    x = rng.normal(size=rows)
    label = np.where(rng.logistic(size=rows) < 2 * x - 3, "fraud", "ok")
    return pl.DataFrame({"x": x, "label": label, "time": START + np.arange(rows) * DAY / per_day})


def trained(frame, **options):
    result = belated.replay(frame, event_time="time", learner="dogd", **options)
    return result.models["dogd"], result.predictions


def test_new_rows_exceed_it_as_often_as_the_budget_allows():
    frame = stream(60_000)
    model, later = trained(frame[:40_000])[0], trained(frame)[1]["p_fraud"][40_000:]
    found = model.stats("25/d")["thresholds"]
    assert [*found] == ["0.1%", "0.5%", "1%", "2%", "5%", "10%", "25/d"]
    for budget, share in {"1%": 0.01, "10%": 0.1, "25/d": 0.05}.items():
        assert (later > found[budget]).mean() == pytest.approx(share, rel=0.25)
    assert model.stats(0.05)["thresholds"]["0.05"] == found["5%"]


def test_the_pace_is_right_when_a_day_has_one_time_and_more_rows_than_are_kept():
    frame = stream(70_000, per_day=20_000).with_columns(time=pl.col("time") // DAY * DAY)
    found = trained(frame)[0].stats("200/d")["thresholds"]
    assert found["200/d"] == pytest.approx(found["1%"], abs=0.002)


def test_rows_with_no_label_move_it_and_queries_do_not():
    model, _ = trained(stream(2000))
    before = model.stats()["thresholds"]
    risky = pl.DataFrame({"id": range(-100, 0), "x": 6.0, "time": START + 5 * DAY})
    model.predict_many(risky.select("x"))
    assert model.stats()["thresholds"] == before
    model.observe_many(risky, id="id", time="time")
    assert model.stats()["thresholds"]["2%"] > before["0.1%"]


def test_it_survives_a_snapshot_and_a_smaller_budget_keeps_the_latest_rows():
    model, lines = trained(stream(20_000))
    found = model.stats("9/d")["thresholds"]
    assert pickle.loads(pickle.dumps(model)).stats("9/d")["thresholds"] == found
    model.resize("2MB")
    stats = model.stats()
    assert stats["bytes_by_share"]["metrics"] <= 0.08 * 2e6
    latest = lines["p_fraud"].tail(1000)
    assert (latest > stats["thresholds"]["10%"]).mean() == pytest.approx(0.1, abs=0.03)


@pytest.mark.filterwarnings("ignore::belated.InputWarning")
def test_a_regression_goes_by_its_value_and_a_duration_by_its_first_horizon(timer):
    frame = stream(1000).with_columns(label=3 * pl.col("x"))
    model, lines = trained(frame, task="regression")
    assert (lines["value"] > model.stats()["thresholds"]["10%"]).sum() in (98, 99)
    options = {"task": "duration", "delay": "exp:1h", "within": ["1h", "9h"], "event_time": "time"}
    result = belated.replay(frame.drop("label"), learner=timer, **options)
    threshold = result.models[timer].stats()["thresholds"]["10%"]
    assert 50 < (result.predictions["within_1h"] > threshold).sum() < 100


@pytest.mark.parametrize("classes", ["", "a", "abc"])
def test_there_is_none_without_two_classes(classes):
    model = belated.Model("dogd")
    for row in range(300):
        model.observe(row, {"x": row % 3})
        if classes:
            model.label(row, classes[row % len(classes)])
    assert {*json.loads(json.dumps(model.stats()))["thresholds"].values()} == {None}


@pytest.mark.parametrize(
    "budget", ["0%", "100%", "200", 200, "-1/d", "5/0", "nan%", "9/moon", True]
)
def test_a_bad_budget_is_refused(budget):
    with pytest.raises(belated.BelatedError, match="Give a share of the rows"):
        belated.Model("dogd").stats(budget)

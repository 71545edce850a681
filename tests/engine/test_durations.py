"""`task="duration"`, `within` and `predict_pending`, with a learner whose answers are known."""

import copy
import json
import math
import pickle
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import belated
from belated import BelatedError
from belated.engine.model import engine_of

FAST, SLOW = {"x": 1.0}, {"x": -1.0}


@pytest.fixture
def make(timer):
    return lambda **settings: belated.Model(timer, **{"task": "duration", **settings})


def exposure(model):
    """The waits that the learner was told of, in all, and how many of them ended."""
    learner = engine_of(model).pipeline.learner
    return learner.exposure.sum(), learner.ends.sum()


def events(count, seed=0):
    """(time, id, kind, features), in order of time. A tenth of the rows is censored."""
    random, made = np.random.default_rng(seed), []
    for row in range(count):
        is_fast, kind = random.random() < 0.5, "censor" if random.random() < 0.1 else "label"
        made.append((row, row, "observe", FAST if is_fast else SLOW))
        made.append((row + random.exponential(5 if is_fast else 50), row, kind, None))
    return sorted(made, key=lambda event: event[0])


def feed(model, stream):
    answers = []
    for time, row, kind, features in stream:
        if kind == "observe":
            answers.append(model.observe(row, features, time))
        elif kind == "label":
            model.label(row, None, time)
        else:
            model.censor(row, time)
    return answers


def test_an_answer_has_the_median_the_quantiles_and_each_horizon_as_typed(make):
    model = make(within=[10, "1m", timedelta(hours=2)], quantiles=[0.75, 0.25])
    feed(model, events(2000))
    answer = model.predict(FAST)
    rate = -math.log(1 - answer.within[10]) / 10
    assert rate == pytest.approx(0.9 / 5, rel=0.1)
    assert [*answer.within] == [10, "1m", "2h"]
    assert answer.within["1m"] == pytest.approx(1 - math.exp(-60 * rate))
    assert answer.value == pytest.approx(math.log(2) / rate)
    assert answer.quantiles == pytest.approx({it: -math.log(1 - it) / rate for it in (0.25, 0.75)})
    assert (answer.label, answer.proba, model.classes) == (None, {}, [])
    assert isinstance(answer, belated.Prediction)
    assert pickle.loads(pickle.dumps(answer)) == answer
    json.dumps(model.stats(), allow_nan=False)


def test_a_quantile_that_the_stream_cannot_know_is_none(make):
    model = make()
    answer = model.observe(1, FAST, 0)
    assert repr(answer) == (
        "Prediction(value=None, quantiles={0.1: None, 0.5: None, 0.9: None}, within={})"
    )
    assert model.predict_many(pl.DataFrame([FAST])).row(0) == (None,) * 4
    json.dumps(model.stats(), allow_nan=False)


def test_an_answer_about_classes_alone_has_empty_parts():
    answer = belated.Model("dogd").observe(1, FAST)
    assert (answer.value, answer.quantiles, answer.within) == (None, {}, {})


def test_classes_have_a_chance_each_by_each_horizon(make):
    model = make(task="classification", within=["10s"])
    assert model.observe(1, FAST, 0).within == {"10s": {}}
    model.label(1, "b", 4)
    first = model.observe(2, FAST, 5)
    assert first.within == {"10s": {"b": pytest.approx(1 - math.exp(-3))}}
    model.observe(3, FAST, 5)
    model.label(3, "a", 6)
    assert model.observe(2, FAST, 7) == first
    assert model.predict_many(pl.DataFrame([FAST])).columns[-2:] == ["within_10s_a", "within_10s_b"]


@pytest.mark.parametrize("labels_first", [False, True])
def test_a_duration_goes_by_its_events_own_times_however_late_they_come(make, labels_first):
    model, ids = make(), [*range(40)]
    rows = pl.DataFrame({"id": ids, "time": [float(it) for it in ids], "x": 1.0})
    ends = rows.select("id", pl.col("time") + 3).sample(fraction=1, shuffle=True, seed=0)
    model.advance(1000)
    calls = [(model.observe_many, rows), (model.label_many, ends)]
    for call, table in calls[::-1] if labels_first else calls:
        call(table, time="time")
    model.advance(1001)
    assert exposure(model) == (120, 40)


def test_a_row_is_censored_at_its_time_out_or_when_it_is_said_to_be(make):
    model = make(timeout=10)
    model.observe("timed out", FAST, 0)
    model.observe("censored", FAST, 5)
    model.advance(9)
    model.censor("censored", 7)
    model.advance(90)
    model.label("timed out", None, 90)
    stats = model.stats()
    assert exposure(model) == (10 + 2, 0)
    assert (stats["expired"], stats["censored"], stats["too_late"]) == (1, 1, 1)


def test_a_row_ends_once(make):
    model = make()
    model.observe(1, FAST, 0)
    model.label(1, None, 3)
    model.label(1, None, 8)
    assert (exposure(model), model.stats()["repeats"]) == ((3, 1), 1)


@pytest.mark.parametrize("labels_first", [False, True])
def test_a_row_that_ends_before_it_begins_is_counted_and_not_learned(make, labels_first):
    model = make(within=[1])
    calls = [lambda: model.observe(1, FAST, 10), lambda: model.label(1, None, 9)]
    for call in calls[::-1] if labels_first else calls:
        call()
    stats = model.stats()
    assert (stats["backdated"], stats["metrics"]["scored"], exposure(model)) == (1, 0, (0, 0))


def test_a_pending_rows_chances_follow_its_wait_and_asking_changes_nothing(make):
    model = make(within=[10, 100])
    assert model.predict_pending("a") is None
    feed(model, events(300))
    now = model.stats()["clock"]
    first = model.observe("a", SLOW, now)
    assert model.predict_pending("a") == first
    saved = pickle.dumps(model)
    later = model.predict_pending("a", now + 20)
    assert later.within[10] == 0
    assert later.value == pytest.approx(first.value + 20)
    assert pickle.dumps(model) == saved
    model.advance(now + 20)
    assert model.predict_pending("a") == model.predict_pending("a", 0) == later
    assert model.observe("a", SLOW, now + 20) == first
    with pytest.raises(BelatedError, match="times are numbers"):
        model.predict_pending("a", datetime(2020, 1, 1))
    model.label("a", None, now + 21)
    assert model.predict_pending("a") is model.predict_pending("unheard of") is None


def test_a_pending_rows_chances_reflect_the_labels_of_a_burst(make):
    model = make(within=[1000])
    for row in range(100):
        model.observe(row, FAST, row)
    for row in range(98, 0, -1):
        model.label(row, None, 100)
    assert engine_of(model).pipeline.join.bursts.held
    held = model.predict_pending(99)
    assert model.predict_pending(1) is None
    model.advance(100)
    assert model.predict_pending(99) == held


@pytest.mark.parametrize("memory", ["32KB", "1MB"])
def test_a_saved_model_goes_on_as_if_it_had_not_stopped(make, memory, tmp_path):
    stream, whole = events(600), make(within=[5, 50], memory=memory, timeout=60)
    feed(whole, stream[:500])
    whole.save(tmp_path / "model")
    loaded = belated.load(tmp_path / "model")
    assert feed(loaded, stream[500:]) == feed(whole, stream[500:])
    assert loaded.stats() == whole.stats()
    assert whole.stats()["bytes"] <= whole.stats()["memory"]


def test_a_horizon_costs_a_row_two_scores_and_one_chance(make):
    one, two = (engine_of(make(within=it)).pipeline.budget.row_bytes for it in ([1], [1, 2]))
    assert two - one == 2 * 4 + 8


def test_tables_give_what_single_calls_give(make):
    model = make(within=[5])
    feed(model, events(200))
    twin, rows = copy.deepcopy(model), pl.DataFrame({"id": ["a", "b", "a"], "x": [1.0, -1.0, 1.0]})
    frame = model.observe_many(rows.with_columns(time=1000), time="time")
    singly = [twin.observe(row, {"x": x}, 1000) for row, x in rows.rows()]
    expected = [(it.value, *it.quantiles.values(), it.within[5]) for it in singly]
    assert frame.columns == ["id", "value", "q_0.1", "q_0.5", "q_0.9", "within_5"]
    assert frame.drop("id").rows() == expected
    assert_frame_equal(model.observe_many(rows.with_columns(time=1)[:0], time="time"), frame[:0])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"task": "survival"}, "Give one of .*'regression', 'duration'"),
        ({"within": [-1]}, "within has -1, which is not a horizon"),
        ({"within": "-1h"}, "not a horizon"),
        ({"within": ["0s"]}, "not a horizon"),
        ({"within": ["3 months"]}, "one of the units"),
        ({"within": [math.nan]}, "not a horizon"),
        ({"within": [5, "5"]}, "twice"),
        ({"within": range(1, 100)}, "over the limit of 32"),
        ({"within": ["2d"], "timeout": "1d"}, "'2d' is longer than the timeout"),
        ({"quantiles": [50]}, "above 0 and below 1"),
        ({"quantiles": [None]}, "above 0 and below 1"),
        ({"quantiles": [0.5], "task": "classification"}, "Classes have no quantiles"),
        ({"classes": ["a", "b"]}, "no classes"),
        ({"default_label": "a", "timeout": 5}, "times out is censored"),
    ],
)
def test_bad_settings_are_refused(make, settings, message):
    with pytest.raises(BelatedError, match=message):
        make(**settings)


def test_a_learner_that_cannot_say_when_refuses_by_name():
    with pytest.raises(BelatedError, match="dogd cannot predict a duration"):
        belated.Model("dogd", task="duration")
    with pytest.raises(BelatedError, match="lach cannot answer `within`"):
        belated.Model("lach", within=[5])
    with pytest.raises(BelatedError, match="dogd cannot allow for how long"):
        belated.Model("dogd").predict_pending(1)


def test_a_horizon_must_be_in_the_clocks_units(make):
    model = make(within=["1h"])
    with pytest.raises(BelatedError, match=r"'1h' is a length of time.*counts rows"):
        model.observe(1, FAST)
    assert model.stats()["time_kind"] is None
    with pytest.warns(belated.InputWarning, match='counts seconds.*"7d"'):
        make(within=[7]).observe(1, FAST, datetime(2020, 1, 1))


def test_a_duration_takes_no_other_label(make):
    model = make()
    model.observe(1, FAST, 0)
    for label in (12.5, True, "ended"):
        with pytest.raises(BelatedError, match="Give None"):
            model.label(1, label, 3)
    assert model.stats()["pending"] == 1


def test_a_healthy_stream_has_no_findings_and_a_stall_has_one(make):
    model, stream = make(within=[5, 50]), events(6000)
    feed(model, [it for it in stream if it[0] < 5000])
    assert engine_of(model).health_history() == []
    with pytest.warns(belated.HealthWarning, match="The labels have stalled"):
        feed(model, [it for it in stream if it[0] >= 5000 and it[2] == "observe"])


def test_a_model_that_is_worse_than_the_baseline_is_found_out(make):
    model = make(within=[10], memory="4MB")
    swapped = [
        (time, row, kind, features if row < 6000 or not features else {"x": -features["x"]})
        for time, row, kind, features in events(9000)
    ]
    with pytest.warns(belated.HealthWarning, match="worse than a baseline.*Brier score of 0"):
        feed(model, swapped)
    assert 5000 < model.stats()["health"][0]["since"] < 7000

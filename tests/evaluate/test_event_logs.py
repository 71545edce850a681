"""A log of the service's events, against a model that is given them one by one."""

import json
from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest

import belated
from belated import BelatedError, InputWarning
from belated.evaluate.predict import predict_rows
from belated.io.layout import Layout
from belated.io.values.conventions import Conventions

COUNTS = ("rows", "completed", "corrected", "censored", "merged", "label_first", "expired", "clock")


def events(is_timed=True, are_typed=False):
    """Parts, corrections, early labels and censorings. Some times are late, and some absent."""
    rng, made = np.random.default_rng(0), []
    for n in range(120):
        x = round(rng.normal(), 3)
        made.append((n, {"id": n, "features": {"x": x, "time": n % 7, "label": "pq"[n % 2]}}))
        typed = {"shop": str(n % 4), "size": [1.234, "7", True, 5][n // 8 % 4], "new": n % 5 > 2}
        made[-1][1]["features"] |= typed if are_typed else {}
        made[-1][1].update({"weight": 2.5} if n % 9 == 0 else {})
        label = {"id": n, "label": "fraud" if x > 0.5 else "ok"}
        made.append((n + rng.uniform(-1, 12), label if n % 10 else {"id": n, "censored": True}))
        if n % 13 == 1:
            made.append((n + 0.5, {"id": n, "features": {"late": 1.5}}))
            made.append((n + 13, {"id": n, "label": "lost", "event_id": f"fix-{n}"}))
    made.sort(key=lambda pair: pair[0])
    for at, (time, event) in enumerate(made):
        if is_timed and at % 4 < 3:
            event["time"] = 1_700_000_000 + round(time) - 3 * (at % 11 == 5)
    return [event for _, event in made]


def served(log, **settings):
    model, shares, time = belated.Model("dogd", **settings), [], None
    for event in log:
        time = event.get("time", time)
        if "features" in event:
            answer = model.observe(event["id"], event["features"], time, weight=event.get("weight"))
            shares.append(answer.proba.get("ok", 0))
        elif "label" in event:
            model.label(event["id"], event["label"], time)
        else:
            model.censor(event["id"], time)
    return shares, [model.stats()[name] for name in COUNTS]


def replayed(source, **options):
    result = belated.replay(source, learner="dogd", **options)
    stats = result.metrics["dogd"]["stats"]
    return pytest.approx(result.predictions["p_ok"].to_list()), [stats[name] for name in COUNTS]


def lines(log):
    return "".join(json.dumps(event) + "\n" for event in log)


@pytest.mark.parametrize("is_timed", [True, False])
def test_a_log_gives_what_its_events_gave_one_by_one(write, shrink, tmp_path, is_timed):
    log = events(is_timed)
    expected = served(log, timeout=10)
    assert all(expected[1])
    assert replayed(write(lines(log)), timeout=10, report=tmp_path / "r.html") == expected
    frame = pl.from_dicts(log, infer_schema_length=None)
    assert replayed(frame, id="id", timeout=10) == expected
    shrink()
    assert replayed(write(lines(log)), timeout=10) == expected


@pytest.mark.filterwarnings("ignore::belated.InputWarning")
def test_values_keep_their_json_types_and_a_retry_is_found_in_any_chunk(write, shrink):
    log = events(are_typed=True)
    expected = served(log)
    assert replayed(write(lines(log))) == expected
    shrink()
    assert replayed(write(lines(log + log[::-3]))) == expected


def test_a_resumed_model_reads_events_as_its_service_would(write):
    first = write("x;label\n" + "2,5;ok\n900,5;bad\n" * 9)
    model = belated.replay(first, learner="dogd").models["dogd"]
    rows = [{"x": value} for value in (1.234, "1.234", "n/a", 7)]
    path = write(lines({"id": n, "features": row} for n, row in enumerate(rows)), "events")
    expected = [model.predict(row).proba["ok"] for row in rows]
    assert len(set(expected)) == 4
    scored = pl.concat(predict_rows(model, path, Layout(), Conventions()))
    assert scored["p_ok"].to_list() == expected
    resumed = belated.replay(path, resume=model).predictions["p_ok"].to_list()
    assert resumed == [model.observe(n, row).proba["ok"] for n, row in enumerate(rows)]


def test_flat_rows_whose_only_feature_is_named_like_a_field_are_no_events(write):
    rows = [{"id": n, "weight": 60 + n, "label": "ab"[n % 2]} for n in range(6)]
    model = belated.replay(write(lines(rows[:3])), id="id", learner="dogd").models["dogd"]
    later = belated.replay(write(lines(rows[3:])), id="id", resume=model)
    assert later.metrics["dogd"]["stats"]["completed"] == 6


def test_zoned_text_and_seconds_may_mix(write):
    log = events()
    expected = served(log, timeout=10)
    for event in log[::4]:
        event["time"] = datetime.fromtimestamp(event["time"], UTC).isoformat()
    assert replayed(write(lines(log)), event_time="time", timeout=10) == expected


def test_retries_are_left_out(write):
    row = {"id": 1, "features": {"x": 1}}
    first, fix = {"id": 1, "label": "ok"}, {"id": 1, "label": "bad", "event_id": 7}
    log = [row, first, fix, first, fix | {"label": "ok", "event_id": "7"}, row]
    result = belated.replay(write(lines(log)), learner="dogd")
    assert (result.input["retries"], result.predictions["label"].to_list()) == (3, ["bad"])
    undone = belated.replay(write(lines([*log, first | {"event_id": 8}])), learner="dogd")
    assert undone.metrics["dogd"]["stats"]["corrected"] == 2


def test_a_key_is_replayed_alone_and_keys_never_share_a_row(write):
    log = events()[:80]
    other = [event | {"key": 7} for event in log]
    path = write(lines(event for pair in zip(log, other, strict=True) for event in pair))
    expected = served(log)
    assert replayed(path, key=7) == expected
    assert replayed(path, key="") == expected
    with pytest.warns(InputWarning, match="several keys.*--key"):
        assert replayed(path)[1][:2] == [2 * count for count in expected[1][:2]]
    with pytest.raises(BelatedError, match=r"no key 'eu'.*'7'"):
        replayed(path, key="eu")


def test_a_resumed_model_takes_a_log_of_labels_alone(write):
    rows = [{"id": n, "features": {"x": n}} for n in range(3)]
    model = belated.replay(write(lines(rows)), learner="dogd").models["dogd"]
    later = write(lines([{"id": 0, "label": "ok"}, {"id": 1, "censored": True}]))
    (metrics,) = belated.replay(later, resume=model).metrics.values()
    assert [metrics["stats"][name] for name in ("completed", "censored", "pending")] == [1, 1, 1]


@pytest.mark.parametrize("options", [{}, {"delay": 3}])
def test_nested_rows_are_like_flat_ones(write, options):
    flat = [{"id": n, "x": n % 3, "label": ["ok", "bad"][n % 3 > 1]} for n in range(30)]
    nested = [{"id": it["id"], "features": {"x": it["x"]}, "label": it["label"]} for it in flat]
    paths = write(lines(flat), "flat"), write(lines(nested), "nested")
    one, other = (belated.replay(path, id="id", learner="dogd", **options) for path in paths)
    assert one.predictions.equals(other.predictions)
    model = one.models["dogd"]
    one, other = (pl.concat(predict_rows(model, it, Layout(), Conventions())) for it in paths)
    assert one.equals(other)


@pytest.mark.parametrize(
    ("event", "options", "message"),
    [
        ({"id": 2}, {}, "row 2, .*needs features or a label"),
        ({"id": 2, "label": "ok", "censored": True}, {}, "row 2, .*needs features or a label"),
        ({"id": 2, "features": [1]}, {}, "row 2: not a JSON object"),
        ({"label": "ok"}, {}, "row 2, .*the id is missing"),
        ({"id": 2, "lable": "ok"}, {}, "'lable': an event has no such field.*--ignore"),
        ({"id": 2, "label": "ok", "time": [1]}, {}, "lists and objects"),
        ({"id": 1, "label": "ok"}, {"delay": 2}, "row 2, .*the row has no features"),
    ],
)
def test_what_is_no_event_is_refused(write, event, options, message):
    with pytest.raises(BelatedError, match=message):
        replayed(write(lines([{"id": 1, "features": {"x": 1}}, event])), **options)

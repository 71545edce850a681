from datetime import UTC, datetime, timedelta
from functools import partial

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import belated
from belated import InputWarning
from belated.core.errors import ConfigError, InputError
from belated.engine.engine import Engine

pytestmark = pytest.mark.filterwarnings("ignore::belated.InputWarning")
replay = partial(belated.replay, learner="dogd")
TIMES = {"event_time": "seen", "label_time": "known"}
FEATURES = ["amount", "country", "new"]


def stream(seed=0, rows=300):
    """Unsorted, with ties, gaps, repeated ids, and labels that come early, late or never."""
    rng = np.random.default_rng(seed)

    def with_gaps(values):
        return [None if rng.random() < 0.1 else value for value in values]

    def timestamps(minutes):
        return [datetime(2024, 1, 1, tzinfo=UTC) + timedelta(minutes=int(m)) for m in minutes]

    amount, seen = rng.normal(size=rows), rng.integers(0, rows, rows)
    label = np.array(["ok", "fraud", "refund"])[np.digitize(amount, [0.3, 1.2])]
    return pl.DataFrame(
        {
            "id": [f"tx-{n}" for n in rng.integers(0, 4 * rows, rows)],
            "seen": timestamps(seen),
            "known": with_gaps(timestamps(seen + rng.integers(-5, 40, rows))),
            "amount": with_gaps(amount.tolist()),
            "country": with_gaps(rng.choice(["DE", "FR", "US"], rows).tolist()),
            "new": with_gaps((rng.random(rows) < 0.5).tolist()),
            "label": with_gaps(label.tolist()),
        }
    )


def counts(result):
    return result.metrics["dogd"]["stats"]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("settings", [{}, {"timeout": "20m", "default_label": "ok"}])
def test_replay_equals_the_same_events_one_by_one(monkeypatch, seed, settings):
    monkeypatch.setattr("belated.evaluate.deliver._EVENTS_A_CALL", 7)
    frame = stream(seed)
    result = replay(frame, id="id", **TIMES, **settings)

    rows = frame.to_dicts()
    events = [(row["seen"], False, at) for at, row in enumerate(rows)]
    events += [(r["known"], True, at) for at, r in enumerate(rows) if r["known"] and r["label"]]
    model, answers = belated.Model("dogd", **settings), {}
    for time, is_label, at in sorted(events):
        row = rows[at]
        if is_label:
            model.label(row["id"], row["label"], time=time)
        else:
            answers[at] = model.observe(row["id"], {key: row[key] for key in FEATURES}, time=time)

    assert result.predictions["label"].equals(frame["label"])
    for line in result.predictions.to_dicts():
        answer = answers[line["row"]]
        assert line["prediction"] == (answer.label if any(answer.proba.values()) else None)
        for label in model.classes:
            assert line[f"p_{label}"] == answer.proba.get(label, 0)
    assert result.models["dogd"].stats() | {"schema": None} == model.stats()


@pytest.mark.parametrize(
    "options", [{}, {"delay": "exp:9", "label_rate": 0.7}, {"delay": "1=uniform:0,9;3"}]
)
def test_changing_the_future_changes_no_earlier_prediction(write, options):
    rng = np.random.default_rng(0)
    past = "x,kind,label\n" + "".join(
        f"{x:.3f},{'ab'[int(x > 1)]},{int(x > 0)}\n" for x in rng.normal(size=100)
    )
    futures = ["", "1e200,z,7\n" * 50, "broken,3,0\n,,other\n"]
    first, *others = (
        replay(write(past + future), **options).predictions.select("p_0", "p_1").head(100)
        for future in futures
    )
    assert first["p_1"].n_unique() > 20
    for other in others:
        assert_frame_equal(first, other, check_exact=True)


def test_every_format_gives_the_same_result(tmp_path):
    frame = stream()
    frame.write_csv(tmp_path / "s.csv")
    frame.write_ndjson(tmp_path / "s.jsonl")
    frame.write_parquet(tmp_path / "s.parquet")
    expected = replay(frame, id="id", **TIMES).predictions
    for source in (*tmp_path.iterdir(), frame.to_pandas(), frame.to_arrow()):
        assert_frame_equal(replay(source, id="id", **TIMES).predictions, expected, check_exact=True)


def test_two_logs_equal_one_table():
    frame = stream().unique("id", keep="first", maintain_order=True)
    two = replay(frame.drop("known"), labels=frame.select("id", "known", "label"), id="id", **TIMES)
    assert_frame_equal(two.predictions, replay(frame, id="id", **TIMES).predictions)


def test_strays_parts_and_corrections_are_counted(write):
    rows = pl.DataFrame({"id": [1, 2, 2, 7], "t": [0, 1, 2, 3], "x": [1.0, 2.0, 3.0, 4.0]})
    labels = write("id,t,label\n1,5,b\n1,4,a\n2,6,a\n007,7,a\n")
    result = replay(rows, labels=labels, id="id", event_time="t")
    assert result.predictions["label"].to_list() == ["b", "a", "a", None]
    expected = {"completed": 2, "merged": 1, "corrected": 1, "pending": 2}
    assert {key: counts(result)[key] for key in expected} == expected


def test_a_label_log_with_no_times_follows_its_rows():
    frame = stream().select(*FEATURES, "label").with_row_index("id")
    two = replay(frame.drop("label"), labels=frame["id", "label"].reverse(), id="id", delay=5)
    assert_frame_equal(two.predictions, replay(frame, id="id", delay=5).predictions)


def test_logs_that_share_no_id_get_a_warning():
    with pytest.warns(InputWarning, match="No id"):
        replay(pl.DataFrame({"id": [1]}), labels=pl.DataFrame({"id": [2], "label": 0}), id="id")


def test_learners_side_by_side_go_by_their_names_as_written():
    frame = stream().select(*FEATURES, "label")
    result = replay(frame, learner=["dogd", "dogd:step=0.010"], label_rate=0.5)
    assert list(result.metrics) == ["dogd", "dogd:step=0.010"]
    columns = ["row", "learner", "prediction", "label", "p_fraud", "p_ok", "p_refund"]
    assert result.predictions.columns == columns
    alone = replay(frame, label_rate=0.5).predictions
    assert_frame_equal(result.predictions.filter(learner="dogd"), alone)
    assert counts(result)["completed"] == pytest.approx(frame["label"].count() / 2, rel=0.2)


def test_a_resumed_replay_equals_an_unbroken_one(tmp_path):
    frame, path = stream().select(*FEATURES, "label"), tmp_path / "m.belated"
    whole = replay(frame, label_rate=0.8)
    replay(frame[:100], label_rate=0.8, save=path)
    rest = belated.replay(frame[100:], label_rate=0.8, resume=path, save=path)
    assert_frame_equal(rest.predictions.drop("row"), whole.predictions.drop("row")[100:])
    assert rest.metrics == whole.metrics
    assert belated.load(path).observe("next", {"amount": -2.0}).label == "ok"


@pytest.mark.parametrize(
    "option",
    [
        {"learner": "dogd:step=0.0123"},
        {"memory": "9MB"},
        {"timeout": 9},
        {"default_label": "fraud"},
    ],
)
def test_resuming_refuses_other_settings(option):
    frame = stream().select(*FEATURES, "label")
    settings = {"memory": "10MB", "timeout": 50, "default_label": "ok"}
    model = replay(frame, **settings).models["dogd"]
    assert counts(replay(frame, resume=model, **settings))["rows"] == 2 * model.stats()["rows"]
    with pytest.raises(ConfigError, match="differs from the resumed model's"):
        replay(frame, resume=model, **option)


def test_a_log_of_labels_alone_finishes_the_rows_of_a_resumed_model():
    frame = stream().unique("id", keep="first", maintain_order=True).drop_nulls(["known", "label"])
    rows, labels = frame.drop("known", "label"), frame["id", "known", "label"]
    model = replay(rows, labels=labels.clear(), id="id", **TIMES).models["dogd"]
    result = replay(rows.clear(), labels=labels, id="id", **TIMES, resume=model)
    assert (result.rows, counts(result)["completed"]) == (0, frame.height)


def test_odd_but_usable_tables():
    named = pl.DataFrame({"*": [1.0, 2.0], "^.*$": ["a", "b"], "^y$": ["*", "^a$"]})
    assert replay(named, label="^y$").predictions.columns[-2:] == ["p_*", "p_^a$"]
    unlabelled = replay(pl.DataFrame({"x": [1, 2], "label": [None, None]}))
    assert unlabelled.predictions["prediction"].to_list() == [None, None]
    featureless = replay(pl.DataFrame({"label": [True] * 3}))
    assert featureless.predictions["prediction"].to_list() == [None, True, True]


def test_a_row_whose_features_never_come_has_no_prediction():
    frame = pl.DataFrame({"t": [0, 1, 2], "ready": [0, None, 2], "label": [1, 1, 1]})
    result = replay(frame, event_time="t", feature_time="ready")
    assert result.predictions["p_1"].to_list() == [0, None, 1]


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"label_time": "known"}, ConfigError, "needs --event-time"),
        ({"labels": stream()}, ConfigError, "needs --id"),
        ({**TIMES, "delay": 3}, ConfigError, "Keep one"),
        ({"late_features": 0.5}, ConfigError, "needs --delay"),
        ({"label_rate": 50}, ConfigError, "share from 0 to 1"),
        ({"learner": ["dogd", "dogd"]}, ConfigError, "twice"),
        ({"learner": ["dogd", "auto"], "save": "m"}, ConfigError, "one model"),
        ({"weight": "LABEL"}, ConfigError, "is the label, so"),
        ({"ignore": "contry"}, InputError, "Did you mean 'country'"),
        ({"event_time": "known"}, InputError, r"row \d+.*event time is missing"),
        ({"event_time": "seen", "label_time": "amount"}, InputError, "same way"),
    ],
)
def test_bad_options(options, error, message):
    with pytest.raises(error, match=message):
        replay(stream(), **options)


def test_columns_may_go_by_the_numbers_that_pandas_gives_them():
    frame = pl.DataFrame({"0": ["a", "b"] * 20, "1": range(40), "2": [1.5, 2.5] * 20, "3": 7})
    numbered = replay(frame, label=0, id=1, ignore=[3], known_ahead=[2])
    named = replay(frame, label="0", id="1", ignore="3", known_ahead="2")
    assert_frame_equal(numbered.predictions, named.predictions)
    assert numbered.input["leaks"] == []


def test_the_answers_of_one_call_are_bounded_by_the_models_classes_too(monkeypatch):
    """The input has two classes, but each answer has a number for all that the model knows."""
    cells = []

    def apply(engine, events, real=Engine.apply):
        cells.append((answers := real(engine, events)).proba.size)
        return answers

    monkeypatch.setattr(Engine, "apply", apply)
    monkeypatch.setattr("belated.evaluate.deliver._ANSWER_CELLS", 1000)
    replay(pl.DataFrame({"x": range(200), "label": [0, 1] * 100}), classes=range(50))
    assert 0 < max(cells) <= 1000


def test_a_feature_may_be_whole_numbers_in_one_file_and_floats_in_the_next(tmp_path):
    parts = [
        pl.DataFrame({"t": [4, 2], "x": pl.Series([2**40 + 1, None]), "label": ["a", "b"]}),
        pl.DataFrame({"t": [3, 1], "x": [0.5, 1.5], "label": ["b", "a"]}),
        pl.DataFrame({"t": [5, 0], "x": pl.Series([3, 4], dtype=pl.Int32), "label": ["b", "a"]}),
    ]
    for at, part in enumerate(parts):
        part.write_parquet(tmp_path / f"{at}.parquet")
    whole = replay(pl.concat(parts, how="vertical_relaxed"), event_time="t")
    assert_frame_equal(replay(tmp_path, event_time="t").predictions, whole.predictions)

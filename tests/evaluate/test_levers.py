"""`classes` and `censor_time` in a replay."""

import json

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from typer.testing import CliRunner

import belated
from belated.cli import app
from tests.evaluate.report.pages import planted, report_on

TIMES = {"event_time": "t", "label_time": "known", "censor_time": "blocked"}


def write(folder, *labels):
    path = folder / "rows.csv"
    path.write_text("x,label\n" + "".join(f"{x},{label}\n" for x, label in enumerate(labels)))
    return path


@pytest.mark.parametrize(
    ("cells", "names", "classes"),
    [
        (["1", "1"], ["0", "1"], [0, 1]),
        (["1.0", "0.0"], ["0", "1", "2"], [0, 1, 2]),
        (["true", "TRUE"], ["0", "1"], [False, True]),
        (["OK", "ok"], ["fraud", "ok"], ["fraud", "ok"]),
        (["None", "None"], ["None", "Mild"], ["None", "Mild"]),
        (["1", "other"], [1, "other"], ["1", "other"]),
        (["", ""], ["1", "0"], [1, 0]),
    ],
)
@pytest.mark.filterwarnings("ignore::belated.InputWarning")
def test_classes_are_read_in_the_label_columns_type(tmp_path, cells, names, classes):
    result = belated.replay(write(tmp_path, *cells), learner="dogd", classes=names)
    assert repr(result.models["dogd"].classes) == repr(classes)
    first = result.predictions.select("^p_.*$").row(0, named=True)
    assert first == pytest.approx({f"p_{label}": 1 / len(classes) for label in classes})
    assert result.metrics["dogd"]["scored"] == sum(map(bool, cells))


@pytest.mark.parametrize(
    ("labels", "classes"), [([1.0], [0, 1]), ([True], [False, True]), (["1"], ["0", "1"])]
)
def test_a_frames_type_decides_too(labels, classes):
    frame = pl.DataFrame({"x": [1], "label": labels})
    model = belated.replay(frame, learner="dogd", classes=[0, 1]).models["dogd"]
    assert repr(model.classes) == repr(classes)


def test_the_first_other_label_is_refused_by_file_row_and_value(tmp_path, shrink):
    path = write(tmp_path, *["ok"] * 300, "fruad", "aaa", "fruad", "fraud")
    shrink()
    with pytest.raises(belated.BelatedError, match=r"rows.csv, row 302, .*'fruad' is not .*: 3\."):
        belated.replay(path, learner="dogd", classes=["ok", "fraud"])


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"classes": "0,1"}, "Name all the classes"),
        ({"classes": []}, "two at least"),
        ({"classes": ["1", "1.0"]}, "twice"),
        ({"classes": ["ok", "fraud"]}, "the labels are integers"),
        ({"classes": [0, 1], "timeout": 5, "default_label": 2}, "not one of"),
        ({"censor_time": "x"}, "needs --event-time"),
        ({"event_time": "x", "censor_time": "label"}, "is the label"),
        ({"event_time": "x", "censor_time": "gone"}, "no column 'gone' for the censor time"),
    ],
)
def test_options_that_cannot_be_used_are_refused(tmp_path, options, reason):
    with pytest.raises(belated.BelatedError, match=reason):
        belated.replay(write(tmp_path, 0, 1), learner="dogd", **options)


def test_a_resumed_model_keeps_its_classes(tmp_path):
    path = write(tmp_path, 0, 1)
    free, declared = (
        belated.replay(path, learner="dogd", classes=its).models["dogd"] for its in (None, [0, 1])
    )
    assert belated.replay(path, resume=declared, classes=["1", "0"]).models["dogd"].classes == [
        0,
        1,
    ]
    for model, classes in ((free, [0, 1]), (declared, [0, 1, 2])):
        with pytest.raises(belated.BelatedError, match="--classes differs"):
            belated.replay(path, resume=model, classes=classes)
    with pytest.raises(belated.BelatedError, match=r"row 3, .*'2' is not one of the classes"):
        belated.replay(write(tmp_path, 0, 2), resume=declared)


def test_the_flags_reach_the_model_and_inspect_shows_the_classes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "rows.csv").write_text(
        "t,blocked,label\n2024-01-01 10:00,1704103200000,\n2024-01-01 11:00,,ok\n"
    )
    line = "replay rows.csv --event-time t --censor-time blocked --learner dogd --save m --json"
    flags = ["--time-zone", "UTC", "--classes", 'ok, "lost, stolen"']
    out = CliRunner().invoke(app, [*line.split(), *flags], catch_exceptions=False).stdout
    stats = json.loads(out)["learners"]["dogd"]["stats"]
    assert (stats["censored"], stats["features"], stats["clock"]) == (1, 0, 1704106800)
    assert "['ok', 'lost, stolen'], declared" in CliRunner().invoke(app, ["inspect", "m"]).stdout


@pytest.fixture
def payments():
    """Censor times before, at and after the times of rows, labels and time-outs."""
    rng, rows = np.random.default_rng(0), 600
    t = np.arange(rows) // 3

    def some(share, times):
        return pl.Series(np.where(rng.random(rows) < share, times, np.nan), nan_to_null=True)

    known, blocked = t + rng.integers(0, 8, rows), t + rng.integers(-1, 8, rows)
    return planted(
        rows, id=np.arange(rows), t=t, known=some(0.7, known), blocked=some(0.4, blocked)
    )


@pytest.mark.filterwarnings("ignore::belated.InputWarning")
@pytest.mark.parametrize("censor_log", [None, "rows", "labels"])
def test_a_replay_equals_the_single_calls(payments, tmp_path, censor_log):
    settings = {"timeout": 5, "default_label": 0, "classes": [0, 1]}
    model, answers, rows = belated.Model("dogd", **settings), [], payments.to_dicts()
    kinds = [*enumerate(["t", "known", "blocked"])]
    events = [(r[at], kind, r["id"]) for r in rows for kind, at in kinds if r[at] is not None]
    for time, kind, id in sorted(events):
        if kind == 0:
            features = {name: rows[id][name] for name in ("noise", "weak", "strong")}
            answers.append(model.observe(id, features, time).proba[1])
        elif kind == 1:
            model.label(id, rows[id]["label"], time)
        else:
            model.censor(id, time)
    if censor_log:
        moved = ["label", "known", *(["blocked"] if censor_log == "labels" else [])]
        payments, settings["labels"] = payments.drop(moved), payments["id", *moved]
    page = report_on(tmp_path, payments, id="id", **TIMES, **settings)
    assert page.result.predictions["p_1"].to_list() == answers
    assert page.result.models["dogd"].stats() | {"schema": None} == model.stats()

    # The report keeps tallies of its own, which must be of the same rows.
    is_censored = [
        r["blocked"] is not None and not (r["known"] is not None and r["known"] <= r["blocked"])
        for r in rows
    ]
    assert model.stats()["censored"] == sum(is_censored) > 100
    label = [0 if row["known"] is None else row["label"] for row in rows]
    losses = -np.log(np.where(label, answers, 1 - np.array(answers)))
    shown = float(page["cost"].line("dogd")[0])
    assert shown == pytest.approx(losses[~np.array(is_censored)].mean(), abs=1e-4)


def test_a_simulated_label_after_the_censoring_is_as_good_as_none(payments):
    frame = payments.drop("known", "id").with_columns(blocked=pl.col("blocked") + 1)
    is_lost = (pl.col("blocked") < pl.col("t") + 4).fill_null(False)
    blanked = frame.with_columns(label=pl.when(~is_lost).then("label"))
    options = {"event_time": "t", "censor_time": "blocked", "delay": 4, "learner": "dogd"}
    one, other = (belated.replay(its, **options) for its in (frame, blanked))
    assert_frame_equal(one.predictions.drop("label"), other.predictions.drop("label"))
    assert one.metrics["dogd"]["stats"]["completed"] == frame.filter(~is_lost).height < 550


def test_a_zero_that_stands_for_never_gets_a_warning():
    frame = pl.DataFrame({"t": [5, 6], "blocked": [0, 6], "label": ["a", "b"]})
    with pytest.warns(belated.InputWarning, match="1 of 2 rows has a censor time before"):
        belated.replay(frame, event_time="t", censor_time="blocked", learner="dogd")


def test_censoring_blocked_payments_keeps_the_rate_of_risky_ones_true():
    rng, rows = np.random.default_rng(0), 30_000
    x, t = rng.normal(size=(3, rows)), np.arange(rows, dtype=float)
    risk = 1 / (1 + np.exp(3.5 - 1.5 * x[0] - 0.5 * x[1]))
    is_risky = risk > np.quantile(risk, 0.9)
    is_blocked = is_risky & (rng.random(rows) < 0.5)
    is_reported = (rng.random(rows) < risk) & ~is_blocked
    frame = pl.DataFrame({"a": x[0], "b": x[1], "c": x[2], "t": t}).with_columns(
        label=pl.when(pl.Series(is_reported)).then(pl.lit("fraud")),
        known=t + rng.uniform(0, 1500, rows),
        blocked=pl.when(pl.Series(is_blocked)).then("t"),
    )
    settings = {"timeout": 2000, "default_label": "ok", "classes": ["ok", "fraud"]}
    judged = is_risky & (t > rows / 2)

    def share_of_truth(**options):
        result = belated.replay(frame, **TIMES | options, **settings)
        return result.predictions["p_fraud"].to_numpy()[judged].mean() / risk[judged].mean()

    assert share_of_truth() == pytest.approx(1, abs=0.2)
    assert share_of_truth(censor_time=None, ignore="blocked") < 0.8

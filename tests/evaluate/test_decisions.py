"""A baseline, slices, a review budget and costs, against scikit-learn on the predictions."""

import json
from datetime import date

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn import metrics as sk
from typer.testing import CliRunner

import belated
from belated import BelatedError, InputWarning, replay
from belated.cli import app
from belated.evaluate.decisions.options import Cost
from tests.evaluate.payments import ASKED, DAY, TIMES, payments

pytestmark = pytest.mark.filterwarnings("ignore:The class .* has no label time")
ROW = pl.int_range(pl.len())


def of_dogd(result):
    return result.decisions["learners"]["dogd"]


def expected(lines, chance, prefix):
    truth, weight = lines["scored_as"] == "fraud", {"sample_weight": lines["weight"]}
    figures = {
        "log_loss": sk.log_loss(truth, lines[chance].clip(1e-6, 1 - 1e-6), **weight),
        "brier": sk.brier_score_loss(truth, lines[chance], **weight),
        "accuracy": sk.accuracy_score(truth, lines[chance] > 0.5, **weight),
        "auc": sk.roc_auc_score(truth, lines[chance], **weight),
        "average_precision": sk.average_precision_score(truth, lines[chance], **weight),
    }
    gain = np.where(truth, lines["amount"], -5) * lines["weight"].to_numpy()
    for end in ("", "_by_cost"):
        flags = lines[f"{prefix}flagged{end}"]
        figures |= {
            f"flagged{end}": flags.sum(),
            f"share_flagged{end}": flags.mean(),
            f"precision{end}": sk.precision_score(truth, flags, **weight),
            f"recall{end}": sk.recall_score(truth, flags, **weight),
            f"saved{end}": gain[flags].sum(),
        }
    return pytest.approx(figures, rel=1e-5)


def test_every_figure_equals_scikit_learns_on_the_predictions_file(tmp_path):
    frame = payments().with_columns(
        old=pl.when(ROW % 10 > 0).then("old"),
        country=pl.when(ROW % 7 > 0).then("country"),
        w=1.0 + ROW % 3,
    )
    result = replay(frame, **TIMES, **ASKED, weight="w", predictions=tmp_path / "out.csv")
    mature, found = pl.read_csv(tmp_path / "out.csv").filter("mature"), of_dogd(result)
    lines = mature.drop_nulls("baseline")
    assert mature.height == result.metrics["dogd"]["mature"] < result.metrics["dogd"]["scored"]
    assert (found["rows"], found["rows_without_baseline"]) == (len(lines), len(mature) - len(lines))
    slices = {it["value"]: it for it in found["slices"]["country"]}
    assert {*slices} == {"DE", "FR", "US", None}
    parts = [(slices[value], part) for (value,), part in lines.group_by("country")]
    for line, part in [(found, lines), *parts]:
        assert line["model"] == expected(part, "p_fraud", "")
        assert line["baseline"] == expected(part, "baseline", "baseline_")
        for key, gap in line["difference"].items():
            assert gap["estimate"] == pytest.approx(line["model"][key] - line["baseline"][key])
            assert gap["low"] <= gap["estimate"] <= gap["high"]
    assert found["verdict"] == "better"
    assert "old" not in result.metrics["dogd"]["stats"]["schema"]["features"]
    assert {"country", "amount"} <= {*result.metrics["dogd"]["stats"]["schema"]["features"]}


@pytest.mark.parametrize(
    "options",
    [
        TIMES | {"timeout": "5d", "default_label": "ok", "label_rate": 0.5},
        TIMES | {"timeout": "2d", "default_label": "ok"},
        {"learner": "dogd", "ignore": ["id", "time", "known"], "delay": "fraud=exp:300;20"},
        {"learner": "dogd", "ignore": ["id", "time", "known"], "delay": "ok=never;50"}
        | {"timeout": 300, "default_label": "ok"},
    ],
)
def test_the_mature_rows_are_those_of_the_metrics_and_nothing_else_changes(options):
    plain, sliced = (replay(payments(), **options, **more) for more in ({}, {"slice": "country"}))
    found, metrics = of_dogd(sliced), plain.metrics["dogd"]
    assert found["rows"] == metrics["mature"] > 0
    for key in ("log_loss", "brier", "accuracy"):
        assert found["model"][key] == pytest.approx(metrics[key])
    assert (sliced.metrics, plain.decisions) == (plain.metrics, {})
    assert_frame_equal(sliced.predictions[:, : plain.predictions.width], plain.predictions)


@pytest.mark.parametrize(("budget", "share"), [("5%", 0.05), ("3/d", 0.03)])
def test_a_threshold_is_the_one_that_stats_gave_and_no_later_row_changes_it(budget, share):
    frame, options = payments().drop("old"), TIMES | {"review_budget": budget}
    lines = replay(frame, **options).predictions
    early = replay(frame[:2560], **options)
    assert_frame_equal(
        early.predictions["threshold", "flagged"], lines[:2560]["threshold", "flagged"]
    )
    assert early.models["dogd"].stats(budget)["thresholds"][budget] == lines["threshold"][2560]
    assert lines["flagged"].equals((lines["p_fraud"] > lines["threshold"]).fill_null(False))
    assert lines["flagged"][2000:].mean() == pytest.approx(share, rel=0.3)


def test_the_interval_allows_for_a_gap_that_comes_and_goes():
    """The baseline is the model's equal, but for spells in which it is much better or worse."""
    frame = payments().with_columns(known="time")
    chance = replay(frame.drop("old"), **TIMES).predictions["p_fraud"].clip(0.01, 0.99)
    truth = (frame["label"] == "fraud").cast(pl.Float64)
    luck = pl.Series(np.random.default_rng(3).choice([-0.3, 0.3], 10).repeat(600))
    old = (chance + luck * (truth - chance) * 4 * chance * (1 - chance)).clip(0.001, 0.999)
    result = replay(frame.with_columns(old=old), **TIMES, baseline="old")
    lines, gap = result.predictions.filter("mature"), of_dogd(result)["difference"]["brier"]
    is_fraud = lines["scored_as"] == "fraud"
    by_row = (lines["p_fraud"] - is_fraud) ** 2 - (lines["baseline"] - is_fraud) ** 2
    assert gap["high"] - gap["estimate"] > 2 * 1.96 * by_row.std() / len(by_row) ** 0.5


@pytest.mark.parametrize(
    ("old", "kind", "figures"),
    [
        (pl.col("old") * 1000, "score", {"auc", "average_precision"}),
        (pl.col("old") > 0.25, "class", {"accuracy", "sensitivity"}),
        (
            pl.when(pl.col("old") > 0.25).then(pl.lit("FRAUD")).otherwise(pl.lit("ok")),
            "class",
            {"accuracy", "sensitivity"},
        ),
    ],
)
def test_each_kind_of_baseline_has_the_figures_that_it_can(old, kind, figures):
    frame = payments(3000)
    result = replay(frame.with_columns(old=old), **TIMES, baseline="old", review_budget="5%")
    found, lines = of_dogd(result)["baseline"], result.predictions
    assert result.decisions["baseline"]["kind"] == kind
    assert {*found} == figures | {"flagged", "share_flagged", "precision", "recall"}
    if kind == "class":
        assert lines["baseline_flagged"].equals(frame["old"] > 0.25)
        lines = lines.filter("mature")
        assert found["accuracy"] == pytest.approx((lines["baseline"] == lines["scored_as"]).mean())


@pytest.mark.parametrize("old", [1 - pl.col("old"), pl.col("old") < 0.25])
def test_a_baseline_for_the_other_class_is_not_beaten_in_silence(old):
    with pytest.warns(InputWarning, match="ranks the rows backwards.*higher for 'fraud'"):
        result = replay(payments(3000).with_columns(old=old), **TIMES, baseline="old")
    assert of_dogd(result)["verdict"] == "reversed"


def test_one_class_has_no_figures():
    result = replay(payments(300).with_columns(label=pl.lit("ok")), **TIMES, slice="country")
    assert (of_dogd(result)["rows"], of_dogd(result)["model"]["log_loss"]) == (0, None)


def test_a_cost_that_only_frauds_have_is_a_leak():
    frame = payments(1500).with_columns(loss=pl.when(label="fraud").then("amount"))
    with pytest.warns(InputWarning) as caught:
        replay(frame, **TIMES, ignore="loss", cost={"missed": "loss", "false_alarm": 1})
    notes = " ".join(str(it.message) for it in caught)
    assert "uses the label" in notes
    assert "'loss' is missing or negative in" in notes


def test_three_classes_take_a_class_and_refuse_a_number_or_a_budget():
    frame = payments(1500).with_columns(label="country", guess=pl.col("country").shift(1))
    options = TIMES | {"ignore": "country", "slice": "country"}
    result = replay(frame, **options, baseline="guess")
    lines = result.predictions.filter("mature").drop_nulls("baseline")
    assert of_dogd(result)["baseline"] == {"accuracy": (lines["baseline"] == lines["label"]).mean()}
    with pytest.raises(BelatedError, match="only for one class of two"):
        replay(frame, **options, baseline="old")
    with pytest.raises(BelatedError, match="needs two classes"):
        replay(frame, **options, review_budget="1%")


def test_a_regression():
    frame = payments(3000).with_columns(label=(pl.col("seen") + 2 * pl.col("unseen")).clip(0))
    result = replay(frame, **TIMES, **ASKED | {"cost": None}, task="regression")
    found, mature = of_dogd(result), result.predictions.filter("mature")
    assert (found["rows"], found["verdict"]) == (result.metrics["dogd"]["mature"], "better")
    german = next(it for it in found["slices"]["country"] if it["value"] == "DE")
    for line, lines in ((found, mature), (german, mature.filter(country="DE"))):
        for side, column, flag in (("model", "value", ""), ("baseline", "baseline", "baseline_")):
            truth, flags = lines["scored_as"], lines[f"{flag}flagged"]
            assert line[side] == pytest.approx(
                {
                    "mae": sk.mean_absolute_error(truth, lines[column]),
                    "rmse": sk.root_mean_squared_error(truth, lines[column]),
                    "flagged": flags.sum(),
                    "share_flagged": flags.mean(),
                    "mean_flagged": truth.filter(flags).mean(),
                    "captured": truth.filter(flags).sum() / truth.sum(),
                }
            )


def test_a_duration_allows_for_censoring_as_its_metrics_do():
    frame, rng = payments(3000).drop("label"), np.random.default_rng(1)
    lasts = rng.exponential(DAY * np.exp(-frame["unseen"] - frame["seen"] / 2))
    lost = rng.exponential(3 * DAY, 3000)
    frame = frame.with_columns(
        known=pl.when(pl.col("time") + lasts < pl.col("time").max()).then(pl.col("time") + lasts),
        lost=pl.when(pl.col("time") + lost < pl.col("time").max()).then(pl.col("time") + lost),
        old=DAY * (-pl.col("seen")).exp(),
    )
    options = TIMES | {"task": "duration", "learner": "auto", "censor_time": "lost"}
    result = replay(frame, **options, **ASKED, within="1d")
    found, lines = result.decisions["learners"]["auto"], result.predictions.filter("mature")
    metrics, known = result.metrics["auto"], lines.drop_nulls("scored_as")
    assert (result.decisions["baseline"]["kind"], found["verdict"]) == ("duration", "better")
    assert found["rows"] == metrics["mature"] > known.height
    assert found["model"]["brier"] == pytest.approx(metrics["brier"], rel=1e-5)
    assert found["model"]["concordance"] == pytest.approx(metrics["concordance"], abs=0.005)
    truth, weight = known["scored_as"], {"sample_weight": known["weight"]}
    assert found["model"]["recall"] == pytest.approx(
        sk.recall_score(truth, known["flagged"], **weight)
    )
    assert found["baseline"]["auc"] == pytest.approx(
        sk.roc_auc_score(truth, -known["baseline"], **weight)
    )
    plain = replay(frame, **options, baseline="old").decisions["learners"]["auto"]
    assert plain["baseline"] == {
        "concordance": pytest.approx(found["baseline"]["concordance"], abs=0.01)
    }


@pytest.mark.parametrize("form", ["csv", "jsonl", "two logs", "events"])
def test_files_logs_and_the_disk_give_the_same(form, tmp_path, shrink):
    frame = payments(900).with_columns(old=pl.when(ROW > 30).then(pl.col("old").round(1)))
    asked = ASKED | {"keep": "seen", "learner": ["dogd", "dogd:step=0.5"], "review_budget": "20/d"}
    whole = replay(frame, **TIMES | asked)
    options, path = TIMES | asked, tmp_path / f"rows.{'csv' if form == 'csv' else 'jsonl'}"
    if form == "two logs":
        frame.select("id", "known", "label").write_csv(tmp_path / "labels.csv")
        frame, options = frame.drop("known", "label"), options | {"labels": tmp_path / "labels.csv"}
    elif form == "events":
        features = pl.struct("seen", "unseen", "amount", "country")
        rows = frame.select("id", "time", "old", features=features)
        labels = frame.select("id", "label", time="known").drop_nulls()
        frame = pl.concat([rows, labels], how="diagonal").sort("time", maintain_order=True)
        options = asked
    frame.write_csv(path) if form == "csv" else frame.write_ndjson(path)
    shrink(scale=4)  # the first chunk still has no baseline
    cut = replay(path, **options, predictions=tmp_path / "out.parquet", keep_predictions=False)
    lines = pl.read_parquet(tmp_path / "out.parquet")
    assert_frame_equal(lines.drop("row", "label"), whole.predictions.drop("row", "label"))
    assert cut.predictions.schema == lines.schema
    rounded = (
        json.loads(json.dumps(it.decisions), parse_float=lambda text: round(float(text), 7))
        for it in (cut, whole)
    )
    assert next(rounded) == next(rounded)


@pytest.mark.filterwarnings("ignore::belated.InputWarning")
def test_kept_columns_follow_the_released_ones_and_keep_their_types(write, tmp_path):
    rows = [f"00{n},{n},=cmd({n}),{n}.50,x,{'' if n == 2 else n},{n % 2}" for n in range(4)]
    path = write("\n".join(["p_id,n,^a$,price,row,ready,label", *rows]))
    kept = ["n", "^a$", "Price", "row", "N", "p_id"]
    options = {
        "id": "p_id",
        "keep": kept,
        "event_time": "ready",
        "skip_untimed": True,
        "slice": "row",
    }
    lines = replay(path, learner="dogd", **options, predictions=tmp_path / "out.csv").predictions
    assert lines.columns[:6] == ["row", "learner", "prediction", "label", "p_0", "p_1"]
    assert lines.columns[6:11] == ["input_p_id", "N", "input_^a$", "Price", "input_row"]
    assert lines.row(2)[6:] == ("002", 2, "=cmd(2)", 2.5, "x", False, None, 0.0)  # it never came
    assert "'=cmd(1)" in (tmp_path / "out.csv").read_text()
    typed = pl.DataFrame({"key": [7, 8], "day": [date(2025, 1, 1), None], "label": [0, 1]})
    found = replay(typed, id="key", keep="day", learner="dogd").predictions
    assert_frame_equal(found["key", "day"], typed["key", "day"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"baseline": "olde"}, "no column 'olde' for --baseline. Did you mean 'old'"),
        ({"slice": "land"}, "no column 'land' for --slice"),
        ({"keep": ["seen", "sen"]}, "no column 'sen' for --keep"),
        ({"cost": "missed=sum,false-alarm=1"}, "no column 'sum' for --cost"),
        ({"slice": "id"}, "up to 100 values.*--keep 'id'"),
        ({"baseline": "country"}, "is not one of the classes"),
        ({"baseline": "label"}, "names the label"),
        ({"cost": "missed=country,false-alarm=1"}, "is no number"),
        ({"cost": "missed=amount"}, "missed=amount,false-alarm=5"),
        ({"cost": "missed=-1,false-alarm=1"}, "from 0 up"),
        ({"review_budget": "200"}, 'such as "200/d"'),
        ({"review_budget": "2/d", "event_time": None, "label_time": None}, "clock counts rows"),
        ({"cost": "missed=1,false-alarm=1", "task": "regression"}, "regression does not have"),
        ({"review_budget": "1%", "task": "duration"}, "--within"),
    ],
)
def test_a_mistake_is_refused_before_any_row_is_delivered(options, message, delivered):
    with pytest.raises(belated.BelatedError, match=message):
        replay(payments(300), **TIMES | options)
    assert not delivered


def test_a_cost_is_a_number_whatever_space_surrounds_it():
    assert Cost.parse("missed=\x1d9\xa0,false-alarm=\t5 ") == (9.0, 5.0)


def test_the_command_prints_tables_and_json(tmp_path):
    frame = payments(2000).with_columns(pl.col("country").replace("US", "\x1b[31mUS"))
    frame.write_csv(tmp_path / "rows.csv")
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in (TIMES | ASKED).items()]
    command = ["replay", str(tmp_path / "rows.csv"), *flags]
    found = json.loads(CliRunner().invoke(app, [*command, "--json"]).stdout)["decisions"]
    text, model = CliRunner().invoke(app, command).stdout, found["learners"]["dogd"]["model"]
    assert found["cost"] == {"missed": "amount", "false_alarm": 5.0}
    assert f" dogd has log loss {model['log_loss']:.4f} against" in text
    assert f"{model['precision']:.1%} precision and {model['recall']:.1%} recall" in text
    assert f"saves {model['saved']:.4g} against doing nothing" in text
    assert "up to 2023-" in text  # the times are seconds since 1970
    assert "\x1b" not in text


@pytest.mark.filterwarnings("ignore::belated.InputWarning")
def test_a_files_slices_are_read_as_its_categories_are(write):
    cells = ["Caf\u00e9", " Cafe\u0301 ", "Bar", "Bar\u00a0", " ", ""]
    rows = "".join(f"{at % 5},{cells[at % 6]},{at % 2}\n" for at in range(120))
    result = replay(write(f"x,shop,label\n{rows}"), learner="dogd", slice="shop")
    lines = result.decisions["learners"]["dogd"]["slices"]["shop"]
    assert {line["value"] for line in lines} == {"Caf\u00e9", "Bar", None}
    assert result.predictions["shop"].n_unique() == 3

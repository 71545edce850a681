"""Comparisons that would mislead: with an unfair baseline, and when pending rows are sampled."""

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import recall_score

from belated import replay
from belated.cli.summary import print_replay
from belated.evaluate.decisions.ranking import Figure
from belated.evaluate.decisions.scorecard import compare
from belated.evaluate.report.intervals import Runs
from tests.evaluate.payments import ASKED, DAY, TIMES, payments
from tests.evaluate.report.pages import report_on

pytestmark = [
    pytest.mark.filterwarnings(f"ignore::belated.{name}Warning")
    for name in ("Input", "Health", "Budget")
]
ROW = pl.int_range(pl.len())
TRUE = 1 / (1 + (3 - pl.col("seen") - 2 * pl.col("unseen")).exp())  # the chance of a fraud
SPEND = {"label": pl.col("amount") + 5 * pl.col("seen")}


@pytest.mark.parametrize(
    ("columns", "options", "note"),
    [
        ({"old": pl.when(ROW % 4 > 0).then(TRUE).otherwise(-1)}, {}, "has the value -1,"),
        ({"old": pl.when(ROW != 7).then(TRUE).otherwise(999)}, {}, "has the value 999,"),
        ({"old": pl.when(ROW % 9 > 0).then(TRUE * 1000).otherwise(-9)}, {}, "has the value -9,"),
        ({"known": pl.when(TRUE < 0.6).then("known")}, {}, "100% have no outcome, against 2%"),
        ({"known": pl.when(TRUE > 0.08).then("known")}, {}, "highest, 0% have no outcome"),
        ({"old": TRUE**0.25}, {}, "not calibrated"),
        (SPEND | {"old": pl.col("amount") * 100}, {"task": "regression"}, "the label's unit"),
        ({}, {}, None),
        ({}, {"label_rate": 0.5}, None),
        ({"old": TRUE.log()}, {}, None),
        ({"old": pl.when(ROW % 4 > 0).then(TRUE).otherwise(-1)}, {"missing": {"old": -1}}, None),
        (SPEND | {"old": "amount"}, {"task": "regression"}, None),
        ({"label": "seen", "old": 0.01 * pl.col("unseen")}, {"task": "regression"}, None),
    ],
)
def test_an_unfair_baseline_gets_a_warning_and_a_fair_one_none(columns, options, note):
    frame = payments(3000).with_columns(**{"old": TRUE} | columns)
    notes = replay(frame, **TIMES, **options, baseline="old").decisions["notes"]
    assert [note in it for it in notes] == [True] if note else notes == [], notes


def test_a_rule_that_catches_more_is_not_beaten_by_accuracy_alone():
    result = replay(payments().with_columns(old=TRUE > 0.2), **TIMES, baseline="old")
    found, lines = result.decisions["learners"]["dogd"], result.predictions.filter("mature")
    assert found["difference"]["accuracy"]["low"] > 0
    assert found["verdict"] == "mixed"
    for side, column in (("model", "prediction"), ("baseline", "baseline")):
        recall = recall_score(lines["scored_as"], lines[column], pos_label="fraud")
        assert found[side]["sensitivity"] == pytest.approx(recall)


def test_a_clearly_lower_auc_is_worse_although_the_log_losses_are_level():
    def side(**means):
        return {key: Figure(it.mean(), Runs(it, np.ones(20))) for key, it in means.items()}

    level, noise = np.full(20, 0.8), np.tile([0.01, -0.01], 10)
    model, old = side(log_loss=level + noise, auc=level - 0.1), side(log_loss=level, auc=level)
    assert compare(model, old, np.ones(20), ("log_loss", "auc"))["verdict"] == "worse"


def test_the_answer_starts_with_the_gap_that_it_goes_by_and_says_what_to_flag(tmp_path):
    page = report_on(tmp_path, payments(), **TIMES, **ASKED)
    gap = page.result.decisions["learners"]["dogd"]["difference"]["log_loss"]
    later = gap["after_cold_start"]
    assert later["estimate"] < 0 < gap["estimate"]
    assert page["baseline"].answer.startswith(
        f"Yes: after a cold start of {later['skipped_rows']} rows, the log loss of dogd is "
        f"{-later['estimate']:.4f} below that of old; with those rows, dogd has"
    )
    threshold = page.result.models["dogd"].stats()["thresholds"]["5%"]
    assert page["threshold"].answer.endswith(f"flag above {threshold:.6g}.")
    assert "A positive is fraud." in page["threshold"].text


def test_ids_and_slices_that_are_equal_as_numbers_stay_apart(tmp_path):
    frame = payments(900).with_columns(
        id=pl.format("{}.{}", ROW // 20, ROW % 20 + 1),
        version=pl.Series(["1.1", "1.10", "2.0"] * 300),
        country=pl.Series(["", " ", None] * 300),
    )
    frame.write_csv(path := tmp_path / "rows.csv")
    page = report_on(tmp_path, path, **TIMES, slice=["version", "country"])
    assert page.result.predictions["id"].equals(frame["id"])
    values = {line[0] for line in page["slices"].lines} - {"version", "country"}
    assert values == {"1.1", "1.10", "2.0", "(missing)"}  # a blank cell is missing


def slow_payments():
    known = pl.col("time") + pl.when(label="ok").then(30 * DAY).otherwise(20 * DAY)
    return payments(20_000).with_columns(known=pl.when(known < pl.col("time").max()).then(known))


def test_with_a_sample_of_the_pending_rows_decisions_are_exact_and_metrics_are_near(
    tmp_path, capsys
):
    frame, options = slow_payments(), TIMES | ASKED | {"classes": ["ok", "fraud"]}
    page, roomy = report_on(tmp_path, frame, **options, memory="400KB"), replay(frame, **options)
    metrics = page.result.metrics["dogd"]
    found, whole = (it.decisions["learners"]["dogd"] for it in (page.result, roomy))
    assert found["rows"] == whole["rows"] > 2 * metrics["mature"]
    assert found["baseline"] == pytest.approx(whole["baseline"])
    assert metrics["log_loss"] == pytest.approx(found["model"]["log_loss"], rel=0.05)

    assert "estimates from a weighted random sample" in page["learner"].text
    assert "were scored. If those differ" not in page["learner"].text
    pending = int(page["waits"].answer.split("about ")[1].split()[0].replace(",", ""))
    assert pending == pytest.approx(roomy.metrics["dogd"]["stats"]["pending"], rel=0.15)
    assert "lost for lack of memory" in page["cost"].text
    for result in (page.result, roomy):
        print_replay(result)
        text = capsys.readouterr().out
        assert ("estimates from a weighted sample" in text) == (result is not roomy)
        assert ("memory for all" in text) == (result is not roomy)


def test_a_durations_rows_that_did_not_fit_are_not_called_censored(tmp_path):
    frame = slow_payments()[:8000].drop("label")
    page = report_on(tmp_path, frame, **TIMES | {"learner": "auto"}, task="duration", memory="2MB")
    assert page.result.metrics["auto"]["stats"]["evicted"] > 1000
    assert "| 0 censored, in the sample" in page["top"].text
    assert "estimates from a weighted random sample" in page["learner"].text

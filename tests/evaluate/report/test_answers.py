"""Each of the report's answers, on a stream whose truth was planted."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

import belated
from belated.evaluate.report.scoring import OF_CLASSES
from tests.evaluate.report.pages import drifting, planted, report_on

SLUGGISH, RASH = "dogd:step=0.0005", "dogd:step=30"


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    folder = tmp_path_factory.mktemp("planted")
    return report_on(folder, planted(), [SLUGGISH, "dogd"], delay={0: 200, 1: 20})


def test_the_questions_come_in_order_and_each_answer_is_one_sentence(page):
    order = [
        "learner",
        "health",
        "history",
        "waits",
        "cost",
        "calibration",
        "presence",
        "importance",
    ]
    assert [*page.sections] == ["top", *order]
    for name in order:
        assert page[name].answer.endswith(".")
        assert ". " not in page[name].answer


def test_the_better_learner_is_named_with_its_lead(page):
    best, other = (page.result.metrics[name]["log_loss"] for name in ("dogd", SLUGGISH))
    assert page["learner"].answer.startswith(f"Use dogd: its log loss is {1 - best / other:.1%} ")


def test_the_figures_are_those_of_the_metrics(page):
    metrics = page.result.metrics
    majority = metrics["dogd"]["baselines"]["majority"]
    for name, figures in {**metrics, "(majority class)": majority}.items():
        shown = [cell.partition(" | ")[0] for cell in page["learner"].line(name)]
        assert shown == [
            f"{figures[key]:.4f}" if key in figures else "-" for key in OF_CLASSES.figures
        ]
    low, high = map(float, page["learner"].line("dogd")[0].partition(" | ")[2].split(" to "))
    assert (low + high) / 2 == pytest.approx(metrics["dogd"]["log_loss"], abs=1e-4)
    assert page["cost"].line("dogd")[0] == f"{metrics['dogd']['log_loss']:.4f}"
    drawn = page["history"].charts[0]["series"][0]["windows"]
    assert [w["log_loss"] for w in drawn] == [w["log_loss"] for w in metrics["dogd"]["over_time"]]


def test_a_lead_within_the_noise_is_called_so(tmp_path):
    page = report_on(tmp_path, planted(1000), ["dogd:step=0.15", "dogd:step=0.02"])
    assert "within the noise (95% interval \u2212" in page["learner"].answer


def test_a_lead_that_is_sure_but_tiny_is_called_so(tmp_path):
    page = report_on(tmp_path, planted(), ["dogd:step=0.1", "dogd:step=0.1001"])
    assert page["learner"].answer.startswith("It hardly matters")


def test_a_cold_start_is_told_apart_from_noise(tmp_path):
    """Until the first time-outs, only one class is ever heard of."""
    options = {"delay": {0: "never", 1: "exp:500"}, "timeout": 3000, "default_label": 0}
    page = report_on(tmp_path, planted(20_000), ["auto", "dogd"], **options)
    assert page["learner"].answer.endswith("over dogd is owed to the cold start.")
    assert page["cost"].answer.startswith("After a cold start in the first 6,667 rows, no cost can")


def test_no_learner_is_advised_when_a_baseline_is_better(tmp_path):
    frame = planted().with_columns(label=pl.int_range(pl.len()) // 500 % 2)
    answer = report_on(tmp_path, frame)["learner"].answer
    assert answer.startswith("No learner beats the last label baseline")


def test_a_bad_spell_is_dated(tmp_path):
    times = [datetime(2024, 1, 1) + timedelta(hours=row) for row in range(6000)]
    is_spell = pl.int_range(pl.len()).is_between(4096, 4351)
    frame = planted(time=times).with_columns(label=pl.col("label") ^ is_spell.cast(pl.Int64))
    page = report_on(tmp_path, frame, event_time="time")
    assert page["history"].answer.endswith("from row 4,096 (19 Jun 2024).")
    assert page["history"].charts[0]["x"]["unit"] == "date"
    assert "1 Jan 2024 to 6 Sep 2024" in page["top"].text


def test_fixed_delays_read_exactly_for_each_class(page):
    assert "median of 200 rows for class 0 against 20 rows for class 1" in page["waits"].answer
    ones = planted()["label"].sum()
    assert page["waits"].line("1") == [f"{ones:,}", "20 rows", "20 rows", "20 rows"]


def test_drawn_delays_and_lost_labels_are_counted(tmp_path):
    frame = planted(time=[datetime(2024, 1, 1) + timedelta(minutes=row) for row in range(6000)])
    page = report_on(
        tmp_path, frame, event_time="time", delay="exp:10h", timeout="20h", label_rate=0.9
    )
    _, median, slow, _, _ = page["waits"].line("0")
    assert float(median.removesuffix(" h")) == pytest.approx(10 * np.log(2), rel=0.1)
    assert float(slow.removesuffix(" h")) == pytest.approx(10 * np.log(10), rel=0.1)
    never = sum(int(page["waits"].line(label)[-1]) for label in "01")
    assert never == pytest.approx(600, abs=80)
    metrics = page.result.metrics["dogd"]
    assert f"{metrics['stats']['expired']:,} were lost" in page["waits"].answer
    assert f"same {metrics['scored']:,} rows" in page["cost"].text


def test_the_cost_of_delay_is_the_gap_to_a_replay_with_none(tmp_path):
    page = report_on(tmp_path, drifting(), "dogd:step=0.5", delay=400)
    (late,) = page.result.metrics.values()
    prompt = belated.replay(drifting(), learner="dogd:step=0.5").predictions
    truth = pl.when(pl.col("label") == 1).then("p_1").otherwise("p_0")
    same_rows = prompt.tail(late["scored"]).select(-truth.clip(1e-6).log().mean()).item()
    assert page["cost"].line("dogd:step=0.5")[:2] == [f"{late['log_loss']:.4f}", f"{same_rows:.4f}"]
    assert page["cost"].answer.startswith("Instant labels would cut")
    assert same_rows < 0.7 * late["log_loss"]


def test_the_twin_is_scored_on_the_rows_that_did_not_expire(tmp_path):
    page = report_on(tmp_path, planted(600), delay="exp:80", timeout=50)
    metrics = page.result.metrics["dogd"]
    assert f"same {metrics['scored']:,} rows" in page["cost"].text
    assert page["cost"].line("dogd")[0] == f"{metrics['log_loss']:.4f}"


def test_no_delay_costs_nothing(tmp_path):
    page = report_on(tmp_path, planted(1000))
    assert page["cost"].answer == "Nothing, because no label is late."
    assert page["waits"].answer.startswith("No label comes later than its row")


def test_the_twin_hears_a_default_label_at_once(tmp_path):
    options = {"delay": {0: "never", 1: 300}, "timeout": 600, "default_label": 0}
    page = report_on(tmp_path, planted(), **options)
    prompt = belated.replay(planted(), learner="dogd").metrics["dogd"]["log_loss"]
    assert float(page["cost"].line("dogd")[1]) == pytest.approx(prompt, abs=0.01)


def test_the_twin_gains_nothing_from_a_row_that_comes_twice(tmp_path):
    rng = np.random.default_rng(0)
    once = pl.DataFrame({"id": range(2000), "label": rng.integers(2, size=2000)})
    once = once.with_columns(mark=pl.format("m{}", "id"), time=pl.col("id"), x=pl.lit(1.0))
    twice = pl.concat([once, once.with_columns(pl.col("time") + 150, x=pl.lit(2.0))])
    labels = once.select("id", "label", pl.col("time") + 300)
    options = {"id": "id", "event_time": "time", "labels": labels}
    with pytest.warns(UserWarning, match="share an id"):
        page = report_on(tmp_path, twice.drop("label"), "dogd:step=0.5", **options)
    assert "share an id" in page["top"].text
    (metrics,) = page.result.metrics.values()
    assert f"same {metrics['scored']:,} rows" in page["cost"].text
    assert float(page["cost"].line("dogd:step=0.5")[1]) > 0.69


@pytest.mark.parametrize(("learner", "verdict"), [("dogd", "Yes"), (RASH, "No"), (SLUGGISH, "No")])
def test_calibration_is_judged(tmp_path, learner, verdict):
    page = report_on(tmp_path, planted(20_000), learner)
    assert page["calibration"].answer.startswith(f"{verdict}:")


@pytest.mark.parametrize("names", [("fraud", "ok"), ("ok", "fraud")])
def test_calibration_is_of_the_rarer_word_whichever_came_first(tmp_path, names):
    label = pl.when(pl.col("strong") > 1).then(pl.lit("fraud")).otherwise(pl.lit("ok"))
    frame = planted().with_columns(label=label)
    frame[0, "label"], frame[1, "label"] = names
    page = report_on(tmp_path, frame)
    scored = page.result.predictions.tail(-1)
    predicted, was = scored["p_fraud"].mean(), (scored["label"] == "fraud").mean()
    assert "class fraud" in page["calibration"].answer
    assert page["calibration"].line("dogd")[:2] == [f"{predicted:.1%}", f"{was:.1%}"]


def test_with_many_classes_calibration_is_of_the_likeliest(tmp_path):
    frame = planted().with_columns(label=pl.col("label") + 2 * (pl.col("weak") > 0))
    page = report_on(tmp_path, frame)
    assert "the likeliest class" in page["calibration"].answer
    assert page["calibration"].line("dogd")[1] == f"{page.result.metrics['dogd']['accuracy']:.1%}"


def test_features_that_come_go_and_pause_are_found_and_rare_ones_are_not(tmp_path):
    row, rng = np.arange(6000), np.random.default_rng(1)
    frame = planted(
        new=np.where(row >= 3456, 1.0, np.nan),
        old=pl.Series([("a" if at < 4321 else None) for at in row]),
        flaky=np.where((row < 1200) | (row >= 1800), 1.0, np.nan),
        **{f"rare{n}": np.where(rng.random(6000) < 0.003, 1.0, np.nan) for n in range(40)},
    )
    section = report_on(tmp_path, frame)["presence"]
    assert (
        section.answer
        == "new came at row 3,456; old went at row 4,321; flaky paused and came back."
    )
    assert section.line("row 1,200") == ["paused | until row 1,800", "flaky"]
    strips = {strip["name"]: strip["shares"] for strip in section.charts[0]["strips"]}
    assert strips["flaky"] == [1] * 20 + [0] * 10 + [1] * 70


def test_steady_features_are_called_so(page):
    assert page["presence"].answer == "None: all 3 features were there in every row."


def importances(page):
    return {bar["name"]: bar["value"] for bar in page["importance"].charts[0]["views"][0]["bars"]}


def test_the_features_that_matter_are_ranked(page):
    assert page["importance"].answer.startswith("dogd relies most on strong")
    assert page["importance"].answer.endswith("and then on weak.")
    assert importances(page)["noise"] < 0.05 * importances(page)["strong"]


def test_a_feature_that_only_names_the_row_does_not_matter(tmp_path):
    """It would, if what was learned of it from the row itself counted."""
    frame = planted(serial=[f"s{row}" for row in range(6000)])
    page = report_on(tmp_path, frame, "dogd:step=2")
    assert importances(page).get("serial", 0) < 0.1 * importances(page)["strong"]


def test_a_category_that_changes_slowly_still_matters(tmp_path):
    season = np.arange(12_000) // 1500 % 2
    label = np.random.default_rng(0).random(12_000) < np.where(season, 0.9, 0.1)
    frame = planted(12_000, season=np.where(season, "wet", "dry"), label=label)
    assert report_on(tmp_path, frame)["importance"].answer.startswith("dogd relies most on season")


def test_the_features_that_matter_are_found_among_many(tmp_path):
    noise = np.random.default_rng(1).normal(size=(500, 6000))
    page = report_on(tmp_path, planted(**{f"n{at}": column for at, column in enumerate(noise)}))
    assert [it for it in importances(page) if it != "(other features)"][:2] == ["strong", "weak"]


def test_weights_count_in_every_answer(tmp_path):
    """Half of the labels are upside down, and weigh next to nothing."""
    is_junk = np.random.default_rng(1).random(12_000) < 0.5
    frame = planted(12_000, weight=np.where(is_junk, 1e-3, 5.0))
    frame = frame.with_columns(label=pl.col("label") ^ pl.Series(is_junk).cast(pl.Int64))
    page = report_on(tmp_path, frame, weight="weight", delay=10)
    loss = f"{page.result.metrics['dogd']['log_loss']:.4f}"
    assert page["cost"].line("dogd")[0] == loss
    assert not page["calibration"].answer.startswith("No")
    assert importances(page)["strong"] > 0.3

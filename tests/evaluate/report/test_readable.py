"""The panels for decisions, and pages that were hard to read: in a browser, wide and narrow."""

import re
from itertools import pairwise

import numpy as np
import polars as pl
import pytest

from tests.browser import DESKTOP, HOSTILE, PHONE
from tests.evaluate.payments import ASKED, TIMES, payments
from tests.evaluate.report.pages import drifting, planted, report_on

pytestmark = pytest.mark.filterwarnings("ignore::belated.InputWarning")


@pytest.fixture
def opened(visit, tmp_path):
    """Gives the tab at each width in turn, and the replay's result."""

    def opened(frame, **options):
        report = report_on(tmp_path, frame, **options)
        seen = visit(report.path.as_uri())
        for width in (DESKTOP, PHONE):
            seen.resize(width)
            yield seen.page, report.result
            seen.check()
            for plot in seen.page.locator(".plot").all():
                boxes = plot.locator(".xtick text", has_text=re.compile(r"\S")).evaluate_all(
                    "(ticks) => ticks.map((tick) => tick.getBoundingClientRect().toJSON())"
                )
                assert len(boxes) >= 2, plot.get_attribute("aria-label")
                assert all(a["right"] <= b["left"] for a, b in pairwise(boxes)), boxes

    return opened


def test_the_baseline_the_slices_and_a_threshold_that_moves(opened):
    names = dict(zip(("DE", "FR", "US"), HOSTILE, strict=False))
    frame = payments().with_columns(pl.col("country").replace(names))
    for page, result in opened(frame, **TIMES, **ASKED):
        found, lines = result.decisions["learners"]["dogd"], result.predictions.filter("mature")
        assert page.inner_text("#baseline .answer").startswith("Yes: after a cold start of")
        assert f"{found['baseline']['auc']:.4f}" in page.inner_text("#baseline table")
        assert f"{found['model']['recall']:.1%} recall" in page.inner_text("#threshold .answer")
        assert {*page.locator("#slices td:first-child").all_inner_texts()} == {*names.values()}
        shares = []
        for place in ("10", "60"):
            page.get_by_label("Move the threshold").fill(place)
            cells = page.locator(".explored td:nth-child(2)").all_inner_texts()
            flagged = lines.filter(pl.col("p_fraud") >= float(cells[0]) - 1e-6)
            hits, frauds = (it.filter(scored_as="fraud") for it in (flagged, lines))
            ratios = len(flagged) / len(lines), len(hits) / len(frauds), len(hits) / len(flagged)
            shown = [float(re.sub("[%,]", "", cell)) for cell in cells[1:]]
            assert shown[:3] == pytest.approx(100 * np.array(ratios), abs=0.06)
            assert shown[3] == pytest.approx(
                hits["amount"].sum() - 5 * (len(flagged) - len(hits)), abs=1
            )
            shares.append(shown[0])
        assert shares[0] > shares[1]
        page.locator("#threshold .switch button", has_text="Saved").click()
        assert page.inner_text("#threshold .title").startswith("Saved")


def test_the_panels_of_a_regression_and_of_a_duration(opened):
    frame = payments(1500).with_columns(label=pl.col("unseen").clip(0))
    for page, _ in opened(frame, **TIMES, **ASKED | {"cost": None}, task="regression"):
        assert "of the total amount" in page.inner_text("#threshold .answer")
        assert "MAE" in page.inner_text("#baseline .answer")
    options = TIMES | ASKED | {"learner": "auto", "baseline": None}
    for page, _ in opened(frame.drop("label"), **options, task="duration", within="1d"):
        assert "precision" in page.inner_text("#threshold .answer")
        assert "Brier of auto runs from" in page.inner_text("#slices .answer")


def test_the_cold_start_is_apart_from_the_cost_of_delay(opened):
    """Once it has labels, a model of a stream that never changes loses little by their delay."""
    for page, _ in opened(planted(1500), delay={0: 300, 1: 30}):
        tiles = dict(it.split("\n")[:2] for it in page.locator(".tiles > div").all_inner_texts())
        lasting = (
            0.0 if "None" in tiles["Cost of the delay"] else float(tiles["Cost of the delay"][:-1])
        )
        assert float(tiles["With the cold start"][:-1]) > 2 * lasting + 10
        assert "After a cold start in the first 625 rows" in page.inner_text("#cost .answer")


def test_a_cost_that_lasts_is_not_called_a_cold_start(tmp_path):
    page = report_on(tmp_path, drifting(), "dogd:step=0.5", delay=400)
    assert "cold start" not in page["cost"].text
    short = report_on(tmp_path, planted(600), delay=400)
    assert short["cost"].answer == "It cannot be told: the stream ends before the cold start does."


def test_learners_whose_specs_start_and_end_alike_have_names_that_differ(opened):
    learners = [f"dogd:base=linear,step=0.{n}0000000000000000000000000000" for n in (1, 2, 3)]
    for page, _ in opened(planted(1500), learner=learners, delay=20):
        for part in ("#cost .switch button", "#calibration .legend bdi", "#learner .ytick"):
            names = page.locator(part).all_text_contents()
            assert len({*names}) == len(names) >= 3, part


def test_each_of_twelve_classes_can_be_seen(opened):
    for page, _ in opened(planted(1200, label=np.arange(1200) % 12), delay="exp:9"):
        drawn = set()
        for button in page.locator("#waits .switch button").all():
            button.click()
            drawn |= {*page.locator("#waits .legend bdi").all_inner_texts()}
        assert drawn == {f"Class {label}" for label in range(12)}
        assert "all 12 classes" in page.inner_text("#waits .method")


def test_seconds_since_1970_are_dates_and_durations(opened):
    for page, _ in opened(payments(3000), **TIMES):
        text = page.inner_text("body")
        assert "14 Nov 2023 to 14 Dec 2023" in text
        assert "median of 4 days for class fraud against 60 min" in text
        assert "time unit" not in text


def test_twenty_rows_get_plain_words(opened):
    frame = payments(20).with_columns(
        known=pl.col("time") + 1000, label=pl.Series(["ok", "fraud"] * 10)
    )
    for page, _ in opened(frame, **TIMES, **ASKED | {"review_budget": None}):
        assert "too soon to choose" in page.inner_text("#learner .answer")
        assert page.inner_text("#baseline .answer").startswith("It is too early to tell")
        assert page.inner_text("#cost .answer") == "It cannot be told: 18 scored rows are too few."
        assert not re.search("1 stretch|the best baseline|Extra log loss", page.inner_text("body"))

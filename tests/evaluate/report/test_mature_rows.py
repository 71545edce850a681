"""A log that was exported while the newest rows had only the quicker class's labels."""

import numpy as np
import polars as pl
import pytest

from tests.evaluate.report.pages import planted, report_on

pytestmark = pytest.mark.filterwarnings("ignore::belated.HealthWarning")
ROWS = 12_000


def exported(folder, **options):
    """Class 1 reports within about 600 rows, and class 0 never does."""
    frame, time = planted(ROWS), np.arange(ROWS)
    arrival = time + np.random.default_rng(1).exponential(200, ROWS)
    is_known = (frame["label"].to_numpy() == 1) & (arrival < ROWS)
    frame = frame.with_columns(
        t=time,
        lt=pl.Series(np.where(is_known, arrival, np.nan)).fill_nan(None),
        label=pl.when(pl.Series(is_known)).then("label"),
    )
    return report_on(folder, frame, event_time="t", label_time="lt", **options)


def test_every_section_describes_the_mature_rows(tmp_path):
    page = exported(tmp_path, timeout=4000, default_label=0)
    metrics = page.result.metrics["dogd"]
    assert 7000 < metrics["mature"] <= 8000 < metrics["scored"]
    assert f"the {metrics['mature']:,} mature rows, up to time 7," in page["learner"].text
    assert page["cost"].line("dogd")[0] == f"{metrics['log_loss']:.4f}"
    observed = planted(ROWS)["label"][: metrics["mature"]].mean()
    assert page["calibration"].line("dogd")[1] == f"{observed:.1%}"
    windows = page["history"].charts[0]["series"][0]["windows"]
    assert windows[-3]["log_loss"] is None
    assert windows[-3]["estimate"]


def test_with_no_mature_row_there_are_no_figures(tmp_path):
    page = exported(tmp_path, timeout=11_800, default_label=0)
    for name in ("learner", "history", "cost", "calibration", "importance"):
        assert page[name].answer.endswith("no row is mature yet.")


def test_one_class_is_a_finding_and_no_score(tmp_path):
    page = exported(tmp_path)
    assert "--default-label" in page["learner"].text
    assert not page["learner"].lines
    assert page["health"].answer == "Yes: one_class_only still holds."
    (finding,) = page.result.health
    assert (finding["until"], finding["learners"]) == (None, ["dogd"])
    assert finding["message"] in page["health"].text


def test_a_clean_stream_has_no_finding(tmp_path):
    assert report_on(tmp_path, planted(2000))["health"].answer.startswith("No:")

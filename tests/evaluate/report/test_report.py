"""The report as a whole: what it may not change, what it may hold, and odd streams."""

import subprocess
import sys
import tracemalloc
from datetime import datetime

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import belated
from belated.engine.explain.explainer import Explainer
from belated.engine.inputs.events import Events, FeatureTable, TimeKind
from belated.engine.model import engine_of
from belated.evaluate.arrival.segment import Segment
from belated.evaluate.report import report_for, rows, summary_html
from belated.learners.registry import LEARNERS
from tests.browser import HOSTILE
from tests.evaluate.report.pages import Page, planted, report_on


@pytest.mark.parametrize(
    "learner",
    [
        name if name in ("dogd", "auto") else pytest.param(name, marks=pytest.mark.slow)
        for name in LEARNERS
    ],
)
def test_a_report_changes_no_result(tmp_path, learner):
    frame = planted(1500, shop=[f"s{row % 70}" for row in range(1500)])
    options = {"delay": "exp:40", "swap": "50%", "late_features": 0.1, "timeout": 90}
    plain = belated.replay(frame, learner=learner, **options)
    watched = report_on(tmp_path, frame, learner, **options).result
    assert_frame_equal(watched.predictions, plain.predictions, check_exact=True)
    assert watched.metrics == plain.metrics


def test_a_river_model_gets_every_answer(tmp_path):
    from river import linear_model

    page = report_on(tmp_path, planted(1200), linear_model.LogisticRegression(), delay=100)
    assert "relies most on strong" in page["importance"].answer
    assert page["cost"].answer.startswith(
        "After a cold start in the first 300 rows, instant labels"
    )


def test_a_resumed_models_twin_starts_as_wise(tmp_path):
    (saved,) = belated.replay(planted(), learner="dogd", delay=5).models.values()
    page = report_on(tmp_path, planted(300, seed=1), resume=saved, delay=5)
    real, instant, _ = page["cost"].line("dogd")
    assert float(instant) == pytest.approx(float(real), abs=0.003)
    assert "include 6,000 rows from before" in page["top"].text


def test_learners_that_lose_different_rows_are_not_compared_in_silence(tmp_path):
    with pytest.warns(belated.BudgetWarning):
        page = report_on(tmp_path, planted(), ["dogd", "auto"], delay="exp:1500", memory="1MB")
    assert "scored on different rows" in page["learner"].text
    evicted = [f"{its['stats']['evicted']:,}" for its in page.result.metrics.values()]
    assert page["waits"].line("Evicted | left out of the sample, for lack of memory") == evicted


def test_one_class(tmp_path):
    page = report_on(tmp_path, planted(500).with_columns(label=pl.lit("ok")), delay=5)
    assert page["learner"].answer == "There is nothing to choose: every label so far is ok."
    assert page["calibration"].answer.startswith("It cannot be told")


def test_no_labels(tmp_path):
    page = report_on(tmp_path, planted(500), delay="never")
    assert page["learner"].answer.startswith("None can be chosen")
    assert (
        page["waits"].answer == "No row's label ever came; 500 rows are pending and none was lost."
    )


@pytest.mark.parametrize("count", [1, 2, 3, 40])
def test_a_few_rows_claim_nothing(tmp_path, count):
    frame = planted(count, label=[0, 1] * (count // 2) + [0] * (count % 2))
    page = report_on(tmp_path, frame, delay=1)
    assert not page["learner"].answer.startswith("Use")
    assert not page["cost"].answer.startswith("Instant")
    assert page["calibration"].answer.startswith("It cannot be told")
    assert page["importance"].answer.startswith("It cannot be told")


def test_no_features(tmp_path):
    page = report_on(tmp_path, planted(500).select("label"), delay=5)
    assert page["presence"].answer == "None: no row has a feature."


@pytest.mark.parametrize(
    "times", [[5.0] * 300, np.arange(300) * 1e60, [datetime(9998, 12, 30)] * 300]
)
def test_odd_clocks(tmp_path, times):
    page = report_on(tmp_path, planted(300, time=times), event_time="time", delay=1e-9)
    assert len(page.sections) == 9


def test_a_thousand_classes(tmp_path):
    page = report_on(tmp_path, planted(2500, label=np.arange(2500) % 1000), delay=5)
    assert page["waits"].line("988 rarer classes")[0] == f"{2500 - 12 * 3:,}"
    assert [len(view["series"]) for view in page["waits"].charts[0]["views"]] == [6] * 8
    assert "the 48 commonest of the 1,000 classes" in page["waits"].text


@pytest.mark.slow
def test_ten_thousand_columns_take_bounded_work(tmp_path, monkeypatch):
    explained, walk = [], Explainer._walk
    monkeypatch.setattr(Explainer, "_walk", lambda *given: explained.append(1) or walk(*given))
    noise = np.random.default_rng(1).normal(size=(10_000, 600))
    page = report_on(tmp_path, planted(600, **{f"n{at}": its for at, its in enumerate(noise)}))
    assert page["presence"].answer == "None: all 10,003 features were there in every row."
    assert 0 < len(explained) <= 256
    assert page.path.stat().st_size < 6_000_000


def segment_of(start, count, names=("x",)):
    """Each row, and at once its label."""
    row = np.arange(start, start + count)
    values = np.random.default_rng(start).normal(size=(len(names), count))
    label = (values[-1] > 0).astype(np.int64)
    events = Events(
        is_label=np.tile([False, True], count),
        id_hashes=np.repeat(row, 2).astype(np.uint64),
        times=np.repeat(row, 2).astype(float),
        sources=np.stack([row - start, label], 1).ravel(),
        time_kind=TimeKind.NUMBER,
        table=FeatureTable(names, np.zeros(len(names), bool), values),
        labels=[0, 1],
    )
    return Segment(events, row, label, row.astype(float), np.zeros(row.size, bool))


def feed(report, model, segment):
    report.after(report.before(segment), {"dogd": engine_of(model).apply(segment.events)})


def test_memory_does_not_grow_with_the_stream(monkeypatch):
    monkeypatch.setattr(rows, "_REMEMBERED_IDS", 20_000)
    model = belated.Model("dogd", memory="1MB")
    report, held = report_for({"dogd": model}, 1_000_000, "long"), []
    tracemalloc.start()
    for start in range(0, 1_000_000, 20_000):
        feed(report, model, segment_of(start, 20_000))
        held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert held[-1] - held[10] < 800_000  # under a byte a row


def test_segments_may_differ_in_their_columns(tmp_path):
    model = belated.Model("dogd")
    report = report_for({"dogd": model}, 4000, "changing")
    for start in range(0, 4000, 100):
        feed(report, model, segment_of(start, 100, ("old", "x") if start < 2000 else ("new", "x")))
    stats = model.stats()
    report.write(tmp_path / "out.html", {"dogd": {**stats["metrics"], "stats": stats}}, ["<b>Hm."])
    page = Page(tmp_path / "out.html")
    assert page["presence"].answer == "new came at row 2,000; old went at row 2,000."
    assert "relies most on x" in page["importance"].answer
    assert "<b>Hm." in page["top"].text
    with pytest.raises(belated.BelatedError, match="cannot be written"):
        report.write(tmp_path, {"dogd": {**stats["metrics"], "stats": stats}}, [])


def test_the_notebook_table_has_the_figures_and_keeps_names_as_text():
    metrics = belated.replay(planted(300), learner="dogd").metrics["dogd"]
    table = summary_html(300, {HOSTILE[0]: metrics})
    assert f"<td>{metrics['log_loss']:.4f}</td>" in table
    assert "(majority class)" in table
    assert "<img" not in table


def test_the_notebook_table_needs_no_library_for_pages():
    code = "import sys, belated.evaluate.report; print({'plotly', 'jinja2'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"

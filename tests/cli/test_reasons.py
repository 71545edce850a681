"""`predict --explain`, and the features that `inspect` and the report say matter."""

import io
import re

import polars as pl
import pytest

import belated
from tests.cli.test_commands import run  # noqa: F401
from tests.evaluate.report.pages import Page, planted

RISKY = "=cmd|' /C calc'!A0"


@pytest.fixture
def saved(run):  # noqa: F811
    planted(800).rename({"strong": RISKY}).write_csv("rows.csv")
    run("replay rows.csv --learner dogd --delay 10 --save m --report r.html")
    return run


def test_predict_gives_the_reasons_of_explain(saved):
    saved("predict m rows.csv --explain --top 4 --of 0 --predictions out.parquet")
    frame, model = pl.read_parquet("out.parquet"), belated.load("m")
    assert frame["explained"].unique().to_list() == ["0"]
    assert frame["reason_4"].null_count() == frame["contribution_4"].null_count() == 800
    rows = pl.read_csv("rows.csv").drop("label").iter_rows(named=True)
    for row, line in zip(rows, frame.iter_rows(named=True), strict=True):
        reasons = [(line[f"reason_{at}"], line[f"contribution_{at}"]) for at in (1, 2, 3)]
        assert reasons == model.explain(row, of=0)


def test_a_name_stays_text_in_a_spreadsheet(saved):
    printed = pl.read_csv(io.StringIO(saved("predict m rows.csv --explain").stdout))
    assert printed.columns[-2:] == ["reason_5", "contribution_5"]
    assert {*printed["reason_1"]} == {f"'{RISKY}", "weak"}


def test_what_cannot_be_explained_is_said(saved):
    assert "Give one of" in saved("predict m rows.csv --explain --of 7", 2).stderr
    assert "Add --explain" in saved("predict m rows.csv --top 2", 2).stderr
    saved("replay rows.csv --learner dogd --delay never --save blank")
    assert "too few labels" in saved("predict blank rows.csv --explain").stderr
    assert "mean contribution" not in saved("inspect blank").stdout


def test_inspect_and_the_report_agree_with_explain(saved, tmp_path):
    bars = Page(tmp_path / "r.html")["importance"].charts[0]["views"][0]["bars"]
    assert [bar["name"] for bar in bars] == [RISKY, "weak", "noise"]
    model, shown = belated.load("m"), saved("inspect m").stdout
    rows = pl.read_csv("rows.csv").drop("label").iter_rows(named=True)
    means = pl.DataFrame([dict(model.explain(row)) for row in rows]).select(pl.all().abs().mean())
    for bar in bars:
        assert re.search(f"{re.escape(bar['name'])} +{bar['value']:.4g}", shown)
        assert bar["value"] == pytest.approx(means[bar["name"]].item(), abs=2 * bar["margin"])
    assert "to the log odds of 1, over 200 rows" in shown


def test_inspect_tells_a_rare_cause_by_the_highest_answers(run):  # noqa: F811
    is_rare = pl.int_range(pl.len()) % 50 == 0
    frame = planted(5000).with_columns(rare=is_rare, label=is_rare | (pl.col("weak") > 2.5))
    frame.write_csv("rows.csv")
    run("replay rows.csv --learner dogd --save m")
    shown = run("inspect m").stdout
    assert "in the highest 1%" in shown
    rare, weak = (re.search(rf"\n ?{it} +(\S+) +(\S+)", shown).groups() for it in ("rare", "weak"))
    assert float(rare[0]) < float(weak[0])
    assert float(rare[1]) > float(weak[1])

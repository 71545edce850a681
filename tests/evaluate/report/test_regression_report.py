"""The report of a regression, and its summary in a terminal and in a notebook."""

import numpy as np
import polars as pl
import pytest

import belated
from belated.cli.inspect import inspect
from belated.cli.summary import print_replay
from belated.evaluate.report.questions.ranking import rank, ranking_section
from belated.evaluate.report.timeline import Timeline
from belated.evaluate.report.wording import amount, named
from tests.browser import PHONE
from tests.evaluate.report.pages import report_on

pytestmark = pytest.mark.filterwarnings("ignore::belated.HealthWarning")
TIMES = {"event_time": "placed", "label_time": "settled", "task": "regression"}


def spending(rows, scale=1.0):
    """A heavy tail and a mass at zero. Large amounts come later."""
    random, placed = np.random.default_rng(0), np.arange(float(rows))
    strong, noise = random.normal(size=(2, rows))
    spent = random.lognormal(3 + 1.2 * strong, 0.6) * (random.logistic(size=rows) < 0.5 + strong)
    settled = placed + 10 + 400 * spent / (spent + 100)
    settled[settled > rows] = np.nan
    columns = {"placed": placed, "settled": settled, "strong": strong, "noise": noise}
    return pl.DataFrame(columns | {"label": scale * spent}, nan_to_null=True)


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    return report_on(tmp_path_factory.mktemp("spend"), spending(8000), ["auto", "dogd"], **TIMES)


def test_its_figures_are_those_of_the_metrics_and_the_predictions(page):
    metrics = page.result.metrics["auto"]
    assert [*page.sections][1:6] == ["learner", "health", "history", "fit", "intervals"]
    assert page["learner"].answer.startswith("Use auto: its MAE is")
    assert page["learner"].line("auto")[1:] == [
        *(amount(metrics[it]) for it in ("rmse", "pinball")),
        f"{metrics['coverage']:.1%}",
        amount(metrics["width"]),
    ]
    assert page["learner"].line("dogd")[2:] == ["-"] * 3
    assert "the amounts that come late" in page["learner"].text
    assert page["intervals"].line("0.9")[1] == f"{metrics['levels']['0.9']['coverage']:.1%}"

    last = max(it["last_row"] for it in metrics["over_time"] if it["mature"])
    lines = page.result.predictions.filter(pl.col("learner") == "auto", pl.col("row") <= last)
    lines = lines.drop_nulls("value")
    assert metrics["mae"] == pytest.approx((lines["value"] - lines["label"]).abs().mean())
    true_means = page["fit"].charts[0]["views"][0]["series"][0]
    assert np.mean(true_means["y"]) == pytest.approx(metrics["observed"], rel=0.01)
    assert np.mean(true_means["x"]) == pytest.approx(metrics["predicted"], rel=0.01)
    band = page["intervals"].charts[0]["band"]
    assert np.mean(band["high"]) - np.mean(band["low"]) == pytest.approx(metrics["width"], rel=0.01)
    assert page["cost"].line("auto")[0] == amount(metrics["mae"])


def test_a_lead_in_mae_alone_is_no_verdict(page):
    metrics = page.result.metrics
    metrics = metrics | {"dogd": metrics["dogd"] | {"rmse": 0.9 * metrics["auto"]["rmse"]}}
    answer = ranking_section(rank(metrics), metrics, Timeline(0)).answer
    assert answer.startswith("It depends")
    assert f"{named('dogd')} the lowest RMSE" in answer


def test_it_tells_which_amounts_are_late_and_which_column_matters(page):
    assert [line[0] for line in page["waits"].lines][:2] == ["Amount", "0"]
    assert page["waits"].line("0")[1] == "10 time units"
    assert "against 10 time units for amounts of 0" in page["waits"].answer
    assert page["importance"].answer.startswith("auto relies most on strong")


def test_the_second_run_has_instant_labels(page):
    frame = spending(8000).with_columns(settled=pl.when(pl.col("settled") > 0).then("placed"))
    instant = belated.replay(frame, learner="dogd", **TIMES).predictions
    real = page.result.predictions.filter(learner="dogd")
    last = max(it["last_row"] for it in page.result.metrics["auto"]["over_time"] if it["mature"])
    errors = (instant["value"] - instant["label"]).abs()[: last + 1]
    expected = errors.filter(real["value"][: last + 1].is_not_null()).mean()
    assert page["cost"].line("dogd")[1] == amount(expected)


def test_every_chart_is_drawn_at_both_widths(page, visit):
    seen = visit(page.path.as_uri())
    views = seen.page.locator("#history .switch button").all_text_contents()
    assert views == ["MAE", "RMSE", "Pinball"]
    for button in seen.page.locator(".switch button").all():
        button.click()
        seen.check()
    seen.resize(PHONE)
    seen.check()


def test_the_terminal_and_a_notebook_show_the_same_figures(page, capsys, tmp_path):
    metrics = page.result.metrics["auto"]
    print_replay(page.result)
    page.result.models["dogd"].save(tmp_path / "model")
    inspect(tmp_path / "model")
    text = capsys.readouterr().out
    for expected in ("(running mean)", "(last value)", amount(metrics["rmse"])):
        assert expected in text
        assert expected in page.result._repr_html_()
    assert "the 80% interval. No quantiles from dogd." in text
    assert "none from this learner" in text
    assert "class" not in text


ODD = {
    "three rows": (spending(3), {}),
    "no labels": (spending(300), {"label_rate": 0.0}),
    "all zero": (spending(600, 0.0), {}),
    "tiny and negative": (spending(900, -1e-9), {"learner": "auto", "quantiles": [0.9]}),
    "absurd": (
        spending(900).with_columns(
            label=pl.when(pl.col("placed") == 300).then(1e100).otherwise("label")
        ),
        {},
    ),
    "silent zeros": (
        spending(900).with_columns(pl.col("label").replace(0, None)),
        {"timeout": 450, "default_label": 0},
    ),
}


@pytest.mark.filterwarnings("ignore::belated.InputWarning")
@pytest.mark.parametrize("name", ODD)
def test_odd_streams_make_sound_pages(tmp_path, visit, name, capsys):
    frame, options = ODD[name]
    page = report_on(tmp_path, frame, **TIMES, **options)
    print_replay(page.result)
    assert "nan" not in capsys.readouterr().out.split()
    assert ("error is in rows 288 to 319" in page["learner"].text) == (name == "absurd")
    visit(page.path.as_uri(), PHONE).check()

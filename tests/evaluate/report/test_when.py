"""The report of a duration, and of classes with horizons."""

import numpy as np
import polars as pl
import pytest

from tests.browser import HOSTILE, PHONE
from tests.evaluate.report.pages import report_on

TIMES = {"event_time": "opened", "label_time": "closed"}
MEANS = {"Lowest risk": 40, "Highest risk": 4}


def tickets(rows, **extra):
    """Half of them take ten times as long as the others."""
    random = np.random.default_rng(0)
    x, opened = random.choice([-1.0, 1.0], rows), np.arange(float(rows))
    closed = opened + random.exponential(np.where(x > 0, 4, 40))
    closed[closed > rows] = np.nan
    return pl.DataFrame({"opened": opened, "closed": closed, "x": x, **extra}, nan_to_null=True)


def test_the_curves_of_the_risk_groups_are_the_true_ones(timer, tmp_path, visit):
    page = report_on(tmp_path, tickets(4000), timer, **TIMES, task="duration", within=[30, 5])
    assert [*page.sections][1:] == [
        "learner",
        "health",
        "curves",
        "history",
        "calibration",
        "presence",
        "importance",
    ]
    (view,) = page["curves"].charts[0]["views"]
    for series in (view["series"][0], view["series"][-1]):
        mean = MEANS[series["name"]]
        ages, said = np.array(series["predicted"]).T
        assert series["y"] == pytest.approx(1 - np.exp(-np.array(series["x"]) / mean), abs=0.05)
        assert (ages.tolist(), said) == ([5, 30], pytest.approx(1 - np.exp(-ages / mean), abs=0.05))
    metrics = page.result.metrics[timer]
    gain = 1 - metrics["brier"] / metrics["baselines"]["kaplan_meier"]["brier"]
    assert f"{gain:.1%} below that of the Kaplan-Meier curve" in page["learner"].answer
    assert page["calibration"].line("0.9")[1] == f"{metrics['quantiles']['0.9']['coverage']:.1%}"
    seen = visit(page.path.as_uri())
    assert seen.page.locator("figure").count() == 4
    for button in seen.page.locator(".switch button").all():
        button.click()
        seen.check()


def test_each_class_has_its_curves_and_its_name_stays_text(timer, tmp_path, visit):
    frame = tickets(600, label=[HOSTILE[0], HOSTILE[0], HOSTILE[3]] * 200)
    page = report_on(tmp_path, frame, timer, **TIMES, within=20)
    views = page["curves"].charts[0]["views"]
    assert [view["name"] for view in views] == [HOSTILE[0], HOSTILE[3]]
    assert views[1]["series"][-1]["y"][-1] == pytest.approx(1 / 3, abs=0.1)
    visit(page.path.as_uri(), PHONE).check()


@pytest.mark.parametrize(
    ("rows", "options"),
    [
        (600, {"delay": "exp:9"}),
        (3, {"delay": 1, "within": 50}),
        (300, {"delay": "never", "within": 5}),
        (300, {"delay": 0, "within": 5}),
    ],
    ids=["no horizons", "three rows", "no ends", "no waits"],
)
def test_odd_streams_make_sound_pages(timer, tmp_path, visit, rows, options):
    page = report_on(tmp_path, tickets(rows).select("x"), timer, task="duration", **options)
    visit(page.path.as_uri(), PHONE).check()

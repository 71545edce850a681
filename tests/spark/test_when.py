"""Durations and horizons on Spark give the local answers, to the last bit."""

import polars as pl
import pytest

from belated import BelatedError
from belated.adapters.spark import backtest, replay
from benchmarks.spark.reference import TIMES, assert_same_lines, collected, local_lines, local_runs
from tests.spark.test_stream import Feed

pytestmark = pytest.mark.filterwarnings("ignore::belated.InputWarning")
ASKED = {"task": "duration", "within": [3, "8s"], "quantiles": [0.25, 0.99], "memory": "2MB"}
NUMBERS = ["value", "q_0.25", "q_0.99", "within_3", "within_8s"]


@pytest.fixture
def tickets(shops):
    """Some are open, some censored, and some end before they begin."""
    lost = pl.when(pl.col("id") % 9 == 0).then(pl.col("event_time") + 2)
    return shops.drop("label").with_columns(lost=lost)


def local_answers(runs):
    parts = (result.predictions.with_columns(rows["id"]) for rows, result in runs.values())
    return pl.concat(parts).select("id", *NUMBERS)


def test_a_backtest_of_durations_has_the_local_answers_and_pools_their_metrics(frame, tickets):
    fleet = backtest(frame(tickets), "shop", "id", **TIMES, censor_time="lost", **ASKED)
    found, runs = (
        collected(fleet.predictions),
        local_runs(tickets, "shop", censor_time="lost", **ASKED),
    )
    assert found.columns == ["shop", "id", "learner", *NUMBERS]
    assert 0 < found["value"].null_count() < 300
    assert_same_lines(found, local_answers(runs))
    local = {name: result.metrics["auto"] for name, (_, result) in runs.items()}
    briers = {row.key: row.brier for row in fleet.metrics().collect()}
    assert briers == {name: its["brier"] for name, its in local.items()}
    overall = fleet.overall()
    assert overall["scored"] == sum(its["scored"] for its in local.values())
    assert min(briers.values()) < overall["brier"] < max(briers.values())
    fleet.unpersist()


def test_a_stream_of_ends_has_them_too_and_its_checkpoint_keeps_its_questions(spark, tmp_path):
    feed = Feed(spark, tmp_path, "double", watermark=1, classes=None, censor_time="lost", **ASKED)
    rows = [{"shop": 1, "id": id, "t": 10 + id, "x": id % 2} for id in range(60)]
    ends = [
        {"shop": 1, "id": id, "t" if id % 9 else "lost": 12.5 + id + id % 4} for id in range(50)
    ]
    last = {"shop": 2, "id": 0, "t": 99}
    lines = feed([*rows, last], [*ends, {"shop": 1, "id": 50}], label_columns="lost double")
    assert [(it.id, "time is missing" in it.reason) for it in lines if it.reason] == [(50, True)]
    table = pl.DataFrame(rows).rename({"t": "event_time"}).with_columns(broken_text=pl.lit("?"))
    table = table.join(pl.DataFrame(ends).drop("shop").rename({"t": "label_time"}), "id", "left")
    answered = pl.DataFrame([it.asDict() for it in lines if it.status == "ok"])
    runs = local_runs(table.sort("id"), "shop", censor_time="lost", **ASKED)
    assert answered["within_3"].n_unique() > 30
    assert_same_lines(
        answered.select("id", "value", "within_3"),
        local_answers(runs).select("id", "value", "within_3"),
    )

    feed.options["within"] = [4, "8s"]
    with pytest.raises(Exception, match="start from a new checkpoint"):
        feed([rows[0] | {"id": 60, "t": 100}, last | {"t": 200}], label_columns="lost double")


def test_classes_have_a_column_for_each_horizon(frame, shops):
    table, options = shops.filter(shop="a"), {"within": 3, "memory": "2MB"}
    found = collected(replay(frame(table), "shop", "id", **TIMES, **options))
    assert found.columns[-2:] == ["within_3_fraud", "within_3_ok"]
    assert_same_lines(found, local_lines(local_runs(table, "shop", **options), "shop"))


def test_what_cannot_be_done_is_refused_on_the_driver(frame, tickets):
    rows = frame(tickets)
    for options, message in (
        ({"event_time": "event_time"}, "when each row ended"),
        ({**TIMES, "classes": [0, 1]}, "has no classes"),
        ({**TIMES, "learner": "dogd"}, "dogd cannot predict a duration"),
    ):
        with pytest.raises(BelatedError, match=message):
            replay(rows, "shop", "id", **ASKED, **options)

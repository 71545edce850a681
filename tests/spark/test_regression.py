"""Amounts on Spark give the local answers, to the last bit."""

import math

import numpy as np
import polars as pl
import pytest

from belated import BelatedError
from belated.adapters.spark import backtest, replay
from benchmarks.spark.reference import TIMES, assert_same_lines, collected, local_lines, local_runs
from tests.spark.test_stream import Feed

pytestmark = pytest.mark.filterwarnings("ignore::belated.InputWarning")
ASKED = {"task": "regression", "quantiles": [0.25, 0.75], "memory": "2MB"}


@pytest.fixture
def spending(shops):
    """Amounts of every size and sign, with NaN and null for none."""
    random = np.random.default_rng(0)
    amounts = random.normal(size=shops.height) * 10.0 ** random.integers(-5, 9, shops.height)
    amounts[::5], amounts[::19] = 0, math.nan
    return shops.with_columns(label=pl.when(pl.col("label").is_not_null()).then(amounts))


def test_a_backtest_has_the_local_answers_and_pools_their_metrics(frame, spending):
    table = spending.with_columns(
        lost=pl.when(pl.col("id") % 9 == 0).then(pl.col("event_time") + 2)
    )
    options = {"censor_time": "lost", "timeout": 9, "default_label": 0, **ASKED}
    fleet = backtest(frame(table), "shop", "id", **TIMES, **options)
    found, runs = collected(fleet.predictions), local_runs(table, "shop", **options)
    assert found.columns == ["shop", "id", "learner", "label", "value", "q_0.25", "q_0.75"]
    assert_same_lines(found, local_lines(runs, "shop"))
    errors = {row.key: row.mae for row in fleet.metrics().collect()}
    assert errors == {name: result.metrics["auto"]["mae"] for name, (_, result) in runs.items()}
    assert min(errors.values()) < fleet.overall()["mae"] < max(errors.values())
    fleet.unpersist()


def test_a_stream_has_them_too_also_from_a_learner_without_quantiles(spark, tmp_path):
    options = {"learner": "dogd", **ASKED}
    feed = Feed(spark, tmp_path, "double", watermark=1, classes=None, **options)
    rows = [{"shop": 1, "id": id, "t": 10 + id, "x": id % 2} for id in range(60)]
    labels = [{"shop": 1, "id": id, "t": 12.5 + id + id % 4, "label": id / 7} for id in range(50)]
    bad = {"shop": 1, "id": 50, "t": 60, "label": 1e200}
    lines = feed(
        [*rows, {"shop": 2, "id": 0, "t": 99}], [*labels, bad], label_columns="label double"
    )
    assert [(it.id, "not a finite number" in it.reason) for it in lines if it.reason] == [
        (50, True)
    ]
    table = pl.DataFrame(rows).rename({"t": "event_time"}).with_columns(broken_text=pl.lit("?"))
    table = table.join(pl.DataFrame(labels).drop("shop").rename({"t": "label_time"}), "id", "left")
    ((_, local),) = local_runs(table.sort("id"), "shop", **options).values()
    answered = sorted((it.id, it.value, it["q_0.25"]) for it in lines if it.status == "ok")
    assert answered == local.predictions["row", "value", "q_0.25"].rows()


def test_what_is_no_amount_is_refused_on_the_driver(frame, shops, spending):
    for table, options, message in (
        (shops, ASKED, "string values cannot be amounts"),
        (spending.fill_nan(math.inf), ASKED, r"'Infinity' is not a finite number.*key"),
        (spending, {}, "--task regression"),
    ):
        with pytest.raises(BelatedError, match=message):
            replay(frame(table), "shop", "id", **TIMES, **options)


def test_an_offset_gives_the_local_answers(frame, spending):
    table = spending.with_columns(old=pl.col("id") % 7 * 1.5)
    found = collected(replay(frame(table), "shop", "id", **TIMES, offset="old", **ASKED))
    assert_same_lines(found, local_lines(local_runs(table, "shop", offset="old", **ASKED), "shop"))
    with pytest.raises(BelatedError, match="needs the two `classes`"):
        replay(frame(table), "shop", "id", **TIMES, offset="old")

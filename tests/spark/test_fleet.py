"""What a backtest leaves: metrics and models."""

import json

import polars as pl
import pytest
from pyspark.sql import functions

import belated
from belated.adapters.spark import Fleet, backtest
from benchmarks.spark.reference import (
    TIMES,
    assert_same_lines,
    collected,
    local_lines,
    local_runs,
)
from tests.engine.by_hand import pooled_by_hand


def scored(lines, table):
    in_time = table.filter(pl.col("label_time") >= pl.col("event_time"))
    return lines.join(in_time, "id", how="semi").drop_nulls(["prediction", "label"])


def test_a_backtest_runs_once_and_keeps_predictions_metrics_and_models(
    spark, frame, shops, tmp_path
):
    table = shops.with_columns(pl.col("shop").replace("b", None))
    reads = spark.sparkContext.accumulator(0)

    @functions.udf("double", useArrow=False)
    def counted(size):
        reads.add(1)
        return size

    fleet = backtest(frame(table).withColumn("size", counted("size")), "shop", "id", **TIMES)
    after_the_run, runs = reads.value, local_runs(table, "shop")
    lines = collected(fleet.predictions)
    assert_same_lines(lines, local_lines(runs, "shop"))
    by_key = {row.key: row for row in fleet.metrics().collect()}
    assert by_key.keys() == runs.keys()
    for key, (_, result) in runs.items():
        assert by_key[key].log_loss == result.metrics["auto"]["log_loss"]
        assert json.loads(by_key[key].stats) == result.models["auto"].stats()
    overall = fleet.overall()
    expected = pooled_by_hand(scored(lines, table), ["fraud", "ok", "refund"])
    assert {name: overall[name] for name in expected} == expected

    fleet.models.write.parquet(str(tmp_path / "models"))
    assert reads.value == after_the_run >= table.height
    fleet.unpersist()
    stored = Fleet(spark.read.parquet(str(tmp_path / "models")))
    for key in ("../c", None):
        stored.model(key).save(tmp_path / "one.belated")
        loaded, local = belated.load(tmp_path / "one.belated"), runs[key][1].models["auto"]
        for model in (loaded, local):
            model.label(26, "fraud", time=1200)
        assert loaded.predict({"size": 1.5}) == local.predict({"size": 1.5})
    with pytest.raises(belated.BelatedError, match="no key 'b'"):
        stored.model("b")

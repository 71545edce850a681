"""Declared codes, ids of any type, and the schema that a fleet's models keep."""

from datetime import date
from decimal import Decimal
from uuid import UUID

import polars as pl
import pytest

import belated
from belated.adapters.spark import backtest
from benchmarks.spark.reference import TIMES, collected


@pytest.mark.oldest_spark
def test_codes_and_ids_are_read_as_in_a_local_replay(frame, shops):
    ids = [UUID(int=row).bytes for row in range(shops.height)]
    codes = pl.Series([4121, 5732.0, 0.5, None, float("nan")] * (shops.height // 5), dtype=float)
    table = shops.with_columns(
        shop=pl.lit("a"),
        id=pl.Series(ids),
        code=codes,
        exact=codes.fill_nan(None).cast(pl.Decimal(38, 3)),
        whole=pl.col("id") % 3,
    )
    options = {**TIMES, "learner": "dogd", "categorical": ["code", "exact", "whole"]}
    local = belated.replay(table.drop("shop"), id="id", **options)
    fleet = backtest(frame(table), "shop", "id", **options)
    lines = collected(fleet.predictions).sort("id")
    assert lines["id"].to_list() == ids
    assert lines["p_ok"].equals(local.predictions["p_ok"])
    model, expected = fleet.model("a"), local.models["dogd"]
    row = {"code": "5732", "exact": Decimal("0.50"), "whole": 2.0, "size": "1.5"}
    assert model.predict(row) == expected.predict(row)
    for its in (model, expected):
        its.label(str(UUID(int=13)).upper(), "ok", 2000)
    assert model.stats() == expected.stats()
    assert model.stats()["rows"] == shops.height


def test_a_label_time_in_the_year_9999_means_not_yet(frame):
    known = [date(2025, 3, 2), date(9999, 12, 31)]
    table = pl.DataFrame({"id": [1, 2], "event_time": date(2025, 3, 1), "label_time": known})
    table = table.with_columns(shop=pl.lit("a"), size=1.5, label=pl.lit("ok"))
    stats = backtest(frame(table), "shop", "id", **TIMES, learner="dogd").model("a").stats()
    assert (stats["completed"], stats["pending"], stats["clock"]) == (1, 1, 1_740_873_600)

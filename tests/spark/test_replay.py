"""A backtest on Spark gives the local predictions, to the last bit."""

from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import numpy as np
import polars as pl
import psutil
import pytest
from pyspark.sql import functions

import belated
from belated.adapters.spark import replay
from benchmarks.spark.reference import (
    TIMES,
    assert_same_lines,
    collected,
    local_lines,
    local_runs,
)


@pytest.mark.parametrize("key", ["origin", pytest.param("dest", marks=pytest.mark.oldest_spark)])
def test_flights_equal_the_local_predictions(frame, flights, key):
    found = collected(replay(frame(flights), key=key, id="id", **TIMES))
    assert found.columns == [key, "id", "learner", "prediction", "label", "p_0", "p_1"]
    assert found["p_1"].n_unique() > 3000
    assert_same_lines(found, local_lines(local_runs(flights, key), key))


@pytest.mark.parametrize(
    "options",
    [
        {"learner": "dogd", "timeout": 5, "default_label": "silent", "ignore": "country"},
        {"learner": belated.learners.LACH(), "seed": 7, "memory": "2MB"},
        {"learner": "dogd", "event_time": None, "label_time": None, "ignore": list(TIMES)},
    ],
    ids=["time-outs", "settings", "no times"],
)
def test_settings_mean_what_they_do_locally(frame, shops, options):
    found = collected(replay(frame(shops), "shop", "id", **TIMES | options))
    assert_same_lines(found, local_lines(local_runs(shops, "shop", **options), "shop"))


def test_ids_break_ties_in_their_own_type(frame, shops):
    as_text = shops.with_columns(pl.col("id").cast(pl.String)).sort("id")  # "10" before "9"
    found = collected(replay(frame(as_text), "Shop", "ID", **TIMES, learner="dogd"))
    assert_same_lines(found, local_lines(local_runs(as_text, "shop", learner="dogd"), "shop"))


@pytest.mark.filterwarnings("ignore:The .*table")
def test_order_breaks_ties_and_rows_may_share_an_id(frame, shops):
    table = shops.with_columns(line=2**60 + pl.col("id"), id=(900 - pl.col("id")) % 200)
    found = collected(replay(frame(table), "shop", "id", **TIMES, learner="dogd", order="line"))
    runs = local_runs(table, "shop", learner="dogd", ignore="line")
    assert runs["a"][1].metrics["dogd"]["stats"]["corrected"] > 0
    assert_same_lines(found, local_lines(runs, "shop"))


def test_rows_that_tie_in_everything_still_have_one_order(frame, shops):
    table = frame(shops.with_columns(id=pl.col("id") % 5, event_time=pl.col("event_time") // 50))
    one, other = (
        collected(replay(rows, "shop", "id", **TIMES, learner="dogd"))
        for rows in (table, table.orderBy("size"))
    )
    assert_same_lines(one, other)


def test_features_may_come_late_or_never(frame, shops):
    seen = pl.when(pl.col("id") % 9 > 0).then(pl.col("event_time") + pl.col("id") % 4)
    table, options = shops.with_columns(seen=seen), {"learner": "dogd", "feature_time": "seen"}
    found = collected(replay(frame(table), "shop", "id", **TIMES, **options))
    assert found["p_ok"].null_count() == 100
    assert_same_lines(found, local_lines(local_runs(table, "shop", **options), "shop"))


@pytest.mark.filterwarnings("ignore:The .*table")
@pytest.mark.oldest_spark
def test_labels_may_be_a_frame_of_their_own(frame, shops):
    rows, labels = shops.drop("label", "label_time"), shops["shop", "id", "label", "label_time"]
    changed = labels[:90].with_columns(label=pl.lit("ok"), label_time=pl.col("label_time") + 3)
    strays = labels[:9].with_columns(pl.col("id") + 5000)
    labels = pl.concat([labels, changed, strays]).drop_nulls().sort("id")
    found = replay(frame(rows), "shop", "id", **TIMES, learner="dogd", labels=frame(labels))
    runs = {}
    for shop in shops["shop"].unique():
        its_rows, its_labels = (table.filter(shop=shop) for table in (rows, labels))
        runs |= local_runs(its_rows, "shop", learner="dogd", labels=its_labels)
    assert_same_lines(collected(found), local_lines(runs, "shop"))


@pytest.mark.filterwarnings("ignore:The .*table")
def test_declaring_classes_changes_no_answer(frame, shops):
    options = {"learner": "dogd", "classes": ["refund", "ok", "fraud"]}
    found = collected(replay(frame(shops), "shop", "id", **TIMES, **options))
    assert_same_lines(found, local_lines(local_runs(shops, "shop", learner="dogd"), "shop"))


@pytest.mark.filterwarnings("ignore:The .*table")
def test_rows_are_censored_as_they_are_locally(frame, shops):
    blocked = pl.when(pl.col("id") % 3 == 0).then(pl.col("event_time") + pl.col("id") % 8 - 1)
    table = shops.with_columns(blocked=blocked)
    options = {"learner": "dogd", "censor_time": "blocked", "timeout": 5, "default_label": "ok"}
    found = collected(replay(frame(table), "shop", "id", **TIMES, **options))
    runs = local_runs(table, "shop", **options)
    assert runs["a"][1].metrics["dogd"]["stats"]["censored"] > 40
    assert_same_lines(found, local_lines(runs, "shop"))


def test_weights_are_those_of_the_model(frame, shops):
    table = shops.filter(shop="a").drop_nulls(["label"]).sort("id")
    table = table.with_columns(worth=pl.when(pl.col("id") % 5 > 0).then(pl.col("id") % 3))
    model, expected = belated.Model("dogd"), []
    for row in table.iter_rows(named=True):
        answer = model.observe(row["id"], {"size": row["size"]}, weight=row["worth"])
        expected.append(answer.proba.get("ok", 0.0))
        model.label(row["id"], row["label"])
    rows = frame(table["shop", "id", "size", "worth", "label"])
    found = collected(replay(rows, "shop", "id", learner="dogd", weight="worth"))
    assert found.sort("id")["p_ok"].to_list() == expected


@pytest.mark.parametrize(
    "zone", [pytest.param(None, marks=pytest.mark.oldest_spark), UTC], ids=["naive", "aware"]
)
def test_every_type_of_column_is_read_as_it_is_locally(frame, zone):
    random, rows = np.random.default_rng(1), 400
    start = datetime(2024, 3, 10, tzinfo=zone)  # in New York, 02:30 never came that night
    times = [start + timedelta(minutes=2 * n, microseconds=n) for n in range(rows)]
    big = random.integers(2**60, 2**62, rows)
    table = pl.DataFrame(
        {
            "shop": [None, 2**62 + 1, 2**62, -1] * (rows // 4),
            "id": 2**62 + np.arange(rows),
            "event_time": times,
            "label_time": [time + timedelta(minutes=40) for time in times],
            "label": random.choice([0.0, 1.0, np.nan], rows),
            "count": [None, *big[1:].tolist()],
            "price": pl.Series([Decimal(int(n)) / 10**18 for n in big], dtype=pl.Decimal(38, 18)),
            "single": random.choice([0.1, 0.7, np.inf, np.nan], rows).astype(np.float32),
            "flag": [True, None, False, True, True] * (rows // 5),
            "day": [date(1969, 1, 1) + timedelta(int(n)) for n in random.integers(999, size=rows)],
            "moment": times[::-1],
        }
    )
    table = table.with_columns(label=pl.when(pl.col("shop").ne_missing(-1)).then("label"))
    options = {"learner": "dogd", "timeout": "1h"}
    spans = frame(table).withColumn(
        "span", functions.make_dt_interval(secs=functions.col("id") % 9)
    )
    found = collected(replay(spans, "shop", "id", **TIMES, **options))
    table = table.with_columns(span=pl.duration(seconds=pl.col("id") % 9))
    assert found["shop"].n_unique() == 4
    assert_same_lines(found, local_lines(local_runs(table, "shop", **options), "shop"))


@pytest.mark.oldest_spark
def test_broken_bytes_are_replaced(spark):
    rows = spark.sql("select string(unhex('61ff')) as shop, 1 as id, 1 as label")
    assert replay(rows, "shop", "id", learner="dogd").first().shop == "a\ufffd"


def test_any_column_name_will_do(frame, shops):
    table = shops.with_columns(pl.col("label") == "ok", texts=pl.col("size") * 2, Size="id")
    names = {"shop": "a.b", "id": "`i d`", "size": "key", "country": "c0", "label": "time"}
    plain = table.rename({"Size": "other"})
    rows = frame(plain).toDF(*(names.get(name, name) for name in table.columns[:-1]), "KEY")
    options = {"id": "`i d`", "label": "time", "learner": "dogd"}
    found = collected(replay(rows, "a.b", **TIMES, **options))
    runs = local_runs(table.rename(names | {"Size": "KEY"}), "a.b", **options)
    assert found.columns[-2:] == ["p_False", "p_True"]
    assert_same_lines(found, local_lines(runs, "a.b", "`i d`"))


def test_named_classes_fix_the_columns_even_with_no_rows(frame, shops):
    classes = ["ok", "fraud", "refund", "a.b"]
    for table in (shops, shops[:0]):
        found = collected(replay(frame(table), "shop", "id", classes=classes, learner="dogd"))
        assert found.columns[-4:] == ["p_a.b", "p_fraud", "p_ok", "p_refund"]
        assert found["p_a.b"].to_list() == [0.0] * table.height


@pytest.mark.slow
def test_a_key_may_be_larger_than_the_memory_of_its_task(spark):
    rows, width = 250_000, 4000  # 1 GB, where the JVM has 0.6
    id = functions.col("id")
    table = spark.range(rows, numPartitions=2).select(
        functions.lit("only").alias("shop"),
        id,
        functions.repeat((id % 2).cast("string"), width).alias("text"),
        (id % 2).alias("label"),
    )
    lines = replay(table, "shop", "id", learner="dogd", memory="8MB")
    assert lines.where("prediction = label").count() > rows - 10
    workers = [p for p in psutil.Process().children(True) if "pyspark.daemon" in p.cmdline()]
    peaks = [Path(f"/proc/{p.pid}/status").read_text().split("VmHWM:")[1] for p in workers]
    assert 0 < 1024 * max(int(peak.split()[0]) for peak in peaks) < 0.7 * rows * width


def test_executors_run_from_a_zip_with_the_empty_cache_that_each_test_checks(spark, scratch):
    def places(_):
        from belated.core.jit import code_folder

        return code_folder.__file__, code_folder.code_folder()

    ((source, cache),) = spark.sparkContext.parallelize([0], 1).map(places).collect()
    assert "belated.zip" in source
    assert cache == scratch / "executor-cache"

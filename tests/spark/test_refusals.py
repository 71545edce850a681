"""Bad input is refused on the driver, before any model runs."""

import subprocess
import sys

import pytest

import belated
from belated.adapters.spark import Fleet, read_checkpoint, releases, replay, stream
from belated.learners.bases.modules import BASES

GOOD = {"shop": "'a'", "id": "id", "x": "1.0", "t": "id", "label": "id % 2"}


def rows(spark, **changed):
    columns = (f"{sql} as {name}" for name, sql in (GOOD | changed).items())
    return spark.range(1100, numPartitions=1).selectExpr(*columns)


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({}, {"key": "shops"}, "no column 'shops' for the key. Did you mean 'shop'"),
        ({}, {"ignore": ["y"]}, "no column 'y' to ignore"),
        ({}, {"key": "Label"}, "is the label, so it can play no other part"),
        ({}, {"event_time": None, "label_time": "t"}, "label_time needs event_time"),
        ({}, {"learner": "dodg"}, "Did you mean dogd"),
        ({}, {"classes": ["0", "1"]}, "classes has '0', but the labels are bigint"),
        ({}, {"classes": "01"}, "Give a list"),
        ({}, {"classes": [0]}, "'1' is not among the classes.* key 'a' and id 1"),
        ({}, {"timeout": 3, "default_label": "no such"}, "the labels are integers"),
        ({}, {"event_time": None, "timeout": "1h"}, "the clock counts rows"),
        ({"shop": "1.5d"}, {}, "double values cannot be keys"),
        ({"id": "1.5"}, {}, "'1.5' is not an exact whole number"),
        ({"x": "array(1)"}, {}, "column 'x': array<int> values cannot be features.*ignore="),
        ({"t": "'2024-01-01'"}, {}, "cannot be times. Convert the column with to_timestamp"),
        ({"u": "current_date()"}, {"label_time": "u"}, "the event times are numbers"),
        ({"id": "nullif(id, 7)"}, {}, "the id is missing"),
        ({"id": "repeat('x', 1025)"}, {}, "longer than 1,024 characters"),
        ({"t": "nullif(id, 7)"}, {}, "the event time is missing.* id 7"),
        ({"t": "double('inf')"}, {}, "'Infinity' is no time"),
        ({"x": "-1"}, {"weight": "x"}, "'-1' is not a usable weight"),
        (
            {"x": "if(id = 7, 2, 0)"},
            {"offset": "x", "classes": [0, 1], "learner": "auto"},
            "'2' is not an offset",
        ),
        ({"label": "id / 2"}, {}, "'0.5' is not a whole number"),
        ({"label": "id"}, {}, "limit of 1,024 classes"),
        ({"label": "if(id > 5, 'A', 'a')"}, {}, "'p_A' and 'p_a'.*spark.sql.caseSensitive"),
        ({"prediction": "1"}, {"key": "prediction"}, "'prediction' and 'prediction'"),
    ],
)
def test_a_backtest_names_the_cause(spark, columns, options, message):
    usual = {"key": "shop", "id": "id", "event_time": "t", "learner": "dogd"}
    with pytest.raises(belated.BelatedError, match=message):
        replay(rows(spark, **columns), **usual | options)


def test_classes_may_differ_by_case_where_spark_minds_it(spark):
    minding = spark.newSession()
    minding.conf.set("spark.sql.caseSensitive", "true")
    table = rows(minding, label="if(id > 5, 'A', 'a')")
    last = replay(table, "shop", "id", learner="dogd").where("id = 1099").first()
    assert last.prediction == "A"
    assert last.p_A > 0.9 > 0.1 > last.p_a > 0


def test_frames_of_the_wrong_kind_are_refused(spark, tmp_path):
    table, ticks = rows(spark), spark.readStream.format("rate").load()
    ticks = ticks.selectExpr("'a' as shop", "value as id", "timestamp as t", "1 as label")
    live = {"event_time": "t", "classes": [1], "watermark": "1m", "learner": "dogd"}
    text_ids = rows(spark, id="string(id)")
    for message, call in {
        "Give a Spark DataFrame": lambda: replay([], "shop", "id"),
        "two columns named 'x'": lambda: replay(table.select("*", "x"), "shop", "id"),
        "Cast both": lambda: replay(table, "shop", "id", event_time="t", labels=text_ids),
        "Use stream instead": lambda: replay(ticks, "shop", "id"),
        "two streaming frames": lambda: stream(ticks, table, "shop", "id", **live),
        "not a duration": lambda: stream(ticks, ticks, "shop", "id", **live, idle="a while"),
        "columns key and snapshot": lambda: Fleet(table),
        "has no fleet|from release 4.0": lambda: read_checkpoint(spark, tmp_path),
    }.items():
        with pytest.raises(belated.BelatedError, match=message):
            call()


def test_a_network_that_executors_lack_is_refused(spark, monkeypatch):
    monkeypatch.setitem(BASES, "own", object())
    with pytest.raises(belated.BelatedError, match="only on the driver"):
        replay(rows(spark), "shop", "id", learner="lach:base=own")


def test_a_pyarrow_that_an_older_spark_cannot_stream_with_is_named(spark, monkeypatch):
    monkeypatch.setattr(releases, "_RELEASE", (4, 1))
    monkeypatch.setattr("pyarrow.__version__", "26.0.0")
    ticks = spark.readStream.format("rate").load().selectExpr("*", "1 as shop", "1 as label")
    with pytest.raises(belated.BelatedError, match="pyarrow<26"):
        stream(ticks, ticks, "shop", "value", event_time="timestamp", classes=[1], watermark=1)


@pytest.mark.parametrize(
    ("missing", "remedy"), [("pyspark", 'needs the "spark" extra'), ("pyarrow", 'install "pandas')]
)
def test_a_missing_extra_is_named(missing, remedy):
    code = f"import sys; sys.modules['{missing}'] = None; import belated.adapters.spark"
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert remedy in run.stderr

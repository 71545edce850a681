"""A streaming query gives the local predictions, and no event can stop it."""

import json
import time
from datetime import datetime, timedelta

import polars as pl
import pytest

from belated import BelatedError
from belated.adapters.spark import read_checkpoint, stream
from belated.adapters.spark.releases import READS_CHECKPOINTS
from belated.engine.model import engine_of
from benchmarks.spark.reference import (
    END,
    assert_same_lines,
    collected,
    local_runs,
    local_stream_lines,
    start_query,
    streamed,
    write_streams,
)


@pytest.mark.parametrize(
    ("key", "files"), [("origin", 3), pytest.param("dest", 2, marks=pytest.mark.oldest_spark)]
)
def test_flights_equal_the_local_predictions_and_models(spark, flights, tmp_path, key, files):
    write_streams(flights, key, tmp_path, files)
    start_query(spark, tmp_path, key).awaitTermination()
    found, runs = streamed(spark, tmp_path), local_runs(flights, key)
    assert found.columns == [key, "id", "time", "prediction", "p_0", "p_1", "status", "reason"]
    assert_same_lines(found, local_stream_lines(runs, key))
    assert found.sort("id")["time"].dt.epoch().equals(flights["event_time"].dt.epoch())
    if not READS_CHECKPOINTS:
        with pytest.raises(BelatedError, match=r"only from release 4\.0"):
            read_checkpoint(spark, tmp_path / "checkpoint")
        return
    fleet = read_checkpoint(spark, tmp_path / "checkpoint")
    stats = {row.key: json.loads(row.stats) for row in fleet.metrics().collect()}
    assert END not in stats
    assert stats == {name: result.models["auto"].stats() for name, (_, result) in runs.items()}


class Feed:
    """Streams of JSON files. Each call is a new run of the query, from its checkpoint."""

    def __init__(self, spark, folder, time_type, **options):
        self.spark, self.folder, self.time_type = spark, folder, time_type
        self.options, self.files = {"event_time": "t", "classes": [0, 1]} | options, 0

    def __call__(self, features=(), labels=(), columns="x double", label_columns="label double"):
        self.files += 1
        frames, lines = [], []
        for name, rows, more in (("x", features, columns), ("y", labels, label_columns)):
            (self.folder / name).mkdir(exist_ok=True)
            text = "\n".join(json.dumps(row, default=str) for row in rows)
            (self.folder / name / f"{self.files}.json").write_text(text)
            schema = f"shop long, id long, t {self.time_type}, {more}"
            frames.append(self.spark.readStream.schema(schema).json(str(self.folder / name)))
        frames[0] = frames[0].selectExpr("*", "string(unhex('ff')) as broken_text")
        writer = stream(*frames, "shop", "id", **self.options).writeStream
        writer = writer.option("checkpointLocation", str(self.folder / "checkpoint"))
        writer = writer.foreachBatch(lambda batch, _: lines.extend(batch.collect()))
        writer.trigger(availableNow=True).start().awaitTermination()
        return lines

    def fleet(self):
        if not READS_CHECKPOINTS:
            pytest.skip("passed as far as the checkpoint, which only Spark 4.0 and later can read")
        return read_checkpoint(self.spark, self.folder / "checkpoint")


def told(lines):
    return {(line.shop, line.id, line.status) for line in lines}


def test_either_stream_may_censor_a_row(spark, tmp_path):
    options = {"watermark": 1, "learner": "dogd", "timeout": 9, "default_label": 0}
    feed = Feed(spark, tmp_path, "double", censor_time="blocked", **options)
    features = [
        {"shop": 1, "id": id, "t": 10, "blocked": 10 if id < 2 else None} for id in range(4)
    ]
    features += [{"shop": 1, "id": 4, "t": 50}, {"shop": 2, "id": 0, "t": 99}]
    labels = [
        {"shop": 1, "id": 0, "t": 10, "label": 1},
        {"shop": 1, "id": 2, "blocked": 12},
        {"shop": 1, "id": 3, "t": 12},
    ]
    lines = feed(features, labels, "x double, blocked double", "label double, blocked double")
    assert [(line.id, line.reason) for line in lines if line.reason] == [
        (3, "The label is missing.")
    ]
    model = feed.fleet().model(1)
    stats = model.stats()
    assert (stats["completed"], stats["censored"], stats["defaulted"]) == (1, 2, 1)
    assert engine_of(model).known_features(["blocked", "broken_text"]) == ["broken_text"]


def test_late_and_bad_events_are_shown_and_stop_nothing(spark, tmp_path):
    feed, big = Feed(spark, tmp_path, "double", watermark=10, learner="dogd"), 2**62 + 1
    features = [
        {"shop": big, "id": big, "t": 100, "x": 1},
        {"shop": big, "id": 2, "t": 101, "x": 2},
        {"shop": big, "id": 3, "t": 120},  # moves the watermark to 110, and waits
        {"shop": big, "t": 5000},
        {"shop": big, "id": 4},
        {"shop": big, "id": 5, "t": 1000 * time.time()},
        {"id": 6, "t": -5},
        "not an event",
    ]
    labels = [
        {"shop": big, "id": big, "t": 100, "label": 1},
        {"shop": big, "id": 7, "t": 100, "label": 2},
        {"shop": big, "id": 8, "t": 100, "label": 0.5},
        {"shop": big, "id": 9, "t": 100},
        {"shop": big, "id": 10, "label": 1},
        {"shop": big, "id": 3, "t": 9000, "label": 1},  # labels do not move the watermark
    ]
    lines = feed(features, labels)
    assert told(line for line in lines if line.reason is None) == {
        (big, big, "ok"),
        (big, 2, "ok"),
        (None, 6, "ok"),
    }
    reasons = {(line.shop, line.id): line.reason for line in lines if line.status == "rejected"}
    for event, reason in {
        (big, None): "the id is missing",
        (None, None): "the id is missing",
        (big, 4): "the event time is missing",
        (big, 5): "over a day ahead",
        (big, 7): "'2' is not among the classes",
        (big, 8): "'0.5' is not a whole number",
        (big, 9): "label is missing",
        (big, 10): "label time is missing",
    }.items():
        assert reason in reasons.pop(event)
    assert len(lines) == 11

    # A feature is added while row 3 waits. The last row is an hour ahead of the wall clock.
    features = [
        {"shop": big, "id": 11, "t": 50, "new": 1},
        {"shop": big, "id": 12, "t": 105},  # behind the watermark, but still in order for its key
        {"shop": 1, "id": 13, "t": time.time() + 3600},
        {"shop": 1, "id": 14, "t": time.time() + 1800},
    ]
    lines = feed(features, [{"shop": big, "id": 2, "t": 60, "label": 0}], "new int, x double")
    expected = [(11, "late"), (2, "late_label"), (12, "ok"), (3, "ok")]
    assert told(lines) == {(big, id, status) for id, status in expected}
    assert all(line.p_0 + line.p_1 == pytest.approx(1) for line in lines if line.id in (3, 12))
    fleet = feed.fleet()
    assert {row.key for row in fleet.models.collect()} == {big, None}
    assert fleet.model(big).stats()["completed"] == 3


def test_quiet_keys_are_flushed_idle_ones_expire_and_new_ones_are_small(spark, tmp_path):
    spark = spark.newSession()
    rocks = "org.apache.spark.sql.execution.streaming.state.RocksDBStateStoreProvider"
    spark.conf.set("spark.sql.streaming.stateStore.providerClass", rocks)
    feed, start = (
        Feed(spark, tmp_path, "timestamp_ntz", watermark="1m", idle="1h"),
        datetime(2024, 3, 10, 2),
    )

    def at(minutes, shop, id, **more):
        return {"shop": shop, "id": id, "t": start + timedelta(minutes=minutes), **more}

    features = [at(0, 1, 1, x=1), at(40, 2, 2, x=1), at(41, 3, 3, x=1), at(80, 3, 4, x=1)]
    lines = feed(features, [at(1, 1, 1, label=1)])
    assert told(lines) == {(1, 1, "ok"), (2, 2, "ok"), (3, 3, "ok"), (1, None, "expired")}
    times = {line.time for line in lines if line.shop == 1}
    assert times == {start, start + timedelta(minutes=61)}
    if READS_CHECKPOINTS:
        state = collected(spark.read.format("statestore").load(str(tmp_path / "checkpoint")))
        sizes = state["value"].struct.field("groupState").struct.unnest()
        sizes = sizes.select(pl.sum_horizontal(pl.col(pl.Binary).bin.size())).to_series()
        assert len(sizes) == 2
        assert 1000 < sizes.min() <= sizes.max() < 16_000

    lines = feed([at(110, 1, 5, x=1), at(115, 4, 6, x=1)])
    assert told(lines) == {(3, 4, "ok"), (2, None, "expired"), (1, 5, "ok")}
    assert all(line.prediction is None for line in lines)  # key 1 has forgotten its label

"""The local answers that a fleet must equal, and a table cut into files for a stream to read."""

import os
from pathlib import Path

import polars as pl
import pyarrow as pa
from polars.testing import assert_frame_equal
from pyspark.sql.pandas.types import to_arrow_schema

import belated
from belated.adapters.spark import stream
from belated.io.flights import flights

TIMES = {"event_time": "event_time", "label_time": "label_time"}
END = "(end)"  # the key of a last row, whose time moves the watermark past all the others


def numbered_flights() -> pl.DataFrame:
    return flights().with_columns(id=pl.int_range(pl.len()))


def local_runs(table: pl.DataFrame, key: str, **options) -> dict:
    """`belated.replay` on each key's rows, in the table's order."""
    options = {"id": "id", **TIMES} | options
    parts = table.partition_by(key, as_dict=True, include_key=False)
    return {name: (rows, belated.replay(rows, **options)) for (name,), rows in parts.items()}


def local_lines(runs: dict, key: str, id: str = "id") -> pl.DataFrame:
    """The runs' predictions with their keys and ids, and 0 for a class that a key never has."""
    frames = []
    for name, (rows, result) in runs.items():
        lines = result.predictions.drop("row", id)
        if lines.width == 3:  # a key with no label at all has no p_ column, and no label type
            lines = lines.with_columns(prediction=None, label=None)
        came = pl.all_horizontal(True, pl.col("^p_.*$").is_not_null()).alias("came")
        frames.append(lines.with_columns(pl.lit(name).alias(key), rows[id], came))
    lines = pl.concat(frames, how="diagonal_relaxed")
    return lines.with_columns(pl.col("^p_.*$").fill_null(pl.when("came").then(0.0))).drop("came")


def local_stream_lines(runs: dict, key: str) -> pl.DataFrame:
    return local_lines(runs, key).drop("learner", "label").with_columns(status=pl.lit("ok"))


def assert_same_lines(found: pl.DataFrame, expected: pl.DataFrame) -> None:
    """To the last bit, in any order."""
    assert_frame_equal(
        found.select(expected.columns).sort(expected.columns),
        expected.sort(expected.columns),
        check_exact=True,
        check_dtypes=False,
    )


def write_streams(table: pl.DataFrame, key: str, folder: Path, files: int) -> None:
    """Features and labels, each in `files` shuffled files that cover the same stretches of time."""
    features = table.drop("label", "label_time")
    labels = table.select(key, "id", "label", "label_time").drop_nulls(["label", "label_time"])
    cuts = features["event_time"].sort().gather([table.height * n // files for n in range(files)])
    after_all = max(features["event_time"].max(), labels["label_time"].max())
    end = features.tail(1).with_columns(
        pl.lit(END).alias(key), event_time=pl.lit(after_all).dt.offset_by("30d")
    )
    features = pl.concat([features, end.cast(features.schema)])
    for name, rows, time in (
        ("features", features, "event_time"),
        ("labels", labels, "label_time"),
    ):
        (folder / name).mkdir(parents=True)
        stretch = cuts[1:].search_sorted(rows[time], "right")
        for n in range(files):
            path = folder / name / f"{n:04}.parquet"
            rows.filter(stretch == n).sample(fraction=1, shuffle=True, seed=n).write_parquet(path)
            os.utime(path, (n + 1, n + 1))  # Spark takes the oldest first


def start_query(spark, folder: Path, key: str, **options):
    """Run a fleet over the files of `write_streams`, a pair for each micro-batch, to their end."""
    features, labels = (
        spark.readStream.schema(spark.read.parquet(str(folder / name)).schema)
        .option("maxFilesPerTrigger", 1)
        .parquet(str(folder / name))
        for name in ("features", "labels")
    )
    lines = stream(features, labels, key, "id", **TIMES, classes=[0, 1], watermark="1h", **options)
    writer = lines.writeStream.option("checkpointLocation", str(folder / "checkpoint"))
    return writer.trigger(availableNow=True).start(str(folder / "output"), "parquet")


def collected(frame) -> pl.DataFrame:
    if hasattr(frame, "toArrow"):  # from Spark 4.0 on
        return pl.from_arrow(frame.toArrow())
    schema, batches = to_arrow_schema(frame.schema), frame._collect_as_arrow()
    return pl.from_arrow(pa.Table.from_batches(batches) if batches else schema.empty_table())


def streamed(spark, folder: Path) -> pl.DataFrame:
    """What the query has committed. Spark's reader skips the files of a micro-batch that died."""
    return collected(spark.read.parquet(str(folder / "output")))

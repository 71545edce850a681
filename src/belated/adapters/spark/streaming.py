"""The Structured Streaming form: the query, and the fleet in its checkpoint."""

import math
import os
from collections.abc import Sequence
from datetime import timedelta
from functools import partial

from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession, functions

from belated.adapters.spark import key_state, prepare
from belated.adapters.spark.columns import from_seconds, wall_clock
from belated.adapters.spark.events import Logs, Roles, with_problem
from belated.adapters.spark.fleet import Fleet
from belated.adapters.spark.micro_batch import KeyProcessor
from belated.adapters.spark.releases import READS_CHECKPOINTS, check_streams_work, try_cast
from belated.core.errors import ConfigError, InputError, SnapshotError
from belated.core.label import Label
from belated.core.spec import LearnerSpec
from belated.core.units import parse_duration
from belated.engine.inputs.events import TimeKind
from belated.engine.model import Horizons
from belated.engine.settings import StreamSpec

Span = float | str | timedelta
_DAY = 86_400.0
_FAR_AHEAD = 9_000_000_000  # seconds: the year 2255, which pandas can still hold


def stream(
    features: DataFrame,
    labels: DataFrame,
    key: str,
    id: str,
    *,
    label: str = "label",
    event_time: str,
    label_time: str | None = None,
    classes: Sequence[Label] | None,
    watermark: Span,
    idle: Span | None = None,
    learner: str | LearnerSpec = "auto",
    order: str | None = None,
    censor_time: str | None = None,
    weight: str | None = None,
    ignore: str | Sequence[str] = (),
    memory: int | str = "256MB",
    timeout: Span | None = None,
    default_label: Label | float | None = None,
    seed: int = 0,
    categorical: str | Sequence[str] | None = None,
    text: str | Sequence[str] | None = None,
    entities: str | Sequence[str] | None = None,
    task: str = "classification",
    within: Horizons | None = None,
    quantiles: Sequence[float] | None = None,
    offset: str | None = None,
) -> DataFrame:
    """Run one model for each key over two streams. Write the result in append mode.

    The columns are the key, the id, `time`, `prediction`, `p_<class>`, `status` and `reason`. Each
    feature event gets a line, as do late labels, rejected events and expired keys.

    Args:
        features: A streaming frame. Every column that no argument names is a feature.
        labels: A streaming frame with the key, the id, the label and a time.
        label_time: The labels' time column, if it is not named like `event_time`.
        classes: All the classes. A label that is not among them is rejected. None for the
            other tasks.
        watermark: How far out of order events may come. Each waits until features that are this
            much later have come, for any key.
        idle: How long a key may go without events before its model is dropped; never by default.
        key, id, label, event_time, order, censor_time, weight, ignore: As for `replay`.
        learner, memory, timeout, default_label, seed, categorical, text, entities: As for
            `belated.Model`, for each key.
        task, within, quantiles: Likewise. The answers' columns are then as in `belated.replay`.
        offset: Likewise. With classes, name the two in `classes`, the positive one last.
    """
    settings = prepare.model_settings(locals())
    delay = math.ceil(1000 * parse_duration(watermark, "watermark").amount)
    idle_seconds = math.inf if idle is None else parse_duration(idle, "idle").amount
    roles = Roles(key, id, label, event_time, label_time, order, weight, ignore, None, censor_time)
    logs = Logs(features, labels, roles, StreamSpec.of(settings))
    if labels is None or logs.are_streams != {True}:
        raise InputError("stream takes two streaming frames. Use readStream, or else replay.")
    check_streams_work()
    has_classes = logs.questions.has_classes
    named = prepare.named_classes(classes, logs) if has_classes else []
    recipe = prepare.make_recipe(logs, named, settings, saves=True)
    events = logs.feature_events().unionByName(logs.label_events())
    events = prepare.only_classes(events, logs, recipe.classes) if has_classes else events
    problem = "The label is missing." if logs.has_label else "The label time is missing."
    events = with_problem(events, (events.is_label & events.label.isNull(), problem))
    events = logs.with_censorings(events)
    kinds = dict(events.dtypes)
    processor = KeyProcessor(recipe, idle_seconds, logs.key.plain_type, kinds["id"], kinds["order"])
    # As text, since pandas would round the integers beside a null.
    events = _marked(events, logs.time_kind, delay).withColumn("id", events.id.cast("string"))
    lines = events.groupBy("key").applyInPandasWithState(
        partial(KeyProcessor.run, processor),
        "key string, id string, time double, prediction string"
        f"{prepare.number_schema(recipe)}, status string, reason string",
        key_state.SCHEMA,
        "append",
        "EventTimeTimeout",
    )
    columns = [
        ("time", from_seconds("time", logs.time_kind)),
        *prepare.label_columns(recipe, "prediction"),
        *prepare.number_columns(recipe),
        *((name, functions.col(name)) for name in ("status", "reason")),
    ]
    return prepare.output(lines, logs, columns)


def read_checkpoint(spark: SparkSession, checkpoint: str | os.PathLike[str]) -> Fleet:
    """The models of a `stream` query after its last finished micro-batch. It may be running."""
    if not READS_CHECKPOINTS:
        raise ConfigError(
            "Spark can read a query's state only from release 4.0 on. Call read_checkpoint there: "
            "it reads this release's checkpoints too, and changes nothing in them."
        )
    place = os.fspath(checkpoint)
    remedy = "Give the checkpointLocation of a `stream` query that has finished a micro-batch."
    try:
        stored = spark.read.format("statestore").load(place)
        states = stored.select("key.key", "value.groupState.*").select(
            "key", *key_state.KeyState._fields
        )
    except PySparkException as error:
        raise SnapshotError(f"{place} has no fleet that can be read. {remedy}") from error
    version, key_type = states.agg(functions.max("version"), functions.max("key_type")).first()
    key_state.check_version(version or 0)
    key = try_cast("key", key_type or "string").alias("key")
    return Fleet(states.where("snapshot is not null").select(key, "snapshot"))


def _marked(events: DataFrame, kind: TimeKind, delay: int) -> DataFrame:
    """With the last checks, and a watermark that follows the sound feature events.

    Labels do not move it: a sparse stream of them runs ahead in a backfill, or says nothing for
    days. Nor does it pass the wall clock, so one wrong year cannot make all later events late.
    """
    now, time, is_label = wall_clock(kind), functions.col("time"), functions.col("is_label")
    events = with_problem(
        events,
        (time.isNull(), "The label time is missing."),
        (time > now + _DAY, "The time is over a day ahead. Numbers are seconds since 1970."),
    )
    counts = ~is_label & functions.col("problem").isNull() & (time > 0)
    seconds = functions.when(counts, functions.least(time, now)).otherwise(0)
    events = events.withColumn("mark", functions.timestamp_seconds(seconds))
    events = events.withWatermark("mark", f"{delay} milliseconds")
    # Spark drops a row whose marked column is behind the watermark, and tells only how many.
    # Once the column has moved the watermark it is set far ahead, so that every row gets through.
    far_ahead = functions.timestamp_seconds(functions.lit(_FAR_AHEAD))
    mark = far_ahead.alias("mark", metadata=events.schema["mark"].metadata)
    return events.select(*events.columns[:-1], mark)

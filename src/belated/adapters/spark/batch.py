"""Backtests: Spark sorts each key's events, and they pass through its model a batch at a time."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import fields
from datetime import timedelta
from functools import partial
from typing import Any, ParamSpec, TypeVar

from pyspark import StorageLevel
from pyspark.sql import DataFrame, functions

from belated.adapters.spark import prepare
from belated.adapters.spark.events import ARRIVAL, ARRIVAL_WITHOUT_TIMES, FOR_AMOUNTS, Logs, Roles
from belated.adapters.spark.fleet import Fleet
from belated.adapters.spark.partition import replay_partition
from belated.adapters.spark.recipe import Recipe, from_text
from belated.adapters.spark.releases import try_cast
from belated.core.errors import InputError, shown
from belated.core.label import Label
from belated.core.spec import LearnerSpec
from belated.engine.inputs.events import TimeKind
from belated.engine.inputs.labels import MAX_CLASSES
from belated.engine.model import Horizons
from belated.engine.settings import StreamSpec
from belated.evaluate.models import named_learners

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")


def replay(
    df: DataFrame,
    key: str,
    id: str,
    *,
    label: str = "label",
    event_time: str | None = None,
    label_time: str | None = None,
    learner: str | LearnerSpec = "auto",
    classes: Sequence[Label] | None = None,
    order: str | None = None,
    labels: DataFrame | None = None,
    feature_time: str | None = None,
    censor_time: str | None = None,
    weight: str | None = None,
    ignore: str | Sequence[str] = (),
    memory: int | str = "256MB",
    timeout: float | str | timedelta | None = None,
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
    """Backtest one model for each key, and give a line for each row.

    The columns are the key, the id, `learner`, `prediction`, `label` and `p_<class>`. The input is
    checked at once, by reading its ids, times and labels. The models run whenever the result is
    computed; `backtest` runs them once, and keeps them too.

    Args:
        df: The rows. Every column that no argument names is a feature.
        key: The column that says which model a row belongs to.
        id: The column that identifies a row within its key.
        label, event_time, label_time, feature_time, censor_time, weight, ignore: As for
            `belated.replay`.
        classes: The classes, if they are not to be taken from the label column.
        order: The column that breaks ties in time, before the id does.
        labels: A separate frame of labels, with the key, the id and a time.
        learner, memory, timeout, default_label, seed, categorical, text, entities: As for
            `belated.Model`, for each key.
        task, within, quantiles: Likewise. The answers' columns are then as in `belated.replay`.
        offset: Likewise. With classes, name the two in `classes`, the positive one last.
    """
    return _Plan(locals(), keeps_models=False).predictions


def _with_parameters_of(
    source: Callable[_Parameters, Any],
) -> Callable[[Callable[..., _Result]], Callable[_Parameters, _Result]]:
    """For `help`, editors and type checkers."""

    def declare(function: Callable[..., _Result]) -> Callable[_Parameters, _Result]:
        parameters = [*inspect.signature(source).parameters.values()]
        vars(function)["__signature__"] = inspect.signature(function).replace(parameters=parameters)
        return function

    return declare


@_with_parameters_of(replay)
def backtest(*given: Any, **named: Any) -> "Backtest":
    """Run `replay` once, now, and keep its predictions and models on the executors' disks."""
    arguments = inspect.signature(replay).bind(*given, **named)
    arguments.apply_defaults()
    return Backtest(_Plan(arguments.arguments, keeps_models=True))


class _Plan:
    """`lines` has the answers and, with `keeps_models`, one more line for each key's snapshot."""

    def __init__(self, arguments: dict[str, Any], keeps_models: bool) -> None:
        roles = Roles(**{role.name: arguments[role.name] for role in fields(Roles)})
        settings = prepare.model_settings(arguments)
        logs = Logs(arguments["df"], arguments["labels"], roles, StreamSpec.of(settings))
        if logs.are_streams != {False}:
            raise InputError("A backtest takes frames that are not streaming. Use stream instead.")
        features = logs.feature_events()
        labels = logs.label_events().where("label is not null or problem is not null")
        everything = logs.with_censorings(features.unionByName(labels))
        classes = _checked_classes(everything, logs, arguments["classes"])
        recipe = prepare.make_recipe(logs, classes, settings, keeps_models)
        if arguments["labels"] is not None and logs.has_label:
            features = _with_last_labels(features, labels)
        events = logs.with_censorings(features.unionByName(labels.where("time is not null")))
        self.lines = _answered(events.drop("problem"), recipe, keeps_models)
        is_model = functions.col("snapshot").isNotNull()
        key = try_cast("key", logs.key.plain_type).alias("key")
        self.models = self.lines.where(is_model).select(key, "snapshot")
        (learner,) = named_learners(arguments["learner"])
        columns = [
            ("learner", functions.lit(learner)),
            *prepare.label_columns(recipe, "prediction", "label"),
            *prepare.number_columns(recipe),
        ]
        self.predictions = prepare.output(self.lines.where(~is_model), logs, columns)


class Backtest(Fleet):
    """The fleet that `backtest` leaves, with the `predictions` that `replay` would give."""

    def __init__(self, plan: _Plan) -> None:
        super().__init__(plan.models)
        self.predictions, self._lines = plan.predictions, plan.lines
        self._lines.persist(StorageLevel.DISK_ONLY).count()

    def unpersist(self) -> None:
        """Free the executors' disks. Each later use runs the models again."""
        self._lines.unpersist()


def _checked_classes(events: DataFrame, logs: Logs, given: Sequence[Label] | None) -> list[Label]:
    """Raises at a bad event, so that no task fails on one hours later."""
    named = [] if given is None else prepare.named_classes(given, logs)
    if named:
        events = prepare.only_classes(events, logs, named)
    problem = functions.col("problem")
    is_class = problem.isNull() & functions.lit(logs.questions.has_classes)
    label = functions.when(is_class, functions.col("label")).alias("label")
    kinds = events.groupBy(problem, label).agg(functions.min(functions.struct("key", "id")))
    found = kinds.orderBy(problem.asc_nulls_last()).take(MAX_CLASSES + 2)
    if found and found[0].problem is not None:
        key, id = found[0][-1]
        raise InputError(f"{found[0].problem} The row has key {shown(key)} and id {shown(id)}.")
    texts = [row.label for row in found if row.label is not None]
    if len(texts) > MAX_CLASSES:
        raise InputError(
            f"{logs.label}: it has more values than the limit of {MAX_CLASSES:,} classes. "
            f"{FOR_AMOUNTS} Or choose another column as the label."
        )
    return named or [from_text(text, logs.label.label_type()) for text in texts]


def _sortable(events: DataFrame) -> DataFrame:
    return events.withColumn("is_censoring", functions.expr("is_label and label is null"))


def _with_last_labels(features: DataFrame, labels: DataFrame) -> DataFrame:
    last = functions.max_by("label", functions.struct(*ARRIVAL))
    outcomes = _sortable(labels).groupBy("key", "id").agg(last).toDF("its_key", "its_id", "label")
    is_its = functions.expr("key <=> its_key and id = its_id")
    return features.drop("label").join(outcomes, is_its, "left").drop("its_key", "its_id")


def _answered(events: DataFrame, recipe: Recipe, keeps_models: bool) -> DataFrame:
    arrival = ARRIVAL_WITHOUT_TIMES if recipe.time_kind is TimeKind.ROWS else ARRIVAL
    in_order = _sortable(events.repartition("key")).sortWithinPartitions("key", *arrival)
    schema = f"key string, id {dict(events.dtypes)['id']}, label string, prediction string"
    schema += f"{prepare.number_schema(recipe)}, snapshot binary"
    run = partial(replay_partition, recipe, keeps_models)
    return in_order.drop("is_censoring", "order", "digest").mapInArrow(run, schema)

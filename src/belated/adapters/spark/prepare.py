"""The driver's work that a backtest and a stream share: classes, the recipe, and output names."""

import inspect
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from pyspark.sql import Column, DataFrame, functions

from belated.adapters.spark.events import Logs, quoting, with_problem
from belated.adapters.spark.recipe import Recipe, as_text
from belated.adapters.spark.releases import try_cast
from belated.core.errors import ConfigError, InputError, shown
from belated.core.label import Label
from belated.core.values import AS_CATEGORIES, ColumnRule, IdRule
from belated.engine.inputs.labels import plain_label
from belated.engine.inputs.schema import Schema
from belated.engine.model import Model
from belated.engine.settings import Settings, StreamSpec, check_questions
from belated.io.values.labels import as_label
from belated.learners.bases.modules import BASES

_SPARK_TYPES = {str: "string", int: "long", bool: "boolean"}
_NOT_TAKEN = ("classes", "spill", "spill_limit")  # an executor's disk does not last


def model_settings(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Those of a call's arguments that are for `Model`, checked before any data is read.

    `classes` is not: declared classes would change a key's first answers, and a model in a
    checkpoint would refuse a class that was added between runs. Only an offset needs them.
    """
    names = [name for name in inspect.signature(Model).parameters if name not in _NOT_TAKEN]
    settings = {name: arguments[name] for name in names}
    stream = StreamSpec.of(settings)
    settings |= vars(stream)
    if stream.offset and stream.questions.has_classes:
        if arguments["classes"] is None:
            raise ConfigError("An offset needs the two `classes`. Name the positive one last.")
        settings["classes"] = arguments["classes"]
    learner = Settings.parse(**settings).learner
    check_questions(stream.questions, None, None, arguments["classes"])
    if BASES.get(base := getattr(learner, "base", "")) is not None:
        raise ConfigError(
            f"The network {base} is registered only on the driver, so executors cannot make it. "
            "Choose one of belated's own base models."
        )
    return settings


def named_classes(classes: Sequence[Label] | None, logs: Logs) -> list[Label]:
    """The classes that the user gave, which must be of the label column's type."""
    if isinstance(classes, str) or not isinstance(classes, Collection) or not len(classes):
        raise ConfigError(f"classes is {shown(classes)}. Give a list of them, such as [0, 1].")
    named = [plain_label(label) for label in classes]
    for label in named:
        if type(label) is not logs.label.label_type():
            raise ConfigError(
                f"classes has {shown(label)}, but the labels are {logs.label.type.simpleString()}. "
                "Give the classes in the labels' type."
            )
    return named


def make_recipe(logs: Logs, classes: list[Label], settings: dict[str, Any], saves: bool) -> Recipe:
    has_classes = logs.questions.has_classes
    label_type = logs.label.label_type() if has_classes else str
    if has_classes and settings["default_label"] is not None:
        default = as_label(settings["default_label"], classes or [label_type()], "default_label")
        settings, classes = settings | {"default_label": default}, [*classes, default]
    numbers, texts = ([field.name for field in fields] for fields in (logs.numbers, logs.texts))
    settings, classes = settings | logs.named, sorted(set(classes))
    recipe = Recipe(settings, classes, label_type, logs.time_kind, numbers, texts, _schema(logs))
    return recipe.precompiled(saves)


def _schema(logs: Logs) -> Schema:
    """As a local replay's of these types."""
    columns = {it.name: ColumnRule("date" if it.is_time else "number") for it in logs.numbers}
    columns |= {it.name: AS_CATEGORIES._replace(is_text=not it.is_text) for it in logs.texts}
    columns |= {it.name: ColumnRule("tags", True, False) for it in logs.texts if it.is_tags}
    words = (it for it in logs.texts if it.name in logs.named["text"] and not it.is_tags)
    columns |= {it.name: columns[it.name]._replace(kind="text") for it in words}
    # A checkpoint's models may hold rows under the very text of their ids.
    ids = None if logs.id.is_text and logs.are_streams == {True} else IdRule()
    kind = "number" if logs.questions.timing.has_amounts else "category"
    return Schema(columns, ids=ids, labels=ColumnRule(kind, is_text=not logs.label.is_text))


def only_classes(events: DataFrame, logs: Logs, classes: Sequence[Label]) -> DataFrame:
    label = functions.col("label")
    is_unknown = ~label.isin([as_text(known) for known in classes])
    problem = quoting(f"{logs.label}:", label, "is not among the classes. Add it to classes=.")
    return with_problem(events, (is_unknown, problem))


def label_columns(recipe: Recipe, *names: str) -> list[tuple[str, Column]]:
    """A regression has only "label" of them, and a duration has none."""
    if recipe.questions.timing.has_amounts:
        return [(it, functions.col(it).cast("double")) for it in names if it == "label"]
    kind = _SPARK_TYPES[recipe.label_type]
    return [(it, functions.col(it).cast(kind)) for it in names if recipe.questions.has_classes]


def number_schema(recipe: Recipe) -> str:
    return "".join(f", {name} double" for name in recipe.number_fields)


def number_columns(recipe: Recipe) -> list[tuple[str, Column]]:
    """An unknown quantile comes as NaN, and leaves as null."""
    unknown = functions.lit(None).cast("double")
    pairs = zip(recipe.number_names, recipe.number_fields, strict=True)
    return [(name, functions.nanvl(functions.col(field), unknown)) for name, field in pairs]


def output(lines: DataFrame, logs: Logs, columns: list[tuple[str, Column]]) -> DataFrame:
    """The key and the id under the user's names and types, and then `columns`."""
    id = "unhex(id)" if logs.id.is_binary else "id"
    columns = [
        (logs.key.name, try_cast("key", logs.key.plain_type)),
        (logs.id.name, try_cast(id, logs.id.plain_type)),
        *columns,
    ]
    minds_case = lines.sparkSession.conf.get("spark.sql.caseSensitive").lower() == "true"
    seen: dict[str, str] = {}
    for name, _ in columns:
        folded = name if minds_case else name.lower()
        if folded in seen:
            by_case = "" if seen[folded] == name else ", or set spark.sql.caseSensitive"
            raise InputError(
                f"The output would have the columns {shown(seen[folded])} and {shown(name)}, which "
                f"Spark cannot tell apart. Rename the key, the id or the class{by_case}."
            )
        seen[folded] = name
    return lines.select([column.alias(name) for name, column in columns])

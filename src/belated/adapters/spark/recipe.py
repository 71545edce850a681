"""What an executor needs to make a key's model, and to feed it events that come as Arrow."""

import math
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from belated.core.arrays import F64, U64
from belated.core.errors import BudgetWarning, ConfigError, HealthWarning
from belated.core.jit.code_cache import export_code, import_code
from belated.core.label import Label
from belated.core.tags import MARK
from belated.core.values import ColumnRule
from belated.engine.inputs.events import Answers, Events, FeatureTable, TimeKind
from belated.engine.inputs.hashes import integer_hashes, text_code
from belated.engine.inputs.labels import CENSORED
from belated.engine.inputs.questions import Questions
from belated.engine.inputs.schema import Schema, read_value
from belated.engine.model import Model, engine_of, model_of
from belated.engine.saving import from_snapshot, to_snapshot
from belated.engine.settings import StreamSpec

_WARM_UP_ROWS = 64


@dataclass(frozen=True)
class Recipe:
    """The settings, classes and features that all keys' models share. Pickled into each task."""

    settings: dict[str, Any]  # the arguments of `Model`
    classes: list[Label]  # sorted
    label_type: type[Label]
    time_kind: TimeKind
    numbers: list[str]  # the numeric features' names
    texts: list[str]  # the categorical features' names
    schema: Schema = field(default_factory=Schema)  # for the models' life after Spark
    code: dict[str, bytes] = field(default_factory=dict, repr=False)

    @cached_property
    def questions(self) -> Questions:
        return StreamSpec.of(self.settings).questions

    @property
    def number_names(self) -> list[str]:
        """Of the output's columns that hold an answer's numbers."""
        return [*(f"p_{label}" for label in self.classes), *self.questions.columns(self.classes)]

    @property
    def number_fields(self) -> list[str]:
        """What those columns are called until the end, since a class may have any name."""
        return [f"p{at}" for at in range(len(self.number_names))]

    def check_questions(self, model: Model) -> None:
        """A model from a checkpoint would answer its own, under the names of these."""
        saved, asked = engine_of(model).settings.stream, StreamSpec.of(self.settings)
        if (kept := saved.questions) != asked.questions:
            raise ConfigError(
                f"The checkpoint's models have task={kept.task!r}, within={[*kept.within]}, "
                f"offset={kept.offset!r} and quantiles={[*kept.quantiles]}. Ask for those, or "
                "start from a new checkpoint."
            )
        if (saved.entities, saved.text) != (asked.entities, asked.text):
            raise ConfigError(
                f"The checkpoint's models have entities={[*saved.entities]} and "
                f"text={[*saved.text]}. Ask for those, or start from a new checkpoint."
            )

    def precompiled(self, saves: bool) -> "Recipe":
        """A copy with the compiled code that its models need. Raises what they would refuse."""
        model, ids = self.new_model(), np.arange(max(len(self.classes), _WARM_UP_ROWS))
        outcomes = [0.0, 1.5, 40.0] if self.questions.timing.has_amounts else [None]
        labels: Sequence[Any] = self.classes if self.questions.has_classes else outcomes
        is_label = np.tile([False, bool(labels)], ids.size)
        rows = ids.repeat(2)
        table = FeatureTable(["x"], np.zeros(1, bool), ids[None].astype(float))
        sources = np.where(is_label, rows % max(len(labels), 1), rows)
        hashes, times = integer_hashes(rows), rows.astype(float)
        events = Events(is_label, hashes, times, sources, self.time_kind, table, labels)
        with warnings.catch_warnings(action="ignore", category=BudgetWarning):
            warnings.simplefilter("ignore", HealthWarning)
            engine_of(model).apply(events)
        if saves:
            restored(to_snapshot(engine_of(model))).stats()
        return replace(self, code=export_code())

    def set_up(self) -> None:
        """Call on the executor, before the first model."""
        import_code(self.code)

    def new_model(self) -> Model:
        model = Model(**self.settings)
        engine_of(model).adopt(self.schema)
        return model

    def encode(self, batch: pa.RecordBatch) -> Events:
        """Rows of the frame of events, in their order."""
        is_label = batch["is_label"].to_numpy(zero_copy_only=False)
        rows = is_label.size - np.count_nonzero(is_label)
        labels, texts = batch["label"].dictionary_encode(), batch["texts"].flatten()
        texts = texts.dictionary_encode()
        categories = texts.dictionary.to_pylist()
        codes = np.array([*map(text_code, categories), math.nan])[_places(texts)]
        numbers = batch["numbers"].flatten().to_numpy(zero_copy_only=False)
        width = len(self.numbers)
        values = np.empty((width + len(self.texts), rows))
        values[:width] = numbers.reshape(rows, width).T
        values[width:] = codes.reshape(rows, len(self.texts)).T
        places = _places(texts).reshape(rows, len(self.texts)).T
        for at, name in enumerate(self.texts):
            if (rule := self.schema.rule(name)) and rule.kind in ("text", "tags"):
                values[width + at] = _set_codes(name, rule, places[at], categories)
        is_text = np.arange(len(values)) >= width
        is_whole = (ids := batch["id"]).type == "int64"
        return Events(
            is_label=is_label,
            id_hashes=integer_hashes(ids.to_numpy()) if is_whole else self._hashes(ids),
            times=batch["time"].to_numpy(zero_copy_only=False, writable=True),
            sources=np.where(is_label, _places(labels) + 1, np.cumsum(~is_label) - 1),
            time_kind=self.time_kind,
            table=FeatureTable(self.numbers + self.texts, is_text, values, categories),
            labels=self._labels(labels.dictionary),
            weights=batch["weight"].to_numpy(zero_copy_only=False)[~is_label],
        )

    def _labels(self, written: pa.Array) -> list[Any] | F64:
        """A censoring, and then what each text stands for."""
        if self.questions.timing.has_amounts:
            return np.append(math.nan, written.cast(pa.float64()).to_numpy() + 0.0)  # -0.0 is 0.0
        if self.questions.has_classes:
            return [CENSORED, *(from_text(text, self.label_type) for text in written.to_pylist())]
        return [CENSORED, *[None] * len(written)]

    def _hashes(self, ids: pa.Array) -> U64:
        return np.fromiter(map(self.schema.id_hash, ids.to_pylist()), np.uint64)

    def answer_columns(self, answers: Iterable[Answers]) -> dict[str, Any]:
        """`prediction`, the likeliest class as text, and the `number_fields`."""
        predictions: list[str | None] = []
        blocks = [np.zeros((len(self.number_fields), 0))]
        for some in answers:
            names = np.array([None, *map(as_text, some.classes)], object)
            # Ties go to the class that came first, and a line of zeros to None.
            padded = np.hstack([np.zeros((len(some.proba), 1)), some.proba[:, : len(some.classes)]])
            predictions += names[padded.argmax(1)].tolist()
            column_of = {label: at for at, label in enumerate(some.classes, 1)}
            proba = padded.T[[column_of.get(label, 0) for label in self.classes]]
            blocks.append(np.vstack([proba, *some.numbers(self.classes).values()]))
        numbers = zip(self.number_fields, np.hstack(blocks), strict=True)
        return {"prediction": predictions, **dict(numbers)}


def restored(snapshot: bytes) -> Model:
    return model_of(from_snapshot(bytes(snapshot), "A snapshot in the fleet"))


def as_text(value: object) -> str:
    """As Spark casts it."""
    return str(value).lower() if isinstance(value, bool | np.bool_) else str(value)


def from_text(text: str, label_type: type[Label]) -> Label:
    return text == "true" if label_type is bool else label_type(text)


def _set_codes(name: str, rule: ColumnRule, places: Any, categories: list[str]) -> F64:
    """Of a column's sets of tags, which it adds to `categories`."""
    used, inverse = np.unique(places, return_inverse=True)
    cells = (None if at < 0 else categories[at] for at in used.tolist())
    lists = (it.split(MARK) if it is not None and rule.kind == "tags" else it for it in cells)
    sets = [read_value(name, rule, it) for it in lists]
    categories += (it for it in sets if isinstance(it, str))
    return np.array([text_code(it) if isinstance(it, str) else math.nan for it in sets])[inverse]


def _places(encoded: pa.DictionaryArray) -> Any:
    return encoded.indices.fill_null(-1).to_numpy().astype(np.int64)

"""A backtest's task. It holds one model and one Arrow batch, however large a key is."""

from collections.abc import Iterable, Iterator
from itertools import pairwise

import numpy as np
import pyarrow as pa

from belated.adapters.spark.recipe import Recipe
from belated.engine.inputs.events import Answers
from belated.engine.model import Model, engine_of
from belated.engine.saving import to_snapshot


def replay_partition(
    recipe: Recipe, keeps_models: bool, batches: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    """`batches` are events, sorted by key and then by arrival."""
    recipe.set_up()
    key = model = None
    for batch in batches:
        schema = _schema(recipe, batch["id"].type)
        if batch["time"].null_count:
            yield _lines(schema, batch.filter(batch["time"].is_null()))  # these never came
            batch = batch.filter(batch["time"].is_valid())
        events = recipe.encode(batch)
        answers: list[Answers] = []
        for start, stop in _runs(batch["key"]):
            if model is None or batch["key"][start].as_py() != key:
                if model is not None and keeps_models:
                    yield _snapshot_line(schema, key, model)
                key, model = batch["key"][start].as_py(), recipe.new_model()
            answers.append(engine_of(model).apply(events.take(slice(start, stop))))
        yield _lines(schema, batch.filter(~events.is_label), **recipe.answer_columns(answers))
    if model is not None and keeps_models:
        yield _snapshot_line(schema, key, model)


def _runs(keys: pa.Array) -> Iterable[tuple[int, int]]:
    codes = keys.dictionary_encode(null_encoding="encode").indices.to_numpy()
    return pairwise(np.flatnonzero(np.diff(codes, prepend=-1, append=-1)).tolist())


def _schema(recipe: Recipe, id_type: pa.DataType) -> pa.Schema:
    fields = {"key": pa.string(), "id": id_type, "label": pa.string(), "prediction": pa.string()}
    fields |= dict.fromkeys(recipe.number_fields, pa.float64())
    return pa.schema(fields | {"snapshot": pa.binary()})


def _lines(schema: pa.Schema, rows: pa.RecordBatch, **columns: object) -> pa.RecordBatch:
    return _padded(schema, len(rows), columns | {name: rows[name] for name in schema.names[:3]})


def _snapshot_line(schema: pa.Schema, key: str | None, model: Model) -> pa.RecordBatch:
    return _padded(schema, 1, {"key": [key], "snapshot": [to_snapshot(engine_of(model))]})


def _padded(schema: pa.Schema, height: int, columns: dict[str, object]) -> pa.RecordBatch:
    blanks = {field.name: pa.nulls(height, field.type) for field in schema}
    return pa.RecordBatch.from_pydict(blanks | columns, schema)

"""A frame of snapshots, and what can be read from them without running a model again."""

import json
from collections.abc import Iterable, Iterator, Sequence
from functools import partial, reduce
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame, functions

from belated.adapters.spark.recipe import as_text, restored
from belated.core.errors import InputError, shown
from belated.core.jit.code_cache import export_code, import_code
from belated.engine.metrics.pooling import Tallies
from belated.engine.model import Model, engine_of
from belated.engine.tasks import TASKS, Pool

_COUNTS = ("rows", "scored", "pending", "expired", "evicted", "too_late", "bytes")


class Fleet:
    """One model for each key. `models` is a frame of `key` and `snapshot`, which may be stored.

    A snapshot has the bytes of the file that `Model.save` writes.
    """

    def __init__(self, models: DataFrame) -> None:
        types = dict(models.dtypes) if isinstance(models, DataFrame) else {}
        if "key" not in types or types.get("snapshot") != "binary":
            raise InputError(
                "A fleet is a Spark DataFrame with the columns key and snapshot. Give the `models` "
                "of a backtest or a checkpoint."
            )
        self.models = models.select("key", "snapshot")

    def model(self, key: object) -> Model:
        """A copy of one key's model, to use here or to `save`. The null key is None."""
        text = functions.lit(None if key is None else as_text(key))
        found = self.models.where(functions.col("key").cast("string").eqNullSafe(text)).first()
        if found is None:
            raise InputError(f"The fleet has no key {shown(key)}. Its `models` list those it has.")
        return restored(found.snapshot)

    def metrics(self) -> DataFrame:
        """A line for each key: its main figures and counts, and all of `Model.stats` as JSON."""
        names, code = TASKS[self._task()].figures, export_code()
        figures = [f"{name} double" for name in names] + [f"{name} long" for name in _COUNTS]
        schema = f"key {dict(self.models.dtypes)['key']}, {', '.join(figures)}, stats string"
        return self.models.mapInArrow(partial(_describe, code, names), schema)

    def overall(self) -> dict[str, Any]:
        """The metrics of all keys' rows together, as in `Model.stats()["metrics"]`."""
        task = TASKS[self._task()]
        sums = self.models.mapInArrow(partial(_add_up, export_code()), "tallies binary")
        pool = _sum(task.read_pool(row.tallies) for row in sums.toLocalIterator(True))
        return (pool or Tallies.none()).report()

    def _task(self) -> str:
        """It also compiles what `stats` needs, here and not on executors."""
        tasks = [restored(row.snapshot).stats()["task"] for row in self.models.take(1)]
        return str(tasks[0]) if tasks else "classification"


def _models(batch: pa.RecordBatch) -> Iterator[Model]:
    return (restored(snapshot.as_py()) for snapshot in batch["snapshot"])


def _describe(
    code: dict[str, bytes], figures: Sequence[str], batches: Iterable[pa.RecordBatch]
) -> Iterator[Any]:
    import_code(code)
    for batch in batches:
        stats = [model.stats() for model in _models(batch)]
        flat = [one | one["metrics"] for one in stats]
        columns = {"key": batch["key"]}
        for names, kind in ((figures, pa.float64()), (_COUNTS, pa.int64())):
            columns |= {name: pa.array([one[name] for one in flat], kind) for name in names}
        yield pa.record_batch(columns | {"stats": pa.array(map(json.dumps, stats), pa.string())})


def _add_up(code: dict[str, bytes], batches: Iterable[pa.RecordBatch]) -> Iterator[Any]:
    import_code(code)
    engines = (engine_of(model) for batch in batches for model in _models(batch))
    if pool := _sum(it.task.pool(it.pipeline.join) for it in engines):
        yield pa.record_batch({"tallies": [pool.to_bytes()]})


def _sum(pools: Iterator[Pool]) -> Pool | None:
    first = next(pools, None)
    return first and reduce(lambda total, pool: total.plus(pool), pools, first)

"""One key's turn in a micro-batch: new events join the waiting ones, and those due are applied."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from belated.adapters.spark import key_state
from belated.adapters.spark.events import ARRIVAL
from belated.adapters.spark.key_state import KeyState
from belated.adapters.spark.recipe import Recipe, restored
from belated.engine.inputs.events import Answers
from belated.engine.model import engine_of
from belated.engine.saving import to_snapshot

Lines = dict[str, Any]  # columns of the output, or values for all of its lines
_BY_ARRIVAL = [(name, "ascending") for name in ARRIVAL]


@dataclass(frozen=True)
class KeyProcessor:
    """Runs each key's turn. The types are Spark's names for those of the events' columns."""

    recipe: Recipe
    idle: float  # seconds; infinite if keys never expire
    key_type: str
    id_type: str
    order_type: str

    @cached_property
    def _schema(self) -> pa.Schema:
        return key_state.event_schema(self.recipe, self.id_type, self.order_type)

    def run(self, key: tuple[Any], frames: Iterable[pd.DataFrame], store: Any) -> Iterator[Any]:
        """The function that `applyInPandasWithState` calls, with new events or on a time-out."""
        self.recipe.set_up()
        blank = KeyState(key_state.VERSION, self.key_type)
        state = KeyState(*store.get) if store.exists else blank
        key_state.check_version(state.version)
        watermark = store.getCurrentWatermarkMs()
        lines: list[Lines] = []
        events = self._in_order(state, () if store.hasTimedOut else frames, lines)
        times = events["time"].to_numpy()
        # The watermark is 0 until the first features have come.
        due = int(np.searchsorted(np.floor(times * 1000), watermark)) if watermark else 0
        if due:
            state = self._apply(state, events.slice(0, due), lines)
        last_time, waiting = state.last_time, times[due:]
        if last_time is not None and (last_time + self.idle) * 1000 < watermark:
            lines.append(self._expiry(last_time))
            state, last_time = blank, None

        if last_time is None and not waiting.size:
            store.remove()
        else:
            store.update(tuple(state._replace(waiting=key_state.pack(events.slice(due)))))
            # Spark calls again once the watermark passes the next event, or the expiry.
            expiry = math.inf if last_time is None else last_time + self.idle
            if (alarm := 1000 * waiting[:1].min(initial=expiry)) < 2**62:
                store.setTimeoutTimestamp(math.floor(max(alarm, watermark, 1)))
        for some in lines:
            yield self._frame(key[0], some)

    def _in_order(
        self, state: KeyState, frames: Iterable[pd.DataFrame], lines: list[Lines]
    ) -> pa.RecordBatch:
        parts = [key_state.unpack(state.waiting, self._schema)] if state.waiting else []
        for frame in frames:
            if (is_bad := frame["problem"].notna()).any():
                bad, frame = frame[is_bad], frame[~is_bad]
                refused = {"id": bad["id"], "time": bad["time"], "reason": bad["problem"]}
                lines.append({**refused, "status": "rejected"})
            columns = [
                pa.array(frame[name].to_numpy(), pa.string() if name == "id" else kind).cast(kind)
                for name, kind in zip(self._schema.names, self._schema.types, strict=True)
            ]
            parts.append(pa.RecordBatch.from_arrays(columns, schema=self._schema))
        if not parts:
            return pa.RecordBatch.from_pylist([], self._schema)
        table = pa.Table.from_batches(parts)
        is_censoring = table["is_label"].to_numpy() & table["label"].is_null().to_numpy()
        table = table.append_column("is_censoring", pa.array(is_censoring)).sort_by(_BY_ARRIVAL)
        table = table.drop_columns("is_censoring")
        return pa.record_batch([column.combine_chunks() for column in table.columns], self._schema)

    def _apply(self, state: KeyState, due: pa.RecordBatch, lines: list[Lines]) -> KeyState:
        events = self.recipe.encode(due)
        last_time = math.nan if state.last_time is None else state.last_time
        # A gap longer than `idle` ends a model, whether or not a micro-batch fell within it.
        before = np.fmax(np.append(last_time, events.times[:-1]), last_time)
        ends = np.flatnonzero(events.times > before + self.idle)
        model = restored(state.snapshot) if state.snapshot else self.recipe.new_model()
        self.recipe.check_questions(model)
        answers: list[Answers] = []
        for start, stop in pairwise([0, *ends, len(due)]):
            if answers:
                lines.append(self._expiry(before[start]))
                model = self.recipe.new_model()
            answers.append(engine_of(model).apply(events.take(slice(start, stop))))

        ids = due["id"].cast(pa.string()).to_numpy(zero_copy_only=False)
        is_late, is_row = events.times <= last_time, ~events.is_label
        answered = {"id": ids[is_row], "time": events.times[is_row]}
        answered |= self.recipe.answer_columns(answers)
        lines.append({**answered, "status": np.where(is_late[is_row], "late", "ok")})
        if (late := is_late & events.is_label).any():
            lines.append({"id": ids[late], "time": events.times[late], "status": "late_label"})
        last_time = float(np.fmax(last_time, events.times[-1]))
        return state._replace(last_time=last_time, snapshot=to_snapshot(engine_of(model)))

    def _expiry(self, last_time: float) -> Lines:
        return {"time": [last_time + self.idle], "status": "expired"}

    def _frame(self, key: str | None, lines: Lines) -> pd.DataFrame:
        blank = {"key": key, "id": None, "time": math.nan, "prediction": None}
        blank |= dict.fromkeys(self.recipe.number_fields, math.nan)
        return pd.DataFrame(blank | {"status": None, "reason": None} | lines)

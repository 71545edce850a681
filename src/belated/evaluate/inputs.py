"""The inputs of a replay, opened and read as the logs that they are."""

import os
from collections.abc import Sequence
from pathlib import Path

from belated.core.errors import ConfigError, InputError
from belated.engine.model import Model, engine_of
from belated.engine.settings import StreamSpec
from belated.evaluate.external_sort import TempSpace
from belated.evaluate.plan import Plan
from belated.evaluate.reading.event_log import EventLog, are_label_events, names_event_fields, peek
from belated.evaluate.reading.logs import Known, Log, read_logs
from belated.evaluate.reading.nested import FEATURES, as_rows, has_nested_features
from belated.io.layout import CHUNK_BYTES, Layout
from belated.io.read import Source, TableSource, open_table

_FRAME_CHUNK_BYTES = 8 * CHUNK_BYTES  # long chunks are quicker, and these are views


def is_in_memory(source: Source) -> bool:
    return hasattr(source, "shape")


def read_inputs(plan: Plan, saved: Model | None, space: TempSpace) -> list[Log]:
    engine = engine_of(saved) if saved else None
    known = Known.of(engine) if engine else Known(StreamSpec.of(plan.settings.stream))
    names = [*engine.feature_names(), *known.schema.columns] if engine else ()
    sizes = [_FRAME_CHUNK_BYTES if is_in_memory(its) else CHUNK_BYTES for its in plan.sources]
    rows = open_table(plan.sources[0], plan.layout, known=names, chunk_bytes=sizes[0])
    logs = [_rows_log(plan, space.enter_context(rows), known, names, space)]
    for source in plan.sources[1:]:
        labels = open_table(source, _label_layout(plan), "The label table", chunk_bytes=sizes[1])
        parts = space.enter_context(labels), plan.columns, plan.conventions, known, space
        logs.append(Log(*parts, has_rows=False, has_labels=True))
    read_logs(logs, plan.columns)
    if not any(log.height for log in logs):
        raise InputError(f"{logs[0].name} has no rows. Give a table with at least one.")
    return logs


def _rows_log(
    plan: Plan, source: TableSource, known: Known, features: Sequence[str], space: TempSpace
) -> Log:
    """The log of events that the source is, or else its rows, with any nested features spread."""
    columns, is_alone = plan.columns, len(plan.sources) == 1
    first, source = peek(source)
    is_nested = has_nested_features(first) and FEATURES not in map(first.resolve, columns.ignore)
    has_events = is_nested or (plan.resume is not None and are_label_events(first, features))
    is_as_recorded = is_alone and not plan.simulation.is_active and names_event_fields(columns)
    if has_events and is_as_recorded and "id" in first.columns:
        return EventLog(source, columns, plan.key, plan.conventions, known, space)
    if plan.key is not None:
        raise ConfigError("--key is for a log of the service's events, replayed as recorded.")
    source = as_rows(source, columns) if is_nested else source
    log = Log(source, columns, plan.conventions, known, space, has_rows=True, has_labels=is_alone)
    log.is_nested = is_nested
    return log


def _label_layout(plan: Plan) -> Layout:
    """The flags describe the rows' file, and the labels' too if its name ends the same way."""
    endings = {
        Path(source).suffix.lower() if isinstance(source, str | os.PathLike) else None
        for source in plan.sources
    }
    return plan.layout if len(endings - {None}) <= 1 else Layout()

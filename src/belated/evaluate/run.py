"""The stages of a replay: read, infer classes and the clock, sort by arrival, deliver, write."""

import os
import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from belated.core.errors import ConfigError, InputWarning
from belated.core.label import Label
from belated.engine.inputs.events import TimeKind
from belated.engine.model import Model, engine_of
from belated.evaluate.arrival.event_order import EventSchedule
from belated.evaluate.arrival.schedule import Schedule
from belated.evaluate.deliver import deliver, progress_bar
from belated.evaluate.external_sort import TempSpace
from belated.evaluate.findings import file_notes, findings
from belated.evaluate.inputs import is_in_memory, read_inputs
from belated.evaluate.models import saved_model
from belated.evaluate.plan import Plan
from belated.evaluate.predictions import Predictions
from belated.evaluate.reading.clock import Clock, infer_clock
from belated.evaluate.reading.event_log import EventLog
from belated.evaluate.reading.logs import Log
from belated.evaluate.reading.schema import schema_of
from belated.evaluate.result import ReplayResult
from belated.evaluate.simulation.swap import Swapper
from belated.io.read import Source
from belated.io.write import write_table


def run(plan: Plan, keep_predictions: bool, progress: bool) -> ReplayResult:
    saved = None if plan.resume is None else saved_model(plan.resume, plan.settings.spill)
    questions = plan.settings.questions(saved)
    has_label, has_amounts = not questions.timing.is_duration, questions.timing.has_amounts
    asked, outputs = plan.decisions, plan.outputs
    asked.check(questions)
    is_wanted = keep_predictions or outputs.predictions is not None
    columns = asked.with_roles(plan.columns, questions.offset)
    columns = replace(columns, has_label=has_label, has_amounts=has_amounts, keeps_id=is_wanted)
    plan = replace(plan, columns=columns)
    # A frame that is in memory already gains nothing by going to disk.
    with TempSpace(may_use_disk=not all(map(is_in_memory, plan.sources))) as space:
        with progress_bar("Reading", None, progress):
            logs = read_inputs(plan, saved, space)
            rows = logs[0].rows
            if not has_label:
                _check_ends(plan, logs[-1])
            labels, declared = plan.settings.read_classes(logs[-1].labels, saved)
            clock = _clock(plan, logs, saved)
            models = _models(plan, saved, labels.classes, declared, clock.kind)
            if asked.budget:
                asked.budget.check_clock(clock.kind)
            judge = None
            if asked.has_figures:
                from belated.evaluate.decisions.judge import Judge

                judge = Judge(asked, models, labels, logs[0].carried, rows, space)
            schema = schema_of(logs)
            for model in models.values():
                engine_of(model).adopt(schema)
            start = engine_of(saved).rows if saved else 0
            draws = plan.simulation.draws(labels.classes, start, clock.kind is TimeKind.ROWS)
            swapper = Swapper(plan.swaps, logs[0].features.layout, rows, plan.settings.seed)
            order = EventSchedule if isinstance(logs[0], EventLog) else Schedule
            schedule = order(logs, labels, clock, draws, start, space)
        default = engine_of(next(iter(models.values()))).settings.default_label
        found = findings(logs, labels, clock, schedule, default, bool(declared), columns)
        for note in found["notes"]:
            warnings.warn(note, InputWarning, stacklevel=3)
        found["notes"] += file_notes(logs)

        report = None
        if outputs.report is not None:
            from belated.evaluate.report import report_for

            report = report_for(models, rows, plan.title or _title(plan.sources[0]))
        predictions = Predictions(models, labels.classes, questions, logs[0].carried.copied, space)
        with progress_bar(", ".join(models), schedule.events, progress) as advance:
            segments = schedule.segments(swapper)
            deliver(segments, models, predictions if is_wanted else None, judge, report, advance)
        metrics = {name: _metrics(model) for name, model in models.items()}
        decisions = (
            judge.close(metrics, predictions.annotate if is_wanted else None) if judge else {}
        )
        for note in decisions.get("notes", ()):
            warnings.warn(note, InputWarning, stacklevel=3)
        predictions.add_absent(schedule.absent.drain() if is_wanted else ())
        lines = _lines(predictions, outputs.predictions, keep_predictions)

    health = _health(models)
    if report is not None and outputs.report is not None:
        curves = judge.curves if judge else None
        report.write(outputs.report, metrics, found["notes"], health, decisions, curves)
    # The model goes last: a run that failed to write anything else can then be run again.
    if outputs.save is not None:
        next(iter(models.values())).save(outputs.save)
    return ReplayResult(rows, lines, metrics, models, found, health, decisions)


def _title(source: Source) -> str:
    is_file = isinstance(source, str | os.PathLike) and source != "-"
    return Path(str(source)).name if is_file else "Replay of a table"


def _check_ends(plan: Plan, log: Log) -> None:
    if not (isinstance(log, EventLog) or log.has_label_times or plan.simulation.has_delays):
        raise ConfigError(
            "--task duration needs to know when each row ended. Name that column with "
            "--label-time, and leave it empty for the rows that are still open."
        )


def _clock(plan: Plan, logs: list[Log], saved: Model | None) -> Clock:
    parts = ("event_time", "feature_time", "label_time", "censor_time")
    readers = [log.times[part] for part in parts for log in logs if part in log.times]
    durations = [*plan.settings.durations, *plan.simulation.durations, *plan.decisions.durations]
    resumed = (engine_of(saved).time_kind, engine_of(saved).now) if saved else (None, None)
    clock = infer_clock(readers, durations, resumed, plan.conventions.time_zone)
    events = logs[0].event_span(clock)
    return clock.around(events if events.size or resumed[1] is None else np.array(resumed[1:]))


def _models(
    plan: Plan,
    saved: Model | None,
    found: Sequence[Label],
    declared: Sequence[Label] | None,
    kind: TimeKind,
) -> dict[str, Model]:
    learners, settings = plan.learners, plan.settings
    if saved is None:
        return {name: settings.new_model(spec, found, declared) for name, spec in learners.items()}
    settings.check_against(saved, list(learners.values()), kind)
    return {next(iter(learners), saved.learner): saved}


def _lines(predictions: Predictions, path: Path | None, keep: bool) -> pl.DataFrame:
    if keep:
        lines = pl.concat(predictions.drain())
        if path is not None:
            write_table([lines], path)
        return lines
    if path is not None:
        write_table(predictions.drain(), path)
    return next(predictions.drain())


def _health(models: dict[str, Model]) -> list[dict[str, Any]]:
    """Most findings are about the stream, so learners that share one are listed with it once."""
    episodes: dict[tuple[Any, ...], dict[str, Any]] = {}
    for name, model in models.items():
        for one in engine_of(model).health_history():
            episodes.setdefault((*one.values(),), one | {"learners": []})["learners"].append(name)
    return sorted(episodes.values(), key=lambda one: one["since"])


def _metrics(model: Model) -> dict[str, Any]:
    stats = model.stats()
    return {**stats.pop("metrics"), "stats": stats}

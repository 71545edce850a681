"""What a model tells about itself."""

from collections.abc import Sequence
from typing import Any, Protocol, runtime_checkable

import numpy as np

from belated.engine.budget import bytes_in_use
from belated.engine.health.messages import Narrator
from belated.engine.history.record import CHANNELS, NAMES
from belated.engine.inputs.events import TimeKind
from belated.engine.inputs.schema import Schema
from belated.engine.join.dock import is_active
from belated.engine.join.expiry import kept_share
from belated.engine.join.state import Join, loan
from belated.engine.metrics.thresholds import ReviewBudget, thresholds
from belated.engine.pipeline import Pipeline
from belated.engine.settings import Settings
from belated.engine.tasks import Task
from belated.engine.thinning import limit_for_kept


@runtime_checkable
class Chooser(Protocol):
    """A learner that gives some features a role."""

    def chosen_slots(self) -> dict[str, int]:
        """By role; -1 where none has it."""


def describe(
    settings: Settings,
    schema: Schema,
    time_kind: TimeKind | None,
    task: Task,
    pipeline: Pipeline,
    review_budget: str | float | None,
) -> dict[str, Any]:
    asked = None if review_budget is None else ReviewBudget.parse(review_budget, "review_budget")
    if asked:
        asked.check_clock(time_kind)
    pipeline.flush()
    join, rows, clock = pipeline.join, pipeline.join.rows, pipeline.join.clock
    held = bytes_in_use(pipeline.budget, join, pipeline.learner, pipeline.scorer, pipeline.monitor)
    unlabelled, early = (rows.length[:2] + join.parked.waiting - [join.bursts.held, 0]).tolist()
    kept, spill = kept_share(join), pipeline.spill
    if spill and is_active(join.parked):
        held["spill"] = pipeline.spill_bytes
    slots = pipeline.learner.chosen_slots() if isinstance(pipeline.learner, Chooser) else {}
    chosen = {role: join.vocabulary.name_of(it) if it >= 0 else None for role, it in slots.items()}
    return {
        "learner": str(settings.learner),
        "classes": list(task.classes),
        "classes_declared": settings.classes is not None,
        **settings.stream.as_json(),
        "schema": schema.describe(),
        "time_kind": time_kind.name.lower() if time_kind else None,
        "clock": clock.now - clock.offset if clock.ticks else None,
        "timeout": settings.timeout.amount if settings.timeout else None,
        "default_label": settings.default_label,
        "seed": settings.seed,
        "memory": settings.memory,
        "bytes": sum(held.values()),
        "bytes_by_share": held,
        "rows": rows.opened,
        "pending": unlabelled + early,
        "pending_labels": unlabelled,
        "pending_features": early,
        "kept_share": kept,
        "memory_for_all": _memory_for_all(settings.memory, join),
        "spill": _on_disk(join) if "spill" in held else None,
        **{name: int(count[0]) for name, count in join.counts.export().items()},
        **({"backdated": join.dates.backdated} if task.questions.timing.is_duration else {}),
        "time_jumps_ignored": clock.jumps_ignored,
        "clock_setbacks": clock.setbacks,
        "features": join.vocabulary.count,
        "features_recycled": join.vocabulary.recycled,
        "features_dropped": join.vocabulary.dropped,
        "texts_cut": join.vocabulary.cut,
        "entities_held": join.history.entities.count,
        "entities_evicted": join.history.entities.evicted,
        "feature_changes": pipeline.learner.feature_changes(join.vocabulary.name_of),
        "learner_stats": pipeline.learner.stats(list(map(str, task.outputs)), clock.now) | chosen,
        "health": narrator(settings, time_kind, task, pipeline).current(),
        "metrics": (metrics := task.metrics(join)),
        "thresholds": thresholds(pipeline.monitor.recent, task.classes, metrics, asked),
    }


def _on_disk(join: Join) -> dict[str, int]:
    """Only once it has overflowed: until then its stats are those of a model without a disk."""
    return {
        "limit": join.parked.limit,
        "pending": int(join.parked.waiting.sum()) - join.parked.held,
        "finished": join.parked.finished,
        "bytes": join.parked.waiting_bytes + join.parked.finished_bytes,
    }


def _memory_for_all(memory: int, join: Join) -> int:
    """The budget that would hold every row that waits now."""
    in_memory = int(join.rows.length[:2].sum())
    waiting = (in_memory + int(join.parked.waiting.sum())) / kept_share(join)
    if waiting <= in_memory:
        return memory
    rows = join.rows
    each = rows.row_bytes + rows.block_bytes * (rows.blocks[:2].sum() + 1) / (in_memory + 1)
    room = join.pending_limit + join.finished_limit // 2 + loan(join)
    return max(round(memory * waiting * each / room), memory)


def feature_name(entities: Sequence[str], task: Task, pipeline: Pipeline, slot: int) -> str:
    """Of a slot of the entities' history."""
    join, (kind, feature) = pipeline.join, divmod(slot, len(NAMES))
    hashes = join.vocabulary.hash[: join.vocabulary.count]
    found = (np.flatnonzero(hashes == name) for name in join.history.amounts.name)
    amounts = [join.vocabulary.name_of(its[0]) if its.size else "amount" for its in found]
    outcomes = [f"rate of {it}" for it in task.classes] or ["", *task.outcomes]
    base = max(pipeline.batch.default_class, 0) if task.classes else 0
    outcomes[base] = outcomes[0]
    outcomes += (f"outcome {at}" for at in range(len(outcomes), CHANNELS + 1))
    return f"{entities[kind]}: {NAMES[feature].format(*amounts, *outcomes[1:])}"


def narrator(
    settings: Settings, time_kind: TimeKind | None, task: Task, pipeline: Pipeline
) -> Narrator:
    pipeline.flush()
    return Narrator(
        pipeline.monitor.findings,
        time_kind,
        task.classes,
        pipeline.join.vocabulary.name_of,
        settings.memory,
        spill_limit=settings.spill.limit if settings.spill else 0,
        limit_for_kept=limit_for_kept(pipeline.join),
        has_timeout=settings.timeout is not None,
        default_label=settings.default_label,
        is_auto=settings.learner.name == "auto",
        horizons=0 if task.questions.has_classes else len(task.questions.within),
        has_amounts=task.questions.timing.has_amounts,
    )

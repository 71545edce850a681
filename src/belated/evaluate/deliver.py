"""Hand a stream to all models together, segment by segment."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING

import numpy as np

from belated.engine.engine import Engine
from belated.engine.model import Model, engine_of
from belated.evaluate.arrival.segment import Segment
from belated.evaluate.predictions import Predictions

if TYPE_CHECKING:
    from belated.evaluate.decisions.judge import Judge
    from belated.evaluate.report import Report

_EVENTS_A_CALL = 1 << 20
_EVENTS_IN_SIGHT = 1 << 16  # few enough that progress shows
_ANSWER_CELLS = 1 << 22

Advance = Callable[[int], None]


def deliver(
    segments: Iterable[Segment],
    models: Mapping[str, Model],
    predictions: Predictions | None,
    judge: "Judge | None",
    report: "Report | None",
    advance: Advance | None,
) -> None:
    longest = _EVENTS_A_CALL if advance is None else min(_EVENTS_A_CALL, _EVENTS_IN_SIGHT)
    if report is not None:
        longest = min(longest, report.segment_events)
    engine = engine_of(next(iter(models.values())))
    for whole in segments:
        classes = len(whole.events.labels) if engine.questions.has_classes else 0
        for segment in _cut(whole, min(longest, answers_at_once(engine, classes))):
            rows = report and report.before(segment)
            answers = {name: engine_of(its).apply(segment.events) for name, its in models.items()}
            if report and rows:
                report.after(rows, answers)
            if predictions is not None:
                predictions.add(segment, answers)
            if judge is not None:
                judge.add(segment, answers)
            if advance is not None:
                advance(segment.events.id_hashes.size)


def answers_at_once(engine: Engine, classes: int = 0) -> int:
    """How many answers fit in a few tens of megabytes, for the model's classes or so many."""
    horizons, levels = engine.questions.timing[:2]
    outputs = max(len(engine.task.outputs), classes, 1)
    return _ANSWER_CELLS // (outputs * (1 + len(horizons)) + len(levels))


def _cut(segment: Segment, length: int) -> Iterator[Segment]:
    events, done = segment.events, 0
    for start in range(0, events.id_hashes.size, length):
        part = events.take(slice(start, start + length))
        rows = slice(done, done + part.id_hashes.size - int(np.count_nonzero(part.is_label)))
        yield Segment(
            part,
            segment.rows[rows],
            segment.outcomes[rows],
            segment.label_times[rows],
            segment.is_censored[rows],
            segment.frame[rows],
        )
        done = rows.stop


@contextmanager
def progress_bar(title: str, total: int | None, wanted: bool) -> Iterator[Advance | None]:
    """On standard error, if that is a terminal. With no `total`, it only shows signs of life."""
    if not wanted:
        yield None
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    console = Console(stderr=True)
    if not console.is_terminal:
        yield None
        return
    with Progress(console=console, transient=True) as bar:
        task = bar.add_task(escape(title), total=total)
        yield lambda count: bar.advance(task, count)

"""Hand a schedule to a model, piece by piece, and gather the answers in file order."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from belated.engine.events import Answers, Events
from belated.engine.model import Model, apply_events

_EVENTS_A_CALL = 1 << 16  # few enough that progress shows


def deliver(model: Model, events: Events, progress: bool) -> Answers:
    """One line for each row of the table; NaN for a row whose features never came."""
    pieces = []
    length = _EVENTS_A_CALL if progress else max(events.keys.size, 1)
    with _progress_bar(model.learner, events.keys.size, progress) as advance:
        for start in range(0, events.keys.size, length):
            piece = _slice(events, slice(start, start + length))
            pieces.append(apply_events(model, piece).proba)
            advance(piece.keys.size)
    classes = list(model.classes)
    rows = events.sources[~events.is_label]
    proba = np.zeros((rows.size, len(classes)), order="F")
    start = 0
    for answered in pieces:
        proba[start : start + len(answered), : answered.shape[1]] = answered
        start += len(answered)
    height = events.table.values.shape[1]
    if rows.size == height and (rows[1:] > rows[:-1]).all():
        return Answers(classes, proba)
    by_row = np.full((height, len(classes)), np.nan, order="F")
    by_row[rows] = proba
    return Answers(classes, by_row)


def _slice(events: Events, span: slice) -> Events:
    return replace(
        events,
        is_label=events.is_label[span],
        keys=events.keys[span],
        times=events.times[span],
        sources=events.sources[span],
    )


@contextmanager
def _progress_bar(title: str, total: int, wanted: bool) -> Iterator[Callable[[int], None]]:
    if not wanted:
        yield lambda count: None
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task(escape(title), total=total)
        yield lambda count: bar.advance(task, count)

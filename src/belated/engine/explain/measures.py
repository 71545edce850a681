"""What is explained, in each task."""

from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from belated.core.arrays import F64
from belated.core.errors import InputError, shown
from belated.engine.explain.path import CLASS, LIKELIEST, MEAN, MEDIAN, WITHIN
from belated.engine.metrics.figures import kind_of
from belated.engine.tasks import Classification, Duration, Regression, Task

VALUE = "value"


class Measure(NamedTuple):
    kind: int
    at: int
    name: Any  # as `of` gives it; None for the class that each row is predicted to be

    @property
    def unit(self) -> str:
        """Completes "it moves ..."."""
        if self.kind == CLASS:
            return f"the log odds of {'the predicted class' if self.name is None else self.name}"
        if self.kind == WITHIN:
            return f"the log odds of ending within {self.name}"
        return "the predicted mean" if self.kind == MEAN else "the median duration"


def measure_of(task: Task, default: int, of: object) -> Measure:
    """`default` is the number of the default class, or -1."""
    if isinstance(task, Classification):
        if of is None:
            return _of_positive(task, default)
        known = [Measure(CLASS, at, name) for at, name in enumerate(task.classes)]
    elif isinstance(task, Regression):
        known = [Measure(MEAN, 0, VALUE)]
    else:
        known = [Measure(WITHIN, at, name) for at, name in enumerate(task.questions.within)]
        known.append(Measure(MEDIAN, task.questions.timing.levels.index(0.5), VALUE))
    if of is None:
        return known[0]
    for measure in known:
        text = str(measure.name)  # as a flag gives it
        spellings = (measure.name, text, text.lower() if type(measure.name) is bool else text)
        if isinstance(of, str | Real | np.bool_) and (of in spellings or str(of) == text):
            return measure
    names = [measure.name for measure in known]
    raise InputError(f"There is no {shown(of)} to explain. Give one of {shown(names, 400)}.")


def stored_answers(task: Task) -> tuple[F64, int]:
    """Each held row's latest answer, and how many of its numbers say how high that is."""
    if isinstance(task, Classification):
        return task.scores.latest, len(task.classes)
    if isinstance(task, Regression):
        return task.scores.latest.reshape(-1, 1), 1
    assert isinstance(task, Duration)
    kept = task.scores.when
    return (kept.within[:, :, 0] if task.questions.within else kept.quantiles), 1


def _of_positive(task: Classification, default: int) -> Measure:
    """As in the metrics, but a default class is never the rarer: its labels come last."""
    classes, labels = task.classes, task.scores.labels
    pair = [0, 1] if len(classes) == 2 else None
    if len(classes) > 2:
        counts = labels[: len(classes)]
        pair = kind_of(classes, counts, counts, task.declared is not None).pair
    if pair is None:
        return Measure(CLASS, LIKELIEST, None)
    if isinstance(classes[0], str):
        at = max(pair, key=lambda c: (c != default, -labels[c], classes[c]))
    else:
        at = max(pair, key=lambda c: int(classes[c]))
    return Measure(CLASS, at, classes[at])

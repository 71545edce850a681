"""Two models' main loss, row by row, on the mature rows that both answered, for each task."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from belated.core.arrays import BOOL, F64, I64
from belated.engine.engine import Engine
from belated.engine.metrics.sample import Outcomes
from belated.engine.metrics.scores import FLOOR
from belated.engine.metrics.survival import known_weights
from belated.live.models.answer_sample import SampledRows
from belated.live.models.member_model import MemberModel

_DOUBTFUL_PART = 10  # the last tenth of a mature window
_LOST = 1e-6  # of the weight: with more, no row was watched for as long as the horizon


class Paired(NamedTuple):
    """In the order of the rows' opening."""

    loss: str  # its name in `stats()`
    answered: float  # rows that both answered, mature or not
    ordinal: I64  # the champion's
    stands_for: F64  # so many of the stream's rows
    weight: F64  # of those rows together
    outcome: F64
    losses: F64  # (2, rows): the champion's, and the challenger's


class _Side(NamedTuple):
    engine: Engine
    rows: SampledRows
    windows: list[dict[str, Any]]  # `over_time` of its metrics


# The loss's name, which rows count, their outcomes, and both models' losses.
_Scored = tuple[str, BOOL, F64, F64]


def pair(models: tuple[MemberModel, MemberModel], windows: tuple[list[Any], list[Any]]) -> Paired:
    """The champion first. Its outcomes serve for both, and `windows` tell which rows are mature."""
    samples = [model.sample for model in models if model.sample]
    recent = min(sample.recent for sample in samples)
    one, other = (sample.read(recent) for sample in samples)
    _, *places = np.intersect1d(-one.events_ago, -other.events_ago, return_indices=True)
    rows = one.take(places[0]), other.take(places[1])
    stands_for: F64 = np.maximum(rows[0].events_ago / recent, 1.0)
    weight: F64 = stands_for * rows[0].weight
    champion, challenger = map(_Side, (model.engine for model in models), rows, windows)
    name, counts, outcome, losses = _TASKS[champion.engine.task.name](champion, challenger, weight)
    counts &= weight > 0
    columns = (column[counts] for column in (rows[0].ordinal, stands_for, weight, outcome))
    return Paired._make([name, float(stands_for.sum()), *columns, losses[:, counts]])


def _log_losses(champion: _Side, challenger: _Side, _: F64) -> _Scored:
    target, losses = champion.rows.target, []
    counts = _have_mature_labels(champion, challenger)
    for engine, rows, _windows in (champion, challenger):
        counts &= rows.answer.any(1)  # or else it knew no class yet
        # Each model numbers the classes in the order in which it met them.
        numbers = {label: at for at, label in enumerate(engine.task.classes)}
        its_number = np.array([*(numbers.get(it, -1) for it in champion.engine.task.classes), -1])
        column = its_number[np.nan_to_num(target, nan=-1).astype(int)]
        is_truth = column[:, None] == np.arange(rows.answer.shape[1])
        losses.append(-np.log(np.maximum((rows.answer * is_truth).sum(1), FLOOR)))
    return "log_loss", counts, target, np.array(losses)


def _absolute_errors(champion: _Side, challenger: _Side, _: F64) -> _Scored:
    target = champion.rows.target
    errors = abs(np.array([side.rows.answer.sum(1) for side in (champion, challenger)]) - target)
    counts = _have_mature_labels(champion, challenger) & ~np.isnan(errors).any(0)
    return "mae", counts, target, errors


def _have_mature_labels(*sides: _Side) -> BOOL:
    """By the judgement of both: one may have seen the slow labels, and the other has finer windows.

    A window is mature although a few of its newest rows are not. Those may be all that a young
    model shares with an old one, so there the first row that still waits ends the mature ones.
    """
    counts: BOOL = ~np.isnan(sides[0].rows.target)
    for _, rows, windows in sides:
        last = next((it for it in reversed(windows) if it["mature"]), None)
        if last is None:
            return np.zeros_like(counts)
        end = last["last_row"] + 1
        doubtful = end - (end - last["first_row"]) // _DOUBTFUL_PART
        waiting = rows.ordinal[np.isnan(rows.age) & (rows.ordinal >= doubtful)]
        counts &= rows.ordinal < waiting.min(initial=end)
    return counts


def _duration_losses(champion: _Side, challenger: _Side, weight: F64) -> _Scored:
    """The Brier score over the horizons; or without any, the pinball loss of the quantiles.

    For that, durations and quantiles are cut off at an age that most rows have been watched for.
    """
    rows, timing = champion.rows, champion.engine.questions.timing
    has_ended, is_open = ~np.isnan(rows.target), np.isnan(rows.age)
    age, limits = np.where(is_open, rows.watched, rows.age), timing.horizons
    if not limits:
        usual = np.quantile(age[has_ended], 0.9) if has_ended.any() else 0.0
        limits = (min(usual, rows.watched.max(initial=0) / 2),)
    counts, known = rows.watched >= max(limits), []
    weight, unused = weight * counts, np.empty(0)
    outcomes = Outcomes._make([unused] * 2 + [weight, has_ended - 1, is_open, age] + [unused] * 4)
    answers = np.array([champion.rows.answer, challenger.rows.answer]) if counts.any() else unused
    for at, limit in enumerate(limits if weight.any() else ()):
        # Rows whose outcome is known stand in for the censored ones.
        its_weight = known_weights(outcomes, limit)
        if its_weight.sum() < (1 - _LOST) * weight.sum():
            continue
        if timing.horizons:
            losses = (answers[..., at] - (has_ended & (age <= limit))) ** 2
        else:
            errors, levels = np.fmin(age, limit)[:, None] - np.fmin(answers, limit), timing.levels
            losses = (errors * (np.array(levels) - (errors < 0))).mean(-1)
        stands_for = np.divide(its_weight, weight, np.zeros_like(weight), where=weight > 0)
        known.append(losses * stands_for)
    outcome = np.where(has_ended & (age <= max(limits)), age, np.inf)
    mean = np.mean(known, 0) if known else np.zeros((2, weight.size))
    return "brier" if timing.horizons else "pinball", counts & bool(known), outcome, mean


_TASKS: dict[str, Callable[[_Side, _Side, F64], _Scored]] = {
    "classification": _log_losses,
    "regression": _absolute_errors,
    "duration": _duration_losses,
}

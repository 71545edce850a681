"""Whether an event's kind of time suits a model's earlier ones, its time-out and its horizons."""

import warnings

from belated.core.errors import InputError, InputWarning, shown
from belated.engine.inputs.events import TimeKind
from belated.engine.inputs.questions import Questions
from belated.engine.settings import Settings

_DATETIMES = (TimeKind.NAIVE, TimeKind.AWARE)
_MOST_DAYS = 366  # a horizon up to this, without a unit, was more likely meant in days or hours


def check_time_kind(kind: TimeKind, fixed: TimeKind | None, settings: Settings) -> None:
    """`fixed` is the kind of the first event, once there has been one."""
    if fixed not in (None, kind):
        assert fixed is not None
        raise InputError(
            f"This model's times are {fixed.value}, and these are {kind.value}. "
            "The first event fixes the kind: give every event the same."
        )
    timeout = settings.timeout
    if kind is TimeKind.ROWS and timeout and timeout.has_unit:
        raise InputError(
            "The timeout is a length of time, but without times the clock counts rows. "
            "Give each event a time, or give the timeout as a plain number of rows."
        )
    if fixed is None:
        _check_horizons(kind, settings.stream.questions)


def _check_horizons(kind: TimeKind, questions: Questions) -> None:
    for horizon, length in zip(questions.within, questions.horizons, strict=True):
        if kind is TimeKind.ROWS and length.has_unit:
            raise InputError(
                f"The horizon {shown(horizon)} is a length of time, but without times the "
                "clock counts rows. Give each event a time, or give a plain number of rows."
            )
        if kind in _DATETIMES and not length.has_unit and length.amount <= _MOST_DAYS:
            message = (
                f"The horizon {shown(horizon)} has no unit and the times are datetimes, so it "
                f'counts seconds. Give it a unit, as in "{horizon}s" or "{horizon}d".'
            )
            warnings.warn(message, InputWarning, stacklevel=5)

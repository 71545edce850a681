"""What becomes of an event, and the reply that tells its sender."""

from enum import StrEnum
from typing import Annotated, Any

import msgspec
from msgspec import UNSET, Meta, Struct, UnsetType

from belated.core.errors import BelatedError, shown
from belated.core.label import Label
from belated.engine.explain.explainer import Explanation
from belated.engine.inputs.questions import FullPrediction, Prediction
from belated.live.errors import StateError
from belated.live.ingest.events import Event, Query, RowId, documented

_encode = msgspec.json.Encoder().encode
_Chance = Annotated[float, Meta(ge=0, le=1)]


class Status(StrEnum):
    ANSWERED = "answered"  # features
    ACCEPTED = "accepted"  # a label or a censoring
    INVALID = "invalid"
    CONFLICT = "conflict"  # its event_id belongs to another event
    UNAVAILABLE = "unavailable"  # its key's model cannot be loaded


class Outcome(Struct, frozen=True, gc=False):
    status: Status
    body: bytes  # JSON, ready to send
    id: str | int | None = None  # of the row, unless it was refused
    is_retry: bool = False
    reason: str = ""  # why it was refused

    @property
    def is_refused(self) -> bool:
        return bool(self.reason)


class Reply(Struct, forbid_unknown_fields=True, omit_defaults=True, gc=False):
    """A field that is at its default is left out."""


class Answer(Reply):
    """The reply to features. Without classes it has `value` and `quantiles`, null while unknown."""

    id: int | str | None
    label: Label | None
    proba: dict[Any, _Chance]
    key: str | None = None
    event_id: int | str | None = None
    value: float | UnsetType | None = UNSET
    quantiles: dict[Any, float | None] | UnsetType = UNSET
    within: dict[Any, _Chance | dict[Any, _Chance]] | UnsetType = UNSET


class NotPending(Reply):
    """The reply to a question about a row that does not await its label."""

    id: RowId
    pending: Annotated[bool, documented(const=False)]
    key: str | None = None
    event_id: int | str | None = None


class Reason(Reply):
    name: str
    contribution: float


class Reasons(Reply):
    """Why a row gets its answer, largest first. `of` is a class, a horizon or "value"."""

    id: int | str | None
    of: Label | float | None
    reasons: list[Reason]
    key: str | None = None
    event_id: int | str | None = None


class Accepted(Reply):
    """The reply to a label or a censoring."""

    id: RowId
    accepted: Annotated[bool, documented(const=True)]
    key: str | None = None
    event_id: int | str | None = None


class Advanced(Reply):
    accepted: Annotated[bool, documented(const=True)]


class Error(Reply):
    """The reply to an event or a request that was refused."""

    error: str


ADVANCED = _encode(Advanced(True))


def answer(query: Query, prediction: Prediction | None) -> bytes:
    """The reply to features; or without a prediction, to a label."""
    if prediction is None:
        assert query.id is not None
        return _encode(Accepted(query.id, True, query.key, query.event_id))
    proba: dict[Any, float] = prediction.proba
    if type(prediction.label) is bool:
        proba = _with_text_keys(proba)
    reply = Answer(query.id, prediction.label, proba, query.key, query.event_id)
    if type(prediction) is FullPrediction:
        reply.within = within = prediction.within
        if prediction.quantiles or not within:  # some learners give only a value
            reply.value, reply.quantiles = prediction.value, prediction.quantiles
        elif type(prediction.label) is bool:
            reply.within = {horizon: _with_text_keys(its) for horizon, its in within.items()}
    return _encode(reply)


def reasons(query: Query, explanation: Explanation) -> bytes:
    listed = [Reason(*it) for it in explanation.reasons]
    return _encode(Reasons(query.id, explanation.of, listed, query.key, query.event_id))


def not_pending(query: Query) -> bytes:
    assert query.id is not None
    return _encode(NotPending(query.id, False, query.key, query.event_id))


def _with_text_keys(by_class: dict[Any, float]) -> dict[Any, float]:
    return {str(label).lower(): p for label, p in by_class.items()}


def repeated(event: Event, content: int, known_content: int, reply: bytes) -> Outcome | None:
    """For an event with the identity of an earlier one. None if only their digests collide."""
    if content == known_content:
        status = Status.ACCEPTED if event.features is None else Status.ANSWERED
        return Outcome(status, reply, event.id, is_retry=True)
    if event.event_id is None:
        return None
    return _refused(
        f"The event_id {shown(event.event_id)} was used for an event with other content. "
        "Give each event its own, and send a retry unchanged.",
        Status.CONFLICT,
    )


def _refused(reason: str, status: Status) -> Outcome:
    text = reason.encode(errors="backslashreplace").decode()
    return Outcome(status, _encode(Error(text)), reason=text)


def failed(error: BelatedError) -> Outcome:
    status = Status.UNAVAILABLE if isinstance(error, StateError) else Status.INVALID
    return _refused(str(error), status)

"""The replies that only HTTP gives, and requests that are refused whole."""

import logging
from typing import Annotated, Any, Literal, TypedDict

import msgspec
from starlette.responses import Response

from belated.core.label import Label
from belated.engine import health
from belated.live.challengers import Declined, NoSuchModel
from belated.live.errors import StateError
from belated.live.ingest.events import documented
from belated.live.ingest.outcomes import Error, Reply, Status

_log = logging.getLogger("belated")
JSON = "application/json"
CODES = {Status.INVALID: 422, Status.CONFLICT: 409, Status.UNAVAILABLE: 503}
_STATUSES = ((StateError, 503), (NoSuchModel, 404), (Declined, 409))
_EXTRA_HEADERS = {
    401: {"www-authenticate": "Bearer"},
    415: {"accept-encoding": "gzip"},
    429: {"retry-after": "1"},
    503: {"retry-after": "1"},
}


class Refusal(Reply):
    """Takes the place of a refused event in the reply to a batch."""

    error: str
    position: int
    status: Annotated[int, documented(enum=sorted(CODES.values()))]


class Key(Reply):
    key: str
    in_memory: bool


class KeyPage(Reply):
    keys: list[Key]
    next: str | None


class Health(Reply):
    status: Literal["ok", "read-only"]


class Finding(TypedDict):
    """Something that is wrong with a model's stream. Later releases may add codes."""

    code: Annotated[str, documented(examples=[*health.CODES])]
    since: float
    message: str


class ModelStats(TypedDict):
    """The main parts of a model's `stats()`. There are more."""

    learner: str
    classes: list[Label]
    health: list[Finding]
    metrics: dict[str, Any]
    thresholds: dict[str, float | None]
    rows: int
    pending: int
    completed: int
    bytes: int
    memory: int


class Stats(ModelStats):
    key: str
    challengers: dict[str, ModelStats]
    service: dict[str, Any]


class Problem(Exception):  # noqa: N818
    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status = status

    def response(self) -> Response:
        return reply(self.status, msgspec.json.encode(Error(str(self))))


def as_problem(error: Exception) -> Problem:
    if isinstance(error, Problem):
        return error
    for kind, status in _STATUSES:
        if isinstance(error, kind):
            return Problem(status, str(error))
    _log.error("A request failed.", exc_info=error)
    return Problem(500, f"The service failed ({type(error).__name__}). A retry is safe.")


def reply(status: int, body: bytes) -> Response:
    return Response(body, status, _EXTRA_HEADERS.get(status), JSON)

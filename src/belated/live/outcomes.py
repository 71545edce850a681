"""What becomes of an event."""

from enum import StrEnum

import msgspec
from msgspec import Struct

from belated.core.errors import BelatedError
from belated.live.errors import StateError


class Status(StrEnum):
    ANSWERED = "answered"  # features
    ACCEPTED = "accepted"  # a label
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


def refused(reason: str, status: Status) -> Outcome:
    text = reason.encode(errors="backslashreplace").decode()
    return Outcome(status, msgspec.json.encode({"error": text}), reason=text)


def failed(error: BelatedError) -> Outcome:
    is_ours = isinstance(error, StateError)
    return refused(str(error), Status.UNAVAILABLE if is_ours else Status.INVALID)

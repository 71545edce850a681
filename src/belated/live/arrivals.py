"""Events that have been read, and wait for their outcomes."""

from collections.abc import Sequence
from itertools import repeat

from msgspec import Struct

from belated.core.errors import InputError
from belated.live.events import Event, canonical, digests, read_event
from belated.live.outcomes import Outcome, Status, failed, refused


class Envelope(Struct, frozen=True, gc=False):
    """What a source knows of a message besides its bytes."""

    origin: str
    stamp: float | None = None  # seconds since 1970, in place of the time of receipt
    refusal: str = ""  # why it must not be applied


class Arrival(Struct, gc=False):
    event: Event
    text: bytes  # canonical
    identity: int
    content: int
    stamp: float | None
    outcome: Outcome = refused("The event was not applied. Send it again.", Status.UNAVAILABLE)


def read_arrivals(
    events: Sequence[bytes], envelopes: Sequence[Envelope] | None
) -> list[Arrival | Outcome]:
    """An event that cannot be read has its outcome at once."""
    arrivals: list[Arrival | Outcome] = []
    for raw, envelope in zip(events, envelopes or repeat(Envelope("")), strict=False):
        try:
            if envelope.refusal:
                raise InputError(envelope.refusal)
            event = read_event(raw)
            text = canonical(event)
            identity, content = digests(event, text)
            arrivals.append(Arrival(event, text, identity, content, envelope.stamp))
        except InputError as error:
            arrivals.append(failed(error))
    return arrivals

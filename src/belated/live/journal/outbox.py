"""Predictions and dead letters, which stay in the journal until they have been published."""

import base64
from collections.abc import Sequence

from msgspec.json import encode

from belated.live.ingest.events import Envelope
from belated.live.ingest.outcomes import Outcome, Status
from belated.live.journal.records import Output


def outputs_of(
    events: Sequence[bytes], envelopes: Sequence[Envelope], outcomes: Sequence[Outcome]
) -> list[Output]:
    """A label that was accepted has none."""
    return [
        _dead_letter(envelope.origin, outcome, envelope.frame + event)
        if outcome.reason
        else _prediction(envelope.origin, outcome)
        for event, envelope, outcome in zip(events, envelopes, outcomes, strict=True)
        if outcome.status is not Status.ACCEPTED
    ]


def _prediction(origin: str, outcome: Outcome) -> Output:
    body = b'%s,"origin":%s}' % (outcome.body[:-1], encode(origin))
    return Output(origin, body, is_dead_letter=False, row=str(outcome.id))


def _dead_letter(origin: str, outcome: Outcome, event: bytes) -> Output:
    letter = {"origin": origin, "error": outcome.reason}
    try:
        letter["message"] = event.decode()
    except UnicodeDecodeError:
        letter["message_base64"] = base64.b64encode(event).decode()
    return Output(origin, encode(letter), is_dead_letter=True)

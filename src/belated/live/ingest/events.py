"""From JSON text to typed events. The OpenAPI document is derived from these types."""

import re
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import UNSET, Meta, Struct
from xxhash import xxh3_64_intdigest

from belated.core.errors import InputError, shown
from belated.core.label import Label
from belated.core.values import plain_id
from belated.engine.inputs.hashes import MAX_ID_LENGTH
from belated.engine.inputs.labels import MAX_LABEL_LENGTH, plain_amount

MAX_EVENT_BYTES = 2**20
MAX_NAME_LENGTH = 256  # of a key or an event_id

_SHAPES = (
    'Send {"id": ..., "features": {...}}, {"id": ..., "label": ...} or '
    '{"id": ..., "censored": true}.'
)
_NOT_JSON_NUMBER = re.compile(rb"[:\[,]\s*(NaN|-?Infinity)\s*[,}\]]")
_SURROGATE = re.compile(rb"\\u[dD][89a-fA-F]")
_CONTENT_SEED, _IDENTITY_SEED, _EVENT_ID_SEED = 1, 2, 3


def documented(kind: object = Any, **keywords: object) -> Meta:
    """JSON Schema that the decoder does not enforce, since a later check has a better message."""
    return Meta(extra_json_schema=msgspec.json.schema(kind) | keywords)


RowId = Annotated[int | str, documented(maxLength=MAX_ID_LENGTH)]
FeatureValues = dict[str, Annotated[Any, documented(float | bool | str | list[str] | None)]]
LabelValue = Annotated[
    Any,
    documented(Label | float, maxLength=MAX_LABEL_LENGTH),
    Meta(description="A class, or for a regression a number"),
]
_TIME = Meta(description="A number or ISO 8601. Default: now")


class Envelope(Struct, frozen=True, gc=False):
    """What a source knows of a message besides its bytes."""

    origin: str
    stamp: float | None = None  # seconds since 1970, in place of the time of receipt
    refusal: str = ""  # why it must not be applied
    frame: bytes = b""  # what came before the event in its message


class Query(Struct, forbid_unknown_fields=True, omit_defaults=True, gc=False):
    """An event, or a request for a prediction, which may be an event as it stands.

    Digests of its encoding are stored, so the order of these fields must never change.
    """

    id: RowId | None = None
    features: FeatureValues | None = None
    label: LabelValue = UNSET  # null ends a duration
    time: Annotated[int | float | str | None, _TIME] = None
    weight: Annotated[int | float | None, documented(minimum=0)] = None
    key: Annotated[Any, documented(int | str | None, maxLength=MAX_NAME_LENGTH)] = None
    event_id: Annotated[int | str | None, documented(maxLength=MAX_NAME_LENGTH)] = None
    censored: bool | None = None


class Event(Query):
    """Features, a label or a censoring. `read_event` turns its `key` and `event_id` into text."""

    id: RowId


class Why(Query):
    """A request for the reasons behind the answer to some features, or to a pending row."""

    top: Annotated[int | None, Meta(description="How many reasons; null for all")] = 5
    of: Annotated[bool | int | float | str | None, Meta(description="A class or horizon")] = None


class Advance(Struct, forbid_unknown_fields=True):
    """A request to move a key's clock."""

    time: int | float | str
    key: int | str | None = None
    event_id: int | str | None = None

    def as_event(self) -> Event:
        """Which stands for it among retries. No real one lacks features, label and censoring."""
        key = None if self.key is None else _name(self.key, "key") or None
        event_id = None if self.event_id is None else _event_id(self.event_id)
        return Event(0, time=self.time, key=key, event_id=event_id)


_Kind = TypeVar("_Kind", bound=Query)
_whys = msgspec.json.Decoder(Why)
_events, _queries = msgspec.json.Decoder(Event), msgspec.json.Decoder(Query)
_encode = msgspec.json.Encoder().encode
_encode_sorted = msgspec.json.Encoder(order="deterministic").encode


def read_event(raw: bytes, has_amounts: bool = False) -> Event:
    event = _read(raw, _events)
    if has_amounts and type(event.label) is bool:
        raise InputError("The label is a boolean. A regression needs a number.")
    if has_amounts and type(event.label) in (int, float):
        event.label = plain_amount(event.label)  # so that 12 is a retry of 12.0
    event.censored = event.censored or None  # false says nothing, so it is no part of the content
    if event.label is None and (event.censored or event.features is not None):
        event.label = UNSET  # likewise
    if event.censored:
        if event.features is not None or event.label is not UNSET:
            raise InputError(
                'An event with "censored": true has no features and no label. Send the features '
                "first, as an event of their own."
            )
    elif (event.features is None) is (event.label is UNSET):
        has = "neither features nor" if event.label is UNSET else "both features and"
        raise InputError(f"The event has {has} a label. {_SHAPES}")
    if event.weight is not None and event.features is None:
        what = "A censoring" if event.censored else "A label"
        raise InputError(f"{what} has no weight. Give the weight with the row's features.")
    if event.event_id is not None:
        event.event_id = _event_id(event.event_id)
    return event


def read_query(raw: bytes) -> Query:
    query = _read(raw, _queries)
    if query.features is None:
        raise InputError('There are no features to predict from. Send {"features": {...}}.')
    return query


def read_row_query(raw: bytes) -> Query:
    """A request for a pending row's present chances."""
    query = _read(raw, _queries)
    if query.id is None or query.features is not None or query.label not in (UNSET, None):
        raise InputError('Name a row that is pending, and send nothing of it: {"id": ...}.')
    return query


def read_why(raw: bytes) -> Why:
    why = _read(raw, _whys)
    if why.features is None and why.id is None:
        raise InputError('Send {"features": {...}}, or name a row that is pending: {"id": ...}.')
    return why


def canonical(event: Event) -> bytes:
    """The same bytes however the event was spaced, escaped or ordered."""
    try:
        return _encode_sorted(event)
    except RecursionError:
        raise _too_deep() from None


def digests(event: Event, content: bytes) -> tuple[int, int]:
    """What identifies the event among others, and what tells whether its content is the same."""
    if event.event_id is None:
        identity = xxh3_64_intdigest(content, _IDENTITY_SEED)
    else:
        identity = xxh3_64_intdigest(_encode((event.key, event.event_id)), _EVENT_ID_SEED)
    return identity, xxh3_64_intdigest(content, _CONTENT_SEED)


def _read(raw: bytes, decoder: msgspec.json.Decoder[_Kind]) -> _Kind:
    if len(raw) > MAX_EVENT_BYTES:
        raise InputError(
            f"The event has {len(raw):,} bytes, over the limit of {MAX_EVENT_BYTES:,}. Send its "
            "features in several parts with the same id."
        )
    try:
        query = _decode(raw, decoder)
    except msgspec.ValidationError as error:
        problem = str(error)[:200].replace(" - at `$.", " at `")
        raise InputError(f"The event is not usable: {problem}. {_SHAPES}") from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise _not_json(bytes(raw), error) from None
    except RecursionError:
        raise _too_deep() from None
    if query.key is not None:
        query.key = _name(query.key, "key") or None
    return query


def _decode(raw: bytes, decoder: msgspec.json.Decoder[_Kind]) -> _Kind:
    """An id such as 7.0 is 7, here as in JSON Schema. The usual ids pay nothing for that."""
    try:
        return decoder.decode(raw)
    except msgspec.ValidationError as error:
        if not str(error).endswith("got `float` - at `$.id`"):
            raise
    fields = msgspec.json.decode(raw)
    return decoder.decode(_encode(fields | {"id": plain_id(fields["id"])}))


def _name(value: object, field: str) -> str:
    if type(value) not in (int, str) or len(text := str(value)) > MAX_NAME_LENGTH:
        raise InputError(
            f"The {field} is {shown(value)}. Give an integer, or a string of at most "
            f"{MAX_NAME_LENGTH} characters."
        )
    return text


def _event_id(value: object) -> str:
    if text := _name(value, "event_id"):
        return text
    raise InputError("The event_id is empty. Give each event its own, or leave it out.")


def _not_json(raw: bytes, error: Exception) -> InputError:
    if found := _NOT_JSON_NUMBER.search(raw):
        return InputError(f"JSON has no {found[1].decode()}. Send null for a missing value.")
    remedy = "Send valid JSON in UTF-8"
    if "trailing characters" in str(error):
        remedy += ", with several events as one array"
    elif _SURROGATE.search(raw):
        remedy += ", with no half of a surrogate pair on its own"
    return InputError(f"The event cannot be read ({error}). {remedy}.")


def _too_deep() -> InputError:
    return InputError("The event is nested too deeply. Features are a flat object of values.")

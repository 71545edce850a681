"""The OpenAPI document. Its schemas are derived from the types of the events and replies."""

from functools import cache
from importlib.metadata import version
from typing import Annotated, Any, get_type_hints

import msgspec
from msgspec import Meta

from belated.live.challengers import (
    MAX_CHALLENGERS,
    Addition,
    Changed,
    ModelList,
    Promotion,
    Removal,
)
from belated.live.http.bodies import MAX_BATCH
from belated.live.http.replies import JSON, Health, KeyPage, Refusal, Stats
from belated.live.ingest.events import Advance, FeatureValues, LabelValue, RowId, Why, documented
from belated.live.ingest.outcomes import Accepted, Advanced, Answer, Error, NotPending, Reasons

MAX_KEYS_PER_PAGE = 1000

_Schema = dict[str, Any]
_Codes = tuple[int, ...]
_REFERENCE = "#/components/schemas/{name}"
_ERRORS = {
    401: "The token is missing or wrong",
    403: "The request is from another site's page",
    404: "There is no such key or model",
    409: "The event_id was used for other content; or the change to the models is declined",
    413: "The body or the batch is too large",
    415: "The body is sent as plain text, or in another Content-Encoding than gzip",
    422: "The input is not usable",
    429: "The queue is full. Nothing was applied: send the same again",
    503: "The disk is full, or the key's model cannot be loaded. Nothing was applied",
}


@cache
def document() -> _Schema:
    # One struct decodes all the requests. Each requires some of its fields, and allows others.
    optional = ("time", "key", "event_id")
    features = _request("Features", *optional, "weight", id=RowId, features=FeatureValues)
    label = _request("Label", *optional, id=RowId, label=LabelValue)
    ended = _request("Ended", *optional, id=RowId, label=None)
    censored = _request(
        "Censored", *optional, id=RowId, censored=Annotated[bool, documented(const=True)]
    )
    query = _request("Query", *optional, "weight", "id", features=FeatureValues)
    row = _request("Row", *optional, id=RowId)
    why = _request("Why", *optional, "weight", "id", "top", "of", features=FeatureValues)
    why_pending = _request("WhyPending", *optional, "top", "of", id=RowId)
    replies = (Answer, Accepted, NotPending, Reasons, Refusal, Error, Stats, KeyPage, Health)
    changes = (Advance, Advanced, Addition, Promotion, Removal, Changed, ModelList)
    types = (features, label, ended, censored, query, row, why, why_pending, *replies, *changes)
    limit = Annotated[int, Meta(ge=1, le=MAX_KEYS_PER_PAGE)]
    events = _operation(
        "sendEvents",
        "Features, a label or a censoring, or a batch of them. It replies once they are on disk",
        _one_or_many(Answer, Accepted, refusals=True),
        errors=(409, 413, 415, 422, 429, 503),
        requestBody={
            "required": True,
            "content": _content(_one_or_many(features, label, censored, ended)),
        },
    )
    predict = _operation(
        "predict",
        "Predict, and keep nothing",
        _one_or_many(Answer, refusals=True),
        errors=(413, 415, 422, 429, 503),
        requestBody={"required": True, "content": _content(_one_or_many(query))},
    )
    pending = _operation(
        "predictPending",
        "A pending row's present chances, given how long it has waited",
        _one_or_many(Answer, NotPending, refusals=True),
        errors=(413, 415, 422, 429, 503),
        requestBody={"required": True, "content": _content(_one_or_many(row))},
    )
    explain = _operation(
        "explain",
        "The reasons for the answer to some features, or to a pending row. It keeps nothing",
        _one_or_many(Reasons, NotPending, refusals=True),
        errors=(413, 415, 422, 429, 503),
        requestBody={"required": True, "content": _content(_one_or_many(why, why_pending))},
    )
    stats = _operation(
        "getStats",
        "A key's counts and scores, its challengers', and the service's counts",
        _schema(Stats),
        errors=(404, 422, 429, 503),
        parameters=[_parameter("key", str, default=""), _parameter("review_budget", str)],
    )
    keys = _operation(
        "listKeys",
        "Keys in the order of their names. Give `next` as `after` for the next page",
        _schema(KeyPage),
        errors=(422, 429),
        parameters=[_parameter("after", str), _parameter("limit", limit, default=100)],
    )
    advance = _change("advance", "Move a key's clock, so that time-outs fire", Advance, Advanced)
    models = _operation(
        "listModels",
        "The models, each challenger compared with the champion: on one key, or on all together",
        _schema(ModelList),
        errors=(404, 429, 503),
        parameters=[_parameter("key", str)],
    )
    add = _change(
        "addChallenger", f"Add a challenger to every key. The limit is {MAX_CHALLENGERS}", Addition
    )
    promote = _change(
        "promote", "Let a challenger answer for every key, if it has proved no worse", Promotion
    )
    drop = _change("dropChallenger", "Give up a challenger's models for good", Removal)
    health = _operation(
        "getHealth", "Whether the service takes events, or only reads", _schema(Health), security=[]
    )
    metrics = _operation("getMetrics", "Figures for Prometheus", _schema(str), media="text/plain")
    return {
        "openapi": "3.1.0",
        "info": {"title": "belated", "version": version("belated")},
        "security": [{"token": []}, {}],
        "paths": {
            "/v1/events": {"post": events},
            "/v1/predict": {"post": predict},
            "/v1/pending": {"post": pending},
            "/v1/explain": {"post": explain},
            "/v1/advance": {"post": advance},
            "/v1/stats": {"get": stats},
            "/v1/models": {"get": models},
            "/v1/models/add": {"post": add},
            "/v1/models/promote": {"post": promote},
            "/v1/models/drop": {"post": drop},
            "/v1/keys": {"get": keys},
            "/healthz": {"get": health},
            "/metrics": {"get": metrics},
        },
        "components": {
            "schemas": msgspec.json.schema_components(types, ref_template=_REFERENCE)[1],
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _request(name: str, *optional: str, **required: Any) -> type:
    hints = get_type_hints(Why, include_extras=True)
    fields: list[Any] = [*required.items()]
    fields += ((field, hints[field], getattr(Why(), field)) for field in optional)
    return msgspec.defstruct(name, fields, forbid_unknown_fields=True)


def _operation(
    name: str, summary: str, result: _Schema, errors: _Codes = (), media: str = JSON, **more: Any
) -> _Schema:
    responses = {"200": {"description": "Done", "content": _content(result, media)}}
    for code in (401, 403, *errors):
        responses[str(code)] = {"description": _ERRORS[code], "content": _content(_schema(Error))}
    return {"operationId": name, "summary": summary, "responses": responses, **more}


def _change(name: str, summary: str, body: type, result: type = Changed) -> _Schema:
    errors = (*[404] * (body in (Promotion, Removal)), 409, 413, 415, 422, 429, 503)
    request = {"required": True, "content": _content(_schema(body))}
    return _operation(name, summary, _schema(result), errors, requestBody=request)


def _one_or_many(*types: type, refusals: bool = False) -> _Schema:
    one = [*map(_schema, types)]
    items = {"oneOf": [*one, _schema(Refusal)] if refusals else one}
    return {"oneOf": [*one, {"type": "array", "items": items, "maxItems": MAX_BATCH}]}


def _schema(kind: object) -> _Schema:
    """For a struct, a reference to its component."""
    (schema,), _ = msgspec.json.schema_components([kind], ref_template=_REFERENCE)
    return schema


def _content(schema: _Schema, media: str = JSON) -> _Schema:
    return {media: {"schema": schema}}


def _parameter(name: str, kind: object, **keywords: object) -> _Schema:
    return {"name": name, "in": "query", "schema": _schema(kind) | keywords}

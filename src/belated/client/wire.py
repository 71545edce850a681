"""Python's values as the service's JSON, and its replies as predictions."""

import json
import math
from collections.abc import Iterable, Mapping
from datetime import date
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

from belated.core.errors import InputError, shown
from belated.core.prediction import FullPrediction, Horizon, Prediction

_MAX_EVENT_BYTES = 2**20  # the service's limit
_NULLABLE = ("label", "top")
_encode = json.JSONEncoder(allow_nan=False, separators=(",", ":")).encode


def key(key: object) -> str | None:
    if key is not None and type(key := _scalar(key)) not in (int, str):
        raise InputError(f"The key is {shown(key)}. Give a string or an integer.")
    return None if key is None else str(key)


def event(fields: Mapping[str, Any]) -> dict[str, Any]:
    """None is sent only as a label, which ends a duration, and as `top`, which asks for all."""
    if not isinstance(fields, Mapping):
        raise InputError(f"The event is a {type(fields).__name__}. Give a dict of its fields.")
    given = {name: it for name, it in fields.items() if it is not None or name in _NULLABLE}
    return {name: _READERS.get(name, _scalar)(value) for name, value in given.items()}


def encode(fields: Mapping[str, Any]) -> bytes:
    try:
        body = _encode(fields).encode()
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(
            f"It cannot be sent as JSON ({error}). Give finite numbers and text."
        ) from None
    if len(body) > _MAX_EVENT_BYTES:
        raise InputError(
            f"The event has {len(body):,} bytes, over the limit of {_MAX_EVENT_BYTES:,}. Send its "
            "features in several parts with the same id."
        )
    return body


def decode(bodies: Iterable[bytes]) -> list[dict[str, Any]]:
    return [*map(json.loads, bodies)]


def prediction(reply: Mapping[str, Any], horizons: Iterable[Horizon]) -> Prediction:
    """`horizons` are as they were typed, since JSON's keys are all text."""
    label = reply["label"]

    def by_class(chances: Any) -> Any:
        if isinstance(label, str) or not isinstance(chances, dict):
            return chances
        return {json.loads(text): p for text, p in chances.items()}  # integers or booleans

    if reply.keys().isdisjoint(("value", "within")):
        return Prediction(label, by_class(reply["proba"]))
    quantiles = {float(level): it for level, it in reply.get("quantiles", {}).items()}
    within = dict(zip(horizons, map(by_class, reply.get("within", {}).values()), strict=True))
    return FullPrediction(label, by_class(reply["proba"]), reply.get("value"), quantiles, within)


def reasons(reply: Mapping[str, Any]) -> list[tuple[str, float]]:
    return [(it["name"], it["contribution"]) for it in reply["reasons"]]


def _scalar(value: Any) -> Any:
    """NumPy's as Python's."""
    if value is None or isinstance(value, bool | str):
        return value
    if isinstance(value, Integral) and type(value).__name__ != "timedelta64":
        return int(value)
    if isinstance(value, Real | Decimal) and not isinstance(value, Integral):
        return float(value)
    return bool(value) if type(value).__name__ in ("bool", "bool_") else value


def _id(id: object) -> object:
    if type(id) in (int, str):
        return id
    from belated.core.values import plain_id  # needs NumPy

    return plain_id(id)


def _weight(weight: object) -> float:
    from belated.engine.inputs.weights import read_weight

    return read_weight(_scalar(weight))


def _time(time: Any) -> Any:
    moment = time.astype("datetime64[us]").item() if type(time).__name__ == "datetime64" else time
    if moment is None or moment != moment:
        raise InputError(f"The time {shown(time)} is not usable. Give a finite number or datetime.")
    return moment.isoformat() if isinstance(moment, date) else _scalar(moment)


def _features(features: Any) -> dict[str, Any]:
    if not isinstance(features, Mapping):
        raise InputError(
            f"The features are a {type(features).__name__}. Give a dict from names to values."
        )
    return {name: _feature(name, value) for name, value in features.items()}


def _feature(name: object, value: Any) -> Any:
    if not isinstance(name, str):
        raise InputError(f"The feature name {shown(name)} is not a string. Name each with one.")
    value = value if type(value) is float else _scalar(value)
    if isinstance(value, float):
        return value if math.isfinite(value) else None  # JSON has no NaN
    if value is None or isinstance(value, int | str):
        return value
    kind = type(value).__name__
    if kind in ("NAType", "NaTType"):  # pandas' missing values
        return None
    if isinstance(value, set | frozenset):
        return sorted(value, key=str)
    if isinstance(value, list | tuple) or kind == "ndarray":
        return value.tolist() if hasattr(value, "tolist") else [*value]
    raise InputError(
        f"The feature {shown(name)} is a {kind}, which cannot be sent. Give a number, text or a "
        "list of strings; for a date, seconds since 1970."
    )


_READERS = {"id": _id, "time": _time, "weight": _weight, "features": _features}

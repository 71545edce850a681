"""A `Model`'s methods over HTTP. Until a table is given, it needs only the standard library."""

import copy
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Self

from belated.client import wire
from belated.client.connection import Connection, ServiceError
from belated.core.errors import InputError
from belated.core.label import Label
from belated.core.prediction import Prediction

if TYPE_CHECKING:
    import polars as pl

    from belated.client.tables import Rows
    from belated.engine.model import Time

_BATCH_EVENTS, _BATCH_BYTES = 1000, 2**22
_EVENTS, _PREDICT, _EXPLAIN = "/v1/events", "/v1/predict", "/v1/explain"


class Client:
    """A model that `belated serve` holds, with the methods and the answers of a `Model`.

    Each event gets an `event_id`, and is sent again until the service confirms it. So it is applied
    once, even if the service is killed meanwhile. An event without a time is stamped on receipt.

    A table is checked before any of it is sent. But unlike with a `Model`, a row that only the
    service can refuse, as for an undeclared class, does not stop the others: see `send`.

    Args:
        url: The service's, such as "http://localhost:8000".
        token: Its bearer token, if it has one.
        key: Which of its models to use. See also `for_key`.
        patience: For how many seconds a request is tried before a `BelatedError` is raised.

    Methods may be called from several threads.
    """

    def __init__(
        self,
        url: str,
        token: str | None = None,
        *,
        key: str | int | None = None,
        patience: float = 120.0,
    ) -> None:
        self._connection, self._key = Connection(url, token, patience), wire.key(key)
        self._questions: dict[str, Any] = {}  # see `_asked`

    def for_key(self, key: str | int) -> Self:
        """A client for that key's model, which shares this one's connections."""
        other = copy.copy(self)
        other._key = wire.key(key)
        return other

    @property
    def learner(self) -> str:
        """The champion's learner."""
        return str(self.stats()["learner"])

    @property
    def classes(self) -> list[Label]:
        """The classes that this key's champion knows."""
        return list(self.stats()["classes"])

    def observe(
        self,
        id: str | int,
        features: Mapping[str, Any],
        time: "Time | None" = None,
        *,
        weight: float | None = None,
    ) -> Prediction:
        """Predict a row, which the service keeps until its label comes."""
        event = {"id": id, "features": features, "time": time, "weight": weight}
        return self._prediction(self._one(_EVENTS, event))

    def label(self, id: str | int, label: Label | float | None, time: "Time | None" = None) -> None:
        """Give a row's label. For a duration it is None."""
        self._one(_EVENTS, {"id": id, "label": label, "time": time})

    def censor(self, id: str | int, time: "Time | None" = None) -> None:
        """Say that a row's label will never be known."""
        self._one(_EVENTS, {"id": id, "censored": True, "time": time})

    def predict(self, features: Mapping[str, Any]) -> Prediction:
        """Predict without keeping the row or changing the model."""
        return self._prediction(self._one(_PREDICT, {"features": features}))

    def predict_pending(self, id: str | int, time: "Time | None" = None) -> Prediction | None:
        """A row's present chances, given its wait so far; None unless it awaits its label."""
        reply = self._one("/v1/pending", {"id": id, "time": time})
        return None if reply.get("pending") is False else self._prediction(reply)

    def explain(
        self, features: Mapping[str, Any], top: int | None = 5, *, of: Label | float | None = None
    ) -> list[tuple[str, float]]:
        """Why `predict` answers as it does, as `Model.explain` tells it."""
        return wire.reasons(self._one(_EXPLAIN, {"features": features, "top": top, "of": of}))

    def explain_pending(
        self, id: str | int, top: int | None = 5, *, of: Label | float | None = None
    ) -> list[tuple[str, float]] | None:
        """`explain` a row with the history that it had then; None unless it awaits its label."""
        reply = self._one(_EXPLAIN, {"id": id, "top": top, "of": of})
        return None if reply.get("pending") is False else wire.reasons(reply)

    def advance(self, time: "Time") -> None:
        """Move the clock to `time`, so that time-outs fire on a quiet stream."""
        if time is None:
            raise InputError("advance needs a time. Give a number or a datetime.")
        self._one("/v1/advance", {"time": time})

    def observe_many(
        self, table: Any, *, id: str = "id", time: str | None = None, weight: str | None = None
    ) -> "pl.DataFrame":
        """`observe` each row of a table, as `Model.observe_many` does."""
        rows = _rows(table)
        replies = self._all(_EVENTS, rows.events(True, id=id, time=time, weight=weight))
        return rows.answered([*map(self._prediction, replies)], id, self._asked())

    def label_many(
        self, table: Any, *, id: str = "id", label: str = "label", time: str | None = None
    ) -> None:
        """`label` each row of a table. For a duration it needs no column of labels."""
        rows = _rows(table)
        is_duration = self._asked()["task"] == "duration"
        events = rows.events(False, id=id, time=time, label=None if is_duration else label)
        self._all(_EVENTS, ({"label": None} | event for event in events))

    def censor_many(self, table: Any, *, id: str = "id", time: str | None = None) -> None:
        """`censor` each row of a table."""
        events = _rows(table).events(False, id=id, time=time)
        self._all(_EVENTS, (event | {"censored": True} for event in events))

    def predict_many(self, table: Any) -> "pl.DataFrame":
        """`predict` each row of a table, as a polars frame with the columns of `observe_many`."""
        rows = _rows(table)
        replies = self._all(_PREDICT, rows.events(True))
        return rows.answered([*map(self._prediction, replies)], None, self._asked())

    def send(self, events: Iterable[Mapping[str, Any]]) -> list[Prediction | None]:
        """Send events of any kinds and keys in batches, in order. A label's answer is None.

        They are dicts with the service's fields. If it refuses some, the others are applied, and
        then an error tells which. If it cannot be reached, the error's `unconfirmed` has the events
        that may not have arrived, with their ids, to be sent again.
        """
        replies = self._all(_EVENTS, events)
        return [None if "accepted" in it else self._prediction(it) for it in replies]

    def stats(self, review_budget: str | float | None = None) -> dict[str, Any]:
        """The champion's `stats()`, with `key`, `challengers` and `service`."""
        return dict(self._connection.get("/v1/stats", key=self._key, review_budget=review_budget))

    def keys(self) -> list[str]:
        """All the service's keys, in order."""
        pages = [self._connection.get("/v1/keys", limit=1000)]
        while (after := pages[-1]["next"]) is not None:
            pages.append(self._connection.get("/v1/keys", limit=1000, after=after))
        return [it["key"] for page in pages for it in page["keys"]]

    def models(self) -> dict[str, Any]:
        """The models, each challenger with its `comparison`: on this key, or without one on all."""
        return dict(self._connection.get("/v1/models", key=self._key))

    def add_challenger(self, learner: object, name: str | None = None) -> dict[str, Any]:
        """Add a learner to every key. It is a spec, or an object from `belated.learners`."""
        return self._change("add", learner=str(learner), name=name)

    def promote(self, name: str, *, force: bool = False) -> dict[str, Any]:
        """Let a challenger answer for every key. Unless forced, it must have proved no worse."""
        return self._change("promote", name=name, force=force)

    def drop_challenger(self, name: str) -> dict[str, Any]:
        """Give up a challenger's models for good."""
        return self._change("drop", name=name)

    def close(self) -> None:
        """Close the idle connections. A later call opens a new one."""
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        key = "" if self._key is None else f", key {self._key!r}"
        return f"<belated.Client {self._connection.url}{key}>"

    def _change(self, action: str, **body: object) -> dict[str, Any]:
        return dict(self._connection.post(f"/v1/models/{action}", wire.encode(body)))

    def _encoded(self, event: Mapping[str, Any]) -> bytes:
        own = {"key": self._key, "event_id": os.urandom(12).hex()}
        return wire.encode(wire.event(own) | wire.event(event))

    def _one(self, path: str, event: Mapping[str, Any]) -> Any:
        body = self._encoded(event)
        try:
            return self._connection.post(path, body)
        except ServiceError as error:
            error.unconfirmed = wire.decode([body] * (path == _EVENTS))
            raise

    def _all(self, path: str, events: Iterable[Mapping[str, Any]]) -> list[Any]:
        """All are encoded first, so that a value that cannot be sent stops every one."""
        bodies: list[bytes] = []
        try:
            bodies.extend(map(self._encoded, events))
        except InputError as error:
            raise InputError(f"Row {len(bodies)} (counting from 0): {error}") from None
        replies: list[Any] = []
        try:
            for batch in _batches(bodies):
                replies += self._connection.post(path, b"[%b]" % b",".join(batch))
        except ServiceError as error:
            error.unconfirmed = wire.decode(bodies[len(replies) :] * (path == _EVENTS))
            error.add_note(_refusals(replies) or f"The first {len(replies):,} were confirmed.")
            raise
        if problem := _refusals(replies):
            raise InputError(problem)
        return replies

    def _asked(self) -> dict[str, Any]:
        """The task and what it asks, which hold for all keys and cannot change."""
        if not self._questions:
            stats = self._connection.get("/v1/stats")
            self._questions.update({it: stats[it] for it in ("task", "within", "quantiles")})
        return self._questions

    def _prediction(self, reply: Mapping[str, Any]) -> Prediction:
        return wire.prediction(reply, self._asked()["within"] if reply.get("within") else ())


def _rows(table: Any) -> "Rows":
    from belated.client.tables import Rows  # single events do not need polars

    return Rows(table)


def _batches(bodies: list[bytes]) -> Iterator[list[bytes]]:
    batch: list[bytes] = []
    size = 0
    for body in bodies:
        if batch and (len(batch) == _BATCH_EVENTS or size + len(body) > _BATCH_BYTES):
            yield batch
            batch, size = [], 0
        batch.append(body)
        size += len(body)
    if batch:
        yield batch


def _refusals(replies: list[Any]) -> str:
    refused = [at for at, reply in enumerate(replies) if "error" in reply]
    if not refused:
        return ""
    rows = ", ".join(map(str, refused[:10])) + ", ..." * (len(refused) > 10)
    return (
        f"The service took {len(replies) - len(refused):,} rows and refused {len(refused):,}: "
        f"{rows} (counting from 0). Row {refused[0]}: {replies[refused[0]]['error']}"
    )

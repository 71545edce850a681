"""The routes."""

import asyncio
import time
from codecs import BOM_UTF8
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from typing import TypeVar

import msgspec
from prometheus_client import Counter, Gauge, Histogram, generate_latest
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from belated.core.errors import ConfigError, InputError, shown
from belated.engine.explain.explainer import compile_kernels
from belated.live import challengers, metrics, page
from belated.live.http import openapi
from belated.live.http.bodies import MAX_BATCH, BodyReader, split_batch
from belated.live.http.guard import Guard
from belated.live.http.queue import CommitQueue
from belated.live.http.replies import (
    CODES,
    Health,
    Key,
    KeyPage,
    Problem,
    Refusal,
    as_problem,
    reply,
)
from belated.live.ingest.events import Advance
from belated.live.ingest.outcomes import Outcome
from belated.live.store import Store

_Handler = Callable[[Request], Awaitable[Response]]
_Batched = Callable[[list[bytes]], Awaitable[list[Outcome]]]
_Body = TypeVar("_Body")
_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5)
_EXPLAINED_AT_ONCE = 20  # rows of a batch. Each takes far longer than an event does
_PROMETHEUS_TEXT = "text/plain; version=0.0.4; charset=utf-8"


class App:
    """The service as an ASGI application."""

    def __init__(self, store: Store, token: str | None, max_queue: int) -> None:
        self._store, self._queue = store, CommitQueue(store, max_queue)
        self._guard, self._bodies = Guard(token), BodyReader()
        self._trying_out = asyncio.Lock()
        self._registry = registry = metrics.registry(store)
        self._refusals = Counter(
            "belated_http_errors", "Replies other than 200", ["route", "status"], registry=registry
        )
        self._seconds = Histogram(
            "belated_http_duration_seconds",
            "Time to reply",
            ["route"],
            registry=registry,
            buckets=_SECONDS,
        )
        depth = Gauge("belated_queue_depth", "Events and reads that wait", registry=registry)
        depth.set_function(lambda: self._queue.depth)
        self._events = self._route("POST", "/v1/events", partial(self._post, self._queue.write))
        promote, drop = (
            partial(self._change, it) for it in (challengers.promote, challengers.drop)
        )
        self.routes = [
            self._events,
            self._route("POST", "/v1/predict", self._reading(store.predict)),
            self._route("POST", "/v1/pending", self._reading(store.predict_pending)),
            self._route("POST", "/v1/explain", self._explain),
            self._route("POST", "/v1/advance", self._taking(Advance, self._advance)),
            self._route("GET", "/v1/stats", self._stats),
            self._route("GET", "/v1/models", self._models),
            self._route("POST", "/v1/models/add", self._taking(challengers.Addition, self._add)),
            self._route("POST", "/v1/models/promote", self._taking(challengers.Promotion, promote)),
            self._route("POST", "/v1/models/drop", self._taking(challengers.Removal, drop)),
            self._route("GET", "/v1/keys", self._keys),
            self._route("GET", "/healthz", self._health),
            self._route("GET", "/metrics", self._metrics),
            self._route("GET", "/openapi.json", self._openapi),
            *page.routes(),
        ]
        self._starlette = Starlette(
            routes=self.routes,
            exception_handlers={HTTPException: _no_such_route},
            lifespan=self._lifespan,
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app: ASGIApp = self._starlette
        if scope["type"] == "http":
            method, path, headers = scope["method"], scope["path"], dict(scope["headers"])
            if problem := self._guard.problem(method, path, headers):
                app = problem.response()
            elif method == "POST" and path == self._events.path:
                # The busiest route skips Starlette's middleware and router, for speed.
                app = await self._events.endpoint(Request(scope, receive))
            elif headers.get(b"x-forwarded-proto", b"").lower().startswith(b"https"):
                # Any sender is believed, since the scheme shapes only its own redirect.
                scope["scheme"] = "https"
        await app(scope, receive, send)

    @asynccontextmanager
    async def _lifespan(self, _: Starlette) -> AsyncIterator[None]:
        maintenance = asyncio.create_task(self._queue.maintain())
        try:
            yield
        finally:
            maintenance.cancel()
            await self._queue.close()

    def _route(self, method: str, path: str, handler: _Handler) -> Route:
        seconds = self._seconds.labels(path)

        async def endpoint(request: Request) -> Response:
            began = time.perf_counter()
            try:
                response = await handler(request)
            except Exception as error:
                response = as_problem(error).response()
            seconds.observe(time.perf_counter() - began)
            if response.status_code != 200:
                self._refusals.labels(path, response.status_code).inc()
            return response

        return Route(path, endpoint, methods=[method])

    async def _read(
        self, answer: Callable[[bytes], Outcome], at_once: int, rows: list[bytes]
    ) -> list[Outcome]:
        """Other requests get their turn after each `at_once` rows."""
        outcomes: list[Outcome] = []
        for start in range(0, len(rows), at_once):
            part = rows[start : start + at_once]
            outcomes += await self._queue.read(partial(list, map(answer, part)), len(part))
        return outcomes

    def _reading(self, answer: Callable[[bytes], Outcome], at_once: int = MAX_BATCH) -> _Handler:
        return partial(self._post, partial(self._read, answer, at_once))

    async def _explain(self, request: Request) -> Response:
        # Beside the queue: the first time takes seconds.
        await asyncio.to_thread(compile_kernels, self._store.settings.has_entities)
        return await self._reading(self._store.explain, _EXPLAINED_AT_ONCE)(request)

    async def _stats(self, request: Request) -> Response:
        key, budget = request.query_params.get("key", ""), request.query_params.get("review_budget")
        try:
            stats = await self._queue.read(lambda: self._store.stats(key, budget))
        except ConfigError as error:
            raise Problem(422, str(error)) from None
        return _json(_of_key(stats, key))

    async def _models(self, request: Request) -> Response:
        key = request.query_params.get("key")
        models = await self._queue.read(lambda: challengers.list_models(self._store, key))
        return _json(_of_key(models, key))

    def _taking(
        self, kind: type[_Body], handle: Callable[[_Body], Awaitable[Response]]
    ) -> _Handler:
        """For a route whose body is one JSON object."""

        async def handler(request: Request) -> Response:
            body = await self._bodies.read(request)
            self._bodies.release(body)
            try:
                asked = msgspec.json.decode(body.removeprefix(BOM_UTF8), type=kind)
            except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
                problem = f"The request is not usable: {str(error)[:200]}. See /openapi.json."
                raise Problem(422, problem) from None
            try:
                return await handle(asked)
            except (ConfigError, InputError) as error:
                raise Problem(422, str(error)) from None

        return handler

    async def _advance(self, asked: Advance) -> Response:
        outcome = await self._queue.read(lambda: self._store.advance(asked))
        return reply(_status(outcome), outcome.body)

    async def _add(self, asked: challengers.Addition) -> Response:
        async with self._trying_out:  # beside the queue, so that events are answered meanwhile
            await asyncio.to_thread(challengers.try_out, self._store, asked)
            return await self._change(challengers.add, asked)

    async def _change(self, change: Callable[[Store, _Body], object], asked: _Body) -> Response:
        return _json(await self._queue.read(lambda: change(self._store, asked)))

    async def _keys(self, request: Request) -> Response:
        after, text = request.query_params.get("after"), request.query_params.get("limit", "100")
        limit = int(text) if text.isdecimal() and len(text) < 9 else 0
        if not 1 <= limit <= openapi.MAX_KEYS_PER_PAGE:
            raise Problem(
                422, f"The limit is {shown(text)}. Give 1 to {openapi.MAX_KEYS_PER_PAGE:,}."
            )
        keys = await self._queue.read(lambda: self._store.list_keys(after, limit + 1))
        after = keys[limit - 1]["key"] if keys[limit:] else None
        return _json(KeyPage([Key(**key) for key in keys[:limit]], after))

    async def _health(self, _: Request) -> Response:
        return _json(Health("ok" if self._store.failure is None else "read-only"))

    async def _metrics(self, _: Request) -> Response:
        # Beside the queue, since a full one is just when the figures are needed.
        text = await asyncio.to_thread(generate_latest, self._registry)
        return Response(text, media_type=_PROMETHEUS_TEXT)

    async def _openapi(self, _: Request) -> Response:
        return _json(openapi.document())

    async def _post(self, handle: _Batched, request: Request) -> Response:
        """Reply to one JSON object, or to an array of them."""
        body = await self._bodies.read(request)
        try:
            text = body.removeprefix(BOM_UTF8)
            batch = split_batch(text)
            outcomes = await handle([text] if batch is None else batch)
        finally:
            self._bodies.release(body)
        if batch is None:
            (outcome,) = outcomes
            return reply(_status(outcome), outcome.body)
        bodies = [_refusal(o, at) if o.reason else o.body for at, o in enumerate(outcomes)]
        return reply(200, b"[%b]" % b",".join(bodies))


def _of_key(found: _Body | None, key: str | None) -> _Body:
    if found is None:
        raise Problem(404, f"There is no key {shown(key)}. GET /v1/keys lists those there are.")
    return found


def _status(outcome: Outcome) -> int:
    return CODES[outcome.status] if outcome.reason else 200


def _refusal(outcome: Outcome, position: int) -> bytes:
    return msgspec.json.encode(Refusal(outcome.reason, position, _status(outcome)))


def _json(value: object) -> Response:
    return reply(200, msgspec.json.encode(value))


async def _no_such_route(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    reason = f"{error.detail}: {request.method} {shown(request.scope['path'])}. See /openapi.json."
    response = Problem(error.status_code, reason).response()
    response.headers.update(error.headers or {})
    return response

"""The routes."""

import asyncio
import time
from codecs import BOM_UTF8
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

import msgspec
from prometheus_client import Counter, Gauge, Histogram, generate_latest
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp

from belated.core.errors import shown
from belated.live import metrics, page
from belated.live.http import openapi
from belated.live.http.bodies import Bodies, split_batch
from belated.live.http.guard import Guard
from belated.live.http.problems import Problem, as_problem, reply
from belated.live.http.protocol import Respond, ShortCut
from belated.live.http.queue import Queue
from belated.live.outcomes import Outcome, Status
from belated.live.store import Store

_Handler = Callable[[Request], Awaitable[Response]]
_EVENTS = "/v1/events"
_CODES = {Status.INVALID: 422, Status.CONFLICT: 409, Status.UNAVAILABLE: 503}
_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5)
_PROMETHEUS_TEXT = "text/plain; version=0.0.4; charset=utf-8"


def make_app(store: Store, token: str | None, max_queue: int) -> tuple[ASGIApp, ShortCut]:
    service = _Service(store, max_queue)
    app = Starlette(
        routes=[
            service.route("POST", _EVENTS, service.events),
            service.route("POST", "/v1/predict", service.predict),
            service.route("GET", "/v1/stats", service.stats),
            service.route("GET", "/v1/keys", service.keys),
            service.route("GET", "/healthz", service.health),
            service.route("GET", "/metrics", service.metrics),
            service.route("GET", "/openapi.json", service.openapi),
            *page.routes(),
        ],
        exception_handlers={HTTPException: _no_such_route},
        lifespan=service.lifespan,
    )
    guard = Guard(app, token)
    return guard, ShortCut(
        _EVENTS.encode(), lambda headers: not guard.problem("POST", _EVENTS, headers), service.event
    )


class _Service:
    def __init__(self, store: Store, max_queue: int) -> None:
        self._store, self._queue, self._bodies = store, Queue(store, max_queue), Bodies()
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
        self._seconds_by_route: dict[str, Histogram] = {}
        depth = Gauge("belated_queue_depth", "Events and reads that wait", registry=registry)
        depth.set_function(lambda: self._queue.depth)

    @asynccontextmanager
    async def lifespan(self, _: Starlette) -> AsyncIterator[None]:
        upkeep = asyncio.create_task(self._queue.maintain())
        try:
            yield
        finally:
            upkeep.cancel()
            await self._queue.close()

    def route(self, method: str, path: str, handler: _Handler) -> Route:
        self._seconds_by_route[path] = self._seconds.labels(path)

        async def endpoint(request: Request) -> Response:
            began = time.perf_counter()
            try:
                response = await handler(request)
            except Exception as error:
                response = as_problem(error).response()
            self._count(path, response.status_code, began)
            return response

        return Route(path, endpoint, methods=[method])

    def event(self, body: bytes, respond: Respond) -> None:
        """`events`, for one event that came by the short cut."""
        began = time.perf_counter()

        def done(result: list[Outcome] | Problem) -> None:
            if isinstance(result, Problem):
                status, text = result.status, result.body
            else:
                status, text = _status(result[0]), result[0].body
            self._count(_EVENTS, status, began)
            respond(status, text)

        try:
            self._queue.submit([body], done)
        except Problem as problem:
            done(problem)

    async def events(self, request: Request) -> Response:
        return await self._one_or_many(request, self._queue.write)

    async def predict(self, request: Request) -> Response:
        async def predict_all(rows: list[bytes]) -> list[Outcome]:
            return await self._queue.read(lambda: [*map(self._store.predict, rows)], len(rows))

        return await self._one_or_many(request, predict_all)

    async def stats(self, request: Request) -> Response:
        key = request.query_params.get("key", "")
        stats = await self._queue.read(lambda: self._store.stats(key))
        if stats is None:
            raise Problem(404, f"There is no key {shown(key)}. GET /v1/keys lists those there are.")
        return _json(stats)

    async def keys(self, request: Request) -> Response:
        after, text = request.query_params.get("after"), request.query_params.get("limit", "100")
        limit = int(text) if text.isdecimal() and len(text) < 9 else 0
        if not 1 <= limit <= openapi.MAX_KEYS_A_PAGE:
            raise Problem(
                422, f"The limit is {shown(text)}. Give 1 to {openapi.MAX_KEYS_A_PAGE:,}."
            )
        keys = await self._queue.read(lambda: self._store.list_keys(after, limit + 1))
        after = keys[limit - 1]["key"] if keys[limit:] else None
        return _json({"keys": keys[:limit], "next": after})

    async def health(self, _: Request) -> Response:
        return _json({"status": "ok" if self._store.failure is None else "read-only"})

    async def metrics(self, _: Request) -> Response:
        # Beside the queue, since a full one is just when the figures are needed.
        text = await asyncio.to_thread(generate_latest, self._registry)
        return Response(text, media_type=_PROMETHEUS_TEXT)

    async def openapi(self, _: Request) -> Response:
        return _json(openapi.document())

    async def _one_or_many(
        self, request: Request, settle: Callable[[list[bytes]], Awaitable[list[Outcome]]]
    ) -> Response:
        body = await self._bodies.read(request)
        try:
            text = body.removeprefix(BOM_UTF8)
            batch = split_batch(text)
            outcomes = await settle([text] if batch is None else batch)
        finally:
            self._bodies.release(body)
        if batch is None:
            (outcome,) = outcomes
            return reply(_status(outcome), outcome.body)
        bodies = [_placed(o, at) if o.reason else o.body for at, o in enumerate(outcomes)]
        return reply(200, b"[%b]" % b",".join(bodies))

    def _count(self, path: str, status: int, began: float) -> None:
        self._seconds_by_route[path].observe(time.perf_counter() - began)
        if status != 200:
            self._refusals.labels(path, status).inc()


def _status(outcome: Outcome) -> int:
    return _CODES[outcome.status] if outcome.reason else 200


def _placed(outcome: Outcome, position: int) -> bytes:
    refusal = {"error": outcome.reason, "position": position, "status": _status(outcome)}
    return msgspec.json.encode(refusal)


def _json(value: object) -> Response:
    return reply(200, msgspec.json.encode(value))


async def _no_such_route(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    reason = f"{error.detail}: {request.method} {shown(request.scope['path'])}. See /openapi.json."
    response = Problem(error.status_code, reason).response()
    response.headers.update(error.headers or {})
    return response

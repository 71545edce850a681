"""What uvicorn lacks: limits on a request's head and on its time to come, and declining an upgrade.

All is done between the socket and uvicorn, through asyncio's interfaces alone.
"""

import asyncio
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import httptools
import uvloop

SECONDS_TO_SEND = 30
_MAX_HEAD_BYTES = 2**16
_UPGRADE = b"\nupgrade"
_find_upgrades = re.compile(_UPGRADE + b"(?=:)", re.IGNORECASE).finditer


class LimitingLoop(uvloop.Loop):
    """An event loop whose servers cut off a connection that breaks a limit."""

    async def create_server(self, factory: Callable[[], Any], *args: Any, **options: Any) -> Any:  # type: ignore[override]
        return await super().create_server(lambda: _Limited(factory()), *args, **options)


class _Limited(asyncio.Protocol):
    """Passes everything on to `inner`. A parser of its own tells it where each request ends."""

    def __init__(self, inner: asyncio.Protocol) -> None:
        self._inner = inner
        self._parser = httptools.HttpRequestParser(self)
        self._head_bytes: int | None = 0  # None during a body
        self._is_mid_request = False
        self._tail = b""  # the last bytes that came, in which a header's name may have begun
        self._deadline: asyncio.TimerHandle | None = None

    def connection_made(self, transport: Any) -> None:
        self._transport = transport
        self._start_deadline()
        self._inner.connection_made(transport)

    def data_received(self, data: bytes) -> None:
        self._is_mid_request = True
        if self._head_bytes is not None:
            self._head_bytes += len(data)
        self._inner.data_received(self._without_upgrade(data))
        if (self._head_bytes or 0) > _MAX_HEAD_BYTES:
            self._transport.abort()
        elif self._is_mid_request and self._deadline is None:
            self._start_deadline()

    def _without_upgrade(self, data: bytes) -> bytes:
        """Parse `data`, and give it back with each `Upgrade` header renamed.

        httptools drops the body of a request that offers an upgrade, though a server may ignore
        the offer (RFC 9110, section 7.8). Java's HttpClient makes one by default.
        """
        text, start, pieces = self._tail + data, len(self._tail), []
        self._tail = text[-len(_UPGRADE) :]
        for name in _find_upgrades(text):
            pieces.append(self._parsed(text[start : name.end()]))
            if self._head_bytes is not None:
                pieces.append(self._parsed(b"-declined"))
            start = name.end()
        return b"".join([*pieces, self._parsed(text[start:])])

    def _parsed(self, data: bytes) -> bytes:
        with suppress(httptools.HttpParserError, httptools.HttpParserUpgrade):  # `inner` replies
            self._parser.feed_data(data)
        return data

    def on_headers_complete(self) -> None:
        self._head_bytes = None

    def on_message_begin(self) -> None:
        self._is_mid_request = True

    def on_message_complete(self) -> None:
        self._is_mid_request, self._head_bytes = False, 0
        self._cancel_deadline()

    def connection_lost(self, error: Exception | None) -> None:
        self._cancel_deadline()
        del self._parser  # it refers back to this object, and the collector seldom runs
        self._inner.connection_lost(error)

    def eof_received(self) -> bool | None:
        return self._inner.eof_received()

    def pause_writing(self) -> None:
        self._inner.pause_writing()

    def resume_writing(self) -> None:
        self._inner.resume_writing()

    def _start_deadline(self) -> None:
        loop = asyncio.get_running_loop()
        self._deadline = loop.call_later(SECONDS_TO_SEND, self._transport.abort)

    def _cancel_deadline(self) -> None:
        if self._deadline:
            self._deadline.cancel()
            self._deadline = None

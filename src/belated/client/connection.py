"""Requests to a service, made again until it answers. Every route is safe to repeat."""

import json
import math
import os
import random
import re
import time
from collections.abc import Sequence
from contextlib import suppress
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from typing import Any
from urllib.parse import quote, urlencode, urlsplit

from belated.core.errors import BelatedError, ConfigError, InputError, shown

_FIRST_PAUSE, _LONGEST_PAUSE, _SHORTEST_TRY = 0.02, 2.0, 1.0  # seconds
_KINDS: dict[str, type[HTTPConnection]] = {"http": HTTPConnection, "https": HTTPSConnection}
_jitter = random.SystemRandom()  # the user's own seeded draws must not depend on retries


class ServiceError(BelatedError):
    """A service that did not answer in time. It may have applied the `unconfirmed` events."""

    unconfirmed: Sequence[dict[str, Any]] = ()


class Connection:
    """It follows no redirect and uses no proxy, so the token goes only to the address given."""

    def __init__(self, url: str, token: str | None, patience: float) -> None:
        self._address = None
        with suppress(AttributeError, TypeError, ValueError):
            parts = urlsplit(url)
            is_plain = not (parts.query or parts.username or re.search(r"[\0- ]", url))
            if parts.scheme in _KINDS and parts.hostname and is_plain:
                self._address = parts.hostname, parts.port or _KINDS[parts.scheme].default_port
        if self._address is None:
            raise ConfigError(
                'The url is not usable. Give one such as "http://localhost:8000", with no query, '
                "user or password."
            )
        if not (isinstance(patience, int | float) and 0 <= patience < math.inf):
            raise ConfigError(f"patience is {shown(patience)}. Give a number of seconds.")
        self._headers = {"Content-Type": "application/json"}
        if token is not None:
            if not (isinstance(token, str) and re.fullmatch("[!-~]+", token.strip())):
                raise ConfigError("The token is not usable. Give ASCII text with no spaces.")
            self._headers["Authorization"] = f"Bearer {token.strip()}"
        self.url, self._patience = url, patience
        self._kind, self._prefix = _KINDS[parts.scheme], quote(parts.path.rstrip("/"), "/%")
        self._idle: dict[int, list[HTTPConnection]] = {}  # by process, since a fork copies sockets

    def get(self, path: str, **query: object) -> Any:
        given = urlencode({name: value for name, value in query.items() if value is not None})
        return self._request("GET", f"{path}?{given}" if given else path, None)

    def post(self, path: str, body: bytes) -> Any:
        return self._request("POST", path, body)

    def close(self) -> None:
        idle = self._idle.get(os.getpid(), [])
        with suppress(IndexError):
            while True:
                idle.pop().close()  # out of the list first, or another thread could be using it

    def __del__(self) -> None:
        with suppress(AttributeError):  # it was refused as it was made
            self.close()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_idle": {}}

    def _request(self, method: str, path: str, body: bytes | None) -> Any:
        deadline, pause = time.monotonic() + self._patience, _FIRST_PAUSE
        while True:
            try:
                seconds = max(deadline - time.monotonic(), _SHORTEST_TRY)
                return self._read(*self._exchange(method, path, body, seconds))
            except ValueError as error:
                if isinstance(error, BelatedError):
                    raise
                # A certificate that is not trusted, say, which waiting will not mend.
                raise ConfigError(f"{self.url} cannot be used: {error}") from error
            except (OSError, HTTPException, ServiceError) as error:
                if time.monotonic() + pause > deadline:
                    raise ServiceError(
                        f"{self.url} did not take the request within {self._patience:g} s "
                        f"({str(error).rstrip('.')}). Check the service, and send the same again."
                    ) from error
            time.sleep(pause * _jitter.uniform(0.5, 1))
            pause = min(2 * pause, _LONGEST_PAUSE)

    def _exchange(
        self, method: str, path: str, body: bytes | None, seconds: float
    ) -> tuple[int, bytes]:
        idle = self._idle.setdefault(os.getpid(), [])
        try:
            connection = idle.pop()
        except IndexError:
            assert self._address
            connection = self._kind(*self._address)
        try:
            connection.timeout = seconds
            if connection.sock:
                connection.sock.settimeout(seconds)
            connection.request(method, self._prefix + path, body, self._headers)
            response = connection.getresponse()
            content = response.read()
        except BaseException:
            connection.close()
            self.close()  # the others are likely to be as stale
            raise
        idle.append(connection)
        return response.status, content

    def _read(self, status: int, content: bytes) -> Any:
        reply: Any = None
        with suppress(ValueError):
            reply = json.loads(content)
        if status == 200 and isinstance(reply, list):
            # A key that is unavailable for now. The events that were taken will count as retries.
            if busy := next((it for it in reply if it.get("status", 0) >= 500), None):
                raise ServiceError(busy["error"])
            return reply
        if status == 200 and isinstance(reply, dict):
            return reply
        reason = reply.get("error") if isinstance(reply, dict) else None
        if status in (408, 429) or status >= 500:
            raise ServiceError(reason or f"status {status}")
        if reason is None:
            raise ConfigError(
                f"{self.url} answered {status} with {shown(content)}, which is not belated's "
                "reply. Give the address of belated serve."
            )
        raise (InputError if status in (413, 422) else ConfigError)(reason)

"""From the event loop to the store: requests that wait together are committed together."""

import asyncio
import logging
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from belated.live.http.replies import Problem, as_problem
from belated.live.ingest.outcomes import Outcome
from belated.live.store import Store

_log = logging.getLogger("belated")
_Result = TypeVar("_Result")
_GROUP_REQUESTS, _GROUP_EVENTS = 64, 2000  # more would only keep the first of them waiting
_MAINTAIN_EVERY = 0.25  # seconds


class CommitQueue:
    """The store runs on a thread of its own, so that a slow disk delays no refusal or probe."""

    def __init__(self, store: Store, limit: int) -> None:
        self._store, self._limit = store, limit
        self._thread = ThreadPoolExecutor(1, "belated-store")
        self._waiting: deque[tuple[list[bytes], asyncio.Future[list[Outcome]]]] = deque()
        self._committing: asyncio.Task[None] | None = None
        self.depth = 0  # events and reads

    async def write(self, events: list[bytes]) -> list[Outcome]:
        """Raises a Problem if the queue is full or the commit fails."""
        self._admit(len(events))
        outcomes: asyncio.Future[list[Outcome]] = asyncio.Future()
        self._waiting.append((events, outcomes))
        if self._committing is None:
            self._committing = asyncio.create_task(self._commit_waiting())
        return await outcomes

    async def read(self, call: Callable[[], _Result], size: int = 1) -> _Result:
        self._admit(size)
        try:
            return await self._run(call)
        finally:
            self.depth -= size

    async def maintain(self) -> None:
        """Until cancelled."""
        while True:
            await asyncio.sleep(_MAINTAIN_EVERY)
            try:
                await self._run(self._store.maintain)
            except Exception as error:
                _log.error("Maintenance failed, and will be tried again: %r", error)
                await asyncio.sleep(20 * _MAINTAIN_EVERY)

    async def close(self) -> None:
        if self._committing:  # for clients that have gone
            await self._committing
        self._thread.shutdown()

    def _admit(self, size: int) -> None:
        if self.depth and self.depth + size > self._limit:
            raise Problem(
                429,
                f"The queue is at its limit of {self._limit:,} events, so nothing was applied. "
                "Send the same again in a moment.",
            )
        self.depth += size

    async def _run(self, call: Callable[[], _Result]) -> _Result:
        return await asyncio.get_running_loop().run_in_executor(self._thread, call)

    async def _commit_waiting(self) -> None:
        try:
            while self._waiting:
                await self._gather()
                await self._commit_group()
                # The replies go out, so that their clients may join the next group.
                await asyncio.sleep(0)
        finally:
            self._committing = None

    async def _gather(self) -> None:
        """Let in the requests that have already reached their sockets. It waits for no others."""
        before = -1
        while before < len(self._waiting) < _GROUP_REQUESTS:
            before = len(self._waiting)
            await asyncio.sleep(0)  # the loop reads them
            await asyncio.sleep(0)  # and their handlers run

    async def _commit_group(self) -> None:
        group: list[bytes] = []
        shares = []
        while self._waiting and len(group) < _GROUP_EVENTS:
            events, outcomes = self._waiting.popleft()
            shares.append((outcomes, slice(len(group), len(group) + len(events))))
            group += events
        try:
            result: list[Outcome] | Problem = await self._run(lambda: self._store.write(group))
        except Exception as error:
            result = as_problem(error)
        self.depth -= len(group)
        for outcomes, share in shares:
            if outcomes.cancelled():
                continue
            if isinstance(result, Problem):  # a copy for each request, for its own traceback
                outcomes.set_exception(Problem(result.status, str(result)))
            else:
                outcomes.set_result(result[share])

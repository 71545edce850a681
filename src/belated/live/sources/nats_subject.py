"""One subject, read by a consumer of its own, which is made again if the server removes it.

Nothing is acknowledged, since the position is ours. Such a consumer passes silently over messages
that retention has deleted or the connection has dropped, so both are checked here.
"""

import asyncio
import json
import logging
import math
import time
from contextlib import suppress
from typing import NamedTuple

from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.js import api
from nats.js.errors import APIError, NotFoundError

from belated.core.errors import shown
from belated.live.sources.connector import OutageError, Positions, RefusedError
from belated.live.sources.partitions import GROUP_EVENTS, PartitionBuffer, digest_of

REQUEST_TIMEOUT = 5.0  # seconds
_WATCH_SECONDS = 1.0
_ABANDONED_SECONDS = 120.0  # until the server removes the consumer of a killed process
_PULL_BYTES = 4 << 20
_NOTHING_MORE = (api.StatusCode.NO_MESSAGES.value, api.StatusCode.REQUEST_TIMEOUT.value)


class _Delivery(NamedTuple):
    offset: int
    event: bytes
    microseconds: int


class SubjectReader:
    """Catches up by pulls that return at once, and then watches by one that stays open."""

    def __init__(
        self,
        client: Client,
        domain: str | None,
        about: api.StreamInfo,
        subject: str,
        positions: Positions,
        wakeup: asyncio.Event,
    ) -> None:
        """`wakeup` is set whenever a wait for messages should end."""
        self._about, stream = about, about.config.name or ""
        name = f"{shown(subject)} in the stream {shown(stream)}"
        # A mirror numbers its messages as its origin does, so the two share a position.
        log = about.config.mirror.name if about.config.mirror else stream
        self.buffer = PartitionBuffer(f"nats/{log}/{subject}", name, log, positions)
        self._client, self._stream, self._subject, self._wakeup = client, stream, subject, wakeup
        self._streams = client.jetstream(domain=domain, timeout=REQUEST_TIMEOUT)
        self._api = f"$JS.{domain}.API" if domain else api.DEFAULT_PREFIX
        self._inbox = client.new_inbox()
        self._consumer = self._problem = ""
        self._delivered: list[_Delivery] = []
        self._deliveries = self._pulls = self._outstanding = 0
        self._pull_ended = asyncio.Event()
        self._is_drained = False
        self._watch_until = self._alive_until = 0.0
        limits = about.config.consumer_limits
        most = limits and limits.inactive_threshold
        self._inactive_threshold = min(_ABANDONED_SECONDS, most or math.inf)

    async def open(self) -> None:
        about = self._about
        self._check_retention(about.config)
        self._created, self._end = str(about.created), about.state.last_seq + 1
        await self._check_same_log()
        await self._check_copied()
        self.buffer.check_bounds(about.state.first_seq, self._end)
        await self._client.subscribe(f"{self._inbox}.*", cb=self._on_message)
        await self._add_consumer()

    async def _add_consumer(self) -> None:
        settings = api.ConsumerConfig(
            description="belated",
            filter_subject=self._subject,
            deliver_policy=api.DeliverPolicy.BY_START_SEQUENCE,
            opt_start_seq=self.buffer.next or 1,
            ack_policy=api.AckPolicy.NONE,
            inactive_threshold=self._inactive_threshold,
            mem_storage=True,
            num_replicas=1,
        )
        # By hand, since the client's `add_consumer` drops the server's `max_batch` from the reply.
        request = json.dumps({"stream_name": self._stream, "config": settings.as_dict()}).encode()
        reply = await self._client.request(
            f"{self._api}.CONSUMER.CREATE.{self._stream}", request, REQUEST_TIMEOUT
        )
        made = json.loads(reply.data)
        if "error" in made:
            APIError.from_error(made["error"])
        self._consumer, self._deliveries = made["name"], 0
        self._batch = min(GROUP_EVENTS, made["config"].get("max_batch") or GROUP_EVENTS)
        self._note_active()

    def _note_active(self) -> None:
        self._alive_until = time.monotonic() + self._inactive_threshold / 2

    async def _keep_consumer(self) -> None:
        """The server removes one that has had no pulls, as behind slow output or a backlog."""
        if time.monotonic() > self._alive_until:
            try:
                await self._streams.consumer_info(self._stream, self._consumer)
            except NotFoundError:
                self.collect()
                await self._add_consumer()

    async def close(self) -> None:
        if self._consumer:
            await self._streams.delete_consumer(self._stream, self._consumer)

    async def fetch(self) -> None:
        """See that the buffer has messages, or is being watched."""
        if self._outstanding and time.monotonic() < self._watch_until:
            return
        self._is_drained = False
        self.collect()
        if len(self.buffer.waiting) < GROUP_EVENTS and self.buffer.bytes < _PULL_BYTES:
            await self._catch_up()
        if self.buffer.is_at_end:
            self._watch_until = time.monotonic() + _WATCH_SECONDS + REQUEST_TIMEOUT
            await self._pull(expires=int(_WATCH_SECONDS * 1e9))

    def collect(self) -> None:
        """Put what has been delivered in the buffer."""
        if self._problem:
            raise OutageError(f"Cannot read {self.buffer.name}: {self._problem}.")
        for delivery in self._delivered:
            self.buffer.add(*delivery)
        self._delivered.clear()
        self.buffer.is_at_end = self._is_drained

    async def _catch_up(self) -> None:
        await self._keep_consumer()
        await self._pull(no_wait=True)
        try:
            await asyncio.wait_for(self._pull_ended.wait(), REQUEST_TIMEOUT)
        except TimeoutError:
            if not self._delivered:  # a pull that hits max_bytes exactly may end with no status
                raise
        self._outstanding, end_before = 0, self._end
        has_all = self._is_drained and await self._has_all_before(end_before)
        about = await self._streams.stream_info(self._stream)
        self._end = about.state.last_seq + 1
        if str(about.created) != self._created:
            raise OutageError(f"The stream {shown(self._stream)} has changed.")
        self._check_none_deleted(about.state.first_seq)
        self.collect()
        if has_all:
            self.buffer.skip_to(end_before)

    async def _has_all_before(self, end: int) -> bool:
        """Asked of the stream, since the consumer may sit on a replica that lags."""
        unread = self._delivered[-1].offset + 1 if self._delivered else self.buffer.next or 0
        with suppress(NotFoundError):
            if unread < end:
                newest = await self._streams.get_last_msg(self._stream, self._subject)
                return (newest.seq or 0) < unread
        return True

    def _check_none_deleted(self, first: int) -> None:
        """An offset that did not come was another subject's, unless it is gone by now."""
        if (unread := self.buffer.next) is None:
            return
        for delivery in self._delivered:
            if delivery.offset > unread:
                break
            unread = delivery.offset + 1
        else:
            if not self._is_drained:
                return
        if unread < first:
            raise self.buffer.deleted_error(unread, first, self._end)

    async def _pull(self, **options: int) -> None:
        self._pulls, self._outstanding = self._pulls + 1, self._batch
        self._note_active()
        self._pull_ended.clear()
        most = max(_PULL_BYTES, 2 * self._client.max_payload)
        await self._client.publish(
            f"{self._api}.CONSUMER.MSG.NEXT.{self._stream}.{self._consumer}",
            json.dumps({"batch": self._batch, "max_bytes": most, **options}).encode(),
            f"{self._inbox}.{self._pulls}",
        )

    async def _on_message(self, message: Msg) -> None:
        if message.reply:
            self._on_delivery(message)
        elif message.subject == f"{self._inbox}.{self._pulls}" and self._outstanding:
            self._on_status(message.headers or {})

    def _on_delivery(self, message: Msg) -> None:
        # Msg.metadata is slower, and rounds the time. Newer servers add two fields in front.
        fields = message.reply.split(".")
        start = 5 if len(fields) == 9 else 7
        offset, count, nanoseconds, left = map(int, fields[start : start + 4])
        self._deliveries += 1
        if count != self._deliveries:
            self._problem = "a delivery went missing"
        self._delivered.append(_Delivery(offset, message.data, nanoseconds // 1000))
        self._outstanding, self._is_drained = max(self._outstanding - 1, 0), left == 0
        if not self._outstanding:
            self._pull_ended.set()
        if not (self._outstanding and left):
            self._wakeup.set()

    def _on_status(self, headers: dict[str, str]) -> None:
        description = headers.get(api.Header.DESCRIPTION, "its consumer is gone")
        if headers.get(api.Header.STATUS) in _NOTHING_MORE:
            self._is_drained = True
        elif description == "Message Size Exceeds MaxBytes":
            self._is_drained = False
        elif description == "Consumer Deleted":
            self._is_drained, self._alive_until = False, 0.0
        else:
            self._problem = description
        self._outstanding = 0
        self._pull_ended.set()
        self._wakeup.set()

    def _check_retention(self, settings: api.StreamConfig) -> None:
        if settings.retention != api.RetentionPolicy.LIMITS:
            raise RefusedError(
                f"The stream {shown(self._stream)} drops messages once they are delivered, so a "
                "kill would lose some. Use a stream whose retention is limits."
            )
        if settings.max_msgs_per_subject > 0:
            logging.getLogger("belated").warning(
                "The stream %s limits the messages of each subject. What it deletes for that "
                "reason can go unnoticed.",
                shown(self._stream),
            )

    async def _check_copied(self) -> None:
        """A stream that copies others lists no subjects, so it would take a misspelt one."""
        settings = self._about.config
        if (settings.mirror or settings.sources) and self.buffer.last is None:
            try:
                await self._streams.get_last_msg(self._stream, self._subject)
            except NotFoundError:
                logging.getLogger("belated").warning(
                    "There is no message of %s so far. Check --stream and --topic.",
                    self.buffer.name,
                )

    async def _check_same_log(self) -> None:
        buffer = self.buffer
        created = "" if self._about.config.mirror else self._created  # a mirror's is not its log's
        is_same = not created or buffer.created in ("", created)
        buffer.created = created
        if buffer.last is not None:
            with suppress(NotFoundError):
                last = await self._streams.get_msg(self._stream, buffer.last)
                microseconds = round(last.time.timestamp() * 1e6) if last.time else 0
                is_same = buffer.digest == digest_of(last.data or b"", microseconds)
        if not is_same:
            raise buffer.replaced_error(self._end)

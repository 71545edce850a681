"""Kafka. Every partition is assigned by hand at its stored position, so no rebalance moves it."""

import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from threading import Thread
from typing import Any

from confluent_kafka import (
    OFFSET_BEGINNING,
    Consumer,
    KafkaError,
    KafkaException,
    Message,
    Producer,
    TopicPartition,
)

from belated.core.errors import ConfigError, shown
from belated.live.records import Output
from belated.live.sources.broker import Broker
from belated.live.sources.lanes import GROUP_EVENTS, Lane, can_merge, mark_of, merge
from belated.live.sources.link import Messages, OutageError, Positions, RefusedError
from belated.live.sources.notices import Notices

_PATIENCE = 5.0  # seconds for one request
_REVIEW_EVERY = 3.0  # seconds; a tenth of it after an error
_HELD_BYTES = 32 << 20  # fetched messages that wait for another partition's
_DEFAULTS = {
    "client.id": "belated",
    "group.id": "belated",  # the client wants one, though it joins none
    "log_level": 0,  # errors come through callbacks
    "fetch.wait.max.ms": 100,
    "fetch.queue.backoff.ms": 10,
    "queued.max.messages.kbytes": 16_384,
    "isolation.level": "read_committed",
    "enable.idempotence": True,
    "partitioner": "murmur2_random",  # as Java's clients have it
    "linger.ms": 2,
    "message.timeout.ms": 15_000,
}
_FIXED = {
    "acks": "all",
    "allow.auto.create.topics": False,
    "auto.offset.reset": "error",
    "delivery.report.only.error": False,
    "enable.auto.commit": False,
    "enable.partition.eof": True,
}
_LOGIN_FAILED = (KafkaError._AUTHENTICATION, KafkaError._SSL)
_TOO_LARGE = (KafkaError.MSG_SIZE_TOO_LARGE, KafkaError.RECORD_LIST_TOO_LARGE)

_log = logging.getLogger("belated")
_Partition = tuple[str, int]


class Kafka:
    def __init__(self, broker: Broker) -> None:
        self._broker = broker
        self._notices = Notices()
        self._clients: tuple[Consumer, Producer] | None = None

    def open(self, positions: Positions) -> None:
        self._positions = positions
        self._lanes: dict[_Partition, Lane] = {}
        self._fetching: set[_Partition] = set()
        self._errors: dict[int, KafkaError] = {}
        self._consumer, self._producer = self._clients = self._connect()
        with self._as_outage():
            for topic in (self._broker.predictions, self._broker.dead_letters):
                self._partitions(topic)
            self._review()

    def read(self, wait: float) -> Messages:
        with self._as_outage():
            if time.monotonic() > self._reviewed + _REVIEW_EVERY / (10 if self._errors else 1):
                self._review()
            if not can_merge(self._lanes.values()):
                self._balance()
                self._fetch(wait)
        group = merge(self._lanes.values())
        return group._replace(is_caught_up=False) if self._errors else group

    def publish(self, outputs: Sequence[Output]) -> list[Output]:
        with self._as_outage():
            # A broker refuses a whole batch for its size, so each of those gets a try alone.
            return [output for output in self._send(outputs) if self._send([output])]

    def close(self) -> None:
        if self._clients:
            self._clients = None
            if not self._errors:
                with suppress(KafkaException):
                    self._show_progress()
            self._producer.purge()
            self._producer.flush(0)
            # With a commit under way, closing waits for as long as the broker is down.
            closing = Thread(target=self._consumer.close, daemon=True)
            closing.start()
            closing.join(_PATIENCE)
            del self._consumer, self._producer

    def _connect(self) -> tuple[Consumer, Producer]:
        settings: dict[str, Any] = _DEFAULTS | self._broker.client | _FIXED
        settings["bootstrap.servers"] = ",".join(self._broker.servers)
        if "debug" in settings:
            del settings["log_level"]
        try:
            producer = Producer(settings)
            callbacks = {"error_cb": self._on_error, "on_commit": self._on_commit}
            return Consumer(settings | callbacks), producer
        except (KafkaException, TypeError, ValueError) as error:
            cause = self._broker.hide_secrets(_cause(error))
            raise ConfigError(f"Kafka's client refuses its settings: {cause}") from None

    def _on_error(self, error: KafkaError) -> None:
        self._errors[error.code()] = error

    def _on_commit(self, error: KafkaError | None, _: object) -> None:
        if error:
            self._notices.warn(
                "commit",
                f"Cannot show progress in Kafka's consumer group: {error.str()}. Nothing is lost. "
                "Give each consumer a group.id of its own.",
            )

    @contextmanager
    def _as_outage(self) -> Iterator[None]:
        try:
            yield
        except KafkaException as error:
            self._consumer.poll(0)  # lets the client say what went wrong underneath
            raise self._outage(_cause(error)) from None

    def _outage(self, fallback: str) -> OutageError:
        for code in _LOGIN_FAILED:
            if code in self._errors:
                cause = self._broker.hide_secrets(self._errors[code].str())
                return RefusedError(f"Cannot log in to Kafka: {cause}. Check the client settings.")
        detail = self._errors.get(KafkaError._TRANSPORT) or self._errors.get(KafkaError._RESOLVE)
        cause = self._broker.hide_secrets(detail.str() if detail else fallback)
        return OutageError(f"Cannot use {self._broker}: {cause}.")

    def _partitions(self, topic: str) -> list[_Partition]:
        cluster = self._consumer.list_topics(topic, timeout=_PATIENCE)
        about = cluster.topics[topic]
        if about.error is None:
            if any(it.leader not in cluster.brokers for it in about.partitions.values()):
                # The client does not always report that a leader has gone.
                cause = f"a partition of {shown(topic)} has no leader"
                self._on_error(KafkaError(KafkaError.LEADER_NOT_AVAILABLE, cause))
            return [(topic, number) for number in about.partitions]
        if about.error.code() == KafkaError.LEADER_NOT_AVAILABLE:
            raise KafkaException(about.error)
        raise RefusedError(
            f"Cannot use the topic {shown(topic)}: {about.error.str()}. Create or allow it."
        )

    def _review(self) -> None:
        """Look for new partitions, doubt the old after trouble, and show progress in the group."""
        found = {at for topic in self._broker.topics for at in self._partitions(topic)}
        if self._lanes.keys() - found:
            raise OutageError(f"A partition has gone from {self._broker}.")
        if self._lanes and len(found) > len(self._lanes):
            _log.warning("Partitions were added; reading them from their start.")
        for topic, number in found - self._lanes.keys():
            log, name = f"{topic}/{number}", f"partition {number} of {shown(topic)}"
            self._lanes[topic, number] = Lane(f"kafka/{log}", name, log, self._positions)
        if self._errors:
            # One of the brokers may be down, and then its silence is not the end of a partition.
            self._notices.warn("trouble", str(self._outage(_cause(self._errors.popitem()[1]))))
            self._errors.clear()
            self._release([at for at in self._fetching if self._lanes[at].is_at_end])
        self._show_progress()
        self._reviewed = time.monotonic()

    def _show_progress(self) -> None:
        offsets = [
            TopicPartition(*partition, lane.stored.next)
            for partition, lane in self._lanes.items()
            if lane.stored.next is not None
        ]
        if offsets and "group.id" in self._broker.client:
            self._consumer.commit(offsets=offsets, asynchronous=True)

    def _balance(self) -> None:
        """Fetch from the partitions that are short of messages, and not from those far ahead."""
        lanes = self._lanes
        share = _HELD_BYTES / len(lanes)
        if sum(lane.bytes for lane in lanes.values()) > _HELD_BYTES:
            self._release([at for at in self._fetching if lanes[at].bytes > share])
        if short := [at for at in lanes.keys() - self._fetching if lanes[at].bytes < share / 2]:
            self._consumer.incremental_assign(
                [TopicPartition(*at, _start_of(lanes[at])) for at in short]
            )
            self._fetching.update(short)

    def _release(self, partitions: list[_Partition]) -> None:
        if partitions:
            self._consumer.incremental_unassign([TopicPartition(*at) for at in partitions])
        for partition in partitions:
            self._fetching.remove(partition)
            self._lanes[partition].is_at_end = False

    def _fetch(self, wait: float) -> None:
        first = self._consumer.poll(wait)
        messages = [] if first is None else [first, *self._consumer.consume(4 * GROUP_EVENTS, 0)]
        moved = set()
        for message in messages:
            partition = message.topic() or "", message.partition() or 0
            if error := message.error():
                self._on_fetch_error(partition, message, error)
            elif partition in self._fetching:
                self._on_message(partition, message)
                moved.add(partition)
        for partition in moved & self._fetching:
            lane = self._lanes[partition]
            _, end = self._consumer.get_watermark_offsets(TopicPartition(*partition), cached=True)
            lane.is_at_end = lane.is_at_end or lane.next == end
        for code in (KafkaError._ALL_BROKERS_DOWN, KafkaError._FATAL):
            if code in self._errors:
                raise self._outage(self._errors[code].str())

    def _on_message(self, partition: _Partition, message: Message) -> None:
        lane, offset = self._lanes[partition], message.offset() or 0
        microseconds = 1000 * message.timestamp()[1]
        lane.is_at_end = False
        if lane.next is None or offset >= lane.next:
            lane.add(offset, message.value(), microseconds)
        elif offset != lane.last or mark_of(message.value() or b"", microseconds) != lane.mark:
            raise lane.replaced(self._bounds(partition)[1])

    def _on_fetch_error(self, partition: _Partition, message: Message, error: KafkaError) -> None:
        if error.code() == KafkaError._PARTITION_EOF:
            if partition in self._fetching:
                self._lanes[partition].pass_over(message.offset() or 0)
                self._lanes[partition].is_at_end = True
        elif error.code() == KafkaError._AUTO_OFFSET_RESET:
            lane, (first, end) = self._lanes[partition], self._bounds(partition)
            lane.check_bounds(first, end)
            if lane.last is not None and lane.last < first:
                lane.last, lane.mark = None, ""
            self._release(list({partition} & self._fetching))
        elif error.code() == KafkaError.GROUP_AUTHORIZATION_FAILED:
            if "group.id" in self._broker.client:
                self._on_commit(error, None)
        else:
            raise KafkaException(error)  # to fetch on could skip what the client failed to read

    def _bounds(self, partition: _Partition) -> tuple[int, int]:
        bounds = self._consumer.get_watermark_offsets(TopicPartition(*partition), _PATIENCE)
        if bounds is None:
            raise self._outage("a request timed out")
        return bounds

    def _send(self, outputs: Sequence[Output]) -> list[Output]:
        """Wait until each is acknowledged or too large, and give the latter."""
        failures: list[tuple[Output, KafkaError]] = []

        def on_delivery(output: Output, error: KafkaError | None, _: object) -> None:
            if error:
                failures.append((output, error))

        for output in outputs:
            topic = self._broker.output_for(output.is_dead_letter)
            report = partial(on_delivery, output)
            try:
                self._producer.produce(topic, output.body, output.row, on_delivery=report)
            except KafkaException as error:
                failures.append((output, error.args[0]))
            except BufferError:
                raise ConfigError(
                    "Kafka's client has no room for one group of predictions. "
                    "Raise its queue.buffering.max settings."
                ) from None
        while self._producer.flush(1):  # ends with message.timeout.ms
            pass
        for output, failure in failures:
            if failure.code() not in _TOO_LARGE:
                topic = shown(self._broker.output_for(output.is_dead_letter))
                raise OutageError(f"Cannot write to the topic {topic}: {failure.str()}.")
        return [output for output, _ in failures]


def _start_of(lane: Lane) -> int:
    """The last message is fetched again, to see that it is still the same."""
    return next(at for at in (lane.last, lane.next, OFFSET_BEGINNING) if at is not None)


def _cause(error: Exception | KafkaError) -> str:
    inner = error.args[0] if isinstance(error, KafkaException) else error
    return inner.str() if isinstance(inner, KafkaError) else str(inner)

"""Kafka. Every partition is assigned by hand at its stored position, so no rebalance moves it."""

import logging
import time
from collections.abc import Sequence
from contextlib import suppress

from confluent_kafka import OFFSET_BEGINNING, KafkaError, KafkaException, Message, TopicPartition

from belated.core.errors import shown
from belated.live.records import Output
from belated.live.sources.broker import Broker
from belated.live.sources.kafka_client import Client, Partition
from belated.live.sources.lanes import GROUP_EVENTS, Lane, can_merge, mark_of, merge
from belated.live.sources.link import Messages, OutageError, Positions
from belated.live.sources.notices import Notices

_REVIEW_EVERY = 3.0  # seconds; a tenth of it after an error
_HELD_BYTES = 32 << 20  # fetched messages that wait for another partition's

_log = logging.getLogger("belated")


class Kafka:
    def __init__(self, broker: Broker) -> None:
        self._broker = broker
        self._notices = Notices()
        self._is_open = False

    def open(self, positions: Positions) -> None:
        self._positions = positions
        self._lanes: dict[Partition, Lane] = {}
        self._fetching: set[Partition] = set()
        self._client = Client(self._broker, self._notices)
        self._is_open = True
        with self._client.as_outage():
            for topic in (self._broker.predictions, self._broker.dead_letters):
                self._client.partitions(topic)
            self._review()

    def read(self, wait: float) -> Messages:
        with self._client.as_outage():
            if time.monotonic() > self._reviewed + _REVIEW_EVERY / (
                10 if self._client.errors else 1
            ):
                self._review()
            if not can_merge(self._lanes.values()):
                self._balance()
                self._fetch(wait)
        group = merge(self._lanes.values())
        return group._replace(is_caught_up=False) if self._client.errors else group

    def publish(self, outputs: Sequence[Output]) -> list[Output]:
        with self._client.as_outage():
            # A broker refuses a whole batch for its size, so each of those gets a try alone.
            return [output for output in self._client.send(outputs) if self._client.send([output])]

    def close(self) -> None:
        if self._is_open:
            self._is_open = False
            if not self._client.errors:
                with suppress(KafkaException):
                    self._show_progress()
            self._client.close()

    def _review(self) -> None:
        """Look for new partitions, doubt the old after trouble, and show progress in the group."""
        found = {at for topic in self._broker.topics for at in self._client.partitions(topic)}
        if self._lanes.keys() - found:
            raise OutageError(f"A partition has gone from {self._broker}.")
        if self._lanes and len(found) > len(self._lanes):
            _log.warning("Partitions were added; reading them from their start.")
        for topic, number in found - self._lanes.keys():
            log, name = f"{topic}/{number}", f"partition {number} of {shown(topic)}"
            self._lanes[topic, number] = Lane(f"kafka/{log}", name, log, self._positions)
        if self._client.errors:
            # One of the brokers may be down, and then its silence is not the end of a partition.
            self._client.tell_of_errors()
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
            self._client.consumer.commit(offsets=offsets, asynchronous=True)

    def _balance(self) -> None:
        """Fetch from the partitions that are short of messages, and not from those far ahead."""
        lanes = self._lanes
        share = _HELD_BYTES / len(lanes)
        if sum(lane.bytes for lane in lanes.values()) > _HELD_BYTES:
            self._release([at for at in self._fetching if lanes[at].bytes > share])
        if short := [at for at in lanes.keys() - self._fetching if lanes[at].bytes < share / 2]:
            self._client.consumer.incremental_assign(
                [TopicPartition(*at, _start_of(lanes[at])) for at in short]
            )
            self._fetching.update(short)

    def _release(self, partitions: list[Partition]) -> None:
        if partitions:
            self._client.consumer.incremental_unassign([TopicPartition(*at) for at in partitions])
        for partition in partitions:
            self._fetching.remove(partition)
            self._lanes[partition].is_at_end = False

    def _fetch(self, wait: float) -> None:
        first = self._client.consumer.poll(wait)
        messages = (
            [] if first is None else [first, *self._client.consumer.consume(4 * GROUP_EVENTS, 0)]
        )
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
            _, end = self._client.consumer.get_watermark_offsets(
                TopicPartition(*partition), cached=True
            )
            lane.is_at_end = lane.is_at_end or lane.next == end
        self._client.check_alive()

    def _on_message(self, partition: Partition, message: Message) -> None:
        lane, offset = self._lanes[partition], message.offset() or 0
        microseconds = 1000 * message.timestamp()[1]
        lane.is_at_end = False
        if lane.next is None or offset >= lane.next:
            lane.add(offset, message.value(), microseconds)
        elif offset != lane.last or mark_of(message.value() or b"", microseconds) != lane.mark:
            raise lane.replaced(self._client.bounds(partition)[1])

    def _on_fetch_error(self, partition: Partition, message: Message, error: KafkaError) -> None:
        if error.code() == KafkaError._PARTITION_EOF:
            if partition in self._fetching:
                self._lanes[partition].pass_over(message.offset() or 0)
                self._lanes[partition].is_at_end = True
        elif error.code() == KafkaError._AUTO_OFFSET_RESET:
            lane, (first, end) = self._lanes[partition], self._client.bounds(partition)
            lane.check_bounds(first, end)
            if lane.last is not None and lane.last < first:
                lane.last, lane.mark = None, ""
            self._release(list({partition} & self._fetching))
        elif error.code() == KafkaError.GROUP_AUTHORIZATION_FAILED:
            if "group.id" in self._broker.client:
                self._client.on_commit(error, None)
        else:
            raise KafkaException(error)  # to fetch on could skip what the client failed to read


def _start_of(lane: Lane) -> int:
    """The last message is fetched again, to see that it is still the same."""
    return next(at for at in (lane.last, lane.next, OFFSET_BEGINNING) if at is not None)

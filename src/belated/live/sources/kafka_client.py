"""Kafka's consumer and producer: their settings, their errors as outages, and sending."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from threading import Thread
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicPartition

from belated.core.errors import ConfigError, shown
from belated.live.journal.records import Output
from belated.live.sources.broker import Broker
from belated.live.sources.connector import OutageError, RefusedError
from belated.live.sources.throttled_log import ThrottledLog

_REQUEST_TIMEOUT = 5.0  # seconds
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
_NO_KERBEROS = (
    " The confluent-kafka wheel has no Kerberos, which is the default. Set sasl.mechanism, or "
    "build confluent-kafka on a librdkafka that has it."
)
_TOO_LARGE = (KafkaError.MSG_SIZE_TOO_LARGE, KafkaError.RECORD_LIST_TOO_LARGE)

Partition = tuple[str, int]


class Client:
    """Lasts for one connection."""

    def __init__(self, broker: Broker, warnings: ThrottledLog) -> None:
        self._broker, self._warnings = broker, warnings
        self.errors: dict[int, KafkaError] = {}  # by code, since they were last logged
        settings: dict[str, Any] = _DEFAULTS | self._broker.client | _FIXED
        settings["bootstrap.servers"] = ",".join(self._broker.servers)
        if "debug" in settings:
            del settings["log_level"]
        try:
            self._producer = Producer(settings)
            callbacks = {"error_cb": self._on_error, "on_commit": self.on_commit}
            self.consumer = Consumer(settings | callbacks)
        except (KafkaException, TypeError, ValueError) as error:
            cause = self._broker.hide_secrets(_cause(error))
            remedy = _NO_KERBEROS if "No provider for SASL mechanism GSSAPI" in cause else ""
            raise ConfigError(f"Kafka's client refuses its settings: {cause}{remedy}") from None

    def close(self) -> None:
        self._producer.purge()
        self._producer.flush(0)
        # With a commit under way, closing waits for as long as the broker is down.
        closing = Thread(target=self.consumer.close, daemon=True)
        closing.start()
        closing.join(_REQUEST_TIMEOUT)
        del self.consumer, self._producer  # the callbacks make a cycle, which would keep them

    @contextmanager
    def as_outage(self) -> Iterator[None]:
        try:
            yield
        except KafkaException as error:
            self.consumer.poll(0)  # lets the client say what went wrong underneath
            raise self._outage(_cause(error)) from None

    def partitions(self, topic: str) -> list[Partition]:
        cluster = self.consumer.list_topics(topic, timeout=_REQUEST_TIMEOUT)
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

    def bounds(self, partition: Partition) -> tuple[int, int]:
        bounds = self.consumer.get_watermark_offsets(TopicPartition(*partition), _REQUEST_TIMEOUT)
        if bounds is None:
            raise self._outage("a request timed out")
        return bounds

    def send(self, outputs: Sequence[Output]) -> list[Output]:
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

    def log_errors(self) -> None:
        self._warnings.warn("trouble", str(self._outage(_cause(self.errors.popitem()[1]))))
        self.errors.clear()

    def check_alive(self) -> None:
        for code in (KafkaError._ALL_BROKERS_DOWN, KafkaError._FATAL):
            if code in self.errors:
                raise self._outage(self.errors[code].str())

    def on_commit(self, error: KafkaError | None, _: object) -> None:
        if error:
            self._warnings.warn(
                "commit",
                f"Cannot show progress in Kafka's consumer group: {error.str()}. Nothing is lost. "
                "Give each consumer a group.id of its own.",
            )

    def _on_error(self, error: KafkaError) -> None:
        self.errors[error.code()] = error

    def _outage(self, fallback: str) -> OutageError:
        for code in _LOGIN_FAILED:
            if code in self.errors:
                cause = self._broker.hide_secrets(self.errors[code].str())
                return RefusedError(f"Cannot log in to Kafka: {cause}. Check the client settings.")
        detail = self.errors.get(KafkaError._TRANSPORT) or self.errors.get(KafkaError._RESOLVE)
        cause = self._broker.hide_secrets(detail.str() if detail else fallback)
        return OutageError(f"Cannot use {self._broker}: {cause}.")


def _cause(error: Exception | KafkaError) -> str:
    inner = error.args[0] if isinstance(error, KafkaException) else error
    return inner.str() if isinstance(inner, KafkaError) else str(inner)

"""Brokers on loopback for tests and benchmarks, with the same few controls on each."""

import asyncio
import ctypes
import os
import shutil
import socket
import subprocess
import threading
import time
import uuid
from pathlib import Path

import nats
from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition, cimpl
from confluent_kafka.admin import AdminClient, NewTopic
from nats.js import api

NATS_SERVER = shutil.which("nats-server", path=f"{os.environ.get('PATH', '')}:/usr/sbin")
REAL_KAFKA = os.environ.get("BELATED_TEST_KAFKA")  # HOST:PORT
PATIENCE = 120


def wait_until(condition, what="a condition"):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what}")
        time.sleep(0.02)
    return result


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


class NatsServer:
    """A real nats-server. Topics are subjects; those created together share a stream."""

    def __init__(self, folder: Path, *flags: str, **login) -> None:
        self.port, self._folder, self._flags, self._login = free_port(), folder, flags, login
        self.address = f"nats://127.0.0.1:{self.port}"
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._streams, self._received = {}, {}
        self.start()

    def start(self, has_jetstream: bool = True) -> None:
        place = ["-a", "127.0.0.1", "-p", str(self.port)]
        place += ["-js", "-sd", str(self._folder)] if has_jetstream else []
        self._folder.mkdir(exist_ok=True)
        log = self._folder / "log"
        with log.open("wb") as file:
            self._process = subprocess.Popen([NATS_SERVER, *place, *self._flags], stderr=file)
        wait_until(lambda: b"Server is ready" in log.read_bytes(), "nats-server")
        self._client = self.call(nats.connect(self.address, allow_reconnect=False, **self._login))
        self.version = self._client.connected_server_version
        self.streams = self._client.jetstream(timeout=PATIENCE)

    def stop(self) -> None:
        if self._process.poll() is None:
            self.call(self._client.close())
            self._process.kill()
            self._process.wait()

    def close(self) -> None:
        self.stop()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def call(self, work):
        return asyncio.run_coroutine_threadsafe(work, self._loop).result(PATIENCE)

    def create(self, *topics: str, partitions: int = 1, **limits) -> None:
        stream = topics[0].split(".")[0].upper()
        self._streams |= dict.fromkeys(topics, stream)
        self.call(self.streams.add_stream(name=stream, subjects=list(topics), **limits))

    def delete(self, topic: str) -> None:
        self.call(self.streams.delete_stream(self._streams[topic]))
        self._received.pop(topic, None)

    def expire(self, topic: str) -> None:
        self.call(self.streams.purge_stream(self._streams[topic]))

    def send(self, topic: str, values: list) -> None:
        async def send() -> None:
            for start in range(0, len(values), 1000):
                *others, last = values[start : start + 1000]
                for value in others:
                    await self._client.publish(topic, value or b"")
                await self.streams.publish(topic, last or b"")

        self.call(send())

    def received(self, topic: str) -> list[bytes]:
        """All that the topic has been given. It must have a stream to itself."""
        values = self._received.setdefault(topic, [])

        async def read_on() -> None:
            state = (await self.streams.stream_info(self._streams[topic])).state
            if state.last_seq == len(values):
                return
            settings = api.ConsumerConfig(
                deliver_policy=api.DeliverPolicy.BY_START_SEQUENCE,
                opt_start_seq=len(values) + 1,
                ack_policy=api.AckPolicy.NONE,
            )
            reader = await self.streams.subscribe(topic, config=settings, manual_ack=True)
            while len(values) < state.last_seq:
                values.append((await reader.next_msg(PATIENCE)).data)
            await reader.unsubscribe()

        self.call(read_on())
        return values


class KafkaCluster:
    """A real cluster, where topics are made for the occasion and deleted after it."""

    def __init__(self, servers: str) -> None:
        self.address = f"kafka://{servers}"
        self.settings = {
            "bootstrap.servers": servers,
            "log_level": 0,
            "reconnect.backoff.max.ms": 200,
        }
        self._partitions, self._readers = {}, {}
        self._producer = self._new_producer()

    def close(self) -> None:
        for topic in list(self._partitions):
            self.delete(topic)

    def create(self, *topics: str, partitions: int = 1) -> None:
        for topic in topics:
            self._create(topic, partitions)
            self._partitions[topic] = partitions

    def delete(self, topic: str) -> None:
        self._delete(topic)
        del self._partitions[topic]
        if topic in self._readers:
            self._readers.pop(topic)[0].close()
        self._producer = self._new_producer()

    def expire(self, topic: str) -> None:
        admin = AdminClient(self.settings)
        everything = [TopicPartition(topic, at, -1) for at in range(self._partitions[topic])]
        for future in admin.delete_records(everything).values():
            future.result(PATIENCE)

    def send(self, topic: str, values: list, **message) -> None:
        errors = []
        for at, value in enumerate(values):
            place = {"partition": at % self._partitions[topic]} | message
            self._producer.produce(topic, value, on_delivery=lambda e, _: errors.append(e), **place)
        if self._producer.flush(PATIENCE) or any(errors):
            raise RuntimeError(f"could not send to {topic}: {set(errors)}")

    def received(self, topic: str) -> list[bytes]:
        """All that the topic has been given."""
        partitions = range(self._partitions[topic])
        if topic not in self._readers:
            quick = {"fetch.wait.max.ms": 10, "fetch.queue.backoff.ms": 10}
            reader = Consumer(self.settings | quick | {"group.id": str(uuid.uuid4())})
            reader.assign([TopicPartition(topic, at, OFFSET_BEGINNING) for at in partitions])
            self._readers[topic] = reader, []
        reader, values = self._readers[topic]
        bounds = [reader.get_watermark_offsets(TopicPartition(topic, at)) for at in partitions]

        def read_on() -> bool:
            values.extend(m.value() for m in reader.consume(100_000, 0) if not m.error())
            return len(values) >= sum(end for _, end in bounds)

        wait_until(read_on, f"the messages of {topic}")
        return values

    def _new_producer(self) -> Producer:
        roomy = {"message.max.bytes": 4_000_000, "queue.buffering.max.messages": 0}
        return Producer(self.settings | roomy | {"enable.idempotence": True})

    def _create(self, topic: str, partitions: int) -> None:
        admin = AdminClient(self.settings)
        admin.create_topics([NewTopic(topic, partitions)])[topic].result(PATIENCE)
        wait_until(lambda: admin.list_topics(topic, PATIENCE).topics[topic].partitions)

    def _delete(self, topic: str) -> None:
        admin = AdminClient(self.settings)
        admin.delete_topics([topic])[topic].result(PATIENCE)
        wait_until(lambda: topic not in admin.list_topics(timeout=PATIENCE).topics)


class MockKafka(KafkaCluster):
    """librdkafka's own cluster, in this process. It keeps only the last 5 MB of a partition."""

    BROKERS = (1, 2, 3)

    def __init__(self) -> None:
        # The Python binding has no controls for the cluster, so they are called in C.
        library = self._library = ctypes.CDLL(cimpl.__file__)
        for name in ("conf_new", "new", "handle_mock_cluster"):
            getattr(library, f"rd_kafka_{name}").restype = ctypes.c_void_p
        library.rd_kafka_mock_cluster_bootstraps.restype = ctypes.c_char_p
        settings, error = ctypes.c_void_p(library.rd_kafka_conf_new()), ctypes.c_buffer(512)
        for name, value in {b"test.mock.num.brokers": b"3", b"log_level": b"0"}.items():
            library.rd_kafka_conf_set(settings, name, value, error, len(error))
        self._holder = ctypes.c_void_p(library.rd_kafka_new(0, settings, error, len(error)))
        self._cluster = ctypes.c_void_p(library.rd_kafka_handle_mock_cluster(self._holder))
        super().__init__(self.control("cluster_bootstraps").decode())

    def control(self, name: str, *arguments):
        arguments = [it.encode() if isinstance(it, str) else it for it in arguments]
        return getattr(self._library, f"rd_kafka_mock_{name}")(self._cluster, *arguments)

    def start(self) -> None:
        for broker in self.BROKERS:
            self.control("broker_set_up", broker)

    def stop(self) -> None:
        for broker in self.BROKERS:
            self.control("broker_set_down", broker)

    def close(self) -> None:
        for reader, _ in self._readers.values():
            reader.close()
        del self._producer
        self._library.rd_kafka_destroy(self._holder)

    def expire(self, topic: str) -> None:
        with Consumer(self.settings | {"group.id": "unused"}) as client:
            for at in range(self._partitions[topic]):
                _, end = client.get_watermark_offsets(TopicPartition(topic, at))
                self.control("partition_delete_records", topic, at, ctypes.c_int64(end), None)

    def _create(self, topic: str, partitions: int) -> None:
        self.control("topic_create", topic, partitions, len(self.BROKERS))

    def _delete(self, topic: str) -> None:
        self.control("topic_delete", topic)


def kafka_cluster() -> KafkaCluster:
    return KafkaCluster(REAL_KAFKA) if REAL_KAFKA else MockKafka()

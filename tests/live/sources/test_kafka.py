import base64
import ctypes
import json
import time

import pytest
from confluent_kafka import Consumer, KafkaError, Producer, TopicPartition

from belated import BelatedError
from belated.live.sources import kafka as source
from belated.live.sources import kafka_client
from benchmarks.local_brokers import REAL_KAFKA, wait_until
from benchmarks.stream_faults import connector_to

PRODUCE = 0  # the request's number in Kafka's protocol


@pytest.fixture(autouse=True)
def _review_often(monkeypatch):
    monkeypatch.setattr(source, "_REFRESH_EVERY", 0.2)


def refuse_writes(cluster, *codes):
    errors = (ctypes.c_int * len(codes))(*codes)
    cluster.control("push_request_errors_array", PRODUCE, ctypes.c_size_t(len(codes)), errors)


def test_a_partition_that_appears_is_read_from_its_start(kafka, site_on, monkeypatch, caplog):
    # The mock cluster cannot add a partition, so two are hidden at first.
    shown, real = [1], kafka_client.Client.partitions
    monkeypatch.setattr(
        kafka_client.Client, "partitions", lambda *it: sorted(real(*it))[: shown[0]]
    )
    site = site_on(kafka, partitions=3)
    site.send_rows(range(9))
    site.start()
    site.until_read(3)
    assert site.learned() == [0, 3, 6]
    shown[0] = 3
    site.until_read(9)
    assert site.learned() == list(range(9))
    assert "Partitions were added" in caplog.text


@pytest.mark.slow
def test_a_second_consumer_in_the_group_takes_nothing_away(kafka, site_on, monkeypatch):
    site = site_on(kafka, partitions=3)
    monkeypatch.setenv("BELATED_KAFKA_GROUP_ID", site.topics.features)
    site.send_rows(range(30))
    with Consumer(kafka.settings | {"group.id": site.topics.features}) as other:
        site.start()
        partitions = [TopicPartition(site.topics.features, at) for at in range(3)]
        site.until(lambda: [it.offset for it in other.committed(partitions, 60)] == [10] * 3)
        other.subscribe([site.topics.features])
        wait_until(lambda: other.poll(0.05) or other.assignment())
        twin = site_on(kafka, "twin", topics=site.topics)
        site.send_rows(range(30, 60))
        twin.drain()
        site.until_read(60)
    assert site.learned() == twin.learned() == list(range(60))


def test_the_group_shows_where_a_run_ended(kafka, site_on, monkeypatch):
    monkeypatch.setattr(source, "_REFRESH_EVERY", 1e9)
    site = site_on(kafka)
    monkeypatch.setenv("BELATED_KAFKA_GROUP_ID", site.topics.features)
    site.send_rows(range(7))
    site.drain()
    with Consumer(kafka.settings | {"group.id": site.topics.features}) as monitor:
        assert monitor.committed([TopicPartition(site.topics.features, 0)], 60)[0].offset == 7


@pytest.mark.slow
def test_a_commit_does_not_keep_a_run_from_ending_in_an_outage(mock_kafka, site_on, monkeypatch):
    monkeypatch.setattr(kafka_client, "_REQUEST_TIMEOUT", 2.0)
    monkeypatch.setenv("BELATED_KAFKA_GROUP_ID", "ours")
    site = site_on(mock_kafka)
    site.send_rows(range(7))
    site.start()
    site.until_read(7)
    mock_kafka.stop()
    site.stop()


def test_transactions_leave_no_false_gap(kafka, site_on):
    site = site_on(kafka)
    producer = Producer(kafka.settings | {"transactional.id": site.topics.features})
    producer.init_transactions()
    for row, ending in enumerate(["commit", "abort", "commit"]):
        producer.begin_transaction()
        producer.produce(site.topics.features, json.dumps({"id": row, "features": {}}))
        producer.flush()
        getattr(producer, f"{ending}_transaction")()
    site.drain()
    kafka.expire(site.topics.features)
    site.send_rows([3])
    site.drain()
    assert set(site.learned()) - {1} == {0, 2, 3}
    assert 1 not in site.learned() or not REAL_KAFKA  # the mock cluster may show aborted messages


@pytest.mark.parametrize("is_reported", [True, False])
def test_a_partition_whose_leader_is_down_holds_up_the_others(
    mock_kafka, site_on, monkeypatch, is_reported
):
    def on_error(client, error, real=kafka_client.Client._on_error):
        if is_reported or error.code() != KafkaError._TRANSPORT:
            real(client, error)

    monkeypatch.setattr(kafka_client.Client, "_on_error", on_error)
    site = site_on(mock_kafka)
    for topic in site.topics:
        leader = 2 if topic == site.topics.labels else 1
        mock_kafka.control("partition_set_leader", topic, 0, leader)
    site.start()
    site.until_read(0)
    mock_kafka.control("broker_set_down", 2)
    site.until(lambda: not site.runner.progress.is_caught_up)
    buffers = site.runner._connector._buffers
    site.until(lambda: buffers[site.topics.labels, 0].holds_up_others)
    site.send_rows(range(5))
    site.until(lambda: len(buffers[site.topics.features, 0].waiting) == 5)
    assert site.learned() == []
    mock_kafka.start()
    site.until_read(5)


def test_a_partition_far_ahead_is_not_fetched_without_end(kafka, site_on, monkeypatch):
    monkeypatch.setattr(source, "_HELD_BYTES", 100_000)
    monkeypatch.setattr(source, "GROUP_EVENTS", 50)
    site = site_on(kafka)
    now = int(time.time() * 1000)
    for topic, kind, age in (
        (site.topics.features, "features", 0),
        (site.topics.labels, "label", 9),
    ):
        for start in range(0, 3000, 500):
            value = {} if kind == "features" else "a"
            events = [json.dumps({"id": row, kind: value}) for row in range(start, start + 500)]
            kafka.send(topic, events, timestamp=now - age)
    connector, events, most = connector_to(kafka.address, site.topics), [], 0
    connector.open({})
    while not (group := connector.read(0.1)).is_caught_up:
        events += group.events
        most = max(most, sum(len(buffer.waiting) for buffer in connector._buffers.values()))
    connector.close()
    assert [json.loads(it)["id"] for it in [*events, *group.events]] == 2 * list(range(3000))
    assert most < 1000


def test_a_schema_registrys_frames_are_read_and_kept_in_dead_letters(kafka, site_on):
    def framed(event, schema_id=0, guid=None):
        text = event if isinstance(event, bytes) else json.dumps(event).encode()
        return (b"\1" + guid if guid else b"\0" + schema_id.to_bytes(4)) + text

    site, row = site_on(kafka), {"features": {"x": 1}, "label": None}
    bad = [framed(b"\x02\xff avro", schema_id=1), framed({"id": 9}, schema_id=255)]
    rows = [
        framed(row | {"id": 0, "time": 1}, schema_id=ord("{")),
        framed(row | {"id": 1, "time": 2}, guid=b"{\n" * 8),
    ]
    label = framed({"id": 0, "features": None, "label": "a", "time": 1}, schema_id=2)
    # The labels' topic sorts first, so only a label's kind puts it after a row of its time.
    site.topics = site.topics._replace(features=site.topics.labels, labels=site.topics.features)
    kafka.send(site.topics.features, [*bad, *rows])
    kafka.send(site.topics.labels, [label])
    site.drain()
    site.drain()  # knows the last message again, frame and all
    assert [(it.event["id"], "label" in it.event) for it in site.entries()] == [
        (0, False),
        (0, True),
        (1, False),
    ]
    letters = site.dead_letters()
    assert [base64.b64decode(it["message_base64"]) for it in letters] == bad
    assert "Avro and Protobuf" in letters[0]["error"]


def test_what_confluents_json_serializer_writes_is_learned(kafka, site_on):
    from confluent_kafka.schema_registry import SchemaRegistryClient, json_schema
    from confluent_kafka.serialization import SerializationContext

    registry = SchemaRegistryClient.new_client({"url": "mock://"})  # in this process
    serialize = json_schema.JSONSerializer('{"title": "Event", "type": "object"}', registry)
    site = site_on(kafka)
    for topic, event in (
        (site.topics.features, {"id": "é", "features": {"x": 1}}),
        (site.topics.labels, {"id": "é", "label": "a"}),
    ):
        message = serialize(event, SerializationContext(topic, "value"))
        assert not message.startswith(b"{")
        kafka.send(topic, [message])
    site.drain()
    assert site.learned() == site.learned("label") == ["é"]


def test_a_refused_write_is_tried_again(mock_kafka, site_on, caplog):
    site = site_on(mock_kafka)
    site.send_rows(range(5))
    refuse_writes(mock_kafka, KafkaError.TOPIC_AUTHORIZATION_FAILED)
    site.drain()
    assert f"Cannot write to the topic '{site.topics.predictions}'" in caplog.text
    assert {it["id"] for it in site.predictions()} == set(range(5))


def test_a_batch_too_large_for_the_topic_is_sent_singly(mock_kafka, site_on):
    site = site_on(mock_kafka)
    site.send_rows(range(5))
    refuse_writes(mock_kafka, KafkaError.MSG_SIZE_TOO_LARGE)
    site.drain()
    assert sorted(it["id"] for it in site.predictions()) == list(range(5))
    assert site.dead_letters() == []


def test_a_message_over_the_limit_for_events_is_a_dead_letter(mock_kafka, site_on):
    site = site_on(mock_kafka)
    message = json.dumps({"id": 1, "features": {"text": "x" * 1_100_000}})
    mock_kafka.send(site.topics.features, [message])
    site.drain()
    assert json.loads((site.folder / "dead-letters.jsonl").read_text())["message"] == message
    assert len(site.dead_letters()) == 1


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        ("sasl.pasword=hunter2", "sasl.pasword"),
        ("security.protocol=sasl_plaintext\nsasl.mechanism=GSSAPI", "wheel has no Kerberos"),
        ("sasl.password=hunter2\nsecurity.protocol=hunter2", "security.protocol"),
        (
            "security.protocol=sasl_plaintext\nsasl.mechanism=PLAIN\n"
            "sasl.username=me\nsasl.password=hunter2",
            "Cannot log in",
        ),
    ],
)
def test_wrong_settings_are_named_without_secrets(
    mock_kafka, site_on, write, capfd, caplog, monkeypatch, settings, problem
):
    monkeypatch.setattr(kafka_client, "_REQUEST_TIMEOUT", 2.0)
    site = site_on(mock_kafka)
    site.client_file = write(settings)
    with pytest.raises(BelatedError, match=problem) as caught:
        site.drain()
    assert "hunter2" not in str(caught.value) + caplog.text + capfd.readouterr().err

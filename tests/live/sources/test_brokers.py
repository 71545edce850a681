"""What holds on both NATS and Kafka."""

import base64
import json
import shutil
import time

import pytest

from belated import BelatedError, Model
from belated.live.backup import read_model
from belated.live.errors import Unreadable, Unwritable
from belated.live.sources.connector import OutageError
from belated.live.sources.kafka import Kafka
from belated.live.sources.nats import Nats
from belated.live.store import Store
from tests.engine.test_durations import events as timed_events
from tests.engine.test_durations import feed
from tests.live.feeding import open_store, raw
from tests.live.test_durations import as_json, reply_of
from tests.live.test_regression import purchases

AMOUNTS = {"task": "regression"}


def ids(records):
    return sorted(record["id"] for record in records)


def patch_publish(monkeypatch, wrapper):
    for connector in (Kafka, Nats):
        monkeypatch.setattr(
            connector,
            "publish",
            lambda self, it, real=connector.publish: wrapper(lambda: real(self, it)),
        )


def test_each_event_is_learned_once_across_runs(broker, site_on):
    site = site_on(broker, partitions=3)
    site.send_rows(range(50))
    site.send_labels(range(30))
    site.drain()
    site.drain()
    site.start()
    site.send_labels(range(30, 50))
    site.send_rows(range(50, 60))
    site.until_read(30)
    site.stop()
    assert site.learned() == ids(site.predictions()) == list(range(60))
    assert site.learned("label") == list(range(50))
    assert len({it["origin"] for it in site.predictions()}) == 60
    assert set(max(site.predictions(), key=lambda it: it["id"])["proba"]) == {"a", "b"}


def test_a_position_as_format_1_stores_it_is_resumed(broker, site_on):
    site = site_on(broker)
    site.send_rows(range(5))
    topic = site.topics.features
    if broker.address.startswith("kafka"):
        position = {f"kafka/{topic}/0": '{"next":3}'}
    else:
        position = {f"nats/{topic.split('.')[0].upper()}/{topic}": '{"next":4}'}
    with open_store(site.folder) as store:
        store.write([], position)
    site.drain()
    assert site.learned() == [3, 4]


def test_bad_messages_become_dead_letters_and_spoil_nothing(broker, site_on):
    site = site_on(broker)
    bad = [b"not json", b"\xff\x00", b'{"id": 1, "label": 0.5}', None, b"[" * 5000]
    site.broker.send(site.topics.features, bad)
    site.send_rows([7])
    site.drain()
    letters = site.dead_letters()
    originals = [
        it["message"].encode() if "message" in it else base64.b64decode(it["message_base64"])
        for it in letters
    ]
    assert originals == [it or b"" for it in bad]
    assert all(it["error"] for it in letters)
    assert "tombstone" in letters[3]["error"]
    assert site.learned() == ids(site.predictions()) == [7]


def test_a_run_that_refuses_every_message_stops_and_the_next_goes_on(broker, site_on):
    site = site_on(broker)
    site.broker.send(site.topics.features, [b'{"order": %d}' % at for at in range(10)])
    with pytest.raises(BelatedError, match=r"Every message was refused \(10 read.*field `order`"):  # noqa: PT012
        site.start()
        site.join()
    assert len(site.dead_letters()) == 10
    site.send_rows([7])
    site.broker.send(site.topics.features, [b"oops"] * 20)
    site.drain()
    assert (site.learned(), len(site.dead_letters())) == ([7], 30)


def test_a_dead_letter_too_large_for_the_broker_is_kept_in_the_folder(broker, site_on):
    site = site_on(broker)
    message = b"\xff" * 900_000  # a third more in base64
    site.broker.send(site.topics.features, [message])
    site.send_rows([7])
    site.drain()
    (letter,) = site.dead_letters()
    kept = json.loads((site.folder / "dead-letters.jsonl").read_text())
    assert "dead-letters.jsonl" in letter["error"]
    assert kept["origin"] == letter["origin"]
    assert base64.b64decode(kept["message_base64"]) == message
    assert ids(site.predictions()) == [7]


@pytest.mark.parametrize("was_published", [False, True])
def test_output_outlives_a_crash_after_the_commit(broker, site_on, monkeypatch, was_published):
    def crash(publish):
        if was_published:
            publish()
        raise MemoryError

    site = site_on(broker)
    site.broker.send(site.topics.features, [b'{"id": 1, "features": {}}', b"oops"])
    with monkeypatch.context() as patch:
        patch_publish(patch, crash)
        with pytest.raises(MemoryError):
            site.drain()
    site.drain()
    assert site.learned() == [1]
    assert len(set(broker.received(site.topics.predictions))) == 1
    assert len(set(broker.received(site.topics.dead_letters))) == 1


def test_nothing_more_is_read_while_output_fails(broker, site_on, monkeypatch):
    tries = []

    def refuse_thrice(publish):
        tries.append(site.runner.progress.messages)
        if len(tries) <= 3:
            raise OutageError("Full.")
        return publish()

    site = site_on(broker)
    site.send_rows(range(5000))
    patch_publish(monkeypatch, refuse_thrice)
    site.drain()
    assert tries[0] == tries[3] <= 2000
    assert ids(site.predictions()) == list(range(5000))


@pytest.mark.parametrize("trouble", [Unwritable, Unreadable])
def test_trouble_with_the_disk_is_waited_out(broker, site_on, monkeypatch, trouble):
    refusals = [trouble("The disk is full.")]

    def write(store, events, *others, real=Store.write):
        if events and refusals:
            raise refusals.pop()
        return real(store, events, *others)

    monkeypatch.setattr(Store, "write", write)
    site = site_on(broker)
    site.send_rows(range(5))
    site.drain()
    assert not refusals
    assert site.learned() == ids(site.predictions()) == list(range(5))


def test_a_backlog_is_merged_by_time(broker, site_on):
    site = site_on(broker, partitions=2)
    site.model |= {"timeout": 50, "quiet_clock": False}
    rows = [{"id": t, "features": {"x": t % 7}, "time": t} for t in range(6000)]
    labels = [{"id": t, "label": "ab"[t % 2], "time": t + 20} for t in range(6000)]
    for topic, events in ((site.topics.features, rows), (site.topics.labels, labels)):
        broker.send(topic, [json.dumps(event).encode() for event in events])
    site.drain()
    order = [(entry.time, "label" in entry.event) for entry in site.entries()]
    assert order == sorted(order)
    stats = read_model(site.folder).stats()
    assert (stats["completed"], stats["expired"], stats["label_first"]) == (6000, 0, 0)


def test_durations_are_learned_from_a_topic_of_ends(broker, site_on, timer):
    site, stream = site_on(broker), timed_events(60)
    asked = {"task": "duration", "within": [5]}
    site.model = {"learner": timer, "stream": asked, "quiet_clock": False}
    for topic, has_features in ((site.topics.features, True), (site.topics.labels, False)):
        broker.send(topic, raw(it for it in as_json(stream) if ("features" in it) == has_features))
    site.drain()
    model = Model(timer, **asked)
    expected = map(reply_of, range(60), feed(model, stream))
    for line, reply in zip(site.predictions(), expected, strict=True):
        assert line.items() >= reply.items()
    assert read_model(site.folder).stats()["metrics"] == model.stats()["metrics"]


def test_amounts_are_learned_from_a_topic_of_labels(broker, site_on):
    site, stream, model, expected = site_on(broker), purchases(60), Model("dogd", **AMOUNTS), []
    site.model = {"learner": "dogd", "stream": AMOUNTS, "quiet_clock": False}
    for topic, has_features in ((site.topics.features, True), (site.topics.labels, False)):
        broker.send(topic, raw(it for it in stream if ("features" in it) == has_features))
    site.drain()
    for it in stream:
        if "features" in it:
            expected.append(model.observe(it["id"], it["features"], it["time"]).value)
        elif "label" in it:
            model.label(it["id"], it["label"], it["time"])
        else:
            model.censor(it["id"], it["time"])
    assert [line["value"] for line in site.predictions()] == expected
    assert len({*expected}) > 40
    assert read_model(site.folder).stats()["metrics"] == model.stats()["metrics"]


def test_an_event_without_a_time_takes_the_messages(broker, site_on):
    site = site_on(broker)
    before = time.time()
    site.send_rows([1])
    after = time.time()
    site.drain()
    (entry,) = site.entries()
    seconds = entry.time if isinstance(entry.time, float) else entry.time.timestamp()
    assert before - 0.002 <= seconds <= after


def test_a_restored_folder_reads_on_from_its_own_position(broker, site_on, tmp_path):
    site = site_on(broker)
    site.send_rows(range(10))
    site.drain()
    shutil.copytree(site.folder, tmp_path / "backup")
    site.send_rows(range(10, 20))
    site.drain()
    restored = site_on(broker, "backup", topics=site.topics)
    restored.drain()
    assert restored.runner.progress.messages == 10
    assert restored.learned() == list(range(20))
    assert len({(it["id"], it["origin"]) for it in site.predictions()}) == 20


@pytest.mark.parametrize(("on_gap", "kept"), [("oldest", [8, 9]), ("newest", [])])
def test_retention_past_the_position_stops_the_run(broker, site_on, caplog, on_gap, kept):
    site = site_on(broker)
    site.send_rows(range(3))
    site.drain()
    site.send_rows(range(3, 8))
    broker.expire(site.topics.features)
    site.send_rows([8, 9])
    with pytest.raises(BelatedError, match=r"deleted before they were read.*--on-gap"):
        site.drain()
    site.drain(on_gap=on_gap)
    assert "There is a gap" in caplog.text
    site.send_rows([10])
    site.drain()
    assert site.learned() == [0, 1, 2, *kept, 10]


def test_retention_up_to_the_position_is_no_gap(broker, site_on):
    site = site_on(broker)
    site.send_labels([0])
    site.send_rows(range(3))
    site.drain()
    broker.expire(site.topics.features)
    site.send_rows([3])
    site.drain()
    assert site.learned() == [0, 1, 2, 3]


@pytest.mark.parametrize("rows", [2, 20])
def test_a_topic_made_again_is_noticed(broker, site_on, rows):
    site = site_on(broker)
    site.send_rows(range(5))
    site.drain()
    broker.delete(site.topics.features)
    broker.create(site.topics.features, *[site.topics.labels] * broker.address.startswith("nats"))
    site.send_rows(range(5, 5 + rows))
    with pytest.raises(BelatedError, match="made again"):
        site.drain()
    site.drain(on_gap="oldest")
    assert site.learned() == list(range(5 + rows))
    assert len({it["origin"] for it in site.predictions()}) == 5 + rows


def test_a_topic_made_again_under_a_run_is_noticed(broker, site_on):
    site = site_on(broker)
    site.send_rows(range(5))
    site.start()
    site.until_read(5)
    broker.delete(site.topics.features)
    broker.create(site.topics.features, *[site.topics.labels] * broker.address.startswith("nats"))
    with pytest.raises(BelatedError, match="made again"):
        site.join()


@pytest.mark.parametrize("missing", ["labels", "predictions", "dead_letters"])
def test_a_missing_topic_is_named_at_the_start(broker, site_on, missing):
    site = site_on(broker)
    site.topics = site.topics._replace(**{missing: "belated-misspelt"})
    site.send_rows([1])
    with pytest.raises(BelatedError, match="belated-misspelt"):
        site.drain()
    assert site.learned() == []


@pytest.mark.slow
def test_an_output_topic_that_goes_is_waited_for(broker, site_on, caplog, monkeypatch):
    monkeypatch.setenv("BELATED_KAFKA_MESSAGE_TIMEOUT_MS", "2000")
    site = site_on(broker)
    site.start()
    site.until_read(0)
    broker.delete(site.topics.predictions)
    site.send_rows(range(5))
    site.until(lambda: "Trying again" in caplog.text)
    broker.create(site.topics.predictions)
    site.until_read(5)
    assert sorted(set(ids(site.predictions()))) == site.learned() == list(range(5))


@pytest.mark.slow
def test_a_broker_that_is_down_at_the_start_is_waited_for(own_broker, site_on, caplog):
    site = site_on(own_broker)
    site.send_rows(range(5))
    own_broker.stop()
    site.start(until_end=True)
    site.until(lambda: "Trying again" in caplog.text)
    own_broker.start()
    site.join()
    assert site.learned() == list(range(5))


@pytest.mark.slow
def test_a_restart_of_the_broker_loses_nothing_and_stops_the_clock(
    own_broker, site_on, caplog, monkeypatch
):
    quiet = []
    monkeypatch.setattr(
        Store,
        "maintain",
        lambda store, real=Store.maintain, **it: quiet.append(it["quiet"]) or real(store, **it),
    )
    site = site_on(own_broker, partitions=3)
    site.start()
    site.send_rows(range(50))
    site.until_read(50)
    site.until(lambda: quiet and quiet[-1])
    own_broker.stop()
    site.until(lambda: "Trying again" in caplog.text)
    quiet.clear()
    site.until(lambda: quiet)
    assert not any(quiet)
    assert not site.runner.progress.is_connected
    own_broker.start()
    site.send_rows(range(50, 100))
    site.until_read(100)
    site.stop()
    assert "can be used again" in caplog.text
    assert site.learned() == ids(site.predictions()) == list(range(100))

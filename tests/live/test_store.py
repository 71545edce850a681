"""Durability, retries and the outbox."""

import json
import sqlite3

import pytest

from belated.engine.engine import Engine
from belated.live.errors import StateError
from belated.live.ingest.events import Envelope, canonical, digests, read_event
from belated.live.ingest.outcomes import Status
from belated.live.journal import retries
from benchmarks.journal_entries import read_journal
from tests.live.feeding import (
    crash,
    model_stats,
    open_store,
    probabilities,
    raw,
    send,
    stream,
    uninterrupted,
)

LABELS = [{"id": "p", "label": "x"}, {"id": "q", "label": "y"}]


@pytest.mark.parametrize("stop", [crash, lambda store: store.close()], ids=["crash", "close"])
def test_restarts_change_no_answer(tmp_path, stop):
    events, replies = stream(), []
    for at in range(0, len(events), 90):
        store = open_store(tmp_path, snapshot_every=40)
        replies += send(store, events[at : at + 90], size=7)
        stats = store.stats()
        stop(store)
    answers, models = uninterrupted(events)
    assert probabilities(replies) == answers
    assert model_stats(stats) == models[""].stats()


def test_a_retry_is_applied_once_whatever_came_between(tmp_path):
    first, second = ({"id": 1, "features": {"a": a, "b": "c"}} for a in (1.5, 9.0))
    one, other = ({"id": 1, "label": label} for label in "xy")
    events = [*LABELS, {"id": "p", "features": {"a": 3}}, first, second, one, other]
    with open_store(tmp_path) as store:
        replies = send(store, events, size=1)
        before = model_stats(store.stats())
        reordered = b'{ "features": {"b": "\\u0063", "a": 1.50}, "id": 1 }'
        assert json.loads(store.write([reordered])[0].body) == replies[3]
        assert send(store, events) == replies
    with open_store(tmp_path) as store:
        assert send(store, events[::-1]) == replies[::-1]
        assert model_stats(store.stats()) == before
        send(store, [one | {"event_id": "meant again"}])
        assert store.stats()["corrected"] == before["corrected"] + 1


def test_a_retry_within_its_own_group(tmp_path):
    with open_store(tmp_path) as store:
        outcomes = store.write(raw([*LABELS, LABELS[0]]))
        assert [outcome.is_retry for outcome in outcomes] == [False, False, True]
        assert store.summary()["journal_entries"] == 2


def test_an_event_id_with_other_content_is_refused_within_its_key(tmp_path):
    event = {"id": 1, "label": "x", "event_id": 7}
    with open_store(tmp_path) as store:
        store.write(raw([event]))
        again = [event | {"event_id": "7"}, event | {"label": "y"}, event | {"key": "k"}]
        same, changed, elsewhere = store.write(raw(again))
        assert same.is_retry
        assert changed.status is Status.CONFLICT
        assert (elsewhere.status, elsewhere.is_retry) == (Status.ACCEPTED, False)
        assert store.stats()["classes"] == ["x"]


def test_the_window_is_exact_across_merges_trims_and_restarts(tmp_path, monkeypatch):
    monkeypatch.setattr(retries, "_MERGE_AT", 16)
    events = [{"id": row, "features": {}} for row in range(300)]
    options = {"retry_window": 100, "snapshot_every": 30}
    with open_store(tmp_path, **options) as store:
        send(store, events, size=7)
        assert all(outcome.is_retry for outcome in store.write(raw(events[200:])))
    with open_store(tmp_path, **options) as store:
        assert [o.is_retry for o in store.write(raw(events[199:]))] == [False] + [True] * 100


def test_stored_answers_outlive_a_learner_that_changed(tmp_path, monkeypatch):
    events, store = stream(), open_store(tmp_path)
    replies = send(store, events)
    crash(store)
    observe = Engine.observe
    monkeypatch.setattr(Engine, "observe", lambda e, i, _, t, w: observe(e, i, {"new": 1}, t, w))
    with open_store(tmp_path) as store:
        assert store.stats()["features"] == 1
        assert send(store, events) == replies


def test_the_digests_that_folders_store_never_change():
    event = read_event(b'{"key": 7, "time": 1e21, "features": {"b": 0.1, "a": "\\u00e9"}, "id": 1}')
    text = canonical(event)
    assert text == '{"id":1,"features":{"a":"é","b":0.1},"time":1e21,"key":"7"}'.encode()
    assert digests(event, text) == (6604311571711093537, 17930329113401102458)


@pytest.mark.parametrize(
    ("event", "reason"),
    [
        (b"", "cannot be read"),
        (b"[1]", "Expected `object`"),
        (b'{"features": {}}', "missing required field `id`"),
        (b'{"id": 1.5, "features": {}}', "not an exact whole number"),
        (b'{"id": [1], "features": {}}', "at `id`"),
        (b'{"id": 1}', "neither features nor"),
        (b'{"id": 1, "features": {}, "label": "a"}', "both features and"),
        (b'{"id": 1, "features": {}, "timestamp": 3}', "unknown field `timestamp`"),
        (b'{"id": 1, "features": {"a": [1]}}', "The feature 'a' is a list"),
        (b'{"id": 1, "features": {"a": NaN}}', "JSON has no NaN"),
        (b'{"id": 1, "features": {"a": 1e999}}', "out of range"),
        (b'{"id": 1, "features": {"a": "\\ud800"}}', "surrogate"),
        (b'{"id": "\xff", "features": {}}', "UTF-8"),
        (b'{"id": 1, "features": {"a": ' + b"[" * 9999 + b"]" * 9999 + b"}}", "nested"),
        (b'{"id": 1, "label": 0.5}', "is a float"),
        (b'{"id": 1, "label": {}}', "is a dict"),
        (b'{"id": 1, "label": "a", "weight": 2}', "no weight"),
        (b'{"id": 1, "features": {}, "weight": -1}', "weight -1"),
        (b'{"id": 1, "features": {}, "time": "20260301"}', "ISO 8601"),
        (b'{"id": 1, "features": {}, "time": 1e300}', "not usable"),
        (b'{"id": 1, "features": {}, "key": true}', "The key is True"),
        (b'{"id": 1, "features": {}, "key": "' + b"k" * 257 + b'"}', "256 characters"),
        (b'{"id": 1, "features": {}, "event_id": ""}', "empty"),
        (b'{"id": "' + b"i" * 2**20 + b'", "features": {}}', "over the limit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_event_is_refused_and_leaves_no_trace(empty_store, event, reason):
    (outcome,) = empty_store.write([event])
    assert outcome.status is Status.INVALID
    assert reason in outcome.reason == json.loads(outcome.body)["error"]
    stats = empty_store.stats()
    assert (stats["time_kind"], stats["service"]["keys"]) == (None, 0)


@pytest.fixture(scope="module")
def empty_store(tmp_path_factory):
    with open_store(tmp_path_factory.mktemp("empty")) as store:
        yield store


def test_huge_integers_and_each_label_type_survive_a_crash(tmp_path):
    huge = 10**400
    events = [
        {"key": key, "id": huge + row, **half}
        for key, labels in (("flags", [True, False]), ("codes", [7, 2**63]))
        for row, label in enumerate(labels)
        for half in ({"label": label}, {"features": {"a": huge}})
    ]
    store = open_store(tmp_path)
    outcomes = store.write(raw(events), envelopes=[Envelope("")] * len(events))
    assert list(json.loads(outcomes[3].body)["proba"]) == ["true", "false"]
    assert list(json.loads(outcomes[7].body)["proba"]) == ["7", str(2**63)]
    crash(store)
    with open_store(tmp_path) as store:
        assert [output.row for output in store.unsent()[1]] == [str(huge), str(huge + 1)] * 2
        assert store.stats("codes")["completed"] == 2


def test_positions_and_unconfirmed_outcomes_survive_a_crash(tmp_path):
    store = open_store(tmp_path, snapshot_every=1)
    store.write(raw([{"id": 1, "features": {}}]), {"a": "1"}, [Envelope("first")])
    store.confirm(store.unsent()[0])
    events = [*raw([{"id": 2, "features": {}}, LABELS[0]]), b"\xff", b"{}"]
    envelopes = [Envelope("two"), Envelope("label"), Envelope("bad"), Envelope("x", refusal="no")]
    outcomes = store.write(events, {"a": "5"}, envelopes)
    store.write([], {"b": "0"})
    crash(store)
    with open_store(tmp_path) as store:
        assert store.positions() == {"a": "5", "b": "0"}
        batch, outputs = store.unsent()
        assert [json.loads(output.body) for output in outputs] == [
            json.loads(outcomes[0].body) | {"origin": "two"},
            {"origin": "bad", "error": outcomes[2].reason, "message_base64": "/w=="},
            {"origin": "x", "error": "no", "message": "{}"},
        ]
        store.confirm(batch)
    with open_store(tmp_path) as store:
        assert store.unsent() is None


def test_a_kept_journal_tells_every_event_in_order(tmp_path):
    events = stream()
    with open_store(tmp_path, snapshot_every=20, retry_window=5, keep_journal=True) as store:
        replies = send(store, events)
        entries = list(read_journal(tmp_path))
    assert [entry.event for entry in entries] == events
    assert [json.loads(entry.answer) for entry in entries] == replies


def test_a_second_store_on_the_folder_is_refused(tmp_path):
    with open_store(tmp_path), pytest.raises(StateError, match="in use by another"):
        open_store(tmp_path)
    open_store(tmp_path).close()


@pytest.mark.parametrize(
    ("change", "problem"),
    [("PRAGMA user_version = 3", "newer belated"), ("PRAGMA application_id = 1", "not a belated")],
)
def test_a_newer_or_foreign_journal_is_refused(tmp_path, change, problem):
    open_store(tmp_path).close()
    database = sqlite3.connect(tmp_path / "journal.sqlite")
    database.execute(change)
    database.close()
    with pytest.raises(StateError, match=problem):
        open_store(tmp_path)

"""Amounts through the store, the routes and a consumer."""

import json
import time

import numpy as np
import pytest

import belated
from belated import BelatedError
from belated.live.rewind import rewind
from tests.compatibility.samples import DEAD_LETTERS, run_on_pipe
from tests.live.feeding import crash, model_stats, open_store, raw, send
from tests.live.test_durations import call

ASKED = {"task": "regression", "quantiles": [0.25, 0.75]}
WAITS = {"timeout": 30, "default_label": "0.5"}


def purchases(rows):
    """Some amounts are integers, some have every digit of a float, and some never come."""
    random, events = np.random.default_rng(0), []
    for row in range(rows):
        x, due = random.normal(), row + random.uniform(0, 20)
        amount = float(np.exp(x + random.normal()))
        halves = [{"label": amount}] * 3 + [{"label": round(amount)}, {"censored": True}]
        events.append({"id": row, "time": row, "features": {"x": x}})
        events += [{"id": row, "time": due, **half} for half in halves[row % 6 : row % 6 + 1]]
    return sorted(events, key=lambda it: it["time"])


def numbers(replies):
    answers = (it for it in replies if "accepted" not in it)
    return [(it["value"], *map(it["quantiles"].get, ("0.25", "0.75"))) for it in answers]


@pytest.fixture
def store(tmp_path):
    with open_store(tmp_path, stream=ASKED) as store:
        yield store


@pytest.mark.parametrize(("learner", "size"), [("dogd", 1), ("auto", 100)])
def test_the_service_equals_a_replay_also_after_a_crash(tmp_path, learner, size):
    events, log = purchases(200), tmp_path / "events.jsonl"
    log.write_bytes(b"\n".join(raw(events)))
    result = belated.replay(log, learner=learner, memory="2MB", **ASKED, **WAITS)
    store = open_store(tmp_path / "state", learner=learner, stream=ASKED, **WAITS)
    replies = send(store, events[:250], size)
    crash(store)
    with open_store(tmp_path / "state", learner=learner, default_label=".50") as store:
        replies += send(store, events[250:], size)
        stats = model_stats(store.stats())
    assert numbers(replies) == result.predictions["value", "q_0.25", "q_0.75"].rows()
    assert stats == result.models[learner].stats() | {"schema": None}


def test_a_whole_amount_is_a_retry_in_either_spelling_also_after_a_crash(tmp_path):
    first = [{"id": 1, "label": 12}, {"id": 1, "label": 0, "event_id": "a"}]
    again = [{"id": 1, "label": 12.0}, {"id": 1, "label": -0.0, "event_id": "a"}]
    store = open_store(tmp_path, stream=ASKED)
    send(store, first)
    crash(store)
    with open_store(tmp_path) as store:
        assert [it.is_retry for it in store.write(raw(again))] == [True, True]


@pytest.mark.parametrize("label", [b'"12"', b"true", b"null", b"[1]", b"NaN", b"1e200", b"9" * 400])
def test_a_bad_amount_is_refused_alone(store, label):
    events = raw(purchases(30))
    outcomes = store.write([*events[:40], b'{"id":1,"time":9,"label":%b}' % label, *events[40:]])
    assert [at for at, it in enumerate(outcomes) if it.is_refused] == [40]


def test_the_routes_fit_their_document(store):
    events, query = purchases(20), {"features": {"x": 1}}
    requests = ("/v1/events", events), ("/v1/predict", query), ("/v1/events", query | {"id": 99})
    sent, asked, observed = call(store, *requests)
    assert not any("error" in it for it in sent.json())
    assert asked.json()["value"] == observed.json()["value"] != 0


def test_a_consumer_publishes_the_same_and_keeps_what_it_refuses(store, tmp_path_factory):
    events, bad = purchases(20), {"id": 1, "time": 50, "label": "free"}
    with open_store(tmp_path_factory.mktemp("other"), stream=ASKED) as other:
        assert numbers(run_on_pipe(store, [bad, *events])) == numbers(send(other, events))
    letter = json.loads((store.options.state / DEAD_LETTERS).read_text())
    assert (json.loads(letter["message"]), "needs a number" in letter["error"]) == (bad, True)


def test_a_rewind_gives_back_the_very_amounts(tmp_path, monkeypatch):
    events, folder = purchases(60), tmp_path / "state"
    with open_store(folder, stream=ASKED) as store:
        monkeypatch.setattr(time, "time", lambda: 1.8e9)
        send(store, events[:50])
        monkeypatch.setattr(time, "time", lambda: 1.8e9 + 60)
        replies, stats = send(store, events[50:]), model_stats(store.stats())
    rewind(folder, 1.8e9 + 30)
    (file,) = folder.rglob("*.jsonl")
    undone = [*map(json.loads, file.read_bytes().splitlines())]
    assert undone == events[50:]
    with open_store(folder) as store:
        assert (send(store, undone), model_stats(store.stats())) == (replies, stats)


def test_a_saved_model_reads_amounts_as_in_its_file(tmp_path):
    (tmp_path / "log.csv").write_text("x;label\n1;2,5\n2;1.000\n")
    options = {"learner": "dogd", "save": tmp_path / "model", **ASKED}
    model = belated.replay(tmp_path / "log.csv", **options).models["dogd"]
    model.observe("a", {"x": 1})
    model.label("a", 1234.0)
    with open_store(tmp_path / "state", models=[tmp_path / "model"]) as store:
        row = {"features": {"x": 1}}
        *_, last = send(
            store, [{"id": "a", **row}, {"id": "a", "label": "1.234 €"}, {"id": "b", **row}]
        )
    assert last["value"] == model.predict({"x": 1}).value


def test_settings_and_labels_of_the_wrong_task_name_the_remedy(tmp_path):
    with open_store(tmp_path / "classes") as store:
        assert "--task regression" in send(store, [{"id": 1, "label": 0.5}])[0]["error"]
    with pytest.raises(BelatedError, match="needs a plain number"):
        open_store(tmp_path / "amounts", stream=ASKED, timeout=5, default_label="ok")
    with open_store(tmp_path / "amounts", stream=ASKED, **WAITS) as store:
        send(store, purchases(2))
    for options in ({"default_label": "1"}, {"classes": ["a", "b"]}):
        with pytest.raises(BelatedError, match="differs"):
            open_store(tmp_path / "amounts", **options)


def test_a_bad_offset_is_refused_alone_and_the_rest_outlast_a_crash(tmp_path):
    settings = {"learner": "auto", "stream": {"task": "regression", "offset": "old"}}
    events = [{"id": it, "features": {"old": 1e200 if it == 40 else it}} for it in range(80)]
    store = open_store(tmp_path, **settings)
    replies = send(store, events, 80)
    assert "The offset 'old' is" in str(replies.pop(40))
    assert [it["value"] for it in replies] == [*range(40), *range(41, 80)]
    crash(store)
    with open_store(tmp_path, **settings) as store:
        assert store.stats("")["rows"] == 79

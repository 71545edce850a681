"""Names, and adding, promoting and dropping challengers by route and by flag."""

import asyncio
import os
import shutil
import signal
import sqlite3
import time
from contextlib import contextmanager
from itertools import count

import httpx
import jsonschema
import pytest

from belated.core.errors import ConfigError
from belated.live import challengers
from belated.live.backup import back_up, read_model
from belated.live.challengers import MAX_CHALLENGERS, Addition, Promotion, Removal
from belated.live.http.app import App
from belated.live.journal.tables import Journal
from belated.live.options import Options
from belated.live.rewind import rewind
from belated.live.store import Store
from tests.compatibility.samples import STORED
from tests.live.feeding import (
    crash,
    interleaved,
    labelled,
    model_stats,
    open_store,
    probabilities,
    send,
    uninterrupted,
)

SLOW = "dogd:step=0.0001"


def call(store, path, body=None, status=200, token=None):
    """The reply, which must fit the OpenAPI document."""

    async def ask():
        transport = httpx.ASGITransport(App(store, token, max_queue=1000))
        async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as http:
            reply = await (http.get(path) if body is None else http.post(path, json=body))
            return reply, (await http.get("/openapi.json")).json()

    reply, document = asyncio.run(ask())
    assert reply.status_code == status, reply.text
    if path == "/metrics" or token:
        return reply.text
    (operation,) = document["paths"][path.partition("?")[0]].values()
    schema = operation["responses"][str(status)]["content"]["application/json"]["schema"]
    jsonschema.validate(reply.json(), schema | {"components": document["components"]})
    return reply.json()


def names(store):
    stats = store.stats()
    return [stats["service"]["champion"], *stats["challengers"]]


def test_names_tell_models_of_one_learner_apart(tmp_path):
    flags = {"learner": "prod=dogd", "challengers": ["twin=DOGD", SLOW, f"slow.v2={SLOW}"]}
    with open_store(tmp_path, **flags) as store:
        send(store, labelled(50))
        assert names(store) == ["prod", "twin", SLOW, "slow.v2"]
        assert store.stats()["challengers"]["slow.v2"]["learner"] == SLOW
        metrics = call(store, "/metrics")
    assert 'rows_total{key="",learner="prod",role="champion"} 50.0' in metrics
    assert 'rows_total{key="",learner="slow.v2",role="challenger"} 50.0' in metrics
    assert read_model(tmp_path, learner="slow.v2").learner == SLOW
    for wrong, problem in (
        ({"challengers": ["twin=lach"]}, "'twin' is dogd, not lach"),
        ({"challengers": ["auto=dogd"]}, "cannot name a model"),
        ({"challengers": ["<b>=dogd"]}, "cannot name a model"),
        ({"learner": "twn"}, "named: prod, twin, slow.v2"),
        ({"drop_challengers": ["prod"]}, "also to answer"),
    ):
        with pytest.raises(ConfigError, match=problem):
            open_store(tmp_path, **{"learner": None} | wrong)
    for _ in range(2):
        with open_store(tmp_path, learner="twin", drop_challengers=["prod", SLOW]) as store:
            assert names(store) == ["twin", "slow.v2"]


def test_promotion_needs_evidence_or_force(tmp_path):
    events = labelled(2000)
    with open_store(tmp_path, learner=SLOW) as store:
        send(store, events[:500], 200)
        for _ in range(2):  # a retry changes nothing
            added = call(store, "/v1/models/add", {"learner": "dogd", "name": "new"})
        assert (added["champion"], added["challengers"]) == (SLOW, ["new"])
        send(store, events[500:600], 200)
        assert (
            "Too early to tell" in call(store, "/v1/models/promote", {"name": "new"}, 409)["error"]
        )
        send(store, events[600:], 200)
        _, new = call(store, "/v1/models")["models"]
        assert (new["since"], new["comparison"]["verdict"]) == (500, "better")
        assert (
            new["comparison"]["low"] < new["comparison"]["difference"] < new["comparison"]["high"]
        )
        for _ in range(2):
            assert call(store, "/v1/models/promote", {"name": "new"})["champion"] == "new"
        back = {"name": "DOGD: step=1e-4"}
        assert "is worse than new" in call(store, "/v1/models/promote", back, 409)["error"]
        assert "forced" in call(store, "/v1/models/promote", back | {"force": True})["message"]
        for _ in range(2):
            assert call(store, "/v1/models/drop", {"name": "new"})["challengers"] == []
        changes = call(store, "/v1/models?key=")["changes"]
        assert [it["action"] for it in changes] == ["add", "promote", "promote", "drop"]


def test_what_the_routes_refuse(tmp_path):
    with open_store(tmp_path, challengers=["old=dogd"]) as store:
        before = store.settings
        for route, body, status, problem in (
            ("add", {"learner": "nonsense"}, 422, "no learner"),
            ("add", {"learner": "dogd", "name": "a b"}, 422, "cannot name"),
            ("add", {"learner": "dogd", "nam": "a"}, 422, "unknown field"),
            ("add", {"learner": "x" * 2000}, 422, "length"),
            ("add", {"learner": SLOW, "name": "old"}, 409, "another name"),
            ("promote", {"name": "nobody"}, 404, "dogd, old"),
            ("promote", {"name": "old", "force": "yes"}, 422, "bool"),
            ("drop", {"name": "nobody"}, 404, "dogd, old"),
            ("drop", {"name": "dogd"}, 409, "Promote another"),
        ):
            assert problem in call(store, f"/v1/models/{route}", body, status)["error"]
            call(store, f"/v1/models/{route}", body, 401, token="secret")
        call(store, "/v1/models", status=401, token="secret")
        call(store, "/v1/models?key=none", status=404)
        assert store.settings is before
        for number in range(MAX_CHALLENGERS - 1):
            challengers.add(store, Addition("dogd", f"n{number}"))
        assert "limit is 8" in call(store, "/v1/models/add", {"learner": SLOW}, 409)["error"]


def test_a_learner_that_does_not_suit_the_folder_is_refused(timer, tmp_path):
    with open_store(tmp_path, learner=timer, stream={"task": "duration"}) as store:
        assert "cannot predict" in call(store, "/v1/models/add", {"learner": "dogd"}, 422)["error"]
        assert names(store) == [timer]


def test_a_change_that_the_disk_refuses_changes_nothing(tmp_path, monkeypatch):
    def full(*_):
        raise sqlite3.OperationalError("database or disk is full")

    with open_store(tmp_path, challengers=[SLOW]) as store:
        with monkeypatch.context() as patch:
            patch.setattr(Journal, "put_settings", full)
            call(store, "/v1/models/promote", {"name": SLOW, "force": True}, 503)
        assert names(store) == ["dogd", SLOW]
        assert call(store, "/v1/models/promote", {"name": SLOW, "force": True})["champion"] == SLOW


@pytest.mark.parametrize("total_memory", [None, 1])
def test_changes_hold_for_all_keys_through_paging_a_crash_and_a_backup(tmp_path, total_memory):
    state, how = tmp_path / "state", {"total_memory": total_memory, "snapshot_every": 150}
    events = interleaved(*(labelled(200, seed, key=str(seed)) for seed in range(3)))
    store = open_store(state, **how)
    replies = send(store, events[:300])
    challengers.add(store, Addition("lach", "new"))
    replies += send(store, events[300:600])
    challengers.promote(store, Promotion("new", force=True))
    replies += send(store, events[600:750])
    challengers.drop(store, Removal("dogd"))
    back_up(state, tmp_path / "copy")
    crash(store)
    old, (new, models) = uninterrupted(events)[0], uninterrupted(events[300:], learner="lach")
    for folder in (state, tmp_path / "copy"):
        with open_store(folder, **how) as store:
            assert probabilities(replies + send(store, events[750:])) == old[:600] + new[300:]
            assert {key: model_stats(store.stats(key)) for key in models} == {
                key: model.stats() for key, model in models.items()
            }


def test_each_key_has_its_verdict_and_a_promotion_weighs_them_together(tmp_path):
    """The key "flat" has nothing to learn, so there the quick learner only chases noise."""
    with open_store(tmp_path, learner=SLOW, total_memory=1) as store:
        send(store, labelled(10, key="idle"))
        challengers.add(store, Addition("dogd:step=0.1", "quick"))
        for seed, (key, rows, slope) in enumerate(
            [("a", 400, 9), ("b", 3000, 9), ("flat", 900, 0)]
        ):
            send(store, labelled(rows, seed, slope, key=key), 500)
        by_key = {key: store.compare(key)["quick"] for key in ("a", "b", "flat", "idle")}
        assert [it.verdict for it in by_key.values()] == [
            "too_early",
            "better",
            "worse",
            "too_early",
        ]
        together = store.compare(None)["quick"]
        assert (together.keys, together.rows) == (3, sum(it.rows for it in by_key.values()))
        message = challengers.promote(store, Promotion("quick")).message
        assert "It is worse for the key 'flat'. It has had no event for 1 of 4 keys" in message
        assert {store.stats(key)["learner"] for key in by_key} == {"dogd:step=0.1"}


def test_old_flags_do_not_undo_the_routes(tmp_path, caplog):
    flags = {"challengers": ["new=lach", SLOW], "drop_challengers": ["ff"]}
    with open_store(tmp_path, **flags) as store:
        send(store, labelled(20))
        challengers.promote(store, Promotion("new", force=True))
        challengers.drop(store, Removal(SLOW))
        challengers.add(store, Addition("dogd:step=0.1"))
    Store(Options(tmp_path)).close()  # a start without flags does not make them new
    caplog.clear()
    with open_store(tmp_path, **flags) as store:
        assert names(store) == ["new", "dogd", "dogd:step=0.1"]
    assert "--learner dogd is passed over, since new was made the champion" in caplog.text
    assert f"--challenger {SLOW} is passed over" in caplog.text
    caplog.clear()
    open_store(tmp_path, learner="new").close()
    assert caplog.text == ""
    with open_store(tmp_path, drop_challengers=["dogd:step=0.1"]) as store:
        assert names(store) == ["dogd", "new"]
        challengers.add(store, Addition("dogd:step=0.1"))
    with open_store(tmp_path, drop_challengers=["dogd:step=0.1"]) as store:
        assert names(store) == ["dogd", "new", "dogd:step=0.1"]


def test_the_flag_still_promotes_and_warns_with_the_evidence(tmp_path, caplog):
    with open_store(tmp_path, challengers=[SLOW]) as store:
        send(store, labelled(900), 200)
        evidence = store.compare(None)[SLOW].message
    with open_store(tmp_path, learner=SLOW, drop_challengers=["dogd"]) as store:
        assert names(store) == [SLOW]
    assert "is worse than dogd" in evidence
    assert f"--learner promotes {SLOW}, whatever the evidence. {evidence}" in caplog.text


def test_a_rewind_takes_back_later_promotions(tmp_path):
    events, moments = labelled(900), []
    with open_store(tmp_path, challengers=[SLOW], snapshot_every=300) as store:
        send(store, events[:1400], 200)
        before = store.compare("")
        moments.append(time.time())
        send(store, events[1400:], 200)
        challengers.promote(store, Promotion(SLOW, force=True))
        moments.append(time.time())
        challengers.add(store, Addition("lach"))
        challengers.promote(store, Promotion("lach", force=True))
    assert rewind(tmp_path, moments[1]).champion.startswith(f"{SLOW} answers again")
    assert rewind(tmp_path, moments[0]).champion.startswith("dogd answers again")
    with Store(Options(tmp_path)) as store:
        assert names(store) == ["dogd", SLOW, "lach"]
        assert store.compare("")[SLOW] == before[SLOW]
        challengers.promote(store, Promotion("lach", force=True))
        challengers.drop(store, Removal("dogd"))
    assert "lach still answers" in rewind(tmp_path, moments[0]).champion


@pytest.mark.filterwarnings("ignore::belated.BudgetWarning")
def test_a_folder_of_format_1_takes_part(tmp_path):
    state = shutil.copytree(STORED / "journal-1-snapshots-1" / "state", tmp_path / "state")
    with Store(Options(state)) as store:
        champion, challenger = names(store)
        assert store.compare(None)[challenger].verdict == "too_early"
        challengers.promote(store, Promotion(challenger, force=True))
    with Store(Options(state)) as store:
        assert names(store) == [challenger, champion]


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_kill_at_any_step_of_a_promotion_leaves_one_champion(tmp_path):
    events, flags = labelled(60), {"challengers": ["new=lach"]}
    with open_store(tmp_path / "start", **flags) as store:
        send(store, events[:60])
    answers = {"dogd": uninterrupted(events), "new": uninterrupted(events, learner="lach")}
    champions = []
    for step in count():
        state = shutil.copytree(tmp_path / "start", tmp_path / str(step))
        with _in_a_child() as child:
            if not child:
                store, steps = open_store(state, **flags), count()

                def passes(*_, steps=steps, step=step):
                    if next(steps) == step:
                        os.kill(os.getpid(), signal.SIGKILL)

                store._journal._db.set_trace_callback(passes)  # before each statement
                store._cache._measure = passes  # as the models in memory change places
                challengers.promote(store, Promotion("new", force=True))
        if not os.WIFSIGNALED(status := os.waitpid(child, 0)[1]):
            break
        with open_store(state, **flags) as store:
            champion, _ = names(store)
            assert probabilities(send(store, events[60:])) == answers[champion][0][60:]
        champions.append(champion)
    assert (status, champions) == (0, ["dogd", "dogd", "dogd", "new"])


@contextmanager
def _in_a_child():
    """Gives the child's id; and in the child, which ends with the block, 0."""
    child, code = os.fork(), 1
    try:
        yield child
        code = 0
    finally:
        if not child:
            os._exit(code)

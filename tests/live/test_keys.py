"""Many keys, challengers, and what a restart may change."""

import gc
import weakref

import pytest

import belated
from belated.core.errors import ConfigError
from belated.engine.engine import Engine
from belated.learners.registry import LEARNERS, parse_learner
from belated.live.backup import read_model
from belated.live.journal.settings import Member
from belated.live.models.model_set import ModelSet
from belated.live.options import Options
from belated.live.store import Store
from tests.live.feeding import (
    SMALL,
    crash,
    interleaved,
    model_stats,
    open_store,
    probabilities,
    raw,
    send,
    stream,
    uninterrupted,
)


def test_paging_changes_no_answer_and_keeps_to_the_budget(tmp_path):
    events = interleaved(*(stream(key, key=f"k{key}") for key in range(5)))
    with open_store(tmp_path / "measure") as store:
        send(store, stream())
        store.maintain()
        budget = int(2.5 * store.summary()["used_bytes"])
    with open_store(tmp_path / "state", total_memory=budget, snapshot_every=300) as store:
        replies = []
        for at in range(0, len(events), 150):
            replies += send(store, events[at : at + 150], size=150)
            store.maintain()
            assert store.summary()["used_bytes"] <= budget
        assert store.summary()["keys_in_memory"] == 2
        assert probabilities(replies) == uninterrupted(events)[0]


def test_maintenance_measures_a_few_keys_at_a_time_and_all_in_turn(tmp_path, monkeypatch):
    measured, bytes_held = [], ModelSet.bytes_held
    monkeypatch.setattr("belated.live.models.cache._MEASURED_AT_ONCE", 2)
    with open_store(tmp_path) as store:
        send(store, [{"key": key, "id": 1, "label": "a"} for key in range(6)])
        monkeypatch.setattr(
            ModelSet, "bytes_held", lambda it: measured.append(it) or bytes_held(it)
        )
        for row in range(3):
            store.maintain()
            send(store, [{"key": 0, "id": row, "features": {}}])
        assert len(measured) == len({*measured}) == 6


def test_only_an_accepted_event_makes_a_key_up_to_the_limit(tmp_path):
    with open_store(tmp_path, max_keys=2) as store:
        assert store.stats("read") is None
        assert not store.predict(b'{"key": "asked", "features": {}}').is_refused
        events = [{"key": "refused", "id": 1, "label": 0.5}]
        events += [
            {"key": key, "id": at, "label": "a"} for at, key in enumerate([7, "b", "c", "7"])
        ]
        outcomes = store.write(raw(events))
        assert [outcome.is_refused for outcome in outcomes] == [True, False, False, True, False]
        assert "limit of 2 keys" in outcomes[3].reason
        assert [entry["key"] for entry in store.list_keys()] == ["7", "b"]
        assert store.stats("7")["rows"] == 2


def test_a_key_is_never_a_path(tmp_path):
    keys = ["../out", str(tmp_path / "absolute"), "a\0b", "a", "A", "'; --", "é"]
    state = tmp_path / "state"
    with open_store(state) as store:
        send(store, [{"key": key, "id": 1, "label": key} for key in keys])
    assert [*tmp_path.iterdir()] == [state]
    assert {file.name.split("-")[0] for file in (state / "snapshots").iterdir()} == set("1234567")
    assert [read_model(state, key).classes for key in keys] == [[key] for key in keys]


def test_a_challenger_joins_is_promoted_and_the_old_champion_retires(tmp_path):
    events = stream()
    champion, late = uninterrupted(events), uninterrupted(events[100:], learner="lach")
    store = open_store(tmp_path, snapshot_every=40)
    replies = send(store, events[:100])
    crash(store)
    store = open_store(tmp_path, challengers=["LACH"])
    replies += send(store, events[100:150])
    crash(store)
    with open_store(tmp_path, learner=None) as store:
        replies += send(store, events[150:200])
        assert store.summary()["learners_since"] == {"dogd": 0, "lach": 100}
    with open_store(tmp_path, learner="lach") as store:
        replies += send(store, events[200:])
        assert probabilities(replies) == champion[0][:200] + late[0][100:]
        assert store.stats()["challengers"] == {"dogd": champion[1][""].stats()}
        assert read_model(tmp_path, learner="dogd").stats() == champion[1][""].stats()
    for _ in range(2):
        with open_store(tmp_path, learner=None, drop_challengers=["dogd"]) as store:
            assert store.stats()["challengers"] == {}
            assert model_stats(store.stats()) == late[1][""].stats()


@pytest.mark.filterwarnings("ignore::belated.BudgetWarning")
def test_what_only_a_challenger_cannot_take_is_still_answered(tmp_path, caplog):
    events = [{"id": label, "label": label} for label in range(100)]
    with open_store(tmp_path, challengers=["auto"], memory="300KB") as store:
        taken = sum(not outcome.is_refused for outcome in store.write(raw(events)))
        stats = store.stats()
    assert len(stats["challengers"]["auto"]["classes"]) < len(stats["classes"]) == taken
    assert caplog.text.count("skips what it cannot take") == 1


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({"learner": "lach"}, "as a --challenger first"),
        ({"timeout": "2d"}, "--timeout differs"),
        ({"default_label": "b"}, "--default-label differs"),
        ({"seed": 1}, "--seed differs"),
        ({"count_rows": True}, "--count-rows differs"),
        ({"challengers": ["dogd"]}, "both --learner and --challenger"),
        ({"drop_challengers": ["dogd"]}, "also to answer"),
        ({"challengers": ["lach", "nonsense"]}, "no learner 'nonsense'"),
        ({"memory": "1KB"}, "at least"),
        ({"max_keys": 0}, "--max-keys is 0"),
    ],
)
def test_a_setting_that_cannot_change_is_refused_and_nothing_is_lost(tmp_path, change, problem):
    with open_store(tmp_path, timeout="1d", default_label="a") as store:
        send(store, stream(rows=10))
        settings, stats = store.settings, model_stats(store.stats())
    with pytest.raises(ConfigError, match=problem):
        open_store(tmp_path, **change)
    with Store(Options(tmp_path, timeout=86400)) as store:
        assert (store.settings, model_stats(store.stats())) == (settings, stats)


@pytest.mark.parametrize("name", LEARNERS)
def test_a_folder_spells_out_every_option_of_a_learner(name):
    spec = parse_learner(name)
    in_full = Member.of(1, spec).in_full
    assert (parse_learner(in_full), in_full.count("=")) == (spec, len(spec.options()))


def test_a_folder_without_models_takes_any_settings(tmp_path):
    open_store(tmp_path, timeout=5).close()
    with open_store(tmp_path, learner="lach", timeout="1m", default_label="0") as store:
        stats = store.stats()
    assert (stats["learner"], stats["challengers"]) == ("lach", {})
    assert (stats["timeout"], stats["default_label"]) == (60, 0)


@pytest.mark.filterwarnings("ignore::belated.BudgetWarning")
def test_a_new_memory_budget_applies_at_the_same_event_after_a_crash(tmp_path):
    events = stream(rows=300)
    store = open_store(tmp_path)
    send(store, events[:400])
    crash(store)
    store = open_store(tmp_path, memory="40KB")
    send(store, events[400:])
    stats = model_stats(store.stats())
    assert (stats["memory"], stats["spill"]["bytes"] > 0, stats["evicted"]) == (40_000, True, 0)
    crash(store)
    assert read_model(tmp_path).stats() == stats


def test_a_folder_starts_from_a_saved_model_once(tmp_path):
    events, saved, state = stream(), tmp_path / "m.belated", tmp_path / "state"
    answers, models = uninterrupted(events, timeout=50)
    uninterrupted(events[:100], timeout=50)[1][""].save(saved)
    with pytest.raises(ConfigError, match="--timeout differs"):
        Store(Options(state, models=[saved], timeout=9))
    store = Store(Options(state, models=[saved]))
    replies = send(store, events[100:200])
    crash(store)
    next((state / "snapshots").iterdir()).unlink()
    with Store(Options(state, models=[saved])) as store:
        assert probabilities(replies + send(store, events[200:])) == answers[100:]
        send(store, [{"key": "new", "id": 1, "label": "a"}])
        assert (store.stats("new")["rows"], store.stats("new")["timeout"]) == (1, 50)
    assert read_model(state).stats() == models[""].stats()
    belated.Model(**SMALL).save(saved)
    with pytest.raises(ConfigError, match="did not start from"):
        Store(Options(state, models=[saved]))


def test_challengers_may_start_from_the_same_backtest(tmp_path):
    events, paths = stream(), [tmp_path / name for name in ("dogd", "lach", "other")]
    for path in paths[:2]:
        uninterrupted(events[:100], learner=path.name)[1][""].save(path)
    uninterrupted(events[:100], learner="lach", timeout=5)[1][""].save(paths[2])
    for wrong, problem in ((paths[::2], "differ in their timeout"), (paths[:1] * 2, "Keep one")):
        with pytest.raises(ConfigError, match=problem):
            Store(Options(tmp_path / "state", models=wrong))
    for part in (events[100:200], events[200:]):
        with Store(Options(tmp_path / "state", models=paths[:2])) as store:
            send(store, part)
            challengers = store.stats()["challengers"]
    assert challengers == {"lach": uninterrupted(events, learner="lach")[1][""].stats()}


def test_a_challenger_may_need_more_memory_than_a_key_began_with(tmp_path):
    events = stream(rows=20)
    with open_store(tmp_path, memory="40KB") as store:
        send(store, events[:10])
    store = open_store(tmp_path, memory="2MB", challengers=["auto"])
    send(store, events[10:])
    crash(store)
    with open_store(tmp_path, memory="3MB") as store:
        expected = uninterrupted(events[10:], learner="auto")[1][""].stats()
        assert store.stats()["challengers"] == {"auto": expected}


def test_a_fault_in_a_challenger_costs_no_answer_and_no_recovery(tmp_path, monkeypatch, caplog):
    label, events = Engine.label, stream(rows=20)
    monkeypatch.setattr("belated.live.models.startup._warm_up", lambda engine: None)

    def faulty(engine, *arguments):
        if engine.settings.learner.name == "lach":
            raise ZeroDivisionError("division by zero")
        label(engine, *arguments)

    answers, models = uninterrupted(events)
    store = open_store(tmp_path, challengers=["lach"])
    monkeypatch.setattr(Engine, "label", faulty)
    assert probabilities(send(store, events)) == answers
    assert "lach skips what it cannot take: division by zero" in caplog.text
    crash(store)
    with open_store(tmp_path) as store:
        assert model_stats(store.stats()) == models[""].stats()


def test_keys_that_are_paged_out_within_each_group_get_snapshots_too(tmp_path, monkeypatch):
    monkeypatch.setattr("belated.live.models.cache._WORTH_A_SNAPSHOT", 20)
    events = interleaved(*(stream(key, key=key) for key in range(3)))
    with open_store(tmp_path, total_memory=1) as store:
        assert probabilities(send(store, events, size=30)) == uninterrupted(events)[0]
        assert store.summary()["journal_backlog"] <= 3 * 40 < len(events) / 4


@pytest.mark.parametrize("learner", ["auto", "lach", "sf2el"])
def test_a_paged_out_key_frees_its_memory_without_the_garbage_collector(tmp_path, learner):
    with open_store(tmp_path, learner=learner, total_memory=1) as store:
        send(store, stream(rows=10, key="idle"))
        (models,) = store._cache.resident.values()
        parts = [*map(weakref.ref, models.champion.pipeline.parts.values())]
        del models
        gc.disable()
        try:
            send(store, stream(rows=10, key="busy"))
            assert [part() for part in parts] == [None] * len(parts) != []
        finally:
            gc.enable()

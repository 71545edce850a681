"""A state folder whose models keep pending rows on disk."""

import errno
import json
import os
import shutil
import subprocess
import sys
import time
from collections import namedtuple
from functools import cache, partial
from pathlib import Path

import pytest
from prometheus_client import generate_latest

import belated
from belated.cli.saved import read_saved
from belated.core.errors import ConfigError, SpillError
from belated.engine.model import engine_of
from belated.engine.settings import SpillSettings
from belated.engine.spill import store as stores
from belated.live import challengers, metrics
from belated.live.backup import back_up, export_model, read_model, reading
from belated.live.errors import SpillUnusable, StateError, TransientError, Unwritable
from belated.live.ingest.events import Envelope
from belated.live.journal.records import spilled_bytes
from belated.live.options import Options
from belated.live.rewind import reach_of, rewind
from belated.live.store import Store
from tests.live import feeding
from tests.live.feeding import crash, labelled, model_stats, probabilities, raw, send
from tests.live.test_durations import call

pytestmark = pytest.mark.filterwarnings("ignore::belated.BudgetWarning")
TIGHT = {"learner": "dogd", "memory": "200KB"}
EVENTS = labelled(4000, waits={"yes": 1500, "no": 2000})
HALF = 3000  # by then most pending rows are on disk, and some labels have come
open_store = partial(feeding.open_store, **TIGHT)


def feed(model, events):
    return [
        model.label(it["id"], it["label"], it["time"])
        if "label" in it
        else model.observe(it["id"], it["features"], it["time"]).proba
        for it in events
    ]


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    """The answers and the stats of a model that spills, after so many events."""

    @cache
    def after(count=None, learner="dogd"):
        model = belated.Model(learner, TIGHT["memory"], spill=tmp_path_factory.mktemp("rows"))
        answers, stats = feed(model, EVENTS[:count]), model.stats()
        assert (stats["spill"]["pending"] > 1000, stats["evicted"]) == (True, 0)
        return answers, stats

    return after


def answers(store, events, size=500):
    return probabilities(send(store, events, size))


def assert_goes_on(store, plain, start=HALF):
    assert answers(store, EVENTS[start:]) == plain()[0][start:]
    assert model_stats(store.stats()) == plain()[1]


def in_runs(state, *stops, **options):
    for start, stop in zip((0, *stops), stops, strict=False):
        with open_store(state, **options) as store:
            send(store, EVENTS[start:stop], 500)


def generations(state):
    with reading(state) as (_, journal):
        return journal.records()[0].generations


def newest_table(state):
    *older, newest = generations(state)
    own = newest.rows_files.difference(*(it.rows_files for it in older))
    return (
        state
        / "snapshots"
        / max((it for it in own if "sst" in it.role), key=lambda it: it.size).name
    )


def assert_tidy(state):
    with reading(state) as (folder, journal):
        needed = {file.name for record in journal.records() for file in record.files}
    assert {it.name for it in folder.snapshots.iterdir()} == needed
    assert not [*state.glob("spill/rows-*")]


def flip(path):
    with path.open("r+b") as file:
        file.seek(path.stat().st_size // 3)
        file.write(b"\xff\x00" * 8)


def patiently(store, events):
    """As a consumer sends them. It gives the answers, and the errors on the way."""
    found, errors, deadline = [], [], time.monotonic() + 20
    while len(found) < len(events):
        group = raw(events[len(found) : len(found) + 500])
        try:
            outcomes = store.write(group, None, [Envelope("")] * len(group))
            found += probabilities(json.loads(it.body) for it in outcomes)
        except TransientError as error:
            errors.append(str(error))
        assert time.monotonic() < deadline, errors[-1:]
    return found, errors


@pytest.mark.parametrize(
    ("learner", "how"),
    [("auto", {"snapshot_every": 700}), ("dogd", {}), ("dogd", {"total_memory": 1})],
)
def test_a_new_folder_spills_and_equals_a_model_across_crashes_and_paging(
    tmp_path, plain, learner, how
):
    state, found = tmp_path / "state", []
    for start in range(0, len(EVENTS), 1500):
        store = open_store(state, learner=learner, challengers=["lach"], **how)
        for at in range(start, start + 1500, 500):
            found += answers(store, EVENTS[at : at + 500], 170)
            send(store, [{"id": at, "features": {}, "key": "other"}])
        assert "total_memory" not in how or not [*state.glob("spill/rows-*")]
        crash(store)
        (state / "spill" / f"rows-{'0' * 32}.tmp").mkdir()
        (state / "snapshots" / "1-5-1-0123abcd-0.rows").touch()
        state = state.rename(tmp_path / f"moved-{start}")
    with open_store(state, learner=learner) as store:
        assert (found, model_stats(store.stats())) == plain(None, learner)
        assert store.stats()["challengers"]["lach"] == plain(None, "lach")[1]
    assert_tidy(state)


def test_an_existing_folder_spills_only_from_when_it_is_asked(tmp_path):
    state, model = tmp_path / "state", belated.Model(**TIGHT)
    steps = [
        ({"no_spill": True}, None),
        ({}, None),
        ({"spill": tmp_path / "fast"}, 10**11),
        ({"spill_limit": "90KB"}, 90_000),
        ({}, 90_000),
    ]
    for at, (flags, limit) in enumerate(steps):
        events, store = EVENTS[900 * at : 900 * (at + 1)], open_store(state, **flags)
        if limit:
            engine_of(model).spill_to(SpillSettings(str(tmp_path / "rows"), limit))
        assert answers(store, events) == feed(model, events)
        assert bool([*tmp_path.glob("fast/rows-*")]) == ("spill" in flags)
        crash(store)
        assert read_model(state).stats() == model.stats()
        assert (model.stats()["spill"] or {}).get("limit") == limit
    assert model.stats()["evicted"] > 0
    with pytest.raises(ConfigError, match="spill already"):
        open_store(state, no_spill=True)
    with pytest.raises(ConfigError, match="contradicts"):
        open_store(tmp_path / "new", no_spill=True, spill_limit="1GB")


def test_a_folder_of_format_1_spills_only_when_asked(tmp_path):
    (old,) = Path(__file__).parents[1].glob("compatibility/**/journal-1-*/state")
    state = shutil.copytree(old, tmp_path / "state")
    for asked in (None, 10**9):
        with Store(Options(state, spill_limit=asked)) as store:
            assert (store.settings.spill_limit, (state / "spill").exists()) == (asked, bool(asked))


@pytest.mark.parametrize("can_link", [True, False])
def test_a_snapshot_stores_only_the_new_tables(tmp_path, plain, monkeypatch, can_link):
    def refuse(*_, **__):
        raise OSError(errno.EXDEV, "Invalid cross-device link")

    if not can_link:
        monkeypatch.setattr(os, "link", refuse)
    in_runs(tmp_path, HALF)
    table = newest_table(tmp_path)
    with open_store(tmp_path) as store:
        assert (table.stat().st_nlink > 1) == can_link
        send(store, EVENTS[HALF : HALF + 10])
    older, newer = generations(tmp_path)
    assert table.name in {it.name for it in newer.rows_files}
    assert sum(it.size for it in newer.rows_files - older.rows_files) < table.stat().st_size / 3
    with open_store(tmp_path) as store:
        assert store.summary()["spill_bytes"] == spilled_bytes([older, newer])
        assert_goes_on(store, plain, HALF + 10)


def test_a_saved_model_brings_its_rows(tmp_path, plain):
    model = belated.Model(**TIGHT, spill=tmp_path / "rows")
    feed(model, EVENTS[:HALF]), model.save(tmp_path / "model")
    del model
    shutil.rmtree(tmp_path / "rows")
    for _ in range(2):
        crash(open_store(tmp_path / "state", models=[tmp_path / "model"]))
    with open_store(tmp_path / "state") as store:
        assert_goes_on(store, plain)
    assert_tidy(tmp_path / "state")


def test_an_export_and_a_backup_of_a_running_service_are_whole(tmp_path, plain):
    state = tmp_path / "state"
    in_runs(state, 2000, 2500)
    with open_store(state) as store:
        send(store, EVENTS[2500:HALF])
        export_model(state, tmp_path / "model", "", None), back_up(state, tmp_path / "copy")
        read = read_saved(state)
        assert_goes_on(store, plain)
    shutil.rmtree(state)
    assert {it.name for it in tmp_path.iterdir()} == {"model", "copy"}
    for model in (belated.load(tmp_path / "model"), read):
        assert (feed(model, EVENTS[HALF:]), model.stats()) == (plain()[0][HALF:], plain()[1])
    with open_store(tmp_path / "copy") as store:
        assert_goes_on(store, plain)


@pytest.mark.parametrize("has_burst", [False, True])
def test_a_file_is_inspected_without_its_rows_unless_held_labels_need_them(tmp_path, has_burst):
    model = belated.Model("auto", "200KB", timeout=2500, spill=tmp_path / "rows")
    feed(model, EVENTS[: HALF + 1]), model.observe("last", {"a": 0}, 2600)
    for row in reversed(range(1500, 1500 + 400 * has_burst)):
        model.label(row, "yes", 2600)
    model.save(tmp_path / "model")
    read = read_saved(tmp_path / "model")
    assert (read.predict({"a": 1}), read.stats()) == (model.predict({"a": 1}), model.stats())
    assert bool(engine_of(read).pipeline.spill.room_needed()) == has_burst


def test_a_rewind_takes_the_rows_back(tmp_path, plain, monkeypatch):
    for now, events in enumerate((EVENTS[:2000], EVENTS[2000:HALF], EVENTS[HALF:])):
        monkeypatch.setattr(time, "time", lambda now=now: 1.8e9 + now)
        store = open_store(tmp_path, spill_limit="50KB" if now == 2 else None, rewind_window="1d")
        send(store, events, 500)
        crash(store) if now else store.close()
    rewind(tmp_path, 1.8e9 + 1.5)
    assert read_model(tmp_path).stats() == plain(HALF)[1]
    assert_tidy(tmp_path)
    with open_store(tmp_path, spill_limit="100GB") as store:
        assert_goes_on(store, plain)


def test_history_holds_back_no_more_than_the_spill_limit(tmp_path):
    for limit in (10**9, 30_000):
        state = tmp_path / str(limit)
        in_runs(state, *range(2000, len(EVENTS), 400), spill_limit=limit)
        kept = generations(state)
        held_back = spilled_bytes(kept) - spilled_bytes(kept[-2:])
        assert (held_back <= 30_000) == (limit == 30_000) != reach_of(state).is_whole
        assert_tidy(state)


def test_a_dropped_challengers_rows_go(tmp_path):
    in_runs(tmp_path, HALF, challengers=["lach"])
    with open_store(tmp_path) as store:
        before = store.summary()["spill_bytes"]
        challengers.drop(store, challengers.Removal("lach"))
        store.maintain()
        assert len([*tmp_path.glob("spill/rows-*")]) == 1
        assert 0 < store.summary()["spill_bytes"] < 0.7 * before
    assert_tidy(tmp_path)


@pytest.mark.parametrize("damage", [flip, os.unlink, partial(os.truncate, length=100)])
def test_a_damaged_table_falls_back_on_an_older_generation(tmp_path, plain, damage):
    in_runs(tmp_path, 1000, HALF, rewind_window=0)
    damage(newest_table(tmp_path))
    with open_store(tmp_path) as store:
        assert patiently(store, EVENTS[HALF:])[0] == plain()[0][HALF:]
        assert store.summary()["snapshot_fallbacks"] == 1
    assert read_model(tmp_path).stats() == plain()[1]
    assert_tidy(tmp_path)


def test_without_a_sound_checkpoint_nothing_is_acknowledged(tmp_path, plain):
    state, events = tmp_path / "state", [it | {"key": "a"} for it in EVENTS]
    for part in (events[:2000], events[2000:HALF]):
        with open_store(state, rewind_window=0) as store:
            send(store, part, 500)
    (aside := tmp_path / "aside").mkdir()
    for file in [*state.glob("snapshots/*.rows")]:
        file.rename(aside / file.name)
    with pytest.raises(StateError, match="cannot restore the key 'a'"):
        back_up(state, tmp_path / "copy")
    with open_store(state) as store:
        (reply,) = call(store, ("/v1/events", events[HALF]))
        assert (reply.status_code, "from a backup" in reply.text) == (503, True)
        with pytest.raises(SpillUnusable):
            store.write(raw(events[HALF:][:1]), {"source": "9"}, [Envelope("")])
        assert (store.positions(), store.unsent()) == ({}, None)
        shutil.copytree(aside, state / "snapshots", dirs_exist_ok=True)
        assert patiently(store, events[HALF:])[0] == plain()[0][HALF:]


@pytest.mark.parametrize("start", [100, HALF])
def test_a_full_disk_refuses_events_until_it_has_room(tmp_path, plain, monkeypatch, start):
    """At the first overflow it is met in the middle of a group, and later beforehand."""
    with open_store(tmp_path) as store:
        send(store, EVENTS[:start], 500)
        before = model_stats(store.stats())
        with monkeypatch.context() as patch:
            patch.setattr(shutil, "disk_usage", lambda _: namedtuple("Usage", "free")(1_000_000))
            with pytest.raises(Unwritable):
                store.write(raw(EVENTS[start:]), {"source": "9"})
            asked = (
                ("/v1/events", EVENTS[start]),
                ("/v1/events", EVENTS[0]),
                ("/v1/predict", {"features": {}}),
            )
            refused, *answered = call(store, *asked)
            assert (refused.status_code, "Free some space" in refused.text) == (503, True)
            assert [it.status_code for it in answered] == [200, 200]
            assert (model_stats(store.stats()), store.positions()) == (before, {})
            assert (store.summary()["writable"], store.summary()["key_loads"]) == (
                False,
                start == 100,
            )
        store.maintain()
        assert store.summary()["writable"]
        assert_goes_on(store, plain, start)


@pytest.mark.parametrize("nth", [7, 14, 28, 49])
def test_a_failure_in_the_middle_of_a_group_applies_nothing(tmp_path, plain, monkeypatch, nth):
    """To the champion, to a challenger, or to a snapshot."""
    write, calls = stores.Store.write, []

    def fail_once(*arguments):
        calls.append(1)
        if len(calls) == nth:
            raise SpillError("Input/output error")
        write(*arguments)

    with open_store(tmp_path, challengers=["lach"], snapshot_every=2000) as store:
        send(store, EVENTS[:HALF], 500)
        with monkeypatch.context() as patch:
            patch.setattr(stores.Store, "write", fail_once)
            found, errors = patiently(store, EVENTS[HALF:])
        assert len(errors) + store.summary()["failed_snapshots"] == 1
        assert (found, model_stats(store.stats())) == (plain()[0][HALF:], plain()[1])
        assert store.stats()["challengers"]["lach"] == plain(None, "lach")[1]


def test_a_spill_folder_that_is_deleted_is_made_again(tmp_path, plain):
    with open_store(tmp_path, snapshot_every=1000) as store:
        send(store, EVENTS[:HALF], 500)
        store._snapshots.finish()
        shutil.rmtree(tmp_path / "spill")
        found, errors = patiently(store, EVENTS[HALF:])
        assert (found, model_stats(store.stats())) == (plain()[0][HALF:], plain()[1])
        assert ["send the same again" in it for it in errors] == [True]
    assert read_model(tmp_path).stats() == plain()[1]


def test_a_second_process_on_the_spill_folder_is_refused(tmp_path):
    command = [sys.executable, "-m", "belated", "run", "--state", tmp_path / "b", "--learner=dogd"]
    with open_store(tmp_path / "a", spill=tmp_path / "rows"):
        ended = subprocess.run(
            [*command, "--spill", tmp_path / "rows"], input="", capture_output=True, text=True
        )
    assert (ended.returncode, "in use by another process" in ended.stderr) == (2, True)


def test_prometheus_tells_what_is_kept_and_where(tmp_path):
    in_runs(tmp_path, HALF, spill_limit="60KB")
    with open_store(tmp_path) as store:
        registry, stats = metrics.registry(store), store.stats()
        labels = {"key": "", "learner": "dogd", "role": "champion"}
        names = ("kept_share", "bytes_for_all", "spilled", "spilled_bytes")
        found = [registry.get_sample_value(f"belated_model_{it}", labels) for it in names]
        assert b"belated_spill_limit_bytes 60000.0" in generate_latest(registry)
        on_disk = sum(it.stat().st_size for it in tmp_path.glob("snapshots/*.rows"))
        assert registry.get_sample_value("belated_spill_bytes") == on_disk
    spill = stats["spill"]
    assert found == [stats["kept_share"], stats["memory_for_all"], spill["pending"], spill["bytes"]]
    assert 0 < found[0] < 1 < min(found[1:])

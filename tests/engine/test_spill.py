"""Rows that wait on disk: they behave as those in memory do, and survive what a disk does."""

import copy
import gc
import os
import pickle
import re
import shutil
import subprocess
import sys
from collections import namedtuple

import numpy as np
import polars as pl
import pytest

import belated
from belated.core.errors import SpillError
from belated.engine.model import engine_of, model_of
from belated.engine.saving import freeze, from_snapshot
from belated.engine.spill import folder as folders
from belated.engine.spill.store import Store
from belated.learners.registry import LEARNERS
from tests.scripts import Event, as_events, awkward_script

pytestmark = pytest.mark.filterwarnings("ignore::belated.BudgetWarning")
COUNTS = (
    "rows pending pending_labels completed label_first merged repeats corrected defaulted expired"
)
TIGHT = "150KB"


def slow_script(seed, rows=1500):
    """The awkward events, with labels so late that several hundred rows wait."""
    script = awkward_script(seed, rows)
    late = [
        it._replace(
            time=it.time % 1e9 + (0 if isinstance(it.content, dict) or at % 7 == 0 else 500)
        )
        for at, it in enumerate(script)
    ]
    plain = [
        it._replace(
            content={k: v for k, v in it.content.items() if k[0] == "x"} | {"shop": str(it.id)[-1]}
        )
        if isinstance(it.content, dict)
        else it._replace(content=min(it.content, "c"))
        for it in late
    ]
    return sorted(plain, key=lambda it: it.time)


def applied(model, script):
    return [*engine_of(model).apply(as_events(script)).predictions()]


def one_by_one(model, script):
    answers = []
    for row, content, time in script:
        if isinstance(content, dict):
            answers.append(model.observe(row, content, time))
        else:
            model.label(row, content, time)
    return answers


def counts(model):
    stats = model.stats()
    return {name: stats[name] for name in [*COUNTS.split(), "confirmed", "evicted"]}


def files_in(folder):
    return [it for it in folder.rglob("*") if it.is_file() and it.name != "lock"]


CASES = {
    "plain": {},
    "time-out": {"timeout": 560},
    "default": {"timeout": 560, "default_label": "a"},
    "entities": {"timeout": 900, "entities": "shop", "within": [540], "memory": "600KB"},
}


@pytest.mark.parametrize(
    ("learner", "case"), [*(("auto", it) for it in CASES), ("dogd", "default"), ("lach", "plain")]
)
def test_events_count_as_with_room_for_all_however_they_are_batched_or_saved(
    learner, case, tmp_path
):
    script, settings = slow_script(1), {"learner": learner, "memory": TIGHT} | CASES[case]
    roomy = belated.Model(**settings | {"memory": "64MB"})
    batched, single = (belated.Model(**settings, spill=tmp_path / "rows") for _ in "ab")
    applied(roomy, script)
    answers, most = [], 0
    for start in range(0, len(script), 400):
        answers += one_by_one(single, script[start : start + 400])
        single.predict({"x0": 1.0}), single.predict_pending(start // 3) if learner == "auto" else 0
        single.save(tmp_path / "model")
        single, stats = belated.load(tmp_path / "model"), single.stats()
        most = max(most, stats["spill"]["pending"] if stats["spill"] else 0)
        assert stats["bytes"] <= stats["memory"]
    assert most > 200
    assert applied(batched, script) == answers
    assert batched.stats() == single.stats()
    expected = counts(roomy)
    # A few rows have shrunk to fingerprints, before the first was parked or since they expired.
    assert counts(single) == pytest.approx(expected, abs=3)
    assert (counts(single)["completed"], counts(single)["evicted"]) == (expected["completed"], 0)
    assert single.stats()["metrics"]["scored"] == pytest.approx(
        roomy.stats()["metrics"]["scored"], abs=5
    )


def filled(folder, learner="auto", rows=3000, **settings):
    """A model with most of its rows on disk, their features and their answers."""
    model = belated.Model(learner, **{"memory": "300KB"} | settings, spill=folder)
    x = np.random.default_rng(0).normal(size=(rows, 3))
    frame = pl.DataFrame(x, schema=[*"abc"]).with_columns(id=np.arange(rows), t=np.arange(rows))
    return model, frame, model.observe_many(frame, time="t")


def labels_of(frame, time=5000):
    return frame.select("id", label=pl.col("a") > 0, t=time)


@pytest.mark.parametrize("learner", LEARNERS)
def test_every_label_finds_its_features(learner, tmp_path):
    model, frame, _ = filled(tmp_path, learner, classes=[False, True])
    assert model.stats()["spill"]["pending"] > 1000
    model.label_many(labels_of(frame).sample(fraction=1, shuffle=True, seed=0), time="t")
    stats = model.stats()
    for row in range(3000, 3200):  # some learners train only as rows come
        model.observe(row, {}, 5000)
    assert (model.predict_many(frame.select(*"abc"))["prediction"] == (frame["a"] > 0)).mean() > 0.8
    assert (stats["completed"], stats["pending"], stats["metrics"]["scored"]) == (3000, 0, 3000)


def test_repeats_parts_corrections_and_censoring_are_known_on_disk(tmp_path):
    model = belated.Model(memory="200KB", spill=tmp_path)
    model.label("early", "yes", 0)
    for row in range(50):
        model.observe(-1 - row, {"a": row % 2}, 0), model.label(-1 - row, ["no", "yes"][row % 2], 0)
    answers = [model.observe(row, {"a": row / 2000}, 1 + row) for row in range(2000)]
    assert [model.observe(row, {"a": row / 2000}, 2001) for row in range(100)] == answers[:100]
    merged = model.observe(5, {"b": 1.0}, 2001)
    assert model.observe(5, {"a": 5 / 2000, "b": 1.0}, 2001) == merged
    assert model.predict_pending(6) is not None
    model.observe("early", {"a": 1.0}, 2001), model.censor(7, 2001), model.label(7, "no", 2001)
    for label in ("no", "no", "yes"):
        for row in range(100, 1100):
            model.label(row, label, 2002)
    stats = model.stats()
    found = [
        stats[it] for it in ("repeats", "merged", "corrected", "censored", "too_late", "pending")
    ]
    assert found == [1101, 1, 1000, 1, 1, 999]
    assert stats["completed"] == 1051
    assert model.predict_pending(100) is None


def test_a_row_on_disk_is_explained(tmp_path):
    model, frame, _ = filled(tmp_path)
    model.label_many(labels_of(frame).tail(1500), time="t")
    model.advance(5001)
    for row in frame.head(300).filter(pl.col("a").abs() > 1).to_dicts():
        given = model.explain({name: row[name] for name in "abc"}, top=1)
        assert model.explain_pending(row["id"], top=1) == [
            ("a", pytest.approx(given[0][1], rel=0.05))
        ]
    assert model.explain_pending(2999) is None


def test_a_sorted_file_of_labels_is_learned_in_the_order_of_its_rows(tmp_path):
    def after(*order):
        model, frame, _ = filled(tmp_path, classes=[False, True])
        model.label_many(labels_of(frame).sort(*order), time="t")
        held = model.predict({"a": 0.0}).proba[True]
        assert held == pytest.approx(model.observe("next", {"a": 0.0}, 5000).proba[True], abs=0.01)
        assert held == pytest.approx(0.5, abs=0.2)
        return held

    assert after("label", "id") == pytest.approx(after(~pl.col("label"), "id"), abs=0.1)


@pytest.mark.parametrize("default", [None, False])
def test_every_time_out_fires_and_the_space_is_given_back(default, tmp_path):
    model, _, _ = filled(tmp_path, "dogd", 40_000, timeout=50_000, default_label=default)
    model.save(tmp_path / "model"), (tmp_path / "model").unlink()
    full, counted = (
        sum(it.stat().st_size for it in files_in(tmp_path)),
        "defaulted" if default is False else "expired",
    )
    model.advance(60_000.5)
    assert model.stats()[counted] == 10_001
    for time in (100_000, 200_000, 300_000):
        model.advance(time)
    assert (model.stats()[counted], model.stats()["spill"]["bytes"]) == (40_000, 0)
    assert sum(it.stat().st_size for it in files_in(tmp_path)) < full / 4


def test_beyond_its_limit_the_disk_keeps_a_weighted_sample(tmp_path):
    model, frame, _ = filled(tmp_path, "dogd", 20_000, spill_limit="1MB", classes=[False, True])
    stats = model.stats()
    assert 0.8e6 < stats["spill"]["bytes"] < 1.1e6
    assert stats["pending"] / stats["kept_share"] == pytest.approx(20_000, rel=0.1)
    assert "The spill limit of 1MB is full" in stats["health"][0]["message"]
    model.label_many(labels_of(frame, 30_000), time="t")
    assert model.stats()["metrics"]["weight"] == pytest.approx(20_000, rel=0.1)


@pytest.mark.parametrize(("memory", "limit"), [("300KB", "1MB"), ("2MB", "100KB")])
def test_the_limit_that_is_advised_keeps_every_row(memory, limit, tmp_path):
    def stats(limit):
        return filled(tmp_path, "dogd", 20_000, memory=memory, spill_limit=limit)[0].stats()

    advised = re.search(r"takes about (\S+MB)", stats(limit)["health"][0]["message"])[1]
    after = stats(advised)
    assert after["evicted"] == 0
    assert after["spill"]["bytes"] > after["spill"]["limit"] / 2


def test_the_limit_holds_when_new_classes_lengthen_the_rows(tmp_path):
    model, frame, _ = filled(tmp_path, "dogd", 10_000, memory="2MB", spill_limit="20MB")
    model.label_many(frame.head(40).select("id", label="id", t=10_000), time="t")
    for start in (10_000, 20_000):
        model.observe_many(frame.with_columns(pl.col("id", "t") + start), time="t")
    written = sum(len(record) for _, record in engine_of(model).pipeline.spill.items())
    assert written < model.stats()["spill"]["bytes"] < 21e6


def test_amounts_and_durations_are_scored_from_disk(tmp_path):
    def metrics(task, **settings):
        model = belated.Model(task=task, **settings)
        for row in range(2500):
            model.observe(row, {"a": row % 5}, row)
            if row >= 900:
                amount = 1e12 if row == 1000 else 3.0 + (row - 900) % 5
                model.label(row - 900, amount if task == "regression" else None, row)
            if row == 1800 and task == "regression":
                model.label(100, 3.0, row)
        return model.stats()

    for task, asked in (("regression", {}), ("duration", {"within": [950]})):
        roomy, tight = (
            metrics(task, **asked),
            metrics(task, **asked, memory="250KB", spill=tmp_path),
        )
        assert tight["spill"]["pending"] > 400
        assert tight["completed"] == roomy["completed"] == 1600
        if task == "regression":
            assert tight["corrected"] == 1
            assert tight["metrics"]["scored"] == roomy["metrics"]["scored"]
            assert tight["metrics"]["observed"] == pytest.approx(5, abs=0.01)
            assert tight["metrics"]["rmse"] < 2
        else:
            assert tight["metrics"]["within"]["950"]["observed"] == pytest.approx(1)


def test_a_saved_model_is_whole_and_opens_without_its_folder(tmp_path):
    model, frame, _ = filled(tmp_path / "here", "dogd")
    model.save(tmp_path / "model")
    copies = [copy.deepcopy(model), pickle.loads(pickle.dumps(model))]
    for it in (model, *copies):
        it.label_many(labels_of(frame), time="t")
    expected = model.predict({"a": 0.3})
    assert [it.predict({"a": 0.3}) for it in copies] == [expected] * 2
    del model, copies, it
    gc.collect()
    assert not files_in(tmp_path / "here")
    shutil.rmtree(tmp_path / "here")
    for folder in (None, tmp_path / "there"):
        loaded = belated.load(tmp_path / "model", spill=folder)
        loaded.label_many(labels_of(frame), time="t")
        assert loaded.predict({"a": 0.3}) == expected
    assert not (tmp_path / "here").exists()


def test_a_model_keeps_its_limit_in_another_folder(tmp_path):
    filled(tmp_path / "here", "dogd", spill_limit="5MB")[0].save(path := tmp_path / "model")
    for asked, limit in ((None, 5_000_000), ("7MB", 7_000_000)):
        loaded = belated.load(path, spill=tmp_path / "there", spill_limit=asked)
        assert loaded.stats()["spill"]["limit"] == limit
        assert files_in(tmp_path / "there")


def test_many_rows_in_a_temporary_folder_are_warned_of_once(tmp_path, monkeypatch, recwarn):
    monkeypatch.setattr(folders, "_MUCH_FOR_TEMPORARY", 100_000)
    filled(tmp_path / "here", "dogd", 20_000)[0].save(path := tmp_path / "model")
    belated.load(path), belated.load(path, spill=tmp_path / "there")
    assert not recwarn
    shutil.rmtree(tmp_path / "here")
    belated.load(path)
    (warning,) = recwarn
    assert "here is gone or in use" in str(warning.message)
    assert warning.filename == __file__


def test_a_saved_model_that_is_cut_short_or_changed_among_its_rows_is_refused(tmp_path):
    filled(tmp_path, "dogd")[0].save(path := tmp_path / "model")
    whole = path.read_bytes()
    last = whole.rindex(b"\x89BELATED")
    for content in (
        whole[:last],
        whole[:-5],
        whole + b"x",
        whole[: last - 9] + b"?" + whole[last - 8 :],
    ):
        path.write_bytes(content)
        with pytest.raises(belated.BelatedError, match="is damaged"):
            belated.load(path)


def test_a_checkpoint_links_the_rows_and_keeps_them_as_they_were(tmp_path):
    model, frame, _ = filled(tmp_path / "rows", "dogd")
    snapshot = freeze(engine_of(model), tmp_path / "then")()
    assert all(it.stat().st_nlink == 2 for it in (tmp_path / "then").glob("*.sst"))
    model.label_many(labels_of(frame), time="t")
    earlier = model_of(from_snapshot(snapshot, "It", rows_from=tmp_path / "then"))
    assert earlier.stats()["pending"] == 3000
    earlier.label_many(labels_of(frame), time="t")
    assert earlier.stats() == model.stats()
    with pytest.raises(belated.BelatedError, match="without its spilled rows"):
        from_snapshot(snapshot, "It")
    next((tmp_path / "then").glob("*.sst")).unlink()
    with pytest.raises(SpillError, match="cannot be used"):
        from_snapshot(snapshot, "It", rows_from=tmp_path / "then")


def test_a_store_keeps_its_bloom_filters_after_a_restart(tmp_path):
    def filter_bytes(store, first):
        store.write((b"%d" % it, b"row") for it in range(first, first + 1000))
        store.compact()
        tables = store._db.property_value("rocksdb.aggregated-table-properties")
        return int(re.search(r"filter block size=(\d+)", tables)[1])

    first = Store(tmp_path / "first", 500_000)
    assert filter_bytes(first, 0) > 1000
    first.checkpoint(tmp_path / "checkpoint")
    second = Store(tmp_path / "second", 500_000, tmp_path / "checkpoint")
    assert filter_bytes(second, 1000) > 2000  # 10 bits a key
    first.close()
    second.close()


def test_a_large_store_gives_its_rows_in_the_order_asked(tmp_path, monkeypatch):
    monkeypatch.setattr("belated.engine.spill.store._LARGE", 0)
    store, keys = Store(tmp_path / "store", 500_000), [b"%d" % it for it in range(3000)]
    store.write((it, it * 2) for it in keys[::2])
    assert store.read(keys) == [None if at % 2 else it * 2 for at, it in enumerate(keys)]
    store.close()


def test_a_full_disk_refuses_events_and_loses_none_that_were_taken(tmp_path, monkeypatch):
    script = [Event(row, {"a": float(row % 7)}, row) for row in range(6000)]
    script += [Event(row, "ab"[row % 7 > 3], 6000) for row in range(6000)]
    steady, model = (belated.Model("dogd", "300KB", spill=tmp_path) for _ in "ab")
    one_by_one(steady, script)
    refused, usage = 0, namedtuple("Usage", "free")
    for at, event in enumerate(script):
        if at % 3000 == 1500:
            monkeypatch.setattr(shutil, "disk_usage", lambda _: usage(1_000_000))
        try:
            one_by_one(model, [event])
        except SpillError as error:
            refused += "nearly full, with 1MB free" in str(error)
            monkeypatch.undo()
            one_by_one(model, [event])
    assert refused >= 3
    assert counts(model) | {"repeats": 0} == counts(steady)
    assert model.predict({"a": 5.0}) == steady.predict({"a": 5.0})


def test_a_table_that_a_full_disk_cut_short_can_be_sent_again(tmp_path, monkeypatch):
    (steady, frame, _), (model, *_) = (filled(tmp_path, "dogd") for _ in "ab")
    more = frame.with_columns(pl.col("id", "t") + 3000)
    for it in (steady, model):
        it.label_many(labels_of(frame, 3000).head(500), time="t")
    with monkeypatch.context() as patch:
        patch.setattr(shutil, "disk_usage", lambda _: namedtuple("Usage", "free")(1_000_000))
        with pytest.raises(SpillError, match="then count as repeats"):
            model.observe_many(more, time="t")
        taken = model.stats()["rows"] - 3000
        assert model.predict({"a": 1.0}).label is True
    assert 0 < taken < 3000
    assert model.observe_many(more, time="t").equals(steady.observe_many(more, time="t"))
    assert model.stats() == steady.stats() | {"repeats": taken}


def test_a_new_class_or_budget_that_a_full_disk_refuses_can_come_again(tmp_path, monkeypatch):
    model, frame, _ = filled(tmp_path, "dogd", 40_000, memory="8MB")
    model.label_many(frame.head(2).select("id", label="id", t=40_000), time="t")
    for change in (
        lambda: model.label_many(frame[2:40].select("id", label="id", t=40_000), time="t"),
        lambda: model.resize("2MB"),
    ):
        with monkeypatch.context() as patch:
            patch.setattr(shutil, "disk_usage", lambda _: namedtuple("Usage", "free")(0))
            with pytest.raises(SpillError):
                change()
        assert engine_of(model).pipeline.memory == model.stats()["memory"]
        change()
    assert (len(model.classes), model.stats()["completed"]) == (40, 40)


def test_labels_at_random_for_rows_on_disk_teach_the_same_however_batched(tmp_path):
    rng, script = np.random.default_rng(0), []
    for now in range(500, 5000, 500):
        script += [Event(row, {"a": rng.normal()}, row) for row in range(now - 500, now)]
        script += [Event(int(row), "ab"[rng.integers(2)], now) for row in rng.choice(now, 350)]
    batched, single = (belated.Model(memory="900KB", spill=tmp_path) for _ in "ab")
    assert applied(batched, script) == one_by_one(single, script)


_FORKING = """
import os, signal, sys, belated

def observe(model, rows):
    for row in rows:
        model.observe(row, {"a": row})

model = belated.Model("dogd", "300KB", spill=sys.argv[1])
observe(model, range(2000))
if os.fork() == 0:
    signal.alarm(20)
    model.predict({"a": 1.0})
    for it in (model, belated.Model("dogd", "300KB", spill=sys.argv[2])):
        try:
            observe(it, range(2000, 20_000))
        except belated.BelatedError as error:
            print(error)
    sys.exit()
status = os.wait()[1]
for row in range(2000):
    model.label(row, row % 2)
print(status, model.stats()["completed"])
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_process_refuses_to_spill_and_leaves_its_parent_alone(tmp_path):
    command = [sys.executable, "-c", _FORKING, tmp_path / "parent", tmp_path / "child"]
    told = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert told.count("it was forked from one that had") == 2
    assert told.endswith("\n0 2000\n")


def test_a_folder_that_is_in_use_missing_or_no_folder_is_named(tmp_path):
    model, frame, _ = filled(tmp_path / "rows", "dogd")
    program = f"import belated; belated.Model('dogd', spill={str(tmp_path / 'rows')!r})"
    other = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=False
    )
    assert "is in use by another process" in other.stderr
    (tmp_path / "file").touch()
    with pytest.raises(SpillError, match="Give a folder that can be made and written"):
        belated.Model(spill=tmp_path / "file")
    with pytest.raises(belated.BelatedError, match="needs a spill folder"):
        belated.Model(spill_limit="1GB")
    shutil.rmtree(tmp_path / "rows")
    with pytest.raises(SpillError, match="nothing else deletes or changes that folder"):
        model.label_many(labels_of(frame), time="t")


def test_what_a_killed_process_left_is_cleared_and_nothing_else(tmp_path):
    for name in ("rows-" + "a" * 32, "rows-of-mine"):
        (tmp_path / name).mkdir()
    belated.Model("dogd", spill=tmp_path)
    assert sorted(it.name for it in tmp_path.iterdir()) == ["lock", "rows-of-mine"]


def test_a_budget_can_be_lowered_and_raised_with_no_row_lost(tmp_path):
    model, frame, _ = filled(tmp_path, memory="8MB")
    assert model.stats()["spill"] is None
    for memory, part in zip(
        ("150KB", "4MB", "200KB"), labels_of(frame).iter_slices(1000), strict=True
    ):
        model.resize(memory)
        assert model.stats()["bytes"] <= model.stats()["memory"]
        model.label_many(part, time="t")
    assert model.stats()["completed"] == 3000


def test_a_replay_spills_and_so_does_one_that_goes_on_from_it(tmp_path):
    rng = np.random.default_rng(0)
    frame = pl.DataFrame({"x": rng.normal(size=6000), "label": rng.integers(2, size=6000)})
    options = {"learner": "dogd", "delay": 2000, "spill": tmp_path / "rows"}
    first = belated.replay(frame, memory=TIGHT, spill_limit="1GB", **options).models["dogd"]
    stats = belated.replay(frame, resume=first, **options).models["dogd"].stats()
    assert (stats["completed"], stats["evicted"], stats["unsampled"]) == (12_000, 0, 0)
    assert stats["spill"]["limit"] == 10**9
    assert belated.replay(frame, memory=TIGHT, delay=2000).metrics["auto"]["stats"]["evicted"]

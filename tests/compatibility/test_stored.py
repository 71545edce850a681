"""Snapshots and state folders from each format so far open, answer as they did, and go on."""

import json
import math
import os
import shutil
from statistics import fmean

import numpy as np
import pytest

import belated
from belated.engine.budget import SHARES
from belated.engine.model import engine_of
from belated.engine.saving import whole_snapshot
from belated.engine.snapshot import container
from belated.learners.auto.workspace import NEIGHBOURS
from belated.learners.bases.modules import BASES
from belated.learners.registry import LEARNERS
from belated.live import challengers
from belated.live.backup import export_model
from belated.live.options import Options
from belated.live.store import Store
from tests.compatibility.backlogs import BACKLOGS, FOLDER_OF_BACKLOGS, SERVED, SPILLING, numbers
from tests.compatibility.samples import (
    DURATION,
    FOLDER,
    ROWS,
    SAMPLES,
    SNAPSHOTS,
    STATE,
    STORED,
    duration_answers,
    give,
    id_of,
    lasting,
    line_of,
    piped_events,
    probabilities,
    register_own_network,
    run_on_pipe,
    tail_events,
)

pytestmark = pytest.mark.filterwarnings("ignore::belated.BudgetWarning")
MAKE = "python -m tests.compatibility.store"


def each(name, pattern):
    paths = sorted(STORED.glob(pattern))
    return pytest.mark.parametrize(name, paths, ids=lambda it: f"{it.parent.name}/{it.stem}")


each_model, each_folder = each("path", "*/*.belated"), each("path", "*/state")
each_backlog, each_spilling = each("path", "*/backlogs/*.belated"), each("path", "*/spilling")
AMOUNTS = 1e-5  # the relative tolerance of amounts and durations, which have any scale


def expected_of(path):
    return json.loads(path.with_suffix(".json").read_text("utf-8"))


def assert_holds(found, expected, where="stats", rel=0):
    """A later release may add keys."""
    if isinstance(expected, dict):
        for key, inner in expected.items():
            assert_holds(found[key], inner, f"{where}.{key}", rel)
    elif isinstance(expected, list):
        assert len(found) == len(expected), where
        for one, inner in zip(found, expected, strict=True):
            assert_holds(one, inner, where, rel)
    elif isinstance(expected, float):
        assert found == pytest.approx(expected, abs=1e-6, rel=rel), where
    else:
        assert (found, type(found)) == (expected, type(expected)), where


@pytest.fixture
def sample(path):
    sample, before = SAMPLES[path.stem], dict(BASES)
    if sample.needs_torch:
        if "CI" not in os.environ:
            pytest.importorskip("torch", reason="needs torch: make torch")
        register_own_network()
        import torch

        torch.set_num_threads(1)  # on such small batches, its threads only wait for each other
    yield sample
    BASES.clear()
    BASES.update(before)


@pytest.fixture
def model(path, sample):
    return belated.load(path)


def test_each_learner_and_base_model_is_stored_in_this_format():
    stored = {path.stem for path in SNAPSHOTS.glob("*.belated")}
    assert {*LEARNERS, *SAMPLES} - stored == set(), f"Run: {MAKE}"
    backlogs = (FOLDER_OF_BACKLOGS / f"{name}.belated" for name in BACKLOGS)
    assert all(it.exists() for it in (DURATION, STATE, SPILLING, *backlogs)), f"Run: {MAKE}"
    learners = " ".join(sample.learner for sample in SAMPLES.values())
    assert [base for base in BASES if f"base={base}" not in learners] == ["linear"]


@each_model
def test_a_snapshot_opens_whole_and_predicts_as_it_did(path, sample, model):
    expected = expected_of(path)
    stats = model.stats()
    assert_holds(lasting(stats), expected["stats"])
    assert all(stats[it] for it in ("pending_labels", "pending_features", "completed", "corrected"))
    if sample.swaps and stats["feature_changes"] is not None:
        assert stats["feature_changes"][0]["went"] == ["x0", "x1", "x2"]
    predictions = [probabilities(model.predict(row)) for row in sample.queries()]
    assert_holds(predictions, expected["predictions"], "predict")


@each_model
def test_its_waiting_rows_are_completed_and_its_finished_ones_known(path, sample, model):
    before, now = model.stats(), sample.time(ROWS - 1)
    pending, label_first, finished = ROWS - 2, ROWS - 1, ROWS - 10
    answer = model.observe(id_of(pending), sample.row(pending)[0], now)
    assert_holds(probabilities(answer), expected_of(path)["first_answer"], "the stored answer")
    model.label(id_of(pending), sample.row(pending)[1], now)
    model.observe(id_of(label_first), sample.row(label_first)[0], now)
    model.label(id_of(finished), sample.row(finished, drifted=True)[1], now)
    gains = {"rows": 0, "repeats": 1, "completed": 2, "corrected": 1, "pending_features": -1}
    after = model.stats()
    assert {name: after[name] - before[name] for name in gains} == gains
    assert after["metrics"]["scored"] == before["metrics"]["scored"] + 1


@each_model
def test_it_goes_on_learning(sample, model):
    def loss():
        rows = (sample.row(number, drifted=True) for number in range(5000, 5050))
        return fmean(-math.log(max(model.predict(x).proba[y], 1e-6)) for x, y in rows)

    before = loss()
    for number in range(ROWS, ROWS + 400):
        features, label = sample.row(number, drifted=True)
        model.observe(id_of(number), features, sample.time(number))
        model.label(id_of(number), label, sample.time(number))
    assert loss() < 0.8 * before


@each("path", "*/duration/*.belated")
def test_a_duration_opens_whole_answers_as_it_did_and_its_open_rows_end(path):
    model, expected = belated.load(path), expected_of(path)
    before = model.stats()
    assert_holds(lasting(before), expected["stats"])
    assert all(before[it] for it in ("pending", "completed", "censored", "expired"))
    assert_holds(duration_answers(model), expected["answers"], "answers", AMOUNTS)
    model.label(id_of(ROWS - 5), None, ROWS)
    model.label(id_of(ROWS - 15), None, ROWS - 16)
    after = model.stats()
    assert (after["completed"], after["backdated"]) == (before["completed"] + 2, 1)


@each("path", f"{SNAPSHOTS.name}/*.belated")
def test_a_new_layout_has_a_new_format(path, model):
    assert_same_layout(path, model)


@each("path", f"{SNAPSHOTS.name}/*/*.belated")
def test_so_has_that_of_another_task_or_of_spilled_rows(path):
    assert_same_layout(path, belated.load(path))


def assert_same_layout(path, model):
    """Or an older release would take the new files for damaged ones, or misread them."""
    remedy = "The layout of a snapshot has changed: see docs/compatibility.md"
    with path.open("rb") as file:
        for piece in whole_snapshot(engine_of(model)):
            header, arrays = container.unpack(container.read_one(file, path.name), path.name)
            new_header, new_arrays = container.unpack(piece, path.name)
            assert (new_header.keys(), new_arrays.keys()) == (header.keys(), arrays.keys()), remedy
            for name, old in arrays.items():
                np.testing.assert_array_equal(
                    new_arrays[name], old, f"{remedy} {name}", strict=True
                )


@pytest.fixture
def backlog(path):
    return BACKLOGS[path.stem]


@each_backlog
def test_a_backlog_opens_whole_and_answers_as_it_did(path, backlog):
    model, expected = belated.load(path), expected_of(path)
    stats, rel = model.stats(), 0 if model.classes else AMOUNTS
    assert_holds(lasting(stats), expected["stats"])
    assert [it for it in ("evicted", "spill") if stats[it]] == [*filter(None, [backlog.overflow])]
    assert stats["spill"] is None or stats["spill"]["pending"] > stats["pending"] / 4
    predictions = [numbers(model.predict(row)) for row in backlog.queries()]
    assert_holds(predictions, expected["predictions"], "predict", rel)
    repeats = [numbers(give(model, event)) for event in backlog.repeats(model)]
    assert_holds(repeats, expected["repeats"], "repeats", rel)


@each_backlog
def test_each_of_its_rows_is_completed_by_its_label_or_else_times_out(path, backlog):
    labelled, silent = belated.load(path), belated.load(path)
    before = labelled.stats()
    for event in backlog.kept(backlog.missing_labels(), labelled):
        give(labelled, event)
    labelled.observe("next", {}, backlog.rows - 1)  # which ends the burst of labels
    after = labelled.stats()
    assert after["completed"] - before["completed"] == before["pending"] > 100
    assert after["metrics"]["scored"] - before["metrics"]["scored"] == before["pending"]
    silent.advance(10 * backlog.rows)
    after = silent.stats()
    assert sum(after[it] - before[it] for it in ("defaulted", "expired")) == before["pending"]


@each_backlog
def test_a_backlog_goes_on_learning(path, backlog):
    def error():
        rows = (backlog.row(number, drifted=True) for number in range(5000, 5050))
        answers = ((model.predict(x), y) for x, y in rows)
        return fmean(1 - it.proba[y] if it.proba else abs(it.value - y) for it, y in answers)

    model = belated.load(path)
    before = error()
    for number in range(backlog.rows, backlog.rows + 1000):
        features, label = backlog.row(number, drifted=True)
        model.observe(id_of(number), features, number)
        model.label(id_of(number), label, number)
    assert error() < 0.8 * before


def test_a_model_with_a_rare_class_predicts_as_it_did_in_format_1():
    """It had 8,000 rows, of which 0.25% were positive."""
    model = belated.load(STORED / "rare-class-1" / "auto.snapshot")
    assert model.predict({"x": 1.0}).proba[True] == pytest.approx(0.00924296, abs=1e-6)
    for row in range(8000, 8100):
        model.observe(row, {"x": 0.0}, row)
        model.label(row - 50, False, row)
    assert not engine_of(model).pipeline.learner.targets.delays.feed.has_stall


def test_a_full_model_predicts_as_it_did_where_its_features_cost_more(tmp_path, monkeypatch):
    """It is saved after its neighbours have lost their weight, and before they are paused."""
    model, rows = belated.Model(memory="1MB"), [{"x": n % 7, "id": str(n // 2)} for n in range(900)]
    for number, row in enumerate(rows):
        model.observe(number, row)
        model.label(number, row["x"] > 3)
    learner = engine_of(model).pipeline.learner
    learner.planned_for, learner.replans = 20_000, 9
    learner.stacking.delayed.weights[NEIGHBOURS] = 0.09
    model.save(tmp_path / "model")
    monkeypatch.setitem(SHARES, "features", 0.98 * SHARES["features"])
    opened = belated.load(tmp_path / "model")
    assert opened.stats()["features_recycled"] == model.stats()["features_recycled"] > 0
    assert [*map(opened.predict, rows[-9:])] == [*map(model.predict, rows[-9:])]


@pytest.fixture
def state(path, tmp_path):
    return shutil.copytree(path, tmp_path / "state")


def counts(stats):
    """What a key's journal must come to, however a later release learns from it."""
    kept = {key: it for key, it in stats.items() if key not in ("health", "spill", "thresholds")}
    others = {name: counts(it) for name, it in stats.get("challengers", {}).items()}
    scored = {"scored": stats["metrics"]["scored"]}
    return kept | {"metrics": scored} | ({"challengers": others} if others else {})


@each_folder
def test_a_folder_opens_whole_and_predicts_as_it_did(path, state):
    expected = expected_of(path)
    with Store(Options(state)) as store:
        assert [key["key"] for key in store.list_keys()] == [
            "",
            "busy",
            "quiet",
            "stamped",
            "young",
        ]
        for key, stats in expected["stats"].items():
            has_tail = key in ("busy", "stamped", "young")
            assert_holds(lasting(store.stats(key)), counts(stats) if has_tail else stats, key)
        queries = [line_of({"key": "quiet", "features": row}) for row in FOLDER.queries()]
        answers = [json.loads(store.predict(query).body) for query in queries]
        assert_holds(answers, expected["predictions"], "predict")
        assert store.summary()["snapshot_fallbacks"] == 0


@each_folder
def test_its_journal_is_learned_on_top_of_its_snapshots(path, state, tmp_path):
    def exported(key):
        export_model(state, tmp_path / "exported", key, None)
        return belated.load(tmp_path / "exported")

    settings = FOLDER.settings | {"memory": expected_of(path)["stats"]["young"]["memory"]}
    # "quiet" had the events of "busy" up to their snapshots, and none after.
    twins = {"busy": exported("quiet"), "young": belated.Model("dogd", seed=3, **settings)}
    twins["busy"].resize(settings["memory"])
    for event in tail_events():
        give(twins[event.pop("key")], {name: event[name] for name in event.keys() - {"event_id"}})
    for key, twin in twins.items():
        model = exported(key)
        for row in FOLDER.queries():
            assert_holds(model.predict(row).proba, twin.predict(row).proba, key)


@each_folder
def test_it_knows_retries(path, state):
    expected = expected_of(path)
    with Store(Options(state)) as store:
        first, *tail = store.write([*map(line_of, [piped_events()[0], *tail_events()])])
        assert all(outcome.is_retry for outcome in (first, *tail))
        assert json.loads(first.body).items() < expected["first_printed"].items()
        assert [outcome.body.decode() for outcome in tail[-5:]] == expected["last_replies"]
        (clash,) = store.write([line_of(tail_events()[0] | {"id": "other"})])
        assert "event_id" in clash.reason


@each_folder
def test_it_publishes_what_was_left_and_reads_on_from_its_position(path, state):
    label = {"key": "busy", "id": "a", "label": "lost", "time": FOLDER.time(100)}
    row = {"key": "busy", "id": "next", "features": {"x0": 1}, "time": FOLDER.time(100)}
    with Store(Options(state)) as store:
        before = store.stats("busy")
        *left, answer = run_on_pipe(store, [*piped_events(), label, row])
    stored = [json.loads(reply) for reply in expected_of(path)["last_replies"][-2:]]
    assert left == [reply | {"origin": f"topic/0/{n}"} for n, reply in enumerate(stored)]
    assert json.loads((state / "dead-letters.jsonl").read_text("utf-8"))["message"] == "junk"
    assert answer["proba"]["lost"] > stored[-1]["proba"]["lost"]
    with Store(Options(state)) as store:
        after = store.stats("busy")
    assert (after["completed"], after["rows"]) == (before["completed"] + 1, before["rows"] + 1)


@each_spilling
def test_a_spilling_folder_opens_whole_with_its_names_and_its_promotion(path, state):
    expected = expected_of(path)
    with Store(Options(state)) as store:
        stats, listed = store.stats(), challengers.list_models(store, None)
        assert_holds(lasting(stats), counts(expected["stats"]))
        assert stats["spill"]["pending"] > stats["pending"] / 4
        assert stats["service"]["snapshot_fallbacks"] == 0
        names = [(it.name, it.learner) for it in listed.models]
        assert names == [("next", "lach:pool=2"), ("dogd", "dogd")]
        assert [it.action for it in listed.changes] == ["add", "promote"]
        retries = store.write([*map(line_of, SERVED.events())][-30:])
        assert [outcome.body.decode() for outcome in retries] == expected["last_replies"]
        repeats = store.write([*map(line_of, SERVED.repeats())])
        assert_holds([json.loads(it.body) for it in repeats], expected["repeats"], "repeats")


@each_spilling
def test_each_of_its_models_finds_the_row_of_each_label(path, state):
    before = expected_of(path)["stats"]
    with Store(Options(state)) as store:
        store.write([*map(line_of, SERVED.missing_labels())])
    with Store(Options(state)) as store:
        after = store.stats()
    for its in (after, after["challengers"]["dogd"]):
        assert (its["pending_labels"], its["evicted"]) == (0, 0)
        assert its["completed"] == before["completed"] + before["pending"]

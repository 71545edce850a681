import sys

import pytest

import belated
from belated.engine import machine
from tests.engine.recorder import recording_model

quiet = pytest.mark.filterwarnings("ignore::belated.BudgetWarning")


def array_bytes(model):
    return sum(part.nbytes({}) for part in model._engine.pipeline.parts.values())


def test_an_evicted_row_takes_no_label_and_the_user_is_told_once():
    model, log = recording_model(memory="100KB", timeout=10**6, default_label="ok")
    with pytest.warns(belated.BudgetWarning, match="only a sample") as caught:  # noqa: PT031
        for row in range(400):
            model.observe(row, {"x": 1.0})
    assert [warning.filename for warning in caught] == [__file__]
    evicted = [step.ordinal for step in log if step.kind == "DROP"]
    assert len(evicted) == model.stats()["evicted"]
    model.label(evicted[0], "bad")
    model.label(min({*range(400)} - {*evicted}), "bad")
    stats = model.stats()
    assert (stats["unsampled"], stats["completed"], stats["defaulted"]) == (1, 1, 0)


def test_a_finished_row_fades_to_a_fingerprint_and_then_to_nothing():
    model = belated.Model("dogd", memory="100KB")
    for row in range(1000):
        model.observe(row, {"x": 1.0})
        model.label(row, 0)
    for row in (999, 900, 0):
        model.label(row, 1)
    stats = model.stats()
    assert (stats["corrected"], stats["too_late"], stats["label_first"]) == (1, 1, 1)


@pytest.mark.parametrize("memory", ["90KB", "100KB", "1MB"])
def test_a_fingerprint_is_not_taken_for_the_row_that_got_its_number(memory):
    model = belated.Model("dogd", memory="100KB")
    for row in range(150):
        model.observe(row, {"x": 1.0})
        model.label(row, 0)
    model.resize(memory)  # which renumbers the rows
    for row in range(150):
        model.label(row, 1)
    stats = model.stats()
    assert stats["corrected"] + stats["too_late"] == 150
    assert min(stats["corrected"], stats["too_late"]) > 20


@quiet
def test_a_flood_of_new_names_does_not_push_out_the_useful_ones():
    model = belated.Model("dogd", memory="200KB")
    for row in range(6000):
        features = {f"once-{row}": 1.0, "session": f"s{row}"}
        model.observe(row, features | ({"kind": "ab"[row % 2]} if row % 5 == 0 else {}))
        model.label(row, row % 2)
    assert model.stats()["features_recycled"] > 10_000
    assert model.predict({"kind": "b"}).proba[1] > 0.7 > 0.3 > model.predict({"kind": "a"}).proba[1]


@quiet
def test_a_late_label_does_not_train_a_slot_that_has_changed_hands():
    model, log = recording_model(memory="100KB")
    model.observe("old", {"gone": 5.0, "kept": 7.0})
    for row in range(30):
        model.observe(row, {"kept": 1.0} | {f"n{row}-{j}": 1.0 for j in range(10)})
    model.label("old", "ok")
    assert log[-1].raw == [7.0]


def test_a_row_wider_than_the_budget_is_cut_and_counted():
    model = belated.Model("dogd", memory="100KB")
    with pytest.warns(belated.BudgetWarning, match="more features than fit"):
        model.observe(1, {f"x{j}": 1.0 for j in range(500)})
    stats = model.stats()
    assert stats["features"] + stats["features_dropped"] == 500


@quiet
def test_arrays_stay_near_the_budget_as_rows_widen_and_classes_multiply():
    model = belated.Model("dogd", memory="1MB")
    for row in range(12_000):
        width = 1 if row < 6000 else 60
        model.observe(row, {f"x{j}": 1.0 for j in range(width)} | {"c": str(row)})
        if row % 3 == 0:
            model.label(row, row % (2 if row < 9000 else 61))
        if row % 500 == 0:
            assert model.stats()["bytes"] <= 10**6
            assert array_bytes(model) < 1.25e6
    assert len(model.classes) == 61


@quiet
def test_lowering_the_budget_keeps_the_newest_rows_and_what_was_learned():
    model = belated.Model("dogd")
    for row in range(6000):
        model.observe(row, {"x": row % 2, "c": str(row)})
        if row < 3000:
            model.label(row, row % 2)
    before = model.predict({"x": 1})
    with pytest.raises(belated.BelatedError, match="at least"):
        model.resize(10)
    model.resize("100KB")
    assert array_bytes(model) < 110_000
    assert model.predict({"x": 1}) == before
    assert model.stats()["pending"] > 100
    model.label(5999, 1)
    assert model.stats()["completed"] == 3001


def test_a_class_that_does_not_fit_is_refused():
    model = belated.Model("dogd", memory="40KB")
    with pytest.raises(belated.BelatedError, match=r"too small .* classes"):  # noqa: PT012
        for label in range(100):
            model.label("a", label)
    assert model.classes == list(range(label))
    assert model.observe("a", {}).label in model.classes


def test_a_budget_beyond_the_machine_is_taken_with_one_warning(tmp_path, monkeypatch):
    limits = [tmp_path / name for name in ("unlimited", "limited", "absent")]
    limits[0].write_text("max\n")
    limits[1].write_text("300000000\n")
    monkeypatch.setattr(machine, "_CONTAINER_LIMITS", limits)
    machine.warn_if_beyond_machine.cache_clear()
    with pytest.warns(belated.BudgetWarning) as caught:  # noqa: PT031
        models = [belated.Model("dogd", size) for size in ("600GB", "600GB", "300MB")]
        models[2].resize("301MB")
    assert [str(it.message).partition(".")[0] for it in caught] == [
        f"memory is {size}, but this machine or container has 300MB" for size in ("600GB", "301MB")
    ]
    assert {it.filename for it in caught} == {__file__}
    assert models[1].stats()["memory"] == 600 * 10**9
    monkeypatch.setattr(machine, "_CONTAINER_LIMITS", [])
    assert 10**8 < machine.machine_memory() < 10**14 or sys.platform == "win32"


@pytest.mark.parametrize(
    ("classes", "memory"),
    [(2, 58_424), (3, 65_148), (4, 71_853), (6, 91_243), (12, 133_996), (32, 282_881)],
)
def test_the_smallest_budgets_that_a_release_gave_auto_are_accepted(classes, memory):
    model = belated.Model("auto", memory)
    for row in range(400):
        model.observe(row, {"x": row % 7})
        model.label(row, row % classes)
    assert len(model.classes) == classes
    assert model.stats()["bytes"] <= memory

import re
from collections import defaultdict
from datetime import UTC, datetime, timedelta

import pytest

import belated
from tests.engine.recorder import recording_model
from tests.scripts import awkward_script, play, play_batch


def kinds(log):
    return [step.kind for step in log]


def counts(model, *names):
    stats = model.stats()
    return tuple(stats[name] for name in names)


def trained(**settings):
    model = belated.Model("dogd", **settings)
    for row in range(40):
        model.observe(f"warm-{row}", {"x": row % 2, "c": "ab"[row % 2]})
        model.label(f"warm-{row}", row % 2)
    return model


def test_a_late_label_completes_its_row():
    model, log = recording_model()
    model.observe("a", {"x": 3.0, "y": 4.0}, time=10)
    assert counts(model, "pending", "pending_labels", "completed") == (1, 1, 0)
    model.label("a", "ok", time=17)
    assert counts(model, "pending", "completed") == (0, 1)
    assert (log[1].kind, log[1].raw, log[1].waited) == ("COMPLETE", [3.0, 4.0], 7)


def test_a_label_can_come_first_and_its_row_is_not_scored():
    model, log = recording_model()
    model.label("a", "ok")
    model.label("a", "bad")
    assert counts(model, "pending_features", "label_first", "corrected") == (1, 1, 1)
    model.observe("a", {"x": 3.0})
    assert kinds(log) == ["LABEL_FIRST", "LABEL_FIRST", "MERGE", "COMPLETE"]
    assert log[-1].label == 1
    metrics = model.stats()["metrics"]
    assert (metrics["scored"], metrics["unanswered"]) == (0, 0)


def test_parts_merge_and_the_latest_value_wins():
    model, log = recording_model()
    model.observe("a", {"x": 3.0, "y": 4.0, "c": "red", "n": 9.0})
    model.observe("a", {"y": 5.0, "z": 6.0, "x": None, "c": "blue", "n": "text now"})
    model.label("a", "ok")
    assert log[-1].raw == [1.0, 1.0, 3.0, 5.0, 6.0]
    assert counts(model, "rows", "merged") == (1, 1)


def test_only_the_first_answer_is_scored():
    model = trained()
    before = model.stats()["metrics"]
    assert model.observe("a", {"x": 0, "c": "a"}).label == 0
    assert model.observe("a", {"x": 1, "c": "b"}).label == 1
    model.label("a", 1)
    after = model.stats()["metrics"]
    assert after["accuracy"] * after["scored"] == pytest.approx(
        before["accuracy"] * before["scored"]
    )


@pytest.mark.parametrize("again", [{"x": 1, "c": "b"}, {"c": "b"}, {"x": 1.0, "z": None}, {}])
def test_a_repeat_gets_the_stored_answer(again):
    model = trained()
    first = model.observe("a", {"x": 1, "c": "b"})
    model.observe("b", {"x": 1, "c": "b"})
    model.label("b", 0)
    assert model.predict({"x": 1, "c": "b"}) != first
    assert model.observe("a", again) == first
    model.label("a", 1)
    model.label("a", 1)
    assert model.observe("a", again) == first
    assert counts(model, "repeats", "merged", "corrected", "clock") == (3, 0, 0, 42)


def test_a_stored_answer_does_not_gain_classes():
    model = belated.Model("dogd")
    for row in range(4):
        first = model.observe(row, {"x": 1.0})
        model.label(f"other-{row}", row)
        assert model.observe(row, {"x": 1.0}) == first
        assert len(first.proba) == row


@pytest.mark.filterwarnings("ignore::belated.BudgetWarning")
def test_a_retry_is_known_after_its_features_were_forgotten():
    model = trained(memory="100KB")
    first = model.observe("a", {"once": 1.0, "c": "never again"})
    for row in range(20):
        model.observe(row, {f"n{row}-{j}": 1.0 for j in range(12)})
    assert model.stats()["features_recycled"] > 100
    assert model.observe("a", {"once": 1.0, "c": "never again"}) == first
    assert counts(model, "repeats", "merged") == (1, 0)


def test_a_correction_reaches_the_learner_and_the_metrics():
    right, corrected = trained(), trained()
    for model, labels in ((right, [1]), (corrected, [0, 1])):
        model.observe("a", {"x": 1, "c": "b"})
        for label in labels:
            model.label("a", label)
    assert counts(corrected, "corrected", "completed") == (1, 41)
    for name in ("log_loss", "accuracy", "auc", "scored"):
        assert corrected.stats()["metrics"][name] == pytest.approx(right.stats()["metrics"][name])


def test_new_features_for_a_finished_row_are_answered_but_not_learned():
    model, log = recording_model()
    model.observe("a", {"x": 3.0})
    model.label("a", "ok")
    assert model.observe("a", {"x": 4.0}).label == "ok"
    assert (log[-1].kind, log[-1].raw) == ("QUERY", [4.0])
    assert counts(model, "features_too_late", "pending") == (1, 0)


def test_a_row_expires_only_after_its_timeout():
    model, log = recording_model(timeout=10)
    model.observe("a", {"x": 1.0}, time=0)
    model.label("b", "ok", time=0)
    model.advance(10)
    assert counts(model, "pending", "expired") == (2, 0)
    model.label("a", "ok", time=11)
    assert kinds(log)[-2:] == ["DROP", "DROP"]
    assert counts(model, "pending", "expired", "too_late", "label_first") == (0, 2, 1, 1)


def test_a_default_label_is_learned_then_corrected_or_confirmed():
    model, log = recording_model(timeout="30d", default_label="ok")
    start = datetime(2024, 1, 1, tzinfo=UTC)
    assert model.observe("a", {"x": 1.0}, start).proba == {"ok": 1.0}
    model.observe("b", {"x": 2.0}, start)
    model.advance(start + timedelta(days=31))
    model.label("a", "fraud", start + timedelta(days=40))
    model.label("b", "ok", start + timedelta(days=40))
    model.label("b", "ok", start + timedelta(days=40))
    assert [(s.kind, s.label, s.previous, s.raw) for s in log[2:] if s.kind != "TICK"] == [
        ("DEFAULT", 0, -1, [1.0]),
        ("DEFAULT", 0, -1, [2.0]),
        ("CORRECT", 1, 0, [1.0]),
        ("CORRECT", 0, 0, [2.0]),
    ]
    assert counts(model, "defaulted", "corrected", "confirmed", "repeats") == (2, 1, 1, 1)


def test_without_times_the_clock_counts_observed_rows():
    model, _ = recording_model(timeout=2)
    for row in range(3):
        model.observe(row, {"x": 1.0})
        model.observe(row, {"y": 1.0})
    assert counts(model, "clock", "expired") == (3, 0)
    model.observe(3, {})
    assert counts(model, "clock", "expired") == (4, 1)


def test_integer_and_text_ids_differ():
    model, _ = recording_model()
    for row_id in (7, "7", -7, 2**64 - 7, 10**30):
        model.observe(row_id, {"x": 1.0})
    assert counts(model, "rows", "repeats") == (5, 0)


@pytest.mark.parametrize("settings", [{}, {"timeout": 100, "default_label": "ok"}])
def test_a_row_with_no_real_label_is_revisited_at_growing_ages(settings):
    model, log = recording_model(**settings)
    for row in range(300):
        model.observe(row, {"x": float(row)})
        if row % 2:
            model.label(row, "ok")
    assert [s.waited for s in log if s.kind == "WAIT" and s.raw == [4.0]] == [32, 64, 128, 192, 256]
    assert all(step.ordinal % 2 == 0 for step in log if step.kind == "WAIT")


@pytest.mark.filterwarnings("ignore::belated.BudgetWarning")
@pytest.mark.parametrize("feed", [play, play_batch])
@pytest.mark.parametrize(
    "settings", [{}, {"memory": "40KB"}, {"timeout": 20, "default_label": "a", "memory": "60KB"}]
)
def test_every_row_lives_the_life_that_learners_are_promised(feed, settings):
    model, log = recording_model(**settings)
    feed(model, awkward_script(1, rows=1500))
    lives = defaultdict(str)
    for step in log:
        if step.kind not in ("QUERY", "RECYCLE", "REPEAT"):
            lives[step.ordinal] += step.kind + " "
    finished = "(CORRECT )*(FORGET )?"
    life = re.compile(
        f"OPEN (MERGE |WAIT |REWEIGHT )*((COMPLETE |DEFAULT (WAIT )*){finished}|DROP )?"
        f"|LABEL_FIRST (LABEL_FIRST |REWEIGHT )*(MERGE COMPLETE {finished}|DROP )?"
    )
    assert len(lives) == model.stats()["rows"]
    assert [story for story in lives.values() if not life.fullmatch(story)] == []

import multiprocessing
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from enum import IntEnum, StrEnum
from types import MappingProxyType

import numpy as np
import pandas as pd
import pytest

import belated
from belated.engine.inputs.inbox import MAX_FEATURES
from belated.engine.inputs.labels import MAX_CLASSES
from belated.learners.registry import LEARNERS
from tests.scripts import Event, awkward_script, play


def lessons(rows=600):
    rng = np.random.default_rng(0)
    for row, x in enumerate(rng.normal(size=rows).tolist()):
        yield Event(row, {"x": x, "noise": float(rng.normal())}, None)
        yield Event(row, "high" if x > 0 else "low", None)


@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.parametrize("poison", [1e200, -(10**400), "n/a"], ids=["huge", "huger", "text"])
def test_one_bad_value_does_not_spoil_a_model(learner, poison):
    clean, poisoned = belated.Model(learner), belated.Model(learner)
    script = list(lessons())
    play(clean, script)
    for at in (0, 400, 1100):
        script[at] = script[at]._replace(content={"x": poison})
    play(poisoned, script)
    assert poisoned.predict({"x": 1.5}).label == "high"
    assert poisoned.predict({"x": -1.5}).label == "low"
    assert poisoned.stats()["metrics"]["accuracy"] > clean.stats()["metrics"]["accuracy"] - 0.03


def test_every_spelling_of_a_value_is_the_same_value():
    model = belated.Model("dogd")
    play(model, lessons(50))
    for one in (1, True, np.True_, np.float16(1), np.uint8(1), Decimal(1), IntEnum("E", "A").A):
        assert model.predict({"x": one}) == model.predict({"x": 1.0}) != model.predict({})
    for missing in (None, np.nan, np.inf, np.float32("nan"), pd.NA, pd.NaT, Decimal("sNaN")):
        assert model.predict(MappingProxyType({"x": missing})) == model.predict({})


def test_changing_a_dict_or_an_answer_afterwards_has_no_effect():
    model, twin, reused = belated.Model("dogd"), belated.Model("dogd"), {}
    play(twin, lessons(50))
    for row_id, content, _ in lessons(50):
        if isinstance(content, dict):
            reused.update(content)
            model.observe(row_id, reused).proba.clear()
            reused["x"] = 1e9
        else:
            model.label(row_id, content)
    assert model.predict({"x": 1.0}) == twin.predict({"x": 1.0})


def test_threads_lose_nothing(tmp_path):
    model = belated.Model()

    def work(thread):
        for row in range(500):
            answer = model.observe(f"{thread}-{row}", {f"x{thread}": row, "c": str(row % 7)})
            assert not answer.proba or sum(answer.proba.values()) == pytest.approx(1)
            model.label(f"{thread}-{row}", row % (2 + thread))
            if row % 250 == 0:
                model.save(tmp_path / "model")

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert (model.stats()["completed"], model.stats()["pending"]) == (2000, 0)
    assert belated.load(tmp_path / "model").stats()["rows"] > 0


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_fork_waits_for_another_threads_call_and_both_sides_go_on(monkeypatch):
    model, is_inside, is_forking = belated.Model("dogd"), threading.Event(), threading.Event()
    os.register_at_fork(before=is_forking.set)  # the newest hook runs first

    def slow_apply(inbox, apply=model._engine.pipeline.apply):
        is_inside.set()
        is_forking.wait()
        belated.Model("dogd")  # as a wrapped learner may
        apply(inbox)

    def go_on():
        with ThreadPoolExecutor(1) as pool:  # the forking thread could enter a lock that it kept
            pool.submit(model.label, "a", "ok").result()
        assert (model.stats()["rows"], model.stats()["completed"]) == (1, 1)

    monkeypatch.setattr(model._engine.pipeline, "apply", slow_apply)
    threading.Thread(target=model.observe, args=("a", {"x": 1})).start()
    is_inside.wait()
    child = multiprocessing.get_context("fork").Process(target=go_on)
    child.start()
    child.join(300)
    child.kill()
    assert child.exitcode == 0
    go_on()


@pytest.mark.parametrize("stage", ["_run_join", "_run_learner", "_run_scorer"])
def test_an_interrupt_between_passes_loses_no_step(stage):
    script = awkward_script(2, rows=60)
    model, steady = belated.Model("dogd"), belated.Model("dogd")
    play(model, script[:100])
    pipeline, row = model._engine.pipeline, Event("cut short", {"x0": 1.0}, script[99].time)
    real = getattr(pipeline, stage)

    def interrupted():
        setattr(pipeline, stage, real)
        real()
        raise KeyboardInterrupt

    setattr(pipeline, stage, interrupted)
    with pytest.raises(KeyboardInterrupt):
        play(model, [row])
    play(steady, [*script[:100], row])
    assert play(model, script[100:]) == play(steady, script[100:])


def test_labels_of_other_libraries_become_plain():
    for label, plain in [(np.int8(3), 3), (np.True_, True), (np.str_("a"), "a")]:
        model = belated.Model("dogd")
        model.label(1, label)
        assert type(model.classes[0]) is type(plain)
    model.label(2, StrEnum("Colour", "RED").RED)
    assert model.classes == ["a", "red"]
    assert type(model.classes[1]) is str


@pytest.mark.parametrize(
    ("label", "reason"),
    [(0.37, "continuous"), (None, "missing"), (True, "integers"), ("1", "integers"), ([1], "list")],
)
def test_unusable_labels_are_explained(label, reason):
    model = belated.Model("dogd")
    model.label(1, 1)
    with pytest.raises(belated.BelatedError, match=reason):
        model.label(2, label)


def test_too_many_classes_are_named_as_a_continuous_column():
    model = belated.Model("dogd")
    for label in range(MAX_CLASSES):
        model.label(label, label)
    with pytest.raises(belated.BelatedError, match="continuous column"):
        model.label("one more", -1)
    assert len(model.observe(0, {"x": 1.0}).proba) == MAX_CLASSES


def test_the_widest_row_is_taken_and_a_wider_one_refused():
    model, row = belated.Model("dogd"), dict.fromkeys(map(str, range(MAX_FEATURES)), 1.0)
    model.observe(1, row)
    assert model.stats()["features"] == MAX_FEATURES
    with pytest.raises(belated.BelatedError, match="over the limit of 100,000"):
        model.observe(2, row | {"one more": 1.0})


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"learner": "dodg"}, "Did you mean dogd"),
        ({"learner": "dogd:stpe=1"}, "Did you mean step"),
        ({"learner": "dogd:step=-1"}, "number from"),
        ({"learner": "dogd:step=nan"}, "number from"),
        ({"learner": "dogd:step"}, "one value"),
        ({"learner": 3}, "Give a name"),
        ({"memory": "lots"}, "not a size"),
        ({"memory": 100}, "at least"),
        ({"timeout": "3 moons"}, "not a duration"),
        ({"timeout": -1}, "not a duration"),
        ({"default_label": "ok"}, "needs a timeout"),
        ({"seed": -1}, "whole number"),
    ],
)
def test_bad_settings_are_refused_at_once(settings, reason):
    with pytest.raises(belated.BelatedError, match=reason):
        belated.Model(**settings)


def test_a_learner_can_be_text_or_an_object():
    assert belated.Model(belated.learners.DOGD(step=0.25)).learner == "dogd:step=0.25"
    assert belated.Model(" DOGD: step = .25 ").learner == "dogd:step=0.25"


def test_the_case_of_names_changes_no_answer_but_tells_features_apart():
    script = awkward_script(1)
    shouted = [
        e._replace(content={name.upper(): v for name, v in e.content.items()})
        if isinstance(e.content, dict)
        else e
        for e in script
    ]
    assert play(belated.Model(), shouted) == play(belated.Model(), script)
    model = belated.Model("dogd")
    model.observe(1, {"T": 1, "t": 2})
    assert model.stats()["features"] == 2


@pytest.mark.parametrize("odd", [np.timedelta64(1, "ns"), {"a": 1}, 1j, b"1"])
def test_a_row_like_the_last_is_checked_as_the_first_was(odd):
    model = belated.Model("dogd")
    model.observe(1, {"x": 1.0, "shop": "a"})
    for row in ({"x": odd, "shop": "a"}, {"x": 1.0, "shop": odd}):
        with pytest.raises(belated.BelatedError, match="Features are numbers"):
            model.observe(2, row)


def test_endless_horizons_are_refused_at_once():
    with pytest.raises(belated.BelatedError, match="over the limit"):
        belated.Model(within=range(1, 10**12))

"""Entities and text in a model's life: batches, snapshots, budgets and every learner."""

import numpy as np
import polars as pl
import pytest

import belated
from belated.engine.model import engine_of
from belated.learners.registry import LEARNERS
from tests.engine.history.payments import NAMED, events, give
from tests.engine.history.watcher import watched_model

pytestmark = pytest.mark.filterwarnings("ignore::belated.BudgetWarning")
CASES = {
    "roomy": {},
    "tight": {"memory": "1MB"},
    "silent": {"memory": "2MB", "timeout": 40, "default_label": "ok"},
}


@pytest.mark.parametrize("case", CASES)
def test_saving_and_predicting_change_nothing(case, tmp_path):
    steady, model = (belated.Model(**NAMED, **CASES[case]) for _ in range(2))
    for at, event in enumerate(events(1500)):
        if at % 401 == 0:
            model.save(tmp_path / "model")
            model = belated.load(tmp_path / "model")
        if at % 5 == 0 and "features" in event:
            model.predict(event["features"])
        assert give(model, event) == give(steady, event)
    assert model.stats() == steady.stats()
    assert (model.stats()["entities_evicted"] > 0) == (case != "roomy")


def test_predict_reads_the_history_that_observe_would():
    model, answered, _ = watched_model(**NAMED)
    *earlier, last = (event for event in events(600) if event["time"] < 599.5)
    for event in earlier:
        give(model, event)
    model.advance(last["time"])
    model.predict(last["features"])
    give(model, last)
    assert answered[-2] == answered[-1] != {}


def test_tables_equal_single_calls():
    rows = [it for it in events(400) if "features" in it]
    table = pl.DataFrame([{"id": it["id"], "t": it["time"], **it["features"]} for it in rows])
    singly, at_once = belated.Model(**NAMED), belated.Model(**NAMED)
    for part in table.iter_slices(100):
        expected = []
        for row in part.to_dicts():
            id, time = row.pop("id"), row.pop("t")
            expected.append(singly.observe(id, row, time).proba.get("bad"))
        found = at_once.observe_many(part, time="t")
        assert (found["p_bad"].to_list() if "p_bad" in found else [None] * 100) == expected
        for model in (singly, at_once):
            for id in part["id"]:
                model.label(id, "bad" if id % 3 else "ok", time)
    assert singly.stats() == at_once.stats()


@pytest.mark.parametrize("learner", LEARNERS)
def test_every_learner_takes_them(learner):
    model = belated.Model(learner, **NAMED)
    answers = [give(model, event) for event in events(300)]
    assert sum([*filter(None, answers)][-1].proba.values()) == pytest.approx(1)


def test_a_plain_learner_gains_from_history():
    """Cards go bad for a while, so their ids alone say little."""
    rng = np.random.default_rng(0)
    card, row = rng.integers(100, size=20_000), np.arange(20_000)
    label = rng.random((100, 10))[card, row // 2000] < 0.2
    frame = pl.DataFrame({"card": card, "label": label})
    plain, named = (
        belated.replay(frame, learner="dogd", delay=50, **how).metrics["dogd"]["log_loss"]
        for how in ({"categorical": "card"}, {"entities": "card"})
    )
    assert named < 0.7 * plain


def test_the_idlest_give_way_within_the_budget_and_crowd_no_feature_out():
    model, answered, _ = watched_model(entities="card", memory="1MB")
    for row in range(6000):
        model.observe(row, {"card": f"once {row}" if row % 10 else "regular"})
    stats = model.stats()
    assert stats["entities_held"] + stats["entities_evicted"] == 5401
    assert stats["bytes_by_share"]["entities"] / stats["entities_held"] < 200
    assert stats["bytes"] <= 10**6
    assert stats["features_recycled"] == 0
    assert answered[5990]["card: time since its first row"] == pytest.approx(np.log2(5990), 0.01)
    model.resize("500KB")
    model.predict({"card": "regular"})
    assert model.stats()["entities_held"] < 0.6 * stats["entities_held"]
    assert answered[-1]["card: time since its first row"] > 12


def test_an_id_is_one_entity_as_an_integer_a_float_or_a_string():
    model = belated.Model("dogd", entities="card")
    for row, card in enumerate([7, 7.0, "7", np.int32(7), 2**63 + 1, 2**63 + 2, None]):
        model.observe(row, {"card": card})
    assert model.stats()["entities_held"] == 3


def test_a_stream_without_entities_holds_nothing_for_them():
    model = belated.Model("dogd")
    model.observe(1, {"card": "a"})
    assert "entities" not in model.stats()["bytes_by_share"]
    assert engine_of(model).pipeline.join.history.nbytes({"row": 10**6}) < 1000

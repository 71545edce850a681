"""What `explain` promises: an exact sum, known causes first, no change, and 20 answers."""

import gc
import math
import pickle
import weakref

import numpy as np
import polars as pl
import pytest

import belated
from belated.core.errors import InputError
from belated.engine.explain import api
from belated.engine.model import engine_of
from belated.learners.registry import LEARNERS
from benchmarks.explanations import CAUSES, share_found
from tests.engine.history import payments

pytestmark = pytest.mark.filterwarnings("ignore::belated.HealthWarning")
REST = "(other features)"


def rows_of(count, width=2, seed=0):
    rng = np.random.default_rng(seed)
    for values in rng.normal(size=(count, width)).tolist():
        row = {f"x{at}": value for at, value in enumerate(values)}
        yield row | {"shop": f"s{rng.integers(4)}", "flag": int(rng.random() < 0.1)}


def trained(learner="dogd", count=600, width=2, label=None, **settings):
    model, label = belated.Model(learner, **settings), label or fraud
    for at, row in enumerate(rows_of(count, width)):
        model.observe(at, row)
        model.label(at, label(row))
    return model


def fraud(row):
    return "fraud" if row["x0"] + 2 * row["flag"] > 1 else "ok"


def log_odds(chances, of):
    return math.log(chances[of] / sum(p for name, p in chances.items() if name != of))


def check_sum(model, score, rows, **asked):
    """A row's score less its contributions is the typical row's score, so it is one number."""
    totals = [sum(change for _, change in model.explain(row, None, **asked)) for row in rows]
    typical = [score(model.predict(row)) - total for row, total in zip(rows, totals, strict=True)]
    assert typical == pytest.approx([typical[0]] * len(rows), rel=1e-9, abs=1e-9)
    assert np.ptp(totals) > 0


def odd_rows(width=2):
    one, *others = rows_of(6, width, seed=1)
    return [*others, one | {"x0": None}, one | {"shop": "new", "unknown": 1}, {}]


@pytest.mark.parametrize("width", [2, 11, 15, 200])
@pytest.mark.parametrize("learner", ["auto", "dogd"])
def test_contributions_sum_to_the_log_odds_and_nothing_changes(learner, width):
    model = trained(learner, width=width)
    before, rows = pickle.dumps(model), odd_rows(width)
    check_sum(model, lambda answer: log_odds(answer.proba, "fraud"), rows)
    check_sum(model, lambda answer: log_odds(answer.proba, "ok"), rows, of="ok")
    assert pickle.dumps(model) == before
    reasons = model.explain(rows[0], None)
    assert reasons == pickle.loads(before).explain(rows[0], None)
    assert reasons[:5] == model.explain(rows[0])
    assert reasons == sorted(reasons, key=lambda it: -abs(it[1]))
    assert (REST in dict(reasons)) == (width >= 15)
    assert dict(reasons).keys() == rows[0].keys() or width >= 15


@pytest.mark.slow
@pytest.mark.parametrize("learner", sorted(LEARNERS))
def test_every_learner_is_explained(learner):
    model = trained(learner, 300)
    before = pickle.dumps(model)
    check_sum(model, lambda answer: log_odds(answer.proba, "fraud"), odd_rows())
    assert api.importance(engine_of(model))
    assert pickle.dumps(model) == before


def test_a_linear_models_contributions_are_its_terms():
    model, row = trained(width=30), next(rows_of(1, 30, seed=2)) | {"x0": 2.0}
    moved = row | {"x0": 3.0}
    rise = log_odds(model.predict(moved).proba, "fraud") - log_odds(
        model.predict(row).proba, "fraud"
    )
    assert model.explain(row)[0] == ("x0", pytest.approx(2 * rise, rel=0.1))
    assert model.explain(moved)[0][1] - model.explain(row)[0][1] == pytest.approx(rise)


def test_a_flag_that_is_seldom_set_counts_only_when_it_is():
    model, row = trained("auto", 2000), {"x0": 0.0, "x1": 0.0, "shop": "s1"}
    assert dict(model.explain(row | {"flag": 0}))["flag"] == 0
    assert model.explain(row | {"flag": 1})[0][0] == "flag"


@pytest.mark.parametrize("learner", ["auto", "dogd"])
def test_a_regressions_sum_to_the_mean(learner):
    model = trained(learner, label=lambda row: 100 - 30 * row["x1"], task="regression")
    check_sum(model, lambda answer: answer.value, odd_rows())
    assert model.explain(odd_rows()[0] | {"x1": 2})[0] == ("x1", pytest.approx(-60, rel=0.25))


def test_a_durations_sum_to_a_horizons_log_odds_or_the_median():
    model, rng = belated.Model(task="duration", within=[10, 20]), np.random.default_rng(0)
    rows = [*rows_of(1500)]
    ends = [at + 10 * math.exp(it["x0"] / 2 + rng.normal() / 5) for at, it in enumerate(rows)]
    for time, at in sorted(
        [*zip(ends, range(1500), strict=True), *((at, at) for at in range(1500))]
    ):
        model.observe(at, rows[at], time) if time == at else model.label(at, None, time)
    before, rows = pickle.dumps(model), odd_rows()
    for of, horizon in ((None, 10), (20, 20)):
        odds = lambda it, by=horizon: math.log(it.within[by] / (1 - it.within[by]))  # noqa: E731
        check_sum(model, odds, rows, of=of)
    check_sum(model, lambda answer: answer.value, rows, of="value")
    slow = rows[0] | {"x0": 1.5}
    (name, sooner), (same, longer) = model.explain(slow)[0], model.explain(slow, of="value")[0]
    assert (name, same) == ("x0", "x0")
    assert sooner < 0 < longer
    assert pickle.dumps(model) == before


def test_a_horizon_that_came_from_a_flag_can_be_named_by_its_number():
    model, row = trained("auto", 50, label=lambda _: None, task="duration", within="20"), {"x0": 1}
    assert model.explain(row, of=20) == model.explain(row, of="20") != []


def test_medians_that_cannot_be_told():
    """Only the flagged rows ever end."""
    model = belated.Model(task="duration")
    for at, row in enumerate(rows_of(2000)):
        model.observe(at, row, at)
        if row["flag"]:
            model.label(at, None, at + 0.5)
    row = odd_rows()[0]
    assert model.predict(row | {"flag": 0}).value is None
    assert model.explain(row | {"flag": 0}) == []
    name, change = model.explain(row | {"flag": 1})[0]
    assert name == "flag"
    assert -2000 < change < -500


def test_which_class_is_explained():
    row = odd_rows()[0] | {"x0": 3.0}
    for label, expected in [
        (lambda it: "rare" if it["x0"] < -1 else "common", "rare"),
        (lambda it: it["x0"] > -1, True),
        (lambda it: "abc"[int(np.digitize(it["x0"], [-1, 1]))], "c"),
    ]:
        model = trained(label=label)
        assert api.explain(engine_of(model), row, 5, None).of == expected
        assert model.explain(row) == model.explain(row, of=expected)
    check_sum(model, lambda answer: log_odds(answer.proba, "b"), odd_rows(), of="b")


def test_a_default_class_is_not_taken_for_the_rare_one():
    model = belated.Model("dogd", timeout=500, default_label="ok")
    for at, row in enumerate(rows_of(520)):
        model.observe(at, row)
        if fraud(row) == "fraud":
            model.label(at, "fraud")
    assert api.explain(engine_of(model), row, 5, None).of == "fraud"


@pytest.mark.parametrize("task", ["classification", "regression", "duration"])
def test_there_are_no_reasons_before_any_label(task):
    model = belated.Model(task=task, classes=["a", "b"] if task == "classification" else None)
    assert model.explain({"x": 1}) == []
    assert model.explain_pending(0) is None
    model.observe(0, {"x": 1})
    assert model.explain({"x": 2}) == model.explain_pending(0) == []


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"top": 0}, "top is 0"),
        ({"top": 2.5}, "whole number"),
        ({"of": "frod"}, "no 'frod' to explain.*'fraud'"),
        ({"of": ["ok"]}, "to explain"),
        ({"features": [1]}, "Give a dict"),
    ],
)
def test_bad_questions_are_refused(asked, message):
    with pytest.raises(InputError, match=message):
        trained(count=50).explain(**{"features": {}} | asked)


def test_long_names_are_whole_and_unknown_ones_play_no_part():
    model, name = belated.Model("dogd"), "é" * 31 + "long" * 20
    for at in range(100):
        model.observe(at, {name: at % 10})
        model.label(at, at % 10 > 7)
    assert [it for it, _ in model.explain({name: 9, "other": 1})] == [name]


def test_a_feature_that_has_gone_is_no_reason():
    model = trained(count=2000)
    for at, row in enumerate(rows_of(300)):
        model.observe(f"later {at}", {"x0": row["x0"]})
    assert [name for name, _ in model.explain({"x0": 2})] == ["x0"]


def test_text_tags_history_and_pending_rows():
    model, twin = (belated.Model(**payments.NAMED) for _ in range(2))
    for at, event in enumerate(payments.events(1500)):
        assert payments.give(model, event) == payments.give(twin, event)
        if at % 7 == 0:
            model.explain(event.get("features", {}))
            model.explain_pending(event["id"])
    assert pickle.dumps(model) == pickle.dumps(twin)
    row = {"card": 1, "shop": "s1", "amount": 20.0, "note": "refund x1", "tags": ["a", "b"]}
    rows = [row, row | {"note": "a gift"}, row | {"shop": None, "tags": []}, row | {"card": 777}]
    check_sum(model, lambda answer: log_odds(answer.proba, "bad"), rows)
    assert model.explain(rows[1])[0][0] == "note"

    model.observe("asked", rows[3], 2000.0)
    assert model.explain_pending("asked", None) != model.explain(rows[3], None)
    assert "card: not seen before" in dict(model.explain_pending("asked", None))
    model.label("asked", "ok", 2000.0)
    assert model.explain_pending("asked") is None


def test_a_pending_row_without_history_has_the_reasons_of_its_features():
    model, row = trained("auto"), odd_rows()[0]
    model.observe("asked", row)
    assert model.explain_pending("asked", None) == model.explain(row, None)


@pytest.mark.parametrize("classes", [["ok", "fraud"], ["fraud", "ok"]])
def test_history_is_worded_truly(classes):
    model, rng = belated.Model("dogd", classes=classes, entities="till"), np.random.default_rng(0)
    for at in range(4000):
        till = int(rng.integers(20))
        model.observe(at, {"till": till, "amount": rng.lognormal(3)})
        is_hit = (till == 0 and at > 3600) or (till == 1 and at < 1500)
        model.label(at, "fraud" if is_hit else "ok")

    def reasons(till, amount=30.0):
        return dict(model.explain({"till": till, "amount": amount}, None)).keys()

    assert "till: fraud reported lately" in reasons(0)
    assert "till: fraud reported in the past" in reasons(1)
    assert "till: no fraud reported lately" in reasons(2)
    assert "till: amount far above its usual" in reasons(2, 500.0)
    assert "till: amount far below its usual" in reasons(2, 1.0)
    assert reasons(99) == {"till", "amount", "till: not seen before"}
    assert reasons(None) == {"till", "amount", "till: no history"}


def test_an_entitys_amounts_are_worded_truly():
    model = belated.Model("dogd", task="regression", entities="till")
    for at, till in enumerate(np.random.default_rng(0).integers(20, size=1000).tolist()):
        model.observe(at, {"till": till})
        model.label(at, 1.0 + till)
    assert "till: outcomes higher than is typical" in dict(model.explain({"till": 19}))
    assert "till: outcomes lower than is typical" in dict(model.explain({"till": 0}))


def test_held_labels_count_and_stay_held():
    model, rows = belated.Model(), [*rows_of(600)]
    for at, row in enumerate(rows):
        model.observe(at, row)
    for at in reversed(range(600)):
        model.label(at, fraud(rows[at]))
    before = pickle.dumps(model)
    assert engine_of(model).pipeline.join.bursts.held
    check_sum(model, lambda answer: log_odds(answer.proba, "fraud"), odd_rows())
    assert model.explain(rows[0] | {"x0": 3, "flag": 0})[0][0] == "x0"
    assert pickle.dumps(model) == before


@pytest.mark.parametrize("width", [2, 13, 200])
def test_an_estimator_is_asked_at_most_20_times_and_may_fail(width):
    from river import linear_model, preprocessing

    class Counted(linear_model.LogisticRegression):
        left = math.inf

        def predict_proba_one(self, x):
            Counted.left -= 1
            assert Counted.left >= 0
            return super().predict_proba_one(x)

    learner = preprocessing.FeatureHasher(1024, seed=0) | Counted()
    model = trained(learner, 200, width, lambda row: row["x0"] > 0.5)
    row, Counted.left = odd_rows(width)[0] | {"x0": 3.0}, 20
    reasons = model.explain(row)
    assert reasons[0][0] == "x0"
    Counted.left = 3
    with pytest.raises(belated.BelatedError):
        model.explain(row)
    Counted.left = math.inf
    assert model.explain(row) == reasons


@pytest.mark.filterwarnings("ignore::belated.BudgetWarning")
def test_a_crowded_model_explains_as_its_snapshot_does():
    """Rows are evicted, slots are reused and renumbered, and the batch is let go of."""
    model, rng = belated.Model("dogd", "1MB", entities="card"), np.random.default_rng(0)
    for turn in range(12):
        ids = np.arange(1000) + 1000 * turn
        tags = [[f"t{tag}" for tag in rng.integers(9000, size=turn + 1)] for _ in ids]
        frame = pl.DataFrame({"id": ids, "card": ids % 700, f"x{turn // 4}": ids % 7, "tags": tags})
        model.observe_many(frame)
        model.label_many(frame[:-5].select("id", label=pl.col("id") % 7 > 4))
        if turn % 5 == 4:
            model.resize("2MB" if turn == 4 else "1MB")
        row, copy = frame.drop("id").row(-1, named=True), pickle.loads(pickle.dumps(model))
        assert model.explain_pending(ids[-1], None) == copy.explain_pending(ids[-1], None) != []
        assert model.explain(row, None) == copy.explain(row, None)
        check_sum(model, lambda answer: log_odds(answer.proba, True), [row, {}, {"x1": 6}])
    assert model.stats()["features_recycled"]


def test_an_explained_model_is_freed():
    model = trained(count=50)
    model.explain({"x0": 1})
    pipeline = weakref.ref(engine_of(model).pipeline)
    del model
    gc.collect()
    assert pipeline() is None


@pytest.mark.parametrize("width", [8, pytest.param(200, marks=pytest.mark.slow)])
@pytest.mark.parametrize("cause", CAUSES)
def test_known_causes_rank_first(cause, width):
    least = 0.75 if (cause, width) == ("interaction", 200) else 0.9
    assert share_found(cause, width, 10_000, seed=0) >= least

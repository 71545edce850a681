"""belated's regressors inside River and scikit-learn."""

import math
import pickle

import numpy as np
import pytest
from river import checks, compose, evaluate, metrics
from sklearn.utils import estimator_checks

import belated
from belated.adapters import river, sklearn
from belated.engine.model import engine_of

_rng = np.random.default_rng(0)
X = _rng.normal(size=(1500, 2))
Y = 500 + X @ [20, -10] + 5 * _rng.normal(size=1500)
ROWS = [{"x0": a, "x1": b} for a, b in X.tolist()]


@pytest.mark.parametrize("learner", [pytest.param("auto", marks=pytest.mark.slow), "dogd"])
def test_rivers_checks_pass(learner, monkeypatch):
    # Some checks make their own estimator from these.
    monkeypatch.setattr(river.Regressor, "_unit_test_params", lambda *_: [{"learner": learner}])
    checks.check_estimator(river.Regressor(learner))
    assert not river.Regressor(learner)._unit_test_skips()


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("learner", ["auto", "dogd"])
def test_scikit_learns_checks_pass_with_no_expected_failures(learner):
    results = estimator_checks.check_estimator(sklearn.Regressor(learner))
    passed = {result["check_name"] for result in results if result["status"] == "passed"}
    assert {result["check_name"] for result in results} - passed <= {"check_array_api_input"}
    assert {"check_regressors_train", "check_sample_weight_equivalence_on_dense_data"} <= passed


def test_with_ids_river_gets_the_answers_of_a_model_that_keeps_its_rows_pending():
    rows = [(x, Y[row], {"id": row}) for row, x in enumerate(ROWS[:200])]
    pipeline = compose.Select("x0", "x1") | river.Regressor("dogd")
    steps = evaluate.iter_progressive_val_score(
        rows, pipeline, metrics.MAE(), delay=20.5, yield_predictions=True
    )
    model, expected = belated.Model("dogd", task="regression"), []
    for row, x in enumerate(ROWS[:200]):
        if row > 20:
            model.label(row - 21, Y[row - 21])
        value = model.observe(row, x).value
        expected.append(0 if row <= 20 else value)
    assert [step["Prediction"] for step in steps] == expected


def test_partial_fit_in_parts_equals_a_model_trained_row_by_row():
    model, in_parts = belated.Model("dogd", task="regression"), sklearn.Regressor("dogd")
    for row, x in enumerate(ROWS[:200]):
        model.observe(row, x)
        model.label(row, Y[row])
    for part in np.split(np.arange(200), [1, 2, 150]):
        in_parts = pickle.loads(pickle.dumps(in_parts.partial_fit(X[part], Y[part])))
    for regressor in (in_parts, sklearn.Regressor("dogd", shuffle=False).fit(X[:200], Y[:200])):
        assert regressor.predict(X[:9]).tolist() == [model.predict(x).value for x in ROWS[:9]]


def test_rivers_interval_covers_its_share():
    regressor, inside = river.Regressor(quantiles=[0.1, 0.5, 0.9]), []
    assert regressor.predict_one(ROWS[0], with_interval=True).width == math.inf
    for row, (x, y) in enumerate(zip(ROWS, Y, strict=True)):
        interval = regressor.predict_one(x, with_interval=True, id=row)
        quantiles = regressor.predict_quantiles_one(x, id=row)
        inside.append(y in interval)
        regressor.learn_one(x, y, id=row)
    assert (interval.lower, interval.upper) == (quantiles[0.1], quantiles[0.9])
    assert np.mean(inside[200:]) == pytest.approx(0.8, abs=0.05)


def test_scikit_learns_quantiles_cover_their_shares():
    regressor = sklearn.Regressor(quantiles=[0.9, 0.25]).fit(X[:1000], Y[:1000])
    assert regressor.quantiles_.tolist() == [0.25, 0.9]
    below = Y[1000:, None] < regressor.predict_quantiles(X[1000:])
    assert below.mean(axis=0) == pytest.approx([0.25, 0.9], abs=0.08)


def test_a_learner_without_quantiles_says_so():
    with pytest.raises(belated.BelatedError, match="dogd gives no quantiles"):
        river.Regressor("dogd").predict_one({}, with_interval=True, id=0)
    with pytest.raises(belated.BelatedError, match="dogd gives no quantiles"):
        sklearn.Regressor("dogd").fit(X[:9], Y[:9]).predict_quantiles(X[:9])
    with pytest.raises(belated.BelatedError, match="needs two quantiles"):
        river.Regressor("dogd", quantiles=[0.5]).predict_one({}, with_interval=True)


@pytest.mark.parametrize("amount", [math.nan, -math.inf, -1e200, "12", None])
def test_a_bad_amount_leaves_no_trace(amount):
    one, other = river.Regressor("dogd"), sklearn.Regressor("dogd").fit(X[:9], Y[:9])
    before = pickle.dumps((one, other))
    with pytest.raises(belated.BelatedError):
        one.learn_one({"x": 1}, amount)
    with pytest.raises(ValueError, match=r"label|Input y"):
        other.partial_fit(X[:2], [1.0, amount])
    assert pickle.dumps((one, other)) == before


@pytest.mark.parametrize("dtype", ["m8[s]", "m8[ns]", "M8[ns]"])
def test_times_are_no_amounts_in_any_unit(dtype):
    with pytest.raises(belated.BelatedError, match="needs a number"):
        sklearn.Regressor("dogd").fit([[1], [2]], np.array([1, 2], dtype))


def test_river_counts_the_models_arrays_and_not_the_compiler():
    model = river.Regressor("dogd")
    model.learn_one({"x": 1.0}, 2.0)
    assert model._raw_memory_usage == engine_of(model.model).bytes_held() < 500_000

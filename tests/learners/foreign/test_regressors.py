"""River's and scikit-learn's regressors as learners."""

import copy

import numpy as np
import polars as pl
import pytest
from river import cluster, linear_model, preprocessing
from sklearn.cluster import MiniBatchKMeans
from sklearn.linear_model import SGDClassifier, SGDRegressor

import belated
from belated.learners import Wrapped

X = np.random.default_rng(0).normal(size=(200, 2))
Y = 3 + X @ [2, -1]
ROWS = [{"x0": a, "x1": b} for a, b in X.tolist()]


def regression(learner, **settings):
    return belated.Model(learner, task="regression", **settings)


def test_a_river_pipeline_answers_as_it_does_alone():
    alone = preprocessing.StandardScaler() | linear_model.LinearRegression()
    model = regression(alone)
    for row, x in enumerate(ROWS):
        answer = model.observe(row, x, weight=1 + row % 2)
        assert answer.value == (alone.predict_one(x) if row > 5 else None)
        if (late := row - 5) >= 0:
            model.label(late, Y[late])
            alone.learn_one(ROWS[late], float(Y[late]), w=1 + late % 2)
    assert (answer.value, answer.quantiles) == (pytest.approx(Y[-1], abs=0.3), {})
    assert regression(alone).observe(0, x).value == alone.predict_one(x)  # it came trained


@pytest.mark.parametrize("is_trained", [False, True])
def test_a_scikit_learn_regressor_answers_as_it_does_alone(is_trained):
    alone = SGDRegressor(random_state=0)
    if is_trained:
        alone.fit(X, -Y)
    model, alone = regression(alone), copy.deepcopy(alone)
    for row, x in enumerate(ROWS[:40]):
        expected = alone.predict(X[[row]])[0] if row or is_trained else None
        assert model.observe(row, x, weight=2).value == expected
        model.label(row, Y[row])
        alone.partial_fit(X[[row]], Y[[row]], sample_weight=[2])


def test_a_new_column_starts_a_scikit_learn_regressor_afresh():
    model = regression(SGDRegressor(learning_rate="constant", eta0=0.05))
    for row, x in enumerate(ROWS):
        model.observe(row, x if row > 20 else {"x0": x["x0"]})
        model.label(row, Y[row])
    assert model.stats()["learner_stats"]["restarts"] == 1
    assert model.predict(ROWS[0]).value == pytest.approx(Y[0], abs=0.1)


class Parrot:
    """Answers with its feature, and writes down its lessons."""

    def __init__(self):
        self.lessons = []

    def predict_one(self, x):
        return float(x["say"])

    def learn_one(self, x, y):
        self.lessons.append(y)


def test_defaults_corrections_and_labels_that_come_first_are_each_one_update():
    model = regression(Parrot(), timeout=5, default_label=0)
    model.label("first", 1.5, 0)
    for row in ("first", "silent", "late"):
        model.observe(row, {"say": "1"}, 1)
    model.label("silent", 0, 9)  # confirms the default
    model.label("late", 2.5, 9)
    model.label("late", 3.5, 9)
    assert model._engine.pipeline.learner._adapter._model.lessons == [1.5, 0, 0, 2.5, 3.5]


@pytest.mark.parametrize("answer", ["nan", "inf", "-1e200"])
def test_an_unusable_answer_is_an_error_and_the_model_goes_on(answer):
    model = regression(Parrot())
    with pytest.raises(belated.BelatedError, match=r"Parrot answered .* not a usable amount"):
        model.observe(0, {"say": answer})
    assert model.observe(0, {"say": answer}).value is None
    assert model.observe(1, {"say": "4"}).value == 4
    assert model.stats()["learner_stats"]["failures"] == 1


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: regression(linear_model.LogisticRegression()), "not a regressor"),
        (lambda: regression(SGDClassifier()), "not a regressor"),
        (lambda: belated.Model(linear_model.LinearRegression()), "--task regression"),
        (lambda: belated.Model(SGDRegressor()), "--task regression"),
        (lambda: regression(cluster.KMeans()), "not a classifier or a regressor"),
        (lambda: regression(MiniBatchKMeans()), "not a classifier or a regressor"),
        (lambda: Wrapped(linear_model.LinearRegression(), positive=1), "Leave out positive"),
    ],
)
def test_an_estimator_of_another_kind_is_refused_at_once(make, message):
    with pytest.raises(belated.BelatedError, match=message):
        make()


@pytest.mark.filterwarnings("ignore::belated.BudgetWarning", "ignore::belated.HealthWarning")
def test_sampling_the_pending_rows_does_not_lengthen_its_steps():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(6000, 4))
    frame = pl.DataFrame(x, schema=list("abcd")).with_columns(label=x.sum(1))
    frame = frame.with_columns(pl.col("label") + rng.normal(size=6000))
    options = {"task": "regression", "delay": 2500, "memory": "100KB"}
    result = belated.replay(frame, learner=linear_model.LinearRegression(), **options)
    (model,) = result.models.values()
    assert model.stats()["evicted"] > 5000
    assert (result.predictions["value"] - frame["label"])[-1000:].std() < 1.1  # the noise's is 1

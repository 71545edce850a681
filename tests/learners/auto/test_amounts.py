"""`auto` with task="regression", on streams whose truth is known."""

import pickle
from dataclasses import replace

import numpy as np
import pytest

import belated
from belated.engine.model import engine_of
from benchmarks import amount_streams
from benchmarks.amount_streams import LEVELS, Amounts, coverage, gaussian, pinball
from tests.scripts import as_events, awkward_script

pytestmark = pytest.mark.filterwarnings("ignore::belated.BudgetWarning")
ROWS, LATER = 8000, slice(4000, None)
X = np.random.default_rng(0).normal(size=(ROWS, 5))
SIGNAL, DELAYS = X[:, 0] + np.sin(2 * X[:, 1]), np.random.default_rng(1).exponential(100, ROWS)


def mapped(stream, function):
    return replace(stream, amount=function(stream.amount), quantiles=function(stream.quantiles))


PLAIN = gaussian(X, SIGNAL, 0.5, DELAYS)
SHAPES = {
    "tiny": mapped(PLAIN, lambda y: 1e-12 * y),
    "huge and negative": mapped(PLAIN, lambda y: 1e20 * y - 1e23),
    "heavy tail": mapped(PLAIN, lambda y: np.exp(1.5 * y)),
    "mass at zero": mapped(PLAIN, lambda y: np.maximum(y, 0)),
    "counts": mapped(PLAIN, lambda y: np.floor(np.exp(1 + y / 2))),
    "noise that varies": gaussian(X, SIGNAL, 0.2 + 0.4 * abs(X[:, 2]), DELAYS),
    "trend": gaussian(X, SIGNAL + np.arange(ROWS) / 500, 0.5, DELAYS),
    "level shift": gaussian(X, SIGNAL + 1000 * (np.arange(ROWS) > 3000), 0.5, DELAYS),
}


@pytest.mark.parametrize("name", SHAPES)
def test_one_setting_serves_any_amounts(name):
    stream = SHAPES[name]
    quantiles, amount = stream.replay()[1][LATER], stream.amount[LATER]
    assert (np.diff(quantiles) >= 0).all()
    assert pinball(quantiles, amount) < 1.15 * pinball(stream.quantiles[LATER], amount)
    best = coverage(stream.quantiles[LATER], amount)  # over 0.8 only where amounts are tied
    assert coverage(quantiles, amount) == pytest.approx(best, abs=0.03)
    if name == "counts":
        assert (quantiles == quantiles.round()).all()


def test_the_mean_of_a_heavy_tail_is_not_its_median():
    means = mapped(PLAIN, np.exp).replay()[0]
    assert means[LATER].mean() == pytest.approx(np.exp(SIGNAL + 0.125)[LATER].mean(), rel=0.04)


@pytest.mark.parametrize(("kind", "seed"), [("waves", 0), ("growing noise", 1)])
def test_the_interval_holds_under_drift_and_a_long_delay(kind, seed):
    stream = amount_streams.drifting(kind, seed)
    assert 0.77 < coverage(stream.replay()[1][3000:], stream.amount[3000:]) < 0.83


@pytest.mark.parametrize("kind", ["in proportion", "exponential"])
def test_waiting_rows_correct_for_large_amounts_that_come_late(kind):
    stream, rows = amount_streams.late(kind, 0), slice(12_000, None)
    assert stream.replay()[0][rows].mean() == pytest.approx(stream.mean[rows].mean(), rel=0.05)
    assert stream.mean_so_far(rows.start) < 0.85 * stream.mean.mean()


def test_silence_is_no_purchase():
    buys = X[:, 3] + np.random.default_rng(2).normal(size=ROWS) > 0.7
    amount, silence = np.exp(3 + X[:, 4] / 2) * buys, {"timeout": 800, "default_label": 0}
    stream = Amounts(X[:, :4], amount, np.where(buys, DELAYS, np.inf), amount, None, silence)
    means, quantiles = (it[LATER] for it in stream.replay())
    assert means.mean() == pytest.approx(amount[LATER].mean(), rel=0.08)
    assert (quantiles[X[LATER, 3] < -0.5, 2] == 0).all()
    assert (quantiles[X[LATER, 3] > 2, 2] > 10).all()


@pytest.mark.parametrize("row", [0, 2, 1000])
@pytest.mark.parametrize("is_corrected", [False, True])
def test_an_absurd_amount_does_no_lasting_harm(row, is_corrected):
    amount = 12 * np.exp(PLAIN.amount / 2)

    def error(wrong):
        model, means = belated.Model(task="regression", entities="shop"), []
        for at in range(2000):
            features = {"a": X[at, 0], "b": X[at, 1], "shop": at % 20}
            means.append(model.observe(at, features).value)
            model.label(at, wrong if at == row else amount[at])
            if at == row + 20 and is_corrected:
                model.label(row, amount[row])
        return np.sqrt(np.mean((means[1100:] - amount[1100:2000]) ** 2))

    assert error(1e12) < 1.04 * error(amount[row])


def test_equal_amounts_are_predicted_and_nothing_is_before_any():
    model = belated.Model(task="regression")
    first = model.observe("first", {"x": 0.0})
    assert (first.value, first.quantiles) == (None, {0.1: None, 0.5: None, 0.9: None})
    for row in range(300):
        answer = model.observe(row, {"x": X[row, 0]})
        model.label(row, 7.5)
    assert [answer.value, *answer.quantiles.values()] == pytest.approx([7.5] * 4, rel=0.01)


def test_a_weight_counts_in_the_mean():
    model = belated.Model(task="regression")
    for row in range(3000):
        amount, weight = (10.0, 3) if X[row, 0] > 0 else (20.0, 1)
        model.observe(row, {"x": X[row, 1]}, weight=weight)
        model.label(row, amount + X[row, 2])
    assert model.predict({"x": 0.0}).value == pytest.approx(12.5, abs=0.6)


def test_replaced_features_are_recovered():
    model, errors = belated.Model(task="regression"), []
    for row in range(3300):
        old, new = {"a": X[row, 0], "b": X[row, 1]}, {"c": X[row, :2].sum(), "d": -X[row, 1]}
        answer = model.observe(row, old if row < 2500 else old | new if row < 3000 else new)
        if row < 2500:
            model.label(row, PLAIN.amount[row])
        errors.append((answer.value or 0) - SIGNAL[row])
    assert np.std(errors[3100:]) < 0.35 * SIGNAL.std()


@pytest.mark.parametrize(
    "settings",
    [{}, {"memory": "200KB"}, {"timeout": 25, "default_label": 0, "entities": "shop"}],
)
def test_batching_saving_and_questions_change_nothing(settings):
    amounts = {"a": 0, "b": 2.5, "c": -40.0, "d": 1e12, "e": 7}
    script = [
        it
        if isinstance(it.content, dict)
        else it._replace(content=amounts[it.content] * (1 + len(str(it.id))))
        for it in awkward_script(0, rows=700)
    ]
    batched, single = (belated.Model(task="regression", quantiles=LEVELS, **settings) for _ in "ab")
    answers = []
    for at, (row, content, time) in enumerate(script):
        if isinstance(content, dict):
            answers.append(single.observe(row, content, time))
        else:
            single.label(row, content, time)
        if at % 97 == 5:
            before = pickle.dumps(single)
            single.predict({"x0": 1.0}), single.predict_pending(row)
            assert pickle.dumps(single) == before
            single = pickle.loads(before)
    assert [*engine_of(batched).apply(as_events(script)).predictions()] == answers
    assert batched.stats() == single.stats()
    assert single.stats()["bytes"] <= single.stats()["memory"]
    assert all(np.isfinite([it.value, *it.quantiles.values()]).all() for it in answers[100:])


def test_rare_large_amounts_count_in_the_mean():
    is_large = np.random.default_rng(2).random(ROWS) < 0.02
    means = mapped(PLAIN, lambda y: (y.T + 10 + 990 * is_large).T).replay()[0]
    assert means[LATER].mean() == pytest.approx(29.8, rel=0.15)


def test_a_shift_of_heavy_tailed_amounts_does_not_inflate_the_mean():
    stream = mapped(PLAIN, lambda y: (np.exp(y.T / 2) * np.where(np.arange(ROWS) > 2500, 10, 1)).T)
    assert stream.replay()[0][LATER].mean() == pytest.approx(stream.amount[LATER].mean(), rel=0.1)


def test_a_long_start_of_equal_amounts_is_outgrown():
    stream = mapped(PLAIN, lambda y: (5 + y.T * (np.arange(ROWS) > 2000)).T)
    assert (stream.replay()[0] - stream.amount)[6000:].std() < 0.8  # the noise is 0.5

"""The published learners on amounts: their arithmetic, and what users rely on."""

import pickle
from dataclasses import replace

import numpy as np
import pytest

import belated
from belated.engine.model import engine_of
from belated.learners.registry import LEARNERS
from tests.learners.streams import named, random_stream
from tests.reference import amounts
from tests.scripts import as_events, awkward_script

pytestmark = pytest.mark.filterwarnings("ignore::belated.HealthWarning")

NAMES = ["dogd", "lach", "densemble", "lasthint", "sf2el"]
FORMS = [*NAMES, "dogd:base=mlp,round=2", "lach:base=mlp,round=4", "sf2el:manifold=auto"]
KERNELS = ["dogd", "dogd:round=2", "lach", "sf2el:buffer=64"]  # one learner for each loop
ROWS = 2000
_rng = np.random.default_rng(0)
X, NOISE = _rng.normal(size=(ROWS, 3)), 0.5 * _rng.normal(size=ROWS)
Y = X @ [2, -1, 0] + NOISE


def regression(learner, **settings):
    return belated.Model(learner, task="regression", **settings)


def answers(model, y, delay=10, weights=None, names=lambda row: "abc"):
    found = []
    for row in range(len(y)):
        features = dict(zip(names(row), np.tile(X[row], 2), strict=False))
        features.pop("-", None)
        weight = None if weights is None else weights[row]
        found.append(model.observe(row, features, weight=weight).value)
        if row >= delay:
            model.label(row - delay, y[row - delay])
    return np.array(found, float)


def late_error(found, y):
    return np.sqrt(np.mean((found - y)[-500:] ** 2))


def changed(y, rows, amount):
    y = y.copy()
    y[rows] = amount
    return y


STREAMS = {
    "plain": Y[:150],
    "absurd": changed(Y[:150], [0, 60], [1e12, -1e12]),
    "large": changed(Y[:150], 60, 100),
    "moved": Y[:150] + 1e6 * (np.arange(150) > 70),
    "widened": Y[:150] * np.where((np.arange(150) > 40) & (np.arange(150) % 2), 1e4, 1),
    "rare": np.where(np.arange(150) % 30 == 29, 50 + Y[:150], 0),
}


@pytest.mark.parametrize("stream", STREAMS)
@pytest.mark.parametrize("form", ["", ",radius=1000"], ids=["sparse", "general"])
def test_dogd_and_its_scale_match_their_twin(form, stream):
    y, model = STREAMS[stream], regression(f"dogd:step=0.01{form}")
    twin, ours, theirs = amounts.DOGD(2, 0.01), [], []
    for row in range(len(y)):
        side = int(X[row, 0] > 0)
        ours.append(model.observe(row, {"side": "a"} if side else {}).value)
        theirs.append(twin.observe(row, np.array([side, 1.0])))
        labels = [(row - 3, y[row - 3])] * (row >= 3)
        for learner in (model, twin):
            for label in labels + [(row - 20, 0.5)] * (row in (80, 101, 132)):
                learner.label(*label)
    np.testing.assert_allclose(np.array(ours, float), theirs, rtol=1e-6, atol=1e-6)
    assert twin.scale.restarts == (stream in ("absurd", "moved"))


@pytest.mark.parametrize("rows", [1, 6])
@pytest.mark.parametrize(
    ("name", "hint", "options"),
    [
        ("lach", "lach", {}),
        ("lach", "lach", {"pseudo_label": "vote", "new": "copy", "iterations": 2}),
        ("lach", "lach", {"step": "theorem", "radius": 0.7}),
        ("lasthint", "last", {"radius": 0.7}),
        ("densemble", "none", {}),
    ],
    ids=str,
)
def test_the_pools_match_their_twin(name, hint, options, rows):
    stream, options = random_stream(0, rows=rows), {"step": 0.02, "pool": 50} | options
    stream.y = 100 + 7 * (stream.x[..., 0] - stream.x[..., 1] + stream.y)
    model = regression(LEARNERS[name](round=rows, scaled=False, salvage=False, **options))
    twin, ours = amounts.Pool(hint=hint, **options), []
    for t in range(stream.rounds):
        for row, x, y in stream.events(t):
            model.label(row, y) if x is None else model.observe(row, named(x))
        ours.append([model.predict(named(x)).value for x in stream.x[t]])
    np.testing.assert_allclose(np.array(ours, float), twin.run(stream), rtol=1e-6)
    assert model.stats()["learner_stats"]["hint_error"] == pytest.approx(twin.hint_error, rel=1e-5)


@pytest.mark.parametrize("learner", FORMS)
def test_amounts_of_any_scale_and_sign_are_learned_alike(learner):
    plain = answers(regression(learner), Y)
    assert np.isnan(plain[:11]).all()
    assert late_error(plain, Y) < 0.85  # the noise is 0.5, and the mean's error 2.3
    for factor, offset in [(1e-6, 0), (1e9, -3e10), (1, 1e9)]:
        other = answers(regression(learner), Y[:300] * factor + offset)
        np.testing.assert_allclose((other - offset) / factor, plain[:300], atol=1e-3)


@pytest.mark.parametrize("learner", KERNELS)
def test_an_absurd_amount_or_a_new_level_does_no_lasting_harm(learner):
    usual = late_error(answers(regression(learner), Y + 12), Y + 12)
    for row in (0, 4, 1400):
        model = regression(learner)
        assert late_error(answers(model, changed(Y + 12, row, 1e12)), Y + 12) < 1.05 * usual
    assert model.stats()["learner_stats"]["amounts_ignored"] == 1
    moved = Y - 1e7 * (np.arange(ROWS) > 1000)
    assert late_error(answers(regression(learner), moved), moved) < 1.05 * usual


@pytest.mark.parametrize("learner", KERNELS)
def test_the_correction_of_an_absurd_amount_is_learned_as_a_first_label(learner):
    corrected, right = regression(learner), regression(learner)
    for model in (corrected, right):
        answers(model, Y[:101], delay=0)
        model.observe("odd", {"a": 1.0})
    corrected.label("odd", 1e12)
    for model in (corrected, right):
        model.label("odd", 3.0)
    ours, theirs = (model.predict({"a": 1.0}).value for model in (corrected, right))
    assert ours == pytest.approx(theirs, abs=0.02)


@pytest.mark.parametrize("learner", KERNELS)
def test_absurd_amounts_that_are_corrected_never_come_to_be_believed(learner):
    model, found = regression(learner), []
    for row in range(ROWS):
        found.append(model.observe(row, dict(zip("abc", X[row], strict=True))).value or 0)
        model.label(row, 1e12 if row % 40 == 20 else Y[row])
        if row % 40 == 30:
            model.label(row - 10, Y[row - 10])
    assert model.stats()["learner_stats"]["amounts_ignored"] == ROWS // 40
    assert late_error(found, Y) < 1.05 * late_error(answers(regression(learner), Y), Y)


@pytest.mark.parametrize("learner", KERNELS)
def test_rare_amounts_that_correct_a_default_label_keep_their_mean(learner):
    model, found = regression(learner, timeout=5, default_label=0), []
    y = np.where(np.arange(ROWS) % 25 == 7, 500 * np.exp(NOISE), 0.0)
    for row in range(ROWS):
        found.append(model.observe(row, {"shop": "a"}).value)
        if row >= 20 and y[row - 20]:
            model.label(row - 20, y[row - 20])
    assert model.stats()["defaulted"] > 1900
    assert np.mean(found[1000:]) == pytest.approx(y[1000:].mean(), rel=0.15)


@pytest.mark.parametrize("learner", KERNELS)
def test_weights_count(learner):
    kind = np.random.default_rng(1).integers(3, size=ROWS)
    y, weights = np.array([10.0, 20, 5000])[kind], np.array([1.0, 9, 0])[kind]
    found = answers(regression(learner), y, weights=weights)
    assert found[-500:].mean() == pytest.approx(19, abs=0.5)


def test_sf2el_keeps_what_it_knew_when_features_are_replaced():
    def names(row):
        return "abc" if row < 1200 else "abcpqr" if row < 1500 else "---pqr"

    model = regression("sf2el")
    found = answers(model, Y[:1600], names=names)
    assert model.stats()["learner_stats"]["switches"] == 1
    assert np.sqrt(np.mean((found - Y[:1600])[1500:] ** 2)) < 1.1


@pytest.mark.filterwarnings("ignore::belated.BudgetWarning")
@pytest.mark.parametrize("learner", FORMS)
def test_batches_and_snapshots_change_no_answer(learner):
    amount = {"a": 12.5, "b": -3.0, "c": 0.0, "d": 700.0, "e": 1e12}
    script = [
        it if isinstance(it.content, dict) else it._replace(content=amount[it.content])
        for it in awkward_script(0, rows=300)
    ]
    settings = {"memory": "400KB", "timeout": 60, "default_label": 0}
    model, expected = regression(learner, **settings), []
    for at, (row, content, time) in enumerate(script):
        if isinstance(content, dict):
            expected.append(model.observe(row, content, time).value)
        else:
            model.label(row, content, time)
        if at % 150 == 0:
            model = pickle.loads(pickle.dumps(model))
    events = as_events(script)
    events = replace(events, labels=np.array(events.labels))
    found = engine_of(regression(learner, **settings)).apply(events).proba[:, 0]
    np.testing.assert_array_equal(found, np.array(expected, float))
    assert np.isfinite(found[100:]).all()


@pytest.mark.parametrize("learner", KERNELS)
def test_a_classifiers_snapshot_has_no_scale(learner):
    def has_scale(model):
        return any(path.startswith("scale.") for path in engine_of(model).pipeline.learner.export())

    assert has_scale(regression(learner))
    assert not has_scale(belated.Model(learner))


@pytest.mark.parametrize("name", sorted({*LEARNERS} - {*NAMES, "auto"}))
def test_the_others_refuse_by_name(name):
    with pytest.raises(belated.BelatedError, match=f"learner {name} cannot do regression"):
        regression(name)


@pytest.mark.parametrize("name", NAMES)
def test_the_hinge_is_refused(name):
    with pytest.raises(belated.BelatedError, match=f"{name} does regression with the square loss"):
        regression(f"{name}:loss=hinge")

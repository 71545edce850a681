import numpy as np
import polars as pl
import pytest

import belated
from tests.learners.evolving.streams import TIMES, as_frame
from tests.learners.recovery.probe import Notes, Probing
from tests.reference import amounts, sf2el, varying_features

ROWS, OVERLAP_FROM, SWITCH_AT = 260, 100, 130
OLD, NEW = ["a", "b", "c"], ["p", "q", "r", "s"]
KERNEL = {"buffer": 20, "step": 0.8, "ridge": 0.01}
MANIFOLD = {"manifold": 2.0, "edge": 0.7}


def stream(seed, is_delayed, presence=1.0):
    """The first label comes at once, so that the learners' class 0 is the references' +1."""
    rng = np.random.default_rng(seed)
    old = rng.normal(size=(ROWS, 3))
    values = np.hstack([old, old @ rng.normal(size=(3, 4)) + 0.1 * rng.normal(size=(ROWS, 4))])
    labels = (old[:, 0] + old[:, 1] ** 2 > 1).astype(int)
    labels[:2] = 0, 1
    values[SWITCH_AT:, :3] = values[:OVERLAP_FROM, 3:] = np.nan
    values[rng.random(values.shape) > presence] = np.nan
    delays = np.where(rng.random(ROWS) < 0.5, rng.integers(60, size=ROWS) * is_delayed, np.nan)
    delays[:2] = 0
    return as_frame(values, OLD + NEW, labels, np.arange(ROWS) + delays)


def probed(frame):
    model = belated.replay(frame, **TIMES, learner=Probing(rows=ROWS)).models.popitem()[1]
    return Notes(model)


def pairs(frame):
    """The engine's scaled rows with the old features recovered, as of each row's latest step."""
    notes = probed(frame)
    old = np.where(np.isnan(notes.given(OLD)), notes.scaled(OLD), notes.given(OLD))
    return list(zip(old, np.nan_to_num(notes.given(NEW)), strict=True))


def assert_matches(learner, reference, frame, on_arrival, on_label):
    scores, told, signs = [], frame["told"].to_numpy(), 1 - 2 * frame["label"].to_numpy()
    for row in range(ROWS):
        scores.append(reference.arrive(on_arrival[row]))
        for earlier in np.flatnonzero(told == row):
            reference.label(earlier, on_label[earlier], signs[earlier])
    ours = belated.replay(frame, **TIMES, learner=learner, seed=5).predictions["p_0"].to_numpy()
    assert ours[SWITCH_AT:].std() > 0.02
    np.testing.assert_allclose(ours[2:], 1 / (1 + np.exp(-np.array(scores[2:]))), atol=1e-6)


def spec(name, options):
    return f"{name}:{','.join(f'{key}={value}' for key, value in options.items())}"


@pytest.fixture(scope="module", params=[False, True], ids=["prompt", "delayed"])
def swap(request):
    frame = stream(int(request.param), request.param)
    return frame, pairs(frame.with_columns(told=np.nan * frame["told"])), pairs(frame)


@pytest.mark.parametrize(
    ("name", "use", "options"),
    [
        ("sf2el", "both", MANIFOLD | {"width": "auto"}),
        ("sf2el", "both", {"manifold": 500.0, "edge": 1.0, "width": 1.5, "horizon": 130}),
        ("nogd", "new", {"width": "auto"}),
        ("nogd", "new", MANIFOLD | {"width": 1.0}),
        ("urogd", "old", MANIFOLD | {"width": 1.0}),
        ("frogd", "frozen", MANIFOLD | {"width": 1.0}),
        ("fesl-variant", "both", {"width": 1.0}),
        ("sf2el", "both", MANIFOLD | {"width": "auto", "loss": "hinge"}),
        ("fesl-variant", "both", {"width": 1.0, "loss": "hinge", "kernel": "laplacian"}),
        ("sf2el", "both", MANIFOLD | {"width": "auto", "kernel": "laplacian"}),
        ("sf2el", "both", MANIFOLD | {"width": "auto", "kernel": "quadratic"}),
        ("sf2el", "both", MANIFOLD | {"width": 1.5, "kernel": "linear"}),
    ],
)
def test_kernel_learners(swap, name, use, options):
    only = name == "fesl-variant"
    reference = sf2el.KernelFamily(use, 5, OVERLAP_FROM, SWITCH_AT, only, **KERNEL, **options)
    assert_matches(spec(name, KERNEL | options), reference, *swap)


@pytest.mark.parametrize(
    ("name", "use", "options"),
    [
        ("sf2el", "both", {"width": "auto"}),
        ("sf2el", "both", {"width": 0.8}),
        ("nogd", "new", {"width": "auto", "kernel": "laplacian", "loss": "hinge"}),
    ],
)
def test_the_labels_choice_of_manifold_term(swap, name, use, options):
    options = KERNEL | {"manifold": "auto", "edge": 0.7} | options
    reference = sf2el.KernelFamily(use, 5, OVERLAP_FROM, SWITCH_AT, **options)
    assert_matches(spec(name, options), reference, *swap)
    assert len({chosen for model in reference.models for chosen in model.choices}) > 1


@pytest.mark.parametrize("manifold", [2.0, "auto"])
def test_regression(swap, manifold):
    frame, on_arrival, on_label = swap
    options = KERNEL | {"manifold": manifold, "edge": 0.7, "width": "auto"}
    reference = sf2el.KernelFamily("both", 5, OVERLAP_FROM, SWITCH_AT, loss="square", **options)
    model, scale = belated.Model(spec("sf2el", options), seed=5, task="regression"), amounts.Scale()
    y, ours, theirs = 40.0 * frame["label"].to_numpy() + np.sin(np.arange(ROWS)), [], []
    for row, features in enumerate(frame.select(OLD + NEW).iter_rows(named=True)):
        ours.append(model.observe(row, features).value)
        theirs.append(scale.amount_of(reference.arrive(on_arrival[row])))
        for earlier in np.flatnonzero(frame["told"].to_numpy() == row):
            model.label(earlier, y[earlier])
            assert scale.take(y[earlier])
            reference.label(earlier, on_label[earlier], scale.standardised(y[earlier]))
    np.testing.assert_allclose(np.array(ours, float), theirs, atol=1e-4)


def test_the_narrow_kernel_follows_rows_that_draw_together():
    shrink = pl.when(pl.col("seen") < 12).then(1).otherwise(0.03)
    frame = stream(2, False).with_columns(pl.col(OLD + NEW) * shrink)
    options = KERNEL | {"manifold": "auto", "edge": 0.7, "width": "auto"}
    reference = sf2el.KernelFamily("old", 5, OVERLAP_FROM, SWITCH_AT, **options)
    rows = pairs(frame.with_columns(told=np.nan * frame["told"])), pairs(frame)
    assert_matches(spec("urogd", options), reference, frame, *rows)
    narrow = reference.models[0].models[-1]
    assert narrow.width < 0.38 * narrow.usual_width
    assert max(reference.models[0].choices[-20:]) >= 2


@pytest.mark.parametrize(
    ("name", "use"),
    [("fesl-s", "both"), *(("fesl-c", use) for use in ("both", "new", "old", "frozen"))],
)
def test_fesl(swap, name, use):
    options = {"step": 0.5, "horizon": 65} | ({"use": use} if name == "fesl-c" else {})
    reference = sf2el.Fesl(name == "fesl-s", 5, OVERLAP_FROM, SWITCH_AT, 0.5, 65, use)
    assert_matches(spec(name, options), reference, *swap)


@pytest.mark.parametrize("variant", range(3))
def test_olsf(variant):
    frame = stream(2, True)
    options = {"variant": variant, "aggressiveness": 0.4, "radius": 2.0, "keep": 0.6}
    rows = probed(frame).given(OLD + NEW)
    assert_matches(spec("olsf", options), varying_features.Olsf(7, **options), frame, rows, rows)


def test_ocds():
    frame = stream(3, True, presence=0.7)
    options = {"step": 0.3, "fidelity": 2.0, "sparsity": 0.01, "smoothness": 0.02}
    rows = probed(frame).given(OLD + NEW)
    assert_matches(spec("ocds", options), varying_features.Ocds(7, **options), frame, rows, rows)


def test_opid():
    """The first column vanishes, two survive, and two are added. There are three classes."""
    rng = np.random.default_rng(4)
    values = rng.normal(size=(ROWS, 5)) + rng.normal(size=(ROWS, 1))
    labels = np.argmax(values @ rng.normal(size=(5, 3)), axis=1)
    values[SWITCH_AT:, 0] = values[: SWITCH_AT - 10, 3:] = np.nan
    told = np.where((np.arange(ROWS) > 0) & (np.arange(ROWS) < SWITCH_AT + 40), range(ROWS), np.nan)
    frame = as_frame(values, "vstmn", labels, told)
    x, y = np.column_stack([np.ones(ROWS), probed(frame).given("vstmn")]), np.eye(3)[labels]
    before, batch, survivors = slice(1, SWITCH_AT), slice(SWITCH_AT, SWITCH_AT + 40), [0, 2, 3]
    v = varying_features.opid_compress(x[before, :4], x[before, survivors], y[before], 2.0, 0.5)
    z1 = x[:, survivors] @ v
    p = varying_features.opid_expand(z1[batch], x[batch, 4:], y[batch], 0.5)
    fitted = np.vstack([z1[: batch.stop], (np.hstack([z1, z1, x[:, 4:]]) @ p)[batch.stop :]])
    fitted = np.maximum(fitted[SWITCH_AT + 1 :], 0.02)
    lines = belated.replay(
        frame, **TIMES, learner="opid:agreement=2,ridge=0.5,batch=40"
    ).predictions
    ours = lines.select("p_0", "p_1", "p_2").to_numpy()[SWITCH_AT + 1 :]
    np.testing.assert_allclose(ours, fitted / fitted.sum(1, keepdims=True), atol=1e-6)

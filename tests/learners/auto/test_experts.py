"""Each expert alone learns the kind of pattern that it is there for, and the stack all of them."""

import numpy as np
import polars as pl
import pytest

import belated
from belated.core.jit.compiled import kernel
from belated.core.jit.vectors import combine

EXPERTS = ("linear", "additive", "network", "trees", "neighbours")
ROWS = 4000


def only(expert):
    return "auto:" + ",".join(f"{other}=false" for other in EXPERTS if other != expert)


def late_accuracy(frame, learner="auto", delay=30, **options):
    lines = belated.replay(frame, learner=learner, delay=delay, **options).predictions.tail(1000)
    return (lines["prediction"] == lines["label"]).mean()


NO_CONTEXT = "auto:context=false"


def pattern(name):
    rng = np.random.default_rng(0)
    a, b, c = rng.normal(size=(3, ROWS))
    shop, item, price = (
        rng.integers(8, size=ROWS),
        rng.integers(8, size=ROWS),
        rng.integers(60, size=ROWS),
    )
    labels = {
        "plane": a + b > 0,
        "band": np.abs(a) < 0.7,
        "cross": rng.integers(2, size=(8, 8))[shop, item],
        "code": rng.integers(2, size=60)[price],
        "ring": a * a + b * b < 1.4,
        "xor": (a > 0) ^ (b > 0),
        "sectors": (np.arctan2(a, b) * 3 / np.pi + 3).astype(int),
    }[name]
    columns = {"a": 1e6 + a, "b": 1e-6 * b, "c": np.exp(3 * c)}
    if name in ("cross", "code"):
        columns = {"shop": shop.astype(str), "item": item.astype(str), "price": price}
    return pl.DataFrame(columns | {"label": labels.astype(int)})


@pytest.mark.parametrize(
    ("expert", "name"),
    [
        ("linear", "plane"),
        ("additive", "band"),
        ("additive", "cross"),
        ("additive", "code"),
        ("network", "ring"),
        ("network", "sectors"),
        ("trees", "xor"),
        ("trees", "sectors"),
        ("neighbours", "ring"),
    ],
)
def test_an_expert_alone_learns_its_pattern(expert, name):
    assert late_accuracy(pattern(name), only(expert)) > 0.9


@pytest.mark.parametrize("name", ["band", "cross", "ring", "xor"])
def test_the_stack_learns_what_a_linear_model_cannot(name):
    assert late_accuracy(pattern(name)) > 0.95
    assert late_accuracy(pattern(name), only("linear")) < 0.75


@pytest.mark.parametrize("memory", ["64KB", "300KB", "2MB"])
def test_a_small_budget_still_learns(memory):
    assert late_accuracy(pattern("band"), memory=memory, delay=10) > 0.9


@pytest.mark.parametrize(
    ("classes", "memory"), [(2, 58_500), (3, 65_200), (6, 91_200), (20, 225_600), (100, 992_000)]
)
def test_the_smallest_budgets_that_a_release_took_are_still_taken(classes, memory):
    model = belated.Model(memory=memory, classes=range(classes))
    assert len(model.observe(1, {"x": 1.0}).proba) == classes


@pytest.mark.parametrize("is_relative", [False, True])
def test_the_latest_rows_tell_about_this_one_before_their_labels_come(is_relative):
    """Either the class comes in runs, or it is whether x stands above its recent level."""
    rng = np.random.default_rng(5)
    noise, runs = rng.normal(size=9000), rng.normal(size=300).repeat(30)
    label = noise > 0 if is_relative else runs > 0
    frame = pl.DataFrame({"x": noise + (2 * runs if is_relative else label), "label": label})
    with_context, without = (late_accuracy(frame, it, delay=300) for it in ("auto", NO_CONTEXT))
    assert with_context > without + 0.03


def test_on_noise_the_stack_is_about_as_good_as_the_class_rates():
    rng = np.random.default_rng(1)
    frame = pl.DataFrame(rng.normal(size=(ROWS, 20))).with_columns(label=rng.random(ROWS) < 0.2)
    windows = belated.replay(frame, delay=100).metrics["auto"]["over_time"][8:]
    excess = [w["log_loss"] - w["baselines"]["majority"]["log_loss"] for w in windows]
    assert np.mean(excess) < 0.005


def test_columns_that_keep_being_replaced_reuse_their_dense_columns():
    model, rng, right = belated.Model(), np.random.default_rng(2), []
    for row in range(12_000):
        x = rng.normal(size=3).tolist()
        answer = model.observe(row, {f"{row // 400}-{j}": value for j, value in enumerate(x)})
        model.label(row, abs(x[0]) > 0.7)
        right.append(answer.label == (abs(x[0]) > 0.7))
    assert model._engine.pipeline.learner.targets.dense.width <= 32  # of 90 columns
    assert np.reshape(right, (-1, 400))[-5:, 300:].mean() > 0.8


def test_the_seed_matters_and_repeats():
    frame = pattern("ring").head(500)
    one, same, other = (belated.replay(frame, seed=s).predictions["p_1"] for s in (1, 1, 2))
    assert one.equals(same)
    assert not one.equals(other)


def test_the_vector_product_matches_numpy():
    @kernel
    def product(out, weights, rows):
        combine(out, weights[:, 1], rows, 5)

    rng = np.random.default_rng(3)
    weights, rows = rng.random((7, 2), np.float32), rng.random((7, 64), np.float32)
    out = np.zeros(64, np.float32)
    product(out, weights, rows)
    np.testing.assert_allclose(out, weights[:5, 1] @ rows[:5], rtol=1e-5)


def test_the_stack_rides_through_a_replacement_of_every_column():
    rng = np.random.default_rng(4)
    x = rng.normal(size=(9000, 5))
    frame = pl.DataFrame(x).with_columns(label=x[:, 0] * x[:, 1] > 0)

    def accuracy(learner, **options):
        return late_accuracy(frame, learner, label_rate=0.1, **options)

    steady, swap = accuracy("auto"), "8000:noise=0"
    assert accuracy("auto", swap=swap) > steady - 0.02 > 0.85
    assert accuracy("auto:recovery=false", swap=swap) < steady - 0.1

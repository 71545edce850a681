"""Rare positives, sharp thresholds, and rules among many columns."""

import numpy as np
import polars as pl
import pytest

import belated
from belated.engine.model import engine_of
from belated.learners.auto.experts import tree_sampling
from belated.learners.auto.experts.tree_fitting import TreeScratch
from belated.learners.auto.workspace import Workspace

pytestmark = pytest.mark.filterwarnings("ignore::belated.InputWarning")


def loss(answers, label):
    return -np.log(np.where(label, answers, 1 - answers).clip(1e-6)).mean()


@pytest.fixture(scope="module")
def rare():
    """A heavy-tailed score is the very chance, whose mean is under 1%, among nine noisy columns."""
    rng = np.random.default_rng(0)
    chance = 1 / (1 + np.exp(8 - 2.5 * rng.normal(size=120_000)))
    frame = pl.DataFrame(rng.normal(size=(chance.size, 9)))
    frame = frame.with_columns(score=chance, label=rng.random(chance.size) < chance)
    return frame, belated.replay(frame, delay=500)


def test_it_is_nearly_as_good_as_a_score_that_it_is_given(rare):
    late, answers = rare[0].tail(60_000), rare[1].predictions[-60_000:, -1].to_numpy()
    label = late["label"].to_numpy()
    assert loss(answers, label) < 1.05 * loss(late["score"].to_numpy(), label)


def test_the_trees_buffer_stands_for_the_rows_that_it_leaves_out(rare):
    replay = engine_of(rare[1].models["auto"]).pipeline.learner.experts.trees.replay
    weights, is_positive = replay.importance[: replay.count], replay.after[: replay.count, 1] > 0
    spanned = rare[0].height - replay.ordinal[: replay.count].min()
    assert spanned > 3 * replay.count
    assert weights.sum() == pytest.approx(spanned, rel=0.03)
    assert weights[is_positive].sum() == pytest.approx(rare[0]["label"][-spanned:].sum(), rel=0.05)


def test_a_trees_sample_favours_hard_rows_and_keeps_their_sums(rare):
    trees, temp, work = (
        engine_of(rare[1].models["auto"]).pipeline.learner.experts.trees,
        TreeScratch(),
        Workspace(),
    )
    replay, work.classes, work.outputs, work.first = trees.replay, 2, 2, 1
    for scratch in (temp, work):
        scratch.resize({"output": 2, "padded_class": 2, "sample": 512, "drawn": 8192})
    tree_sampling.draw(temp, replay, trees.margin, trees.bias, trees.random, work, 16.0)
    chance = 1 / (1 + np.exp(-trees.margin[1, temp.drawn] - trees.bias[1]))
    errors = np.abs(chance - replay.after[temp.drawn, 1])
    whole = replay.importance[temp.drawn] @ (errors * (1 - errors))
    assert temp.hessian[1, : temp.size].sum() == pytest.approx(whole, rel=0.03)
    assert replay.after[temp.entry[: temp.size], 1].mean() > 5 * replay.after[temp.drawn, 1].mean()


@pytest.mark.parametrize(("prefix", "classes"), [("a", 2), ("b", 2), ("c", 12)])
def test_the_cross_of_any_two_columns_is_found(prefix, classes):
    rng = np.random.default_rng(classes)
    x, table = rng.integers(12, size=(14_000, 12)), rng.integers(classes, size=(12, 12))
    frame = pl.DataFrame(x, schema=[f"{prefix}{j}" for j in range(12)])
    frame = frame.with_columns(pl.nth(range(8)).cast(pl.String), label=table[x[:, 0], x[:, -1]])
    late = belated.replay(frame).predictions.tail(3000)
    assert (late["prediction"] == late["label"]).mean() > 0.97


def test_no_cross_earns_a_place_from_noise():
    rng = np.random.default_rng(0)
    frame = pl.DataFrame(rng.integers(10, size=(20_000, 8))).cast(pl.String)
    model = belated.replay(frame.with_columns(label=rng.random(20_000) < 0.3)).models["auto"]
    assert engine_of(model).pipeline.learner.experts.additive.earned.count == 0


def test_a_rare_category_trains_on_what_was_known_of_it_at_the_answer():
    """Each shop is good or bad for less time than a label takes, so nothing can be foreseen."""
    rng, row = np.random.default_rng(0), np.arange(40_000)
    shop = row // 2000 * 400 + rng.integers(400, size=row.size)
    label = rng.random(shop.max() + 1)[shop] < 0.3
    frame = pl.DataFrame({"shop": shop.astype(str), "label": label})
    result = belated.replay(frame, delay=3000, learner="auto:linear=false,additive=false")
    trees = engine_of(*result.models.values()).pipeline.learner.experts.trees
    assert trees.margin[1, : trees.replay.count].std() < 0.1

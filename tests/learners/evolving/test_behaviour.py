import numpy as np
import polars as pl
import pytest

import belated
from tests.learners.evolving.streams import accuracy, rings, spirals
from tests.learners.streams import learners_in

RARE = {"label_rate": 0.1, "delay": "uniform:20,100"}


def replayed(frame, learner, **options):
    return belated.replay(frame, learner=learner, **options).models[learner]


@pytest.mark.parametrize("learner", learners_in("evolving"))
def test_three_classes_are_learned_through_a_partial_swap_that_stats_names(learner):
    frame = rings(4000).with_columns(
        label=pl.when(pl.col("a") > 0.4).then(0).when(pl.col("b") > 0).then(1).otherwise(2)
    )
    options = {"swap": "50%:columns=b+c,width=3", "delay": 30, "label_rate": 0.5}
    assert accuracy(frame, learner, slice(3000, None), **options) > 0.8
    (change,) = replayed(frame, learner, **options).stats()["feature_changes"]
    assert (change["went"], change["came_at"], change["went_at"]) == (["b", "c"], 1800, 2000)


def test_sf2el_rides_through_swaps_where_a_new_model_must_start_again():
    frame, swaps = rings(8000), [f"{at}:width=6" for at in (3000, 5000, 7000)]
    after = np.concatenate([np.arange(at, at + 300) for at in (3000, 5000, 7000)])
    ours, afresh = (accuracy(frame, name, after, swap=swaps, **RARE) for name in ("sf2el", "nogd"))
    assert ours > max(0.8, afresh + 0.1)


def test_an_outage_starts_no_new_model():
    is_out = pl.int_range(pl.len()).is_between(1000, 1200)
    frame = rings(2000).with_columns(pl.when(~is_out).then(pl.col("a", "b", "c")))
    stats = replayed(frame, "nogd").stats()
    assert (stats["learner_stats"]["switches"], stats["feature_changes"]) == (0, [])


def test_labels_that_all_come_after_their_features_have_gone_are_still_learned():
    frame = rings(3000).with_columns(seen=pl.int_range(pl.len()))
    frame = frame.with_columns(
        told=pl.when(pl.col("seen") < 1200).then(pl.col("seen") // 10 + 1600)
    )
    options = {"event_time": "seen", "label_time": "told", "swap": "1500:width=6"}
    assert accuracy(frame, "sf2el", slice(2000, None), **options) > 0.8


def test_the_label_rate_allows_for_pending_rows():
    frame = rings(3000).with_columns(seen=pl.int_range(pl.len()))
    is_told = (pl.col("seen") % 4 == 0) & (pl.col("seen") < 2000)
    frame = frame.with_columns(told=pl.when(is_told).then(pl.col("seen") + 1000))
    model = replayed(frame, "sf2el:buffer=8", event_time="seen", label_time="told")
    assert model.stats()["learner_stats"]["label_rate"] == pytest.approx(0.25, abs=0.01)


@pytest.mark.filterwarnings("ignore::belated.BudgetWarning")
def test_the_buffer_follows_the_budget_and_shrinks_by_projection():
    model, questions = replayed(rings(3000), "sf2el"), rings(300, seed=1).drop("label").to_dicts()
    before = np.array([model.predict(row).proba[0] for row in questions])
    model.resize("600KB")
    stats = model.stats()["learner_stats"]
    assert 50 < stats["buffer"] == stats["points"][0] < 100
    after = np.array([model.predict(row).proba[0] for row in questions])
    assert np.abs(after - before).mean() < 0.05
    model.resize("16MB")
    model = belated.replay(rings(300, seed=2), resume=model).models["sf2el"]
    assert model.stats()["learner_stats"]["points"] == [256]


def test_a_million_rows_leave_the_factor_exact_and_the_model_accurate():
    learner, frame = "sf2el:buffer=30,manifold=3", rings(1_000_000).drop("c")
    result = belated.replay(frame, learner=learner, label_rate=0.05, timeout=10)
    hits = result.predictions["prediction"] == result.predictions["label"]
    assert hits[-50_000:].mean() > max(0.9, hits[10_000:60_000].mean() - 0.01)
    span = result.models[learner]._engine.pipeline.learner.one
    points, factor = (
        span.points[:, span.stored_at[:30]].T.astype(float),
        np.tril(span.factor[0, :30, :30]),
    )
    gram = np.exp(-((points[:, None] - points) ** 2).sum(2) / (2 * span.width**2))
    np.testing.assert_allclose(factor @ factor.T, gram + 1e-6 * np.eye(30), atol=1e-10)


def test_unlabelled_rows_spread_two_labels_along_their_clusters():
    rng = np.random.default_rng(0)
    side, along = rng.integers(2, size=6000), rng.uniform(-1, 1, 6000)
    side[100:102], along[100:102] = (0, 1), (-0.9, 0.9)  # a nearest-label rule gets these wrong
    frame = pl.DataFrame({"x": along, "y": side + 0.01 * rng.normal(size=6000), "label": side})
    frame = frame.with_columns(seen=pl.int_range(pl.len()))
    frame = frame.with_columns(told=pl.when(pl.col("seen").is_in([100, 101])).then("seen"))
    alone, helped = (
        accuracy(frame, learner, slice(5000, None), event_time="seen", label_time="told")
        for learner in ("sf2el:width=0.5,manifold=0", "sf2el:width=0.5,manifold=100")
    )
    assert alone < 0.85 < 0.95 < helped


@pytest.mark.parametrize("classes", [2, 3])
def test_rare_labels_choose_a_manifold_term_where_the_classes_are_shapes(classes):
    frame = spirals(8000)
    if classes == 3:  # a blob beside the arms
        is_third = pl.int_range(pl.len()) % 8 == 7
        frame = frame.with_columns(
            pl.when(is_third).then(pl.col("a", "b") / 10 + 14).otherwise(pl.col("a", "b")),
            label=pl.when(is_third).then(2).otherwise("label"),
        )
    alone, helped = (
        accuracy(frame, f"sf2el:manifold={weight}", slice(5000, None), label_rate=0.015)
        for weight in (0, "auto")
    )
    assert helped > max(0.9, alone + 0.1)


def test_labels_refuse_the_manifold_term_where_it_does_harm():
    frame, learners = rings(4000), [f"sf2el:buffer=60,manifold={it}" for it in (0, "auto", 1e4)]
    alone, chosen, forced = (
        accuracy(frame, learner, slice(2000, None), label_rate=0.05) for learner in learners
    )
    assert chosen > alone - 0.01 > forced + 0.02
    assert replayed(frame, learners[1]).stats()["learner_stats"]["manifolds"] == [0]


def test_a_correction_undoes_a_step_on_the_hinge_loss():
    answers = []
    for labels in ("a", "ba"):
        model = belated.Model("sf2el:loss=hinge,step=0.1,label_rate=1", classes=["a", "b"])
        model.observe(1, {"shop": "s"})
        for label in labels:
            model.label(1, label)
        answers.append(model.predict({"shop": "s"}).proba["a"])
    assert answers == pytest.approx([1 / (1 + np.exp(-0.1))] * 2, abs=1e-6)


@pytest.mark.parametrize("kernel", ["linear", "quadratic"])
def test_a_kernel_of_low_rank_stays_accurate_in_a_long_buffer(kernel):
    frame = rings(6000).with_columns(label=pl.col("a") > pl.col("b"))
    options = {"swap": "2000:width=6,noise=0", **RARE}
    assert accuracy(frame, f"urogd:kernel={kernel}", slice(5000, None), **options) > 0.93


@pytest.mark.filterwarnings("ignore::belated.BudgetWarning")
def test_points_take_the_bytes_that_pending_rows_give_up_and_no_more():
    stats, sizes = {}, {}
    for borrow in (0, 0.9):
        model = belated.Model(f"sf2el:borrow={borrow}", memory="100KB")
        for row in range(1000):  # fills the slots and the pending rows' share
            model.observe(row, {"x": np.sin(row), "name": str(row)})
        stats[borrow] = model.stats()
        sizes[borrow] = sum(it.nbytes({}) for it in model._engine.pipeline.parts.values())
        assert stats[borrow]["bytes_by_share"]["pending"] <= 45_500  # with the finished rows' loan
    assert [its["learner_stats"]["points"] for its in stats.values()] == [[26], [49]]
    # A tenth of their own 40KB is left, and the finished rows' 5.5KB. Sampling frees a tenth.
    assert stats[0.9]["pending"] / stats[0]["pending"] == pytest.approx(9.5 / 45.5, rel=0.12)
    assert sizes[0.9] < 1.02 * sizes[0]

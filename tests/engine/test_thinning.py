"""More rows wait than memory holds, and a weighted sample of them is kept."""

import re

import numpy as np
import polars as pl
import pytest

import belated
from belated.engine import thinning
from belated.engine.join import sampling

pytestmark = pytest.mark.filterwarnings("ignore::belated.BudgetWarning")
ROWS = 60_000
RNG = np.random.default_rng(0)
X, DRAWS = RNG.normal(size=(ROWS, 3)), RNG.random(ROWS)


def chances(level):
    return 1 / (1 + np.exp(-level - 1.5 * X[:, 0]))


def replayed(chance, delay, **settings):
    """A NaN delay never ends."""
    time = np.arange(ROWS, dtype=float)
    frame = pl.DataFrame(X).with_columns(
        time=time, due=pl.Series(time + delay, nan_to_null=True), label=chance > DRAWS
    )
    result = belated.replay(frame, event_time="time", label_time="due", **settings)
    return result.predictions.sort("row")["p_True"].fill_null(0).to_numpy(), result.models[
        settings.get("learner", "auto")
    ].stats()


def excess_loss(answers, chance, rows=slice(40_000, None)):
    def loss(q):
        return -(chance * np.log(q.clip(1e-9)) + (1 - chance) * np.log((1 - q).clip(1e-9)))[
            rows
        ].mean()

    return loss(answers) / loss(chance)


def test_the_depths_are_the_kernels_and_halve_every_eight():
    hashes = RNG.integers(2**64, size=40_000, dtype=np.uint64)
    depths = thinning._depths(hashes)
    with np.errstate(over="ignore"):
        assert depths[:300].tolist() == [*map(sampling.depth_of, hashes[:300])]
    assert [(depths > it).mean() for it in (0, 8, 24)] == pytest.approx([1, 0.5, 0.125], rel=0.04)


@pytest.mark.parametrize(("learner", "memory"), [("auto", "600KB"), ("dogd", "1MB")])
def test_learning_goes_on_and_the_metrics_describe_all_rows(learner, memory):
    chance = chances(-1)
    answers, stats = replayed(chance, 6000, learner=learner, memory=memory)
    assert stats["evicted"] > 25_000
    assert excess_loss(answers, chance) < 1.04
    assert stats["metrics"]["weight"] == pytest.approx(ROWS - 6000, rel=0.06)
    assert stats["label_first"] < 0.01 * ROWS
    assert {it["code"] for it in stats["health"]} == {"pending_overflow"}


def test_rates_and_delays_hold_when_the_slow_class_is_sampled_more_often():
    chance = chances(-0.5)
    delay = RNG.exponential(np.where(chance > DRAWS, 6000, 60))
    answers, stats = replayed(chance, delay, memory="1MB")
    assert stats["kept_share"] < 0.6
    assert answers[40_000:].mean() == pytest.approx(chance.mean(), rel=0.06)
    median = stats["learner_stats"]["delays"]["by_class"]["True"]["median"]
    assert median == pytest.approx(6000 * np.log(2), rel=0.06)


def test_rows_that_are_likely_to_be_a_rare_positive_are_favoured():
    chance, silence = chances(-5), {"timeout": 20_000, "default_label": False, "memory": "1MB"}
    answers, stats = replayed(chance, np.where(chance > DRAWS, 4000, np.nan), **silence)
    positives = stats["completed"] / (chance > DRAWS).sum()
    assert positives > 1.4 * (1 - stats["evicted"] / ROWS)
    assert answers[40_000:].mean() == pytest.approx(chance.mean(), rel=0.25)


def test_rows_that_never_get_a_label_do_not_crowd_out_the_others():
    comes = RNG.random(ROWS) < 0.05
    _, stats = replayed(
        chances(0), np.where(comes, RNG.exponential(50, ROWS), np.nan), memory="1MB"
    )
    assert stats["evicted"] > 50_000
    assert stats["completed"] > 0.99 * comes.sum()


def test_stats_and_health_tell_the_share_and_the_budget_that_would_keep_all():
    def waiting(memory):
        model = belated.Model(memory=memory)
        model.observe_many(pl.DataFrame(X[:30_000]).with_row_index("id"))
        return model.stats()

    stats = waiting("2MB")
    assert stats["pending"] / stats["kept_share"] == pytest.approx(30_000, rel=0.06)
    assert stats["bytes_by_share"]["pending"] > 0.5 * stats["memory"]  # the other shares lend
    told = re.search(r"(\d+)% of them now.* takes about (\d+)MB", stats["health"][0]["message"])
    expected = 100 * stats["kept_share"], stats["memory_for_all"] / 1e6
    assert (*map(int, told.groups()),) == pytest.approx(expected, rel=0.2)
    assert waiting(round(1.05 * stats["memory_for_all"]))["evicted"] == 0
    assert waiting(round(0.75 * stats["memory_for_all"]))["evicted"] > 0


def test_labels_that_come_first_are_sampled_with_their_rows():
    model = belated.Model("dogd", memory="300KB", timeout=50_000, default_label="no")
    for row in range(6000):
        model.observe(row, {"x": 1.0})
    for row in range(6000, 8000):
        model.label(row, "yes")
        model.observe(row, {"x": 1.0})
    stats = model.stats()
    assert stats["completed"] == stats["label_first"] < 1000
    assert stats["unsampled"] == stats["features_too_late"] == 2000 - stats["completed"]

"""Rows that stand for others: by the user's weights, or since only a sample fits in memory."""

import numpy as np
import polars as pl
import pytest

from benchmarks.troubles import Shop

pytestmark = pytest.mark.filterwarnings(
    "ignore::belated.BudgetWarning", "ignore::belated.HealthWarning"
)


def slow_shop(waits=(1, 6)):
    return Shop.of(seed=5, days=42, per_day=1500, waits=waits)


def test_lost_labels_are_found_among_sampled_rows():
    shop = slow_shop()
    troubled = shop.delayed(shop.due(27, 33), np.inf).replay(memory="1MB")
    assert troubled.models["auto"].stats()["evicted"] > 10_000
    said = troubled.predictions["p_1"].to_numpy()
    assert shop.worst(said, shop.answers(memory="1MB"), 27) < 1.12


@pytest.mark.parametrize("case", ["a sample of the common class", "a rise"])
def test_weights_do_not_pass_for_lost_labels(case):
    shop = slow_shop()
    weights = np.where(shop.time > 25, 10.0, 1.0)
    if case != "a rise":
        is_drawn = np.random.default_rng(1).random(weights.size) < 0.1
        weights = np.where(shop.label, 1.0, 10.0 * is_drawn)
    kept = weights > 0
    features = pl.DataFrame(shop.features | {"w": weights}).filter(kept).to_dict()
    columns = (it[kept] for it in (shop.chance, shop.time, shop.label, shop.told))
    said = Shop(features, *columns, {"weight": "w"}).answers()
    late = (weights * (shop.time > 12))[kept]
    assert late @ said == pytest.approx(late @ shop.chance[kept], rel=0.08)


def test_horizons_hold_while_most_rows_wait_on_disk(tmp_path):
    shop = slow_shop(waits=(3, 6))
    answers = shop.replay(within=[2], memory="1MB", spill=tmp_path).predictions
    late, has_come = shop.time > 25, (shop.label == 0) & (shop.told - shop.time <= 2)
    said = answers["within_2_0"].to_numpy()
    assert said[late].mean() == pytest.approx(has_come[late].mean(), rel=0.08)

"""Entities, text and tags on Spark give the local answers, to the last bit."""

import polars as pl
import pytest

from belated import BelatedError
from belated.adapters.spark import replay
from benchmarks.spark.reference import TIMES, assert_same_lines, collected, local_lines, local_runs

pytestmark = pytest.mark.filterwarnings("ignore::belated.InputWarning")
NAMED = {"entities": ["card", "card+country"], "text": "note", "memory": "2MB"}


def test_a_replay_has_the_local_answers(frame, shops):
    table = shops.with_columns(
        card=pl.col("id") % 23,
        note=pl.format("Size {}, 退款申请 {}", pl.col("size").round(), "country"),
        tags=pl.concat_list("country", pl.col("id").mod(3).cast(pl.String)),
    )
    found = collected(replay(frame(table), "shop", "id", **TIMES, **NAMED))
    assert_same_lines(found, local_lines(local_runs(table, "shop", **NAMED), "shop"))
    with pytest.raises(BelatedError, match="crad"):
        replay(frame(table), "shop", "id", **TIMES, entities="crad")

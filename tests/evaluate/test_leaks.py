import numpy as np
import polars as pl
import pytest

import belated
from belated import InputWarning

TIMES = {"event_time": "seen", "label_time": "known"}
IS_FRAUD, DELAY = pl.col("label") == "fraud", pl.col("known") - pl.col("seen")


def orders(rows=20_000):
    """One in 200 is a fraud. Its features are good, rare, or tied to the clock, but fair."""
    rng = np.random.default_rng(0)
    is_fraud, seen = rng.random(rows) < 0.005, np.arange(rows) * 3600.0 + 1.7e9
    return pl.DataFrame(
        {
            "seen": seen,
            "known": seen + rng.exponential(20 * 86_400, rows).round(),
            "score": rng.normal(size=rows) + 4 * is_fraud,
            "flag": is_fraud ^ (rng.random(rows) < 0.1),
            "user": [f"u{n}" for n in range(rows)],
            "counter": np.arange(rows),
            "year": seen // (365 * 86_400),
            "rare": np.where(rng.random(rows) < 0.01, 1.0, np.nan),
            "label": np.where(is_fraud, "fraud", "ok"),
        }
    )


@pytest.mark.parametrize(
    ("leak", "fault"),
    [
        (pl.col("label"), "copy or a recoding"),
        (7 - 3 * IS_FRAUD, "copy or a recoding"),
        (pl.col("label") + (pl.col("counter") % 3).cast(pl.String), "copy or a recoding"),
        (pl.when(IS_FRAUD).then("score"), "whether it is missing"),
        (IS_FRAUD * pl.col("score"), "whether it is 0"),
        (DELAY, "delay"),
        (DELAY // 86_400, "delay"),
        (-(DELAY + 1).log(), "delay"),
        (pl.col("known") * 1000, "time at which"),
    ],
    ids=lambda _: "",
)
def test_a_leak_is_named_and_fair_features_are_not(leak, fault):
    with pytest.warns(InputWarning, match=f"'leak' looks like a leak: .*{fault}.*--ignore"):
        result = belated.replay(orders().with_columns(leak=leak), **TIMES, learner="dogd")
    assert result.input["leaks"] == ["leak"]


def test_a_feature_that_fixes_the_wait_may_be_expected_and_can_be_silenced():
    frame = orders(2000).with_columns(Term=DELAY // 86_400, copy="label")
    with pytest.warns(InputWarning) as caught:
        belated.replay(frame, **TIMES, learner="dogd")
    expected = ["may be expected" in str(its.message) for its in caught]
    assert expected[0]
    assert not any(expected[1:])
    result = belated.replay(frame, **TIMES, learner="dogd", known_ahead="term", ignore="copy")
    assert result.input["leaks"] == result.input["notes"] == []
    with pytest.raises(belated.BelatedError, match="no column 'tern' for --known-ahead"):
        belated.replay(frame, **TIMES, learner="dogd", known_ahead="tern")


def test_a_leak_is_found_when_only_positives_report_in_a_log_of_their_own():
    frame = orders().with_columns(refund=pl.when(IS_FRAUD).then("score"))
    labels = frame.filter(IS_FRAUD).select("user", "known", "label")
    with pytest.warns(InputWarning, match="'refund' looks like a leak"):
        result = belated.replay(
            frame.drop("known", "label"), labels=labels, id="user", **TIMES, learner="dogd"
        )
    assert result.input["leaks"] == ["refund"]


def test_no_false_alarm_on_real_data(data_folder, monkeypatch):
    monkeypatch.setattr("belated.evaluate.run.deliver", lambda *_: None)
    paths = list(data_folder.glob("*.parquet"))
    assert paths
    for path in paths:
        times = TIMES.keys() & pl.read_parquet_schema(path).keys()
        result = belated.replay(path, **{name: name for name in times}, learner="dogd")
        assert (path.name, result.input["notes"]) == (path.name, [])

"""Replays of durations and of classes with horizons, in Python and on the command line."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from typer.testing import CliRunner

import belated
from belated import BelatedError, InputWarning

TIMES = {"event_time": "opened", "label_time": "closed"}


@pytest.fixture(scope="module")
def tickets():
    random = np.random.default_rng(0)
    x, opened = random.choice([-1.0, 1.0], 600), np.arange(600.0)
    closed = opened + random.exponential(np.where(x > 0, 4, 25))
    return pl.DataFrame({"opened": opened, "closed": closed, "x": x}).with_columns(
        closed=pl.when(pl.col("closed") < 599).then("closed")
    )


def test_a_log_of_events_ends_rows_with_a_null_label(timer, tickets):
    options, rows = {"learner": timer, "task": "duration"}, tickets.with_row_index("id")
    starts = rows.select("id", time="opened", features=pl.struct("x"))
    ends = rows.drop_nulls().select("id", time="closed", label=None)
    log = pl.concat([starts, ends], how="diagonal").sort("time")
    flat, logged = belated.replay(tickets, **TIMES, **options), belated.replay(log, **options)
    assert_frame_equal(logged.predictions.drop("row", "id"), flat.predictions.drop("row"))
    with pytest.raises(BelatedError, match='End it with "label": null'):
        belated.replay(log.with_columns(label=pl.when(pl.col("id") == 7).then(1)), **options)


def test_a_placeholder_is_no_end(timer, tickets):
    dated = tickets.with_columns(pl.col("opened", "closed") + 1.7e9)
    options = {"learner": timer, "task": "duration", **TIMES}
    with pytest.warns(InputWarning, match="placeholder"):
        result = belated.replay(dated.fill_null(4e9), **options)
    assert len(result.input["notes"]) == 1
    assert_frame_equal(result.predictions, belated.replay(dated, **options).predictions)


def test_a_replay_gives_what_single_calls_give(timer, tickets):
    result = belated.replay(tickets, **TIMES, learner=timer, task="duration", within=[5, "1m"])
    model, answers = belated.Model(timer, task="duration", within=[5, "1m"]), []
    ends = [(end, row) for row, end in enumerate(tickets["closed"]) if end is not None]
    for time, row in sorted(ends + [(row, row) for row in range(600)]):
        if time == row:
            it = model.observe(row, {"x": tickets["x"][row]}, time)
            answers.append((it.value, *it.quantiles.values(), *it.within.values()))
        else:
            model.label(row, None, time)
    lines = result.predictions
    assert lines.columns == [
        *("row", "learner", "duration", "value", "q_0.1", "q_0.5", "q_0.9", "within_5", "within_1m")
    ]
    assert lines.drop("row", "learner", "duration").rows() == answers
    assert lines["duration"].to_list() == (tickets["closed"] - tickets["opened"]).to_list()
    assert result.metrics[timer]["brier"] == model.stats()["metrics"]["brier"] > 0
    assert result.input["notes"] == []
    assert "Kaplan-Meier" in result._repr_html_()


def test_a_separate_log_of_ends_and_a_simulated_delay_both_serve(timer, tickets):
    rows, asked = tickets.with_row_index("id"), {"learner": timer, "task": "duration"}
    one = belated.replay(rows, id="id", **TIMES, **asked)
    ends = rows.select("id", "closed").drop_nulls()
    two = belated.replay(rows.drop("closed"), id="id", labels=ends, **TIMES, **asked)
    assert_frame_equal(one.predictions, two.predictions)
    simulated = belated.replay(tickets.select("x"), delay=7, **asked)
    assert simulated.predictions["duration"].unique().to_list() == [7]


def test_censored_and_backdated_rows_are_told_apart(timer):
    rows = pl.DataFrame(
        {"opened": [10, 11, 12, 13], "closed": [15, 20, 3, None], "lost": [None, 14, None, None]}
    )
    with pytest.warns(InputWarning, match="1 of 4 rows.*neither learned nor scored"):
        result = belated.replay(rows, **TIMES, censor_time="lost", learner=timer, task="duration")
    stats = result.metrics[timer]["stats"]
    assert (stats["censored"], stats["backdated"], stats["pending"]) == (1, 1, 1)
    assert result.predictions["duration"].to_list() == [5, None, -9, None]


def test_a_label_column_is_neither_read_nor_a_feature(timer, tickets):
    rows = tickets.with_columns(label=0.5)
    with pytest.warns(InputWarning, match="'label' plays no part"):
        result = belated.replay(rows, **TIMES, learner=timer, task="duration")
    assert result.metrics[timer]["stats"]["features"] == 1


def test_classes_get_a_column_for_each_horizon(timer, tickets):
    rows = tickets.with_columns(label=pl.when(pl.col("opened") < 300).then(1).otherwise(0))
    lines = belated.replay(rows, **TIMES, learner=timer, within="1h").predictions
    assert lines.columns[4:] == ["p_0", "p_1", "within_1h_0", "within_1h_1"]
    assert lines["within_1h_0"].to_numpy() == pytest.approx(lines["p_0"].to_numpy())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"event_time": "opened"}, "when each row ended"),
        ({"delay": 3, "within": "1h"}, "clock counts rows"),
        ({**TIMES, "classes": ["a", "b"]}, "has no classes"),
        ({**TIMES, "learner": "dogd"}, "dogd cannot predict a duration"),
    ],
)
def test_what_cannot_be_done_is_refused(timer, tickets, options, message):
    rows = tickets if "label_time" in options else tickets.drop("closed")
    with pytest.raises(BelatedError, match=message):
        belated.replay(rows, **{"learner": timer, "task": "duration", **options})


def test_a_resumed_model_keeps_its_questions(timer, tickets):
    first = belated.replay(tickets, **TIMES, learner=timer, task="duration", within=5)
    later, saved = tickets.with_columns(pl.col("opened", "closed") + 600), first.models[timer]
    resumed = belated.replay(later, **TIMES, resume=saved, quantiles=[0.9, 0.5, 0.1])
    assert resumed.predictions.columns == first.predictions.columns
    with pytest.raises(BelatedError, match=r"--within differs.*\[5\]"):
        belated.replay(later, **TIMES, resume=saved, within=6)


def test_the_commands(timer, tickets, tmp_path, monkeypatch):
    from belated.cli import app

    def run(command):
        result = CliRunner().invoke(app, command.split(), catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.output

    monkeypatch.chdir(tmp_path)
    tickets.write_csv("log.csv")
    printed = run(
        "replay log.csv --event-time opened --label-time closed --learner timer --task duration "
        "--within 5s,20s --within 1w --quantiles 0.25,0.75 --save model --predictions out.csv"
    )
    assert "(Kaplan-Meier)" in printed
    assert "No figures for 1w: at the latest end, no row had been watched for that long." in printed
    header = "value,q_0.25,q_0.75,within_5s,within_20s,within_1w"
    assert pl.read_csv("out.csv").columns[3:] == header.split(",")
    assert run("predict model log.csv").startswith(f"row,{header}\n")
    assert "5s, 20s, 1w" in run("inspect model")
    tickets.select("x").write_csv("open.csv")
    printed = run("replay open.csv --delay never --learner timer --task duration --within 5")
    assert "No figures: no row has ended." in printed


def test_a_duration_from_late_features_is_noted():
    rows = pl.DataFrame({"t": [0, 10], "came": [3, 13], "end": [8, 11], "x": [1, 2]})
    times = {"event_time": "t", "feature_time": "came", "label_time": "end", "task": "duration"}
    with pytest.warns(belated.InputWarning, match="counts from when the row's features came"):
        result = belated.replay(rows, **times, within=[5])
    assert result.predictions["duration"].to_list() == [5, -2]
    later = rows.with_columns(pl.col("t", "came", "end") + 20)
    with pytest.warns(belated.InputWarning):
        belated.replay(later, **times, within="5", resume=result.models["auto"])

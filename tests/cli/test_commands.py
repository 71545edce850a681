import io
import json
import os
import re
import subprocess
import sys
from inspect import signature
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from typer.main import get_command
from typer.testing import CliRunner

import belated
from belated.cli import app
from belated.io.flights import flights
from belated.learners.registry import LEARNERS


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Run a command line in a folder that holds orders.csv."""
    amount = np.random.default_rng(0).normal(size=400)
    label = np.where(amount > 0.5, "fraud", "ok")
    orders = pl.DataFrame({"t": range(400), "amount": amount, "label": label})
    orders.write_csv(tmp_path / "orders.csv")
    monkeypatch.chdir(tmp_path)

    def run(line, status=0):
        result = CliRunner().invoke(app, line.split(), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run


def test_the_table_has_learners_baselines_and_counts(run):
    out = run("replay orders.csv --ignore t --learner dogd --learner auto --delay 20").stdout
    for text in ("dogd", "auto", "(majority class)", "(last label)", "completed", "400"):
        assert text in out


def test_one_class_alone_gets_a_warning_and_no_score(run):
    pl.read_csv("orders.csv").with_columns(label=pl.lit("fraud")).write_csv("fraud.csv")
    out = run("replay fraud.csv --ignore t --learner dogd").stdout
    assert re.search(r"dogd( +-){6}", out)
    assert re.search("No figures.*--default-label.*--timeout", out)
    assert "one_class_only: still holds." in out


def test_a_rehearsed_swap_is_found_and_shown(run):
    out = run("replay orders.csv --ignore t --learner fesl-c --swap 300:overlap=50,noise=0").stdout
    assert "swap1_1 came at row 250; amount went at row 300; 100% of the lost" in out


def test_json_and_predictions_are_those_of_the_library(run):
    out = run(
        "replay orders.csv --label label --event-time t --delay fraud=exp:9 --delay never "
        "--timeout 30 --default-label ok --late-features 0.1 --label-rate 0.9 --seed 3 "
        "--memory 20MB --learner dogd --json --predictions out.parquet"
    ).stdout
    result = belated.replay(
        "orders.csv",
        event_time="t",
        delay={"fraud": "exp:9", "ok": "never"},
        timeout=30,
        default_label="ok",
        late_features=0.1,
        label_rate=0.9,
        seed=3,
        memory="20MB",
        learner="dogd",
    )
    assert json.loads(out) == {"rows": 400, "learners": result.metrics, "input": result.input}
    assert pl.read_parquet("out.parquet").equals(result.predictions)


def test_save_then_inspect_predict_and_resume(run):
    run("replay orders.csv --event-time t --learner dogd --save m.belated")
    model = belated.load("m.belated")
    assert "'fraud'" in run("inspect m.belated").stdout
    assert json.loads(run("inspect m.belated --json").stdout) == model.stats()

    printed = pl.read_csv(io.StringIO(run("predict m.belated orders.csv").stdout))
    expected = [model.predict({"amount": x}) for x in pl.read_csv("orders.csv")["amount"]]
    assert printed["prediction"].to_list() == [answer.label for answer in expected]
    assert printed["p_ok"].to_list() == [answer.proba["ok"] for answer in expected]
    run("predict m.belated orders.csv --predictions out.parquet")
    assert pl.read_parquet("out.parquet").equals(printed)

    resumed = json.loads(run("replay orders.csv --event-time t --resume m.belated --json").stdout)
    assert resumed["learners"]["dogd"]["stats"]["rows"] == 800
    assert "--event-time" in run("replay orders.csv --resume m.belated", status=2).stderr


def test_predict_takes_a_file_with_a_column_that_replay_ignored(run, write):
    write('{"x": 1, "tags": ["a"], "label": "a"}\n', "s.jsonl")
    run("replay s.jsonl --ignore tags --learner dogd --save m.belated")
    assert run("predict m.belated s.jsonl").stdout == "row,prediction,p_a\n0,a,1.0\n"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("replay absent.csv", "absent.csv cannot be read"),
        ("replay orders.csv --label lable", "Did you mean 'label'?"),
        ("replay orders.csv --label amount", "continuous"),
        ("replay orders.csv --event-time label --label t", "orders.csv, row 2, column 'label'"),
        ("replay orders.csv --learner dgod", "dogd"),
        ("replay orders.csv --memory lots", "not a size"),
        ("replay orders.csv --predictions orders.csv", "would overwrite"),
        ("replay orders.csv --save out.csv --predictions out.csv", "would overwrite"),
        ("replay absent.csv --save nowhere/m.belated", "cannot be written"),
        ("inspect orders.csv", "orders.csv"),
        ("predict absent.belated orders.csv", "absent.belated"),
    ],
)
def test_bad_input_exits_2_with_one_line(run, line, message):
    result = run(line, status=2)
    assert message in result.stderr
    assert result.stderr.count("\n") == 1
    assert not result.stdout


def test_text_from_the_user_is_neither_markup_nor_an_escape(run, write):
    write("label\n[/bold]\n\x1b[2J\n", "odd.csv")
    run("replay odd.csv --learner dogd --save m.belated")
    shown = run("inspect m.belated").stdout + run("replay \x1b[2J.csv", status=2).stderr
    assert "[/bold]" in shown
    assert shown.count("\\x1b[2J") == 2


def test_going_over_budget_is_one_line_on_standard_error(run):
    rows = pl.DataFrame(np.ones((20_000, 20))).with_columns(label=1)
    rows.write_parquet("big.parquet")
    result = run("replay big.parquet --delay never --memory 2MB --learner dogd")
    assert result.stderr.startswith("Warning: ")
    assert result.stderr.count("\n") == 1
    assert "evicted" in result.stdout


def test_reading_flags_reach_both_commands_and_findings_are_shown(run, write):
    rows = ["1|03/04/2025|1,500|2|ok", "1|04/04/2025|-200|1|bad", "2|05/04/2025|2,500|1|ok"]
    write("\n".join(["exported|by|Zoë|in|May", "id|day|x|w|label", *rows]).encode("cp850"), "s.txt")
    flags = "s.txt --format csv --encoding cp850 --separator pipe --header 2 --missing -200"
    replay = f"replay {flags} --id id --event-time day --weight w --learner dogd --save m"
    assert "--decimal" in run(f"{replay} --time-format dmy", status=2).stderr
    assert "--time-format" in run(f"{replay} --decimal dot", status=2).stderr
    shown = run(f"{replay} --decimal dot --time-format dmy --time-zone UTC --report out.html")
    assert shown.stdout.split()[-3:] == ["duplicate", "ids", "1"]
    assert "1 of 3 rows has the id" in shown.stderr
    assert "1 of 3 rows has the id" in Path("out.html").read_text("utf-8")
    model, printed = belated.load("m"), run(f"predict m {flags} --decimal dot").stdout
    assert run(f"predict m {flags}").stdout == printed  # the model knows its decimal mark
    expected = [model.predict({"x": x}).proba["ok"] for x in (1500, None, 2500)]
    assert pl.read_csv(io.StringIO(printed))["p_ok"].to_list() == expected


def test_predict_warns_of_a_file_with_none_of_the_features(run, write):
    run("replay orders.csv --learner dogd --save m")
    write("a,b\n1,2\n", "other.csv")
    assert "none of the model's features" in run("predict m other.csv").stderr


def test_predict_warns_of_a_file_that_lacks_a_feature(run, write):
    write("a,b,label\n1,2,x\n3,4,y\n", "both.csv")
    write("a\n1\n", "one.csv")
    run("replay both.csv --learner dogd --save m")
    assert "lacks" not in run("predict m both.csv").stderr
    assert "lacks 1 of the model's features, such as 'b'" in run("predict m one.csv").stderr


def test_inspect_shows_the_delays_that_auto_has_learned(run):
    run("replay orders.csv --delay 20 --save m")
    assert re.search(r"delays.by_class.fraud +labels \d+, p10 \d", run("inspect m").stdout)


def test_replays_flags_are_its_keywords_in_python():
    flags = {flag for option in get_command(app).commands["replay"].params for flag in option.opts}
    keywords = {f"--{name.replace('_', '-')}" for name in signature(belated.replay).parameters}
    assert flags - keywords == {"file", "--json", "--entity"}
    assert keywords - flags == {"--frame-or-path", "--keep-predictions", "--progress", "--entities"}


def run_learners(output):
    command = [sys.executable, "-m", "belated", "learners"]
    done = subprocess.run(command, stdout=output, stderr=subprocess.PIPE, text=True)
    return done.returncode, done.stderr


def test_a_closed_pipe_exits_141_without_a_word():
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer) as output:
        assert run_learners(output) == (141, "")


def test_output_that_cannot_be_written_exits_2_with_one_line(write):
    with write("").open() as read_only:
        status, message = run_learners(read_only)
    assert (status, message.count("\n")) == (2, 1)
    assert "Cannot write to standard output" in message


def test_learners_lists_each_with_its_options(run):
    out = run("learners").stdout
    assert all(f"{name}: " in out for name in LEARNERS)
    assert "step" in out
    assert "each label comes.\nTasks: classification, regression\n" in out


def test_demo(run, monkeypatch):
    monkeypatch.setattr("belated.io.flights.flights", lambda: flights().head(10_000))
    lines = [line.split() for line in run("demo").stdout.splitlines()]
    assert ["rows", "10,000", "10,000", "10,000"] in lines
    *_, auc, _ = next(line for line in lines if line[0] == "dogd")
    assert float(auc) > 0.5
    assert "land late" in Path("belated-demo.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("line", "text"),
    [("--help", "replay"), ("replay --help", "--delay"), ("--version", "belated ")],
)
def test_help_imports_nothing_heavy(line, text):
    command = [sys.executable, "-X", "importtime", "-m", "belated", *line.split()]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert text in done.stdout
    imported = {entry.rpartition("|")[2].strip() for entry in done.stderr.splitlines()}
    assert not imported & {"numba", "numpy", "polars"}

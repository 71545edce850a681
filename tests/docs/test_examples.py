"""The scripts in examples/ and the docstrings' examples run, and show what they set out to."""

import doctest
import importlib
import re
import runpy

import polars as pl
import pytest

from tests.docs.pages import ROOT

SOURCE = ROOT / "src"
MODULES = [
    ".".join(path.relative_to(SOURCE).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted(SOURCE.rglob("*.py"))
    if ">>> " in path.read_text("utf-8")
]


@pytest.mark.parametrize("name", MODULES)
def test_docstrings(name):
    failed, attempted = doctest.testmod(importlib.import_module(name))
    assert failed == 0 < attempted


def test_every_script_has_a_test():
    assert {f"test_{path.stem}" for path in ROOT.glob("examples/*.py")} <= set(globals())


@pytest.fixture
def printed(capsys):
    """Run an example, match its whole output, and give the number at each #."""

    def printed(name, pattern):
        runpy.run_path(str(ROOT / "examples" / name), run_name="__main__")
        output = capsys.readouterr().out
        match = re.fullmatch(pattern.replace("#", r"([\d.]+)"), output)
        assert match, output
        return map(float, match.groups())

    return printed


def test_blocked(printed):
    true, censored, naive = printed(
        "blocked.py",
        "true rate of risky payments: #\ncensored and weighted: #\nleft to time out: #\n",
    )
    assert censored == pytest.approx(true, rel=0.2)
    assert naive < 0.5 * true


def test_chargebacks(printed):
    true, auto, plain = printed(
        "chargebacks.py", "true rate: #%\nauto predicts: #% .*\ndogd predicts: #% .*\n"
    )
    assert auto == pytest.approx(true, rel=0.15)
    assert plain > 2 * true


def test_claims(printed):
    line = "{}: mean #, truly #, of settled claims #; 80% between # and #\n"
    *kinds, waited = printed(
        "claims.py", line.format("glass") + line.format("collision") + ".* after 60 days: mean #\n"
    )
    means, truths, settled = kinds[::5], kinds[1::5], kinds[2::5]
    assert means == pytest.approx(truths, rel=0.1)
    assert settled[1] < 0.8 * truths[1]
    assert waited > 1.5 * means[1]


def test_tickets(printed):
    line = "{}: median # days, truly {}, of closed tickets #; #% close within a week\n"
    medians = {"billing": 1, "shipping": 4, "repairs": 20}
    *queues, waited = printed(
        "tickets.py",
        "".join(line.format(*its) for its in medians.items()) + ".* open after 5 days: #%\n",
    )
    assert queues[::3] == pytest.approx([*medians.values()], rel=0.2)
    assert queues[2::3] == pytest.approx([97, 71, 15], abs=6)  # of the true log-normals
    assert waited == pytest.approx(30, abs=8)
    assert queues[-2] < 14 < queues[-3]


def test_payments(printed, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    written, fraud = printed("payments.py", "payments.csv: # payments, #% of them fraud\n")
    payments = pl.read_csv("payments.csv")
    assert payments.height == written
    assert 100 * (payments["outcome"] == "fraud").mean() == pytest.approx(fraud, abs=0.1)


def test_incumbent(printed, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows, events = printed("incumbent.py", "scored.csv: # payments. next.jsonl: # events\n")
    history, later = pl.read_csv("scored.csv"), pl.read_ndjson("next.jsonl")
    assert (history.height, later.height) == (rows, events)
    assert history["paid"].max() <= later["time"].min()


def test_sensor_swap(printed):
    auto_before, auto_after, plain_before, plain_after = printed(
        "sensor_swap.py",
        "8 sensors came at row 5700, 6 went at row 6000\n"
        "auto: #% right before the swap, #% just after\n"
        "dogd: #% right before the swap, #% just after\n",
    )
    assert auto_after > auto_before - 5 > 80
    assert plain_after < plain_before - 15


def test_compare_river(printed):
    river_loss, river_auc, auto_loss, auto_auc = printed(
        "compare_river.py", "log loss #, AUC #: .*LogisticRegression\nlog loss #, AUC #: auto\n"
    )
    assert auto_loss < river_loss < 0.6
    assert min(river_auc, auto_auc) > 0.75


def test_orders(printed, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    written, waiting = printed("orders.py", "orders.csv: # orders, # of them not settled yet\n")
    orders = pl.read_csv("orders.csv")
    assert (orders.height, orders["outcome"].null_count()) == (written, waiting)
    assert waiting > 0
    assert orders["outcome"].is_null().equals(orders["settled"].is_null())

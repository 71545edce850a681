"""What pages take for granted, and what must be so after them."""

import json
import re
import runpy
import shutil
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path

import numpy as np
import polars as pl

import belated
from benchmarks.local_brokers import MockKafka
from tests.docs.pages import ROOT

_SCENES = {}


def write_files():
    """The files that any page may name."""
    shutil.copytree(ROOT / "examples", "examples")
    orders = runpy.run_path("examples/orders.py")["orders"]
    orders.drop("outcome", "settled").write_parquet("orders.parquet")
    frauds = orders.filter(outcome="fraud")
    frauds.select("order", "outcome", reported="settled").write_csv("chargebacks.csv")
    heat, damp, wind = np.random.default_rng(0).normal(size=(3, 7000))
    pl.DataFrame({"heat": heat, "damp": damp, "wind": wind, "y": heat > damp}).write_csv("rows.csv")


def scene_of(page, reader):
    return _SCENES.get(page.name, nullcontext)(reader)


def _scene(name):
    return lambda function: _SCENES.setdefault(name, contextmanager(function))


@_scene("README.md")
def _readme(reader):
    yield
    assert belated.load("model.belated").stats()["completed"] == 1
    assert Path("belated-demo.html").exists()


@_scene("files.md")
def _files(reader):
    yield
    assert reader.names["result"].predictions.height == 4


@_scene("backtest.md")
def _backtest(reader):
    yield
    text = re.sub(r"</?\w+>", "", Path("report.html").read_text("utf-8"))
    assert re.search("relies most on .?(amount|country|hour)", text)


@_scene("operating.md")
def _operating(reader):
    settled = pl.read_csv("scored.csv")["outcome"].count()
    settled += Path("next.jsonl").read_text("utf-8").count('"label"')
    yield
    stats = json.loads(reader.outputs[-1])
    assert (stats["learner"], stats["challengers"], stats["health"]) == ("auto", {}, [])
    assert (stats["completed"], stats["censored"], stats["repeats"]) == (settled + 1, 1, 0)
    assert stats["rows"] == 40_003
    assert stats["features"] == belated.load("champion.belated").stats()["features"]  # as mended
    (metrics,) = (output for output in reader.outputs if "belated_writable" in output)
    alerts = re.findall(r"\| `(belated_.+?)`", (ROOT / "docs/operating.md").read_text("utf-8"))
    assert alerts
    known = {*re.findall(r"^(?:# TYPE )?(belated_\S+)", metrics, re.MULTILINE)}  # of any task
    assert {*alerts} <= known


@_scene("streams.md")
def _streams(reader):
    with closing(MockKafka()) as kafka:
        kafka.create("orders", "chargebacks", "scores", "scores-dead")
        kafka.send("orders", [b'{"id": "tx-1", "features": {}}'])
        reader.variables["BROKER"] = kafka.address
        yield
        assert json.loads(*kafka.received("scores"))["id"] == "tx-1"

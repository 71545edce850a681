"""The page's examples run, and the model that they export is served."""

import json
import re
import subprocess
import sys
from http.client import HTTPConnection

import pytest

import belated
from belated.adapters.spark.releases import READS_CHECKPOINTS
from benchmarks.spark.cluster import kill, wait_until
from benchmarks.spark.reference import write_streams
from tests.docs.pages import ROOT, Page
from tests.docs.reader import Reader


def served_answer(model, features, folder):
    log = folder / "serve.log"
    command = [
        "-m",
        "belated",
        "serve",
        "--state",
        folder / "state",
        "--model",
        model,
        "--port",
        "0",
    ]
    with log.open("w") as output:
        server = subprocess.Popen([sys.executable, *command], stderr=output)
    try:
        wait_until(lambda: re.search(r"127\.0\.0\.1:\d+\s", log.read_text()), server)
        connection = HTTPConnection(re.search(r"127\.0\.0\.1:\d+", log.read_text())[0], timeout=120)
        body = json.dumps({"features": features})
        connection.request("POST", "/v1/predict", body, {"Content-Type": "application/json"})
        return json.load(connection.getresponse())["proba"]
    finally:
        kill(server)


@pytest.mark.skipif(not READS_CHECKPOINTS, reason="the page reads a checkpoint")
def test_the_examples_run_and_their_model_is_served(spark, flights, tmp_path):
    table = flights.head(1500)
    table.write_parquet(tmp_path / "flights.parquet")
    write_streams(table, "origin", tmp_path, files=1)
    with Reader() as reader:
        reader.names |= {"spark": spark, "folder": tmp_path}
        reader.follow(Page(ROOT / "docs/spark.md"))
    row = {"carrier": "B6", "dest": "BOS", "distance_miles": 187}
    answer = belated.load(tmp_path / "jfk.belated").predict(row)
    assert answer == belated.load(tmp_path / "jfk-live.belated").predict(row)
    expected = {str(label): p for label, p in answer.proba.items()}
    assert served_answer(tmp_path / "jfk-live.belated", row, tmp_path) == pytest.approx(expected)

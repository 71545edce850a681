"""`belated.Client` against a real service, and against a mock that fails."""

import json
import random
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, date, datetime
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import belated
from belated import BelatedError, Client, Model
from belated.core.errors import ConfigError, InputError
from benchmarks import whole_journal
from benchmarks.journal_entries import read_journal
from benchmarks.served import Served
from tests.live.feeding import SMALL, labelled, model_stats, uninterrupted

TOKEN = "a-long-enough-secret-token"
FLAGS = ("--learner", "dogd", "--memory", "2MB")


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    state, flags = tmp_path_factory.mktemp("state"), (*FLAGS, "--timeout", "1000")
    env = {"BELATED_TOKEN": TOKEN}
    with Served(state, *flags, env=env) as service, Client(service.url, TOKEN) as client:
        yield client


def both(client, key):
    return client.for_key(key), Model(**SMALL, timeout=1000)


def test_it_needs_no_heavy_import():
    code = "import sys, belated; belated.Client('http://localhost'), belated.Prediction;"
    code += "print(*{'numpy', 'numba', 'polars', 'msgspec'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""


@pytest.mark.parametrize("classes", [("a", "7"), (3, np.int64(-1)), (False, np.True_)], ids=str)
def test_it_answers_as_a_model_does(client, classes):
    def use(model):
        answers = []
        for row in range(12):
            features = {"x": np.float32(row / 3), "n": Decimal(row), "gap": np.nan, "no": pd.NA}
            features |= {"tags": {"b", "a"}, "shop": "é" * (row % 2 + 1), "flag": np.False_}
            answers.append(model.observe(np.int64(row), features, row, weight=row % 3))
            model.label(row - 2, classes[row % 2], np.float64(row))
        model.label(5, classes[0], 12)
        model.label(5, classes[1], 12)
        model.label(5, classes[0], 12)  # without event ids, this would be taken for a retry
        model.censor(11, 13)
        model.advance(2000)
        return [*answers, model.predict({"x": 1})], model_stats(model.stats())

    (answers, stats), expected = map(use, both(client, str(classes)))
    assert (answers, stats) == expected
    assert type(answers[-1]) is belated.Prediction
    assert repr(answers) == repr(expected[0])
    assert (stats["corrected"], stats["expired"]) == (3, 3)


@pytest.mark.parametrize(
    "times",
    [
        [datetime(2024, 1, day, tzinfo=UTC) for day in (1, 2)],
        [date(2024, 1, 1), np.datetime64("2024-01-02T03:04:05")],
    ],
)
def test_datetimes(client, times):
    models = both(client, str(times[0]))
    for model in models:
        model.observe("a", {}, times[0])
        model.advance(times[1])
        with pytest.raises(InputError, match="numbers"):
            model.advance(5)
    assert model_stats(models[0].stats()) == models[1].stats()
    assert (models[0].learner, models[0].classes) == (models[1].learner, models[1].classes)


@pytest.mark.parametrize("kind", ["polars", "pandas"])
def test_tables_go_in_batches_and_come_back_as_a_models_frames(client, kind):
    rng = np.random.default_rng(0)
    rows = pl.DataFrame({"row": range(2400), "x": rng.normal(size=2400), "at": np.arange(2400) / 9})
    rows = rows.with_columns(code=pl.col("row") % 3)
    labels = rows.select("row", y=pl.col("x") > 0, at=pl.lit(150.0))[:1000]
    if kind == "pandas":
        rows, labels = rows.to_pandas().astype({"code": "category"}), labels.to_pandas()

    def use(model):
        frames = [model.observe_many(rows[:1200], id="row", time="at")]
        model.label_many(labels, id="row", label="y", time="at")
        model.censor_many(rows[1190:1200], id="row", time="at")
        frames.append(model.observe_many(rows[1200:], id="row", time="at"))
        return [*frames, model.predict_many(rows[["x", "code"]][:9])]

    models = both(client, kind)
    for found, expected in zip(*map(use, models), strict=True):
        assert_frame_equal(found, expected, check_exact=True)
    assert models[0].stats()["metrics"] == models[1].stats()["metrics"]


@pytest.mark.parametrize(
    "asked",
    [{"task": "duration", "within": [5, "20s"]}, {"within": [2.5], "classes": [0, 1]}],
    ids=["duration", "horizons"],
)
def test_the_other_tasks_answers_are_a_models_too(tmp_path, asked):
    Model(memory="2MB", **asked).save(tmp_path / "model")
    rows = pl.DataFrame({"id": range(60), "x": np.arange(60) % 5, "t": range(60)})
    label = {"duration": None}.get(asked.get("task"), 1)

    def use(model):
        model.observe_many(rows[:40], time="t")
        ended = rows[:30].select("id", label=pl.col("id") % 2, t=pl.col("t") + 40)
        model.label_many(ended, time="t")
        model.label(30, label, 70)
        answers = [model.observe("a", {"x": 1}, 70), model.predict({"x": 2})]
        answers += [model.predict_pending(35, 75), model.predict_pending(0)]
        return answers, model.predict_many(rows.select("x"))

    with Served(tmp_path / "state", "--model", tmp_path / "model") as service:
        found, expected = use(Client(service.url)), use(belated.load(tmp_path / "model"))
    assert repr(found[0]) == repr(expected[0])
    assert_frame_equal(found[1], expected[1], check_exact=True)


def test_refusals_are_the_projects_errors(client):
    model = client.for_key("refusals")
    model.label(1, "a")
    for call, problem in (
        (lambda: model.label(2, 5), "string"),
        (lambda: model.label(2, np.nan), "finite"),
        (lambda: model.observe(2.5, {}), "whole number"),
        (lambda: model.observe(2, [1]), "dict"),
        (lambda: model.observe(2, {3: 1}), "not a string"),
        (lambda: model.observe(2, {"day": date.today()}), "cannot be sent"),
        (lambda: model.observe(2, {"x": "y" * 2**20}), "limit"),
        (lambda: model.observe(2, {}, np.datetime64("NaT")), "not usable"),
        (lambda: model.observe_many(pl.DataFrame({"ids": [1]})), "Did you mean"),
        (
            lambda: model.censor_many(pl.DataFrame({"id": [8, 9], "t": [1, None]}), time="t"),
            "row 1",
        ),
        (lambda: model.send([{"id": 8, "label": "a"}, {"id": None, "features": 1}]), "Row 1"),
    ):
        with pytest.raises(InputError, match=problem):
            call()
    assert model.stats()["rows"] == 1
    with pytest.raises(InputError, match=r"took 2 rows and refused 1: 1 .* Row 1: "):
        model.send({"id": row, "label": label} for row, label in enumerate(["b", 5, "b"], 5))
    with pytest.raises(InputError, match=r"Row 1 .* The weight -1"):
        model.observe_many(pl.DataFrame({"id": [8, 9], "x": [1, 2], "w": [1, -1]}), weight="w")
    assert model.stats()["rows"] == 3
    url = client._connection.url
    for make, problem in (
        (lambda: Client(url, "wrong").stats(), "token is missing or wrong"),
        (lambda: client.for_key("none").stats(), "no key"),
        (lambda: Client("localhost:8000"), "url is not usable"),
        (lambda: Client(url, "two\nlines"), "token is not usable"),
    ):
        with pytest.raises(ConfigError, match=problem):
            make()
    assert TOKEN not in repr(client)


def test_threads_keys_and_promotion(client):
    assert client.add_challenger(belated.learners.DOGD(step=1), "bold")["challengers"] == ["bold"]
    streams = {f"thread {n} &?": labelled(100, n) for n in range(4)}
    with ThreadPoolExecutor(4) as pool:
        found = [*pool.map(lambda key: client.for_key(key).send(streams[key]), streams)]
    for answers, events in zip(found, streams.values(), strict=True):
        assert [it and it.proba for it in answers] == uninterrupted(events, timeout=1000)[0]
    assert {*streams} <= {*client.keys()}
    assert client.models()["models"][1]["comparison"]["keys"] == 4
    with pytest.raises(BelatedError, match="Too early to tell"):
        client.promote("bold")
    assert client.promote("bold", force=True)["champion"] == "bold"
    client.promote("dogd", force=True)
    assert client.drop_challenger("bold")["challengers"] == []


def test_a_retry_of_advance_is_not_applied(client):
    model, connection = client.for_key("advance"), client._connection
    body = json.dumps({"time": 5, "key": "advance", "event_id": 1}).encode()
    model.observe(1, {}, 0)
    before = model.stats()["service"]["journal_entries"]
    assert [connection.post("/v1/advance", body) for _ in range(2)] == [{"accepted": True}] * 2
    assert model.stats()["service"]["journal_entries"] == before + 1


@pytest.mark.parametrize("event_id", ["", "e" * 257], ids=["empty", "long"])
def test_an_advance_has_the_limits_of_an_event(client, event_id):
    body = json.dumps({"time": 5, "key": "never made", "event_id": event_id}).encode()
    with pytest.raises(InputError, match="The event_id is"):
        client._connection.post("/v1/advance", body)
    assert client.keys().count("never made") == 0


def test_the_threshold_for_any_budget_comes_from_the_service(client):
    keyed, model = client.for_key("thresholds"), Model("dogd", memory="2MB", timeout=1000)
    rows = pl.DataFrame({"id": range(200), "x": np.linspace(-2, 2, 200), "time": range(200)})
    for one in (keyed, model):
        one.label(-1, "ok", 0), one.label(-2, "fraud", 0), one.label(-3, "ok", 0)
        one.observe_many(rows, id="id", time="time")
    assert keyed.stats("5/50")["thresholds"] == model.stats("5/50")["thresholds"]
    assert keyed.stats("5/50")["thresholds"]["5/50"] is not None
    with pytest.raises(BelatedError, match="Give a share of the rows"):
        keyed.stats("many")


@contextmanager
def mock(*replies):
    """Gives each of (status, body) in turn, and then the last for good. None cuts the line."""
    received = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(self.rfile.read(int(self.headers["Content-Length"])))
            if reply := replies[min(len(received), len(replies)) - 1]:
                self.send_response(reply[0])
                self.end_headers()
                self.wfile.write(json.dumps(reply[1]).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", received
        finally:
            server.shutdown()


def test_it_sends_the_same_bytes_until_they_are_confirmed():
    busy, done = {"error": "later", "position": 0, "status": 503}, {"id": 1, "accepted": True}
    failures = [None, (429, {"error": "full"}), (502, "a proxy"), (200, [busy])]
    with mock(*failures, (200, [done])) as (url, received):
        assert Client(url).send([{"id": 1, "label": "a"}]) == [None]
    assert (len(received), len({*received})) == (5, 1)


def test_it_gives_up_in_time_and_hands_back_what_is_unconfirmed():
    done = [{"id": 1, "accepted": True}] * 1000
    with mock((200, done), (503, {"error": "The disk is full."})) as (url, received):
        began = time.monotonic()
        with pytest.raises(BelatedError, match="The disk is full") as caught:
            Client(url, patience=0.3).send({"id": row, "label": "a"} for row in range(1002))
        assert time.monotonic() - began < 3
    assert 3 < len(received) < 9
    assert caught.value.unconfirmed == json.loads(received[-1])
    assert [event["id"] for event in caught.value.unconfirmed] == [1000, 1001]
    with mock((307, "elsewhere")) as (url, received), pytest.raises(ConfigError, match="307"):
        Client(url).label(1, "a")
    assert len(received) == 1


@pytest.mark.slow
def test_each_event_is_delivered_once_across_20_kills(tmp_path):
    how = {"program": [*whole_journal.COMMAND[1:], "serve"]}
    service = Served(tmp_path, *FLAGS, "--snapshot-every", "2000", **how).wait()
    client, rng, is_done = Client(service.url, patience=600), random.Random(0), threading.Event()
    events, sent, answers = labelled(60_000), 0, []

    def deliver():
        nonlocal sent
        while not is_done.is_set() and sent < len(events):
            batch = events[sent : sent + (1, 40)[len(answers) % 2]]
            answers.extend(client.send(batch))
            sent += len(batch)

    with ThreadPoolExecutor(1) as pool:
        delivery = pool.submit(deliver)
        try:
            for _ in range(20):
                before = sent
                while sent == before and not delivery.done():
                    time.sleep(0.005)
                time.sleep(rng.uniform(0, 0.05))
                assert not delivery.done()
                service.kill()
                flags = ("--snapshot-every", "2000", "--port", service.port)
                service = Served(tmp_path, *flags, **how).wait()
            is_done.set()
            delivery.result()
            stats = client.stats()
        finally:
            is_done.set()
            service.kill()
    expected, models = uninterrupted(events[:sent])
    assert [it and it.proba for it in answers] == expected
    assert model_stats(stats) == models[""].stats()
    journalled = [entry.event for entry in read_journal(tmp_path)]
    assert len({event.pop("event_id") for event in journalled}) == sent
    assert journalled == events[:sent]

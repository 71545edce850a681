"""What is public today, but for Spark: `python -m tests.compatibility.surface` lists it."""

import asyncio
import json
import os
import pickle
import pickletools
import re
import tempfile
from collections import ChainMap
from contextlib import chdir
from importlib import import_module
from importlib.metadata import distribution
from pathlib import Path
from unittest.mock import patch
from warnings import catch_warnings

import httpx
import polars as pl
from prometheus_client import generate_latest
from prometheus_client.parser import text_string_to_metric_families
from typer.main import get_command
from typer.testing import CliRunner

import belated
from belated.adapters import river, sklearn
from belated.cli import app
from belated.cli.terminal import OUTPUT_CLOSED
from belated.engine.health import CODES
from belated.engine.tasks import TASKS
from belated.io.layout import FORMATS
from belated.live.http.app import App
from belated.live.http.server import TOKEN_VARIABLE
from belated.live.metrics import registry
from belated.live.options import Options
from belated.live.sources.broker import parse_broker
from belated.live.sources.runner import Progress
from belated.live.store import Store
from tests.compatibility.listing import Listing, packed, under
from tests.compatibility.names import module_lines
from tests.compatibility.samples import line_of, run_on_pipe

# Dicts whose keys are the user's own, and dicts whose keys may change in any release.
_BY_NAME = {"by_class", "challengers", "class_rates", "learners_since", "proba", "recovered"}
_EVENTS = ("Features", "Label", "Query", "Censored", "Ended", "Row", "Why", "WhyPending")
_CHANGES = ("Advance", "Addition", "Promotion", "Removal", "Comparison", "ListedChange")
_CHOICES = {"--format": FORMATS, "--task": TASKS}
_DIAGNOSTIC = {"bytes_by_share", "learner_stats"}
_KEPT_LEARNER_STATS = {"auto": ["delays", "pending"], "lach": ["hint_error", "pool_size"]}


def describe():
    rows = pl.DataFrame({"id": range(200), "size": [1, 9, 5, 5] * 50, "label": ["no", "yes"] * 100})
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch), catch_warnings(action="ignore"):
        rows.write_csv("rows.csv")
        parts = (_python(rows), _results(rows), _command_line(), _service(), _environment())
        parts += (_when(rows), _amounts(rows), _decisions(), _troubles())
        return [line for part in parts for line in ("", *part)]


def _python(rows):
    model = belated.Model("dogd")
    instances = [
        model,
        model.predict({}),
        belated.Client("http://127.0.0.1:1"),  # nothing connects
        belated.replay(rows, learner="dogd"),
        river.Classifier("dogd"),
        river.Regressor("dogd"),
        sklearn.Regressor("dogd").fit(rows[["size"]], rows["size"]),
        sklearn.Classifier("dogd").fit(rows[["size"]], rows["label"]),
    ]
    for name in ("", ".learners", ".adapters.river", ".adapters.sklearn"):
        yield from module_lines(import_module(f"belated{name}"), instances)
    names = (name for _, name, _ in pickletools.genops(pickle.dumps(model, 2)))
    yield from under("A pickled model names", [next(it for it in names if isinstance(it, str))])
    yield from under("Extras", packed(distribution("belated").metadata.get_all("Provides-Extra")))


def _results(rows):
    result = belated.replay(
        rows, id="id", learner=[*_KEPT_LEARNER_STATS], delay=5, swap="100:overlap=20"
    )
    yield from under("Model.stats()", _keys(result.models["auto"].stats()))
    for name, kept in _KEPT_LEARNER_STATS.items():
        model = result.models[name]
        model.observe("pending", {})
        stats = model.stats()["learner_stats"]
        yield from under(f"learner_stats of {name}", _keys({key: stats[key] for key in kept}))
    yield from under("ReplayResult.metrics[NAME]", packed(sorted(result.metrics["auto"])))
    yield from under("ReplayResult.input", _keys(result.input))
    model, features = belated.Model("dogd"), rows.drop("label")
    model.label_many(rows)
    yield from _columns("ReplayResult.predictions", result.predictions)
    yield from _columns("Model.observe_many()", model.observe_many(features))
    yield from _columns("Model.predict_many()", model.predict_many(features))


def _command_line():
    group = get_command(app)
    yield from under("belated", _flags(group))
    for name, command in group.commands.items():
        yield from under(f"belated {name}", _flags(command))
    line = "replay rows.csv --learner dogd --json --save m --predictions out.csv"
    yield from under("replay --json", packed(json.loads(_run(line).stdout)))
    yield from under("inspect --json", _beside_stats(json.loads(_run("inspect m --json").stdout)))
    yield from _columns("replay --predictions", pl.read_csv("out.csv"))
    yield from _columns("predict", pl.read_csv(_run("predict m rows.csv").stdout_bytes))
    explained = _run("predict m rows.csv --explain --top 1").stdout_bytes
    yield from _columns("predict --explain --top 1", pl.read_csv(explained))
    codes = {
        "success": _run("learners").exit_code,
        "bad input": _run("inspect rows.csv").exit_code,
        "an unknown flag": _run("learners --unknown").exit_code,
        "closed output": OUTPUT_CLOSED,
    }
    yield from under("Exit codes", (f"{code} for {cause}" for cause, code in codes.items()))


def _run(line):
    return CliRunner().invoke(app, line.split(), catch_exceptions=False)


def _flags(command):
    places = iter(range(1, 10))
    for it in command.params:
        is_argument = it.param_type_name == "argument"
        name = f"{next(places)}. {it.metavar}" if is_argument else max(it.opts, key=len)
        is_switch = getattr(it, "is_flag", False)
        has_default = not (it.required or is_switch or it.default is None)
        traits = {
            "required": it.required,
            "a switch": is_switch,
            "repeatable": it.multiple,
            f"default {str(it.default)!r}": has_default,
            **{f"or {other}": other != name and not is_argument for other in it.opts},
        }
        title = ", ".join([name, *(trait for trait, holds in traits.items() if holds)])
        choices = it.metavar.split("|") if "|" in (it.metavar or "") else ()
        yield from under(title, packed(_CHOICES.get(name, choices)))


def _service():
    row = {"id": 1, "features": {"size": 1}, "key": "k", "event_id": "e"}
    with Store(Options(Path("state"), learner="dogd", challengers=["lach"])) as store:
        (prediction,) = run_on_pipe(store, [row, b"junk", b"\xff"])
        letters = Path("state/dead-letters.jsonl").read_text("utf-8").splitlines()
        yield from under("run's predictions", _keys(prediction))
        yield from under("run's dead letters", _keys(ChainMap(*map(json.loads, letters))))
        for number in range(2, 20):  # so that every score has a value
            halves = ({"features": {}}, {"label": "ab"[number % 2]})
            store.write([line_of({"id": number, "key": "k", **half}) for half in halves])
        service = App(store, None, max_queue=100)
        replies = asyncio.run(_replies(service, row))
    yield from _routes(service.routes, replies.pop("/openapi.json").json())
    yield from under("Metrics", _metrics(replies.pop("/metrics").text))
    yield from under("Metrics of run", _metrics(generate_latest(Progress()).decode()))
    for name, reply in replies.items():
        body = reply.json()
        keys = _keys(body[0]) if isinstance(body, list) else _beside_stats(body)
        yield from under(f"The reply to {name}", keys)


async def _replies(app, row):
    label = {"id": 1, "label": "a", "key": "k", "event_id": "f"}
    posts = {"features": row, "a label": label, "a bad event": {}, "one in an array": [{}]}
    paths = (
        "/v1/stats?key=k",
        "/v1/models?key=k",
        "/v1/keys",
        "/healthz",
        "/metrics",
        "/openapi.json",
    )
    async with httpx.AsyncClient(transport=httpx.ASGITransport(app)) as client:
        client.base_url = "http://localhost"
        replies = {name: await client.post("/v1/events", json=it) for name, it in posts.items()}
        replies["/v1/predict"] = await client.post("/v1/predict", json=row)
        replies["/v1/explain"] = await client.post("/v1/explain", json=row)
        replies["/v1/models/add"] = await client.post("/v1/models/add", json={"learner": "lach"})
        replies |= {path.partition("?")[0]: await client.get(path) for path in paths}
        changes = {
            "/v1/advance": {"time": "2100-01-01T00:00:00Z", "key": "k"},
            "/v1/models/promote": {"name": "lach", "force": True},
            "/v1/models/drop": {"name": "dogd"},
        }
        return replies | {path: await client.post(path, json=it) for path, it in changes.items()}


def _routes(routes, document):
    for route in routes:
        if route.path.startswith("/page/"):  # the live page's own files
            continue
        for method in sorted(route.methods - {"HEAD"}):
            operation = document["paths"].get(route.path, {}).get(method.lower(), {})
            parameters = [f"?{it['name']}" for it in operation.get("parameters", ())]
            statuses = operation.get("responses", ())
            yield from under(f"{method} {route.path}", packed([*parameters, *statuses]))
    for name in (*_EVENTS, *_CHANGES):
        schema = document["components"]["schemas"][name]
        fields = (it + ", required" * (it in schema["required"]) for it in schema["properties"])
        yield from under(f"Fields of {name}", packed(fields))


def _metrics(text):
    for family in text_string_to_metric_families(text):
        if family.name.startswith("belated_model_") and not family.samples:
            continue  # it is another task's, and shows no labels here
        if family.name.startswith("belated_") and not family.name.endswith("_created"):
            labels = {name for sample in family.samples for name in sample.labels} - {"le"}
            name = family.name + "_total" * (family.type == "counter")
            yield f"{name}{{{','.join(sorted(labels))}}} {family.type}".replace("{}", "")


def _when(rows):
    asked = {"delay": "exp:5", "within": 9}
    result = belated.replay(rows, **asked)
    yield from _columns("predictions with within=9", result.predictions)
    (horizon,) = result.metrics["auto"]["within"].values()
    yield from under("With classes, metrics within[HORIZON]", packed(sorted(horizon)))
    result = belated.replay(rows.select("size"), task="duration", **asked)
    yield from _columns("a duration's predictions", result.predictions)
    stats = result.models["auto"].stats()
    metrics = stats["metrics"]
    (horizon,), (level, *_) = metrics.pop("within").values(), metrics.pop("quantiles").values()
    yield from under("A duration's stats()", _beside_stats(stats))
    named = {"within[HORIZON]": horizon, "quantiles[LEVEL]": level}
    yield from under("A duration's metrics", _keys(metrics | named))

    stream = {"task": "duration", "within": 1}
    with Store(Options(Path("timed"), stream=stream, count_rows=True)) as store:
        for number in range(20):
            store.write([line_of({"id": number, "features": {}})])
            store.write([line_of({"id": number - number % 3, "label": None})])
        for name, row in (("a duration's row", 19), ("a row that is not pending", 0)):
            reply = json.loads(store.predict_pending(line_of({"id": row})).body)
            yield from under(f"The reply about {name}", packed(reply))
        series = _metrics(generate_latest(registry(store)).decode())
        yield from under("A duration's series", (it for it in series if "_model_" in it))


def _amounts(rows):
    result = belated.replay(rows.with_columns(label=pl.col("size") * 1.5), task="regression")
    model = result.models["auto"]
    yield from _columns("a regression's predictions", result.predictions)
    yield from _columns("a regression's observe_many()", model.observe_many(rows.drop("label")))
    metrics = model.stats()["metrics"]
    metrics["levels[LEVEL]"] = metrics.pop("levels")["0.5"]
    metrics["over_time"][0]["levels"] = None
    yield from under("A regression's metrics", _keys(metrics))
    with Store(Options(Path("amounts"), stream={"task": "regression"}, count_rows=True)) as store:
        for number in range(100):
            halves = ({"features": {}}, {"label": number % 7})
            answer, _ = store.write([line_of({"id": number, **half}) for half in halves])
        yield from under("The reply to a regression's features", packed(json.loads(answer.body)))
        series = _metrics(generate_latest(registry(store)).decode())
        yield from under("A regression's series", (it for it in series if "_model_" in it))


def _decisions():
    size = pl.int_range(2000, eager=True) % 9
    rows = pl.DataFrame({"size": size, "old": size / 9, "label": size > pl.Series([4, 6] * 1000)})
    asked = {"learner": "dogd", "baseline": "old"}
    cost = "missed=9,false-alarm=1"
    result = belated.replay(rows, **asked, slice="size", review_budget="10%", cost=cost)
    its = result.decisions["learners"]["dogd"]
    yield from under("ReplayResult.decisions", _keys(result.decisions | {"learners": None}))
    parts = {
        "": its,
        " model": its["model"],
        " difference[FIGURE]": its["difference"]["log_loss"],
        " slices[COLUMN]": its["slices"]["size"][0],
    }
    for name, part in parts.items():  # what lies deeper depends on how the learner did
        yield from under(f"Decisions' learners[NAME]{name}", packed(sorted(part)))
    yield from _columns("predictions with a budget", result.predictions)
    result = belated.replay(rows, **asked, cost=cost)
    yield from _columns("predictions with costs alone", result.predictions)


def _troubles():
    yield from under("Health codes", packed(CODES))
    rows = pl.DataFrame({"id": range(2000), "size": 1, "label": ["no", "yes"] * 1000})
    result = belated.replay(rows, learner="dogd", memory="64KB", delay=1000)
    sampled, spilled = (belated.Model("dogd", "64KB", spill=it) for it in (None, "pending"))
    for model in (sampled, spilled):
        model.observe_many(rows.drop("label"))
    yield from under("Each of ReplayResult.health", _keys(result.health[0]))
    yield from under('Each of stats()["health"]', _keys(sampled.stats()["health"][0]))
    yield from under('stats()["spill"]', _keys(spilled.stats()["spill"]))


def _environment():
    names = [TOKEN_VARIABLE]
    for kind, setting in (("kafka", "sasl.password"), ("nats", "tls.ca")):
        variable = re.sub(r"\W", "_", f"belated.{kind}.{setting}").upper()
        with patch.dict(os.environ, {variable: "set"}):  # this only parses: nothing connects
            broker = parse_broker(f"{kind}://127.0.0.1:1", ["in"], "out", "dead", None)
        names += [f"{variable} sets {setting}"] * (broker.client.get(setting) == "set")
    return under("Environment", names)


def _keys(value):
    """Those of a dict and of the dicts within it. A list stands for its first item."""
    nested = {}
    for key, inner in sorted(value.items()):
        inner = inner[0] if isinstance(inner, list) and inner else inner
        if key in _BY_NAME:
            inner = {} if key == "challengers" else next(iter(inner.values()), None)
        if isinstance(inner, dict) and inner and key not in _DIAGNOSTIC:
            nested[key] = inner
    yield from packed(sorted(value.keys() - nested.keys()))
    for key, inner in nested.items():
        yield from under(f"{key}[NAME]" if key in _BY_NAME else key, _keys(inner))


def _beside_stats(value):
    usual = belated.Model("dogd").stats().keys()
    if usual <= value.keys():
        yield "the keys of Model.stats()"
        value = {key: inner for key, inner in value.items() if key not in usual}
    yield from _keys(value)


def _columns(name, frame):
    return under(f"Columns of {name}", packed(frame.columns))


LISTING = Listing(
    Path(__file__).with_name("surface.txt"), "python -m tests.compatibility.surface", describe
)

if __name__ == "__main__":
    LISTING.main()

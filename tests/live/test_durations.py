"""Durations and horizons through the store, the routes and a consumer."""

import asyncio
import json

import httpx
import jsonschema
import pytest
from prometheus_client.parser import text_string_to_metric_families

from belated import BelatedError, Model
from belated.live.http.app import App
from tests.compatibility.samples import run_on_pipe
from tests.engine.test_durations import events, feed
from tests.live.feeding import crash, model_stats, open_store, raw, send

ASKED = {"task": "duration", "within": ["5", "1m"]}
HALVES = {"label": {"label": None}, "censor": {"censored": True}}


def as_json(stream):
    return [
        {"id": row, "time": time, **HALVES.get(kind, {"features": features})}
        for time, row, kind, features in stream
    ]


def reply_of(row, answer):
    parts = {"value": answer.value, "quantiles": answer.quantiles, "within": answer.within}
    return json.loads(json.dumps({"id": row, "label": None, "proba": {}, **parts}))


@pytest.fixture
def store(timer, tmp_path):
    with open_store(tmp_path, learner=timer, stream=ASKED) as store:
        yield store


def call(store, *requests):
    """The replies to (path, body) pairs. Both sides must fit the OpenAPI document."""

    async def ask():
        transport = httpx.ASGITransport(App(store, None, max_queue=1000))
        async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as http:
            return [
                await (http.get(path) if body is None else http.post(path, json=body))
                for path, body in (("/openapi.json", None), *requests)
            ]

    document, *replies = asyncio.run(ask())
    document = document.json()
    for (path, body), reply in zip(requests, replies, strict=True):
        if body is not None and reply.status_code == 200:
            post = document["paths"][path]["post"]
            for value, part in (
                (body, post["requestBody"]),
                (reply.json(), post["responses"]["200"]),
            ):
                schema = part["content"]["application/json"]["schema"]
                jsonschema.validate(value, schema | {"components": document["components"]})
    return replies


@pytest.mark.parametrize("size", [1, 100])
def test_the_service_answers_as_a_model_does_also_after_a_crash(timer, tmp_path, size):
    stream, model = events(200), Model(timer, memory="2MB", **ASKED)
    expected = [*map(reply_of, range(200), feed(model, stream))]
    store = open_store(tmp_path, learner=timer, stream=ASKED)
    replies = send(store, as_json(stream[:250]), size)
    crash(store)
    with open_store(tmp_path, learner=timer) as store:
        replies += send(store, as_json(stream[250:]), size)
        assert [it for it in replies if "accepted" not in it] == expected
        assert model_stats(store.stats()) == model.stats()


def test_only_an_explicit_null_ends_a_row(store):
    row = {"id": 1, "time": 0, "features": {}, "label": None}
    others = [{"id": 1, "time": 1}, {"id": 1, "time": 1, "features": None}]
    answer, *refused, labelled = send(store, [row, *others, {"id": 1, "time": 1, "label": 3}])
    assert answer["value"] is None
    assert all("neither features nor a label" in it["error"] for it in refused)
    assert "Give None (null)" in labelled["error"]
    assert store.stats()["pending"] == 1


def test_a_null_label_is_still_refused_for_classes(tmp_path):
    with open_store(tmp_path) as store:
        assert "label is missing" in send(store, [{"id": 1, "label": None}])[0]["error"]
        assert store.list_keys() == []
        (outcome,) = map(store.predict_pending, raw([{"id": 1}]))
        assert "dogd cannot allow for how long" in outcome.reason


def test_the_routes(timer, store):
    stream, model = [it for it in events(150) if it[0] < 150], Model(timer, **ASKED)
    feed(model, stream)
    row = next(row for row in range(150) if model.predict_pending(row))
    _, now, later, wrong, metrics = call(
        store,
        ("/v1/events", as_json(stream)),
        ("/v1/pending", {"id": row}),
        ("/v1/pending", [{"id": row, "time": 155}, {"id": "gone", "key": "none"}]),
        ("/v1/pending", {"id": row, "features": {}}),
        ("/metrics", None),
    )
    assert now.json() == reply_of(row, model.predict_pending(row))
    gone = {"id": "gone", "pending": False, "key": "none"}
    assert later.json() == [reply_of(row, model.predict_pending(row, 155)), gone]
    assert wrong.status_code == 422
    families = text_string_to_metric_families(metrics.text)
    samples = {(it.name, it.labels.get("horizon")): it.value for f in families for it in f.samples}
    figures = model.stats()["metrics"]
    assert samples["belated_model_concordance", None] == figures["concordance"]
    assert samples["belated_model_within_brier", "1m"] == figures["within"]["1m"]["brier"]
    assert ("belated_model_log_loss", None) not in samples


@pytest.mark.filterwarnings("ignore:The horizon")
def test_a_stamped_row_is_asked_about_as_of_now(store, monkeypatch):
    monkeypatch.setattr("time.time", lambda: 1.7e9)
    (first,) = send(store, [{"id": 1, "features": {}}])
    monkeypatch.setattr("time.time", lambda: 1.7e9 + 10)
    later = json.loads(store.predict_pending(b'{"id": 1}').body)
    assert first["within"]["5"] > later["within"]["5"] == 0


def test_classes_are_named_alike_in_each_part_of_a_reply(timer, tmp_path):
    rows = [{"id": 1, "features": {}}, {"id": 1, "label": True}, {"id": 2, "features": {}}]
    with open_store(tmp_path, learner=timer, stream={"within": "1h"}) as store:
        last = call(store, ("/v1/events", rows))[0].json()[-1]
    assert last == {"id": 2, "label": True, "proba": {"true": 1}, "within": {"1h": {"true": 1}}}


def test_a_consumer_publishes_the_same_answers(timer, store):
    stream = events(40)
    expected = map(reply_of, range(40), feed(Model(timer, **ASKED), stream))
    for line, reply in zip(run_on_pipe(store, as_json(stream)), expected, strict=True):
        assert line.items() >= reply.items()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"stream": {"within": ["2h"]}}, "--within differs"),
        ({"stream": {"task": "classification"}}, "--task differs"),
        ({"challengers": ["dogd"]}, "dogd cannot predict a duration"),
    ],
)
def test_a_folder_keeps_its_questions(timer, store, tmp_path, options, message):
    send(store, as_json(events(2)))
    store.close()
    with pytest.raises(BelatedError, match=message):
        open_store(tmp_path, learner=timer, **options)


def test_a_horizon_with_a_unit_needs_times(timer, tmp_path):
    with pytest.raises(BelatedError, match="--within is a length of time"):
        open_store(tmp_path, learner=timer, stream=ASKED, count_rows=True)

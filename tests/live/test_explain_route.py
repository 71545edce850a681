"""The route for reasons, through the client and as JSON."""

import asyncio
import json

import httpx
import jsonschema
import pytest

from belated import BelatedError, Client, Model
from belated.live.http.app import App
from benchmarks.served import Served
from tests.live.feeding import SMALL, open_store

TOKEN = "a-long-enough-secret-token"
ROW = {"x": 9, "shop": "s1", "other": 1}


def teach(model):
    for at in range(60):
        model.observe(at, {"x": at % 10, "shop": f"s{at % 3}"}, at)
        model.label(at, at % 10 > 7, at)
    model.observe("waits", ROW, 60)
    return model


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    flags, env = ("--learner", "dogd", "--memory", "2MB"), {"BELATED_TOKEN": TOKEN}
    with (
        Served(tmp_path_factory.mktemp("state"), *flags, env=env) as service,
        Client(service.url, TOKEN, key="eu") as client,
    ):
        yield service, teach(client)


def test_the_client_explains_as_a_model_does(served):
    (_, client), model = served, teach(Model(**SMALL))
    entries = client.stats()["service"]["journal_entries"]
    for asked in ({}, {"top": 1}, {"top": None, "of": False}):
        assert client.explain(ROW, **asked) == model.explain(ROW, **asked) != []
        assert client.explain_pending("waits", **asked) == model.explain_pending("waits", **asked)
    assert client.explain_pending(0) is None
    assert client.for_key("us").explain(ROW) == []
    assert client.keys() == ["eu"]
    assert client.stats()["service"]["journal_entries"] == entries


def test_refusals(served):
    service, client = served
    with pytest.raises(BelatedError, match="no 'maybe' to explain"):
        client.explain(ROW, of="maybe")
    with pytest.raises(BelatedError, match="top is 0"):
        client.explain(ROW, 0)
    with Client(service.url) as stranger, pytest.raises(BelatedError, match="token"):
        stranger.explain(ROW)


def test_an_event_does_not_wait_for_a_long_batch(tmp_path):
    async def ask(store):
        loop, began, explain = asyncio.get_running_loop(), asyncio.Event(), store.explain
        store.explain = lambda raw: (loop.call_soon_threadsafe(began.set), explain(raw))[1]
        transport = httpx.ASGITransport(App(store, None, 10_000))
        async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as client:
            batch = asyncio.create_task(client.post("/v1/explain", json=[{"id": 1}] * 2000))
            await began.wait()
            await client.post("/v1/events", json={"id": 1, "features": ROW})
            return (await batch).json()

    with open_store(tmp_path) as store:
        replies = asyncio.run(ask(store))
    assert (len(replies), replies[0]["pending"], replies[-1]["reasons"]) == (2000, False, [])


def test_a_batch_is_as_the_openapi_document_says(served):
    connection = served[1]._connection
    document = connection.get("/openapi.json")
    route = document["paths"]["/v1/explain"]["post"]
    asked = [{"features": ROW, "key": "eu", "top": 1}, {"id": "gone", "of": True}]
    replies = connection.post("/v1/explain", json.dumps([*asked, {}]).encode())
    for value, part in ((asked, route["requestBody"]), (replies, route["responses"]["200"])):
        schema = part["content"]["application/json"]["schema"]
        jsonschema.validate(value, schema | {"components": document["components"]})
    assert (replies[0]["of"], replies[0]["reasons"][0]["name"]) == (True, "x")
    assert replies[1] == {"id": "gone", "pending": False}
    assert "name a row that is pending" in replies[2]["error"]

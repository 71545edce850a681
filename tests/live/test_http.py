"""The routes of a real service. Each test keeps to keys of its own."""

import asyncio
import gzip
import json
import os
import re
import shutil
import socket
import subprocess
import zlib
from pathlib import Path

import httpx
import jsonschema
import pytest
from openapi_spec_validator import validate
from prometheus_client.parser import text_string_to_metric_families
from starlette.requests import Request

from belated.live.http import bodies, connections
from belated.live.http.bodies import MAX_BATCH, MAX_BODY_BYTES
from belated.live.http.replies import Problem
from belated.live.ingest.events import Event
from benchmarks.served import Served
from tests.live.feeding import model_stats, probabilities, stream, uninterrupted

UPGRADE = ("Connection: Upgrade", "Upgrade: h2c")


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    flags = ("--learner", "dogd", "--challenger", "lach", "--memory", "2MB")
    with Served(tmp_path_factory.mktemp("state"), *flags) as service:
        yield service


@pytest.fixture(scope="module")
def client(service):
    """Checks every reply against the OpenAPI document."""
    document = service.ask("/openapi.json")

    def check(response):
        request = response.request
        operation = document["paths"].get(request.url.path, {}).get(request.method.lower())
        if operation:
            response.read()
            ((media, content),) = operation["responses"][str(response.status_code)][
                "content"
            ].items()
            assert response.headers["content-type"].startswith(media)
            reply = response.json() if "json" in media else response.text
            jsonschema.validate(reply, content["schema"] | {"components": document["components"]})

    how = {"event_hooks": {"response": [check]}, "timeout": 60, "trust_env": False}
    with httpx.Client(base_url=service.url, **how) as http:
        yield http


def test_the_openapi_document_is_valid_and_describes_real_events(service):
    document = service.ask("/openapi.json")
    validate(document)
    body = document["paths"]["/v1/events"]["post"]["requestBody"]["content"]["application/json"]
    schema = body["schema"] | {"components": document["components"]}
    jsonschema.validate([*stream(rows=20, key=7), {"id": 1, "censored": True}], schema)
    for wrong in (
        {"id": 1, "features": {}, "label": "a"},
        {"id": 1, "features": None},
        {"id": 1, "features": {"a": [1]}},
        {"id": 1, "features": {}, "weight": -1},
        {"id": 1, "label": [0.5]},
        {"id": 1, "label": "a", "weight": 1},
        {"id": 1, "label": "a", "key": "k" * 257},
        {"id": "i" * 1025, "label": "a"},
        {"features": {}},
        {"id": 1, "censored": False},
        {"id": 1, "censored": True, "label": "a"},
    ):
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate(wrong, schema)
    requests = [
        document["components"]["schemas"][name] for name in ("Features", "Label", "Censored")
    ]
    assert {name for it in requests for name in it["properties"]} == {*Event.__struct_fields__}


def test_single_events_and_batches_answer_as_a_model_does(client):
    events = stream(key="alike")
    replies = [client.post("/v1/events", json=event).json() for event in events[:40]]
    replies += client.post("/v1/events", json=events[40:]).json()
    answers, models = uninterrupted(events)
    assert probabilities(replies) == answers
    stats = client.get("/v1/stats", params={"key": "alike"}).json()
    assert model_stats(stats) == models["alike"].stats()
    assert stats["challengers"] == {
        "lach": uninterrupted(events, learner="lach")[1]["alike"].stats()
    }

    query = {"key": "alike", "features": {"x0": 1.0}}
    expected = models["alike"].predict(query["features"])
    reply = client.post("/v1/predict", json=query).json()
    assert reply == {"id": None, "label": expected.label, "proba": expected.proba, "key": "alike"}
    first, second = client.post("/v1/predict", json=[query, {}]).json()
    assert (first, second["position"]) == (reply, 1)
    assert model_stats(client.get("/v1/stats?key=alike").json()) == model_stats(stats)


def test_the_plainest_event_gets_the_plainest_answer(client):
    reply = client.post("/v1/events", json={"id": "tx-1", "features": {"amount": 42}})
    assert reply.json() == {"id": "tx-1", "label": None, "proba": {}}
    reply = client.post("/v1/events", content='\ufeff{"id": "tx-1", "label": "ok"}\r\n')
    assert reply.json() == {"id": "tx-1", "accepted": True}
    assert client.get("/v1/stats").json()["completed"] == 1
    assert client.post("/v1/events", json=[]).json() == []


def test_a_bad_event_in_a_batch_spoils_nothing_else(client):
    good = [{"key": "mixed", "id": name, "features": {"a": name}} for name in ("NaN", "😀", "[,")]
    bad = [{"id": 1, "features": {"a": value}} for value in (float("-inf"), "\ud800", {"b": 1})]
    batch = [good[0], bad[0], 7, good[1], bad[1], bad[2], good[2]]
    replies = client.post("/v1/events", content=json.dumps(batch, indent=1)).json()
    assert [reply.get("position") for reply in replies] == [None, 1, 2, None, 4, 5, None]
    assert [reply["id"] for reply in replies[::3]] == ["NaN", "😀", "[,"]
    assert "JSON has no -Infinity" in replies[1]["error"]
    assert client.get("/v1/stats?key=mixed").json()["rows"] == 3


def test_an_event_that_is_nested_too_deeply_spoils_nothing_else(client):
    names = ["[" * 40, '\\"' + "{" * 40, "\\"]
    good = [json.dumps({"key": "deep", "id": name, "label": "a"}) for name in names]
    deep = '{"id": 1, "features": {"a": ' + '[{"]": ' * 5000 + "1" + "}]" * 5000 + "}}"
    replies = client.post("/v1/events", content=f"[{f', {deep}, '.join(good)}]").json()
    assert [reply["id"] for reply in replies[::2]] == names
    assert ["nested too deeply" in reply["error"] for reply in replies[1::2]] == [True, True]


@pytest.mark.parametrize(
    ("body", "status", "reason"),
    [
        (b"", 422, "cannot be read"),
        (b'{"id": 1}', 422, "neither features nor"),
        (b'{"id": 1}\n{"id": 2}', 422, "as one array"),
        (b"[{}, ", 422, "batch cannot be read"),
        (b"[" * 100_000, 422, "batch cannot be read"),
        (b"[" + b"{}," * MAX_BATCH + b"{}]", 413, "limit of 10,000"),
        (b" " * (MAX_BODY_BYTES + 1), 413, "bytes"),
        ([b" " * 2**20] * 9, 413, "bytes"),
    ],
    ids=["empty", "half", "lines", "cut", "deep", "long", "large", "chunked"],
)
def test_limits_are_told_with_their_reason(client, body, status, reason):
    reply = client.post("/v1/events", content=body if isinstance(body, bytes) else iter(body))
    assert reply.status_code == status
    assert reason in reply.json()["error"]


def test_a_body_that_is_too_large_is_refused_before_it_is_sent(service):
    with socket.create_connection(("127.0.0.1", service.port), timeout=60) as connection:
        connection.sendall(b"POST /v1/events HTTP/1.1\r\nContent-Length: 999999999\r\n\r\n")
        assert connection.recv(12) == b"HTTP/1.1 413"


def post(body, *headers):
    lines = ["POST /v1/events HTTP/1.1", *headers, f"Content-Length: {len(body)}", "", body]
    return "\r\n".join(lines).encode()


def exchange(service, pieces):
    """Each reply's status line, headers but the date, and body. The last request must close."""
    with socket.create_connection(("127.0.0.1", service.port), timeout=60) as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for piece in pieces:
            connection.sendall(piece)
        replies = connection.makefile("rb").read().decode().split("HTTP/1.1 ")[1:]
    return [{line for line in reply.split("\r\n") if "date:" not in line} for reply in replies]


@pytest.mark.parametrize("size", [1, 90, 10_000])
def test_pipelined_requests_are_answered_in_order_however_they_are_cut(service, size):
    texts = [json.dumps({"key": "piped", "id": f"{size}-{at}", "label": "a"}) for at in range(3)]
    requests = [post(texts[0], *UPGRADE), post(texts[1]), post(texts[2], "Connection: close")]
    pieces = [text[at : at + size] for text in requests for at in range(0, len(text), size)]
    replies = exchange(service, pieces)
    for at, reply in zip(range(3), replies, strict=True):
        assert f'{{"id":"{size}-{at}","accepted":true,"key":"piped"}}' in reply


def output_of(program, *arguments, needs=None):
    if not shutil.which(needs or program):
        (pytest.fail if "CI" in os.environ else pytest.skip)(f"needs {needs or program}")
    return subprocess.run([program, *arguments], capture_output=True, text=True, check=True)


def labels_for(key, *ids):
    """Events as text, and the replies that they should get."""
    events = [json.dumps({"key": key, "id": id, "label": "a"}) for id in ids]
    return events, [{"id": id, "accepted": True, "key": key} for id in ids]


def test_javas_default_client_can_post(service):
    events, replies = labels_for("java", 1, 2)
    quick = ("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC")
    source, url = Path(__file__).with_name("Post.java"), f"{service.url}/v1/events"
    done = output_of("java", *quick, source, url, *events, needs="javac")
    assert [*map(json.loads, done.stdout.splitlines())] == replies


def test_curl_can_post_while_it_offers_http2(service, write):
    events, replies = labels_for("curl", 1, 2)
    large = write(f"[{' ' * 2_000_000}{events[1]}]")  # for which curl waits for 100 Continue
    each = ("--http2", "--noproxy", "*", f"{service.url}/v1/events", "-w", "\n", "--data-binary")
    done = output_of("curl", "-sv", *each, events[0], "--next", *each, f"@{large}")
    assert "> Upgrade: h2c" in done.stderr
    assert [*map(json.loads, done.stdout.splitlines())] == [replies[0], replies[1:]]


def test_only_an_upgrade_header_is_renamed_however_the_bytes_are_cut():
    body, offer = "x\r\nUpgrade: no\r\n", ("Connection: Upgrade", "UPGRADE: h2c", "upgrade:ws")
    renamed = ("Connection: Upgrade", "UPGRADE-declined: h2c", "upgrade-declined:ws")
    sent = post(body, *offer) + post(body, "Upgrade-Insecure-Requests: 1") + post(body, *offer)
    meant = post(body, *renamed) + post(body, "Upgrade-Insecure-Requests: 1") + post(body, *renamed)
    for size in range(1, len(sent) + 1):
        connection = connections._Limited(None)
        pieces = [sent[at : at + size] for at in range(0, len(sent), size)]
        assert b"".join(map(connection._without_upgrade, pieces)) == meant


@pytest.mark.parametrize("encoding", ["gzip", "X-GZIP"])
def test_a_gzip_body_is_read_up_to_the_limit(client, encoding):
    def send(*members):
        body = b"".join(gzip.compress(member, 1) for member in members)
        return client.post("/v1/events", content=body, headers={"content-encoding": encoding})

    (event,), replies = labels_for("gzip", encoding)
    batch = f"[{event}]".encode()
    room = MAX_BODY_BYTES - len(batch)
    assert send(batch[:9], batch[9:], b" " * room).json() == replies
    assert send(batch, b" " * (room + 1)).status_code == 413


def test_a_gzip_bomb_is_not_unpacked_and_nothing_stays_counted():
    async def read(body):
        async def receive():
            return {"type": "http.request", "body": body}

        return await reader.read(Request({"type": "http", "headers": []}, receive))

    reader, zeros = bodies.BodyReader(), gzip.compress(bytes(2**20))
    for body, status in ((zeros * 4000 + b"never reached", 413), (zeros[:-9], 422)):
        with pytest.raises(Problem) as caught:
            asyncio.run(read(body))
        assert (caught.value.status, reader._held) == (status, 0)
    assert len(asyncio.run(read(zeros))) == reader._held == 2**20


def test_other_encodings_are_named_but_a_character_set_is_passed_over(client):
    (event,), (accepted,) = labels_for("encoded", 1)
    for encoding in ("deflate", "br", "gzip, gzip"):
        body, headers = zlib.compress(event.encode()), {"content-encoding": encoding}
        reply = client.post("/v1/events", content=body, headers=headers)
        assert (reply.status_code, reply.headers["accept-encoding"]) == (415, "gzip")
    reply = client.post("/v1/events", content=event, headers={"content-encoding": "UTF-8"})
    assert reply.json() == accepted


@pytest.mark.parametrize(
    ("forwarded", "scheme"),
    [("https", "https"), ("HTTPS, http", "https"), ("http", "http"), ("javascript", "http")],
)
def test_a_redirect_keeps_the_scheme_that_a_proxy_tells(client, forwarded, scheme):
    headers = {"x-forwarded-proto": forwarded, "host": "localhost"}
    reply = client.post("/v1/events/?a=1", json={}, headers=headers)
    assert reply.status_code == 307
    assert reply.headers["location"] == f"{scheme}://localhost/v1/events?a=1"


@pytest.mark.parametrize("header", ["Content-Length: 3", "Transfer-Encoding: chunked", "Bad : x"])
def test_a_request_of_doubtful_length_is_refused(service, header):
    (reply,) = exchange(service, [post('{"key": "doubt", "id": 1, "label": "a"}', header)])
    assert "400 Bad Request" in reply


@pytest.mark.parametrize("before", [b"", post("{}")], ids=["first", "second"])
def test_an_endless_head_is_cut_off(service, before):
    with socket.create_connection(("127.0.0.1", service.port), timeout=60) as connection:
        connection.sendall(before + b"GET /healthz HTTP/1.1\r\nX: ")
        with pytest.raises(ConnectionError):  # noqa: PT012
            for _ in range(500):
                connection.sendall(b"x" * 2**16)


def test_a_reused_event_id_is_a_conflict(client):
    event = {"key": "reuse", "id": 1, "label": "a", "event_id": "e"}
    assert client.post("/v1/events", json=event).status_code == 200
    assert client.post("/v1/events", json=event | {"id": 2}).status_code == 409
    assert client.post("/v1/events", json=[event | {"id": 2}]).json()[0]["status"] == 409


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"origin": "https://other.example"}, 403),
        ({"origin": "http://127.0.0.1:1"}, 403),
        ({"origin": "null"}, 403),
        ({"origin": "http://rebound.example", "host": "rebound.example"}, 403),
        ({"content-type": "text/plain;charset=UTF-8"}, 415),
    ],
)
def test_a_page_on_another_origin_cannot_post(client, headers, status):
    event = {"key": "forged", "id": 1, "label": "a"}
    assert client.post("/v1/events", json=event, headers=headers).status_code == status
    assert client.get("/v1/stats?key=forged").status_code == 404


def test_only_loopback_names_may_read_and_the_own_origin_may_post(client, service):
    hosts = ["localhost:80", "[::1]:9", "127.0.0.1.example", "localhost.example", "["]
    codes = [client.get("/v1/stats", headers={"host": host}).status_code for host in hosts]
    assert codes == [200, 200, 403, 403, 403]
    own = client.post("/v1/predict", json={"features": {}}, headers={"origin": service.url})
    assert own.status_code == 200
    asking = client.options("/v1/events", headers={"origin": "https://other.example"})
    assert "access-control-allow-origin" not in asking.headers


def test_keys_are_listed_page_by_page(client):
    client.post("/v1/events", json=[{"key": f"~{k}", "id": 1, "label": "a"} for k in "cab"])
    page = client.get("/v1/keys", params={"after": "~", "limit": 2}).json()
    assert ([entry["key"] for entry in page["keys"]], page["next"]) == (["~a", "~b"], "~b")
    page = client.get("/v1/keys", params={"after": "~b", "limit": 1}).json()
    assert page == {"keys": [{"key": "~c", "in_memory": True}], "next": None}
    assert {client.get(f"/v1/keys?limit={n}").status_code for n in (0, 1001, "x")} == {422}


def test_unknown_routes_and_methods_answer_in_json(client):
    assert "/openapi.json" in client.get("/v1/nothing").json()["error"]
    wrong = client.get("/v1/events")
    assert (wrong.status_code, wrong.headers["allow"]) == (405, "POST")
    assert client.get("/healthz").json() == {"status": "ok"}


def test_metrics_count_events_under_a_bounded_set_of_labels(client):
    def samples():
        families = text_string_to_metric_families(client.get("/metrics").text)
        return [sample for family in families for sample in family.samples]

    def accepted(samples):
        return next(s.value for s in samples if s.labels == {"outcome": "accepted"})

    before = accepted(samples())
    client.post("/v1/events", json=[{"key": f'"\n{k}', "id": 1, "label": "a"} for k in range(15)])
    client.get("/made-up")
    after = samples()
    assert accepted(after) == before + 15
    assert len({s.labels["key"] for s in after if "key" in s.labels}) == 10
    assert {s.labels["learner"] for s in after if "learner" in s.labels} == {"dogd", "lach"}
    assert "/made-up" not in {s.labels.get("route") for s in after}


def test_the_manual_names_every_metric_and_count(client):
    client.get("/v1/stats?key=none")
    types = re.findall(r"# TYPE (belated_\w+)", client.get("/metrics").text)
    manual = (Path(__file__).parents[2] / "docs" / "service.md").read_text("utf-8")
    section = manual.partition("## Metrics")[2].partition("\n## ")[0]
    cells = [line.split("|")[1] for line in section.splitlines() if line.startswith("| `")]
    assert sorted(types) == sorted(re.findall(r"belated_\w+", " ".join(cells)))
    for name in client.get("/v1/stats").json()["service"]:
        assert {f"belated_{name}", f"belated_{name}_total"} & {*types} or f"`{name}`" in section

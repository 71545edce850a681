"""Requests to the service, one a line: a path, and for a POST a space and the body.

None gets a status from 500 up, a refused one changes no model, and a restart finds the same ones.
"""

import asyncio
import json
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from belated.learners.registry import LEARNERS
from belated.live.http.app import App
from belated.live.store import Store
from fuzz import folders
from fuzz.targets import events

_ROWS = (
    b'/v1/events [{"id":1,"features":{"a":1,"b":"x"},"time":1},{"id":2,"features":{},"time":2},'
    b'{"id":1,"label":%s,"time":3},{"id":3,"label":%s,"time":4}]\n'
)
_REQUESTS = [
    b'/v1/explain [{"features":{"a":2,"b":["x"]},"top":2},{"id":2,"top":null,"of":"no"}]\n'
    b'/v1/explain {"id":2,"of":400}\n/v1/pending {"id":2,"time":9}',
    b'/v1/advance {"time":5000,"event_id":1}\n/v1/advance {"time":"2024-01-31T12:00Z","key":7}\n'
    b"/v1/stats?key=7&review_budget=2/d\n/metrics",
    b'/v1/models/add {"learner":"dogd:step=0.5","name":"b"}\n'
    b'/v1/models/promote {"name":"b","force":true}\n/v1/models/drop {"name":"dogd"}\n'
    b"/v1/models?key=\n/v1/keys?limit=1&after=a",
]
_LABELS = [(b'"yes"', b'"no"'), (b"12.5", b"0"), (b"null", b"null")]
SEEDS = [
    b"%s\n%s%s" % (task, _ROWS % labels, requests)
    for task, labels in zip(folders.TASKS, _LABELS, strict=True)
    for requests in _REQUESTS
]
WORDS = [*events.WORDS, b'"of":', b'"top":', b'"name":', b"true", b"%ff", b"%25", b"=", b","]
_SLOW_TO_COMPILE = [name.encode() for name in LEARNERS if name not in ("auto", "dogd")]


def check(data: bytes) -> None:
    if any(name in data.lower() for name in _SLOW_TO_COMPILE):
        return
    task, rest = folders.task_and_rest(data)
    with TemporaryDirectory() as scratch:
        served, killed = Path(scratch, "served"), Path(scratch, "killed")
        with folders.opened(served, task) as store:
            asyncio.run(_ask_all(store, rest.split(b"\n")[:8]))
            shutil.copytree(served, killed)
            expected = folders.models_of(store)
        with folders.opened(killed, task) as store:
            assert folders.models_of(store) == expected, "the journal replays to another state"


async def _ask_all(store: Store, lines: list[bytes]) -> None:
    app = App(store, None, 1000)
    for line in lines:
        before = store.last_entry, store.settings
        status, body = await _ask(app, line)
        assert status < 500, body
        if status >= 400:
            assert len(json.loads(body)["error"]) < 2000
            assert (store.last_entry, store.settings) == before, "a refusal left a trace"


async def _ask(app: App, line: bytes) -> tuple[int, bytes]:
    target, is_post, body = line.partition(b" ")
    path, _, query = target.decode("ascii", "ignore").partition("?")
    scope = {"type": "http", "method": "POST" if is_post else "GET", "headers": []}
    sent: list[Any] = []

    async def receive() -> dict[str, Any]:
        return {"type": "http.request", "body": body}

    async def send(message: object) -> None:
        sent.append(message)

    scope |= {"path": "/" + path.removeprefix("/"), "query_string": query.encode()}
    await app(scope, receive, send)
    return sent[0]["status"], sent[1]["body"]

"""Live events, one a line, through to a state folder.

Each gets an outcome in JSON, a refused one leaves no trace, and the journal replays to the same.
"""

import json
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from belated.core.errors import BelatedError
from belated.live.events import canonical, read_event
from belated.live.options import Options
from belated.live.store import Store

SEEDS = [
    b'{"id":1,"features":{"a":1.5,"b":"x","c":null,"d":true},"time":10,"weight":2}\n'
    b'{"id":1,"label":"yes","time":11,"event_id":"e"}\n{"id":"2","label":"no","time":12}\n'
    b'{"id":"2","features":{"a":-1e300},"time":1e9}',
    b'{"id":1,"key":"k","features":{"\\u00e9":[1]},"time":"2024-01-31T12:00:00+01:00"}\n'
    b'{"id":1,"key":7,"label":true,"time":"2024-01-31"}\n'
    b'{"id":1,"key":7,"features":{},"time":"9999-12-31 23:59"}',
    b'{"id":18446744073709551616,"label":-1}\n{"id":"","features":{"":0}}\n{"features":{"a":1}}',
]
WORDS = [b'"key":', b'"time":', b'"label":', b'"weight":', b'"event_id":', b"null", b"NaN", b"{}"]
WORDS += [b"1e999", b"-0.0", b"\\ud800", b"\\u0000", b"9" * 40, b"0001-01-01T00:00+23:59", b"[[[["]


def check(data: bytes) -> None:
    events = data.split(b"\n")[:8]
    if not [event for event in events if _is_readable(event)]:
        read_event(events[0])  # raises: not worth a folder
    try:
        with TemporaryDirectory() as scratch:
            _store(events, Path(scratch))
    except BelatedError as error:
        raise AssertionError(f"one event failed its whole batch: {error}") from None


def _is_readable(raw: bytes) -> bool:
    try:
        content = canonical(read_event(raw))
    except BelatedError:
        return False
    assert canonical(read_event(content)) == content
    return True


def _store(events: list[bytes], scratch: Path) -> None:
    with _open(scratch / "all") as store:
        outcomes = store.write(events)
        for outcome in (*outcomes, *map(store.predict, events)):
            assert ("error" in json.loads(outcome.body)) == outcome.is_refused
        shutil.copytree(scratch / "all", scratch / "killed")
        expected = _state(store)
    with _open(scratch / "killed") as store:
        assert _state(store) == expected, "the journal replays to another state"
    if any(outcome.is_refused for outcome in outcomes):
        with _open(scratch / "accepted") as store:
            store.write([e for e, its in zip(events, outcomes, strict=True) if not its.is_refused])
            assert _state(store) == expected, "a refused event left a trace"


def _open(folder: Path) -> Store:
    return Store(Options(state=folder, learner="dogd", memory="100KB"))


def _state(store: Store) -> dict[str, Any]:
    """All but the clock, which for events with no time is the wall's."""
    stats = {entry["key"]: store.stats(entry["key"]) or {} for entry in store.list_keys()}
    return {
        key: {name: value for name, value in its.items() if name not in ("service", "clock")}
        for key, its in stats.items()
    }

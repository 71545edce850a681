"""Live events, one a line, through to a state folder.

Each gets an outcome in JSON, a refused one leaves no trace, and the journal replays to the same.
"""

import json
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from belated.core.errors import BelatedError
from belated.live.options import Options
from belated.live.store import Store
from fuzz.targets import events

SEEDS, WORDS = events.SEQUENCES, events.WORDS


def check(data: bytes) -> None:
    try:
        with TemporaryDirectory() as scratch:
            _store(data.split(b"\n")[:8], Path(scratch))
    except BelatedError as error:
        raise AssertionError(f"one event failed its whole batch: {error}") from None


def _store(lines: list[bytes], scratch: Path) -> None:
    with _open(scratch / "all") as store:
        outcomes = store.write(lines)
        for outcome in (*outcomes, *map(store.predict, lines)):
            assert ("error" in json.loads(outcome.body)) == outcome.is_refused
        shutil.copytree(scratch / "all", scratch / "killed")
        expected = _state(store)
    with _open(scratch / "killed") as store:
        assert _state(store) == expected, "the journal replays to another state"
    if any(outcome.is_refused for outcome in outcomes):
        with _open(scratch / "accepted") as store:
            store.write([e for e, its in zip(lines, outcomes, strict=True) if not its.is_refused])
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

"""Live events, one a line, through to a state folder.

Each gets an outcome in JSON, and a refused one leaves no trace. They are applied as columns, and
the journal replays them singly to the same models.
"""

import json
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from fuzz import folders
from fuzz.targets import events

SEEDS, WORDS = events.SEQUENCES, events.WORDS


def check(data: bytes) -> None:
    task, rest = folders.task_and_rest(data)
    with TemporaryDirectory() as scratch:
        _store(rest.split(b"\n")[:8], task, Path(scratch))


def _store(lines: list[bytes], task: bytes, scratch: Path) -> None:
    with folders.opened(scratch / "all", task) as store:
        with patch("belated.live.ingest.columns._WORTH_COLUMNS", 1):
            outcomes = folders.write(store, lines)
        for outcome in (*outcomes, *map(store.predict, lines)):
            assert ("error" in json.loads(outcome.body)) == outcome.is_refused
        shutil.copytree(scratch / "all", scratch / "killed")
        expected = folders.models_of(store)
    with folders.opened(scratch / "killed", task) as store:
        assert folders.models_of(store) == expected, "the journal replays to another state"
    accepted = [line for line, its in zip(lines, outcomes, strict=True) if not its.is_refused]
    if accepted != lines:
        with folders.opened(scratch / "accepted", task) as store:
            folders.write(store, accepted)
            assert folders.models_of(store) == expected, "a refused event left a trace"

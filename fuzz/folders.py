"""State folders for the service's targets, with a model of any of the tasks."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

from belated.core.errors import BelatedError
from belated.live.ingest.events import Envelope
from belated.live.ingest.outcomes import Outcome
from belated.live.options import Options
from belated.live.store import Store

TASKS: dict[bytes, dict[str, Any]] = {
    b"classification": {"learner": "dogd", "stream": {"text": ["t"]}},
    b"regression": {"learner": "dogd", "stream": {"task": "regression", "entities": ["b"]}},
    b"duration": {"learner": "auto", "stream": {"task": "duration", "within": [400]}},
}


def task_and_rest(data: bytes) -> tuple[bytes, bytes]:
    """An input's first line may name its task."""
    first, _, rest = data.partition(b"\n")
    return (first, rest) if first in TASKS else (b"classification", data)


@contextmanager
def opened(folder: Path, task: bytes) -> Iterator[Store]:
    """With no warm-up, which would take most of an input's time. No refusal may escape it."""
    options = Options(folder, memory="300KB", timeout=1000, quiet_clock=False, **TASKS[task])
    try:
        with patch("belated.live.models.startup._warm_up"), Store(options) as store:
            yield store
    except BelatedError as error:
        raise AssertionError(f"more failed than one event or request: {error}") from None


def write(store: Store, events: list[bytes]) -> list[Outcome]:
    """With one stamp for all runs, so that their models can be compared."""
    return store.write(events, envelopes=[Envelope("fuzz", 1.7e9)] * len(events))


def models_of(store: Store) -> dict[str, Any]:
    keys = (entry["key"] for entry in store.list_keys())
    return {key: (store.stats(key) or {}) | {"service": None} for key in keys}

import pytest

from belated.evaluate import run
from belated.io.read import open_table


@pytest.fixture
def delivered(monkeypatch):
    """The segments that replays deliver, as they are before any cutting."""
    segments = []

    def deliver(stream, *others, real=run.deliver):
        real((segments.append(segment) or segment for segment in stream), *others)

    monkeypatch.setattr(run, "deliver", deliver)
    return segments


@pytest.fixture
def shrink(monkeypatch):
    """Call it, and from then on chunks have a few rows, and everything goes through the disk."""

    def shrink(scale=1):
        def small(*arguments, **options):
            return open_table(*arguments, **options | {"chunk_bytes": 600 * scale})

        for module in ("inputs", "predict"):
            monkeypatch.setattr(f"belated.evaluate.{module}.open_table", small)
        sizes = {"IN_MEMORY_BYTES": 0, "RUN_BYTES": 1500 * scale, "_FEWEST_ROWS": 7 * scale}
        for name, size in (sizes | {"_PAGES_AT_ONCE": 3, "_MOST_RUNS": 4}).items():
            monkeypatch.setattr(f"belated.evaluate.external_sort.{name}", size)

    return shrink

"""The store's CPU time and memory at ten times the keys, without HTTP.

    python -m benchmarks.keys [--learners dogd auto] [--keys 10 100 1000] [--total-memory 8GB]

Each event goes to a key drawn at random, in durable groups of 1,000. Every key first gets 200
events; then --events more are timed. Each line has a process of its own.
"""

import argparse
import json
import random
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from pathlib import Path

import psutil

from belated.live.options import Options
from belated.live.store import Store

_GROUP, _FIRST_ROWS, _LAG = 1000, 100, 20


class Traffic:
    """A key's events take turns: a row of eight features, and the label of an earlier row."""

    def __init__(self, keys: int) -> None:
        self._draw, self._sent = random.Random(0), [0] * keys

    def event(self, key: int) -> bytes:
        row, is_label = divmod(self._sent[key], 2)
        self._sent[key] += 1
        if is_label and row >= _LAG:
            half = {"id": row - _LAG, "label": self._draw.random() < 0.3}
        else:
            features = {f"x{j}": round(self._draw.gauss(), 3) for j in range(8)}
            half = {"id": -row - 1 if is_label else row, "features": features}
        return json.dumps(half | {"key": key}).encode()

    def group(self) -> list[bytes]:
        return [self.event(self._draw.randrange(len(self._sent))) for _ in range(_GROUP)]


def measure(learner: str, keys: int, total_memory: str, events: int) -> str:
    traffic, process = Traffic(keys), psutil.Process()
    with (
        tempfile.TemporaryDirectory() as folder,
        Store(Options(Path(folder), learner=learner, total_memory=total_memory)) as store,
    ):
        empty = process.memory_info().rss
        for key in range(keys):
            store.write([traffic.event(key) for _ in range(2 * _FIRST_ROWS)])
        seconds = 0.0
        for _ in range(events // _GROUP):
            group = traffic.group()
            began = time.process_time()
            store.write(group)
            store.maintain()
            seconds += time.process_time() - began
        counts, memory = store.summary(), process.memory_info().rss - empty
        assert counts["journal_entries"] == keys * 2 * _FIRST_ROWS + events
    return (
        f"| `{learner}` | {keys:,} | {counts['keys_in_memory']:,} | {seconds / events * 1e6:,.0f} "
        f"| {counts['used_bytes'] / 1e6:,.0f} | {memory / 1e6:,.0f} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--learners", nargs="+", default=["dogd", "auto"])
    parser.add_argument("--keys", type=int, nargs="+", default=[10, 100, 1000])
    parser.add_argument("--total-memory", default="8GB")
    parser.add_argument("--events", type=int, default=50_000)
    given = parser.parse_args()
    print("| Learner | Keys | In memory | CPU, µs an event | Counted, MB | Process's growth, MB |")
    print("|---|--:|--:|--:|--:|--:|")
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as fresh:
        for learner, keys in product(given.learners, given.keys):
            line = fresh.submit(measure, learner, keys, given.total_memory, given.events)
            print(line.result(), flush=True)


if __name__ == "__main__":
    main()

"""Kill the service with SIGKILL at random moments under load, and check that nothing shows.

    python -m benchmarks.faults [--kills 100] [--seed 0] [--spill] [--entities] [--task regression]

Each key has a client that sends single events and batches, and sends again whatever had no reply,
along with some that had one. Snapshots are frequent, and in a third of the runs keys are paged out.
Every third kill waits until a snapshot file is being written, and every tenth falls on the start.
At the end, each answer and each model's stats must equal those of a model that was never stopped.
With --spill most pending rows are on disk, and some kills wait for a checkpoint of them.
With --entities, each shop's history is kept. Some rows of every task are censored.
"""

import argparse
import http.client
import math
import random
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import belated
from belated.client import wire
from belated.live.backup import reading
from benchmarks.served import Served, ask

_KEYS = ("a", "b", "c", "d")
_SNAPSHOT_EVERY = 1000


class Task(NamedTuple):
    settings: dict[str, Any]
    challenger: str
    outcome: Callable[[float], object]  # from a row's risk


_TASKS = {
    "classification": Task({"default_label": "ok"}, "dogd", lambda z: "fraud" if z > 1 else "ok"),
    "regression": Task({"default_label": 0.0}, "dogd", lambda z: max(math.expm1(z), 0.0)),
    "duration": Task({"within": ["200"]}, "auto:trees=off", lambda _: None),
}


class Client:
    def __init__(self, key: str, seed: int, longest_wait: int, task: Task) -> None:
        self._longest_wait, self._outcome = longest_wait, task.outcome
        self.key, self._random = key, random.Random(f"{key}{seed}")
        self.events: list[dict[str, Any]] = []
        self.replies: list[dict[str, Any]] = []
        self.retries = self.changed = 0
        self._labels: dict[int, list[dict[str, Any]]] = {}  # by the row after which they come
        self._row = 0

    def send_until(self, service: Served, stop: threading.Event) -> None:
        connections = service.connect(), service.connect()  # for single events, and for batches
        try:
            self._send(connections, max(len(self.replies) - self._random.randrange(30), 0))
            while not stop.is_set():
                for _ in range(self._random.choice((1, 1, 5, 100))):
                    self._add_row()
                self._send(connections, len(self.replies))
        except (OSError, http.client.HTTPException):
            if not stop.is_set():
                raise
        finally:
            for connection in connections:
                connection.close()

    def _send(self, connections: Sequence[http.client.HTTPConnection], start: int) -> None:
        events = self.events[start:]
        if len(events) == 1:
            replies = [ask(connections[0], "/v1/events", events[0])]
        else:
            replies = ask(connections[1], "/v1/events", events)
        known = self.replies[start:]
        self.retries += len(known)
        self.changed += sum(old != new for old, new in zip(known, replies, strict=False))
        self.replies += replies[len(known) :]

    def _add_row(self) -> None:
        draw, self._row = self._random, self._row + 1
        row, x = self._row, draw.gauss()
        events = [{"id": row, "features": {"x": x, "shop": f"s{draw.randrange(20)}"}}]
        if draw.random() < 0.2:  # applied twice, the first part would undo this one
            events.append({"id": row, "features": {"x": x + draw.gauss(0, 0.3)}})
        end = {"label": self._outcome(x + draw.gauss())}
        if (fate := draw.random()) < 0.8:
            due = self._labels.setdefault(row + draw.randrange(self._longest_wait), [])
            due.append({"id": row} | ({"censored": True} if fate < 0.05 else end))
        for event in (*events, *self._labels.pop(row, ())):
            named = {"event_id": len(self.events)} if draw.random() < 0.5 else {}
            self.events.append(event | {"key": self.key, "time": row} | named)


def run(
    state: Path,
    kills: int,
    seed: int,
    task: str = "classification",
    spills: bool = False,
    has_entities: bool = False,
) -> Counter[str]:
    draw, counts, challenger = random.Random(seed), Counter(Kills=kills), _TASKS[task].challenger
    settings: dict[str, Any] = {"task": task, "memory": "8MB", "timeout": 300}
    settings |= _TASKS[task].settings | ({"entities": ["shop"]} if has_entities else {})
    if spills:
        settings |= {"memory": "1MB" if has_entities else "200KB", "timeout": 1500}
    clients = [Client(key, seed, settings["timeout"] * 4 // 3, _TASKS[task]) for key in _KEYS]
    flags = [*_flags(settings), f"--challenger={challenger}", f"--snapshot-every={_SNAPSHOT_EVERY}"]
    start_takes = 1.0
    for kill in range(1, kills + 1):
        memory = f"--total-memory={draw.choice(('1GB', '1GB', '2MB'))}"
        began, service = time.monotonic(), Served(state, *flags, memory)
        if kill % 10 == 0:
            time.sleep(draw.uniform(0.7, 1) * start_takes)
            service.kill()
            counts["Kills at the start"] += 1
        else:
            with service:
                start_takes = time.monotonic() - began
                moment = _is_writing_snapshot if kill % 3 == 0 else None
                if spills and kill % 3 == 1 and any(state.glob("snapshots/*.rows")):
                    moment = _has_checkpoint
                _load_and_kill(service, clients, state, draw, moment)
            counts["Kills with a checkpoint under way"] += _has_checkpoint(state)
            counts["Kills with a snapshot half written"] += _is_writing_snapshot(state)
    with Served(state, *flags) as service:
        done = threading.Event()
        done.set()
        for client in clients:
            client.send_until(service, done)
            stats = service.ask(f"/v1/stats?key={client.key}")
            counts["Rows on disk at the end"] += stats["spill"]["pending"] if stats["spill"] else 0
            with tempfile.TemporaryDirectory() as rows:
                counts.update(_compare(client, stats, challenger, settings | {"spill": rows}))
        entries = service.ask("/v1/stats")["service"]["journal_entries"]
        service.stop()
    counts["Files left over or missing"] = _stray_files(state)
    counts["Events lost or applied twice"] = abs(entries - counts["Events"])
    return counts


def _flags(settings: dict[str, Any]) -> Iterator[str]:
    for name, value in settings.items():
        flag = "entity" if name == "entities" else name.replace("_", "-")
        yield from (f"--{flag}={it}" for it in (value if isinstance(value, list) else [value]))


def _load_and_kill(
    service: Served,
    clients: list[Client],
    state: Path,
    draw: random.Random,
    moment: Callable[[Path], bool] | None,
) -> None:
    stop = threading.Event()
    enough = sum(len(client.replies) for client in clients) + draw.randrange(2 * _SNAPSHOT_EVERY)
    with ThreadPoolExecutor(len(clients)) as threads:
        sending = [threads.submit(client.send_until, service, stop) for client in clients]

        def wait_until(has_come: Callable[[], bool]) -> None:
            while not (has_come() or any(sent.done() for sent in sending)):
                time.sleep(0.0005)

        wait_until(lambda: sum(len(client.replies) for client in clients) >= enough)
        time.sleep(draw.uniform(0, 0.05))
        wait_until(lambda: moment is None or moment(state))
        stop.set()
        service.kill()
    for sent in sending:
        sent.result()


def _is_writing_snapshot(state: Path) -> bool:
    return any((state / "snapshots").glob(".*.draft"))


def _has_checkpoint(state: Path) -> bool:
    """One is being made, stored or laid out. Unlike a store at work, it has no lock."""
    return any(not (it / "LOCK").exists() for it in state.glob("spill/rows-*"))


def _stray_files(state: Path) -> int:
    with reading(state) as (folder, journal):
        needed = {folder.snapshots / it.name for key in journal.records() for it in key.files}
    return len(needed ^ {*folder.snapshots.iterdir(), *state.glob("spill/rows-*")})


def _compare(
    client: Client, stats: dict[str, Any], challenger: str, settings: dict[str, Any]
) -> dict[str, int]:
    models = [belated.Model(name, **settings) for name in ("auto", challenger)]
    wrong = 0
    for event, reply in zip(client.events, client.replies, strict=True):
        row, moment = event["id"], event["time"]
        if "features" in event:
            answer, _ = (model.observe(row, event["features"], moment) for model in models)
            wrong += "error" in reply or wire.prediction(reply, stats["within"]) != answer
            continue
        for model in models:
            if "label" in event:
                model.label(row, event["label"], moment)
            else:
                model.censor(row, moment)
        wrong += not reply.get("accepted")
    served = (stats, *stats["challengers"].values())
    return {
        "Events": len(client.events),
        "Acknowledged events sent again": client.retries,
        "Retries that got another answer": client.changed,
        "Answers that differ from an uninterrupted run's": wrong,
        "Models whose stats differ from that run's": sum(
            theirs | model.stats() != theirs for theirs, model in zip(served, models, strict=True)
        ),
    }


def faults(counts: Counter[str]) -> int:
    kinds = ("Events lost", "Retries", "Answers", "Models", "Files")
    return sum(count for name, count in counts.items() if name.startswith(kinds))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--spill", action="store_true")
    parser.add_argument("--entities", action="store_true")
    parser.add_argument("--task", choices=_TASKS, default="classification")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        counts = run(
            Path(scratch), given.kills, given.seed, given.task, given.spill, given.entities
        )
    print("| | Count |\n|---|--:|")
    for name, count in counts.items():
        print(f"| {name} | {count:,} |")
    raise SystemExit(bool(faults(counts)))


if __name__ == "__main__":
    main()

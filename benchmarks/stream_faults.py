"""Kill `belated run` at random moments under load, check what it kept, and time each source.

    python -m benchmarks.stream_faults [--kills N] [--events N] [--only nats|kafka] [--learner SPEC]

The kills take about 3 s each; --kills 0 leaves them out, and --events 0 the timing. Kafka is
librdkafka's own cluster, unless BELATED_TEST_KAFKA names a real one as HOST:PORT.
"""

import argparse
import json
import logging
import os
import subprocess
import sys
import tempfile
import time
import uuid
import warnings
from collections import Counter, defaultdict
from contextlib import closing
from pathlib import Path
from random import Random
from typing import NamedTuple

import belated
from belated.live.backup import read_model
from belated.live.journal.folder import SNAPSHOTS
from belated.live.journal.tables import Journal
from belated.live.options import Options
from belated.live.sources.broker import parse_broker
from belated.live.sources.kafka import Kafka
from belated.live.sources.nats import Nats
from belated.live.sources.pipe import Pipe
from belated.live.sources.runner import Runner, StopSignal
from belated.live.store import Store
from benchmarks import whole_journal
from benchmarks.journal_entries import read_journal
from benchmarks.local_brokers import NatsServer, kafka_cluster, wait_until

# Events carry no time, so the broker's timestamps decide which rows time out.
MODEL = {"memory": "8MB", "timeout": "2s", "default_label": "ok"}
MOST_BACKLOG = 8000  # rows; well within what librdkafka's cluster keeps


class Topics(NamedTuple):
    features: str
    labels: str
    predictions: str
    dead_letters: str


def make_topics(broker, partitions: int = 1) -> Topics:
    """On NATS, features and labels share a stream."""
    prefix = f"belated-{uuid.uuid4().hex[:8]}"
    topics = Topics(*(f"{prefix}-{name}" for name in Topics._fields))
    broker.create(topics.features, topics.labels, partitions=partitions)
    broker.create(topics.predictions, partitions=partitions)
    broker.create(topics.dead_letters)
    return topics


def command(folder: Path, address: str, topics: Topics) -> list[str]:
    return [
        *(*whole_journal.COMMAND, "run", "--state", str(folder), address),
        *("--topic", topics.features, "--topic", topics.labels),
        *("--predictions", topics.predictions, "--dead-letters", topics.dead_letters),
    ]


def connector_to(address: str, topics: Topics, client_file: Path | None = None, streams=()):
    broker = parse_broker(address, topics[:2], *topics[2:], client_file, streams)
    return Kafka(broker) if broker.kind == "kafka" else Nats(broker)


def encoded(event: dict) -> bytes:
    return json.dumps(event, sort_keys=True).encode()


class Traffic:
    """Rows of eight features, each labelled 100 rows later, and a few unreadable messages."""

    def __init__(self, seed: int = 0) -> None:
        self._random = Random(seed)
        self._labels: list[str] = []
        self.events: list[bytes] = []
        self.unreadable: list[bytes] = []

    @property
    def rows(self) -> int:
        return len(self._labels)

    def next(self, rows: int) -> tuple[list[bytes], list[bytes]]:
        features, labels = [], []
        for row in range(self.rows, self.rows + rows):
            x = {f"x{j}": round(self._random.gauss(), 3) for j in range(7)}
            self._labels.append("fraud" if x["x0"] + self._random.gauss() > 1 else "ok")
            features.append({"id": row, "features": x | {"shop": f"shop-{row % 50}"}})
            if row >= 100:
                labels.append({"id": row - 100, "label": self._labels[row - 100]})
        features, labels = ([encoded(it) for it in kind] for kind in (features, labels))
        self.events += features + labels
        return features, labels

    def send(self, broker, topics: Topics, rows: int) -> None:
        features, labels = self.next(rows)
        self.unreadable.append(b'{"id": %d, "label": ' % len(self.unreadable))
        broker.send(topics.features, features)
        broker.send(topics.labels, [*labels, self.unreadable[-1]])


class Trial:
    """One state folder, and the processes that serve it one after another."""

    def __init__(self, broker, folder: Path, learner: str, seed: int = 0) -> None:
        self.broker, self.folder, self.learner = broker, folder, learner
        self.topics, self.traffic = make_topics(broker, partitions=3), Traffic(seed)
        self.kills_in_snapshots = 0
        self._random = Random(seed)
        self._start_seconds = 0.0
        self._command = [
            *command(folder, broker.address, self.topics),
            *(f"--{name.replace('_', '-')}={value}" for name, value in MODEL.items()),
            *("--learner", learner, "--snapshot-every", "300"),
            *(
                "--retry-window",
                "1",
            ),  # so that only the positions stand between a kill and a repeat
        ]

    def kill_once(self) -> None:
        """One time in eight while it starts and recovers, and otherwise while it works."""
        self.traffic.send(self.broker, self.topics, 200)
        published, answered = len(self._predictions()), len(set(self._predictions()))
        began = time.monotonic()
        with subprocess.Popen(self._command, stderr=subprocess.DEVNULL) as process:
            try:
                if self._start_seconds and self._random.random() < 1 / 8:
                    time.sleep(self._random.uniform(0.6, 1) * self._start_seconds)
                else:
                    wait_until(lambda: process.poll() or len(self._predictions()) > published)
                    self._start_seconds = time.monotonic() - began
                    until = time.monotonic() + self._random.uniform(0, 0.5)
                    while time.monotonic() < until:
                        if self.traffic.rows < answered + MOST_BACKLOG:
                            self.traffic.send(self.broker, self.topics, 50)
                        time.sleep(0.002)
                if process.poll() is not None:
                    raise RuntimeError(f"belated run ended by itself: {self._command}")
            finally:
                process.kill()
        self.kills_in_snapshots += has_unfinished_snapshot(self.folder)

    def finish(self) -> None:
        subprocess.run([*self._command, "--until-end"], check=True, stderr=subprocess.DEVNULL)

    def outputs(self) -> tuple[list[bytes], list[bytes]]:
        return list(self._predictions()), list(self.broker.received(self.topics.dead_letters))

    def faults(self, predictions: list[bytes], dead_letters: list[bytes]) -> Counter:
        """What is wrong, by kind. The reference is a plain Model, fed in the journal's order."""
        model, expected, learned = belated.Model(self.learner, **MODEL), {}, Counter()
        for entry in read_journal(self.folder):
            if (event := entry.event) is None:
                model.advance(entry.time)
                continue
            learned[encoded(event)] += 1
            if "label" in event:
                model.label(event["id"], event["label"], entry.time)
            else:
                answer = model.observe(event["id"], event["features"], entry.time)
                expected.setdefault(event["id"], (answer.label, answer.proba))
        answers = [json.loads(body) for body in set(predictions)]
        letters = {json.loads(body)["message"].encode() for body in dead_letters}
        bodies = defaultdict(set)
        for body in predictions + dead_letters:
            bodies[json.loads(body)["origin"]].add(body)
        sent = Counter(self.traffic.events)
        return +Counter(
            {
                "events lost": (sent - learned).total(),
                "events learned twice": (learned - sent).total(),
                "predictions lost": len(expected.keys() - {it["id"] for it in answers}),
                "answers unlike the replay's": sum(
                    (it["label"], it["proba"]) != expected.get(it["id"]) for it in answers
                ),
                "repeats that differ": sum(len(kinds) - 1 for kinds in bodies.values()),
                "repeats under another origin": len(answers) - len({it["id"] for it in answers}),
                "dead letters lost or stray": len(letters ^ set(self.traffic.unreadable)),
                "models unlike the replay's": int(read_model(self.folder).stats() != model.stats()),
            }
        )

    def _predictions(self) -> list[bytes]:
        return self.broker.received(self.topics.predictions)


def has_unfinished_snapshot(folder: Path) -> bool:
    """Whether a kill left a draft, or a file that the journal does not know of yet."""
    with closing(Journal(folder, read_only=True)) as journal:
        known = {file.name for record in journal.records() for file in record.files}
    return any(path.name not in known for path in (folder / SNAPSHOTS).iterdir())


def fault_row(name: str, broker, folder: Path, learner: str, kills: int) -> Counter:
    trial = Trial(broker, folder, learner)
    for done in range(kills):
        trial.kill_once()
        print(f"{name}: kill {done + 1} of {kills}", end="\r", file=sys.stderr)
    trial.finish()
    predictions, dead_letters = trial.outputs()
    faults = trial.faults(predictions, dead_letters)
    events, repeats = len(trial.traffic.events), len(predictions) - len(set(predictions))
    found = ", ".join(f"{count} {kind}" for kind, count in faults.items()) or "none"
    print(f"| {name} | {kills} | {trial.kills_in_snapshots} | {events:,} | {repeats:,} | {found} |")
    return faults


def events_per_second(connector, folder: Path, learner: str) -> float:
    """From connecting to the last acknowledgement of a backlog."""
    with Store(Options(state=folder, learner=learner)) as store:
        runner, began = Runner(store, connector, StopSignal(), until_end=True), time.perf_counter()
        runner.run()
        return runner.progress.messages / (time.perf_counter() - began)


def time_pipe(folder: Path, learner: str, events: int) -> float:
    traffic = Traffic()
    for _ in range(events // 200):
        traffic.next(100)
    source = folder / "events.jsonl"
    source.write_bytes(b"\n".join(traffic.events))
    with source.open("rb") as lines, Path(os.devnull).open("wb") as sink:
        pipe = Pipe(folder, folder / "dead.jsonl", False, (lines.fileno(), sink.fileno()))
        return events_per_second(pipe, folder / "stdin", learner)


def time_broker(broker, folder: Path, learner: str, events: int) -> float:
    topics, traffic = make_topics(broker, partitions=8), Traffic()
    for _ in range(events // 2000):
        traffic.send(broker, topics, 1000)
    return events_per_second(connector_to(broker.address, topics), folder, learner)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--events", type=int, default=200_000)
    parser.add_argument("--only", choices=["nats", "kafka"])
    parser.add_argument("--learner", default="auto")
    options = parser.parse_args()
    warnings.simplefilter("ignore", belated.BudgetWarning)
    logging.getLogger("belated").setLevel(logging.ERROR)  # the dead letters are on purpose
    faults = Counter()
    with tempfile.TemporaryDirectory() as scratch:
        folder, learner = Path(scratch), options.learner
        brokers = {"NATS": lambda: NatsServer(folder / "server"), "Kafka": kafka_cluster}
        brokers = {name: it for name, it in brokers.items() if options.only in (None, name.lower())}
        if options.events:
            print("| Source | Events/s |\n|---|--:|")
            print(f"| Standard input | {time_pipe(folder, learner, options.events):,.0f} |")
            for name, start in brokers.items():
                with closing(start()) as broker:
                    rate = time_broker(broker, folder / f"timed-{name}", learner, options.events)
                print(f"| {name} | {rate:,.0f} |")
        if options.kills:
            print("\n| Source | Kills | In a snapshot | Events | Predictions repeated | Faults |")
            print("|---|--:|--:|--:|--:|---|")
            for name, start in brokers.items():
                with closing(start()) as broker:
                    faults += fault_row(name, broker, folder / name, learner, options.kills)
    sys.exit(bool(faults))


if __name__ == "__main__":
    main()

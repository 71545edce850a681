import json
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest

from belated.live.options import Options
from belated.live.sources.runner import Runner, StopSignal
from belated.live.store import Store
from benchmarks.journal_entries import read_journal
from benchmarks.local_brokers import NATS_SERVER, MockKafka, NatsServer, kafka_cluster, wait_until
from benchmarks.stream_faults import connector_to, make_topics


@pytest.fixture
def start_nats(tmp_path):
    if not NATS_SERVER:
        (pytest.fail if "CI" in os.environ else pytest.skip)("needs nats-server: install it")
    with ExitStack() as servers:
        yield lambda *flags, **login: servers.enter_context(
            closing(NatsServer(tmp_path / "server", *flags, **login))
        )


@pytest.fixture
def nats(start_nats):
    return start_nats()


@pytest.fixture
def kafka():
    """The real cluster that BELATED_TEST_KAFKA names, or else librdkafka's."""
    with closing(kafka_cluster()) as cluster:
        yield cluster


@pytest.fixture
def mock_kafka():
    with closing(MockKafka()) as cluster:
        yield cluster


@pytest.fixture(params=["nats", "kafka"])
def broker(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(params=["nats", "mock_kafka"])
def own_broker(request):
    """One that a test may stop."""
    return request.getfixturevalue(request.param)


class Site:
    """Four topics and a state folder, and runs over them in a thread."""

    def __init__(self, broker, folder, partitions=1, topics=None):
        self.broker, self.folder = broker, folder
        self.topics = topics or make_topics(broker, partitions)
        self.model, self.client_file, self.streams = {"learner": "dogd"}, None, []
        self.runner = self._running = None
        self._threads = ThreadPoolExecutor(1)

    def start(self, **how):
        self._stop, self.runner = StopSignal(), None
        connector = connector_to(self.broker.address, self.topics, self.client_file, self.streams)
        # No retry window, which would hide a message that is read twice.
        options = Options(state=self.folder, keep_journal=True, retry_window=1, **self.model)

        def run():
            with Store(options) as store:
                self.runner = Runner(store, connector, self._stop, **how)
                self.runner.run()

        self._running = self._threads.submit(run)
        self.until(lambda: self.runner)

    def until(self, condition):
        wait_until(lambda: condition() or (self._running.done() and self.join()))
        assert condition()

    def until_read(self, messages):
        progress = self.runner.progress
        self.until(lambda: progress.messages >= messages and progress.is_caught_up)

    def join(self):
        self._running.result(120)
        return True

    def stop(self):
        self._stop.is_asked = True
        self.join()

    def drain(self, **how):
        self.start(until_end=True, **how)
        self.join()

    def close(self):
        if self._running:
            self._stop.is_asked = True
        self._threads.shutdown()

    def send_rows(self, ids, **fields):
        events = [{"id": row, "features": {"x": row % 5}} for row in ids]
        self.broker.send(self.topics.features, [json.dumps(it | fields).encode() for it in events])

    def send_labels(self, ids):
        events = [{"id": row, "label": "ab"[row % 5 > 2]} for row in ids]
        self.broker.send(self.topics.labels, [json.dumps(it).encode() for it in events])

    def entries(self):
        return [entry for entry in read_journal(self.folder) if entry.event]

    def learned(self, kind="features"):
        return sorted(entry.event["id"] for entry in self.entries() if kind in entry.event)

    def predictions(self):
        return [json.loads(body) for body in self.broker.received(self.topics.predictions)]

    def dead_letters(self):
        return [json.loads(body) for body in self.broker.received(self.topics.dead_letters)]


@pytest.fixture
def site_on(tmp_path):
    """Ask for it after the broker, so that its runs end first."""
    with ExitStack() as sites:
        yield lambda broker, name="state", **layout: sites.enter_context(
            closing(Site(broker, tmp_path / name, **layout))
        )

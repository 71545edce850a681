"""What a run has done so far, for its last words and for Prometheus."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from belated.live.outcomes import Outcome
from belated.live.sources.link import Messages


@dataclass(eq=False)
class Progress(Collector):
    messages: int = 0
    dead_letters: int = 0
    gaps: int = 0
    is_connected: bool = False
    is_caught_up: bool = False
    timestamp: float = 0.0

    def count(self, group: Messages, outcomes: Sequence[Outcome]) -> None:
        self.messages += len(outcomes)
        self.dead_letters += sum(outcome.is_refused for outcome in outcomes)
        if group.envelopes:
            self.timestamp = group.envelopes[-1].stamp or self.timestamp

    def collect(self) -> Iterator[Metric]:
        counter, gauge = CounterMetricFamily, GaugeMetricFamily
        yield counter("belated_run_dead_letters", "Messages refused", self.dead_letters)
        yield counter("belated_run_gaps", "Gaps in the source that were crossed", self.gaps)
        yield gauge("belated_run_connected", "1 while the source works", self.is_connected)
        yield gauge("belated_run_caught_up", "1 while nothing waits to be read", self.is_caught_up)
        yield gauge("belated_run_timestamp_seconds", "Of the last message read", self.timestamp)

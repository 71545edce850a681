"""The loop of `belated run`: read a group, store it with its positions, publish, confirm.

One group is in hand at a time, so slow output slows the reading. After an outage the connector
is opened afresh from what the store holds, just as after a kill.
"""

import logging
import signal
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Literal

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from belated.core.errors import BelatedError, InputError
from belated.live.errors import TransientError
from belated.live.ingest.outcomes import Outcome
from belated.live.journal.records import Output
from belated.live.sources.connector import Connector, GapError, Messages, OutageError, RefusedError
from belated.live.sources.dead_letters import DEAD_LETTERS, append_outputs, placeholder_for
from belated.live.sources.throttled_log import ThrottledLog
from belated.live.store import Store

_TICK = 0.25  # seconds between calls of `Store.maintain`
_LONGEST_PAUSE = 4.0
_STALE = 2.0  # seconds; a read that took longer does not show that the source is quiet
# A run that has refused every message stops at this many: once nothing else waits, and regardless.
_REFUSED_WHEN_QUIET, _REFUSED_AT_MOST = 10, 1000

_log = logging.getLogger("belated")


class StopSignal:
    """Set by SIGTERM or SIGINT. A second signal ends the process at once, which is safe too."""

    is_asked = False

    @contextmanager
    def on_signals(self) -> Iterator[None]:
        def ask(*_: object) -> None:
            self.is_asked = True
            for number in before:
                signal.signal(number, signal.SIG_DFL)

        before = {number: signal.getsignal(number) for number in (signal.SIGTERM, signal.SIGINT)}
        for number in before:
            signal.signal(number, ask)
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)


@dataclass(eq=False)
class Progress(Collector):
    """What a run has done so far, for its closing message and for Prometheus."""

    messages: int = 0
    dead_letters: int = 0
    gaps: int = 0
    is_connected: bool = False
    is_caught_up: bool = False
    timestamp: float = 0.0

    def collect(self) -> Iterator[Metric]:
        counter, gauge = CounterMetricFamily, GaugeMetricFamily
        yield counter("belated_run_dead_letters", "Messages refused", self.dead_letters)
        yield counter("belated_run_gaps", "Gaps in the source that were crossed", self.gaps)
        yield gauge("belated_run_connected", "1 while the source works", self.is_connected)
        yield gauge("belated_run_caught_up", "1 while nothing waits to be read", self.is_caught_up)
        yield gauge("belated_run_timestamp_seconds", "Of the last message read", self.timestamp)


class Runner:
    def __init__(
        self,
        store: Store,
        connector: Connector,
        stop: StopSignal,
        on_gap: Literal["stop", "oldest", "newest"] = "stop",
        until_end: bool = False,
    ) -> None:
        self.progress = Progress()
        self._store, self._connector, self._stop = store, connector, stop
        self._on_gap, self._until_end = on_gap, until_end
        self._warnings = ThrottledLog()
        self._has_worked = False
        self._first_refusal = ""
        self._pause = _TICK
        self._maintain_at = 0.0

    def run(self) -> None:
        """Until the input ends or a stop is asked for."""
        while not self._stop.is_asked:
            try:
                with closing(self._connector):
                    self._follow()
                return
            except GapError as gap:
                self._skip_gap(gap)
            except OutageError as outage:
                if isinstance(outage, RefusedError) and not self._has_worked:
                    raise
                self._back_off(outage)

    def check_some_used(self, least: int = 1) -> None:
        """Raise if `least` messages or more have been read, and every one was refused."""
        if least <= self.progress.messages == self.progress.dead_letters:
            raise InputError(
                f"Every message was refused ({self.progress.messages:,} read), so nothing was "
                "learned. They are in the dead letters, and the next run goes on after them. The "
                f"first was {self._first_refusal}"
            )

    def _follow(self) -> None:
        self._connector.open(self._store.positions())
        self._publish_unsent()
        group = Messages()
        while group.has_more or not (self._stop.is_asked or self._has_ended(group)):
            asked, group = time.monotonic(), self._connector.read(_TICK)
            if group.events or group.positions:
                self._process(group)
            self._has_worked = True
            if not group.has_more:
                self.check_some_used(
                    _REFUSED_WHEN_QUIET if group.is_caught_up else _REFUSED_AT_MOST
                )
            self.progress.is_caught_up = group.is_caught_up
            if group.events or group.is_caught_up:
                self._note_connected()
            self._maintain(is_quiet=group.is_caught_up and time.monotonic() < asked + _STALE)

    def _has_ended(self, group: Messages) -> bool:
        return group.is_last or (self._until_end and group.is_caught_up)

    def _process(self, group: Messages) -> None:
        outcomes = self._write(group)
        self.progress.messages += len(outcomes)
        if group.envelopes:
            self.progress.timestamp = group.envelopes[-1].stamp or self.progress.timestamp
        for outcome, envelope in zip(outcomes, group.envelopes, strict=True):
            if outcome.is_refused:
                self.progress.dead_letters += 1
                refusal = f"{envelope.origin}: {outcome.reason}"
                self._first_refusal = self._first_refusal or refusal
                self._warnings.warn("dead", f"Dead letter {refusal}")
        self._publish_unsent()

    def _write(self, group: Messages) -> list[Outcome]:
        while True:
            try:
                return self._store.write(group.events, group.positions, group.envelopes)
            except TransientError as error:
                if self._stop.is_asked:
                    raise
                if not self._store.failure:  # the store logs a full disk itself
                    self._warnings.warn("disk", f"{error} Trying again; nothing is lost.")
                self._idle(1.0)

    def _publish_unsent(self) -> None:
        while unsent := self._store.unsent():
            batch, outputs = unsent
            self._publish(outputs)
            self._store.confirm(batch)

    def _publish(self, outputs: Sequence[Output]) -> None:
        if too_large := self._connector.publish(outputs):
            append_outputs(self._store.options.state / DEAD_LETTERS, too_large)
            self._warnings.warn("large", f"Output too large for the broker is in {DEAD_LETTERS}.")
            if self._connector.publish([placeholder_for(output) for output in too_large]):
                raise OutageError("The dead letters' topic is too strict. Let it take 1KB or more.")

    def _skip_gap(self, gap: GapError) -> None:
        if self._on_gap == "stop":
            raise BelatedError(
                f"{gap} To go on all the same, add --on-gap oldest (from the oldest message that "
                "is left) or --on-gap newest (from the next to come)."
            )
        _log.warning("%s Going on from the %s message.", gap, self._on_gap)
        self.progress.gaps += 1
        self._write(Messages(positions=gap.oldest if self._on_gap == "oldest" else gap.newest))

    def _back_off(self, outage: OutageError) -> None:
        self.progress.is_connected = self.progress.is_caught_up = False
        self._warnings.warn("outage", f"{outage} Trying again; nothing is lost.")
        self._idle(self._pause)
        self._pause = min(2 * self._pause, _LONGEST_PAUSE)

    def _note_connected(self) -> None:
        self.progress.is_connected, self._pause = True, _TICK
        if self._warnings.clear("outage"):
            _log.warning("The broker can be used again.")

    def _idle(self, seconds: float) -> None:
        until = time.monotonic() + seconds
        while time.monotonic() < until and not self._stop.is_asked:
            self._maintain(is_quiet=False)
            time.sleep(_TICK / 5)

    def _maintain(self, is_quiet: bool) -> None:
        """Silence counts as time passing only while the source is known to have nothing."""
        if time.monotonic() >= self._maintain_at:
            self._store.maintain(quiet=is_quiet)
            self._maintain_at = time.monotonic() + _TICK

"""The loop of `belated run`: read a group, store it with its positions, publish, confirm.

One group is in hand at a time, so slow output slows the reading. After an outage the link is
opened afresh from what the store holds, just as after a kill.
"""

import logging
import signal
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Literal

from belated.core.errors import BelatedError
from belated.live.errors import PassingError
from belated.live.outcomes import Outcome
from belated.live.records import Output
from belated.live.sources.dead_letters import DEAD_LETTERS, append_outputs, stand_in_for
from belated.live.sources.link import GapError, Link, Messages, OutageError, RefusedError
from belated.live.sources.notices import Notices
from belated.live.sources.progress import Progress
from belated.live.store import Store

_TICK = 0.25  # seconds between turns of the store's upkeep
_LONGEST_PAUSE = 4.0
_STALE = 2.0  # seconds after which it is no longer news that the source had nothing

_log = logging.getLogger("belated")


class Stop:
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


class Runner:
    def __init__(
        self,
        store: Store,
        link: Link,
        stop: Stop,
        on_gap: Literal["stop", "oldest", "newest"] = "stop",
        until_end: bool = False,
    ) -> None:
        self.progress = Progress()
        self._store, self._link, self._stop = store, link, stop
        self._on_gap, self._until_end = on_gap, until_end
        self._notices = Notices()
        self._has_opened = False
        self._pause = _TICK
        self._upkeep_due = 0.0

    def run(self) -> None:
        """Until the input ends or a stop is asked for."""
        while not self._stop.is_asked:
            try:
                with closing(self._link):
                    self._follow()
                return
            except GapError as gap:
                self._cross(gap)
            except OutageError as outage:
                if isinstance(outage, RefusedError) and not self._has_opened:
                    raise
                self._sit_out(outage)

    def _follow(self) -> None:
        self._link.open(self._store.positions())
        self._has_opened = True
        self._publish_unsent()
        group = Messages()
        while group.has_more or not (self._stop.is_asked or self._has_ended(group)):
            asked, group = time.monotonic(), self._link.read(_TICK)
            if group.events or group.positions:
                self._settle(group)
            self.progress.is_caught_up = group.is_caught_up
            if group.events or group.is_caught_up:
                self._note_health()
            self._keep_up(is_quiet=group.is_caught_up and time.monotonic() < asked + _STALE)

    def _has_ended(self, group: Messages) -> bool:
        return group.is_last or (self._until_end and group.is_caught_up)

    def _settle(self, group: Messages) -> None:
        outcomes = self._write(group)
        self.progress.count(group, outcomes)
        for outcome, envelope in zip(outcomes, group.envelopes, strict=True):
            if outcome.is_refused:
                self._notices.warn("dead", f"Dead letter {envelope.origin}: {outcome.reason}")
        self._publish_unsent()

    def _write(self, group: Messages) -> list[Outcome]:
        while True:
            try:
                return self._store.write(group.events, group.positions, group.envelopes)
            except PassingError as error:
                if self._stop.is_asked:
                    raise
                if not self._store.failure:  # the store tells of that itself
                    self._notices.warn("disk", f"{error} Trying again; nothing is lost.")
                self._idle(1.0)

    def _publish_unsent(self) -> None:
        while unsent := self._store.unsent():
            batch, outputs = unsent
            self._publish(outputs)
            self._store.confirm(batch)

    def _publish(self, outputs: Sequence[Output]) -> None:
        if too_large := self._link.publish(outputs):
            append_outputs(self._store.options.state / DEAD_LETTERS, too_large)
            self._notices.warn("large", f"Output too large for the broker is in {DEAD_LETTERS}.")
            if self._link.publish([stand_in_for(output) for output in too_large]):
                raise OutageError("The dead letters' topic is too strict. Let it take 1KB or more.")

    def _cross(self, gap: GapError) -> None:
        if self._on_gap == "stop":
            raise BelatedError(
                f"{gap} To go on all the same, add --on-gap oldest (from the oldest message that "
                "is left) or --on-gap newest (from the next to come)."
            )
        _log.warning("%s Going on from the %s message.", gap, self._on_gap)
        self.progress.gaps += 1
        self._write(Messages(positions=gap.oldest if self._on_gap == "oldest" else gap.newest))

    def _sit_out(self, outage: OutageError) -> None:
        self.progress.is_connected = self.progress.is_caught_up = False
        self._notices.warn("outage", f"{outage} Trying again; nothing is lost.")
        self._idle(self._pause)
        self._pause = min(2 * self._pause, _LONGEST_PAUSE)

    def _note_health(self) -> None:
        self.progress.is_connected, self._pause = True, _TICK
        if self._notices.clear("outage"):
            _log.warning("The broker can be used again.")

    def _idle(self, seconds: float) -> None:
        until = time.monotonic() + seconds
        while time.monotonic() < until and not self._stop.is_asked:
            self._keep_up(is_quiet=False)
            time.sleep(_TICK / 5)

    def _keep_up(self, is_quiet: bool) -> None:
        """Silence counts as time passing only while the source is known to have nothing."""
        if time.monotonic() >= self._upkeep_due:
            self._store.maintain(quiet=is_quiet)
            self._upkeep_due = time.monotonic() + _TICK

"""Moves of a key's clock while no events come, so that its time-outs still fire."""

import time
from datetime import datetime

from belated.core.units import Duration
from belated.live import timing
from belated.live.keys import Key
from belated.live.lineup import Lineup
from belated.live.records import Step


class QuietClock:
    """Silence counts only while the service is listening: able to get and to store events."""

    def __init__(self, timeout: Duration | None) -> None:
        """Without a timeout it never moves."""
        self._timeout = timeout
        self._listening_since: float | None = None

    @property
    def is_running(self) -> bool:
        return self._timeout is not None and self._listening_since is not None

    def listen(self, is_listening: bool) -> None:
        if not is_listening:
            self._listening_since = None
        elif self._listening_since is None:
            self._listening_since = time.monotonic()

    def due(self, key: Key, lineup: Lineup) -> Step | None:
        """The move that silence has earned."""
        if self._timeout is None or self._listening_since is None or lineup.pace is None:
            return None
        kind, clock = lineup.clock
        if kind is None or clock is None:
            return None
        silence = time.monotonic() - max(key.heard_at, self._listening_since)
        moment = timing.tick(lineup.pace, kind, clock, self._timeout.amount, silence, time.time())
        if moment is None:
            return None
        return Step(None, moment.isoformat() if isinstance(moment, datetime) else moment)

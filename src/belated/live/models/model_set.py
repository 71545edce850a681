"""One key's models: the champion, which answers, and its challengers."""

import logging
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from itertools import groupby, product
from typing import Any

from belated.core.errors import BelatedError
from belated.engine.engine import Engine
from belated.engine.inputs.events import Events, TimeKind
from belated.engine.inputs.questions import Prediction
from belated.live.ingest.columns import predictions_of, to_columns
from belated.live.ingest.events import Event
from belated.live.ingest.times import Moment
from belated.live.journal.records import ClockAnchor, Entry, SnapshotFile
from belated.live.journal.settings import Member

_log = logging.getLogger("belated")
_PYTHON_BYTES = 100_000  # about what a model takes besides its arrays

Result = Prediction | BelatedError | None  # None for a label that was taken


class ModelSet:
    def __init__(self, members: Sequence[Member], engines: list[Engine]) -> None:
        self.members, self.engines = members, engines
        self.champion, self._challengers = engines[0], engines[1:]
        self.anchor: ClockAnchor | None = None
        self.damaged: set[SnapshotFile] = set()  # snapshots that it had to do without
        self._has_warned = False
        for engine in engines:
            engine.warns_of_health = False

    @property
    def clock(self) -> tuple[TimeKind | None, float | None]:
        """The kind of time and the time, by the first model that has had an event."""
        for engine in self.engines:
            if engine.time_kind:
                return engine.time_kind, engine.now
        return None, None

    def has_memory(self, memory: int) -> bool:
        return all(engine.settings.memory == memory for engine in self.engines)

    def bytes_held(self) -> int:
        return sum(engine.bytes_held() + _PYTHON_BYTES for engine in self.engines)

    def apply(self, events: list[Event], moments: list[Moment]) -> Sequence[Result]:
        """An event that the champion refuses changes no model."""
        if columns := to_columns(events, moments, self.champion.schema):
            with suppress(BelatedError):  # nothing has changed, and singly the bad one shows
                predictions = predictions_of(columns, self.champion.apply(columns))
                self._feed(self._challengers, events, moments, columns)
                return predictions
        return [*map(self._apply_one, events, moments)]

    def replay(self, entries: Iterable[Entry], engines: list[Engine]) -> None:
        """Apply entries that need no answer."""
        for are_events, alike in groupby(entries, lambda entry: entry.event is not None):
            part = [*alike]
            if are_events:
                events = [entry.event for entry in part if entry.event]
                moments = [entry.moment for entry in part]
                columns = to_columns(events, moments, self.champion.schema)
                self._feed(engines, events, moments, columns)
            else:
                for entry, engine in product(part, engines):
                    self._try(_adjust, engine, entry)

    def health_news(self) -> list[str]:
        """The champion's findings that have begun since the last call."""
        for engine in self._challengers:
            engine.health_news()  # they have the same stream, and would say the same
        return self.champion.health_news()

    def health_codes(self) -> tuple[str, ...]:
        return tuple(finding["code"] for finding in self.champion.health())

    def stats(self) -> dict[str, Any]:
        pairs = zip(self.members[1:], self._challengers, strict=True)
        challengers = {member.learner: engine.stats() for member, engine in pairs}
        return self.champion.stats() | {"challengers": challengers}

    def _apply_one(self, event: Event, moment: Moment) -> Result:
        try:
            prediction = _apply_event(self.champion, event, moment)
        except BelatedError as error:
            return error.with_traceback(None)  # its frames would keep the whole group alive
        for engine in self._challengers:
            self._try(_apply_event, engine, event, moment)
        return prediction

    def _feed(
        self,
        engines: list[Engine],
        events: list[Event],
        moments: list[Moment],
        columns: Events | None,
    ) -> None:
        """As the champion's columns if the model reads alike and takes all, or else one by one."""
        for engine in engines:
            is_alike = (
                engine.schema is self.champion.schema or engine.schema == self.champion.schema
            )
            if columns is None or not is_alike or self._try(_refuses, engine, columns):
                for event, moment in zip(events, moments, strict=True):
                    self._try(_apply_event, engine, event, moment)

    def _try(self, call: Callable[..., object], engine: Engine, *arguments: object) -> object:
        """A challenger's fault must not cost an answer, and a refusal must not stop a recovery."""
        try:
            return call(engine, *arguments)
        except Exception as error:
            if engine is self.champion and not isinstance(error, BelatedError):
                raise
            if not self._has_warned:
                learner = engine.settings.learner
                _log.warning("A model of %s skips what it cannot take: %s", learner, error)
            self._has_warned = True
            return None


def _refuses(engine: Engine, columns: Events) -> bool:
    """Apply the columns. If the model refuses them, it is unchanged."""
    try:
        engine.apply(columns)
    except BelatedError:
        return True
    return False


def _adjust(engine: Engine, entry: Entry) -> None:
    if entry.memory is not None:
        engine.resize(entry.memory)
    elif (moment := entry.moment) is not None:
        engine.advance(moment)


def _apply_event(engine: Engine, event: Event, moment: Moment) -> Prediction | None:
    if event.features is not None:
        return engine.observe(event.id, event.features, moment, event.weight)
    if event.censored:
        engine.censor(event.id, moment)
    else:
        engine.label(event.id, event.label, moment)
    return None

"""One key's models: the champion, which answers, and its challengers."""

import logging
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import groupby, product
from typing import Any

from belated.core.errors import BelatedError, SpillError
from belated.core.prediction import Prediction
from belated.engine.engine import Engine
from belated.engine.inputs.events import Answers, Events, TimeKind
from belated.live.ingest.columns import predictions_of, to_columns
from belated.live.ingest.events import Event
from belated.live.ingest.times import Moment
from belated.live.journal.records import ClockAnchor, Entry, KeyRecord, SnapshotFile
from belated.live.journal.settings import FolderSettings
from belated.live.journal.spilling import SpillFolder
from belated.live.models.answer_sample import draws_of
from belated.live.models.member_model import Frozen, MemberModel

_log = logging.getLogger("belated")

Result = Prediction | BelatedError | None  # None for a label that was taken


class ModelSet:
    """A SpillError may come with some events applied to some models. None is then of any use."""

    def __init__(self, models: list[MemberModel], spill: SpillFolder) -> None:
        self._spill = spill
        self.anchor: ClockAnchor | None = None
        self.damaged: set[SnapshotFile] = set()  # snapshots that it had to do without
        self._has_warned = False
        self._take(models)

    def set_members(self, settings: FolderSettings, key: KeyRecord) -> None:
        """Keep the models of those that stay."""
        old, new = {it.member: it for it in self.models}, partial(MemberModel.new, settings)
        self._take([old.get(it) or new(it, key, self._spill) for it in settings.members])
        for model in {*old.values()} - {*self.models}:
            model.engine.close()

    def freeze(self) -> Frozen:
        frozen = Frozen({}, {})
        try:
            for model in self.models:
                model.freeze(frozen)
        except SpillError:
            frozen.discard()
            raise
        return frozen

    def close(self) -> None:
        """Give back what they have in the spill folder."""
        for engine in self.engines:
            engine.close()

    def room_needed(self) -> int:
        return max([model.room_needed() for model in self.models])

    @property
    def clock(self) -> tuple[TimeKind | None, float | None]:
        """The kind of time and the time, by the first model that has had an event."""
        for engine in self.engines:
            if engine.time_kind:
                return engine.time_kind, engine.now
        return None, None

    def has_memory(self, memory: int) -> bool:
        return all(engine.settings.memory == memory for engine in self.engines)

    def has_spill_limit(self, limit: int) -> bool:
        return all(it.settings.spill and it.settings.spill.limit == limit for it in self.engines)

    def bytes_held(self) -> int:
        return sum(model.bytes_held() for model in self.models)

    def apply(self, events: list[Event], moments: list[Moment]) -> Sequence[Result]:
        """An event that the champion refuses changes no model."""
        columns = to_columns(events, moments, self.champion.schema)
        if columns is None or (answers := _apply_all(self.champion, columns)) is None:
            return [*map(self._apply_one, events, moments)]  # singly the bad one shows
        predictions = predictions_of(columns, answers)
        self.models[0].count(self._draws(events))
        self._feed(self._challengers, events, moments, columns)
        return predictions

    def advance(self, entry: Entry) -> None:
        """Move the clock. If the champion refuses, no model has changed."""
        self._adjust(self.champion, entry)
        self.replay([entry], self._challengers)

    def replay(self, entries: Iterable[Entry], models: list[MemberModel]) -> None:
        """Apply entries that need no answer."""
        for are_events, alike in groupby(entries, lambda entry: entry.event is not None):
            part = [*alike]
            if are_events:
                events = [entry.event for entry in part if entry.event]
                moments = [entry.moment for entry in part]
                columns = to_columns(events, moments, self.champion.schema)
                self._feed(models, events, moments, columns)
            else:
                for entry, model in product(part, models):
                    self._try(self._adjust, model.engine, entry)

    def health_news(self) -> list[str]:
        """The champion's findings that have begun since the last call."""
        for model in self._challengers:
            model.engine.health_news()  # they have the same stream, and would say the same
        return self.champion.health_news()

    def health_codes(self) -> tuple[str, ...]:
        return tuple(finding["code"] for finding in self.champion.health())

    def stats(self, review_budget: str | None = None) -> dict[str, Any]:
        challengers = {it.member.name: it.engine.stats(review_budget) for it in self._challengers}
        return self.champion.stats(review_budget) | {"challengers": challengers}

    def _take(self, models: list[MemberModel]) -> None:
        self.models, self._challengers = models, models[1:]
        self.engines, self.champion = [model.engine for model in models], models[0].engine
        for model in models:
            model.engine.warns_of_health = False
            model.set_compared(len(models) > 1)

    def _adjust(self, engine: Engine, entry: Entry) -> None:
        if entry.memory is not None:
            engine.resize(entry.memory)
        elif entry.spill_limit is not None:
            engine.spill_to(self._spill.settings(entry.spill_limit))
        elif (moment := entry.moment) is not None:
            engine.advance(moment)

    def _draws(self, events: Iterable[Event]) -> list[float]:
        if not self._challengers:
            return []
        return draws_of([event.id for event in events if event.features is not None])

    def _apply_one(self, event: Event, moment: Moment) -> Result:
        try:
            prediction = _apply_event(self.champion, event, moment)
        except SpillError:
            raise
        except BelatedError as error:
            return error.with_traceback(None)  # its frames would keep the whole group alive
        if self._challengers:
            self.models[0].count(self._draws([event]))
            self._feed(self._challengers, [event], [moment], None)
        return prediction

    def _feed(
        self,
        models: list[MemberModel],
        events: list[Event],
        moments: list[Moment],
        columns: Events | None,
    ) -> None:
        """As the champion's columns if the model reads alike and takes all, or else one by one."""
        for model in models:
            engine, schema = model.engine, self.champion.schema
            is_alike = columns is not None and (engine.schema is schema or engine.schema == schema)
            if is_alike and not self._try(_refuses, engine, columns):
                model.count(self._draws(events))
                continue
            for event, moment in zip(events, moments, strict=True):
                self._try(_apply_event, engine, event, moment)
                model.count(self._draws([event]))

    def _try(self, call: Callable[..., object], engine: Engine, *arguments: object) -> object:
        """A challenger's fault must not cost an answer, and a refusal must not stop a recovery."""
        try:
            return call(engine, *arguments)
        except SpillError:
            raise
        except Exception as error:
            if engine is self.champion and not isinstance(error, BelatedError):
                raise
            if not self._has_warned:
                learner = engine.settings.learner
                _log.warning("A model of %s skips what it cannot take: %s", learner, error)
            self._has_warned = True
            return None


def _apply_all(engine: Engine, columns: Events) -> Answers | None:
    """None if the model refuses them, and is unchanged."""
    try:
        return engine.apply(columns)
    except SpillError:
        raise
    except BelatedError:
        return None


def _refuses(engine: Engine, columns: Events) -> bool:
    return _apply_all(engine, columns) is None


def _apply_event(engine: Engine, event: Event, moment: Moment) -> Prediction | None:
    if event.features is not None:
        return engine.observe(event.id, event.features, moment, event.weight)
    if event.censored:
        engine.censor(event.id, moment)
    else:
        engine.label(event.id, event.label, moment)
    return None

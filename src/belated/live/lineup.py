"""One key's models: the one that answers, and its challengers."""

import logging
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any, Self

from belated.core.errors import BelatedError, ConfigError, SnapshotError, shown
from belated.engine.calls import answer_events, plain_events
from belated.engine.events import Events, TimeKind
from belated.engine.model import Model, Prediction, apply_events, bytes_held, clock_of, settings_of
from belated.live import timing
from belated.live.errors import StateError, Unreadable
from belated.live.events import Event
from belated.live.folder import Folder
from belated.live.journal import Journal
from belated.live.records import KeyRecord, Step
from belated.live.settings import Member, Settings
from belated.live.timing import Moment, Pace

_log = logging.getLogger("belated")
_PYTHON_BYTES = 100_000  # about what a model takes besides its arrays
_WORTH_A_BATCH = 64  # events

Result = Prediction | BelatedError | None  # None for a label that was taken


class Lineup:
    def __init__(self, members: Iterable[Member], models: list[Model]) -> None:
        self.members, self.models = list(members), models
        self.answering, self._challengers = models[0], models[1:]
        self.pace: Pace | None = None
        self.fell_back = False  # from a damaged snapshot
        self._has_warned = False

    @classmethod
    def blank(cls, settings: Settings) -> Self:
        members = settings.members
        return cls(members, [settings.new_model(member, settings.memory) for member in members])

    @classmethod
    def recover(
        cls, record: KeyRecord, settings: Settings, folder: Folder, journal: Journal
    ) -> Self:
        """Each model's newest sound snapshot, and then the journal."""
        problems: list[SnapshotError] = []
        starts = [_start(record, m, settings, folder, problems) for m in settings.members]
        lineup = cls(settings.members, [model for model, _ in starts])
        lineup.pace = record.generations[-1].pace if record.generations else None
        lineup.fell_back = bool(problems)
        reached = min(upto for _, upto in starts)
        for run in journal.runs(record.number, reached):
            if run.previous > reached:
                raise StateError(
                    f"{journal.path} is damaged: entry {run.previous} of {key_named(record.name)} "
                    "is missing. Restore the folder from a backup."
                )
            behind = [model for model, upto in starts if upto < run.first]
            for step in run.steps:
                lineup.take(step, behind)
            reached, lineup.pace = run.last, run.pace
        for problem in problems:
            _log.warning(
                "%s The model was rebuilt from before it, with nothing lost.", _cause(problem)
            )
        return lineup

    @property
    def clock(self) -> tuple[TimeKind | None, float | None]:
        """The kind of time and the time, by the first model that has had an event."""
        for model in self.models:
            if (clock := clock_of(model))[0]:
                return clock
        return None, None

    def has_memory(self, memory: int) -> bool:
        return all(settings_of(model).memory == memory for model in self.models)

    def bytes_held(self) -> int:
        return sum(bytes_held(model) + _PYTHON_BYTES for model in self.models)

    def apply(self, events: list[Event], moments: list[Moment]) -> Sequence[Result]:
        """An event that the answering model refuses changes no model."""
        if len(events) >= _WORTH_A_BATCH and (batch := plain_events(events, moments)):
            with suppress(BelatedError):  # nothing has changed, and singly the bad one shows
                predictions = answer_events(self.answering, batch)
                for model in self._challengers:
                    self._shadow_all(model, batch, events, moments)
                return predictions
        return [*map(self._apply_one, events, moments)]

    def take(self, step: Step, models: list[Model] | None = None) -> None:
        """Apply an entry that needs no answer."""
        moment = moment_of(step)
        for model in self.models if models is None else models:
            try:
                if step.event is not None:
                    _give(model, step.event, moment)
                elif step.memory is not None:
                    model.resize(step.memory)
                elif moment is not None:
                    model.advance(moment)
            except Exception as error:
                if model is self.answering and not isinstance(error, BelatedError):
                    raise
                self._warn(model, error)

    def stats(self) -> dict[str, Any]:
        pairs = zip(self.members[1:], self._challengers, strict=True)
        challengers = {member.learner: model.stats() for member, model in pairs}
        return self.answering.stats() | {"challengers": challengers}

    def _apply_one(self, event: Event, moment: Moment) -> Result:
        try:
            prediction = _give(self.answering, event, moment)
        except BelatedError as error:
            return error.with_traceback(None)  # its frames would keep the whole group alive
        for model in self._challengers:
            self._shadow(model, event, moment)
        return prediction

    def _shadow_all(
        self, model: Model, batch: Events, events: list[Event], moments: list[Moment]
    ) -> None:
        try:
            apply_events(model, batch)
        except BelatedError:
            for event, moment in zip(events, moments, strict=True):
                self._shadow(model, event, moment)
        except Exception as error:
            self._warn(model, error)

    def _shadow(self, model: Model, event: Event, moment: Moment) -> None:
        try:
            _give(model, event, moment)
        except Exception as error:  # nothing in the shadow may cost an answer
            self._warn(model, error)

    def _warn(self, model: Model, error: Exception) -> None:
        if not self._has_warned:
            _log.warning("A model of %s skips what it cannot take: %s", model.learner, error)
        self._has_warned = True


def moment_of(step: Step) -> Moment:
    is_own = step.time is None and step.event is not None
    return timing.parse(step.event.time if is_own and step.event else step.time)


def key_named(name: str) -> str:
    return f"the key {shown(name)}" if name else "the default key"


def _give(model: Model, event: Event, moment: Moment) -> Prediction | None:
    if event.features is None:
        model.label(event.id, event.label, moment)
        return None
    return model.observe(event.id, event.features, moment, weight=event.weight)


def _start(
    record: KeyRecord,
    member: Member,
    settings: Settings,
    folder: Folder,
    problems: list[SnapshotError],
) -> tuple[Model, int]:
    """A model to replay the journal onto, and the last entry that it has seen."""
    for generation in reversed(record.generations):
        if member.number in generation.files:
            try:
                return folder.load(generation.files[member.number]), generation.upto
            except SnapshotError as error:
                problems.append(error)
    if record.trimmed <= member.since and member.number not in record.given:
        try:
            return settings.new_model(member, record.memory), member.since
        except ConfigError:
            return settings.new_model(member, member.memory), member.since
    whose = f"The {member.learner} model of {key_named(record.name)}"
    causes = " ".join(map(_cause, problems))
    if any(map(_may_pass, problems)):
        raise Unreadable(
            f"{whose} cannot be loaded now. {causes} Check the disk, the files' permissions and "
            "the limits on open files and memory."
        )
    raise StateError(
        f"{whose} has no sound snapshot left. {causes} Restore the folder from a backup."
    )


def _cause(problem: SnapshotError) -> str:
    return str(problem).rpartition(". ")[0] + "."  # without its remedy


def _may_pass(problem: SnapshotError) -> bool:
    cause = problem.__cause__
    return isinstance(cause, OSError | MemoryError) and not isinstance(cause, FileNotFoundError)

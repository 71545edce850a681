"""The interface that the rest of the package has to a model. `Model` is its public face."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self, TypeVar, cast
from weakref import proxy

import numpy as np

from belated.core.errors import ConfigError, InputError
from belated.core.label import Label
from belated.engine.health.messages import Narrator
from belated.engine.inputs import inbox
from belated.engine.inputs.events import Answers, Events, FeatureTable, TimeKind
from belated.engine.inputs.hashes import name_hash
from belated.engine.inputs.many import ManyEvents
from belated.engine.inputs.offsets import OffsetCheck
from belated.engine.inputs.questions import Prediction
from belated.engine.inputs.schema import Schema
from belated.engine.inputs.single import SingleEvent
from belated.engine.inputs.times import read_time
from belated.engine.inputs.weights import read_weight
from belated.engine.join.state import NAMES_ARE_DUE
from belated.engine.locks import model_lock
from belated.engine.notices import warn_of_absent_columns, warn_of_overflows
from belated.engine.pipeline import Pipeline
from belated.engine.settings import Settings, SpillSettings, parse_memory
from belated.engine.snapshot import states
from belated.engine.snapshot.migration import Contents
from belated.engine.spill.folder import Folder
from belated.engine.stats import describe, feature_name, narrator
from belated.engine.tasks import TASKS
from belated.engine.time_checks import check_time_kind

_Result = TypeVar("_Result")


class Engine:
    """Each method takes the lock, and checks everything before it changes anything."""

    def __init__(self, settings: Settings, schema: Schema = Schema()) -> None:  # noqa: B008
        self.schema = schema.declaring(settings.stream.codes, settings.stream.text)
        self.settings, self.questions = settings, settings.stream.questions
        if self.questions.task not in settings.learner.tasks:
            raise self._cannot(TASKS[self.questions.task].ability)
        learner = settings.learner.build_for(self.questions.task, settings.seed)
        if self.questions.offset and not learner.takes_offset:
            raise self._cannot("start from an offset")
        if not learner.answers_when:
            if self.questions.within:
                raise self._cannot("answer `within`")
            self.questions = replace(self.questions, has_quantiles=self.questions.has_classes)
        self.task = TASKS[self.questions.task](self.questions, settings.classes)
        self.time_kind: TimeKind | None = None
        self._event, self._many = SingleEvent(self.questions), ManyEvents(self.questions)
        self.lock, self._is_plain = model_lock(), self.questions.is_plain
        self._overflows_told = 0
        self.warns_of_health = True  # or else its owner asks for `health_news`
        self._preview: Engine | None = None  # see `_with_held_labels`
        timeout = settings.timeout.amount if settings.timeout else math.inf
        entities, offset = settings.stream.entity_columns, settings.stream.offset
        self.pipeline = Pipeline(
            learner, self.task.scores, settings.memory, timeout, self.questions.timing, entities
        )
        self.pipeline.join.vocabulary.pinned_name = partial(
            feature_name, settings.stream.entities, proxy(self.task), proxy(self.pipeline)
        )
        self.pipeline.join.checks_names = bool(entities or settings.stream.text or offset)
        self._offset = OffsetCheck(offset, self.questions.has_classes) if offset else None
        if offset:
            self.pipeline.join.has_offset = True
            self.pipeline.join.offset_name[0] = name_hash(offset)
        if settings.spill:
            self.pipeline.spill_to(Folder.claim(settings.spill.folder), settings.spill.limit)
        learner.labels, default = self.task.outputs, settings.default_label
        learner.default_label = default
        for name in self._afforded(self.task.first_outputs(default)):
            self._add_output(name)
        if default is not None:
            self.pipeline.set_default(cast(float, self.task.target_of(default)))

    def observe(
        self, id: object, features: Mapping[str, Any], time: object, weight: object
    ) -> Prediction:
        row, (kind, moment) = self.schema.id_hash(id), read_time(time)
        counts = math.nan if weight is None else read_weight(weight)
        if self.schema.has_feature_rules:
            features = self.schema.features(features)
        if self._offset:
            self._offset.check_row(features)
        with self.lock:
            event = self._event
            event.set_features(features)
            event.weight[0] = counts
            if self.pipeline.names:
                self.pipeline.names.note(features, features.values())
            if kind is not self.time_kind:
                check_time_kind(kind, self.time_kind, self.settings)
                self._fix_time_kind(kind)
            self._apply_one(inbox.FEATURES, row, moment)
            return event.prediction(self.task.outputs) if self._is_plain else self._prediction()

    def predict(self, features: Mapping[str, Any]) -> Prediction:
        with self.lock:
            if self.pipeline.join.bursts.held:
                return self._with_held_labels().predict(features)
            if self.schema.has_feature_rules:
                features = self.schema.features(features)
            if self._offset:
                self._offset.check_row(features)
            self._event.set_features(features)
            self._apply_one(inbox.QUERY, 0, 0.0)
            return self._prediction()

    def predict_pending(self, id: object, time: object) -> Prediction | None:
        row, (kind, moment) = self.schema.id_hash(id), read_time(time)
        with self.lock:
            if not self.pipeline.learner.answers_when:
                raise self._cannot("allow for how long a row has waited")
            if time is not None and self.time_kind is not None:
                check_time_kind(kind, self.time_kind, self.settings)
            if self.pipeline.join.bursts.held:
                return self._with_held_labels().predict_pending(id, time)
            self._apply_one(inbox.QUERY_ROW, row, -math.inf if time is None else moment)
            return self._prediction() if self._event.inbox.answered else None

    def label(self, id: object, label: object, time: object) -> None:
        row, (kind, moment) = self.schema.id_hash(id), read_time(time)
        with self.lock:
            if kind is not self.time_kind:
                check_time_kind(kind, self.time_kind, self.settings)
            if (target := self.task.target_of(label)) is None or self.schema.missing_labels:
                (label,) = self.task.read_labels([label], self.schema)
                for name in self._afforded(self.task.new_outputs([label])):
                    self._add_output(name)
                target = self.task.target_of(label)
            if kind is not self.time_kind:
                self._fix_time_kind(kind)
            self._event.target[0] = target
            self._apply_one(inbox.LABEL, row, moment)

    def censor(self, id: object, time: object) -> None:
        row, (kind, moment) = self.schema.id_hash(id), read_time(time)
        with self.lock:
            check_time_kind(kind, self.time_kind, self.settings)
            self._fix_time_kind(kind)
            self._event.target[0] = math.nan
            self._apply_one(inbox.LABEL, row, moment)

    def advance(self, time: object) -> None:
        kind, moment = read_time(time)
        if kind is TimeKind.ROWS:
            raise InputError("advance needs a time. Give a number or a datetime.")
        with self.lock:
            check_time_kind(kind, self.time_kind, self.settings)
            self._fix_time_kind(kind)
            self._apply_one(inbox.ADVANCE, 0, moment)

    def apply(self, events: Events) -> Answers:
        """Many calls of `observe`, `label` and `censor` in one, with the same result."""
        count, task, many = events.id_hashes.size, self.task, self._many.inbox
        with self.lock:
            if count == 0:
                self.pipeline.flush()
                self._many.set_events(events, 0, len(task.outputs))
                return self._many.take_answers(task.classes)
            check_time_kind(events.time_kind, self.time_kind, self.settings)
            if self._offset:
                self._offset.check_table(events.table)
            label_events = np.flatnonzero(events.is_label)
            first_use = events.first_uses(label_events)
            schema = self.schema if events.has_raw_labels else None
            labels = task.read_labels([events.labels[at] for at in first_use], schema)
            outputs = len(task.outputs) + len(self._afforded(task.new_outputs(labels)))
            self.pipeline.flush()  # steps left by an interrupt answer into the last events
            self._many.set_events(events, count - label_events.size, outputs)
            if self.pipeline.names:
                self.pipeline.names.note(events.table.names, events.table.categories)

            self._fix_time_kind(events.time_kind)
            self._preview = None
            for at, label in zip(first_use, labels, strict=True):
                if task.target_of(label) is None:  # earlier answers must not know of its class
                    many.stop = first_use[at]
                    self.pipeline.apply(many)
                    self._add_output(label)
                many.targets[at] = task.target_of(label)
            return self._finish()

    def predict_table(self, table: FeatureTable) -> Answers:
        """`predict` for each row of a table."""
        with self.lock:
            if self.pipeline.join.bursts.held:
                return self._with_held_labels().predict_table(table)
            if self._offset:
                self._offset.check_table(table)
            self.pipeline.flush()
            self._many.set_queries(table, len(self.task.outputs))
            return self._finish()

    def read(self, reader: Callable[["Engine"], _Result]) -> _Result:
        """Call `reader` under the lock, with the engine that would answer `predict`."""
        with self.lock:
            return reader(self._with_held_labels() if self.pipeline.join.bursts.held else self)

    def adopt(self, schema: Schema) -> None:
        """Read values from now on as a replay's reader has."""
        with self.lock:
            self.schema = schema.declaring(self.settings.stream.codes, self.settings.stream.text)
            self._preview = None

    def resize(self, memory: object) -> None:
        size = parse_memory(memory)
        with self.lock:
            self.pipeline.resize(size)
            self._preview = None
            self.settings = replace(self.settings, memory=size)
            self._tell_news()

    def stats(self, review_budget: str | float | None = None) -> dict[str, Any]:
        with self.lock:
            parts = self.settings, self.schema, self.time_kind, self.task, self.pipeline
            return describe(*parts, review_budget)

    def health(self) -> list[dict[str, Any]]:
        """`stats()["health"]`, without the cost of the rest."""
        with self.lock:
            return self._narrator().current()

    def health_history(self) -> list[dict[str, Any]]:
        """The latest episodes in the order they began. `until` is None while one lasts."""
        with self.lock:
            return self._narrator().history()

    def health_news(self) -> list[str]:
        """What it would have warned of since the last call, but for `warns_of_health`."""
        with self.lock:
            has_news = self.pipeline.monitor.findings.has_news
            return [text for text, _ in self._narrator().news()] if has_news else []

    @property
    def rows(self) -> int:
        """`stats()["rows"]`, without the cost of the rest."""
        with self.lock:
            return self.pipeline.join.rows.opened

    @property
    def now(self) -> float | None:
        """The time on its clock; None before any event."""
        with self.lock:
            clock = self.pipeline.join.clock
            return clock.now - clock.offset if clock.ticks else None

    def bytes_held(self) -> int:
        """What its arrays take now. `stats()["bytes"]` is what counts against the budget."""
        with self.lock:
            own = sum(it.nbytes({}) for it in (*self.pipeline.parts.values(), self.pipeline.batch))
            return own + (self._preview.bytes_held() if self._preview else 0)

    def feature_names(self) -> list[str]:
        """The features that it knows now. A long name is cut short."""
        with self.lock:
            return self.pipeline.join.vocabulary.names()

    def names_by_kind(self) -> tuple[list[str], list[str]]:
        """The features that have held numbers, and those that have held only categories."""
        with self.lock:
            return self.pipeline.join.vocabulary.names_by_kind()

    def known_features(self, names: Iterable[str]) -> list[str]:
        """Those of `names` that can affect a prediction."""
        with self.lock:
            vocabulary = self.pipeline.join.vocabulary
            known = set(vocabulary.hash[: vocabulary.count].tolist())
        return [name for name in names if name_hash(name) in known]

    @property
    def has_spilled(self) -> bool:
        with self.lock:
            return bool(self.pipeline.spill and self.pipeline.spill.has_rows)

    def spill_to(self, spill: SpillSettings) -> None:
        """From now on. If it has a folder already, only the limit changes."""
        with self.lock:
            folder = (
                self.pipeline.spill.folder if self.pipeline.spill else Folder.claim(spill.folder)
            )
            self.pipeline.spill_to(folder, spill.limit)
            self.settings = replace(self.settings, spill=spill._replace(folder=str(folder.path)))

    def close(self) -> None:
        """Delete its spilled rows now, not when it is collected. It cannot be used afterwards."""
        with self.lock:
            if self.pipeline.spill:
                self.pipeline.spill.close()

    def header(self) -> dict[str, Any]:
        """All that is not in the pipeline's arrays."""
        time_kind = self.time_kind.name if self.time_kind else None
        own = {"time_kind": time_kind, "schema": self.schema.header()}
        return self.settings.header() | self.task.header() | own

    @classmethod
    def rebuild(cls, saved: Contents, folder: Callable[[], Folder] | None = None) -> Self:
        """From a `header` and the arrays. Any spilled rows are still to be brought back."""
        header, settings = saved.header, Settings.from_header(saved.header)
        if settings.spill:
            held = folder() if folder else Folder.claim_again(settings.spill.folder)
            settings = replace(settings, spill=settings.spill._replace(folder=str(held.path)))
        engine = cls(settings, Schema.from_header(header.get("schema")))
        time_kind = header["time_kind"]
        engine.time_kind = TimeKind[time_kind] if time_kind else None
        engine.task.restore(header)
        engine.pipeline.restore(saved, len(engine.task.outputs))
        engine._event.make_room(len(engine.task.outputs))
        if engine.pipeline.spill and "spilled" in header:
            engine.pipeline.spill.restore(header["spilled"])
        return engine

    def _with_held_labels(self) -> "Engine":
        """A copy that has learned the labels of the burst under way, until the next event.

        `predict` must reflect them, and must not end the burst, since it changes nothing.
        """
        if self._preview is None:
            self.pipeline.settle()
            stored = states.export(self.pipeline.stored_parts)
            arrays = {path: it.copy() for path, it in stored.items()}
            preview = self.rebuild(Contents(self.header(), arrays))
            if preview.pipeline.spill and self.pipeline.spill and self.pipeline.spill.has_rows:
                preview.pipeline.spill.borrow(self.pipeline.spill)
            preview._overflows_told = -1  # all of them: they are the original's to tell
            preview.pipeline.release_held()
            preview.pipeline.has_news = preview.pipeline.monitor.findings.has_news = False
            self._preview = preview
        return self._preview

    def _cannot(self, ability: str) -> ConfigError:
        return ConfigError(f"The learner {self.settings.learner} cannot {ability}. Use auto.")

    def _prediction(self) -> Prediction:
        event, outputs = self._event, self.task.outputs
        if self._is_plain:
            return event.prediction(outputs)
        return self.questions.prediction(outputs, event.answer(), *event.when())

    def _finish(self) -> Answers:
        many = self._many.inbox
        many.stop = many.kind.size
        self.pipeline.apply(many)
        self.pipeline.shrink_batch()
        answers = self._many.take_answers(self.task.classes)
        self._tell_news()
        return answers

    def _apply_one(self, kind: int, row: int, time: float) -> None:
        event, self._preview = self._event, None
        event.kind[0], event.id_hash[0], event.time[0], event.restarts[0] = kind, row, time, True
        self.pipeline.apply(event.inbox)
        if self.pipeline.has_news:
            self._tell_news()

    def _afforded(self, new: Sequence[Label]) -> Sequence[Label]:
        """These new outputs, if the budget can take them all."""
        if (outputs := len(self.task.outputs) + len(new)) > self.pipeline.budget.outputs:
            self.pipeline.share_out(outputs)
        return new

    def _add_output(self, name: Label) -> None:
        self.pipeline.flush()
        self.task.add_output(name)
        try:
            self.pipeline.add_output()
        finally:
            self.task.keep_outputs(self.pipeline.batch.classes)
        self._event.make_room(len(self.task.outputs))

    def _fix_time_kind(self, kind: TimeKind) -> None:
        self.time_kind = kind
        self.pipeline.join.clock.counts_rows = kind is TimeKind.ROWS

    def _tell_news(self) -> None:
        join = self.pipeline.join
        self.pipeline.has_news = False
        news, self._overflows_told = join.overflows & ~self._overflows_told, join.overflows
        warn_of_overflows(news, self.settings.memory)
        if news & NAMES_ARE_DUE:
            warn_of_absent_columns(self.settings.stream, self.schema, join.vocabulary)
        if self.warns_of_health and self.pipeline.monitor.findings.has_news:
            self._narrator().warn(stacklevel=5)

    def _narrator(self) -> Narrator:
        return narrator(self.settings, self.time_kind, self.task, self.pipeline)

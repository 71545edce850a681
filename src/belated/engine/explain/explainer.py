"""Runs the kernels and the learner in turn, and names what they find."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from belated.core import steps
from belated.core.arrays import F64
from belated.core.jit.compiled import bind
from belated.core.steps import StepBatch
from belated.engine.engine import Engine
from belated.engine.explain import held, path, typical
from belated.engine.explain.measures import Measure, measure_of, stored_answers
from belated.engine.explain.words import GROUPS, Words
from belated.engine.inputs import inbox
from belated.engine.inputs.events import FeatureTable
from belated.engine.inputs.hashes import name_hash
from belated.engine.inputs.inbox import NAME_BYTES
from belated.engine.inputs.many import ManyEvents
from belated.engine.inputs.single import SingleEvent
from belated.engine.join.cells import BLOCK
from belated.engine.join.state import STEPS_PER_EVENT, new_join

REST = "(other features)"
_FEWEST_HIGHEST = 10  # rows
_ANSWERS = np.zeros((2, 2)), 0  # of the types that `stored_answers` gives


class Explanation(NamedTuple):
    of: Any  # the class, the horizon or "value"; None while nothing can be told
    reasons: list[tuple[str, float]]


class Importance(NamedTuple):
    """The sizes of contributions in rows that a model holds: by name, largest first, and by row."""

    unit: str
    rows: int
    sizes: dict[str, F64]
    # Those in the rows that were likeliest to be positive, which a sample has too few of.
    highest: dict[str, F64]


@cache
def compile_kernels(has_entities: bool) -> None:
    """Ahead of their first use, for a caller that must not hold a lock for so long."""
    usual, found, join, batch = typical.Typical(), path.Path(), new_join(has_entities), StepBatch()
    bind(typical.survey, usual, join, batch, *_ANSWERS)
    bind(path.begin, found, usual, join, batch)
    bind(path.advance, found, batch)
    bind(held.find_pending, join, np.zeros(1, np.uint64))
    bind(held.ask_again, join, batch, 0, False)
    bind(held.keep_query, batch)


class Explainer:
    """Scratch for one engine, which it must not keep alive. Call it with the engine's lock."""

    def __init__(self, engine: Engine) -> None:
        self._task, self._questions = engine.task, engine.questions
        self._pipeline = pipeline = engine.pipeline
        self._join, self._batch = join, batch = pipeline.join, pipeline.batch
        self._words = Words(engine.settings.stream.entities, engine.task, pipeline)
        self._typical, self._path, self._spare = typical.Typical(), path.Path(), StepBatch()
        self._path.resize({"history_slot": batch.history_slots})
        self._path.contrast.group[:] = GROUPS
        self._surveyed: tuple[int, ...] = ()
        self._run_learner = pipeline.learner.runner(batch)
        self._survey = bind(typical.survey, self._typical, join, self._spare, later=_ANSWERS)
        self._begin = bind(path.begin, self._path, self._typical, join, batch)
        self._advance = bind(path.advance, self._path, batch)

    def of_query(
        self, ask: Callable[[], object], names: Iterable[str], top: int | None, of: object
    ) -> Explanation:
        """`ask` has the engine predict a row with those names."""
        ask()
        if self._batch.kind[0] != steps.QUERY:  # an interrupt had left other steps to be taken
            ask()
        return self._explain(self.prepare(of), names, top)

    def of_table(self, table: FeatureTable, top: int | None, of: object) -> list[Explanation]:
        many, explained = ManyEvents(self._questions), []
        self._pipeline.flush()
        many.set_queries(table, len(self._task.outputs))
        self._pipeline.apply(many.inbox)  # no event yet: only what an interrupt has left
        measure = self.prepare(of)
        for row in range(table.values.shape[1]):
            many.inbox.stop = row + 1
            self._pipeline.apply(many.inbox)
            explained.append(self._explain(measure, table.names, top))
        many.take_answers([])
        return explained

    def of_pending(self, id_hash: int, top: int | None, of: object) -> Explanation | None:
        measure = self.prepare(of)
        if (row := held.find_pending(self._join, np.array([id_hash], np.uint64))) < 0:
            return self._of_spilled(id_hash, measure, top) if self._pipeline.spill else None
        if measure is None:
            return Explanation(None, [])
        with self._room_for_held_rows():
            self._ask_again(row, False)
            return self._explain(measure, (), top)

    def _of_spilled(
        self, id_hash: int, measure: Measure | None, top: int | None
    ) -> Explanation | None:
        """The join recalls it as it does for `predict_pending`."""
        event = SingleEvent(self._questions)
        event.make_room(len(self._task.outputs))
        event.kind[0], event.id_hash[0], event.time[0] = inbox.QUERY_ROW, id_hash, -np.inf
        event.restarts[0] = True
        self._pipeline.apply(event.inbox)
        if not event.inbox.answered:
            return None
        if measure is None:
            return Explanation(None, [])
        with self._room_for_held_rows():
            held.keep_query(self._batch)
            self._run_learner()
            return self._explain(measure, (), top)

    def importance(self) -> Importance | None:
        if (measure := self.prepare(None)) is None:
            return None
        sample = self._typical.rows[: self._typical.sampled].tolist()
        sizes, highest = self._sizes(measure, sample), self._sizes(measure, self._highest(measure))
        return Importance(measure.unit, len(sample), sizes, highest) if sizes else None

    def prepare(self, of: object) -> Measure | None:
        """None while there is nothing to tell apart. It leaves the batch's cells as they are."""
        join, task = self._join, self._task
        self._pipeline.flush()
        if self._questions.has_classes and len(task.classes) < 2:
            return None
        measure = measure_of(task, self._batch.default_class, of)
        if not (join.counts.completed or join.counts.defaulted):
            return None
        rows, vocabulary = join.rows, join.vocabulary
        contents = vocabulary.stamp, rows.opened, rows.high, rows.free_count, len(task.outputs)
        if contents != self._surveyed:
            widest, slots = join.widest + vocabulary.pinned, vocabulary.sizes["slot"]
            sizes = {"column": min(typical.MIDDLE * widest, slots), "slot": slots}
            if sizes != self._typical.sizes or self._spare.slot.size < widest + BLOCK:
                self._typical.resize(sizes)
                self._spare.resize({"step": 1, "cell": widest + BLOCK})
            self._survey(*stored_answers(task))
            self._surveyed = contents
        return measure

    def _highest(self, measure: Measure) -> list[int]:
        """Of the held rows, the 1% that were likeliest to be positive, if a class is that."""
        rows = np.flatnonzero(self._join.rows.cells.count[: self._join.rows.high])
        if measure.kind != path.CLASS or measure.name is None or rows.size < 100 * _FEWEST_HIGHEST:
            return []
        chances = stored_answers(self._task)[0][rows, measure.at]
        highest = rows[np.argsort(-chances, kind="stable")[: rows.size // 100]]
        return [*map(int, highest[:: 1 + highest.size // typical.SAMPLE])]

    def _sizes(self, measure: Measure, rows: list[int]) -> dict[str, F64]:
        found, history = self._path, range(self._batch.history_slots)
        by_slot: dict[int, F64] = defaultdict(lambda: np.zeros(len(rows)))
        with self._room_for_held_rows():
            for at, row in enumerate(rows):
                self._ask_again(row, True)
                for k in range(self._walk(measure)):
                    by_slot[int(found.slot[k])][at] = abs(found.contribution[k])
        sizes, uses = {}, Counter[str]()
        for slot in sorted(by_slot, key=lambda slot: -by_slot[slot].sum()):
            name = self._words.topic(slot) if slot in history else self._name(slot, ())
            uses[name] += 1  # long names that start alike are kept alike
            sizes[name if uses[name] == 1 else f"{name} ({uses[name]})"] = by_slot[slot]
        return sizes

    def _explain(
        self, measure: Measure | None, names: Iterable[str], top: int | None
    ) -> Explanation:
        """The batch's first step, which has been answered."""
        if measure is None or not self._walk(measure):
            return Explanation(None, [])
        found = self._path
        count = found.count if top is None else min(top, found.count)
        named = [self._name(slot, names) for slot in found.slot[:count].tolist()]
        of = self._task.classes[found.index] if measure.name is None else measure.name
        return Explanation(of, [*zip(named, found.contribution[:count].tolist(), strict=True)])

    def _walk(self, measure: Measure) -> int:
        """Returns how many contributions it found."""
        found, batch = self._path, self._batch
        cells = int(batch.stop[0] - batch.start[0]) + self._typical.width + 1
        if cells > found.sizes["cell"]:
            found.resize({"cell": 2 * cells})
        if cells > batch.sizes["cell"]:
            batch.resize({"cell": cells})
        found.measure, found.index = measure.kind, measure.at
        try:
            has_questions = self._begin()
            while has_questions:
                self._run_learner()
                has_questions = self._advance()
        finally:
            self._discard_questions()
        return found.count

    def _ask_again(self, row: int, hides_own: bool) -> None:
        held.ask_again(self._join, self._batch, row, hides_own)
        self._run_learner()

    @contextmanager
    def _room_for_held_rows(self) -> Iterator[None]:
        """The batch gets its own size back, since the pipeline chooses that."""
        batch, sizes = self._batch, dict(self._batch.sizes)
        least = {"step": STEPS_PER_EVENT, "cell": STEPS_PER_EVENT * self._spare.slot.size}
        batch.resize({axis: max(sizes[axis], size) for axis, size in least.items()})
        try:
            yield
        finally:
            self._discard_questions()
            batch.resize(sizes)

    def _discard_questions(self) -> None:
        """After an error or an interrupt: they are no event's, so the scorer must not see them."""
        if (batch := self._batch).count:
            try:
                self._run_learner()  # it may have stopped between two of its passes
            finally:
                batch.count = batch.read = batch.cells = 0

    def _name(self, slot: int, names: Iterable[str]) -> str:
        """The model keeps only the start of a long name, so the whole is sought among `names`."""
        vocabulary = self._join.vocabulary
        if slot < vocabulary.pinned:
            return REST if slot == path.REST else self._words.phrase(slot, self._path.contrast)
        name = vocabulary.name_of(slot)
        if vocabulary.name[slot, NAME_BYTES - 1]:
            return next((it for it in names if name_hash(it) == vocabulary.hash[slot]), name)
        return name

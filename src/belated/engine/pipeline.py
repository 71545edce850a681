"""Runs the join, the learner and the scorer over an inbox, within a budget."""

import math
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from weakref import proxy

from belated.core.cores import has_second_core, other_core
from belated.core.errors import require
from belated.core.jit.compiled import bind
from belated.core.learner import Learner, Timing
from belated.core.state import State
from belated.core.steps import ATOM, StepBatch
from belated.engine import capacity
from belated.engine.budget import Budget, room_for_health, share_out
from belated.engine.features.names import FeatureNames
from belated.engine.features.vocabulary import most_cells
from belated.engine.health.monitor import Monitor
from belated.engine.history.record import FEATURES
from belated.engine.inputs.inbox import Inbox
from belated.engine.join import bursts, checks, dispatch, state
from belated.engine.join.state import STEPS_PER_EVENT, cells_per_event, new_join
from belated.engine.scorer import Scorer
from belated.engine.snapshot import states
from belated.engine.snapshot.migration import Contents
from belated.engine.spill.folder import Folder
from belated.engine.spill.spill import Spill, buffer_bytes
from belated.engine.thinning import plan_thinning

_SHORT_BATCH, _SHORT_BATCH_CELLS = 32, 512  # all that a model keeps between calls
_WORTH_A_THREAD, _WORTH_HANDING_OVER = 16_384, 512  # events in an inbox, and steps in a batch
_SPARE_BATCHES = 2  # that the join may be ahead of the learner by
_BATCH_SHARE = 48  # a long batch takes at most about this fraction of the budget
_CELL_BYTES, _USUAL_TAGS = 24, 16
_PARKED = ("ordinal", "time", "target", "weight", "importance", "disk_rarity")  # of the join's rows


class Pipeline:
    def __init__(
        self,
        learner: Learner,
        scorer: Scorer,
        memory: int,
        timeout: float,
        timing: Timing,
        entities: Sequence[Sequence[str]] = (),
    ) -> None:
        """Each of `entities` is the names of its columns."""
        self.join = new_join(bool(entities))
        self.learner, self.scorer, self.batch = learner, scorer, StepBatch()
        self.monitor, self._timing = Monitor(), timing
        self.monitor.has_classes = scorer.outputs_name is not None
        self.batch.resize(timing.sizes)
        self.batch.has_amounts = timing.has_amounts
        if timing.is_duration:
            self.join.dates.turn_on()
        if entities:
            self.join.history.turn_on(entities, timing)
            self.join.vocabulary.resize(self.join.history.sizes)
            self.join.vocabulary.pinned = self.batch.history_slots = len(entities) * FEATURES
        learner.set_timing(timing)
        self.has_news = False  # an overflow or a finding, for the engine to tell of, and clear
        self.memory, self._batch_sized_for = memory, 0  # events
        self._spares: list[StepBatch] = []
        self.spill: Spill | None = None
        self.on_steps: Callable[[], None] | None = None  # reads the batch after the learner
        self.join.default_target, self.batch.default_class = math.nan, -1
        self.join.clock.timeout, self.join.revisits = timeout, learner.revisits
        self.join.bursts.is_on = learner.holds_bursts
        self.names = FeatureNames(self.join.vocabulary) if learner.reads_names else None
        if self.names:
            self.batch.name_of, self.batch.category_of = self.names.name_of, self.names.category_of
        self._inbox: Inbox | None = None  # the one that the three passes are bound to
        self.budget = self.share_out(0)
        self._set_limits()
        self._set_sizes()
        if entities:
            for part in self.parts.values():
                part.resize({"slot": self.batch.history_slots})
            self.join.vocabulary.pin(self.batch.history_slots)

    @property
    def parts(self) -> dict[str, State]:
        return {
            "join": self.join,
            "learner": self.learner,
            "scores": self.scorer,
            "health": self.monitor,
        }

    @property
    def stored_parts(self) -> dict[str, State]:
        """All that a snapshot must hold, by stored name."""
        dates: dict[str, State] = {"dates": self.join.dates} if self._timing.is_duration else {}
        return (
            self.parts
            | dates
            | ({"parked": self.join.parked} if self.spill else {})
            | ({"history": self.join.history} if self.batch.history_slots else {})
        )

    @property
    def spill_bytes(self) -> int:
        """Of the budget, for the store's buffers and the dock."""
        return min(2 * buffer_bytes(self.memory) + self.memory // 32, self.memory // 6)

    def spill_to(self, folder: Folder, limit: int) -> None:
        """Only the limit changes, if it has a folder already."""
        self.join.parked.limit = limit
        if self.spill is None:
            by_row = [
                it
                for name, part in self.stored_parts.items()
                for it in part.stored_members(f"{name}.")
                if it[1].declared[it[2]].axes[:1] == ("row",)
            ]
            left = {path for path, _, _ in by_row if path.startswith(("join.", "learner."))}
            left -= {f"join.rows.{name}" for name in _PARKED}
            left -= {*self.learner.parked([it for it in sorted(left) if it.startswith("learner.")])}
            members = sorted((it for it in by_row if it[0] not in left), key=lambda it: it[0])
            self.spill = Spill(
                folder, self.join, members, partial(Pipeline._grow, proxy(self), 0, 0)
            )
        self.spill.outputs = self.budget.outputs
        self._set_limits()

    def settle(self) -> None:
        """Finish the batch and empty the dock, as before rows are renumbered or stored."""
        self.flush()
        if self.spill:
            self.spill.write_back(checks_room=False)

    def share_out(self, outputs: int) -> Budget:
        return share_out(self.memory, outputs, self.join, self.learner, self.scorer)

    def restore(self, saved: Contents, outputs: int) -> None:
        """Fill a new pipeline. Raises KeyError, TypeError or ValueError if they do not fit."""
        self.batch.classes, self.budget = outputs, self.share_out(outputs)
        self._set_sizes()  # of the axes that only scratch has
        fixed = self.join.history.sizes | {"row": 0}
        states.restore(self.stored_parts, saved.arrays, saved.absent)
        require(self.join.history.sizes | {"row": 0} == fixed, "entities")
        require(self.join.vocabulary.count >= self.batch.history_slots, "slots of the history")
        require(self.join.dates.sizes["date"] == 2 * self._timing.is_duration, "dates")
        held = {part.sizes.get("output") for part in self.scorer.walk()} - {None}
        require(held <= {self.budget.outputs}, "number of outputs")
        rows, in_use = self.join.rows, checks.verify(self.join)
        self.scorer.verify_rows(in_use, rows.ordinal[in_use], rows.target[in_use], outputs)
        self.budget = self.share_out(outputs)  # a learner's plan may depend on what it has learned
        # An older release's histograms may be a little too large, but coarser ones lose figures.
        kept = {it: part.sizes[it] for part in self.scorer.walk() for it in part.sizes}
        plan = {axis: kept.get(axis) or size for axis, size in self.budget.scorer_plan.items()}
        # So may its features, but to drop some would change its answers.
        slots = self.budget.slots
        slots = min(max(slots, self.join.vocabulary.limit), slots + slots // 16)
        self.budget = replace(self.budget, scorer_plan=plan, slots=slots)
        if self._set_limits():  # as when a release shares the budget out in another way
            self._live_within(self.budget, self.memory)
        self._fit_monitor()  # an older release's metrics may leave it less

    def set_default(self, target: float) -> None:
        """What a row takes when it times out."""
        self.join.default_target = self.batch.atom = target
        self.batch.default_class = ATOM if self.batch.has_amounts else int(target)

    def add_output(self) -> None:
        self.flush()
        outputs = self.batch.classes + 1
        if outputs > self.budget.outputs:
            self._live_within(self.share_out(outputs), self.memory)
        self.batch.classes = outputs
        self.scorer.add_output(outputs)
        self.learner.add_class(outputs)

    def resize(self, memory: int) -> None:
        self.flush()
        budget = share_out(memory, self.batch.classes, self.join, self.learner, self.scorer)
        self._live_within(budget, memory)

    def apply(self, inbox: Inbox) -> None:
        """Apply the events from `inbox.cursor` to `inbox.stop`."""
        if inbox is not self._inbox:
            self._bind(inbox)
        if self.spill:
            self.join.parked.dock.until = 0
        while outcome := self._run_join():  # until DONE
            was_empty = self.batch.count == 0
            self.flush()
            if outcome == state.NEEDS_ROOM:
                self._grow(most_cells(inbox), (inbox.kind.size - inbox.cursor) // 2, 0)
            elif outcome == state.NEEDS_COMPACTION:
                self.settle()
                capacity.compact(self.join, self.parts.values())
            elif outcome == state.NEEDS_THINNING:
                if self.spill:
                    self.spill.activate()
                plan_thinning(self.join, self.scorer)
            elif self.spill and outcome == state.NEEDS_FETCH:
                self.spill.fetch(inbox)
            elif self.spill and outcome == state.NEEDS_PURGE:
                self.spill.purge()
            elif outcome == state.NEW_OVERFLOW:
                self.has_news = True
            elif was_empty or self._batch_sized_for < inbox.stop - inbox.cursor:
                self._size_batch(inbox, inbox.stop - inbox.cursor)
            is_long = inbox.stop - inbox.cursor >= _WORTH_A_THREAD
            if is_long and self.batch.sizes["step"] >= _WORTH_HANDING_OVER and has_second_core():
                self._run_ahead(inbox)
        self._run_learner()
        if self.on_steps:
            self.on_steps()
        if self._run_scorer():
            self.has_news = True

    def release_held(self) -> None:
        """End a burst of labels now, as the next row would."""
        bursts.release(self.join.bursts, self.join.rows)
        self.apply(Inbox())

    def flush(self) -> None:
        """Finish the batch. Between calls it holds steps only after an interrupt."""
        if self.batch.count:
            self._run_learner()
            if self.on_steps:
                self.on_steps()
            self._run_scorer()

    def _grow(self, width: int, coming: int, fetched: int) -> None:
        capacity.grow(self.join, self.parts.values(), self.budget, width, coming, fetched)

    def _run_ahead(self, inbox: Inbox) -> None:
        """Learn each batch while the other core joins the next, until the join must stop.

        A learner's own jobs queue behind the join's: a third thread would take turns badly.
        """
        self._spares = self._spares or [StepBatch() for _ in range(_SPARE_BATCHES)]
        for spare in self._spares:
            spare.set_like(self.batch)
        runs = {spare: bind(dispatch.run, self.join, inbox, spare) for spare in self._spares}
        turns = deque(self._spares)
        try:
            with other_core() as submit:
                jobs = {spare: submit(run) for spare, run in runs.items()}
                while jobs[spare := turns[0]].result() == state.BATCH_FULL and spare.count:
                    self.batch.trade(spare)
                    turns.rotate(-1)
                    jobs[spare] = submit(runs[spare])
                    self.flush()
        finally:  # what was joined before the stop, or before an interrupt
            for spare in turns:
                self._learn(spare)

    def _learn(self, spare: StepBatch) -> None:
        self.flush()
        if spare.count:
            self.batch.trade(spare)
            self.flush()

    def _bind(self, inbox: Inbox) -> None:
        self.flush()
        was_bound, self._inbox = self._inbox is not None, None
        self._run_join = bind(dispatch.run, self.join, inbox, self.batch)
        self._run_scorer = self.scorer.runner(self.batch, inbox, self.monitor)
        if not was_bound:  # last, since it may wait for another process to finish compiling
            self._run_learner = self.learner.runner(self.batch)
        self._inbox = inbox

    def shrink_batch(self) -> None:
        """Let go of a long batch's memory, unless it is little beside the rows that are held."""
        self.flush()
        if self.batch.sizes["step"] > max(_SHORT_BATCH, self.join.rows.high // 16):
            self.batch.resize({"step": 0, "cell": 0})
            self._spares, self._run_learner = [], self.learner.runner(self.batch)

    def _size_batch(self, inbox: Inbox, events: int) -> None:
        self._batch_sized_for = events
        worst = cells_per_event(self.join, inbox)
        width = inbox.width + self.batch.history_slots + min(inbox.most_tags, _USUAL_TAGS)
        step_bytes = self.batch.nbytes({"step": 1, "cell": 0}) + _CELL_BYTES * width
        steps = min(
            2 * events, self.learner.longest_batch, self.memory // _BATCH_SHARE // step_bytes
        )
        # A later event in the same batch could give a slot another name.
        steps = STEPS_PER_EVENT if self.learner.reads_names else max(steps, _SHORT_BATCH)
        usual = steps * width if steps > _SHORT_BATCH else _SHORT_BATCH_CELLS
        self.batch.resize({"step": steps, "cell": usual + worst})

    def _live_within(self, budget: Budget, memory: int) -> None:
        before = self.budget, self.memory
        try:
            self._set_budget(budget, memory)
            self.apply(Inbox())  # evicts what no longer fits
            self.settle()
        except BaseException:  # such as a full disk: the arrays still suit the old budget
            self._set_budget(*before)
            raise
        if self.join.vocabulary.count > budget.slots:  # they are about to be renumbered
            self.monitor.watch_afresh()
        capacity.compact(self.join, self.parts.values())
        self.join.rows.trim_fingerprints()
        self._set_sizes()
        self.apply(Inbox())  # notes what overflowed

    def _set_budget(self, budget: Budget, memory: int) -> None:
        self.budget, self.memory = budget, memory
        self._set_limits()
        self.join.rows.trim_fingerprints()

    def _set_limits(self) -> bool:
        """Returns whether any has changed."""
        join, rows, budget = self.join, self.join.rows, self.budget
        join.spare = budget.spare - (self.spill_bytes if self.spill else 0)
        join.slot_bytes, join.entity_bytes = budget.slot_bytes, budget.entity_bytes
        if self.spill:
            self.spill.memory = self.memory
        limits = [
            (join, "pending_limit", budget.pending),
            (join, "finished_limit", budget.finished),
            (rows, "row_bytes", budget.row_bytes),
            (rows, "block_bytes", budget.block_bytes),
            (rows.fingerprints, "limit", budget.fingerprints),
            (join.vocabulary, "limit", budget.slots),
        ]
        if self.batch.history_slots:
            limits.append((join.history.entities, "limit", budget.entities))
        has_changed = any(getattr(part, name) != limit for part, name, limit in limits)
        for part, name, limit in limits:
            setattr(part, name, limit)
        return has_changed

    def _set_sizes(self) -> None:
        self.scorer.adopt(self.budget.scorer_plan)
        self.learner.adopt(self.budget.learner_plan)
        for part in (*self.parts.values(), self.batch):
            part.resize({"output": self.budget.outputs})
        if self.spill:
            self.spill.outputs = self.budget.outputs
        self._fit_monitor()

    def _fit_monitor(self) -> None:
        self.monitor.fit(room_for_health(self.memory, self.scorer), self.budget.outputs)

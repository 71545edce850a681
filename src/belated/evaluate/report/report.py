"""Watches a replay segment by segment, in bounded memory, and then writes the page."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

from belated.core.errors import ConfigError
from belated.core.files import replacing
from belated.engine.inputs.events import Answers
from belated.engine.model import Model, engine_of
from belated.evaluate.arrival.segment import Segment
from belated.evaluate.report.maturity import Blocks, why_no_figures
from belated.evaluate.report.page import QUESTIONS, render
from belated.evaluate.report.questions import durations
from belated.evaluate.report.questions.amounts import AmountSample, fit_section, interval_section
from belated.evaluate.report.questions.calibration import Calibration, calibration_section
from belated.evaluate.report.questions.cost import DelayCost, cost_section
from belated.evaluate.report.questions.curves import curves_section
from belated.evaluate.report.questions.decisions import decision_sections
from belated.evaluate.report.questions.health import health_section
from belated.evaluate.report.questions.history import history_section
from belated.evaluate.report.questions.importance import importance_section
from belated.evaluate.report.questions.presence import Presence, presence_section
from belated.evaluate.report.questions.ranking import Candidate, rank, ranking_section
from belated.evaluate.report.questions.waits import Waits, waits_section
from belated.evaluate.report.rows import RowReader, Rows
from belated.evaluate.report.scoring import OF_AMOUNTS, OF_CLASSES, Scoring
from belated.evaluate.report.section import Metrics, Section
from belated.evaluate.report.timeline import Timeline
from belated.evaluate.report.wording import counted

_SEGMENTS = 24  # at the least, since `Blocks` is marked only between them
_COST_OF_MEMORY = (
    "This includes the labels that were lost for lack of memory, since no row waits in the second "
    "run. Raise --memory to see the cost of the delay alone."
)
_Fit = TypeVar("_Fit", Calibration, AmountSample)


def report_for(models: Mapping[str, Model], rows: int, title: str) -> "Report":
    return _REPORTS[engine_of(next(iter(models.values()))).task.name](models, rows, title)


class Report(ABC):
    """Call `before` and `after` for each segment in turn, and then `write`.

    The models share their timeout and default label. They are only ever asked to predict.
    """

    def __init__(self, models: Mapping[str, Model], rows: int, title: str) -> None:
        engine = engine_of(next(iter(models.values())))
        self.segment_events = min(max(rows // _SEGMENTS, 32), 1 << 16)
        self._input_rows, self._earlier_rows, self._title = rows, engine.rows, title
        self._reader = RowReader(engine, rows)
        self._models, self._timeline, self._presence = models, Timeline(rows), Presence(rows)

    def before(self, segment: Segment) -> Rows:
        """Take a segment that no model has had yet."""
        rows = self._reader.read(segment)
        self._timeline.add(rows)
        self._presence.add(rows, self._timeline)
        return rows

    def after(self, rows: Rows, answers: Mapping[str, Answers]) -> None:  # noqa: B027
        """Take each model's answers to that segment."""

    def write(
        self,
        path: str | os.PathLike[str],
        metrics: Metrics,
        notes: Sequence[str],
        health: Sequence[Mapping[str, Any]] = (),
        decisions: Mapping[str, Any] = {},
        curves: Mapping[str, Any] | None = None,
    ) -> None:
        """`health` and `decisions` are as in `ReplayResult`, `curves` are the learners' figures by
        threshold, and `notes` are plain sentences about the input."""
        notes = [*notes, *decisions.get("notes", ())]
        if self._earlier_rows:
            earlier = counted(self._earlier_rows, "row")
            resumed = (
                f"The model was resumed: its metrics and counts include {earlier} from before."
            )
            notes = [*notes, resumed]
        own = self._sections(metrics, health)
        sections = {"learner": own["learner"], **decision_sections(decisions, curves), **own}
        page = render(self._title, self._facts(metrics), notes, sections)
        try:
            with replacing(Path(path)) as draft:
                draft.write_bytes(page.encode())
        except OSError as error:
            problem = f"The report cannot be written to {path}: {error.strerror or error}."
            raise ConfigError(f"{problem} Choose another place.") from error

    @abstractmethod
    def _sections(
        self, metrics: Metrics, health: Sequence[Mapping[str, Any]]
    ) -> dict[str, Section]: ...

    def _curves(self, learner: str) -> dict[str, Section]:
        sample = engine_of(self._models[learner]).task.sample()
        return {"curves": curves_section(sample, learner, self._timeline.clock)} if sample else {}

    def _target(self, stats: Mapping[str, Any]) -> str:
        """What is predicted, in a word or two."""
        return str(stats["task"])

    def _facts(self, metrics: Metrics) -> list[str]:
        timeline, stats = self._timeline, next(iter(metrics.values()))["stats"]
        facts = [
            counted(self._input_rows, "row"),
            counted(len(self._presence.features.names), "feature"),
            self._target(stats),
        ]
        if timeline.has_dates:
            facts.append(f"{timeline.date(0)} to {timeline.date(timeline.count)}")
        return facts


class _OfLabels(Report, Generic[_Fit]):
    """For the tasks whose rows each have a loss once their label is known."""

    scoring: ClassVar[Scoring]

    def __init__(self, models: Mapping[str, Model], rows: int, title: str) -> None:
        super().__init__(models, rows, title)
        self._blocks = {name: Blocks(rows, self._earlier_rows) for name in models}
        self._waits = Waits()
        self._costs = {name: DelayCost(its, rows, self.scoring) for name, its in models.items()}
        self._fits: dict[str, _Fit] = {name: self._new_fit() for name in models}

    def before(self, segment: Segment) -> Rows:
        rows = super().before(segment)
        self._waits.add(rows)
        return rows

    def after(self, rows: Rows, answers: Mapping[str, Answers]) -> None:
        for name, its in answers.items():
            blocks = self._blocks[name].of(rows.positions)
            self._blocks[name].mark(engine_of(self._models[name]).rows, self._timeline.count)
            self._fits[name].add(rows, its, blocks)
            self._costs[name].add(rows, its, blocks, self._timeline)

    def _sections(
        self, metrics: Metrics, health: Sequence[Mapping[str, Any]]
    ) -> dict[str, Section]:
        ranked: list[Candidate] = rank(metrics)
        timeline, classes = self._timeline, self._reader.classes
        best = ranked[0].name if ranked else next(iter(metrics))
        scored, mature = metrics[best]["mature"], self._blocks[best].mature(metrics[best])
        for tallies in (self._costs, self._fits):
            for tally in tallies.values():
                tally.keep_blocks(mature)
        fits: dict[str, Section] = self._fit_sections(metrics, best)
        stats = metrics[best]["stats"]
        wait = max(self._waits.slowest(), 0 if stats["default_label"] is None else stats["timeout"])
        # After twice the wait, a new model has half the labels that instant ones would give it.
        cold = 0.0 if self._earlier_rows or not timeline.count else timeline.rows_within(2 * wait)
        sections = {
            "learner": ranking_section(ranked, metrics, timeline),
            "health": health_section(health, len(metrics), timeline),
            "history": history_section(ranked, timeline, self._earlier_rows > 0),
            "waits": waits_section(self._waits, classes, timeline.clock, metrics, best),
            **self._curves(best),
            "cost": cost_section(self._costs, best, scored, self._waits.any_wait, timeline, cold),
            **fits,
            "presence": presence_section(self._presence, timeline, metrics),
            "importance": importance_section(self._models, best, metrics),
        }
        if stats["evicted"] and sections["cost"].body:
            sections["cost"] = replace(sections["cost"], cautions=[_COST_OF_MEMORY])
        if metrics[best]["scored"] and not mature:
            blank = Section(f"It cannot be told: {why_no_figures(metrics[best])}.")
            blanks = ("cost", *fits, "importance", *([] if ranked else ["history"]))
            sections |= dict.fromkeys(blanks, blank)
        return {name: sections[name] for name in QUESTIONS if name in sections}

    @abstractmethod
    def _new_fit(self) -> _Fit:
        """What compares one learner's answers with the truth."""

    @abstractmethod
    def _fit_sections(self, metrics: Metrics, best: str) -> dict[str, Section]: ...


class _OfClasses(_OfLabels[Calibration]):
    scoring = OF_CLASSES

    def _target(self, stats: Mapping[str, Any]) -> str:
        return counted(len(stats["classes"]), "class", "classes")

    def _new_fit(self) -> Calibration:
        return Calibration()

    def _fit_sections(self, metrics: Metrics, best: str) -> dict[str, Section]:
        positive, classes = metrics[best]["positive_class"], self._reader.classes
        return {"calibration": calibration_section(self._fits, best, positive, classes)}


class _OfAmounts(_OfLabels[AmountSample]):
    scoring = OF_AMOUNTS

    def _new_fit(self) -> AmountSample:
        return AmountSample(self._input_rows)

    def _fit_sections(self, metrics: Metrics, best: str) -> dict[str, Section]:
        return {
            "fit": fit_section(self._fits, metrics, best),
            "intervals": interval_section(self._fits, metrics, self._timeline),
        }


class _OfDurations(Report):
    def _sections(
        self, metrics: Metrics, health: Sequence[Mapping[str, Any]]
    ) -> dict[str, Section]:
        best, timeline = durations.best_of(metrics), self._timeline
        # The times of a resumed model's earlier rows are not known, so all go by number.
        history = Timeline(0) if self._earlier_rows else timeline
        return {
            "learner": durations.ranking_section(metrics, best),
            "health": health_section(health, len(metrics), timeline),
            **self._curves(best),
            "history": durations.history_section(metrics, best, history),
            "calibration": durations.calibration_section(metrics, best),
            "presence": presence_section(self._presence, timeline, metrics),
            "importance": importance_section(self._models, best, metrics),
        }


_REPORTS: dict[str, Callable[[Mapping[str, Model], int, str], Report]] = {
    "classification": _OfClasses,
    "regression": _OfAmounts,
    "duration": _OfDurations,
}

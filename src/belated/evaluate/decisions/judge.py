"""Follows a replay, and at its end gives `ReplayResult.decisions` and the predictions' flags."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import polars as pl

from belated.core.arrays import BOOL, F64, I64
from belated.core.errors import shown
from belated.engine.inputs.events import Answers, TimeKind
from belated.engine.model import Model, engine_of
from belated.evaluate.arrival.segment import Segment
from belated.evaluate.decisions.doubts import Doubts
from belated.evaluate.decisions.options import Decisions
from belated.evaluate.decisions.ranking import Places
from belated.evaluate.decisions.scorecard import Scorecard, as_series, compare
from belated.evaluate.decisions.tasks import TASKS, Columns, OfClasses, Truth
from belated.evaluate.external_sort import Spool, TempSpace
from belated.evaluate.reading.carried import MOST_SLICES, Carried
from belated.evaluate.report.rows import RowReader
from belated.io.names import folded
from belated.io.values.cells import blank_out, distinct
from belated.io.values.labels import Labels

_BLOCKS, _SHORTEST_BLOCK, _MARKS = 20, 32, 4096
_FEWEST_ROWS, _FEWEST_RARE = 200, 20  # for a verdict

Annotate = Callable[[str, pl.DataFrame], None]  # takes a learner's name, and columns by "row"


class Judge:
    """Call `add` for each segment in turn, and then `close`."""

    def __init__(
        self,
        asked: Decisions,
        models: Mapping[str, Model],
        labels: Labels,
        carried: Carried,
        rows: int,
        space: TempSpace,
    ) -> None:
        engine = engine_of(next(iter(models.values())))
        self._asked, self._carried, self._rows, self._space = asked, carried, rows, space
        self._task = TASKS[engine.task.name](engine, labels, rows)
        if asked.flags_rows and isinstance(self._task, OfClasses):
            self._task.need_two("--review-budget" if asked.budget else "--cost")
        if asked.baseline is not None:
            name = folded(asked.baseline)
            self._baseline = carried.kept[name], carried.numbers[name]
            self._task.take_baseline(*self._baseline)
        self._reader = RowReader(engine, rows)
        self._spools = {name: Spool(space) for name in models}
        self._slices: dict[str, dict[Any, int]] = {name: {} for name in asked.slices}
        self._clock = engine.now or 0.0  # before the first row
        self._latest = -np.inf
        self._stride, self._marks = rows // _MARKS + 1, [np.zeros(0)]  # the times of some rows
        self._costless = dict.fromkeys(asked.cost._fields if asked.cost else (), 0)
        self._is_cost_hindsight, self._doubts = False, list[str]()
        self.curves: dict[str, dict[str, Any]] = {}  # for the report

    def add(self, segment: Segment, answers: Mapping[str, Answers]) -> None:
        rows, frame = self._reader.read(segment), segment.frame
        if not frame.height:
            return
        times = np.maximum.accumulate(np.maximum(rows.times, self._latest))  # as the models' clock
        if segment.events.time_kind is TimeKind.ROWS:
            times = self._clock + rows.positions + 1
        self._latest = times[-1]
        self._marks.append(times[rows.positions % self._stride == 0])
        facts = {
            "row": segment.rows,
            "position": rows.positions,
            "time": times,
            "weight": rows.weights,
            "opens_row": rows.is_first & ~(rows.waits < 0),
            **self._task.facts(segment, rows, times),
            **self._costs(frame),
            **{f"slice {at}": self._groups(at, frame) for at in range(len(self._slices))},
        }
        if self._task.kind:
            facts["baseline"] = self._task.baseline_of(frame, *self._baseline)
        for name, its in answers.items():
            self._spools[name].add(pl.DataFrame({**facts, **self._task.answers(rows, its)}))

    def close(
        self, metrics: Mapping[str, Mapping[str, Any]], annotate: Annotate | None
    ) -> dict[str, Any]:
        asked, task = self._asked, self._task
        task.close(metrics)
        learners = {name: self._judge(name, annotate) for name in self._spools}
        baseline = None
        if task.kind:
            figures = next(iter(learners.values()))["baseline"]
            judged_by = [key for key in task.judged_by[task.kind] if key in figures]
            baseline = {"column": asked.baseline, "kind": task.kind, "judged_by": judged_by}
        return {
            "positive_class": task.positive,
            "baseline": baseline,
            "review_budget": asked.budget.text if asked.budget else None,
            "cost": asked.cost._asdict() if asked.cost else None,
            "learners": learners,
            "notes": self._notes(learners),
        }

    def _costs(self, frame: pl.DataFrame) -> dict[str, F64]:
        costs = {}
        for part, given in self._asked.cost._asdict().items() if self._asked.cost else ():
            is_column = isinstance(given, str)
            cost = self._carried.numbers[folded(given)].of(frame) if is_column else given
            self._costless[part] += int(np.count_nonzero(~np.greater_equal(cost, 0)))
            costs[part] = np.fmin(np.fmax(cost, np.zeros(frame.height)), 1e100)
        return costs

    def _groups(self, at: int, frame: pl.DataFrame) -> I64:
        """Group 0 has all rows, and then each slice has room for its values and for none."""
        name = self._asked.slices[at]
        values, places = distinct(self._carried.kept[folded(name)].of(frame))
        groups, first = self._slices[name], 1 + at * (MOST_SLICES + 1)
        return np.array([groups.setdefault(it, first + len(groups)) for it in values])[places]

    def _judge(self, name: str, annotate: Annotate | None) -> dict[str, Any]:
        task, marks = self._task, np.concatenate(self._marks)
        reach = max(int(marks.searchsorted(task.until, "right")) * self._stride, 1)  # positions
        blocks = min(max(reach // _SHORTEST_BLOCK, 1), _BLOCKS)
        shape = 1 + len(self._slices) * (MOST_SLICES + 1), blocks
        sides = {"model": task.model} | ({"baseline": task.baseline} if task.kind else {})
        cards = {it: Scorecard(self._asked, task, shape, self._rows, self._space) for it in sides}
        counted, positives, lacking = np.zeros(shape), np.zeros(shape[0]), 0
        priced = np.zeros(2)  # the negatives and the positives for which a miss costs anything
        column = self._asked.baseline
        doubts = None if column is None else Doubts(column, self._baseline[1], task, self._rows)
        for frame in self._spools[name].drain():
            rows = {column.name: column.to_numpy() for column in frame}
            truth = task.truth(rows)
            answers = {side: answer(rows, truth) for side, answer in sides.items()}
            is_mature = truth.is_mature & answers["model"].is_given
            counts = is_mature & answers.get("baseline", answers["model"]).is_given
            slices = [rows[f"slice {at}"] for at in range(len(self._slices))]
            groups = np.array([np.zeros(counts.size, np.int64), *slices])[:, counts]
            places = Places(
                groups, np.minimum(rows["position"][counts] * blocks // reach, blocks - 1)
            )
            columns = _truth_columns(rows, truth, is_mature)
            for side, answer in answers.items():
                # While one class is known, its chance is 1, which says nothing of later scores.
                tells = (
                    rows["known"] > 1 if side == "model" and "known" in rows else answer.is_given
                )
                flags = cards[side].flag(rows, answer, tells)
                cards[side].add(rows, truth, answer, flags, places, counts)
                if side == "baseline":
                    columns["baseline"] = task.baseline_column(rows["baseline"])
                columns |= as_series(flags, "baseline_" if side == "baseline" else "")
            if doubts:
                doubts.add(rows, truth, answers["baseline"], counts)
            if annotate:
                annotate(name, pl.DataFrame(columns))
            is_positive = truth.value[counts] > 0
            np.add.at(counted, places, 1)
            positives += np.bincount(groups[:, is_positive].ravel(), minlength=shape[0])
            lacking += int(is_mature.sum() - counts.sum())
            if self._asked.cost:
                priced += np.bincount(is_positive, rows["missed"][counts] > 0, 2)
        self._is_cost_hindsight |= priced[0] == 0 < priced[1] < counted[0].sum()
        self._doubts = [*doubts.notes()] if doubts else []
        for card in cards.values():
            card.ranking.close(task.has_positives)
        self.curves[name] = {side: card.ranking.curve() for side, card in cards.items()}

        def line(group: int) -> dict[str, Any]:
            return self._line(cards, group, counted[group], int(positives[group]))

        by_slice = {}
        for column, values in self._slices.items():
            lines = [{"value": _as_json(value), **line(group)} for value, group in values.items()]
            by_slice[column] = sorted(lines, key=lambda it: (-it["rows"], str(it["value"])))
        whole = line(0) | ({"rows_without_baseline": lacking} if task.kind else {})
        if thresholds := cards["model"].thresholds:
            whole["threshold"] = thresholds.present()
        return whole | {"slices": by_slice}

    def _line(
        self, cards: Mapping[str, Scorecard], group: int, by_block: F64, positives: int
    ) -> dict[str, Any]:
        task, rows = self._task, round(by_block.sum())
        figures = {side: card.figures(group) for side, card in cards.items()}
        line: dict[str, Any] = {
            "rows": rows,
            "positives": positives if task.has_positives else None,
        }
        line |= {side: {key: it.value for key, it in its.items()} for side, its in figures.items()}
        if task.kind:
            line |= compare(
                figures["model"], figures["baseline"], by_block, task.judged_by[task.kind]
            )
            rare = min(positives, rows - positives) if task.has_positives else rows
            if rows < _FEWEST_ROWS or rare < _FEWEST_RARE:
                line["verdict"] = "too_early"
            elif cards["baseline"].is_reversed:
                line["verdict"] = "reversed"
        return line

    def _notes(self, learners: Mapping[str, Any]) -> list[str]:
        asked, notes = self._asked, []
        if any(its.get("verdict") == "reversed" for its in learners.values()):
            meant = f"higher for {shown(self._task.positive)}, the positive class"
            if self._task.positive is None:
                meant = "a duration, or the chance of an end within the first horizon"
            notes.append(
                f"The baseline {shown(asked.baseline)} ranks the rows backwards, so no comparison "
                f"with it is fair. It is taken to be {meant}: turn it round if it is not."
            )
        else:
            notes += self._doubts
        for part, count in self._costless.items():
            if count:
                notes.append(
                    f"The cost {shown(getattr(asked.cost, part))} is missing or negative in "
                    f"{count:,} of {self._rows:,} rows. It counts as 0 there."
                )
        if self._is_cost_hindsight:
            notes.append(
                "Only the positives have a cost for a miss, so flagging by cost uses the label, "
                "and its figures flatter. Give a column that is known when the row comes."
            )
        if asked.budget and any(
            it["rows"] and not it["model"]["flagged"] for it in learners.values()
        ):
            notes.append(
                f"No mature row was flagged at the budget {shown(asked.budget.text)}: there were "
                "too few rows for so small a share, or their scores tied. Try a larger one."
            )
        return notes


def _truth_columns(rows: Columns, truth: Truth, is_mature: BOOL) -> dict[str, Any]:
    return {
        "row": rows["row"],
        "mature": is_mature,
        "scored_as": blank_out(truth.scored_as, pl.Series(~is_mature)),
        "weight": np.where(is_mature, truth.weight, 0.0),
    }


def _as_json(value: object) -> object:
    is_plain = isinstance(value, str | int | None) or (type(value) is float and np.isfinite(value))
    return value if is_plain else str(value)

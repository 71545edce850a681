"""The answers of a replay, gathered as they come and given back in file order."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
import polars as pl

from belated.core.arrays import F64
from belated.core.label import Label
from belated.engine.inputs.events import Answers
from belated.engine.inputs.questions import Questions
from belated.engine.inputs.tables import class_column, likeliest, number_columns
from belated.engine.model import Model
from belated.evaluate.arrival.segment import Segment
from belated.evaluate.external_sort import Cursor, Sorter, TempSpace
from belated.evaluate.reading.carried import Kept

_CODES = {"prediction": pl.Int16, "outcome": pl.Int16}
# For each task, the columns of numbers that say how a row turned out.
_TRUTHS: dict[str, dict[str, Callable[[Segment], F64]]] = {
    "classification": {},
    "regression": {"label": Segment.amounts},
    "duration": {"duration": Segment.durations},
}
# The names that the predictions may have of their own, and those that polars takes for patterns.
_TAKEN = re.compile(
    r"row|learner|prediction|label|duration|value|(p|q|within)_.*|mature|scored_as|weight|baseline"
    r"|(baseline_)?(threshold|flagged|flagged_by_cost)|\*|\^.*\$|",
    re.DOTALL,
)


class Predictions:
    def __init__(
        self,
        models: Mapping[str, Model],
        classes: Sequence[Label],
        questions: Questions,
        kept: Sequence[Kept],
        space: TempSpace,
    ) -> None:
        """`classes` are those of the input, by which segments give their outcomes."""
        known = chain.from_iterable(model.classes for model in models.values())
        self._classes = list(dict.fromkeys([*classes, *known])) if questions.has_classes else []
        self._shares = [f"p_{label}" for label in sorted(self._classes)]
        self._codes = _CODES if questions.has_classes else {}
        self._truths = _TRUTHS[questions.task]
        self._numbers = [*self._truths, *self._shares, *questions.columns(sorted(self._classes))]
        self._by_row = {name: Sorter(space, "row") for name in models}
        self._kept: dict[str, Kept] = {}
        for column in kept:
            name = column.name
            while _TAKEN.fullmatch(name) or name in self._kept:
                name = f"input_{name}"
            self._kept[name] = column
        self._annotations = {name: Sorter(space, "row") for name in models}
        self._blank = pl.DataFrame()  # the annotations' columns, with no rows

    def add(self, segment: Segment, answers: Mapping[str, Answers]) -> None:
        kept = self._kept_of(segment.frame)
        truths = {
            name: pl.Series(of(segment), nan_to_null=True) for name, of in self._truths.items()
        }
        for name, its in answers.items():
            head = self._of_classes(segment, its) if self._codes else truths
            columns = {"row": segment.rows, **head, **number_columns(its, sorted(self._classes))}
            self._by_row[name].add(pl.DataFrame(columns).with_columns(kept))

    def annotate(self, learner: str, frame: pl.DataFrame) -> None:
        """Take more columns by "row". Every row that was added must get them."""
        self._annotations[learner].add(frame)
        self._blank = frame.drop("row").clear()

    def add_absent(self, frames: Iterable[pl.DataFrame]) -> None:
        """Take the "row", "outcome" and any "amount" of those whose features never came."""
        no_numbers = dict.fromkeys(self._numbers, pl.lit(None, pl.Float64))
        for frame in frames:
            lines = frame.with_columns(prediction=pl.lit(-1, pl.Int16)).select("row", *self._codes)
            truth = {"label": frame["amount"].fill_nan(None)} if "amount" in frame else {}
            for sorter in self._by_row.values():
                sorter.add(lines.with_columns(**no_numbers | truth).hstack(self._kept_of(frame)))
            for sorter in self._annotations.values() if self._blank.width else ():
                blank = self._blank.clear(frame.height).with_columns(mature=False, weight=0.0)
                sorter.add(frame.select("row").hstack(blank))

    def drain(self) -> Iterator[pl.DataFrame]:
        """The lines, learner by learner, after a frame that has only their columns."""
        schema = {"row": pl.Int64, **self._codes, **dict.fromkeys(self._numbers, pl.Float64)}
        empty = pl.DataFrame(schema=schema)
        yield self._lines("", empty.hstack(self._kept_of(empty))).hstack(self._blank)
        for name, sorter in self._by_row.items():
            annotations = Cursor(self._annotations[name].drain())
            for frame in sorter.drain():
                lines = self._lines(name, frame)
                if self._blank.width:
                    lines = lines.hstack(annotations.take(frame.height).drop("row"))
                yield lines

    def _kept_of(self, frame: pl.DataFrame) -> list[pl.Series]:
        return [its.of(frame).alias(f"kept {at}") for at, its in enumerate(self._kept.values())]

    def _of_classes(self, segment: Segment, answers: Answers) -> dict[str, Any]:
        by_class = np.ascontiguousarray(answers.proba.T)
        codes = np.array([*map(self._classes.index, answers.classes), -1], np.int16)
        return {
            "prediction": codes[likeliest(by_class)],
            "outcome": segment.outcomes.astype(np.int16),
            **dict.fromkeys(self._shares, np.zeros(segment.rows.size)),
            **{f"p_{label}": p for label, p in zip(answers.classes, by_class, strict=True)},
        }

    def _lines(self, learner: str, frame: pl.DataFrame) -> pl.DataFrame:
        classes = {
            title: class_column(self._classes, frame[name].to_numpy())
            for title, name in zip(("prediction", "label"), self._codes, strict=False)
        }
        named = frame.select("row", learner=pl.lit(learner), **classes)
        kept = [frame[f"kept {at}"].alias(name) for at, name in enumerate(self._kept)]
        return named.hstack(frame.select(self._numbers)).hstack(kept)

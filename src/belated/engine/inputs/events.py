"""Events as columns: the form in which replay hands a stream to a model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from typing import Self

import numpy as np

from belated.core.arrays import BOOL, F64, I16, I64, U64
from belated.core.label import Label
from belated.engine.inputs.labels import CENSORED, Censored
from belated.engine.inputs.questions import Prediction, Questions, prediction_of


class TimeKind(Enum):
    """What a model's clock is set by. The values complete "the times so far are ..."."""

    ROWS = "absent"
    NUMBER = "numbers"
    NAIVE = "datetimes without a zone"
    AWARE = "datetimes with a zone"


@dataclass(frozen=True)
class FeatureTable:
    """Rows of features, column by column.

    A column holds numbers, or the `hashes.text_code` of categories; NaN and the infinities are
    missing. A feature with both kinds is two columns of one name, never both set in one row.
    """

    names: Sequence[str]
    is_text: BOOL  # (columns,)
    values: F64  # (columns, rows), C-contiguous
    categories: Sequence[str] = ()  # the text behind every code, for learners that read it


@dataclass(frozen=True)
class Events:
    """Feature and label events in the order of their arrival."""

    is_label: BOOL  # (events,)
    id_hashes: U64  # (events,) the row's id, through one of the functions in `hashes`
    times: F64  # (events,) finite; seconds since 1970 for datetimes; ignored with TimeKind.ROWS
    sources: I64  # (events,) a row of `table`, or for a label event an index into `labels`
    time_kind: TimeKind
    table: FeatureTable
    # Those that no event uses stay unknown. Amounts that have passed `plain_amount`'s check may
    # come as a writable array, in which NaN censors.
    labels: Sequence[Label | float | Censored | None] | F64
    weights: F64 | None = None  # by row of `table`, as `weights.read_weight` gives them
    has_raw_labels: bool = False  # for the model's schema to read; a replay has read its own

    def first_uses(self, label_events: I64) -> dict[int, int]:
        """For each of `labels` that is still to be read, its first event, in their order."""
        if isinstance(self.labels, np.ndarray):
            return {}
        first = np.full(len(self.labels), self.sources.size)
        first[self.sources[label_events][::-1]] = label_events[::-1]  # the last write wins
        used = (at for at in np.argsort(first).tolist() if first[at] < self.sources.size)
        return {at: first[at] for at in used if self.labels[at] is not CENSORED}

    def take(self, chosen: slice | I64) -> Self:
        """Some of the events, over the same table."""
        return replace(
            self,
            is_label=self.is_label[chosen],
            id_hashes=self.id_hashes[chosen],
            times=self.times[chosen],
            sources=self.sources[chosen],
        )


@dataclass(frozen=True)
class Answers:
    """One line for each feature event, in order."""

    classes: list[Label]  # the model's classes after the last event, in order of appearance
    proba: F64  # (feature events, classes); 0 for a class not yet known. Or the mean
    known: I16 | None = None  # how many of `classes` each line covers
    questions: Questions = Questions()  # noqa: RUF009 (it is frozen)
    # Unless the questions are plain.
    within: F64 | None = None  # (feature events, horizons, outputs)
    quantiles: F64 | None = None  # (feature events, levels)

    def predictions(self) -> Iterator[Prediction]:
        """What single calls would have returned."""
        assert self.known is not None
        lines = zip(self.proba.tolist(), self.known.tolist(), strict=True)
        classes, chances = self.classes, (proba[:known] for proba, known in lines)
        if self.within is None or self.quantiles is None:
            return (prediction_of(classes, proba) for proba in chances)
        parts = zip(chances, self.within.tolist(), self.quantiles.tolist(), strict=True)
        return (self.questions.prediction(classes, *its) for its in parts)

    def numbers(self, classes: Sequence[Label]) -> dict[str, F64]:
        """The columns after those of the classes, for a table that has these. NaN is unknown."""
        questions, within, quantiles = self.questions, self.within, self.quantiles
        if within is None or quantiles is None:
            return {}
        if questions.has_classes:
            places = {label: at for at, label in enumerate(self.classes)}
            columns = [
                its[:, places[label]] if label in places else np.zeros(len(its))
                for its in within.transpose(1, 0, 2)
                for label in classes
            ]
        elif questions.timing.has_amounts:
            lacking = np.full(len(quantiles), np.nan)
            given = quantiles.T if questions.has_quantiles else [lacking] * len(questions.quantiles)
            columns = [self.proba[:, 0], *given]
        else:
            asked = map(questions.timing.levels.index, (0.5, *questions.quantiles))
            columns = [*quantiles.T[[*asked]], *within[:, :, 0].T]
        return dict(zip(questions.columns(classes), columns, strict=True))

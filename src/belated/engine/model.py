"""The public face of the engine."""

import os
from collections.abc import Iterable, Mapping
from contextlib import closing
from datetime import date, timedelta
from functools import partial
from typing import IO, TYPE_CHECKING, Any

import numpy as np

from belated.core.label import Label
from belated.core.spec import LearnerSpec
from belated.engine.engine import Engine
from belated.engine.explain import api
from belated.engine.inputs.labels import CENSORED
from belated.engine.inputs.questions import Prediction
from belated.engine.saving import from_snapshot, to_snapshot, whole_snapshot
from belated.engine.settings import Settings, SpillSettings, StreamSpec
from belated.engine.snapshot import container
from belated.engine.spill.folder import Folder

if TYPE_CHECKING:
    import polars as pl

    from belated.engine.inputs.frames import FrameReader

# Pickles name `Model` and `Prediction` by this module.
__all__ = ["Horizons", "Model", "Prediction", "Time", "engine_of", "load", "model_of", "read_model"]

Time = float | date | np.datetime64
Horizons = float | str | timedelta | Iterable[float | str | timedelta]


class Model:
    """A model that answers each row at once, and learns when its label comes.

    >>> model = Model()
    >>> model.observe("tx-1", {"amount": 42.0, "country": "DE"})
    Prediction(label=None, proba={})
    >>> model.label("tx-1", "ok")
    >>> model.predict({"amount": 7.5}).label
    'ok'

    Args:
        learner: A name ("lach"), a name with options ("lach:step=0.1") or an object from
            `belated.learners`; or a River or scikit-learn estimator.
        memory: The budget for all that the model holds, in bytes or as text ("256MB").
        timeout: How long a row waits for its other half: clock units, a timedelta or text ("30d").
        default_label: The label of a row that times out. Without one, the row is dropped.
        seed: For learners that draw random numbers.
        classes: All the classes. They are known from the start, and any other label is refused.
        categorical: The features that are codes: 7995, 7995.0 and "7995" are one category.
        text: The features that are free text, such as titles. Each becomes the set of its words.
        entities: The ids whose history is kept, such as ["card", "terminal", "card+terminal"].
        task: "classification", "regression" for a number, or "duration" for the time until a row
            ends.
        within: Horizons, such as ["1h", "7d"]. An answer then has the chance that the row ends
            within each, or with classes, that it is reported as each class by then.
        quantiles: The levels of a number's or a duration's quantiles. Default: 0.1, 0.5 and 0.9.
        offset: The feature that holds another model's answer, to start from: its probability of
            the positive class, or its amount. Give the two `classes` too, the positive one last:
            no answer can name a class that has not come yet.
        spill: A folder for the pending rows that do not fit in memory. Without one, a sample of
            them is kept.
        spill_limit: The most that they may take there. Default: 100GB.

    Methods may be called from several threads. One that raises a `BelatedError` has changed
    nothing, unless it was a wrapped estimator or the spill folder that failed.
    """

    def __init__(
        self,
        learner: str | LearnerSpec | object = "auto",
        memory: int | str = "256MB",
        timeout: float | str | timedelta | None = None,
        default_label: Label | float | None = None,
        seed: int = 0,
        *,
        classes: Iterable[Label] | None = None,
        categorical: str | Iterable[str] | None = None,
        text: str | Iterable[str] | None = None,
        entities: str | Iterable[str] | None = None,
        task: str = "classification",
        within: Horizons | None = None,
        quantiles: Iterable[float] | None = None,
        offset: str | None = None,
        spill: str | os.PathLike[str] | None = None,
        spill_limit: int | str | None = None,
    ) -> None:
        stream = StreamSpec.asked(locals())
        self._engine = Engine(
            Settings.parse(
                learner, memory, timeout, default_label, seed, classes, spill, spill_limit, **stream
            )
        )

    @property
    def learner(self) -> str:
        """The learner's name, with the options that differ from their defaults."""
        return str(self._engine.settings.learner)

    @property
    def classes(self) -> list[Label]:
        """The classes known so far: as declared, or else in order of appearance."""
        return list(self._engine.task.classes)

    def observe(
        self,
        id: str | int,
        features: Mapping[str, Any],
        time: Time | None = None,
        *,
        weight: float | None = None,
    ) -> Prediction:
        """Predict a row, and keep it until its label comes.

        More features for a pending id merge into its row. A call that changes no value is a
        repeat, and gets the stored answer. `weight` is how much the row counts, in learning and in
        the metrics: 1 unless given, and with 0 the row is answered but not learned.
        """
        return self._engine.observe(id, features, time, weight)

    def label(self, id: str | int, label: Label | float | None, time: Time | None = None) -> None:
        """Give a row's label, after its features or before them. A different one corrects it.

        For a regression it is a number. For a duration it is None, and `time` is the row's end.
        """
        self._engine.label(id, label, time)

    def censor(self, id: str | int, time: Time | None = None) -> None:
        """Say that a row's label will never be known, as for a payment that was blocked.

        The row takes no default label, and its silence is no longer evidence. A real label that
        it has already stands.
        """
        self._engine.censor(id, time)

    def predict(self, features: Mapping[str, Any]) -> Prediction:
        """Predict without keeping the row or changing the model."""
        return self._engine.predict(features)

    def predict_pending(self, id: str | int, time: Time | None = None) -> Prediction | None:
        """A row's present chances, given how long it has waited; None unless it awaits its label.

        It is as of `time`, or else of the model's clock, and changes nothing. Horizons and
        durations still count from when the row opened.
        """
        return self._engine.predict_pending(id, time)

    def explain(
        self, features: Mapping[str, Any], top: int | None = 5, *, of: Label | float | None = None
    ) -> list[tuple[str, float]]:
        """Why `predict` answers as it does: (name, contribution), the largest in size first.

        All of them, which `top=None` gives, sum to this row's score less a typical row's. The score
        is the log odds of the positive class, or among more than two, of the predicted one. For a
        regression it is the mean; for a duration, the log odds of ending within the first horizon,
        or without one the median. `of` names another class or horizon, or "value" for the median.
        The list is empty until labels have come. It changes nothing.
        """
        return api.explain(self._engine, features, top, of).reasons

    def explain_pending(
        self, id: str | int, top: int | None = 5, *, of: Label | float | None = None
    ) -> list[tuple[str, float]] | None:
        """`explain` a row with the history that it had then; None unless it awaits its label."""
        found = api.explain_pending(self._engine, id, top, of)
        return None if found is None else found.reasons

    def observe_many(
        self, table: Any, *, id: str = "id", time: str | None = None, weight: str | None = None
    ) -> "pl.DataFrame":
        """`observe` each row of a polars, pandas or Arrow table in turn, or on bad input none.

        `id`, `time` and `weight` name columns, and all others are features. Returns a polars
        frame of `id`, `prediction` and `p_<class>`, or of `id`, `value` and `q_<level>`.
        """
        reader = self._reader(table)
        events = reader.observations(id, time, weight)
        answers = self._engine.apply(events)
        if codes := {*reader.codes}.intersection(events.table.names):
            self._engine.adopt(self._engine.schema.declaring(sorted(codes)))
        return reader.answered(answers, id)

    def label_many(
        self, table: Any, *, id: str = "id", label: str = "label", time: str | None = None
    ) -> None:
        """`label` each row of a table in turn, or on bad input none. Other columns play no part."""
        reader, timing = self._reader(table), self._engine.questions.timing
        read = reader.amounts if timing.has_amounts else reader.labels
        self._engine.apply(
            reader.alike(id, None, time) if timing.is_duration else read(id, label, time)
        )

    def censor_many(self, table: Any, *, id: str = "id", time: str | None = None) -> None:
        """`censor` each row of a table in turn, or on bad input none. Other columns are unused."""
        self._engine.apply(self._reader(table).alike(id, CENSORED, time))

    def predict_many(self, table: Any) -> "pl.DataFrame":
        """`predict` each row of a table, as a polars frame with the columns of `observe_many`."""
        reader = self._reader(table)
        return reader.answered(self._engine.predict_table(reader.features()), None)

    def advance(self, time: Time) -> None:
        """Move the clock to `time`, however far, so that time-outs fire on a quiet stream."""
        self._engine.advance(time)

    def resize(self, memory: int | str) -> None:
        """Raise or lower the budget, keeping as much as fits."""
        self._engine.resize(memory)

    def stats(self, review_budget: str | float | None = None) -> dict[str, Any]:
        """Counts, memory use and metrics, as a plain dict that JSON can hold.

        Args:
            review_budget: One more for its "thresholds", such as `"3%"` or `"200/d"`.
        """
        return self._engine.stats(review_budget)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write everything the model holds. A crash leaves any earlier file as it was."""
        with closing(whole_snapshot(self._engine)) as pieces:
            container.write(path, pieces)

    def _reader(self, table: Any) -> "FrameReader":
        from belated.engine.inputs.frames import FrameReader  # single events do not need polars

        return FrameReader(table, self._engine.schema, lambda: self._engine.names_by_kind()[0])

    def __getstate__(self) -> bytes:
        return to_snapshot(self._engine)

    def __setstate__(self, state: bytes) -> None:
        self._engine = from_snapshot(state, "The pickled model")

    def __repr__(self) -> str:
        rows, asked = self._engine.rows, self._engine.questions
        outcome = f"{len(self.classes)} classes" if asked.has_classes else asked.task
        return f"<belated.Model {self.learner}: {rows:,} rows, {outcome}>"


def load(
    path: str | os.PathLike[str],
    *,
    spill: str | os.PathLike[str] | None = None,
    spill_limit: int | str | None = None,
) -> Model:
    """Open a model written by `Model.save`.

    Its spilled rows are unpacked into `spill`. By default that is the folder that it was saved
    with, or if that is gone or in use, a temporary one. Its `spill_limit` stays, unless given.

    Load only files that you trust. Nothing in one is run or unpickled, and its shapes, counts and
    positions are checked. But compiled code checks no index, and a forged file whose values are
    each in range may still lead it out of bounds.
    """
    with container.opened(path) as file:
        return read_model(file, str(path), spill, spill_limit)


def read_model(snapshot: bytes | IO[bytes], source: str, spill: Any, spill_limit: Any) -> Model:
    on_disk = SpillSettings.parse(spill, spill_limit)
    claim = partial(Folder.claim, on_disk.folder) if on_disk else None
    engine = from_snapshot(snapshot, source, folder=claim)
    if on_disk and (spill_limit is not None or not engine.settings.spill):
        engine.spill_to(on_disk)
    return model_of(engine)


def engine_of(model: Model) -> Engine:
    """How the rest of the package reaches a model: a method would be public."""
    return model._engine


def model_of(engine: Engine) -> Model:
    model = Model.__new__(Model)
    model._engine = engine
    return model

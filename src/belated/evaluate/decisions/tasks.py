"""For each task: what is kept of a row, when it counts, and how it scores an answer."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, ClassVar, NamedTuple

import numpy as np
import polars as pl

from belated.core.arrays import BOOL, F64, I64
from belated.core.errors import ConfigError, InputError, shown
from belated.core.label import Label
from belated.engine.engine import Engine
from belated.engine.inputs.events import Answers
from belated.engine.inputs.tables import class_column
from belated.engine.metrics.figures import kind_of
from belated.engine.metrics.scores import FLOOR
from belated.engine.metrics.survival import known_weights
from belated.evaluate.arrival.segment import Segment
from belated.evaluate.decisions.ranking import SAMPLED, as_outcomes
from belated.evaluate.reading.carried import Kept, Numbers
from belated.evaluate.report.rows import Rows, class_probabilities
from belated.io.values.cells import MISSING
from belated.io.values.labels import Labels, as_label

Columns = Mapping[str, Any]  # arrays, for some rows in the order of their arrival


class Truth(NamedTuple):
    is_mature: BOOL
    scored_as: pl.Series
    value: F64  # 1 for a positive and 0 for a negative; or the amount
    weight: F64
    lasted: tuple[F64, BOOL] | None = None  # a duration so far, and whether it has ended


class Answer(NamedTuple):
    """Of the model, or of the baseline."""

    is_given: BOOL
    losses: dict[str, F64]
    score: F64 | None = None  # higher for the rows to flag first
    is_chance: bool = False
    flags: BOOL | None = None  # of one that only names a class
    picks: BOOL | None = None  # beside such a one: whether it names the positive class


class Task(ABC):
    # For each kind of baseline, the figures that it is judged by, the main one first.
    judged_by: ClassVar[Mapping[str, tuple[str, ...]]]
    positive: Label | None = None
    has_positives = False  # whether a row's outcome is a yes or a no
    kind: str | None = None  # of the baseline

    def __init__(self, engine: Engine, labels: Labels, rows: int) -> None:
        self._engine = engine
        self._timeout = engine.settings.timeout.amount if engine.settings.timeout else np.inf
        self.until = -np.inf  # the time of the last mature row

    def take_baseline(self, kept: Kept, numbers: Numbers) -> None:
        """Find out its kind, from the whole of its column."""
        if numbers.word:
            raise numbers.word.error(f"is no number. {self._baseline_remedy()}")
        if numbers.low > numbers.high:
            raise InputError(f"The column {shown(kept.name)} is empty. {self._baseline_remedy()}")
        self.kind = self._kind_of(numbers)

    def baseline_of(self, frame: pl.DataFrame, kept: Kept, numbers: Numbers) -> F64:
        return numbers.of(frame)

    def baseline_column(self, given: F64) -> pl.Series:
        return pl.Series(given, nan_to_null=True)

    def close(self, metrics: Mapping[str, Mapping[str, Any]]) -> None:
        """After the last event. All learners are judged on the rows that are mature for each."""
        # With one class, any answer would look perfect.
        ends: list[Any] = [
            it["mature_until"] if it.get("only_class") is None else None for it in metrics.values()
        ]
        if None not in ends:
            self.until = min(ends) + 4 * np.spacing(abs(min(ends)))  # it is a rounded difference

    def facts(self, segment: Segment, rows: Rows, times: F64) -> Columns:
        target = rows.targets if rows.amounts is None else rows.amounts
        return {"target": target, "is_scored": rows.is_scored, "wait": rows.waits}

    @abstractmethod
    def answers(self, rows: Rows, answers: Answers) -> Columns: ...

    @abstractmethod
    def truth(self, rows: Columns) -> Truth: ...

    @abstractmethod
    def model(self, rows: Columns, truth: Truth) -> Answer: ...

    @abstractmethod
    def baseline(self, rows: Columns, truth: Truth) -> Answer: ...

    @abstractmethod
    def _kind_of(self, numbers: Numbers) -> str: ...

    @abstractmethod
    def _baseline_remedy(self) -> str: ...

    def _have_timed_out(self, times: F64 | float) -> Any:
        return (self._engine.now or 0.0) - times > self._timeout

    def _are_mature(self, rows: Columns) -> BOOL:
        """A row that has neither its label nor the default yet may still get either."""
        is_settled = ~np.isnan(rows["wait"]) | self._have_timed_out(rows["time"])
        are_mature: BOOL = rows["is_scored"] & is_settled & (rows["time"] <= self.until)
        return are_mature


class OfClasses(Task):
    judged_by: ClassVar = {
        "probability": ("log_loss", "auc"),
        "score": ("auc",),
        "class": ("accuracy", "sensitivity"),  # naming no positive at all is often accurate
    }

    def __init__(self, engine: Engine, labels: Labels, rows: int) -> None:
        super().__init__(engine, labels, rows)
        counts: dict[Any, float] = dict.fromkeys(engine.task.classes, 0.0)
        counts |= dict(zip(labels.classes, labels.counts.tolist(), strict=False))
        if (default := engine.settings.default_label) in counts:
            counts[default] += labels.counts[-1]
        self._classes, sizes = [*counts], np.array([*counts.values()], float)
        self._numbers = {label: at for at, label in enumerate(self._classes)}
        self._pair = kind_of(self._classes, sizes, sizes, bool(engine.settings.classes)).pair or []
        self.has_positives = bool(self._pair)
        self._names_classes = False  # the baseline, or else it has numbers
        self._side = 1  # the positive's place in the pair, once that is known

    def need_two(self, flag: str) -> None:
        if not self._pair:
            raise ConfigError(
                f"{flag} needs two classes, of which one is flagged, and the labels have "
                f"{shown(self._classes)}. Reduce more to two. If one stays silent, name it with "
                "--default-label and set --timeout."
            )

    def take_baseline(self, kept: Kept, numbers: Numbers) -> None:
        others = (cell for it, cell in kept.distinct.items() if self._number_of(it) is None)
        stray = next((it for it in others if it.text.strip().lower() not in MISSING), None)
        if stray is None and any(self._number_of(it) is not None for it in kept.distinct):
            self.kind, self._names_classes = "class", True
        elif stray and (numbers.low > numbers.high or not self._pair):
            raise stray.error(f"is not one of the classes. {self._baseline_remedy()}")
        else:
            super().take_baseline(kept, numbers)

    def baseline_of(self, frame: pl.DataFrame, kept: Kept, numbers: Numbers) -> F64:
        if not self._names_classes:
            return numbers.of(frame)
        values = kept.of(frame)
        found = {it: self._number_of(it) for it in values.drop_nulls().unique()}
        return values.replace_strict(found, default=None, return_dtype=pl.Float64).to_numpy()

    def baseline_column(self, given: F64) -> pl.Series:
        if self.kind != "class":
            return super().baseline_column(given)
        return class_column(self._classes, self._named(given))

    def close(self, metrics: Mapping[str, Mapping[str, Any]]) -> None:
        super().close(metrics)
        if self._pair:
            found = next(iter(metrics.values()))["positive_class"]
            self._side = int(found != self._classes[self._pair[0]])
            self.positive = self._classes[self._pair[self._side]]

    def facts(self, segment: Segment, rows: Rows, times: F64) -> Columns:
        numbers = np.array([*(self._numbers[it] for it in rows.classes), -1])
        return {**super().facts(segment, rows, times), "target": numbers[rows.targets]}

    def answers(self, rows: Rows, answers: Answers) -> Columns:
        numbers = np.array([*(self._numbers[it] for it in answers.classes), -1])
        pair = (np.full(rows.times.size, at) for at in self._pair)
        chances = [class_probabilities(answers, self._classes, it) for it in pair]
        return {
            "known": answers.known,
            "pick": numbers[answers.proba.argmax(1) if answers.classes else rows.targets * 0],
            "of_truth": class_probabilities(answers, rows.classes, rows.targets),
            "squares": (answers.proba**2).sum(1),
            **{f"chance_{side}": its for side, its in enumerate(chances)},
        }

    def truth(self, rows: Columns) -> Truth:
        is_positive = rows["target"] == (self._pair[self._side] if self._pair else -1)
        scored_as = class_column(self._classes, rows["target"])
        return Truth(self._are_mature(rows), scored_as, is_positive * 1.0, rows["weight"])

    def model(self, rows: Columns, truth: Truth) -> Answer:
        losses = {
            "log_loss": _log_loss(rows["of_truth"]),
            "accuracy": (rows["pick"] == rows["target"]) * 1.0,
            "brier": (rows["squares"] - 2 * rows["of_truth"] + 1) / (2 if self._pair else 1),
        }
        score = rows[f"chance_{self._side}"] if self._pair else None
        is_wanted = self._pair and self.kind == "class"
        picks = rows["pick"] == self._pair[self._side] if is_wanted else None
        return Answer(rows["known"] > 0, losses, score, is_chance=True, picks=picks)

    def baseline(self, rows: Columns, truth: Truth) -> Answer:
        given, is_given = rows["baseline"], ~np.isnan(rows["baseline"])
        if self.kind == "score":
            return Answer(is_given, {}, given)
        if self.kind == "class":
            picks = self._named(given)
            flags = picks == self._pair[self._side] if self._pair else None
            losses = {"accuracy": (picks == rows["target"]) * 1.0}
            return Answer(is_given, losses, flags=flags, picks=flags)
        losses = {
            "log_loss": _log_loss(np.where(truth.value, given, 1 - given)),
            "accuracy": ((given > 0.5) == truth.value) * 1.0,
            "brier": (given - truth.value) ** 2,
        }
        return Answer(is_given, losses, given, is_chance=True)

    def _named(self, given: F64) -> I64:
        """A class baseline's numbers of classes. One of 0 and 1 says no and yes."""
        numbers = np.nan_to_num(given, nan=-1).astype(np.int64)
        if self._names_classes:
            return numbers
        return np.array([self._pair[1 - self._side], self._pair[self._side], -1])[numbers]

    def _number_of(self, value: object) -> int | None:
        with suppress(ConfigError):
            return self._numbers.get(as_label(value, self._classes, ""))
        return None

    def _kind_of(self, numbers: Numbers) -> str:
        if numbers.low < 0 or numbers.high > 1:
            return "score"
        return "class" if numbers.are_whole else "probability"

    def _baseline_remedy(self) -> str:
        classes = f"Give --baseline a column of the classes {shown(self._classes)}"
        if not self._pair:
            return f"{classes}: a number can stand only for one class of two."
        return f"{classes}, or of the positive one's probability or score."


class OfAmounts(Task):
    judged_by: ClassVar = {"amount": ("mae", "rmse")}

    def answers(self, rows: Rows, answers: Answers) -> Columns:
        return {"value": answers.proba[:, 0]}

    def truth(self, rows: Columns) -> Truth:
        amounts = rows["target"]
        return Truth(self._are_mature(rows), pl.Series(amounts), amounts, rows["weight"])

    def model(self, rows: Columns, truth: Truth) -> Answer:
        return self._answer(rows["value"], truth)

    def baseline(self, rows: Columns, truth: Truth) -> Answer:
        return self._answer(rows["baseline"], truth)

    def _answer(self, value: F64, truth: Truth) -> Answer:
        error = (value - truth.value).clip(-1e100, 1e100)
        return Answer(~np.isnan(value), {"mae": abs(error), "rmse": error**2}, value)

    def _kind_of(self, numbers: Numbers) -> str:
        return "amount"

    def _baseline_remedy(self) -> str:
        return "Give --baseline a column of predicted amounts."


class OfDurations(Task):
    """A positive is a row that ends within the first horizon, if there is one."""

    judged_by: ClassVar = {"probability": ("brier", "concordance"), "duration": ("concordance",)}

    def __init__(self, engine: Engine, labels: Labels, rows: int) -> None:
        super().__init__(engine, labels, rows)
        self._horizon = next(iter(engine.questions.timing.horizons), 0.0)
        self.has_positives = bool(self._horizon)
        self._stride, self._sample = rows // SAMPLED + 1, list[pl.DataFrame]()
        self._watermark = -np.inf  # the time of the latest end
        self._youngest = -np.inf  # the time of the last row that neither ends nor is censored

    def facts(self, segment: Segment, rows: Rows, times: F64) -> Columns:
        censored_at = segment.frame.get_column("censor_time", default=None)
        lost = np.full(times.size, self._timeout)
        if censored_at is not None:
            lost = np.fmin(lost, censored_at.to_numpy() - rows.times)
        ended = np.where(rows.waits <= lost, rows.waits, np.nan)
        self._watermark = np.fmax.reduce(times + ended, initial=self._watermark)
        is_scored = rows.is_first & (rows.weights > 0) & ~(rows.waits < 0) & (lost >= 0)
        is_left = is_scored & np.isnan(ended) & ~segment.is_censored
        self._youngest = times.max(initial=self._youngest, where=is_left)
        facts = {"ended": ended, "lost": lost, "is_scored": is_scored, "is_left": is_left}
        sampled = is_scored & (rows.positions % self._stride == 0)
        self._sample.append(
            pl.DataFrame(facts | {"time": times, "weight": rows.weights}).filter(sampled)
        )
        return facts

    def close(self, metrics: Mapping[str, Mapping[str, Any]]) -> None:
        """Rows whose outcome is known stand in for those that were censored before the horizon."""
        self.until, self._boosts = self._watermark - self._horizon, (np.zeros(1), np.ones(1))
        if self._youngest <= self.until or self._have_timed_out(self._youngest):
            self.until = np.inf  # no younger row is still open
        for frame in [pl.concat(self._sample)] if self._sample else ():
            rows = {it.name: it.to_numpy() for it in frame.filter(pl.col("time") <= self.until)}
            age, has_ended = self._lasted(rows)
            boost = known_weights(as_outcomes(age, has_ended, rows["weight"]), self._horizon)
            ages, firsts = np.unique(np.fmin(age, self._horizon)[boost > 0], return_index=True)
            if ages.size:
                self._boosts = ages, (boost / rows["weight"])[boost > 0][firsts]

    def answers(self, rows: Rows, answers: Answers) -> Columns:
        if self.has_positives:
            assert answers.within is not None
            return {"value": answers.within[:, 0, 0]}
        # A median that is unknown lies beyond all that the stream had shown.
        return {"value": -np.nan_to_num(answers.numbers([])["value"], nan=np.finfo(float).max)}

    def truth(self, rows: Columns) -> Truth:
        age, has_ended = self._lasted(rows)
        is_known, is_positive = has_ended | (age >= self._horizon), rows["ended"] <= self._horizon
        weight = rows["weight"] * is_known * np.interp(np.fmin(age, self._horizon), *self._boosts)
        scored_as = pl.select(pl.when(pl.Series(is_known)).then(pl.Series(is_positive))).to_series()
        if not self.has_positives:
            scored_as = pl.Series(rows["ended"], nan_to_null=True)
        is_mature = rows["is_scored"] & (rows["time"] <= self.until)
        return Truth(is_mature, scored_as, is_positive * 1.0, weight, (age, has_ended))

    def model(self, rows: Columns, truth: Truth) -> Answer:
        return self._answer(rows["value"], truth, self.has_positives)

    def baseline(self, rows: Columns, truth: Truth) -> Answer:
        is_chance = self.kind == "probability"
        return self._answer(rows["baseline"] * (1 if is_chance else -1), truth, is_chance)

    def _answer(self, score: F64, truth: Truth, is_chance: bool) -> Answer:
        losses = {"brier": (score - truth.value) ** 2} if is_chance else {}
        return Answer(~np.isnan(score), losses, score, is_chance)

    def _lasted(self, rows: Columns) -> tuple[F64, BOOL]:
        has_ended = ~np.isnan(rows["ended"])
        is_open = rows["is_left"] & ~self._have_timed_out(rows["time"])
        watched = np.where(is_open, np.fmax(self._watermark - rows["time"], 0), rows["lost"])
        return np.where(has_ended, rows["ended"], watched), has_ended

    def _kind_of(self, numbers: Numbers) -> str:
        is_chance = self.has_positives and numbers.low >= 0 and numbers.high <= 1
        return "probability" if is_chance else "duration"

    def _baseline_remedy(self) -> str:
        return "Give --baseline a column of predicted durations, as numbers."


def _log_loss(of_truth: F64) -> F64:
    return -np.log(np.maximum(of_truth, FLOOR))


TASKS: dict[str, type[Task]] = {
    "classification": OfClasses,
    "regression": OfAmounts,
    "duration": OfDurations,
}

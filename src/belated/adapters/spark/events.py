"""Feature and label rows as one frame of events, whose columns have names of our own.

key       text, which is cast back at the end
id        long or text
time      seconds; null for features that never came
is_label  true also for a censoring, whose label is null
order     the user's tie-break
digest    of the contents: the last tie-break, so that no order is left to Spark
label     as text, which for an amount reads back as the same double;
          on a feature event, its row's label in the end, for the output alone
weight
numbers   the numeric features, NaN where missing
texts     the categories
problem   why the event cannot be used, or null
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

from pyspark.sql import Column, DataFrame, functions, types

from belated.adapters.spark.columns import Field, Source
from belated.core.errors import ConfigError, InputError, shown
from belated.engine.inputs.events import TimeKind
from belated.engine.inputs.hashes import MAX_ID_LENGTH
from belated.engine.inputs.labels import MAX_AMOUNT, MAX_LABEL_LENGTH
from belated.engine.inputs.tables import WEIGHT_REMEDY
from belated.engine.inputs.weights import HEAVIEST, LIGHTEST
from belated.engine.settings import StreamSpec
from belated.evaluate.reading.placeholders import YEAR_9999

# "is_censoring" is derived for the sort, since a checkpoint's events have no such column.
ARRIVAL = ("time", "is_label", "is_censoring", "order", "id", "digest")
ARRIVAL_WITHOUT_TIMES = ("order", "id", "is_label", "digest")  # each label right after its row
FOR_AMOUNTS = 'To predict a number, set task="regression" (--task regression).'
_SHOWN_CHARACTERS = 60


@dataclass(frozen=True)
class Roles:
    """Which column plays which part. All others are features."""

    key: str
    id: str
    label: str
    event_time: str | None
    label_time: str | None
    order: str | None
    weight: str | None
    ignore: str | Sequence[str]
    feature_time: str | None = None
    censor_time: str | None = None

    def __post_init__(self) -> None:
        if self.label_time is not None and self.clock is None:
            raise ConfigError("label_time needs event_time, to place labels among the rows.")
        if self.censor_time is not None and self.clock is None:
            raise ConfigError("censor_time needs event_time, to place its times among the rows.")

    @property
    def clock(self) -> str | None:
        return self.feature_time if self.event_time is None else self.event_time


class Logs:
    """The user's frames, checked against the roles as far as their schemas tell."""

    def __init__(
        self, rows: DataFrame, labels: DataFrame | None, roles: Roles, stream: StreamSpec
    ) -> None:
        self._roles, self._rows = roles, Source(rows, "The table")
        self._labels = self._rows if labels is None else Source(labels, "The label table")
        self.are_streams = {source.frame.isStreaming for source in (self._rows, self._labels)}
        self.key = self._rows.field(roles.key, "for the key")
        self.id = self._rows.field(roles.id, "for the id")
        self.questions = stream.questions
        # A duration has no label column: its label time is the end of its row.
        self.has_label = has_label = not self.questions.timing.is_duration
        self.label = self._labels.field(roles.label, "for the label") if has_label else _ended()
        if not has_label and labels is None and roles.label_time is None:
            raise ConfigError(
                "A duration needs to know when each row ended. Name that column as label_time, "
                "and leave it null for the rows that are still open."
            )
        self.time_kind = TimeKind.ROWS
        if roles.clock is not None:
            self.time_kind = self._rows.field(roles.clock, "for the event time").time_kind()
        elif labels is not None:
            raise ConfigError("labels needs event_time, to place the labels among the rows.")
        ignored = [roles.ignore] if isinstance(roles.ignore, str) else roles.ignore
        ignored = [self._rows.field(name, "to ignore").name for name in ignored]
        parts = [name for role, name in vars(roles).items() if role not in ("ignore", "label")]
        if has_label and self.label.name in map(self._labels.spelling, parts):
            raise ConfigError(f"{self.label} is the label, so it can play no other part.")
        taken = {*ignored, *map(self._rows.spelling, [roles.label, *parts])}
        features = [field for name, field in self._rows.fields.items() if name not in taken]
        self.named = {
            setting: [self._rows.field(name, f"for {setting}").name for name in names]
            for setting, names in {"categorical": stream.categorical, "text": stream.text}.items()
        }
        ids = (self._rows.field(it, "for entities") for its in stream.entity_columns for it in its)
        codes = {field.name for field in ids}.union(*self.named.values())
        self.texts = [it for it in features if it.is_text or it.is_tags or it.name in codes]
        self.numbers = [it for it in features if it not in self.texts]
        self.offset = self._rows.field(stream.offset, "for offset") if stream.offset else None
        if self.offset and self.offset not in self.numbers:
            raise ConfigError(f"The offset {shown(stream.offset)} must be a feature of numbers.")

    def feature_events(self) -> DataFrame:
        rows, roles, nan = self._rows, self._roles, functions.lit(math.nan)
        numbers = [functions.coalesce(field.as_number(), nan) for field in self.numbers]
        texts = [field.as_category() for field in self.texts]
        time, problems = self._time(rows, roles.clock, "event time", is_needed=True)
        if roles.feature_time is not None:
            time, more = self._time(rows, roles.feature_time, "feature time")
            problems += more
        weight, label = nan, functions.lit(None).cast("string")
        if roles.weight is not None:
            field = rows.field(roles.weight, "for the weight")
            weight = field.as_number("weights")
            remedy = f"is not a usable weight. {WEIGHT_REMEDY}"
            problems += [_bad(field, (weight != 0) & ~weight.between(LIGHTEST, HEAVIEST), remedy)]
            weight = functions.coalesce(weight, nan)
        if self.offset:
            problems += [self._bad_offset(self.offset)]
        if self._labels is rows and self.has_label:
            label, more = self._label()
            problems += more
        # A hash passes over nulls, so it is told where they are.
        digest = functions.xxhash64(weight, *numbers, *texts, *(text.isNull() for text in texts))
        return self._events(
            rows,
            problems,
            time=time,
            is_label=functions.lit(False),
            digest=digest,
            label=label,
            weight=weight,
            numbers=functions.array(*numbers).cast("array<double>"),
            texts=functions.array(*texts).cast("array<string>"),
        )

    def label_events(self) -> DataFrame:
        """One for each row of the labels' frame, also where the label or its time is null.

        A row that has a censor time and no label is only a censoring.
        """
        roles = self._roles
        time, problems = self._time(self._labels, roles.label_time or roles.clock, "label time")
        label, more = self._label()
        label = label if self.has_label else functions.when(time.isNotNull(), label)
        source = self._labels
        if source.spelling(roles.censor_time) is not None:
            censored_at, _ = self._time(source, roles.censor_time, "censor time")
            source = source.where(label.isNotNull() | censored_at.isNull())
        return self._outcomes(source, problems + more, time, label)

    def with_censorings(self, events: DataFrame) -> DataFrame:
        """Add an event for each censor time, in either frame."""
        if (name := self._roles.censor_time) is None:
            return events
        sources = [its for its in dict.fromkeys([self._rows, self._labels]) if its.spelling(name)]
        for source in sources or [self._rows]:  # which then refuses the name
            time, problems = self._time(source, name, "censor time")
            timed, no_label = source.where(time.isNotNull()), functions.lit(None).cast("string")
            events = events.unionByName(self._outcomes(timed, problems, time, no_label))
        return events

    def _outcomes(
        self, source: Source, problems: list[Column], time: Column, label: Column
    ) -> DataFrame:
        return self._events(
            source,
            problems,
            time=time,
            is_label=functions.lit(True),
            digest=functions.xxhash64(label),
            label=label,
            weight=functions.lit(math.nan),
            numbers=functions.lit(None).cast("array<double>"),
            texts=functions.lit(None).cast("array<string>"),
        )

    def _events(self, source: Source, problems: list[Column], **columns: Column) -> DataFrame:
        key, id = _like(self.key, source, "for the key"), _like(self.id, source, "for the id")
        problems = [_missing(id, id.values.isNull(), "id"), *problems]
        if not (id.is_text or id.is_binary or id.is_integer):
            inexact = "is not an exact whole number of 64 bits. Cast the ids to strings."
            problems += [_bad(id, id.as_id().isNull(), inexact)]
        if id.is_text or id.is_binary:
            too_long = f"is longer than {MAX_ID_LENGTH:,} characters. Use a shorter id."
            problems += [_bad(id, functions.length(id.as_id()) > MAX_ID_LENGTH, too_long)]
        columns = {"key": key.as_key(), "id": id.as_id(), "order": self._order(source), **columns}
        columns["problem"] = functions.coalesce(*problems)
        return source.frame.select([column.alias(name) for name, column in columns.items()])

    def _order(self, source: Source) -> Column:
        if self._roles.order is None:
            return functions.lit(0).cast("long")
        order = self._rows.field(self._roles.order, "for the order")
        if source.spelling(order.name) is not None:
            return _like(order, source, "for the order").as_order()
        return order._replace(sql=f"cast(null as {order.plain_type})").as_order()

    def _time(
        self, source: Source, name: str | None, role: str, is_needed: bool = False
    ) -> tuple[Column, list[Column]]:
        if name is None:
            return functions.lit(0.0), []
        field = source.field(name, f"for the {role}")
        if (kind := field.time_kind()) is not self.time_kind:
            raise InputError(
                f"{field}: these times are {kind.value}, but the event times are "
                f"{self.time_kind.value}. Give all time columns one type."
            )
        time = field.as_number()
        problems = [_bad(field, functions.abs(time) == math.inf, "is no time. Use null for never.")]
        if kind is not TimeKind.NUMBER:
            time = functions.when(time <= YEAR_9999, time)  # later ones stand for "not yet"
        return time, [*problems, _missing(field, time.isNull(), role)] if is_needed else problems

    def _bad_offset(self, offset: Field) -> Column:
        """A model would refuse it, and so stop a stream for good. An infinite one is missing."""
        least, most = (0.0, 1.0) if self.questions.has_classes else (-MAX_AMOUNT, MAX_AMOUNT)
        value = offset.as_number()
        is_outside = ~value.between(least, most) & (functions.abs(value) < math.inf)
        remedy = f"is not an offset from {least:g} to {most:g}. Correct it, or make it null."
        return _bad(offset, is_outside, remedy)

    def _label(self) -> tuple[Column, list[Column]]:
        if self.questions.timing.has_amounts:
            amount = self.label.as_amount()
            beyond = f"is not a finite number within ±{MAX_AMOUNT:g}. Correct it, or make it null."
            is_beyond = functions.abs(amount) > MAX_AMOUNT
            return amount.cast("string"), [_bad(self.label, is_beyond, beyond)]
        label, is_odd = self.label.as_label()
        too_long = f"is longer than {MAX_LABEL_LENGTH:,} characters. Use a short name."
        continuous = f"is not a whole number of 64 bits. {FOR_AMOUNTS}"
        return label, [
            _bad(self.label, label.isNotNull() & is_odd, continuous),
            _bad(self.label, functions.length(label) > MAX_LABEL_LENGTH, too_long),
        ]


def with_problem(events: DataFrame, *checks: tuple[Column, Column | str]) -> DataFrame:
    """Give the events that have no problem yet the message of the first condition that holds."""
    first = functions.when(functions.col("problem").isNotNull(), functions.col("problem"))
    problem = reduce(lambda cases, check: cases.when(*check), checks, first)
    return events.withColumn("problem", problem)


def quoting(before: str, value: Column, after: str) -> Column:
    short = functions.substring(value, 1, _SHOWN_CHARACTERS)
    return functions.concat(functions.lit(f"{before} '"), short, functions.lit(f"' {after}"))


def _ended() -> Field:
    """The label of every row of a duration."""
    return Field("", "", types.StringType(), "'ended'")


def _like(first: Field, source: Source, role: str) -> Field:
    """The column of `source` with the name of `first`, which must be comparable with it."""
    field = source.field(first.name, role)
    both_whole, both_text = field.is_integer and first.is_integer, field.is_text and first.is_text
    if not (field.type == first.type or both_whole or both_text):
        raise InputError(
            f"{field} is {field.type.simpleString()}, but in the features it is "
            f"{first.type.simpleString()}. Cast both to one type."
        )
    return field


def _bad(field: Field, condition: Column, problem: str) -> Column:
    return functions.when(condition, quoting(f"{field}:", field.text(), problem))


def _missing(field: Field, condition: Column, what: str) -> Column:
    return functions.when(
        condition, f"{field}: the {what} is missing. Fill it in, or remove the row."
    )

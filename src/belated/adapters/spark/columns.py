"""A user's columns in the engine's terms, as Spark expressions.

Each cast gives the very number or text that the local replay reads from a frame of that type.
"""

import copy
import math
from typing import Any, NamedTuple

import polars as pl
from pyspark.sql import Column, DataFrame, functions, types

from belated.adapters.spark.releases import try_cast, valid_utf8
from belated.core.errors import InputError, shown
from belated.core.label import Label
from belated.core.tags import MARK
from belated.core.values import EXACT_FLOATS
from belated.engine.inputs.events import TimeKind
from belated.io.table import Table

_LONG_DIGITS = 18
_TIME_KINDS = {
    types.TimestampType: TimeKind.AWARE,
    types.TimestampNTZType: TimeKind.NAIVE,
    types.DateType: TimeKind.NAIVE,
    types.DayTimeIntervalType: TimeKind.NUMBER,
}


class Field(NamedTuple):
    """One column of a user's frame."""

    source: str
    name: str
    type: Any
    sql: str  # the expression that gives its values

    def __str__(self) -> str:
        return f"{self.source}, column {shown(self.name)}"

    def refusal(self, use: str, remedy: str) -> InputError:
        return InputError(f"{self}: {self.type.simpleString()} values cannot be {use}. {remedy}.")

    @property
    def values(self) -> Column:
        return functions.expr(self.sql)

    @property
    def is_text(self) -> bool:
        return isinstance(self.type, types.StringType | types.CharType | types.VarcharType)

    @property
    def is_tags(self) -> bool:
        is_array = isinstance(self.type, types.ArrayType)
        return is_array and self._replace(type=self.type.elementType).is_text

    @property
    def is_binary(self) -> bool:
        return isinstance(self.type, types.BinaryType)

    @property
    def is_time(self) -> bool:
        return type(self.type) in _TIME_KINDS

    @property
    def is_integer(self) -> bool:
        if isinstance(self.type, types.DecimalType):
            return bool(self.type.scale == 0 and self.type.precision <= _LONG_DIGITS)
        return isinstance(self.type, types.IntegralType)

    @property
    def plain_type(self) -> str:
        return "string" if self.is_text else str(self.type.simpleString())

    def text(self) -> Column:
        """Without any collation, and without the broken bytes that Python would fail on."""
        if self.is_binary:
            return functions.lower(functions.hex(self.values))
        text = self.values.cast("string")
        return valid_utf8(text) if self.is_text else text

    def as_key(self) -> Column:
        exact = types.IntegralType | types.DecimalType | types.BooleanType | types.DateType
        if not (self.is_text or isinstance(self.type, exact)):
            raise self.refusal("keys", "Cast the column to strings or integers")
        return self.text()

    def as_id(self) -> Column:
        """Text or a long; null for a number that is not exactly one."""
        if self.is_text or self.is_binary:
            return self.text()
        if not isinstance(self.type, types.NumericType):
            raise self.refusal("ids", "Cast the column to strings or integers")
        if self.is_integer:
            return self.values.cast("long")
        whole = try_cast(self.sql, "long")
        is_exact = whole == self.values
        if not isinstance(self.type, types.DecimalType):
            is_exact &= whole.between(-EXACT_FLOATS, EXACT_FLOATS)
        return functions.when(is_exact, whole)

    def as_category(self) -> Column:
        """As `category_text` writes it. Tags are joined, for the executor to take apart."""
        if self.is_tags:
            tags = functions.transform(self.values, lambda it: functions.translate(it, MARK, " "))
            return valid_utf8(functions.array_join(tags, MARK))
        if isinstance(self.type, types.ArrayType | types.MapType | types.StructType):
            raise self.refusal("categories", "Spread them over plain columns")
        if self.is_integer or not isinstance(self.type, types.NumericType):
            return self.text()
        whole = try_cast(self.sql, "decimal(38,0)")
        is_decimal = isinstance(self.type, types.DecimalType)
        fraction = (self.values.cast("double") if is_decimal else self.values).cast("string")
        # Spark would compare two wide decimals at the coarser scale, where 0.5 is 1.
        text = functions.when(self.values % 1 == 0, whole.cast("string")).otherwise(fraction)
        return functions.when(functions.abs(self.as_number()) < math.inf, text)

    def as_order(self) -> Column:
        """Never null, since pandas would round the integers beside one. Missing values go first."""
        if self.is_text:
            return functions.coalesce(self.text(), functions.lit(""))
        if self.is_integer or type(self.type) in _TIME_KINDS:
            whole = self.values.cast("long") if self.is_integer else self._microseconds()
            return functions.coalesce(whole, functions.lit(-(2**63)))
        if not isinstance(self.type, types.FloatType | types.DoubleType):
            raise self.refusal("ordered by", "Cast the column to integers, doubles or strings")
        return functions.coalesce(self.as_number("ordered by"), functions.lit(-math.inf))

    def as_number(self, use: str = "features") -> Column:
        """A double, in seconds for a time; null for NaN."""
        if type(self.type) in _TIME_KINDS:
            return self._microseconds().cast("double") / 1e6
        if not isinstance(self.type, types.NumericType | types.BooleanType | types.NullType):
            remedy = "Spread them over plain columns, or leave the column out with ignore="
            raise self.refusal(use, remedy if use == "features" else "Cast the column to numbers")
        return functions.nanvl(self.values.cast("double"), functions.lit(None).cast("double"))

    def time_kind(self) -> TimeKind:
        if isinstance(self.type, types.NumericType):
            return TimeKind.NUMBER
        if type(self.type) not in _TIME_KINDS:
            raise self.refusal("times", "Convert the column with to_timestamp, or to numbers")
        return _TIME_KINDS[type(self.type)]

    def label_type(self) -> type[Label]:
        if not (self.is_text or isinstance(self.type, types.NumericType | types.BooleanType)):
            raise self.refusal("labels", "Use strings, integers or booleans")
        return str if self.is_text else bool if self.type == types.BooleanType() else int

    def as_label(self) -> tuple[Column, Column]:
        """The label as text, null if there is none; and whether it is a number but no integer."""
        if self.label_type() is not int:
            return self.text(), functions.lit(False)
        whole = try_cast(self.sql, "long")
        is_whole = whole.eqNullSafe(self.values)
        text = functions.when(is_whole, whole.cast("string")).otherwise(self.text())
        return functions.when(self.as_number().isNotNull(), text), ~is_whole

    def as_amount(self) -> Column:
        """A double; null for NaN."""
        if self.is_time:
            raise self.refusal("amounts", "Cast the column to numbers")
        return self.as_number("amounts")

    def _microseconds(self) -> Column:
        """Since 1970, whatever the session's time zone."""
        if isinstance(self.type, types.TimestampType):
            return functions.unix_micros(self.values)
        span = self.values
        if not isinstance(self.type, types.DayTimeIntervalType):
            # Not timestamp_diff, which moves a naive time out of an hour that the session skips.
            span = try_cast(self.sql, "timestamp_ntz") - _naive_epoch()
        return (span.cast("interval day to second").cast("decimal(19,6)") * 10**6).cast("long")


class Source:
    """A user's frame. Its columns go by position, so that no name is parsed or clashes."""

    def __init__(self, frame: DataFrame, name: str) -> None:
        if not isinstance(frame, DataFrame):
            raise InputError(f"{name} is a {type(frame).__name__}. Give a Spark DataFrame.")
        # A table without rows, so that names are looked up and refused as in a local replay.
        self._header = Table.of(name, ((column, pl.Series()) for column in frame.columns))
        self.frame = frame.toDF(*(f"c{at}" for at in range(len(frame.schema))))
        self.fields = {
            field.name: Field(name, field.name, field.dataType, f"c{at}")
            for at, field in enumerate(frame.schema)
        }

    def where(self, condition: Column) -> "Source":
        some = copy.copy(self)
        some.frame = self.frame.where(condition)
        return some

    def spelling(self, name: str | None) -> str | None:
        """The name of the column that is meant, letter case aside; None if there is none."""
        return None if name is None else self._header.resolve(name)

    def field(self, name: str, role: str) -> Field:
        """`role` completes "no column 'x' ..."."""
        self._header.column(name, role)
        return self.fields[self.spelling(name) or name]


def _naive_epoch() -> Column:
    return functions.lit("1970-01-01").cast("timestamp_ntz")


def wall_clock(kind: TimeKind) -> Column:
    """Now, in seconds. Times without a zone are compared with the session's local time."""
    if kind is TimeKind.NAIVE:
        return Field("", "", types.TimestampNTZType(), "localtimestamp()").as_number()
    return Field("", "", types.TimestampType(), "current_timestamp()").as_number()


def from_seconds(name: str, kind: TimeKind) -> Column:
    if kind is TimeKind.NUMBER:
        return functions.col(name)
    micros = try_cast(f"round({name} * 1e6)", "long")
    if kind is TimeKind.AWARE:
        return functions.timestamp_micros(micros)
    return _naive_epoch() + functions.expr("interval '0.000001' second") * micros

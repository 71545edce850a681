"""What a model is made with."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from numbers import Integral
from pathlib import Path
from typing import Any, NamedTuple, Self

from belated.core.errors import ConfigError, InputError, SnapshotError, require, shown
from belated.core.label import Label
from belated.core.spec import LearnerSpec
from belated.core.units import Duration, format_size, parse_duration, parse_size
from belated.engine.budget import MIN_MEMORY
from belated.engine.inputs.labels import check_declared, parse_classes, plain_amount, plain_label
from belated.engine.inputs.questions import (
    DEFAULT_LEVELS,
    Horizon,
    Questions,
    parse_horizons,
    parse_levels,
    parse_task,
)
from belated.engine.machine import warn_if_beyond_machine
from belated.learners.registry import LEARNERS, parse_learner

MOST_ENTITIES = 16
SPILL_LIMIT = "100GB"


def parse_memory(memory: object) -> int:
    size = parse_size(memory, "memory")
    if size < MIN_MEMORY:
        raise ConfigError(
            f"memory is {format_size(size)}. Give at least {format_size(MIN_MEMORY)}."
        )
    warn_if_beyond_machine(size)
    return size


class SpillSettings(NamedTuple):
    folder: str  # absolute
    limit: int

    @classmethod
    def parse(cls, folder: object, limit: object) -> Self | None:
        if folder is None and limit is not None:
            raise ConfigError("spill_limit needs a spill folder. Set spill (--spill).")
        if folder is None:
            return None
        if (
            not isinstance(folder, str | os.PathLike)
            or not os.fspath(folder)
            or "\0" in str(folder)
        ):
            raise ConfigError(f"spill is {shown(folder)}. Give the path of a folder.")
        size = parse_size(SPILL_LIMIT if limit is None else limit, "spill_limit")
        return cls(str(Path(folder).expanduser().absolute()), size)


def _column_names(names: object, setting: str) -> tuple[str, ...]:
    listed = [names] if isinstance(names, str) or not isinstance(names, Iterable) else [*names]
    if not all(isinstance(name, str) for name in listed):
        raise ConfigError(f'{setting} is {shown(names)}. Give names of features, as in ["mcc"].')
    return tuple(sorted({*map(str, listed)}))


def _column_name(name: object, setting: str) -> str:
    if not isinstance(name, str) or not name:
        raise ConfigError(f'{setting} is {shown(name)}. Give the name of a feature, as in "score".')
    return name


def _entity_names(names: object, setting: str) -> tuple[str, ...]:
    listed = {"+".join(map(str.strip, it.split("+"))) for it in _column_names(names, setting)}
    for name in listed:
        if not all(parts := name.split("+")) or len({*parts}) < len(parts):
            raise ConfigError(
                f"The entity {shown(name)} is not usable. Give a column's name, or several that "
                'differ, as in "card+terminal".'
            )
    if len(listed) > MOST_ENTITIES:
        raise ConfigError(f"There are {len(listed)} entities. Name at most {MOST_ENTITIES}.")
    return tuple(sorted(listed))


@dataclass(frozen=True)
class StreamSpec:
    """The settings that describe the stream, and never change in a model's life.

    Each field is a keyword of `Model`, `replay` and Spark's functions, and a flag of `replay`,
    `serve` and `run`. Only their signatures name it: from there it travels by name, to snapshots,
    journals, `stats()` and the checks of a resumed model. Its `parse` takes what a user gives, and
    also its own result as JSON brings it back.
    """

    categorical: tuple[str, ...] = field(default=(), metadata={"parse": _column_names})
    text: tuple[str, ...] = field(default=(), metadata={"parse": _column_names})
    entities: tuple[str, ...] = field(default=(), metadata={"parse": _entity_names})
    task: str = field(default="classification", metadata={"parse": parse_task})
    within: tuple[Horizon, ...] = field(default=(), metadata={"parse": parse_horizons})
    quantiles: tuple[float, ...] = field(default=(), metadata={"parse": parse_levels})
    offset: str | None = field(default=None, metadata={"parse": _column_name})

    def __post_init__(self) -> None:
        for name in {*self.text} & {*self.codes}:
            raise ConfigError(
                f"The column {shown(name)} is named as text, and as a code or an entity. Leave it "
                "out of one."
            )
        if self.task == "classification" and self.quantiles:
            raise ConfigError(
                'Classes have no quantiles. Leave them out, or set task="regression" or '
                '"duration" (--task).'
            )
        if self.offset in (*self.text, *self.codes):
            raise ConfigError(
                f"The offset {shown(self.offset)} is a number, but is also named as text, a code "
                "or an entity. Leave it out of those."
            )
        if self.offset and self.task == "duration":
            raise ConfigError(
                "A duration takes no offset. Leave it out: auto finds by itself a feature that "
                "tells how long a row will take."
            )
        if self.task == "regression" and self.within:
            raise ConfigError("A regression has no horizons. Leave out within (--within).")
        if self.task != "classification" and not self.quantiles:
            object.__setattr__(self, "quantiles", DEFAULT_LEVELS)

    @property
    def entity_columns(self) -> list[list[str]]:
        return [name.split("+") for name in self.entities]

    @property
    def codes(self) -> list[str]:
        """The columns in which numbers are categories too."""
        return sorted({*self.categorical}.union(*self.entity_columns))

    @property
    def questions(self) -> Questions:
        return Questions(self.task, self.within, self.quantiles, self.offset)

    @classmethod
    def asked(cls, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """Those of a call's arguments that are these settings, and not None, checked."""
        given = ((it, arguments.get(it.name)) for it in fields(cls))
        return {it.name: it.metadata["parse"](v, it.name) for it, v in given if v is not None}

    @classmethod
    def of(cls, arguments: Mapping[str, Any]) -> Self:
        return cls(**cls.asked(arguments))

    def as_json(self) -> dict[str, Any]:
        return {name: [*it] if isinstance(it, tuple) else it for name, it in vars(self).items()}

    def conflict(self, asked: Mapping[str, Any]) -> tuple[str, str] | None:
        """The first flag that asks for something else, and its setting here."""
        for name, kept in self.as_json().items():
            if name in asked and [*map(str, asked[name])] != [*map(str, kept or ())]:  # 60 is "60"
                return flag_of(name), shown(kept, 200) if kept else "not set"
        return None


def flag_of(setting: str) -> str:
    return "--entity" if setting == "entities" else f"--{setting}"


def check_questions(
    questions: Questions, timeout: Duration | None, default_label: object, classes: object
) -> None:
    if classes is not None and not questions.has_classes:
        raise ConfigError(f"A {questions.task} has no classes. Leave out classes (--classes).")
    if default_label is not None and questions.timing.is_duration:
        raise ConfigError(
            "A duration has no classes, and a row that times out is censored. Leave out "
            "default_label (--default-label)."
        )
    for horizon, length in zip(questions.within, questions.horizons, strict=True):
        if timeout is not None and length.amount > timeout.amount:
            raise ConfigError(
                f"The horizon {shown(horizon)} is longer than the timeout, so no row would be "
                "watched for that long. Shorten it, or lengthen the timeout."
            )


@dataclass(frozen=True)
class Settings:
    learner: LearnerSpec
    memory: int
    timeout: Duration | None
    default_label: Label | float | None
    seed: int
    classes: tuple[Label, ...] | None = None
    stream: StreamSpec = StreamSpec()
    spill: SpillSettings | None = None

    @classmethod
    def parse(
        cls,
        learner: object,
        memory: object,
        timeout: object,
        default_label: object,
        seed: object,
        classes: object = None,
        spill: object = None,
        spill_limit: object = None,
        **stream: object,
    ) -> Self:
        size, spec = parse_memory(memory), StreamSpec.of(stream)
        wait = None if timeout is None else parse_duration(timeout, "timeout")
        check_questions(spec.questions, wait, default_label, classes)
        if default_label is not None and timeout is None:
            raise ConfigError(
                "A default label is given when a row times out, so it needs a timeout. Set one."
            )
        if not isinstance(seed, Integral) or not 0 <= int(seed) < 2**64:
            raise ConfigError(f"seed is {shown(seed)}. Give a whole number from 0 to 2**64 - 1.")
        default: Any = default_label
        if default is not None and spec.questions.has_classes:
            default = plain_label(default)
        declared = None if classes is None else parse_classes(classes)
        if spec.offset and declared and len(declared) > 2:
            raise ConfigError(
                f"An offset is the probability of one of two classes, and there are {len(declared)}"
                ". Leave it out: the other model's answers are then features like any others."
            )
        try:
            if default is not None and spec.questions.timing.has_amounts:
                default = plain_amount(default)
            if declared and default is not None:
                check_declared(default, declared)
        except InputError as error:
            raise ConfigError(f"default_label cannot be used. {error}") from None
        on_disk = SpillSettings.parse(spill, spill_limit)
        return cls(parse_learner(learner), size, wait, default, int(seed), declared, spec, on_disk)

    def header(self) -> dict[str, Any]:
        """What a snapshot holds of them."""
        if not self.learner.can_be_saved:
            raise SnapshotError(
                f"A model of {self.learner} cannot be saved or copied: a snapshot holds only "
                "belated's own learners. Use one of those, or replay the stream again."
            )
        return {
            "learner": self.learner.name,
            "options": self.learner.options(),  # all of them: defaults may change
            "memory": self.memory,
            "timeout": self.timeout,
            "default_label": self.default_label,
            "seed": self.seed,
            "declared_classes": self.classes,
            "stream": self.stream.as_json(),
            "spill": self.spill,
        }

    @classmethod
    def from_header(cls, header: dict[str, Any]) -> Self:
        """Checked as a user's are."""
        learner, timeout = LEARNERS[header["learner"]](**header["options"]), header["timeout"]
        if timeout is not None:
            amount, has_unit = timeout
            timeout = f"{amount}s" if has_unit else amount
        memory, default_label, seed = header["memory"], header["default_label"], header["seed"]
        classes, stream = header["declared_classes"], header.get("stream", {})
        require(stream.keys() <= vars(StreamSpec()).keys(), "settings")
        return cls.parse(
            learner,
            memory,
            timeout,
            default_label,
            seed,
            classes,
            *(header.get("spill") or ()),
            **stream,
        )

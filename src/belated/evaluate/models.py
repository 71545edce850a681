"""The models of a replay: new ones, or a saved one that the options must agree with."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from typing import Any, TypeAlias

from belated.core.errors import ConfigError, shown
from belated.core.label import Label
from belated.core.spec import LearnerSpec
from belated.core.units import Duration, format_size, parse_duration, parse_size
from belated.engine.inputs.events import TimeKind
from belated.engine.inputs.labels import parse_classes
from belated.engine.inputs.questions import Questions
from belated.engine.model import Model, engine_of, load, read_model
from belated.engine.saving import to_snapshot
from belated.engine.settings import StreamSpec, check_questions
from belated.evaluate.reading.ends import EndReader
from belated.io.values.amounts import AmountReader, as_amount
from belated.io.values.labels import LabelReader, Labels, as_classes, as_label
from belated.learners.registry import parse_learner

# A name, an object from `belated.learners` or another library's estimator; or a list of them.
Learners: TypeAlias = object


def named_learners(learner: Learners) -> dict[str, LearnerSpec]:
    """Each learner under its name as the user wrote it."""
    learners: dict[str, LearnerSpec] = {}
    for one in learner if isinstance(learner, list | tuple) else [learner]:
        spec = parse_learner(one)
        name = written = one if isinstance(one, str) else str(spec)
        if name in learners and spec.can_be_saved:
            raise ConfigError("--learner names the same learner twice. Keep one.")
        number = 1
        while name in learners:  # two estimators may print alike and yet differ
            number += 1
            name = f"{written} #{number}"
        learners[name] = spec
    if not learners:
        raise ConfigError("The list of learners is empty. Name at least one.")
    return learners


def check_can_be_saved(learners: Iterable[LearnerSpec]) -> None:
    for spec in learners:
        if not spec.can_be_saved:
            raise ConfigError(
                f"A model with the learner {spec} cannot be saved: it is not one of belated's "
                "own. Leave out --save, and go on with the one in the result's `models`."
            )


def saved_model(resume: str | os.PathLike[str] | Model, spill: Mapping[str, Any]) -> Model:
    if isinstance(resume, Model):
        return read_model(to_snapshot(engine_of(resume)), "The model", **spill)
    return load(Path(resume).expanduser(), **spill)


def listed_classes(classes: Iterable[Label] | None) -> list[Label] | None:
    """`classes` as given. Their type is the label column's, which is not known yet."""
    if classes is None:
        return None
    is_list = isinstance(classes, Iterable) and not isinstance(classes, str | bytes)
    names = list(classes) if is_list else []
    if len(names) < 2 or any(name is None for name in names):
        raise ConfigError(
            f"--classes is {shown(classes)}. Name all the classes, two at least, as in "
            '--classes ok,fraud or classes=["ok", "fraud"].'
        )
    return sorted(names, key=str) if isinstance(classes, set | frozenset) else names


@dataclass(frozen=True)
class ModelOptions:
    """What the user asked of a model; None leaves it to the default, or to the saved model."""

    memory: str | int | None = None
    timeout: str | float | timedelta | None = None
    default_label: Label | float | None = None
    seed: int = 0
    classes: Sequence[Label] | None = None
    stream: Mapping[str, Any] = field(default_factory=dict)  # from `StreamSpec.asked`
    spill: Mapping[str, Any] = field(default_factory=dict)  # `spill` and `spill_limit`

    @property
    def durations(self) -> list[Duration]:
        timeout = [] if self.timeout is None else [parse_duration(self.timeout, "--timeout")]
        return timeout + Questions(within=self.stream.get("within", ())).horizons

    def questions(self, saved: Model | None) -> Questions:
        """Checked before any input is read, since they decide how it is read."""
        stream = engine_of(saved).settings.stream if saved else StreamSpec.of(self.stream)
        if conflict := saved and stream.conflict(self.stream):
            raise _conflict(*conflict)
        timeout = None if self.timeout is None else parse_duration(self.timeout, "--timeout")
        check_questions(stream.questions, timeout, self.default_label, self.classes)
        return stream.questions

    def read_classes(
        self, reader: LabelReader | AmountReader | EndReader, saved: Model | None
    ) -> tuple[Labels, Sequence[Label] | None]:
        """The input's labels, and the declared classes if there are any. It has no others."""
        if not isinstance(reader, LabelReader):
            return reader.labels(), None
        if saved is None:
            declared = (
                parse_classes(reader.declared_classes(self.classes)) if self.classes else None
            )
        else:
            declared = engine_of(saved).settings.classes
            if self.classes and not declared:
                raise _conflict("--classes", "not set")
            if self.classes and declared and {*as_classes(self.classes, declared)} != {*declared}:
                raise _conflict("--classes", shown([*declared], 200))
        labels = reader.infer_classes(saved.classes if saved else declared or ())
        if declared:
            reader.check_among(labels, declared)
        elif saved is None and self.stream.get("offset"):
            return labels, self._classes_for_offset(labels)
        return labels, declared

    def _classes_for_offset(self, labels: Labels) -> Sequence[Label] | None:
        """Known from the start, so that the first answers are the offset's. The rarer is last."""
        names = [labels.classes[at] for at in (-labels.counts[:-1]).argsort(kind="stable")]
        if self.default_label is not None:
            names.insert(0, as_label(self.default_label, names, "--default-label"))
        return [*dict.fromkeys(names)] if len({*names}) > 1 else None

    def new_model(
        self, learner: LearnerSpec, found: Sequence[Label], declared: Sequence[Label] | None
    ) -> Model:
        given: dict[str, Any] = {} if self.memory is None else {"memory": self.memory}
        default = self._default(StreamSpec.of(self.stream).questions, declared or found)
        given |= {"default_label": default, "classes": declared, **self.spill}
        return Model(learner, timeout=self.timeout, seed=self.seed, **given, **self.stream)

    def check_against(self, saved: Model, learners: Sequence[LearnerSpec], kind: TimeKind) -> None:
        stats = saved.stats()
        if stats["time_kind"] not in (None, kind.name.lower()):
            raise ConfigError(
                f"The resumed model's times are {TimeKind[stats['time_kind'].upper()].value}, but "
                f"here they are {kind.value}. Use --event-time as in the run that saved it."
            )
        if any(str(learner) != saved.learner for learner in learners):
            raise _conflict("--learner", shown(saved.learner))
        if self.memory is not None and parse_size(self.memory, "--memory") != stats["memory"]:
            raise _conflict("--memory", format_size(stats["memory"]))
        timeout = self.timeout
        if timeout is not None and parse_duration(timeout, "--timeout").amount != stats["timeout"]:
            raise _conflict("--timeout", shown(stats["timeout"]))
        default = self._default(engine_of(saved).questions, saved.classes)
        if default not in (None, stats["default_label"]):
            raise _conflict("--default-label", shown(stats["default_label"]))

    def _default(self, questions: Questions, classes: Sequence[Label]) -> Label | float | None:
        if self.default_label is None:
            return None
        if questions.timing.has_amounts:
            return as_amount(self.default_label, "--default-label")
        return as_label(self.default_label, classes, "--default-label")


def _conflict(option: str, saved: str) -> ConfigError:
    return ConfigError(
        f"{option} differs from the resumed model's, which is {saved} and cannot be changed. "
        f"Leave out {option}, or start a new model."
    )

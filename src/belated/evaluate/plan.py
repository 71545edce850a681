"""The options of a replay, checked against each other before anything is read."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self, TypeAlias

from belated.core.errors import ConfigError
from belated.core.spec import LearnerSpec
from belated.engine.model import Model
from belated.evaluate.decisions.options import Decisions
from belated.evaluate.models import ModelOptions, check_can_be_saved
from belated.evaluate.reading.columns import Columns
from belated.evaluate.simulation.delays import Simulation
from belated.evaluate.simulation.swap import Swap
from belated.io.layout import Layout
from belated.io.read import Source
from belated.io.values.conventions import Conventions
from belated.io.write import check_output, check_table_output

_Path: TypeAlias = str | os.PathLike[str] | None


@dataclass(frozen=True)
class Outputs:
    save: Path | None
    predictions: Path | None
    report: Path | None

    @classmethod
    def checked(
        cls, save: _Path, predictions: _Path, report: _Path, inputs: list[object], resume: object
    ) -> Self:
        taken = [*inputs, save, resume]
        return cls(
            None if save is None else check_output(save, "--save", inputs),
            None
            if predictions is None
            else check_table_output(predictions, "--predictions", taken),
            None if report is None else check_output(report, "--report", [*taken, predictions]),
        )


@dataclass(frozen=True)
class Plan:
    sources: list[Source]  # of the rows, and then of any separate labels
    columns: Columns
    learners: dict[str, LearnerSpec]
    outputs: Outputs
    layout: Layout = field(default_factory=Layout)
    conventions: Conventions = field(default_factory=Conventions)
    simulation: Simulation = field(default_factory=Simulation)
    swaps: list[Swap] = field(default_factory=list)
    settings: ModelOptions = field(default_factory=ModelOptions)
    decisions: Decisions = field(default_factory=Decisions)
    resume: str | os.PathLike[str] | Model | None = None
    key: str | None = None  # whose events to take from a log of the service
    title: str | None = None  # the report's heading, if not the file's name

    def __post_init__(self) -> None:
        if len(self.sources) > 1 and self.columns.id is None:
            raise ConfigError("--labels needs --id, the column that joins the two logs.")
        if sum(isinstance(source, str) and source == "-" for source in self.sources) > 1:
            raise ConfigError("Only one log can come from standard input. Give the other's path.")
        if self.simulation.has_delays and self.columns.label_time is not None:
            raise ConfigError("--delay and --label-time both say when labels come. Keep one.")
        if len(self.learners) > 1 and (self.outputs.save is not None or self.resume is not None):
            raise ConfigError("--save and --resume take one model. Name a single --learner.")
        if self.outputs.save is not None:
            check_can_be_saved(self.learners.values())

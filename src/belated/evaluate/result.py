"""What a replay gives back."""

from dataclasses import dataclass, field
from typing import Any

import polars as pl

from belated.engine.model import Model


@dataclass(frozen=True, eq=False)
class ReplayResult:
    """What a replay found. Learners go by their names as they were given."""

    rows: int
    """The number of rows in the input."""
    predictions: pl.DataFrame = field(repr=False)
    """A line for each row and learner: `row`, `learner`, `prediction`, `label`, `p_<class>`.

    For a regression, `label`, `value` and `q_<level>` follow `learner`; a duration has `duration`
    for `label`. Horizons add `within_...`. Then come the id, the columns that are kept, and those
    of `decisions`, such as `mature` and `flagged`.
    """
    metrics: dict[str, dict[str, Any]] = field(repr=False)
    """For each learner, its metrics and baselines, and under "stats" the join's counters."""
    models: dict[str, Model]
    """Each learner's model after the last event, ready to go on."""
    input: dict[str, Any] = field(repr=False)
    """Counts of duplicate ids and of labels with no row, any "leaks", and "notes" in words."""
    health: list[dict[str, Any]] = field(default_factory=list, repr=False)
    """The latest findings, ended ones too: "code", "since", "until", "message" and "learners"."""
    decisions: dict[str, Any] = field(default_factory=dict, repr=False)
    """The figures for `baseline`, `slice`, `review_budget` and `cost`; empty without any."""

    def _repr_html_(self) -> str:
        from belated.evaluate.report import summary_html

        return summary_html(self.rows, self.metrics)

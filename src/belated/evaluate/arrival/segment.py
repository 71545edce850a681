"""A stretch of a replayed stream, with what only hindsight knows of its rows."""

from dataclasses import dataclass, field

import numpy as np
import polars as pl

from belated.core.arrays import BOOL, F64, I64
from belated.engine.inputs.events import Events


@dataclass(frozen=True)
class Segment:
    """A model is given `events` alone. The rest has one entry for each feature event, in order."""

    events: Events
    rows: I64  # the position in the input
    outcomes: I64  # the row's label in the end, as a place in `events.labels`; -1 if it has none
    label_times: F64  # when its first label arrives, on the events' clock; NaN for never
    is_censored: BOOL  # whether it is censored before any label of its has come
    # The columns that are carried, and any "censor_time".
    frame: pl.DataFrame = field(default_factory=pl.DataFrame)

    def amounts(self) -> F64:
        """In a regression, each row's label in the end; NaN if it has none."""
        return np.where(self.outcomes < 0, np.nan, np.asarray(self.events.labels)[self.outcomes])

    def durations(self) -> F64:
        """How long each row took in the end; NaN if it was censored, or is still open."""
        lasted = self.label_times - self.events.times[~self.events.is_label]
        return np.where(self.is_censored, np.nan, lasted)

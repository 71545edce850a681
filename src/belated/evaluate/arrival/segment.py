"""A stretch of a replayed stream, with what only hindsight knows of its rows."""

from dataclasses import dataclass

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
    frame: pl.DataFrame | None = None  # has any "censor_time", and the columns that are carried

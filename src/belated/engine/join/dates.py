"""The times that a row's events carried, for a task whose outcome is the time between them.

The clock never runs backwards, so it would make every ticket in tonight's file close at midnight.
"""

import math

from belated.core.arrays import F64
from belated.core.jit.compiled import inline_helper, rare_helper
from belated.core.state import State, stored

BEGAN, ENDED = range(2)


class Dates(State):
    backdated: int = stored("backdated")  # rows that ended before they began
    times: F64 = stored(
        "times", "row", "date"
    )  # without the clock's offset; NaN until that event comes

    def turn_on(self) -> None:
        """Until then a row has no room for them."""
        self.resize({"date": 2})


@inline_helper
def are_kept(dates: Dates) -> bool:
    return bool(dates.times.shape[1] == 2)


@rare_helper
def age(dates: Dates, row: int, now: float) -> float:
    began, ended = dates.times[row, BEGAN], dates.times[row, ENDED]
    length = (now if math.isnan(ended) else ended) - began
    return length if length > 0.0 else 0.0


@rare_helper
def note(dates: Dates, row: int, which: int, time: float, is_new: bool) -> bool:
    """Keep the first time of each kind. Returns whether this one puts the end before the start."""
    if is_new:
        dates.times[row, BEGAN] = dates.times[row, ENDED] = math.nan
    if not math.isnan(dates.times[row, which]):
        return False
    dates.times[row, which] = time
    return bool(dates.times[row, ENDED] < dates.times[row, BEGAN])

"""The score above which rows are flagged, if only so many of them can be reviewed."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, Self

import numpy as np

from belated.core.errors import ConfigError, shown
from belated.core.label import Label
from belated.core.units import Duration, parse_duration
from belated.engine.health.recent import RecentAnswers
from belated.engine.inputs.events import TimeKind

_SHORTEST_WINDOW, _ENOUGH_FLAGGED = 1024, 10  # rows


class ReviewBudget(NamedTuple):
    text: str  # as it was typed
    amount: float  # a share of the rows, or so many of them in each `period`
    period: Duration | None = None

    @classmethod
    def parse(cls, given: object, option: str) -> Self:
        text = str(given).strip() if isinstance(given, str | float) else ""
        amount, slash, per = (part.strip() for part in text.partition("/"))
        with suppress(ValueError):
            if slash:
                period = parse_duration(f"1{per}" if per.isalpha() else per, option)
                if 0 < float(amount) < math.inf and period.amount > 0:
                    return cls(text, float(amount), period)
            else:
                share = float(amount.removesuffix("%")) / (100 if amount.endswith("%") else 1)
                if 0 < share < 1:
                    return cls(text, share)
        raise ConfigError(
            f"{option} is {shown(given)}. Give a share of the rows, above 0 and below 100%, such "
            'as "1%"; or so many rows in a length of time, such as "200/d" or "50/8h".'
        )

    def check_clock(self, kind: TimeKind | None) -> None:
        if kind is TimeKind.ROWS and self.period and self.period.has_unit:
            raise ConfigError(
                f"The review budget {shown(self.text)} goes by time, but without times the clock "
                'counts rows. Give each row its time, or give a share such as "1%".'
            )

    def threshold(self, recent: RecentAnswers, column: int = 0) -> float | None:
        """A row is flagged if its score is above it. None while there are too few answers.

        A new score exceeds the k-th highest of n like it with the chance k / (n + 1), or less if
        they tie. The window is the latest quarter of the stream, so that a cold start leaves it.
        """
        rows = recent.rows_in(self.period.amount) if self.period else 1.0
        if not (rows > 0 and (share := min(self.amount / rows, 1.0)) > 0):
            return None
        window = max(recent.rows // 4, _SHORTEST_WINDOW, min(_ENOUGH_FLAGGED / share, recent.rows))
        scores = recent.last(int(window))[:, column]
        scores = scores[~np.isnan(scores)]
        if (rank := min(int(share * (scores.size + 1)), scores.size)) < 1:
            return None
        # Scores are kept rounded, and one that ties must not come out above.
        found = float(np.nextafter(np.partition(scores, -rank)[-rank], np.float32(np.inf)))
        return found if math.isfinite(found) else None


_COMMON = [ReviewBudget.parse(it, "") for it in ("0.1%", "0.5%", "1%", "2%", "5%", "10%")]


def thresholds(
    recent: RecentAnswers,
    classes: Sequence[Label],
    metrics: Mapping[str, Any],
    asked: ReviewBudget | None,
) -> dict[str, float | None]:
    """For the common budgets and any other. With classes, they are of the positive one's chance."""
    budgets, positive = [*_COMMON, *filter(None, [asked])], metrics.get("positive_class")
    if classes and positive is None:
        return {it.text: None for it in budgets}
    column = 0 if positive is None else classes.index(positive)
    return {it.text: it.threshold(recent, column) for it in budgets}

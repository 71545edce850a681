"""The step size: fixed, or Theorem 1's, computed from the errors so far."""

import math

from belated.core.jit.compiled import inline_helper
from belated.core.state import State, stored
from belated.learners.bases.spec import GradientSpec

_HORIZON = 10_000  # rows that the automatic rule remembers, so that it can follow drift


class StepSizeRule(State):
    """step_size = reach * sqrt(models / errors). Theorem 1 takes the diameter as the reach."""

    reach: float  # 0 for a fixed step size
    fading: float  # the share of `errors` that each row forgets
    step_size: float = stored("step_size")
    errors: float = stored("errors")
    rows_seen: int = stored("rows_seen")

    def configure(self, spec: GradientSpec, has_amounts: bool = False) -> None:
        if spec.step == "auto":
            self.reach = spec.linear_reach * (1.0 if spec.base == "linear" or has_amounts else 3.0)
            self.fading = 1.0 / _HORIZON
        elif spec.step == "theorem":
            self.reach = 2.0 * float(spec.radius)
        else:
            self.step_size = float(spec.step)


@inline_helper
def staleness(rate: StepSizeRule, updates: int, played_at: int, ordinal: int, rows: int) -> float:
    """How many updates a gradient counts for in the errors, as in DOGD's T + sum of delays.

    A row that was answered before any update counts the rounds since, if those are more.
    """
    if played_at == 0 and rate.fading > 0.0:
        return 1.0 + max(updates, (rate.rows_seen - 1 - ordinal) // rows)
    return 1.0 + updates - played_at


@inline_helper
def next_step_size(rate: StepSizeRule, error: float, models: int, rows: int) -> float:
    """Take in the squared error of a round of `rows` rows."""
    if rate.reach > 0.0 and error > 0.0:
        rate.errors = rate.errors * max(1.0 - rate.fading * rows, 0.5) + error
        rate.step_size = rate.reach * math.sqrt(models / max(rate.errors, 1e-12))
    return rate.step_size

"""What the mean owes to amounts that lie beyond any error that the histograms can hold.

The experts and the histograms bound each amount's pull, so a rare large amount would count for next
to nothing. Its excess is believed only by degrees: one absurd amount is not, but a tail soon is.
"""

from belated.core.jit.compiled import inline_helper
from belated.core.state import State, stored

FAR = 8.0  # scales
_GROWTH, _HORIZON = 4.0, 8192.0


class Tail(State):
    weight: float = stored("weight", least=0)
    mean: float = stored("mean")  # of the excess, over all amounts
    reach: float = stored("reach", least=0)  # the greatest excess that was believed

    def clear(self) -> None:
        self.weight = self.mean = self.reach = 0.0


@inline_helper
def add(tail: Tail, excess: float, least_reach: float, weight: float) -> None:
    kept = min(max(excess, -_GROWTH * tail.reach), _GROWTH * tail.reach)
    tail.reach = max(tail.reach * (1.0 - 1.0 / _HORIZON), abs(kept), least_reach)
    tail.weight = min(tail.weight + weight, _HORIZON)
    tail.mean += (kept - tail.mean) * min(2.0 * weight / (tail.weight + 256.0), 1.0)


@inline_helper
def take_back(tail: Tail) -> None:
    tail.reach /= _GROWTH

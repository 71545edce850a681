"""The two ways in which a learner gets its step."""

from collections.abc import Callable, Sequence

TUNED, PAPER = CHOICES = ("tuned steps", "the paper's steps")
SEARCH = "The search moves to the better neighbour on the grid until neither is better."


def search(grid: Sequence[float], start: float, cost: Callable[[float], float]) -> float:
    """Walk downhill from `start`, which costs about half of trying the whole grid."""
    at = grid.index(start)
    best = min([start, *grid[max(at - 1, 0) : at + 2]], key=cost)
    return start if best == start else search(grid, best, cost)

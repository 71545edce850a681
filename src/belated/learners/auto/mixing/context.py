"""What the experts have said of the latest rows, which no label need have reached yet.

Where classes come in runs, a row is like those before it. Where a change of sensor or season tilts
all answers one way, or a label means "above what is usual lately", it is to be set against them.
The last mixer learns which, if either.
"""

from belated.core.arrays import F32
from belated.core.jit.compiled import inline_helper
from belated.core.state import State, stored

CONTEXTS = 3
_SHORTEST, _GROWTH = 3.0, 8.0  # the first window, in rows, and each next one over it


class Context(State):
    rows: int = stored("rows")
    means: F32 = stored("means", "output", CONTEXTS + 1)  # the last is what the others depart from


@inline_helper
def read(context: Context, c: int, out: F32, at: int) -> None:
    for k in range(CONTEXTS):
        out[at + k] = context.means[c, k] - context.means[c, CONTEXTS]


@inline_helper
def add(context: Context, inputs: F32, column: int, classes: int) -> None:
    """Take a new row's logits from a column of `inputs`."""
    context.rows += 1
    window = _SHORTEST
    for k in range(CONTEXTS + 1):
        rate = 1.0 / min(window, context.rows)
        for c in range(classes):
            context.means[c, k] += rate * (inputs[c, column] - context.means[c, k])
        window *= _GROWTH

"""Algorithm 1's schedule: which model serves each round, and when it is ready for another."""

import numpy as np

from belated.core.arrays import F64, I64
from belated.core.jit.compiled import helper, inline_helper
from belated.core.state import State, scratch, stored
from belated.learners.bases.training import GRADIENT

HISTORY = 8  # served rounds that asynchronicity matching compares
BUSY = -1
LAST_GRADIENT = GRADIENT + 1


class Pool(State):
    rows: int  # rows in a round
    keeps_first_round: bool  # `history` holds only the round that a model was created for
    size: int = stored("size", most="model")  # models made
    rounds: int = stored("rounds")  # rounds begun
    abandoned: int = stored("abandoned")  # rounds that lost their model
    releases: int = stored("releases")  # times that a model joined Q_ready
    current: int = stored("current", below="model")  # the model of the latest round
    unfilled: int = stored("unfilled", most=lambda it: it.rows)  # rows that that round still takes

    serving: I64 = stored("serving", "model")  # its latest round
    awaited: I64 = stored("awaited", "model")  # rows of that round that lack features or a label
    ready_at: I64 = stored("ready_at", "model", least=BUSY)  # its rank in Q_ready, or BUSY
    loss: F64 = stored("loss", "model")  # equation (2)
    vote: F64 = scratch("model")  # equation (3), before it is normalised
    history: I64 = stored("history", "model", HISTORY, fill=-1)  # served rounds, the latest first

    row_model: I64 = stored("row_model", "row")  # past `size` if the pool has shrunk since
    row_round: I64 = stored("row_round", "row", least=-1)


@inline_helper
def anchor(model: int) -> int:
    """The vector of w-hat, which only feedback moves."""
    return LAST_GRADIENT + 1 + 3 * model


@inline_helper
def played(model: int) -> int:
    """The vector of w: the anchor moved by the hint."""
    return anchor(model) + 1


@inline_helper
def hint(model: int) -> int:
    return anchor(model) + 2


@helper
def earliest_ready(pool: Pool) -> int:
    """The head of Q_ready, or -1 if it is empty."""
    first = -1
    for model in range(pool.size):
        rank = pool.ready_at[model]
        if rank != BUSY and (first < 0 or rank < pool.ready_at[first]):
            first = model
    return first


@helper
def longest_waiting(pool: Pool) -> int:
    return int(np.argmin(pool.serving[: pool.size]))


@helper
def add_model(pool: Pool) -> int:
    """A new model, with the pool's mean loss. Returns the best of the others, or -1."""
    best, total = -1, 0.0
    for model in range(pool.size):
        total += pool.loss[model]
        if best < 0 or pool.loss[model] < pool.loss[best]:
            best = model
    pool.loss[pool.size] = total / max(pool.size, 1)
    pool.size += 1
    return best


@helper
def begin_round(pool: Pool, model: int) -> None:
    if not pool.keeps_first_round or pool.history[model, 0] < 0:
        for age in range(HISTORY - 1, 0, -1):
            pool.history[model, age] = pool.history[model, age - 1]
        pool.history[model, 0] = pool.rounds
    pool.serving[model] = pool.rounds
    pool.awaited[model], pool.ready_at[model] = pool.rows, BUSY
    pool.current, pool.unfilled = model, pool.rows
    pool.rounds += 1


@inline_helper
def add_row(pool: Pool, row: int) -> None:
    """Put a new row in the latest round."""
    pool.row_model[row], pool.row_round[row] = pool.current, pool.rounds - 1
    pool.unfilled -= 1


@inline_helper
def is_awaited(pool: Pool, row: int) -> bool:
    """Whether the row's round still has its model."""
    model = pool.row_model[row]
    return bool(model < pool.size and pool.serving[model] == pool.row_round[row])


@inline_helper
def release(pool: Pool, model: int) -> None:
    """Put a model at the back of Q_ready."""
    pool.ready_at[model] = pool.releases
    pool.releases += 1

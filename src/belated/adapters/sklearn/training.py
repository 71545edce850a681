"""A training set as a stream: which rows are trained on, in what order and with what weights."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from belated.adapters.sklearn.rows import Rows
from belated.core.arrays import F64, I64, U64
from belated.core.label import Label
from belated.core.random import scramble
from belated.engine.inputs.events import Events, TimeKind
from belated.engine.inputs.hashes import name_hash, position_hashes
from belated.engine.inputs.weights import HEAVIEST
from belated.engine.model import Model, engine_of

MOST_COPIES = 10


class TrainingSet(NamedTuple):
    rows: I64
    codes: I64  # each row's label, as a place among the labels
    weights: F64  # above 0


def in_order(codes: I64, weights: F64) -> TrainingSet:
    rows = np.flatnonzero(weights)
    return TrainingSet(rows, codes[rows], weights[rows])


def shuffled(table: Rows, examples: TrainingSet, seed: int) -> TrainingSet:
    """The rows in a random order that does not depend on the given one, with copies merged.

    scikit-learn takes a weight of 3 to equal three copies, and a learner that met the copies one
    by one would credit its memory of the first. But rows that recur often, or with different
    labels, are samples rather than copies: merging those costs much accuracy, so then none is.
    """
    rows, codes, weights = examples
    hashes = _row_hashes(table)[rows]
    taken = np.lexsort((weights, codes, hashes))
    hashes, weights = hashes[taken], weights[taken]
    is_copy = hashes[1:] == hashes[:-1]
    firsts = np.flatnonzero(np.r_[True, ~is_copy])
    labels_agree = not np.diff(codes[taken])[is_copy].any()
    if labels_agree and np.diff(firsts, append=hashes.size).max() <= MOST_COPIES:
        taken, weights = taken[firsts], np.minimum(np.add.reduceat(weights, firsts), HEAVIEST)
    order = np.random.default_rng(seed).permutation(taken.size)
    return TrainingSet(rows[taken[order]], codes[taken[order]], weights[order])


def train(model: Model, table: Rows, examples: TrainingSet, labels: Sequence[Label] | F64) -> None:
    """Give each row's features, and then at once its label. Ids count on from the model's rows."""
    first = engine_of(model).rows
    for span in table.spans(examples.rows.size):
        rows, codes, weights = examples.rows[span], examples.codes[span], examples.weights[span]
        places = np.arange(rows.size)
        events = Events(
            is_label=np.tile([False, True], rows.size),
            id_hashes=position_hashes(first + span.start + places).repeat(2),
            times=np.zeros(2 * rows.size),
            sources=np.column_stack([places, codes]).ravel(),
            time_kind=TimeKind.ROWS,
            table=table.take(rows),
            labels=labels,
            weights=weights,
        )
        engine_of(model).apply(events)


def _row_hashes(table: Rows) -> U64:
    """A hash of each row's values."""
    names = np.array([name_hash(name) for name in table.columns.names], np.uint64)[:, None]
    hashes = np.empty(table.height, np.uint64)
    for span in table.spans(table.height):
        values = table.take(span).values + 0.0  # turns -0 into 0
        cells: Any = values.view(np.uint64) ^ names
        hashes[span] = np.sum(scramble(cells), axis=0, where=np.isfinite(values))
    return hashes

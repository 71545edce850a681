"""Samples of rows that no model has seen yet, and what shuffling their features does to answers."""

from dataclasses import dataclass, replace

import numpy as np

from belated.core.arrays import F64, I64
from belated.core.label import Label
from belated.core.tags import Tags
from belated.engine.inputs.events import FeatureTable
from belated.engine.inputs.hashes import text_code
from belated.engine.metrics.scores import FLOOR
from belated.engine.model import Model, engine_of
from belated.evaluate.report.features import Features, lengthened, spans
from belated.evaluate.report.rows import Rows, class_probabilities

PROBES = 24
TRIALS = 64  # shuffles in one probe, at most
_FEWEST_ROWS, _MOST_ROWS = 16, 384
_CELLS = 1 << 21  # the most that a probe has a model read, unless the fewest rows have more
_REACH = 4096  # rows ahead, beyond which a model that stands still would be out of date


@dataclass(frozen=True)
class Probe:
    table: FeatureTable
    replacements: F64  # like `table.values`, but from other rows
    features: I64  # each column's feature
    classes: list[Label]
    truth: I64
    weights: F64  # they add up to 1
    positions: I64
    amounts: F64 | None

    def shuffle(self, model: Model, groups: list[I64]) -> tuple[F64, F64]:
        """For each group of features: the rise in the loss, and how far the answers moved."""
        trials = [np.empty(0, np.int64), *groups]
        cells = self.truth.size * (self.features.size + len(model.classes))
        said = np.concatenate([self._ask(model, trials[s]) for s in spans(len(trials), cells)])
        amounts = self.amounts
        loss = -np.log(np.maximum(said, FLOOR)) if amounts is None else abs(said - amounts)
        return (loss[1:] - loss[0]) @ self.weights, (said[1:] - said[0]) ** 2 @ self.weights

    def _ask(self, model: Model, groups: list[I64]) -> F64:
        """The true class's probability, or the predicted amount, by group and row."""
        values = np.repeat(self.table.values[:, None], len(groups), 1)
        for trial, group in enumerate(groups):
            columns = np.isin(self.features, group)
            values[columns, trial] = self.replacements[columns]
        table = replace(self.table, values=values.reshape(len(values), -1))
        answers, truth = engine_of(model).predict_table(table), np.tile(self.truth, len(groups))
        if self.amounts is not None:
            return answers.proba[:, 0].reshape(len(groups), -1)
        return class_probabilities(answers, self.classes, truth).reshape(len(groups), -1)


class Sampler:
    """Makes probes. Replacements come from all rows so far, so a slow feature is shuffled too."""

    def __init__(self, rows: int) -> None:
        self.features = Features()
        self._spacing, self._due = rows / (PROBES + 1), 1
        self._random = np.random.default_rng(0)
        self._replacements = np.zeros((0, 0))
        self._taken = 0
        self._sets: dict[float, str] = {}  # the tags behind the codes among those

    def probe(self, rows: Rows) -> Probe | None:
        """A probe, if one is due and these rows can make one."""
        table, scored = rows.events.table, np.flatnonzero(rows.is_scored)[:_REACH]
        if scored.size < 2 or not len(table.names):
            return None
        # Segments seldom start right on a mark, so the nearest one is taken.
        reached = (rows.positions[0] + rows.positions.size / 2) / self._spacing
        if reached < self._due:
            return None
        self._due = int(reached) + 1
        columns = self.features.columns_of(table)
        names, is_text = zip(*self.features.columns, strict=True)
        cells_each = min(len(names), TRIALS) * (len(names) + len(rows.classes))
        size = min(max(_CELLS // cells_each, _FEWEST_ROWS), _MOST_ROWS)
        chosen, weights = self._balanced(rows.targets[scored], size)
        chosen, weights = scored[chosen], weights * rows.weights[scored[chosen]]

        def gather(which: I64) -> F64:
            values = np.full((len(names), which.size), np.nan)
            values[columns] = table.values.take(rows.sources[which], 1)
            return values

        kept = min(_MOST_ROWS, _CELLS // len(names))
        self._remember(gather(self._random.integers(rows.sources.size, size=kept)))
        picks = self._random.integers(self._replacements.shape[1], size=chosen.size)
        values = gather(chosen)
        self._sets |= {text_code(it): it for it in table.categories if type(it) is Tags}
        if self._sets:
            used = {*values.ravel().tolist(), *self._replacements.ravel().tolist()}
            self._sets = {code: self._sets[code] for code in used & self._sets.keys()}
        return Probe(
            FeatureTable(names, np.array(is_text), values, [*self._sets.values()]),
            self._replacements[:, picks],
            self.features.features_of(list(names)),
            rows.classes,
            rows.targets[chosen],
            weights / weights.sum(),
            rows.positions[chosen],
            None if rows.amounts is None else rows.amounts[chosen],
        )

    def _balanced(self, truth: I64, size: int) -> tuple[I64, F64]:
        """About `size` rows that favour rare classes, with weights that undo the favour."""
        counts = np.bincount(truth)
        odds = np.minimum(size / np.count_nonzero(counts) / counts[truth], 1.0)
        if truth.size <= size:
            odds[:] = 1.0
        # Evenly spaced draws along the odds give each row its chance, and never an empty sample.
        chosen = np.flatnonzero(np.diff(np.floor(odds.cumsum() + self._random.random()), prepend=0))
        return chosen, 1 / odds[chosen]

    def _remember(self, fresh: F64) -> None:
        """Keep an equal share of rows from each probe."""
        self._taken += 1
        if self._taken == 1:
            self._replacements = fresh
            return
        self._replacements = lengthened(self._replacements, len(fresh), np.nan)
        room = min(self._replacements.shape[1], fresh.shape[1])
        replaced = np.flatnonzero(self._random.random(room) < 1 / self._taken)
        self._replacements[:, replaced] = fresh[:, replaced]

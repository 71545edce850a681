"""A scikit-learn classifier or regressor with `partial_fit`."""

import copy
import inspect
from collections import deque
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from belated.core.errors import shown
from belated.core.label import Label
from belated.learners.foreign.base import (
    Classes,
    EstimatorAdapter,
    Features,
    Guess,
    MismatchError,
    Target,
)
from belated.learners.foreign.columns import Columns, FittedColumns

MOST_CALLS = 256  # to train on the kept rows again; more rows than that go in batches
_EXAMPLE_BYTES, _FEATURE_BYTES = 300, 100  # roughly, as Python objects


class Example(NamedTuple):
    features: Features
    label: Target
    weight: float

    @property
    def nbytes(self) -> int:
        return _EXAMPLE_BYTES + _FEATURE_BYTES * len(self.features)


class SklearnAdapter(EstimatorAdapter):
    """The first `partial_fit` fixes the classes and the width, which a stream reveals only slowly.

    So the latest rows are kept. When a class comes, or the columns run out, a fresh copy of the
    estimator learns them again. One that came trained is never replaced.
    """

    _fitted_mark = "classes_"  # an attribute that only a trained estimator has

    def __init__(self, estimator: Any, seed: int) -> None:
        if getattr(estimator, "random_state", seed) is None:
            estimator.random_state = seed % 2**32
        self._given = estimator
        self._came_trained = hasattr(estimator, self._fitted_mark)
        self._estimator = estimator if self._came_trained else None
        names = getattr(estimator, "feature_names_in_", None)
        self._names = None if names is None else list(names)
        self._columns = Columns()
        if self._came_trained:
            self._columns = FittedColumns(estimator.n_features_in_, self._names)
        self._takes_weights = "sample_weight" in inspect.signature(estimator.partial_fit).parameters
        self._classes: list[Any] = np.asarray(getattr(estimator, "classes_", [])).tolist()
        self._kept: deque[Example] = deque()
        self._kept_bytes = self._share = self._starts = 0

    def answer(self, features: Features, classes: Classes) -> Mapping[Any, float] | Guess:
        if (estimator := self._estimator) is None:
            return {}
        table = self._table([features])
        if not hasattr(estimator, "predict_proba"):
            return Guess(estimator.predict(table).tolist()[0])
        with np.errstate(all="ignore"):  # naive Bayes takes log(0) for a class it has not seen
            proba = estimator.predict_proba(table)[0]
        return dict(zip(estimator.classes_.tolist(), proba.tolist(), strict=True))

    def learn(self, features: Features, label: Target, weight: float, classes: Classes) -> None:
        example = Example(features, label, weight)
        if self._came_trained:
            if self._is_new(label):
                raise MismatchError(
                    f"was trained on the classes {shown(self._classes)}, and cannot take "
                    f"{shown(label)}. Spell the labels as it knows them, or give it untrained."
                )
            self._train(self._estimator, [example])
        else:
            self._columns.admit(features)
            if self._estimator is None or self._is_new(label) or self._columns.widen():
                self._refit(example, classes.known)
            else:
                self._train(self._estimator, [example])
            self._kept.append(example)
            self._kept_bytes += example.nbytes
            self.limit_bytes(self._share)
        self.ignored_weights += weight != 1 and not self._takes_weights

    def limit_bytes(self, share: int) -> None:
        self._share = share
        while self._kept_bytes > share:
            self._kept_bytes -= self._kept.popleft().nbytes

    def stats(self) -> dict[str, Any]:
        return {**super().stats(), "restarts": max(self._starts - 1, 0)}

    def _is_new(self, label: Target) -> bool:
        return label not in self._classes

    def _refit(self, latest: Example, known: Sequence[Label]) -> None:
        """Until the estimator can be told enough classes, rows are only kept."""
        self._estimator = None
        classes = sorted({*known, *self._weighted_classes(type(latest.label))})
        if len(classes) < self._fewest_classes():
            return
        self._classes = classes
        self._columns.widen()
        estimator, examples = copy.deepcopy(self._given), [*self._kept, latest]
        size = -(-len(examples) // MOST_CALLS)
        for start in range(0, len(examples), size):
            batch = examples[start : start + size]
            try:
                self._train(estimator, batch)
            except Exception:
                self._forget(start, start + size)  # or they would fail every start to come
                raise
        self._estimator = estimator
        self._starts += 1

    def _forget(self, start: int, stop: int) -> None:
        kept = list(self._kept)
        self._kept = deque(kept[:start] + kept[stop:])
        self._kept_bytes = sum(example.nbytes for example in self._kept)

    def _weighted_classes(self, kind: type) -> list[Any]:
        weights = getattr(self._given, "class_weight", None)
        return [it for it in weights if type(it) is kind] if isinstance(weights, dict) else []

    def _fewest_classes(self) -> int:
        priors = (getattr(self._given, name, None) for name in ("priors", "class_prior"))
        return max([2, *(len(prior) for prior in priors if prior is not None)])

    def _train(self, estimator: Any, examples: Sequence[Example]) -> None:
        rows, labels, weights = zip(*examples, strict=True)
        options: dict[str, Any] = {}
        if self._classes and not hasattr(estimator, "classes_"):
            options["classes"] = np.array(self._classes)
        if self._takes_weights and set(weights) != {1}:
            options["sample_weight"] = np.array(weights)
        estimator.partial_fit(self._table(rows), np.array(labels), **options)

    def _table(self, rows: Sequence[Features]) -> Any:
        matrix = self._columns.matrix(rows)
        if self._names is None:
            return matrix
        import polars as pl

        return pl.DataFrame(matrix, schema=self._names, orient="row")


class SklearnRegressorAdapter(SklearnAdapter):
    """With no classes, only new columns start it afresh."""

    _fitted_mark = "n_features_in_"

    def _is_new(self, label: Target) -> bool:
        return False

    def _fewest_classes(self) -> int:
        return 0

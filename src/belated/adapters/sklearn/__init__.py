"""belated as a scikit-learn classifier or regressor."""

# ruff: noqa: N803 (scikit-learn calls the table X)

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from belated.adapters.sklearn.training import in_order, train
from belated.core.arrays import F64
from belated.core.errors import ConfigError, InputError
from belated.core.extras import require_extra
from belated.core.label import Label
from belated.core.spec import LearnerSpec
from belated.engine.inputs.labels import plain_amount
from belated.engine.model import Model, engine_of

require_extra("sklearn", "sklearn")

# ruff: noqa: E402
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from belated.adapters.sklearn.estimator import _Estimator

__all__ = ["Classifier", "Regressor"]


class Classifier(_Estimator, ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A `belated.Model` that learns each row's label at once, in one pass.

    It takes raw numbers, text, categories and missing values, in frames, arrays or sparse matrices.

    Parameters
    ----------
    learner, memory
        As for `belated.Model`.
    shuffle
        Whether `fit` takes the rows in random order. Turn it off if they are in order of time, and
        the latest should count most. `partial_fit` never shuffles.
    random_state
        Seeds the learner and the shuffle.

    Attributes
    ----------
    model_
        The `belated.Model`, which can go on with `observe` and `label`.
    classes_, n_features_in_, feature_names_in_
        As usual in scikit-learn.

    Examples
    --------
    >>> Classifier().fit([[1], [2], [8], [9]] * 50, list("aabb") * 50).predict([[8.5]]).tolist()
    ['b']
    """

    classes_: NDArray[Any]

    def __init__(
        self,
        learner: str | LearnerSpec = "auto",
        *,
        memory: int | str = "256MB",
        shuffle: bool = True,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.learner = learner
        self.memory = memory
        self.shuffle = shuffle
        self.random_state = random_state

    def partial_fit(
        self,
        X: Any,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Learn more rows, in order. `classes` is optional: a new one may come at any time."""
        is_first = not self.__sklearn_is_fitted__()
        model = self._new_model(self._seed()) if is_first else self.model_
        rows, labels, weights = self._read(X, y, sample_weight, reset=is_first)
        declared = [] if classes is None else [np.asarray(classes)]
        known = _union([labels, *declared, *([] if is_first else [self.classes_])])
        train(model, rows, in_order(np.searchsorted(known, labels), weights), self._labels(known))
        return self._keep(model, known)

    def predict_proba(self, X: Any) -> F64:
        """A column for each of `classes_`, which is 0 for one that no row has had."""
        parts = self._answers(X)
        known, given = parts[0].classes, np.concatenate([answers.proba for answers in parts])
        proba = np.zeros((len(given), len(self.classes_)))
        for column, label in enumerate(self._labels(self.classes_)):
            if label in known:
                proba[:, column] = given[:, known.index(label)]
        proba[~proba.any(axis=1)] = 1  # nothing has been learned yet
        normalised: F64 = proba / proba.sum(axis=1, keepdims=True)
        return normalised

    def predict(self, X: Any) -> NDArray[Any]:
        """The likeliest class of each row."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[likeliest])

    def _new_model(self, seed: int) -> Model:
        return Model(self.learner, self.memory, seed=seed)

    def _checked(self, y: NDArray[Any]) -> NDArray[Any]:
        check_classification_targets(y)
        return y

    def _labels(self, values: NDArray[Any]) -> list[Label]:
        """scikit-learn takes whole floats for classes, where a `Model` takes integers."""
        return [int(label) if isinstance(label, float) else label for label in values.tolist()]

    def _keep(self, model: Model, values: NDArray[Any]) -> Self:
        self.model_, self.classes_ = model, values
        return self


class Regressor(_Estimator, RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """As `Classifier`, for a number. It needs no scaling of the target either.

    Parameters
    ----------
    learner, memory, quantiles
        As for `belated.Model`.
    shuffle, random_state
        As for `Classifier`.

    Attributes
    ----------
    model_
        The `belated.Model`, which can go on with `observe` and `label`.
    quantiles_
        The levels of the columns of `predict_quantiles`, in ascending order.
    n_features_in_, feature_names_in_
        As usual in scikit-learn.

    Examples
    --------
    >>> Regressor("dogd").fit([[1], [3]] * 200, [10, 30] * 200).predict([[2]]).round().tolist()
    [20.0]
    """

    quantiles_: F64

    def __init__(
        self,
        learner: str | LearnerSpec = "auto",
        *,
        memory: int | str = "256MB",
        shuffle: bool = True,
        random_state: int | np.random.RandomState | None = 0,
        quantiles: Sequence[float] | None = None,
    ) -> None:
        self.learner = learner
        self.memory = memory
        self.shuffle = shuffle
        self.random_state = random_state
        self.quantiles = quantiles

    def partial_fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Learn more rows, in order."""
        is_first = not self.__sklearn_is_fitted__()
        model = self._new_model(self._seed()) if is_first else self.model_
        rows, amounts, weights = self._read(X, y, sample_weight, reset=is_first)
        train(model, rows, in_order(np.arange(rows.height), weights), amounts)
        return self._keep(model, amounts)

    def predict(self, X: Any) -> F64:
        """The mean for each row; NaN if no row has had a weight."""
        return np.concatenate([answers.proba[:, 0] for answers in self._answers(X)])

    def predict_quantiles(self, X: Any) -> F64:
        """A column for each of `quantiles_`; NaN where too few rows have come to tell."""
        check_is_fitted(self)
        if not engine_of(self.model_).questions.has_quantiles:
            raise ConfigError(f"The learner {self.model_.learner} gives no quantiles. Use auto.")
        return np.concatenate([answers.quantiles for answers in self._answers(X)])

    def _new_model(self, seed: int) -> Model:
        return Model(
            self.learner, self.memory, seed=seed, task="regression", quantiles=self.quantiles
        )

    def _checked(self, y: NDArray[Any]) -> F64:
        if y.dtype.kind not in "biuf":  # `tolist` would turn times in nanoseconds into integers
            return np.array([*map(plain_amount, y if y.dtype.kind in "mM" else y.tolist())])
        amounts = y.astype(np.float64) + 0.0  # turns -0 into 0
        plain_amount(float(amounts[np.abs(amounts).argmax()]))  # which may refuse it
        return amounts

    def _labels(self, values: NDArray[Any]) -> F64:
        return values

    def _keep(self, model: Model, values: NDArray[Any]) -> Self:
        self.model_, self.quantiles_ = model, np.array(engine_of(model).questions.quantiles)
        return self


def _union(parts: list[NDArray[Any]]) -> NDArray[Any]:
    if len({isinstance(part.flat[0], str) for part in parts if part.size}) > 1:
        raise InputError("The labels mix text and numbers. Give y and classes in one type.")
    return np.unique(np.concatenate([part for part in parts if part.size]))

"""What the classifier and the regressor share: reading their input, and `fit`."""

# ruff: noqa: N803 (scikit-learn calls the table X)

from abc import ABC, abstractmethod
from collections.abc import Sequence
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import check_array, check_consistent_length, check_random_state
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from belated.adapters.sklearn.rows import Rows, is_frame, read_rows
from belated.adapters.sklearn.training import in_order, shuffled, train
from belated.core.arrays import F64
from belated.core.errors import ConfigError, InputError, shown
from belated.core.label import Label
from belated.engine.inputs.events import Answers
from belated.engine.inputs.weights import HEAVIEST, LIGHTEST, read_weight
from belated.engine.model import Model, engine_of


class _Estimator(ABC):
    shuffle: bool
    random_state: int | np.random.RandomState | None
    model_: Model
    n_features_in_: int

    @abstractmethod
    def _new_model(self, seed: int) -> Model: ...

    @abstractmethod
    def _checked(self, y: NDArray[Any]) -> NDArray[Any]:
        """`y`, if it suits the task."""

    @abstractmethod
    def _labels(self, values: NDArray[Any]) -> Sequence[Label] | F64:
        """Values of `y`, as a `Model` takes them."""

    @abstractmethod
    def _keep(self, model: Model, values: NDArray[Any]) -> Self:
        """Become fitted, having learned these values of `y`."""

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Start afresh, and learn all the rows."""
        if not isinstance(self.shuffle, bool | np.bool_):
            raise ConfigError(f"shuffle is {shown(self.shuffle)}. Give True or False.")
        if self.__sklearn_is_fitted__():
            del self.model_
        seed = self._seed()
        model = self._new_model(seed)
        rows, labels, weights = self._read(X, y, sample_weight, reset=True)
        if not weights.any():
            raise InputError("Every sample weight is zero. Give at least one row a weight.")
        values, codes = np.unique(labels, return_inverse=True)
        examples = in_order(codes, weights)
        if self.shuffle:
            examples = shuffled(rows, examples, seed)
        train(model, rows, examples, self._labels(values))
        return self._keep(model, values)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.string = True
        return tags

    def _answers(self, X: Any) -> list[Answers]:
        """For the rows, a part at a time."""
        check_is_fitted(self)
        rows, engine = self._read_rows(X, reset=False), engine_of(self.model_)
        return [engine.predict_table(rows.take(span)) for span in rows.spans(rows.height)]

    def _seed(self) -> int:
        if isinstance(self.random_state, Integral):
            return int(self.random_state)
        return int(check_random_state(self.random_state).randint(2**31))

    def _read(
        self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None, reset: bool
    ) -> tuple[Rows, NDArray[Any], F64]:
        if y is None:
            name = type(self).__name__
            raise InputError(f"{name} requires y to be passed, but the target y is None.")
        rows, labels = self._read_rows(X, reset), column_or_1d(y, warn=True)
        labels = self._checked(check_array(labels, ensure_2d=False, dtype=None, input_name="y"))
        check_consistent_length(range(rows.height), labels)
        return rows, labels, _read_weights(sample_weight, rows.height)

    def _read_rows(self, X: Any, reset: bool) -> Rows:
        table = X
        if not (is_frame(X) and all(X.shape)):
            # As objects, or one word in a list would turn its numbers into text.
            is_mixed = isinstance(X, list | tuple) and np.asarray(X).dtype.kind == "U"
            table = check_array(
                X,
                accept_sparse="csr",
                dtype=object if is_mixed else None,
                ensure_all_finite=False,
                estimator=self,
            )
        validate_data(self, X, reset=reset, skip_check_array=True)
        numbered = (f"x{at}" for at in range(self.n_features_in_))
        return read_rows(table, list(getattr(self, "feature_names_in_", numbered)))


def _read_weights(sample_weight: ArrayLike | None, height: int) -> F64:
    weights = np.asarray(1.0 if sample_weight is None else sample_weight, np.float64)
    if weights.shape not in ((), (height,)):
        raise InputError(f"sample_weight has the shape {weights.shape}. Give {height} numbers.")
    weights = np.broadcast_to(weights, height)
    for odd in weights[(weights != 0) & ~((weights >= LIGHTEST) & (weights <= HEAVIEST))][:1]:
        read_weight(float(odd))  # which refuses it
    return weights

"""belated as a River classifier or regressor."""

import math
from collections.abc import Hashable, Mapping, Sequence
from datetime import date, timedelta
from typing import Any

import numpy as np

from belated.core.errors import ConfigError, InputError
from belated.core.extras import require_extra
from belated.core.label import Label
from belated.core.spec import LearnerSpec
from belated.engine.inputs.times import read_time
from belated.engine.model import Model, Prediction, Time, engine_of

require_extra("river", "river")

from river import base, conf  # noqa: E402

__all__ = ["Classifier", "Regressor"]


class _Estimator:
    model: Model

    def learn_one(
        self,
        x: dict[Hashable, Any],
        y: Label | float,
        w: float | None = None,
        *,
        id: str | int | None = None,
        t: Time | None = None,
    ) -> None:
        """Learn a row of weight `w`. `t` is the time, which a `timeout` such as "30d" needs."""
        task = engine_of(self.model).task
        (label,) = task.read_labels([y], None)
        if task.target_of(label) is None:
            task.new_outputs([label])  # refuses it before the features, which would stay pending
        # By the model's own count, so that a loaded model's earlier ids are not used again.
        row = f"\0{engine_of(self.model).rows}" if id is None else id
        self.model.observe(row, _features(x), t, weight=w)
        self.model.label(row, label, t)

    def censor_one(self, id: str | int, *, t: Time | None = None) -> None:
        """Say that the row with this `id` will never have a label, as `Model.censor` does."""
        self.model.censor(id, t)

    @property
    def _raw_memory_usage(self) -> int:
        """River's own count would wander into the compiler, and may meet dead references there."""
        return engine_of(self.model).bytes_held()

    def _predict(self, x: dict[Hashable, Any], id: str | int | None, t: Time | None) -> Prediction:
        if id is None:
            return self.model.predict(_features(x))
        return self.model.observe(id, _features(x), t)

    def __str__(self) -> str:
        return f"belated({self.model.learner})"


class Classifier(_Estimator, base.Classifier):
    """A `belated.Model` with River's methods. It takes raw numbers, text and missing values.

    Give a row the same `id` when predicting and when learning, and it is pending in between, so
    that its wait counts as evidence. Without an `id`, predicting changes nothing.

    Parameters
    ----------
    learner, memory, timeout, default_label, seed, classes
        As for `belated.Model`.

    Attributes
    ----------
    model
        The `belated.Model`, for its `stats` and `save`. Assign a loaded one to go on from it.

    Examples
    --------
    >>> classifier = Classifier()
    >>> classifier.predict_proba_one({"amount": 42.0, "country": "DE"}, id="tx-1")
    {}
    >>> classifier.learn_one({"amount": 42.0, "country": "DE"}, "ok", id="tx-1")
    >>> classifier.predict_one({"amount": 7.5})
    'ok'
    """

    def __init__(
        self,
        learner: str | LearnerSpec = "auto",
        memory: int | str = "256MB",
        timeout: float | str | timedelta | None = None,
        default_label: Label | None = None,
        seed: int = 0,
        classes: Sequence[Label] | None = None,
    ) -> None:
        self.learner = learner
        self.memory = memory
        self.timeout = timeout
        self.default_label = default_label
        self.seed = seed
        self.classes = classes
        self.model = Model(learner, memory, timeout, default_label, seed, classes=classes)

    def predict_proba_one(
        self,
        x: dict[Hashable, Any],
        *,
        id: str | int | None = None,
        t: Time | None = None,
        **kwargs: Any,
    ) -> dict[Label, float]:
        """Each class's probability. With an `id`, the row also starts to wait for its label."""
        return self._predict(x, id, t).proba

    @property
    def _multiclass(self) -> bool:
        return True


class Regressor(_Estimator, base.Regressor):
    """As `Classifier`, for a number. It needs no scaling of the target either.

    Parameters
    ----------
    learner, memory, timeout, default_label, seed, quantiles
        As for `belated.Model`.

    Attributes
    ----------
    model
        The `belated.Model`, for its `stats` and `save`. Assign a loaded one to go on from it.

    Examples
    --------
    >>> regressor = Regressor("dogd")
    >>> regressor.learn_one({"items": 3, "country": "DE"}, 42.0)
    >>> regressor.predict_one({"items": 2})
    42.0
    """

    def __init__(
        self,
        learner: str | LearnerSpec = "auto",
        memory: int | str = "256MB",
        timeout: float | str | timedelta | None = None,
        default_label: float | None = None,
        seed: int = 0,
        quantiles: Sequence[float] | None = None,
    ) -> None:
        self.learner = learner
        self.memory = memory
        self.timeout = timeout
        self.default_label = default_label
        self.seed = seed
        self.quantiles = quantiles
        self.model = Model(
            learner, memory, timeout, default_label, seed, task="regression", quantiles=quantiles
        )

    def predict_one(
        self,
        x: dict[Hashable, Any],
        with_interval: bool = False,
        *,
        id: str | int | None = None,
        t: Time | None = None,
        **kwargs: Any,
    ) -> Any:
        """The mean, or 0 before any label. With an `id`, the row also starts to wait for its label.

        `with_interval` gives a `river.conf.Interval` instead, from the lowest quantile to the
        highest. An end that the stream cannot tell yet is infinite.
        """
        if not with_interval:
            return self._predict(x, id, t).value or 0.0
        if len(engine_of(self.model).questions.quantiles) < 2:
            raise ConfigError("An interval needs two quantiles. Give some such as [0.1, 0.9].")
        low, *_, high = self.predict_quantiles_one(x, id=id, t=t).values()
        return conf.Interval(-math.inf if low is None else low, math.inf if high is None else high)

    def predict_quantiles_one(
        self, x: dict[Hashable, Any], *, id: str | int | None = None, t: Time | None = None
    ) -> dict[float, float | None]:
        """By level, and None where the stream cannot tell yet. `id` is as for `predict_one`."""
        if not engine_of(self.model).questions.has_quantiles:
            raise ConfigError(f"The learner {self.model.learner} gives no quantiles. Use auto.")
        return self._predict(x, id, t).quantiles


def _features(x: Mapping[Hashable, Any]) -> dict[str, Any]:
    """River's names need not be text, and its rows hold the times that `moment=` names."""
    if not isinstance(x, Mapping):
        return x  # for the model to refuse
    features = {str(name): _in_seconds(value) for name, value in x.items()}
    if len(features) < len(x):
        raise InputError("Two features have the same name as text, as 1 and '1' do. Rename one.")
    return features


def _in_seconds(value: Any) -> Any:
    if not isinstance(value, date | timedelta | np.datetime64 | np.timedelta64):
        return value
    if value != value:  # NaT
        return None
    if isinstance(value, timedelta | np.timedelta64):
        return np.timedelta64(value) / np.timedelta64(1, "s")
    return read_time(value)[1]

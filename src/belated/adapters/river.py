"""belated as a River classifier."""

from collections.abc import Hashable, Mapping, Sequence
from datetime import date, timedelta
from typing import Any

import numpy as np

from belated.core.errors import InputError
from belated.core.extras import require_extra
from belated.core.label import Label
from belated.core.spec import LearnerSpec
from belated.engine.inputs.labels import plain_label
from belated.engine.inputs.times import read_time
from belated.engine.model import Model, Time, engine_of

require_extra("river", "river")

from river import base  # noqa: E402

__all__ = ["Classifier"]


class Classifier(base.Classifier):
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

    def learn_one(
        self,
        x: dict[Hashable, Any],
        y: Label,
        w: float | None = None,
        *,
        id: str | int | None = None,
        t: Time | None = None,
    ) -> None:
        """Learn a row of weight `w`. `t` is the time, which a `timeout` such as "30d" needs."""
        label, task = plain_label(y), engine_of(self.model).task
        if task.target_of(label) is None:
            task.new_outputs([label])  # refuses it before the features, which would stay pending
        # By the model's own count, so that a loaded model's earlier ids are not used again.
        row = f"\0{engine_of(self.model).rows}" if id is None else id
        self.model.observe(row, _features(x), t, weight=w)
        self.model.label(row, label, t)

    def censor_one(self, id: str | int, *, t: Time | None = None) -> None:
        """Say that the row with this `id` will never have a label, as `Model.censor` does."""
        self.model.censor(id, t)

    def predict_proba_one(
        self,
        x: dict[Hashable, Any],
        *,
        id: str | int | None = None,
        t: Time | None = None,
        **kwargs: Any,
    ) -> dict[Label, float]:
        """Each class's probability. With an `id`, the row also starts to wait for its label."""
        if id is None:
            return self.model.predict(_features(x)).proba
        return self.model.observe(id, _features(x), t).proba

    def __str__(self) -> str:
        return f"belated({self.model.learner})"

    @property
    def _multiclass(self) -> bool:
        return True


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

"""A River classifier, regressor or pipeline."""

import copy
import inspect
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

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

_TRUTHS = {"1": True, "true": True, "yes": True} | dict.fromkeys(("0", "-1", "false", "no"), False)


class RiverAdapter(EstimatorAdapter):
    """What a model can take is found by trying, on a copy: its signatures do not tell."""

    def __init__(self, model: Any, positive: Label | None) -> None:
        self._model, self._positive = model, positive
        self._wants_booleans: bool | None = None
        self._first_is_true = False  # of the two classes, if it wants booleans
        self._takes_weights: bool | None = None

    @property
    def is_binary(self) -> bool:
        return bool(self._wants_booleans)

    def answer(self, features: Features, classes: Classes) -> Mapping[Any, float] | Guess:
        spelled = self._spellings(features, classes)
        answer = _ask(self._model, features)
        if spelled is None:
            return answer
        if isinstance(answer, Guess):
            return Guess(next((y for y, truth in spelled.items() if truth == answer.label), None))
        return {label: answer.get(truth, 0.0) for label, truth in spelled.items()}

    def learn(self, features: Features, label: Target, weight: float, classes: Classes) -> None:
        spelled = self._spellings(features, classes)
        target = label if spelled is None else spelled[label]
        if weight != 1 and self._takes_weights is None:
            self._takes_weights = _takes_weights(self._model, features, target)
        if weight != 1 and self._takes_weights:
            self._model.learn_one(features, target, w=weight)
        else:
            self._model.learn_one(features, target)
            self.ignored_weights += weight != 1

    def _spellings(self, features: Features, classes: Classes) -> dict[Any, bool] | None:
        """Each label as a boolean, or None if the model takes them as they are."""
        known = classes.known
        if self._wants_booleans is None:
            wants_booleans = _wants_booleans(self._model, features, known[0])
            self._first_is_true = wants_booleans and self._is_true(features, classes)
            self._wants_booleans = wants_booleans
        if not self._wants_booleans:
            return None
        if len(known) > 2:
            raise MismatchError(
                f"takes two classes, and there are {len(known)}. Wrap it in River's "
                "multiclass.OneVsRestClassifier."
            )
        if len(known) == 2 and self._positive not in (None, *known):
            raise MismatchError(
                f"has the positive label {shown(self._positive)}, but the labels are "
                f"{shown(known[0])} and {shown(known[1])}. Name one of those."
            )
        return dict(zip(known, (self._first_is_true, not self._first_is_true), strict=False))

    def _is_true(self, features: Features, classes: Classes) -> bool:
        """Whether the first class is the model's True."""
        first = classes.known[0]
        if self._positive is not None:
            return first == self._positive
        if (truth := _TRUTHS.get(str(first).lower())) is not None:
            return truth
        if classes.default is None and _is_trained(self._model, features):
            raise MismatchError(
                f"was trained on True and False, and it is not clear which {shown(first)} is. "
                "Name the label that is True: belated.learners.Wrapped(model, positive=LABEL)."
            )
        return False


class RiverRegressorAdapter(RiverAdapter):
    _has_learned = False

    def answer(self, features: Features, classes: Classes) -> Guess:
        """River's regressors say 0 while they know nothing."""
        value = self._model.predict_one(features)
        return Guess(value if self._has_learned or value != 0 else None)

    def learn(self, features: Features, label: Target, weight: float, classes: Classes) -> None:
        super().learn(features, label, weight, classes)
        self._has_learned = True

    def _spellings(self, features: Features, classes: Classes) -> None:
        return None


def _ask(model: Any, features: Features) -> Mapping[Any, float] | Guess:
    with suppress(NotImplementedError):
        if hasattr(model, "predict_proba_one"):
            answer = model.predict_proba_one(features)
            # An active learner adds whether it wants the label, which it gets in any case.
            return (answer[0] if isinstance(answer, tuple) else answer) or {}
    return Guess(model.predict_one(features))


def _wants_booleans(model: Any, features: Features, label: Label) -> bool:
    if getattr(model, "_multiclass", False) and not isinstance(label, str):
        return False
    answer = _ask(copy.deepcopy(model), dict(features))
    labels = [answer.label] if isinstance(answer, Guess) else list(answer)
    return bool(labels) and all(isinstance(label, bool | np.bool_) for label in labels)


def _is_trained(model: Any, features: Features) -> bool:
    """Whether it prefers a class where a fresh one does not."""
    for probe in (features, {}):
        with suppress(Exception):  # a step of a pipeline may need a feature
            fresh = _ask(model.clone(), dict(probe))
            is_blank = isinstance(fresh, Guess) or len(set(fresh.values())) <= 1
            if is_blank and _ask(copy.deepcopy(model), dict(probe)) != fresh:
                return True
    return False


def _takes_weights(model: Any, features: Features, target: Target) -> bool:
    parameters = inspect.signature(getattr(model, "_last_step", model).learn_one).parameters
    if "w" in parameters:
        return True
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        return False
    trial = copy.deepcopy(model)
    try:
        for _ in range(20):  # an ensemble passes its keywords on, but only when it draws the row
            trial.learn_one(dict(features), target, w=1.0)
    except TypeError:
        return False
    return True

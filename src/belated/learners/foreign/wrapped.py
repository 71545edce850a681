"""Another library's estimator as a learner: whether it can be one, and what it is called."""

import copy
import inspect
from dataclasses import KW_ONLY, dataclass
from typing import Any

from belated.core.errors import ConfigError
from belated.core.learner import Learner
from belated.core.spec import LearnerSpec
from belated.learners.foreign.learner import WrappedLearner, WrappedRegression
from belated.learners.foreign.river_adapter import RiverAdapter, RiverRegressorAdapter
from belated.learners.foreign.sklearn_adapter import SklearnAdapter, SklearnRegressorAdapter

_LONGEST_NAME = 60


@dataclass(frozen=True, eq=False, repr=False)
class Wrapped(LearnerSpec):
    """A River classifier or regressor, or a scikit-learn one with `partial_fit`.

    An estimator that is given as `learner=` is wrapped in this. Use it yourself to set an option.

    Args:
        estimator: Fresh or trained. It is copied, and never changed.
        alias: Its name in results and errors.
        positive: The label that a binary River classifier takes as True.
    """

    name = "wrapped"
    can_be_saved = False
    tasks = ("classification", "regression")  # `build_for` refuses the one that does not suit

    estimator: Any
    _: KW_ONLY
    alias: str | None = None
    positive: str | int | None = None

    __eq__, __hash__ = object.__eq__, object.__hash__

    def __post_init__(self) -> None:
        classifies = "classification" in _tasks_of(self.estimator)
        if self.positive is not None and not (classifies and _is_river(self.estimator)):
            raise ConfigError(f"{self} takes the labels as they are. Leave out positive.")
        try:
            object.__setattr__(self, "estimator", copy.deepcopy(self.estimator))
        except Exception as error:
            raise ConfigError(
                f"{self} cannot be copied ({error}), and belated trains only a copy. Take open "
                "files, locks and connections out of it."
            ) from error

    def build(self, seed: int) -> Learner:
        return self.build_for("classification", seed)

    def build_for(self, task: str, seed: int) -> Learner:
        has_amounts = task == "regression"
        if task not in _tasks_of(self.estimator):
            raise ConfigError(
                f"{self} is not a regressor. Give one, or leave out task (--task)."
                if has_amounts
                else f"{self} is not a classifier. Give one, or to predict a number, set "
                'task="regression" (--task regression).'
            )
        estimator = copy.deepcopy(self.estimator)
        river, sklearn, learner = (
            (RiverRegressorAdapter, SklearnRegressorAdapter, WrappedRegression)
            if has_amounts
            else (RiverAdapter, SklearnAdapter, WrappedLearner)
        )
        is_river = _is_river(estimator)
        adapter = river(estimator, self.positive) if is_river else sklearn(estimator, seed)
        return learner(str(self), adapter)

    def __str__(self) -> str:
        return _name_of(self.estimator) if self.alias is None else str(self.alias)

    def __repr__(self) -> str:
        return f"Wrapped({self})"


def _is_river(estimator: object) -> bool:
    return hasattr(estimator, "learn_one")


def _tasks_of(estimator: Any) -> list[str]:
    """Those that its methods suit. Raises ConfigError if there is none."""
    if isinstance(estimator, type):
        name = estimator.__name__
        raise ConfigError(f"The learner is the class {name}. Give an instance, such as {name}().")
    if _is_river(estimator):
        last_step = getattr(estimator, "_last_step", estimator)
        has_proba = hasattr(last_step, "predict_proba_one")
        guesses = hasattr(last_step, "predict_one") and not has_proba
        # Of River's own, regressors and clusterers have `predict_one` alone. Others' may do either.
        classifies = has_proba or (guesses and not hasattr(last_step, "_supervised"))
        regresses = guesses and getattr(last_step, "_supervised", True)
    elif hasattr(estimator, "partial_fit"):
        parameters = inspect.signature(estimator.partial_fit).parameters
        needs_y = "y" in parameters and parameters["y"].default is inspect.Parameter.empty
        classifies = "classes" in parameters
        regresses = needs_y and hasattr(estimator, "predict") and not classifies
    else:
        raise ConfigError(
            f"{_name_of(estimator)} has neither partial_fit nor learn_one, so it cannot learn from "
            "a stream. Give an estimator that has one, such as scikit-learn's SGDClassifier or "
            "SGDRegressor."
        )
    if not (classifies or regresses):
        raise ConfigError(
            f"{_name_of(estimator)} is not a classifier or a regressor. Give one, or a River "
            "pipeline that ends in one."
        )
    return ["classification"] * classifies + ["regression"] * regresses


def _name_of(estimator: object) -> str:
    """As its own library prints it, if that is short."""
    text = " ".join(str(estimator).split())
    if len(text) <= _LONGEST_NAME and not text.startswith("<"):
        return text
    last_step = getattr(estimator, "_last_step", None)
    return type(estimator).__name__ if last_step is None else f"... | {_name_of(last_step)}"

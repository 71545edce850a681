"""Online classification when labels come late, rarely, first or never."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from belated import learners
from belated.core.errors import BelatedError, BudgetWarning

if TYPE_CHECKING:
    from belated.engine.model import Model, Prediction, load
    from belated.evaluate.replay import ReplayResult, replay

__all__ = [
    "BelatedError",
    "BudgetWarning",
    "Model",
    "Prediction",
    "ReplayResult",
    "learners",
    "load",
    "replay",
]

# Imported on first use: numba and polars take a second, which `belated --help` must not pay.
_LAZY = {
    "Model": "belated.engine.model",
    "Prediction": "belated.engine.model",
    "ReplayResult": "belated.evaluate.replay",
    "load": "belated.engine.model",
    "replay": "belated.evaluate.replay",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'belated' has no attribute {name!r}")
    globals()[name] = getattr(import_module(_LAZY[name]), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__

"""Online classification when labels come late, rarely, first or never."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from belated import learners
from belated.core.errors import BelatedError, BudgetWarning

if TYPE_CHECKING:
    from belated.engine.model import Model, Prediction, load

__all__ = ["BelatedError", "BudgetWarning", "Model", "Prediction", "learners", "load"]

# Imported on first use: numba and polars take a second, which `belated --help` must not pay.
_LAZY = {
    "Model": "belated.engine.model",
    "Prediction": "belated.engine.model",
    "load": "belated.engine.model",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'belated' has no attribute {name!r}")
    globals()[name] = getattr(import_module(_LAZY[name]), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__

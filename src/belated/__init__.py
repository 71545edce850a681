"""Online classification, regression and durations when labels come late, rarely, first or never.

The public modules are this one, `belated.learners`, and `belated.adapters.river`, `.sklearn` and
`.spark`, each with the names in its `__all__`. Every other module is private, and may change in
any release.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from belated import learners
from belated.core.errors import BelatedError, BudgetWarning, HealthWarning, InputWarning, SpillError

if TYPE_CHECKING:
    from belated.client import Client
    from belated.core.prediction import Prediction
    from belated.engine.model import Model, load
    from belated.evaluate.replay import replay
    from belated.evaluate.result import ReplayResult

__all__ = [
    "BelatedError",
    "BudgetWarning",
    "Client",
    "HealthWarning",
    "InputWarning",
    "Model",
    "Prediction",
    "ReplayResult",
    "SpillError",
    "learners",
    "load",
    "replay",
]

# Imported on first use: numba and polars take a second, which `belated --help` must not pay.
_LAZY = {
    "Client": "belated.client",
    "Model": "belated.engine.model",
    "Prediction": "belated.core.prediction",
    "ReplayResult": "belated.evaluate.result",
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

"""Learners as typed objects: `belated.Model(learner=DOGD(step=0.01))`.

`__init__.pyi` lists them. Each is imported on first use, since it brings numba and its kernels.
"""

import ast
from importlib import import_module
from pkgutil import get_data

# lazy_loader does the same, but cannot read the list from a zipped package.
_MODULES = {
    imported.name: line.module
    for line in ast.parse(get_data(__name__, "__init__.pyi")).body
    for imported in line.names
}

__all__ = list(_MODULES)


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)


def __dir__() -> list[str]:
    return __all__

"""Each module here has `check(data)`, `SEEDS` to start from, and `WORDS` for the fuzzer to insert.

`check` may raise a BelatedError, which is a clean refusal. Anything else is a fault.
"""

import pkgutil
import warnings
from importlib import import_module
from types import ModuleType

from belated import BelatedError

NAMES = [module.name for module in pkgutil.iter_modules(__path__)]


def load(name: str) -> ModuleType:
    return import_module(f"{__name__}.{name}")


def check(target: ModuleType, data: bytes) -> bool:
    """Whether the input was accepted."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            target.check(data)
        except BelatedError as refusal:
            message = str(refusal)
        else:
            return True
    assert len(message.encode()) < 2000, "a message must be short, and printable"
    return False

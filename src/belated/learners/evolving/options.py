"""Options that are estimated from the stream unless they are given."""

from typing import Any

from belated.core.spec import option


def estimated(help: str, low: float, high: float) -> Any:
    return option("auto", help, low=low, high=high, choices=("auto",))


def horizon_option() -> Any:
    return estimated("rounds after a switch; auto: those so far", 2, 1e15)


def given(value: float | str) -> float:
    """Kernels take 0 for an option that is to be estimated."""
    return 0.0 if isinstance(value, str) else value

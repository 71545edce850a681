"""Errors and warnings that a user can cause. Each message names the cause and the remedy."""


class BelatedError(Exception):
    """Base of every error that belated raises on purpose."""


class InputError(BelatedError, ValueError):
    """An event, table or file that cannot be used."""


class ConfigError(BelatedError, ValueError):
    """An option that is unknown, out of range or at odds with another."""


class SnapshotError(BelatedError):
    """A snapshot that cannot be written or read."""


class SpillError(BelatedError):
    """A spill folder that is full, damaged or in use."""


class BudgetWarning(UserWarning):
    """The memory budget made a model give something up."""


class HealthWarning(UserWarning):
    """A model has found something wrong with its stream. `stats()["health"]` has the findings."""


class InputWarning(UserWarning):
    """The input was read, but perhaps not as its author meant."""


def shown(value: object, limit: int = 60) -> str:
    """A user's value as it should appear in a message: quoted, escaped and short."""
    if isinstance(value, int) and value.bit_length() > 4 * limit:
        return "a huge integer"  # repr refuses integers of thousands of digits
    text = repr(value)
    return text if len(text) <= limit else text[: limit - 3] + "..."


def require(holds: object, what: str) -> None:
    """For the checks of a load, which reports a ValueError as a damaged snapshot."""
    if not holds:
        raise ValueError(f"wrong {what}")

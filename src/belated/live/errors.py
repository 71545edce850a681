"""What can go wrong with a state folder."""

from belated.core.errors import BelatedError


class StateError(BelatedError):
    """A state folder that is in use, foreign, newer or damaged."""


class TransientError(StateError):
    """Nothing was applied or lost, and the same call may work when it is made again."""


class Unwritable(TransientError):  # noqa: N818
    """The disk refused a write."""


class SpillUnusable(TransientError):  # noqa: N818
    """A model's spilled rows cannot be read or written, although their disk has room."""


class Unreadable(TransientError):  # noqa: N818
    """The system refused a read, which says nothing of whether the file is sound."""

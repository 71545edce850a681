"""What the pipeline asks of a task's metrics."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import ClassVar

from belated.core.arrays import F64, I64
from belated.core.state import State
from belated.core.steps import StepBatch
from belated.engine.health.monitor import Monitor
from belated.engine.inputs.inbox import Inbox


class Scorer(State, ABC):
    """Keeps each row's answers, and judges the first once its target is known.

    The engine sizes its "row" and "output" axes, as it does a learner's.
    """

    outputs_name: ClassVar[str | None]  # what messages call the outputs; None if there is just one

    @abstractmethod
    def runner(self, batch: StepBatch, inbox: Inbox, monitor: Monitor) -> Callable[[], bool]:
        """A call that takes the steps after the learner, fills in the inbox's answers, shows
        each step to the monitor, and clears the batch. It returns whether the monitor has news."""

    @abstractmethod
    def plan(self, share: int, outputs: int) -> dict[str, int] | None:
        """The lengths of its own axes that fit in `share` bytes, if any do. Changes nothing."""

    @abstractmethod
    def adopt(self, plan: Mapping[str, int]) -> None: ...

    def add_output(self, outputs: int) -> None:
        """Called between batches, once the "output" axis has room for one more."""

    def impurity(self, rows: I64) -> F64 | None:
        """How unsure the first answer to each of these pending rows was; NaN if it had none."""
        return None

    @abstractmethod
    def verify_rows(self, rows: I64, ordinals: I64, targets: F64, outputs: int) -> None:
        """After a load, raise ValueError unless it can score these rows, which are in use."""

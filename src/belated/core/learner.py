"""What the engine asks of a learner."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

from belated.core.label import Label
from belated.core.state import State
from belated.core.steps import StepBatch


class Timing(NamedTuple):
    """What a model asks besides classes. Ages count from a row's opening, in clock units."""

    horizons: tuple[float, ...] = ()  # for `batch.within`, in any order
    levels: tuple[float, ...] = ()  # for `batch.quantiles`
    is_duration: bool = False  # there is one output, and a label only says that its row has ended
    has_amounts: bool = False  # there is one output, and a target is any number
    has_offset: bool = False  # a feature holds another model's answer: see `batch.offset_slot`

    @property
    def sizes(self) -> dict[str, int]:
        return {"horizon": len(self.horizons), "level": len(self.levels)}


class Learner(State, ABC):
    """A state and a loop over steps.

    The engine sizes three axes, wherever an array names them: "row" (scratch for each stored
    row), "slot" (one for each feature or category) and "output". Their lengths are capacities,
    which results must never depend on: loop to `batch.classes`, not to the end of the axis.
    The engine may renumber rows and slots between batches, so an array that holds such numbers
    must say so with `refers`. Any other axis is the learner's own, and `plan` bounds it.
    """

    revisits: ClassVar[bool] = False  # whether the learner wants WAIT steps
    holds_bursts: ClassVar[bool] = False  # whether it wants a burst of labels in its rows' order
    # Whether it answers horizons and quantiles, and a QUERY with a row.
    answers_when: ClassVar[bool] = False
    takes_offset: ClassVar[bool] = False
    grows: ClassVar[bool] = False  # whether its `plan` does, so that it can lend none of its share
    longest_batch: ClassVar[int] = 2048  # steps; a short one stays in the processor's cache
    # Whether it calls `batch.name_of`; a batch then holds one event. A class or an instance may set
    # it. An annotation would make it a member of the state, which starts false.
    reads_names = False
    least_outputs = 0  # that the "output" axis must hold, whatever the task has; likewise
    labels: Sequence[Label] = ()  # the classes as the user gave them, by number
    default_label: object = None

    @abstractmethod
    def runner(self, batch: StepBatch) -> Callable[[], object]:
        """A call that takes the batch's unread steps in order, answering in `batch.proba`.

        For a compiled learner: `bind(its_kernel, self, batch)`.
        """

    def set_timing(self, timing: Timing) -> None:
        """Called once, before the first `plan`."""

    def plan(self, share: int, classes: int) -> dict[str, int]:
        """The most that its own axes may hold, changing nothing.

        Arrays with neither a "row" nor a "slot" axis must then fit in `share` bytes, for
        `classes` classes. Called at the start, and when either number changes.
        """
        return {}

    def adopt(self, plan: Mapping[str, int]) -> None:
        """Live within a `plan` from now on. A learner may grow towards it as needed."""
        self.resize(plan)

    def parked(self, paths: list[str]) -> list[str]:
        """Those of its arrays by row that go to disk with a row. For any other, it must let go of
        the row at PARK, and start it afresh at RECALL."""
        return paths

    def add_class(self, classes: int) -> None:
        """Called between batches, once the "output" axis has room for the new class."""

    def stats(self, labels: list[str], now: float) -> dict[str, Any]:
        """Plain values for `Model.stats()`. `labels` are the classes as text; change nothing."""
        return {}

    def feature_changes(self, name_of: Callable[[int], str]) -> list[dict[str, Any]] | None:
        """The features that came and went, or None if the learner does not watch for that."""
        return None

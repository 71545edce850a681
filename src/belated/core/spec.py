"""A learner's name and options, as an object and as text. Nothing here needs numba."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from dataclasses import Field, dataclass, field, fields
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, ClassVar

from belated.core.errors import ConfigError, shown

if TYPE_CHECKING:
    from belated.core.learner import Learner


def option(
    default: Any,
    help: str,
    *,
    low: float = 0,
    high: float = 1e15,
    choices: Collection[str] = (),
) -> Any:
    """Declare an option: a bool, a number from `low` to `high`, or one of the words `choices`.

    A number option may have `choices` too, as words that stand for a rule.
    """
    limits = {"low": low, "high": high, "choices": choices}
    return field(default=default, metadata={"help": help, **limits})


@dataclass(frozen=True, kw_only=True)
class LearnerSpec(ABC):
    """Subclasses are frozen dataclasses of `option`s. The docstring's first line is a summary."""

    name: ClassVar[str]  # the class's name in lower case, with any hyphens
    can_be_saved: ClassVar[bool] = True  # whether all that its learner holds is declared state
    tasks: ClassVar[tuple[str, ...]] = ("classification",)  # any other is refused

    @abstractmethod
    def build(self, seed: int) -> "Learner":
        """A new learner, which draws any random numbers from `seed`."""

    def build_for(self, task: str, seed: int) -> "Learner":
        """For one of its `tasks`. Only a learner whose state differs by task needs its own."""
        return self.build(seed)

    def __post_init__(self) -> None:
        for declared in fields(self):
            value = _checked(self.name, declared, getattr(self, declared.name))
            object.__setattr__(self, declared.name, value)

    def options(self) -> dict[str, Any]:
        return {declared.name: getattr(self, declared.name) for declared in fields(self)}

    def __str__(self) -> str:
        changed = [
            f"{declared.name}={str(value).lower()}"
            for declared in fields(self)
            if (value := getattr(self, declared.name)) != declared.default
        ]
        return f"{self.name}:{','.join(changed)}" if changed else self.name


def _checked(learner: str, declared: Field[Any], value: Any) -> Any:
    """`value` as the option's own type."""
    kinds = getattr(declared.type, "__args__", (declared.type,))
    low, high, choices = (declared.metadata[key] for key in ("low", "high", "choices"))
    wanted = [repr(choice) for choice in choices]
    if isinstance(value, str) and value in choices:
        return value
    if bool in kinds:
        if isinstance(value, bool):
            return value
        wanted.append("true or false")
    elif int in kinds or float in kinds:
        kind, family, noun = (float, Real, "a") if float in kinds else (int, Integral, "a whole")
        number: Any = value
        if isinstance(value, family) and not isinstance(value, bool) and low <= number <= high:
            return kind(number)
        wanted.append(f"{noun} number from {low:g} to {high:g}")
    raise ConfigError(
        f"The option {declared.name} of {learner} is {shown(value)}. Give {' or '.join(wanted)}."
    )

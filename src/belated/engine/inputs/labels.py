"""Labels as users give them, and the class numbers that kernels see."""

from collections.abc import Iterable, Sequence
from decimal import Decimal
from enum import Enum
from numbers import Real

import numpy as np

from belated.core.errors import ConfigError, InputError, shown
from belated.core.label import Label
from belated.engine.inputs.single import as_number

MAX_CLASSES = 1024
MAX_LABEL_LENGTH = 1024
MAX_AMOUNT = 1e100  # so that sums of squares stay finite
_PLURALS = {str: "strings", int: "integers", bool: "booleans"}


class Censored(Enum):
    """Stands for the label in an event that says that the row will never have one."""

    CENSORED = "censored"


CENSORED = Censored.CENSORED


def plain_label(label: object) -> Label:
    """The label as a built-in str, int or bool."""
    if isinstance(label, bool | np.bool_):
        return bool(label)
    if isinstance(label, int | np.integer) and -(2**63) <= int(label) < 2**64:
        return int(label)
    if isinstance(label, str) and len(label) <= MAX_LABEL_LENGTH:
        return str.__str__(label)
    if isinstance(label, int | str):
        raise InputError(
            f"The label {shown(label)} is over the limit of {MAX_LABEL_LENGTH:,} characters, or "
            "of 64 bits. Use a short name for the class."
        )
    if label is None or (isinstance(label, float | np.floating) and np.isnan(label)):
        raise InputError("The label is missing. Leave the event out until the label is known.")
    if isinstance(label, float | np.floating):
        raise InputError(
            f"The label {shown(label)} is a float, as in a continuous column. To predict a number, "
            'set task="regression" (--task regression). For class codes, use int(label).'
        )
    raise InputError(
        f"The label {shown(label)} is a {type(label).__name__}. Use a string, integer or boolean."
    )


def plain_amount(label: object) -> float:
    """A regression's label as a built-in float."""
    if label is None:
        raise InputError("The label is missing. Leave the event out until the label is known.")
    if not isinstance(label, Real | Decimal | np.bool_) or isinstance(label, np.timedelta64):
        kind = "text" if isinstance(label, str) else f"a {type(label).__name__}"
        raise InputError(f"The label {shown(label)} is {kind}. A regression needs a number.")
    amount = as_number("label", label)
    if not abs(amount) <= MAX_AMOUNT:
        raise InputError(
            f"The label {shown(label)} is not a usable amount. Give a finite number within "
            f"±{MAX_AMOUNT:g}, or leave the event out until the label is known."
        )
    return amount + 0.0  # -0.0 is 0.0


def check_new_class(label: Label, known: Sequence[Label]) -> None:
    if known and type(label) is not type(known[0]):
        raise InputError(
            f"The label {shown(label)} is not of this model's label type: its labels are "
            f"{_PLURALS[type(known[0])]}, such as {shown(known[0])}. Convert it first."
        )
    if len(known) >= MAX_CLASSES:
        raise InputError(
            f"The label {shown(label)} would be one more than the limit of {MAX_CLASSES:,} "
            "classes. That many values look like a continuous column or an id: choose another "
            'label, or to predict a number, set task="regression" (--task regression).'
        )


def parse_classes(classes: object) -> tuple[Label, ...]:
    """The `classes` setting, in the order given."""
    if isinstance(classes, str | bytes) or not isinstance(classes, Iterable):
        raise ConfigError(f'classes is {shown(classes)}. Give a list, such as ["ok", "fraud"].')
    known: list[Label] = []
    try:
        for label in map(plain_label, classes):
            check_new_class(label, known)
            if label in known:
                raise InputError(f"It has {shown(label)} twice. Name each class once.")
            known.append(label)
    except InputError as error:
        raise ConfigError(f"classes cannot be used. {error}") from None
    if len(known) < 2:
        raise ConfigError(f"classes is {shown(known)}. Name all of them: two at least.")
    if isinstance(classes, set | frozenset):  # its order differs from one process to the next
        known.sort()
    return tuple(known)


def check_declared(label: Label, declared: Sequence[Label]) -> None:
    if type(label) is not type(declared[0]) or label not in declared:
        raise InputError(
            f"The label {shown(label)} is not one of this model's classes, {shown([*declared])}. "
            "Correct it, or make a model with that class among its classes."
        )

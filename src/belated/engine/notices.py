"""The warnings that a model gives once: of a full budget, and of named columns that never came."""

import warnings

from belated.core.errors import BudgetWarning, InputWarning, shown
from belated.core.units import format_size
from belated.engine.features.vocabulary import Vocabulary
from belated.engine.inputs.hashes import name_hash
from belated.engine.inputs.schema import Schema
from belated.engine.join.state import FEATURES_DROPPED, SLOTS_RECYCLED
from belated.engine.settings import StreamSpec

_OVERFLOWS = {
    SLOTS_RECYCLED: "rare features and categories are being forgotten. Give the model more "
    "memory, or leave out features that are really ids",
    FEATURES_DROPPED: "some rows have more features than fit, and the rest are left out. Give "
    "the model more memory",
}


def warn_of_overflows(news: int, memory: int) -> None:
    for overflow, text in _OVERFLOWS.items():
        if news & overflow:
            message = f"The memory budget of {format_size(memory)} is full: {text}."
            warnings.warn(message, BudgetWarning, stacklevel=6)


def warn_of_absent_columns(stream: StreamSpec, schema: Schema, vocabulary: Vocabulary) -> None:
    shift = 32 * schema.is_from_a_reader  # which has found its columns in any case
    known = {*(vocabulary.hash[: vocabulary.count] >> shift).tolist()}
    roles = {name: "an entity" for columns in stream.entity_columns for name in columns}
    roles |= dict.fromkeys(stream.text, "text")
    if stream.offset:
        roles[stream.offset] = "the offset"
    for name in sorted(roles):
        if name_hash(name) >> shift not in known:
            message = (
                f"{shown(name)} is named as {roles[name]}, "
                "but no row has had it. Check its spelling and case, and that it is a feature."
            )
            warnings.warn(message, InputWarning, stacklevel=6)

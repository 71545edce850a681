"""The feature that holds another model's answer must hold what that task answers."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NoReturn

import numpy as np

from belated.core.errors import InputError, shown
from belated.core.tags import LISTS
from belated.engine.inputs.events import FeatureTable
from belated.engine.inputs.hashes import name_hash
from belated.engine.inputs.labels import MAX_AMOUNT
from belated.engine.inputs.single import as_number


class OffsetCheck:
    """It may be missing from a row, which then gets the model's own answer."""

    def __init__(self, name: str, is_probability: bool) -> None:
        self._name, self._is_probability = name, is_probability
        self._least, self._most = (0.0, 1.0) if is_probability else (-MAX_AMOUNT, MAX_AMOUNT)

    def check_row(self, features: Mapping[str, Any]) -> None:
        for name in _spellings(self._name, (*features,)) if isinstance(features, Mapping) else ():
            value = features.get(name)
            is_text = isinstance(value, (str, *LISTS))
            if is_text or (value is not None and self._is_outside(as_number(name, value))):
                self._refuse(f"is {shown(value)}")

    def check_table(self, table: FeatureTable) -> None:
        spellings = _spellings(self._name, (*table.names,))
        for name, is_text, values in zip(table.names, table.is_text, table.values, strict=True):
            if name in spellings:
                bad = values[~np.isnan(values) if is_text else self._is_outside(values)]
                if bad.size:
                    self._refuse("holds text" if is_text else f"has the value {bad[0]:g}")

    def _is_outside(self, values: Any) -> Any:
        return np.isfinite(values) & ((values < self._least) | (values > self._most))

    def _refuse(self, problem: str) -> NoReturn:
        wanted = "the other model's prediction of the amount"
        if self._is_probability:
            wanted = (
                "the other model's probability of the positive class, from 0 to 1. Divide a "
                "percentage by 100; a score that only ranks can be an ordinary feature"
            )
        raise InputError(f"The offset {shown(self._name)} {problem}. Give {wanted}.")


@lru_cache(8)
def _spellings(name: str, names: tuple[object, ...]) -> list[str]:
    """Those of `names` that differ from it only in case and spacing: the join takes them too."""
    own = name_hash(name) >> 32
    return [it for it in names if isinstance(it, str) and name_hash(it) >> 32 == own]

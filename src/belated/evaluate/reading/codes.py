"""Columns of integers that look like codes or ids, whose size then means nothing."""

import re

import numpy as np
import polars as pl

from belated.core.arrays import F64
from belated.core.errors import shown
from belated.io.values.features import FeatureReader
from belated.io.values.tally import at_most

_LAST_WORDS = {"id", "code", "zip", "zipcode", "postcode", "mcc", "sku"}
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[0-9]+")
_FEWEST_CODES, _REPEATS, _SPARSE = 3, 10, 10


def code_notes(features: FeatureReader, sample: pl.DataFrame) -> list[str]:
    columns = sample.to_dict()
    notes = [
        f"The column {shown(name)} looks like codes or ids, but is read as numbers. If their size "
        "means nothing, name it with --categorical or --id, or leave it out with --ignore."
        for name, tally in features.tallies.items()
        if (numbers := columns.get(tally.number_column)) is not None
        and not (tally.saved or tally.dates or features.dialect.of(name).dates.found)
        and _are_codes(name, numbers.to_numpy())
    ]
    return at_most(5, notes, "more columns look like codes or ids")


def _are_codes(name: str, numbers: F64) -> bool:
    numbers = numbers[~np.isnan(numbers)]
    codes = np.unique(numbers)
    if codes.size < _FEWEST_CODES or not 0 <= codes[0] < codes[-1] < 2**63 or (codes % 1).any():
        return False
    if "".join(_WORD.findall(name)[-1:]).lower() in _LAST_WORDS:
        return True
    # A few values of one length, far apart, again and again. Prices are round or end in 9.
    return bool(
        codes[0] >= 100
        and len(str(int(codes[0]))) == len(str(int(codes[-1])))
        and numbers.size >= _REPEATS * codes.size
        and codes[-1] - codes[0] >= _SPARSE * codes.size
        and np.isin(codes % 10, (0, 5, 9)).mean() < 0.75
    )

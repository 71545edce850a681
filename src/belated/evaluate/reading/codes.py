"""Columns that look like codes, entities or text, and have not been named as such."""

import re

import numpy as np
import polars as pl

from belated.core.arrays import F64
from belated.core.errors import shown
from belated.io.values.cells import floats
from belated.io.values.features import FeatureReader
from belated.io.values.tally import at_most

_LAST_WORDS = {"id", "code", "zip", "zipcode", "postcode", "mcc", "sku"}
_ENTITIES = {"account", "card", "customer", "device", "merchant", "seller", "terminal", "user"}
_MANY_IDS, _PROSE = 200, 2  # distinct values in the sample; spaces in a typical one
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[0-9]+")
_FEWEST_CODES, _REPEATS, _SPARSE = 3, 10, 10


def code_notes(features: FeatureReader, sample: pl.DataFrame) -> list[str]:
    columns = sample.to_dict()
    notes = [
        f"The column {shown(name)} looks like codes or ids, but is read as numbers. If their size "
        "means nothing, name it with --categorical, --entity or --id, or leave it out with "
        "--ignore."
        for name, tally in features.tallies.items()
        if (numbers := columns.get(tally.number_column)) is not None
        and not (tally.saved or tally.dates or features.dialect.of(name).dates.found)
        and _are_codes(name, floats(numbers))
    ]
    return at_most(5, notes, "more columns look like codes or ids")


def history_notes(features: FeatureReader, sample: pl.DataFrame, has_entities: bool) -> list[str]:
    notes, columns = [], sample.to_dict()
    for name, tally in features.tallies.items():
        if tally.saved or features.kind_of_set(name) or tally.text_column not in columns:
            continue
        texts = columns[tally.text_column].drop_nulls()
        distinct, spaces = texts.n_unique(), texts.str.count_matches(" ").to_numpy()
        is_named = _last_word(name) in _ENTITIES and distinct >= _MANY_IDS // 10
        if distinct >= _MANY_IDS and np.median(spaces) >= _PROSE:
            notes.append(
                f"The column {shown(name)} looks like text, but each value is read as one "
                "category. To learn from its words, name it with --text."
            )
        elif (
            (is_named or distinct >= _MANY_IDS)
            and distinct < 0.99 * len(texts)
            and not has_entities
        ):
            notes.append(
                f"The column {shown(name)} looks like an entity: it has many values, which recur. "
                "To learn from each one's history, name it with --entity."
            )
    return at_most(5, notes, "more columns look like entities or text")


def _last_word(name: str) -> str:
    return "".join(_WORD.findall(name)[-1:]).lower()


def _are_codes(name: str, numbers: F64) -> bool:
    numbers = numbers[~np.isnan(numbers)]
    codes = np.unique(numbers)
    if codes.size < _FEWEST_CODES or not 0 <= codes[0] < codes[-1] < 2**63 or (codes % 1).any():
        return False
    if _last_word(name) in _LAST_WORDS | _ENTITIES:
        return True
    # A few values of one length, far apart, again and again. Prices are round or end in 9.
    return bool(
        codes[0] >= 100
        and len(str(int(codes[0]))) == len(str(int(codes[-1])))
        and numbers.size >= _REPEATS * codes.size
        and codes[-1] - codes[0] >= _SPARSE * codes.size
        and np.isin(codes % 10, (0, 5, 9)).mean() < 0.75
    )

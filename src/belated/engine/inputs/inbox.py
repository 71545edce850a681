"""The events being applied, as kernels see them. No part of a snapshot."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from belated.core.arrays import BOOL, F64, I16, I64, U8, U64
from belated.core.errors import InputError, shown
from belated.core.state import State, scratch
from belated.core.tags import Tags
from belated.engine.inputs.hashes import name_hash, text_code

FEATURES, LABEL, QUERY, ADVANCE, QUERY_ROW = range(5)

MAX_FEATURES = 100_000
NARROW = 128  # features, up to which many layouts of a row are remembered
NAME_BYTES = 64  # of a name, kept for display; its hash covers all of it


class Columns(NamedTuple):
    """Feature names in the order of their hashes, so that the user's order never matters."""

    hashes: U64
    source: I64  # each one's position in the user's order
    names: U8  # (columns, NAME_BYTES), in the user's order


def sort_columns(names: Sequence[object]) -> Columns:
    return (_narrow_columns if len(names) <= NARROW else _wide_columns)(tuple(names))


def _sort_columns(names: tuple[object, ...]) -> Columns:
    if len(names) > MAX_FEATURES:
        raise InputError(
            f"A row has {len(names):,} features, over the limit of {MAX_FEATURES:,}. "
            "Select or hash features first."
        )
    texts = [name for name in names if isinstance(name, str)]
    if len(texts) < len(names):
        odd = next(name for name in names if not isinstance(name, str))
        raise InputError(f"The feature name {shown(odd)} is not a string. Use str(name).")
    hashes = np.array([name_hash(name) for name in texts], np.uint64)
    source = np.argsort(hashes, kind="stable")
    encoded = np.array([name.encode("utf-8", "replace") for name in texts], f"S{NAME_BYTES}")
    return Columns(hashes[source], source, encoded.view(np.uint8).reshape(-1, NAME_BYTES))


# Two caches, so that rows with ever-new names cannot pin much memory however wide they are.
_narrow_columns = lru_cache(64)(_sort_columns)
_wide_columns = lru_cache(2)(_sort_columns)


class Inbox(State):
    restarts: BOOL = scratch(1)  # set to have the join start again from one new event
    cursor: int  # the next event
    stop: int
    clock_moved: bool  # for the event at the cursor, which may take several calls
    answered: int

    kind: U8 = scratch("event")
    id_hash: U64 = scratch("event")
    time: F64 = scratch("event")
    source: I64 = scratch("event")  # a row of `values`, or for a label an index into `targets`
    targets: F64 = scratch("label")  # NaN censors the row

    width: int
    column_hash: U64 = scratch("column")
    column_source: I64 = scratch("column")
    last_slot: I64 = scratch("column")  # a guess that saves most look-ups; checked before use
    names: U8 = scratch("column", NAME_BYTES)
    is_text: BOOL = scratch("column")
    values: F64 = scratch("column", "table_row")
    weight: F64 = scratch("weighted_row")  # by table row, or empty; NaN if not given

    # The categories that stand for sets of tags, by ascending code, and each one's tags.
    most_tags: int  # that a row can have beyond one for each column
    set_code: F64 = scratch("set")
    set_span: I64 = scratch("set", 2)
    set_is_cut: BOOL = scratch("set")
    tag_code: F64 = scratch("tag")

    answers: F64 = scratch("answer", "output")
    known: I16 = scratch("answer")  # outputs that each answer has; a stored one may have fewer
    within: F64 = scratch("answer", "horizon", "output")
    quantiles: F64 = scratch("answer", "level")

    def set_columns(self, columns: Columns) -> None:
        self.width = width = columns.hashes.size
        if width > self.sizes["column"]:
            self.resize({"column": width})
        self.column_hash[:width] = columns.hashes
        self.column_source[:width] = columns.source
        self.names[:width] = columns.names

    def set_tags(self, sets: Iterable[Tags], columns: int) -> None:
        """At most so many columns hold them."""
        by_code = {text_code(it): it for it in sets}
        ordered = [by_code[code] for code in sorted(by_code)]
        tags = [it.each() for it in ordered]
        lengths = np.array([*map(len, tags)], np.int64)
        self.most_tags = columns * int(lengths.max(initial=0))
        self.set_code = np.array(sorted(by_code), np.float64)
        self.set_span = np.column_stack([lengths.cumsum() - lengths, lengths.cumsum()])
        self.set_is_cut = np.array([it.is_cut for it in ordered], bool)
        self.tag_code = np.array([text_code(tag) for its in tags for tag in its], np.float64)

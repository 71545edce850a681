"""Snapshots, changed behind the checksum and sealed again. An input is a list of edits.

One that loads must predict, learn and save. The counts, positions and weights that are a learner's
own are not checked on loading, so a file in which those were changed is only loaded.
"""

import json
import random
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any
from unittest.mock import patch

import numpy as np

from belated import BelatedError, Model
from belated.engine.snapshot import array_file, container
from fuzz.tables import pick

_LEARNERS = ["dogd", "auto", "lach", "sf2el"]
EDIT_BYTES = 6
_NUMBERS = [0, 1, -1, -2, 2, 7, 64, 255, 10**6, 2**31 - 1, -(2**31), 2**40, 2**63 - 1, -(2**63)]
_FLOATS = [0.0, -1.0, 1e-30, 1e30, -1e30, float("inf"), float("nan")]
_VALUES = [*_NUMBERS, *_FLOATS, 10**400, None, True, "", "a", "ROWS", "lach", [], {}, [1, 2], [[]]]
_TYPES = ["|b1", "<i4", "<i8", "<u8", "<f4", "<f8"]

SEEDS = [bytes([at]) for at in range(len(_LEARNERS))]
SEEDS += [random.Random(seed).randbytes(1 + EDIT_BYTES) for seed in range(100)]
SEEDS += [b"\xcf/\xfb\xab\x12\xbc."]
WORDS = [b"\0", b"\xff"]


class Draft:
    """A snapshot taken apart. Each edit takes two numbers for where, and one for what."""

    def __init__(self, snapshot: bytes) -> None:
        self.version = container.version_of(snapshot)
        self.header, self.arrays = container.unpack(snapshot, "The seed")
        self.listing_edits: list[tuple[int, int]] = []
        self.may_run = True

    def edit(self, data: bytes, edits: Sequence[Callable[..., None]]) -> None:
        for start in range(0, min(len(data), 3 * EDIT_BYTES), EDIT_BYTES):
            edit, rest = pick(edits, data[start : start + EDIT_BYTES])
            edit(self, *(int.from_bytes(it) for it in (rest[:2], rest[2:4], rest[4:])))

    def edit_header(self, where: int, _: int, what: int) -> None:
        self.may_run &= "options" not in _edit_json(self.header, where, what)

    def edit_listing(self, where: int, _: int, what: int) -> None:
        self.listing_edits.append((where, what))
        self.may_run = False

    def edit_shape(self, where: int, axis: int, what: int) -> None:
        name = self._name(where, "")
        values = self.arrays[name]
        if what % 4 == 0:
            self.arrays[name] = values.astype(_TYPES[axis % len(_TYPES)])
        else:
            shape = list(values.shape)
            shape[axis % len(shape)] = [0, 1, shape[axis % len(shape)] + 1][what % 4 - 1]
            self.arrays[name] = np.resize(values, shape)

    def edit_engine(self, where: int, at: int, what: int) -> None:
        self._edit_entry(self._name(where, ("join", "scores")), at, what)

    def edit_any(self, where: int, at: int, what: int) -> None:
        self._edit_entry(self._name(where, ""), at, what)

    def edit_learner(self, where: int, at: int, what: int) -> None:
        self._edit_entry(self._name(where, "learner"), at, what)

    def sealed(self) -> bytes:
        _, listing, *data = array_file.pieces(self.header, self.arrays)
        contents = json.loads(bytes(listing))
        for where, what in self.listing_edits:
            _edit_json(contents["arrays"], where, what)
        listing = json.dumps(contents).encode()
        with patch.object(container, "FORMAT_VERSION", self.version):
            return container.seal([len(listing).to_bytes(4, "little"), listing, *data])

    def _name(self, where: int, parts: str | tuple[str, ...]) -> str:
        names = [name for name in self.arrays if name.startswith(parts)]
        self.may_run &= not names[where % len(names)].startswith("learner")
        return names[where % len(names)]

    def _edit_entry(self, name: str, at: int, what: int) -> None:
        if (flat := self.arrays[name].reshape(-1)).size:
            at, old = at % flat.size, flat[at % flat.size]
            near = [old + 1, old - 1, flat[at - 1]] if flat.dtype != bool else []
            choices = near * 3 + (_FLOATS if flat.dtype.kind == "f" else _NUMBERS)
            flat[at] = np.array(choices[what % len(choices)]).astype(flat.dtype)


EDITS = [Draft.edit_header, Draft.edit_listing, Draft.edit_shape, Draft.edit_learner]
EDITS += [Draft.edit_engine] * 6


def check(data: bytes) -> None:
    learner, data = pick(_LEARNERS, data)
    draft = Draft(_snapshot(learner))
    draft.edit(data, EDITS)
    model = opened(draft.sealed())
    if draft.may_run:
        _play(model, range(100, 220))
        check_saves(model)


def opened(snapshot: bytes) -> Model:
    model = Model.__new__(Model)
    model.__setstate__(snapshot)
    return model


def check_saves(model: Model) -> None:
    model.stats()
    model.resize("90KB")
    try:
        opened(model.__getstate__())
    except BelatedError as error:
        raise AssertionError(f"it loads, but what it saves does not: {error}") from None


def _play(model: Model, rows: range) -> None:
    """Enough to fill the budget, with rows of every kind."""
    for row in rows:
        features = {"x": row % 7, "y": row / 3, "z": 1, "shop": f"s{row % 5}", f"rare {row}": 1.0}
        model.observe(row, features, row)
        model.label(row + (3, -2, -30, -70, 10**6)[row % 5], "abc"[row % 3], row)
    model.predict(features)


@cache
def _snapshot(learner: str) -> bytes:
    model = Model(learner, "100KB", timeout=40, default_label="a")
    _play(model, range(120))
    return model.__getstate__()


def _edit_json(tree: Any, where: int, what: int) -> list[Any]:
    """Replace or remove one node, and give its path."""
    nodes: list[tuple[Any, list[Any]]] = []

    def visit(parent: Any, path: list[Any]) -> None:
        for key in parent if isinstance(parent, dict) else range(len(parent)):
            nodes.append((parent, [*path, key]))
            if isinstance(parent[key], dict | list):
                visit(parent[key], [*path, key])

    visit(tree, [])
    if not nodes:  # an earlier edit took the last
        return []
    parent, path = nodes[where % len(nodes)]
    if what % 8 == 0:
        del parent[path[-1]]
    else:
        parent[path[-1]] = json.loads(json.dumps(_VALUES[what % len(_VALUES)]))
    return path

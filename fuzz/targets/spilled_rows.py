"""The parts that follow a saved model and hold its spilled rows, changed and sealed again.

An input chooses their order, and then is a list of edits to one. They load only in their own
order. A row's own bytes are not checked, so only a model whose rows are as they were goes on.
"""

import random
import tempfile
from functools import cache
from unittest.mock import patch

from belated import Model
from belated.engine.model import engine_of
from belated.engine.saving import whole_snapshot
from belated.engine.spill import appendix
from fuzz.tables import pick
from fuzz.targets.snapshots import EDIT_BYTES, Draft, check_saves, opened

_ROWS = 300
_WHOLE = (0, 1, 2)
_ORDERS = [_WHOLE] * 10 + [(), (0, 1), (0, 2), (1, 0, 2), (0, 0, 1, 2), (0, 1, 2, 2)]
_EDITS = [Draft.edit_header, Draft.edit_listing, Draft.edit_shape, Draft.edit_any]

SEEDS = [bytes([at]) for at in (0, *range(10, len(_ORDERS)))]
SEEDS += [random.Random(seed).randbytes(2 + EDIT_BYTES) for seed in range(20)]
SEEDS += [b"\xdb\xee\xee\xee\xee\xee", b"*\x01\0\0\0\0\0\0l"]
WORDS = [b"\0", b"\xff"]


def check(data: bytes) -> None:
    (first, *parts), rows = _saved()
    order, data = pick(_ORDERS, data)
    at, data = pick(_WHOLE, data)
    draft = Draft(parts[at])
    draft.edit(data, _EDITS)
    parts[at] = draft.sealed()
    model = opened(b"".join([first, *(parts[it] for it in order)]))
    assert order == _WHOLE or data, "it loads with a part missing, repeated or out of place"
    if [*engine_of(model).pipeline.spill.items()] == rows:
        for row in range(_ROWS):
            model.label(row, row % 2)
        assert model.stats()["completed"] == _ROWS
        check_saves(model)


@cache
def _saved() -> tuple[list[bytes], list[tuple[bytes, bytes]]]:
    """The model, two parts with rows, and the empty one; and those rows."""
    with tempfile.TemporaryDirectory() as folder:
        model = Model("dogd", "48KB", timeout=10 * _ROWS, spill=folder)
        for row in range(_ROWS):
            model.observe(row, {"x": row % 7, "shop": f"s{row % 5}"})
        engine = engine_of(model)
        engine.pipeline.settle()
        rows = [*engine.pipeline.spill.items()]
        with patch.object(appendix, "_RECORDS", len(rows) // 2 + 1):
            pieces = [*whole_snapshot(engine)]
        engine.close()
    return pieces, rows

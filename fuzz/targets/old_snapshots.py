"""As `snapshots`, for the stored files of format 1, which are converted as they are read."""

import random

from fuzz.tables import pick
from fuzz.targets.snapshots import EDIT_BYTES, EDITS, Draft, check_saves, opened
from tests.compatibility.samples import ROWS, SAMPLES, STORED, give

_NAMES = ["dogd-rounds", "auto-small", "lach", "sf2el"]
_LATER = {
    name: SAMPLES[name].events(ROWS + 60)[len(SAMPLES[name].events(ROWS)) :] for name in _NAMES
}

SEEDS = [bytes([at]) for at in range(len(_NAMES))]
SEEDS += [random.Random(seed).randbytes(1 + EDIT_BYTES) for seed in range(30)]
WORDS = [b"\0", b"\xff"]


def check(data: bytes) -> None:
    name, data = pick(_NAMES, data)
    draft = Draft((STORED / "snapshots-1" / f"{name}.belated").read_bytes())
    draft.edit(data, EDITS)
    model = opened(draft.sealed())
    if draft.may_run:
        for event in _LATER[name]:
            give(model, event)
        check_saves(model)

"""A run of the journal's entries, edited behind its checksum. A model that it gives saves again."""

import sqlite3
from contextlib import closing
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import zstandard

from belated.engine.model import engine_of
from belated.engine.saving import from_snapshot, to_snapshot
from belated.live.backup import back_up, read_model
from belated.live.journal.database import FILE_NAME
from fuzz import folders
from fuzz.targets import events

_RUN = (
    b'[[[{"id":1,"features":{"a":1.5,"b":["x"]},"time":1,"weight":2}],[{"id":1,"label":%s},2],'
    b'[{"id":"2","features":{}},3],[{"id":"2","censored":true},4],[null,5000.5],'
    b"[null,null,400000],[null,null,null,1000000]],[1.5,true]]"
)
SEEDS = [
    b"%s\n%s" % (task, _RUN % label)
    for task, label in zip(folders.TASKS, (b'"yes"', b"12.5", b"null"), strict=True)
]
SEEDS += [b'[[[{"id":1,"label":true},"2024-01-31T12:00:00Z"],[null,"2024-02-01T00:00:00Z"]],null]']
WORDS = [*events.WORDS, b"-1", b"null,"]


@cache
def _folder(task: bytes) -> TemporaryDirectory[str]:
    """With one run, and no snapshot."""
    scratch = TemporaryDirectory()
    with folders.opened(Path(scratch.name, "served"), task) as store:
        folders.write(store, [b'{"id":0,"features":{},"time":0}'])
        back_up(store.options.state, Path(scratch.name, "state"))
    return scratch


def check(data: bytes) -> None:
    task, body = folders.task_and_rest(data)
    state = Path(_folder(task).name, "state")
    with closing(sqlite3.connect(state / FILE_NAME)) as journal, journal:
        journal.execute("UPDATE runs SET body = ?", (zstandard.compress(body),))
    model = read_model(state)
    copy = from_snapshot(to_snapshot(engine_of(model)), "The copy")
    assert copy.stats() == model.stats()

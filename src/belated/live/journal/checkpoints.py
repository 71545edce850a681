"""A model's spilled rows among the snapshots: the files of a checkpoint of its store.

Tables never change, so each is a hard link if it can be, and generations share those that they
have in common. A snapshot reads only the tables that are new, and on another disk copies them.
"""

import hashlib
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO

from xxhash import xxh3_128

from belated.engine.snapshot import container
from belated.engine.spill.folder import is_table, link_or_copy
from belated.live.journal.records import RowsFile


def take(
    checkpoint: Path, snapshots: Path, prefix: str, known: Iterable[RowsFile]
) -> Iterator[RowsFile]:
    """Put its files among the snapshots, but for the tables that are `known` there."""
    held = {(it.role, it.size, it.modified): it for it in known if is_table(it.role)}
    for number, path in enumerate(sorted(checkpoint.iterdir())):
        status = path.stat()
        facts = path.name, status.st_size, status.st_mtime_ns
        if (file := held.get(facts)) is None or not _is_there(snapshots, file):
            with path.open("rb") as content:
                file = RowsFile(f"{prefix}-{number}.rows", digest_of(content), *facts)
            link_or_copy(path, snapshots / file.name)
        yield file


def lay_out(files: Iterable[RowsFile], snapshots: Path, checkpoint: Path, borrows: bool) -> None:
    """The reverse. RocksDB checks the tables as it reads them. One who `borrows` copies none."""
    checkpoint.mkdir()
    for file in files:
        source = snapshots / file.name
        if source.stat().st_size != file.size or not is_table(file.role):
            verify(source, file)
            shutil.copyfile(source, checkpoint / file.role)
        elif borrows:
            (checkpoint / file.role).symlink_to(source.absolute())
        else:
            link_or_copy(source, checkpoint / file.role)


def verify(path: Path, file: RowsFile) -> None:
    with container.opened(path) as content:
        if digest_of(content) != file.digest:
            raise container.damaged(str(path), "it is not the file that was written")


def digest_of(file: IO[bytes]) -> str:
    return str(hashlib.file_digest(file, xxh3_128).hexdigest())  # type: ignore[call-overload]


def _is_there(snapshots: Path, file: RowsFile) -> bool:
    path = snapshots / file.name
    return path.exists() and path.stat().st_size == file.size

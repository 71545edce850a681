"""Writing a file so that a crash leaves either the old one or the new one."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a draft to write, which then takes the place of `path` in one step."""
    path = Path(os.path.realpath(path))  # write through a symbolic link, not over it
    if path.exists() and not path.is_file():
        raise OSError("it is not a regular file")
    draft = path.with_name(f".{uuid4().hex}.draft")
    try:
        draft.touch(exist_ok=False)
        with suppress(FileNotFoundError):
            shutil.copymode(path, draft)
        yield draft
        _sync(draft, os.O_RDWR)
        draft.replace(path)
        with suppress(OSError):  # not every system can open a folder
            _sync(path.parent, os.O_RDONLY)
    finally:
        draft.unlink(missing_ok=True)


def _sync(path: Path, flags: int) -> None:
    descriptor = os.open(path, flags)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)

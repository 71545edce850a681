"""An engine to a snapshot and back, with the rows that it has spilled."""

import io
from collections.abc import Callable, Generator
from functools import partial
from pathlib import Path
from typing import IO

from belated.core.errors import SnapshotError
from belated.engine.engine import Engine
from belated.engine.settings import SpillSettings
from belated.engine.snapshot import container, contents
from belated.engine.snapshot.migration import Contents
from belated.engine.spill import appendix
from belated.engine.spill.folder import Folder


def to_snapshot(engine: Engine) -> bytes:
    return b"".join(whole_snapshot(engine))


def whole_snapshot(engine: Engine) -> Generator[bytes, None, None]:
    """In pieces, with any spilled rows. It holds the engine's lock until the last."""
    with engine.lock:
        yield container.seal(_pieces(engine, "appended"))
        if (spill := engine.pipeline.spill) and spill.has_rows:
            yield from appendix.parts(spill)


def freeze(engine: Engine, rows_to: Path | None = None) -> Callable[[], bytes]:
    """Copy what it holds now. The result does the slow part of a snapshot, on any thread.

    Spilled rows are left out of that. If it `has_spilled`, they go to the new folder `rows_to`
    at once, as hard links.
    """
    with engine.lock:
        pieces = [*map(bytes, _pieces(engine, "apart"))]
        if (spill := engine.pipeline.spill) and spill.has_rows:
            assert rows_to is not None
            spill.store.checkpoint(rows_to)
        return partial(container.seal, pieces)


def from_snapshot(
    snapshot: bytes | IO[bytes],
    source: str,
    spill: SpillSettings | None = None,
    rows_from: Path | None = None,
    *,
    folder: Callable[[], Folder] | None = None,
    only_to_read: bool = False,
) -> Engine:
    """`source` names the snapshot in errors. `spill` replaces that which it was saved with, or
    `folder` only its place. `rows_from` is what `freeze` was given.

    One that is `only_to_read` serves for `predict` and `stats`, and has its spilled rows only
    if those need them.
    """
    file = io.BytesIO(snapshot) if isinstance(snapshot, bytes) else snapshot
    claim = partial(Folder.claim, spill.folder) if spill else folder
    rebuild = partial(_rebuild, folder=Folder.temporary if only_to_read else claim)
    engine, rows = contents.read(container.read_one(file, source), source, rebuild)
    if rows and only_to_read and not engine.pipeline.join.bursts.held:
        return engine
    if rows == "appended" and engine.pipeline.spill:
        appendix.read_parts(file, source, engine.pipeline.spill)
    elif rows and engine.pipeline.spill:
        if rows_from is None:
            raise SnapshotError(
                f"{source} is a service's own snapshot, without its spilled rows. Use "
                "`belated export` to get a whole model."
            )
        engine.pipeline.spill.open(rows_from)
    if file.read(1):
        raise container.damaged(source, "its first bytes do not describe it")
    if spill:
        engine.spill_to(spill)
    return engine


def _pieces(engine: Engine, where: str) -> list[bytes | memoryview]:
    """`where` says where the spilled rows are, if there are any."""
    engine.pipeline.settle()
    header, spill = engine.header(), engine.pipeline.spill
    if spill and spill.has_rows:
        header["spilled"] = spill.header() | {"where": where}
    return contents.to_pieces(header, engine.pipeline.stored_parts)


def _rebuild(saved: Contents, folder: Callable[[], Folder] | None) -> tuple[Engine, str | None]:
    """And where its spilled rows are."""
    return Engine.rebuild(saved, folder), saved.header.get("spilled", {}).get("where")

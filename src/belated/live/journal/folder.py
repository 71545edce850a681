"""The state folder's locks and snapshot files."""

import fcntl
import os
import re
import shutil
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4

from xxhash import xxh3_128_hexdigest

from belated.core.errors import SnapshotError, SpillError
from belated.engine.engine import Engine
from belated.engine.saving import from_snapshot
from belated.engine.snapshot import container
from belated.live.errors import StateError
from belated.live.journal import checkpoints
from belated.live.journal.database import FILE_NAME
from belated.live.journal.records import KeyRecord, RowsFile, SnapshotFile
from belated.live.journal.spilling import SpillFolder

SNAPSHOTS, SPILL = "snapshots", "spill"
MODEL, SAMPLE = "belated", "sample"  # the kinds of file in it
_OUR_FILES = re.compile(
    r"\d+-\d+-\d+-[0-9a-f]{8}(\.belated|\.sample|-\d+\.rows)|\.[0-9a-f]{32}\.draft"
)


class StateFolder:
    """The writer locks the folder itself. Readers lock `snapshots`, which delays deletions."""

    def __init__(self, path: Path, spill: SpillFolder | None = None) -> None:
        self.path, self.snapshots = path, path / SNAPSHOTS
        self.spill = spill or SpillFolder(path / SPILL)
        self._to_delete: list[str] = []
        self._descriptor: int | None = None

    def lock(self, remedy: str = "Stop that one, or give another folder.") -> None:
        """Make the folder if need be, and keep other writers out until `unlock` or death."""
        try:
            self.path.mkdir(0o700, parents=True, exist_ok=True)
            self.snapshots.mkdir(exist_ok=True)
            self._descriptor = os.open(self.path, os.O_RDONLY)
            fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            os.fsync(self._descriptor)
            with suppress(PermissionError):
                sync(self.path.absolute().parent)
        except BlockingIOError:
            raise StateError(
                f"{self.path} is in use by another belated process. {remedy}"
            ) from None
        except OSError as error:
            raise StateError(
                f"Cannot keep state in {self.path}: {error.strerror}. Give a folder that can be "
                "written."
            ) from error

    def unlock(self) -> None:
        self.spill.release()
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Keep every snapshot file in place."""
        if not (self.path / FILE_NAME).is_file():
            raise StateError(
                f"{self.path} is not a state folder: it has no {FILE_NAME}. Give the "
                "--state of belated serve or belated run."
            )
        lock = _open_to_lock(self.snapshots)
        try:
            fcntl.flock(lock, fcntl.LOCK_SH)
            yield
        finally:
            os.close(lock)

    @contextmanager
    def freezing(self) -> Iterator[bool]:
        """Whether the folder is read-only here and has no writer. If so, writers are kept out."""
        descriptor = _open_to_lock(self.path)
        try:
            is_frozen = False
            if not os.access(self.path, os.W_OK):
                with suppress(BlockingIOError):  # a writer has it by another mount, or as its owner
                    fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
                    is_frozen = True
            yield is_frozen
        finally:
            os.close(descriptor)

    def write(
        self, key: int, upto: int, member: int, content: bytes, kind: str = MODEL
    ) -> SnapshotFile:
        name = f"{key}-{upto}-{member}-{uuid4().hex[:8]}.{kind}"
        container.write(self.snapshots / name, content)
        return SnapshotFile(name, xxh3_128_hexdigest(content))

    def write_rows(
        self, key: int, upto: int, member: int, checkpoint: Path, known: Sequence[RowsFile]
    ) -> tuple[RowsFile, ...]:
        """`known` are those of the member's latest generation."""
        prefix = f"{key}-{upto}-{member}-{uuid4().hex[:8]}"
        try:
            files = (*checkpoints.take(checkpoint, self.snapshots, prefix, known),)
            for file in {*files} - {*known}:
                sync(self.snapshots / file.name)
            sync(self.snapshots)
        except OSError as error:
            for path in self.snapshots.glob(f"{prefix}-*"):
                path.unlink()
            raise SnapshotError(
                f"Cannot save the spilled rows to {self.snapshots}: {error.strerror or error}. "
                "Check that its disk has space."
            ) from error
        return files

    def copy(self, file: SnapshotFile, to: Path) -> None:
        """Raises SnapshotError if it is damaged, and OSError if the copy cannot be written."""
        if isinstance(file, RowsFile):
            checkpoints.verify(self.snapshots / file.name, file)
            shutil.copy2(self.snapshots / file.name, to)
        else:
            to.write_bytes(self.read(file))

    def read(self, file: SnapshotFile) -> bytes:
        path = self.snapshots / file.name
        content = container.read(path)
        if xxh3_128_hexdigest(content) != file.digest:
            raise container.damaged(str(path), "it is not the file that was written")
        return content

    def load(self, file: SnapshotFile, rows: Sequence[RowsFile], checks_rows: bool) -> Engine:
        """With `checks_rows` it reads them all, since damage shows only where a table is read."""
        content, source = self.read(file), str(self.snapshots / file.name)
        if not rows:
            return from_snapshot(content, source, folder=self.spill.claim)
        checkpoint, engine = self.spill.claim().new_subfolder(), None
        try:
            checkpoints.lay_out(rows, self.snapshots, checkpoint, self.spill.is_temporary)
            engine = from_snapshot(content, source, None, checkpoint, folder=self.spill.claim)
            if checks_rows and engine.pipeline.spill:
                deque(engine.pipeline.spill.items(), maxlen=0)
        except (OSError, SpillError) as error:
            if engine:
                engine.close()
            raise SnapshotError(
                f"The spilled rows of {source} are missing, damaged or unreadable "
                f"({error.__cause__ or error}). Restore them from a copy."
            ) from error
        finally:
            shutil.rmtree(checkpoint, ignore_errors=True)
        return engine

    def discard(self, names: Iterable[str] = ()) -> None:
        """Delete these files; or, while a backup or an export is reading, in a later call."""
        self._to_delete.extend(names)
        if not self._to_delete:
            return
        with suppress(OSError):
            lock = os.open(self.snapshots, os.O_RDONLY)
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                while self._to_delete:
                    (self.snapshots / self._to_delete.pop()).unlink(missing_ok=True)
            finally:
                os.close(lock)

    def discard_orphans(self, records: Iterable[KeyRecord]) -> None:
        """Delete what a crash left behind."""
        needed = {file.name for record in records for file in record.files}
        present = {path.name for path in self.snapshots.iterdir()}
        if needed <= present:  # or else the orphans may be all that a rescue has to go on
            self.discard(filter(_OUR_FILES.fullmatch, present - needed))


def _open_to_lock(folder: Path) -> int:
    try:
        return os.open(folder, os.O_RDONLY)
    except OSError as error:
        raise StateError(f"Cannot read {folder}: {error.strerror}.") from error


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)

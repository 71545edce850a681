"""The folder in which models work on their spilled rows, and whether its disk has room.

Nothing in it needs to last: the snapshots hold the rows too.
"""

import logging
import shutil
from pathlib import Path

from belated.core.errors import SpillError
from belated.core.units import format_size
from belated.engine.settings import SpillSettings
from belated.engine.spill.folder import Folder
from belated.live.errors import SpillUnusable, TransientError, Unwritable

_log = logging.getLogger("belated")


class SpillFolder:
    def __init__(self, path: Path | None, is_temporary: bool = False) -> None:
        """A temporary one is made inside `path`, or else where the system keeps such."""
        self.failure: str | None = None  # why events are refused, until there is room again
        self.is_temporary = is_temporary
        self._path, self._needed = path, 0
        self._held: Folder | None = None

    def claim(self) -> Folder:
        """Made and locked at first use, and again if it has been deleted."""
        if self.is_temporary or self._path is None:
            self._held = self._held or Folder.temporary(self._path)
        else:
            self._held = Folder.claim(self._path)
        return self._held

    def release(self) -> None:
        if self._held:
            self._held.release()

    def settings(self, limit: int) -> SpillSettings:
        return SpillSettings(str(self.claim().path), limit)

    def require_room(self, needed: int = 0) -> None:
        """Raises Unwritable, and goes on doing so until so many bytes are free."""
        if not (needed := max(needed, self._needed)):
            return
        try:
            path = self.claim().path
            free = shutil.disk_usage(path).free
        except (OSError, SpillError) as error:
            raise SpillUnusable(f"Nothing was applied. {error}") from error
        if free < needed:
            is_news, self._needed = self.failure is None, needed
            self.failure = (
                f"The disk of the spill folder {path} is nearly full, so nothing was applied: it "
                f"has {format_size(free)} free, and needs {format_size(needed)}. Free some space, "
                "then send the same again."
            )
            if is_news:
                _log.error("%s", self.failure)
            raise Unwritable(self.failure)
        if self.failure:
            self.failure, self._needed = None, 0
            _log.warning("%s has room again.", path)

    def refusal(self, error: SpillError, needed: int) -> TransientError:
        """What to tell of an error that a model has met. `needed` is its `room_needed`."""
        try:
            self.require_room(needed)
        except TransientError as lack:
            return lack
        return SpillUnusable(
            f"The spilled rows cannot be used ({error.__cause__ or error}), so nothing was "
            "applied. They are rebuilt from the snapshots: send the same again. If this lasts, "
            "check the disk and the limit on open files, and that nothing else changes the folder."
        )

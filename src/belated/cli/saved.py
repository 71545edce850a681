"""Opening a model that a command only reads."""

from pathlib import Path
from typing import TYPE_CHECKING

from belated.cli.state import log_to_terminal, require_state_extra

if TYPE_CHECKING:
    from belated.engine.model import Model


def read_saved(path: Path) -> "Model":
    """A file's, without the spilled rows unless they are needed; or a state folder's champion."""
    from belated.engine.model import model_of
    from belated.engine.saving import from_snapshot
    from belated.engine.snapshot import container

    if (path / "snapshots").is_dir():
        require_state_extra("serve")
        from belated.live.backup import read_model

        log_to_terminal()
        return read_model(path)
    with container.opened(path) as file:
        return model_of(from_snapshot(file, str(path), only_to_read=True))

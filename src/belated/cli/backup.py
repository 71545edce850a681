"""`belated export` and `belated backup`"""

from pathlib import Path
from typing import Annotated

import typer

from belated.cli import flags
from belated.cli.flags import option
from belated.cli.state import log_to_terminal, require_state_extra


def export(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="The file to write.")],
    state: flags.State,
    key: Annotated[str, option("NAME", "Default: that of events without one.")] = "",
    learner: Annotated[
        str | None, option("NAME", "A challenger, in place of the champion.")
    ] = None,
) -> None:
    """Save a model from a state folder, running or stopped."""
    require_state_extra("serve")
    from belated.live.backup import export_model

    log_to_terminal()
    export_model(state.expanduser(), model.expanduser(), key, learner)


def backup(
    target: Annotated[Path, typer.Argument(metavar="COPY", help="A new folder.")],
    state: flags.State,
) -> None:
    """Copy a state folder, running or stopped, as of one moment."""
    require_state_extra("serve")
    from belated.live.backup import back_up

    log_to_terminal()
    back_up(state.expanduser(), target.expanduser())

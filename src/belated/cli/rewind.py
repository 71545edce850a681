"""`belated rewind`"""

import shlex
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from belated.cli import flags
from belated.cli.flags import option
from belated.cli.state import log_to_terminal, require_state_extra
from belated.cli.terminal import inert, write
from belated.core.errors import ConfigError

if TYPE_CHECKING:
    from belated.live.rewind import Rewound


def rewind(
    state: flags.State,
    to: Annotated[
        str | None,
        option(
            "TIME",
            "A time of receipt, in ISO 8601 or seconds since 1970. Without it, only tell how far "
            "back the folder can go.",
        ),
    ] = None,
    events: Annotated[
        Path | None,
        option("FILE", "Save the later events here. Default: rewound-TIME.jsonl in the folder."),
    ] = None,
) -> None:
    """Take a stopped state folder back in time, and save the later events to be mended."""
    require_state_extra("serve")
    from belated.live import rewind as live

    log_to_terminal()
    state, events = state.expanduser(), events and events.expanduser()
    if to is None:
        if events:
            raise ConfigError("--events needs --to. Give the time to go back to.")
        reach = live.reach_of(state)
        days = reach.retention.seconds / timedelta(days=1).total_seconds()
        lines = [
            f"{state} keeps its history for {days:.3g} days or {reach.retention.entries:,} events, "
            "whichever is less.",
            str(reach),
        ]
    else:
        moment = live.parse_time(to)
        rewound, when = live.rewind(state, moment, events), live.format_time(moment)
        if rewound.file:
            lines = [f"{state} is back at {when}.", *_account(state, rewound)]
        else:
            lines = [f"{state} holds no event that was received at {when} or later."]
            saved = [events] if events else sorted(state.glob(live.SAVED_FILES))
            lines += [f"An earlier rewind's events may be in {it}" for it in saved if it.exists()]
        lines += filter(None, [rewound.champion, str(live.reach_of(state))])
    write("".join(f"{inert(line)}\n" for line in lines))


def _account(state: Path, rewound: "Rewound") -> Iterator[str]:
    yield (
        f"Events taken out: {rewound.events:,}. Keys changed: {len(rewound.last_of_key):,}. "
        f"Keys removed, since they were made later: {rewound.keys_removed:,}."
    )
    for learner in rewound.untrained:
        yield f"{learner} had joined later, so it starts again from here, untrained."
    yield f"The events are in {rewound.file}"
    yield "Mend them, and feed them in before any new event comes:"
    yield f"  belated run --state {shlex.quote(str(state))} < {shlex.quote(str(rewound.file))}"

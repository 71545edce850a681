"""`belated inspect`"""

from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Annotated, Any

import typer

from belated.cli.summary import print_summary
from belated.cli.terminal import JsonFlag, print_json, print_table
from belated.core.errors import shown
from belated.core.units import format_size


def inspect(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A saved model.")],
    as_json: JsonFlag = False,
) -> None:
    """Show a saved model's settings, scores and counts."""
    from belated.engine.model import load

    stats = load(model).stats()
    if as_json:
        print_json(stats)
        return
    print_table(["setting", "value"], _settings(stats).items(), prose=True)
    print()
    print_summary({stats["learner"]: {**stats["metrics"], "stats": stats}})


def _settings(stats: dict[str, Any]) -> dict[str, str]:
    default = stats["default_label"]
    clock, timeout = _clock_and_timeout(stats)
    return {
        "learner": stats["learner"],
        "classes": shown(stats["classes"], 400),
        "memory": format_size(stats["memory"]),
        "clock": "not started" if clock is None else str(clock),
        "timeout": "none" if timeout is None else str(timeout),
        "default label": "none" if default is None else shown(default),
    } | {key.replace("_", " "): shown(value) for key, value in stats["learner_stats"].items()}


def _clock_and_timeout(stats: dict[str, Any]) -> tuple[object, object]:
    clock, timeout, kind = stats["clock"], stats["timeout"], stats["time_kind"]
    if clock is None or kind not in ("naive", "aware"):
        return clock, timeout
    epoch = datetime(1970, 1, 1, tzinfo=UTC if kind == "aware" else None)
    try:
        return epoch + timedelta(seconds=clock), timeout and timedelta(seconds=timeout)
    except OverflowError:
        return clock, timeout

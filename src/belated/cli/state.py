"""The options of a state folder, which `serve` and `run` share."""

import inspect
import logging
import traceback
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

import typer

from belated.cli import flags
from belated.cli.flags import option
from belated.cli.terminal import note
from belated.core.errors import ConfigError
from belated.core.extras import require_extra
from belated.live.options import REWIND_DAYS, REWIND_EVENTS, Options


def _options(
    state: flags.State,
    model: Annotated[
        list[Path] | None,
        # Spelled out, or typer takes the metavar for the flag's name.
        typer.Option(
            "--model", metavar="MODEL", help="Start from a saved model; any more are challengers."
        ),
    ] = None,
    learner: Annotated[
        str | None, option("SPEC", "The learner that answers, or NAME=SPEC. Default: auto.")
    ] = None,
    challenger: Annotated[
        list[str] | None,
        option("SPEC", "Add a learner that is only scored, or NAME=SPEC. Repeatable."),
    ] = None,
    drop_challenger: Annotated[
        list[str] | None, option("NAME", "Retire a challenger for good. Repeatable.")
    ] = None,
    memory: flags.Memory = None,
    spill: Annotated[
        Path | None,
        option("DIR", "Work on the rows that do not fit in memory here. Default: STATE/spill."),
    ] = None,
    spill_limit: Annotated[
        str | None, option("SIZE", "Each model's budget on disk for those rows. Default: 100GB.")
    ] = None,
    no_spill: Annotated[
        bool, typer.Option("--no-spill", help="Keep only a sample of those rows, in memory.")
    ] = False,
    timeout: flags.Timeout = None,
    default_label: flags.DefaultLabel = None,
    classes: flags.Classes = None,
    categorical: flags.Categorical = None,
    text: flags.Text = None,
    entity: flags.Entity = None,
    task: flags.Task = None,
    within: flags.Within = None,
    quantiles: flags.Quantiles = None,
    offset: flags.Offset = None,
    seed: Annotated[int | None, option("N", "Seeds new models. Default: 0.")] = None,
    count_rows: Annotated[
        bool, typer.Option("--count-rows", help="Let the clock count rows, and stamp no events.")
    ] = False,
    total_memory: Annotated[
        str | None, option("SIZE", "Page idle keys to disk beyond this. Default: 1GB or more.")
    ] = None,
    max_keys: Annotated[
        int, option("N", f"Refuse keys beyond this many. Default: {Options.max_keys}.")
    ] = Options.max_keys,
    snapshot_every: Annotated[
        int, option("N", f"Events between snapshots. Default: {Options.snapshot_every}.")
    ] = Options.snapshot_every,
    retry_window: Annotated[
        int, option("N", f"Know retries of the last N events. Default: {Options.retry_window}.")
    ] = Options.retry_window,
    rewind_window: Annotated[
        str | None,
        option("DURATION", f"Keep history for belated rewind this long. Default: {REWIND_DAYS}d."),
    ] = None,
    rewind_events: Annotated[
        int | None, option("N", f"But only for the last N events. Default: {REWIND_EVENTS}.")
    ] = None,
    no_quiet_clock: Annotated[
        bool, typer.Option("--no-quiet-clock", help="Let only events fire time-outs.")
    ] = False,
) -> Options:
    return Options(
        state=state.expanduser(),
        models=[path.expanduser() for path in model or ()],
        learner=learner,
        challengers=challenger or (),
        drop_challengers=drop_challenger or (),
        memory=memory,
        spill=spill and spill.expanduser(),
        spill_limit=spill_limit,
        no_spill=no_spill,
        timeout=timeout,
        default_label=default_label,
        classes=flags.class_names(classes),
        stream={
            "categorical": categorical,
            "text": text,
            "entities": entity,
            "offset": offset,
            **flags.questions(task, within, quantiles),
        },
        seed=seed,
        count_rows=count_rows,
        rewind_window=rewind_window,
        rewind_events=rewind_events,
        total_memory=total_memory,
        max_keys=max_keys,
        snapshot_every=snapshot_every,
        retry_window=retry_window,
        quiet_clock=not no_quiet_clock,
    )


def with_state_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the shared flags. It receives them as its first parameter, an `Options`."""
    state, *shared = inspect.signature(_options).parameters.values()
    _, *own = inspect.signature(command).parameters.values()
    parameters = [p.replace(kind=p.KEYWORD_ONLY) for p in (state, *own, *shared)]

    @wraps(command)
    def with_options(**given: Any) -> None:
        log_to_terminal()
        command(_options(**{p.name: given.pop(p.name) for p in (state, *shared)}), **given)

    vars(with_options)["__signature__"] = inspect.Signature(parameters)
    with_options.__annotations__ = {p.name: p.annotation for p in parameters}
    return with_options


def require_state_extra(extra: str, *modules: str) -> None:
    """What any command needs to open a state folder, and its own `modules`."""
    require_extra(extra, *modules, "msgspec")
    if find_spec("fcntl") is None:
        raise ConfigError("A state folder needs POSIX file locks. Use Linux, macOS or WSL.")
    import resource

    # Every table of spilled rows is held open, and the usual 1,024 files are only about 10GB.
    with suppress(ValueError, OSError):
        resource.setrlimit(
            resource.RLIMIT_NOFILE, resource.getrlimit(resource.RLIMIT_NOFILE)[1:] * 2
        )


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        note(f"{record.levelname.title()}: {record.getMessage()}")
        if record.exc_info:
            for line in "".join(traceback.format_exception(*record.exc_info)).splitlines():
                note(line)


def log_to_terminal() -> None:
    log = logging.getLogger("belated")
    if not any(isinstance(handler, _Notes) for handler in log.handlers):
        log.addHandler(_Notes(logging.WARNING))

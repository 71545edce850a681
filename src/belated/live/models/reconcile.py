"""A folder's settings from saved models and flags, and what a restart may change of them."""

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from belated.core.errors import ConfigError, shown
from belated.core.label import Label
from belated.core.units import Duration, parse_duration, parse_size
from belated.engine.engine import Engine
from belated.engine.inputs.events import TimeKind
from belated.engine.inputs.labels import parse_classes
from belated.engine.settings import SPILL_LIMIT, StreamSpec, flag_of, parse_memory
from belated.live.journal.retention import Retention
from belated.live.journal.settings import FolderSettings, Member
from belated.live.models.members import with_flags
from belated.live.options import Options


def settings_of_saved(
    models: Sequence[tuple[Path, Engine]], digests: Sequence[str]
) -> FolderSettings:
    """The first model's settings, and a member for each. They must take the same events."""
    (first_path, first), *_ = models
    for path, engine in models:
        for name, value in _terms(engine).items():
            if value != _terms(first)[name]:
                raise ConfigError(
                    f"{path} and {first_path} differ in their {name}. Save both from replays of "
                    "one stream that differ only in --learner."
                )
    saved, specs = first.settings, [engine.settings.learner for _, engine in models]
    if len({*map(str, specs)}) < len(specs):
        raise ConfigError("--model gives two models of the same learner. Keep one.")
    return FolderSettings(
        members=tuple(Member.of(number, spec) for number, spec in enumerate(specs, 1)),
        members_made=len(models),
        memory=saved.memory,
        timeout=saved.timeout,
        default_label=saved.default_label,
        classes=saved.classes,
        stream=saved.stream.as_json(),
        schema=first.schema.header(),
        seed=saved.seed,
        count_rows=first.time_kind is TimeKind.ROWS,
        started_from=tuple(digests),
        spill_limit=max(
            (it.settings.spill.limit for _, it in models if it.settings.spill), default=None
        ),
    )


def _terms(engine: Engine) -> dict[str, object]:
    """What decides which events it takes, and how it reads them."""
    settings = engine.settings
    return {
        "kind of time": engine.time_kind,
        "type of label": {*map(type, engine.task.classes)},
        "timeout": settings.timeout and settings.timeout.amount,
        "default label": settings.default_label,
        "declared classes": settings.classes and {*settings.classes},
        **{flag_of(name): value for name, value in vars(settings.stream).items()},
    }


def reconcile(
    settings: FolderSettings, options: Options, has_models: bool, is_new: bool, last: int
) -> FolderSettings:
    """`settings` with `options` applied. `last` is the journal's latest entry."""
    stream = StreamSpec.asked(options.stream)
    if has_models and (conflict := StreamSpec.of(settings.stream).conflict(stream)):
        raise _conflict(options, *conflict)
    settings = replace(settings, stream=StreamSpec.of(settings.stream | stream).as_json())
    classes = _classes(options, settings)
    asked: dict[str, object] = {
        "classes": classes,
        "timeout": _timeout(options, settings),
        "default_label": _default_label(options, settings, classes or settings.classes),
        "seed": options.seed,
        "count_rows": options.count_rows or None,
    }
    changes = {name: value for name, value in asked.items() if value is not None}
    for name, value in changes.items():
        if has_models and value != (kept := getattr(settings, name)):
            flag = "--" + name.replace("_", "-")
            told = kept.amount if isinstance(kept, Duration) else kept
            told = [*settings.classes] if name == "classes" and settings.classes else told
            raise _conflict(options, flag, shown(told))
    changes["retention"] = _retention(options, settings.retention)
    changes["spill_limit"] = _spill_limit(options, settings.spill_limit, has_models, is_new)
    if options.memory is not None:
        changes["memory"] = parse_memory(options.memory)
    settings = with_flags(replace(settings, **changes), options, has_models, last)
    horizons = StreamSpec.of(settings.stream).questions.horizons
    for flag, noun, lengths in (
        ("--timeout", "timeout", [settings.timeout]),
        ("--within", "horizon", horizons),
    ):
        if settings.count_rows and any(length and length.has_unit for length in lengths):
            raise ConfigError(
                f"{flag} is a length of time, but with --count-rows the clock counts rows. Give "
                f"the {noun} as a plain number of rows."
            )
    return settings


def _conflict(options: Options, flag: str, kept: str) -> ConfigError:
    return ConfigError(
        f"{flag} differs from the setting of the models in {options.state}, which is {kept} and "
        f"cannot be changed. Leave out {flag}, or use a new folder."
    )


def _timeout(options: Options, settings: FolderSettings) -> Duration | None:
    if options.timeout is None:
        return None
    timeout, kept = parse_duration(options.timeout, "--timeout"), settings.timeout
    return kept if kept and kept.amount == timeout.amount else timeout


def _spill_limit(options: Options, kept: int | None, has_models: bool, is_new: bool) -> int | None:
    if options.no_spill and kept and has_models:
        raise ConfigError(
            f"--no-spill cannot be followed: the models of {options.state} spill already. Leave it "
            "out, or give --spill-limit 1KB, with which no more rows go to disk."
        )
    if options.spill_limit is not None:
        return parse_size(options.spill_limit, "--spill-limit")
    if options.no_spill or not (kept or is_new or options.spill):
        return None
    return kept or parse_size(SPILL_LIMIT, "--spill-limit")


def _retention(options: Options, kept: Retention) -> Retention:
    window = options.rewind_window
    seconds = kept.seconds if window is None else parse_duration(window, "--rewind-window").amount
    return Retention(seconds, options.rewind_events or kept.entries)


def _classes(options: Options, settings: FolderSettings) -> tuple[Label, ...] | None:
    """They are typed as `replay` types them. The same ones in another order are no change."""
    if options.classes is None:
        return None
    from belated.io.values.labels import as_classes  # needs polars, as `as_label` does

    kept = settings.classes or ()
    classes = parse_classes(as_classes(options.classes, kept or _default_class(settings)))
    return kept if {*kept} == {*classes} else classes


def _default_label(
    options: Options, settings: FolderSettings, classes: Sequence[Label] | None
) -> Label | float | None:
    """A flag is always text, so it is typed as `replay` types it."""
    if not isinstance(options.default_label, str):
        return options.default_label
    # These need polars, which the service otherwise does not.
    from belated.io.values.amounts import as_amount
    from belated.io.values.labels import as_label

    if settings.has_amounts:
        return as_amount(options.default_label, "--default-label")
    return as_label(options.default_label, classes or _default_class(settings), "--default-label")


def _default_class(settings: FolderSettings) -> list[Label]:
    return [settings.default_label] if isinstance(settings.default_label, str | int) else []

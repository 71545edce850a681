"""Bringing a state folder into line with the options that it is opened with."""

import logging
import warnings
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from msgspec.structs import replace

from belated.core.errors import BelatedError, ConfigError
from belated.core.label import Label
from belated.engine.engine import Engine
from belated.engine.saving import from_snapshot, to_snapshot
from belated.engine.snapshot import container
from belated.engine.spill import spill
from belated.live.errors import StateError
from belated.live.journal.checkpoints import digest_of
from belated.live.journal.folder import StateFolder
from belated.live.journal.records import KeyRecord
from belated.live.journal.settings import FolderSettings, Member
from belated.live.journal.tables import Journal
from belated.live.models.comparison import compare_keys
from belated.live.models.keys import KeyState
from belated.live.models.member_model import Frozen, MemberModel
from belated.live.models.reconcile import reconcile, settings_of_saved
from belated.live.models.recovery import recover
from belated.live.models.snapshots import write_generations
from belated.live.options import Options

_log = logging.getLogger("belated")
_LABELS: dict[type, list[Label]] = {str: ["a", "b", "c"], int: [0, 1, 2], bool: [False, True]}


def apply_options(options: Options, folder: StateFolder, journal: Journal) -> FolderSettings:
    """Store the settings, and the saved models to start from. A refusal changes nothing."""
    if journal.is_new and any(folder.snapshots.glob("*.belated")):
        raise StateError(
            f"{folder.path} has snapshots, but its journal is missing or empty. Restore the folder "
            "from a backup, or start a new one with --model and one of the snapshots."
        )
    with ExitStack() as opened:
        return _apply(options, folder, journal, opened)


def _apply(
    options: Options, folder: StateFolder, journal: Journal, opened: ExitStack
) -> FolderSettings:
    stored = None if journal.is_new else journal.settings()
    records, last = ([], 0) if stored is None else (journal.records(), journal.last())
    settings = stored or FolderSettings()
    saved: list[tuple[Path, Engine]] = []
    digests = []
    for path in options.models:
        with container.opened(path) as file:
            digests.append(digest_of(file))
            if not records:
                file.seek(0)
                saved.append((path, from_snapshot(file, str(path), folder=folder.spill.claim)))
                opened.callback(saved[-1][1].close)
    if records:
        _check_started_from(options, digests, settings)
    elif saved:
        settings = settings_of_saved(saved, digests)
    settings = reconcile(settings, options, bool(records or saved), bool(saved or not stored), last)
    if settings.spill_limit:
        folder.spill.claim()
        spill.compile_kernels(settings.has_entities)
    for member in settings.members:
        prepare(settings, member)
    if records and stored and stored.members[0] != settings.members[0]:
        _warn_of_promotion(stored, settings.members[0], folder, journal)
    folder.discard_orphans(records)
    journal.migrate()
    if settings != stored:
        if stored is None and saved:  # snapshots without a journal would look like damage
            with journal.transaction():
                journal.put_settings(FolderSettings())
        given = _default_key(settings, folder, saved) if saved else None
        with journal.transaction():
            journal.put_settings(settings)
            if given:
                journal.put_key(given)
    return settings


def prepare(settings: FolderSettings, member: Member) -> None:
    """Raises ConfigError unless the member suits the settings."""
    model = MemberModel(member, settings.new_engine(member, settings.memory))
    _warm_up(model.engine)
    model.set_compared(len(settings.members) > 1)


def _warn_of_promotion(
    stored: FolderSettings, member: Member, folder: StateFolder, journal: Journal
) -> None:
    pair = replace(stored, members=(stored.members[0], member))
    keys = (KeyState.stored(record, journal) for record in journal.records())
    (evidence,) = compare_keys(
        keys, lambda key: recover(key.record, pair, folder, journal), pair.members
    ).values()
    _log.warning("--learner promotes %s, whatever the evidence. %s", member.name, evidence.message)


def _check_started_from(options: Options, digests: list[str], settings: FolderSettings) -> None:
    """So that a start command can keep its --model, but no other model is silently ignored."""
    for path, its_digest in zip(options.models, digests, strict=True):
        if its_digest not in settings.started_from:
            raise ConfigError(
                f"{options.state} already holds models, and did not start from {path}. Leave out "
                "--model to go on with them, or use a new folder."
            )


def _default_key(
    settings: FolderSettings, folder: StateFolder, saved: list[tuple[Path, Engine]]
) -> KeyRecord:
    """The saved models are written as both generations: no journal could bring them back."""
    frozen, given, limit = Frozen({}, {}), (*range(1, len(saved) + 1),), settings.spill_limit
    for number, (_, engine) in zip(given, saved, strict=True):
        if limit:
            engine.spill_to(folder.spill.settings(limit))
        MemberModel(Member.of(number, engine.settings.learner), engine).freeze(frozen)
    written = write_generations(folder, 1, 0, None, frozen, copies=2)
    generations = tuple(replace(it, taken=0.0) for it in written)
    return KeyRecord(
        1, "", settings.memory, given=given, generations=generations, spill_limit=limit
    )


def _warm_up(engine: Engine) -> None:
    """Compile all that the learner runs, so that no event has to wait for it."""
    classes = engine.task.classes
    labels: Sequence[Label | float | None] = [None]
    if engine.questions.timing.has_amounts:
        labels = [0.0, 1.5, 40.0]
    elif engine.questions.has_classes:
        kind = type(classes[0]) if classes else str
        labels = engine.settings.classes or [*classes, *_LABELS[kind]]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            for row in range(200):
                features = {"number": row % 7, f"text {row // 100}": str(row % 5)}
                engine.observe(row, features, row, None)
                engine.label(row - 3, labels[row % len(labels)], row)
            engine.censor(199, 199)
            engine.predict({"number": 1.0})
            engine.stats()  # with rows that wait, and then with none
            engine.advance(1e9)
            engine.stats()
            from_snapshot(to_snapshot(engine), "A copy").resize(2 * engine.settings.memory)
        except BelatedError:
            pass  # a budget too small for three classes, say, which the stream may never have

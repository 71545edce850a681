"""Backups and exports: reading a state folder, whether or not a process is writing to it."""

import logging
import os
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from uuid import uuid4

from msgspec.structs import replace

from belated.core.errors import ConfigError, SnapshotError, shown
from belated.engine.model import Model, model_of
from belated.live.errors import StateError
from belated.live.journal.folder import StateFolder, sync
from belated.live.journal.records import KeyRecord
from belated.live.journal.spilling import SpillFolder
from belated.live.journal.tables import Journal
from belated.live.models.keys import key_named
from belated.live.models.members import spelled
from belated.live.models.recovery import recover

_log = logging.getLogger("belated")


def read_model(
    state: Path, key: str = "", learner: str | None = None, scratch: Path | None = None
) -> Model:
    """A key's model with every committed event: the champion, or the one named `learner`.

    Its spilled rows are read where they lie. What changes goes to a temporary folder in `scratch`.
    """
    with reading(state, scratch) as (folder, journal):
        settings = journal.settings()
        wanted = settings.members[0].name if learner is None else spelled(settings, learner)
        if (member := settings.member(wanted)) is None:
            names = ", ".join(it.name for it in settings.members)
            raise ConfigError(f"{state} has no learner {shown(wanted)}. It has: {names}.")
        records = {record.name: record for record in journal.records()}
        if key not in records:
            some = ", ".join(shown(name) for name in sorted(records)[:5])
            remedy = f"Give belated export a --key that it has, such as {some}."
            remedy = remedy if records else "It is empty."
            raise ConfigError(f"{state} has no model for {key_named(key)}. {remedy}")
        alone = replace(settings, members=(member,))
        engine = recover(records[key], alone, folder, journal).champion
        engine.warns_of_health = True
        return model_of(engine)


def export_model(state: Path, target: Path, key: str, learner: str | None) -> None:
    _check_outside(state, target)
    scratch = target.parent if os.access(target.parent, os.W_OK | os.X_OK) else None
    read_model(state, key, learner, scratch).save(target)


def back_up(state: Path, target: Path) -> None:
    """Copy the folder as of one commit. The copy appears whole or not at all.

    A key that is damaged beyond repair is an error, raised once the others are safe.
    """
    _check_outside(state, target)
    if target.exists() and not (target.is_dir() and not any(target.iterdir())):
        raise ConfigError(f"{target} exists already. Give a new or empty folder.")
    draft = StateFolder(target.resolve().with_name(f".{uuid4().hex}.draft"))
    with reading(state) as (folder, journal):
        damaged: dict[str, KeyRecord] = {}
        try:
            draft.path.mkdir(0o700, parents=True)
            draft.snapshots.mkdir()
            journal.copy_to(draft.path)
            for record, file in ((r, file) for r in journal.records() for file in r.files):
                try:
                    folder.copy(file, draft.snapshots / file.name)
                except SnapshotError as error:
                    _log.warning("The backup lacks a snapshot. %s", error)
                    damaged[record.name] = record
            for path in (*draft.path.rglob("*"), draft.path):
                sync(path)
            draft.path.replace(target.resolve())
            sync(draft.path.parent)
        except (OSError, sqlite3.Error) as error:
            raise StateError(
                f"Cannot back up to {target}: {getattr(error, 'strerror', None) or error}. Give a "
                "new folder in a place that can be written and has space."
            ) from error
        finally:
            shutil.rmtree(draft.path, ignore_errors=True)
        copy = StateFolder(target, folder.spill)
        for name, record in damaged.items():
            try:
                recover(record, journal.settings(), copy, journal).close()
            except StateError as error:
                raise StateError(
                    f"{target} was written, but cannot restore {key_named(name)}, whose files in "
                    f"{state} are damaged or unreadable. Keep an earlier backup; check the disk."
                ) from error


def _check_outside(state: Path, target: Path) -> None:
    if target.resolve().is_relative_to(state.resolve()):
        raise ConfigError(f"{target} is inside the state folder. Give a place outside it.")


@contextmanager
def reading(state: Path, scratch: Path | None = None) -> Iterator[tuple[StateFolder, Journal]]:
    """The folder as of one commit."""
    folder = StateFolder(state, SpillFolder(scratch, is_temporary=True))
    with (
        folder.reading(),
        folder.freezing() as is_frozen,
        closing(Journal(state, read_only=True, is_frozen=is_frozen)) as journal,
    ):
        yield folder, journal

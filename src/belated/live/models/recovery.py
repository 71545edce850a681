"""Bringing a key's models back from their snapshots and the journal."""

import logging
from contextlib import ExitStack

from belated.core.errors import SnapshotError, SpillError
from belated.live.errors import SpillUnusable, StateError, Unreadable
from belated.live.journal.folder import StateFolder
from belated.live.journal.records import KeyRecord, SnapshotFile
from belated.live.journal.settings import FolderSettings, Member
from belated.live.journal.tables import Journal
from belated.live.models.keys import key_named
from belated.live.models.member_model import MemberModel
from belated.live.models.model_set import ModelSet

_log = logging.getLogger("belated")


def recover(
    record: KeyRecord,
    settings: FolderSettings,
    folder: StateFolder,
    journal: Journal,
    checks_rows: bool = False,
) -> ModelSet:
    """Each model's newest sound snapshot, and then the journal.

    With `checks_rows`, a snapshot counts as sound only once all its spilled rows have been read.
    """
    problems: dict[SnapshotFile, SnapshotError] = {}
    starts: list[tuple[MemberModel, int]] = []
    with ExitStack() as opened:
        try:
            for member in settings.members:
                starts.append(_start(record, member, settings, folder, problems, checks_rows))
                opened.callback(starts[-1][0].engine.close)
            models = _catch_up(starts, record, folder, journal)
        except SpillError as error:
            refusal = folder.spill.refusal(error, max([0, *(it.room_needed() for it, _ in starts)]))
            if checks_rows or folder.spill.failure:
                raise refusal from error
            opened.close()
            return recover(record, settings, folder, journal, checks_rows=True)
        opened.pop_all()
    models.damaged = {*problems}
    for problem in problems.values():
        _log.warning("%s The model was rebuilt from before it, with nothing lost.", _cause(problem))
    return models


def _catch_up(
    starts: list[tuple[MemberModel, int]], record: KeyRecord, folder: StateFolder, journal: Journal
) -> ModelSet:
    models = ModelSet([model for model, _ in starts], folder.spill)
    models.anchor = record.generations[-1].anchor if record.generations else None
    reached = min(upto for _, upto in starts)
    for run in journal.runs(record.number, reached):
        if run.previous > reached:
            raise StateError(
                f"{journal.path} is damaged: entry {run.previous} of {key_named(record.name)} "
                "is missing. Restore the folder from a backup."
            )
        behind = [model for model, upto in starts if upto < run.first]
        models.replay(run.entries, behind)
        reached, models.anchor = run.last, run.anchor
    models.health_news()  # they were logged when these entries first came
    return models


def _start(
    record: KeyRecord,
    member: Member,
    settings: FolderSettings,
    folder: StateFolder,
    problems: dict[SnapshotFile, SnapshotError],
    checks_rows: bool,
) -> tuple[MemberModel, int]:
    """A model to replay the journal onto, and the last entry that it has seen."""
    for generation in reversed(record.generations):
        if file := generation.files.get(member.number):
            try:
                return MemberModel.load(member, folder, generation, checks_rows), generation.upto
            except SnapshotError as error:
                problems[file] = error
    if record.trimmed <= member.since and member.number not in record.given:
        return MemberModel.new(settings, member, record, folder.spill), member.since
    whose = f"The {member.name} model of {key_named(record.name)}"
    causes = " ".join(map(_cause, problems.values()))
    if any(member.number in it.rows for it in record.generations):
        # RocksDB does not say whether it met damage or a refusal, so senders are to wait.
        raise SpillUnusable(
            f"{whose} cannot be loaded with its spilled rows. {causes} Check the disk, the files' "
            "permissions and the limit on open files; or restore the folder from a backup."
        )
    if any(map(_is_transient, problems.values())):
        raise Unreadable(
            f"{whose} cannot be loaded now. {causes} Check the disk, the files' permissions and "
            "the limits on open files and memory."
        )
    raise StateError(
        f"{whose} has no sound snapshot left. {causes} Restore the folder from a backup."
    )


def _cause(problem: SnapshotError) -> str:
    return str(problem).rpartition(". ")[0] + "."  # without its remedy


def _is_transient(problem: SnapshotError) -> bool:
    cause = problem.__cause__
    return isinstance(cause, OSError | MemoryError) and not isinstance(cause, FileNotFoundError)

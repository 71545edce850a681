"""Bringing a key's models back from their snapshots and the journal."""

import logging

from belated.core.errors import ConfigError, SnapshotError
from belated.engine.model import Model
from belated.live.errors import StateError, Unreadable
from belated.live.folder import Folder
from belated.live.journal import Journal
from belated.live.keys import key_named
from belated.live.lineup import Lineup
from belated.live.records import KeyRecord
from belated.live.settings import Member, Settings

_log = logging.getLogger("belated")


def recover(record: KeyRecord, settings: Settings, folder: Folder, journal: Journal) -> Lineup:
    """Each model's newest sound snapshot, and then the journal."""
    problems: list[SnapshotError] = []
    starts = [_start(record, m, settings, folder, problems) for m in settings.members]
    lineup = Lineup(settings.members, [model for model, _ in starts])
    lineup.pace = record.generations[-1].pace if record.generations else None
    lineup.fell_back = bool(problems)
    reached = min(upto for _, upto in starts)
    for run in journal.runs(record.number, reached):
        if run.previous > reached:
            raise StateError(
                f"{journal.path} is damaged: entry {run.previous} of {key_named(record.name)} "
                "is missing. Restore the folder from a backup."
            )
        behind = [model for model, upto in starts if upto < run.first]
        lineup.take(run.steps, behind)
        reached, lineup.pace = run.last, run.pace
    for problem in problems:
        _log.warning("%s The model was rebuilt from before it, with nothing lost.", _cause(problem))
    return lineup


def _start(
    record: KeyRecord,
    member: Member,
    settings: Settings,
    folder: Folder,
    problems: list[SnapshotError],
) -> tuple[Model, int]:
    """A model to replay the journal onto, and the last entry that it has seen."""
    for generation in reversed(record.generations):
        if member.number in generation.files:
            try:
                return folder.load(generation.files[member.number]), generation.upto
            except SnapshotError as error:
                problems.append(error)
    if record.trimmed <= member.since and member.number not in record.given:
        try:
            return settings.new_model(member, record.memory), member.since
        except ConfigError:
            return settings.new_model(member, member.memory), member.since
    whose = f"The {member.learner} model of {key_named(record.name)}"
    causes = " ".join(map(_cause, problems))
    if any(map(_may_pass, problems)):
        raise Unreadable(
            f"{whose} cannot be loaded now. {causes} Check the disk, the files' permissions and "
            "the limits on open files and memory."
        )
    raise StateError(
        f"{whose} has no sound snapshot left. {causes} Restore the folder from a backup."
    )


def _cause(problem: SnapshotError) -> str:
    return str(problem).rpartition(". ")[0] + "."  # without its remedy


def _may_pass(problem: SnapshotError) -> bool:
    cause = problem.__cause__
    return isinstance(cause, OSError | MemoryError) and not isinstance(cause, FileNotFoundError)

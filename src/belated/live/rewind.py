"""Taking a state folder back to a time of receipt, with the later events saved to a file.

The file is whole and on disk before the folder changes, and the folder changes in one transaction.
"""

import filecmp
import math
import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import chain, count
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from belated.core.errors import ConfigError, shown
from belated.live.backup import reading
from belated.live.errors import StateError
from belated.live.ingest.events import canonical
from belated.live.journal.folder import StateFolder, sync
from belated.live.journal.records import KeyRecord, Run
from belated.live.journal.retention import Retention
from belated.live.journal.settings import FolderSettings
from belated.live.journal.tables import Journal
from belated.live.models.members import without_promotions
from belated.live.models.recovery import recover
from belated.live.models.snapshots import write_generations
from belated.live.sources.input_history import inputs_begun_before

SAVED_FILES = "rewound-*.jsonl"
_YEAR_3000 = 32_503_680_000


class Reach(NamedTuple):
    """How far back a folder can go."""

    earliest: float | None  # seconds since 1970; None while it has had no event
    is_whole: bool  # any earlier time takes it back to its beginning
    retention: Retention

    def __str__(self) -> str:
        if self.earliest is None:
            return "It has received no event."
        if self.is_whole:
            first = format_time(math.floor(self.earliest * 1000) / 1000)
            return f"It can be rewound to any time. Its first event was received at {first}."
        earliest = format_time(math.ceil(self.earliest * 1000) / 1000)
        return f"It can be rewound as far back as {earliest}."


@dataclass
class Rewound:
    """What a rewind took out of a folder."""

    file: Path | None = None  # None if it took no event
    events: int = 0
    last_of_key: dict[int, int] = field(default_factory=dict)  # each changed key's last kept entry
    keys_with_events: set[int] = field(default_factory=set)
    keys_removed: int = 0
    untrained: list[str] = field(default_factory=list)  # learners that had joined later
    champion: str = ""  # what became of the promotions since then, if there were any


def parse_time(text: str) -> float:
    """In seconds since 1970. A time without a zone is in the machine's."""
    with suppress(ValueError, OverflowError, OSError):
        moment = datetime.fromisoformat(text).timestamp() if text[4:5] == "-" else float(text)
        # A small number is more likely a date without dashes, or a row, than a time in 1970.
        if moment == 0 or 1e8 <= moment < _YEAR_3000 or (text[4:5] == "-" and 0 < moment < 1e8):
            return moment
    raise ConfigError(
        f"--to is {shown(text)}, which is not a time of receipt. Give ISO 8601 text such as "
        "2026-03-01T12:00:00Z, or seconds since 1970."
    )


def format_time(moment: float) -> str:
    text = datetime.fromtimestamp(moment, UTC).isoformat(timespec="milliseconds")
    return text.replace("+00:00", "Z")


def reach_of(state: Path) -> Reach:
    """A service may be running on the folder."""
    with reading(state) as (_, journal):
        return _reach(state, journal)


def rewind(state: Path, to: float, file: Path | None = None) -> Rewound:
    """Take out all that was received at `to` or later. A refusal changes nothing."""
    with _alone_in(state) as (folder, journal):
        records, rewound = journal.records(), Rewound()
        last = _last_to_keep(state, journal, to)
        settings, rewound.champion = without_promotions(journal.settings(), to)
        if last is not None:
            lines = _lines(journal.runs_of_all_keys(last), rewound)
            rewound.file = _save(lines, [file] if file else _own_names(state, to))
        elif settings == journal.settings():
            return rewound
        try:
            with journal.transaction():
                journal.put_settings(settings)
                if last is not None:
                    journal.truncate(last)
                    journal.put_positions(inputs_begun_before(journal.positions(), to))
                    _take_back(records, last, folder, journal, rewound)
        except StateError as error:
            raise StateError(f"{state} was not rewound. {error}") from error
        folder.discard_orphans(journal.records())
        return rewound


@contextmanager
def _alone_in(state: Path) -> Iterator[tuple[StateFolder, Journal]]:
    with reading(state):  # locking would make a folder that is not there
        pass
    with ExitStack() as opened:
        folder = StateFolder(state)
        opened.callback(folder.unlock)
        folder.lock("Stop that one before a rewind, and start it again after the mended events.")
        yield folder, opened.enter_context(closing(Journal(state)))


def _reach(state: Path, journal: Journal) -> Reach:
    if (timed_since := journal.timed_since()) == math.inf:
        raise StateError(
            f"{state} was last served by a release that kept no times of receipt, so it cannot be "
            "rewound. Restore a backup. Events that this release receives can be rewound."
        )
    bases = (record.generations[0].taken for record in journal.records() if record.trimmed)
    earliest, retention = max([timed_since, *bases]), journal.settings().retention
    if earliest > -math.inf:
        return Reach(earliest, False, retention)
    first = journal.first_received(0)
    return Reach(first[1] if first else None, True, retention)


def _last_to_keep(state: Path, journal: Journal, to: float) -> int | None:
    """None if nothing was received from `to` on."""
    reach, first = _reach(state, journal), journal.first_received(to)
    is_too_early = not reach.is_whole and to < (reach.earliest or 0)
    # The machine's clock may have been set back, so the entries' numbers are checked too.
    if is_too_early or (first and any(it.trimmed >= first[0] for it in journal.records())):
        raise ConfigError(
            f"{state} has no history of {format_time(to)}. {reach} Give a later --to, or restore "
            "a backup. To keep more in future, raise --rewind-window and --rewind-events."
        )
    return first[0] - 1 if first else None


def _lines(runs: Iterable[Run], rewound: Rewound) -> Iterator[bytes]:
    """The runs' events, each with the time that its models got. It notes what it has passed."""
    for run in runs:
        rewound.last_of_key.setdefault(run.key, run.previous)
        for entry in run.entries:
            if event := entry.event:
                rewound.events += 1
                rewound.keys_with_events.add(run.key)
                event.time = event.time if entry.time is None else entry.time
                yield canonical(event) + b"\n"


def _own_names(state: Path, to: float) -> Iterator[Path]:
    moment = f"{datetime.fromtimestamp(to, UTC):%Y%m%dT%H%M%SZ}"
    for suffix in chain([""], (f"-{number}" for number in count(2))):
        yield state / SAVED_FILES.replace("*", moment + suffix)


def _save(lines: Iterator[bytes], names: Iterable[Path]) -> Path | None:
    """Write the lines under the first name that is free, or that a killed rewind gave them."""
    if (first_line := next(lines, None)) is None:
        return None
    names = iter(names)
    wanted = next(names)
    draft = wanted.parent / f".{wanted.name}.draft"
    try:
        # Only the owner may read it, since it holds features as they were sent.
        with open(draft, "wb", opener=lambda path, flags: os.open(path, flags, 0o600)) as out:
            out.writelines(chain([first_line], lines))
        sync(draft)
        for name in chain([wanted], names):
            if not name.exists() or filecmp.cmp(draft, name, shallow=False):
                draft.replace(name)
                sync(name.parent)
                return name
    except OSError as error:
        raise StateError(
            f"Cannot write {wanted}: {error.strerror}, so nothing was rewound. Give --events a "
            "file in a place that can be written and has space."
        ) from error
    finally:
        with suppress(OSError):
            draft.unlink()
    raise ConfigError(f"{wanted} exists already, so nothing was rewound. Give --events a new file.")


def _take_back(
    records: list[KeyRecord], last: int, folder: StateFolder, journal: Journal, rewound: Rewound
) -> None:
    """Bring the settings and the keys into line with a journal that now ends at `last`."""
    settings = journal.settings()
    rewound.untrained = [member.name for member in settings.members if member.since > last]
    members = tuple(replace(it, since=min(it.since, last)) for it in settings.members)
    settings, stamped = replace(settings, members=members), {*settings.rewound_stamped}
    for record in records:
        if (its_last := rewound.last_of_key.get(record.number)) is None:
            continue
        if its_last or record.given:
            is_fed_again = record.number in rewound.keys_with_events
            journal.put_key(_rebuilt(record, its_last, is_fed_again, settings, folder, journal))
        else:
            journal.drop_key(record.number)
            rewound.keys_removed += 1
            stamped |= {record.name} if record.began_stamped else set()
    journal.put_settings(replace(settings, rewound_stamped=tuple(sorted(stamped))))


def _rebuilt(
    record: KeyRecord,
    last: int,
    is_fed_again: bool,
    settings: FolderSettings,
    folder: StateFolder,
    journal: Journal,
) -> KeyRecord:
    """The key as of its entry `last`, with a snapshot. Making that proves its history sound."""
    record = replace(record, generations=tuple(it for it in record.generations if it.upto <= last))
    models = recover(record, settings, folder, journal, checks_rows=True)
    # With an anchor, silence would move the clock to today before the mended events come.
    anchor = None if is_fed_again else models.anchor
    latest = None if models.damaged else next(reversed(record.generations), None)
    with closing(models):
        new = write_generations(folder, record.number, last, anchor, models.freeze(), 1, latest)
    return replace(record, generations=(*record.generations, *new))

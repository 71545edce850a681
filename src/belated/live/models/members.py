"""Which learners a folder has and which of them answers: their names, and changes to them."""

import logging
import re
import time
from contextlib import suppress

from msgspec.structs import replace

from belated.core.errors import ConfigError, shown
from belated.core.spec import LearnerSpec
from belated.learners.registry import LEARNERS, parse_learner
from belated.live.journal.settings import Change, Flag, FolderSettings, Member
from belated.live.options import Options

_log = logging.getLogger("belated")
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}")
_CHANGES_KEPT = 100
_LEARNER, _CHALLENGER, _DROP = "--learner", "--challenger", "--drop-challenger"


def checked_name(name: str | None, spec: LearnerSpec) -> str:
    """A name is the spec itself, or else cannot be taken for any spec."""
    if name is None or name == str(spec):
        return str(spec)
    if not _NAME.fullmatch(name) or name.lower() in LEARNERS:
        raise ConfigError(
            f"{shown(name)} cannot name a model. Give up to 64 letters, digits, dots, dashes and "
            "underscores, which begin with a letter or digit and are not a learner's own name."
        )
    return name


def spelled(settings: FolderSettings, name: str) -> str:
    """A name that is a spec may be written in any of that spec's ways."""
    if not settings.member(name):
        with suppress(ConfigError):
            return str(parse_learner(name))
    return name


def added(settings: FolderSettings, name: str, spec: LearnerSpec, last: int) -> FolderSettings:
    """`last` is the journal's latest entry. To add the same again changes nothing."""
    if member := settings.member(name):
        if member.learner != str(spec):
            raise ConfigError(
                f"The model {shown(name)} is {member.learner}, not {spec}. Give the new one "
                "another name, or drop the old one first."
            )
        return settings
    made = settings.members_made + 1
    member = Member.of(made, spec, last, settings.memory, name)
    settings = replace(settings, members=(*settings.members, member), members_made=made)
    return _noted(settings, "add", name, f"It is {spec}.")


def promoted(settings: FolderSettings, member: Member, note: str) -> FolderSettings:
    if member == settings.members[0]:
        return settings
    return _noted(_answering(settings, member), "promote", member.name, note, settings.members[0])


def dropped(settings: FolderSettings, name: str) -> FolderSettings:
    if name == settings.members[0].name:
        raise ConfigError(
            f"{shown(name)} is to be dropped, but also to answer. Promote another model first."
        )
    if not settings.member(name):
        return settings
    others = tuple(it for it in settings.members if it.name != name)
    return _noted(replace(settings, members=others), "drop", name, "")


def without_promotions(settings: FolderSettings, since: float) -> tuple[FolderSettings, str]:
    """With the champion of that time, if it is still there, and a sentence if that is news."""
    later = [it for it in settings.changes if it.action == "promote" and it.time >= since]
    if not later:
        return settings, ""
    now = settings.members[0]
    then = next((it for it in settings.members if it.number == later[0].replaced), None)
    if then is None:
        return settings, f"{now.name} still answers, since the champion of that time was dropped."
    settings = replace(settings, changes=tuple(it for it in settings.changes if it not in later))
    news = f"{then.name} answers again, since {now.name} was promoted later."
    return _answering(settings, then), "" if then == now else news


def with_flags(
    settings: FolderSettings, options: Options, has_models: bool, last: int
) -> FolderSettings:
    """A flag acts once. Given again, it does not undo what a route or a rewind has done since."""
    texts = {
        _LEARNER: [options.learner] if options.learner else [],
        _CHALLENGER: options.challengers,
        _DROP: options.drop_challengers,
    }
    asked = [(flag, *_read(settings, text)) for flag, its in texts.items() for text in its]
    _check_agreement(asked)
    flags, changes = dict(settings.flags), settings.changes
    for flag, name, spec in asked:
        before = flags.get(name)
        if before and before.flag == flag and (spec is None or before.learner == str(spec)):
            _warn_if_overruled(settings, flag, name, before.learner)
            continue
        if flag == _DROP:
            settings = dropped(settings, name)
        elif flag == _CHALLENGER:
            settings = _challenging(settings, name, spec, last)
        else:
            settings = _as_learner(settings, name, spec, options, has_models, last)
            flags = {its: it for its, it in flags.items() if it.flag != _LEARNER}
        member = settings.member(name)
        flags[name] = Flag(flag, member.learner if member else str(spec))
    return replace(settings, flags=flags, changes=settings.changes if has_models else changes)


def _read(settings: FolderSettings, text: str) -> tuple[str, LearnerSpec | None]:
    """NAME=SPEC, SPEC, or the NAME of a model that the folder has or had."""
    name, equals, learner = text.partition("=")
    if equals and ":" not in name:  # a spec's options come after its colon
        spec = parse_learner(learner)
        return checked_name(name.strip(), spec), spec
    own = [it.name for it in settings.members if it.name != it.learner]
    if text in own:
        return text, None
    try:
        spec = parse_learner(text)
    except ConfigError as error:
        if text in settings.flags or any(it.name == text for it in settings.changes):
            return text, None
        if own:
            raise ConfigError(f"{error} Models here are named: {', '.join(own)}.") from None
        raise
    return str(spec), spec


def _check_agreement(asked: list[tuple[str, str, LearnerSpec | None]]) -> None:
    seen: dict[str, str] = {}
    for flag, name, _ in asked:
        if seen.setdefault(name, flag) == flag:
            continue
        if flag == _CHALLENGER:
            raise ConfigError(f"{shown(name)} is both --learner and --challenger. Keep one.")
        raise ConfigError(
            f"--drop-challenger names {shown(name)}, which is also to answer or to challenge. "
            "Leave out one of the two."
        )


def _warn_if_overruled(settings: FolderSettings, flag: str, name: str, learner: str) -> None:
    member, champion = settings.member(name), settings.members[0]
    if flag == _LEARNER and (member != champion or champion.learner != learner):
        _log.warning(
            "--learner %s is passed over, since %s was made the champion after that flag was first "
            "given. Give --learner %s from now on. To go back, promote by route, or give --learner "
            "%s at a start after that.",
            *(name, champion.name, champion.name, name),
        )
    elif member if flag == _DROP else not (member and member.learner == learner):
        _log.warning(
            "%s %s is passed over, since a route has %s that model after the flag was first given. "
            "Leave out the flag, and use the route to change it again.",
            *(flag, name, "added" if flag == _DROP else "dropped"),
        )


def _challenging(
    settings: FolderSettings, name: str, spec: LearnerSpec | None, last: int
) -> FolderSettings:
    if spec is None and not settings.member(name):
        raise ConfigError(f"The model {shown(name)} was dropped. Give it anew, as {name}=SPEC.")
    return added(settings, name, spec, last) if spec else settings


def _as_learner(
    settings: FolderSettings,
    name: str,
    spec: LearnerSpec | None,
    options: Options,
    has_models: bool,
    last: int,
) -> FolderSettings:
    old, known = settings.members[0], settings.member(name)
    if spec and not has_models and (known is None or known.learner != str(spec)):
        new = Member.of(settings.members_made + 1, spec, last, settings.memory, name)
        others = (it for it in settings.members[1:] if it != known)
        return replace(settings, members=(new, *others), members_made=new.number)
    if known is None:
        raise ConfigError(
            f"--learner is {shown(name)}, but {shown(old.name)} answers in {options.state}. Leave "
            "out --learner; or run the new one as a --challenger first, and name it as --learner "
            "once it has learned."
        )
    return promoted(_challenging(settings, name, spec, last), known, "By --learner.")


def _answering(settings: FolderSettings, member: Member) -> FolderSettings:
    return replace(settings, members=(member, *(it for it in settings.members if it != member)))


def _noted(
    settings: FolderSettings, action: str, name: str, note: str, replaced: Member | None = None
) -> FolderSettings:
    change = Change(action, name, time.time(), note, replaced.number if replaced else 0)
    return replace(settings, changes=(*settings.changes, change)[-_CHANGES_KEPT:])

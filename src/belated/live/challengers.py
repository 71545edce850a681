"""Listing, adding, promoting and dropping the challengers of an open store."""

import logging
from typing import Annotated, Literal

from msgspec import Meta, Struct

from belated.core.errors import BelatedError, ConfigError, shown
from belated.learners.registry import parse_learner
from belated.live.journal.settings import FolderSettings, Member
from belated.live.models import members
from belated.live.models.comparison import Comparison
from belated.live.models.startup import prepare
from belated.live.store import Store

MAX_CHALLENGERS = 8

_log = logging.getLogger("belated")
_Text = Annotated[str, Meta(max_length=1000)]


class NoSuchModel(BelatedError):  # noqa: N818
    """A name that no member has."""


class Declined(BelatedError):  # noqa: N818
    """A change that makes sense, but not with the models and the evidence as they are."""


class Addition(Struct, forbid_unknown_fields=True):
    """`learner` is a spec, such as "auto:trees=off". It is also the name, unless one is given."""

    learner: _Text
    name: _Text | None = None


class Removal(Struct, forbid_unknown_fields=True):
    name: _Text


class Promotion(Struct, forbid_unknown_fields=True):
    """With `force`, the challenger is promoted whatever the evidence."""

    name: _Text
    force: bool = False


class Changed(Struct):
    """The models after a change."""

    champion: str
    challengers: list[str]
    message: str


class ListedModel(Struct):
    name: str
    learner: str
    role: Literal["champion", "challenger"]
    since: int
    comparison: Comparison | None


class ListedChange(Struct):
    action: Annotated[str, Meta(examples=["add", "promote", "drop"])]
    name: str
    time: float
    note: str


class ModelList(Struct):
    """The champion is first, and so is the oldest change."""

    champion: str
    models: list[ListedModel]
    max_challengers: int
    changes: list[ListedChange]


def list_models(store: Store, key: str | None) -> ModelList | None:
    """Compared on one key, or with None on all. None if there is no such key."""
    with store.lock:
        settings, comparisons = store.settings, store.compare(key)
    if comparisons is None:
        return None
    models = [
        ListedModel(
            it.name,
            it.learner,
            "challenger" if at else "champion",
            it.since,
            comparisons.get(it.name),
        )
        for at, it in enumerate(settings.members)
    ]
    changes = [ListedChange(it.action, it.name, it.time, it.note) for it in settings.changes]
    return ModelList(models[0].name, models, MAX_CHALLENGERS, changes)


def try_out(store: Store, asked: Addition) -> None:
    """Check the learner and compile it. That can take a minute, for which the store is not held."""
    settings = _with_challenger(store.settings, asked, 0)
    if settings.members_made > store.settings.members_made:
        prepare(settings, settings.members[-1])


def add(store: Store, asked: Addition) -> Changed:
    """After `try_out`."""
    with store.lock:
        settings = _with_challenger(store.settings, asked, store.last_entry)
        if settings is store.settings:
            return _commit(store, settings, "That model is there already.")
        return _commit(store, settings, f"{settings.members[-1].name} challenges, untrained.")


def promote(store: Store, asked: Promotion) -> Changed:
    with store.lock:
        settings = store.settings
        member = _member(settings, asked.name)
        if member == settings.members[0]:
            return _commit(store, settings, f"{member.name} answers already.")
        comparison = (store.compare(None, member) or {})[member.name]
        note = comparison.message
        if comparison.verdict not in ("better", "as_good"):
            if not asked.force:
                raise Declined(
                    f"{member.name} was not promoted. {note} Wait for more labels, or override "
                    "this with force."
                )
            note = f"That was forced. {note}"
        settings = members.promoted(settings, member, note)
        return _commit(store, settings, f"{member.name} answers from now on. {note}")


def drop(store: Store, asked: Removal) -> Changed:
    with store.lock:
        settings = store.settings
        name = members.spelled(settings, asked.name)
        if not any(it.name == name for it in settings.changes):  # or else it may be a retry
            _member(settings, name)
        try:
            settings = members.dropped(settings, name)
        except ConfigError as error:
            raise Declined(str(error)) from None
        return _commit(store, settings, f"{name} is dropped.")


def _with_challenger(settings: FolderSettings, asked: Addition, last: int) -> FolderSettings:
    spec = parse_learner(asked.learner)
    name = members.checked_name(asked.name, spec)
    if len(settings.members) > MAX_CHALLENGERS and not settings.member(name):
        raise Declined(f"The limit is {MAX_CHALLENGERS} challengers. Drop one first.")
    try:
        return members.added(settings, name, spec, last)
    except ConfigError as error:
        raise Declined(str(error)) from None


def _member(settings: FolderSettings, name: str) -> Member:
    if member := settings.member(members.spelled(settings, name)):
        return member
    names = ", ".join(it.name for it in settings.members)
    raise NoSuchModel(f"There is no model {shown(name)}. Give one of: {names}.")


def _commit(store: Store, settings: FolderSettings, message: str) -> Changed:
    if settings is not store.settings:
        store.set_members(settings)
        _log.warning("%s", message)
    champion, *challengers = (it.name for it in settings.members)
    return Changed(champion, challengers, message)

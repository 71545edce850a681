"""The models' settings as a folder remembers them."""

from typing import Any, Self

from msgspec import Struct, field

from belated.core.label import Label
from belated.core.spec import LearnerSpec
from belated.core.units import Duration
from belated.engine.engine import Engine
from belated.engine.inputs.schema import Schema
from belated.engine.settings import Settings, SpillSettings, StreamSpec
from belated.learners.registry import parse_learner
from belated.live.journal.retention import Retention


class Member(Struct, frozen=True):
    """A learner that every key has a model of."""

    number: int
    learner: str  # its spec, without the options that are at their defaults
    in_full: str  # with every option, since a later release may have other defaults
    since: int  # it sees the journal's entries after this one
    memory: int = 0  # the budget when it joined, for keys that began with too little for it
    own_name: str = ""

    @property
    def name(self) -> str:
        return self.own_name or self.learner

    @classmethod
    def of(
        cls, number: int, spec: LearnerSpec, since: int = 0, memory: int = 0, name: str = ""
    ) -> Self:
        options = ",".join(f"{name}={value}" for name, value in spec.options().items())
        return cls(number, str(spec), f"{spec.name}:{options}", since, memory, name)


class Change(Struct, frozen=True):
    """A member was added, promoted or dropped."""

    action: str
    name: str
    time: float  # in seconds since 1970
    note: str
    replaced: int = 0  # the number of the champion before a promotion


class Flag(Struct, frozen=True):
    """What the command line last asked for a member."""

    flag: str
    learner: str


class FolderSettings(Struct, frozen=True):
    # The first is the champion.
    members: tuple[Member, ...] = field(
        default_factory=lambda: (Member.of(1, parse_learner("auto")),)
    )
    members_made: int = 1  # dropped ones too, so that no number is used twice
    memory: int = 256_000_000
    timeout: Duration | None = None
    default_label: Label | float | None = None
    seed: int = 0
    count_rows: bool = False
    started_from: tuple[str, ...] = ()  # the digests of the saved models
    classes: tuple[Label, ...] | None = None
    retention: Retention = Retention()
    # Keys that began stamped, and that a rewind removed. They come back with times of their own.
    rewound_stamped: tuple[str, ...] = ()
    stream: dict[str, Any] = field(default_factory=StreamSpec().as_json)
    schema: dict[str, Any] | None = None  # of the first saved model, for every model made later
    changes: tuple[Change, ...] = ()  # the latest
    flags: dict[str, Flag] = field(default_factory=dict)  # by the member's name
    spill_limit: int | None = None  # of each model; None if they do not spill

    @property
    def has_amounts(self) -> bool:
        return self.stream.get("task") == "regression"

    @property
    def has_entities(self) -> bool:
        return bool(self.stream.get("entities"))

    def member(self, name: str) -> Member | None:
        return next((it for it in self.members if it.name == name), None)

    def new_engine(self, member: Member, memory: int, spill: SpillSettings | None = None) -> Engine:
        timeout: float | str | None = None
        if self.timeout:
            timeout = f"{self.timeout.amount!r}s" if self.timeout.has_unit else self.timeout.amount
        shared = timeout, self.default_label, self.seed, self.classes
        settings = Settings.parse(member.in_full, memory, *shared, *(spill or ()), **self.stream)
        return Engine(settings, Schema.from_header(self.schema))

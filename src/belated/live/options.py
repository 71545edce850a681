"""What an operator asks of a state folder. Nothing here needs numba or an extra."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from belated.core.errors import ConfigError, shown

REWIND_DAYS, REWIND_EVENTS = 7, 5_000_000


@dataclass(frozen=True)
class Options:
    state: Path

    # The folder remembers these. None leaves one as it was, or at its default.
    models: Sequence[Path] = ()  # the first is the champion
    learner: str | None = None
    challengers: Sequence[str] = ()
    drop_challengers: Sequence[str] = ()
    memory: int | str | None = None
    timeout: float | str | None = None
    default_label: str | int | float | bool | None = None
    classes: Sequence[str | int | bool] | None = None
    stream: Mapping[str, object] = field(default_factory=dict)  # see `StreamSpec`
    seed: int | None = None
    count_rows: bool = False
    rewind_window: float | str | None = None
    rewind_events: int | None = None
    spill_limit: int | str | None = None
    no_spill: bool = False

    # These hold for one run.
    spill: Path | None = None  # but the folder remembers that its models spill
    total_memory: int | str | None = None
    max_keys: int = 10_000
    snapshot_every: int = 250_000
    retry_window: int = 1_000_000
    quiet_clock: bool = True
    keep_journal: bool = False  # no flag: it lets the fault checks see every event

    def __post_init__(self) -> None:
        if self.no_spill and (self.spill or self.spill_limit is not None):
            raise ConfigError("--no-spill contradicts --spill and --spill-limit. Leave one out.")
        for name in ("max_keys", "snapshot_every", "retry_window", "rewind_events"):
            if getattr(self, name) is not None and not 1 <= getattr(self, name) <= 10**12:
                raise ConfigError(
                    f"--{name.replace('_', '-')} is {shown(getattr(self, name))}. Give a whole "
                    "number from 1 to 10**12."
                )

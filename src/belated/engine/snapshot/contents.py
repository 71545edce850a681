"""What a model's snapshot holds: a header and its states, and why they may not open."""

from collections.abc import Callable, Mapping
from functools import cache
from importlib import metadata
from typing import Any, TypeVar

from belated.core.errors import BelatedError, ConfigError, SnapshotError, SpillError, shown
from belated.core.state import State
from belated.engine.snapshot import array_file, container, migration, states
from belated.engine.snapshot.migration import Contents

_Built = TypeVar("_Built")

# Capacities may pass the budget a little, and one row by as much as it is wide.
_ROOM_TO_GROW, _ROOM_FOR_A_WIDE_ROW = 4, 1 << 28


def to_pieces(header: Mapping[str, Any], parts: Mapping[str, State]) -> list[bytes | memoryview]:
    """For `container.seal`. Views among them change with the states."""
    return array_file.pieces({"release": _release(), **header}, states.export(parts))


def read(content: bytes, source: str, build: Callable[[Contents], _Built]) -> _Built:
    """What `build` makes of the contents, in today's format."""
    header, arrays = container.unpack(content, source, _most_bytes)
    try:
        return build(migration.upgrade(container.version_of(content), header, arrays))
    except SpillError:
        raise
    except ConfigError as error:  # such as a network that this program has not registered
        raise SnapshotError(f"{source} cannot be opened here. {error}") from error
    except (BelatedError, *container.MISFITS) as error:
        # A release may add a learner or an option without a new format.
        release = header.get("release") if isinstance(header, dict) else None
        if release not in (None, _release()):
            raise SnapshotError(
                f"{source} was saved by belated {shown(release)}, and holds something that this "
                f"release does not know ({error!r}). Open it with that release or a later one."
            ) from error
        reason = f"its contents are not a model that this version knows ({error!r})"
        raise container.damaged(source, reason) from error


@cache
def _release() -> str | None:
    try:
        return metadata.version("belated")
    except metadata.PackageNotFoundError:  # shipped as bare source, as to Spark's workers
        return None


def _most_bytes(header: dict[str, Any]) -> float:
    """Zeros take no room in the file, so its own length bounds nothing."""
    return _ROOM_TO_GROW * float(header["memory"]) + _ROOM_FOR_A_WIDE_ROW

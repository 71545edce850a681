"""An engine to snapshot bytes and back."""

from functools import cache
from importlib import metadata
from typing import Any

from belated.core.errors import BelatedError, ConfigError, SnapshotError, shown
from belated.core.units import Duration
from belated.engine import array_file, snapshot
from belated.engine.classes import plain_label
from belated.engine.engine import Engine
from belated.engine.events import TimeKind
from belated.engine.settings import Settings
from belated.learners.registry import LEARNERS

# Axes whose length the parts must agree on, or a kernel would index past an array's end.
_SHARED_AXES = ("row", "slot", "class")


def to_pieces(engine: Engine) -> list[bytes | memoryview]:
    """For `snapshot.seal`. Views among them change with the engine."""
    settings = engine.settings
    if not settings.learner.can_be_saved:
        raise SnapshotError(
            f"A model of {settings.learner} cannot be saved or copied: a snapshot holds only "
            "belated's own learners. Use one of those, or replay the stream again."
        )
    engine.pipeline.flush()
    header = {
        "release": _release(),
        "learner": settings.learner.name,
        "options": settings.learner.options(),  # all of them: defaults may change
        "memory": settings.memory,
        "timeout": settings.timeout,
        "default_label": settings.default_label,
        "seed": settings.seed,
        "classes": engine.classes,
        "time_kind": engine.time_kind.name if engine.time_kind else None,
    }
    arrays = {
        f"{part}.{name}": values
        for part, state in engine.pipeline.parts.items()
        for name, values in state.export().items()
    }
    return array_file.pieces(header, arrays)


def from_bytes(content: bytes, source: str) -> Engine:
    header, arrays = snapshot.unpack(content, source)
    try:
        return _rebuild(header, arrays)
    except ConfigError as error:  # such as a network that this program has not registered
        raise SnapshotError(f"{source} cannot be opened here. {error}") from error
    except (BelatedError, AttributeError, KeyError, TypeError, ValueError) as error:
        # A release may add a learner or an option without a new format.
        if isinstance(header, dict) and (release := header.get("release")) not in (
            None,
            _release(),
        ):
            raise SnapshotError(
                f"{source} was saved by belated {shown(release)}, and holds something that this "
                f"release does not know ({error!r}). Open it with that release or a later one."
            ) from error
        reason = f"its contents are not a model that this version knows ({error!r})"
        raise snapshot.damaged(source, reason) from error


@cache
def _release() -> str | None:
    try:
        return metadata.version("belated")
    except metadata.PackageNotFoundError:  # shipped as bare source, as to Spark's workers
        return None


def _rebuild(header: dict[str, Any], arrays: array_file.Arrays) -> Engine:
    timeout, time_kind = header["timeout"], header["time_kind"]
    engine = Engine(
        Settings(
            LEARNERS[header["learner"]](**header["options"]),
            int(header["memory"]),
            Duration(*timeout) if timeout else None,
            header["default_label"],
            int(header["seed"]),
        )
    )
    for part, state in engine.pipeline.parts.items():
        members = {name.partition(".")[2]: a for name, a in arrays.items() if name.startswith(part)}
        state.restore(members)
    classes = [plain_label(label) for label in header["classes"]]
    engine.resume(classes, TimeKind[time_kind] if time_kind else None)
    for axis in _SHARED_AXES:
        states = (*engine.pipeline.parts.values(), engine.pipeline.tape)
        if len(set().union(*(state.lengths(axis) for state in states))) > 1:
            raise ValueError(f"its arrays differ in their number of {axis} entries")
    return engine

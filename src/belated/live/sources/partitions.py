"""A broker's partitions or subjects, each in its own order, merged into one by time.

Reading a backlog topic by topic would evict pending rows, or time them out, while their labels
wait in another topic. So a message is passed on only when no other partition can hold an earlier
one.
"""

import heapq
import math
import time
from collections import deque
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass

import msgspec
import xxhash

from belated.core.errors import InputError
from belated.engine.inputs.times import read_time
from belated.live.ingest.events import Envelope
from belated.live.ingest.times import parse
from belated.live.sources.connector import GapError, Messages, Positions
from belated.live.sources.framing import unframed

GROUP_EVENTS = 2000
_GROUP_BYTES = 4 << 20
_OVERHEAD = 400  # bytes that a waiting message takes beside its own
_MAX_MISDATED = 2  # messages in a row whose times may be far ahead without holding up the rest


class Position(msgspec.Struct, frozen=True, omit_defaults=True):
    """Stored as JSON. `last` and `digest` tell whether the broker still has the same log."""

    next: int | None = None  # None: the oldest that there is
    last: int | None = None  # the offset of the last message that was read
    digest: str = msgspec.field(default="", name="mark")  # of that message and its timestamp
    created: str = ""  # when the log was made, if the broker says


@dataclass(slots=True)
class _Waiting:
    order: tuple[float, bool]
    offset: int
    digest: str
    event: bytes
    envelope: Envelope


_NULL = msgspec.Raw(b"null")  # which serializers write for the features of a label


class _Timing(msgspec.Struct):
    time: float | str | None = None
    features: msgspec.Raw = _NULL


_read_timing = msgspec.json.Decoder(_Timing).decode


def digest_of(event: bytes, microseconds: int) -> str:
    return xxhash.xxh3_64_hexdigest(event, seed=max(microseconds, 0) % 2**64)[:12]


class PartitionBuffer:
    """The messages of one partition or subject that have been fetched and not yet stored."""

    def __init__(self, source: str, name: str, log: str, positions: Positions) -> None:
        """`source` names the stored position, `name` is for people, and `log` begins origins."""
        self.source, self.name, self._log = source, name, log
        self.stored = msgspec.json.decode(positions.get(source, "{}"), type=Position)
        # How far fetching has come.
        self.next, self.last, self.digest, self.created = msgspec.structs.astuple(self.stored)
        self.is_at_end = False
        self.waiting: deque[_Waiting] = deque()
        self.bytes = 0

    @property
    def holds_up_others(self) -> bool:
        return not (self.waiting or self.is_at_end)

    def add(self, offset: int, value: bytes | None, microseconds: int) -> None:
        """Take the next message. A timestamp of 0 or less means that it has none."""
        message = value or b""
        self.next, self.last, self.digest = offset + 1, offset, digest_of(message, microseconds)
        stamp = microseconds / 1e6 if microseconds > 0 else None
        frame, event, refusal = unframed(message)
        envelope = Envelope(f"{self._log}/{offset}@{self.digest}", stamp, refusal, frame)
        order = _order_of(event, stamp)
        if order[0] > -math.inf:
            for back in range(1, min(_MAX_MISDATED, len(self.waiting)) + 1):
                if self.waiting[-back].order[0] > order[0]:
                    self.waiting[-back].order = order
        self.waiting.append(_Waiting(order, offset, self.digest, event, envelope))
        self.bytes += len(event) + _OVERHEAD

    def skip_to(self, end: int) -> None:
        """Note that the log holds nothing more for this buffer before the offset `end`."""
        self.next = max(self.next or 0, end)

    def check_bounds(self, first: int, end: int) -> None:
        """Raise unless a log that holds the offsets from `first` up to `end` can be followed."""
        if self.next is not None and self.next > end:
            raise self.replaced_error(end)
        if self.next is not None and self.next < first:
            raise self.deleted_error(self.next, first, end)

    def deleted_error(self, unread: int, first: int, end: int) -> GapError:
        return self._gap(f"offsets {unread} to {first - 1} were deleted before they were read", end)

    def replaced_error(self, end: int) -> GapError:
        return self._gap("it is not the log that was read before: it was made again, or cut", end)

    def _gap(self, problem: str, end: int) -> GapError:
        oldest, newest = Position(), Position(end, created=self.created)
        return GapError(
            f"There is a gap in {self.name}: {problem}.",
            {self.source: _text(oldest)},
            {self.source: _text(newest)},
        )

    def position_after(self, taken: _Waiting | None) -> Position:
        if not self.waiting:
            return Position(self.next, self.last, self.digest, self.created)
        last, digest = (
            (taken.offset, taken.digest) if taken else (self.stored.last, self.stored.digest)
        )
        return Position(self.waiting[0].offset, last, digest, self.created)


def can_merge(buffers: Collection[PartitionBuffer]) -> bool:
    return any(buffer.waiting for buffer in buffers) and not any(
        buffer.holds_up_others for buffer in buffers
    )


def merge(buffers: Collection[PartitionBuffer]) -> Messages:
    """Take the earliest messages, until a buffer runs empty that may have more to come."""
    taken: list[_Waiting] = []
    latest: dict[str, _Waiting] = {}
    heads = [
        (buffer.waiting[0].order, buffer.source, buffer) for buffer in buffers if buffer.waiting
    ]
    heapq.heapify(heads)
    size, is_held_up = 0, not can_merge(buffers)
    while heads and not is_held_up and len(taken) < GROUP_EVENTS and size < _GROUP_BYTES:
        _, source, buffer = heapq.heappop(heads)
        latest[source] = message = buffer.waiting.popleft()
        taken.append(message)
        size += len(message.event)
        buffer.bytes -= len(message.event) + _OVERHEAD
        if buffer.waiting:
            heapq.heappush(heads, (buffer.waiting[0].order, source, buffer))
        is_held_up = buffer.holds_up_others
    positions = {}
    for buffer in buffers:
        if (position := buffer.position_after(latest.get(buffer.source))) != buffer.stored:
            buffer.stored, positions[buffer.source] = position, _text(position)
    return Messages(
        [message.event for message in taken],
        [message.envelope for message in taken],
        positions,
        is_caught_up=all(buffer.is_at_end and not buffer.waiting for buffer in buffers),
    )


def _order_of(event: bytes, stamp: float | None) -> tuple[float, bool]:
    """By time, and then features before labels, as in a replay. What is unreadable goes at once."""
    with suppress(msgspec.DecodeError, InputError, RecursionError, ValueError):
        timing = _read_timing(event)
        when = timing.time
        if isinstance(when, str):
            when = read_time(parse(when))[1]
        return ((stamp or time.time()) if when is None else when), timing.features == _NULL
    return -math.inf, False


def _text(position: Position) -> str:
    return msgspec.json.encode(position).decode()

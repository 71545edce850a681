"""A request's body, within limits, cut into its events."""

import asyncio
import gzip
import io
import re
import zlib

import msgspec
import numpy as np
from starlette.requests import Request

from belated.core.errors import shown
from belated.live.http.replies import Problem

MAX_BODY_BYTES = 2**23
MAX_BATCH = 10_000
_MAX_BYTES_AT_ONCE = 2**27
_DEEPEST = 16  # levels; a usable event in a batch has three

_GZIP_MAGIC = b"\x1f\x8b"
# Many clients put their character set in this header by mistake.
_ENCODINGS = {"", "identity", "gzip", "x-gzip", "utf-8", "utf8"}

_IS_BATCH = re.compile(rb"\s*\[")
_split = msgspec.json.Decoder(list[msgspec.Raw]).decode
# What Python's json writes and JSON forbids, and valid placeholders of the same length.
_PLACEHOLDERS = {b"NaN": b"100", b"Infinity": b"10000000", b"\\ud": b"\\u0", b"\\uD": b"\\u0"}


class BodyReader:
    """Counts the bytes of all the requests under way, so that many large ones cannot add up."""

    def __init__(self) -> None:
        self._held = 0

    async def read(self, request: Request) -> bytes:
        """Unpacked, if it is gzip. Call `release` with the result once the request is answered."""
        encoding = request.headers.get("content-encoding", "")
        if encoding.lower() not in _ENCODINGS:
            raise Problem(
                415, f"The Content-Encoding is {shown(encoding)}. Send gzip, or plain JSON."
            )
        declared = request.headers.get("content-length", "")
        if declared.isdecimal() and int(declared) > MAX_BODY_BYTES:
            raise _too_large()
        parts, size, has_more = [], 0, True
        try:
            while has_more:
                message = await request.receive()
                if message["type"] != "http.request":
                    raise Problem(400, "The connection closed before the body had come.")
                part, has_more = message.get("body", b""), message.get("more_body", False)
                parts.append(part)
                size += len(part)
                self._held += len(part)
                self._check(size)
            body = b"".join(parts)
            if body.startswith(_GZIP_MAGIC):
                body = await asyncio.to_thread(_unpacked, body)
                self._held += len(body) - size
                size = len(body)
                self._check(size)
        except BaseException:
            self._held -= size
            raise
        return body

    def release(self, body: bytes) -> None:
        self._held -= len(body)

    def _check(self, size: int) -> None:
        if size > MAX_BODY_BYTES:
            raise _too_large()
        if self._held > _MAX_BYTES_AT_ONCE:
            raise Problem(429, "Too many large requests are under way. Send this again.")


def _unpacked(body: bytes) -> bytes:
    """No further than one byte past the limit."""
    try:
        with gzip.open(io.BytesIO(body)) as file:
            return file.read(MAX_BODY_BYTES + 1)
    except (EOFError, OSError, zlib.error) as error:
        raise Problem(422, f"The gzip body is damaged ({error}). Send it whole.") from None


def split_batch(body: bytes) -> list[bytes] | None:
    """Each element as it was written; None if the body is not an array."""
    if not _IS_BATCH.match(body):
        return None
    try:
        try:
            return [*map(bytes, _elements(body))]
        except (msgspec.DecodeError, RecursionError):
            return _split_around_flaws(body)
    except msgspec.DecodeError as error:
        raise Problem(422, f"The batch cannot be read ({error}). Send a JSON array.") from None


def _split_around_flaws(body: bytes) -> list[bytes]:
    """So that a NaN, half a surrogate pair or deep nesting spoils only its own event."""
    mended = _shallow(body)
    for flaw, placeholder in _PLACEHOLDERS.items():
        mended = mended.replace(flaw, placeholder)
    events, end = [], mended.index(b"[") + 1
    for element in _elements(mended):
        start = mended.index(bytes(element), end)
        end = start + len(element)
        events.append(body[start:end])
    return events


def _shallow(body: bytes) -> bytes:
    """With spaces for all that is nested too deeply, at which a parser would give up."""
    unescaped = np.frombuffer(body.replace(b"\\\\", b"  ").replace(b'\\"', b"  "), np.uint8)
    is_outside_text = ~np.logical_xor.accumulate(unescaped == ord('"'))
    opens = np.isin(unescaped, [*b"[{"]) & is_outside_text
    closes = np.isin(unescaped, [*b"]}"]) & is_outside_text
    depth = np.cumsum(opens.view(np.int8) - closes, dtype=np.int32) - opens
    return np.where(depth > _DEEPEST, np.uint8(ord(" ")), np.frombuffer(body, np.uint8)).tobytes()


def _elements(body: bytes) -> list[msgspec.Raw]:
    elements = _split(body)
    if len(elements) > MAX_BATCH:
        raise Problem(
            413,
            f"The batch has {len(elements):,} events, over the limit of {MAX_BATCH:,}. Send "
            "smaller batches.",
        )
    return elements


def _too_large() -> Problem:
    return Problem(
        413,
        f"The body is over the limit of {MAX_BODY_BYTES:,} bytes, packed or not. Send smaller "
        "batches.",
    )

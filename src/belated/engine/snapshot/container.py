"""The snapshot file: named arrays and a JSON header, compressed and checksummed.

8 bytes   magic
4 bytes   format version, little-endian
8 bytes   length of the body, little-endian
32 bytes  SHA-256 of all the other bytes
body      a Zstandard frame around an `array_file`

A later format may change everything after the version.
"""

import hashlib
import io
import math
import os
import struct
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import zstandard

from belated.core.errors import SnapshotError
from belated.core.files import replacing
from belated.engine.snapshot import array_file
from belated.engine.snapshot.array_file import Arrays

FORMAT_VERSION = 2
# What Python raises when JSON or an array is not of the kind that the code expects.
MISFITS = (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError)
_MAGIC = b"\x89BELATED"
_LEAD, _PREFIX = struct.Struct("<8sI"), struct.Struct("<8sIQ32s")


def pack(header: Mapping[str, Any], arrays: Arrays) -> bytes:
    return seal(array_file.pieces(header, arrays))


def seal(pieces: Iterable[bytes | memoryview]) -> bytes:
    """Other threads run meanwhile."""
    file = io.BytesIO()
    file.seek(_PREFIX.size)
    with zstandard.ZstdCompressor(level=1).stream_writer(file, closefd=False) as frame:
        for piece in pieces:
            frame.write(piece)
    with file.getbuffer() as content, content[_PREFIX.size :] as body:
        checksum = _checksum(FORMAT_VERSION, body)
        _PREFIX.pack_into(content, 0, _MAGIC, FORMAT_VERSION, len(body), checksum)
    return file.getvalue()


def unpack(
    snapshot: bytes, source: str, most_bytes: Callable[[Any], float] = lambda _: math.inf
) -> tuple[dict[str, Any], Arrays]:
    """`source` names the snapshot in errors. Its arrays may take `most_bytes(header)`."""
    version, length, checksum = _read_prefix(snapshot, source)
    body = memoryview(snapshot)[_PREFIX.size :]
    if len(body) < length:
        raise damaged(source, f"it is truncated, with {len(body):,} of {length:,} bytes")
    if _checksum(version, body) != checksum:
        raise damaged(source, "its checksum does not match")
    try:
        with zstandard.ZstdDecompressor().stream_reader(body) as frame:
            return array_file.read(io.BufferedReader(frame), most_bytes)
    except MemoryError as error:
        raise SnapshotError(
            f"{source} needs more memory than this machine will give. Open it on a larger one."
        ) from error
    except (zstandard.ZstdError, *MISFITS) as error:
        raise damaged(source, "its contents cannot be decoded") from error


def version_of(snapshot: bytes) -> int:
    return int(_LEAD.unpack_from(snapshot)[1])


def damaged(source: str, reason: str) -> SnapshotError:
    return SnapshotError(f"{source} is damaged: {reason}. Restore it from a copy.")


def write(path: str | os.PathLike[str], snapshot: bytes | Iterable[bytes]) -> None:
    try:
        with replacing(Path(path)) as draft, draft.open("wb") as file:
            file.writelines([snapshot] if isinstance(snapshot, bytes) else snapshot)
    except OSError as error:
        raise SnapshotError(
            f"Cannot save to {path}: {error.strerror or error}. Choose a file in a folder that "
            "exists, can be written and has space."
        ) from error


def read(path: str | os.PathLike[str]) -> bytes:
    with opened(path) as file:
        return read_one(file, str(path)) + file.read()


def read_one(file: IO[bytes], source: str) -> bytes:
    """The next container, for `unpack`."""
    prefix = file.read(_PREFIX.size)
    length, place = _read_prefix(prefix, source)[1], file.tell()
    left = file.seek(0, os.SEEK_END) - place  # a damaged length must not be allocated
    file.seek(place)
    return prefix + file.read(min(length, left))


@contextmanager
def opened(path: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    try:
        with Path(path).open("rb") as file:
            yield file if file.seekable() else io.BytesIO(file.read())
    except OSError as error:
        raise SnapshotError(
            f"Cannot read {path}: {error.strerror or error}. Give the path of a saved model."
        ) from error


def _checksum(version: int, body: memoryview) -> bytes:
    """Covers the version too, or a flipped bit could have one format read as another."""
    digest = hashlib.sha256(_LEAD.pack(_MAGIC, version) + len(body).to_bytes(8, "little"))
    digest.update(body)
    return digest.digest()


def _read_prefix(snapshot: bytes, source: str) -> tuple[int, int, bytes]:
    if not _MAGIC.startswith(snapshot[: len(_MAGIC)]):
        raise SnapshotError(
            f"{source} is not a belated snapshot. Give a file written by Model.save or --save."
        )
    if len(snapshot) >= _LEAD.size and (version := version_of(snapshot)) > FORMAT_VERSION:
        raise SnapshotError(
            f"{source} was saved by a newer belated, in format {version}; this one reads up to "
            f"format {FORMAT_VERSION}. Upgrade belated."
        )
    if len(snapshot) < _PREFIX.size:
        raise damaged(source, f"it is truncated, with only {len(snapshot)} bytes")
    _, version, length, checksum = _PREFIX.unpack_from(snapshot)
    if version < 1 or len(snapshot) > _PREFIX.size + length:
        raise damaged(source, "its first bytes do not describe it")
    return version, length, checksum

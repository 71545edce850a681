"""The snapshot file: named arrays and a JSON header, compressed and checksummed.

8 bytes   magic
4 bytes   format version, little-endian
8 bytes   length of the body, little-endian
32 bytes  SHA-256 of the body
body      a Zstandard frame around a safetensors file; the array "header" is UTF-8 JSON
"""

import hashlib
import json
import os
import struct
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy
import zstandard
from numpy.typing import NDArray

from belated.core.errors import SnapshotError
from belated.core.files import replacing

FORMAT_VERSION = 1
_MAGIC = b"\x89BELATED"
_PREFIX = struct.Struct("<8sIQ32s")

Arrays = Mapping[str, NDArray[Any]]


def pack(header: Mapping[str, Any], arrays: Arrays) -> bytes:
    text = np.frombuffer(json.dumps(header).encode(), np.uint8)
    body = zstandard.compress(safetensors.numpy.save({"header": text, **arrays}), level=1)
    return _PREFIX.pack(_MAGIC, FORMAT_VERSION, len(body), hashlib.sha256(body).digest()) + body


def unpack(snapshot: bytes, source: str) -> tuple[dict[str, Any], Arrays]:
    """`source` names the snapshot in errors."""
    length, checksum = _read_prefix(snapshot, source)
    body = memoryview(snapshot)[_PREFIX.size :]
    if len(body) < length:
        raise damaged(source, f"it is truncated, with {len(body):,} of {length:,} bytes")
    if hashlib.sha256(body).digest() != checksum:
        raise damaged(source, "its checksum does not match")
    try:
        # Streaming, so that a size that the frame merely claims is never allocated.
        content = zstandard.ZstdDecompressor().decompressobj().decompress(body)
        arrays = safetensors.numpy.load(content)
        return json.loads(arrays.pop("header").tobytes()), arrays
    except (zstandard.ZstdError, safetensors.SafetensorError, KeyError, ValueError) as error:
        raise damaged(source, "its contents cannot be decoded") from error


def damaged(source: str, reason: str) -> SnapshotError:
    return SnapshotError(f"{source} is damaged: {reason}. Restore it from a copy.")


def write(path: str | os.PathLike[str], snapshot: bytes) -> None:
    try:
        with replacing(Path(path)) as draft:
            draft.write_bytes(snapshot)
    except OSError as error:
        raise SnapshotError(
            f"Cannot save to {path}: {error.strerror or error}. Choose a file in a folder that "
            "exists, can be written and has space."
        ) from error


def read(path: str | os.PathLike[str]) -> bytes:
    try:
        with Path(path).open("rb") as file:
            prefix = file.read(_PREFIX.size)
            _read_prefix(prefix, str(path))  # before reading all of a large foreign file
            return prefix + file.read()
    except OSError as error:
        raise SnapshotError(
            f"Cannot read {path}: {error.strerror or error}. Give the path of a saved model."
        ) from error


def _read_prefix(snapshot: bytes, source: str) -> tuple[int, bytes]:
    if not _MAGIC.startswith(snapshot[: len(_MAGIC)]):
        raise SnapshotError(
            f"{source} is not a belated snapshot. Give a file written by Model.save or --save."
        )
    if len(snapshot) < _PREFIX.size:
        raise damaged(source, f"it is truncated, with only {len(snapshot)} bytes")
    _, version, length, checksum = _PREFIX.unpack_from(snapshot)
    if version > FORMAT_VERSION:
        raise SnapshotError(
            f"{source} was saved by a newer belated, in format {version}; this one reads up to "
            f"format {FORMAT_VERSION}. Upgrade belated."
        )
    if version < 1 or len(snapshot) > _PREFIX.size + length:
        raise damaged(source, "its first bytes do not describe it")
    return length, checksum

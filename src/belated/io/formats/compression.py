"""Compressed files, known by their first bytes. One that ends early is an error."""

import bz2
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Any

import zstandard

from belated.core.errors import InputError, shown

_MAGIC = {
    "gzip": rb"\x1f\x8b",
    "zstd": rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",
    "bz2": rb"BZh[1-9](1AY&SY|\x17rE8P\x90)",
    "xz": rb"\xfd7zXZ\0",
    "zip": rb"PK(\x03\x04|\x05\x06)",
}
_SUFFIXES = (".gz", ".gzip", ".zst", ".zstd", ".bz2", ".xz", ".zip")
_WORKBOOK_PARTS = {"xl/workbook.xml", "xl/workbook.bin", "META-INF/manifest.xml"}
_FED_BYTES = 1 << 10  # zstd takes no limit on its output, and makes at most 32 MB of these
DAMAGE = (
    EOFError,
    OSError,
    ValueError,
    RuntimeError,
    lzma.LZMAError,
    zipfile.BadZipFile,
    zlib.error,
    zstandard.ZstdError,
)


def compression_of(name: str, path: Path) -> str | None:
    with path.open("rb") as file:
        head = file.read(16)
    kind = next((kind for kind, magic in _MAGIC.items() if re.match(magic, head)), None)
    if kind == "zip":
        try:
            with zipfile.ZipFile(path) as archive:
                return None if _WORKBOOK_PARTS.intersection(archive.namelist()) else kind
        except DAMAGE as error:
            raise _damaged(name, "zip archive or workbook") from error
    return kind


def inner_suffix(name: str, path: Path, compression: str | None) -> str:
    if compression == "zip":
        with zipfile.ZipFile(path) as archive:
            name = _only_table(name, archive).filename
    inner = PurePosixPath(name.lower())
    return PurePosixPath(inner.stem).suffix if inner.suffix in _SUFFIXES else inner.suffix


def unpacked(name: str, path: Path, compression: str | None, size: int) -> Iterator[bytes]:
    with path.open("rb") as file:
        if compression is None:
            yield from iter(partial(file.read, size), b"")
            return
        try:
            if compression == "zip":
                with zipfile.ZipFile(file) as zipped, zipped.open(_only_table(name, zipped)) as one:
                    yield from iter(partial(one.read, size), b"")
            else:
                yield from _evenly(_streams(file, _DECOMPRESSORS[compression]), size)
        except InputError:
            raise
        except DAMAGE as error:
            raise _damaged(name, f"{compression} file") from error


def _only_table(name: str, archive: zipfile.ZipFile) -> zipfile.ZipInfo:
    clutter = re.compile(r"(^|/)(\.[^./]|__MACOSX/|readme|licen[cs]e)|(^|/|\.names)$", re.I)
    members = [member for member in archive.infolist() if not clutter.search(member.filename)]
    if len(members) != 1:
        listed = "".join(f", {shown(member.filename)}" for member in members[:3])
        raise InputError(f"{name} holds {len(members)} files{listed}. Unpack the table you mean.")
    if members[0].flag_bits & 1:
        raise InputError(f"{name} is locked with a password. Unpack it first.")
    # zipfile puts no limit on what one read of bzip2 or LZMA unpacks, and lacks the other methods.
    if members[0].compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise InputError(f"{name} is zipped by a method other than Deflate. Unpack it first.")
    return members[0]


def _streams(file: IO[bytes], start: Callable[[], Any]) -> Iterator[bytes]:
    """Streams end to end. The stock readers of zstd, bz2 and xz pass over a broken last one."""
    stream = None
    while data := file.read(_FED_BYTES):
        while data := data if stream else data.lstrip(b"\0"):  # padding between streams
            stream = stream or start()
            if isinstance(stream, bz2.BZ2Decompressor):  # which can make gigabytes of a kilobyte
                yield stream.decompress(data, 1 << 20)
                while not stream.eof and not stream.needs_input:
                    yield stream.decompress(b"", 1 << 20)
            else:
                yield stream.decompress(data)
            data, stream = (stream.unused_data, None) if stream.eof else (b"", stream)
    if stream:
        raise EOFError


def _evenly(pieces: Iterator[bytes], size: int) -> Iterator[bytes]:
    held = bytearray()
    for piece in pieces:
        held += piece
        while len(held) >= size:
            yield bytes(held[:size])
            del held[:size]
    if held:
        yield bytes(held)


def _damaged(name: str, kind: str) -> InputError:
    return InputError(f"{name} is a {kind} that is damaged or cut short. Copy or write it again.")


_DECOMPRESSORS: dict[str, Callable[[], Any]] = {
    "gzip": lambda: zlib.decompressobj(wbits=31),
    "zstd": lambda: zstandard.ZstdDecompressor().decompressobj(),
    "bz2": bz2.BZ2Decompressor,
    "xz": lambda: lzma.LZMADecompressor(memlimit=1 << 28),
}

"""Compressed files, known by their first bytes. One that ends early is an error."""

import bz2
import gzip
import io
import lzma
import re
import sys
import zipfile
import zlib
from collections.abc import Callable
from functools import partial
from typing import IO, Any

from belated.core.errors import InputError, shown

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_XZ = partial(lzma.LZMADecompressor, memlimit=1 << 28)
_OPENERS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18": zstd.open,
    rb"BZh[1-9](1AY&SY|\x17rE8P\x90)": lambda file: _Streams(file, bz2.BZ2Decompressor),
    rb"\xfd7zXZ\0": lambda file: _Streams(file, _XZ),
}
_WORKBOOK_PARTS = {"xl/workbook.xml", "xl/workbook.bin", "META-INF/manifest.xml"}
_ERRORS = (lzma.LZMAError, zipfile.BadZipFile, zlib.error, zstd.ZstdError)
DAMAGE = (EOFError, OSError, ValueError, RuntimeError, *_ERRORS)


def unpacked(name: str, file: io.BufferedReader) -> IO[bytes]:
    """The content of an open file, which is the file itself if it is not compressed."""
    head = file.peek(16)
    for magic, opener in _OPENERS.items():
        if re.match(magic, head):
            return io.BufferedReader(opener(file))
    if re.match(rb"PK(\x03\x04|\x05\x06)", head):
        archive = zipfile.ZipFile(file)
        if _WORKBOOK_PARTS.isdisjoint(archive.namelist()):
            return archive.open(_only_table(name, archive))
        file.seek(0)
    return file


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


class _Streams(io.RawIOBase):
    """Joined streams. `bz2.open` and `lzma.open` would end, with no error, at a damaged one."""

    def __init__(self, file: IO[bytes], start: Callable[[], Any]) -> None:
        self._read, self._start, self._stream = partial(file.read, 1 << 13), start, start()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        content = b""
        while not content:
            if self._stream.eof:
                data = self._stream.unused_data
                while not (data := data.lstrip(b"\0")):  # padding between streams
                    if not (data := self._read()):
                        return 0
                self._stream = self._start()
            elif not self._stream.needs_input:
                data = b""
            elif not (data := self._read()):
                raise EOFError
            content = self._stream.decompress(data, len(buffer))
        buffer[: len(content)] = content
        return len(content)

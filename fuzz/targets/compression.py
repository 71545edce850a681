"""Compressed files: one that is accepted holds what the standard reader finds in it."""

import bz2
import gzip
import io
import lzma
import zipfile
from contextlib import suppress

import zstandard

from fuzz.tables import assert_reads_as, read

_TABLE = b"a,b\n1,x\n2,y\n"


def _zipped(method: int) -> bytes:
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo("README"), b"")
        archive.writestr(zipfile.ZipInfo("table.csv"), _TABLE, method)
    return file.getvalue()


def _unzstd(data: bytes) -> bytes:
    return zstandard.ZstdDecompressor().stream_reader(data, read_across_frames=True).read()


SEEDS = [
    gzip.compress(_TABLE, mtime=0) * 2,
    bz2.compress(_TABLE),
    lzma.compress(_TABLE),
    zstandard.compress(_TABLE),
    *map(_zipped, (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA)),
]
WORDS = [b"\xff\xff\xff\xff", b"\0\0\0\0", b"PK\6\6", b"PK\6\7", b"\x50\x2a\x4d\x18"]
_STANDARD = {b"\x1f\x8b": gzip.decompress, b"\x28\xb5\x2f\xfd": _unzstd}


def check(data: bytes) -> None:
    rows = read(data, format="csv")
    for magic, decompress in _STANDARD.items():
        if data.startswith(magic):
            with suppress(zstandard.ZstdError):  # it does not skip padding
                assert_reads_as(rows, decompress(data), format="csv")

import bz2
import gzip
import io
import lzma
import tarfile
import tracemalloc
import zipfile

import polars as pl
import pytest
import zstandard

from belated.core.errors import InputError
from belated.io.formats.file import InputFile
from tests.io.reading import cells

CELLS = {"a": [str(n * n) for n in range(300)], "b": ["x"] * 300}
CSV = pl.DataFrame(CELLS).write_csv().encode()


def zipped(content, *others, method=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", method) as archive:
        for name in ("export/table", *others):
            archive.writestr(name, content)
    return buffer.getvalue()


STREAMS = [gzip.compress, zstandard.compress, bz2.compress, lzma.compress]
PACKERS = pytest.mark.parametrize("pack", [*STREAMS, zipped], ids=["gz", "zst", "bz2", "xz", "zip"])


@PACKERS
@pytest.mark.parametrize("save", ["write_csv", "write_ndjson", "write_parquet", "write_excel"])
def test_any_format_in_any_compression_is_known_by_content(write, pack, save):
    buffer = io.BytesIO()
    getattr(pl.DataFrame(CELLS), save)(buffer)
    assert cells(write(pack(buffer.getvalue()), "data"), 1000) == CELLS


@PACKERS
def test_a_file_cut_short_is_an_error(write, pack):
    packed = pack(CSV)
    for kept in (20, len(packed) // 2, len(packed) - 4, len(packed) - 1):
        with pytest.raises(InputError, match="cut short"):
            cells(write(packed[:kept]))


@pytest.mark.parametrize("pack", STREAMS)
def test_joined_streams_are_all_read_or_refused(write, pack):
    first, second = pack(CSV), pack(b"7,y\n")
    assert cells(write(first + second))["b"][-2:] == ["x", "y"]
    for broken in (second[:-1], second[:2], b"junk" + second):
        with pytest.raises(InputError, match="damaged"):
            cells(write(first + broken))


@pytest.mark.parametrize("pack", [gzip.compress, bz2.compress, lzma.compress])
def test_streams_after_padding_are_read(write, pack):
    assert cells(write(pack(CSV) + bytes(20_000) + pack(b"7,y\n") + bytes(8)))["b"][-1] == "y"


@pytest.mark.parametrize("pack", [gzip.compress, zstandard.compress, bz2.compress])
def test_unpacking_holds_little_at_a_time(write, pack):
    file = InputFile("x", write(pack(b"\n" * (1 << 24)) * 8))
    tracemalloc.start()
    with file.open() as content:
        total = sum(map(len, iter(lambda: content.read(1 << 20), b"")))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert total == 1 << 27
    assert peak < total / 2


def test_a_zip_holds_one_table(write):
    assert cells(write(zipped(CSV, "__MACOSX/._table", "README.txt", "export/"))) == CELLS
    with pytest.raises(InputError, match=r"holds 2 files, 'export/table', 'more.csv'"):
        cells(write(zipped(CSV, "more.csv")))


@pytest.mark.parametrize("method", [zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA])
def test_a_zip_that_cannot_be_unpacked_a_little_at_a_time_is_refused(write, method):
    with pytest.raises(InputError, match="Unpack it first"):
        cells(write(zipped(CSV, method=method)))


def test_what_is_no_table_is_called_by_its_name(write):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        archive.add(write(CSV), "table.csv")
    for content, kind in [(buffer.getvalue(), "tar archive"), ("<!DOCTYPE html>", "web page")]:
        with pytest.raises(InputError, match=kind):
            cells(write(content))

"""ARFF: what is read, written out again in the plainest way, reads the same."""

from datetime import datetime

from fuzz.tables import assert_reads_as, read_in_any_chunks

SEEDS = [
    b"% c\n@relation r\n@attribute a real\n@attribute 'b' {x,'y z'}\n@attribute c string\n"
    b"@attribute d date 'yyyy-MM'\n@data\n1,x,'q\\'',2024-01\n{1 'y z',2 w}\n",
    b"@ATTRIBUTE t date \"yyyy-MM-dd'T'HH:mm:ssZ\"\n@attribute n integer\n@DATA\n"
    b"2024-01-31T12:00:00+0100 3 % c\n? ?\n",
    b"@attribute t date\n@attribute k {}\n@data\n0001-01-01T00:00:00,?,\n{}\n",
]
WORDS = [b"@attribute ", b"@data\n", b" numeric\n", b" date ", b" string\n", b"{a,b}", b"'?'"]
WORDS += [b"\\n", b",{2}", b"nan", b"EEE", b"MMM", b"SSS", b"''", b"\xc2\xa0", b"\xe2\x80\xa8"]
_TYPES = {float: "real", str: "string", datetime: "date"}


def check(data: bytes) -> None:
    rows = [row for (row,) in read_in_any_chunks(data, format="arff").values()]
    types = {name: _TYPES[type(cell)] for row in rows for name, cell in row.items()}
    if not types or any(getattr(cell, "tzinfo", None) for row in rows for cell in row.values()):
        return
    lines = [f"@attribute {_quoted(name)} {kind}" for name, kind in types.items()] + ["@data"]
    expected = {line: [row] for line, row in enumerate(rows, len(lines) + 1)}
    lines += [",".join(_quoted(row[n]) if n in row else "?" for n in types) for row in rows]
    assert_reads_as(expected, "\n".join(lines).encode("utf-8-sig"), format="arff")


def _quoted(value: object) -> str:
    escapes = {"\\": "\\\\", "'": "\\'", "\n": "\\n", "\r": "\\r"}
    return f"'{str(value).translate(str.maketrans(escapes))}'"

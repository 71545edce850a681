"""JSON Lines: polars' quick way and the slow one, which reads arrays, must agree."""

from fuzz.tables import assert_reads_as, lines_of, read_in_any_chunks

SEEDS = [
    b'{"a": 1.0, "b": "x"}\n{"A": null, "c": true}\n',
    b'{"a": -1.50e3, "b": "\\u00e9\\n", "c": 12345678901234567890}\n{"a": 0.1, "c": -0}\n',
    b'[{"a": 1e3},\n {"b": [1, {"c": NaN}], "\\ud800": "\\ud83d\\ude00"}]',
]
WORDS = [b'"a":', b"null", b"false", b"Infinity", b"1e999", b"-0.0", b"\\u0000", b"{}", b"[]"]
WORDS += [b'"*"', b'"^a$"', b'""', b"0.000001", b"1E-7", b"}\n{", b"\\\\", b'\\"']


def check(data: bytes) -> None:
    rows = read_in_any_chunks(data, format="json")
    if (lines := lines_of(data)) is None or data.lstrip().startswith(b"["):
        return
    last = max(rows)
    lines = [text + "," * (line in rows and line < last) for line, text in enumerate(lines, 1)]
    assert_reads_as(rows, ("[" + "\n".join(lines) + "]").encode(), format="json")

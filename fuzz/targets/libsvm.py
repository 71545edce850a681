"""LIBSVM, beside a twin made of str.split."""

import math

from fuzz.tables import lines_of, read_in_any_chunks

SEEDS = [b"+1 qid:1 1:0.5 3:1 # c\n-1 2:1e-3 9999:1\n", b"# c\n\n0:1 5:nan\nspam\n2 7:-inf 4:2"]
WORDS = [b"qid:", b" 2048:", b" 2049:1", b"9223372036854775807", b"1e999", b"\xc2\xa0", b"1,2"]


def check(data: bytes) -> None:
    rows = read_in_any_chunks(data, format="libsvm")
    if (lines := lines_of(data)) is None:
        return
    words_by_line = {n: line.partition("#")[0].split() for n, line in enumerate(lines, 1)}
    assert list(rows) == [line for line, words in words_by_line.items() if words]
    for line, (row,) in rows.items():
        words = words_by_line[line]
        label = None if ":" in words[0] else words.pop(0)
        assert row.pop("label", None) in (label, label and label.removeprefix("+"))
        pairs = [word.split(":") for word in words if not word.startswith("qid:")]
        given = {str(int(index)): float(value) for index, value in pairs if int(index) <= 2048}
        expected = {name: value for name, value in given.items() if value and not math.isnan(value)}
        assert {n: value for n, value in row.items() if value and n.isdigit()} == expected

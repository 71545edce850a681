"""Sniffing of format, encoding, separator and header; and CSV's cells, beside the csv module."""

import csv

from fuzz.tables import assert_reads_as, lines_of, pick, read_in_any_chunks

SEEDS = [
    b'\0Title\n\na,b,c,\n1,"x,\n""y""",2.5,\n,,,\n3,z,?,\na,b,c,\nTotal,,4,\n',
    b"\0sep=;\n1,5;2;x\r\n3,5;4;y\r\n",
    b"\0# a\tb\tc\n---\t---\t---\nm/s\t(kg)\t%\n1\t2\t3\n4\t5\t6\nSource: x\n",
    b"\0,2020,2021\ncaf\xe9,1,2\nth\xe9,3,4\n",
    b"\0" + "a|b\n1|é\n".encode("utf-16"),
    b'\1a,b\n"1", "x"\n2,y"z\n',
    b"\2title\na;b\n1;2\n",
    b'\3a,b,c\n1,"2",\n\n"x""",,"\n"\n',
    b'\4a b\n1 "x y"\n',
]
WORDS = [b'""', b"\r\n", b"sep=", b"Total", b"NA", b"---", b"# ", b"\xef\xbb\xbf", b"\xc2\xa0"]
WORDS += [b"\xff\xfe", b"\x1a", b"1,5", b",,", b"\n\n", b"Note: ", b"\xe2\x80\xa8", b"*", b"^a$"]
_LAYOUTS = [
    {},
    {"header": 0},
    {"header": 2},
    {"separator": ",", "header": 1},
    {"separator": " "},
    {"encoding": "shift_jis"},
]


def check(data: bytes) -> None:
    layout, content = pick(_LAYOUTS, data)
    rows = read_in_any_chunks(content, **layout)
    if (lines := lines_of(content)) is None or "encoding" in layout:
        return
    assert_reads_as(rows, "\r\n".join(lines).encode("utf-16"), **layout)
    if layout.get("separator") == ",":
        for line, (row,) in rows.items():
            rest = (f"{text}\n" for text in lines[line - 1 :])
            expected = [cell.strip() for cell in next(csv.reader(rest, skipinitialspace=True))]
            remaining = iter(expected)  # columns with no name are left out
            assert all(cell.strip() in remaining for cell in row.values()), (row, expected)

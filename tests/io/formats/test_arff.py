from datetime import UTC, datetime

import polars as pl
import pytest

from belated.core.errors import InputError
from tests.io.reading import cells, chunks, lines

HEADER = r"""% A comment, with a comma
@RELATION 'the orders'

@attribute amount REAL % in euros
@Attribute 'zip code'	{ 10115, '007',"a, 'b'" }
@attribute note string
@attribute class{0,1}
@DATA
"""
CELLS = {
    "amount": [1.5, 0.0, None],
    "zip code": ["007", "10115", "a, 'b'"],
    "note": ["it's 5 % {x}", None, "?"],
    "class": ["1", "0", None],
}
DENSE = r"""1.5, 007, 'it\'s 5 % {x}', 1 % checked
%
0	10115	?	0
?,"a, 'b'",'?',?
"""
SPARSE = r"""{0 1.5, 1 '007', 2 "it's 5 % {x}", 3 1}

{ }
{0 ?,1 'a, \'b\'',2 '?',3 ?} % last
"""


@pytest.mark.parametrize("size", [1, 1 << 20])
@pytest.mark.parametrize("data", [DENSE, SPARSE])
def test_dense_and_sparse_rows_read_alike(write, data, size):
    path = write(HEADER + data, "no-suffix")
    assert cells(path, size) == CELLS
    assert lines(path, size) == [9, 11, 12]


def test_a_declaration_may_span_lines(write):
    header = "@relation\n r\n@attribute size\n {s, % small\n l}\n@attribute\nx\nreal\n@data\n"
    assert cells(write(header + "l,2\n")) == {"size": ["l"], "x": [2.0]}


def test_nominal_digits_stay_categories(write):
    (table,) = chunks(write(HEADER + "1,10115,7,0\n"))
    assert [c.dtype for c in table.columns.values()] == [pl.Float64, pl.Enum, pl.Enum, pl.Enum]


@pytest.mark.parametrize(
    ("declared", "cell", "expected"),
    [
        ("", "2024-04-03T14:05:06", datetime(2024, 4, 3, 14, 5, 6)),
        ('"dd/MM/yyyy HH:mm"', '"03/04/2024 14:05"', datetime(2024, 4, 3, 14, 5)),
        ("yyyy%MM", "2024%04", datetime(2024, 4, 1)),
        ("'d MMM yy h a'", "'3 Apr 24 2 PM'", datetime(2024, 4, 3, 14)),
        ("\"yyyy-MM-dd'T'HHZ\"", "2024-04-03T14+0200", datetime(2024, 4, 3, 12, tzinfo=UTC)),
    ],
)
def test_dates_follow_their_declared_format(write, declared, cell, expected):
    path = write(f"@relation r\n@attribute at date {declared}\n@data\n{cell}\n?\n")
    assert cells(path) == {"at": [expected, None]}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (HEADER + "1,007,x\n", "row 9: 3 values, but there are 4"),
        (HEADER + "1,007,x,1,1\n", "row 9: 5 values"),
        (HEADER + "1,007,x,1\n1,7,x,1\n", "row 10, column 'zip code': '7' is not one of"),
        (HEADER + "one,007,x,1\n", "row 9, column 'amount': 'one' is not a number"),
        (HEADER + "1,007,'x,1\n", "row 9: the quotes"),
        (HEADER + "1,007,x,1,{2}\n", "row 9: weights"),
        (HEADER + "{4 1}\n", "row 9: .*indices from 0 to 3"),
        (HEADER + "{0 12\n", "row 9: the sparse row"),
        (HEADER + "{0 1, 0 2}\n", "row 9: index 0 comes twice"),
        (HEADER.replace("@DATA", ""), "no @data line"),
        (HEADER.replace("string", "relational"), "row 6: the type 'relational'"),
        (HEADER.replace("note", "amount"), "two columns named 'amount'"),
        (HEADER.replace("string", "date") + "1,007,soon,1\n", "'soon' is not a date"),
    ],
)
def test_broken_files_are_refused_by_name(write, content, message):
    with pytest.raises(InputError, match=f"x.arff.*{message}"):
        cells(write(content, "x.arff"))


def test_wide_sparse_rows_come_few_at_a_time(write):
    header = "".join(f"@attribute a{n} numeric\n" for n in range(100))
    tables = chunks(write(header + "@data\n" + "{}\n" * 200), 20_000)
    assert [table.height for table in tables] == [25] * 8

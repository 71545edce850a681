import io
import json

import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from belated.core.errors import InputError
from tests.io.reading import cells, chunks, lines

ROWS = [{"a": 0.30000000000000004}, {"a": True, "b": "007"}, {"b": None, "a": "]}"}]
CELLS = {"a": ["0.30000000000000004", "true", "]}"], "b": [None, "007", None]}
LINES = "".join(json.dumps(row) + "\n" for row in ROWS)


@pytest.mark.parametrize("size", [2, 1 << 20])
@pytest.mark.parametrize(
    ("content", "numbers"),
    [
        (LINES, [1, 2, 3]),
        ("\n" + LINES.replace("\n", "\r\n\r\n"), [2, 4, 6]),
        (LINES.replace('"a": true', '" A": true').encode("utf-16"), [1, 2, 3]),
        (json.dumps(ROWS), [1, 1, 1]),
        (json.dumps(ROWS, indent=2), [2, 5, 9]),
    ],
)
def test_lines_and_arrays_are_known_by_content(write, content, numbers, size):
    assert cells(write(content), size) == CELLS
    assert lines(write(content), size) == numbers


def test_nested_values_spoil_only_their_column(write):
    (table,) = chunks(write('{"a": 1, "b": "x"}\n{"a": 2, "b": {"c": 1}}\n'))
    assert [column.dtype for column in table.columns.values()] == [pl.String, pl.Object]


def test_keys_that_are_always_new_keep_chunks_small(write):
    tables = chunks(write("".join(f'{{"k{n}": 1}}\n' for n in range(2000))), 100_000)
    assert sum(table.height for table in tables) == 2000
    assert max(table.height * len(table.columns) for table in tables) <= 100_000


@pytest.mark.parametrize("size", [2, 1 << 20])
@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("[]", "is empty"),
        ('{"a": 1}\n\n{"a": \n', "row 3: not JSON"),
        ('{"a": 1}\n[1]\n', "row 2: not a JSON object"),
        ('[{"a": 1},\n{"a": 2}', "cut short"),
        ('[{"a": 1},\n{"a": }]', "row 2: not JSON"),
        ('[{"a": 1},\n2]', "row 2: .*not an array of objects"),
        ('[{"a": 1}]\n[{"a": 1}]', "row 2: not JSON"),
    ],
)
def test_broken_files_are_refused_by_name(write, content, message, size):
    with pytest.raises(InputError, match=f"x.json.*{message}"):
        cells(write(content, "x.json"), size)


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("orient", ["columns", "index", "split", "table", "values"])
def test_the_other_layouts_of_pandas_are_named(write, orient, indent):
    frame = pd.DataFrame({"x": [1, 2], "label": ["a", "b"]}, index=["first", "second"])
    with pytest.raises(InputError, match=f'pandas .*{orient}.*orient="records"'):
        cells(write(frame.to_json(orient=orient, indent=indent), "x.json"))


@pytest.mark.parametrize("rows", [1, 2])
def test_rows_may_start_with_a_nested_value(write, rows):
    assert cells(write('{"tags": {"0": 1}, "x": 5}\n' * rows))["x"] == ["5"] * rows


def test_deep_nesting_is_refused(write):
    with pytest.raises(InputError, match="too deep"):
        cells(write('{"n":1,"a":' + "[" * 100_000 + "]" * 100_000 + "}\n"))


TEXTS = ["", '":', "[", 'é"\n', "\ud800", "😀"]
VALUES = st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(TEXTS)


@settings(max_examples=100, deadline=None, derandomize=True)
@given(
    rows=st.lists(st.dictionaries(st.sampled_from("abAB*"), VALUES), max_size=5),
    size=st.integers(1, 200),
)
def test_both_parsers_agree_however_the_file_is_cut(rows, size):
    rows = [{"n": 0}, *rows]
    as_lines = "".join(json.dumps(row) + "\n" for row in rows)
    assert cells(io.StringIO(as_lines), size) == cells(io.StringIO(json.dumps(rows)))

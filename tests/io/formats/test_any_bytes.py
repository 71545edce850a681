"""Whatever the bytes, reading gives a table or an InputError, and the same for any chunk size."""

import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from belated.core.errors import InputError
from tests.io.reading import cells

pytestmark = pytest.mark.filterwarnings("ignore::belated.InputWarning")

SEEDS = [
    b'Title\n\na,b,c,\n1,"x,\n""y""",2.5,\n,,,\n3,z,?,\na,b,c,\n',
    b"sep=;\n1,5;2;x\r\n3,5;4;y\r\n",
    b'{"a": 1.0, "b": "x"}\n{"A": null, "c": true}\n',
    b'[{"a": 1e3},\n {"b": "x"}]',
    b"% c\n@relation r\n@attribute a real\n@attribute 'b' {x,'y z'}\n@attribute c string\n"
    b"@attribute d date 'yyyy-MM'\n@data\n1,x,'q\\'',2024-01\n{1 'y z',2 w}\n",
    b"+1 qid:1 1:0.5 3:1 # c\n-1 2:1e-3 9999:1\n",
]
MARKS = [bytes([byte]) for byte in b",;\t|\"'\n\r {}[]:%#@?\\019e-.x\0\xe9\xff"]
INSERTS = st.sampled_from([*MARKS, b"", b"\xef\xbb\xbf", b"\xc2\xa0", b"9" * 30, b"\x1a"])


@st.composite
def damaged(draw):
    content = draw(st.sampled_from(SEEDS))
    for _ in range(draw(st.integers(0, 4))):
        at = draw(st.integers(0, len(content)))
        content = content[:at] + draw(INSERTS) + content[at + draw(st.sampled_from([0, 1, 9])) :]
    return content


def outcome(content, size, **layout):
    try:
        read = cells(io.BytesIO(content), size, **layout)
    except InputError:
        return None
    return {name: list(map(repr, column)) for name, column in read.items()}


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    content=damaged() | st.lists(INSERTS, max_size=12).map(b"".join) | st.binary(max_size=20),
    size=st.integers(1, 40),
    format=st.sampled_from([None, None, None, None, "csv", "arff", "libsvm", "json"]),
    header=st.sampled_from([None, None, 0, 2]),
)
def test_damaged_text(content, size, format, header):
    layout = {"format": format, "header": header}
    assert outcome(content, size, **layout) == outcome(content, 1 << 20, **layout)


@pytest.mark.parametrize("start", [b"", b"1 1:1", b"@relation r\n@attribute a string\n@data\n"])
@pytest.mark.parametrize(
    "run", [b" ", b"\n", b",", b'"', b"'", b"{", b"1", b"%\n", b",'\\", b" 1:1"]
)
def test_long_runs_do_not_stall_a_parser(start, run):
    """Each would take minutes in a pattern that backtracks."""
    read = outcome(start + run * 200_000 + b"x", 1 << 20)
    assert read is None or len(read) > 0

import io

import numpy as np
import pytest
from sklearn.datasets import dump_svmlight_file

from belated import InputWarning
from belated.core.errors import InputError
from tests.io.reading import cells, chunks, lines


@pytest.mark.parametrize("size", [1, 1 << 20])
def test_an_omitted_index_is_zero_once_a_row_has_shown_that_it_exists(write, size):
    path = write("# made by hand\n+1 qid:3 2:0.5 # first\n\n-1\n0\t4:1e-3  1:-2 \n0:7\n", "data")
    assert cells(path, size) == {
        "label": ["1", "-1", "0", None],
        "0": [None, None, None, 7],
        "1": [0, 0, -2, 0],
        "2": [0.5, 0, 0, 0],
        "3": [None, None, 0, 0],
        "4": [None, None, 0.001, 0],
    }
    assert lines(path, size) == [2, 4, 5, 6]


def test_what_scikit_learn_writes_comes_back():
    random = np.random.default_rng(0)
    x = random.normal(size=(50, 9)).round(6) * (random.random((50, 9)) < 0.3)
    x[0, -1] = 1
    buffer = io.BytesIO()
    dump_svmlight_file(x, np.arange(50) % 3, buffer, zero_based=False, comment="made up")
    read = cells(io.BytesIO(buffer.getvalue()), 100)
    assert read.pop("label") == [str(n % 3) for n in range(50)]
    np.testing.assert_allclose(np.array(list(read.values())).T, x)


def test_very_many_features_share_columns_in_bounded_chunks(write):
    indices = np.sort(np.random.default_rng(0).choice(10**9, (60, 40), replace=False))
    path = write("".join(f"1 {' '.join(f'{i}:1' for i in row)}\n" for row in indices))
    with pytest.warns(InputWarning, match="summed into 2,039 shared features"):
        tables = chunks(path, 60_000)
    assert max(table.height * (len(table.columns) - 1) for table in tables) <= 30_000
    assert sum(c.sum() for t in tables for name, c in t.columns.items() if name != "label") == 2400


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("1 1:x", "'1:x' is not index:value"),
        ("1 1:1 2:", "'2:' is not index:value"),
        ("1 1:1 2", "'2' is not index:value"),
        ("1 -1:1", "'-1:1' is not index:value"),
        ("1 2:1 1:1 2:3", "index 2 comes twice"),
        ("1,2 1:1", "'1,2' is not one label"),
    ],
)
def test_broken_rows_are_refused_by_name(write, row, message):
    with pytest.raises(InputError, match=f"x.svm, row 2: {message}"):
        cells(write(f"1 1:1\n{row}\n", "x.svm"))


def test_times_of_day_do_not_make_a_file_libsvm(write):
    assert list(cells(write("1,2024-01-31 12:30\n2,2024-01-31 13:30\n"))) == [
        "column_1",
        "column_2",
    ]

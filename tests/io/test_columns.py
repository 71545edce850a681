from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import pandas as pd
import polars as pl
import pytest

from belated.core.errors import ConfigError, InputError
from belated.io.features import read_feature
from belated.io.ids import read_ids
from belated.io.labels import as_label, read_labels
from belated.io.read import read_table
from belated.io.table import InputWarning
from belated.io.times import read_times

NOON = datetime(2024, 1, 31, 12)


@pytest.fixture
def text(write):
    """A CSV table whose column x has these cells."""
    return lambda *cells: read_table(write("n,x\n" + "".join(f'0,"{cell}"\n' for cell in cells)))


def typed(values, dtype=None):
    return read_table(pl.DataFrame({"x": pl.Series(values, dtype=dtype)}))


def feature(table):
    numbers, categories = read_feature(table, "x")
    values = [None] * table.height if numbers is None else numbers.fill_nan(None).to_list()
    if categories is None:
        return values
    names = [categories.names[place] for place in categories.places]
    return [value if name is None else name for value, name in zip(values, names, strict=True)]


def labels(table, known=()):
    classes, codes = read_labels(table, "x", 10, known)
    return repr([None if code < 0 else classes[code] for code in codes])  # tells 1 from True


def test_each_cell_of_a_text_file_is_read_by_itself(text):
    table = text("1.5", " 2 ", "broken", "NA", "", "TRUE", "1970-01-02", " e\u0301", "1.2.3")
    assert feature(table) == [1.5, 2, "broken", None, None, 1, 86400, "é", "1.2.3"]


@pytest.mark.parametrize(
    ("values", "dtype", "expected"),
    [
        (["1", None, "NA"], pl.String, ["1", None, "NA"]),
        (["b", "a"], pl.Categorical, ["b", "a"]),
        (["b", None], pl.Enum(["a", "b"]), ["b", None]),
        ([True, None], pl.Boolean, [1, None]),
        ([Decimal("1.25")], None, [1.25]),
        ([date(1970, 1, 2), None], None, [86400, None]),
        ([NOON, None], pl.Datetime("ns"), [NOON.replace(tzinfo=UTC).timestamp(), None]),
        ([timedelta(minutes=1)], None, [60]),
        ([time(1)], None, [3600]),
        ([None], pl.Null, [None]),
    ],
)
def test_typed_features(values, dtype, expected):
    assert feature(typed(values, dtype)) == expected


@pytest.mark.parametrize("count", [0, 3, 300, 900, 5000])
def test_any_number_of_categories(count):
    names = [f"c{n}" for n in range(count)] * 2
    assert feature(typed(names, pl.String)) == names


def test_nested_and_mixed_features_are_refused_with_a_remedy():
    for table in (typed([[1]]), typed([{"a": 1}]), read_table(pd.DataFrame({"x": [1, "a"]}))):
        with pytest.raises(InputError, match=r"column 'x'.*--ignore"):
            feature(table)


@pytest.mark.parametrize("cell", ["1,5", "1,234.5", "12%", "$3", "(4)", "1.234.567"])
def test_formatted_numbers_do_not_pass_for_categories(text, cell):
    with pytest.raises(InputError, match=r"row 3, column 'x'.*formatted number"):
        feature(text("1", cell))


def test_label_spellings(text):
    assert labels(text("1", "0.0", " 1.0", "", "NA", "None")) == "[1, 0, 1, None, None, None]"
    assert labels(text("true", "FALSE")) == "[True, False]"
    assert labels(text("true", "0", "1")) == "[1, 0, 1]"
    assert labels(text("None", "Mild", "3", "a", "A")) == "['None', 'Mild', '3', 'a', 'A']"
    with pytest.warns(InputWarning, match="'yes' is read as 'Yes'"):
        assert labels(text("Yes ", "no", "yes")) == "['Yes', 'no', 'Yes']"


def test_typed_labels_come_as_they_are_but_for_whole_floats():
    assert labels(typed(["1", "Yes "])) == "['1', 'Yes ']"
    assert labels(typed([1.0, float("nan"), None, 0.0])) == "[1, None, None, 0]"


def test_labels_take_the_type_of_a_resumed_model(text):
    assert labels(text("1", "2"), known=["1", "x"]) == "['1', '2']"
    assert labels(text("1", "0"), known=[True]) == "[True, False]"
    with pytest.raises(InputError, match="model's integers"):
        labels(text("x"), known=[1])


def test_a_continuous_label_is_named_as_such(text):
    for table in (text("1", "0.5"), typed([0.25]), typed(range(11)), typed(range(500))):
        with pytest.raises(InputError, match="continuous"):
            labels(table)


def test_a_class_in_an_option_takes_the_type_of_the_labels():
    cases = [("0", [1]), ("0", [True]), ("false", [1, 0]), (0, ["1"]), ("OK", ["ok"]), ("0", [])]
    read = [as_label(value, classes, "--default-label") for value, classes in cases]
    assert repr(read) == "[0, False, 0, '0', 'ok', 0]"
    with pytest.raises(ConfigError, match="labels are integers"):
        as_label("ok", [1], "--default-label")


@pytest.mark.parametrize(
    "cell",
    [
        "2024-01-31 12:00:00",
        "2024-01-31T12:00",
        "2024/01/31 12:00:00.000",
        "31.01.2024 12:00",
        "31/01/2024 12:00",
        "1/31/2024 12:00 PM",
        "31 Jan 2024 12:00",
        "January 31, 2024 12:00",
    ],
)
def test_times_without_a_zone(text, cell):
    assert read_times(text(cell, ""), "x", "").to_list() == [NOON, None]


def test_times_with_zones(text):
    table = text("2024-01-31T12:00:00Z", "2024-01-31 13:00:00+01:00", "2024-01-31 07:00 -0500")
    assert read_times(table, "x", "").to_list() == [NOON.replace(tzinfo=UTC)] * 3


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (("03/04/2025", "05/04/2025"), "row 2.*day or the month first"),
        (("2024-01-31", "soon"), "row 3.*'soon' cannot be read"),
        (("13/04/05",), "row 2.*cannot be read"),
        (("1", "2024-01-31"), "row 3.*cannot be read"),
        (("2024-01-31 12:00", "2024-01-31 12:00Z"), "row 3.*only one has a time zone"),
        (("1", "inf"), "row 3.*infinite"),
    ],
)
def test_unclear_times_are_refused(text, cells, message):
    with pytest.raises(InputError, match=message):
        read_times(text(*cells), "x", "")


def test_ids_are_spelled_alike_across_logs(text):
    def ids(*tables):
        return [pl.DataFrame(its._asdict()).rows() for its in read_ids(list(tables), "x")]

    assert ids(text("7", "7.0", "007")) == [[(7, None), (7, None), (None, "007")]]
    assert ids(typed([7]), typed(["7"]), typed([7.0])) == [[(7, None)]] * 3
    assert ids(typed(["7"])) == [[(None, "7")]]
    for table in (text("1", ""), typed([1.5]), text("1.23457E+15")):
        with pytest.raises(InputError, match=r"row \d.*column 'x'"):
            ids(table)

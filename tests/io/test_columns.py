from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest

from belated.core.errors import ConfigError, InputError
from belated.core.values import IdRule
from belated.io.layout import Layout
from belated.io.read import open_table
from belated.io.table import Table, slices
from belated.io.values.cells import distinct
from belated.io.values.conventions import Conventions
from belated.io.values.dialect import Dialect
from belated.io.values.features import FeatureReader
from belated.io.values.ids import IdReader
from belated.io.values.labels import LabelReader, as_label
from belated.io.values.times import TimeReader
from fuzz.targets.values import read_feature

NOON = datetime(2024, 1, 31, 12, tzinfo=UTC).timestamp()
DAY = 86_400


def text(*cells, separator=",", **others):
    """A table of text whose column x has these cells, from row 2 on."""
    columns = {
        name: pl.Series(its, dtype=pl.String) for name, its in {"x": cells, **others}.items()
    }
    return Table("data.csv", columns, len(cells), np.arange(len(cells)) + 2, separator)


def typed(values, dtype=None):
    return Table.of("The table", [("x", pl.Series(values, dtype=dtype))])


def in_any_chunks(read, table, conventions):
    """What `read` gives once the dialect is committed, which must not depend on the chunks."""
    results = []
    for rows in (max(table.height, 1), 1 + table.height // 20):
        dialect = Dialect(Conventions(**conventions))
        result = read(dialect, slices(table, rows))
        results.append(read(dialect, slices(table, rows)) if dialect.commit() else result)
    assert results[0] == results[1]
    return results[0]


def feature(table, **conventions):
    def read(dialect, chunks):
        return read_feature(FeatureReader(dialect), chunks)

    return in_any_chunks(read, table, conventions)


def times(table, **conventions):
    def read(dialect, chunks):
        reader = TimeReader(dialect, "x")
        values = np.concatenate([reader.read(chunk, "x") for chunk in chunks])
        return reader.form, [None if np.isnan(value) else value for value in values]

    return in_any_chunks(read, table, conventions)


def labels(table, known=(), missing=()):
    reader = LabelReader(Conventions(missing=missing).missing_in("x"), 10)
    spellings = np.concatenate([reader.read(chunk, "x") for chunk in slices(table, 2)])
    classes, codes, *_ = reader.infer_classes(known)
    return repr([None if code < 0 else classes[code] for code in codes[spellings]])  # 1 is not True


def ids(*tables):
    readers = [IdReader(IdRule()) for _ in tables]

    def read(reader, table):
        parts = (reader.read(chunk, "x") for chunk in slices(table, 1))
        return [its.strings[0] if its.integers[0] is None else its.integers[0] for its in parts]

    firsts = [*map(read, readers, tables)]
    return [
        read(reader, table) if reader.pad_like(other) else first
        for reader, table, first, other in zip(readers, tables, firsts, readers[::-1], strict=True)
    ]


def test_each_cell_of_a_text_file_is_read_by_itself():
    table = text("1.5", " 2 ", "broken", "NA", "", "TRUE", "1970-01-02", " e\u0301", "a\xa0b")
    assert feature(table) == [1.5, 2, "broken", None, None, 1, 86400, "é", "a b"]


@pytest.mark.parametrize(
    ("values", "dtype", "expected"),
    [
        (["1", None, "NA"], pl.String, ["1", None, "NA"]),
        (["b", "a"], pl.Categorical, ["b", "a"]),
        (["b", None], pl.Enum(["a", "b"]), ["b", None]),
        ([True, None], pl.Boolean, [1, None]),
        ([Decimal("1.25")], None, [1.25]),
        ([date(1970, 1, 2), None], None, [86400, None]),
        ([datetime(2024, 1, 31, 12), None], pl.Datetime("ns"), [NOON, None]),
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


def test_a_stray_word_among_pandas_numbers_is_a_category():
    cells = [1, "a", np.float32(2.5), pd.NA, "?", True, np.nan, np.int64(4)]
    mixed = next(open_table(pd.DataFrame({"x": cells}), Layout()).chunks())
    assert feature(mixed, missing="?") == [1, "a", 2.5, None, None, 1, None, 4]


def test_a_dash_may_be_a_minus():
    assert feature(text("\u20135", "\u2013", "1\u20132")) == [-5, None, "1\u20132"]


def test_a_missing_value_with_a_comma_in_doubt_blanks_no_other_number():
    cells = text("1,000", "1.0", "1000")
    assert feature(cells, missing="1,000") == [None, 1, 1000]
    assert feature(cells, missing="1,000", decimal="dot") == [None, 1, None]
    assert feature(text("1", "1000"), missing="1,000", decimal="comma") == [None, 1000]


def test_nested_features_are_refused_with_a_remedy():
    mixed = next(open_table(pd.DataFrame({"x": [1, "a", [2]]}), Layout()).chunks())
    for table in (typed([[1]]), typed([{"a": 1}]), mixed):
        with pytest.raises(InputError, match=r"column 'x'.*--ignore"):
            feature(table)


@pytest.mark.parametrize(
    ("cell", "number"),
    [
        *[(cell, 1234.5) for cell in ("1234,5", "1,234.50", "1.234,50", "1 234,5", "1'234.5")],
        *[(cell, 1234.5) for cell in ("1\u202f234,5", "$1,234.5", "1.234,5 €", "EUR 1234.5")],
        *[(cell, 1234567) for cell in ("1,234,567", "1.234.567", "12,34,567", "1,234567E+06")],
        *[(cell, -4) for cell in ("(4)", "\u22124", "4-", "-$4", "$-4", "($4.00)", "'-4")],
        *[(cell, 0.123) for cell in ("12.3%", "12,3 %", "0,123", ",123")],
        ("5,-", 5),
    ],
)
def test_numbers_as_people_write_them(cell, number):
    assert feature(text("1", cell)) == [1, number]


@pytest.mark.parametrize(
    "cell", ["1,2,3", "1.2.3", "192.168.100.200", "2011-12", "10-20", "5 kg", "1,23.4", "--4"]
)
def test_codes_stay_categories(cell):
    assert feature(text(cell, "7")) == [cell, 7]


@pytest.mark.parametrize(
    ("table", "conventions", "first"),
    [
        (text("1,234", "7", "2,5"), {}, 1.234),
        (text("1,234", "7", "2.5"), {}, 1234),
        (text("1.234", "7", "2,5"), {}, 1234),
        (text("1,234", "1,234,567", separator=";"), {}, 1234),
        (text("1.234", "7"), {}, 1.234),
        (text("1,234", "7", separator=";"), {}, 1.234),
        (text("1,234", "7", other=["1", "0.5"]), {}, 1234),
        (text("1.234", "7", other=["1", "0,5"], separator=";"), {}, 1234),
        (text("1.234", "7", other=["1", "0.5"], separator=";"), {}, 1.234),
        (text("1.234", "7", separator=None), {}, 1.234),
        (text("1.234", "7", "8", other=["a", "b", "1,2"]), {}, 1.234),
        (text("1,234", "7"), {"decimal": "comma"}, 1.234),
        (text("1,234", "7", separator=";"), {"decimal": "dot"}, 1234),
        (text("1.234", "7"), {"decimal": ","}, 1234),
        (text("1.5", "2,5"), {"decimal": "comma"}, "1.5"),
        (text("1.5", "2.5"), {"decimal": "comma"}, 1.5),
    ],
)
def test_a_column_has_one_decimal_mark(table, conventions, first):
    assert feature(table, **conventions)[0] == first


@pytest.mark.parametrize(
    "table",
    [
        text("7", "1,234"),
        text("7", "1.234", separator=";"),
        text("1.5", "2,5"),
        text("7", "1.234", other=["1", "0,5"], separator=None),
    ],
)
def test_an_unclear_mark_is_refused_with_its_flag(table):
    with pytest.raises(InputError, match=r"row 3, column 'x'.*--decimal"):
        feature(table)


def test_missing_values():
    usual = ["", " ", "NA", "n/a", "NULL", "?", "-", "#DIV/0!", "\\N", ".", "\u2014", "None"]
    assert feature(text("1", *usual)) == [1] + [None] * len(usual)
    own = text("-200", "-200,0", "2,5", "Broken", "-2000")
    assert feature(own, missing=[-200, "broken"]) == [None, None, 2.5, None, -2000]
    assert feature(typed([-200, 3]), missing=-200) == [None, 3]
    assert feature(typed([-999.9, 3], pl.Float32), missing="-999,9") == [None, 3]
    assert feature(typed(["-200", "a"]), missing=-200) == [None, "a"]
    assert feature(text("0", "1"), missing=["X=0", "y=1"]) == [None, 1]
    assert feature(text("0", "1"), missing={"X": [0], "y": 1}) == [None, 1]
    assert feature(text("0", '="1"', "1.#QNAN", "#WERT!"), missing={0}) == [None, 1, None, None]
    assert labels(text("-200,0", "1"), missing=-200) == "[None, 1]"
    assert times(text("2024-01-31 12:00", "31.12.9999"), missing="9999-12-31")[1] == [NOON, None]


def test_na_is_namibia_among_countries():
    assert feature(text("NA", "ZA", "", "n/a")) == ["NA", "ZA", None, None]
    assert feature(text("NA", "ZA"), missing="NA") == [None, "ZA"]
    assert feature(text("NA", "CA", "TX")) == [None, "CA", "TX"]
    assert feature(text("NA", "DE", "3")) == [None, "DE", 3]
    assert labels(text("NA", "ZA")) == "['NA', 'ZA']"
    assert labels(text("NA", "ok")) == "[None, 'ok']"


def test_times_as_features_are_seconds_in_any_spelling():
    assert feature(text("02/01/1970", "13/01/1970", "6:00 PM")) == [DAY, 12 * DAY, 18 * 3600]
    codes = ["20-10-05", "40-47-84", "60-16-33"]
    assert feature(text(*codes)) == codes
    with pytest.raises(InputError, match="--time-format"):
        feature(text("03/04/2025"))
    assert feature(text("01/02/1970", other=["01/13/1970"])) == [DAY]


@pytest.mark.parametrize("cells", [("10.1.12", "9.3.11", "10.2.0"), ("11.11.11", "22.04.1")])
def test_versions_are_no_dates(cells):
    assert feature(text(*cells)) == feature(text(*cells), time_format="dmy") == list(cells)


def test_what_could_be_a_version_is_a_date_if_anything_says_so():
    day = datetime(2012, 1, 10, tzinfo=UTC).timestamp()
    for other in ("10.01.12", "10.1.2012", "10.1.12 00:00", "2012-01-10"):
        assert feature(text("10.1.12", other)) == [day, day]
    assert feature(text("10.1.12"), time_format="x=dmy") == [day]
    assert times(text("10.1.12")) == ("naive", [day])


def test_dates_taken_for_versions_get_a_note():
    dialect = Dialect(Conventions())
    FeatureReader(dialect).read(text("1.2.24"), "x")
    dialect.commit()
    (note,) = dialect.notes()
    assert "row 2, column 'x': '1.2.24' could be a version or a date" in note


def test_label_spellings():
    assert labels(text("1", "0.0", " 1,0", "", "NA", "None")) == "[1, 0, 1, None, None, None]"
    assert labels(text("+1", "-1", "\u22121")) == "[1, -1, -1]"
    assert labels(text("true", "FALSE")) == "[True, False]"
    assert labels(text("true", "0", "1", "Yes ", "1.0")) == "[1, 0, 1, 1, 1]"
    assert labels(text("None", "Mild", "3", "a", "A")) == "['None', 'Mild', '3', 'a', 'A']"
    assert labels(text("Yes ", "no", "yes")) == "['Yes', 'no', 'Yes']"


def test_initials_and_last_dots():
    assert labels(text("Y", "n", "y", "N", "Yes")) == "['Y', 'n', 'Y', 'n', 'Y']"
    assert labels(text("true", "F", "T", "false")) == "['True', 'F', 'True', 'F']"
    assert labels(text("Y", "y", "X")) == "['Y', 'y', 'X']"
    assert labels(text(">50K", '="<=50K"', ">50K.")) == "['>50K', '<=50K', '>50K']"


def test_typed_labels_come_as_they_are_but_for_whole_floats():
    assert labels(typed(["1", "Yes "])) == "['1', 'Yes ']"
    assert labels(typed([1.0, float("nan"), None, 0.0])) == "[1, None, None, 0]"


def test_labels_take_the_type_of_a_resumed_model():
    assert labels(text("1", "2"), known=["1", "x"]) == "['1', '2']"
    assert labels(text("1", "0"), known=[True]) == "[True, False]"
    with pytest.raises(InputError, match="model's integers"):
        labels(text("x"), known=[1])


def test_a_continuous_label_is_named_as_such():
    for table in (text("1", "0.5"), typed([0.25]), typed(range(11)), typed(range(500))):
        with pytest.raises(InputError, match="continuous"):
            labels(table)


def test_a_class_in_an_option_takes_the_type_of_the_labels():
    cases = [("0", [1]), ("0", [True]), ("false", [1, 0]), (0, ["1"]), ("OK", ["ok"]), ("0", [])]
    read = [as_label(value, classes, "--default-label") for value, classes in cases]
    assert repr(read) == "[0, False, 0, '0', 'ok', 0]"
    assert [as_label(its, ["Y", "N"], "") for its in ("no", "n", 0, "x")] == ["N", "N", "N", "x"]
    with pytest.raises(ConfigError, match="labels are integers"):
        as_label("ok", [1], "--default-label")


@pytest.mark.parametrize(
    "cell",
    [
        *("2024-01-31 12:00:00", "2024-01-31T12:00", "2024/01/31 12:00:00.000", "20240131T120000"),
        *("31.01.2024 12:00", "31/01/2024 12.00.00", "31-01-2024, 12:00", "31.1.24 12:00:00,0"),
        *("1/31/2024 12:00 PM", "1/31/24 12pm", "2024-01-31 12:00:00\u202fp.m."),
        *(
            "31 Jan 2024 12:00",
            "31-JAN-24 12:00",
            "January 31st, 2024 at 12:00",
            "2024-Jan-31 12:00",
        ),
        *("Wed Jan 31 12:00:00 2024", "Wednesday, 31 January 2024 12:00"),
        *("31JAN2024:12:00:00", "2024-01-31_12-00-00", "2024-01-31-12.00.00.000000"),
    ],
)
def test_times_without_a_zone(cell):
    assert times(text(cell, "")) == ("naive", [NOON, None])


def test_times_with_zones():
    cells = ["2024-01-31T12:00:00Z", "2024-01-31 13:00:00+01:00", "2024-01-31 07:00 -0500"]
    cells += [
        "Wed, 31 Jan 2024 12:00:00 GMT",
        "31/Jan/2024:17:30:00 +0530",
        "1/31/2024 7:00 AM EST",
    ]
    cells += ["2024-01-31 13:00:00+01", "Wed Jan 31 2024 13:00:00 GMT+0100 (Central European Time)"]
    assert times(text(*cells)) == times(text(*cells[::-1])) == ("aware", [NOON] * len(cells))
    mixed = text("2024-01-31 13:00", "2024-01-31 12:00Z")
    assert times(mixed, time_zone="Europe/Berlin") == ("aware", [NOON, NOON])


def test_midnight_fractions_and_whole_months():
    cells = "1/2/1970 12:00 AM", "1/13/1970 0:00:00.25", "Feb-1970", "1970-02"
    assert times(text(*cells))[1] == [DAY, 12 * DAY + 0.25, 31 * DAY, 31 * DAY]


@pytest.mark.parametrize(
    ("cells", "time_format", "day"),
    [
        (("02/01/1970", "13/01/1970"), (), 1),
        (("02/01/1970", "01/13/1970"), (), 31),
        (("02.01.1970",), (), 1),
        (("02/01/70", "28/01/70"), (), 1),
        (("70/01/02",), (), 1),
        (("02/01/1970",), "dmy", 1),
        (("02/01/1970",), ["dmy", "x=mdy"], 31),
        (("02/01/1970 00:00",), "%m/%d/%Y", 31),
        (("day 3 of 1970",), "day %j of %Y", 2),
    ],
)
def test_a_column_has_one_order(cells, time_format, day):
    assert times(text(*cells), time_format=time_format)[1][0] == day * DAY


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (("03/04/2025", "05/04/2025"), "row 2.*day or the month first.*--time-format dmy"),
        (("13/04/05", "13/04/22"), "row 2.*day or the year first.*--time-format ymd"),
        (("13/04/2025", "04/13/2025"), "row 3.*different places"),
        (("2024-01-31", "soon"), "row 3.*'soon' cannot be read"),
        (("2024-01-31", "0012-01-01"), "row 3.*cannot be read"),
        (("2024-01-31", "2023-02-29"), "row 3.*cannot be read"),
        (("2024-01-31 12:00 IST",), "row 2.*cannot be read"),
        (("1", "2024-01-31"), "row 2.*is a number, but '2024-01-31' is a date"),
        (("2024-01-31 12:00", "2024-01-31 12:00Z"), "row 2.*--time-zone"),
        (("1", "inf"), "row 3.*infinite"),
    ],
)
def test_unclear_times_are_refused(cells, message):
    with pytest.raises(InputError, match=message):
        times(text(*cells))


def test_times_beyond_any_calendar_are_refused():
    with pytest.raises(InputError, match=r"row 3.*too large for a serial number"):
        times(text("45000", "4e9"), time_format="serial")
    with pytest.raises(InputError, match="never came in Europe/Berlin"):
        times(text("+262142-12-31 23:59"), time_format="%Y-%m-%d %H:%M", time_zone="Europe/Berlin")


def test_a_date_that_the_given_order_rules_out_is_refused():
    with pytest.raises(InputError, match=r"row 3.*no date in the order mdy"):
        times(text("01/02/2024", "13/02/2024"), time_format="mdy")


@pytest.mark.parametrize(
    "option",
    [{"decimal": ";"}, {"time_format": "dd/mm"}, {"time_zone": "x"}],
)
def test_bad_conventions_are_refused(option):
    with pytest.raises(ConfigError, match=f"--{next(iter(option)).replace('_', '-')} is"):
        Conventions(**option)


def test_ids_are_spelled_alike_across_logs():
    assert ids(text("7", "7.0", "007", '="007"', "+7")) == [[7, 7, "007", "007", "+7"]]
    assert ids(typed(["7"]), typed([7]), typed([7.0])) == [[7]] * 3
    for table in (text("1", ""), typed([1.5]), text("1.23457E+15")):
        with pytest.raises(InputError, match=r"row \d.*column 'x'"):
            ids(table)


def test_ids_that_lost_their_leading_zeros_match_only_if_that_is_safe():
    assert ids(text("007", "120"), typed([120, 7])) == [["007", 120], [120, "007"]]
    assert ids(text("007", "7"), typed([7])) == [["007", 7], [7]]


@pytest.mark.parametrize("count", [1, 2, 17, 200, 256, 257])
def test_distinct_values_are_in_order_of_appearance(count):
    """Some of these columns have hashes that share their low bits."""
    for seed in range(20):
        numbers = np.random.default_rng(seed).integers(count, size=8 * count)
        cells = [f"{seed}-{it}" if it else None for it in numbers]
        values, places = distinct(pl.Series(cells, dtype=pl.String))
        assert values.to_list() == [*dict.fromkeys(cells)]
        assert values.gather(places).to_list() == cells

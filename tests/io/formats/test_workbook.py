from contextlib import contextmanager
from datetime import datetime, time

import pytest
import xlsxwriter

from belated.core.errors import InputError
from tests.io.reading import cells, lines

TABLE = [["a", "b"], [1, "x"], [2, "y"]]
CELLS = {"a": ["1", "2"], "b": ["x", "y"]}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "book"


@contextmanager
def workbook(path):
    with xlsxwriter.Workbook(path, {"default_date_format": "dd/mm/yyyy hh:mm"}) as book:
        yield book


def add_sheet(book, rows, name=None, top=0, left=0):
    sheet = book.add_worksheet(name)
    for at, row in enumerate(rows):
        sheet.write_row(top + at, left, row)
    return sheet


@pytest.mark.parametrize("size", [1, 1 << 20])
def test_titles_and_empty_rows_and_columns_are_passed_over(path, size):
    with workbook(path) as book:
        rows = [[" a ", None, "b"], [1, None, "x"], [], ["a", None, "b"], [2, None, "y"]]
        add_sheet(book, rows, top=4, left=2).merge_range("C2:E3", "Orders")
    assert cells(path, size) == cells(path, header=5) == CELLS
    assert lines(path, size) == [6, 9]


def test_each_cell_keeps_its_value_in_a_mixed_column(path):
    values = [1e-12, 0.1234567890123, 12345678901234, "007", True, None]
    values += [datetime(2024, 4, 3, 14, 5), time(14, 5)]
    with workbook(path) as book:
        sheet = add_sheet(book, [["n", "x"], *enumerate([0] * 2000 + values + [0, 0])])
        sheet.write_formula(2009, 1, "=1/0", None, "#DIV/0!")
        sheet.write_formula(2010, 1, "=1+1", None, 2)
    assert cells(path)["x"][2000:] == [
        *("1e-12", "0.1234567890123", "12345678901234", "007", "true", None),
        *("2024-04-03 14:05:00", "14:05:00", None, "2"),
    ]


@pytest.mark.parametrize("is_1904", [False, True])
def test_durations_are_seconds_and_old_dates_stay_dates(path, is_1904):
    columns = {
        "[h]:mm:ss": ([0.25, 1.5, "n/a", 500], ["21600", "129600", "n/a", "43200000"]),
        "[mm]:ss.0": ([2, -0.5, 61, 1 + 1.5 / 86_400], ["172800", "-43200", "5270400", "86401.5"]),
        'd "d" h:mm': ([0.5, 1.25, 3, 0], ["43200", "108000", "259200", "0"]),
        "h:mm AM/PM": ([0.75] * 4, ["18:00:00"] * 4),
        "yyyy-mm-dd": ([400] * 4, [f"{'1905-02-04' if is_1904 else '1901-02-03'} 00:00:00"] * 4),
    }
    with xlsxwriter.Workbook(path, {"date_1904": is_1904}) as book:
        sheet = add_sheet(book, [list("abcde")], top=2, left=1)
        for at, (form, (values, _)) in enumerate(columns.items(), 1):
            sheet.write_column(3, at, values, book.add_format({"num_format": form}))
    assert list(cells(path).values()) == [expected for _, expected in columns.values()]


def test_a_cell_merged_over_rows_belongs_to_each(path):
    with workbook(path) as book:
        sheet = add_sheet(book, [["n", "region"], [1], [2], [3], [4, "south"]], left=1)
        sheet.merge_range("C2:C3", "north")
    assert cells(path)["region"] == ["north", "north", None, "south"]


def test_a_sheet_may_have_no_header(path):
    with workbook(path) as book:
        add_sheet(book, TABLE[1:])
    assert cells(path) == {"column_1": ["1", "2"], "column_2": ["x", "y"]}


def test_the_only_visible_table_is_chosen(path):
    with workbook(path) as book:
        add_sheet(book, [["Notes"], ["See the data."]])
        add_sheet(book, [["old", "older"], [1, 2]]).hide()
        add_sheet(book, TABLE)
        add_sheet(book, [])
    assert cells(path) == CELLS


def test_a_flag_chooses_among_tables(path):
    with workbook(path) as book:
        add_sheet(book, [["c", "d"], [1, 2]], "Old")
        add_sheet(book, TABLE, "New orders")
    assert cells(path, sheet="new orders") == cells(path, sheet="2") == CELLS
    for sheet in (None, "Newer"):
        with pytest.raises(InputError, match="--sheet: 'Old', 'New orders'"):
            cells(path, sheet=sheet)


def test_a_far_stray_cell_is_refused_before_it_exhausts_memory(path):
    with workbook(path) as book:
        sheet = add_sheet(book, TABLE)
        sheet.write("XFD1048576", "stray")
        sheet._write_dimension = lambda: None  # not every program declares a sheet's size
    with pytest.raises(InputError, match="stray cells"):
        cells(path)


def test_a_far_cell_with_only_a_format_is_no_obstacle(path):
    with workbook(path) as book:
        add_sheet(book, TABLE).write_blank("XFD1048576", None, book.add_format({"bold": True}))
    assert cells(path) == CELLS


def test_empty_and_damaged_workbooks_are_refused(path):
    with workbook(path) as book:
        add_sheet(book, [])
    with pytest.raises(InputError, match="is empty"):
        cells(path)
    for content in (path.read_bytes()[:-100], b"\xd0\xcf\x11\xe0" + bytes(600)):
        path.write_bytes(content)
        with pytest.raises(InputError, match="damaged"):
            cells(path)

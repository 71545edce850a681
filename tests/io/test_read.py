import gzip
import io
import os
import sys
import tempfile
import threading

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from belated.core.errors import InputError
from belated.io.layout import Layout
from belated.io.read import open_table
from tests.io.reading import cells, chunks

COLUMNS = {"^a.*$": [1.5, None, 2.5], "*": ["x", "y", None]}


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    (folder := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


def arrow_reader(columns):
    return pa.table(columns).to_reader(max_chunksize=2)


@pytest.mark.parametrize(
    "make", [pl.DataFrame, pl.LazyFrame, pd.DataFrame, pa.table, pa.record_batch, arrow_reader]
)
def test_frames_can_be_read_again_and_count_rows_from_their_start(make, scratch):
    with open_table(make(COLUMNS), Layout(), chunk_bytes=4) as source:
        for _ in range(2):
            tables = list(source.chunks())
            assert {name: [t.columns[name].item() for t in tables] for name in COLUMNS} == COLUMNS
    assert tables[2].place("*", 0) == "The table, row 2 (counting from 0), column '*'"
    assert list(scratch.iterdir()) == []
    assert cells(make({"a": np.zeros(0)})) == {"a": []}


@pytest.mark.parametrize("make", [pl.DataFrame, pd.DataFrame, pa.table])
def test_chunks_share_a_frames_memory(make):
    frame = make({"x": np.arange(100.0)})
    last = chunks(frame, 20)[-1]
    assert np.shares_memory(last.columns["x"].to_numpy(), frame["x"].to_numpy())


def test_a_query_is_run_once():
    query = pl.LazyFrame({"x": range(1000)}).select(pl.col("x").shuffle())
    with open_table(query, Layout()) as source:
        assert next(source.chunks()).columns["x"].equals(next(source.chunks()).columns["x"])


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (pl.LazyFrame({"a": [1]}).select("b"), "cannot be read"),
        (pd.Series([1]), "Give a DataFrame"),
        (pa.table([[1], [2]], names=["a", "a"]), "two columns named 'a'"),
        ([1], "is a list"),
        ("no-such-file.csv", "No such file"),
        ("no-such-*.csv", "No file matches"),
        ("", "cannot be read"),
    ],
)
def test_what_is_no_table_is_refused(source, message):
    with pytest.raises(InputError, match=message):
        chunks(source)


def test_parquet_comes_in_bounded_chunks(tmp_path):
    frame = pl.DataFrame({"n": range(1000), "text": ["x"] * 1000})
    frame.write_parquet(path := tmp_path / "x[1]", row_group_size=300)
    assert cells(path, 280) == frame.to_dict(as_series=False)
    tables = chunks(path, 280)
    assert max(table.height for table in tables) == 70
    assert "row 981 (counting" in tables[-1].place("n", 1)
    path.write_bytes(path.read_bytes()[:-10])
    with pytest.raises(InputError, match="cut short"):
        chunks(path)


def test_a_huge_row_group_is_read_a_column_at_a_time(tmp_path):
    frame = pl.DataFrame(np.random.default_rng(0).random((4000, 2)), ["*", "^a$"])
    frame.write_parquet(tmp_path / "x", compression="uncompressed")
    assert cells(tmp_path / "x", 400) == frame.to_dict(as_series=False)


def test_the_row_numbers_that_pandas_stores_are_not_a_column(tmp_path):
    pd.DataFrame({"a": [1, 2, 3]}, index=[5, 0, 9]).to_parquet(tmp_path / "x")
    assert cells(tmp_path / "x") == {"a": [1, 2, 3]}


def test_a_glob_joins_files_in_natural_order_by_column_name(write, tmp_path):
    write("Amount,b\n1,x\n", "day-2.csv")
    write(gzip.compress(b"Late\n\n B ;AMOUNT;c\ny;2;5\n"), "day-10.csv.gz")
    assert cells(tmp_path / "day-*") == {"Amount": ["1", "2"], "b": ["x", "y"], "c": [None, "5"]}
    assert "day-10.csv.gz, row 4" in chunks(tmp_path / "day-*")[1].place("amount", 0)


def test_a_part_that_lacks_the_header_is_refused(write, tmp_path):
    write("a,b\n1,2\n", "part-a")
    write("3,4\n5,6\n", "part-b")
    with pytest.raises(InputError, match="part-b shares no column"):
        cells(tmp_path / "part-*")


def test_an_existing_file_is_not_a_glob(write):
    write("a\n2\n", "x1.csv")
    assert cells(write("a\n1\n", "x[1].csv")) == {"a": ["1"]}


def test_standard_input_is_kept_until_closed(monkeypatch, scratch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(b"a,b\n1,2\n"))))
    with open_table("-", Layout()) as source:
        assert [table.height for _ in range(2) for table in source.chunks()] == [1, 1]
        assert next(source.chunks()).place("a", 0) == "Standard input, row 2, column 'a'"
    assert list(scratch.iterdir()) == []


def test_a_named_pipe(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_text, args=("a,b\n1,2\n",), daemon=True).start()
    assert cells(pipe) == {"a": ["1"], "b": ["2"]}


def test_a_file_that_changes_between_readings_is_refused(write):
    with open_table(write("a,b\n1,2\n"), Layout()) as source:
        list(source.chunks())
        write("a,b\n1,2\n3,4\n")
        with pytest.raises(InputError, match="changed while"):
            list(source.chunks())


def test_columns_take_the_spelling_of_known_names(write):
    path = write("AMOUNT,unit  price,t,T,New\n1,2,3,4,5\n")
    read = cells(path, known=["Amount", "Unit Price", "T"])
    assert read == {"Amount": ["1"], "Unit Price": ["2"], "t": ["3"], "T": ["4"], "New": ["5"]}


def test_a_users_name_finds_its_column(write):
    (table,) = chunks(write("amount,Label,xy,XY\n1,2,3,4\n"))
    assert [table.resolve(name) for name in (" LABEL", "XY", "Xy")] == ["Label", "XY", None]
    assert table.column("label ", "for the label").to_list() == ["2"]
    for name, message in [
        ("lable", "Did you mean 'Label'"),
        ("Xy", "Did you mean 'xy' or 'XY'"),
        ("q", "Choose one of 'amount', 'Label'.*--header"),
    ]:
        with pytest.raises(InputError, match=message):
            table.column(name, "for the label")

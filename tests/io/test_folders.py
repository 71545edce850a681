import json
from datetime import date, datetime
from urllib.parse import quote

import polars as pl
import pytest

from belated.core.errors import InputError
from belated.io.layout import Layout
from belated.io.read import open_table
from tests.io.reading import cells

WAYS_IN = pytest.mark.parametrize("pattern", ["", "**/*.parquet", "**/*", "*/*"])


def part(path, x):
    path.parent.mkdir(parents=True, exist_ok=True)
    pl.DataFrame({"x": [x]}).write_parquet(path)
    return path


def test_a_folder_of_parquet_parts_has_its_partitions_as_columns(write, tmp_path):
    frame = pl.DataFrame({"x": [1, 2, 3], "day": [2, 2, 10], "city": ["007", "a/b", None]})
    frame.write_parquet(tmp_path, partition_by=["day", "city"])
    write("", "_SUCCESS")
    assert cells(tmp_path) == frame.to_dict(as_series=False)
    write("a\n1\n", "stray.csv")
    with pytest.raises(InputError, match=r"stray.csv is not Parquet"):
        cells(tmp_path)


@pytest.mark.parametrize(
    "values",
    [
        {"08": 8, "09": 9, "10": 10, "__HIVE_DEFAULT_PARTITION__": None},
        {"0.5": 0.5, "1": 1.0},
        {"12": "12", "1e5": "1e5", "x": "x"},
        {"2024-02-29": date(2024, 2, 29), "2024-03-01": date(2024, 3, 1)},
        {"2024-03-01 05%3A00%3A00": datetime(2024, 3, 1, 5)},
        {"01-02-03": "01-02-03"},
    ],
)
def test_a_partition_has_one_type(tmp_path, values):
    for at, text in enumerate(values):
        part(tmp_path / f"n={at}" / f"k={text}" / "a.parquet", at)
    assert list(map(repr, cells(tmp_path)["k"])) == list(map(repr, values.values()))


@WAYS_IN
def test_a_pattern_is_read_like_its_folder(tmp_path, pattern):
    for name in ("h=01/a", "h=10/a", "_temporary/a", ".staging/a", "h=01/_half"):
        part(tmp_path / "_lake" / f"{name}.parquet", 1)
    (tmp_path / "_lake" / "h=01" / "_committed_7").write_text("{}")
    assert cells(tmp_path / "_lake" / pattern) == {"x": [1, 1], "h": [1, 10]}


def test_text_files_have_partitions_too_and_may_start_with_an_underscore(tmp_path):
    (tmp_path / "h=03").mkdir()
    (tmp_path / "h=03" / "_old.csv").write_text("x,y\n1,2\n")
    assert cells(tmp_path / "*" / "*.csv") == {"x": ["1"], "y": ["2"], "h": [3]}


@pytest.mark.parametrize("source", ["t", "t/data", "t/data/*.parquet", "**/*.parquet"])
@pytest.mark.parametrize(
    "log",
    ["_delta_log/0.json", ".hoodie/x", "metadata/v1.metadata.json", "manifest/manifest-list-0"],
)
def test_a_table_with_dead_files_is_refused_by_any_way_in(tmp_path, source, log):
    part(tmp_path / "t" / "data" / "a.parquet", 1)
    part(tmp_path / "t" / log, 0)
    with pytest.raises(InputError, match="deleted rows"):
        cells(tmp_path / source)


@WAYS_IN
def test_of_a_streaming_sink_only_committed_files_are_read(tmp_path, pattern):
    names = ["k=a b/part-0.parquet", "k=a%2Fb/part-1.parquet", "k=c/part-0.parquet"]
    (tmp_path / "_spark_metadata").mkdir()
    for x, (name, log) in enumerate(zip(names, ["9.compact", "10", ".11.tmp"], strict=True)):
        part(tmp_path / name, x)
        entry = {"path": "s3a://moved/from/" + quote(name, "/="), "action": "add"}
        (tmp_path / "_spark_metadata" / log).write_text(f"v1\n{json.dumps(entry)}")
    assert cells(tmp_path / pattern) == {"x": [0, 1], "k": ["a b", "a/b"]}


def test_a_postcode_keeps_its_zero_and_a_packing_list_is_no_table_log(tmp_path):
    (tmp_path / "manifest").mkdir()
    (tmp_path / "manifest/packing-list-2024.txt").write_text("boxes")
    for code in ("02134", "10001"):
        (folder := tmp_path / f"rows/zip={code}").mkdir(parents=True)
        pl.DataFrame({"x": [1]}).write_parquet(folder / "part.parquet")
    with open_table(tmp_path / "rows", Layout()) as source:
        assert [it.columns["zip"][0] for it in source.chunks()] == ["02134", "10001"]

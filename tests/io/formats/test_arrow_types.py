"""Types that Arrow has and polars lacks, in each way that they can come."""

import sys
from datetime import UTC, datetime
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from belated.core.errors import InputError
from tests.io.reading import cells, chunks

NOON = datetime(2024, 5, 6, 12, tzinfo=UTC)
NEPAL = pa.array([NOON, None], pa.timestamp("ms", "+05:45"))
WIDE = pa.array([Decimal("0.3"), None], pa.decimal256(60, 30))
COLUMNS = {
    "offset": (NEPAL, NOON),
    "negative offset": (NEPAL.cast(pa.timestamp("ns", "-03:30")), NOON),
    "coded offset": (NEPAL.dictionary_encode(), NOON),
    "wide decimal": (WIDE, 0.3),
    "narrow decimal256": (WIDE.cast(pa.decimal256(9, 1)), Decimal("0.3")),
    "struct": (pa.StructArray.from_arrays([WIDE], ["a"], mask=WIDE.is_null()), {"a": 0.3}),
}


@pytest.mark.parametrize("way", ["table", "stream", "pandas", "parquet"])
@pytest.mark.parametrize("kind", COLUMNS)
def test_their_values_are_read(tmp_path, capfd, kind, way):
    column, value = COLUMNS[kind]
    table = pa.table({"x": column})
    pq.write_table(table, tmp_path / "x")
    sources = {"table": table, "stream": table.to_reader(), "parquet": tmp_path / "x"}
    source = table.to_pandas(types_mapper=pd.ArrowDtype) if way == "pandas" else sources[way]
    assert cells(source, 2) == {"x": [value, None]}
    assert not capfd.readouterr().err


def test_pandas_own_offsets_and_decimals_are_read():
    at = pd.to_datetime(["2024-05-06 17:30+05:30"])
    frame = pd.DataFrame({"at": at, "x": [Decimal("1." + "0" * 50)]})
    assert cells(frame) == {"at": [NOON], "x": [1.0]}


def test_a_column_of_any_other_type_spoils_only_itself():
    columns = {
        "runs": pa.RunEndEncodedArray.from_arrays([2], ["a"]),
        "flag": pa.array([1, 0], pa.bool8()),
        "span": pa.array([(1, 2, 3), None], pa.month_day_nano_interval()),
        "view": pa.array([[1], []], pa.list_view(pa.int8())),
        "union": pa.UnionArray.from_sparse(pa.array([0, 0], pa.int8()), [pa.array([1, 2])]),
    }
    read = cells(pa.table(columns))
    assert (read["runs"], read["flag"]) == (["a", "a"], [1, 0])


def test_rows_read_by_arrow_keep_their_numbers_and_the_lack_of_it_is_named(tmp_path, monkeypatch):
    pq.write_table(pa.table({"x": WIDE}), tmp_path / "x")
    assert "row 1 (counting" in chunks(tmp_path / "x", 2)[1].place("x", 0)
    monkeypatch.setitem(sys.modules, "pyarrow.parquet", None)
    with pytest.raises(InputError, match="pip install pyarrow"):
        cells(tmp_path / "x")


@pytest.mark.parametrize("is_int96", [False, True])
def test_only_int96_times_are_utc_and_they_reach_any_year(tmp_path, is_int96):
    years = [1, 2024, 9999] if is_int96 else [2024]
    times = pa.array([datetime(year, 1, 2) for year in years])
    table = pa.table(dict.fromkeys("ab", times if is_int96 else times.cast("timestamp[ns]")))
    options = {"use_deprecated_int96_timestamps": is_int96, "store_schema": False}
    pq.write_table(table, tmp_path / "x", **options)
    expected = [datetime(year, 1, 2, tzinfo=UTC if is_int96 else None) for year in years]
    assert cells(tmp_path / "x") == {"a": expected, "b": expected}

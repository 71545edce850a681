"""The batch forms equal the single calls."""

import subprocess
import sys
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest

import belated
from belated.core.errors import InputError

FEATURES = ["x", "small", "price", "code", "flag"]
START = datetime(2024, 1, 1)


def rows(time, count=120):
    """With repeated ids, gaps, and text that a file reader would tidy."""
    rng = np.random.default_rng(0)
    return pl.DataFrame(
        {
            "id": rng.integers(0, 100, count),
            "at": [time(n) for n in range(count)],
            "w": [None if n % 7 == 0 else n % 4 * 0.5 for n in range(count)],
            "x": [None if n % 9 == 0 else x for n, x in enumerate(rng.normal(size=count))],
            "small": rng.normal(size=count).astype(np.float32),
            "price": [Decimal(int(n)) / 100 for n in rng.integers(0, 9999, count)],
            "code": rng.choice(["7", "NA", " a", "a"], count),
            "flag": rng.random(count) < 0.5,
            "label": rng.choice(["yes", "Yes ", "no"], count),
        }
    )


def lines(answers, classes):
    return [(it.label, *(it.proba.get(label, 0) for label in sorted(classes))) for it in answers]


@pytest.mark.parametrize(
    ("convert", "time"),
    [
        (pl.DataFrame.clone, lambda n: None),
        (pl.DataFrame.lazy, lambda n: n / 3),
        (pl.DataFrame.to_pandas, lambda n: START.replace(tzinfo=UTC) + timedelta(seconds=n / 7)),
        (pl.DataFrame.to_arrow, lambda n: START + timedelta(minutes=n)),
        (pl.DataFrame.clone, lambda n: date(2024, 1, 1) + timedelta(n)),
    ],
)
def test_batches_equal_single_calls(convert, time):
    many, single = (belated.Model("dogd", timeout=90) for _ in range(2))
    for part in rows(time).iter_slices(40):
        frame = many.observe_many(convert(part.drop("label")), time="at", weight="w")
        answers = [
            single.observe(row["id"], {k: row[k] for k in FEATURES}, row["at"], weight=row["w"])
            for row in part.to_dicts()
        ]
        assert frame.columns == ["id", "prediction", *(f"p_{c}" for c in sorted(single.classes))]
        assert frame["id"].equals(part["id"])
        assert frame.drop("id").rows() == lines(answers, single.classes)
        many.label_many(convert(part[5:]), time="at")
        for row in part[5:].to_dicts():
            single.label(row["id"], row["label"], row["at"])
    assert len(many.classes) == 3
    assert many.stats() == single.stats()
    queries = rows(time).select(FEATURES)
    answers = map(single.predict, queries.to_dicts())
    assert many.predict_many(convert(queries)).rows() == lines(answers, single.classes)
    assert many.stats() == single.stats()


def test_mixed_python_objects_keep_their_types():
    many, single = belated.Model("dogd"), belated.Model("dogd")
    table = pd.DataFrame({"id": [7, "7", 2**70], "x": [1.5, "1.5", None], "label": [0, 1, 0]})
    many.observe_many(table[["id", "x"]])
    many.label_many(table)
    for id, x, _ in table.itertuples(index=False):
        single.observe(id, {"x": x})
    for id, _, label in table.itertuples(index=False):
        single.label(id, label)
    assert many.stats()["completed"] == 3
    assert many.stats() == single.stats()
    assert many.predict({"x": "1.5"}) == single.predict({"x": "1.5"})


@pytest.mark.parametrize(
    ("method", "columns", "options", "message"),
    [
        ("observe_many", {"id": [2, None]}, {}, "row 1.*column 'id'"),
        ("observe_many", {"id": [2.0, 3.5]}, {}, "not an exact whole"),
        ("observe_many", {"key": [2, 3]}, {}, "no column 'id'"),
        ("observe_many", {"id": [2, 3], "x": [None, [1]]}, {}, "row 1.*is a list"),
        ("observe_many", {"id": [2, 3], "w": [1, -1]}, {"weight": "w"}, "row 1.*not a weight"),
        ("observe_many", {"id": [2, 3], "t": [None, 1]}, {"time": "t"}, "row 1.*only some"),
        ("observe_many", {"id": [2, 3], "t": [0, 1]}, {"time": "t"}, "first event fixes"),
        ("label_many", {"id": [1, 2], "label": ["b", None]}, {}, "row 1.*missing"),
        ("label_many", {"id": [1, 2], "label": [0, 1]}, {}, "label type"),
        ("label_many", {"id": range(1100), "label": [*map(str, range(1100))]}, {}, "limit"),
    ],
)
def test_bad_input_changes_nothing(method, columns, options, message):
    model = belated.Model("dogd")
    model.observe(1, {"x": 1})
    model.label(0, "a")
    before = model.__getstate__()
    with pytest.raises(InputError, match=message):
        getattr(model, method)(pl.DataFrame(columns), **options)
    assert model.__getstate__() == before


def test_no_rows_and_no_table():
    model = belated.Model("dogd")
    assert model.observe_many(pl.DataFrame({"id": [1]}).clear()).columns == ["id", "prediction"]
    with pytest.raises(InputError, match=r"belated\.replay"):
        model.observe_many("rows.csv")


def test_single_calls_do_not_import_polars():
    code = "import sys, belated; belated.Model; assert 'polars' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)

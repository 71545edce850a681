import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import belated
from benchmarks.spark.reference import numbered_flights
from benchmarks.spark.sessions import compiled_by_executors, open_session


@pytest.fixture(scope="session", autouse=True)
def quick_java():
    """These runs are too short to repay the JVM's optimising compiler or its default collector."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JAVA_TOOL_OPTIONS", "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC")
        yield


@pytest.fixture(scope="session")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("spark")


@pytest.fixture(scope="session")
def spark(scratch):
    settings = {
        "spark.driver.memory": "600m",
        "spark.sql.session.timeZone": "America/New_York",  # its clock changes must not matter
        "spark.sql.execution.arrow.maxRecordsPerBatch": "700",  # so that keys span batches
    }
    session = open_session("local[2]", scratch, settings)
    root = Path(belated.__file__).parents[1]
    session.sparkContext.addPyFile(shutil.make_archive(scratch / "belated", "zip", root, "belated"))
    yield session
    session.stop()


@pytest.fixture(autouse=True)
def executors_compile_nothing(scratch):
    yield
    assert compiled_by_executors(scratch) == []


@pytest.fixture(scope="session")
def flights():
    """The eight days around 10 March, when New York's clocks went forward."""
    return numbered_flights().slice(56_000, 7_000)


@pytest.fixture
def frame(spark, tmp_path):
    """A polars table as a Spark one, in another order."""
    names = (tmp_path / f"table-{n}.parquet" for n in range(100))

    def frame(table):
        path = next(names)
        table.sample(fraction=1, shuffle=True, seed=0).write_parquet(path)
        return spark.read.parquet(str(path))

    return frame


@pytest.fixture
def shops():
    """Three shops with many ties in time. Only the last has a third class."""
    random, rows = np.random.default_rng(0), 900
    shop, size = random.choice(["a", "b", "../c"], rows), random.normal(size=rows)
    label = np.where(size + random.normal(size=rows) > 1, "fraud", "ok")
    label = np.where((shop == "../c") & (size < -1), "refund", label)
    times = random.integers(1000, 1100, rows)
    table = {
        "shop": shop,
        "id": np.arange(rows),
        "size": size,
        "country": random.choice(["DE", "de", ""], rows),
        "event_time": times,
        "label_time": times + random.integers(-1, 12, rows),
        "label": label,
    }
    return pl.DataFrame(table).with_columns(
        pl.when(pl.col("id") % step > 0).then(name).alias(name)
        for step, name in ((7, "size"), (11, "country"), (13, "label"), (17, "label_time"))
    )

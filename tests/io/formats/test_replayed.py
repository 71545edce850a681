"""One table, saved in many ways, gives one replay."""

import gzip

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import belated


@pytest.fixture(scope="module")
def frame():
    random = np.random.default_rng(0)
    x = random.normal(size=(200, 2)).round(4)
    x[1:, 0] *= random.random(199) < 0.5
    return pl.DataFrame({"label": (x.sum(1) > 0).astype(int), "1": x[:, 0], "2": x[:, 1]})


def predictions(source, **options):
    return belated.replay(source, label="label", learner="dogd", delay=5, **options).predictions


def sparse(frame, pair, line):
    rows = frame.rows()
    pairs = [[pair.format(at, x) for at, x in enumerate(row) if at and x] for row in rows]
    return "".join(line(row[0], its) + "\n" for row, its in zip(rows, pairs, strict=True))


def test_every_format_gives_the_same_predictions(frame, write, tmp_path):
    frame.write_parquet(tmp_path / "parquet")
    frame.write_excel(tmp_path / "book.xlsx", position="B3")
    arff = "".join(f"@attribute {name} numeric\n" for name in frame.columns) + "@data\n"
    arff += sparse(frame, "{} {}", lambda label, pairs: f"{{0 {label},{','.join(pairs)}}}")
    libsvm = sparse(frame, "{}:{}", lambda label, pairs: f"{label} {' '.join(pairs)}")
    for source in (
        tmp_path / "parquet",
        tmp_path / "book.xlsx",
        write(frame.write_csv(), "csv"),
        write(frame.write_ndjson(), "lines"),
        write(frame.write_json(), "array"),
        write(arff, "arff"),
        write(gzip.compress(libsvm.encode()), "libsvm"),
    ):
        assert_frame_equal(predictions(source), predictions(frame))


def test_the_spelling_of_names_changes_no_prediction(frame, write, tmp_path):
    frame = frame.rename({"1": "net amount", "2": "age"})
    write(frame[:90].rename(str.upper).write_csv(), "part-9")
    write(frame[90:].rename({"net amount": " Net  amount"})[:, ::-1].write_csv(), "part-10")
    assert_frame_equal(predictions(tmp_path / "part-*"), predictions(frame), check_exact=True)


def test_a_resumed_model_keeps_its_own_spelling(frame, write, tmp_path):
    frame = frame.rename({"1": "Amount"})
    predictions(frame[:90], save=tmp_path / "model")
    later = write(frame[90:].rename(str.upper).write_csv())
    assert_frame_equal(
        predictions(later, resume=tmp_path / "model"),
        predictions(frame[90:], resume=tmp_path / "model"),
    )


@pytest.mark.filterwarnings("ignore::belated.InputWarning")
def test_a_rare_high_index_is_learned_by_its_presence(write):
    path = write("".join(f"{n % 2} 1:1 {900_000 + n % 2}:1\n" for n in range(300)))
    metrics = belated.replay(path, label="label", learner="dogd").metrics
    assert metrics["dogd"]["accuracy"] > 0.9

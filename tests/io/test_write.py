import polars as pl
import pytest

from belated.core.errors import ConfigError
from belated.io.write import check_table_output, write_table


def test_text_in_csv_does_not_run_as_a_formula(tmp_path):
    frame = pl.DataFrame({"text": ["=1+1", "@x", " +A1", "-1", "ok"], "number": [-1] * 5})
    write_table(frame, tmp_path / "out.csv")
    written = pl.read_csv(tmp_path / "out.csv")
    assert written["text"].to_list() == ["'=1+1", "'@x", "' +A1", "-1", "ok"]
    assert written["number"].equals(frame["number"])
    assert [path.name for path in tmp_path.iterdir()] == ["out.csv"]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("out.txt", "End it in"),
        ("nowhere/out.csv", "cannot be written"),
        ("folder.csv", "not a file"),
        ("data.csv", "would overwrite"),
        ("link.csv", "would overwrite"),
    ],
)
def test_bad_output_paths_are_refused(write, tmp_path, name, message):
    source = write("a\n")
    (tmp_path / "folder.csv").mkdir()
    (tmp_path / "link.csv").symlink_to(source)
    with pytest.raises(ConfigError, match=message):
        check_table_output(tmp_path / name, "--predictions", [source, None])

"""Times that are empty, or are placeholders."""

from datetime import datetime

import polars as pl
import pytest

import belated
from belated import BelatedError, InputWarning

TIMES = {"event_time": "at", "label_time": "done", "learner": "dogd"}
SPELLINGS = {
    "iso": "2024-06-{day:02} 10:00:00",
    "zoned": "2024-06-{day:02}T10:00:00+02:00",
    "dmy": "{day}/06/2024",
    "compact": "202406{day:02}",
    "seconds": "17180{day:02}000",
    "millis": "17180{day:02}000000",
    "micros": "17180{day:02}000000000",
    "serial": "454{day:02}.25",
}


def log(write, spelling, last):
    """Four rows whose labels come a day later, and two whose label time is `last`."""
    times = [SPELLINGS[spelling].format(day=day) for day in range(13, 19)]
    done = [*times[1:5], last, last]
    rows = (f"{at},{done[n]},{n % 3},{'ab'[n % 2]}\n" for n, at in enumerate(times))
    return write("at,done,x,label\n" + "".join(rows))


def outcome(result):
    stats = result.metrics["dogd"]["stats"]
    return stats["completed"], stats["pending"], stats["clock"]


@pytest.mark.parametrize(
    ("spelling", "placeholder"),
    [
        *(("iso", day) for day in ("9999-12-31 23:59:59.997", "2999-01-01", "2099-12-31")),
        *(("iso", day) for day in ("2038-01-19 03:14:07", "1970-01-01", "1900-01-01")),
        ("zoned", "9999-12-31"),
        ("dmy", "12/31/9999"),
        ("dmy", "01/01/1753"),
        ("compact", "99991231"),
        ("seconds", "0"),
        ("seconds", "253402300799"),
        ("millis", "253402214400000"),
        ("millis", "9223372036854775807"),
        ("micros", "253402300799999999"),
        ("serial", "2958465"),
    ],
)
def test_a_placeholder_is_like_an_empty_time(write, spelling, placeholder):
    expected = outcome(belated.replay(log(write, spelling, ""), **TIMES))
    with pytest.warns(InputWarning, match=r"column 'done': .* placeholder.*: 2\."):
        result = belated.replay(log(write, spelling, placeholder), **TIMES)
    assert outcome(result) == expected
    assert expected[:2] == (4, 2)


def test_a_named_placeholder_needs_no_note_and_a_long_wait_is_no_placeholder(write):
    result = belated.replay(log(write, "iso", "9999-12-31"), missing="9999-12-31", **TIMES)
    assert outcome(result)[:2] == (4, 2)
    assert outcome(belated.replay(log(write, "iso", "2036-01-01"), **TIMES))[:2] == (6, 0)
    rows = pl.DataFrame({"at": [datetime(1930, 1, 1)], "done": [datetime(2020, 1, 1)], "label": 1})
    assert outcome(belated.replay(rows, **TIMES))[:2] == (1, 0)


def test_typed_placeholders_in_a_label_log_go_by_the_rows_times():
    rows = pl.DataFrame({"id": [1, 2, 3], "at": datetime(2024, 1, 1), "x": 1.5})
    done = [datetime(year, 12, 31) for year in (2024, 4712, 9999)]
    labels = pl.DataFrame({"id": [1, 2, 3], "done": done, "label": "a"})
    with pytest.warns(InputWarning, match="placeholder.*: 2"):
        assert outcome(belated.replay(rows, labels=labels, id="id", **TIMES))[:2] == (1, 2)


def test_a_class_that_has_no_times_is_named_and_gives_no_perfect_score():
    is_sale = pl.col("at") % 5 == 0
    rows = pl.DataFrame({"at": range(100)}).with_columns(
        x=1.5, done=pl.when(is_sale).then(pl.col("at") + 2), label=is_sale.cast(pl.Int8)
    )
    with pytest.warns(InputWarning, match="class 0 .* 80 of its 80 .*--timeout.*--default-label 0"):
        assert belated.replay(rows, **TIMES).metrics["dogd"]["log_loss"] is None
    mended = belated.replay(rows, **TIMES, timeout=5, default_label=0)
    assert mended.input["notes"] == []
    assert mended.metrics["dogd"]["log_loss"] > 0.1


@pytest.mark.parametrize("gap", ["", "9999-12-31"])
@pytest.mark.filterwarnings("ignore:.*placeholder")
def test_rows_with_no_event_time_can_be_skipped(write, gap):
    lines = [f"2024-01-{n + 1:02},2024-01-{n + 3:02},{n % 3},{'ab'[n % 2]}\n" for n in range(9)]
    clean = belated.replay(write("at,done,x,label\n" + "".join(lines)), **TIMES)
    lines.insert(4, f"{gap},2024-01-02,1,a\n")
    path = write("at,done,x,label\n" + "".join(lines))
    with pytest.raises(BelatedError, match=r"row 6, .*--skip-untimed"):
        belated.replay(path, **TIMES)
    with pytest.warns(InputWarning, match="1 of 10 rows has no event time"):
        result = belated.replay(path, **TIMES, skip_untimed=True)
    shares = result.predictions["p_a"].to_list()
    assert (shares.pop(4), result.input["skipped_rows"]) == (None, 1)
    assert shares == clean.predictions["p_a"].to_list()
    assert outcome(result) == outcome(clean)

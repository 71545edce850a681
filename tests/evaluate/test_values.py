"""A file in another spelling replays like the clean one, or is refused with the flag to add."""

import re
from datetime import datetime, timedelta
from functools import partial

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import belated
from belated import InputWarning
from belated.core.errors import ConfigError, InputError

pytestmark = pytest.mark.filterwarnings("ignore::belated.InputWarning")
replay = partial(belated.replay, learner="dogd")
TIMES = {"event_time": "seen", "label_time": "known"}
WAITS = {**TIMES, "timeout": "30d", "default_label": "0"}
SEEN, KNOWN = pl.col("seen"), pl.col("known")
BOTH = pl.col("seen", "known")
SERIAL = BOTH.dt.epoch("s") / 86_400 + 25_569


def clean(rows=120):
    rng = np.random.default_rng(0)
    seen = [datetime(2024, 1, 1) + timedelta(hours=19 * n) for n in range(rows)]
    amount = rng.integers(100_000, 300_000, rows) / 100
    return pl.DataFrame(
        {
            "seen": seen,
            "known": [moment + timedelta(hours=int(rng.integers(1, 1100))) for moment in seen],
            "amount": amount,
            "share": rng.integers(0, 1000, rows) / np.float64(1000),
            "label": (amount + rng.normal(0, 400, rows) > 2000).astype(int),
        }
    )


@pytest.fixture
def saved(tmp_path):
    def saved(frame, name="rows.csv", **options):
        frame.write_csv(tmp_path / name, **options)
        return tmp_path / name

    return saved


def assert_same(one, other):
    assert_frame_equal(one.predictions, other.predictions, check_exact=True)
    counts = (
        {**it.metrics["dogd"]["stats"], "time_kind": None, "schema": None} for it in (one, other)
    )
    assert next(counts) == next(counts)


@pytest.mark.parametrize(
    "respelled",
    [
        BOTH.dt.strftime("%d/%m/%Y %H.%M.%S"),
        BOTH.dt.strftime("%m/%d/%y %I:%M %p"),
        BOTH.dt.strftime("%A, %B %-d, %Y %H:%M"),
        BOTH.dt.replace_time_zone("UTC").dt.convert_time_zone("America/Denver").dt.strftime("%+"),
        BOTH.dt.strftime("%Y%m%d%H%M%S"),
        *(BOTH.dt.epoch(unit) for unit in ("s", "ms", "us", "ns")),
        SERIAL,
        KNOWN.dt.epoch("ms"),
        [SEEN.dt.epoch("s"), KNOWN.dt.epoch("ms")],
        SEEN.dt.epoch("s") / 86_400 + 25_569,
        pl.col("amount").map_elements("${:,.2f}".format, pl.String),
        pl.col("share").map_elements("{:.1%}".format, pl.String),
        pl.col("label").cast(pl.Float64),
    ],
    ids=lambda _: "",
)
def test_another_spelling_gives_the_same_result(saved, respelled):
    expected = replay(clean(), **WAITS)
    assert expected.metrics["dogd"]["stats"]["defaulted"] > 10
    assert_same(replay(saved(clean().with_columns(respelled)), **WAITS), expected)


def test_clues_in_the_last_chunk_decide_the_first(saved, shrink):
    frame = clean(60).with_columns(
        pl.Series("seen", [datetime(2024, 1 + n // 12, 1 + n % 12) for n in range(59)] + [None]),
        amount=pl.Series([1000.0 + n for n in range(59)] + [7.5]),
    )
    frame = frame.with_columns(SEEN.fill_null(datetime(2024, 6, 13))).drop("known", "share")
    respelled = frame.with_columns(
        SEEN.dt.strftime("%m/%d/%Y"),
        amount=pl.Series([f"1.{n:03}" for n in range(59)] + ["7,5"]),
    )
    shrink()
    options = {"event_time": "seen", "delay": "3d"}
    assert_same(replay(saved(respelled), **options), replay(frame, **options))


@pytest.mark.parametrize("is_typed", [False, True])
def test_a_date_and_a_time_in_two_columns(saved, is_typed):
    frame = clean().with_columns(Date=SEEN.dt.date(), Time=SEEN.dt.time()).drop("seen")
    source = frame if is_typed else saved(frame, date_format="%d/%m/%Y", time_format="%H.%M.%S")
    assert_same(replay(source, **WAITS | {"event_time": "date+time"}), replay(clean(), **WAITS))
    with pytest.raises(InputError, match="Did you mean 'Time'"):
        replay(source, event_time="Date+Tme")


@pytest.mark.parametrize("first", [0, 30_000, 20_240_101, 1_700_000_000])
def test_counters_stay_plain_numbers(first):
    frame = clean().select("amount", "label", seen=pl.int_range(pl.len()) + first)
    result = replay(frame, event_time="seen", delay=5, timeout=3)
    stats = result.metrics["dogd"]["stats"]
    assert (stats["time_kind"], stats["clock"]) == ("number", first + 124)
    assert result.input["notes"] == []


@pytest.mark.parametrize(
    ("respelled", "options", "remedy"),
    [
        (BOTH.dt.epoch("ms"), {"timeout": 86_400}, {"time_format": "ms"}),
        (KNOWN.dt.replace_time_zone("UTC"), {}, {"time_zone": "UTC"}),
    ],
)
def test_an_ambiguity_that_matters_names_its_flag(saved, respelled, options, remedy):
    path = saved(clean().with_columns(respelled))
    ((flag, value),) = remedy.items()
    with pytest.raises(InputError, match=f"--{flag.replace('_', '-')}( {value}|\\.)"):
        replay(path, **TIMES, **options)
    assert_same(replay(path, **TIMES, **options, **remedy), replay(clean(), **TIMES, **options))


def test_serial_numbers_of_whole_days_could_be_seconds():
    days = clean().with_columns(BOTH.dt.date())
    serials = days.with_columns(SERIAL)
    assert_same(replay(serials, **WAITS), replay(days, **WAITS))
    assert "--time-format" in replay(serials, **WAITS).input["notes"][0]
    with pytest.raises(InputError, match="--time-format s or --time-format serial"):
        replay(serials, **TIMES, timeout="30s")
    short = {**TIMES, "timeout": "30s"}
    assert_same(replay(serials, **short, time_format="serial"), replay(days, **short))


def test_fractions_tell_serial_numbers_from_seconds():
    assert_same(replay(clean().with_columns(SERIAL), **TIMES), replay(clean(), **TIMES))
    seconds = clean().with_columns(SERIAL.round(3))
    assert replay(seconds, **TIMES).metrics["dogd"]["stats"]["clock"] == seconds["known"].max()


def test_milliseconds_can_be_kept_as_they_are():
    frame = clean().with_columns(BOTH.dt.epoch("ms"))
    model = replay(frame, **TIMES, time_format="plain", timeout=10**9).models["dogd"]
    assert model.stats()["clock"] == frame["known"].max()
    assert replay(frame, **TIMES, resume=model).metrics["dogd"]["stats"]["time_kind"] == "number"


def test_a_resumed_run_may_spell_times_and_names_another_way(saved):
    model = replay(clean()[:60], **WAITS).models["dogd"]
    expected = replay(clean()[60:], **TIMES, resume=model)
    for respelled in (SERIAL, BOTH.dt.epoch("s"), BOTH.dt.epoch("ms")):
        path = saved(clean()[60:].with_columns(respelled).rename({"amount": "AMOUNT"}))
        assert_same(replay(path, **TIMES, resume=model), expected)


def test_a_column_that_is_empty_for_its_first_100_000_rows(saved):
    late = [None] * 100_000 + [0.5, 1.5] * 50
    frame = pl.DataFrame({"x": 1, "late": late, "label": [0, 1] * 50_050})
    assert_same(replay(saved(frame, separator=";", decimal_comma=True)), replay(frame))


def test_a_stray_word_changes_no_other_cell_and_is_told(saved):
    frame = clean().drop("seen", "known")
    stray = frame.with_columns(frame["share"].cast(pl.String).scatter(100, "broken"))
    with pytest.warns(InputWarning, match=r"row 102, column 'share': 'broken'.*119 of .* 120"):
        result = replay(saved(stray))
    assert_frame_equal(result.predictions[:100], replay(frame).predictions[:100])
    gap = frame.with_columns(frame["share"].scatter(100, None))
    assert_same(replay(saved(stray), missing="broken"), replay(gap))
    with pytest.raises(InputError, match="no column 'shar' for --missing"):
        replay(saved(stray), missing="shar=broken")


def test_categories_that_differ_only_in_spelling_are_told(write):
    notes = replay(write("city,grade,label\nOslo,a,0\nRome,A,0\nOSLO.,a,1\n")).input["notes"]
    assert len(notes) == 1
    assert "'Oslo' and 'OSLO.' are two categories" in notes[0]


@pytest.mark.parametrize(
    ("respelled", "words"),
    [
        (pl.col("amount").cast(pl.String), "numbers as strings"),
        (pl.col("label").replace_strict({0: "Yes", 1: "Yes "}), "are two classes"),
        (KNOWN.dt.replace(year=2023, day=1), "120 of 120 rows have a label time before"),
    ],
    ids=lambda _: "",
)
def test_a_likely_slip_in_a_frame_is_told(respelled, words):
    (note,) = replay(clean().with_columns(respelled), **TIMES).input["notes"]
    assert words in note


def test_a_mistyped_default_label_is_told(write):
    both, one = (write(f"x,label\n1,fraud\n2,{it}\n", f"{it}1.csv") for it in ("ok", ""))
    (note,) = replay(both, timeout=5, default_label="okay").input["notes"]
    assert "Did you mean 'ok'" in note
    assert not replay(one, timeout=5, default_label="no fraud").input["notes"]


def test_an_empty_file_among_others_is_passed_over(write):
    write("", "day-1.csv")
    pattern = write("x,label\n1,a\n", "day-2.csv").with_name("day-*.csv")
    with pytest.warns(InputWarning, match=r"day-1\.csv: it is empty"):
        assert replay(pattern).rows == 1


def test_a_row_that_is_left_out_is_told_once_and_kept_in_the_notes(write):
    with pytest.warns(InputWarning) as warned:
        (note,) = replay(write("x,label\n1,a\n2,b\nSource: x,\n")).input["notes"]
    assert [str(its.message) for its in warned] == [note]


def test_a_report_takes_seconds_since_1970_for_times(tmp_path):
    times = clean().with_columns(BOTH.dt.epoch("s"))
    for shift, has_units in ((0, False), (1_700_000_000, True)):
        replay(times.with_columns(BOTH - shift), **TIMES, report=tmp_path / "report.html")
        text = (tmp_path / "report.html").read_text()
        assert bool(re.search(r"within [\d,]+ time units", text)) == has_units


def test_numbers_with_a_unit_are_told_but_seats_are_not(write):
    rows = "".join(f"{n}.5 kg,{n}{'ABC'[n % 3]},{n % 2}\n" for n in range(90))
    (note,) = replay(write(f"mass,seat,label\n{rows}")).input["notes"]
    assert "'mass' holds numbers with the unit 'kg'" in note


def test_mixed_units_are_refused_and_times_of_day_are_seconds(write):
    with pytest.raises(InputError, match="others like milliseconds"):
        replay(write("t,label\n1700000000,a\n1700000001000,b\n"), event_time="t")
    result = replay(write("t,label\n18:00,a\n19:00,b\n"), event_time="t", timeout="1d")
    assert result.metrics["dogd"]["stats"]["clock"] == 19 * 3600


def test_duplicates_and_strays_are_counted_and_told(write, shrink):
    rows = write("id,x\n" + "".join(f"{n % 150:04},{n}\n" for n in range(200)))
    labels = pl.DataFrame({"id": [*range(100, 170), 100, 169], "label": [0, 1] * 36})
    shrink()
    with pytest.warns(InputWarning) as told:
        found = replay(rows, labels=labels, id="id").input
    counts = [found[key] for key in ("duplicate_ids", "duplicate_labels", "labels_without_row")]
    assert counts == [50, 2, 21]
    assert [str(warning.message) for warning in told] == found["notes"]
    for words in ("50 of 200 rows", "2 of 72 labels", "21 of 72 labels", "leading zeros"):
        assert sum(words in note for note in found["notes"]) == 1
    assert replay(rows, label="x", id="id").input["duplicate_ids"] == 50


def test_weights_are_those_of_single_calls_and_no_feature(saved):
    frame = clean().select("amount", "label", w=pl.int_range(pl.len()) % 4 / 2)
    model = belated.Model("dogd")
    for id, (amount, label, weight) in enumerate(frame.rows()):
        model.observe(id, {"amount": amount}, weight=weight)
        model.label(id, label)
    result = replay(saved(frame, separator=";", decimal_comma=True), weight="W")
    assert result.models["dogd"].stats() | {"schema": None} == model.stats()
    assert result.metrics["dogd"]["log_loss"] != replay(frame.drop("w")).metrics["dogd"]["log_loss"]


@pytest.mark.parametrize("cell", ["-1", "heavy", "", "inf", "NaN", "1e99"])
def test_a_bad_weight_names_its_row(write, cell):
    with pytest.raises(InputError, match=r"row 3, column 'w': .*weight"):
        replay(write(f"w,label\n1,a\n{cell},b\n"), weight="w")


def test_other_libraries_classifiers_are_named_numbered_and_not_saved(tmp_path):
    from river import linear_model, preprocessing

    def pipeline():
        return preprocessing.StandardScaler() | linear_model.LogisticRegression()

    frame, name = clean().drop("seen", "known"), "StandardScaler | LogisticRegression"
    assert list(replay(frame, learner=pipeline()).metrics) == [name]
    assert list(replay(frame, learner=[pipeline(), pipeline()]).metrics) == [name, f"{name} #2"]
    with pytest.raises(ConfigError, match="cannot be saved"):
        replay(tmp_path / "absent.csv", learner=pipeline(), save=tmp_path / "m")

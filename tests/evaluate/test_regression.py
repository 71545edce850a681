"""Replays of a regression, and the amounts that files and tables hold."""

import json
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from typer.testing import CliRunner

import belated
from belated import BelatedError, InputWarning
from belated.cli import app

PLAIN = {"task": "regression", "learner": "dogd"}
TIMED = {"event_time": "seen", "label_time": "known", **PLAIN}
SPELLINGS = {
    ",": {
        **{'"1,234.50"': 1234.5, "$3": 3, "(4.5)": -4.5, "12%": 0.12, "EUR 7": 7, "4-": -4},
        **{" 1e3 ": 1000, '"1,234"': 1234, "-0": 0, "true": 1, "": None, "NaN": None, "n/a": None},
    },
    ";": {"1.234": 1234, "1.234,5 €": 1234.5, "1 000": 1000, "\u22122,5": -2.5, "#DIV/0!": None},
}


@pytest.fixture(scope="module")
def orders():
    """A third of them spend nothing, and a tenth have no label."""
    random, rows = np.random.default_rng(0), 240
    x, seen = random.normal(size=rows), np.arange(rows) * 1.0
    spend = np.round(np.exp(3 + x + random.normal(size=rows)), 2) * (random.random(rows) > 0.33)
    known = seen + random.uniform(0.1, 20, rows)
    frame = pl.DataFrame({"id": range(rows), "seen": seen, "known": known, "x": x, "label": spend})
    return frame.with_columns(pl.when(pl.col("id") % 10 > 0).then(pl.col("known", "label")))


def written(folder, cells, separator=","):
    lines = [f"x{separator}label", *(f"{at}{separator}{cell}" for at, cell in enumerate(cells))]
    (folder / "amounts.csv").write_text("\n".join(lines))
    return folder / "amounts.csv"


@pytest.mark.filterwarnings("error::belated.InputWarning")
def test_a_replay_gives_what_single_calls_give(orders):
    log = orders.with_columns(
        weight=1.0 + pl.col("id") % 3,
        lost=pl.when(pl.col("id") % 7 == 0).then(pl.col("seen") + 4.5),
    )
    asked = {"task": "regression", "timeout": 15, "quantiles": [0.2, 0.8]}
    options = TIMED | asked | {"learner": ["dogd", "auto"], "default_label": "1.5"}
    lines = belated.replay(log, id="id", weight="weight", censor_time="lost", **options).predictions
    assert lines.columns == ["row", "learner", "label", "value", "q_0.2", "q_0.8", "id"]
    parts = ("seen", "known", "lost")
    events = [
        (it[part], part, it) for it in log.to_dicts() for part in parts if it[part] is not None
    ]
    for learner in options["learner"]:
        model, answers = belated.Model(learner, default_label=1.5, **asked), []
        for time, part, row in sorted(events, key=lambda it: it[0]):
            if part == "seen":
                it = model.observe(row["id"], {"x": row["x"]}, time, weight=row["weight"])
                answers.append((row["label"], it.value, *map(it.quantiles.get, (0.2, 0.8))))
            elif part == "known":
                model.label(row["id"], row["label"], time)
            else:
                model.censor(row["id"], time)
        assert lines.filter(learner=learner).drop("row", "learner", "id").rows() == answers
        assert (answers[-1][-1] is None) == (learner == "dogd")


@pytest.mark.parametrize("is_large", [False, True])
def test_every_form_of_log_gives_the_same(orders, tmp_path, shrink, is_large):
    log = orders.with_columns(lost=pl.when(pl.col("id") % 7 == 0).then(pl.col("seen") + 4.5))
    expected = belated.replay(log, id="id", censor_time="lost", **TIMED).predictions.drop("row")
    log.write_csv(tmp_path / "one.csv")
    log.drop("known", "label").write_csv(tmp_path / "rows.csv")
    log["id", "known", "label"].reverse().write_csv(tmp_path / "labels.csv")
    parts = [
        log.select("id", time="seen", features=pl.struct("x")),
        log.select("id", "label", time="known").drop_nulls(),
        log.select("id", time="lost", censored=True).drop_nulls(),
    ]
    pl.concat(parts, how="diagonal").sort("time").write_ndjson(tmp_path / "events.jsonl")
    if is_large:
        shrink()
    named = {"id": "id", "censor_time": "lost", **TIMED}
    for result in (
        belated.replay(tmp_path / "one.csv", **named),
        belated.replay(tmp_path / "rows.csv", labels=tmp_path / "labels.csv", **named),
        belated.replay(tmp_path / "events.jsonl", **PLAIN),
    ):
        assert_frame_equal(result.predictions.drop("row"), expected, check_exact=True)


def test_the_truth_is_the_last_amount_even_where_features_never_come():
    rows = pl.DataFrame({"id": [1, 2, 3], "seen": [0, 1, 2], "came": [0, None, 2], "x": [1, 2, 3]})
    labels = pl.DataFrame({"id": [1, 1, 2], "known": [4, 3, 5], "label": [12.0, 1e12, 7.5]})
    with pytest.warns(InputWarning, match="correction"):
        result = belated.replay(rows, id="id", labels=labels, feature_time="came", **TIMED)
    assert result.predictions["label"].to_list() == [12.0, 7.5, None]


def test_a_whole_amount_is_retried_in_either_spelling(tmp_path):
    events = [{"features": {"x": 1}}, {"label": 12}, {"label": 13}, {"label": 12.0}]
    (tmp_path / "log.jsonl").write_text("\n".join(json.dumps({"id": 1} | it) for it in events))
    result = belated.replay(tmp_path / "log.jsonl", **PLAIN)
    assert (result.input["retries"], result.predictions["label"][0]) == (1, 13)


def test_a_resumed_model_goes_on_and_keeps_its_default(orders):
    log, options = orders["x", "label"], {"timeout": 5, "default_label": 0, **PLAIN}
    first = belated.replay(log[:100], **options).models["dogd"]
    rest = belated.replay(log[100:], resume=first, default_label="0.0").predictions
    assert rest["value"].equals(belated.replay(log, **options).predictions["value"][100:])
    with pytest.raises(BelatedError, match="--default-label differs"):
        belated.replay(log, resume=first, default_label=1)
    with pytest.raises(BelatedError, match="--default-label is 'none'"):
        belated.replay(log, **options | {"default_label": "none"})


def test_the_commands_save_and_predict(orders, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    orders["x", "label"].write_csv("orders.csv")
    flags = "--task regression --learner dogd --timeout 5 --default-label=-1.5 --save model --json"
    assert CliRunner().invoke(app, f"replay orders.csv {flags}").exit_code == 0
    printed, model = (
        CliRunner().invoke(app, "predict model orders.csv").stdout,
        belated.load("model"),
    )
    assert model.stats()["default_label"] == -1.5
    lines = pl.read_csv(printed.encode()).drop("row")
    assert_frame_equal(lines, model.predict_many(orders[["x"]]), check_dtypes=False)


def test_simulated_delays_tell_zeros_from_other_amounts(orders):
    log = orders["x", "label"]
    result = belated.replay(log, delay="0=never;exp:5", swap="50%:overlap=20", **PLAIN)
    assert result.metrics["dogd"]["stats"]["completed"] == (log["label"] > 0).sum()


@pytest.mark.parametrize("separator", SPELLINGS)
def test_amounts_are_read_as_numbers_are_in_files_and_afterwards(tmp_path, shrink, separator):
    cells, amounts = [*SPELLINGS[separator]] * 9, [*SPELLINGS[separator].values()] * 9
    shrink()
    result = belated.replay(written(tmp_path, cells, separator), **PLAIN)
    assert result.predictions["label"].to_list() == amounts
    result.models["dogd"].save(tmp_path / "model")
    spelled, plain = belated.load(tmp_path / "model"), result.models["dogd"]
    for at, (cell, amount) in enumerate(SPELLINGS[separator].items()):
        if amount is None:
            with pytest.raises(BelatedError, match="missing"):
                spelled.label("gap", cell)
            continue
        for model, label in ((spelled, cell.strip('"')), (plain, amount)):
            model.observe(f"new-{at}", {"x": at})
            model.label(f"new-{at}", label)
        assert spelled.predict({"x": 1}) == plain.predict({"x": 1})


def test_a_late_cell_decides_the_decimal_mark(tmp_path, shrink):
    shrink()
    result = belated.replay(written(tmp_path, ["1.234"] * 200 + ["1.000,5"], "\t"), **PLAIN)
    assert result.predictions["label"].to_list() == [1234] * 200 + [1000.5]


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("pending", "row 3, column 'label': 'pending' is no number.*--missing"),
        ("12 kg", "row 3.*'12 kg' is no number"),
        ("2024-01-31", "row 3.*is no number"),
        ("-inf", "row 3.*'-inf' is not a finite number"),
        ("1e200", "row 3.*is not a finite number within"),
        ('"1,234"', "row 3.*--decimal"),
    ],
)
def test_what_is_no_amount_is_refused_by_row(tmp_path, cell, message):
    with pytest.raises(BelatedError, match=message):
        belated.replay(written(tmp_path, ["1", cell, "2"]), **PLAIN)


def test_the_users_missing_values_are_no_labels_in_the_file_or_later(tmp_path):
    path = written(tmp_path, ["1.5", "-999.0", "pending", "Inf"])
    with pytest.warns(InputWarning, match="--missing leaves 3 of the rows"):
        result = belated.replay(path, missing=[-999, "pending", "inf"], **PLAIN)
    assert result.predictions["label"].to_list() == [1.5, None, None, None]
    with pytest.raises(BelatedError, match="missing"):
        result.models["dogd"].label(1, -999.0)
    with pytest.raises(BelatedError, match=r"row 1 .*missing"):
        result.models["dogd"].label_many(pl.DataFrame({"id": [1, 2], "label": [1, -999]}))


@pytest.mark.parametrize(
    "frame",
    [
        pl.DataFrame({"x": [1, 2, 3], "label": [0.1, np.nan, 3]}),
        pl.DataFrame({"x": [1, 2, 3], "label": [Decimal("0.1"), None, Decimal(3)]}),
        pl.DataFrame({"x": [1, 2, 3], "label": ["10%", "NA", "3"]}),
        pd.DataFrame({"x": [1, 2, 3], "label": [0.1, "n/a", 3]}),
    ],
)
def test_typed_amounts_and_their_gaps(frame):
    assert belated.replay(frame, **PLAIN).predictions["label"].to_list() == [0.1, None, 3]


def test_amounts_that_never_arrive_are_told_of(orders):
    undated = orders.with_columns(known=pl.when(pl.col("label") > 0).then("known"))
    with pytest.warns(InputWarning, match="amounts of 0 have no label time.*--default-label 0"):
        belated.replay(undated, id="id", **TIMED)
    assert not belated.replay(undated, id="id", timeout=30, default_label=0, **TIMED).input["notes"]
    with pytest.warns(InputWarning, match="24 of 240 rows have a label time but no amount"):
        belated.replay(orders.with_columns(known=pl.col("seen") + 3), id="id", **TIMED)


@pytest.mark.filterwarnings("ignore::belated.InputWarning")
def test_features_that_give_the_amount_away_are_leaks(orders):
    noise, amount = np.random.default_rng(1).normal(size=orders.height), pl.col("label")
    copies = {"copy": amount, "cents": -100 * amount, "log": amount.log1p(), "bought": amount > 0}
    log = orders.with_columns(**copies, forecast=amount + noise)
    assert belated.replay(log, **TIMED).input["leaks"] == [*copies]
    two_prices = orders.with_columns(label=np.where(noise > 0, 5, 10)).with_columns(copy=amount)
    assert belated.replay(two_prices, **TIMED).input["leaks"] == ["copy"]


def test_amounts_without_the_flag_are_told_of_it(tmp_path):
    for labels in ([0.5, 1.0], range(2000)):
        with pytest.raises(BelatedError, match="--task regression"):
            belated.replay(pl.DataFrame({"label": labels}), learner="dogd")
    for cells in (range(60), [f"${it}.50" for it in range(60)]):
        with pytest.warns(InputWarning, match="60 different numbers.*--task regression"):
            belated.replay(written(tmp_path, cells), learner="dogd")


@pytest.mark.parametrize("bad", [np.nan, np.inf, None, "12"])
def test_label_many_takes_all_amounts_or_none(orders, bad):
    many, single = belated.Model(**PLAIN), belated.Model(**PLAIN)
    labels = orders.drop_nulls()["id", "label"]
    for model in (many, single):
        model.observe_many(orders["id", "x"])
    with pytest.raises(BelatedError, match=r"row 1 \(counting from 0\), column 'label'"):
        many.label_many(pd.DataFrame({"id": [1, 2], "label": [3.5, bad]}))
    many.label_many(labels)
    for id, amount in labels.rows():
        single.label(id, amount)
    assert_frame_equal(many.predict_many(orders[["x"]]), single.predict_many(orders[["x"]]))
    assert many.stats() == single.stats()

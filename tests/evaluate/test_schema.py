"""What a reader decided goes with the model, and holds wherever values come in."""

import json
import math
from datetime import date
from decimal import Decimal
from functools import partial
from uuid import UUID

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from polars.testing import assert_frame_equal

import belated
from belated import InputWarning
from belated.core.errors import ConfigError, InputError
from belated.evaluate.predict import predict_rows
from belated.io.layout import Layout
from belated.io.values.conventions import Conventions
from tests.live.feeding import open_store, send

pytestmark = pytest.mark.filterwarnings("ignore::belated.InputWarning")
replay = partial(belated.replay, learner="dogd", memory="2MB")
new_model = partial(belated.Model, "dogd", "2MB")
CODES = [4121, 5732, 6011, 7832]
FIRST, SECOND = UUID(int=0xABCDEF << 100 | 1), UUID(int=0xFEDCBA << 100 | 2)


def trained(source, **options):
    return replay(source, **options).models["dogd"]


def csv(write, name="rows.csv", **columns):
    return write(pl.DataFrame(columns).write_csv(), name)


def predicted(model, path, **conventions):
    frames = predict_rows(model, path, Layout(), Conventions(**conventions))
    return pl.concat(frames, how="vertical_relaxed").drop("row", "prediction").rows()


def answer(model, **features):
    return tuple(p for _, p in sorted(model.predict(features).proba.items()))


def shops(rows=200):
    """The two middle codes are bad, which no slope can tell."""
    codes = [CODES[n % 4] for n in range(rows)]
    return pl.DataFrame({"shop": codes, "label": [code in CODES[1:3] for code in codes]})


def test_digits_in_quotes_mean_the_same_live(write):
    rows = [{"id": f"{n}", "size": f"{n % 9}", "label": "ab"[n % 9 > 4]} for n in range(90)]
    rows.append({"id": "500", "size": "8"})
    model = trained(write("\n".join(map(json.dumps, rows)), "rows.jsonl"), id="id")
    assert answer(model, size="8") == answer(model, size=8) != answer(model, size="eight")
    model.label("500", "b")
    assert (model.stats()["completed"], model.stats()["pending"]) == (91, 0)


@pytest.mark.parametrize("pattern", ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d %b %Y", None])
def test_a_date_means_the_same_live(write, pattern):
    days = pl.date_range(date(2021, 1, 1), date(2021, 4, 30), eager=True).shuffle(0)
    frame = pl.DataFrame({"since": days, "label": days > date(2021, 3, 1)})
    model = trained(write(frame.write_csv(date_format=pattern)) if pattern else frame)
    day = date(2021, 4, 3)
    expected = answer(model, since=(day - date(1970, 1, 1)).total_seconds())
    for spelling in (day.strftime(pattern or "%F"), "2021-04-03T00:00:00Z", day):
        assert answer(model, since=spelling) == expected != answer(model)
    assert model.stats()["schema"]["features"]["since"]["type"] == "date"


def test_a_date_of_no_known_order_is_refused_until_a_flag_gives_one(write):
    model = trained(csv(write, since=["2021-01-01", "2021-06-01"] * 9, label=[0, 1] * 9))
    with pytest.raises(InputError, match=r"'since' is '03/04/2021'.*--time-format"):
        model.observe(1, {"since": "03/04/2021"})
    path = csv(write, "new.csv", since=["03/04/2021"], z=[1])
    assert predicted(model, path, time_format="mdy") == [answer(model, since="2021-03-04")]


@pytest.mark.parametrize(
    ("known", "cell", "meant", "neighbours"),
    [
        (["NA", "FR", "BR"], "NA", "NA", ["FR", "3", "Paris"]),
        (["NA", "red", "blue"], "NA", None, ["FR", "BR"]),
        (["2,5", "900,5", "1.800"], "1.234", 1234, ["2.5", "7"]),
        (["2.5", "900.5", "1,800"], "1,234", 1234, ["2,5", "7"]),
        (["13/01/2021", "25/06/2021", "01/12/2021"], "03/04/2021", "2021-04-03", ["04/13/2021"]),
    ],
)
def test_no_answer_depends_on_the_other_rows(write, known, cell, meant, neighbours):
    model = trained(csv(write, x=known * 20, label=[0, 1, 1] * 20))
    expected = answer(model, x=meant)
    assert (expected == answer(model)) is (meant is None)
    for others in ([], *([it] for it in neighbours)):
        assert predicted(model, csv(write, "new.csv", x=[cell, *others], z=1))[0] == expected
    resumed = replay(csv(write, "new.csv", x=[cell], label=0), resume=model)
    assert resumed.predictions.select("p_0", "p_1").row(0) == expected


def test_a_file_in_another_convention_is_told(write):
    model = trained(csv(write, x=["2.5", "900.5"] * 9, label=[0, 1] * 9))
    path = csv(write, "new.csv", x=["2,5", "1.234", "soon"], label=0)
    with pytest.warns(InputWarning) as told:
        assert predicted(model, path)[0] == answer(model, x=2.5)
    assert ["--decimal" in str(it.message) for it in told] == [True, False]
    assert "row 4, column 'x': 'soon' is no number" in str(told[1].message)
    assert predicted(model, path, decimal="comma")[1] == answer(model, x=1234)
    resumed = replay(path, resume=model)
    assert "gives this column a decimal comma" in resumed.input["notes"][-1]
    assert resumed.models["dogd"].stats()["schema"]["features"]["x"]["decimal"] == "comma"


@pytest.mark.parametrize("name", ["new.jsonl", "new.xlsx"])
def test_a_real_number_is_not_read_by_a_saved_decimal_comma(write, tmp_path, name):
    model = trained(csv(write, x=["2,5", "900,5"] * 9, label=[0, 1] * 9))
    path, frame = tmp_path / name, pd.DataFrame({"x": [1.234], "label": 0})
    if name == "new.xlsx":
        frame.to_excel(path, index=False)
    else:
        frame.to_json(path, orient="records", lines=True)
    for read in (lambda: predicted(model, path), lambda: replay(path, resume=model)):
        with pytest.raises(InputError, match=r"'1.234' could have a decimal mark.*--decimal dot"):
            read()
    assert predicted(model, path, decimal="dot") == [answer(model, x=1.234)]


def test_spellings_of_missing_are_kept(write):
    path = csv(write, x=[1, 9, -200] * 9, y=["a", "b", "void"] * 9, label=["u", "v", "tbd"] * 9)
    model = trained(path, missing=["-200", "y=void", "label=tbd"])
    assert answer(model, x=-200, y=" VOID") == answer(model, x="n/a", y="") == answer(model)
    with pytest.raises(InputError, match="label is missing"):
        model.label(1, "TBD")
    before = model.stats()["features"]
    model.observe(1, {"new": -200})
    resumed = trained(path, resume=model)
    assert (resumed.classes, resumed.stats()["features"]) == (["u", "v"], before)


def test_typed_strings_stay_categories_in_a_text_file(write):
    model = trained(shops().cast({"shop": pl.String}))
    expected = answer(model, shop="5732")
    assert expected[1] > 0.8
    path = csv(write, shop=[5732], label=True)
    assert predicted(model, path) == [expected] == [answer(model, shop=5732.0)]
    assert replay(path, resume=model).predictions["p_True"][0] == expected[1]


@pytest.mark.parametrize(
    ("cells", "live", "classes"),
    [
        (["GOOD", "bad", "good"], ["good", " Bad.", "New", "new"], ["GOOD", "bad", "New"]),
        (["1", "0", "1"], ["1", 0.0, True, "no", "2.0"], [1, 0, 2]),
        (["true", "false", "true"], ["TRUE", 0, "1"], [True, False]),
        (["a", "7", "a"], [7, "7.0", "A"], ["a", "7", "A"]),
    ],
)
def test_a_label_in_another_spelling_is_no_new_class(write, cells, live, classes):
    singly, together = (trained(csv(write, x=1, label=cells)) for _ in range(2))
    for id, label in enumerate(live):
        singly.label(id, label)
    together.label_many(pd.DataFrame({"id": range(len(live)), "label": pd.Series(live, dtype="O")}))
    assert repr(singly.classes) == repr(classes)
    assert together.stats() == singly.stats()
    typed = pl.DataFrame({"x": 1, "label": [str(label) for label in live]})
    assert trained(typed, resume=singly).classes == classes


def test_a_model_made_in_python_takes_values_as_they_come():
    model = new_model()
    model.observe("7", {"x": "1", "y": "NA"})
    model.label(7, "OK")
    model.label("7", "ok")
    stats = model.stats()
    assert (stats["schema"], stats["rows"], stats["classes"]) == (None, 2, ["OK", "ok"])
    assert answer(model, x="1") != answer(model, x=1)
    model.observe("8", {"x": "1"})
    model.observe(str(FIRST).upper(), {"x": "1"})
    labels = pl.DataFrame({"id": ["8", str(FIRST).upper()], "label": "ok"})
    resumed = trained(labels.select("id", x=1).clear(), labels=labels, id="id", resume=model)
    assert resumed.stats()["completed"] == 3


@pytest.mark.parametrize(
    ("one", "other"),
    [(7, 7.0), (7, np.float32(7)), (7, Decimal("7.000")), (FIRST, str(FIRST)), (b"\x01z", "017a")],
)
def test_ids_of_any_type_join_in_any_model(one, other):
    singly, together = new_model(), new_model()
    singly.observe(one, {"x": 1})
    singly.label(other, "a")
    rows, labels = pd.DataFrame({"id": [one], "x": 1}), pd.DataFrame({"id": [other], "label": "a"})
    together.observe_many(rows)
    together.label_many(labels)
    for model in (singly, together, trained(rows, labels=labels, id="id")):
        assert model.stats()["completed"] == 1


@pytest.mark.parametrize("id", [7.5, 2.0**60, math.nan, math.inf, Decimal("NaN"), True, None, [7]])
def test_an_inexact_id_is_refused(id):
    with pytest.raises(InputError, match="The id"):
        new_model().observe(id, {})


@pytest.mark.parametrize("id", ["4.611686018427388e+18", "4.6e18", "1e+17", "46116860184273880.0"])
def test_a_rounded_id_is_refused_in_a_file_and_live(write, id):
    with pytest.raises(InputError, match=r"row 3, column 'id'.*rounded"):
        replay(csv(write, id=["12e17", id], label=0), id="id")
    with pytest.raises(InputError, match="rounded"):
        trained(csv(write, id=["12e17"], label=0), id="id").label(id, 0)


@pytest.mark.parametrize(
    "spell", [lambda id: str(id).upper(), lambda id: id.hex, lambda id: id.bytes]
)
def test_a_uuid_is_one_id_however_it_is_written(write, spell):
    rows = csv(write, id=[str(FIRST), str(SECOND)], x=1)
    model = trained(rows, labels=pl.DataFrame({"id": [spell(FIRST)], "label": "a"}), id="id")
    model.censor(spell(SECOND))
    assert [model.stats()[count] for count in ("rows", "completed", "censored")] == [2, 1, 1]


def test_ids_that_lost_their_zeros_get_them_live_too(write):
    rows = csv(write, id=["007", "008", "009", "120"], x=1)
    model = trained(rows, labels=pl.DataFrame({"id": [7], "label": "a"}), id="id")
    model.label(8, "a")
    model.label_many(pl.DataFrame({"id": [9, 120], "label": "a"}))
    assert (model.stats()["rows"], model.stats()["completed"]) == (4, 4)


def test_declared_codes_are_categories_however_they_come(write, tmp_path):
    expected = replay(shops().cast({"shop": pl.String})).predictions
    floats = shops().cast({"shop": pl.Float64})
    for source in (shops(), floats, write(floats.write_csv())):
        result = replay(source, categorical="SHOP")
        assert_frame_equal(result.predictions, expected)
        assert not any("--categorical" in note for note in result.input["notes"])
    made, events, answers = new_model(categorical=["shop"]), [], []
    for id, (shop, label) in enumerate(shops().rows()):
        features = {"shop": [shop, float(shop), str(shop)][id % 3]}
        answers.append(made.observe(id, features).proba.get(True, 0.0))
        made.label(id, label)
        events += [{"id": id, "features": features}, {"id": id, "label": label}]
    assert answers == expected["p_True"].to_list()
    assert made.predict_many(shops(4).drop("label"))["p_True"][1] == answer(made, shop="5732")[1]
    with open_store(tmp_path / "state", stream={"categorical": ["shop"]}, count_rows=True) as store:
        replies = send(store, events, 100)[::2]
    assert [it["proba"].get("true", 0.0) for it in replies] == answers


def test_categorical_is_checked_and_cannot_change(tmp_path):
    with pytest.raises(InputError, match="no column 'shp' for --categorical"):
        replay(shops(), categorical=["shp"])
    with pytest.raises(ConfigError, match="categorical is"):
        new_model(categorical=[3])
    model = trained(shops(), categorical=["shop"], save=tmp_path / "m")
    assert belated.load(tmp_path / "m").stats()["categorical"] == ["shop"]
    replay(shops(), categorical=["shop"], resume=model)
    with pytest.raises(ConfigError, match=r"--categorical differs.*\['shop'\]"):
        replay(shops(), categorical=["other"], resume=model)
    with pytest.raises(ConfigError, match=r"--categorical differs.*\['shop'\]"):
        open_store(tmp_path / "state", models=[tmp_path / "m"], stream={"categorical": ["other"]})


def test_any_categorical_column_is_one():
    expected = replay(shops().cast({"shop": pl.String}))
    frame, table = shops().to_pandas(), shops().to_arrow()
    bins = frame.assign(shop=pd.cut(frame["shop"], [0, 5000, 6000, 7000, 8000]))
    encoded = table.set_column(0, "shop", table["shop"].dictionary_encode())
    stream = pa.RecordBatchReader.from_batches(encoded.schema, encoded.to_batches())
    for source in (
        frame.astype("category"),
        frame.astype({"shop": float}).astype("category"),
        encoded,
        stream,
    ):
        result = replay(source)
        assert_frame_equal(result.predictions, expected.predictions)
        assert answer(result.models["dogd"], shop=5732) == answer(
            expected.models["dogd"], shop="5732"
        )
    assert trained(pa.table(bins)).stats()["features"] == trained(bins).stats()["features"]
    model = trained(bins)
    assert answer(model, shop=bins["shop"][1])[1] == answer(model, shop="(5000, 6000]")[1] > 0.8


@pytest.mark.parametrize(
    ("name", "values", "is_told"),
    [
        ("shop", CODES, True),
        ("customerId", range(1, 201), True),
        ("post_code", [1010, 20095, 80331, 99], True),
        ("paid", range(1, 201), False),
        ("year", range(2001, 2021), False),
        ("price", [199, 250, 499, 995], False),
        ("count", [1, 17, 230, 4000], False),
    ],
)
def test_integers_that_look_like_codes_are_told(name, values, is_told):
    frame = pl.DataFrame({name: np.resize(values, 200), "label": np.arange(200) % 7 > 3})
    assert ["--categorical" in it for it in replay(frame).input["notes"]] == [True] * is_told


def trained_on(codes):
    model = belated.Model("dogd")
    for row in range(300):
        model.observe(f"old {row}", {"mcc": codes[row % 3]})
        model.label(f"old {row}", "fraud" if row % 3 == 0 else "ok")
    return model


def test_what_a_model_knew_as_categories_stays_so_when_a_file_resumes_it(tmp_path):
    model, path = trained_on(["4121", "5732", "7995"]), tmp_path / "rows.csv"
    path.write_text("id,mcc,label\na,5732,ok\nb,4121,fraud\n")
    result = belated.replay(path, id="id", resume=model)
    assert result.predictions["prediction"].to_list() == ["ok", "fraud"]
    assert result.models["dogd"].predict({"mcc": "4121"}).proba["fraud"] > 0.9


def test_a_categorical_of_numbers_means_the_same_in_tables_and_single_calls():
    table = pd.DataFrame({"id": range(300), "mcc": pd.Categorical([4121, 1000, 7995] * 100)})
    model = belated.Model("dogd")
    model.observe_many(table)
    model.label_many(table.assign(label=["fraud", "ok", "ok"] * 100))
    low, middle, high = (model.predict({"mcc": it}).proba["fraud"] for it in (1000, 4121, 7995))
    assert middle > max(low, high) + 0.1
    for its in (model, trained_on([4121, 5732, 7995])):  # which knows it as a number
        assert (
            its.predict_many(table[["mcc"]])["p_fraud"][0]
            == its.predict({"mcc": 4121}).proba["fraud"]
        )


@pytest.mark.parametrize("label", [True, 0, 1.0])
def test_a_label_of_another_type_makes_no_class_of_words(label, tmp_path):
    (path := tmp_path / "rows.csv").write_text("id,x,label\n1,1,ok\n2,2,fraud\n3,1,\n")
    model = belated.replay(path, id="id", learner="dogd").models["dogd"]
    with pytest.raises(InputError):
        model.label(3, label)
    assert model.classes == ["ok", "fraud"]

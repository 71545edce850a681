"""Texts and lists as sets of tags, and numbers that are tags."""

import numpy as np
import polars as pl
import pyarrow as pa
import pytest

import belated
from belated.core.errors import InputError
from belated.core.tags import MARK, MOST_TAGS, tags_of_text
from tests.engine.recorder import recording_model


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Net/MLX5: fix the_crash, fix!", "net mlx5 fix the crash"),
        ("STRASSE Straße ＡＢＣ", "strasse abc"),  # noqa: RUF001
        ("cafe\u0301 café", "café"),
        ("Возврат денег", "возврат денег"),
        ("हिन्दी भाषा", "हिन्दी भाषा"),
        ("退款申请 for 猫", "退款 款申 申请 for 猫"),
        ("ok👍", "ok 👍"),
    ],
)
def test_the_words_of_a_text(text, words):
    assert sorted(tags_of_text(text).each()) == sorted(MARK + word for word in words.split())


@pytest.mark.parametrize("learner", ["auto", "dogd"])
@pytest.mark.parametrize("is_text", [True, False])
def test_one_word_among_many_is_learned(learner, is_text):
    rng = np.random.default_rng(0)
    words = [[f"w{n}" for n in row] for row in rng.integers(60, size=(4000, 6))]
    frame = pl.DataFrame({"x": words, "label": ["w1" in it or "w2" in it for it in words]})
    frame = frame.with_columns(pl.col("x").list.join(" ")) if is_text else frame
    result = belated.replay(frame, learner=learner, delay=20, text="x" if is_text else None)
    late = result.predictions.tail(1000)
    assert (late["prediction"] == late["label"]).mean() > 0.98
    model = result.models[learner]
    assert model.predict({"x": "W7, w1." if is_text else ("w7", "w1")}).label is True


def test_a_set_has_no_order_and_a_later_one_replaces_it():
    model, log = recording_model()
    for tags in (["a", "b", "c"], ("c", "a", "b", "a", None), {"b", "c", "a"}, np.array([*"abc"])):
        model.observe(1, {"tags": tags, "x": 5})
    model.observe(1, {"tags": ["b", "a", "c"]})
    assert (model.stats()["repeats"], model.stats()["merged"]) == (4, 0)
    model.observe(1, {"tags": ["a", "b"]})
    model.observe(2, {"tags": [], "x": 5})
    assert [step.raw for step in log[-2:]] == [[1, 1, 5], [5]]


def test_overlong_ones_are_cut_and_counted():
    model, log = recording_model(text="title")
    many = [f"w{n}" for n in range(200)]
    model.observe(1, {"title": " ".join(many[:MOST_TAGS]), "tags": many[:MOST_TAGS]})
    model.predict({"tags": many})
    assert model.stats()["texts_cut"] == 0
    model.observe(2, {"title": " ".join(many), "tags": many})
    model.observe(3, {"title": "word " * 10**6})
    assert [len(step.raw) for step in log[-2:]] == [2 * MOST_TAGS, 1]
    assert model.stats()["texts_cut"] == 3


@pytest.mark.filterwarnings("ignore::belated.BudgetWarning")
def test_more_tags_than_slots_are_dropped():
    model = belated.Model("dogd", memory="32KB")
    for row in range(30):
        model.observe(row, {"tags": [f"t{row + n}" for n in range(100)], "x": 1.5})
        model.label(row, row % 2)
    assert model.stats()["features_dropped"] > 0
    assert model.stats()["bytes"] <= 32_000


@pytest.mark.parametrize("items", [[1.5, 2.5], ["a", ["b"]], np.zeros((2, 2))])
def test_a_list_of_anything_else_is_refused(items):
    model = belated.Model("dogd")
    with pytest.raises(InputError, match=r"(?s)'x' is a list that holds .* strings"):
        model.observe(1, {"x": items})
    assert model.stats()["rows"] == 0


def test_counts_of_words_are_not_scaled_either():
    (model, log), rng = recording_model(), np.random.default_rng(0)
    model.observe("first", {"x": 0})
    for row in range(600):
        words = np.flatnonzero(rng.random(20) < 0.2)
        model.observe(row, {f"w{n}": int(rng.geometric(0.8)) for n in words})
    assert all(step.values == step.raw for step in log[-20:])


def test_half_a_surrogate_pair_in_a_file_is_the_tag_that_it_is_live(tmp_path):
    (path := tmp_path / "rows.jsonl").write_text('{"tags": ["\\ud83d"], "label": "a"}\n')
    model = belated.replay(path, learner="dogd").models["dogd"]
    model.observe("live", {"tags": ["\ud83d"]})
    assert model.stats()["features"] == 2


def test_arrow_lists_are_tags_or_are_refused():
    model = belated.Model("dogd")
    model.observe_many(pa.table({"id": [1, 2], "x": [["a", "b"], None]}))
    assert model.stats()["features"] == 3
    with pytest.raises(InputError, match="not of strings"):
        model.observe_many(pa.table({"id": [3], "x": [[1.5]]}))


def test_a_number_that_is_1_or_absent_is_not_scaled_away():
    model, log = recording_model()
    for row in range(40):
        model.observe(row, {"always": 1} if row % 4 else {"tag": 1, "always": 1})
    assert [step.values for step in log if step.kind == "OPEN"][-4] == [0, 1]
    model.observe(40, {"tag": 3})
    model.observe(41, {"tag": 0.5})
    assert [step.values for step in log if step.kind == "OPEN"][-2:] == [[3], [0]]

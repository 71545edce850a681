"""Starting from another model's answer."""

import numpy as np
import polars as pl
import pytest

import belated

ROWS, DELAY = 12_000, 1000


def scored(names=(0, 1), missed=1.5):
    """The old model knows a feature that is not in the log, and misses one that is."""
    rng = np.random.default_rng(0)
    hidden, x = rng.normal(size=(2, ROWS))
    is_positive = rng.logistic(size=ROWS) < 2 * hidden + missed * x - 3
    old = 1 / (1 + np.exp(3 - 2 * hidden))
    return pl.DataFrame({"x": x, "old": old, "label": np.take(names, is_positive * 1)})


def losses(frame, positive=1, **options):
    result = belated.replay(frame, delay=DELAY, offset="old", **options)
    ours = result.predictions.sort("row")[f"p_{positive}"].to_numpy()
    truth = (frame["label"] == positive).to_numpy()
    return [-np.log(np.where(truth, p, 1 - p)) for p in (ours, frame["old"].to_numpy())]


@pytest.mark.parametrize("names", [(0, 1), ("ok", "fraud"), ("fine", "stolen")])
def test_day_one_is_the_offset_and_then_its_correction_is_learned(names):
    ours, theirs = losses(scored(names), names[1])
    np.testing.assert_allclose(ours[:DELAY], theirs[:DELAY], atol=1e-5)
    assert ours[ROWS // 2 :].mean() < 0.85 * theirs[ROWS // 2 :].mean()


@pytest.mark.parametrize("default", [0, 1])
def test_it_is_of_the_greater_number_whichever_is_the_default(default):
    model = belated.Model(offset="old", classes=[0, 1], default_label=default, timeout=100)
    assert model.observe(1, {"old": 0.9}).proba[1] == pytest.approx(0.9)


def test_a_perfect_offset_is_not_spoiled_in_any_tenth():
    ours, theirs = (it.reshape(10, -1).mean(1) for it in losses(scored(missed=0.0)))
    assert (ours < 1.01 * theirs).all()


def test_an_offset_for_the_other_word_is_found_out():
    frame = scored(("ok", "fraud"))
    ours, theirs = losses(frame, "fraud", classes=["fraud", "ok"])
    assert ours[ROWS // 2 :].mean() < theirs[ROWS // 2 :].mean()


def test_a_row_without_one_gets_the_models_own_answer():
    frame = scored().with_columns(old=pl.when(pl.int_range(ROWS) % 5 > 0).then("old"))
    model = belated.replay(frame, delay=10, offset="old").models["auto"]
    assert model.predict({"x": 2.0}).proba[1] > 3 * model.predict({"x": -2.0}).proba[1]


def test_an_amount_starts_from_it_too():
    rng = np.random.default_rng(0)
    hidden, x, noise = rng.normal(size=(3, ROWS))
    frame = pl.DataFrame({"x": x, "old": 50 + 10 * hidden})
    frame = frame.with_columns(label=pl.col("old") + 5 * x + 2 * noise)
    result = belated.replay(frame, delay=DELAY, offset="old", task="regression")
    values = result.predictions.sort("row")["value"].to_numpy()
    np.testing.assert_allclose(values[:DELAY], frame["old"][:DELAY])
    assert (values - frame["label"].to_numpy())[ROWS // 2 :].std() < 2.5  # the offset's is 5.4


def test_it_is_saved_and_explained(tmp_path):
    frame, path = scored(), tmp_path / "model.belated"
    whole = belated.replay(frame, offset="old", baseline="old")
    assert whole.decisions["learners"]["auto"]["verdict"] == "better"
    belated.replay(frame[:5000], offset="old", save=path)
    rest = belated.replay(frame[5000:], resume=path).predictions["p_1"]
    assert rest.to_list() == whole.predictions["p_1"][5000:].to_list()
    assert belated.load(path).explain({"x": 0.1, "old": 0.99})[0][0] == "old"


@pytest.mark.parametrize("bad", [87.0, -0.1, "high"])
def test_what_is_no_probability_is_refused_and_changes_nothing(bad):
    model = belated.Model(offset="old", classes=[0, 1])
    with pytest.raises(belated.BelatedError, match=r"offset 'old' .* from 0 to 1"):
        model.observe(1, {"old": bad})
    with pytest.raises(belated.BelatedError, match=r"offset 'old' .* from 0 to 1"):
        model.observe_many(pl.DataFrame({"id": [1], "old": [bad]}))
    assert model.stats()["rows"] == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"offset": "olf"}, "olf"),
        ({"offset": "label"}, "is the label or is ignored"),
        ({"offset": "old", "learner": "dogd"}, "cannot start from an offset"),
        ({"offset": "old", "classes": [0, 1, 2]}, "one of two classes"),
        ({"offset": "old", "categorical": "old"}, "is a number"),
    ],
)
def test_an_offset_that_cannot_be_used_is_refused(options, message):
    with pytest.raises(belated.BelatedError, match=message):
        belated.replay(scored()[:50], **options)

"""The pool learners against the paper's algorithms, and in the cases the paper leaves open."""

import numpy as np
import pytest

import belated
from belated.engine.model import engine_of
from belated.learners import LACH, DEnsemble, LastHint
from belated.learners.delayed.matching import closest_by_creation, closest_pair, distance
from tests.learners.streams import as_array, deliver, log_loss, named, play_rounds, random_stream
from tests.reference.lach import Reference, closest_in_best_pairing
from tests.reference.linear import probabilities

HINTS = {LACH: "lach", LastHint: "last", DEnsemble: "none"}


def stats(model):
    return model.stats()["learner_stats"]


@pytest.mark.parametrize("rows", [1, 6])
@pytest.mark.parametrize(
    ("learner", "options"),
    [
        (LACH, {}),
        (LACH, {"radius": 0.7}),
        (LACH, {"radius": 0.7, "step": "theorem"}),
        (LACH, {"ensemble": False}),
        (LACH, {"sketch": False}),
        (LACH, {"loss_discount": 0.3, "sketch_discount": 0.9}),
        (LACH, {"pool": 3}),
        (LACH, {"new": "copy"}),
        (LACH, {"iterations": 3}),
        (LACH, {"iterations": 3, "hint_iterations": 1}),
        (LACH, {"hint_iterations": 3}),
        (LACH, {"pseudo_label": "vote"}),
        (LACH, {"pseudo_label": "vote", "radius": 0.7, "loss": "square", "step": 0.02}),
        (LACH, {"loss": "hinge"}),
        (LACH, {"loss": "square", "step": 0.02}),
        (LastHint, {"radius": 0.7}),
        (DEnsemble, {}),
        (DEnsemble, {"pool": 2, "iterations": 2}),
    ],
    ids=lambda value: getattr(value, "name", None) or str(value),
)
def test_each_round_plays_the_weights_of_the_paper(learner, options, rows):
    options = {"step": 0.2, "pool": 50} | options
    for seed in range(3):
        stream, reference = (
            random_stream(seed, rows=rows),
            Reference(hint=HINTS[learner], **options),
        )
        model = belated.Model(learner(round=rows, scaled=False, salvage=False, **options))
        weights = reference.run(stream)
        expected = [
            probabilities(*pair, reference.loss) for pair in zip(weights, stream.x, strict=True)
        ]
        np.testing.assert_allclose(play_rounds(model, stream)[2:], expected[2:], atol=1e-6)
        assert stats(model)["hint_error"] == pytest.approx(reference.hint_error, rel=1e-6)
        assert stats(model)["pool_size"] == len(reference.models)


def test_a_round_of_one_row_is_answered_by_the_weights_it_plays():
    stream, model = random_stream(0), belated.Model("lach:step=0.2,scaled=off,pool=50")
    for t, w in enumerate(Reference(step=0.2).run(stream)):
        for row, x, y in stream.events(t):
            answer = model.label(row, y) if x is None else model.observe(row, named(x))
        if x is not None:
            np.testing.assert_allclose(as_array(answer, 3), probabilities(w, x), atol=1e-6)


def test_with_no_hints_lach_is_densemble():
    stream = random_stream(1, rounds=200, longest=20)
    plain, hinted, bold = (
        play_rounds(belated.Model(learner), stream)
        for learner in ("lach:ensemble=off,sketch=off", "lach", "densemble")
    )
    np.testing.assert_array_equal(plain, bold)
    assert np.abs(hinted - bold).max() > 0.01


@pytest.mark.parametrize(("rows", "helps"), [(1, False), (4, True)])
def test_a_sketch_reaches_only_the_later_rows_of_its_own_round(rows, helps):
    """Every fourth row is a bare label, of the class that the next three rows have."""

    def answers(sketch):
        model = belated.Model(LACH(round=rows, step=0.5, ensemble=False, sketch=sketch))
        for row, y in enumerate(np.random.default_rng(0).integers(2, size=50).repeat(4).tolist()):
            if row % 4:
                yield model.observe(row, {"constant": "a"}).proba.get(y, 0.0)
            model.label(row, y)

    hinted, plain = list(answers(True)), list(answers(False))
    assert np.mean(hinted) > np.mean(plain) + 0.03 if helps else hinted == plain


@pytest.mark.parametrize(
    "options", ["", ":policy=matching", ":policy=matching,match_by=creation", ":round=8"]
)
def test_labels_that_outlast_the_pool_are_still_learned(options):
    stream = random_stream(2, rounds=700, late_features=0)
    stream.delays[:] = 100
    model = belated.Model(f"lach{options}")
    assert log_loss(play_rounds(model, stream)[400:], stream.y[400:]) < 0.6
    assert stats(model)["pool_size"] == 8
    assert stats(model)["labels_lost"] == 0


def test_without_salvage_they_are_lost_and_counted():
    stream = random_stream(2, late_features=0)
    stream.delays[:] = 10
    model = belated.Model("lach:pool=4,salvage=off")
    np.testing.assert_allclose(play_rounds(model, stream)[3:], 1 / 3)
    assert stats(model)["labels_lost"] == model.stats()["completed"] == 49
    assert stats(model)["rounds_abandoned"] == 60 - 4


@pytest.mark.parametrize("timeout", [None, 4])
def test_a_row_that_never_reports_neither_pins_its_model_nor_wastes_its_round(timeout):
    model = belated.Model("densemble:round=4,pool=3,salvage=off", timeout=timeout)
    for row in range(400):
        model.observe(row, {"side": "ab"[row % 2]})
        if row % 4:
            model.label(row, row % 2)
    assert model.predict({"side": "b"}).proba[1] > 0.9
    assert stats(model)["rounds_abandoned"] == (0 if timeout else 97)


def test_matching_distance_is_that_of_the_papers_figure():
    assert distance(np.array([2, 5, 9]), np.array([1, 3, 6, 8])) == 1
    histories = np.array([[40, 30, 20, -1], [9, 5, 2, -1], [50, -1, -1, -1], [8, 6, 3, 1]])
    assert closest_pair(histories) == (1, 3)


@pytest.mark.parametrize("models", range(2, 7))
def test_matching_by_creation_finds_the_closest_pair_of_the_best_pairing(models):
    for seed in range(10):
        created = np.random.default_rng(seed).choice(20, models, replace=False)
        assert closest_by_creation(created) == closest_in_best_pairing(created)


@pytest.mark.parametrize(
    ("options", "remedy"),
    [("match_by=creation", "policy=matching"), ("hint_iterations=0", "'same' or a whole number")],
)
def test_options_that_could_not_work_are_refused(options, remedy):
    with pytest.raises(belated.BelatedError, match=remedy):
        belated.Model(f"lach:{options}")


@pytest.mark.parametrize("pool", [4, 5])
def test_matching_by_creation_plays_the_weights_of_the_papers_text(pool):
    stream, servers, answers = random_stream(4, rounds=80, rows=3, longest=10), [], []
    options = {"policy": "matching", "match_by": "creation", "scaled": False, "salvage": False}
    model = belated.Model(LACH(round=3, step=0.2, pool=pool, **options))
    for t in range(stream.rounds):
        deliver(model, stream, t)
        servers.append(engine_of(model).pipeline.learner.pool.current)
        answers.append(as_array(model.predict(named(stream.x[t, 0])), 3))
    weights = Reference(step=0.2, pool=pool, dropped=servers).run(stream)
    expected = [probabilities(w, x[0]) for w, x in zip(weights, stream.x, strict=True)]
    np.testing.assert_allclose(answers, expected, atol=1e-6)
    assert stats(model)["rounds_abandoned"] > 10


def test_matching_lets_some_rounds_outlast_a_delay_that_defeats_oldest_dropping():
    stream = random_stream(3, rounds=400, late_features=0)
    stream.delays[:] = 8
    oldest, matching = (
        log_loss(
            play_rounds(belated.Model(f"lach:pool=6,salvage=off,policy={policy}"), stream)[200:],
            stream.y[200:],
        )
        for policy in ("oldest", "matching")
    )
    assert oldest == pytest.approx(np.log(3))
    assert matching < 0.8


def test_a_small_budget_shrinks_the_pool():
    model = belated.Model("lach:pool=64", memory="64KB")
    for row in range(300):
        model.observe(row, {"side": "ab"[row % 2], "noise": row % 7})
        model.label(row, row % 2)
    assert 1 < stats(model)["pool_limit"] < 10
    assert model.predict({"side": "b", "noise": 3}).label == 1

"""The parts of `auto`'s regression against their NumPy twins."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import belated
from belated.core.steps import AMOUNT, StepBatch
from belated.engine.model import engine_of
from belated.learners.auto import loss
from belated.learners.auto.amounts import answers, errors, selection, slopes, tail, warp
from belated.learners.auto.delay.estimator import DelayEstimator
from belated.learners.auto.experts.trees import Trees
from belated.learners.auto.features.dense_columns import DenseColumns
from belated.learners.auto.features.quantiles import sortable_bits
from belated.learners.auto.mixing import mixer
from belated.learners.auto.workspace import LOCATION, SCALE, SKIP, Workspace
from tests.reference.auto import amounts as twin

LEVELS = np.array([0.05, 0.3, 0.5, 0.7, 0.95])


def gradient_of(location, log_scale, before, after):
    work, found = Workspace(), np.zeros(4, np.float32)
    work.has_amounts, work.classes = True, 1
    logits = np.array([0, 0, location, log_scale], np.float32)
    loss.loss_gradient(work, logits, np.r_[1, 1, before], np.r_[1, 1, after], 1.0, found)
    return found[LOCATION:]


@pytest.mark.parametrize("z", [-1.0, 0.1, 0.6, 1.7])
def test_the_gradient_is_that_of_hubers_loss(z):
    def slope(step):
        ends = (twin.huber_loss(0.3 + it[0], 0.5 * np.exp(it[1]), z) for it in (step, -step))
        return np.subtract(*ends) / 2e-6

    expected = 0.5 * 0.5 * slope(np.array([1e-6, 0])), 0.2 * slope(np.array([0, 1e-6]))
    assert_allclose(gradient_of(0.3, np.log(0.5), (1, 1), (z, 1)), expected, atol=1e-5)


def test_a_correction_takes_back_the_wrong_amounts_gradient():
    wrong, right = (gradient_of(0.3, 0.0, (1, 1), (z, 1)) for z in (30.0, 0.5))
    assert_allclose(wrong + gradient_of(0.3, 0.0, (30.0, 0), (0.5, 1)), right, atol=1e-6)


def warp_after(amounts):
    its = warp.Warp()
    its.set_capacity(256)
    for amount in amounts:
        warp.add(its, amount)
        if warp.is_due(its):
            its.review()
    return its


@pytest.mark.parametrize(
    "draw",
    [lambda z: 1e-9 * z, lambda z: z - 1e9, lambda z: np.exp(2 * z), lambda z: -1e30 * np.exp(z)],
)
def test_any_amounts_are_warped_to_about_a_standard_normal_and_back(draw):
    amounts = draw(np.random.default_rng(0).normal(size=600))
    its = warp_after(amounts)
    z = np.array([warp.forward(its, its.level, it) for it in amounts])
    low, middle, high = np.quantile(z, [0.16, 0.5, 0.84])
    assert abs(middle) < 1
    assert 1 / 1.6 < middle - low < 1.6
    assert 1 / 1.6 < high - middle < 1.6
    assert_allclose(z, its.shape().warp(amounts), atol=1e-4)
    back = [warp.backward(its, its.level, it, (-9.0, 9.0)) for it in z]
    assert_allclose(back, amounts, rtol=1e-9)


def test_the_level_follows_a_trend():
    amounts, its = np.arange(3000) / 200 + np.sin(np.arange(3000)), warp.Warp()
    its.set_capacity(64)
    its.unit, its.level, its.former_level, levels = 1.0, amounts[0], amounts[0], []
    for amount in amounts:
        warp.add(its, amount)
        levels.append(its.level)
    assert_allclose(levels, twin.followed_level(amounts, 1.0), atol=1e-9)
    assert levels[-1] > 10


def errors_of(r, location=0.0):
    found = errors.Errors()
    for it in r:
        errors.add(found, location, it, 1.0)
    errors.refresh(found, 0.0, 1.0)
    return found, errors.place_of(location)


def test_the_errors_have_the_quantiles_of_their_sample():
    r = np.random.default_rng(0).gamma(2, size=6000) - 2
    found, place = errors_of(r, 0.8)
    quantiles = [errors.quantile(found, place, level) for level in LEVELS]
    assert_allclose(quantiles, np.quantile(r, LEVELS), atol=0.06)


def test_errors_fade_by_location_and_can_be_taken_back():
    rng, found = np.random.default_rng(0), errors.Errors()
    groups = [rng.normal(at / 40, size=64) for at in range(80)]
    for group in groups:
        for r in group:
            for wrong, weight in ((r, 1.0), (9.0, 1.0), (9.0, -1.0)):
                errors.add(found, -1.5, wrong, weight)
            errors.add(found, 2.5, -r, 1.0)
        found.added[[0, -1]] = group.size  # or what was taken back would age the rest
        errors.refresh(found, 0.0, 1.0)
    for location, sign in ((-1.5, 1), (2.5, -1)):
        ours = [errors.quantile(found, errors.place_of(location), it) for it in LEVELS[1:-1]]
        theirs = twin.faded_quantiles([sign * it for it in groups], LEVELS[1:-1])
        assert_allclose(ours, theirs, atol=0.04)


def test_misses_spread_the_quantiles_about_the_median():
    rng = np.random.default_rng(0)
    (found, place), is_inside = errors_of(rng.normal(2, size=3000)), rng.random(1000) < 0.6
    before = np.array([errors.quantile(found, place, level) for level in LEVELS])
    for it in is_inside:
        errors.note_coverage(found, it, 1.0, 200.0)
    errors.refresh(found, 200.0, 1.0)
    after = [errors.quantile(found, place, level) for level in LEVELS]
    width = twin.conformal_width(is_inside, 200)
    assert_allclose(after, before[2] + width * (before - before[2]), atol=0.15)


@pytest.mark.parametrize(("knee", "chance", "atom"), [(0, 1, 0), (0, 0.6, 2.2), (0.01, 0.6, 0)])
def test_an_answer_is_that_of_the_mixture(knee, chance, atom):
    r = np.random.default_rng(0).normal(size=20_000)
    (found, place), its, support = errors_of(r), warp.Warp(), answers.Support()
    its.knee, its.level, its.unit = knee, 2.0, 1.5
    support.positives, support.negatives, support.fractions = 1, not knee, 1
    support.lowest, support.highest = -9, 9
    batch = StepBatch()
    batch.resize({"step": 1, "output": 1, "level": LEVELS.size})
    batch.atom = atom
    row = float(chance), 0.2, 0.4, 2.0, 0.0
    answers.write(support, its, found, LEVELS, batch, 0, row, place)
    ours = chance * answers.mean(support, its, found, row, place, 0.0) + (1 - chance) * atom
    mean, quantiles = twin.mixture(its.shape().unwarp(0.2 + 0.4 * r), chance, atom, LEVELS)
    assert_allclose([ours, *batch.quantiles[0]], [mean, *quantiles], rtol=0.03)


def test_a_tail_is_believed_by_degrees():
    excess, found = np.where(np.arange(3000) % 100 == 0, 1000.0, 0.0), tail.Tail()
    for it in excess:
        tail.add(found, it, 1.0 * (it > 0), 1.0)
    assert found.mean == pytest.approx(twin.believed_mean(excess, 1.0), rel=0.01)


def test_the_selected_labels_give_the_regression_of_all_rows():
    m, r, noise = np.random.default_rng(0).normal(size=(3, 24_000))
    u = 0.5 * m + 0.7 * r + 0.51 * noise
    m, r, u = (it[u < 0.3] for it in (m, r, u))
    found = selection.Selection()
    for its in zip(m, r, u, strict=True):
        selection.add(found, *its, 1.0)
    selection.refresh(found, 1.0)
    assert found.mean[1] < -0.35
    assert found.share > 0.99
    assert_allclose([found.intercept, found.slope], twin.population_regression(m, r, u), atol=0.06)
    assert_allclose([found.intercept, found.slope], 0, atol=0.08)


def test_the_selected_labels_give_the_spread_of_all_rows_and_the_meaning_of_a_wait():
    m, r, noise = np.random.default_rng(1).normal(size=(3, 400_000))
    u, found = 0.5 * m + 0.7 * r + 0.51 * noise, selection.Selection()
    came = np.flatnonzero(u < 0.3)[:16_000]
    for at in came:
        selection.add(found, m[at], r[at], u[at], 1.0)
    selection.refresh(found, 1.0)
    widening = twin.left_over(m, r).std() / twin.left_over(m[came], r[came]).std()
    assert 1 + found.widening == pytest.approx(widening, abs=0.03)
    for location, waited in [(0.0, 0.0), (-1.0, 0.5), (1.0, -1.0)]:
        expected = r[(abs(m - location) < 0.1) & (u > waited)].mean()
        assert selection.shift_by_wait(found, location, waited) == pytest.approx(expected, abs=0.08)
    for at in came:  # under drift, the answers as they were given do not err with the delay
        selection.add_answered(found, m[-at], u[at], 1.0)
    selection.refresh(found, 1.0)
    assert found.share == 0


@pytest.mark.parametrize("oldest", [2.0, 20.0])
def test_a_delays_score_is_its_place_among_all_delays(oldest):
    delays, found, batch = np.linspace(0, 4, 4001), DelayEstimator(), StepBatch()
    found.resize({"output": 4, "age": 512})
    curves, batch.default_class, found.forecast.oldest_age = found.marginal, -1, oldest
    curves.log2_max_age = 6.0
    ages = curves.upper_ages()
    curves.incidence[:, AMOUNT] = [np.mean(delays <= min(age, oldest)) for age in ages]
    assert selection.unseen(found, batch) == pytest.approx(float(oldest < 4), abs=0.01)
    for age in ages[(ages > 0.2) & (ages < 2)] * 0.9999:
        score = selection.score(found, batch, age, 1.0)
        assert score == pytest.approx(twin.delay_score(delays, age), abs=0.02)


def test_the_first_and_the_last_pass_on_a_stream():
    x, noise = np.random.default_rng(0).normal(size=(2, 600))
    amounts, delay = np.exp(3 + x + noise / 2), 7
    model, mixers, given = belated.Model(task="regression"), twin.Stacking(), {}
    learner = engine_of(model).pipeline.learner
    work, its, hints = learner._scheduler._work, learner.amounts.warp, learner.stacking.hints

    def step(call, *event):
        """Where the event is in the workspace, and what the experts said of it."""
        work.action[:] = SKIP
        call(*event)
        (i,) = np.flatnonzero(work.action)
        return i, np.c_[work.logits[:4, i, [LOCATION, SCALE]].T, [1, 1]].astype(float)

    for row in range(len(x)):
        said = step(model.observe, row, {"x": x[row]})[1]
        if mixers.labels:
            given[row] = mixers.answer(said), its.version, its.shape()
            kept = learner.amount_stacking.row_answer[row, [0, 2]]
            assert_allclose(kept, given[row][0][1:], atol=1e-3)
        if (old := row - delay) >= 0:
            shape, (i, said) = its.shape(), step(model.label, old, amounts[old])
            z = np.clip(shape.warp(amounts[old]), -30, 30) if old else 0
            assert_allclose(work.after[i, [LOCATION, SCALE]], [z, 1], atol=1e-5)
            mixers.train_on_fresh(said, z)
            if old in given and given[old][1] == its.version:
                weight = ((hints.labels_then[old] + 1) / (hints.labels + 1)) ** 2
                z = given[old][2].warp(amounts[old])
                mixers.train_on_answer(given[old][0], z, weight, hints.mean_delay)
    assert abs(mixers.delayed.weights - mixers.delayed.mean).max() > 0.02

    i = step(model.label, 500, 33.0)[0]
    targets = work.before[i, LOCATION], work.after[i, LOCATION]
    assert_allclose(targets, its.shape().warp(np.array([amounts[500], 33])), atol=1e-5)
    assert np.isin([amounts[500], 33], its.latest).tolist() == [False, True]


def test_a_mixer_of_locations_finds_the_ridge_regression():
    rng, found = np.random.default_rng(0), mixer.Mixer()
    inputs = rng.normal(size=(3000, 3)).astype(np.float32)
    targets = inputs @ [0.9, -0.4, 0.1] + 0.1 * rng.normal(size=3000)
    found.start([0.3] * 3, [1.0] * 3)
    for x, target in zip(inputs, targets, strict=True):
        mixer.descend(found, x, mixer.dot(found, x) - target, 1.0)
    assert_allclose(found.weights, twin.ridge(inputs, targets, [0.3] * 3, [1.0] * 3), atol=0.01)


def test_the_trees_start_from_the_lines_in_their_rows():
    x = np.random.default_rng(0).normal(size=(3, 500))
    z, columns = 0.9 * x[0] + 0.4 * x[2], np.array([x[0], x[1], np.exp(x[2])])
    trees, dense, work, found = Trees(), DenseColumns(), Workspace(), slopes.Slopes()
    for state in (trees, dense, work):
        state.resize({"entry": 500, "step": 500, "output": 4, "slot": 3})
        state.resize({"dense": 3, "tree_input": 3})
    trees.inputs[:] = np.vectorize(sortable_bits)(columns)
    trees.replay.after[:, LOCATION], trees.replay.after[:, SCALE] = z, 1
    trees.replay.count, dense.width = 500, 3
    work.sortable[:], work.width[:], work.reassigned[:] = trees.inputs.T, 3, -1
    found.refit(trees, dense)
    assert found.column[:2].tolist() == [0, 2]
    assert np.std(trees.margin[LOCATION] - z) < 0.07
    each = [slopes.evaluate(found, work, i) for i in range(500)]
    assert_allclose(each, trees.margin[LOCATION], atol=1e-5)

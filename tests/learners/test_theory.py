"""The paper's lemma and bounds, on seeded runs."""

import numpy as np
import pytest
from scipy.optimize import minimize

import belated
from belated.learners import LACH
from tests.learners.streams import Stream, deliver, log_loss, play_rounds, random_stream
from tests.reference.lach import Reference
from tests.reference.linear import mean_loss

RADIUS, DIAMETER = 1.0, 2.0


def run(stream, **options):
    """The regret against the best fixed weights in the ball, and the learner's statistics."""
    options = {"pool": 200, "radius": RADIUS, "scaled": False, "salvage": False} | options
    model = belated.Model(LACH(round=stream.x.shape[1], **options), classes=range(stream.classes))
    suffered = log_loss(play_rounds(model, stream), stream.y)
    for t in range(stream.rounds, stream.rounds + stream.delays.max() + 1):
        deliver(model, stream, t)
    x, targets = np.vstack(stream.x), np.vstack(stream.targets)
    best = minimize(
        lambda w: mean_loss(w.reshape(stream.classes, -1), x, targets),
        np.zeros(stream.classes * x.shape[1]),
        constraints={"type": "ineq", "fun": lambda w: RADIUS**2 - w @ w},
    )
    assert best.success
    return stream.rounds * (suffered - best.fun), model.stats()["learner_stats"]


def test_the_pool_is_the_most_rounds_outstanding_plus_one_and_its_mean_respects_lemma_1():
    rounds, mean_delay, sizes = 150, 10, []
    for seed in range(8):
        stream = random_stream(seed, rounds, longest=2 * mean_delay)
        model = belated.Model("lach:pool=200")
        play_rounds(model, stream)
        outstanding = [sum(s + stream.delays[s] >= t for s in range(t)) for t in range(rounds)]
        sizes.append(model.stats()["learner_stats"]["pool_size"])
        assert sizes[-1] == max(outstanding) + 1
    log = np.log(rounds)
    assert mean_delay < np.mean(sizes) <= mean_delay + np.sqrt(4 * mean_delay * log) + 2 * log + 2


@pytest.mark.parametrize("step", [0.02, 0.2, 1.0])
@pytest.mark.parametrize("seed", range(2))
def test_regret_is_within_the_bound_in_the_proof_of_theorem_1(seed, step):
    regret, stats = run(random_stream(seed, rounds=300, rows=4), step=step)
    assert 0 < regret <= step * stats["hint_error"] + stats["pool_size"] * DIAMETER**2 / step


@pytest.mark.parametrize("seed", range(2))
def test_the_online_step_keeps_regret_within_theorem_1s_tuned_bound(seed):
    regret, stats = run(random_stream(seed, rounds=300, rows=4), step="theorem")
    assert 0 < regret <= 2 * np.sqrt(stats["pool_size"] * DIAMETER**2 * stats["hint_error"])


def corollary_2(turn, pseudo_label):
    """The regret, the hint error, and the proof's bound on each, with its constants worked out.

    A row is +u or -u by its class, and the unit vector u turns by `turn` a round, so the best
    weights w* are (-u, u) / sqrt(2). The loss is then L = 1/2 smooth, and a model that votes
    wrongly is at least 1 from w*. So a vote's squared error is at most 2 max |w - w*|^2, and
    |g - h|^2 <= 2 L^2 |w - w-hat|^2 + 8 (V_t + eps_t). A step of 1 / 2L cancels the first term.
    """
    rounds, models, step = 1000, 3, 1.0
    angle, y = turn * np.arange(rounds), np.random.default_rng(0).integers(2, size=(rounds, 1))
    u = np.c_[np.cos(angle), np.sin(angle), np.zeros(rounds)].astype(np.float32).astype(float)
    x, best = ((2 * y - 1) * u)[:, None], np.stack([-u, u], axis=1) / np.sqrt(2)
    stream = Stream(x, y, np.zeros_like(y, bool), np.full(rounds, models - 1), 2)
    regret, stats = run(stream, step=step, pseudo_label=pseudo_label, intercept=False)
    twin = Reference(step=step, radius=RADIUS, pseudo_label=pseudo_label)
    played = np.array(twin.run(stream))
    assert stats["hint_error"] == pytest.approx(twin.hint_error, rel=1e-2)

    before = (np.arange(rounds)[:, None] - np.arange(1, models + 1)).clip(0)
    drift, inaccuracy = (
        (gaps**2).sum(axis=(2, 3)).max(axis=1).sum()
        for gaps in (best[:, None] - best[before], (played - best)[before])
    )
    guessing = 8 * (drift + inaccuracy)
    bounds = step * guessing + models * DIAMETER**2 / step
    return regret, bounds, stats["hint_error"], guessing + ((played - twin.anchors) ** 2).sum() / 2


@pytest.mark.parametrize("turn", [0.0, 0.002])
def test_a_vote_keeps_regret_and_hint_error_within_the_bounds_in_the_proof_of_corollary_2(turn):
    regret, bound, hint_error, equation_8 = corollary_2(turn, "vote")
    assert regret <= bound
    assert hint_error <= equation_8


def test_a_soft_pseudo_label_breaks_equation_8_even_with_no_drift():
    """Its hint vanishes once the models agree, but in a ball the gradient never does."""
    *_, hint_error, equation_8 = corollary_2(0.0, "soft")
    assert hint_error > equation_8


@pytest.mark.parametrize("pool", [3, 5, 6])
def test_regret_under_a_budget_is_within_the_bound_in_the_proof_of_corollary_3(pool):
    stream, step = random_stream(5, rounds=300, rows=4), 0.2
    regret, stats = run(stream, step=step, pool=pool)
    steepest = np.sqrt(2) * np.linalg.norm(stream.x, axis=2).mean(axis=1).max()
    # A delay of d rounds needs d + 1 models, so the paper's d > K is d >= K here.
    too_late = (stream.delays >= pool).sum()
    assert 0 < stats["rounds_abandoned"] <= too_late
    bound = step * stats["hint_error"] + pool * DIAMETER**2 / step + too_late * steepest * DIAMETER
    assert 0 < regret <= bound


def test_a_perfect_hint_lowers_regret():
    """If all rows of a class are alike, its sketch is the very row that is missing."""
    stream = random_stream(6, rounds=200, rows=4, late_features=1)
    stream.x[:] = stream.x[0, :3][stream.y]
    (hinted, with_hint), (plain, without) = (
        run(stream, step=0.1, sketch=on) for on in (True, False)
    )
    assert with_hint["hint_error"] < 0.2 * without["hint_error"]
    assert hinted < 0.9 * plain

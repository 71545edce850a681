"""The two experts that learn from unlabelled rows: against their twins, and in whole streams."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import belated
from belated.learners.auto.experts.whitened import Whitened, run_whitened
from belated.learners.auto.mixing import shares
from belated.learners.auto.workspace import NEIGHBOURS, SPREADING, WHITENED, Workspace
from belated.learners.recovery.recovery import Recovery
from benchmarks.simulated import curves, rings
from tests.learners.auto.test_references import Runner, each_class_count, random_row
from tests.reference.auto import whitened
from tests.reference.auto.shares import Share
from tests.reference.auto.spreading import Spreading


def rarely_labelled(classes, rows, width=5):
    """Each eighth row's label comes five rows later. Half-way, the rows move elsewhere."""
    rng, timed = np.random.default_rng(classes), []
    for number in range(rows):
        example, _ = random_row(rng, number, classes, width)
        x, label = example.x + 3 * (2 * number > rows), int(example.x[2 : 2 + classes].argmax())
        example = replace(example, x=x, numbers=dict(enumerate(x)), categories=[-1] * 6)
        example.dependence = 0
        timed.append((number, example))
        if number % 8 == 7:
            known = {"before": np.ones(classes), "after": np.eye(classes)[label], "label": label}
            timed.append((number + 5.5, replace(example, **known)))
    return [example for _, example in sorted(timed, key=lambda pair: pair[0])]


@each_class_count
def test_the_spreading_expert(classes):
    examples, twin = rarely_labelled(classes, 1400), Spreading(classes, 3, 32)
    runner, expected = Runner(NEIGHBOURS, examples, anchor=32), [*map(twin.step, examples)]
    runner.logits()
    votes = runner.work.votes[SPREADING, runner.steps]
    assert votes.tolist() == [vote is not None for vote in expected]
    expected = np.array([vote for vote in expected if vote is not None])
    assert expected.std() > 0.05
    assert_allclose(runner.work.vote[SPREADING, runner.steps][votes], expected, atol=1e-4)


@each_class_count
def test_the_whitened_expert(classes):
    examples = rarely_labelled(classes, 300)
    rows = np.array([example.x for example in examples])
    twin = whitened.Whitened(classes, rows.mean(0), np.cov(rows.T))
    runner, model, recovery = Runner(NEIGHBOURS, examples), Whitened(), Recovery()
    for state in (model, recovery):
        state.resize({"member": 5, "slot": 32, "output": classes})
    mapping, moments = recovery.mapping, recovery.mapping.moments
    mapping.member_of[:5], mapping.gain[:], runner.batch.raw[:] = range(5), 1, runner.batch.value
    moments.high, moments.rows, moments.active[:], moments.deviation[:] = 5, 100.0, True, 1
    moments.mean[:], moments.precision[:] = rows.mean(0), np.linalg.inv(np.cov(rows.T))
    model.is_allowed = model.is_needed = True
    for i in runner.steps:
        run_whitened(model, recovery, runner.batch, runner.work, i, 0)
    expected = np.array([*map(twin.step, examples)])
    assert np.abs(twin.weights).max() > 0.3
    assert_allclose(runner.work.vote[WHITENED, runner.steps], expected, atol=1e-3)


def test_the_shares():
    rng, state, work = np.random.default_rng(0), shares.Shares(), Workspace()
    twin = Share([0.45, 0.05, 0.05, 0.05, 0.1, 0.1, 0.2])
    work.resize({"step": 1, "output": 3})
    work.votes[SPREADING, 0] = True
    for number in range(200):
        others, vote = rng.dirichlet(np.ones(3), 2)
        label, weight = rng.choice(3, p=vote if number < 100 else others), rng.uniform(0.5, 2)
        work.vote[SPREADING, 0], mixed = vote, others.copy()
        shares.mix(state, work, 0, 3, mixed)
        assert_allclose(mixed, twin.mix(others, vote), atol=1e-5)
        shares.train(state, work, 0, 3, others.copy(), label, weight)
        twin.train(others, vote, label, weight)
        if number in (99, 199):
            assert (state.of(SPREADING) > 0.5) == (number == 99)


def errors(frame, learner, rows, **options):
    lines = belated.replay(frame, learner=learner, **options).predictions.sort("row")
    return (lines["prediction"] != frame["label"])[rows].mean()


def test_one_label_in_a_hundred_spreads_along_interleaved_curves():
    frame, late = curves(seed=0), slice(6000, None)
    assert errors(frame, "auto", late, label_rate=0.01) < 0.08
    assert errors(frame, "auto:spreading=false", late, label_rate=0.01) > 0.2


def test_spreading_rests_where_the_shape_says_nothing():
    x = np.random.default_rng(0).normal(size=(12_000, 20))
    frame = pl.DataFrame(x).with_columns(label=x[:, 0] > 0)
    model = belated.replay(frame, label_rate=0.1).models["auto"]
    assert model.stats()["learner_stats"]["shares"] == {"spreading": 0, "whitened": 0}


def test_spreading_changes_nothing_where_most_rows_get_labels():
    frame = curves(seed=0).head(2000)
    answers = [
        belated.replay(frame, learner=learner, delay=0).predictions["p_1"]
        for learner in ("auto", "auto:spreading=false")
    ]
    assert answers[0].equals(answers[1])


@pytest.mark.parametrize("seed", [0, 1])
def test_what_the_distance_from_the_centre_says_outlasts_a_swap_with_no_overlap(seed):
    options = {"swap": "6000:overlap=0", "label_rate": 0.05, "seed": seed}
    frame, after = rings(seed), slice(6200, 7000)
    bridged = errors(frame, "auto", after, **options)
    assert bridged < errors(frame, "auto:whitened=false", after, **options) - 0.1

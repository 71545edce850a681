"""The single-model learners against their plain NumPy twins."""

import numpy as np
import pytest

import belated
from belated.learners import DOGD, FF, AdaDelay, Dual, Granger, SelfTrain
from tests.learners.streams import as_array, named, random_stream
from tests.reference import contenders
from tests.scripts import awkward_script, play


def assert_same_answers(model, reference, stream, features=named):
    """Feeds both the stream's events, shuffled a little so that rounds arrive interleaved."""
    events = [event for t in range(stream.rounds) for event in stream.events(t)]
    jitter = np.random.default_rng(0).uniform(0, 10, len(events))
    jitter[: stream.classes] = 0
    ours, theirs = [], []
    for at in np.argsort(np.arange(len(events)) + jitter):
        row, x, y = events[at]
        if x is None:
            model.label(row, y)
            reference.label(row, np.eye(stream.classes)[y])
        else:
            ours.append(as_array(model.observe(row, features(x)), stream.classes))
            theirs.append(reference.observe(row, x))
    assert np.ptp(theirs) > 0.3
    np.testing.assert_allclose(ours, theirs, atol=1e-7)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("learner", "twin", "options"),
    [
        (DOGD, contenders.DOGD, {}),
        (DOGD, contenders.DOGD, {"round": 5, "radius": 0.8}),
        (DOGD, contenders.DOGD, {"step": "theorem", "radius": 0.8}),
        (DOGD, contenders.DOGD, {"round": 4, "iterations": 3}),
        (DOGD, contenders.DOGD, {"loss": "hinge"}),
        (DOGD, contenders.DOGD, {"loss": "square", "step": 0.003}),
        (FF, contenders.DOGD, {"round": 3, "factor": 0.8}),
        (AdaDelay, contenders.AdaDelay, {"round": 3, "step": 0.3}),
        (SelfTrain, contenders.SelfTrain, {"round": 20, "trust": 0.7, "step": 0.3}),
        (Granger, contenders.Granger, {"round": 3, "experts": 3, "every": 4, "causality": 0.3}),
        (Dual, contenders.Dual, {"round": 4, "window": 80}),
    ],
    ids=lambda value: str(value) if isinstance(value, dict) else value.__name__,
)
def test_each_answer_matches_the_reference(learner, twin, options, seed):
    options = {"step": 0.05} | options
    model = belated.Model(learner(scaled=False, **options))
    assert_same_answers(model, twin(3, 5, **options), random_stream(seed, rows=5))


@pytest.mark.parametrize("loss", ["cross-entropy", "hinge", "square"])
def test_the_sparse_loop_matches_the_reference_on_categories(loss):
    stream = random_stream(4, rows=5)
    stream.x[..., :-1] = stream.x[..., :-1] > 0.5
    assert_same_answers(
        belated.Model(DOGD(step=0.03, loss=loss)),
        contenders.DOGD(3, 5, 0.03, loss=loss),
        stream,
        lambda x: {name: "on" for name, value in named(x).items() if value},
    )


@pytest.mark.parametrize("settings", [{}, {"timeout": 25, "default_label": "a"}])
def test_the_sparse_loop_equals_the_general_one_on_awkward_events(settings):
    script = awkward_script(0, timed=True)
    sparse, general = (
        play(belated.Model(learner, **settings), script) for learner in ("dogd", "dogd:radius=1e4")
    )
    assert sparse == [pytest.approx(answer, abs=1e-9) for answer in general]

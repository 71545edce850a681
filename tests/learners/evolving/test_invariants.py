"""The engine's promises, on streams whose features keep changing."""

import copy
import json
import pickle

import numpy as np
import pytest

import belated
from tests.scripts import Event, play, play_batch

pytestmark = pytest.mark.filterwarnings("ignore::belated.BudgetWarning")
KERNEL_LEARNERS = ["sf2el", "sf2el:manifold=auto,borrow=0.5", "sf2el:kernel=linear,loss=hinge"]


def restless_script(rows=1200):
    """Six sets of sensors with uneven overlaps, an outage, nulls, stray names and late labels."""
    rng = np.random.default_rng(0)
    spans = [(0, 150), (100, 400), (400, 560), (555, 800), (700, 1000), (1030, rows)]
    mixings, timeline = rng.normal(size=(len(spans), 4, 3)), []
    for row in range(rows):
        hidden = rng.normal(size=3)
        features = {"shop": f"s{rng.zipf(1.5)}", f"stray{rng.integers(300)}": 1.0}
        if not 300 < row < 380:
            features["steady"] = hidden[2]
        for number, (start, stop) in enumerate(spans):
            for j, value in enumerate(mixings[number] @ hidden if start <= row < stop else []):
                if rng.random() < 0.97:
                    features[f"set{number}-{j}"] = value if rng.random() < 0.998 else 1e200
        label = "abc"[int(np.argmax(hidden[: 2 + (row > 500)]))]
        timeline += [(row, Event(row, features, None))]
        timeline += [(row + rng.uniform(-5, 80), Event(row, label, None))] * (rng.random() < 0.5)
    return [event for _, event in sorted(timeline, key=lambda pair: pair[0])]


@pytest.mark.parametrize("learner", [*KERNEL_LEARNERS, "fesl-s", "opid", "ocds", "olsf:keep=0.5"])
def test_batches_snapshots_and_questions_change_nothing_as_features_and_budgets_do(learner):
    script, budgets = restless_script(), ["8MB", "8MB", "1MB", "60KB", "8MB", "100KB", "300KB"]
    steady, restless = belated.Model(learner), belated.Model(learner)
    for at, piece in enumerate(np.array_split(np.arange(len(script)), 3 * len(budgets))):
        events = script[piece[0] : piece[-1] + 1]
        answers = play(steady, events)
        assert play_batch(restless, events) == answers
        assert all(sum(answer.values()) == pytest.approx(1) for answer in filter(None, answers))
        before = pickle.dumps(restless)
        restless.predict({f"set{number}-0": 1.0 for number in range(6)})
        assert pickle.dumps(restless) == before
        for model in (steady, restless):
            model.resize(budgets[at // 3])
        restless = copy.deepcopy(restless)
        assert restless.stats() == steady.stats()
        json.dumps(steady.stats(), allow_nan=False)
    assert steady.stats()["feature_changes"][-1]["came"] == [f"set5-{j}" for j in range(4)]

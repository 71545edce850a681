"""The offset's mixers against their NumPy twins."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from belated.core import steps
from belated.core.steps import StepBatch
from belated.learners.auto.mixing import offset
from belated.learners.auto.workspace import Workspace
from tests.reference.auto.offset import AmountOffset, ClassOffset

ROWS, DELAY, OUTAGE = 400, 20, slice(150, 300)


def parts(outputs):
    state, batch, work = offset.Offset(), StepBatch(), Workspace()
    for part in (state, batch, work):
        part.resize({"row": ROWS, "step": 1, "cell": 1, "output": outputs})
    state.turn_on()
    batch.kind[0], batch.stop[0], work.classes = steps.OPEN, 1, outputs
    return state, batch, work


@pytest.mark.parametrize(("classes", "positive"), [(2, 0), (2, 1), (3, 1)])
def test_a_probability_with_waits_late_labels_and_an_outage(classes, positive):
    rng, (state, batch, work) = np.random.default_rng(0), parts(classes)
    state.positive, twin, lessons = positive, ClassOffset(positive), []
    own, rates = (rng.dirichlet(np.full(classes, it), ROWS) for it in (1, 20))
    given = (own[:, positive] + rng.random(ROWS)) / 2
    given[OUTAGE] = 0.5
    for row in range(ROWS):
        batch.row[0], batch.raw[0], batch.proba[0] = row, given[row], own[row]
        work.log_prior[0] = np.log(rates[row])
        offset.answer_classes(state, batch, work, 0)
        expected, learn = twin.answer(given[row], own[row], rates[row])
        assert_allclose(batch.proba[0], expected, atol=1e-4)
        lessons.append(learn)
        if (old := row - DELAY) >= 0:
            silence, label = rng.uniform(0.2, 1, classes), rng.multinomial(1, own[old])
            for before, after in ((np.ones(classes), silence), (silence, label)):
                batch.row[0], work.before[0], work.after[0] = old, before, after
                offset.train_classes(state, batch, work, 0, own[old], 0.7, 1.0)
                lessons[old](before, after, rates[row], 0.7)
    assert state.stuck.count > 0
    assert state.varying.weights[0] > 0.2  # labels follow its own answer


def test_an_amount_with_late_labels_and_an_outage():
    rng, (state, batch, _) = np.random.default_rng(0), parts(1)
    twin, lessons, weights = AmountOffset(), [], rng.uniform(0.5, 2, ROWS)
    given, own = 50 + 10 * rng.normal(size=(2, ROWS))
    amounts = 0.4 * given + 0.6 * own + rng.standard_cauchy(ROWS)
    given[OUTAGE] = 50.0
    for row in range(ROWS):
        batch.row[0], batch.raw[0], batch.proba[0] = row, given[row], own[row]
        offset.answer_amount(state, batch, 0)
        expected, learn = twin.answer(given[row], own[row])
        assert batch.proba[0, 0] == pytest.approx(expected)
        lessons.append(learn)
        if (old := row - DELAY) >= 0:
            offset.train_amount(state, old, amounts[old], weights[old])
            lessons[old](amounts[old], weights[old])
    assert state.products / state.squares == pytest.approx(0.6, abs=0.15)

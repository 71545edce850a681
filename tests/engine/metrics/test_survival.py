"""The metrics of when, against plain formulas on what the model answered."""

import numpy as np
import pytest

import belated
from belated.engine.metrics import survival
from belated.engine.model import engine_of
from tests.reference import survival as plain

HORIZONS = [4, 20]


class Run:
    """A stream in whole units of time, so with ties, that is cut while rows are still open."""

    def __init__(self, learner, rows, classes=1, seed=0, **settings):
        random = np.random.default_rng(seed)
        x, self.opened = random.choice([-1.0, 1.0], rows), np.arange(rows) // 2
        ends = np.ceil(random.exponential(np.where(x > 0, 4, 25)))
        lost = np.ceil(random.exponential(40, rows))
        self.weights, self.end = random.choice([1.0, 3.0], rows), self.opened[-1]
        self.ages = np.minimum(np.minimum(ends, lost), self.end - self.opened)
        self.is_open = np.minimum(ends, lost) > self.ages
        has_ended = (ends <= lost) & ~self.is_open
        self.outputs = np.where(has_ended, random.integers(classes, size=rows), -1)
        task = {"task": "duration"} if classes == 1 else {"classes": range(classes)}
        self.model = model = belated.Model(learner, within=HORIZONS, **task, **settings)
        closing = [(self.opened[it] + self.ages[it], 1, it) for it in np.flatnonzero(~self.is_open)]
        self.answers = []
        for time, closes, row in sorted([(t, 0, it) for it, t in enumerate(self.opened)] + closing):
            if not closes:
                self.answers.append(
                    model.observe(row, {"x": x[row]}, time, weight=self.weights[row])
                )
            elif has_ended[row]:
                model.label(row, None if classes == 1 else self.outputs[row], time)
            else:
                model.censor(row, time)
        model.advance(self.end)
        self.metrics = model.stats()["metrics"]

    def chances(self, horizon):
        given = [it.within[horizon] for it in self.answers]
        return np.array([[*it.values()] if isinstance(it, dict) else [it] for it in given])

    def mature(self, horizon):
        return slice(np.count_nonzero(self.opened + horizon <= self.end))


@pytest.mark.parametrize("classes", [1, 3])
@pytest.mark.parametrize("horizon", HORIZONS)
def test_the_brier_score_allows_for_censoring(timer, classes, horizon):
    run = Run(timer, 400, classes)
    figures, rows = run.metrics["within"][str(horizon)], run.mature(horizon)
    facts = run.ages[rows], run.outputs[rows], run.weights[rows], horizon
    assert figures["mature"] == rows.stop < 400
    assert figures["brier"] == pytest.approx(plain.brier(run.chances(horizon)[rows], *facts), 1e-6)
    observed = [figures["observed"]] if classes == 1 else [*figures["observed"].values()]
    lasting = plain.kaplan_meier(facts[0], facts[1] >= 0, *facts[2:])
    assert sum(observed) == pytest.approx(1 - lasting)
    assert figures["baseline_brier"] == pytest.approx(plain.brier([observed] * rows.stop, *facts))


def test_concordance_and_the_curve_count_the_open_rows_too(timer):
    run = Run(timer, 250)
    risks = np.hstack([run.chances(it) for it in HORIZONS]).astype(np.float32).astype(float).mean(1)
    facts = run.ages, run.outputs >= 0, run.weights
    assert run.metrics["concordance"] == pytest.approx(plain.concordance(risks, *facts))
    assert run.metrics["concordance"] > 0.6
    ages, ended = survival.incidence(engine_of(run.model).task.sample().rows, 0)
    assert 1 - ended == pytest.approx([plain.kaplan_meier(*facts, age) for age in ages])


def test_a_right_model_is_calibrated_and_its_quantiles_cover(timer):
    run = Run(timer, 6000)
    assert run.metrics["calibration_error"] < 0.05
    groups = run.metrics["within"]["4"]["calibration"]
    assert [groups[0]["observed"], groups[-1]["observed"]] == pytest.approx([0.15, 0.63], abs=0.07)
    assert run.metrics["quantiles"]["0.9"]["coverage"] == pytest.approx(0.9, abs=0.03)
    assert run.metrics["brier"] < 0.8 * run.metrics["baselines"]["kaplan_meier"]["brier"]
    windows = run.metrics["over_time"]
    assert sum(it["scored"] for it in windows) == 6000
    assert all(it["brier"] < it["baselines"]["kaplan_meier"]["brier"] for it in windows[1:-1])


def test_a_long_stream_is_scored_on_an_even_sample_however_it_was_thinned(timer):
    small, large = Run(timer, 1500, memory="256KB"), Run(timer, 1500)
    large.model.resize("256KB")
    for run in (small, large):
        sample = engine_of(run.model).task.scores.when.sample
        rows, picked = sample.outcomes(1), plain.picked_rows(1500, sample.shift)
        assert 50 < len(picked) == run.model.stats()["metrics"]["sampled"] < 750
        assert rows.age.tolist() == run.ages[picked].tolist()
        assert rows.within[:, 0] == pytest.approx(run.chances(4)[picked])


def test_no_figure_is_given_for_a_horizon_that_no_row_was_watched_for(timer):
    model = belated.Model(timer, task="duration", within=[2, 10])
    for row in range(20):
        model.observe(row, {}, 5 * row)
        model.label(row, None, 5 * row + 1) if row % 2 else model.censor(row, 5 * row + 3)
    metrics = model.stats()["metrics"]
    assert metrics["within"]["2"]["observed"] == 0.5
    assert metrics["within"]["10"]["brier"] is metrics["brier"] is None


def test_rows_are_not_mature_while_their_labels_are_held_up(timer):
    model = belated.Model(timer, task="duration", within=[2])
    for row in range(60):
        model.observe(row, {}, row)
        if row < 30:
            model.label(row, None, row + 0.5)
    figures = model.stats()["metrics"]["within"]["2"]
    assert (figures["mature"], figures["observed"]) == (28, pytest.approx(1))


@pytest.mark.parametrize("classes", [1, 2])
def test_models_pool_as_if_one_had_scored_all_the_rows(timer, classes):
    runs = [Run(timer, 300, classes, seed) for seed in (1, 2)]
    tasks = [(it.task, it.pipeline.join) for it in (engine_of(run.model) for run in runs)]
    one, other = (task.read_pool(task.pool(join).to_bytes()) for task, join in tasks)
    parts = [
        [its[run.mature(20)] for its in (run.chances(20), run.ages, run.outputs, run.weights)]
        for run in runs
    ]
    expected = plain.brier(*map(np.concatenate, zip(*parts, strict=True)), 20)
    assert one.plus(other).report()["within"]["20"]["brier"] == pytest.approx(expected, 1e-6)

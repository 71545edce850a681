"""The metrics of a regression, and what they tell the health monitor."""

import pickle
from dataclasses import dataclass

import numpy as np
import pytest

import belated
from belated.core import steps
from belated.core.learner import Learner
from belated.core.spec import LearnerSpec
from belated.engine.inputs.events import Events, FeatureTable, TimeKind
from belated.engine.inputs.hashes import integer_hashes
from belated.engine.model import engine_of
from belated.engine.snapshot import container
from tests.reference import amount_metrics as twin

pytestmark = pytest.mark.filterwarnings("ignore::belated.HealthWarning")
LEVELS = (0.1, 0.5, 0.9)


class Sales:
    """One row at each time, and a learner whose answers are fixed beforehand."""

    def __init__(self, rows=4000, zeros=0.3, scale=1.0):
        self.random = random = np.random.default_rng(0)
        self.rows, self.mean = np.arange(rows), scale * random.lognormal(2, 1, rows)
        self.truth = self.mean * random.lognormal(0, 0.5, rows) * (random.random(rows) >= zeros)
        self.quantiles, self.weights = self.mean[:, None] * [0, 0.8, 1.7], np.ones(rows)

    def learner(self):
        sales = self

        class Scripted(Learner):
            answers_when = True

            def runner(self, batch):
                def run():
                    at = np.arange(steps.take_unread(batch), batch.count)
                    at = at[batch.kind[at] == steps.OPEN]
                    batch.proba[at, 0] = sales.mean[batch.ordinal[at]]
                    batch.quantiles[at] = sales.quantiles[batch.ordinal[at]]

                return run

        @dataclass(frozen=True, kw_only=True)
        class Spec(LearnerSpec):
            name, tasks = "scripted", ("regression",)

            def build(self, seed):
                return Scripted()

        return Spec()

    def run(self, *labels, learner=None, until=np.inf, **settings):
        """Each of `labels` is rows, their amounts (NaN censors) and their delays."""
        parts = zip(*(np.broadcast_arrays(*map(np.atleast_1d, it)) for it in labels), strict=True)
        labelled, amounts, delays = map(np.concatenate, parts)
        ids, times = np.r_[self.rows, labelled], np.r_[self.rows, labelled + delays + 0.5]
        sources = np.r_[self.rows, np.arange(labelled.size)]
        table = FeatureTable(["x"], np.zeros(1, bool), self.mean[None].copy())
        is_label, amounts = np.arange(ids.size) >= self.rows.size, amounts.astype(float)
        events = Events(
            is_label,
            integer_hashes(ids),
            times,
            sources,
            TimeKind.NUMBER,
            table,
            amounts,
            self.weights,
        )
        self.model = belated.Model(learner or self.learner(), task="regression", **settings)
        order = times.argsort(kind="stable")
        engine_of(self.model).apply(events.take(order[times[order] < until]))
        return self.model.stats()["metrics"]

    def expected(self, rows):
        columns = (self.truth[rows], self.mean[rows], self.quantiles[rows])
        return twin.figures(*columns, LEVELS, self.weights[rows])

    def codes(self):
        return {it["code"] for it in engine_of(self.model).health_history()}


def assert_matches(found, expected):
    for name, value in expected.items():
        if isinstance(value, dict):
            assert_matches(found[name], value)
        else:
            assert found[name] == pytest.approx(value, rel=1e-10), name


@pytest.mark.parametrize("memory", ["256MB", "200KB", "32KB"])
def test_the_figures_and_their_windows_are_numpys(memory):
    sales = Sales()
    sales.weights = 2.0 ** sales.random.integers(-30, 30, sales.rows.size)
    metrics = sales.run((sales.rows, sales.truth, 7), memory=memory)
    assert_matches(metrics, sales.expected(sales.rows))
    for name, answers in twin.baselines(sales.truth, sales.weights, 7).items():
        assert_matches(metrics["baselines"][name], twin.errors(sales.truth, answers, sales.weights))
    assert (metrics["nominal_coverage"], metrics["mature_until"]) == (0.8, 3999)
    for window in metrics["over_time"]:
        assert_matches(window, sales.expected(slice(window["first_row"], window["last_row"] + 1)))
    stats = sales.model.stats()
    assert stats["bytes_by_share"]["metrics"] <= 0.08 * stats["memory"]


@pytest.mark.parametrize("wrong", [1e12, -1e100])
def test_a_corrected_amount_leaves_no_trace(wrong):
    sales = Sales()
    clean = sales.run((sales.rows, sales.truth, 3), memory="1MB")
    sent, spoilt = sales.truth.copy(), np.array([500, 510])
    sent[spoilt] = wrong, wrong**3 if wrong > 0 else 1e50
    metrics = sales.run((sales.rows, sent, 3), (spoilt, sales.truth[spoilt], 60), memory="1MB")
    assert_matches(metrics, sales.expected(sales.rows))
    for name, figures in clean["baselines"].items():
        assert metrics["baselines"][name] == pytest.approx(figures, rel=0.01)


def test_the_running_mean_recovers_from_an_absurd_first_amount():
    sales = Sales()
    clean = sales.run((sales.rows, sales.truth, 3))["over_time"][-1]
    metrics = sales.run((sales.rows, np.r_[1e100, sales.truth[1:]], 3), (0, sales.truth[0], 60))
    assert_matches(metrics["over_time"][-1]["baselines"], clean["baselines"])


def test_default_labels_are_replaced_and_censored_rows_are_left_out():
    sales = Sales()
    bought, lost = np.flatnonzero(sales.truth), np.flatnonzero(sales.truth == 0)[::3]
    delays = sales.random.integers(1, 40, bought.size)  # half come after the time-out
    labels = (bought, sales.truth[bought], delays), (lost, np.nan, np.resize([5, 30], lost.size))
    sales.run(*labels, timeout=20, default_label=0, memory="1MB")
    sales.model.advance(4100)
    assert_matches(sales.model.stats()["metrics"], sales.expected(np.delete(sales.rows, lost)))


def test_rows_without_an_answer_a_quantile_or_a_weight():
    sales = Sales(500)
    sales.mean[:10], sales.quantiles[:50, 2], sales.weights[400:] = np.nan, np.nan, 0
    metrics = sales.run((sales.rows, sales.truth, 2), (3, 5.0, 20))
    assert (metrics["unanswered"], metrics["scored"]) == (10, 390)
    assert metrics["mae"] == pytest.approx(sales.expected(slice(10, 400))["mae"])
    assert metrics["coverage"] == pytest.approx(sales.expected(slice(50, 400))["coverage"])


@pytest.mark.parametrize("settings", [{}, {"timeout": 3000, "default_label": 0}])
def test_rows_are_not_mature_while_their_large_amounts_are_to_come(settings):
    sales = Sales(12_000)
    sent = np.flatnonzero(sales.truth) if settings else sales.rows
    delays = 2500 * sales.truth / (sales.truth + 20)
    metrics = sales.run((sent, sales.truth[sent], delays[sent]), until=12_000, **settings)
    last = max(it["last_row"] for it in metrics["over_time"] if it["mature"])
    assert 7500 < last < 10_500
    assert metrics["mature"] < metrics["scored"]
    assert metrics["observed"] == pytest.approx(sales.truth[: last + 1].mean(), rel=0.02)
    assert metrics["over_time"][-1]["mae"] is None


@pytest.mark.parametrize("trend", [0, 3])
def test_all_rows_are_mature_if_the_delay_ignores_the_amount(trend):
    sales = Sales(12_000)
    amounts = sales.truth * np.exp(trend * sales.rows / 12_000)
    metrics = sales.run((sales.rows, amounts, sales.random.exponential(800, 12_000)), until=12_000)
    assert metrics["mature"] == metrics["scored"] > 10_000


@pytest.mark.parametrize("scale", [1e-30, 1, 1e30])
@pytest.mark.parametrize("is_bad", [False, True])
def test_worse_than_baseline_at_any_scale_and_with_an_absurd_amount(scale, is_bad):
    sales = Sales(scale=scale)
    sales.truth[2000] = 1e12 * scale
    sales.mean = 2 * sales.mean[::-1] if is_bad else 0.8 * sales.mean
    sales.mean[3000] = 1e12 * scale
    sales.run((sales.rows, sales.truth, 5))
    assert ("worse_than_baseline" in sales.codes()) == is_bad
    for finding in sales.model.stats()["health"]:
        assert "running mean" in finding["message"]
        assert "class" not in finding["message"]


def test_models_pool_as_one():
    pools, sales = [], Sales(600)
    for part in (sales.rows[:200], sales.rows[200:]):
        sales.run((part, sales.truth[part], 2))
        engine = engine_of(sales.model)
        pools.append(engine.task.read_pool(engine.task.pool(engine.pipeline.join).to_bytes()))
    assert_matches(pools[0].plus(pools[1]).report(), sales.expected(sales.rows))


def test_a_learner_without_quantiles_is_saved_resized_and_checked():
    sales = Sales(2000)
    metrics = sales.run((sales.rows, sales.truth, 5), learner="dogd", memory="2MB")
    assert metrics["rmse"] < metrics["baselines"]["running_mean"]["rmse"]
    assert [metrics[it] for it in ("pinball", "coverage", "width", "levels")] == [None] * 3 + [{}]
    assert pickle.loads(pickle.dumps(sales.model)).stats()["metrics"] == metrics
    for name, wrong in [("window_shift", 0), ("sums", np.nan)]:
        header, arrays = container.unpack(sales.model.__getstate__(), "")
        arrays[f"scores.{name}"][:] = wrong
        with pytest.raises(belated.BelatedError, match="damaged"):
            belated.Model.__new__(belated.Model).__setstate__(container.pack(header, arrays))
    sales.model.resize("40KB")
    smaller = sales.model.stats()["metrics"]
    assert len(smaller["over_time"]) < len(metrics["over_time"])
    assert smaller["rmse"] == pytest.approx(metrics["rmse"], rel=1e-12)

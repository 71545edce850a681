"""A challenger against the champion: which rows count, their losses, and the verdict."""

import math

import numpy as np
import pytest
from msgspec import to_builtins

from belated import Model
from belated.live import challengers
from belated.live.challengers import Addition
from belated.live.journal.settings import Member
from belated.live.models import answer_sample, comparison
from belated.live.models.paired_losses import Paired, pair
from tests.engine.test_durations import events as timed_events
from tests.live.feeding import SMALL, crash, labelled, open_store, send, spending
from tests.live.test_durations import as_json

SLOW = "dogd:step=0.0001"


def add(store, learner, name=None):
    return challengers.add(store, Addition(learner, name))


def on_rows(result, losses):
    """The mean of {ordinal: loss} on each of the comparison's stretches."""
    spans = (range(it.first_row, it.last_row + 1) for it in result.over_time)
    return [np.mean([losses[row] for row in span if row in losses]) for span in spans]


def first_answers(events, learner, **settings):
    model, answers = Model(**SMALL | settings | {"learner": learner}), {}
    for event in events:
        row, time = event["id"], event["time"]
        if "features" in event:
            answers.setdefault(row, model.observe(row, event["features"], time))
        elif "censored" in event:
            model.censor(row, time)
        else:
            model.label(row, event["label"], time)
    return answers


def test_only_rows_that_both_answered_count_with_their_final_labels(tmp_path):
    """Rows are corrected, censored before and after a default, and sent twice across the join."""
    settings = {"timeout": 100, "default_label": "no"}
    events = [it for it in labelled(3000) if it.get("label") != "no"]
    final = {it["id"]: it["label"] for it in events if "label" in it}
    for row in range(0, 2800, 7):
        if row % 3:
            events.append({"id": row, "label": "no" if row in final else "yes", "time": row + 150})
            final[row] = events[-1]["label"]
        elif row not in final:
            events.append({"id": row, "censored": True, "time": row + (50 if row % 2 else 150)})
            final[row] = None
    events += [{"id": row, "features": {"a": 9}, "time": 1001} for row in range(980, 1000)]
    events.sort(key=lambda it: it["time"])
    joined = next(at for at, it in enumerate(events) if it["time"] == 1000)
    with open_store(tmp_path, **settings) as store:
        send(store, events[:joined], 100)
        add(store, "lach", "new")
        send(store, events[joined:], 100)
        result, mature = store.compare("")["new"], store.stats()["metrics"]["mature_until"]
    last = result.over_time[-1].last_row
    assert (result.over_time[0].first_row, 2700 < last <= mature < 2950) == (1000, True)
    rows = [row for row in range(1000, last + 1) if final.get(row, "no")]
    assert result.rows == len(rows) < last - 1020
    for whose, learner, seen in (("champion", "dogd", 0), ("challenger", "lach", joined)):
        answers = first_answers(events[seen:], learner, **settings)
        chances = {row: answers[row].proba.get(final.get(row, "no"), 0) for row in rows}
        losses = {row: -math.log(max(p, 1e-6)) for row, p in chances.items()}
        assert [getattr(it, whose) for it in result.over_time] == pytest.approx(
            on_rows(result, losses)
        )
        later = [losses[row] for row in rows[result.warm_up_rows :]]
        assert getattr(result, whose) == pytest.approx(np.mean(later))


def test_rows_whose_slow_labels_are_still_to_come_do_not_count(tmp_path):
    events = labelled(4000, waits={"yes": 5, "no": 900})
    joined = next(at for at, it in enumerate(events) if it["time"] == 3200)
    with open_store(tmp_path) as store:
        send(store, events[:joined], 500)
        add(store, "lach")
        send(store, events[joined:], 500)
        result = store.compare("")["lach"]
        assert store.stats()["challengers"]["lach"]["completed"] > 300
    assert (result.verdict, result.rows, result.difference) == ("too_early", 0, None)


def test_it_is_the_same_however_batched_paged_or_recovered(tmp_path, monkeypatch):
    monkeypatch.setattr(answer_sample, "RECENT", 256)
    events, found = labelled(2500), []
    others = [{"id": 1, "features": {}, "key": "other", "event_id": at} for at in range(99)]
    for size, how in ((7, {}), (200, {"snapshot_every": 700}), (200, {"total_memory": 1})):
        folder = tmp_path / str(len(found))
        store = open_store(folder, **how)
        send(store, events[:1000], size)
        add(store, SLOW, "slow")
        for at in range(1000, len(events), 1000):
            send(store, [*events[at : at + 1000], others[at // 1000]], size)
        found.append(to_builtins(store.compare("")))
        crash(store)
        with open_store(folder) as store:
            assert to_builtins(store.compare("")) == found[0]
    assert found[0] == found[1] == found[2]
    # The sample stands for all the rows, in a fraction of the space.
    assert found[0]["slow"]["rows"] == pytest.approx(1900, rel=0.15)
    assert found[0]["slow"]["verdict"] == "worse"
    with open_store(folder) as store:
        assert all(it.sample.rows < 1000 for it in store._models("").models)


def test_a_damaged_sample_is_rebuilt(tmp_path):
    with open_store(tmp_path, challengers=[SLOW]) as store:
        send(store, labelled(800), 200)
        before = store.compare("")
    for file in tmp_path.glob("snapshots/*.sample"):
        file.write_bytes(file.read_bytes()[:-1])
    with open_store(tmp_path) as store:
        assert (store.compare(""), store.summary()["snapshot_fallbacks"]) == (before, 1)


@pytest.mark.parametrize("within", [["5", "20"], None])
def test_durations_are_compared_by_brier_score_or_else_pinball_loss(timer, tmp_path, within):
    events, asked = as_json(timed_events(1200)), {"task": "duration", "within": within}
    with open_store(tmp_path, learner=timer, challengers=["twin=timer"], stream=asked) as store:
        send(store, events[:600], 200)
        add(store, timer, "late")
        send(store, events[600:], 200)
        results, metrics = store.compare(""), store.stats()["metrics"]
    twin, late = results["twin"], results["late"]
    assert (twin.verdict, twin.difference) == ("as_good", 0)
    assert twin.loss == ("brier" if within else "pinball")
    assert 500 < late.rows < twin.rows - 250
    assert late.over_time[0].challenger > late.over_time[0].champion > 0
    if within:
        assert twin.champion == pytest.approx(metrics["brier"], rel=0.01)


def test_regressions_are_compared_by_absolute_error(tmp_path):
    events = [it | {"label": it["id"] % 5 + 0.5} if "label" in it else it for it in labelled(900)]
    with open_store(tmp_path, stream={"task": "regression"}) as store:
        send(store, events[:590], 200)
        add(store, SLOW)
        send(store, events[590:], 200)
        mature = [{"first_row": 0, "last_row": 799, "mature": 800}]
        paired = pair(tuple(store._models("").models), (mature, mature))
    rows = paired.ordinal.tolist()
    assert (paired.loss, 300 <= rows[0] <= 311, rows[-1]) == ("mae", True, 799)
    for losses, learner, seen in zip(paired.losses, ("dogd", SLOW), (0, 590), strict=True):
        answers = first_answers(events[seen:], learner, task="regression")
        assert losses == pytest.approx([abs(answers[row].value - row % 5 - 0.5) for row in rows])


def test_two_regressions_reach_a_verdict(tmp_path):
    options = {"learner": SLOW, "challengers": ["quick=dogd"], "stream": {"task": "regression"}}
    with open_store(tmp_path, **options) as store:
        send(store, spending(3000), 500)
        result, stats = store.compare("")["quick"], store.stats()
    assert (result.verdict, result.loss) == ("better", "mae")
    assert 2500 < result.rows <= stats["metrics"]["mature"]
    assert result.challenger == pytest.approx(
        stats["challengers"]["quick"]["metrics"]["mae"], rel=0.1
    )


@pytest.mark.parametrize("spread", [1.0, 2.0, 2.5])
def test_a_regression_that_is_too_low_does_not_win_by_its_absolute_error(spread):
    def verdict(seed, *answers):
        rows, ones = np.arange(4000), np.ones(4000)
        amounts = 1e90 * np.random.default_rng(seed).lognormal(0, spread, rows.size)
        errors = abs(1e90 * np.array(answers)[:, None] - amounts)
        tally = comparison._tally(Paired("mae", rows.size, rows, ones, ones, amounts, errors), 32)
        return comparison.judge([tally], *[Member(1, "dogd", "dogd", 0)] * 2)

    mean, median = math.exp(spread**2 / 2), 1.0
    for seed in range(20):
        too_low = verdict(seed, mean, median)
        assert too_low.high < 0
        assert too_low.verdict in ("worse", "unclear")
        assert verdict(seed, 4 * mean, mean).verdict == "better"
    assert (verdict(0, median, mean).verdict, "RMSE" in too_low.message) == ("better", True)


def test_it_is_unbiased_when_each_model_keeps_its_own_sample_of_the_pending_rows(tmp_path):
    """Slow labels are those that eviction takes, and here they have the larger loss."""
    events = labelled(12_000, waits={"yes": 1500, "no": 3})
    events = [it for it in events if it.get("label") != "no" or it["id"] % 2] + [
        {"id": it["id"], "label": "yes", "time": it["time"] + 1500}
        for it in events
        if it.get("label") == "no" and not it["id"] % 2 and it["time"] < 10_500
    ]
    events.sort(key=lambda it: it["time"])
    tight = {"memory": "200KB"}
    for at, how in enumerate((tight | {"no_spill": True}, tight, tight | {"spill_limit": "60KB"})):
        with open_store(tmp_path / str(at), challengers=["lach"], **how) as store:
            send(store, events, 2000)
            models, stats = store._models("").models, store.stats()
            windows = [it.engine.stats()["metrics"]["over_time"] for it in models]
            paired = pair(tuple(models), tuple(windows))
        assert (stats["kept_share"] < 0.7) == (how is not tight)
        assert paired.weight.sum() == pytest.approx(paired.ordinal[-1], rel=0.06)
        is_yes = paired.outcome == stats["classes"].index("yes")
        assert np.average(is_yes, weights=paired.weight) == pytest.approx(0.75, abs=0.02)
        assert (is_yes.mean() < 0.68) == (how is not tight)


def verdict_on(gaps, outcome=None):
    rows = np.arange(gaps.size)
    outcome = rows % 2 if outcome is None else outcome
    ones = np.ones(gaps.size)
    paired = Paired("log_loss", gaps.size, rows, ones, ones, outcome, np.array([ones, 1 + gaps]))
    member = Member(1, "dogd", "dogd", 0)
    return comparison.judge([comparison._tally(paired, 32)], member, member)


def test_spells_widen_the_interval_so_that_equal_models_are_seldom_told_apart():
    rng = np.random.default_rng(0)
    spells = (rng.normal(0, 0.2, 40).repeat(100) + rng.normal(0, 0.2, 4000) for _ in range(200))
    verdicts = [verdict_on(gaps).verdict for gaps in spells]
    assert verdicts.count("better") + verdicts.count("worse") <= 16


def test_each_verdict():
    noise = np.random.default_rng(0).normal(0, 0.05, 2000)
    cold_start = np.r_[np.full(200, 5.0), noise[200:] - 0.05]
    assert verdict_on(noise[:499] - 0.5).verdict == "too_early"
    assert verdict_on(noise - 0.5, np.arange(2000) < 19).verdict == "too_early"
    assert verdict_on(noise + 0.02).verdict == "worse"
    assert verdict_on(noise - noise.mean()).verdict == "as_good"
    assert verdict_on(10 * (noise - noise.mean())).verdict == "unclear"
    result = verdict_on(cold_start)
    assert (result.verdict, result.warm_up_rows) == ("better", 200)
    assert "after a cold start of 200" in result.message

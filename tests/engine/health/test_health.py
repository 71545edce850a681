import copy
import json
import warnings

import numpy as np
import polars as pl
import pytest

import belated
from belated.engine.health import CODES
from belated.engine.model import engine_of
from tests.scripts import awkward_script, play, play_batch

DAY, MONDAY = 86_400.0, 1_700_438_400.0
SILENT = {"timeout": "10d", "default_label": "ok"}


class Orders:
    """Days are counted from a Monday. About a tenth of the rows are fraud."""

    def __init__(self, days=40, per_day=500, seed=0):
        self.rng = rng = np.random.default_rng(seed)
        self.day = np.sort(rng.uniform(0, days, days * per_day))
        x = rng.normal(size=(self.day.size, 2))
        self.is_fraud = rng.random(self.day.size) < 1 / (1 + np.exp(3 - 1.5 * x[:, 0]))
        self.labels = np.where(self.is_fraud, "fraud", "ok")
        self.features = {"risk": x[:, 0], "amount": np.exp(3 + x[:, 1])}
        self.features["shop"] = rng.choice(list("abcd"), self.day.size)
        self.arrival = self.day + rng.exponential(0.2, self.day.size)

    def between(self, first, last):
        return (self.day >= first) & (self.day < last)

    def hold(self, first, last, rows=True):
        self.arrival[(self.arrival > first) & (self.arrival < last) & rows] = last

    def replay(self, until=np.inf, **settings):
        """The model, after the events before that day."""
        arrival = np.where(self.arrival < until, MONDAY + DAY * self.arrival, np.nan)
        frame = pl.DataFrame(self.features | {"label": self.labels, "t": MONDAY + DAY * self.day})
        frame = frame.with_columns(lt=arrival).fill_nan(None).filter(self.day < until)
        result = belated.replay(frame, event_time="t", label_time="lt", learner="dogd", **settings)
        return result.models["dogd"]


def codes(model):
    return [finding["code"] for finding in model.stats()["health"]]


def history(model, but=("worse_than_baseline",)):
    """`dogd` really does lose to the baseline at times, when labels come in bulk."""
    return [it for it in engine_of(model).health_history() if it["code"] not in but]


def only_episode(model, code, since, until, within):
    (episode,) = history(model)
    assert episode["code"] == code
    assert (episode["since"] - MONDAY) / DAY == pytest.approx(since, abs=within)
    assert (episode["until"] - MONDAY) / DAY == pytest.approx(until, abs=within)
    return episode["message"]


def feed(model, rows, label=lambda row: row % 2, features=lambda row: {"x": row % 2}):
    for row in rows:
        model.observe(row, features(row), row)
        if label(row) is not None:
            model.label(row, label(row), row)


@pytest.mark.parametrize("seed", range(3))
def test_a_clean_stream_raises_nothing(seed):
    orders = Orders(seed=seed)
    assert history(orders.replay(), but=()) == []
    orders.arrival = orders.day + orders.rng.exponential(np.where(orders.is_fraud, 5, 0.25))
    assert history(orders.replay(), but=()) == []
    orders.arrival[~orders.is_fraud] = np.nan
    assert history(orders.replay(**SILENT)) == []


@pytest.mark.parametrize(
    ("held", "named", "soon"),
    [("all", "The labels have", 0.1), ("ok", "'ok'", 0.2), ("fraud", "'fraud'", 1.0)],
)
def test_a_stalled_feed_is_reported_soon_and_clears_with_its_next_label(held, named, soon):
    orders = Orders()
    orders.hold(20, 25, (orders.labels == held) | (held == "all"))
    assert codes(orders.replay(until=20 + soon)) == ["labels_stalled"]
    assert named in only_episode(orders.replay(), "labels_stalled", 20, 25, within=0.1)


def test_a_stall_is_reported_where_only_positives_report():
    orders = Orders()
    orders.arrival[~orders.is_fraud] = np.nan
    orders.hold(20, 25)
    message = only_episode(orders.replay(**SILENT), "labels_stalled", 20, 25, within=0.1)
    assert "learned as 'ok', until a late label corrects them" in message
    assert "evidence" not in message  # only `auto` draws any from silence


def test_a_stall_is_reported_when_only_advance_moves_the_clock():
    model = Orders().replay(until=20)
    model.advance(MONDAY + 20.005 * DAY)
    assert codes(model) == []
    with pytest.warns(belated.HealthWarning, match="labels_stalled"):
        model.advance(MONDAY + 20.2 * DAY)


def test_no_label_is_overdue_while_no_row_waits():
    model = belated.Model("dogd")
    feed(model, range(1000))
    model.advance(5000)
    assert codes(model) == []


def test_a_feed_that_never_began_is_stalled_once_rows_time_out():
    model = belated.Model("dogd", timeout=500)
    feed(model, range(500), label=lambda row: None)
    assert codes(model) == []
    feed(model, range(500, 700), label=lambda row: None)
    assert codes(model) == ["labels_stalled"]
    feed(model, range(700, 732))
    assert codes(model) == []


def office_hours(day):
    opens = np.floor(day) + (day % 1 > 17 / 24) + 9 / 24
    day = np.where((day % 1 < 9 / 24) | (day % 1 > 17 / 24), opens, day)
    return np.where(day % 7 >= 5, day // 7 * 7 + 7 + 9 / 24, day)


@pytest.mark.parametrize("start", [0, 2, 4])
@pytest.mark.parametrize("rows_rest", [False, True])
def test_nights_and_weekends_are_no_stall(start, rows_rest):
    orders = Orders()
    orders.day, orders.arrival = orders.day + start, office_hours(orders.arrival + start)
    if rows_rest:
        orders.day = office_hours(orders.day)
    assert history(orders.replay()) == []


@pytest.mark.parametrize("period", [1, 7, 30])
def test_a_file_is_no_stall_until_it_is_late(period):
    orders = Orders(days=12 * period, per_day=1500 // period)
    orders.arrival = np.ceil(orders.arrival / period) * period + orders.is_fraud / DAY
    assert history(orders.replay()) == []
    orders.hold(8.5 * period, 12 * period)
    assert "labels_stalled" in codes(orders.replay(until=11 * period))


def test_an_outage_is_not_learned_as_usual_unless_it_recurs():
    orders = Orders(days=50)
    for day in (15, 22, 29, 36):
        orders.hold(day, day + 1)
    stalls = [it for it in history(orders.replay()) if it["code"] == "labels_stalled"]
    assert [round((it["since"] - MONDAY) / DAY) for it in stalls] == [15, 22]


def test_a_class_that_gives_way_to_another_has_not_stalled():
    orders = Orders()
    orders.labels[orders.between(20, 40)] = "fraud"
    assert {it["code"] for it in history(orders.replay())} == {"label_rate_changed"}


def test_lost_labels_change_the_rate_until_they_come_again():
    orders = Orders()
    orders.arrival[orders.between(20, 26) & (orders.rng.random(orders.day.size) < 0.5)] = np.nan
    only_episode(orders.replay(), "label_rate_changed", 20, 27, within=1.5)


def test_a_new_class_rate_becomes_the_usual_one():
    orders = Orders(days=70)
    orders.labels[orders.between(25, 70) & (orders.features["risk"] > 0.5)] = "fraud"
    assert codes(orders.replay(until=32)) == ["label_rate_changed"]
    (episode,) = history(orders.replay())
    assert "class 'fraud'" in episode["message"]
    assert episode["until"] is not None


def test_a_rush_of_rows_is_no_change_in_the_labels():
    orders = Orders()
    orders.day = np.where(orders.day < 30, orders.day, 30 + (orders.day - 30) / 3)
    orders.arrival = orders.day + 3
    assert history(orders.replay()) == []


@pytest.mark.parametrize("classes", [None, [0, 1]])
def test_one_class_only_lasts_until_another_comes(classes):
    model = belated.Model("dogd", classes=classes)
    feed(model, range(800), label=lambda row: None if row % 10 else 1)
    (finding,) = model.stats()["health"]
    assert (finding["code"], finding["since"]) == ("one_class_only", 0)
    for name in ("`timeout`", "`default_label`", "--timeout", "--default-label"):
        assert name in finding["message"]
    model.label(799, 0, 799)
    assert codes(model) == []


def test_a_default_label_that_every_row_takes_is_one_class_only():
    model = belated.Model("dogd", timeout=50, default_label=0)
    feed(model, range(300), label=lambda row: None)
    assert codes(model) == ["one_class_only"]
    feed(model, range(300, 332), label=lambda row: 1)
    assert codes(model) == []


def test_a_new_class_is_named_for_a_while():
    orders = Orders()
    orders.labels[np.searchsorted(orders.day, 20)] = "fruad"
    assert "'fruad'" in only_episode(orders.replay(), "new_class", 20, 22, within=1)


def test_a_declared_class_is_not_new():
    model = belated.Model("dogd", classes=[0, 1, 2])
    feed(model, range(600), label=lambda row: 2 if row == 500 else row % 2)
    assert history(model) == []


def test_labels_with_other_ids_are_unmatched_until_they_are_mended():
    model = belated.Model("dogd")
    for row in range(1500):
        model.observe(row, {"x": row % 2}, row)
        model.label(str(row) if 500 <= row < 1000 else row, row % 2, row)
        if row == 700:
            assert codes(model) == ["labels_unmatched"]
    (episode,) = history(model)
    assert (episode["since"], episode["until"]) == pytest.approx((500, 1130), abs=64)


def test_labels_that_come_after_their_rows_expired_are_unmatched():
    orders = Orders(days=10)
    (finding,) = orders.replay(until=10, timeout="2h").stats()["health"]
    assert finding["code"] == "labels_unmatched"
    assert "longer `timeout`" in finding["message"]


@pytest.mark.parametrize("lead", [1, 300, 5000])
def test_labels_that_simply_come_first_are_not_unmatched(lead):
    model = belated.Model("dogd")
    for time in range(2000 + lead):
        if time < 2000:
            model.label(time, time % 2, time)
        if time >= lead:
            model.observe(time - lead, {"x": 1.0}, time)
    assert history(model) == []


@pytest.mark.parametrize("stray", [3000, 1e9])
def test_a_stray_time_is_named_for_a_while(stray):
    model = belated.Model("dogd")
    feed(model, range(1000))
    model.observe("stray", {"x": 1.0}, stray)
    feed(model, range(1000, 1010))
    (finding,) = model.stats()["health"]
    assert (finding["code"], finding["since"]) == ("time_doubted", 999 + (stray == 3000))
    assert f"{stray:.0f}" in finding["message"]
    feed(model, range(1010, 2100))
    assert codes(model) == []


def test_a_leap_that_all_later_events_share_is_named_too():
    model = belated.Model("dogd")
    feed(model, range(1000))
    feed(model, range(10**6, 10**6 + 200))
    assert "leapt from time 999 to time 1000" in model.stats()["health"][0]["message"]


def test_findings_keep_the_users_time_after_the_clock_is_set_back():
    model = belated.Model("dogd")
    model.observe("today", {"x": 1.0}, 50_000)
    feed(model, range(2000), label=lambda row: row % 2 if row < 1500 else None)
    doubt, stall = history(model)
    assert "set it back from time 50000" in doubt["message"]
    assert (stall["code"], stall["since"]) == ("labels_stalled", 1499)


@pytest.mark.parametrize("factor", [100, 0.01])
@pytest.mark.parametrize("name", ["amount", "risk"])
def test_a_changed_unit_is_reported_until_it_is_changed_back(name, factor):
    orders = Orders()
    orders.features[name][orders.between(20.3, 26)] *= factor
    message = only_episode(orders.replay(), "feature_shifted", 20.3, 26.4, within=0.8)
    assert f"'{name}'" in message
    assert f"times {'more' if factor > 1 else 'less'}" in message


def test_drift_seasons_trends_and_dates_are_no_trouble():
    orders = Orders(days=60)
    day, noise = orders.day, orders.rng.normal(size=orders.day.size)
    orders.features |= {
        "drift": noise + day / 5,
        "season": 10 * np.sin(day / 3) + noise,
        "growth": np.exp(day / 4),
        "through_zero": day - 30,
        "row": np.arange(day.size),
        "date": MONDAY + DAY * np.floor(day),
        "coded_date": 1000 * (day // 30) + np.floor(day % 30) + 1,
        "month": day // 30,
        "weekday": np.floor(day % 7),
    }
    assert history(orders.replay()) == []


def test_a_vanished_feature_is_reported_until_it_returns():
    orders = Orders()
    orders.features["amount"][orders.between(20, 26)] = np.nan
    message = only_episode(orders.replay(), "feature_missing", 20, 26.4, within=0.8)
    assert "'amount' are missing, where 100% of rows" in message


@pytest.mark.parametrize(("name", "value"), [("amount", 0.0), ("shop", "a")])
def test_a_stuck_feature_is_reported_until_it_moves(name, value):
    orders = Orders()
    orders.features[name][orders.between(20, 26)] = value
    assert f"'{name}'" in only_episode(orders.replay(), "feature_constant", 20.3, 26.3, within=0.8)


@pytest.mark.parametrize("factor", [100, np.nan, 0])
def test_a_lasting_change_in_a_feature_becomes_normal(factor):
    orders = Orders()
    orders.features["amount"][orders.between(10, 40)] *= factor
    (episode,) = history(orders.replay())
    assert 20 < (episode["until"] - MONDAY) / DAY < 35


def test_many_features_make_one_finding():
    model = belated.Model("dogd")
    feed(model, range(1000), features=lambda row: {f"x{j}": row % 7 for j in range(20)})
    feed(model, range(1000, 1500), features=lambda row: {})
    (finding,) = model.stats()["health"]
    assert "and 17 more" in finding["message"]


@pytest.mark.filterwarnings("ignore::belated.BudgetWarning")
def test_a_forgotten_feature_does_not_take_the_name_of_its_slots_next_owner():
    model = belated.Model("dogd", memory="200KB")
    feed(model, range(1000), features=lambda row: {"gone": row % 7})
    feed(model, range(1000, 1500), features=lambda row: {})
    feed(model, range(1500, 2500), features=lambda row: {f"new{row}-{j}": 1 for j in range(9)})
    assert "a feature that is now forgotten" in history(model)[0]["message"]


def test_pending_overflow_lasts_while_rows_are_evicted():
    model = belated.Model("dogd", memory="100KB")
    with pytest.warns(belated.HealthWarning, match="pending_overflow") as caught:
        feed(model, range(400), label=lambda row: None)
    assert [issubclass(it.category, belated.BudgetWarning) for it in caught] == [True]
    (finding,) = model.stats()["health"]
    assert f"{model.stats()['evicted']} have been evicted" in finding["message"]
    model.resize("1MB")
    feed(model, range(400, 1500))
    assert codes(model) == []


def test_pending_overflow_holds_between_two_draws_of_the_sample():
    model = belated.Model("dogd", memory="16MB")
    rows = pl.DataFrame({"id": range(120_000), "x": 1.0})
    with pytest.warns(belated.HealthWarning, match="pending_overflow"):
        model.observe_many(rows)
    assert [it["until"] for it in history(model) if it["code"] == "pending_overflow"] == [None]


def test_worse_than_baseline_lasts_until_the_model_has_relearned():
    """The rule turns round just as the labels become slow, so the model is wrong for long."""
    orders = Orders(days=60)
    orders.features["risk"][orders.between(20, 60)] *= -1
    orders.arrival[orders.between(20, 25)] = 25
    (episode,) = history(orders.replay(), but=["labels_stalled", "label_rate_changed"])
    assert episode["code"] == "worse_than_baseline"
    assert (episode["since"] - MONDAY) / DAY == pytest.approx(20, abs=1)
    assert 25 < (episode["until"] - MONDAY) / DAY < 50


def test_rows_are_not_judged_while_only_their_quick_class_has_come():
    """Among the rows that have labels, the newest are all fraud, of which the model sees little."""
    orders = Orders(days=60)
    orders.features["risk"][orders.between(40, 60)] *= -1
    orders.arrival = orders.day + np.where(orders.is_fraud, 0.1, 0.1 + 30 * orders.between(40, 60))
    assert "worse_than_baseline" not in codes(orders.replay(until=60))


@pytest.mark.parametrize("memory", ["32KB", "45KB", "160KB", "1MB"])
def test_a_small_budget_holds_the_checks_and_still_finds_a_stall(memory):
    model = belated.Model("dogd", memory=memory, timeout=5)
    feed(model, range(600), label=lambda row: row % 2 if row < 500 else None)
    stats = model.stats()
    assert codes(model) == ["labels_stalled"]
    assert stats["bytes_by_share"]["metrics"] <= 0.08 * stats["memory"]


@pytest.mark.parametrize("batches", [False, True])
def test_each_episode_warns_once_at_the_callers_line(batches):
    model = belated.Model("dogd")
    with warnings.catch_warnings(record=True, action="always") as caught:
        for start in range(0, 3000, 50):
            rows = pl.DataFrame({"id": range(start, start + 50)}).with_columns(x=pl.col("id") % 2)
            labels = rows.rename({"x": "label"}).filter(not 1000 <= start < 1500)
            if batches:
                model.observe_many(rows)
                model.label_many(labels)
            else:
                [model.observe(row, {"x": x}) for row, x in rows.iter_rows()]
                [model.label(*line) for line in labels.iter_rows()]
            model = copy.deepcopy(model) if start == 1300 else model
    (warning,) = caught
    assert (warning.category, warning.filename) == (belated.HealthWarning, __file__)
    assert str(warning.message).startswith("labels_stalled: ")


def test_a_backtest_warns_of_episodes_that_have_ended_but_not_of_dozens():
    orders = Orders(days=60)
    for k, row in enumerate(range(2000, 28_000, 2000)):
        orders.labels[row] = f"x{k}"
    with pytest.warns(belated.HealthWarning, match="new_class.*This ended at") as caught:
        assert len(history(orders.replay())) == 13
    assert sum("new_class" in str(it.message) for it in caught) == 3


@pytest.mark.filterwarnings("ignore::belated.BudgetWarning")
@pytest.mark.parametrize("memory", ["60KB", "400KB", "256MB"])
def test_findings_depend_on_the_events_alone(memory):
    script = [it for it in awkward_script(2, rows=3000) if not is_held(it)]
    single, whole, cut = (belated.Model("dogd", memory=memory, timeout=300) for _ in range(3))
    play(single, script)
    play_batch(whole, script)
    for start in range(0, len(script), 397):
        play_batch(cut, script[start : start + 397])
        cut.predict({"x0": 1.0})
        cut.stats()
        cut = copy.deepcopy(cut)
    found = history(single, but=())
    assert found == history(whole, but=()) == history(cut, but=())
    assert len({it["code"] for it in found}) >= 2
    stats = json.loads(json.dumps(cut.stats(), allow_nan=False))
    assert stats["health"] == engine_of(single).health()
    assert stats["bytes_by_share"]["metrics"] <= 0.08 * stats["memory"]


def is_held(event):
    return isinstance(event.content, str) and 2000 < event.time < 2400


def test_the_docs_cover_every_code(request):
    for page in ("health.md", "operating.md"):
        text = (request.config.rootpath / "docs" / page).read_text("utf-8")
        assert [code for code in CODES if f"`{code}`" not in text] == []

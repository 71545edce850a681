"""The features of an entity's history, against sums over its whole past."""

from math import log2

import numpy as np
import pytest

import belated
from belated.core.errors import ConfigError
from belated.engine.history import targets
from tests.engine.history.watcher import watched_model

pytestmark = pytest.mark.filterwarnings("ignore::belated.HealthWarning")
CARDS, ROWS, DELAY = 10, 600, 25.5  # each card comes every 10 ticks, so that is the typical gap
SPANS = {"just now": 4 * CARDS, "lately": 32 * CARDS, "in the long run": 1024 * CARDS}
AMOUNTS = np.random.default_rng(0).lognormal(3, 1, ROWS)
IS_FRAUD = np.random.default_rng(1).random(ROWS) < np.where(np.arange(ROWS) % CARDS == 9, 0.6, 0.1)


def near(value):
    return pytest.approx(value, abs=0.01)  # features are kept to 1/256


def played(is_fraud=IS_FRAUD, only_frauds=False, more=(), **settings):
    model, answered, trained = watched_model(entities="card", classes=["ok", "fraud"], **settings)
    events = [(row, row, None) for row in range(ROWS)]
    for row in np.flatnonzero(is_fraud | (not only_frauds)).tolist():
        events.append((row + DELAY, row, "fraud" if is_fraud[row] else "ok"))
    for time, row, label in sorted([*events, *more], key=lambda event: event[0]):
        if label is None:
            model.observe(row, {"card": row % CARDS, "amount": AMOUNTS[row]}, time)
        elif time < ROWS:
            model.label(row, label, time)
    return model, answered, trained


def test_each_feature_is_what_its_name_says():
    now = ROWS - 1
    found = {name.removeprefix("card: "): value for name, value in played()[1][now].items()}
    past = np.arange(now % CARDS, now, CARDS)
    known, everyone = past[past + DELAY < now], np.arange(int(now - DELAY) + 1)
    frauds, instant = known[IS_FRAUD[known]], CARDS / 256
    run = known[np.flatnonzero(~IS_FRAUD[known])[-1] + 1 :]

    def faded(times, span):
        return (0.5 ** ((now - times) / SPANS[span])).sum()

    long = "in the long run"
    usual = faded(everyone[IS_FRAUD[everyone]] + DELAY, long) / faded(everyone + DELAY, long)
    expected = {
        "time since its last row": log2(CARDS + instant),
        "time since its first row": log2(now - past[0] + instant),
        "rows waiting": log2(2.5),
        "age of its waiting rows": log2(1.5 * CARDS + instant),
        "outcomes known": log2(faded(known + DELAY, long) + 0.25),
        "last outcome": int(IS_FRAUD[known[-1]]),
        "time since an uncommon outcome": log2((now - frauds[-1] - DELAY) / CARDS + 0.25),
        "uncommon outcomes in a row": log2(1 + run.size),
        "age of that run": log2(2 + (now - run[0] - DELAY) / CARDS) if run.size else 0,
    }
    for span in SPANS:
        bad, all = faded(frauds + DELAY, span), faded(known + DELAY, span)
        expected[f"rows {span}"] = log2(faded(past, span) + 0.25)
        expected[f"rate of fraud {span}"] = log2(
            (bad / usual + 2) / ((all - bad) / (1 - usual) + 2)
        )
    assert {name: found.pop(name) for name in expected} == near(expected)
    mean = np.average(AMOUNTS[past], weights=0.5 ** ((now - past) / SPANS[long]))
    recent = np.average(AMOUNTS[past], weights=0.5 ** ((now - past) / SPANS["just now"]))
    assert found.pop("amount over its recent mean") == near(log2(AMOUNTS[now] / recent))
    # The first rows came before the amount was chosen.
    assert found.pop("amount over its mean") == pytest.approx(log2(AMOUNTS[now] / mean), abs=0.5)
    assert found.keys() == {"recent amount over its mean", "mean amount"}


def test_a_row_trains_on_the_history_that_it_was_answered_on():
    _, answered, trained = played()
    assert len(trained) > 500
    assert trained == answered[: len(trained)]


def test_the_future_moves_no_earlier_feature():
    """Rows from 300 on have their labels after row 325."""
    flipped = np.where(np.arange(ROWS) < 300, IS_FRAUD, ~IS_FRAUD)
    real, altered = played()[1], played(flipped)[1]
    assert real[:326] == altered[:326]
    assert real[326] != altered[326]


def test_a_correction_undoes_the_wrong_label():
    right = (np.arange(ROWS) % CARDS != 9) & IS_FRAUD
    wrong = right | np.isin(np.arange(ROWS), [499, 559])
    mended = played(wrong, more=[(590.5, 499, "ok"), (590.6, 559, "ok")])[1]
    assert mended[589]["card: rate of fraud just now"] > 1
    assert mended[-1] == near(played(right)[1][-1])


def test_a_silent_row_counts_only_as_its_label_would_have_come():
    model, answered, _ = watched_model(entities="card", timeout=1000, default_label="ok")
    for row in range(400):
        model.observe(row, {"card": row % CARDS}, row)
        if row % 7 == 0 and row > 20:
            model.label(row - 20, "fraud", row)
    for row in range(400, 420):
        model.observe(row, {"card": "new"}, 400)
    for time in (400, 420, 500):
        model.advance(time)
        model.predict({"card": "new"})
    known = [2 ** its["card: outcomes known"] - 0.25 for its in answered[-3:]]
    assert known == pytest.approx(20 * (1 - np.exp([0, -1, -5])), abs=0.3)
    assert answered[-3]["card: rate of fraud lately"] == near(0)
    assert answered[-1]["card: rate of fraud lately"] < -3


def test_a_censored_row_is_no_clean_outcome():
    model, answered, _ = watched_model(entities="card", timeout=1000, default_label="ok")
    model.observe("first", {"card": "other"}, 0)
    model.label("first", "fraud", 20)
    for row in range(30):
        model.observe(row, {"card": "blocked"}, 20)
        model.censor(row, 20)
    model.advance(500)
    model.predict({"card": "blocked"})
    assert answered[-1]["card: outcomes known"] == near(log2(0.25))


def test_rows_go_by_their_own_times_where_the_clock_does_not():
    model, answered, _ = watched_model(entities="card")
    for row in range(200):
        model.observe(row, {"card": row % CARDS}, row)
    model.observe(200, {"card": 0}, 190 + 2**9)  # the clock doubts this jump
    assert answered[-1]["card: time since its last row"] == near(9)
    model.advance(10**6)
    model.observe(201, {"card": 1}, 191 + 64)
    assert answered[-1]["card: time since its last row"] == near(6)


def test_durations_and_further_classes_have_outcomes_of_their_own():
    model, answered, _ = watched_model(entities="team", task="duration")
    for row in range(200):
        model.observe(row, {"team": row % 2}, 100 * row)
        model.label(row, None, 100 * row + (64 if row % 2 else 4))
    assert answered[-1]["team: duration in the long run"] == pytest.approx(2, abs=0.1)
    assert (
        answered[-1]["team: share ended soon lately"]
        < -5
        < answered[-2]["team: share ended soon lately"]
    )
    model, answered, _ = watched_model(entities="team")
    for row in range(200):
        model.observe(row, {"team": row % 3})
        model.label(row, "abc"[row % 3])
    assert answered[-1]["team: rate of b lately"] > 4 > -2 > answered[-1]["team: rate of c lately"]


def test_a_pair_is_an_entity_and_a_row_may_come_in_parts():
    whole, parts = (watched_model(entities=["card + shop"]) for _ in range(2))
    for row in range(ROWS):
        features = {"card": row % 4, "shop": row % 3, "amount": AMOUNTS[row]}
        whole[0].observe(row, features, row)
        for name, value in features.items():
            parts[0].observe(row, {name: value}, row)
    assert whole[1][-1]["card+shop: time since its last row"] == near(log2(12))
    assert parts[1][-3] == {}
    name = "card+shop: amount over its recent mean"
    assert parts[1][-1][name] == near(whole[1][-1][name])
    assert parts[1][-1]["card+shop: rows lately"] == whole[1][-1]["card+shop: rows lately"]


def test_the_amounts_are_the_skewed_numbers_whatever_they_are_called():
    model, answered, _ = watched_model(entities="card")
    rng = np.random.default_rng(0)
    for row in range(300):
        others = {"hour": row % 24, "is_new": row % 2, "at": 1.7e9 + row, "z": rng.normal()}
        others |= {f"x{j}": 100 + value for j, value in enumerate(rng.normal(size=100))}
        model.observe(row, {"card": row % CARDS, "q": AMOUNTS[row], **others})
    assert [name for name in answered[-1] if ": mean" in name] == ["card: mean q"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"entities": ["card+"]}, "'card\\+' is not usable"),
        ({"entities": ["a+a"]}, "not usable"),
        ({"entities": [1]}, "Give names of features"),
        ({"entities": [f"e{n}" for n in range(17)]}, "at most 16"),
        ({"entities": "a+b", "text": "b"}, "'b' is named as text, and as"),
        ({"entities": "a", "memory": "100KB"}, "too small for .* these entities"),
    ],
)
def test_wrong_settings_are_refused(settings, message):
    with pytest.raises(ConfigError, match=message):
        belated.Model(**settings)


def test_a_name_that_no_row_has_is_warned_of():
    model = belated.Model("dogd", entities=["crad", "SHOP", "card"])
    for row in range(199):
        model.observe(row, {"card": 1, "shop": "a"})
    with pytest.warns(belated.InputWarning, match="is named as an entity") as caught:
        model.observe(199, {"card": 1, "shop": "a"})
    assert [str(it.message).split()[0] for it in caught] == ["'SHOP'", "'crad'"]


def spending(*corrections):
    """Card 9 spends a hundred times as much as the others, and card 8 only on every other row."""
    model, answered, _ = watched_model(entities="card", task="regression")
    for row in range(ROWS):
        model.observe(row, {"card": row % CARDS}, row)
        amount = AMOUNTS[row] * (100 if row % CARDS == 9 else row % 20 != 8)
        model.label(row, 1e12 if row == 301 and corrections else amount, row)
        if row in corrections:
            model.label(301, AMOUNTS[301], row)
    names = (f"card: {it} in the long run" for it in ("share with an outcome", "mean outcome"))
    return np.array([[answered[ROWS - CARDS + card][it] for card in range(CARDS)] for it in names])


def test_amounts_have_their_share_and_their_mean():
    shares, means = spending()
    assert shares.argmin() == 8
    assert means[8] < means[:8].min() < means[:8].max() + 3 < means[9]


def test_a_correction_takes_an_absurd_amount_out_of_the_history():
    assert spending(-1)[1, 1] > 3
    assert spending(350) == pytest.approx(spending(), abs=0.15)


@pytest.mark.parametrize("at", [0, 1])
def test_an_absurd_first_amount_does_not_flatten_the_history(at):
    found = targets.Targets()
    for amount in np.insert(np.linspace(5, 15, 50), at, 1e12):
        targets.terms(found, amount, True)
    assert targets.squashed(found, 15.0) - targets.squashed(found, 5.0) > 1

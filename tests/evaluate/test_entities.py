"""Entities, text and lists in files, and in the models that they leave."""

import json
import warnings

import numpy as np
import polars as pl
import pytest

import belated
from belated.core.errors import InputError
from tests.engine.history.payments import NAMED, events, give

ROWS = [
    {"id": it["id"], "t": it["time"], **it["features"], "label": "gift" in it["features"]["note"]}
    for it in events(500)
    if "features" in it
]
ROLES = {"id": "id", "event_time": "t", "delay": 9.5, **NAMED}


def notes(frame, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        belated.replay(frame, learner="dogd", **options)
    return " ".join(str(it.message) for it in caught if it.category is belated.InputWarning)


@pytest.mark.parametrize("name", ["rows.parquet", "rows.jsonl", "rows.json", "rows.csv", "pandas"])
def test_a_file_gives_what_single_calls_do_and_so_does_its_model(name, tmp_path):
    frame, source = pl.DataFrame(ROWS), tmp_path / name
    frame = frame.drop("tags") if name == "rows.csv" else frame
    if name == "pandas":
        source = frame.to_pandas()
    else:
        getattr(frame, "write_" + source.suffix[1:].replace("jsonl", "ndjson"))(source)
    result, model, expected = belated.replay(source, **ROLES), belated.Model(**NAMED), []
    rows = frame.drop("id", "t", "label").to_dicts()
    for at, row in enumerate(ROWS):
        if at >= 10:
            model.label(at - 10, ROWS[at - 10]["label"], at - 0.5)
        expected.append(model.observe(row["id"], rows[at], row["t"]).proba.get(True))
    assert result.predictions[100:, -2].to_list() == expected[100:]
    for at in range(490, 500):
        model.label(at, ROWS[at]["label"], at + 9.5)
    assert [*map(result.models["auto"].predict, rows[:20])] == [*map(model.predict, rows[:20])]


def test_a_log_of_events_with_lists_is_replayed(tmp_path):
    path, model = tmp_path / "events.jsonl", belated.Model("dogd", **NAMED)
    path.write_text("".join(json.dumps(event) + "\n" for event in events(300)))
    for event in events(300):
        give(model, event)
    replayed = belated.replay(path, learner="dogd", **NAMED).models["dogd"]
    assert replayed.stats()["metrics"] == model.stats()["metrics"]


def test_a_resumed_replay_keeps_them_and_refuses_others(tmp_path):
    frame = pl.DataFrame(ROWS).with_columns(at=pl.col("t") + 0.5)
    roles = {"id": "id", "event_time": "t", "label_time": "at"}
    whole = belated.replay(frame, **roles, **NAMED).predictions
    first = belated.replay(frame[:250], **roles, **NAMED).models["auto"]
    rest = belated.replay(frame[250:], **roles, resume=first).predictions
    assert rest[:, -1].equals(whole[250:, -1])
    with pytest.raises(belated.BelatedError, match="--entity"):
        belated.replay(frame[250:], **roles, resume=first, entities="card")


def test_the_report_weighs_text(tmp_path):
    belated.replay(pl.DataFrame(ROWS), **ROLES, report=tmp_path / "report.html")
    assert "note" in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.parametrize(("setting", "flag"), [("entities", "--entity"), ("text", "--text")])
def test_a_column_that_is_not_there_is_refused(setting, flag):
    with pytest.raises(InputError, match=f"crad.*{flag}|{flag}.*crad"):
        belated.replay(pl.DataFrame(ROWS), **{setting: "crad"})


def test_columns_that_look_like_entities_or_text_get_a_note():
    rng = np.random.default_rng(0)
    number = rng.integers(2000, size=5000)
    frame = pl.DataFrame({"label": rng.random(5000) < 0.5, "country": (number % 30).astype(str)})
    frame = frame.with_columns(
        country="c" + pl.col("country"), unique=pl.format("u{}", pl.row_index())
    )
    assert notes(frame) == ""
    holder = frame.with_columns(holder=pl.Series([f"h{n}" for n in number]))
    assert "'holder' looks like an entity" in notes(holder)
    assert notes(holder, entities="holder") == ""
    assert "--entity" in notes(frame.with_columns(customer=number))
    titled = frame.with_columns(title=pl.Series([f"how to do {n}" for n in number]))
    assert "'title' looks like text" in notes(titled)
    assert notes(titled, text="title") == ""

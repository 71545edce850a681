"""One table in every format: a replay, saved and then served, equals one unbroken replay."""

import json
from datetime import date, timedelta
from uuid import UUID

import numpy as np
import polars as pl
import pytest

import belated
from tests.live.feeding import model_stats, open_store, send

pytestmark = pytest.mark.filterwarnings("ignore::belated.InputWarning")
ROWS, DELAY = 120, 5
ROLES = {"id": "id", "event_time": "seen", "label_time": "known", "learner": "dogd"}
ROLES |= {"memory": "2MB", "categorical": "shop", "missing": "age=-1"}


def table(seed):
    rng = np.random.default_rng(seed)
    amount, shop = rng.integers(1, 400_000, ROWS) / 100, rng.choice([4121, 5732, 6011], ROWS)
    ids = [UUID(bytes=rng.bytes(16)) for _ in range(ROWS)] if seed % 2 else range(ROWS)
    seen = 10 * np.arange(ROWS) + 1000 * (
        np.arange(ROWS) >= ROWS // 2
    )  # no label is due at the cut
    return pl.DataFrame(
        {
            "id": [str(id).upper() for id in ids],
            "seen": seen,
            "known": seen + 10 * DELAY + 1,
            "amount": [None if rng.random() < 0.1 else it for it in amount],
            "age": rng.choice([-1, 25, 40, 71], ROWS),
            "shop": shop,
            "country": rng.choice(["NA", "FR", "BR"], ROWS),
            "since": [date(2020, 1, 1) + timedelta(int(it)) for it in rng.integers(0, 999, ROWS)],
            "is_new": rng.random(ROWS) < 0.3,
            "label": np.where((shop == 5732) ^ (amount > 3000), "fraud", "ok"),
        }
    )


def as_text(frame, thousands=",", mark=".", day="%Y-%m-%d"):
    signs = str.maketrans(",.", thousands + mark)
    amount = pl.col("amount").map_elements(lambda it: f"{it:,.2f}".translate(signs), pl.String)
    label = pl.when(pl.col("seen") % 70 == 0).then(pl.col("label").str.to_uppercase())
    return frame.with_columns(
        amount.fill_null("n/a"), pl.col("since").dt.strftime(day), label.otherwise("label")
    ).cast(pl.String)


def write_arff(frame, path):
    kinds = {"id": "string", "country": "string", "label": "{ok,fraud}", "is_new": "{true,false}"}
    kinds["since"] = 'date "yyyy-MM-dd"'
    head = "".join(f"@attribute {name} {kinds.get(name, 'numeric')}\n" for name in frame.columns)
    path.write_text(
        f"@relation r\n{head}@data\n{frame.write_csv(include_header=False, null_value='?')}"
    )


def write_xlsx(frame, path):
    frame.to_pandas().to_excel(path, index=False)


# How each is spelled, and how it is written.
FORMATS = {
    "us.csv": (lambda it: as_text(it, day="%m/%d/%Y"), pl.DataFrame.write_csv),
    "de.csv": (
        lambda it: as_text(it, ".", ",", "%d.%m.%Y"),
        lambda it, to: it.write_csv(to, separator=";"),
    ),
    "uk.tsv": (
        lambda it: as_text(it, day="%d %b %Y"),
        lambda it, to: it.write_csv(to, separator="\t"),
    ),
    "quoted.jsonl": (as_text, pl.DataFrame.write_ndjson),
    "typed.jsonl": (pl.DataFrame, pl.DataFrame.write_ndjson),
    "typed.json": (pl.DataFrame, pl.DataFrame.write_json),
    "typed.parquet": (pl.DataFrame, pl.DataFrame.write_parquet),
    "typed.arff": (pl.DataFrame, write_arff),
    "typed.xlsx": (pl.DataFrame, write_xlsx),
    "polars": (pl.DataFrame, lambda it, _: it),
    "pandas": (pl.DataFrame, lambda it, _: it.to_pandas()),
    "arrow": (pl.DataFrame, lambda it, _: it.to_arrow()),
}


def events_of(frame):
    events = []
    for row in json.loads(frame.write_json()):
        id, seen, known, label = (row.pop(name) for name in ("id", "seen", "known", "label"))
        events.append({"id": id, "features": row, "time": int(seen)})
        events.append({"id": id, "label": label, "time": int(known)})
    return sorted(events, key=lambda event: event["time"])


@pytest.mark.parametrize(("seed", "name"), list(enumerate(FORMATS)))
def test_replay_save_and_serve_equals_one_replay(tmp_path, seed, name):
    spell, write = FORMATS[name]

    def replay(frame, **options):
        written = write(frame, tmp_path / name)
        return belated.replay(tmp_path / name if written is None else written, **ROLES, **options)

    frame, saved = spell(table(seed)), tmp_path / "saved"
    whole, later = replay(frame), frame[ROWS // 2 :]
    expected = whole.predictions[ROWS // 2 :].select(pl.col("^p_.*$")).rows()
    stats = whole.models["dogd"].stats()
    assert [stats[it] for it in ("completed", "rows")] == [ROWS, ROWS]
    assert len(stats["classes"]) == 2
    replay(frame[: ROWS // 2], save=saved)

    resumed = replay(later, resume=saved)
    assert resumed.predictions.select(pl.col("^p_.*$")).rows() == expected
    assert resumed.models["dogd"].stats() == stats

    events = events_of(later)
    with open_store(tmp_path / "state", models=[saved], quiet_clock=False) as store:
        replies = send(store, events[:40], 1) + send(store, events[40:], 100)  # singly, as columns
        assert model_stats(store.stats()) == stats
    answers = [reply["proba"] for reply in replies if "proba" in reply]
    assert [tuple(p for _, p in sorted(it.items())) for it in answers] == expected

    model, rows = belated.load(saved), later.drop("id", "seen", "known", "label")
    singly = [
        tuple(p for _, p in sorted(model.predict(it).proba.items())) for it in rows.to_dicts()
    ]
    assert model.predict_many(rows).drop("prediction").rows() == singly


def test_new_keys_and_challengers_read_as_the_saved_model_does(tmp_path, write):
    path, saved = write('id,x,label\n1,"2,5",OK\n2,"9,5",bad\n'), tmp_path / "saved"
    belated.replay(path, id="id", learner="dogd", memory="2MB", save=saved)
    events = [{"id": "7", "features": {"x": "1.234"}}, {"id": 7.0, "label": "ok"}]
    events += [{"id": 8, "features": {"x": "1"}}, {"id": "8", "label": "OK"}]
    with open_store(tmp_path / "state", models=[saved], challengers=["adadelay"]):
        pass
    with open_store(tmp_path / "state") as store:
        send(store, [event | {"key": "new"} for event in events])
        stats = store.stats("new")
    for its in (stats, stats["challengers"]["adadelay"]):
        assert (its["completed"], its["features"], its["classes"]) == (2, 1, ["ok"])

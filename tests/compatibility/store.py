"""Write the stored files that are missing: `python -m tests.compatibility.store`.

Beside each is what it must answer. Small budgets keep them small, and leave fingerprints in them.
"""

import argparse
import json
import shutil
import tempfile
import time
import warnings
from pathlib import Path

import belated
from belated.engine.model import engine_of
from belated.live import challengers
from belated.live.backup import back_up
from belated.live.ingest.events import Envelope
from belated.live.options import Options
from belated.live.store import Store
from tests.compatibility.backlogs import BACKLOGS, FOLDER_OF_BACKLOGS, SERVED, SPILLING, numbers
from tests.compatibility.samples import (
    DURATION,
    FOLDER,
    ROWS,
    SAMPLES,
    SNAPSHOTS,
    STATE,
    duration_answers,
    duration_model,
    give,
    lasting,
    line_of,
    piped_events,
    probabilities,
    register_own_network,
    run_on_pipe,
    tail_events,
)


def store_model(sample, path):
    model = trained(sample, ROWS)
    model.save(path)
    pending = sample.row(ROWS - 2)[0]
    expected = {
        "stats": lasting(model.stats()),
        "predictions": [probabilities(model.predict(row)) for row in sample.queries()],
        "first_answer": probabilities(model.observe(f"row-{ROWS - 2}", pending, sample.time(ROWS))),
    }
    write_json(path.with_suffix(".json"), expected)


def store_duration(path):
    model = duration_model()
    model.save(path)
    expected = {"stats": lasting(model.stats()), "answers": duration_answers(model)}
    write_json(path.with_suffix(".json"), expected)


def store_backlog(backlog, path):
    with tempfile.TemporaryDirectory() as scratch:
        spill = scratch if backlog.overflow == "spill" else None
        model = belated.Model(**backlog.settings, seed=3, spill=spill)
        for event in backlog.events():
            give(model, event)
        model.save(path)
        expected = {
            "stats": lasting(model.stats()),
            "predictions": [numbers(model.predict(row)) for row in backlog.queries()],
            "repeats": [numbers(give(model, event)) for event in backlog.repeats(model)],
        }
        engine_of(model).close()
    write_json(path.with_suffix(".json"), expected)


def trained(sample, rows):
    if "base=own" in sample.learner:
        register_own_network()
    model = belated.Model(sample.learner, **{"memory": "160KB", "seed": 3} | sample.settings)
    for event in sample.events(rows):
        give(model, event)
    return model


def store_folder(path):
    """A run that ended well, and then a copy taken in the middle of the next."""
    with tempfile.TemporaryDirectory() as scratch:
        state, start = Path(scratch, "state"), Path(scratch, "start.belated")
        trained(FOLDER, 60).save(start)
        with Store(Options(state, models=[start], challengers=["lach:pool=2"])) as store:
            printed = run_on_pipe(store, piped_events())
        with Store(Options(state, memory="192KB")) as store:
            store.write([line_of({"key": "stamped", "id": 1, "features": {"x0": 1}})])
            for _ in range(2):  # silence moves that key's clock, by an entry of its own
                store.maintain()
                time.sleep(1)
            store.maintain(quiet=False)
            tail = tail_events()
            sent = store.write([*map(line_of, tail[:-2])])
            # As if a kill had come before these were published.
            last = [*map(line_of, tail[-2:]), b"junk"]
            unsent = store.write(last, envelopes=[Envelope(f"topic/0/{n}") for n in range(3)])
            back_up(state, path)
            keys = [key["key"] for key in store.list_keys()]
            queries = [{"key": "quiet", "features": row} for row in FOLDER.queries()]
            expected = {
                "stats": {key: lasting(store.stats(key)) for key in keys},
                "predictions": [json.loads(store.predict(line_of(it)).body) for it in queries],
                "first_printed": printed[0],
                "last_replies": [outcome.body.decode() for outcome in (*sent[-3:], *unsent[:2])],
            }
    write_json(path.with_suffix(".json"), expected)


def store_spilling_folder(path):
    """Its snapshots have rows on disk. A promotion and some more events follow them."""
    events = [*map(line_of, SERVED.events())]
    with tempfile.TemporaryDirectory() as scratch:
        state = Path(scratch, "state")
        with Store(Options(state, **SERVED.settings)) as store:
            challengers.add(store, challengers.Addition("lach:pool=2", "next"))
            store.write(events[:-60])
        with Store(Options(state)) as store:
            store.write(events[-60:-30])
            challengers.promote(store, challengers.Promotion("next", force=True))
            replies = store.write(events[-30:])
            back_up(state, path)
            expected = {
                "stats": lasting(store.stats()),
                "last_replies": [outcome.body.decode() for outcome in replies],
                "repeats": [
                    json.loads(it.body) for it in store.write([*map(line_of, SERVED.repeats())])
                ],
            }
    write_json(path.with_suffix(".json"), expected)


def write_json(path, expected):
    lines = ",\n".join(f" {json.dumps(key)}: {json.dumps(it)}" for key, it in expected.items())
    path.write_text(f"{{\n{lines}\n}}\n", "utf-8", newline="\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--force", action="store_true", help="replace today's formats, if never released"
    )
    force = parser.parse_args().force
    for folder in (SNAPSHOTS, DURATION.parent, FOLDER_OF_BACKLOGS, STATE.parent):
        if force and folder.exists():
            shutil.rmtree(folder)
        folder.mkdir(parents=True, exist_ok=True)
    warnings.simplefilter("ignore", belated.BudgetWarning)
    for name, sample in SAMPLES.items():
        if is_missing(path := SNAPSHOTS / f"{name}.belated"):
            store_model(sample, path)
    if is_missing(DURATION):
        store_duration(DURATION)
    if is_missing(STATE):
        store_folder(STATE)
    for name, backlog in BACKLOGS.items():
        if is_missing(path := FOLDER_OF_BACKLOGS / f"{name}.belated"):
            store_backlog(backlog, path)
    if is_missing(SPILLING):
        store_spilling_folder(SPILLING)


def is_missing(path):
    is_there = path.with_suffix(".json").exists()  # which is written last
    print("Kept" if is_there else "Writing", path.name, flush=True)
    return not is_there


if __name__ == "__main__":
    main()

"""Seeded events as JSON, and the answers that a plain model gives to them."""

import json

import numpy as np

from belated import Model
from belated.live.options import Options
from belated.live.store import Store
from tests.scripts import awkward_script

SMALL = {"learner": "dogd", "memory": "2MB"}


def open_store(folder, **options):
    return Store(Options(state=folder, **SMALL | options))


def stream(seed=0, rows=150, **extra):
    """Awkward events, each with an event_id, so that none is a retry of another."""
    events = []
    for number, (row_id, content, time) in enumerate(awkward_script(seed, rows)):
        if isinstance(content, dict):
            half = {"features": {k: None if v == float("inf") else v for k, v in content.items()}}
        else:
            half = {"label": content}
        events.append({"id": row_id, **half, "time": time, "event_id": f"{seed}-{number}", **extra})
    return events


def labelled(rows, seed=0, signal=3, waits=None, **extra):
    """A row at each whole time, and its label after its class's wait, if that is in time."""
    rng, waits, events = np.random.default_rng(seed), waits or {"yes": 10, "no": 10}, []
    for row in range(rows):
        a, b = rng.normal(size=2).tolist()
        label = "yes" if rng.logistic() < signal * a else "no"
        events.append({"id": row, "features": {"a": a, "b": b}, "time": row, **extra})
        events.append({"id": row, "label": label, "time": row + waits[label], **extra})
    return sorted((it for it in events if it["time"] < rows), key=lambda it: it["time"])


def spending(rows, **extra):
    """Amounts that grow with a feature, and take longer the larger they are. A third are 0."""
    rng, events = np.random.default_rng(0), []
    for row in range(rows):
        x = rng.normal()
        amount = float(rng.lognormal(4 + 0.7 * x, 0.4) * (rng.logistic() < 1 + x))
        events.append({"id": row, "features": {"x": x}, "time": row, **extra})
        events.append({"id": row, "label": amount, "time": row + 20 + min(amount, 200), **extra})
    return sorted((it for it in events if it["time"] < rows), key=lambda it: it["time"])


def raw(events):
    return [json.dumps(event).encode() for event in events]


def send(store, events, size=25):
    """The replies, after sending in groups of `size`."""
    groups = (raw(events[at : at + size]) for at in range(0, len(events), size))
    return [json.loads(outcome.body) for group in groups for outcome in store.write(group)]


def probabilities(replies):
    return [reply.get("proba", reply.get("error")) for reply in replies]


def uninterrupted(events, **settings):
    """The probabilities (None for a label) and the models by key, from plain models."""
    models, answers = {}, []
    for event in events:
        key = event.get("key", "")
        if key not in models:
            models[key] = Model(**SMALL | settings)
        if event.get("censored"):
            answers.append(models[key].censor(event["id"], event.get("time")))
        elif "label" in event:
            answers.append(models[key].label(event["id"], event["label"], event.get("time")))
        else:
            answer = models[key].observe(event["id"], event["features"], event.get("time"))
            answers.append(answer.proba)
    return answers, models


def model_stats(stats):
    return {k: v for k, v in stats.items() if k not in ("key", "challengers", "service")}


def crash(store):
    """Leave the folder as a kill would."""
    store._opened.close()
    store._opened = None


def interleaved(*streams):
    return [event for together in zip(*streams, strict=False) for event in together]

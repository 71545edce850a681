"""The models that are stored, and the synthetic stream that they learn from.

The tests of every released format rest on these: add samples, but change none.
"""

import json
import tempfile
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path
from random import Random

from belated import Model
from belated.engine.snapshot import container
from belated.learners import register_network
from belated.learners.registry import LEARNERS
from belated.live.journal import database
from belated.live.sources.dead_letters import DEAD_LETTERS
from belated.live.sources.pipe import Pipe
from belated.live.sources.runner import Runner, StopSignal

STORED = Path(__file__).with_name("stored")
SNAPSHOTS = STORED / f"snapshots-{container.FORMAT_VERSION}"
STATE = STORED / f"journal-{database.FORMAT_VERSION}-snapshots-{container.FORMAT_VERSION}" / "state"
DURATION = SNAPSHOTS / "duration" / "auto.belated"

ROWS = 320
_LABELS = {"text": ["ok", "late", "lost"], "integer": [7, -1, 0], "boolean": [False, True]}
_OLD, _NEW = ["x0", "x1", "x2"], ["x3", "x4", "x5"]
_MAY_CHANGE = ("bytes", "bytes_by_share", "learner_stats", "memory_for_all", "service")
_OVERLAP = range(120, 180)


@dataclass(frozen=True)
class Sample:
    learner: str
    labels: str = "text"
    times: str = "number"
    swaps: bool = True
    needs_torch: bool = False
    settings: dict = field(default_factory=dict)

    def time(self, tick):
        if self.times in ("rows", "number"):
            return None if self.times == "rows" else float(tick)
        zone = UTC if self.times == "aware" else None
        return datetime(2024, 1, 1, tzinfo=zone) + timedelta(seconds=tick)

    def row(self, number, drifted=False):
        """Its features and label. Once the stream has drifted, each kind has the next label."""
        random, labels = Random(number), _LABELS[self.labels]  # its random() never changes
        kind = int(random.random() * len(labels))
        values = [round(2 * (kind == at) + 2 * random.random(), 2) for at in range(3)]
        features = {"site": "abc"[int(random.random() * 3)], "is_odd": number % 2 == 1}
        if not self.swaps or number < _OVERLAP.stop:
            features |= dict(zip(_OLD, values, strict=True))
        if self.swaps and number >= _OVERLAP.start:
            features |= {name: 5 - 2 * value for name, value in zip(_NEW, values, strict=True)}
        return features, labels[(kind + drifted) % len(labels)]

    def queries(self):
        """Rows from before, during and after the swap, and two odd ones."""
        rows = [self.row(number)[0] for number in (1, 150, 1000, 1001, 1002)]
        return [*rows, {}, {"site": "new", "x4": 1e9, "unknown": 1}]

    def events(self, rows=ROWS):
        """Labels come 8 rows late, but some come first, some never and some twice."""
        timed = []
        for number in range(rows):
            features, label = self.row(number)
            weight = {"weight": 2} if number % 7 == 0 else {}
            ahead = 4 if number % 10 == 9 else 0
            timed.append((number + ahead, {"id": id_of(number), "features": features, **weight}))
            if number % 10 != 5:
                timed.append((number + (0 if ahead else 8), {"id": id_of(number), "label": label}))
            if number % 100 == 20:
                other = self.row(number, drifted=True)[1]
                timed.append((number + 12, {"id": id_of(number), "label": other}))
        timed.sort(key=lambda pair: pair[0])
        return [event | {"time": self.time(tick)} for tick, event in timed if tick < rows]


def id_of(number):
    return number if number % 2 else f"row-{number}"


def give(model, event):
    return (model.label if "label" in event else model.observe)(**event)


def register_own_network():
    import torch

    register_network("own", torch.nn.Linear(6, 4), _OLD + _NEW)


_TIMEOUT = {"timeout": "100s"}
_CONVOLUTION = {"needs_torch": True, "swaps": False, "settings": {"memory": "512KB"}}

# One for each learner and for each other layout of state. The engine's own settings vary too.
SAMPLES = {name: Sample(name) for name in LEARNERS} | {
    "auto": Sample("auto", times="aware", settings={"memory": "256MB"}),
    "auto-small": Sample(
        "auto",
        "boolean",
        "rows",
        settings={"memory": "512KB", "timeout": 100, "default_label": False},
    ),
    "dogd": Sample("dogd", "integer", "naive", settings=_TIMEOUT | {"memory": "64KB"}),
    "auto-declared": Sample("auto", settings={"memory": "512KB", "classes": _LABELS["text"]}),
    "auto-within": Sample("auto", settings={"memory": "1MB", "within": [4, "20s"]}),
    "auto-entities": Sample(
        "auto", settings={"memory": "1MB", "entities": ["site", "site+is_odd"]}
    ),
    "dogd-text": Sample("dogd", settings={"text": ["site"]}),
    "dogd-rounds": Sample("dogd:round=4", settings=_TIMEOUT | {"default_label": "ok"}),
    "dogd-mlp": Sample("dogd:base=mlp,hidden=6"),
    "lach-mlp": Sample("lach:base=mlp,hidden=6,pool=3,policy=matching", "integer", "rows"),
    "dogd-conv1d": Sample("dogd:base=conv1d,length=4,hidden=4,round=16", **_CONVOLUTION),
    "dogd-conv2d": Sample("dogd:base=conv2d,length=4,hidden=4,round=16", **_CONVOLUTION),
    "dogd-own": Sample("dogd:base=own,round=16", needs_torch=True),
    "frogd": Sample("frogd:buffer=16", swaps=False),  # after a swap it learns nothing, by design
    **{name: Sample(f"{name}:buffer=16") for name in ("fesl-variant", "nogd", "sf2el", "urogd")},
    "sf2el-candidates": Sample("sf2el:buffer=16,manifold=auto,loss=hinge,kernel=laplacian"),
}


FOLDER = Sample(
    "dogd", times="aware", settings={"memory": "128KB", "timeout": "50s", "default_label": "ok"}
)


def piped_events():
    """Of two keys, both of which then have a snapshot."""
    return [event | {"key": key} for event in FOLDER.events(80) for key in ("quiet", "busy")]


def tail_events():
    """Only in the journal: more for one of those keys, and all of a new one. It ends with rows."""
    later = FOLDER.events(100)[len(FOLDER.events(80)) :]
    young = [event | {"event_id": at} for at, event in enumerate(FOLDER.events(12))]
    last = [{"id": id, "features": {"x0": 1}, "time": FOLDER.time(100)} for id in ("a", "b")]
    by_key = (("young", young), ("busy", later + last))
    return [event | {"key": key} for key, events in by_key for event in events]


def duration_model():
    model = Model(task="duration", within=[4, "20s"], timeout=60, memory="1MB", seed=3)
    for time, number, half in duration_events():
        if half == "features":
            model.observe(id_of(number), FOLDER.row(number)[0], time)
        elif half == "end":
            model.label(id_of(number), None, time)
        else:
            model.censor(id_of(number), time)
    return model


def duration_events():
    """Each kind of row takes its own time. Some never end, and some are censored."""
    timed = []
    for number in range(ROWS):
        kind = _LABELS["text"].index(FOLDER.row(number)[1])
        timed.append((number, number, "features"))
        if number % 10 != 5:
            end = number + 3**kind * (1.5 + number % 4)
            timed.append((end, number, "end" if number % 10 else "censoring"))
    return sorted((it for it in timed if it[0] < ROWS), key=lambda it: it[0])


def duration_answers(model):
    """To new rows, to one that is still open, and to a repeat of it."""
    row = ROWS - 5
    answers = [*map(model.predict, FOLDER.queries()), model.predict_pending(id_of(row))]
    answers.append(model.observe(id_of(row), FOLDER.row(row)[0], ROWS))
    return [[*it.within.values(), *it.quantiles.values()] for it in answers]


def probabilities(prediction):
    by_horizon = (p for its in prediction.within.values() for p in its.values())
    return [*prediction.proba.values(), *by_horizon]


def lasting(stats):
    """Without what a later release may reckon or word otherwise, and with less of each window."""
    kept = {key: it for key, it in stats.items() if key not in _MAY_CHANGE}
    kept["health"] = [{"code": it["code"], "since": it["since"]} for it in stats["health"]]
    loss = {"classification": "log_loss", "duration": "brier", "regression": "mae"}[stats["task"]]
    windows = [[window["scored"], window[loss]] for window in stats["metrics"]["over_time"]]
    kept["metrics"] = stats["metrics"] | {"over_time": windows}
    if "challengers" in stats:
        kept["challengers"] = {name: lasting(it) for name, it in stats["challengers"].items()}
    return kept


def line_of(event):
    return event if isinstance(event, bytes) else json.dumps(event, default=str).encode()


def run_on_pipe(store, events):
    """What `belated run` prints for these lines."""
    folder = store.options.state
    with tempfile.TemporaryFile() as source, tempfile.TemporaryFile() as sink:
        source.write(b"".join(line_of(event) + b"\n" for event in events))
        source.seek(0)
        pipe = Pipe(folder, folder / DEAD_LETTERS, False, (source.fileno(), sink.fileno()))
        Runner(store, pipe, StopSignal()).run()
        sink.seek(0)
        return [json.loads(line) for line in sink]

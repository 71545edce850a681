"""More stored models, and a spilling state folder. Every other row of theirs has had no label.

The tests of every released format rest on these: add backlogs, but change none.
"""

from dataclasses import dataclass

from tests.compatibility.samples import SNAPSHOTS, STATE, Sample, id_of

FOLDER_OF_BACKLOGS = SNAPSHOTS / "backlogs"
SPILLING = STATE.with_name("spilling")

_KINDS = Sample("auto", "integer", swaps=False)
_DELAY = 8


@dataclass(frozen=True)
class Backlog:
    rows: int
    settings: dict  # of `Model`
    overflow: str | None = None  # the key of `stats()` that shows where the other rows went

    def row(self, number, drifted=False):
        """Its features and label. A third of the amounts are 0."""
        features, kind = _KINDS.row(number, drifted)
        label, old = kind == 7, min(features["x0"] / 4, 1)
        if self.settings.get("task") == "regression":
            label, old = kind * (20 + features["x1"]), 40 * features["x0"]
        return features | ({"old": old} if "offset" in self.settings else {}), label

    def features_of(self, number):
        return {"id": id_of(number), "features": self.row(number)[0], "time": self.rows - 1}

    def label_of(self, number):
        return {"id": id_of(number), "label": self.row(number)[1], "time": self.rows - 1}

    def events(self):
        for number in range(self.rows):
            yield self.features_of(number) | {"time": number}
            if number >= _DELAY and number % 2 == 0:
                yield self.label_of(number - _DELAY) | {"time": number}

    def missing_labels(self):
        late = (it for it in range(self.rows) if it % 2 or it >= self.rows - _DELAY)
        return [*map(self.label_of, late)]

    def queries(self):
        return [*(self.row(number)[0] for number in range(5000, 5005)), {}]

    def repeats(self, model=None):
        """Of some rows that wait. None is in a folder's journal."""
        events = map(self.features_of, range(self.rows // 2 + 1, self.rows, 2))
        return self.kept(events, model)[:8]

    def kept(self, events, model):
        """Without those whose rows were left out of the model's sample."""
        return [
            it for it in events if self.overflow != "evicted" or model.predict_pending(it["id"])
        ]


def numbers(prediction):
    return [*prediction.proba.values(), prediction.value, *prediction.quantiles.values()]


_AMOUNTS = {"task": "regression", "timeout": 300, "default_label": 0}
_OFFSET = {"offset": "old", "memory": "512KB", "timeout": 300}
# In less, `auto` has one dense number. Its rows' deviation is then rounding, which it would rank.
_TIGHT = {"memory": "250KB", "timeout": 1800, "default_label": False}

BACKLOGS = {
    "regression": Backlog(400, _AMOUNTS | {"memory": "512KB", "entities": ["site"]}),
    "regression-dogd": Backlog(400, _AMOUNTS | {"memory": "256KB", "learner": "dogd"}),
    "regression-offset": Backlog(400, _OFFSET | {"task": "regression", "quantiles": [0.2, 0.8]}),
    "offset": Backlog(400, _OFFSET | {"classes": [False, True]}),
    "sampled": Backlog(2000, _TIGHT, "evicted"),
    "spilled": Backlog(1000, _TIGHT | {"timeout": 900}, "spill"),
    "spilled-regression": Backlog(1000, _TIGHT | _AMOUNTS | {"timeout": 900}, "spill"),
}
SERVED = Backlog(800, {"learner": "dogd", "memory": "64KB", "timeout": 700}, "spill")

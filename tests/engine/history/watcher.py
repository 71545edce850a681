"""A model whose learner writes down the named features of each step."""

from dataclasses import dataclass

import belated
from belated.core import steps
from belated.core.learner import Learner
from belated.core.spec import LearnerSpec


class Watcher(Learner):
    reads_names = answers_when = revisits = True
    seen: dict

    def set_timing(self, timing):
        pass

    def runner(self, batch):
        def run():
            for i in range(steps.take_unread(batch), batch.count):
                batch.proba[i], kind = 1 / max(batch.classes, 1), batch.kind[i]
                if steps.needs_answer(kind) or steps.is_labelled(kind):
                    cells = range(batch.start[i], batch.stop[i])
                    self.seen["trained" if steps.is_labelled(kind) else "answered"].append(
                        {
                            batch.name_of(batch.column[k]): batch.raw[k]
                            for k in cells
                            if batch.column[k] < batch.history_slots
                        }
                    )

        return run


def watched_model(**settings):
    """A model, the history that each of its answers had, and that of each row it trained on."""
    seen = {"answered": [], "trained": []}

    @dataclass(frozen=True, kw_only=True)
    class Watching(LearnerSpec):
        name, tasks = "watching", ("classification", "regression", "duration")

        def build(self, seed):
            watcher = Watcher()
            watcher.seen = seen
            return watcher

    return belated.Model(Watching(), **settings), seen["answered"], seen["trained"]

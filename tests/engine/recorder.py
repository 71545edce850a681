"""A learner written in Python that writes down the steps it is given."""

from dataclasses import dataclass
from typing import NamedTuple

import belated
from belated.core import steps
from belated.core.arrays import I64
from belated.core.learner import Learner
from belated.core.spec import LearnerSpec
from belated.core.state import stored

KINDS = {
    getattr(steps, name): name
    for name in dir(steps)
    if name.isupper()
    and name not in ("AMOUNT", "ATOM", "UNSAMPLED")
    and name not in ("REVISIT_AGES", "LONG_WAIT", "F32", "F64", "I32", "I64", "U8", "U32")
}


class Step(NamedTuple):
    kind: str
    ordinal: int
    label: int
    previous: int
    raw: list
    values: list
    waited: float


class Recorder(Learner):
    revisits = True
    ordinal: I64 = stored("ordinal", "row")
    log: list

    def runner(self, batch):
        def run():
            for i in range(steps.take_unread(batch), batch.count):
                if batch.kind[i] == steps.NOTICE:
                    continue
                kind, cells = KINDS[batch.kind[i]], slice(batch.start[i], batch.stop[i])
                if kind in ("OPEN", "LABEL_FIRST"):
                    self.ordinal[batch.row[i]] = batch.ordinal[i]
                elif batch.row[i] >= 0:
                    assert self.ordinal[batch.row[i]] == batch.ordinal[i], "scratch was misplaced"
                batch.proba[i] = 1 / max(batch.classes, 1)
                head = kind, batch.ordinal[i], steps.label(batch, i), steps.previous_label(batch, i)
                features = sorted(batch.raw[cells]), sorted(batch.value[cells])
                self.log.append(Step(*head, *features, batch.time[i] - batch.opened[i]))

        return run


def recording_model(**settings):
    """A model, and the list that its steps are added to."""
    log = []

    @dataclass(frozen=True, kw_only=True)
    class Recording(LearnerSpec):
        name = "recording"

        def build(self, seed):
            recorder = Recorder()
            recorder.log = log
            return recorder

    return belated.Model(Recording(), **settings), log

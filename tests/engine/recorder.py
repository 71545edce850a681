"""A learner written in Python that writes down the steps it is given."""

from dataclasses import dataclass
from typing import NamedTuple

import belated
from belated.core import steps
from belated.core.arrays import I64
from belated.core.learner import Learner
from belated.core.spec import LearnerSpec
from belated.core.state import array

KINDS = {
    getattr(steps, name): name
    for name in dir(steps)
    if name.isupper()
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
    ordinal: I64 = array("row")
    log: list

    def runner(self, tape):
        def run():
            for i in range(steps.take_unread(tape), tape.count):
                kind, cells = KINDS[tape.kind[i]], slice(tape.start[i], tape.stop[i])
                if kind in ("OPEN", "LABEL_FIRST"):
                    self.ordinal[tape.row[i]] = tape.ordinal[i]
                elif tape.row[i] >= 0:
                    assert self.ordinal[tape.row[i]] == tape.ordinal[i], "scratch was misplaced"
                tape.proba[i] = 1 / max(tape.classes, 1)
                head = kind, tape.ordinal[i], tape.label[i], tape.previous[i]
                features = sorted(tape.raw[cells]), sorted(tape.value[cells])
                self.log.append(Step(*head, *features, tape.time[i] - tape.opened[i]))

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

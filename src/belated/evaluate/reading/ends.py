"""The labels of a duration, which have no column: a row that has a label time has ended."""

from typing import Any

import numpy as np

from belated.core.arrays import BOOL, I16
from belated.io.values.labels import Labels


class EndReader:
    def __init__(self) -> None:
        self._counts = np.zeros(2, np.int64)  # of the rows that end, and of the others

    def read(self, has_ended: BOOL) -> I16:
        """Each row's place in `Labels.codes`."""
        places = (~has_ended).astype(np.int16)
        self._counts += np.bincount(places, minlength=2)
        return places

    def labels(self) -> Labels:
        ended: Any = None  # as `Model.label` takes it
        return Labels([ended], np.array([0, -1], np.int16), self._counts, [])

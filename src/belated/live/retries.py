"""Which of the latest entries an event repeats, at about 20 bytes of memory for each."""

from array import array
from itertools import count

import numpy as np

from belated.live.journal import Journal
from belated.live.records import Receipt

_MERGE_AT = 2**15


class Retries:
    """The newest identities are in a dict, which is merged now and then into sorted arrays."""

    def __init__(self, journal: Journal, window: int) -> None:
        self.window, self.last = window, journal.last()
        self._journal = journal
        self._newest: dict[int, int] = {}
        self._receipts: dict[int, Receipt] = {}  # of the group that was last asked for
        identities, numbers = array("Q"), array("q")
        for last, group in journal.identities(self.last - window):
            identities.extend(group)
            numbers.extend(range(last - len(group) + 1, last + 1))
        self._sort(np.array(identities, np.uint64), np.array(numbers, np.int64))

    def find(self, identities: list[int]) -> dict[int, int]:
        """The entry of each identity that is within the window."""
        found = {}
        wanted = np.array(identities, np.uint64)
        wanted = wanted[self._has_prefix[wanted >> self._shift]]  # a search is many cache misses
        if wanted.size:
            at = self._identities.searchsorted(wanted, "right") - 1  # the latest of equals
            for hit in at[self._identities[at] == wanted].tolist():
                found[int(self._identities[hit])] = int(self._numbers[hit])
        found |= {same: self._newest[same] for same in self._newest.keys() & identities}
        return {same: n for same, n in found.items() if n > self.last - self.window}

    def receipt(self, number: int) -> Receipt:
        if number not in self._receipts:
            self._receipts = self._journal.receipts(number)
        return self._receipts[number]

    def add(self, identities: list[int]) -> None:
        """Those of the next entries, once they are committed."""
        self._newest.update(zip(identities, count(self.last + 1)))
        self.last += len(identities)
        if len(self._newest) >= _MERGE_AT:
            self._merge()

    def _merge(self) -> None:
        kept = self._numbers > self.last - self.window
        identities = np.fromiter(self._newest, np.uint64)
        numbers = np.fromiter(self._newest.values(), np.int64)
        order = identities.argsort()  # two sorted stretches merge in linear time
        self._sort(
            np.concatenate([self._identities[kept], identities[order]]),
            np.concatenate([self._numbers[kept], numbers[order]]),
        )
        self._newest = {}

    def _sort(self, identities: np.ndarray, numbers: np.ndarray) -> None:
        order = identities.argsort(kind="stable")
        self._identities, self._numbers = identities[order], numbers[order]
        bits = max((2 * identities.size).bit_length(), 1)
        self._has_prefix, self._shift = np.zeros(1 << bits, bool), np.uint64(64 - bits)
        self._has_prefix[self._identities >> self._shift] = True

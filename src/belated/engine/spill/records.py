"""A docked row as bytes, and back.

A record is the count of outputs, the row's entry in each array that is parked, and its words. Its
key is its id's hash, big-endian, after a byte that keeps it apart from the lines' pages.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from belated.core.arrays import I32, I64, U8, U64
from belated.core.state import State

Members = Sequence[tuple[str, State, str]]  # a stored path, its state and its attribute
_KEY = np.dtype([("tag", "u1"), ("hash", ">u8")])


def keys_of(id_hashes: U64) -> list[bytes]:
    keys = np.zeros(id_hashes.size, _KEY)
    keys["hash"] = id_hashes
    return keys.view(f"V{_KEY.itemsize}").tolist()  # type: ignore[no-any-return]


class Records:
    def __init__(self, members: Members) -> None:
        self._members, self._types = members, dict[int, np.dtype[Any]]()

    def describe(self) -> list[Any]:
        """What a snapshot must agree on, for its records to be read."""
        return [
            [path, getattr(state, name).dtype.str, [*state.declared[name].axes[1:]]]
            for path, state, name in self._members
        ]

    def fixed_part(self, outputs: int) -> np.dtype[Any]:
        if outputs not in self._types:
            fields: list[Any] = [("outputs", "<u2"), ("queue", "u1")]
            for path, state, name in self._members:
                shape = state.declared[name].shape(state.sizes | {"output": outputs})[1:]
                if all(shape):
                    fields.append((path, getattr(state, name).dtype, shape))
            self._types[outputs] = np.dtype(fields)
        return self._types[outputs]

    def pack(self, rows: I32, queues: U8, outputs: int, words: Sequence[bytes]) -> list[bytes]:
        fixed = np.empty(rows.size, self.fixed_part(outputs))
        fixed["outputs"], fixed["queue"] = outputs, queues
        for path, state, name in self._members:
            if path in (fixed.dtype.fields or ()):
                fixed[path] = getattr(state, name).take(rows, 0)
        return [*map(bytes.__add__, fixed.view(f"V{fixed.itemsize}").tolist(), words)]

    def clear(self, rows: I32) -> None:
        for _, state, name in self._members:
            getattr(state, name)[rows] = state.declared[name].fill

    def unpack(self, records: list[bytes], rows: I32, outputs: int) -> tuple[U8, I64, U64]:
        """Fill the rows. Returns their queues, their counts of words, and all those words."""
        widths = np.frombuffer(b"".join([it[:2] for it in records]), "<u2")
        queues, cuts = np.empty(rows.size, np.uint8), np.empty(rows.size, np.int64)
        for width in {*widths.tolist()}:  # more than one, if a class has come since
            chosen, kind = np.flatnonzero(widths == width), self.fixed_part(width)
            size, its = kind.itemsize, rows[chosen]
            fixed = np.frombuffer(b"".join([records[at][:size] for at in chosen.tolist()]), kind)
            queues[chosen], cuts[chosen] = fixed["queue"], size
            if width != outputs:
                self.clear(its)
            for path, state, name in self._members:
                if path in (kind.fields or ()):
                    _put(getattr(state, name), its, fixed[path])
        words = [it[cut:] for it, cut in zip(records, cuts.tolist(), strict=True)]
        counts = np.fromiter(map(len, words), np.int64, rows.size) // 8
        return queues, counts, np.frombuffer(b"".join(words), np.uint64)


def _put(array: NDArray[Any], rows: I32, values: NDArray[Any]) -> None:
    place: Any = (rows, *map(slice, values.shape[1:]))
    array[place] = values

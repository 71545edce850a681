"""The spilled rows in a saved model: further containers after its own, each with some of them."""

from collections.abc import Iterator
from itertools import islice, pairwise
from typing import IO

import numpy as np

from belated.core.errors import require
from belated.engine.snapshot import container
from belated.engine.snapshot.array_file import Arrays
from belated.engine.spill.spill import Spill

_RECORDS = 16_384  # in a part


def parts(spill: Spill) -> Iterator[bytes]:
    """The last is empty, so that a file which is cut short between two is known."""
    items, number = spill.items(), 0
    while True:
        pieces = [piece for item in islice(items, _RECORDS) for piece in item]
        arrays: Arrays = {
            "lengths": np.fromiter(map(len, pieces), np.int64, len(pieces)),
            "bytes": np.frombuffer(b"".join(pieces), np.uint8),
        }
        yield container.pack({"part": number}, arrays)
        if not pieces:
            return
        number += 1


def read_parts(file: IO[bytes], source: str, spill: Spill) -> None:
    number = 0
    while True:
        header, arrays = container.unpack(container.read_one(file, source), source)
        try:
            lengths = arrays["lengths"]
            require(header["part"] == number and lengths.size % 2 == 0, "part")
            require(lengths.dtype == np.int64 and lengths.min(initial=0) >= 0, "lengths")
            require(lengths.sum() == arrays["bytes"].nbytes, "lengths")
            content, ends = arrays["bytes"].tobytes(), lengths.cumsum().tolist()
        except container.MISFITS as error:
            raise container.damaged(source, "its spilled rows are out of order") from error
        if not ends:
            return
        pieces = [content[start:stop] for start, stop in pairwise([0, *ends])]
        spill.require_room()
        spill.store.write(zip(pieces[::2], pieces[1::2], strict=True))
        number += 1

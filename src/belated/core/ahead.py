"""Work on the next item of an iterator while the caller is busy with something else."""

from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

from belated.core.cores import has_second_core

_Item = TypeVar("_Item")


@contextmanager
def one_ahead(items: Iterator[_Item]) -> Iterator[Iterator[_Item]]:
    """The same items, of which none may be None. Work on the first starts at once."""
    if not has_second_core():
        yield items
        return

    def in_turn(coming: Future[_Item | None]) -> Iterator[_Item]:
        while (item := coming.result()) is not None:
            coming = other_core.submit(next, items, None)
            yield item

    with ThreadPoolExecutor(1) as other_core:
        yield in_turn(other_core.submit(next, items, None))

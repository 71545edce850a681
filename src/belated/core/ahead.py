"""Work on the next item of an iterator while the caller is busy with the last."""

from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from belated.core.cores import has_second_core

_Item = TypeVar("_Item")


def one_ahead(items: Iterator[_Item]) -> Generator[_Item, None, None]:
    """Close the result before anything that `items` uses. No item may be None."""
    if not has_second_core():
        yield from items
        return
    with ThreadPoolExecutor(1) as other_core:
        item = next(items, None)
        while item is not None:
            coming = other_core.submit(next, items, None)
            yield item
            item = coming.result()

"""A second thread for work that can be split. Results never depend on whether it is used."""

import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

_own = threading.local()


def has_second_core() -> bool:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0)) > 1
    return (os.cpu_count() or 1) > 1


@contextmanager
def other_core() -> Iterator[Callable[..., Future[Any]]]:
    """Gives a `submit` for jobs that run in order. All of them have ended when the block has.

    Each thread keeps its partner, since a new thread often starts on its parent's core.
    """
    if getattr(_own, "process", None) != os.getpid():  # a fork leaves the partner behind
        _own.partner, _own.process = ThreadPoolExecutor(1), os.getpid()
    try:
        yield _own.partner.submit
    finally:
        _own.partner.submit(int).result()

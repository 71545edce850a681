"""Whether work that can be split should use a second thread. Results never depend on it."""

import os


def has_second_core() -> bool:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0)) > 1
    return (os.cpu_count() or 1) > 1

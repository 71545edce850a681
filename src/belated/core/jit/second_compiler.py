"""Compiles some kernels in another process while this one compiles the rest.

numba compiles under one lock, so a thread would not help. If the other process fails in any way,
its kernels are compiled here when they are needed.
"""

import atexit
import gc
import os
import pickle
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from threading import Lock
from typing import Any

from belated.core.cores import has_second_core
from belated.core.jit.code_cache import export_code, import_code, tell_of_compiling

_PROGRAM = f"""
import pickle, sys
sys.path[:] = pickle.load(sys.stdin.buffer)
from {__name__} import work
work()
"""

_asked: set[Any] = set()
_workers: dict[Any, "subprocess.Popen[bytes]"] = {}  # by kernel
_lock = Lock()


def compile_elsewhere(signatures: Mapping[Any, tuple[Any, ...]]) -> None:
    """Start on those kernels that are not cached. Each has its arguments' Python types."""
    with _lock:
        fresh = {kernel: types for kernel, types in signatures.items() if kernel not in _asked}
        _asked.update(fresh)
        # Without `is_cached`, compilation is turned off.
        missing = [k for k in fresh if hasattr(k, "is_cached") and not k.is_cached(fresh[k])]
        is_python = Path(sys.executable or "").name.startswith("python")  # not if embedded
        if not (missing and is_python and has_second_core()):
            return
        jobs = [(kernel.__module__, kernel.__name__, fresh[kernel]) for kernel in missing]
        with suppress(OSError):
            worker = subprocess.Popen(
                [sys.executable, "-P", "-c", _PROGRAM],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
            )
            _workers.update(dict.fromkeys(missing, worker))
            assert worker.stdin is not None
            with worker.stdin as orders:
                orders.write(pickle.dumps(sys.path) + pickle.dumps(jobs))


def collect(kernel: Any) -> None:
    """Wait for the kernel's code, if another process is on it."""
    with _lock:
        worker = _workers.pop(kernel, None)
        if worker is None or worker.stdout is None or worker.stdout.closed:
            return
        tell_of_compiling()
        with worker.stdout as results:
            code = results.read()
        if worker.wait() == 0:
            with suppress(Exception):  # anything it imports may have printed into the pickle
                import_code(pickle.loads(code))


def work() -> None:
    """Its owner waits for it to end, so it spends no time on freeing numba's many objects."""
    gc.disable()
    for module, name, types in pickle.load(sys.stdin.buffer):
        getattr(import_module(module), name).compile(types)
    sys.stdout.buffer.write(pickle.dumps(export_code()))
    sys.stdout.flush()
    os._exit(0)


@atexit.register
def _dismiss() -> None:
    for worker in set(_workers.values()):
        with worker:
            worker.kill()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_workers.clear)

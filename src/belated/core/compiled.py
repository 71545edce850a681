"""The decorators for compiled code, and a disk cache that cannot go stale."""

import os
import re
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.registry import CPUDispatcher
from platformdirs import user_cache_dir
from xxhash import xxh3_64

from belated.core.linked_only import LinkedCompact, LinkedOnly

_Function = TypeVar("_Function", bound=Callable[..., Any])
_Result = TypeVar("_Result")
_SOURCE_ROOT = Path(__file__).parents[2]
_IMPORT = re.compile(rb"^from (belated[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)

# Without numba's runtime, kernels count no references and cannot allocate by accident.
_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
# Lets sums vectorise. Unlike fastmath=True, it keeps NaN and the infinities meaningful.
_LOOSE_ARITHMETIC = {"reassoc", "contract", "nsz", "arcp"}
_WIDEST = {int: numba.int64, bool: numba.boolean}


def kernel(function: _Function) -> _Function:
    """Compile a function that Python calls, on first use, and keep it on disk."""
    if numba.config.DISABLE_JIT:
        return function
    compiled = numba.njit(nogil=True, **_OPTIONS)(function)
    if function.__module__.startswith("belated."):  # the digest cannot follow other sources
        _enable_cache(compiled, function.__module__)
    return cast(_Function, compiled)


def bind(
    compiled: Callable[..., _Result], *arguments: Any, later: tuple[Any, ...] = ()
) -> Callable[..., _Result]:
    """Like `functools.partial`, but skipping numba's dispatch, which takes longer than an event.

    The call must then be given arguments of exactly the types of those in `later`.
    """
    if numba.config.DISABLE_JIT:
        return partial(compiled, *arguments)
    types = tuple(getattr(a, "_numba_type_", None) or numba.typeof(a) for a in arguments + later)
    call = partial(_compile(compiled, types), *(getattr(a, "_address", a) for a in arguments))
    vars(call)["states"] = arguments  # an address does not keep its state alive
    return call


@cache
def _compile(compiled: Any, types: tuple[Any, ...]) -> Any:
    return compiled.compile(types)


def helper(function: _Function) -> _Function:
    """Let kernels call this function. Called from Python, it runs as Python."""
    return _helper(function, fastmath=False)


def inline_helper(function: _Function) -> _Function:
    """A `helper` that is always inlined: for short ones in inner loops."""
    return _helper(function, fastmath=False, forceinline=True)


def rare_helper(function: _Function) -> _Function:
    """A `helper` off the hot path: a little slower to run, and much quicker to compile."""
    return _helper(function, fastmath=False, pipeline=LinkedCompact)


def vector_helper(function: _Function) -> _Function:
    """A `helper` that may reorder arithmetic. Its loop bounds must not be capacities."""
    return _helper(function, fastmath=_LOOSE_ARITHMETIC)


def hybrid_helper(twin: Callable[[Any], Any]) -> Callable[[_Function], _Function]:
    """A `helper` that Python calls as `twin(function)`.

    With `kernel` as the twin, a loop stays compiled when the code around it runs as Python.
    """
    return lambda function: _helper(function, twin(function), fastmath=False)


def _helper(function: _Function, in_python: Any = None, **options: Any) -> _Function:
    in_python = in_python or function
    if numba.config.DISABLE_JIT:
        return cast(_Function, in_python)
    options.setdefault("forceinline", False)  # or it is inherited from the first caller
    pipeline = options.pop("pipeline", LinkedOnly)
    options |= {"nopython": True, "no_cpython_wrapper": True, **_OPTIONS}
    compiled = _Helper(function, targetoptions=options, pipeline_class=pipeline)
    compiled.in_python = in_python
    return cast(_Function, compiled)


class _Helper(CPUDispatcher):  # type: ignore[misc]
    """Widens `int` and `bool` arguments, or numba compiles again for each constant and width."""

    in_python: Callable[..., Any]

    def get_call_template(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        hints = self.py_func.__annotations__.values()
        widened = tuple(_WIDEST.get(h, given) for h, given in zip(hints, arguments, strict=False))
        return super().get_call_template(widened, keywords)

    def add_overload(self, result: Any) -> None:
        self.overloads[tuple(result.signature.args)] = result

    def __call__(self, *arguments: Any) -> Any:
        return self.in_python(*arguments)


def _enable_cache(compiled: Any, module: str) -> None:
    """Cache in a folder named after all the source the kernel can reach.

    numba looks only at the kernel's own file, so after an edit or an upgrade elsewhere it
    would go on running the old code.
    """
    root = os.environ.get("NUMBA_CACHE_DIR") or user_cache_dir("belated", appauthor=False)
    shared = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = str(Path(root, source_digest(module)))
    try:
        Path(numba.config.CACHE_DIR).mkdir(parents=True, exist_ok=True)
        if os.access(numba.config.CACHE_DIR, os.W_OK):
            compiled.enable_caching()
    except (OSError, RuntimeError):
        pass  # nowhere to write: compile in each process
    finally:
        numba.config.CACHE_DIR = shared


@cache
def source_digest(module: str, root: Path = _SOURCE_ROOT) -> str:
    """A hash of a module and of all that it imports from this package, however indirectly."""
    reached, unread = {module}, [module]
    while unread:
        found = _imports(unread.pop(), root) - reached
        reached |= found
        unread += found
    digest = xxh3_64(f"{numba.__version__} {numba.config.BOUNDSCHECK}".encode())
    for name in sorted(reached):
        digest.update(_source(name, root))
    return digest.hexdigest()


@cache
def _imports(module: str, root: Path) -> set[str]:
    found = set()
    for origin, names in _IMPORT.findall(_source(module, root)):
        found.add(origin.decode())
        found.update((origin + b"." + name).decode() for name in re.findall(rb"\w+", names))
    return {name for name in found if _source(name, root)}


@cache
def _source(module: str, root: Path) -> bytes:
    path = root.joinpath(*module.split(".")).with_suffix(".py")
    return path.read_bytes() if path.is_file() else b""

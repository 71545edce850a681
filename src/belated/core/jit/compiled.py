"""The decorators for compiled code, and the choice of the backend that compiles it."""

import gc
import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial, update_wrapper, wraps
from importlib import import_module
from threading import RLock
from typing import Any, TypeVar, cast

import numba
from numba.extending import lower_builtin, type_callable

from belated.core.jit import second_compiler, stock
from belated.core.jit.code_cache import code_name, find_code, keep_code, tell_of_compiling
from belated.core.jit.source_digest import source_digest

_Function = TypeVar("_Function", bound=Callable[..., Any])
_Result = TypeVar("_Result")

# Without numba's runtime, kernels count no references and cannot allocate by accident.
_OPTIONS = {"error_model": "numpy", "_nrt": False}
_KERNEL_OPTIONS = _OPTIONS | {"nogil": True}
# A helper would inherit the last two from its first caller.
_HELPER_OPTIONS = _OPTIONS | {"no_cpython_wrapper": True, "fastmath": False, "forceinline": False}
# Lets sums vectorise. Unlike fastmath=True, it keeps NaN and the infinities meaningful.
_LOOSE_ARITHMETIC = {"reassoc", "contract", "nsz", "arcp"}
_WIDEST = {int: numba.int64, bool: numba.boolean}
_lock = RLock()

# The releases of numba whose internals `tuned` is known to match. docs/installing.md lists them.
TESTED_RELEASES = ("0.68.0", "0.68.1")
BACKEND: Any = stock
if numba.__version__ in TESTED_RELEASES and os.environ.get("_BELATED_STOCK_NUMBA") != "1":
    with suppress(ImportError, AttributeError):
        BACKEND = import_module("belated.core.jit.tuned")


def kernel(function: _Function) -> _Function:
    """Compile a function that Python calls, on first use, and keep it on disk."""
    return function if numba.config.DISABLE_JIT else cast(_Function, Kernel(function))


def bind(
    compiled: Callable[..., _Result], *arguments: Any, later: tuple[Any, ...] = ()
) -> Callable[..., _Result]:
    """Like `functools.partial`, but looks at types only once: that takes longer than an event.

    The call must then be given numbers or arrays of exactly the types of those in `later`.
    """
    if not isinstance(compiled, Kernel):
        return partial(compiled, *arguments)
    call = partial(compiled.compile(tuple(map(_kind, arguments + later))), *map(_passed, arguments))
    vars(call)["states"] = arguments  # an address does not keep its state alive
    return call


def helper(function: _Function) -> _Function:
    """Let kernels call this function, without keywords. Called from Python, it runs as Python."""
    return _helper(function, function)


def inline_helper(function: _Function) -> _Function:
    """A `helper` that is always inlined: for short ones in inner loops."""
    return _helper(function, function, forceinline=True)


def rare_helper(function: _Function) -> _Function:
    """A `helper` off the hot path: a little slower to run, and much quicker to compile."""
    return _helper(function, function, is_rare=True)


def vector_helper(function: _Function) -> _Function:
    """A `helper` that may reorder arithmetic. Its loop bounds must not be capacities."""
    return _helper(function, function, fastmath=_LOOSE_ARITHMETIC)


def optional_helper(function: _Function) -> _Function:
    """A `helper` that returns nothing, for a part that few models have.

    Unless its first argument is of the very class that it is annotated with, it is not compiled,
    and a call does nothing. Guard the call too, for when it runs as Python.
    """
    needed = next(iter(function.__annotations__.values()))
    return _helper(function, function, only_for=needed._numba_type_)


def hybrid_helper(twin: Callable[[Any], Any]) -> Callable[[_Function], _Function]:
    """A `helper` that Python calls as `twin(function)`.

    With `kernel` as the twin, a loop stays compiled when the code around it runs as Python.
    """
    return lambda function: _helper(function, twin(function))


def _helper(
    function: _Function, twin: Any, is_rare: bool = False, only_for: Any = None, **options: Any
) -> _Function:
    """Gives `twin`, and has kernels that call it run `function`."""

    @cache
    def callee() -> Any:
        return BACKEND.jit_helper(function, _HELPER_OPTIONS | options, is_rare)

    def typer(context: Any, *kinds: Any) -> Any:
        """Widens `int` and `bool` arguments, or numba compiles again for each width."""
        if only_for and kinds[0] != only_for:
            return numba.void(*kinds)
        hints = function.__annotations__.values()
        widened = [_WIDEST.get(hint, kind) for hint, kind in zip(hints, kinds, strict=False)]
        return context.resolve_function_type(numba.typeof(callee()), widened, {})

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if only_for and signature.args[0] != only_for:
            return context.get_dummy_value()
        return context.get_function(numba.typeof(callee()), signature)(builder, values)

    type_callable(twin)(lambda context: wraps(function)(partial(typer, context)))
    lower_builtin(twin, numba.types.VarArg(numba.types.Any))(lower)
    return cast(_Function, twin)


class Kernel:
    """A function with one compilation for each tuple of its arguments' kinds (see `_kind`)."""

    def __init__(self, function: Any) -> None:
        update_wrapper(self, function)
        self.py_func = function
        self._calls: dict[tuple[Any, ...], Any] = {}
        # Read at import, since by first use an upgrade may have replaced the files.
        self._sources = source_digest(function.__module__), source_digest(BACKEND.__name__)

    def __call__(self, *arguments: Any) -> Any:
        return self.compile(tuple(map(_kind, arguments)))(*map(_passed, arguments))

    def is_cached(self, kinds: tuple[Any, ...]) -> bool:
        return bool(find_code(self._code_name(_types(kinds))))

    def compile(self, kinds: tuple[Any, ...]) -> Any:
        """The machine code, as a function that checks no types and takes states by address."""
        if kinds not in self._calls:
            second_compiler.collect(self)
            with _lock:
                self._calls[kinds] = self._calls.get(kinds) or self._build(_types(kinds))
        return self._calls[kinds]

    def _code_name(self, signature: tuple[Any, ...]) -> str:
        return code_name(f"{self.__module__}.{self.py_func.__name__}", self._sources, signature)

    def _build(self, signature: tuple[Any, ...]) -> Any:
        name = self._code_name(signature)
        if not (found := find_code(name)):
            tell_of_compiling()
        was_collecting = gc.isenabled()
        gc.disable()  # it would go over numba's millions of objects again and again
        try:
            call, code = BACKEND.build_kernel(self.py_func, signature, _KERNEL_OPTIONS, found)
        finally:
            if was_collecting:
                gc.enable()
        if code and code != found and all(self._sources):  # without source, versions look alike
            keep_code(name, code)
        return call


def _kind(argument: Any) -> Any:
    """The class of a state, an int or a bool, which is quick to find. Otherwise numba's type."""
    kind = type(argument)
    return kind if kind in _WIDEST or hasattr(kind, "_numba_type_") else numba.typeof(argument)


def _types(kinds: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(_WIDEST.get(kind) or getattr(kind, "_numba_type_", kind) for kind in kinds)


def _passed(argument: Any) -> Any:
    return getattr(argument, "_address", argument)

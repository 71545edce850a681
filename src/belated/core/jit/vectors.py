"""What LLVM will not do by itself: prefetch, and use vectors where arrays might overlap.

Each is written as plain Python, which says what it does, and as LLVM code, which kernels use.
"""

from collections.abc import Callable
from functools import partial, wraps
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, type_callable
from numpy.typing import NDArray

from belated.core.arrays import F32, F64, U16, U32

LANES = 32  # floats that `combine` sums at once
RUN = 4  # entries that `copy_run` copies
COLUMNS = 8  # that `compare_bits` answers for
SEARCHED = 16  # entries that `count_at_most` looks at
_WORD, _LANE = ir.IntType(64), ir.IntType(32)


class _Array:
    """An array argument, seen as one run of entries."""

    def __init__(self, context: Any, builder: Any, kind: Any, value: Any) -> None:
        self._context, self._builder = context, builder
        self.view = context.make_array(kind)(context, builder, value)

    def pointer(self, at: Any, lanes: int) -> Any:
        if self._context.enable_boundscheck:
            for end in (at, self._builder.add(at, _WORD(lanes - 1))):
                cgutils.do_boundscheck(self._context, self._builder, end, self.view.nitems)
        vector = ir.VectorType(self.view.data.type.pointee, lanes)
        return self._builder.bitcast(self._builder.gep(self.view.data, [at]), vector.as_pointer())

    def entry(self, at: Any) -> Any:
        return self._builder.load(self._builder.gep(self.view.data, [at]))

    def load(self, at: Any, lanes: int) -> Any:
        return self._builder.load(self.pointer(at, lanes), align=1)

    def store(self, at: Any, vector: Any) -> None:
        self._builder.store(vector, self.pointer(at, vector.type.count), align=1)


def _in_kernels(plain: Callable[..., Any], result: Any = types.void) -> Callable[[Any], None]:
    """Have kernels run what the decorated function emits, wherever they call `plain`."""

    @wraps(plain)
    def typer(*kinds: Any) -> Any:
        return result(*(types.intp if isinstance(k, types.Integer) else k for k in kinds))

    def register(emit: Callable[..., Any]) -> None:
        def lower(context: Any, builder: Any, call: Any, values: Any) -> Any:
            arguments = [
                _Array(context, builder, kind, value) if isinstance(kind, types.Array) else value
                for kind, value in zip(call.args, values, strict=True)
            ]
            return emit(builder, *arguments) or context.get_dummy_value()

        type_callable(plain)(lambda context: typer)
        lower_builtin(plain, types.VarArg(types.Any))(lower)

    return register


def _spread(builder: Any, value: Any, lanes: int) -> Any:
    vector = builder.insert_element(ir.VectorType(value.type, lanes)(None), value, _LANE(0))
    return builder.shuffle_vector(vector, vector, ir.VectorType(_LANE, lanes)(None))


def prefetch(values: NDArray[Any], position: int) -> None:
    """Start loading `values[position]`. Harmless for any position, and nothing in Python."""


def prefetch_to_write(values: NDArray[Any], position: int) -> None:
    """Likewise, and take the cache line away from any other core that has read it."""


def _prefetch(is_write: bool, builder: Any, values: _Array, position: Any) -> None:
    offset = builder.mul(position, builder.extract_value(values.view.strides, 0))
    address = builder.gep(builder.bitcast(values.view.data, cgutils.voidptr_t), [offset])
    kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _LANE, _LANE, _LANE])
    call = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(call, [address, _LANE(int(is_write)), _LANE(3), _LANE(1)])  # keep, data


_in_kernels(prefetch)(partial(_prefetch, False))
_in_kernels(prefetch_to_write)(partial(_prefetch, True))


def copy_run(target: NDArray[Any], to: int, source: NDArray[Any], start: int) -> None:
    """Copy RUN entries between contiguous arrays of one width, counting positions as if flat."""
    target.reshape(-1)[to : to + RUN] = source.reshape(-1)[start : start + RUN]


@_in_kernels(copy_run)
def _(builder: Any, target: _Array, to: Any, source: _Array, start: Any) -> None:
    target.store(to, source.load(start, RUN))


def add_pair(totals: F32, to: int, pairs: F32, at: int) -> None:
    """Add one row of two floats to another."""
    totals[to] += pairs[at]


@_in_kernels(add_pair)
def _(builder: Any, totals: _Array, to: Any, pairs: _Array, at: Any) -> None:
    to, at = builder.add(to, to), builder.add(at, at)
    totals.store(to, builder.fadd(totals.load(to, 2), pairs.load(at, 2)))


def count_at_most(values: F64, limit: float) -> int:
    """How many of the first SEARCHED values are at most `limit`."""
    return int(np.count_nonzero(values[:SEARCHED] <= limit))


@_in_kernels(count_at_most, types.intp)
def _(builder: Any, values: _Array, limit: Any) -> Any:
    bounds = _spread(builder, limit, SEARCHED)
    mask = builder.fcmp_ordered("<=", values.load(_WORD(0), SEARCHED), bounds)
    return builder.zext(builder.ctpop(builder.bitcast(mask, ir.IntType(SEARCHED))), _WORD)


def compare_bits(out: U32, table: U32, rows: U16, limits: U32) -> None:
    """For each column, whether `table[rows[k]] > limits[k]`, as a number with k = 0 on top."""
    out[:] = 0
    for row, limit in zip(rows, limits, strict=True):
        out[:] = 2 * out + (table[row] > limit)


@_in_kernels(compare_bits)
def _(builder: Any, out: _Array, table: _Array, rows: _Array, limits: _Array) -> None:
    kind = ir.VectorType(_LANE, COLUMNS)
    bits = cgutils.alloca_once_value(builder, kind(None))
    with cgutils.for_range(builder, rows.view.nitems) as loop:
        row = builder.zext(rows.entry(loop.index), _WORD)
        values = table.load(builder.mul(row, _WORD(COLUMNS)), COLUMNS)
        limit = _spread(builder, limits.entry(loop.index), COLUMNS)
        is_above = builder.zext(builder.icmp_unsigned(">", values, limit), kind)
        higher = builder.load(bits)
        builder.store(builder.add(builder.add(higher, higher), is_above), bits)
    out.store(_WORD(0), builder.load(bits))


def combine(out: F32, weights: F32, rows: F32, count: int) -> None:
    """out = weights[:count] @ rows[:count], where the length of a row is a multiple of LANES."""
    out[: rows.shape[1]] = weights[:count] @ rows[:count]


@_in_kernels(combine)
def _(builder: Any, out: _Array, weights: _Array, rows: _Array, count: Any) -> None:
    """The sums stay in registers. Odd and even rows have their own, so neither waits."""
    length = builder.extract_value(rows.view.shape, 1)
    stride = builder.sdiv(builder.extract_value(weights.view.strides, 0), _WORD(4))
    zero = ir.VectorType(ir.FloatType(), LANES)(None)
    even, odd = (cgutils.alloca_once(builder, zero.type) for _ in range(2))

    def add(total: Any, row: Any, start: Any) -> None:
        weight = weights.entry(builder.mul(row, stride))
        values = rows.load(builder.add(builder.mul(row, length), start), LANES)
        term = builder.fmul(_spread(builder, weight, LANES), values, flags=["contract"])
        builder.store(builder.fadd(builder.load(total), term, flags=["contract"]), total)

    with cgutils.for_range_slice(builder, _WORD(0), length, _WORD(LANES)) as (start, _):
        builder.store(zero, even)
        builder.store(zero, odd)
        with cgutils.for_range_slice(builder, _WORD(1), count, _WORD(2)) as (row, _):
            add(even, builder.sub(row, _WORD(1)), start)
            add(odd, row, start)
        with builder.if_then(builder.trunc(count, ir.IntType(1))):
            add(even, builder.sub(count, _WORD(1)), start)
        out.store(start, builder.fadd(builder.load(even), builder.load(odd)))

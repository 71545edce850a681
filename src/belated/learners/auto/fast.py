"""Arithmetic that LLVM does not make fast by itself."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, overload

from belated.core.arrays import F32
from belated.core.compiled import inline_helper

LANES = 32


@inline_helper
def rough_exp2(x: float) -> float:
    """2**x for x <= 0, within 6%: exact at whole numbers and linear between."""
    return float(np.int64((max(x, -60.0) + 1023.0) * 2.0**52).view(np.float64))


def combine(out: F32, weights: F32, rows: F32, count: int) -> None:
    """out = weights[:count] @ rows[:count], where the length of a row is a multiple of LANES.

    The sums stay in vector registers, which LLVM will not risk for arrays that might overlap.
    """
    out[: rows.shape[1]] = weights[:count] @ rows[:count]


@intrinsic  # type: ignore[untyped-decorator]
def _combine(typing: Any, out: Any, weights: Any, rows: Any, count: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        target, factors, table = (
            context.make_array(kind)(context, builder, value)
            for kind, value in zip(signature.args[:3], arguments, strict=False)
        )
        vector = ir.VectorType(ir.FloatType(), LANES)
        lane = ir.IntType(32)
        length = builder.extract_value(table.shape, 1)
        step = builder.sdiv(builder.extract_value(factors.strides, 0), length.type(4))
        total = cgutils.alloca_once(builder, vector)

        def lanes_at(data: Any, position: Any) -> Any:
            return builder.bitcast(builder.gep(data, [position]), vector.as_pointer())

        with cgutils.for_range_slice(builder, length.type(0), length, length.type(LANES)) as block:
            builder.store(vector(None), total)
            with cgutils.for_range(builder, arguments[3]) as loop:
                factor = builder.load(builder.gep(factors.data, [builder.mul(loop.index, step)]))
                factor = builder.insert_element(vector(None), factor, lane(0))
                factor = builder.shuffle_vector(factor, factor, ir.VectorType(lane, LANES)(None))
                position = builder.add(builder.mul(loop.index, length), block[0])
                row = builder.load(lanes_at(table.data, position), align=4)
                term = builder.fmul(factor, row, flags=["contract"])
                builder.store(builder.fadd(builder.load(total), term, flags=["contract"]), total)
            builder.store(builder.load(total), lanes_at(target.data, block[0]), align=4)

    return types.void(out, weights, rows, types.intp), generate


overload(combine, jit_options={"forceinline": True, "_nrt": False}, strict=False)(
    lambda out, weights, rows, count: (
        lambda out, weights, rows, count: _combine(out, weights, rows, count)
    )
)

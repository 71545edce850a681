"""Ask the processor for memory that a kernel will want soon."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, overload
from numpy.typing import NDArray


def prefetch(values: NDArray[Any], position: int) -> None:
    """Start loading `values[position]`. Harmless for any position, and nothing in Python."""


@intrinsic  # type: ignore[untyped-decorator]
def _prefetch(typing: Any, values: Any, position: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        view = context.make_array(values)(context, builder, arguments[0])
        index = context.cast(builder, arguments[1], position, types.intp)
        offset = builder.mul(index, builder.extract_value(view.strides, 0))
        address = builder.gep(builder.bitcast(view.data, cgutils.voidptr_t), [offset])
        flag = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, flag, flag, flag])
        call = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(call, [address, flag(0), flag(3), flag(1)])  # read, keep, data

    return types.void(values, position), generate


overload(prefetch, jit_options={"forceinline": True, "_nrt": False}, strict=False)(
    lambda values, position: lambda values, position: _prefetch(values, position)
)

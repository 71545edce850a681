"""The type that a `State`'s arrays have in kernels: an array that takes no negative index.

numba tests each signed index for wrap-around. That doubles the work of a simple access, and
keeps a loop over `range(start, stop)` from being vectorised.
"""

import operator
from typing import Any

from numba.core import cgutils, types
from numba.core.imputils import lower_builtin
from numba.extending import models, register_model
from numba.np import arrayobj


class ForwardArray(types.Array):  # type: ignore[misc]
    def __init__(self, dtype: Any, ndim: int, layout: str = "C") -> None:
        super().__init__(dtype, ndim, layout, name=f"forward({dtype}, {ndim}d, {layout})")

    @property
    def key(self) -> Any:
        return "forward", super().key

    @property
    def mangling_args(self) -> Any:
        return "Forward", [self.dtype, self.ndim, self.layout]

    def copy(self, dtype: Any = None, ndim: Any = None, layout: Any = None, **_: Any) -> Any:
        """Rows and slices are of this type too."""
        return ForwardArray(dtype or self.dtype, ndim or self.ndim, layout or self.layout)


register_model(ForwardArray)(models.ArrayModel)


def _unsigned(context: Any, builder: Any, kind: Any, index: Any) -> tuple[Any, Any]:
    if isinstance(kind, types.Integer):
        return types.uintp, context.cast(builder, index, kind, types.uintp)
    if isinstance(kind, types.BaseTuple):
        parts = zip(kind, cgutils.unpack_tuple(builder, index, len(kind)), strict=True)
        kinds, indices = zip(*(_unsigned(context, builder, *part) for part in parts), strict=True)
        kind = types.BaseTuple.from_types(kinds)
        return kind, context.make_tuple(builder, kind, indices)
    return kind, index


def _with_unsigned_index(access: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind, index = _unsigned(context, builder, signature.args[1], arguments[1])
        signature = signature.replace(args=(signature.args[0], kind, *signature.args[2:]))
        return access(context, builder, signature, (arguments[0], index, *arguments[2:]))

    return lower


for _index, _get in (
    (types.Integer, arrayobj.getitem_arraynd_intp),
    (types.BaseTuple, arrayobj.getitem_array_tuple),
):
    lower_builtin(operator.getitem, ForwardArray, _index)(_with_unsigned_index(_get))
lower_builtin(operator.setitem, ForwardArray, types.Any, types.Any)(
    _with_unsigned_index(arrayobj.setitem_array)
)

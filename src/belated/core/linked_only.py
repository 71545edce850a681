"""A numba pipeline that stops at LLVM IR, for functions that only other compiled code calls.

numba optimises each function and turns it into machine code together with everything that it
calls, so a helper five calls deep goes through LLVM six times. Here only the kernel does.
"""

from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _Unoptimised(JITCodeLibrary):  # type: ignore[misc]
    def _optimize_functions(self, ll_module: Any) -> None:
        ll_module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _Compact(_Unoptimised):
    def add_ir_module(self, ir_module: Any) -> None:
        for function in ir_module.functions:
            if not function.is_declaration and "alwaysinline" not in function.attributes:
                function.attributes.update(("noinline", "minsize", "optsize"))
        super().add_ir_module(ir_module)


class LinkedOnly(Compiler):  # type: ignore[misc]
    library_class = _Unoptimised

    def compile_extra(self, function: Any) -> Any:
        state = self.state
        state.library = self.library_class(state.targetctx.codegen(), function.__qualname__)
        state.flags.no_compile = True
        # With no machine code there is no entry point, but callers look the function up by one.
        result = super().compile_extra(function)._replace(entry_point=object())
        result.target_context.insert_user_function(
            result.entry_point, result.fndesc, [result.library]
        )
        return result


class LinkedCompact(LinkedOnly):
    """Also asks LLVM not to inline, unroll or vectorise the function."""

    library_class = _Compact

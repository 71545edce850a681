"""Compiles in half of the time of `stock`, and loads sooner. Only this file uses numba's internals.

numba optimises each function and turns it into machine code together with everything that it
calls, so a helper five calls deep goes through LLVM six times. Here only the kernel does, once.
"""

import pickle
from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler, CompileResult, DefaultPassBuilder
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher, cpu_target
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

# Kernels have no comprehensions, array expressions or `with`, and leave inlining to LLVM.
_NEEDLESS_PASSES = {"InlineClosureLikes", "NopythonRewrites", "WithLifting", "InlineInlinables"}
_OPTIONS = {"nopython": True, "no_cfunc_wrapper": True}


def jit_helper(function: Any, options: dict[str, Any], is_rare: bool) -> Any:
    compiler = _RareHelperCompiler if is_rare else _HelperCompiler
    return _Helper(function, targetoptions=options | _OPTIONS, pipeline_class=compiler)


def build_kernel(function: Any, signature: Any, options: dict[str, Any], code: bytes) -> Any:
    """Load the kernel from `code`, or compile it if that is empty. Gives the call and its code."""
    with global_compiler_lock:
        if code:
            # Only the runtime's symbols: numba's usual `refresh()` imports the whole compiler.
            context = cpu_target.target_context
            rtsys.initialize(context)
            return CompileResult._rebuild(context, *pickle.loads(code)).entry_point, code
        compiled = CPUDispatcher(function, {}, options | _OPTIONS, _KernelCompiler)
        call, result = compiled.compile(signature), compiled.overloads[signature]
        # Dynamic globals are addresses in this process.
        return call, b"" if result.library.has_dynamic_globals else dumps(result._reduce())


class _Helper(CPUDispatcher):  # type: ignore[misc]
    def add_overload(self, result: Any) -> None:
        """Without the entry for calls from Python, which needs machine code."""
        self.overloads[tuple(result.signature.args)] = result


class _KernelCode(JITCodeLibrary):  # type: ignore[misc]
    """Skips the rounds of optimisation that are there to remove reference counts."""

    _linking_libraries: list[Any]

    def finalize(self) -> None:
        """Links each helper once, after its callers, since the linker takes only what is called."""
        found: dict[Any, None] = {}

        def visit(libraries: list[Any]) -> None:
            for library in libraries:
                if library not in found:
                    visit(getattr(library, "callees", []))
                    found[library] = None

        visit(self._linking_libraries)
        self._linking_libraries = [*reversed(found)]
        super().finalize()

    def _optimize_functions(self, ll_module: Any) -> None:
        ll_module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        passes, builder = self._codegen._module_pass_manager()
        passes.run(self._final_module, builder)


class _HelperCode(_KernelCode):
    def finalize(self) -> None:
        self.callees, self._finalized = self._linking_libraries, True


class _RareHelperCode(_HelperCode):
    """Asks LLVM not to inline, unroll or vectorise the helper."""

    def add_ir_module(self, ir_module: Any) -> None:
        for function in ir_module.functions:
            if not function.is_declaration and "alwaysinline" not in function.attributes:
                function.attributes.update(("noinline", "minsize", "optsize"))
        super().add_ir_module(ir_module)


class _KernelCompiler(Compiler):  # type: ignore[misc]
    library_class = _KernelCode

    def define_pipelines(self) -> list[Any]:
        pipeline = DefaultPassBuilder.define_nopython_pipeline(self.state)
        pipeline.passes = [it for it in pipeline.passes if it[0].__name__ not in _NEEDLESS_PASSES]
        pipeline.finalize()
        return [pipeline]

    def compile_extra(self, function: Any) -> Any:
        state = self.state
        state.library = self.library_class(state.targetctx.codegen(), function.__qualname__)
        state.library.enable_object_caching()
        return super().compile_extra(function)


class _HelperCompiler(_KernelCompiler):
    """Stops at LLVM IR, which each kernel that calls the helper then links in."""

    library_class = _HelperCode

    def compile_extra(self, function: Any) -> Any:
        self.state.flags.no_compile = True
        entry = object()  # There is no machine code, but callers look the function up by this.
        result = super().compile_extra(function)._replace(entry_point=entry)
        result.target_context.insert_user_function(entry, result.fndesc, [result.library])
        return result


class _RareHelperCompiler(_HelperCompiler):
    library_class = _RareHelperCode

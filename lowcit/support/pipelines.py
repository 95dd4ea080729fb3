"""numba's compiler, without the steps that lean kernels do not need."""

from typing import Any, ClassVar

from llvmlite import binding as llvm
from numba.core.compiler import Compiler
from numba.core.typed_passes import NativeLowering

from lowcit.support.garbage import uncollected
from lowcit.support.lowering import LeanLowering

_UNNEEDED = {
    "with_lifting",
    "find_literally",
    "literal_unroll",
    "LiteralPropagation",
    "inline_closure_likes",
    "make_function_op_code_to_jit_function",
    "inline_inlinables",
    "inline_overloads",
    "nopython_rewrites",
    "nopython_supported_feature_validation",
}
"""The passes for closures, `with`, literals and array expressions, which no kernel may use."""


class _Typing:
    """A typing context that remembers its signatures. numba tries every overload at every `+`."""

    _signatures: ClassVar[dict[Any, Any]] = {}

    def __init__(self, context: Any) -> None:
        self._context = context

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)

    def resolve_function_type(self, function: Any, given: Any, named: Any) -> Any:
        if named or (key := (function, *given)) not in self._signatures:
            signature = self._context.resolve_function_type(function, given, named)
            if named or signature is None:
                return signature
            self._signatures[key] = signature
        return self._signatures[key]


class Pipeline(Compiler):
    """Pauses the garbage collector, whose rounds would take a seventh of the time to compile."""

    def define_pipelines(self) -> Any:
        (pipeline,) = super().define_pipelines()
        pipeline.passes = [
            (LeanLowering if step is NativeLowering else step, label)
            for step, label in pipeline.passes
            if step.name() not in _UNNEEDED
        ]
        pipeline.finalize()
        return [pipeline]

    def compile_extra(self, function: Any) -> Any:
        library = self.state.targetctx.codegen().create_library(function.__qualname__)
        library.enable_object_caching()
        layout = library._final_module.data_layout
        library._optimize_functions = lambda module: setattr(module, "data_layout", layout)
        library._optimize_final_module = lambda: self._finish(library)
        self.state.library, self.state.typingctx = library, _Typing(self.state.typingctx)
        with uncollected():
            return super().compile_extra(function)

    @staticmethod
    def _finish(library: Any) -> None:
        """Optimise once, where numba would three times. More, or unrolling, is no faster here."""
        options = llvm.create_pipeline_tuning_options(speed_level=1)
        options.loop_vectorization, options.slp_vectorization = True, False
        options.loop_unrolling = options.loop_interleaving = False
        builder = llvm.create_pass_builder(library.codegen._tm, options)
        builder.getModulePassManager().run(library._final_module, builder)


class ForLinking(Pipeline):
    """Leaves a function's optimising and machine code to the kernel that it is linked into.

    numba would do both again at every level of calls, which takes a third of the time.
    """

    @staticmethod
    def _finish(library: Any) -> None:
        # The engine drops such functions, while a kernel that calls them gets its own copy.
        for function in library._final_module.functions:
            if not function.is_declaration and function.linkage.name == "external":
                function.linkage = "linkonce_odr"
        library._shared_module = library._final_module.clone()
        for function in library._final_module.functions:
            if not function.is_declaration:
                function.linkage = "available_externally"

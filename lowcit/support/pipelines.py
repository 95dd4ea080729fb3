"""numba's compiler, without the steps that lean kernels do not need.

This replaces private parts of numba, which would ignore a replacement that it no longer calls.
`tests/support/test_pipelines.py` fails if one of them is gone.
"""

from typing import Any, ClassVar

from llvmlite import binding as llvm
from numba.core.compiler import Compiler

from lowcit.support.garbage import uncollected

_UNNEEDED_PASSES = {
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


class _CachingTypingContext:
    """A typing context that remembers its signatures. numba tries every overload at every `+`."""

    _signatures: ClassVar[dict[Any, Any]] = {}

    def __init__(self, context: Any) -> None:
        self._context = context

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)

    def resolve_function_type(self, function: Any, arguments: Any, keywords: Any) -> Any:
        if keywords:
            return self._context.resolve_function_type(function, arguments, keywords)
        call = (function, *arguments)
        signature = self._signatures.get(call)
        if signature is None:
            signature = self._context.resolve_function_type(function, arguments, keywords)
            self._signatures[call] = signature
        return signature


class Pipeline(Compiler):
    """Compiles a lean kernel with fewer passes and one round of optimising."""

    def define_pipelines(self) -> Any:
        (pipeline,) = super().define_pipelines()
        pipeline.passes = [
            (step, label) for step, label in pipeline.passes if step.name() not in _UNNEEDED_PASSES
        ]
        pipeline.finalize()
        return [pipeline]

    def compile_extra(self, function: Any) -> Any:
        self.state.library = self._new_library(function.__qualname__)
        self.state.typingctx = _CachingTypingContext(self.state.typingctx)
        # The garbage collector's rounds would take a seventh of the time to compile.
        with uncollected():
            return super().compile_extra(function)

    def _new_library(self, name: str) -> Any:
        """A holder of LLVM code that leaves all optimising to `_finish`."""
        library = self.state.targetctx.codegen().create_library(name)
        library.enable_object_caching()

        def set_layout_only(module: Any) -> None:
            module.data_layout = library._final_module.data_layout

        library._optimize_functions = set_layout_only
        library._optimize_final_module = lambda: self._finish(library)
        return library

    @staticmethod
    def _finish(library: Any) -> None:
        """Optimise once, where numba would three times. More, or unrolling, is no faster here."""
        options = llvm.create_pipeline_tuning_options(speed_level=1)
        options.loop_vectorization = True
        options.slp_vectorization = False
        options.loop_unrolling = False
        options.loop_interleaving = False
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

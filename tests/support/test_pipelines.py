"""The private parts of numba that compiling relies on.

If numba renamed one, lowcit would set an attribute that nothing reads, and only become slower.
"""

import numba
import pytest
from numba.core.compiler import Compiler
from numba.core.registry import cpu_target

from lowcit.support import jit, pipelines

pytestmark = pytest.mark.skipif(jit.INTERPRETED, reason="nothing is compiled")


def test_every_pass_that_is_left_out_is_one_of_numbas():
    names = set()

    class Listing(Compiler):
        def define_pipelines(self):
            (pipeline,) = super().define_pipelines()
            names.update(step.name() for step, _ in pipeline.passes)
            return [pipeline]

    numba.njit(pipeline_class=Listing)(lambda: 1)()
    assert names >= pipelines._UNNEEDED_PASSES


@pytest.mark.parametrize(
    "hook", ["_optimize_functions", "_optimize_final_module", "_final_module", "_shared_module"]
)
def test_a_library_has_the_hook(hook):
    assert hasattr(cpu_target.target_context.codegen().create_library("empty"), hook)


@pytest.mark.parametrize("hook", ["_cache", "get_call_template"])
def test_a_dispatcher_has_the_hook(hook):
    assert hasattr(numba.njit(lambda: 1), hook)


def test_numba_calls_the_replacements(monkeypatch):
    called = []

    class Watched(pipelines.Pipeline):
        def _new_library(self, name):
            library = super()._new_library(name)
            set_layout = library._optimize_functions

            def watched(module):
                called.append("functions")
                set_layout(module)

            library._optimize_functions = watched
            return library

        @staticmethod
        def _finish(library):
            called.append("module")
            pipelines.Pipeline._finish(library)

    signatures = {}
    monkeypatch.setattr(pipelines._CachingTypingContext, "_signatures", signatures)
    assert numba.njit(pipeline_class=Watched, **jit.LEAN)(lambda x: x + 1)(1) == 2
    assert set(called) == {"functions", "module"}
    assert signatures


def test_an_inner_kernel_is_linked_in_and_compiled_once_for_all_constants():
    @jit.inner_kernel
    def double(x):
        return 2 * x

    outer = numba.njit(pipeline_class=pipelines.Pipeline, **jit.LEAN)(lambda: double(1) + double(2))
    assert outer() == 6
    (compiled,) = double.overloads.values()
    functions = compiled.library._final_module.functions
    linkages = {function.linkage.name for function in functions if not function.is_declaration}
    assert linkages == {"available_externally"}

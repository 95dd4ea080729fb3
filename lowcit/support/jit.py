"""How kernels are compiled, and the random numbers and bit tricks that they share."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba.core.types.misc import unliteral
from numba.extending import intrinsic

from lowcit.support.kernel_cache import open_cache
from lowcit.support.pipelines import ForLinking, Pipeline

LEAN = {"error_model": "numpy", "_nrt": False}
"""Options for code that allocates nothing, and so is spared reference counting on every array."""
INTERPRETED = bool(numba.config.DISABLE_JIT)
"""Whether NUMBA_DISABLE_JIT is set, so that kernels run as plain Python."""


def lean_kernel(function: Callable[..., Any]) -> Any:
    """Compile at the first call, keep the result on disk, and run without the GIL.

    The kernel may allocate nothing, and so is spared reference counting on every array.
    """
    if INTERPRETED:
        return np.errstate(all="ignore")(function)  # hashes overflow on purpose
    compile_lean = numba.njit(nogil=True, no_cfunc_wrapper=True, pipeline_class=Pipeline, **LEAN)
    compiled = compile_lean(function)
    compiled._cache = open_cache(function)  # where numba's `cache=True` puts its own
    return compiled


def inner_kernel(function: Callable[..., Any], inline: bool = False) -> Any:
    """A lean kernel for other kernels alone to call. An entry from Python is slow to compile."""
    if INTERPRETED:
        return function
    compile_for_linking = numba.njit(
        no_cpython_wrapper=True,
        no_cfunc_wrapper=True,
        forceinline=inline,
        pipeline_class=ForLinking,
        **LEAN,
    )
    compiled = compile_for_linking(function)
    get_call_template = compiled.get_call_template

    def without_literals(arguments: Any, keywords: Any) -> Any:
        return get_call_template(tuple(map(unliteral, arguments)), keywords)

    # Otherwise it is compiled again for each constant that some caller's variable starts as.
    compiled.get_call_template = without_literals
    return compiled


def inlined_kernel(function: Callable[..., Any]) -> Any:
    """An inner kernel so short that passing it a tuple of arrays would cost more than it does."""
    return inner_kernel(function, inline=True)


def machine_code(in_python: Callable[..., Any]) -> Callable[[Callable[..., Any]], Any]:
    """numba's `intrinsic`, with a function to stand in for it where numba is switched off."""
    return lambda definition: in_python if INTERPRETED else intrinsic(definition)


@machine_code(lambda word: int(word).bit_count())
def popcount(_context: Any, _word: Any) -> Any:
    """The set bits of a uint64, as LLVM's `ctpop`, which the loop vectoriser knows."""

    def generate(_context: Any, builder: Any, _signature: Any, words: Any) -> Any:
        return builder.ctpop(words[0])

    return numba.int64(numba.uint64), generate


@machine_code(lambda word: (int(word) & -int(word)).bit_length() - 1)
def lowest_bit(_context: Any, _word: Any) -> Any:
    """The position of the lowest set bit of a uint64."""

    def generate(context: Any, builder: Any, _signature: Any, words: Any) -> Any:
        return builder.cttz(words[0], context.get_constant(numba.boolean, False))

    return numba.int64(numba.uint64), generate


def new_seed(rng: np.random.Generator) -> np.ndarray:
    """The one-element state of a kernel's own generator."""
    return rng.integers(2**63, size=1, dtype=np.uint64)


@inner_kernel
def scramble(z: np.uint64) -> np.uint64:
    """The hash of SplitMix64."""
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@inner_kernel
def draw_below(seed: np.ndarray, bound: int) -> int:
    """A random integer from 0 to bound - 1 (at most 2 ** 32), by SplitMix64."""
    seed[0] += np.uint64(0x9E3779B97F4A7C15)
    random_32_bits = scramble(seed[0]) >> np.uint64(32)
    return numba.int64((random_32_bits * np.uint64(bound)) >> np.uint64(32))

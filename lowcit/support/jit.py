"""How kernels are compiled, and the random numbers and bit tricks that they share."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba.extending import intrinsic

from lowcit.support.kernel_cache import open_cache

LEAN = {"error_model": "numpy", "_nrt": False}
"""Options for code that allocates nothing, and so is spared reference counting on every array."""


def kernel(function: Callable[..., Any], **options: Any) -> Any:
    """Compile at the first call, keep the result on disk, and run without the GIL."""
    compiled = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True, **options)(
        function
    )
    compiled._cache = open_cache(function)  # where numba's `cache=True` puts its own
    return compiled


def lean_kernel(function: Callable[..., Any]) -> Any:
    """A kernel that allocates nothing, and so is spared reference counting on every array."""
    return kernel(function, _nrt=False)


def inner_kernel(function: Callable[..., Any], inline: bool = False) -> Any:
    """A lean kernel for other kernels alone to call. An entry from Python is slow to compile."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "forceinline": inline}
    return numba.njit(**options, **LEAN)(function)


def inlined_kernel(function: Callable[..., Any]) -> Any:
    """An inner kernel so short that passing a tuple of arrays to it would cost more than it does."""
    return inner_kernel(function, inline=True)


@intrinsic
def popcount(_context: Any, _word: Any) -> Any:
    """The set bits of a uint64, as LLVM's `ctpop`, which the loop vectoriser knows."""
    return numba.int64(numba.uint64), lambda _c, builder, _s, words: builder.ctpop(words[0])


@intrinsic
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
    z = (z ^ z >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ z >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return z ^ z >> np.uint64(31)


@inner_kernel
def draw_below(seed: np.ndarray, bound: int) -> int:
    """A random integer from 0 to bound - 1 (at most 2 ** 32), by SplitMix64."""
    seed[0] += np.uint64(0x9E3779B97F4A7C15)
    return numba.int64((scramble(seed[0]) >> np.uint64(32)) * np.uint64(bound) >> np.uint64(32))

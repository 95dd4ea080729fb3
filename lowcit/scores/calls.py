"""How a compiled search calls a score, which is compiled apart from it or written in Python.

A score is a C function of (context, node, parents, number of parents) that returns fixed point.
"""

import ctypes
from collections.abc import Callable
from functools import cache
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core.ccallback import CFunc
from numba.extending import intrinsic

from lowcit.support.jit import LEAN, lean_kernel
from lowcit.support.kernel_cache import open_cache

NAT = 2**12
"""One nat of score. In fixed point equivalent graphs tie, and no sum depends on its order."""
IMPOSSIBLE = -(2**52)

PythonScore = ctypes.CFUNCTYPE(
    ctypes.c_int64, ctypes.c_void_p, ctypes.c_int64, ctypes.POINTER(ctypes.c_int64), ctypes.c_int64
)
_CONTEXT_WORDS = 512


def bind(function: Callable[..., int], context: tuple[Any, ...]) -> tuple[int, np.ndarray]:
    """The address of the compiled function, and the memory that it reads as `context[0]`.

    That memory points into the context's arrays, so the caller must keep them alive.
    """
    memory = np.empty(_CONTEXT_WORDS, np.int64)
    _store(memory, context)
    # Finding a context's type is slow, and there is seldom more than one.
    kind = _store.signatures[0][1] if len(_store.signatures) == 1 else numba.typeof(context)
    return _compiled(function, kind).address, memory


@cache
def _compiled(function: Callable[..., int], context: Any) -> Any:
    arguments = numba.types.CPointer(context), numba.int64, numba.types.CPointer(numba.int64)
    compiled: Any = CFunc(function, ((*arguments, numba.int64), numba.int64), {}, dict(LEAN))
    compiled._cache = open_cache(function)
    compiled.compile()
    return compiled


@intrinsic
def _write(_typing: Any, memory: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        stored = context.get_data_type(value)
        assert context.get_abi_sizeof(stored) <= 8 * _CONTEXT_WORDS
        start = context.make_array(memory)(context, builder, arguments[0]).data
        context.pack_value(
            builder, value, arguments[1], builder.bitcast(start, stored.as_pointer())
        )

    return numba.void(memory, value), generate


@lean_kernel
def _store(memory: np.ndarray, context: tuple[Any, ...]) -> None:
    _write(memory, context)


@intrinsic
def call_score(_typing: Any, _at: Any, _context: Any, _node: Any, parents: Any, _size: Any) -> Any:
    """Call the function at an address with the first `size` elements of `parents`."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        word = ir.IntType(64)
        kind = ir.FunctionType(word, [word, word, word.as_pointer(), word])
        start = context.make_array(parents)(context, builder, arguments[3]).data
        function = builder.inttoptr(arguments[0], kind.as_pointer())
        return builder.call(function, [*arguments[1:3], start, arguments[4]])

    return numba.int64(numba.int64, numba.int64, numba.int64, parents, numba.int64), generate


def new_cache(nodes: int) -> np.ndarray:
    """Room for the scores that a search on so many columns asks for. A clash costs only time."""
    return np.zeros((1 << min(nodes + 3, 9 + nodes.bit_length(), 22), 2), np.int64)

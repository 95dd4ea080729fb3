"""How a compiled search calls a score, which is compiled apart from it or written in Python.

A score is a C function of (context, node, parents, number of parents) that returns fixed point.
It may have a second, of (context, node, candidates, their number, a mask of those that are parents,
gains), which also writes about what each candidate's coming or going would gain.
"""

import ctypes
import weakref
from collections.abc import Callable
from functools import cache
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core.ccallback import CFunc
from numba.extending import intrinsic

from lowcit.support.jit import INTERPRETED, LEAN, Pipeline, lean_kernel, machine_code
from lowcit.support.kernel_cache import open_cache

NAT = 2**12
"""One nat of score. In fixed point equivalent graphs tie, and no sum depends on its order."""
IMPOSSIBLE = -(2**52)
UNSCORED = 2**62
"""What the second function returns for a family that it leaves to the first."""
MAX_FLIPS = 63

PythonScore = ctypes.CFUNCTYPE(
    ctypes.c_int64, ctypes.c_void_p, ctypes.c_int64, ctypes.POINTER(ctypes.c_int64), ctypes.c_int64
)
_CONTEXT_WORDS = 512
_interpreted: dict[int, tuple[Callable[..., int], tuple[Any, ...]]] = {}
"""Where numba is switched off, the function and the context that each address stands for."""


def bind(function: Callable[..., int], context: tuple[Any, ...]) -> tuple[int, np.ndarray]:
    """The address of the compiled function, and the memory that it reads as `context[0]`.

    That memory points into the context's arrays, so the caller must keep them alive.
    """
    memory = np.empty(_CONTEXT_WORDS, np.int64)
    if INTERPRETED:
        _interpreted[memory.ctypes.data] = function, context
        weakref.finalize(memory, _interpreted.pop, memory.ctypes.data)
        return 0, memory
    store = _storer(tuple(map(type, context)))
    store(memory, context)
    # Finding a context's type is slow, and there is seldom more than one.
    kind = store.signatures[0][1] if len(store.signatures) == 1 else numba.typeof(context)
    return _compiled(function, kind).address, memory


@cache
def _compiled(function: Callable[..., int], context: Any) -> Any:
    word, pointer = numba.int64, numba.types.CPointer
    arguments = pointer(context), word, pointer(word), word, word, pointer(numba.float32)
    signature = arguments[: function.__code__.co_argcount], word
    compiled: Any = CFunc(function, signature, {}, dict(LEAN), Pipeline)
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


@cache
def _storer(_fields: tuple[type, ...]) -> Any:
    """A kernel for each form of context, so that its one signature tells the context's type."""

    def store(memory: np.ndarray, context: tuple[Any, ...]) -> None:
        _write(memory, context)

    return lean_kernel(store)


def _call_in_python(address: int, arguments: tuple[Any, ...]) -> int:
    context, node, members, *others = arguments
    if address:
        start = members.ctypes.data_as(ctypes.POINTER(ctypes.c_int64))
        return PythonScore(int(address))(int(context), node, start, *others)
    function, held = _interpreted[context]
    return function([held], node, members, *others)


@machine_code(_call_in_python)
def call_score(_typing: Any, _address: Any, given: Any) -> Any:
    """Call the function at an address with a tuple of integers and arrays."""
    kinds = [kind if isinstance(kind, numba.types.Array) else numba.int64 for kind in given]

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        values = [builder.extract_value(arguments[1], at) for at in range(len(kinds))]
        values = [
            value if kind == numba.int64 else context.make_array(kind)(context, builder, value).data
            for kind, value in zip(kinds, values, strict=True)
        ]
        function = ir.FunctionType(ir.IntType(64), [value.type for value in values])
        return builder.call(builder.inttoptr(arguments[0], function.as_pointer()), values)

    return numba.int64(numba.int64, numba.types.Tuple(kinds)), generate


def new_cache(nodes: int) -> np.ndarray:
    """Room for the scores that a search on so many columns asks for. A clash costs only time."""
    return np.zeros((1 << min(nodes + 3, 9 + nodes.bit_length(), 22), 2), np.int64)

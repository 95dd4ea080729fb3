"""How a compiled search calls a score, which is compiled apart from it or written in Python.

A score is a C function of (context, node, parents, number of parents) that returns fixed point.
It may also have a *bulk* function, of (context, node, candidates, their number, a mask of those
that are parents, gains). That one also writes about how much each candidate's coming or going, its
*flip*, would gain.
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

from lowcit.support.jit import INTERPRETED, LEAN, machine_code
from lowcit.support.kernel_cache import open_cache
from lowcit.support.pipelines import Pipeline

NAT = 2**12
"""One nat of score. In fixed point equivalent graphs tie, and no sum depends on its order."""
IMPOSSIBLE = -(2**52)
"""The score of a family that is ruled out. Two thousand of them still add up within 64 bits."""
UNSCORED = 2**62
"""The bulk function returns this for a family that it leaves to the plain one."""
MAX_FLIPS = 63
"""The most candidates in one call: the bits of a mask that stays positive in 64 bits."""
_MAX_CACHE_ROWS = 2**22
"""The cache of scores holds at most so many families, which take 64 MB."""

PythonScore = ctypes.CFUNCTYPE(
    ctypes.c_int64, ctypes.c_void_p, ctypes.c_int64, ctypes.POINTER(ctypes.c_int64), ctypes.c_int64
)
_interpreted: dict[int, tuple[Callable[..., int], Any]] = {}
"""Where numba is switched off, the function and the context that each address stands for."""


def bind(function: Callable[..., int], context: Any) -> tuple[int, int]:
    """The addresses of the compiled function and of its context, which the caller keeps alive."""
    if INTERPRETED:
        _interpreted[context.address] = function, weakref.proxy(context)
        weakref.finalize(context, _interpreted.pop, context.address)
        return 0, context.address
    return _compiled(function, context._numba_type_).address, context.address


@cache
def _compiled(function: Callable[..., int], context: Any) -> Any:
    """The function as a C function, whose first argument has the numba type `context`."""
    word = numba.int64
    pointer = numba.types.CPointer
    bulk_arguments = (context, word, pointer(word), word, word, pointer(numba.float32))
    arguments = bulk_arguments[: function.__code__.co_argcount]  # a plain function takes fewer
    compiled: Any = CFunc(function, (arguments, word), {}, dict(LEAN), Pipeline)
    compiled._cache = open_cache(function)
    compiled.compile()
    return compiled


def call_from_python(address: int, arguments: tuple[Any, ...]) -> int:
    """As `call_score`, but a compiled function must be a plain one."""
    context, node, members, *others = arguments
    if address:
        start = members.ctypes.data_as(ctypes.POINTER(ctypes.c_int64))
        return PythonScore(int(address))(int(context), node, start, *others)
    function, context_object = _interpreted[context]
    with np.errstate(all="ignore"):  # hashes overflow on purpose
        return function(context_object, node, members, *others)


@machine_code(call_from_python)
def call_score(_typing: Any, _address: Any, given: Any) -> Any:
    """Call the function at an address with a tuple of integers and arrays."""
    kinds = [kind if isinstance(kind, numba.types.Array) else numba.int64 for kind in given]

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        address, packed = arguments
        values = []
        for index, kind in enumerate(kinds):
            value = builder.extract_value(packed, index)
            if isinstance(kind, numba.types.Array):  # C takes a pointer to its first element
                value = context.make_array(kind)(context, builder, value).data
            values.append(value)
        function = ir.FunctionType(ir.IntType(64), [value.type for value in values])
        return builder.call(builder.inttoptr(address, function.as_pointer()), values)

    return numba.int64(numba.int64, numba.types.Tuple(kinds)), generate


def new_cache(nodes: int) -> np.ndarray:
    """Room for the scores that a search on so many columns asks for. A clash costs only time."""
    # A power of two: about a thousand rows for each node, unless so few have fewer families.
    rows = min(2 ** min(nodes + 3, 9 + nodes.bit_length()), _MAX_CACHE_ROWS)
    return np.zeros((rows, 2), np.int64)

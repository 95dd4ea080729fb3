"""Counting the rows in two bit sets, eight words at a time.

LLVM's own vectoriser leaves up to 31 words to a scalar loop, which on most tables is half the work.
"""

from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

LANES = 8
"""Every bit set has a multiple of this many words."""


def _generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    word = ir.IntType(64)
    vector = ir.VectorType(word, LANES)
    arrays = [
        context.make_array(kind)(context, builder, value)
        for kind, value in zip(signature.args, arguments, strict=True)
    ]
    first, second, doublings, *both = (builder.bitcast(a.data, vector.as_pointer()) for a in arrays)

    def call(name: str, result: ir.Type, value: Any) -> Any:
        kind = ir.FunctionType(result, [vector])
        function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{LANES}i64")
        return builder.call(function, [value])

    total = cgutils.alloca_once_value(builder, ir.Constant(vector, None))
    with cgutils.for_range(builder, builder.udiv(arrays[0].nitems, word(LANES))) as loop:
        a, b, shifts = (
            builder.load(builder.gep(p, [loop.index]), align=8) for p in (first, second, doublings)
        )
        shared = builder.and_(a, b)
        for pointer in both:
            builder.store(shared, builder.gep(pointer, [loop.index]), align=8)
        builder.store(
            builder.add(builder.load(total), builder.shl(call("ctpop", vector, shared), shifts)),
            total,
        )
    return call("vector.reduce.add", word, builder.load(total))


@intrinsic
def count_both(_typing: Any, first: Any, second: Any, doublings: Any) -> Any:
    """The rows that lie in both contiguous bit sets, a bit of word w counting 2 ** doublings[w]."""
    return numba.int64(first, second, doublings), _generate


@intrinsic
def intersect(_typing: Any, first: Any, second: Any, doublings: Any, both: Any) -> Any:
    """The same, with those rows written to `both`."""
    return numba.int64(first, second, doublings, both), _generate
